//! The limits of associations and qualities of service.

use std::sync::Arc;

use drover_model::accounting::{Association, AssociationKey, Qos, QosFlag, QosGrant, User};
use drover_slurm::display::{barrier_reason, limit_reason, wait_reason};

use super::rig::*;
use crate::{Caller, Command};

const ENFORCE: &str = "AccountingStorageEnforce=limits,qos";

/// Such as `cpu=4,gres/gpu=1`.
pub fn tres(list: &str) -> TresCounts {
    let pairs = list.split(',').filter_map(|pair| pair.split_once('='));
    TresCounts(pairs.map(|(name, count)| (name.parse().unwrap(), count.parse().unwrap())).collect())
}

fn key(account: &str, user: Option<Caller>) -> AssociationKey {
    AssociationKey { account: account.into(), user: user.map(|it| owner(it).user.into()), partition: None }
}

impl Rig {
    /// Ann works in `optics`, beneath `physics`, and Bob in `physics`. Both may use `gold` and `silver`.
    pub fn with_accounts(config: ClusterConfig) -> Self {
        let mut rig = Self::new(config);
        let all = QosGrant::Exactly(["normal", "gold", "silver"].map(Into::into).into());
        let places = [
            ("physics", None, "root"),
            ("optics", None, "physics"),
            ("optics", Some(ANN), "optics"),
            ("physics", Some(BOB), "physics"),
        ];
        for (id, (account, user, parent)) in (3..).zip(places) {
            let association = Association::new(id, key(account, user), Some(parent.into()));
            rig.put(Item::Association(Arc::new(Association { qos: all.clone(), ..association })));
            if let Some(user) = user {
                let mut record = User::clone(&rig.tree().users[&UserName::from("root")]);
                (record.name, record.default_account) = (owner(user).user.into(), Some(account.into()));
                record.level = Default::default();
                rig.put(Item::User(Arc::new(record)));
            }
        }
        for (id, name) in [(2, "gold"), (3, "silver")] {
            rig.put(Item::Qos(Arc::new(Qos::new(id, name.into()))));
        }
        rig
    }

    pub fn tree(&self) -> drover_model::accounting::Tree {
        self.engine.snapshot().cluster.accounts.clone()
    }

    pub fn put(&mut self, item: Item) {
        self.store.items.insert(item.key(), Some(item.clone()));
        self.engine.resume_items(vec![item]);
        self.command(ROOT, Command::Sync).unwrap();
    }

    pub fn edit_association(
        &mut self,
        account: &str,
        user: Option<Caller>,
        edit: impl FnOnce(&mut Association),
    ) {
        let mut association = Association::clone(&self.tree().associations[&key(account, user)]);
        edit(&mut association);
        self.put(Item::Association(Arc::new(association)));
    }

    pub fn edit_qos(&mut self, name: &str, edit: impl FnOnce(&mut Qos)) {
        let mut qos = Qos::clone(&self.tree().qos[&QosName::from(name)]);
        edit(&mut qos);
        self.put(Item::Qos(Arc::new(qos)));
    }

    pub fn sbatch_as(&mut self, caller: Caller, flags: &str) -> Result<u32, Refusal> {
        let submission = self.submission(flags);
        self.submit(caller, submission, Some("true"))
    }

    /// As `squeue` gives it.
    pub fn reason_for(&self, job: &str) -> String {
        wait_reason(&self.job(job), &self.wait(job)).into()
    }

    /// Slurm's word for what policy has against a submission of Ann's.
    pub fn policy_refusal(&mut self, flags: &str) -> String {
        match self.try_sbatch(flags) {
            Err(Refusal::Policy(barrier)) => barrier_reason(&barrier),
            other => panic!("{flags}: {other:?}"),
        }
    }

