//! Declared reservations, and the settings for reservations and live changes.

use drover_model::{
    DeclaredReservation, Extent, ListChange, ListEdit, LiveRules, ReservationChange, ReservationRules,
};
use drover_slurm::display;

use super::{Values, duration, list, optional, or_none, time_limit, word};
use crate::yaml::reservations::KEPT;

pub fn settings(
    ReservationRules { overrun, users_delete }: &ReservationRules,
    LiveRules { keep, max_nodes }: &LiveRules,
) -> Values {
    vec![
        ("reservation_overrun", time_limit(*overrun)),
        ("users_delete_reservations", users_delete.to_string()),
        ("reconfigure_keeps_partitions", word(KEPT, keep)),
        ("max_node_count", optional(max_nodes, |count| count.to_string())),
    ]
}

pub fn declared(DeclaredReservation { start, change }: &DeclaredReservation) -> Values {
    let ReservationChange {
        start: _,
        end: _,
        duration: length,
        users,
        groups,
        accounts,
        nodes,
        extent,
        clears_features: _,
        licenses,
        set,
        cleared: _,
        purge_after,
        max_start_delay,
        comment,
    } = change;
    let Extent { partition, features, node_count, cores, cores_per_node, gres, gres_per_node } = extent;
    let names = |all: &Option<ListChange<String>>, wanted| {
        list(all.iter().flatten().filter(|(how, _)| *how == wanted).map(|(_, name)| name))
    };
    let count = |count: &Option<u32>| optional(count, |count| count.to_string());
    vec![
        ("start", optional(&start.civil(), |time| time.to_string())),
        ("duration", optional(length, |(_, length)| duration(length))),
        ("users", names(users, ListEdit::Replace)),
        ("deny_users", names(users, ListEdit::Remove)),
        ("groups", names(groups, ListEdit::Replace)),
        ("accounts", names(accounts, ListEdit::Replace)),
        ("deny_accounts", names(accounts, ListEdit::Remove)),
        ("nodes", or_none(display::node_list(nodes.iter().flatten().map(|(_, name)| name)))),
        ("node_count", count(node_count)),
        ("partition", list(partition)),
        ("features", optional(features, |features| features.text)),
        ("cores", count(cores)),
        ("cores_per_node", count(cores_per_node)),
        ("gres", or_none(display::gres(gres))),
        ("gres_per_node", or_none(display::gres(gres_per_node))),
        ("licenses", or_none(display::licenses(licenses.as_deref().unwrap_or_default()))),
        ("flags", list(set.iter().map(|flag| flag.name().to_ascii_lowercase()))),
        ("purge_after", optional(purge_after, duration)),
        ("max_start_delay", optional(max_start_delay, duration)),
        ("comment", list(comment)),
    ]
}
