//! Who gives way to whom, in what manner, and what is kept for the job meanwhile.

use std::sync::Arc;
use std::time::Duration;

use drover_model::accounting::{PreemptMode, Qos};
use drover_model::signal::{SIGCONT, SIGTERM};

use super::rig::*;

const SIGUSR1: i32 = 10;

/// Partitions on the nodes of `batch`, which gives way in the cluster's manner.
fn tiers(mode: &str, more: &str) -> Rig {
    Rig::new(site(&format!(
        "PreemptType=preempt/partition_prio\nPreemptMode={mode}\n{more}
PartitionName=top Nodes=n[1-3],g1 PriorityTier=20 PreemptMode=OFF
PartitionName=hi Nodes=n[1-3] PriorityTier=10
PartitionName=mid Nodes=n[1-3] PriorityTier=5
PartitionName=grace Nodes=n[1-3] GraceTime=60
PartitionName=safe Nodes=n[1-3] PreemptMode=OFF"
    )))
}

/// `hi` may displace `lo`, which `edit` may change.
fn levels(edit: impl FnOnce(&mut Qos)) -> Rig {
    let mut rig = Rig::new(site("PreemptType=preempt/qos\nPreemptMode=REQUEUE"));
    let (mut lo, hi) =
        (Qos::new(2, "lo".into()), Qos { preempts: ["lo".into()].into(), ..Qos::new(3, "hi".into()) });
    edit(&mut lo);
    let mut changes = Changes::default();
    [lo, hi].into_iter().for_each(|qos| changes.put_item(Item::Qos(Arc::new(qos))));
    rig.store.commit(changes);
    rig.restart();
    rig
}

#[test]
fn a_victim_is_cancelled_or_requeued_as_its_mode_and_request_say() {
    for (mode, flags, states) in
        [("CANCEL", "", "Preempted R"), ("REQUEUE", "", "PD R"), ("REQUEUE", "--no-requeue", "Preempted R")]
    {
        let mut rig = tiers(mode, "");
        rig.sbatch(&format!("-n12 {flags}; -p hi"));
        assert_eq!(rig.states(), states, "{mode} {flags}");
    }
}

#[test]
fn free_room_is_used_before_any_job_is_preempted() {
    let mut rig = tiers("CANCEL", "");
    rig.sbatch("-n8; -p hi -n4");
    assert_eq!(rig.states(), "R R");
}

#[test]
fn the_fewest_jobs_are_preempted_and_the_smallest_that_will_do() {
    let mut rig = tiers("CANCEL", "");
    rig.sbatch("-w n1; -w n1; -w n1; -w n1; -c4 -w n2; -c2 -w n3; -c2 -w n3; -p hi -c2");
    assert_eq!(rig.states(), "R R R R R R Preempted R");
    rig.sbatch("-p hi -c4");
    assert_eq!(rig.states(), "R R R R Preempted R Preempted R R");
}

#[test]
fn lower_tiers_give_way_first() {
    let mut rig = tiers("CANCEL", "");
    rig.sbatch("-p mid -c4; -p mid -c4; -c2; -c2; -p hi -c4");
    assert_eq!(rig.states(), "R R Preempted Preempted R");
}

#[test]
fn the_youngest_give_way_first_where_the_site_says_so() {
    let mut rig = tiers("CANCEL", "PreemptParameters=youngest_first");
    rig.sbatch("-c4; -c4");
    rig.sleep(5);
    rig.sbatch("-p mid -c4; -p hi");
    assert_eq!(rig.states(), "R R Preempted R");
}

#[test]
fn nothing_is_preempted_for_a_job_that_could_not_then_start() {
    let mut rig = tiers("CANCEL", "");
    rig.sbatch("-p safe -c4 -L matlab:2; -n8; -p hi -n12; -p hi -L matlab");
    assert_eq!(rig.states(), "R R PD PD");
}

