//! A reservation's fields, as `scontrol`, `sinfo` and `sacctmgr` print them.

use drover_model::ReservationFlag::Purge;
use drover_model::{Job, Reservation, ReservationWait, Roster};

use super::{comma_list, node_list, padded_duration};

pub fn reservation_flags(reservation: &Reservation) -> String {
    comma_list(reservation.flags.iter().map(
        |&flag| match reservation.purge_after.filter(|_| flag == Purge) {
            Some(time) => format!("PURGE_COMP={}", padded_duration(time)),
            None => flag.name().into(),
        },
    ))
}

pub fn reserved_nodes(reservation: &Reservation) -> String {
    node_list(reservation.nodes.iter().map(|held| &held.node))
}

pub fn roster(roster: &Roster) -> String {
    comma_list(roster.names.iter().map(|name| format!("{}{name}", if roster.denies { "-" } else { "" })))
}

/// Empty if it has none.
pub fn job_reservations(job: &Job) -> String {
    comma_list(job.reservation_names())
}

pub(super) fn reservation_reason(job: &Job, wait: &ReservationWait) -> &'static str {
    let ahead = match wait {
        ReservationWait::NotBegun(..) => return "Reservation",
        ReservationWait::Required(_) => return "PartitionConfig",
        ReservationWait::TooSmall(_) => return "Resources",
        ReservationWait::KeepsLicenses(..) => return "Licenses",
        ReservationWait::KeptOut(ahead) => ahead,
    };
    if ahead.iter().any(|it| it.is_maintenance) {
        "ReqNodeNotAvail, Reserved for maintenance"
    } else if ahead.iter().all(|it| it.is_partial) {
        "Resources"
    } else if job.request.resources.required_nodes.is_empty() {
        super::reason::NO_NODES
    } else if ahead.iter().any(|it| it.has_begun) {
        "ReqNodeNotAvail, May be reserved for other job"
    } else {
        "Reservation"
    }
}