    fn reading(&self, account: &str) -> Reading {
        let query = GaugeQuery { accounts: [account.into()].into(), ..GaugeQuery::default() };
        let mut gauges = self.engine.snapshot().gauges(&query, self.now).into_iter();
        gauges.find_map(|it| if let Gauge::Association(it) = it { Some(it.reading) } else { None }).unwrap()
    }
}

fn rig(more: &str) -> Rig {
    Rig::with_accounts(site(&format!("{ENFORCE}\n{more}")))
}

#[test]
fn limits_hold_only_where_they_are_enforced() {
    let mut rig = Rig::with_accounts(site(""));
    rig.edit_association("optics", Some(ANN), |it| it.each.running_jobs = Some(1));
    rig.sbatch("-n1; -n1");
    assert_eq!(rig.states(), "R R");
    rig.configure(site(ENFORCE)).unwrap();
    rig.sbatch("-n1");
    rig.exit("1", 0);
    assert_eq!(rig.reason_for("3"), "AssocMaxJobsLimit");
    rig.exit("2", 0);
    assert_eq!(rig.states(), "CD CD R");
}

#[test]
fn each_limit_of_a_qos_has_its_reason() {
    type Edit = fn(&mut Qos);
    let cases: [(Edit, &str, &str); 14] = [
        (|it| it.group.at_once.running_jobs = Some(0), "", "QOSGrpJobsLimit"),
        (|it| it.group.at_once.tres = tres("mem=499"), "", "QOSGrpMemLimit"),
        (|it| it.group.at_once.tres_run_minutes = tres("cpu=59"), "", "QOSGrpCPURunMinutesLimit"),
        (|it| it.group.tres_minutes = tres("node=0"), "", "QOSGrpNodeMinutes"),
        (|it| it.group.wall_minutes = Some(0), "", "QOSGrpWallLimit"),
        (|it| it.per_job.wall_minutes = Some(59), "", "QOSMaxWallDurationPerJobLimit"),
        (|it| it.per_job.tres = tres("license/matlab=1"), "-L matlab:2", "QOSMaxLicensePerJob"),
        (|it| it.per_job.tres_per_node = tres("cpu=1"), "-c2", "QOSMaxCpuPerNode"),
        (|it| it.per_job.tres_minutes = tres("cpu=100"), "-n2", "QOSMaxCpuMinutesPerJobLimit"),
        (|it| it.per_user.tres = tres("node=1"), "-N2", "QOSMaxNodePerUserLimit"),
        (|it| it.per_user.tres_run_minutes = tres("cpu=1"), "", "MaxCpuRunMinsPerUser"),
        (|it| it.per_account.tres = tres("gres/gpu=1"), "-p gpu -G2", "MaxGRESPerAccount"),
        (|it| it.per_account.running_jobs = Some(0), "", "MaxJobsPerAccount"),
        (|it| it.min_tres = tres("cpu=2"), "", "QOSMinCpuNotSatisfied"),
    ];
    for (edit, flags, reason) in cases {
        let mut rig = rig("");
        rig.edit_qos("gold", edit);
        rig.sbatch(&format!("-q gold {flags}"));
        assert_eq!(rig.reason_for("1"), reason);
        rig.edit_qos("gold", |it| *it = Qos::new(it.id, it.name.clone()));
        assert_eq!(rig.states(), "R", "{reason}");
    }
}

#[test]
fn a_group_limit_covers_all_beneath_it_and_names_the_jobs_that_hold_it() {
    let mut rig = rig("");
    rig.edit_association("physics", None, |it| it.group.at_once.tres = tres("cpu=4"));
    rig.edit_association("optics", None, |it| it.group.at_once.tres = tres("cpu=100"));
    rig.sbatch_as(BOB, "-n3").unwrap();
    rig.sbatch("-n2; -n1");
    assert_eq!(rig.states(), "R PD R");
    let query = QueueQuery { with_ahead: true, ..QueueQuery::default() };
    let wait = rig.engine.snapshot().queue(ROOT, &query, rig.now).unwrap().remove(1).wait;
    let Some(Wait::Policy(barrier)) = wait else { panic!("{wait:?}") };
    let Barrier::Limit(breach) = *barrier else { panic!("{barrier:?}") };
    assert_eq!(breach.limit.holder, Holder::Association(key("physics", None)));
    assert_eq!((breach.used, breach.asked, breach.jobs), (4, 2, vec![JobId(1), JobId(3)]));
    rig.restart();
    assert_eq!(rig.reason_for("2"), "AssocGrpCpuLimit");
    rig.exit("1", 0);
    assert_eq!(rig.states(), "CD R R");
}