#[test]
fn preemption_does_not_delay_a_job_further_ahead() {
    let mut rig = tiers("CANCEL", "");
    rig.sbatch("-p safe -c4 -t30; -n8 -t20; -p top -w n[1-3] -n12; -p hi -t60");
    assert_eq!(rig.states(), "R R PD PD");
    rig.sbatch("-p hi -t10");
    assert_eq!(rig.states(), "R Preempted PD PD R");
}

#[test]
fn a_grace_warns_the_steps_and_keeps_the_room_across_a_restart() {
    let mut rig = tiers("CANCEL", "");
    rig.sbatch("-p grace -n10 -t100");
    rig.srun(1, "-n1").unwrap();
    rig.sbatch("-p hi -n12; -t1");
    assert_eq!(rig.signals.last(), Some(&(StepNumber::Numbered(0), SIGTERM)));
    rig.sleep(30);
    rig.restart();
    assert_eq!(rig.states(), "R PD PD");
    assert_eq!(
        rig.wait("2"),
        Wait::Preempting { victims: vec![JobId(1)], due: rig.now + Duration::from_secs(30) }
    );
    rig.sleep(30);
    assert_eq!(
        (rig.states(), rig.outcome("1")),
        ("Preempted R PD".into(), Outcome::Preempted { by: JobId(2) })
    );
}

#[test]
fn a_victim_that_exits_in_its_grace_is_still_requeued() {
    let mut rig = tiers("REQUEUE", "");
    rig.sbatch("-p grace -n12; -p hi -n12");
    rig.exit("1", 0);
    assert_eq!(rig.states(), "PD R");
}

#[test]
fn the_graces_of_several_jobs_run_together_but_within_a_throttle() {
    let mut rig = tiers("CANCEL", "");
    rig.sbatch("-p grace -c4; -p grace -c4; -p grace -c4; -p hi -c4 -a 0-4%2");
    rig.sleep(60);
    assert_eq!(rig.states(), "Preempted Preempted R 0:R 1:R 2-4:PD");
}

#[test]
fn a_job_takes_room_that_comes_free_in_the_grace_and_the_next_takes_its_victims() {
    let mut rig = tiers("CANCEL", "");
    rig.sbatch("-p grace -c4; -p grace -c4; -p safe -c4; -p hi -c4");
    rig.exit("3", 0);
    rig.sbatch("-p hi -c4");
    rig.sleep(60);
    assert_eq!(rig.states(), "Preempted R CD R R");
}

#[test]
fn a_job_that_is_held_gives_up_the_room_that_was_kept_for_it() {
    let mut rig = tiers("CANCEL", "");
    rig.sbatch("-p grace -n10; -p hi -n12; -n2");
    rig.act("2", JobAction::Hold { as_user: true });
    assert_eq!(rig.states(), "R PD R");
}

#[test]
fn a_job_is_spared_until_it_has_run_for_its_exempt_time() {
    let mut rig = tiers("CANCEL", "PreemptExemptTime=2");
    rig.sbatch("-n12; -p hi");
    let until = rig.now + Duration::from_secs(120);
    assert_eq!(
        (rig.wait("2"), rig.view("1").preemptible_from),
        (Wait::Exempt { job: JobId(1), until }, Some(until))
    );
    rig.sleep(119);
    assert_eq!(rig.states(), "R PD");
    rig.sleep(1);
    assert_eq!(rig.states(), "Preempted R");
}

#[test]
fn a_victims_own_signal_is_sent_only_where_the_site_says_so() {
    for (parameters, signals) in
        [("", &[][..]), ("PreemptParameters=send_user_signal", &[(StepNumber::Batch, SIGUSR1)])]
    {
        let mut rig = tiers("CANCEL", parameters);
        rig.sbatch("-p grace -n12 --signal=B:USR1@120; -p hi");
        assert_eq!(rig.signals, signals);
    }
}

