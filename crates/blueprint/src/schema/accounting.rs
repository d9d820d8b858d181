//! The keys of `accounting`.

use serde_json::{Value, json};

use super::kinds::{Key, boolean, duration, list, named, number, record, text, word};
use crate::account_limits::{self, Kind};
use crate::yaml::accounting::{LEVELS, PREEMPT_MODES, QOS_FLAGS};

pub fn accounting() -> Value {
    record(vec![
        ("qos", named(qos()), "Qualities of service, by name."),
        ("accounts", named(account()), "Accounts, by name. What root sets, every other inherits."),
        ("users", named(user()), "What holds for a user in all their accounts, by name."),
    ])
}

fn account() -> Value {
    let partitions =
        ("partitions", list(text()), "The user has an association for each of these, and for no other.");
    let mut users = named(record([association(), vec![partitions]].concat()));
    users["type"] = json!(["object", "array", "null", "string"]);
    users["pattern"] = "".into();
    let own = vec![
        ("parent", text(), "The account that it lies beneath. Default: root."),
        ("description", text(), "Default: its name."),
        ("organization", text(), "Default: its parent's name, or beneath root its own."),
        ("users", users, "A list of its users, or a mapping from each to their own settings."),
        ("coordinators", list(text()), "Users who manage it, and the accounts beneath it."),
        ("users_coordinate", boolean(), "Each of its users coordinates it. Default: false."),
    ];
    record([own, association()].concat())
}

fn association() -> Vec<Key> {
    let own = vec![
        ("shares", text(), "Its fair share among its siblings, or parent. Default: 1."),
        ("priority", number(0, u32::MAX), "Its part in a job's priority."),
        ("qos", list(text()), "Those that it may use. With + and -, changes to its parent's."),
        ("default_qos", text(), "For a job that names none."),
        ("comment", text(), "Any text."),
    ];
    [own, limits(false)].concat()
}

fn user() -> Value {
    record(vec![
        ("admin_level", word(LEVELS), "Their rights over the cluster. Default: none."),
        ("default_account", text(), "For a job that names none. Default: their first, or their own choice."),
        ("wckeys", list(text()), "Their workload keys."),
        ("default_wckey", text(), "For a job that names none. Default: the first."),
    ])
}

fn qos() -> Value {
    let factor = || json!({ "type": ["number", "string"], "minimum": 0 });
    let own = vec![
        ("description", text(), "Default: its name."),
        ("priority", number(0, u32::MAX), "Its part in a job's priority. Default: 0."),
        ("flags", list(word(QOS_FLAGS)), "How its limits apply."),
        ("preempts", list(text()), "The qualities of service whose jobs its own may displace."),
        ("preempts_within", boolean(), "Its jobs may displace its own of lower priority. Default: false."),
        (
            "preempt_mode",
            word(PREEMPT_MODES),
            "What becomes of its jobs when displaced. Default: the cluster's.",
        ),
        ("grace_time", duration(), "How long a displaced job has to end. Default: 0."),
        ("preempt_exempt_time", duration(), "How long its jobs run before they may be displaced."),
        ("usage_factor", factor(), "Scales what its jobs are charged. Default: 1."),
        ("limit_factor", factor(), "Scales the association's limits on resources."),
        ("usage_threshold", factor(), "With the flag enforce_usage_threshold, the usage at which jobs wait."),
    ];
    record([own, limits(true)].concat())
}

fn limits(of_qos: bool) -> Vec<Key> {
    let kind = |kind| match kind {
        Kind::Count(_) => number(0, u32::MAX),
        Kind::Time(_) => duration(),
        Kind::Resources(_) => named(text()),
    };
    let sections = account_limits::sections(of_qos).map(|section| {
        let keys = section.keys(of_qos).map(|key| (key.name, kind(key.kind), key.meaning));
        (section.name, record(keys.collect()), section.meaning)
    });
    sections.collect()
}
