//! A failing node is drained with the cause, and its jobs run elsewhere.

use std::fs;
use std::path::Path;

use crate::devices::{plug_in, with_driver};
use crate::harness::namespace::{Mount, isolated};
use crate::harness::{AWAIT_GATE, Cluster, TWO_NODES, assert_has, skip};

const N1: &str = "sinfo -h -n n1 -o '%t %E'";

/// A job that notes each start, and whose first attempt fails once the gate opens.
fn doomed(cluster: &Cluster, options: &str) -> u32 {
    let script = format!(
        "echo $SLURMD_NODENAME >>ran; [ -n \"$SLURM_RESTART_COUNT\" ] || {{ {AWAIT_GATE}; exit 1; }}"
    );
    let job = cluster.submit(options, &script);
    cluster.until("cat ran", "n1");
    job
}

fn assert_requeued(cluster: &Cluster, job: u32) {
    cluster.until(&format!("sacct -nXPD -j {job} -o State"), "NODE_FAIL\nPENDING");
}

#[test]
fn a_node_that_keeps_failing_launches_is_drained_and_its_jobs_run_elsewhere() {
    let cluster = Cluster::with_conf(TWO_NODES);
    cluster.ok("cd $DROVER_DIR/nodes/n1 && rmdir scripts && ln -s gone scripts");
    cluster.until(&format!("sbatch -Q -W --no-requeue --wrap 'echo $SLURMD_NODENAME' || echo failed >>failures; {N1} | cut -c1-5"), "drain");
    assert_has(&cluster.ok(N1), "3 launches failed in a row: cannot write the script to the spool");
    assert_eq!(
        (cluster.read("failures"), cluster.ok("cat slurm-*.out | sort -u")),
        (String::new(), "n2".into())
    );

    cluster.ok("cd $DROVER_DIR/nodes/n1 && rm scripts && mkdir -m 711 scripts");
    cluster.ok("scontrol update NodeName=n1 State=RESUME && sbatch -W -w n1 --wrap true");
}

#[test]
fn a_step_that_its_node_cannot_start_fails_srun_with_the_cause() {
    let cluster = Cluster::with_conf(TWO_NODES);
    cluster.ok("rmdir $DROVER_DIR/nodes/n1/supervisors");
    cluster.run("srun -w n1 true").fails_with("cannot start a supervisor");
}

#[test]
fn a_jobs_own_faults_never_drain_a_node() {
    let cluster = Cluster::with_conf(TWO_NODES);
    cluster.write("script", "#!/no/such/shell\n");
    for _ in 0..4 {
        for line in [
            "sbatch -W -w n1 -o /dev/null/out --wrap true",
            "sbatch -W -w n1 -D /dev/null/folder --wrap true",
            "sbatch -W -w n1 script",
            "srun -w n1 /no/such/program",
            "srun -w n1 -i /no/such/file true",
        ] {
            assert_ne!(cluster.run(line).code, 0, "{line}");
        }
    }
    cluster.until(N1, "idle none");
    assert_eq!(cluster.ok("sacct -nXPD -o State | sort -u"), "FAILED");
}

#[test]
fn a_job_that_dies_with_its_gpu_is_requeued_and_not_failed() {
    const CARDS: &str = "1 0 0 Tesla T4\n2 1 0 Tesla T4";
    with_driver("Gres=gpu:2", "", CARDS, |cluster| {
        for (broken, cause) in [
            ("1 0 0 Tesla T4\n2 1 0 lost", "GPU /dev/nvidia1 does not answer"),
            ("1 0 0 Tesla T4\n2 1 0 Tesla T4 spoilt", "GPU /dev/nvidia1 has uncorrectable memory errors"),
            ("1 0 0 Tesla T4", "GPU /dev/nvidia1 disappeared"),
        ] {
            cluster.ok("rm -f gate ran");
            let job = doomed(cluster, "--gres=gpu:2");
            plug_in(cluster, broken);
            cluster.open_gate();
            assert_requeued(cluster, job);
            assert_has(&cluster.ok(N1), &format!("drain {cause}"));
            plug_in(cluster, CARDS);
            if cause.ends_with("disappeared") {
                fs::create_dir("/proc/driver/nvidia/gpus/again").unwrap();
                cluster.until("grep -c 'GPUs found gpus=2' $DROVER_DIR/nodes/n1/agent.log", "2");
                cluster.ok("scontrol update NodeName=n1 State=RESUME");
            }
            cluster.until_ended(job, "COMPLETED|0:0");
        }
    });
}

#[test]
fn a_job_that_hangs_on_a_lost_gpu_is_requeued() {
    with_driver("", "", "1 0 0 Tesla T4", |cluster| {
        let job = doomed(cluster, "--gres=gpu:1");
        plug_in(cluster, "1 0 0 lost");
        assert_requeued(cluster, job);
    });
}

fn real_node() -> Cluster {
    let cluster = Cluster::unstarted();
    let conf = "ClusterName=test\nKillWait=1\nNodeName=n1 NodeHostname=localhost\nPartitionName=p Nodes=n1 Default=YES";
    cluster.write("slurm.conf", conf);
    cluster.ok("drover up --detach slurm.conf");
    cluster
}

#[test]
fn a_node_that_loses_cpus_under_a_job_is_drained() {
    let cluster = real_node();
    if cluster.ok("nproc") == "1" {
        return skip("it takes two CPUs");
    }
    let job = doomed(&cluster, "");
    let one = "$(grep Cpus_allowed_list /proc/self/status | grep -o '[0-9]*$')";
    cluster.ok(&format!("taskset -cp {one} {}", cluster.agent("n1").unwrap()));
    cluster.open_gate();
    assert_requeued(&cluster, job);
    assert_has(&cluster.ok(N1), "drain its CPUs fell from");
}

#[test]
fn a_node_that_loses_memory_under_a_job_is_drained() {
    isolated(|| {
        let cluster = real_node();
        let job = doomed(&cluster, "");
        cluster.write("meminfo", "MemTotal: 524288 kB\n");
        let _less = Mount::bind(&cluster.path("meminfo"), Path::new("/proc/meminfo"));
        cluster.open_gate();
        assert_requeued(&cluster, job);
        assert_has(&cluster.ok(N1), "drain its memory fell from");
    });
}

#[test]
fn a_spool_that_cannot_be_written_drains_its_node_until_it_can() {
    let cluster = Cluster::with_conf(TWO_NODES);
    let job = doomed(&cluster, "");
    cluster.ok("cd $DROVER_DIR/nodes/n1 && mv steps aside && touch steps");
    cluster.open_gate();
    cluster.until_ended(job, "COMPLETED|0:0");
    assert_eq!(cluster.read("ran"), "n1\nn2\n");
    assert_eq!(cluster.ok(N1), "drain cannot write to the spool: Not a directory");
    cluster.ok("cd $DROVER_DIR/nodes/n1 && rm steps && mv aside steps");
    cluster.until(N1, "idle none");
}
