//! A blueprint's `reservations`, and the `settings` for reservations, reboots and live changes.

use std::collections::{BTreeMap, BTreeSet};

use drover_model::ReservationFlag::{AllNodes, AnyNodes, Floating, Purge};
use drover_model::limits::{MAX_HOSTS, MAX_RESERVATIONS};
use drover_model::{
    DeclaredReservation, ENDLESS_RESERVATION, Extent, KeptPartitions, ListChange, ListEdit, NodeName,
    Partition, REPEATS, ReservationChange, ReservationName, Settings, WallTime, hostlist,
};
use drover_slurm::conf::value::{self, one_of, within_text_limit};
use drover_slurm::conf::{Findings, power_saving};
use drover_slurm::{scontrol, values};

use super::scalar::{boolean, duration, minutes, number, timeout};
use super::tree::{Field, Record};
use super::{named, reference};

pub const KEPT: &[(&str, KeptPartitions)] = &[
    ("nothing", KeptPartitions::Nothing),
    ("states", KeptPartitions::States),
    ("all", KeptPartitions::Everything),
];

pub fn settings(record: &mut Record, settings: &mut Settings) {
    record.set("reservation_overrun", &mut settings.reservations.overrun, minutes);
    record.set("users_delete_reservations", &mut settings.reservations.users_delete, boolean);
    record.set("reconfigure_keeps_partitions", &mut settings.live.keep, |text| one_of(text, KEPT));
    settings.live.max_nodes = record.get("max_node_count", number(0, u32::MAX));
    let power = &mut settings.power_saving;
    record.set("reboot_program", &mut power.reboot_program, power_saving::program);
    record.set("reboot_from_controller", &mut power.reboot_from_controller, boolean);
    record.set("reboot_timeout", &mut power.resume_timeout, timeout);
}

pub fn read(
    field: Field,
    partitions: &[Partition],
    findings: &mut Findings,
) -> BTreeMap<ReservationName, DeclaredReservation> {
    let known = partitions.iter().map(|partition| partition.name.as_str()).collect();
    let entries = named(field, findings).unwrap_or_default();
    if entries.len() > MAX_RESERVATIONS {
        findings.problem(field.place, format!("a cluster may have {MAX_RESERVATIONS} reservations"));
        return BTreeMap::new();
    }
    let read = |entry: Field| {
        Some((entry.key.into(), entry.record(findings, |record| reservation(record, &known))??))
    };
    entries.into_iter().filter_map(read).collect()
}

fn wall_time(text: &str) -> Result<WallTime, String> {
    let expected = || {
        format!(
            "expected a date and a time by the controller's clock, such as 2030-01-31T09:00, not `{text}`"
        )
    };
    // A zone or an offset would be read, and then ignored.
    let is_plain = text.get(10..).is_some_and(|time| !time.contains(['+', '-', '[']));
    text.parse().ok().filter(|_| is_plain).and_then(WallTime::new).ok_or_else(expected)
}

/// Those that it admits, or else those that it denies.
fn roster(
    record: &mut Record,
    admitted: &'static str,
    denied: Option<&'static str>,
) -> Option<ListChange<String>> {
    let mut read =
        |key, how| record.list(key, |name| within_text_limit(name).map(|name| (how, name.to_owned())));
    let (allowed, barred) =
        (read(admitted, ListEdit::Replace), denied.and_then(|key| read(key, ListEdit::Remove)));
    if let (Some(_), Some(_), Some(denied)) = (&allowed, &barred, denied) {
        record.problem(denied, format!("set `{admitted}` or `{denied}`, not both"));
    }
    allowed.or(barred)
}

