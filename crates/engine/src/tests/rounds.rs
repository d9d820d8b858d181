//! Scheduling in rounds, and planning on a shortlist, as a large cluster does.

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::RngSeed;

use super::rig::*;
use crate::Engine;

/// Long enough for a round to begin and end.
const ROUND: u64 = 2;

fn set_largest_pass(rig: &mut Rig, size: usize) {
    let engine = std::mem::replace(&mut rig.engine, Engine::resume(Saved::default(), rig.now));
    rig.engine = engine.with_largest_pass(size);
}

fn in_rounds(more: &str) -> Rig {
    let mut rig = Rig::new(site(more));
    set_largest_pass(&mut rig, 0);
    rig
}

#[test]
fn a_new_job_goes_round_the_first_in_line_at_once_but_only_if_it_ends_in_time() {
    let mut rig = in_rounds("");
    rig.sbatch("-n8 -t10; -n12 -t10; -t11; -t10");
    assert_eq!(rig.states(), "R PD PD R");
    assert!(rig.job("4").run().unwrap().backfilled && !rig.job("1").run().unwrap().backfilled);
    rig.sleep(600);
    assert_eq!(rig.states(), "Timeout R PD Timeout");
}

#[test]
fn freed_room_goes_at_once_to_the_first_job_that_fits_it_and_delays_nobody() {
    let mut rig = in_rounds("");
    rig.sbatch("-c4 -t30; -c4 -t30; -c4 -t30; -N3 -n12 -t10; -c4 -t40; -c3 -t20; -c2 -t20; -t20");
    rig.sleep(ROUND);
    rig.exit("1", 0);
    assert_eq!(rig.states(), "CD R R PD PD R PD R");
}

#[test]
fn a_freed_node_is_kept_for_the_first_in_line_though_it_was_promised_others() {
    let mut rig = in_rounds("");
    rig.sbatch("-c4 -t10; -c4 -t20; -c4 -t300; -N2 -n8 -t60; -c4 -t15");
    rig.sleep(ROUND);
    assert_eq!(rig.starts_in("4"), 19);
    rig.exit("3", 0);
    assert_eq!((rig.states(), rig.starts_in("4")), ("R R CD PD PD".into(), 9));
}

#[test]
fn a_promise_to_a_job_behind_the_first_is_kept_too() {
    let mut rig = in_rounds("");
    rig.sbatch("-c4 -t10; -c4 -t30; -c4 -t30; -wn2 -c4 -t60; -wn1,n3 -n8 -t60; -c4 -t40; -c4 -t25");
    rig.sleep(ROUND);
    rig.exit("1", 0);
    assert_eq!(rig.states(), "CD R R PD PD PD R");
}

#[test]
fn a_round_finds_the_job_that_needs_the_freed_node_and_another() {
    let mut rig = in_rounds("");
    rig.sbatch("-c4 -t60; -c4 -t60; -c4 -t60; -N3 -n12 -t60; -N2 -n8 -t5");
    rig.exit("1", 0);
    rig.sleep(ROUND);
    rig.exit("2", 0);
    rig.sleep(ROUND);
    assert_eq!(rig.states(), "CD CD R PD R");
}

#[test]
fn a_promise_ends_with_its_job() {
    let mut rig = in_rounds("");
    rig.sbatch("-n8 -t10; -n12 -t10; -t60");
    rig.sleep(ROUND);
    rig.act("2", JobAction::Cancel);
    assert_eq!(rig.states(), "R CA R");
}

#[test]
fn a_queue_at_rest_costs_no_rounds() {
    let mut rig = in_rounds("");
    rig.sbatch("-n12 -t600; -n12; -n3");
    rig.sleep(ROUND);
    rig.engine.take_activity();
    rig.sleep(60);
    assert_eq!(rig.engine.take_activity().scheduling, None);
}