#[test]
fn the_partitions_qos_goes_before_the_jobs_and_that_before_the_association() {
    let mut rig = rig("PartitionName=capped Nodes=n[1-3] QOS=silver");
    rig.edit_association("physics", None, |it| it.each.running_jobs = Some(1));
    rig.edit_qos("silver", |it| it.per_user.running_jobs = Some(2));
    rig.edit_qos("gold", |it| it.per_user.running_jobs = Some(3));
    rig.sbatch(&["-p capped -q gold"; 4].join(";"));
    assert_eq!(rig.states(), "R R PD PD");
    rig.edit_qos("gold", |it| _ = it.flags.insert(QosFlag::OverPartQos));
    assert_eq!(rig.states(), "R R R PD");
    rig.sbatch("-n1");
    assert_eq!(rig.reason_for("5"), "AssocMaxJobsLimit");
}

#[test]
fn limits_on_submission_count_tasks_components_and_moved_jobs() {
    let mut rig = rig("");
    rig.edit_qos("gold", |it| it.per_user.submitted_jobs = Some(3));
    assert_eq!(rig.policy_refusal("-q gold -a 1-4"), "QOSMaxSubmitJobPerUserLimit");
    rig.sbatch("-q gold -H -a 1-3; -H");
    let to_gold = || JobAction::Update(vec![JobChange::Qos(Some("gold".into()))]);
    assert!(matches!(rig.try_act(ANN, "2", to_gold())[..], [Refusal::Policy(_)]));
    rig.act("1_2", JobAction::Cancel);
    let mut pair = rig.submission("-q gold");
    pair.components.push(rig.submission("-q gold").request);
    assert!(matches!(rig.submit(ANN, pair, Some("true")), Err(Refusal::Policy(_))));
    assert_eq!(rig.try_act(ANN, "2", to_gold()), []);
}

#[test]
fn what_an_administrator_sets_on_a_job_is_free_of_the_limits_on_one_job() {
    let mut rig = rig("");
    rig.edit_association("physics", None, |it| {
        (it.per_job.wall_minutes, it.per_job.tres) = (Some(10), tres("cpu=1"))
    });
    rig.sbatch("-t30; -t5 -n2; -t5 -H");
    rig.update("1 2", JobChange::TimeLimit(TimeLimit::Minutes(40)));
    assert_eq!(rig.states(), "R PD PD");
    rig.update("2 3", JobChange::Tasks(3));
    let grow = JobAction::Update(vec![JobChange::Nodes(NodeCount::exactly(3))]);
    assert_eq!(rig.try_act(ANN, "3", grow), []);
    rig.act("3", JobAction::Release);
    assert_eq!((rig.states(), rig.reason_for("3")), ("R R PD".into(), "AssocMaxCpuPerJobLimit".into()));
}

#[test]
fn a_partitions_qos_is_charged_for_its_jobs() {
    let mut rig = rig("PartitionName=trial Nodes=n1 QOS=silver DefaultTime=60");
    rig.edit_qos("silver", |it| it.group.tres_minutes = tres("cpu=30"));
    rig.sbatch("-p trial -n2");
    rig.sleep(16 * 60);
    assert_eq!(rig.outcome("1"), Outcome::Timeout);
}

