use std::path::Path;
use std::time::Duration;

use drover_model::{MiB, Money, Topology};

use crate::*;

const NODE: &str = "ClusterName=lab\nSelectType=select/cons_tres\nSelectTypeParameters=CR_Core\n\
    NodeName=n1 CPUs=4\nPartitionName=p Nodes=ALL Default=YES MaxTime=600\n";
const POOL: &str = "name: lab\ncloud: { local: { machines: { m: { cpus: 4, memory: 8GiB, boot_time: 6m } } } }\n\
    pools: { p: { machines: [m], max: 2, idle_timeout: 12m } }\nprices: { m: 10 }\n";

/// Each row is a job's submission, run time and limit in minutes, its CPUs, and then perhaps its user, partition
/// and QOS.
fn workload(rows: &[&str]) -> Workload {
    let mut text = String::from("JobID|Submit|ElapsedRaw|TimelimitRaw|NCPUS|User|Partition|QOS\n");
    for (row, id) in rows.iter().zip(1..) {
        let mut words = Vec::from_iter(row.split(' '));
        words.resize(7, "");
        let [submit, run] = [0, 1].map(|at| words[at].parse::<i64>().unwrap() * 60);
        text += &format!("{id}|{}|{run}|{}\n", 1_772_355_600 + submit, words[2..].join("|"));
    }
    Workload::read(text.as_bytes(), &jiff::tz::TimeZone::UTC).unwrap()
}

fn site_with(text: &str, assumed: &Assumptions) -> Result<Site, String> {
    let name = if text.starts_with("name:") { "lab.yaml" } else { "lab.conf" };
    let loaded = drover_blueprint::load_text(Path::new(name), text, &Default::default());
    Site::new(loaded.unwrap_or_else(|problems| panic!("{problems}")).config, assumed)
}

fn replay<'a>(text: &str, workload: &'a Workload) -> Replay<'a> {
    site_with(text, &Assumptions::default()).unwrap().replay(workload).unwrap()
}

/// The minutes in which each job ran, and why it did not complete.
fn story(replay: &Replay) -> String {
    let minute = |at: drover_model::Timestamp| at.since(replay.period.since).as_secs() / 60;
    let line = |(_, record): (_, &Record)| {
        let ran =
            record.started.zip(record.ended).map(|(from, to)| format!("{}-{} ", minute(from), minute(to)));
        (ran.unwrap_or_default() + record.fate.reason()).trim().to_owned()
    };
    Vec::from_iter(replay.jobs().map(line)).join(", ")
}

#[test]
fn the_files_own_scheduler_decides_who_waits() {
    let jobs = workload(&["0 60 60 3 ann", "0 30 30 4 bob", "10 20 20 1 ann"]);
    let (filled, strict) =
        (replay(NODE, &jobs), replay(&format!("{NODE}SchedulerType=sched/builtin"), &jobs));
    assert_eq!([story(&filled), story(&strict)], ["0-60, 60-90, 10-30", "0-60, 60-90, 90-110"]);
    let Figures { waits, cpu_hours, cpu_utilisation, cost, .. } = filled.overall();
    let Waits { mean, median, percentile_95, longest, slowdown } = waits.unwrap();
    assert_eq!([mean, median, percentile_95, longest].map(|it| it.as_secs() / 60), [20, 0, 60, 60]);
    assert_eq!(
        format!("{cpu_hours:.3} {:.3} {slowdown:.3} {cost:?}", cpu_utilisation.unwrap()),
        "5.333 0.889 1.667 None"
    );
    assert_eq!(strict.by(Grouping::User)["ann"].waits.unwrap().mean, Duration::from_secs(40 * 60));
    assert_eq!(format!("{:.3}", strict.by(Grouping::Partition)["p"].cpu_utilisation.unwrap()), "0.727");
    assert_eq!(filled, replay(NODE, &jobs));
}

