//! Static nodes that the site's programs power up, power down and reboot.

use drover_slurm::conf::power_saving::exempt_nodes;
use drover_slurm::display::{NodeState, node_note};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::rig::*;
use crate::Command;

const RESUME_TIMEOUT: u64 = 100;
const SUSPEND_TIMEOUT: u64 = 10;

fn config(more: &str) -> ClusterConfig {
    site(&format!(
        "ResumeProgram=/r\nSuspendProgram=/s\nResumeFailProgram=/f\nRebootProgram=/b
        ResumeTimeout={RESUME_TIMEOUT}\nSuspendTimeout={SUSPEND_TIMEOUT}
        NodeName=c[1-4] State=CLOUD CPUs=4 RealMemory=8000
        PartitionName=cloud Nodes=c[1-4]\n{more}"
    ))
}

fn cluster(more: &str) -> Rig {
    Rig::new(config(more))
}

impl Rig {
    /// Each node's state as `sinfo` has it, with any reason in brackets.
    pub fn sinfo(&self, nodes: &str) -> String {
        let names = hostlist::expand(nodes).unwrap();
        let show = |view: NodeView| {
            let reason = node_note(&view).map(|note| format!("({})", note.reason));
            NodeState::of(&view).short() + &reason.unwrap_or_default()
        };
        let views = self.engine.snapshot().nodes().into_iter();
        views
            .filter(|view| names.contains(&view.node.name.to_string()))
            .map(show)
            .collect::<Vec<_>>()
            .join(" ")
    }

    /// Those since it was last asked.
    fn new_calls(&mut self) -> String {
        std::mem::take(&mut self.calls).join("; ")
    }

    fn order(&mut self, node: &str, action: NodeAction) {
        self.act_on_node(node, action).unwrap();
    }

    fn exempt(&mut self, change: ExemptionChange) -> Result<(), Refusal> {
        self.command(ROOT, Command::Exempt(change)).map(drop)
    }
}

fn reboot(asap: bool, then: Option<AfterReboot>) -> NodeAction {
    NodeAction::Reboot { asap, then, reason: None }
}

#[test]
fn a_node_goes_round_from_off_to_off_and_its_silence_meanwhile_is_no_fault() {
    let mut rig = cluster("SuspendTime=60\nSuspendExcParts=batch,gpu");
    rig.sleep(600);
    rig.sbatch("-p cloud -N2 -n8");
    assert_eq!(
        (rig.new_calls(), rig.sinfo("c[1-3]")),
        ("Resume c[1-2]".into(), "alloc# alloc# idle~".into())
    );
    rig.switch_on("c1");
    rig.sleep(RESUME_TIMEOUT - 1);
    assert_eq!(rig.states(), "CF");
    rig.switch_on("c2");
    rig.exit("1", 0);
    rig.sleep(59);
    assert_eq!((rig.new_calls(), rig.sinfo("c[1-2]")), ("".into(), "idle idle".into()));
    rig.sleep(1);
    rig.cut_off("c1");
    rig.sbatch("-p cloud -w c1");
    assert_eq!((rig.new_calls(), rig.states()), ("Suspend c[1-2]".into(), "CD PD".into()));
    rig.sleep(SUSPEND_TIMEOUT + NODE_TIMEOUT);
    assert_eq!((rig.new_calls(), rig.sinfo("c[1-2]")), ("Resume c1".into(), "mix# idle~".into()));
}

#[test]
fn only_a_new_agent_brings_a_node_up() {
    let mut rig = cluster("");
    rig.order("n1", NodeAction::PowerDown(Urgency::WhenIdle));
    rig.sleep(SUSPEND_TIMEOUT);
    rig.reconnect("n1");
    rig.sbatch("-w n1");
    rig.restart();
    assert_eq!((rig.sinfo("n1"), rig.states()), ("mix#".into(), "CF".into()));
    rig.reboot("n1");
    assert_eq!((rig.states(), rig.new_calls()), ("R".into(), "Suspend n1; Resume n1".into()));

    // Someone may start a machine by hand.
    rig.switch_on("c4");
    assert_eq!((rig.sinfo("c4"), rig.new_calls()), ("idle".into(), "".into()));
}

