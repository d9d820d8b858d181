//! Which jobs gain priority with age.

use super::*;

/// A minute's wait is worth 100.
const AGING: &str = "PriorityWeightAge=1000\nPriorityMaxAge=10\nAccountingStorageEnforce=limits,qos";

fn ages(rig: &Rig, jobs: &str) -> Vec<u32> {
    jobs.split(' ').map(|job| priority(rig, job) / 100).collect()
}

#[test]
fn a_job_ages_only_once_it_could_start_unless_all_always_do() {
    for (flags, expected) in [("", [3, 1, 1]), ("PriorityFlags=ACCRUE_ALWAYS", [3, 3, 3])] {
        let mut rig = two_accounts(&format!("{AGING}\n{flags}"));
        submit(&mut rig, ANN, "-n12; -n12; -n12 --hold; -n12 --begin=now+120");
        rig.sleep(120);
        rig.act("3", JobAction::Release);
        rig.sleep(60);
        assert_eq!(ages(&rig, "2 3 4"), expected);
    }
}

#[test]
fn past_a_users_limit_jobs_begin_to_age_as_earlier_ones_leave() {
    let mut rig = two_accounts(AGING);
    edit_association(&mut rig, "lab", |it| it.each.accruing_jobs = Some(1));
    submit(&mut rig, ANN, "-n12; -n12; -n12; -n12");
    submit(&mut rig, BOB, "-n12; -n12");
    rig.sleep(120);
    rig.restart();
    assert_eq!(ages(&rig, "2 3 4 5 6"), [2, 0, 0, 2, 2]);
    rig.act("2", JobAction::Cancel);
    assert_eq!(["3", "4"].map(|job| rig.view(job).accrues_since()), [Some(rig.now), None]);
    rig.sleep(60);
    edit_association(&mut rig, "lab", |it| it.each.accruing_jobs = None);
    rig.sleep(60);
    assert_eq!(ages(&rig, "3 4"), [2, 1]);
}

#[test]
fn the_limit_of_a_partitions_qos_counts_everyones_jobs_there() {
    let mut rig = two_accounts(&format!("{AGING}\nPartitionName=few Nodes=n[1-3] QOS=silver"));
    edit_qos(&mut rig, "silver", |qos| qos.group.at_once.accruing_jobs = Some(1));
    submit(&mut rig, ANN, "-n12; -pfew");
    submit(&mut rig, BOB, "-pfew; -n1");
    rig.sleep(60);
    assert_eq!(ages(&rig, "2 3 4"), [1, 0, 1]);
    rig.update("3", JobChange::Partitions(vec!["batch".into()]));
    rig.sleep(60);
    assert_eq!(ages(&rig, "2 3 4"), [2, 1, 2]);
}
