//! Nothing is acknowledged or launched before it is on disk, and a bad disk corrupts nothing.

use std::fs;
use std::process::Command;
use std::time::Duration;

use crate::harness::namespace::{Mount, isolated};
use crate::harness::{AWAIT_GATE, Cluster, TWO_NODES, wait_for};

const HISTORY: &str = "sacct -nXP --duplicates -o JobName,State,ExitCode";

/// A cluster whose syncs obey the files `block` and `fail` in its working folder.
fn cluster_with_shim() -> Cluster {
    let cluster = Cluster::unstarted();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cluster/disk/sync_shim.rs");
    let mut rustc = Command::new("rustc");
    rustc.args(["--edition=2024", "--crate-type=cdylib", source, "-o"]).arg(cluster.path("shim.so"));
    assert!(rustc.status().unwrap().success());
    cluster.write("slurm.conf", TWO_NODES);
    cluster.ok("LD_PRELOAD=$PWD/shim.so SYNC_SWITCHES=$PWD drover up --detach --emulate slurm.conf");
    cluster
}

/// Submits until a submission is taken, which must then run.
fn work_resumes(cluster: &Cluster) {
    wait_for("a job to be accepted", || cluster.run("sbatch -J after --wrap true").code == 0);
    cluster.until("squeue -h", "");
}

#[test]
fn a_blocked_sync_withholds_the_reply_and_the_launch() {
    let cluster = cluster_with_shim();
    cluster.write("block", "");
    let mut sbatch = cluster.spawn("sbatch --parsable --wrap 'touch ran'");
    wait_for("the sync", || cluster.path("blocked").exists());
    // Room for a reply or a launch that did not wait to show itself.
    std::thread::sleep(Duration::from_secs(2));
    assert_eq!(cluster.ok("squeue -h -t all; sacct -n"), "");
    assert!(!sbatch.has_ended());
    assert!(!cluster.path("ran").exists());

    cluster.ok("rm block");
    cluster.until_ended(sbatch.finish().ok().parse().unwrap(), "COMPLETED|0:0");
    assert!(cluster.path("ran").exists());
}

#[test]
fn a_node_is_not_blamed_for_an_order_that_a_blocked_sync_withheld() {
    let cluster = cluster_with_shim();
    cluster.ok("printf 'UnkillableStepTimeout=5\\nSlurmdTimeout=5\\n' >>slurm.conf && scontrol reconfigure");
    let job = cluster.submit("", &format!("touch up; {AWAIT_GATE}"));
    cluster.until("ls up", "up");
    cluster.write("block", "");
    let _scancel = cluster.spawn(&format!("scancel {job}"));
    wait_for("the sync", || cluster.path("blocked").exists());
    std::thread::sleep(Duration::from_secs(14));
    cluster.ok("rm block");
    cluster.until_state(job, "CANCELLED");
    cluster.until("sinfo -h -o %t", "idle");
}

#[test]
fn a_failed_sync_refuses_the_job_for_good() {
    let cluster = cluster_with_shim();
    let refuse_one = || {
        cluster.write("fail", "");
        cluster.run("sbatch -J refused --wrap 'touch ran'").fails_with("drover.db: disk I/O error");
    };
    refuse_one();
    assert_eq!(cluster.ok("squeue -h -t all"), "");
    cluster.ok("rm fail");
    work_resumes(&cluster);

    // What was written and never synced must not come back with the next controller.
    refuse_one();
    cluster.crash();
    cluster.resume();
    work_resumes(&cluster);
    assert_eq!(cluster.ok(HISTORY), "after|COMPLETED|0:0\nafter|COMPLETED|0:0");
    assert!(!cluster.path("ran").exists());
}

#[test]
fn a_full_disk_refuses_new_work_until_space_is_freed() {
    isolated(|| {
        let cluster = Cluster::unstarted();
        fs::create_dir(&cluster.dir).unwrap();
        let _disk = Mount::tmpfs(&cluster.dir, 8);
        cluster.write("slurm.conf", TWO_NODES);
        cluster.ok("drover up --detach --emulate slurm.conf");
        cluster.submit("-J before", &format!("echo started >> ran; {AWAIT_GATE}; echo ended >> ran; exit 3"));
        cluster.until("cat ran", "started");

        cluster.run("cat /dev/zero > $DROVER_DIR/filler").fails_with("No space left");
        for _ in 0..2 {
            cluster.run("sbatch -J refused --wrap true").fails_with("disk is full");
        }
        assert_eq!(cluster.ok("squeue -h -o %j:%t"), "before:R");
        assert_eq!(cluster.ok(HISTORY), "before|RUNNING|0:0");
        cluster.open_gate();
        cluster.until("cat ran", "started\nended");

        cluster.ok("rm $DROVER_DIR/filler");
        work_resumes(&cluster);
        cluster.crash();
        cluster.resume();
        assert_eq!(cluster.ok(HISTORY), "before|FAILED|3:0\nafter|COMPLETED|0:0");
        assert_eq!(cluster.read("ran"), "started\nended\n");
    });
}
