//! Licences.

use drover_model::{License, Timestamp};

use crate::shape::{Fields, Number, Record};
use crate::{Call, Fault};

#[derive(Default)]
pub struct Licenses {
    licenses: Vec<Stock>,
    at: Timestamp,
}

struct Stock {
    license: License,
    used: u64,
}

pub fn list(call: &mut Call) -> Result<Licenses, Fault> {
    let cluster = call.cluster()?;
    let stock = |license: &License| {
        let used = cluster.licenses_in_use.iter().find(|held| held.name == license.name);
        Stock { license: license.clone(), used: used.map_or(0, |held| held.count.into()) }
    };
    Ok(Licenses { licenses: cluster.config.settings.licenses.iter().map(stock).collect(), at: call.now })
}

impl Record for Licenses {
    const NAME: &'static str = "openapi_licenses_resp";

    fn fields(f: &mut Fields<Self>) {
        f.put("licenses", "The cluster's licences", |it| &it.licenses[..]);
        f.put("last_update", "When this was read", |it| Number::Set(it.at));
    }
}

impl Record for Stock {
    const NAME: &'static str = "license";

    fn fields(f: &mut Fields<Self>) {
        f.put("LicenseName", "Its name", |it| &it.license.name);
        f.put("Total", "How many there are", |it| it.license.count);
        f.put("Used", "How many jobs hold", |it| it.used);
        f.put("Free", "How many are left", |it| u64::from(it.license.count).saturating_sub(it.used));
        f.unused("Remote", false);
    }
}