#[test]
fn an_agent_is_not_new_for_its_clock_being_measured_again() {
    let mut rig = cluster("");
    rig.order("n1", NodeAction::PowerDown(Urgency::WhenIdle));
    rig.sleep(SUSPEND_TIMEOUT);
    let node = rig.engine.node(&"n1".into()).unwrap();
    let mut boot = node.boot.clone().unwrap();
    boot.agent_started.0 += 6000;
    assert!(crate::power_saving::has_powered_up(&node, &boot));
    boot.clock_lag = 6000;
    assert!(!crate::power_saving::has_powered_up(&node, &boot));
}

#[test]
fn a_node_goes_off_when_the_last_step_of_a_job_that_has_left_it_ends() {
    let mut rig = cluster("");
    rig.sbatch("-w n1,n2");
    rig.srun(1, "-N2 -n2").unwrap();
    rig.slow_to_die = true;
    rig.update("1", JobChange::RequiredNodes(vec!["n1".into()]));
    rig.order("n2", NodeAction::PowerDown(Urgency::WhenIdle));
    assert_eq!(rig.new_calls(), "");
    rig.exit_step(JobId(1), StepNumber::Numbered(0), StepResult::Exited(Exit::Signal(9)));
    assert_eq!(rig.new_calls(), "Suspend n2");
}

#[test]
fn a_node_that_does_not_come_up_costs_its_jobs_an_attempt() {
    let mut rig = cluster("");
    rig.sbatch("-p cloud -c2; -p cloud -c2 --no-requeue");
    rig.sleep(RESUME_TIMEOUT);
    assert_eq!(rig.new_calls(), "Resume c1; ResumeFail c1; Resume c2");
    assert_eq!(
        (rig.sinfo("c1"), rig.states()),
        ("down~(ResumeTimeout reached)".into(), "CF NodeFail".into())
    );

    // A site's program gives up early by setting the node down.
    rig.order("c2", NodeAction::Down("no capacity".into()));
    assert_eq!((rig.job("1").attempt, rig.layout("1")), (Attempt(2), "c3:1".into()));
    rig.order("c2", NodeAction::PowerDown(Urgency::Now));
    rig.sleep(SUSPEND_TIMEOUT);
    assert_eq!(
        (rig.new_calls(), rig.sinfo("c2")),
        ("Resume c3; Suspend c2".into(), "down~(no capacity)".into())
    );
}

#[test]
fn idle_on_node_suspend_returns_a_failed_node_to_service() {
    let mut rig = cluster("SlurmctldParameters=idle_on_node_suspend");
    rig.order("c1", NodeAction::Down("no capacity".into()));
    rig.order("c1", NodeAction::PowerDown(Urgency::WhenIdle));
    assert_eq!((rig.new_calls(), rig.sinfo("c1")), ("Suspend c1".into(), "idle%".into()));
    rig.order("c1", NodeAction::Resume);
    assert_eq!(rig.sinfo("c1"), "idle~");
}

#[test]
fn the_three_ways_down_differ_in_what_becomes_of_jobs() {
    let mut rig = cluster("");
    rig.sbatch("-w n1; -w n2; -w n3");
    for (node, urgency) in [("n1", Urgency::WhenIdle), ("n2", Urgency::AfterJobs), ("n3", Urgency::Now)] {
        (0..2).for_each(|_| rig.order(node, NodeAction::PowerDown(urgency)));
    }
    rig.sbatch("-w n1; -w n2");
    assert_eq!(rig.sinfo("n[1-3]"), "mix! drng!(POWER_DOWN_ASAP) idle%");
    assert_eq!((rig.states(), rig.job("3").attempt), ("R R PD R PD".into(), Attempt(1)));
    ["1", "2", "4"].into_iter().for_each(|job| rig.exit(job, 0));
    assert_eq!(
        (rig.new_calls(), rig.sinfo("n[1-2]")),
        ("Suspend n3; Suspend n2; Suspend n1".into(), "idle% idle%".into())
    );

    let refusal = Rig::new(site("")).act_on_node("n1", NodeAction::PowerUp);
    assert_eq!(refusal, Err(Refusal::NoPowerSaving("n1".into())));
}

