//! The columns of `sshare`.

use drover_model::accounting::Shares;
use drover_model::{Real, ShareView, Tres};

use super::COMMAND;
use crate::Failure;
use crate::display::{comma_list, or_blank};
use crate::table::{self, Cell, Column, Layout, Style};

pub(super) struct Row<'a> {
    pub share: &'a ShareView,
    /// How many of the accounts above it are listed.
    pub depth: usize,
    pub cluster: &'a str,
    pub tracked: &'a [Tres],
    pub uses_fair_tree: bool,
}

impl Row<'_> {
    fn is_root(&self) -> bool {
        self.share.association.parent.is_none()
    }

    /// Every tracked resource, and any other of which there is some.
    fn amounts(&self, amounts: impl Iterator<Item = (Tres, u64)>) -> String {
        let mut all =
            std::collections::BTreeMap::from_iter(self.tracked.iter().map(|tres| (tres.clone(), 0)));
        all.extend(amounts.filter(|(tres, amount)| {
            *amount > 0 && !matches!(tres, Tres::Gres { kind: Some(_), .. }) || self.tracked.contains(tres)
        }));
        comma_list(all.iter().map(|(tres, amount)| format!("{tres}={amount}")))
    }
}

#[derive(Debug)]
enum Value {
    Text(fn(&Row) -> String),
    Whole(fn(&Row) -> String),
    Figure(fn(&Row) -> Option<Real>),
}

#[derive(Debug)]
pub struct Field {
    pub name: &'static str,
    width: i32,
    value: Value,
}

impl Field {
    fn column(&'static self, width: Option<i32>) -> (&'static Self, Column) {
        (self, Column { header: self.name, width: width.filter(|&width| width != 0).unwrap_or(self.width) })
    }

    pub(super) fn cell(&self, row: &Row, column: &Column, style: &Style) -> Cell {
        match self.value {
            Value::Text(value) => Cell::Text(value(row)),
            Value::Whole(value) => Cell::Whole(value(row)),
            Value::Figure(value) => {
                let room = (style.layout == Layout::Fixed).then_some(column.width.unsigned_abs() as usize);
                value(row).map_or(Cell::BLANK, |value| Cell::Whole(figure(value.0, room)))
            }
        }
    }
}

/// With six decimals, or as C's `%e` if those do not fit.
fn figure(value: f64, room: Option<usize>) -> String {
    let plain = format!("{value:.6}");
    let Some(room) = room.filter(|&room| plain.len() > room && value.is_finite()) else { return plain };
    let scientific = format!("{value:.*e}", room.checked_sub("1.e+00".len()).unwrap_or(6));
    let (digits, exponent) = scientific.split_once('e').unwrap_or_default();
    format!("{digits}e{:+03}", exponent.parse::<i32>().unwrap_or_default())
}

const fn field(name: &'static str, width: i32, value: Value) -> Field {
    Field { name, width, value }
}

fn raw_shares(row: &Row) -> String {
    match row.share.association.shares {
        _ if row.is_root() => String::new(),
        Shares::Count(count) => count.to_string(),
        Shares::Parent => "parent".into(),
    }
}

fn level(row: &Row) -> Option<Real> {
    let has_own_shares = row.share.association.shares != Shares::Parent;
    if row.uses_fair_tree { row.share.level } else { has_own_shares.then(Real::default) }
}

fn minutes_allowed(row: &Row) -> String {
    let limits = &row.share.association.group.tres_minutes;
    comma_list(limits.0.iter().map(|(tres, minutes)| format!("{tres}={minutes}")))
}

fn minutes_used(row: &Row) -> String {
    row.amounts(
        row.share.used.tres_seconds.iter().map(|(tres, seconds)| (tres.clone(), (seconds.0 / 60.0) as u64)),
    )
}

/// A shortened name stands for the first that it begins.
#[rustfmt::skip]
pub static FIELDS: &[Field] = {
    use Value::*;
    &[
        field("Account", -20, Text(|row| format!("{}{}", " ".repeat(row.depth), row.share.association.key.account))),
        field("Cluster", 10, Text(|row| row.cluster.into())),
        field("EffectvUsage", 13, Figure(|row| Some(row.share.effective_usage))),
        field("FairShare", 10, Figure(|row| row.share.fair_share)),
        field("GrpTRESMins", 30, Text(minutes_allowed)),
        field("GrpTRESRaw", 30, Text(minutes_used)),
        field("ID", 6, Whole(|row| row.share.association.id.to_string())),
        field("LevelFS", 10, Figure(level)),
        field("NormShares", 11, Figure(|row| Some(row.share.normal_shares))),
        field("NormUsage", 11, Figure(|row| (!row.is_root()).then_some(row.share.normal_usage))),
        field("Partition", 12, Text(|row| or_blank(row.share.association.key.partition.as_ref()))),
        field("RawShares", 10, Whole(raw_shares)),
        field("RawUsage", 11, Whole(|row| (row.share.used.raw.0 as u64).to_string())),
        field("TRESRunMins", 30, Text(|row| row.amounts(row.share.run_minutes.0.clone().into_iter()))),
        field("User", 10, Text(|row| or_blank(row.share.association.key.user.as_ref()))),
    ]
};

/// One entry of `--format`.
pub(super) fn parse(entry: &str) -> Result<(&'static Field, Column), Failure> {
    let (name, width) = table::split_width(entry).map_err(|error| Failure::error(1, COMMAND, error))?;
    let field = FIELDS.iter().find(|field| name.is_empty() || table::abbreviates(name, field.name));
    let unknown = || Failure::error(1, COMMAND, format_args!("Invalid field requested: \"{name}\""));
    field.map(|field| field.column(width)).ok_or_else(unknown)
}

pub(super) fn defaults(
    long: bool,
    with_partition: bool,
    uses_fair_tree: bool,
) -> Vec<(&'static Field, Column)> {
    let names = [
        ("Account", true),
        ("User", true),
        ("Partition", with_partition),
        ("RawShares", true),
        ("NormShares", true),
        ("RawUsage", true),
        ("NormUsage", long),
        ("EffectvUsage", true),
        ("FairShare", true),
        ("LevelFS", long && uses_fair_tree),
        ("GrpTRESMins", long),
        ("TRESRunMins", long),
    ];
    names.into_iter().filter(|(_, is_shown)| *is_shown).filter_map(|(name, _)| parse(name).ok()).collect()
}

pub(super) fn listing() -> String {
    let padded = Vec::from_iter(FIELDS.iter().map(|field| format!("{:17}", field.name)));
    padded.chunks(4).map(|line| line.join(" ") + "\n").collect()
}