#[test]
fn deny_on_limit_refuses_only_a_job_that_is_over_by_itself() {
    let mut rig = rig("");
    rig.edit_qos("gold", |it| {
        it.flags.insert(QosFlag::DenyOnLimit);
        it.group.at_once.tres = tres("cpu=2");
    });
    assert_eq!(rig.policy_refusal("-q gold -n3"), "QOSGrpCpuLimit");
    rig.sbatch("-q gold -n2; -q gold -n2");
    assert_eq!(rig.states(), "R PD");
}

#[test]
fn a_job_that_must_start_at_once_is_told_of_the_limit_and_a_trial_is_not_refused() {
    let mut rig = rig("");
    rig.edit_qos("gold", |it| it.per_user.running_jobs = Some(0));
    let submission = rig.submission("-q gold");
    let trial =
        rig.engine.snapshot().test_only(ANN, submission.clone(), owner(ANN), &Default::default(), rig.now);
    assert!(matches!(trial, Ok(Some(_))), "{trial:?}");
    let answer = rig.submit(ANN, Submission { immediate: true, ..submission }, None);
    let Err(Refusal::HeldByLimit(breach)) = answer else { panic!("{answer:?}") };
    assert_eq!(limit_reason(&breach.limit), "QOSMaxJobsPerUserLimit");
}

#[test]
fn a_job_that_a_limit_holds_keeps_no_node_from_others() {
    let mut rig = rig("");
    rig.edit_association("optics", Some(ANN), |it| it.each.running_jobs = Some(1));
    rig.sbatch("-n1 -t10; -N3 --exclusive");
    rig.sbatch_as(BOB, "-N2 --exclusive -t600").unwrap();
    assert_eq!(rig.states(), "R PD R");

    let mut rig = self::rig("SchedulerParameters=assoc_limit_stop");
    rig.edit_association("optics", Some(ANN), |it| it.each.running_jobs = Some(1));
    rig.sbatch("-n1; -n1");
    rig.sbatch_as(BOB, "-n1").unwrap();
    assert_eq!(rig.states(), "R PD PD");
}

#[test]
fn a_job_takes_as_much_of_its_ranges_as_its_limits_leave() {
    let mut rig = rig("");
    rig.edit_qos("gold", |it| it.per_job.tres = tres("node=2"));
    rig.edit_qos("silver", |it| it.per_job.tres_minutes = tres("cpu=40"));
    rig.sbatch("-q gold -N1-3; -q silver -n2 -t60 --time-min=5");
    assert_eq!(rig.job("1").run().unwrap().shares.len(), 2);
    assert_eq!(rig.job("2").time_limit(), TimeLimit::Minutes(20));
}

#[test]
fn a_node_that_jobs_share_counts_once() {
    let mut rig = rig("");
    rig.edit_association("optics", None, |it| it.group.at_once.tres = tres("node=1"));
    rig.sbatch("-n2; -n2; -n1");
    assert_eq!((rig.states(), rig.reason_for("3")), ("R R PD".into(), "AssocGrpNodeLimit".into()));
}

#[test]
fn a_job_with_no_time_limit_gets_the_longest_that_it_may_have() {
    let mut rig = rig("");
    rig.edit_association("physics", None, |it| it.per_job.wall_minutes = Some(20));
    rig.edit_qos("gold", |it| {
        it.flags.insert(QosFlag::PartitionTimeLimit);
        it.per_job.wall_minutes = Some(600);
    });
    rig.sbatch("-p gpu; -p gpu -q gold -t500");
    assert_eq!(["1", "2"].map(|job| rig.job(job).time_limit()), [20, 500].map(TimeLimit::Minutes));
    assert_eq!(rig.states(), "R R");
}