#[test]
fn every_job_that_does_not_complete_has_its_reason() {
    let jobs = workload(&["0 9 5 1", "0 1 1 5", "0 1 601 1", "0 1 1 1 ann gone", "0 1 1 6", "0 0 1 1"]);
    let replay = replay(NODE, &jobs);
    let causes = Vec::from_iter(
        replay.causes().iter().map(|it| format!("{} {} {}", it.count, it.fate.name(), it.first.id)),
    );
    assert_eq!(causes, ["2 refused 2", "1 cut short 1", "1 left waiting 3", "1 refused 4"]);
    assert!(story(&replay).starts_with("0-5 TIMEOUT, ") && story(&replay).contains(", PartitionTimeLimit, "));
    assert_eq!(replay.overall().completed, 1);
}

#[test]
fn a_partition_that_has_gone_can_be_sent_to_another() {
    let (jobs, text) = (
        workload(&["0 1 1 1 a old", "0 1 1 1 a older", "0 1 1 1 a p"]),
        format!("{NODE}PartitionName=q Nodes=ALL"),
    );
    let partitions = [(None, "q".into()), (Some("old".into()), "p".into())].into();
    let site = site_with(&text, &Assumptions { partitions, ..Assumptions::default() }).unwrap();
    let replay = site.replay(&jobs).unwrap();
    assert_eq!(
        Vec::from_iter(replay.jobs().map(|(entry, it)| it.name_in(entry, Grouping::Partition))),
        ["p", "q", "p"]
    );
}

#[test]
fn a_pool_is_billed_for_booting_working_and_idling() {
    let jobs = workload(&["0 60 60 4", "72 6 60 4", "600 30 60 4"]);
    let replay = replay(POOL, &jobs);
    assert_eq!(story(&replay), "6-66, 72-78, 606-636");
    let (bill, dollars) = (replay.bill, |cost: drover_model::Cost| cost.known.dollars());
    assert_eq!((bill.instances, bill.time.as_secs() / 60), (2, 90 + 48));
    assert_eq!([bill.total, bill.boot, replay.overall().cost.unwrap()].map(dollars), [23.0, 2.0, 16.0]);
}

#[test]
fn a_node_that_never_stops_is_billed_until_the_last_job_ends() {
    let jobs = workload(&["0 54 60 4"]);
    assert_eq!(
        replay(&POOL.replace("max: 2", "max: 2, min: 2"), &jobs).bill.total.known,
        Money::from_dollars(20.0)
    );
}

#[test]
fn a_spent_budget_holds_jobs_until_the_next_month() {
    let jobs = workload(&["0 60 60 4", "120 6 60 4"]);
    assert_eq!(story(&replay(&format!("{POOL}budget: {{ monthly: 5 }}"), &jobs)), "6-66, 44106-44112");
    assert_eq!(
        story(&replay(&format!("{POOL}budget: {{ monthly: 0 }}"), &jobs)),
        "ClusterBudgetLimit, ClusterBudgetLimit"
    );
}

#[test]
fn sizes_that_a_real_cluster_would_find_out_must_be_given() {
    let text = "name: lab\ncloud: { aws: { region: us-east-1 } }\nnodes: { 'n[1-2]': {} }\n\
        pools: { p: { machines: [m6i.xlarge], max: 2, hyperthreading: false } }\n";
    assert!(
        site_with(text, &Assumptions::default()).unwrap_err().contains("the size of n[1-2], m6i.xlarge;")
    );
    let topology = Topology { sockets: 1, cores_per_socket: 2, threads_per_core: 2 };
    let machine =
        Machine { topology, memory: MiB(8000), gpus: 0, gpu_type: None, price: Some(Money(1_000_000)) };
    let machines = ["n1", "n2", "m6i.xlarge"].map(|name| (name.into(), machine.clone())).into();
    let (assumed, jobs) =
        (Assumptions { machines, ..Assumptions::default() }, workload(&["0 54 60 4 a p", "0 5 5 8 a main"]));
    let replay = site_with(text, &assumed).unwrap().replay(&jobs).unwrap();
    assert_eq!((story(&replay), replay.bill.total.known.dollars()), ("1-55, 0-5".into(), 2.0));
    let slow = Assumptions { boot_time: Some(Duration::from_secs(3600)), ..assumed };
    assert!(site_with(text, &slow).unwrap_err().contains("boot_timeout"));
}