#[test]
fn a_pools_node_that_is_to_power_down_takes_jobs_until_it_is_idle() {
    let mut rig = Rig::new(cloud(1, &[small()]));
    rig.sbatch("-n1");
    rig.sleep(BOOT_SECONDS);
    rig.order("c-1", NodeAction::PowerDown(Urgency::WhenIdle));
    rig.sbatch("-n1");
    assert_eq!((rig.states(), rig.sinfo("c-1")), ("R R".into(), "mix!".into()));
    ["1", "2"].into_iter().for_each(|job| rig.exit(job, 0));
    assert_eq!(rig.sinfo("c-1"), "idle~");
}

#[test]
fn a_node_takes_the_longest_times_of_its_partitions() {
    let mut rig = cluster(
        "SuspendTime=50\nPartitionName=a Nodes=n[1-3] SuspendTime=20 SuspendTimeout=500
        PartitionName=b Nodes=n2 SuspendTime=90\nPartitionName=c Nodes=n3 SuspendTime=INFINITE",
    );
    for (seconds, calls) in [(19, ""), (1, "Suspend n1"), (30, "Suspend g1"), (40, "Suspend n2"), (400, "")] {
        rig.sleep(seconds);
        assert_eq!(rig.new_calls(), calls);
    }
    assert_eq!(rig.sinfo("g1,n[1-3]"), "idle~ idle% idle% idle");
}

#[test]
fn power_down_on_idle_gives_the_next_job_a_new_machine_and_keeps_a_drain() {
    let mut rig = cluster("PartitionName=once Nodes=c1 PowerDownOnIdle=YES");
    rig.sbatch("-p once -c4; -p once -c4");
    rig.switch_on("c1");
    rig.exit("1", 0);
    rig.sleep(SUSPEND_TIMEOUT);
    assert_eq!((rig.new_calls(), rig.states()), ("Resume c1; Suspend c1; Resume c1".into(), "CD CF".into()));
    rig.switch_on("c1");
    rig.order("c1", NodeAction::Drain("fan".into()));
    rig.exit("2", 0);
    assert_eq!(rig.sinfo("c1"), "drain%(fan)");
}

#[test]
fn exemptions_keep_nodes_up_by_name_count_and_state() {
    let mut rig =
        cluster("SuspendTime=60\nNodeSet=fast Feature=fast\nSuspendExcNodes=fast:2\nSuspendExcStates=drain");
    rig.order("g1", NodeAction::Drain("fan".into()));
    rig.sbatch("-w n3");
    rig.sleep(60);
    assert_eq!(rig.new_calls(), "Suspend n2");
    let nodes = |how, text| ExemptionChange::Nodes(how, exempt_nodes(text).unwrap());
    assert_eq!(rig.exempt(nodes(ListEdit::Add, "g1")), Err(Refusal::CountedExemptions));
    assert_eq!(rig.exempt(nodes(ListEdit::Replace, "zz")), Err(Refusal::UnknownNode("zz".into())));
    assert_eq!(rig.command(ANN, Command::Exempt(nodes(ListEdit::Replace, ""))), Err(Refusal::NotOwner));
    rig.exempt(nodes(ListEdit::Replace, "n1")).unwrap();
    rig.exempt(nodes(ListEdit::Add, "g1")).unwrap();
    rig.exempt(ExemptionChange::States(ListEdit::Remove, vec![ExemptState::Drained])).unwrap();
    assert_eq!(rig.new_calls(), "");
    rig.exempt(nodes(ListEdit::Remove, "g1")).unwrap();
    assert_eq!((rig.new_calls(), rig.sinfo("g1")), ("Suspend g1".into(), "drain%(fan)".into()));

    rig.configure(config("SuspendTime=60\nReconfigFlags=KeepPowerSaveSettings")).unwrap();
    assert_eq!(rig.new_calls(), "");
    rig.configure(config("SuspendTime=60")).unwrap();
    assert_eq!(rig.new_calls(), "Suspend n1");
}

#[test]
fn rates_spread_calls_out_and_a_node_is_timed_from_its_own() {
    let mut rig = cluster("ResumeRate=3\nSuspendRate=2\nSuspendTime=5");
    rig.sbatch("-p cloud -N4");
    rig.sleep(59);
    assert_eq!(
        (rig.new_calls(), rig.sinfo("c[3-4]")),
        ("Resume c[1-3]; Suspend g1,n1".into(), "mix# mix~".into())
    );
    ["c1", "c2", "c3"].into_iter().for_each(|node| rig.switch_on(node));
    rig.sleep(RESUME_TIMEOUT);
    rig.switch_on("c4");
    assert_eq!((rig.new_calls(), rig.states()), ("Resume c4; Suspend n[2-3]".into(), "R".into()));
}