#[test]
fn limits_are_scaled_by_a_factor_or_taken_as_percentages() {
    let mut rig = rig("PartitionName=half Nodes=n[1-2] QOS=silver");
    rig.edit_association("optics", None, |it| it.group.at_once.tres = tres("cpu=2"));
    rig.edit_qos("gold", |it| it.limit_factor = Some(2.0.into()));
    rig.sbatch("-n3; -n3 -q gold");
    assert_eq!(rig.states(), "PD R");
    rig.edit_qos("silver", |it| {
        it.flags.insert(QosFlag::Relative);
        it.per_job.tres = tres("cpu=25");
    });
    for flags in ["-p half -n3", "-p half -n2"] {
        rig.sbatch_as(BOB, flags).unwrap();
    }
    assert_eq!(rig.states(), "PD R PD R");
    assert_eq!(rig.policy_refusal("-q silver"), "InvalidQOS");
}

#[test]
fn a_limit_on_billing_goes_by_the_partitions_weights() {
    let mut rig = rig("PartitionName=dear Nodes=n[1-3] TRESBillingWeights=CPU=10");
    rig.edit_qos("normal", |it| it.per_user.tres = tres("billing=25"));
    rig.sbatch("-p dear -n2; -p dear -n1; -n4");
    assert_eq!((rig.states(), rig.reason_for("2")), ("R PD R".into(), "QOSMaxBillingPerUser".into()));
}

