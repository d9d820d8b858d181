//! A new controller, or a new cluster file, under running jobs.

use super::rig::*;

#[test]
fn a_launch_that_died_with_the_controller_is_made_by_the_next() {
    let mut rig = Rig::new(site(""));
    rig.batching = true;
    rig.sbatch("-n1");
    rig.restart();
    rig.restart();
    rig.exit("1", 0);
    rig.flush();
    assert_eq!((rig.states(), rig.job("1").attempt), ("CD".into(), Attempt(0)));
}

#[test]
fn a_submission_that_is_sent_again_makes_one_job() {
    let mut rig = Rig::new(site(""));
    let submission = rig.submission("-a1-2");
    assert_eq!(rig.submit(ANN, submission.clone(), Some("true")), Ok(1));
    rig.restart();
    assert_eq!(rig.submit(ANN, submission, Some("true")), Ok(1));
    assert_eq!(rig.states(), "1:R 2:R");
}

#[test]
fn a_job_that_ended_in_time_during_an_outage_keeps_its_exit() {
    let mut rig = Rig::new(site(""));
    rig.sbatch("-t1; -t1");
    rig.cut_off("n1");
    rig.exit("1", 0);
    rig.crash(120);
    rig.reconnect("n1");
    rig.sleep(2);
    assert_eq!(rig.states(), "CD Timeout");
}

/// NOD-4
#[test]
fn jobs_keep_the_nodes_that_were_booting() {
    let mut rig = Rig::new(cloud(2, &[small()]));
    rig.sbatch("-c4");
    rig.batching = true;
    rig.sbatch("-c4");
    rig.crash(BOOT_TIMEOUT * 2);
    rig.sleep(BOOT_SECONDS);
    assert_eq!((rig.states(), rig.launches.len()), ("R R".into(), 2));
}

#[test]
fn no_job_jumps_the_queue_while_the_agents_return_one_by_one() {
    let mut rig = Rig::new(site(""));
    rig.sbatch("-w n3 -t10; -n12; -t60");
    rig.restart();
    assert_eq!(rig.states(), "R PD PD");
    rig.reconnect("n2");
    assert_eq!(rig.states(), "R PD PD");
    rig.cut_off("n2");
    rig.sleep(NODE_TIMEOUT);
    assert_eq!(rig.states(), "R PD R");
}

#[test]
fn a_script_is_stored_again_after_a_forgotten_job_had_the_same() {
    let mut rig = Rig::new(site("MinJobAge=10"));
    rig.sbatch("-n1");
    rig.exit("1", 0);
    rig.sleep(10);
    assert!(rig.store.blobs.is_empty());
    rig.configure(site("MinJobAge=300")).unwrap();
    rig.restart();
    rig.sbatch("-n1");
    assert_eq!((rig.states(), rig.store.blobs.len()), ("R".into(), 2));
}

#[test]
fn a_removed_node_and_partition_go_once_their_jobs_end() {
    let mut rig = Rig::new(site("NodeName=x1 CPUs=1 RealMemory=1000\nPartitionName=extra Nodes=x1"));
    rig.sbatch("-p extra; -p extra");
    rig.configure(site("")).unwrap();
    assert_eq!((rig.states(), rig.wait("2")), ("R PD".into(), Wait::PartitionRemoved));
    rig.exit("1", 0);
    assert_eq!(rig.store.nodes.len(), 4);
    rig.configure(site("PartitionName=extra Nodes=n1")).unwrap();
    assert_eq!(rig.states(), "CD R");
}

#[test]
fn a_pool_grows_shrinks_and_changes_machines_under_its_jobs() {
    let mut rig = Rig::new(cloud(1, &[small()]));
    rig.sbatch("-c4; -c4; -c4");
    rig.configure(cloud(2, &[small()])).unwrap();
    rig.sleep(BOOT_SECONDS);
    rig.configure(cloud(1, &[large()])).unwrap();
    assert_eq!(rig.states(), "R R PD");
    rig.exit("2", 0);
    assert_eq!((rig.states(), rig.powers()), ("R CD PD".into(), "up".into()));
    rig.exit("1", 0);
    assert_eq!((rig.states(), rig.node("c-1").hardware.cpus()), ("CD CD CF".into(), 16));
}

#[test]
fn a_static_node_that_becomes_pooled_leaves_its_silence_behind() {
    let mut rig = Rig::new(site("NodeName=c-1 CPUs=1 RealMemory=1000"));
    rig.cut_off("c-1");
    rig.sleep(NODE_TIMEOUT - 1);
    rig.configure(cloud(1, &[small()])).unwrap();
    rig.sbatch("-n1");
    rig.sleep(BOOT_SECONDS);
    assert_eq!((rig.states(), rig.launches.len()), ("R".into(), 1));
}

#[test]
fn a_file_that_renames_the_cluster_changes_nothing() {
    let mut rig = Rig::new(site(""));
    let renamed = ClusterConfig { name: "other".into(), ..cloud(1, &[small()]) };
    assert!(matches!(rig.configure(renamed), Err(Refusal::BadConfig(_))));
    assert_eq!(**rig.engine.snapshot().config(), site(""));
}

#[test]
fn a_heterogeneous_job_with_a_held_component_stays_whole_across_a_restart() {
    let mut rig = Rig::new(site(""));
    let mut submission = rig.submission("-H");
    submission.components.push(submission.request.clone());
    rig.submit(ANN, submission, Some("true")).unwrap();
    rig.act("1+0", JobAction::Release);
    rig.restart();
    assert_eq!(rig.states(), "PD PD");
    rig.act("1+1", JobAction::Release);
    assert_eq!(rig.states(), "R R");
}

#[test]
fn a_stall_is_not_held_against_a_node_that_was_told_to_stop_a_step() {
    let mut rig = Rig::new(site(""));
    rig.slow_to_die = true;
    rig.sbatch("-w n1");
    rig.sleep(200);
    rig.act("1", JobAction::Cancel);
    rig.now = rig.now + std::time::Duration::from_secs(200);
    rig.flush();
    rig.exit("1", 0);
    assert_eq!((rig.states(), &rig.node("n1").drain), ("CA".into(), &None));
}

#[test]
fn a_heterogeneous_job_that_has_lost_a_component_keeps_its_place_across_a_restart() {
    let mut rig = Rig::new(site(""));
    let mut submission = rig.submission("-w n1");
    submission.components.push(submission.request.clone());
    rig.submit(ANN, submission, Some("true")).unwrap();
    rig.act("1+1", JobAction::Cancel);
    rig.act_on_node("n1", NodeAction::Down("test".into())).unwrap();
    rig.restart();
    rig.act_on_node("n1", NodeAction::Resume).unwrap();
    assert_eq!(rig.states(), "R CA");
}

#[test]
fn a_new_controller_gives_nodes_all_the_time_that_the_site_allows() {
    let mut config = site("");
    config.settings.node_timeout = std::time::Duration::from_secs(300);
    let mut rig = Rig::new(config);
    rig.sbatch("-w n1");
    rig.cut_off("n1");
    rig.restart();
    rig.sleep(299);
    assert_eq!(rig.states(), "R");
    rig.sleep(1);
    assert_eq!(rig.states(), "PD");
}
