//! Each association's shares, beside what it has used.

use std::collections::HashSet;
use std::rc::Rc;

use drover_model::accounting::Shares as Count;
use drover_model::{ShareView, Tres};

use crate::form::{Csv, Form, Inputs};
use crate::shape::{Fields, Number, Record, Rows, Shape};
use crate::{Call, Fault, Version};

#[derive(Default)]
pub struct Shares(Rows<Share>);

struct Share {
    view: ShareView,
    site: Rc<Site>,
}

struct Site {
    cluster: String,
    tracked: Vec<Tres>,
}

pub fn list(call: &mut Call, is_wanted: impl Fn(&ShareView) -> bool) -> Result<Shares, Fault> {
    let config = &call.cluster()?.config;
    let site = Rc::new(Site { cluster: config.name.clone(), tracked: config.settings.policy.tracked_tres() });
    let wanted = call.client.shares()?.into_iter().filter(is_wanted);
    Ok(Shares(wanted.map(|view| Share { view, site: site.clone() }).collect()))
}

/// Names in lower case. An empty set admits all.
#[derive(Default)]
pub(super) struct ShareQuery {
    accounts: HashSet<String>,
    users: HashSet<String>,
}

impl Form for ShareQuery {
    const NAME: &'static str = "shares_query";

    fn inputs(f: &mut Inputs<Self>) {
        let lower = |Csv(names)| names.iter().map(|name| name.to_lowercase()).collect();
        f.take("accounts", "Only these accounts, and their users", |it, names| it.accounts = lower(names));
        f.take("users", "Of users, only these", |it, names| it.users = lower(names));
    }
}

pub(super) fn get(call: &mut Call, asked: ShareQuery, (): ()) -> Result<Shares, Fault> {
    let admits =
        |names: &HashSet<String>, name: &str| names.is_empty() || names.contains(&name.to_lowercase());
    list(call, |view| {
        let key = &view.association.key;
        admits(&asked.accounts, key.account.as_str())
            && key.user.as_ref().is_none_or(|user| admits(&asked.users, user.as_str()))
    })
}

impl Record for Shares {
    const NAME: &'static str = "openapi_shares_resp";

    fn fields(f: &mut Fields<Self>) {
        f.put("shares/shares", "The associations, in the order of the tree", |it| it.0.clone());
        f.unused("shares/total_shares", 0);
    }
}

impl Share {
    fn is_root(&self) -> bool {
        self.view.association.parent.is_none()
    }

    fn each<V>(&self, value: impl Fn(&Tres) -> V) -> Vec<Amount<V>> {
        self.site.tracked.iter().map(|tres| Amount(tres.to_string(), value(tres))).collect()
    }
}

/// Before v0.0.42 it is a bare number, so infinity is the largest that JSON can hold, and "unset" is Slurm's mark.
fn figure(f: &mut Fields<Share>, path: &'static str, about: &str, get: fn(&ShareView) -> Option<f64>) {
    if f.version() < Version::V42 {
        return f.put(path, about, |it| get(&it.view).map_or(f64::from(u32::MAX - 1), |it| it.min(f64::MAX)));
    }
    f.put(path, about, |it| match get(&it.view) {
        Some(f64::INFINITY) => Number::Infinite,
        figure => Number::or_unset(figure),
    });
}

impl Record for Share {
    const NAME: &'static str = "assoc_shares_obj_wrap";

    fn fields(f: &mut Fields<Self>) {
        f.put("id", "The association's id", |it| it.view.association.id);
        f.put("cluster", "The cluster's name", |it| &it.site.cluster);
        f.put("name", "The user, or else the account", |it| {
            let key = &it.view.association.key;
            key.user.as_ref().map_or(key.account.as_str(), |user| user.as_str())
        });
        f.text("parent", "The account above it", |it| {
            it.view.association.parent.as_ref().map_or("", |name| name.as_str())
        });
        f.maybe("partition", "The one that it is tied to", |it| {
            Some(it.view.association.key.partition.as_ref()?.as_str())
        });
        f.flags("type", "ASSOCIATION is an account", &["USER", "ASSOCIATION"], |it| {
            [if it.view.association.key.user.is_some() { "USER" } else { "ASSOCIATION" }]
        });
        f.put("shares", "Its shares; 2147483647 if it uses its parent's", |it| {
            match it.view.association.shares {
                _ if it.is_root() => Number::Unset,
                Count::Count(count) => Number::Set(count),
                Count::Parent => Number::Set(i32::MAX.unsigned_abs()),
            }
        });
        f.put("shares_normalized", "Those as a fraction", |it| Number::Set(it.view.normal_shares.0));
        f.put("usage", "Billing times seconds, after decay", |it| it.view.used.raw.0 as u64);
        f.put("usage_normalized", "That as a fraction of all usage", |it| {
            Number::or_unset((!it.is_root()).then_some(it.view.normal_usage.0))
        });
        figure(f, "effective_usage", "The usage that fair share goes by", |view| {
            Some(view.effective_usage.0)
        });
        figure(f, "fairshare/factor", "From 0 to 1", |view| Some(view.fair_share.unwrap_or_default().0));
        figure(f, "fairshare/level", "Its shares over its usage, under Fair Tree", |view| {
            Some(view.level?.0)
        });
        f.put("tres/run_seconds", "What running jobs hold, times the seconds that they have left", |it| {
            it.each(|tres| Number::Set(it.view.run_minutes.of(tres).saturating_mul(60)))
        });
        f.put("tres/group_minutes", "The limits on usage, in minutes", |it| {
            it.each(|tres| Number::or_infinite(it.view.association.group.tres_minutes.0.get(tres).copied()))
        });
        f.put("tres/usage", "Each resource times seconds, after decay", |it| {
            it.each(|tres| it.view.used.tres_seconds.get(tres).map_or(0.0, |seconds| seconds.0))
        });
    }
}

struct Amount<V>(String, V);

trait Quantity: Shape + Copy {
    const SCHEMA: &'static str;
}

impl Quantity for Number<u64> {
    const SCHEMA: &'static str = "shares_uint64_tres";
}

impl Quantity for f64 {
    const SCHEMA: &'static str = "shares_float128_tres";
}

impl<V: Quantity> Record for Amount<V> {
    const NAME: &'static str = V::SCHEMA;

    fn fields(f: &mut Fields<Self>) {
        f.put("name", "The resource", |it| &it.0);
        f.put("value", "How much", |it| it.1);
    }
}