/// GPU-6
#[test]
fn a_limit_on_an_untyped_resource_counts_every_type_and_all_that_a_whole_node_has() {
    let mut rig = rig("GresTypes=gpu,tmpfs
NodeName=t[1-2] CPUs=4 RealMemory=8000 Gres=gpu:a100:2,tmpfs:a:4,tmpfs:b:8
PartitionName=t Nodes=t[1-2]");
    rig.edit_qos("gold", |it| it.per_job.tres = tres("gres/tmpfs=8"));
    rig.edit_qos("silver", |it| it.per_job.tres = tres("gres/gpu=3"));
    rig.sbatch(
        "-p t -q gold --gres=gpu:1,tmpfs:a:2,tmpfs:b:7; -p t -q silver -N2 --exclusive --gres=gpu:1;
         -p t -q gold --gres=gpu:1,tmpfs:a:2,tmpfs:b:6",
    );
    assert_eq!(["1", "2"].map(|job| rig.reason_for(job)), ["QOSMaxGRESPerJob"; 2]);
    rig.exit("3", 0);
    rig.edit_qos("silver", |it| it.per_job.tres = tres("gres/gpu=4"));
    assert_eq!(rig.states(), "PD R CD");
}

/// ACC-1
#[test]
fn running_minutes_outlast_a_restart_and_return_to_zero_under_any_usage_factor() {
    for factor in [0.0, 0.3, 1.0, 2.5] {
        let mut rig = rig("");
        rig.edit_qos("gold", |it| it.usage_factor = factor.into());
        rig.sbatch("-q gold -n2 -t60; -q gold -n3 -t30");
        rig.sleep(600);
        let before = rig.reading("physics").run_minutes;
        assert_eq!(before.of(&Tres::Cpu), (160.0 * factor) as u64);
        rig.restart();
        assert_eq!(rig.reading("physics").run_minutes, before);
        rig.edit_qos("gold", |it| it.usage_factor = 7.0.into());
        rig.update("1", JobChange::TimeLimit(TimeLimit::Minutes(90)));
        rig.exit("1", 0);
        rig.act("2", JobAction::Cancel);
        let after = rig.reading("physics");
        assert_eq!((after.running, after.run_minutes, after.held), Default::default());
    }
}

#[test]
fn running_minutes_come_free_as_time_passes() {
    let mut rig = rig("");
    rig.edit_association("physics", None, |it| it.group.at_once.tres_run_minutes = tres("cpu=100"));
    rig.sbatch("-t60; -t60");
    rig.sleep(19 * 60);
    assert_eq!(rig.reason_for("2"), "AssocGrpCPURunMinutesLimit");
    rig.sleep(70);
    assert_eq!(rig.states(), "R R");
}

#[test]
fn jobs_end_when_their_groups_minutes_run_out() {
    type Edit = fn(&mut Association);
    let cases: [(Edit, &str); 2] = [
        (|it| it.group.tres_minutes = tres("cpu=14"), "AssocGrpCPUMinutesLimit"),
        (|it| it.group.wall_minutes = Some(7), "AssocGrpWallLimit"),
    ];
    for (edit, reason) in cases {
        let mut rig = rig("PriorityDecayHalfLife=0\nPriorityUsageResetPeriod=NONE");
        rig.edit_association("physics", None, edit);
        rig.sbatch("-n2");
        rig.sleep(7 * 60 - 5);
        assert_eq!(rig.states(), "R");
        rig.sleep(15);
        assert_eq!(rig.outcome("1"), Outcome::Timeout);
        assert_eq!(limit_reason(&rig.job("1").run().unwrap().exhausted.as_ref().unwrap().limit), reason);
        rig.sbatch("-n1");
        assert_eq!(rig.reason_for("2"), reason);
    }
}

#[test]
fn in_safe_mode_a_job_starts_only_if_it_can_end_and_is_then_left_alone() {
    let mut rig = Rig::with_accounts(site("AccountingStorageEnforce=safe"));
    rig.edit_association("physics", None, |it| it.group.tres_minutes = tres("cpu=25"));
    rig.sbatch("-t10; -t10; -t6; -t5");
    // Between two charges, the minutes that running jobs have spent are not free again.
    for _ in 0..8 {
        assert_eq!(rig.states(), "R R PD R");
        rig.sleep(35);
    }
    rig.edit_association("physics", None, |it| it.group.tres_minutes = tres("cpu=1"));
    rig.sleep(120);
    assert_eq!(rig.states(), "R R PD Timeout");
}

#[test]
fn a_usage_threshold_holds_the_jobs_of_a_heavy_user() {
    let mut rig = rig("PriorityType=priority/multifactor");
    rig.edit_qos("gold", |it| it.usage_threshold = Some(0.9.into()));
    rig.sbatch("-n4 -t10");
    rig.sleep(900);
    rig.sbatch("-q gold");
    rig.edit_qos("gold", |it| _ = it.flags.insert(QosFlag::EnforceUsageThreshold));
    rig.sbatch("-q gold");
    rig.sbatch_as(BOB, "-q gold").unwrap();
    assert_eq!((rig.states(), rig.reason_for("3")), ("R PD R".into(), "QOSUsageThreshold".into()));
}

#[test]
fn a_job_that_names_several_qos_runs_under_the_best_that_has_room() {
    let mut rig = rig("");
    rig.edit_qos("gold", |it| (it.priority, it.per_user.running_jobs) = (10, Some(1)));
    rig.edit_qos("silver", |it| it.per_user.running_jobs = Some(1));
    rig.sbatch(&["-q silver,gold"; 3].join(";"));
    let qos = |rig: &Rig, job| drover_slurm::display::qos(&rig.job(job)).into_owned();
    assert_eq!(["1", "2", "3"].map(|job| qos(&rig, job)), ["gold", "silver", "silver,gold"]);
    rig.restart();
    rig.exit("2", 0);
    assert_eq!((rig.states(), qos(&rig, "3")), ("R CD R".into(), "silver".into()));
    assert_eq!(rig.policy_refusal("-q gold,lead"), "InvalidQOS");
}

#[test]
fn an_accounts_budget_covers_the_accounts_beneath_it() {
    let mut config = cloud(2, &[small()]);
    config.prices.insert("small".into(), [(Market::OnDemand, Money(36_000_000))].into());
    config.budgets.accounts.insert("physics".into(), Money(100_000));
    let mut rig = Rig::with_accounts(config);
    rig.sbatch("--exclusive");
    rig.sleep(BOOT_SECONDS + 11);
    rig.sbatch_as(BOB, "-n1").unwrap();
    assert!(matches!(rig.wait("2"), Wait::Budget(it) if it.payer == Payer::Account("physics".into())));
}
