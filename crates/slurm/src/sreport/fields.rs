//! The columns that reports can have.

use super::amounts::Unit;
use super::catalogue::Kind;
use super::{error, stands_for};
use crate::Failure;
use crate::table::split_width;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    Account,
    Allocated,
    Associations,
    Cluster,
    Down,
    End,
    Energy,
    Flags,
    Id,
    Idle,
    Login,
    Name,
    Nodes,
    OverCommitted,
    Planned,
    PlannedDown,
    Proper,
    Qos,
    Reported,
    Start,
    TotalTime,
    TresCount,
    TresName,
    TresTime,
    Used,
    Wckey,
}

#[derive(Clone, Debug)]
pub struct Heading {
    pub text: String,
    /// `None` fits the largest amount.
    pub width: Option<i32>,
}

/// A field, its heading and width, and its names, each with the fewest letters that stand for it.
/// The first row with a matching name holds.
type Row = (Field, &'static str, i32, &'static [(&'static str, usize)]);

const FITTED: i32 = 0;
const CLUSTER: Row = (Field::Cluster, "Cluster", 9, &[("Cluster", 2)]);
const TRES_NAME: Row = (Field::TresName, "TRES Name", 14, &[("TresName", 5)]);

const OF_USAGE: &[Row] = &[
    (Field::Account, "Account", 15, &[("Accounts", 2)]),
    (Field::Allocated, "Allocated", FITTED, &[("Allocated", 2)]),
    CLUSTER,
    (Field::Down, "Down", FITTED, &[("Down", 1)]),
    (Field::Energy, "Energy", FITTED, &[("Energy", 1)]),
    (Field::Idle, "Idle", FITTED, &[("Idle", 1)]),
    (Field::Login, "Login", 9, &[("Login", 1)]),
    (Field::OverCommitted, "Over Comm", FITTED, &[("OverCommitted", 1), ("OverCommited", 12)]),
    (Field::Planned, "Planned", FITTED, &[("Planned", 2), ("Reserved", 3)]),
    (Field::PlannedDown, "PLND Down", FITTED, &[("PlannedDown", 8)]),
    (Field::Proper, "Proper Name", 15, &[("Proper", 2)]),
    (Field::Qos, "QOS", 12, &[("QOS", 1)]),
    (Field::Reported, "Reported", FITTED, &[("Reported", 3)]),
    (Field::TresCount, "TRES Count", 10, &[("TresCount", 5), ("CPUCount", 2), ("Count", 2)]),
    TRES_NAME,
    (Field::Used, "Used", FITTED, &[("Used", 1)]),
    (Field::Wckey, "WCKey", 15, &[("Wckey", 1)]),
];

const OF_JOBS: &[Row] = &[
    (Field::Account, "Account", 9, &[("Account", 1)]),
    CLUSTER,
    (Field::Wckey, "Wckey", 9, &[("Wckey", 1)]),
];

const OF_RESERVATIONS: &[Row] = &[
    (Field::Allocated, "Allocated", 20, &[("Allocated", 2)]),
    (Field::Associations, "Associations", 15, &[("Associations", 2)]),
    CLUSTER,
    (Field::End, "End", 19, &[("End", 2)]),
    (Field::Flags, "Flags", 20, &[("Flags", 2)]),
    (Field::Idle, "Idle", 20, &[("Idle", 1)]),
    (Field::Name, "Name", 9, &[("Name", 2)]),
    (Field::Nodes, "Nodes", 15, &[("Nodes", 2)]),
    (Field::Id, "Id", 8, &[("ReservationId", 2)]),
    (Field::Start, "Start", 19, &[("Start", 2)]),
    (Field::TotalTime, "TotalTime", 9, &[("TotalTime", 2)]),
    (Field::TresCount, "TRES count", 10, &[("TresCount", 5), ("CPUCount", 4), ("Count", 2)]),
    TRES_NAME,
    (Field::TresTime, "TRES Time", 9, &[("TresTime", 5), ("CPUTime", 5)]),
];

fn table(kind: Kind) -> &'static [Row] {
    match kind {
        Kind::SizesByAccount | Kind::SizesByWckey | Kind::SizesByBoth => OF_JOBS,
        Kind::Reservations => OF_RESERVATIONS,
        _ => OF_USAGE,
    }
}

/// Those that have a value in this report. It takes the others of its family, and leaves them blank.
pub fn names(kind: Kind) -> impl Iterator<Item = &'static str> {
    use Field::*;
    let has_value = move |field| match (kind, field) {
        (_, Cluster | TresName) => true,
        (Kind::Reservations | Kind::SizesByAccount | Kind::SizesByWckey | Kind::SizesByBoth, _) => true,
        (_, Allocated | Down | Idle | OverCommitted | Planned | PlannedDown | Reported | TresCount) => {
            kind == Kind::Utilization
        }
        (Kind::Utilization, _) => false,
        (_, Wckey | Account) => matches!(kind, Kind::UserByWckey | Kind::WckeyByUser) == (field == Wckey),
        (_, Qos | Login | Proper) => (kind == Kind::AccountByQos) == (field == Qos),
        _ => true,
    };
    table(kind).iter().filter(move |(field, ..)| has_value(*field)).map(|(.., names)| names[0].0)
}

pub fn parse(kind: Kind, entry: &str, unit: Unit, is_tree: bool) -> Result<(Field, Heading), Failure> {
    let (name, given) = split_width(entry).map_err(error)?;
    let row =
        table(kind).iter().find(|(.., names)| names.iter().any(|(it, least)| stands_for(name, it, *least)));
    let &(field, text, width, _) =
        row.ok_or_else(|| Failure::new(1, format_args!(" Unknown field '{name}'")))?;
    let width = match field {
        _ if width == FITTED => None,
        Field::Account if is_tree => Some(-20),
        Field::Allocated | Field::Idle if unit.is_double() => Some(width + 9),
        _ => Some(width),
    };
    Ok((field, Heading { text: text.into(), width: given.or(width) }))
}
