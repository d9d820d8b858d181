//! Random histories of work and faults. The rig checks each commit and launch on the way.
//!
//! `PROPTEST_CASES=20000 cargo test -p drover-engine random` searches further.

use std::mem::discriminant;
use std::time::Duration;

use drover_slurm::{submit, values};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::rig::*;
use crate::{Command, Engine, Event};

const NODES: [&str; 7] = ["n1", "n2", "n3", "g1", "c-1", "c-2", "c-3"];

/// Each `#` becomes the id of some job.
const FLAGS: &str = "-n3 -n6 -n12 -c2 -c4 -c8 -N2 -N3 -N1-3 --ntasks-per-node=2 --mem=0 --mem=5000 --mem=7800 \
    --mem=30g --mem-per-cpu=3000 --exclusive --exclusive=user --contiguous --spread-job -O -k -H -wn2 -xn1 \
    -pcloud -pmixed -c4 -c8 -t5 -pgpu -pbatch,cloud -pgpu,batch,mixed --gres=gpu:1 -Lmatlab \
    -Lmatlab:2 -t1 -t5 -t30 --time-min=1 --no-requeue --nice=5 --begin=now+90 --deadline=now+600 \
    --signal=B:USR1@30 -a0-3 -a1-5%2 -a0-4:2%1 -a7 -Jtwin -dsingleton -dsingleton -dafter:# -dafter:#+1 \
    -dafterok:# -dafterany:#:# -dafternotok:# -daftercorr:# -daftercorr:# -dafterok:#_1 \
    -dafterok:#?afternotok:# -dafterany:#,singleton --kill-on-invalid-dep=yes --prefer=fast";
const STEP_FLAGS: [&str; 7] =
    ["", "-n1 --exact", "-N2", "-n2 -c2", "--overlap", "-n1 -t1", "-n9 -O --mem=100 -mcyclic"];

