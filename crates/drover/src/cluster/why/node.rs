//! What a node is doing, and why.

use drover_model::{ClusterView, NodeView, Note, Power};
use drover_slurm::display::{self, Clock};

/// One sentence on where the node stands.
pub fn state(view: &NodeView, clock: &Clock) -> String {
    let node = &view.node;
    let why = |note: &Note| format!("since {}: {}", clock.timestamp(note.at), note.reason);
    let state = match (&node.down, &node.drain, &node.power) {
        (Some(note), _, _) => format!("has been down {}", why(note)),
        (_, Some(note), _) => format!("has taken no new jobs {}", why(note)),
        (_, _, Power::Off) => "is off, and boots when a job needs it".into(),
        (_, _, Power::Booting(instance)) => {
            format!(
                "has been booting as machine type {} since {}",
                instance.machine,
                clock.timestamp(instance.requested)
            )
        }
        (_, _, Power::Stopping(_)) => {
            "is powering down, and the cloud has yet to confirm that its instance has ended".into()
        }
        _ if !view.responding && node.boot.is_none() => "has no agent yet".into(),
        _ if !view.responding => "is not responding".into(),
        _ if node.retiring => "takes no new jobs, and goes when those that it has have ended".into(),
        _ if view.jobs.is_empty() => "is idle".into(),
        _ => format!(
            "has {} of its {} CPUs and {} of its {} in use",
            view.used_cpus,
            node.hardware.cpus(),
            view.used_memory,
            node.hardware.memory
        ),
    };
    format!("Node {} {state}.", node.name)
}

pub fn explain(view: &NodeView, cluster: &ClusterView, clock: &Clock) -> String {
    let node = &view.node;
    let mut lines = vec![state(view, clock)];
    if !view.jobs.is_empty() {
        lines.push(format!("Its jobs: {}.", display::comma_list(view.jobs.iter().map(ToString::to_string))));
    }
    match node.down.as_ref().or(node.drain.as_ref()) {
        Some(_) if let Some(at) = node.resume_at => {
            lines.push(format!("It returns to service at {}.", clock.timestamp(at)))
        }
        Some(note)
            if note.by.is_some() || (node.pool.is_none() && !cluster.config.settings.return_to_service) =>
        {
            lines.push(format!(
                "`scontrol update NodeName={} State=RESUME` puts it back in service.",
                node.name
            ));
        }
        Some(_) => lines.push("It returns to service by itself once the cause is gone.".into()),
        None if node.power == Power::Static && node.boot.is_none() => {
            lines.push("Agents run only on the controller's machine; `drover up --emulate` starts one for every node.".into());
        }
        None => {}
    }
    let pool = node.pool.as_ref().and_then(|pool| cluster.config.pool(pool));
    if let (Some(pool), Power::Up(_), Some(since)) = (pool, &node.power, view.idle_since) {
        let unless = if pool.min > 0 { ", or the pool needs it for its minimum" } else { "" };
        lines.push(format!(
            "It powers down at {}, unless a job comes{unless}.",
            clock.timestamp(since + pool.idle_timeout)
        ));
    }
    let machine = node
        .power
        .instance()
        .map(|instance| &instance.machine)
        .or(pool.and_then(|pool| pool.machines.first()));
    if let Some(machine) = cluster.machines.iter().find(|known| Some(&known.name) == machine) {
        let (name, advertised, planned) = (&machine.name, machine.advertised.memory, machine.planned.memory);
        lines.push(match machine.measured {
            true => format!("Machine type {name} is advertised with {advertised} of memory, and was measured at {planned}."),
            false => format!("Machine type {name} is advertised with {advertised} of memory, and is planned with {planned} until one has booted."),
        });
    }
    lines.join("\n  ") + "\n"
}
