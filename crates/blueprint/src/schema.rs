//! A JSON Schema of blueprints, for editors. It knows keys and kinds of value; `drover check` knows the rest.

mod accounting;
mod cloud;
mod kinds;
mod placement;
mod priority;
mod reservations;
mod scheduling;
#[cfg(test)]
mod tests;

use kinds::{named, record, text};
use serde_json::{Value, json};

/// Draft 7, which is the latest that most editors read.
pub fn schema() -> String {
    let mut schema = blueprint();
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    schema["title"] = "Drover blueprint".into();
    schema["type"] = "object".into();
    schema["anyOf"] = json!([{ "required": ["cloud", "pools"] }, { "required": ["nodes"] }]);
    format!("{schema:#}\n")
}

fn blueprint() -> Value {
    let default = json!({ "type": ["string", "number", "boolean", "null"] });
    record(vec![
        ("name!", text(), "The cluster's name, which cannot change."),
        (
            "vars",
            named(default),
            "Defaults for variables. ${NAME} stands for one in any value but a script, and --set NAME=VALUE overrides it.",
        ),
        ("cloud", cloud::cloud(), "Where machines are launched: one of aws, gcp, oci and local."),
        ("head", cloud::head(), "The machine that runs the controller."),
        ("login", cloud::login(), "Machines that users log in to, apart from the head."),
        ("network", cloud::network(), "The cluster's network, and who may reach it."),
        ("storage", named(cloud::mount()), "Shared file systems, by the path that they are mounted at."),
        ("users", named(cloud::user()), "Accounts to make on every machine, by name."),
        (
            "binaries",
            cloud::binaries(),
            "Where head and login machines get drover. Default: from the machine that runs apply.",
        ),
        ("backend", cloud::backend(), "Where OpenTofu keeps its state. Default: a local file."),
        ("pools", named(cloud::pool()), "Groups of nodes that start and stop with demand, by name."),
        (
            "nodes",
            named(scheduling::node()),
            "Machines that are always on and join with a token, by host list, such as n[1-4].",
        ),
        ("partitions", named(scheduling::partition()), "Queues, by name. Default: one for each pool."),
        (
            "reservations",
            named(reservations::reservation()),
            "Nodes, cores and licences that are kept for some users for some time, by name.",
        ),
        (
            "prices",
            named(scheduling::price()),
            "US dollars an hour, by machine type, where the cloud's price list has none.",
        ),
        (
            "budget",
            scheduling::budget(),
            "The most that instances may cost in a calendar month, in US dollars.",
        ),
        (
            "accounting",
            accounting::accounting(),
            "Accounts, their users and limits, and the qualities of service.",
        ),
        ("settings", scheduling::settings(), "The cluster's scheduling policy and limits."),
    ])
}