#[test]
fn licences_are_reclaimed_only_where_the_site_says_so() {
    for (parameters, states) in [("", "R PD"), ("PreemptParameters=reclaim_licenses", "Preempted R")] {
        let mut rig = tiers("CANCEL", parameters);
        rig.sbatch("-p gpu -L matlab:2; -p hi -L matlab");
        assert_eq!(rig.states(), states);

        let mut rig = tiers("CANCEL", parameters);
        rig.sbatch("-L matlab:2; -p hi -L matlab");
        assert_eq!(rig.states(), states, "on the same nodes");
    }
}

#[test]
fn no_job_is_preempted_for_one_that_a_reservation_would_bar_once_the_grace_is_over() {
    let mut rig = tiers("CANCEL", "");
    rig.sbatch("-p grace -n12 -t20");
    rig.scontrol("create ReservationName=r StartTime=now+30minutes Duration=60 Users=user1000 Nodes=n[1-3]");
    rig.sbatch("-p hi -t30");
    assert_eq!(rig.job("1").run().unwrap().preempted, None);
    rig.sbatch("-p hi -t28");
    assert!(rig.job("1").run().unwrap().preempted.is_some());
}

#[test]
fn a_job_that_preempts_keeps_out_of_a_reservation_made_during_the_grace() {
    let mut rig = tiers("CANCEL", "");
    rig.sbatch("-p grace -n12; -p hi");
    rig.scontrol(
        "create ReservationName=r StartTime=now Duration=60 Users=user1000 Nodes=ALL Flags=MAINT,IGNORE_JOBS",
    );
    rig.sleep(120);
    assert_eq!(rig.states(), "Preempted PD");
}

#[test]
fn a_suspended_victim_has_its_cpus_back_before_any_waiting_job() {
    let mut rig = tiers("SUSPEND,GANG", "");
    rig.sbatch("-n12 --exclusive; -p hi; -n1");
    rig.restart();
    rig.sleep(10);
    assert_eq!(rig.states(), "Suspended R PD");
    assert_eq!(rig.try_act(ROOT, "1", JobAction::Resume).len(), 1);
    rig.exit("2", 0);
    assert_eq!(rig.states(), "R CD PD");
    assert_eq!(rig.signals.last(), Some(&(StepNumber::Batch, SIGCONT)));
}

#[test]
fn a_suspended_victim_keeps_its_memory_and_gpus() {
    let mut rig = tiers("SUSPEND,GANG", "");
    rig.sbatch("-p gpu -c8 -G2 --mem=12000");
    for flags in ["-G1", "--mem=5000", "--exclusive"] {
        rig.sbatch(&format!("-p top -w g1 -t300 {flags}"));
        assert_eq!(rig.job("1").state(), JobState::Running, "{flags}");
    }
    rig.sbatch("-p top -w g1 -t5 --mem=4000");
    assert_eq!(rig.states(), "Suspended PD PD PD R");
}

#[test]
fn a_suspended_victim_does_not_resume_beside_a_job_that_minds_its_company() {
    for sharing in ["user", "mcs --mcs-label=a"] {
        let mut rig = tiers("SUSPEND,GANG", "");
        rig.sbatch("-w n1; -w n1");
        let submission = rig.submission(&format!("-p hi -w n1 --exclusive={sharing}"));
        rig.submit(BOB, submission, Some("true")).unwrap();
        assert_eq!(rig.states(), "Suspended Suspended R", "{sharing}");
        rig.exit("3", 0);
        assert_eq!(rig.states(), "R R CD", "{sharing}");
    }
}

#[test]
fn a_victim_that_is_suspended_already_gets_no_grace() {
    let mut rig = tiers("CANCEL", "");
    rig.slow_to_die = true;
    rig.sbatch("-p grace -n12 --mem=8000");
    rig.try_act(ROOT, "1", JobAction::Suspend);
    rig.sbatch("-p hi -n12");
    assert_eq!(rig.states(), "CG PD");
    assert_eq!(rig.wait("2"), Wait::Preempting { victims: vec![JobId(1)], due: rig.now });
}

