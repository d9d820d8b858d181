//! Licences.

use drover_model::{License, Timestamp};

use crate::shape::{Fields, Record};
use crate::{Call, Fault};

#[derive(Default)]
pub struct Licenses {
    licenses: Vec<Stock>,
    at: Option<Timestamp>,
}

struct Stock {
    license: License,
    used: u64,
    reserved: u64,
}

/// All, or the one of this name.
pub fn list(call: &mut Call, name: Option<&str>) -> Result<Licenses, Fault> {
    let cluster = call.cluster()?;
    let active = call.client.reservations()?.into_iter().filter(|reservation| reservation.has_begun);
    let reserved = Vec::from_iter(active.flat_map(|reservation| reservation.licenses));
    let stock = |license: &License| {
        let count = |all: &[License]| {
            all.iter().filter(|it| it.name == license.name).map(|it| u64::from(it.count)).sum()
        };
        Stock { license: license.clone(), used: count(&cluster.licenses_in_use), reserved: count(&reserved) }
    };
    let wanted = cluster.config.settings.licenses.iter().filter(|it| name.is_none_or(|name| it.name == name));
    Ok(Licenses { licenses: wanted.map(stock).collect(), at: Some(call.now) })
}

impl Record for Licenses {
    const NAME: &'static str = "openapi_licenses_resp";

    fn fields(f: &mut Fields<Self>) {
        f.put("licenses", "The cluster's licences", |it| &it.licenses[..]);
        f.time("last_update", "When this was read", |it| it.at);
    }
}

impl Record for Stock {
    const NAME: &'static str = "license";

    fn fields(f: &mut Fields<Self>) {
        f.put("LicenseName", "Its name", |it| &it.license.name);
        f.put("Total", "How many there are", |it| it.license.count);
        f.put("Used", "How many jobs hold", |it| it.used);
        f.put("Free", "How many are left", |it| u64::from(it.license.count).saturating_sub(it.used));
        f.put("Reserved", "How many reservations keep now", |it| it.reserved);
        f.unused("Remote", false);
        for path in ["LastConsumed", "LastDeficit", "LastUpdate"] {
            f.unused(path, 0);
        }
    }
}