#[test]
fn in_a_large_partition_a_job_is_promised_the_nodes_that_come_free_first() {
    let mut rig =
        Rig::new(site("NodeName=w[1-150] CPUs=2 RealMemory=2000\nPartitionName=wide Nodes=w[1-150]"));
    for node in 1..=150 {
        rig.sbatch(&format!("-pwide -c2 -t{}", 200 - node));
    }
    rig.sbatch("-pwide -N3 --exclusive -t100; -pwide -n4 -t100; -pwide -N150 -n300");
    assert_eq!(["151", "152", "153"].map(|job| rig.starts_in(job)), [52, 54, 199]);
    let nodes = rig.view("151").forecast.unwrap().nodes;
    assert_eq!(nodes, ["w148", "w149", "w150"].map(NodeName::from));
}

#[test]
fn in_a_large_partition_a_job_is_promised_a_gap_before_a_wider_one() {
    let mut rig =
        Rig::new(site("NodeName=w[1-100] CPUs=1 RealMemory=2000\nPartitionName=wide Nodes=w[1-100]"));
    rig.sbatch(
        "-pwide -N90 -t600; -pwide -N10 -t60; -pwide -N100 -t600; -pwide -N10 -t120; -pwide -N10 -t500",
    );
    assert_eq!(["3", "4", "5"].map(|job| rig.starts_in(job)), [600, 60, 1200]);
}

#[test]
fn jobs_with_no_limit_share_a_node_that_has_room_for_the_promise_too() {
    let mut rig = in_rounds("PartitionName=long Nodes=g1");
    rig.sbatch("-plong -c4; -plong -c6");
    rig.sleep(ROUND);
    rig.sbatch("-plong -c2");
    assert_eq!(rig.states(), "R PD R");
}

#[test]
fn a_freed_licence_goes_to_the_first_job_that_wants_it_though_that_runs_elsewhere() {
    let mut rig = in_rounds("SchedulerParameters=bf_max_job_test=1");
    rig.sbatch("-Lmatlab:2 -t60; -pgpu -c4 -t60; -pgpu -c8 -t60; -pgpu -Lmatlab:2 -t5; -Lmatlab:2 -t5");
    rig.sleep(ROUND);
    rig.exit("1", 0);
    assert_eq!(rig.states(), "CD R PD R PD");
}

const SIZES: [&str; 12] = [
    "-c1",
    "-c3",
    "-n5",
    "-n12",
    "-N2 -n4",
    "-N3",
    "-N1 -n4",
    "-N1-3",
    "-n9 -O",
    "--exclusive",
    "-pgpu --gres=gpu:1",
    "-pgpu,batch -c2",
];
const EXTRAS: [&str; 6] =
    ["--mem=3000", "--exclusive=user", "-Lmatlab", "--time-min=3", "--nice=5", "--array=0-2"];

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn rounds_leave_no_job_that_a_whole_pass_would_start(
        moves in prop::collection::vec(
            (select(&SIZES[..]), select(&[0, 5, 20, 90][..]), subsequence(&EXTRAS[..], 0..=2), any::<Option<prop::sample::Index>>()),
            1..30,
        ),
    ) {
        let mut rig = in_rounds("PartitionName=endless Nodes=n[2-3],g1");
        for (size, minutes, extras, ending) in moves {
            let time = if minutes == 0 { "-pendless".into() } else { format!("-t{minutes}") };
            _ = rig.try_sbatch(&format!("{size} {time} {}", extras.join(" ")));
            let running = Vec::from_iter(rig.queue().into_iter().filter(|it| it.job.state() == JobState::Running));
            if let Some(ending) = ending.filter(|_| running.len() > 2) {
                rig.exit_step(ending.get(&running).job.id, StepNumber::Batch, StepResult::Exited(Exit::SUCCESS));
            }
        }
        rig.sleep(5 * ROUND);
        let states = rig.states();
        rig.restart();
        prop_assert_eq!(rig.states(), states);
    }
}
