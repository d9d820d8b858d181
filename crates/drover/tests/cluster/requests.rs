//! What a script and its steps are told of the options that they were given.

use crate::harness::namespace::{Mount, isolated};
use crate::harness::{Cluster, TWO_NODES, assert_has, two_other_users};

const MIXED: &str = "\
ClusterName=test
DefMemPerCPU=100
KillWait=1
NodeName=n1 Sockets=1 CoresPerSocket=4 ThreadsPerCore=2 RealMemory=4000
NodeName=g1 CPUs=4 RealMemory=4000 Gres=gpu:a100:2
PartitionName=main Nodes=n1 Default=YES
PartitionName=gpu Nodes=g1
";

fn output(cluster: &Cluster, options: &str, script: &str) -> String {
    cluster.write("job.sh", format!("#!/bin/sh\n{script}\n"));
    cluster.ok(&format!("sbatch --wait -o out {options} job.sh"));
    cluster.read("out").trim_end().into()
}

#[test]
fn a_script_is_told_how_many_tasks_its_cpus_have_room_for() {
    let cluster = Cluster::with_conf(MIXED);
    for (options, expected) in
        [("-n1", "1 2 2"), ("--exclusive -c2", "4 8 8"), ("--exclusive --hint=nomultithread", "4 4 4")]
    {
        let script = "echo $SLURM_TASKS_PER_NODE $SLURM_JOB_CPUS_PER_NODE $SLURM_CPUS_ON_NODE";
        assert_eq!(output(&cluster, options, script), expected, "{options}");
    }
}

/// STP-5
#[test]
fn a_step_inherits_what_each_task_gets_and_may_override_it() {
    let cluster = Cluster::with_conf(MIXED);
    let show =
        "sh -c 'echo $SLURM_CPUS_PER_TASK $SLURM_TRES_PER_TASK $SLURM_GPUS_ON_NODE $SLURM_DISTRIBUTION'";
    let script = format!("{show}; srun {show}; srun -c1 --gpus-per-task=1 {show}");
    assert_eq!(
        output(&cluster, "-p gpu -n1 -c2 --gpus-per-task=2", &script),
        "2 cpu=2,gres/gpu=2 2\n2 cpu=2,gres/gpu=2 2 cyclic\n1 cpu=1,gres/gpu=1 1 cyclic"
    );
}

#[test]
fn a_heterogeneous_script_runs_once_and_is_told_of_each_component() {
    let cluster = Cluster::with_conf(MIXED);
    let show = "echo $SLURM_HET_SIZE $SLURM_JOB_NODELIST_HET_GROUP_0 $SLURM_CPUS_PER_TASK_HET_GROUP_0 \
        $SLURM_JOB_NODELIST_HET_GROUP_1 $SLURM_GPUS_HET_GROUP_1";
    assert_eq!(output(&cluster, "-c2 : -p gpu -G1", show), "2 n1 2 g1 1");
    let script = format!("#SBATCH -c4\n#SBATCH hetjob\n#SBATCH -p gpu -G2\n{show}");
    assert_eq!(output(&cluster, "", &script), "2 n1 4 g1 2");
    cluster.until("sacct -nXP -j 3 -o JobID,State", "3+0|COMPLETED\n3+1|COMPLETED");
}

#[test]
fn a_step_is_told_of_its_ports() {
    let cluster = Cluster::with_conf(&format!("{TWO_NODES}MpiParams=ports=12000-12009\n"));
    assert_eq!(cluster.ok("srun --resv-ports=3 printenv SLURM_STEP_RESV_PORTS"), "12000-12002");
}

#[test]
fn core_spec_is_dropped_with_a_message_where_the_site_forbids_it() {
    let cluster = Cluster::with_conf(TWO_NODES);
    let done = cluster.run("sbatch --wait -S1 -o out --wrap 'echo $SLURM_CPUS_ON_NODE'");
    assert_has(&done.stderr, "Ignoring -S since it's not allowed by configuration");
    assert_eq!(cluster.read("out"), "1\n");
}

#[test]
fn root_alone_may_submit_for_another_user() {
    let Some([alice, bob]) = two_other_users() else { return };
    let cluster = Cluster::unstarted_for_all_users();
    cluster.write("slurm.conf", TWO_NODES);
    cluster.ok("drover up --detach --emulate slurm.conf");
    let script = "echo $(id -u) $(id -g) ${SLURM_JOB_ACCOUNT-unset}";
    assert_eq!(
        output(&cluster, &format!("--uid={}", alice.name), script),
        format!("{} {} unset", alice.uid, alice.gid)
    );
    let options = format!("--uid={} --gid={}", alice.uid, bob.gid);
    assert_eq!(output(&cluster, &options, script), format!("{} {} unset", alice.uid, bob.gid));
    cluster.run("sbatch --uid=no-such-user --wrap true").fails_with("Invalid --uid specification");
    cluster.run_as(&bob, "sbatch --uid=root --wrap true").fails_with("--uid only permitted by root user");
}

/// STP-7
#[test]
fn a_login_profile_sets_variables_and_leaves_no_process() {
    isolated(|| {
        let cluster = Cluster::with_conf(TWO_NODES);
        let pids = cluster.path("pids").display().to_string();
        let profile = format!(
            "echo welcome; cat /proc/self/status /proc/$$/cmdline; export FROM=profile BOTH=profile
            sleep 600 & echo $! >{pids}
            setsid sleep 600 & echo $! >>{pids}\n"
        );
        cluster.write("profile", profile);
        let _profile = Mount::bind(&cluster.path("profile"), "/etc/profile".as_ref());
        cluster.ok("BOTH=caller sbatch --wait --get-user-env -o out --wrap 'echo $FROM $BOTH'");
        assert_eq!(cluster.read("out"), "profile caller\n");
        assert_eq!(
            cluster.ok("for pid in $(cat pids); do test -e /proc/$pid || echo gone; done"),
            "gone\ngone"
        );
    });
}
