//! A few hundred seeds, and an engine broken on purpose for each checker.

use std::sync::Arc;
use std::time::Duration;

use drover_engine::{AgentOrder, CloudOrder, Command, Effect, Event, Output};
use drover_model::{InstanceState, Item, JobAction, Phase, Registration, Saved};

use crate::faults::{ControllerFault, MachineFault, Mishap};
use crate::requests::Wish;
use crate::site::Site;
use crate::tamper::Tamper;
use crate::users::Deed;
use crate::world::World;
use crate::{Tally, run};

#[test]
fn the_cluster_is_safe_under_faults_and_comes_to_rest() {
    let mut total = Tally::new();
    // In the last, a pool's spare is booted and given up while the scheduler works in rounds.
    for seed in (0..300).chain([1185]) {
        total.extend(run(seed, None).unwrap_or_else(|failure| panic!("{failure}")));
    }
    let faults = ControllerFault::ALL.iter().map(|fault| fault.name());
    let kinds = faults
        .chain(MachineFault::ALL.iter().map(|fault| fault.name()))
        .chain(Mishap::ALL.iter().map(|mishap| mishap.name()))
        .chain(Wish::ALL.iter().map(|wish| wish.name()))
        .chain(Deed::ALL.iter().map(|deed| deed.name()));
    let results = [
        "attempts completed",
        "attempts in reservations",
        "attempts lost with a node",
        "attempts preempted",
        "attempts timed out",
        "calls sent again",
        "commits that failed",
        "commits that outlived their controller",
        "commits that were fenced",
        "heterogeneous steps",
        "instances launched",
        "runs of power programs",
    ];
    let missing = Vec::from_iter(kinds.chain(results).filter(|kind| !total.contains_key(kind)));
    assert!(missing.is_empty(), "these never happened: {missing:?}");
}

#[test]
fn a_seed_decides_everything_whether_or_not_it_is_traced() {
    let trace = |seed| {
        let mut lines = Vec::new();
        let tally = run(seed, Some(&mut |line| lines.push(line.to_owned())));
        assert_eq!(tally, run(seed, None));
        lines
    };
    let traces = [1, 2, 3].map(trace);
    assert!(traces.iter().any(|lines| lines.len() > 100));
    assert!(traces == [1, 2, 3].map(trace));
    assert!(traces[0] != traces[1]);
}

enum Sabotage {
    Saved(fn(&mut Saved)),
    Command(fn(&mut Command)),
    Event(fn(&mut Event)),
    Registration(fn(&mut Registration)),
    Output(fn(&mut Output)),
}

impl Tamper for Sabotage {
    fn saved(&self, saved: &mut Saved) {
        if let Self::Saved(spoil) = self {
            spoil(saved);
        }
    }

    fn command(&self, command: &mut Command) {
        if let Self::Command(spoil) = self {
            spoil(command);
        }
    }

    fn event(&self, event: &mut Event) {
        if let Self::Event(spoil) = self {
            spoil(event);
        }
    }

    fn registration(&self, registration: &mut Registration) {
        if let Self::Registration(spoil) = self {
            spoil(registration);
        }
    }

    fn output(&self, output: &mut Output) {
        if let Self::Output(spoil) = self {
            spoil(output);
        }
    }
}

/// Some early seed must fail this checker with these words, and say how to replay it.
#[track_caller]
fn assert_caught(checker: &str, words: &str, sabotage: Sabotage) {
    assert_caught_where(|_| true, checker, words, sabotage);
}

/// The same, for a fault that only some sites can show.
#[track_caller]
fn assert_caught_where(can_show: fn(&Site) -> bool, checker: &str, words: &str, sabotage: Sabotage) {
    let worlds =
        (0..2000).map(|seed| World::new(seed, &sabotage, None)).filter(|world| can_show(&world.site));
    let failures = worlds.take(300).filter_map(|world| world.run().err());
    // A test shows what it printed only if it fails.
    let mut failures = failures.inspect(|failure| println!("{failure}"));
    let caught = failures.find(|failure| failure.checker == checker && failure.problem.contains(words));
    let failure = caught.expect("no seed caught it");
    assert!(failure.to_string().ends_with(&format!("--trace {}", failure.seed)));
}

#[test]
fn an_engine_that_does_not_store_new_jobs_is_caught() {
    let spoil = |output: &mut Output| output.changes.jobs.retain(|_, job| !job.is_pending());
    assert_caught("acknowledged", "in the store", Sabotage::Output(spoil));
}

#[test]
fn an_engine_that_does_not_store_cancellations_is_caught() {
    let spoil =
        |output: &mut Output| output.changes.jobs.retain(|_, job| !job.has_ended() || job.run().is_some());
    assert_caught("acknowledged", "after its cancellation", Sabotage::Output(spoil));
}