fn extent(record: &mut Record, partitions: &BTreeSet<&str>) -> Extent {
    let count = || number(1, u32::MAX);
    let constraint = |text| values::constraint(text).map_err(|_| "write it as for --constraint".to_owned());
    Extent {
        partition: record
            .get("partition", |text| reference(text, "partition", Some(partitions)).map(Into::into)),
        features: record.get("features", constraint),
        node_count: record.get("node_count", number(1, MAX_HOSTS as u32)),
        cores: record.get("cores", count()),
        cores_per_node: record.get("cores_per_node", count()),
        gres: record.list("gres", value::gres).unwrap_or_default().concat(),
        gres_per_node: record.list("gres_per_node", value::gres).unwrap_or_default().concat(),
    }
}

fn reservation(record: &mut Record, partitions: &BTreeSet<&str>) -> Option<DeclaredReservation> {
    let start =
        record.required("start", "2030-01-31T09:00").and_then(|field| field.read(wall_time, record.findings));
    let length = |text: &str| {
        if text.eq_ignore_ascii_case("unlimited") { Ok(ENDLESS_RESERVATION) } else { duration(text) }
    };
    let length = record.required("duration", "2h").and_then(|field| field.read(length, record.findings));
    let flag = |text| {
        let flag = scontrol::reservation_flag(text).filter(|flag| *flag != Floating);
        flag.ok_or_else(|| {
            format!("`{text}` is no flag that a file can set; `scontrol help` lists the flags")
        })
    };
    let mut change = ReservationChange {
        duration: length.map(|length| (ListEdit::Replace, length)),
        users: roster(record, "users", Some("deny_users")),
        groups: roster(record, "groups", None),
        accounts: roster(record, "accounts", Some("deny_accounts")),
        extent: extent(record, partitions),
        licenses: record.list("licenses", value::licenses).map(|lists| lists.concat()),
        set: record.list("flags", flag).into_iter().flatten().collect(),
        purge_after: record.get("purge_after", duration),
        max_start_delay: record.get("max_start_delay", duration),
        comment: record.get("comment", |text| within_text_limit(text).map(str::to_owned)),
        ..ReservationChange::default()
    };
    change.accounts.iter_mut().flatten().for_each(|(_, name)| name.make_ascii_lowercase());
    change.set.extend(change.purge_after.map(|_| Purge));
    match record.get("nodes", |list| hostlist::expand(list).map_err(|error| error.to_string())) {
        Some(names) if matches!(&names[..], [all] if all.eq_ignore_ascii_case("all")) => {
            _ = change.set.insert(AllNodes)
        }
        names => {
            change.nodes = names
                .map(|all| all.into_iter().map(|name| (ListEdit::Replace, NodeName::from(name))).collect())
        }
    }
    check(record, &change);
    Some(DeclaredReservation { start: start?, change })
}

/// What can be told without the cluster.
fn check(record: &mut Record, change: &ReservationChange) {
    let mut has_any = |keys: &[&'static str]| keys.iter().any(|key| record.field(key).is_some());
    let admits = has_any(&["users", "deny_users", "groups", "accounts", "deny_accounts"]);
    let holds =
        has_any(&["nodes", "partition", "node_count", "cores", "cores_per_node", "gres", "gres_per_node"]);
    if !admits {
        record.problem(
            "users",
            "a reservation needs `users`, `groups` or `accounts`; for maintenance, `users: root`",
        );
    }
    if change.users.is_some() && change.groups.is_some() {
        record.problem("groups", "a reservation has users or groups, not both");
    }
    let needs_no_nodes = change.licenses.is_some() && change.set.contains(&AnyNodes);
    if !holds && !needs_no_nodes {
        record.problem("nodes", "a reservation needs `nodes`, `node_count`, `cores` or `partition`, or else `licenses` and the flag any_nodes");
    }
    if change.duration.is_some_and(|(_, length)| length.is_zero()) {
        record.problem("duration", "a reservation lasts more than no time");
    }
    if REPEATS.iter().filter(|flag| change.set.contains(flag)).count() > 1 {
        record.problem("flags", "keep one of hourly, daily, weekday, weekend and weekly");
    }
}
