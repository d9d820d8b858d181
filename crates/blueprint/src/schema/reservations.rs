//! The keys of a reservation.

use drover_model::limits::MAX_HOSTS;
use serde_json::Value;

use super::kinds::{duration, list, number, record, text};

#[rustfmt::skip]
pub fn reservation() -> Value {
    let count = || number(1, u32::MAX);
    record(vec![
        ("start!", text(), "When it first begins, by the controller's clock, such as 2030-01-31T09:00."),
        ("duration!", duration(), "How long it lasts each time, or `unlimited`."),
        ("users", list(text()), "Who may use it."),
        ("deny_users", list(text()), "In place of `users`, who may not."),
        ("groups", list(text()), "In place of `users`, the Unix groups whose members may use it."),
        ("accounts", list(text()), "The accounts that may use it, with those beneath them."),
        ("deny_accounts", list(text()), "In place of `accounts`, those that may not."),
        ("nodes", text(), "A host list, or `all`."),
        ("node_count", number(1, MAX_HOSTS as u32), "In place of `nodes`, how many to choose."),
        ("partition", text(), "Where nodes are chosen. With no count, it has them all."),
        ("features", text(), "What the chosen nodes must have, as in --constraint."),
        ("cores", count(), "How many cores it has in all, in place of whole nodes."),
        ("cores_per_node", count(), "How many cores it has of each node."),
        ("gres", list(text()), "Generic resources in all, as NAME[:TYPE]:COUNT."),
        ("gres_per_node", list(text()), "Generic resources of each node."),
        ("licenses", list(text()), "Licences, as NAME:COUNT."),
        ("flags", list(text()), "The flags of `scontrol create reservation`, such as maint or weekly."),
        ("purge_after", duration(), "It ends once it has had no job for this long."),
        ("max_start_delay", duration(), "Other jobs may use it if --signal=R: gets them out within this time."),
        ("comment", text(), "A comment."),
    ])
}