#[test]
fn nested_suspensions_unwind_in_order() {
    let mut rig = tiers("SUSPEND,GANG", "");
    rig.sbatch("-n12; -p mid -n12; -p hi -n12");
    assert_eq!(rig.states(), "Suspended Suspended R");
    rig.exit("3", 0);
    assert_eq!(rig.states(), "Suspended R CD");
    rig.act("2", JobAction::Cancel);
    assert_eq!(rig.states(), "R CA CD");
}

#[test]
fn a_heterogeneous_job_gives_way_whole_or_not_at_all() {
    for (second, states) in [("-p gpu", "PD PD R"), ("-p top -w g1", "R R PD")] {
        let mut rig = tiers("REQUEUE", "");
        let mut submission = rig.submission("-n12");
        submission.components = vec![rig.submission(second).request];
        rig.submit(ANN, submission, Some("true")).unwrap();
        rig.sbatch("-p hi");
        assert_eq!(rig.states(), states);
    }
}

#[test]
fn a_cloud_node_is_started_before_any_job_is_preempted_and_a_booting_job_loses_only_its_place() {
    let mut config = cloud(2, &[small()]);
    config.settings.preemption =
        Preemption { by: Some(PreemptBy::Partition), mode: PreemptMode::Cancel, ..Preemption::default() };
    let hi =
        Partition { name: "hi".into(), priority_tier: 9, is_default: false, ..config.partitions[0].clone() };
    config.partitions.push(hi);
    let mut rig = Rig::new(config);
    rig.sbatch("-c4; -p hi -c4");
    assert_eq!(rig.states(), "CF CF");
    rig.sbatch("-p hi -c4");
    rig.sleep(BOOT_SECONDS);
    assert_eq!((rig.states(), rig.job("1").attempt, rig.launches.len()), ("PD R R".into(), Attempt(0), 2));
}

#[test]
fn a_qos_goes_before_waiting_jobs_that_it_could_displace() {
    let mut rig = levels(|_| ());
    rig.sbatch("-q lo -n12 -t10; -q lo -n12; -q hi -n12");
    assert_eq!(rig.states(), "PD PD R");
    rig.sbatch("-q hi -n12");
    rig.exit("3", 0);
    assert_eq!((rig.states(), rig.job("1").attempt), ("PD PD CD R".into(), Attempt(1)));
}

#[test]
fn within_a_qos_only_a_higher_priority_preempts() {
    let mut rig = levels(|lo| (lo.preempts_within, lo.preempt_mode) = (true, Some(PreemptMode::Cancel)));
    rig.sbatch("-q lo -n12; -q lo");
    assert_eq!(rig.states(), "R PD");
    rig.update("2", JobChange::Priority(50));
    assert_eq!(rig.states(), "Preempted R");
}

#[test]
fn a_job_that_must_start_at_once_preempts_none() {
    let mut rig = tiers("CANCEL", "");
    rig.sbatch("-n12");
    let submission = Submission { immediate: true, ..rig.submission("-p hi") };
    assert_eq!(rig.submit(ANN, submission, None), Err(Refusal::Busy));
    assert_eq!(rig.states(), "R CA");
}

#[test]
fn the_tasks_of_a_large_array_share_their_victims() {
    let mut rig = tiers(
        "CANCEL",
        "NodeName=w[1-40] CPUs=4 RealMemory=8000\nPartitionName=wide Nodes=w[1-40] GraceTime=5\nPartitionName=over Nodes=w[1-40] PriorityTier=2",
    );
    rig.sbatch("-p wide -c4 -a 1-40; -p over -a 1-100");
    rig.sleep(6);
    let count = |state| rig.queue().iter().filter(|view| view.job.state() == state).count();
    assert_eq!((count(JobState::Preempted), count(JobState::Running)), (25, 115));
}