#[test]
fn nodes_that_the_sites_programs_switch_count_only_while_they_are_on() {
    let text =
        format!("{NODE}ResumeProgram=/none\nSuspendProgram=/none\nSuspendTime=570\nPrologSlurmctld=/none\n");
    let jobs = workload(&["0 10 10 4", "100 9 10 4"]);
    let replay = replay(&text, &jobs);
    assert_eq!(story(&replay), "0-10, 101-110");
    assert_eq!(format!("{:.3}", replay.overall().cpu_utilisation.unwrap()), "0.633");
}

#[test]
fn fair_share_works_on_the_workloads_users_when_the_file_has_no_tree() {
    let jobs = workload(&["0 60 60 4 ann", "1 10 10 4 ann p gold", "2 10 10 4 bob"]);
    let fair = format!(
        "{NODE}PriorityType=priority/multifactor\nPriorityWeightFairshare=1000\nAccountingStorageEnforce=limits,qos"
    );
    assert_eq!(
        [story(&replay(NODE, &jobs)), story(&replay(&fair, &jobs))],
        ["0-60, 60-70, 70-80", "0-60, 70-80, 60-70"]
    );
}

#[test]
fn a_blueprints_accounts_and_limits_govern_its_users_and_shut_out_others() {
    let accounting = "settings: { enforce: [limits] }\naccounting: { accounts: { lab: { users: [ann], per_user: { jobs: 1 } } } }";
    let jobs = workload(&["0 10 10 1 ann", "0 10 10 1 ann", "0 10 10 1 bob"]);
    let replay = replay(&format!("{POOL}{accounting}"), &jobs);
    assert!(story(&replay).starts_with("6-16, 16-26, Invalid account"), "{}", story(&replay));
    assert_eq!(replay.by(Grouping::Account)["lab"].completed, 2);
}

#[test]
fn a_dump_gives_a_slurm_conf_its_tree() {
    let dump = "Cluster - 'old'\nParent - 'root'\nAccount - 'lab':GrpTRES=cpu=2\nParent - 'lab'\nUser - 'ann':DefaultAccount='lab'\n";
    let accounts =
        Some(drover_slurm::sacctmgr::Load::of("dump".into()).read(dump, &|_| true).unwrap().change);
    let site = site_with(
        &format!("{NODE}AccountingStorageEnforce=limits"),
        &Assumptions { accounts, ..Assumptions::default() },
    );
    let jobs = workload(&["0 10 10 2 ann", "0 10 10 1 ann", "20 10 10 3 ann"]);
    assert_eq!(story(&site.unwrap().replay(&jobs).unwrap()), "0-10, 10-20, AssocGrpCpuLimit");
}

#[test]
fn a_preempted_job_resumes_starts_again_or_is_cut_short() {
    let jobs = workload(&["0 60 100 4", "30 10 10 4 bob urgent"]);
    for (mode, expected, cpu_minutes) in [
        ("SUSPEND,GANG", "0-70, 30-40", 280.0),
        ("REQUEUE", "0-100, 30-40", 400.0),
        ("CANCEL", "0-30 PREEMPTED, 30-40", 160.0),
    ] {
        let more = format!(
            "PartitionName=urgent Nodes=ALL PriorityTier=2\nPreemptType=preempt/partition_prio\nPreemptMode={mode}"
        );
        let replay = replay(&format!("{NODE}{more}"), &jobs);
        assert_eq!((&*story(&replay), (replay.overall().cpu_hours * 60.0).round()), (expected, cpu_minutes));
    }
}

#[test]
fn what_slurm_ran_runs_again_on_the_same_site() {
    let jobs = Workload::read(&include_bytes!("../fixtures/slurm-padded.txt")[..], &jiff::tz::TimeZone::UTC)
        .unwrap();
    let site = "ClusterName=lab\nSelectType=select/cons_tres\nSelectTypeParameters=CR_Core_Memory\n\
        NodeName=n[1-3] CPUs=4 RealMemory=8000\nNodeName=g1 CPUs=8 RealMemory=16000 Features=gpu Gres=gpu:a100:2\n\
        PartitionName=batch Nodes=n[1-3]\nPartitionName=gpu Nodes=g1\n";
    let all = replay(site, &jobs).overall();
    assert_eq!(
        (all.completed, (all.cpu_hours * 3600.0).round(), (all.gpu_hours * 3600.0).round()),
        (10, 74.0, 4.0)
    );
}
