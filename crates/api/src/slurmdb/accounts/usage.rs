//! What associations and WCKeys were charged in a period.

use std::collections::BTreeMap;

use drover_model::accounting::{AssociationKey, Tree};
use drover_model::{Chargee, Period, Timestamp, TresCounts, UsageLine, UsageQuery, UsageSubject, UserName};

use crate::form::{Form, Inputs, moment};
use crate::shape::{Fields, Record};
use crate::slurmdb::tres::{TresAmount, TresIds};
use crate::{Call, Fault, Version};

const DAY: i64 = 86_400;

#[derive(Default)]
pub struct UsageWanted {
    pub is_wanted: bool,
    start: Option<Timestamp>,
    end: Option<Timestamp>,
}

impl Form for UsageWanted {
    const NAME: &'static str = "usage_query";

    fn inputs(f: &mut Inputs<Self>) {
        f.take("with_usage", "Fill in `accounting`", |it, wanted| it.is_wanted = wanted);
        let about = "A date, or seconds since 1970. By default, a day before the end";
        f.take("usage_start", about, |it, text: String| moment(&text).map(|at| it.start = at));
        let about = "The same. By default, last midnight";
        f.take("usage_end", about, |it, text: String| moment(&text).map(|at| it.end = at));
    }
}

#[derive(Default)]
pub struct Usage {
    start: Timestamp,
    /// An account's includes all beneath it.
    pub associations: BTreeMap<AssociationKey, TresCounts>,
    pub wckeys: BTreeMap<(UserName, String), TresCounts>,
}

impl UsageWanted {
    pub fn fetch(&self, call: &mut Call, tree: &Tree) -> Result<Usage, Fault> {
        if !self.is_wanted {
            return Ok(Usage::default());
        }
        let until = self.end.or_else(|| moment("today").ok()?).unwrap_or(call.now);
        let since = self.start.unwrap_or(Timestamp::from_seconds(until.seconds() - DAY)).min(until);
        let query = UsageQuery { period: Period { since, until }, subject: UsageSubject::Charges };
        let mut usage = Usage { start: since, ..Usage::default() };
        for line in call.client.usage(query)? {
            if let UsageLine::Charge(chargee, counts) = line {
                usage.charge(tree, chargee, &counts);
            }
        }
        Ok(usage)
    }
}

impl Usage {
    fn charge(&mut self, tree: &Tree, Chargee { account, user, wckey, .. }: Chargee, counts: &TresCounts) {
        let add =
            |sum: &mut TresCounts| counts.0.iter().for_each(|(tres, count)| sum.add(tres.clone(), *count));
        if let Some(key) = user.clone().zip(wckey) {
            add(self.wckeys.entry(key).or_default());
        }
        // The history does not tell partitions apart, so the user's first association there has it all.
        let least = AssociationKey { account: account.clone(), user, partition: None };
        let first = tree.associations.range(least.clone()..).map(|(_, it)| it).next();
        let own = first.filter(|it| (&it.key.account, &it.key.user) == (&least.account, &least.user));
        for association in own.or(tree.own_association(&account)).into_iter().flat_map(|it| tree.lineage(it))
        {
            add(self.associations.entry(association.key.clone()).or_default());
        }
    }

    /// One for each resource, over the whole period.
    pub fn lines(&self, id: u32, counts: Option<&TresCounts>, ids: &TresIds) -> Vec<Charge> {
        let charged = ids.all().iter().filter_map(|(tres, _)| Some((tres, *counts?.0.get(tres)?)));
        let line = |(tres, seconds)| Charge { id, start: self.start, tres: ids.amount(tres, 0), seconds };
        charged.map(line).collect()
    }
}

pub struct Charge {
    id: u32,
    start: Timestamp,
    tres: TresAmount,
    seconds: u64,
}

impl Record for Charge {
    const NAME: &'static str = "accounting";

    fn fields(f: &mut Fields<Self>) {
        f.put("allocated/seconds", "How much was held, times for how long", |it| it.seconds);
        f.put("id", "Of the association or the WCKey", |it| it.id);
        if f.version() >= Version::V42 {
            f.unused("id_alt", 0u32);
        }
        f.put("start", "When the period starts", |it| it.start);
        f.put("TRES", "The resource", |it| &it.tres);
    }
}
