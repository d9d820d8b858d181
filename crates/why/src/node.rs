//! What a node is doing, and why.

use drover_model::{
    ClusterView, FleetView, IdleLimit, InstanceRecord, JobId, NodeView, Note, Power, PowerPolicies, Stage,
    Timestamp,
};
use drover_slurm::display::{self, Clock};

use crate::words;

/// One sentence on where the node stands.
pub fn state(view: &NodeView, clock: &Clock) -> String {
    let node = &view.node;
    let why = |note: &Note| {
        format!("since {}: {}", clock.timestamp(note.at), display::plain(&note.reason).trim_end_matches('.'))
    };
    let state = match (&node.down, &node.drain, &node.power) {
        _ if node.marks.is_future => {
            "is in the FUTURE state, and takes no job until it joins or is resumed".into()
        }
        _ if let Stage::Rebooting(at) = node.cycle.stage => {
            format!("has been rebooting since {}", clock.timestamp(at))
        }
        (Some(note), _, _) => format!("has been down {}", why(note)),
        (_, Some(note), _) => format!("has taken no new jobs {}", why(note)),
        (_, _, Power::Off) => "is off, and boots when a job needs it".into(),
        (_, _, Power::Booting(instance)) => {
            let (phase, since) = instance.phase();
            format!(
                "has been booting as machine type {} since {}, and {phase} for {}",
                instance.machine,
                clock.timestamp(instance.requested),
                words::span(clock.now.since(since))
            )
        }
        (_, _, Power::Stopping(_)) => {
            "is powering down, and the cloud has yet to confirm that its instance has ended".into()
        }
        _ if node.cycle.stage == Stage::Off && !view.jobs.is_empty() => {
            "is off, and waits for its turn to power up".into()
        }
        _ if node.cycle.stage == Stage::Off => "is off, and powers up when a job needs it".into(),
        _ if let Stage::PoweringUp(at) = node.cycle.stage => {
            format!("has been powering up since {}, and no new agent has registered", clock.timestamp(at))
        }
        _ if let Stage::PoweringDown(at) = node.cycle.stage => {
            format!("has been powering down since {}", clock.timestamp(at))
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

/// What the site's programs are next to do to the node.
fn next_switch(view: &NodeView, cluster: &ClusterView, clock: &Clock) -> Option<String> {
    let (node, settings) = (&view.node, &cluster.config.settings.power_saving);
    let policy = PowerPolicies::new(&cluster.config).of(&node.name, settings);
    let at = |since: Timestamp, span| clock.timestamp(since.max(cluster.controller_started) + span);
    Some(match node.cycle.stage {
        Stage::PoweringUp(since) | Stage::Rebooting(since) => {
            format!("It is set down at {} unless it is back by then.", at(since, policy.resume_timeout))
        }
        Stage::PoweringDown(since) => {
            format!("It can power up again from {}.", at(since, policy.suspend_timeout))
        }
        Stage::Off if !settings.is_on() => {
            "But the cluster file lacks a ResumeProgram or a SuspendProgram.".into()
        }
        Stage::Off => return None,
        Stage::On if node.cycle.reboot.is_some() => "It reboots once it is idle.".into(),
        Stage::On if node.cycle.is_to_power_down() => "It powers down once it is idle.".into(),
        Stage::On => match (policy.suspend_time, view.idle_since?) {
            (IdleLimit::After(span), since) if node.pool.is_none() && !policy.is_exempt => {
                format!(
                    "It powers down at {}, unless a job comes or an exemption keeps it up.",
                    at(since, span)
                )
            }
            _ => return None,
        },
    })
}

/// `last` is the last of its instances to have ended.
pub fn explain(
    view: &NodeView,
    cluster: &ClusterView,
    fleet: Option<&FleetView>,
    last: Option<&InstanceRecord>,
    clock: &Clock,
) -> String {
    let node = &view.node;
    let mut lines = vec![state(view, clock)];
    if !view.jobs.is_empty() {
        let seen = view.jobs.iter().filter(|id| **id != JobId::HIDDEN).map(ToString::to_string);
        let others = view.jobs.contains(&JobId::HIDDEN).then(|| "other users'".to_owned());
        lines.push(format!("Its jobs: {}.", display::comma_list(seen.chain(others))));
    }
    lines.extend(
        view.reservation
            .iter()
            .map(|it| format!("Reservation {} has it until {}.", it.name, clock.timestamp(it.until))),
    );
    match node.down.as_ref().or(node.drain.as_ref()) {
        Some(_) if let Some(at) = node.resume_at => {
            lines.push(format!("It returns to service at {}.", clock.timestamp(at)))
        }
        Some(note)
            if note.by.is_some()
                || node.cycle.stage != Stage::On
                || (node.pool.is_none()
                    && node.down.is_some()
                    && !cluster.config.settings.return_to_service) =>
        {
            lines.push(format!(
                "`scontrol update NodeName={} State=RESUME` puts it back in service.",
                node.name
            ));
        }
        Some(_) => lines.push("It returns to service by itself once the cause is gone.".into()),
        None if node.power == Power::Static && node.cycle.stage == Stage::On && node.boot.is_none() => {
            lines.push(format!(
                "`drover token --name {}` prints the command that joins its machine; `drover up --emulate` runs every node here.",
                node.name
            ));
        }
        None => {}
    }
    lines.extend(
        node.cycle
            .trouble
            .as_ref()
            .map(|trouble| format!("{trouble}; see programs.log in the controller's folder.")),
    );
    lines.extend(next_switch(view, cluster, clock));
    let pool = node.pool.as_ref().and_then(|pool| cluster.config.pool(pool));
    if let (Some(pool), Power::Up(_), Some(since)) = (pool, &node.power, view.idle_since) {
        let unless = if pool.min > 0 { ", or the pool needs it for its minimum" } else { "" };
        lines.push(format!(
            "It powers down at {}, unless a job comes{unless}.",
            clock.timestamp(since + pool.idle_timeout)
        ));
    }
    lines.extend(fleet.into_iter().flat_map(|fleet| super::cloud::of_node(view, last, fleet, clock)));
    // What a type has depends on how its pool builds it.
    let own_pool =
        fleet.iter().flat_map(|fleet| &fleet.pools).find(|it| Some(&it.name) == node.pool.as_ref());
    let machines = own_pool.map_or(&cluster.machines, |pool| &pool.machines);
    let machine = node
        .power
        .instance()
        .map(|instance| &instance.machine)
        .or(pool.and_then(|pool| pool.machines.first()));
    if let Some(machine) = machines.iter().find(|known| Some(&known.name) == machine) {
        let (name, advertised, planned) = (&machine.name, machine.advertised.memory, machine.planned.memory);
        lines.push(match machine.measured {
            true => format!("Machine type {name} is advertised with {advertised} of memory, and was measured at {planned}."),
            false => format!("Machine type {name} is advertised with {advertised} of memory, and is planned with {planned} until one has booted."),
        });
    }
    super::paragraph(&lines)
}