#[test]
fn a_least_interval_gathers_nodes_and_a_cap_holds_jobs_back() {
    let mut rig = cluster("SlurmctldParameters=power_save_min_interval=5,max_powered_nodes=7");
    rig.sbatch("-p cloud -c4; -p cloud -c4; -p cloud -c4; -p cloud -c4");
    rig.sleep(5);
    assert_eq!((rig.new_calls(), rig.states()), ("Resume c1; Resume c[2-3]".into(), "CF CF CF PD".into()));
    assert_eq!(rig.act_on_node("c4", NodeAction::PowerUp), Err(Refusal::TooManyPoweredNodes { limit: 7 }));
    rig.order("n1", NodeAction::PowerDown(Urgency::Now));
    rig.sleep(5 + SUSPEND_TIMEOUT);
    assert_eq!(rig.new_calls(), "Suspend n1; Resume c4");
}

/// NOD-4
#[test]
fn a_call_outlives_a_crash_and_an_outage_is_not_held_against_its_node() {
    let mut rig = cluster("");
    rig.batching = true;
    rig.sbatch("-p cloud");
    rig.crash(RESUME_TIMEOUT * 2);
    rig.batching = false;
    rig.flush();
    assert_eq!(rig.new_calls(), "Resume c1");
    rig.restart();
    rig.sleep(RESUME_TIMEOUT - 1);
    rig.switch_on("c1");
    assert_eq!((rig.new_calls(), rig.states(), rig.job("1").attempt), ("".into(), "R".into(), Attempt(0)));
}

#[test]
fn no_cloud_machine_is_left_behind_by_a_new_file_or_a_shutdown() {
    let mut rig = cluster("NodeName=old State=CLOUD");
    ["c1", "c2", "old"].into_iter().for_each(|node| rig.order(node, NodeAction::PowerUp));
    ["c1", "old"].into_iter().for_each(|node| rig.switch_on(node));
    rig.new_calls();
    rig.configure(config("")).unwrap();
    assert_eq!((rig.new_calls(), rig.sinfo("old")), ("Suspend old".into(), "".into()));
    rig.command(ROOT, Command::WindDown).unwrap();
    assert_eq!((rig.new_calls(), rig.engine.snapshot().is_at_rest()), ("Suspend c[1-2]".into(), true));
}

#[test]
fn nod_1_a_drain_outlasts_a_power_up_and_a_reboot_that_times_out() {
    let mut rig = cluster("");
    for node in ["c1", "c2"] {
        rig.order(node, NodeAction::Drain("quota".into()));
        rig.order(node, NodeAction::PowerUp);
    }
    assert_eq!(rig.sinfo("c1"), "drain#(quota)");
    rig.switch_on("c1");
    assert_eq!(rig.sinfo("c1"), "drain(quota)");
    rig.order("c1", reboot(false, None));
    assert_eq!(rig.sinfo("c1"), "boot^(quota : reboot issued)");
    rig.sleep(RESUME_TIMEOUT);
    assert_eq!(
        rig.sinfo("c[1-2]"),
        "drain(quota : reboot issued : reboot timed out) drain~(quota : ResumeTimeout reached)"
    );
    rig.reboot("c1");
    assert_eq!(["c1", "c2"].map(|node| rig.node(node).drain.clone().unwrap().reason), ["quota"; 2]);
}

