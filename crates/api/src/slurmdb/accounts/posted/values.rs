//! The values that posted records are built from.

use std::collections::{BTreeMap, BTreeSet};

use drover_model::accounting::{ListEdit, Shares};
use drover_model::{QosName, Tres};
use drover_slurm::sacctmgr::PARENT_SHARES;
use serde_json::Value;

use crate::Fault;
use crate::form::{Csv, Form, Inputs, Parse, Reading};
use crate::shape::{Number, Schemas};

/// Slurm's numbers for a value that is not set, and for no limit.
const UNSET: i64 = u32::MAX as i64 - 1;
const INFINITE: i64 = u32::MAX as i64;

/// In lower case, as `sacctmgr` keeps names. An empty one is none.
pub fn name<T: From<String>>(text: String) -> Option<T> {
    (!text.is_empty()).then(|| text.to_lowercase().into())
}

/// `None` leaves the value as it is, and `Some(None)` clears it.
pub fn change<T>(number: Number<T>) -> Option<Option<T>> {
    match number {
        Number::Unset => None,
        other => Some(other.finite()),
    }
}

/// A limit, as `change` gives it. As in `sacctmgr`, -1 clears it too.
pub struct Count(pub Option<Option<u32>>);

impl Count {
    fn of(number: Number<i64>) -> Result<Self, String> {
        match number {
            Number::Unset | Number::Set(UNSET) => Ok(Self(None)),
            Number::Infinite | Number::Set(-1 | INFINITE) => Ok(Self(Some(None))),
            Number::Set(count) => match u32::try_from(count) {
                Ok(count) => Ok(Self(Some(Some(count)))),
                Err(_) => Err(format!("expected a whole number from -1 to {INFINITE}, not {count}")),
            },
        }
    }
}

impl Parse for Count {
    fn schema(schemas: &mut Schemas) -> Value {
        <Number<i64> as Parse>::schema(schemas)
    }

    fn parse(value: &Value, at: &mut Reading) -> Result<Self, Fault> {
        Self::of(Number::parse(value, at)?).map_err(|why| at.fault(why))
    }
}

/// Cleared, they are 1.
pub fn shares(count: i64) -> Result<Option<Shares>, String> {
    Ok(Count::of(Number::Set(count))?.0.map(|count| match count {
        Some(PARENT_SHARES) => Shares::Parent,
        count => Shares::Count(count.unwrap_or(1)),
    }))
}

#[derive(Default)]
pub struct GivenTres {
    kind: String,
    name: String,
    /// `Some(None)` clears a limit.
    count: Option<Option<u64>>,
}

impl GivenTres {
    pub fn whole_name(&self) -> String {
        if self.name.is_empty() { self.kind.clone() } else { format!("{}/{}", self.kind, self.name) }
    }
}

impl Form for GivenTres {
    const NAME: &'static str = "tres_req";

    fn inputs(f: &mut Inputs<Self>) {
        f.take("type", "Such as cpu, mem or gres", |it, kind| it.kind = kind);
        f.take("name", "Which of that type, such as gpu", |it, name| it.name = name);
        f.read_only("id");
        f.custom("count", "How much; -1 clears a limit", &i64::schema, &|it, value, at| {
            it.count = Some(if *value == -1 { None } else { Some(u64::parse(value, at)?) });
            Ok(())
        });
    }
}

pub fn tres_limits(given: Vec<GivenTres>) -> Result<BTreeMap<Tres, Option<u64>>, String> {
    let limit = |it: &GivenTres| {
        let tres = it.whole_name().parse::<Tres>().map_err(|error| error.to_string())?;
        let count = it.count.ok_or_else(|| format!("{tres} has no count"))?;
        Ok((tres, count))
    };
    given.iter().map(limit).collect()
}

/// Of QOS, each perhaps after `+` or `-`. As in Slurm an empty list changes nothing, so `[""]` clears it.
pub struct Names(pub Option<ListEdit<QosName>>);

impl Parse for Names {
    fn schema(schemas: &mut Schemas) -> Value {
        Csv::schema(schemas)
    }

    fn parse(value: &Value, at: &mut Reading) -> Result<Self, Fault> {
        if value.as_array().is_some_and(Vec::is_empty) {
            return Ok(Self(None));
        }
        let [mut plain, mut added, mut removed]: [BTreeSet<QosName>; 3] = Default::default();
        for entry in Csv::parse(value, at)?.0.iter().map(|entry| entry.to_lowercase()) {
            match (entry.strip_prefix('+'), entry.strip_prefix('-')) {
                (Some(name), _) => added.insert(name.into()),
                (_, Some(name)) => removed.insert(name.into()),
                _ => plain.insert(entry.as_str().into()),
            };
        }
        Ok(Self(Some(match plain.is_empty() && !(added.is_empty() && removed.is_empty()) {
            true => ListEdit::Adjust { added, removed },
            false => ListEdit::Exactly(&(&plain | &added) - &removed),
        })))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// API-3
    #[test]
    fn a_limit_is_kept_cleared_or_set() {
        let count = |number| Count::of(number).map(|it| it.0).ok();
        assert_eq!([Number::Unset, Number::Set(UNSET)].map(count), [Some(None); 2]);
        assert_eq!(
            [Number::Infinite, Number::Set(-1), Number::Set(INFINITE)].map(count),
            [Some(Some(None)); 3]
        );
        assert_eq!(count(Number::Set(0)), Some(Some(Some(0))));
        assert_eq!([Number::Set(-2), Number::Set(INFINITE + 1)].map(count), [None; 2]);
        assert_eq!(shares(PARENT_SHARES.into()), Ok(Some(Shares::Parent)));
    }
}