#[test]
fn an_engine_that_acknowledges_reports_without_storing_them_is_caught() {
    let spoil = |output: &mut Output| output.changes.steps.retain(|_, step| step.ended.is_none());
    assert_caught("acknowledged", "before the store knew", Sabotage::Output(spoil));
}

#[test]
fn an_engine_that_forgets_the_keys_of_steps_in_a_restart_is_caught() {
    let spoil = |saved: &mut Saved| {
        let launchers = saved.steps.iter_mut().filter_map(|step| Arc::make_mut(step).launcher.as_mut());
        launchers.for_each(|launcher| launcher.key.0[15] = 1);
    };
    assert_caught("once", "one request made steps", Sabotage::Saved(spoil));
}

#[test]
fn an_engine_that_takes_a_live_instance_for_dead_is_caught() {
    let spoil = |event: &mut Event| {
        if let Event::Inventory(inventory) = event {
            inventory.instances.iter_mut().for_each(|it| it.state = InstanceState::Ended(None));
        }
    };
    assert_caught("once", "while", Sabotage::Event(spoil));
}

#[test]
fn an_engine_that_overrates_its_machines_is_caught() {
    let spoil = |registration: &mut Registration| registration.boot.measured.topology.sockets *= 2;
    assert_caught("booking", "overbook the CPUs", Sabotage::Registration(spoil));
}

#[test]
fn an_engine_that_forgets_which_cpus_are_taken_in_a_restart_is_caught() {
    let spoil = |saved: &mut Saved| {
        for job in &mut saved.jobs {
            let job = Arc::make_mut(job);
            if let Phase::Running(run) = &mut job.phase {
                run.shares.iter_mut().for_each(|share| share.cpus = Default::default());
            }
        }
    };
    assert_caught("booking", "overbook", Sabotage::Saved(spoil));
}

#[test]
fn an_engine_that_takes_a_talking_node_for_silent_is_caught() {
    let spoil = |event: &mut Event| {
        if let Event::Report { node, .. } = event {
            *event = Event::Disconnected { node: node.clone(), silent_for: Duration::from_secs(1000) };
        }
    };
    assert_caught("blame", "is healthy", Sabotage::Event(spoil));
}

#[test]
fn an_engine_that_overlooks_stray_instances_is_caught() {
    let spoil = |output: &mut Output| {
        let nodes = &output.changes.nodes;
        output.effects.retain(|effect| match effect {
            Effect::Cloud(CloudOrder::Terminate { handle, .. }) => {
                handle.key.as_ref().is_some_and(|key| nodes.contains_key(&key.node))
            }
            _ => true,
        });
    };
    assert_caught("instances", "the cloud has", Sabotage::Output(spoil));
}

#[test]
fn an_engine_that_launches_no_scripts_is_caught() {
    let spoil = |output: &mut Output| {
        output.effects.retain(|effect| !matches!(effect, Effect::Agent(_, AgentOrder::Launch { .. })))
    };
    assert_caught("progress", "never end", Sabotage::Output(spoil));
}

#[test]
fn an_engine_that_ignores_releases_is_caught() {
    let spoil = |command: &mut Command| {
        if let Command::Act { action: JobAction::Release, .. } = command {
            *command = Command::Sync;
        }
    };
    assert_caught("progress", "Pending", Sabotage::Command(spoil));
}

#[test]
fn an_engine_that_forgets_limits_in_a_restart_is_caught() {
    let spoil = |saved: &mut Saved| {
        for item in &mut saved.items {
            if let Item::Association(association) = item {
                Arc::make_mut(association).each = Default::default();
                Arc::make_mut(association).group = Default::default();
            }
        }
    };
    assert_caught_where(Site::has_accounts, "limits", "over the limit", Sabotage::Saved(spoil));
}

#[test]
fn an_engine_that_forgets_reservations_in_a_restart_is_caught() {
    let spoil = |saved: &mut Saved| saved.items.retain(|item| !matches!(item, Item::Reservation(_)));
    assert_caught("reservations", "runs into", Sabotage::Saved(spoil));
}

#[test]
fn an_engine_that_preempts_without_leave_is_caught() {
    let spoil = |output: &mut Output| {
        for item in output.changes.items.values_mut() {
            if let Some(Item::Qos(qos)) = item {
                Arc::make_mut(qos).preempts.clear();
            }
        }
    };
    assert_caught_where(Site::preempts, "preemption", "may not preempt", Sabotage::Output(spoil));
}

#[test]
fn an_engine_that_keeps_no_room_for_the_first_in_line_is_caught() {
    let spoil = |command: &mut Command| {
        if let Command::Configure(setup) = command {
            Arc::make_mut(&mut setup.config).settings.backfill_rules.min_age = Duration::from_secs(3600);
        }
    };
    assert_caught_where(|site| site.is_crowded, "starvation", "overdue", Sabotage::Command(spoil));
}
