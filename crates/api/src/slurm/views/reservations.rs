//! Reservations.

use drover_model::{Reservation, ReservedNode, Timestamp};
use drover_slurm::display;

use super::partitions::keep_best;
use super::query::Since;
use super::wording::{Hollow, among};
use crate::form::{Form, Inputs, excerpt};
use crate::shape::{Fields, Number, Record};
use crate::{Call, Fault, Version};

#[derive(Default)]
pub struct Reservations {
    reservations: Vec<Reservation>,
    at: Option<Timestamp>,
}

pub fn list(call: &Call, reservations: Vec<Reservation>) -> Reservations {
    Reservations { reservations, at: Some(call.now) }
}

pub(super) fn get_all(call: &mut Call, since: Since, (): ()) -> Result<Reservations, Fault> {
    since.require_change(call)?;
    let all = call.client.reservations()?;
    Ok(list(call, all))
}

#[derive(Default)]
pub(super) struct ReservationQuery {
    name: String,
    since: Since,
}

impl Form for ReservationQuery {
    const NAME: &'static str = "reservation_query";

    fn inputs(f: &mut Inputs<Self>) {
        f.take("reservation_name", "The reservation", |it, name| it.name = name);
        f.flatten(|it| &mut it.since);
    }
}

pub(super) fn get_one(call: &mut Call, asked: ReservationQuery, (): ()) -> Result<Reservations, Fault> {
    let mut found = get_all(call, asked.since, ())?;
    found.reservations.retain(|it| it.name.as_str().eq_ignore_ascii_case(&asked.name));
    keep_best(&mut found.reservations, |it| it.name.as_str() == asked.name);
    if found.reservations.is_empty() {
        return Err(Fault::invalid(format_args!("Unable to find reservation {}", excerpt(&asked.name))));
    }
    Ok(found)
}

impl Record for Reservations {
    const NAME: &'static str = "openapi_reservation_resp";

    fn fields(f: &mut Fields<Self>) {
        f.put("reservations", "The reservations", |it| &it.reservations[..]);
        f.time("last_update", "When this was read", |it| it.at);
    }
}

/// The first version lacks the last two. Slurm's data has no word for `REPLACE_DOWN`.
#[rustfmt::skip]
const FLAGS: [&str; 36] = [
    "MAINT", "NO_MAINT", "DAILY", "NO_DAILY", "WEEKLY", "NO_WEEKLY", "IGNORE_JOBS", "NO_IGNORE_JOBS", "ANY_NODES",
    "STATIC", "NO_STATIC", "PART_NODES", "NO_PART_NODES", "OVERLAP", "SPEC_NODES", "TIME_FLOAT", "REPLACE",
    "ALL_NODES", "PURGE_COMP", "WEEKDAY", "NO_WEEKDAY", "WEEKEND", "NO_WEEKEND", "FLEX", "NO_FLEX", "DURATION_PLUS",
    "DURATION_MINUS", "NO_HOLD_JOBS_AFTER_END", "NO_PURGE_COMP", "MAGNETIC", "SKIP", "HOURLY", "NO_HOURLY",
    "REOCCURRING", "USER_DELETE", "NO_USER_DELETE",
];

impl Record for Reservation {
    const NAME: &'static str = "reservation_info";

    fn fields(f: &mut Fields<Self>) {
        /// What Slurm gives where none was named.
        const PURGE_SECONDS: u64 = 300;
        f.put("name", "Its name", |it| it.name.as_str());
        f.time("start_time", "When it begins", |it| Some(it.period.since));
        f.time("end_time", "When it ends", |it| Some(it.period.until));
        let known = &FLAGS[..FLAGS.len() - if f.version() == Version::V40 { 2 } else { 0 }];
        f.flags("flags", "How it behaves", known, |it| {
            among(known, |word| it.flags.iter().any(|flag| flag.name() == word))
        });
        f.text("users", "Users who may use it, or with - may not", |it| display::roster(&it.access.users));
        f.text("groups", "Groups that may use it", |it| display::roster(&it.access.groups));
        f.text("accounts", "Accounts that may use it, or with - may not", |it| {
            display::roster(&it.access.accounts)
        });
        f.maybe("partition", "Where its nodes come from", |it| Some(it.extent.partition.as_ref()?.as_str()));
        f.maybe("features", "What they must have", |it| Some(&it.extent.features.as_ref()?.text));
        f.text("node_list", "Its nodes", display::reserved_nodes);
        f.put("node_count", "How many nodes", |it| it.nodes.len() as u32);
        f.put("core_count", "How many cores", |it| {
            it.nodes.iter().map(|held| u64::from(held.cores.len())).sum::<u64>()
        });
        f.put("core_specializations", "Its cores, if it has parts of nodes", |it| {
            if it.extent.is_partial() { &it.nodes[..] } else { &[] }
        });
        f.text("licenses", "Its licences", |it| display::licenses(&it.licenses));
        f.text("tres", "All that it keeps", |it| {
            display::comma_list(it.tres().0.iter().map(|(tres, count)| format!("{tres}={count}")))
        });
        f.put("max_start_delay", "The seconds by which other jobs may run into it", |it| {
            it.max_start_delay.unwrap_or_default().as_secs()
        });
        f.put("purge_completed/time", "With PURGE_COMP, the seconds that it may stand idle", |it| {
            Number::Set(it.purge_after.map_or(PURGE_SECONDS, |span| span.as_secs()))
        });
        f.no_text("burst_buffer");
        f.unused("watts", Hollow);
    }
}

impl Record for ReservedNode {
    const NAME: &'static str = "reservation_core_spec";

    fn fields(f: &mut Fields<Self>) {
        f.put("node", "The node", |it| it.node.as_str());
        f.put("core", "The numbers of the cores", |it| it.cores.to_string());
    }
}