#[test]
fn a_reboot_waits_for_jobs_and_ends_in_the_state_asked_for() {
    let mut rig = cluster("");
    rig.sbatch("-w n1; -w n2; -w n3");
    rig.order("n1", reboot(true, None));
    rig.order("n2", reboot(false, Some(AfterReboot::Down)));
    rig.order("n3", reboot(true, None));
    rig.order("n3", NodeAction::CancelReboot);
    rig.order("c1", reboot(false, None));
    assert_eq!(rig.sinfo("c1,n[1-3]"), "idle~ drng@(Reboot ASAP) mix@(reboot requested) mix");
    rig.sbatch("-w n1");
    ["1", "2", "3"].into_iter().for_each(|job| rig.exit(job, 0));
    assert_eq!(rig.new_calls(), "n1 reboots; n2 reboots");
    // The order may have been lost with the connection.
    rig.reconnect("n1");
    assert_eq!((rig.new_calls(), rig.states()), ("n1 reboots".into(), "CD CD CD PD".into()));
    rig.cut_off("n1");
    rig.sleep(RESUME_TIMEOUT - 1);
    ["n1", "n2"].into_iter().for_each(|node| rig.reboot(node));
    assert_eq!(rig.sinfo("n[1-2]"), "mix down(reboot requested : reboot issued : reboot complete)");
}

#[test]
fn the_controller_can_reboot_a_node_that_is_out_of_touch() {
    let mut rig = cluster("SlurmctldParameters=reboot_from_controller");
    rig.cut_off("n1");
    rig.sleep(NODE_TIMEOUT);
    rig.command(
        ROOT,
        Command::ActOnNodes { nodes: vec!["n1".into(), "n2".into()], action: reboot(false, None) },
    )
    .unwrap();
    rig.reboot("n1");
    assert_eq!((rig.new_calls(), rig.sinfo("n1")), ("Reboot n1,n2".into(), "idle".into()));
    assert_eq!(Rig::new(site("")).act_on_node("n1", reboot(false, None)), Err(Refusal::NoRebootProgram));
}

const NODES: [&str; 6] = ["n1", "n2", "c1", "c2", "c3", "c4"];

fn act_at_random(rig: &mut Rig, (kind, node, size): (u8, &str, u64)) {
    let action = match kind {
        0..=2 => return rig.sbatch(&format!("-p all -t1 -c2 -N{}", 1 + size % 3)),
        3 | 4 => return rig.sleep(size),
        5 | 6 => return rig.switch_on(node),
        7 => return rig.cut_off(node),
        8 => return rig.reconnect(node),
        9 => return rig.crash(size),
        10 => return rig.batching = !rig.batching,
        11 => NodeAction::PowerUp,
        12 => NodeAction::PowerDown([Urgency::WhenIdle, Urgency::AfterJobs, Urgency::Now][size as usize % 3]),
        13 => NodeAction::Drain("test".into()),
        14 => NodeAction::Down("test".into()),
        15 => NodeAction::Resume,
        _ => reboot(size % 2 == 0, None),
    };
    // The node may be in no state for it.
    let _ = rig.act_on_node(node, action);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn after_any_history_every_job_runs_and_every_node_powers_down(
        limits in select(&["", "ResumeRate=1\nSuspendRate=1", "SlurmctldParameters=idle_on_node_suspend,power_save_min_interval=7"][..]),
        once in select(&["NO", "YES"][..]),
        history in prop::collection::vec((0..17_u8, select(&NODES[..]), 0..RESUME_TIMEOUT), 0..60),
    ) {
        let mut rig = cluster(&format!("SuspendTime=150\nPartitionName=all Nodes=n[1-2],c[1-4] PowerDownOnIdle={once}\n{limits}"));
        history.into_iter().for_each(|step| act_at_random(&mut rig, step));
        rig.batching = false;
        let stage = |rig: &Rig, node| rig.node(node).cycle.stage;
        for _ in 0..1000 {
            rig.sleep(SUSPEND_TIMEOUT);
            for node in NODES {
                let is_silent = rig.sinfo(node).contains('*') && stage(&rig, node) == Stage::On;
                if is_silent || matches!(stage(&rig, node), Stage::PoweringUp(_) | Stage::Rebooting(_)) {
                    rig.switch_on(node);
                }
                if rig.node(node).is_withheld() {
                    rig.order(node, NodeAction::Resume);
                }
            }
            if rig.queue().iter().all(|view| view.job.has_ended()) && NODES.iter().all(|node| stage(&rig, node) == Stage::Off) {
                prop_assert_eq!(rig.engine.snapshot().owed_calls().len(), 0);
                return Ok(());
            }
        }
        prop_assert!(false, "it never comes to rest: {} / {}", rig.states(), rig.sinfo("n[1-2],c[1-4]"));
    }
}
