//! `sbcast` and `srun --bcast`.

use crate::harness::{AWAIT_GATE, Cluster, TWO_NODES, assert_has};

#[test]
fn sbcast_copies_beside_a_running_step_and_leaves_no_record() {
    let cluster = Cluster::with_conf(TWO_NODES);
    cluster
        .ok("(seq 200000; head -c 300000 /dev/urandom) >source && chmod 741 source && touch -d @1000 source");
    let job = cluster.submit("-N2", &format!("srun sh -c 'touch up; {AWAIT_GATE}'"));
    cluster.until("ls up", "up");
    cluster.ok("sbcast -j 1 -w n2 source plain && cmp source plain");
    cluster.ok("sbcast -j 1.0 --force --compress --preserve source packed && cmp source packed");
    assert_eq!(cluster.ok("stat -c %a plain && stat -c '%a %Y' packed"), "741\n741 1000");
    cluster.ok(
        "sbcast -j 1 -f source source && cmp source plain && sbcast -j 1 -f /dev/null empty && test -f empty",
    );

    cluster.write("old", "old");
    let refused = cluster.run("sbcast -j 1 -w n1 source old");
    assert_eq!((refused.code, cluster.read("old")), (nix::libc::EEXIST, "old".into()));
    assert_has(&refused.stderr, "sbcast: error: REQUEST_FILE_BCAST(n1): File exists");
    cluster.run("sbcast -j 1 source missing/copy").fails_with("(n2): No such file or directory");
    cluster.run("sbcast -j 1 -w n3 source copy").fails_with("Not all nodes");
    cluster.run("sbcast -j 1 . copy").fails_with("Is a directory");
    cluster.run("sbcast source copy").fails_with("Need a job id");

    cluster.open_gate();
    cluster.until_ended(job, "COMPLETED|0:0");
    assert_eq!(cluster.ok("sacct -nP -o JobID"), "1\n1.batch\n1.0");
}

#[test]
fn bcast_runs_a_copy_on_each_node() {
    let cluster = Cluster::with_conf(TWO_NODES);
    cluster.script("program", "read line; echo ${0##*/} $1 $line");
    assert_eq!(
        cluster.sorted("echo in | srun -N2 --bcast program x"),
        "slurm_bcast_1.0_n1 x in|slurm_bcast_1.0_n2 x in"
    );
    assert_eq!(cluster.ok("srun -i none --bcast=named --compress program"), "named");

    let folder = cluster.ok("srun --bcast=tool --send-libs --bcast-exclude=none printenv LD_LIBRARY_PATH");
    assert!(folder.ends_with("/tool_libs"), "{folder}");
    assert_has(&cluster.ok("ls tool_libs"), "libc.so");
    cluster.ok("srun --bcast=bare --send-libs true && test ! -e bare_libs");
}
