//! `scontrol show reservation` and `sinfo --reservation`.

use drover_model::Reservation;

use super::{Record, Style};
use crate::display::{self, Clock, or_null};

fn state(reservation: &Reservation, clock: &Clock) -> &'static str {
    if reservation.has_begun || reservation.period.contains(clock.now) { "ACTIVE" } else { "INACTIVE" }
}

/// The start, the end and the length.
fn times(reservation: &Reservation, clock: &Clock) -> [String; 3] {
    let (since, until) = (reservation.period.since, reservation.period.until);
    [
        clock.timestamp(since),
        clock.timestamp(until),
        display::padded_duration(display::whole_seconds(since, until)),
    ]
}

pub fn reservation(reservation: &Reservation, style: Style, clock: &Clock) -> String {
    let Reservation { name, extent, nodes, access, .. } = reservation;
    let [start, end, duration] = times(reservation, clock);
    let mut record = Record::new(
        style,
        format!("ReservationName={name} StartTime={start} EndTime={end} Duration={duration}"),
    );
    record.line(format!(
        "Nodes={} NodeCnt={} CoreCnt={} Features={} PartitionName={} Flags={}",
        or_null(&display::reserved_nodes(reservation)),
        nodes.len(),
        nodes.iter().map(|held| u64::from(held.cores.len())).sum::<u64>(),
        or_null(extent.features.as_ref().map_or("", |features| &features.text)),
        or_null(extent.partition.as_ref().map_or("", |name| name.as_str())),
        display::reservation_flags(reservation),
    ));
    for held in nodes.iter().filter(|_| extent.is_partial()) {
        record.line(format!("  NodeName={} CoreIDs={}", held.node, held.cores));
    }
    let tres =
        display::comma_list(reservation.tres().0.iter().map(|(tres, count)| format!("{tres}={count}")));
    record.line(format!("TRES={}", or_null(&tres)));
    record.line(format!(
        "Users={} Groups={} Accounts={} Licenses={} State={} BurstBuffer=(null)",
        or_null(&display::roster(&access.users)),
        or_null(&display::roster(&access.groups)),
        or_null(&display::roster(&access.accounts)),
        or_null(&display::licenses(&reservation.licenses)),
        state(reservation, clock),
    ));
    let delay = reservation.max_start_delay.map(display::padded_duration).unwrap_or_default();
    record.line(format!("MaxStartDelay={}", or_null(&delay)));
    record.line_if_set("Comment", &reservation.comment);
    record.finish()
}

pub fn reservation_table(reservations: &[Reservation], with_header: bool, clock: &Clock) -> String {
    const NAME: &str = "RESV_NAME";
    if reservations.is_empty() {
        return "No reservations in the system\n".into();
    }
    let width = reservations.iter().map(|it| it.name.as_str().chars().count()).fold(NAME.len(), usize::max);
    let line = |name: &str, state: &str, [start, end, duration]: [String; 3], nodes: &str| {
        format!("{name:width$}  {state:>8}  {start:>19}  {end:>19}  {duration:>11}  {nodes}\n")
    };
    let header = line(NAME, "STATE", ["START_TIME", "END_TIME", "DURATION"].map(Into::into), "NODELIST");
    let rows = reservations.iter().map(|it| {
        line(it.name.as_str(), state(it, clock), times(it, clock), or_null(&display::reserved_nodes(it)))
    });
    with_header.then_some(header).into_iter().chain(rows).collect()
}