#[derive(Clone, Debug)]
enum Move {
    Submit {
        flags: Vec<Index>,
        target: Index,
        script: Option<&'static str>,
        by_bob: bool,
    },
    /// Numbers that no command line would let through.
    SubmitExtreme([Option<u32>; 8], Option<u64>, Option<i64>),
    Step(Index, &'static str),
    End(Index, StepResult),
    Complete(Index),
    Act(Index, &'static str, JobAction),
    Depend(Index, &'static str, &'static str, Index),
    ActOnNode(&'static str, NodeAction),
    RepeatReport(Index),
    CutOff(&'static str),
    Reconnect(&'static str),
    Reboot(&'static str),
    Vanish(&'static str),
    Reclaim(&'static str),
    Cloud(CloudFault),
    Limit(&'static str, usize, ErrorKind, bool),
    Configure(u16),
    Batch(bool),
    SlowToDie(bool),
    Crash(u64),
    Sleep(u64),
}

/// Each bit of `variant` changes one thing.
fn config(variant: u16) -> ClusterConfig {
    let has = |bit: u8| variant & (1 << bit) != 0;
    let short = ("small", machine(hardware(4, 8400), hardware(4, if has(0) { 7000 } else { 8200 })));
    let machines = if has(1) { vec![large(), short] } else { vec![short, large()] };
    let elastic = cloud(if has(2) { 2 } else { 3 }, &machines);
    let mut config = ClusterConfig { cloud: elastic.cloud, pools: elastic.pools, ..site("RequeueExit=7") };
    let pooled = |name: &str| Partition { pools: vec!["c".into()], ..Partition::new(name.into()) };
    let mixed = Partition { nodes: vec!["n1".into(), "g1".into()], priority_tier: 2, ..pooled("mixed") };
    config.partitions.extend([pooled("cloud"), mixed]);
    config.pools[0].min = if has(3) { 2 } else { 0 };
    config.settings.backfill = !has(4);
    config.settings.min_job_age = Duration::from_secs(if has(5) { 2 } else { 300 });
    if has(6) {
        config.nodes.retain(|node| node.name.as_str() != "n3");
        config.partitions[0].nodes.retain(|name| name.as_str() != "n3");
        config.partitions.pop();
    }
    if has(7) {
        config.pools[0].idle_timeout = Duration::ZERO;
    }
    if has(8) {
        let default = if has(9) && !has(6) { "mixed" } else { "cloud" };
        config
            .partitions
            .iter_mut()
            .for_each(|partition| partition.is_default = partition.name.as_str() == default);
    }
    if has(10) {
        config.settings.backfill_depth = 2;
    }
    if has(15) {
        use accounting::PreemptMode::{Cancel, Requeue, Suspend};
        let mode = if has(12) {
            Requeue
        } else if has(13) {
            Suspend
        } else {
            Cancel
        };
        let (by, exempt_time) =
            (Some(PreemptBy::Partition), Duration::from_secs(if has(10) { 20 } else { 0 }));
        config.settings.preemption =
            Preemption { by, mode, exempt_time, reclaim_licenses: has(14), ..Preemption::default() };
        config.partitions[0].preemption.grace_time = Duration::from_secs(30);
    }
    let scripts = &mut config.settings.scripts;
    (scripts.at_allocation, scripts.defers_batch, scripts.holds_on_failure) = (has(12), has(13), has(14));
    if has(11) { super::duties::with_scripts(config) } else { config }
}

fn actions() -> Vec<JobAction> {
    use JobChange::*;
    let changes = [
        Name("twin".into()),
        Partitions(vec!["cloud".into()]),
        TimeLimit(drover_model::TimeLimit::Unlimited),
        TimeLimitBy(-4),
        TimeLimitBy(i64::MAX),
        EndTime(Timestamp::MAX),
        Begin(Timestamp(i64::MIN)),
        Deadline(Some(Timestamp(0))),
        Nice(i32::MIN),
        Priority(u32::MAX),
        ArrayThrottle(Some(1)),
        ArrayThrottle(None),
        Tasks(5),
        CpusPerTask(4),
        Nodes(NodeCount::exactly(2)),
    ];
    let mut actions = vec![
        JobAction::CancelStep(StepNumber::Batch),
        JobAction::CancelStep(StepNumber::Numbered(0)),
        JobAction::Signal { signal: 9, to: SignalTarget::Everything },
        JobAction::Hold { as_user: true },
        JobAction::Release,
        JobAction::Requeue { hold: Some(Hold::Requeued) },
    ];
    actions.extend((0..3).flat_map(|_| [JobAction::Cancel, JobAction::Requeue { hold: None }]));
    actions.extend(changes.map(|change| JobAction::Update(vec![change])));
    actions
}

fn moves() -> impl Strategy<Value = Move> {
    let (index, node) = (any::<Index>, || select(&NODES[..]));
    let part = || select(&["", "", "_1", "_[2-3]"][..]);
    let flags = prop::collection::vec(index(), 0..4);
    let script = select(&[Some("a"), Some("a"), Some("b"), Some("c"), None][..]);
    let count = prop::option::weighted(0.3, select(&[0, 1, 2, 1 << 20, u32::MAX][..]));
    let memory = prop::option::of(select(&[0, 1, u64::MAX][..]));
    let moment = prop::option::weighted(0.3, select(&[i64::MIN, 0, i64::MAX][..]));
    let results = [0, 0, 0, 1, 7].map(|code| StepResult::Exited(Exit::Code(code)));
    let results = [&results[..], &[StepResult::Lost("lost".into()), StepResult::LaunchFailed("no".into())]];
    let node_actions = vec![
        NodeAction::Drain("test".into()),
        NodeAction::Down("test".into()),
        NodeAction::Resume,
        NodeAction::Resume,
        NodeAction::PowerUp,
        NodeAction::PowerDown(Urgency::Now),
        NodeAction::PowerDown(Urgency::AfterJobs),
    ];
    let faults = {
        use CloudFault::*;
        vec![
            None,
            None,
            RefusesLaunches,
            InstancesNeverJoin,
            IgnoresTerminations,
            LosesReplies,
            Throttles,
            HoldsLaunches,
        ]
    };
    let kinds = select(&["singleton", "after:#", "afterok:#", "aftercorr:#"][..]);
    let limit = (
        select(&["", "in a", "large"][..]),
        0..3usize,
        select(&[ErrorKind::NoCapacity, ErrorKind::Quota][..]),
        any::<bool>(),
    );
    prop_oneof![
        2 => limit.prop_map(|(text, most, kind, singly)| Move::Limit(text, most, kind, singly)),
        24 => (flags, index(), script, any::<bool>())
            .prop_map(|(flags, target, script, by_bob)| Move::Submit { flags, target, script, by_bob }),
        2 => (prop::array::uniform8(count), memory, moment).prop_map(|(a, b, c)| Move::SubmitExtreme(a, b, c)),
        5 => (index(), select(&STEP_FLAGS[..])).prop_map(|(job, flags)| Move::Step(job, flags)),
        10 => (index(), select(results.concat())).prop_map(|(step, result)| Move::End(step, result)),
        1 => index().prop_map(Move::Complete),
        12 => (index(), part(), select(actions())).prop_map(|(job, part, action)| Move::Act(job, part, action)),
        2 => (index(), part(), kinds, index()).prop_map(|(job, part, kind, on)| Move::Depend(job, part, kind, on)),
        4 => (node(), select(node_actions)).prop_map(|(node, action)| Move::ActOnNode(node, action)),
        1 => index().prop_map(Move::RepeatReport),
        2 => node().prop_map(Move::CutOff),
        3 => node().prop_map(Move::Reconnect),
        1 => node().prop_map(Move::Reboot),
        2 => select(&NODES[4..]).prop_map(Move::Vanish),
        1 => select(&NODES[4..]).prop_map(Move::Reclaim),
        1 => select(faults).prop_map(Move::Cloud),
        2 => any::<u16>().prop_map(Move::Configure),
        2 => prop::bool::weighted(0.4).prop_map(Move::Batch),
        1 => any::<bool>().prop_map(Move::SlowToDie),
        2 => select(&[0, 5, 400][..]).prop_map(Move::Crash),
        10 => select(&[1, 10, 25, 25, 70, 310][..]).prop_map(Move::Sleep),
    ]
}

/// One of the last few ids, so that moves meet.
fn recent(rig: &Rig, index: Index) -> u32 {
    let next = rig.engine.snapshot().next_job().0;
    next.saturating_sub(1 + index.index(8) as u32).max(1)
}

fn running(rig: &Rig) -> Vec<(LaunchKey, StepId)> {
    rig.machines.iter().flat_map(|(key, machine)| machine.running().map(|id| (key.clone(), id))).collect()
}

fn play(rig: &mut Rig, palette: &[&str], next: Move) {
    match next {
        Move::Submit { flags, target, script, by_bob } => {
            let flags: Vec<&str> = flags.iter().map(|flag| *flag.get(palette)).collect();
            let flags = flags.join(" ").replace('#', &recent(rig, target).to_string());
            let Some(options) = options(submit::Command::Sbatch, &flags, rig.now) else { return };
            let submission = options.submission(rig.key()).unwrap();
            _ = rig.submit(if by_bob { BOB } else { ANN }, submission, script);
        }
        Move::SubmitExtreme([tasks, each, cpus, least, per_core, nodes, limit, time_min], memory, moment) => {
            let mut submission = rig.submission("-p mixed,batch");
            let request = &mut submission.request;
            request.resources = Resources {
                nodes: nodes.map(|max| NodeCount { min: max / 2, max, sizes: Vec::new() }),
                tasks,
                tasks_per_node: each,
                cpus_per_task: cpus,
                min_cpus_per_node: least,
                tasks_per_core: per_core,
                overcommit: memory.is_none(),
                memory: memory.map(|memory| MemoryRequest::PerCpu(MiB(memory))),
                ..Resources::default()
            };
            (request.time_limit, request.time_min) =
                (limit.map(TimeLimit::Minutes), time_min.map(TimeLimit::Minutes));
            (request.deadline, submission.hold) = (moment.map(Timestamp), moment.is_none());
            _ = rig.submit(ANN, submission, Some("a"));
        }
        Move::Step(job, flags) => _ = rig.srun(recent(rig, job), flags),
        Move::End(step, result) => {
            let steps = running(rig);
            if !steps.is_empty() {
                let (key, step) = step.get(&steps);
                rig.end_step(key, *step, result);
            }
        }
        Move::Complete(job) => {
            _ = rig.command(ROOT, Command::Complete { job: JobId(recent(rig, job)), exit: Exit::SUCCESS })
        }
        Move::Act(job, part, action) => _ = rig.try_act(ROOT, &format!("{}{part}", recent(rig, job)), action),
        Move::Depend(job, part, kind, on) => {
            let dependencies =
                values::dependencies(&kind.replace('#', &recent(rig, on).to_string())).unwrap();
            play(
                rig,
                palette,
                Move::Act(job, part, JobAction::Update(vec![JobChange::Dependencies(dependencies)])),
            );
        }
        Move::ActOnNode(node, action) => _ = rig.act_on_node(node, action),
        Move::RepeatReport(index) => {
            let ended: Vec<_> = rig.store.steps.values().filter(|step| step.ended.is_some()).collect();
            let is_over = |id| running(rig).iter().all(|(_, step)| *step != id);
            if !ended.is_empty() && is_over(index.get(&ended).id) {
                let (step, result) = (index.get(&ended), StepResult::Exited(Exit::Code(3)));
                let report =
                    StepReport { step: step.id, result, usage: Usage::default(), at: Timestamp::MAX };
                rig.event(Event::Report { node: step.shares[0].node.clone(), report });
            }
        }
        Move::CutOff(node) => rig.cut_off(node),
        Move::Reconnect(node) => rig.reconnect(node),
        Move::Reboot(node) => rig.reboot(node),
        Move::Vanish(node) => rig.vanish(node),
        Move::Reclaim(node) => rig.event(Event::Reclaim(node.into())),
        Move::Limit(text, most, kind, singly) => {
            (rig.cloud.limits, rig.cloud.launches_singly) = (vec![(text, most, kind)], singly)
        }
        Move::Cloud(CloudFault::None) => rig.mend_cloud(),
        Move::Cloud(fault) => rig.cloud_fault = fault,
        Move::Configure(variant) => rig.configure(config(variant)).unwrap(),
        Move::Batch(batching) => rig.batching = batching,
        Move::SlowToDie(slow) => rig.slow_to_die = slow,
        Move::Crash(seconds) => rig.crash(seconds),
        Move::Sleep(seconds) => rig.sleep(seconds),
    }
    rig.settle();
}

/// A second engine, resumed from the store, has the same jobs. Since it looks at everything afresh,
/// whatever it then does to them is a wake-up that the first one missed.
fn check_against_a_resumed_engine(rig: &Rig) {
    let mut twin = Engine::resume(rig.store.load(rig.now), rig.now);
    let query = QueueQuery { with_steps: true, ..QueueQuery::default() };
    let unfinished = |engine: &Engine| {
        let mut views = engine.snapshot().queue(ROOT, &query, rig.now).unwrap();
        views.retain(|view| !view.job.has_ended());
        views
    };
    let records =
        |engine| unfinished(engine).into_iter().map(|view| (view.job, view.steps)).collect::<Vec<_>>();
    assert_eq!(records(&twin), records(&rig.engine));
    let nodes = |engine: &Engine| {
        let snapshot = engine.snapshot();
        let use_of =
            |view: NodeView| (snapshot.node(&view.node.name).cloned(), view.used_cpus, view.used_memory);
        snapshot.nodes().into_iter().map(use_of).collect::<Vec<_>>()
    };
    assert_eq!(nodes(&twin), nodes(&rig.engine));

    // Who is out of touch, which pools are pausing and what the cloud has refused is not stored.
    let is_in_doubt = |view: &NodeView| match view.node.power {
        Power::Static | Power::Up(_) => !view.responding,
        _ => view.node.down.as_ref().is_some_and(|note| note.by.is_none()),
    };
    let snapshot = rig.engine.snapshot();
    if snapshot.nodes().iter().any(is_in_doubt) || !snapshot.setbacks_in_force().is_empty() {
        return;
    }
    for (key, machine) in rig.machines.iter().filter(|(_, machine)| machine.connected) {
        _ = twin.register(machine.registration(key), rig.now);
    }
    twin.settle(rig.now);
    for (resumed, live) in unfinished(&twin).iter().zip(&unfinished(&rig.engine)) {
        assert_eq!(resumed, live, "{}", rig.states());
    }
}

/// With the faults mended, every job runs or has a lasting reason not to, and nothing is left behind.
fn check_that_it_recovers(rig: &mut Rig) {
    (rig.batching, rig.slow_to_die) = (false, false);
    rig.cloud.limits.clear();
    rig.mend_cloud();
    for node in NODES {
        rig.reconnect(node);
        _ = rig.act_on_node(node, NodeAction::Resume);
    }
    let mut quiet_rounds = 0;
    for _ in 0..1000 {
        rig.try_act(ROOT, "", JobAction::Release);
        let allocations = rig.queue().into_iter().filter(|view| view.job.batch.is_none());
        for view in allocations.filter(|view| view.job.state() == JobState::Running) {
            rig.command(ROOT, Command::Complete { job: view.job.id, exit: Exit::SUCCESS }).unwrap();
        }
        let steps = running(rig);
        quiet_rounds = if steps.is_empty() && rig.queue().iter().all(|view| view.job.is_pending()) {
            quiet_rounds + 1
        } else {
            0
        };
        if quiet_rounds == 3 {
            break;
        }
        steps.iter().for_each(|(key, step)| rig.end_step(key, *step, StepResult::Exited(Exit::SUCCESS)));
        rig.sleep(200);
    }
    check_against_a_resumed_engine(rig);
    for view in rig.queue() {
        use Wait::*;
        let lasts = matches!(
            view.wait,
            Some(Dependency | DependencyNeverSatisfied | Misfit(_) | PartitionLimit(_) | PartitionRemoved)
        );
        assert!(
            lasts,
            "job {} is stuck: {:?} in {} on {}",
            view.job.id,
            view.wait,
            rig.states(),
            rig.powers()
        );
    }
    rig.try_act(ROOT, "", JobAction::Cancel);
    rig.configure(config(0)).unwrap();
    rig.sleep(600);
    assert_eq!((rig.states(), rig.instances().count(), rig.store.blobs.len()), (String::new(), 0, 0));
    assert!(rig.store.jobs.values().all(|job| job.has_ended()));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_time: 20_000,
        ..Default::default()
    })]

    /// Each history draws on a few flags and leaves some kinds of move out, so that rare things meet.
    #[test]
    fn any_history_is_safe_and_recovers(
        variant: u16,
        palette in prop::collection::vec(select(FLAGS.split_whitespace().collect::<Vec<_>>()), 3..12),
        left_out in prop::collection::vec(moves(), 0..12),
        history in prop::collection::vec(moves(), 0..120),
    ) {
        let mut rig = if variant >> 15 == 0 { Rig::new(config(variant)) } else { Rig::remote(config(variant)) };
        let is_left_out = |next: &Move| {
            !matches!(next, Move::Submit { .. }) && left_out.iter().any(|out| discriminant(out) == discriminant(next))
        };
        for next in history.into_iter().filter(|next| !is_left_out(next)) {
            play(&mut rig, &palette, next);
            if !rig.batching {
                check_against_a_resumed_engine(&rig);
            }
        }
        check_that_it_recovers(&mut rig);
    }
}
