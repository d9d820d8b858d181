//! Usage reports, and the purge and return of the history that they come from.

use crate::harness::{Cluster, TWO_NODES, assert_has, with_clock};

/// A cluster that, two days ago, ran a job of three CPUs and had a node drained. It is stopped.
fn with_a_past() -> Cluster {
    let cluster = Cluster::unstarted();
    cluster.write("slurm.conf", TWO_NODES);
    cluster.ok(&format!("{} drover up --detach --emulate slurm.conf", with_clock("-2d")));
    cluster.ok(r#"sbatch --wait -n3 -A Optics -J "o'brien" --wrap 'srun -n1 sleep 1'"#);
    cluster.ok(r#"scontrol update NodeName=n2 State=DRAIN Reason="it's hot"; scontrol update NodeName=n2 State=RESUME"#);
    cluster.ok("drover down");
    cluster
}

const JOBS: &str = "sacct -nP -S now-3days -o ALL";
const EVENTS: &str = "sacctmgr -nP show events node all_time format=NodeName,State,Reason";
const USAGE: &str =
    "sreport -nP -t seconds cluster AccountUtilizationByUser start=now-3days format=Account,Used";

/// ACC-7
#[test]
fn a_dump_keeps_the_usage_and_its_archives_bring_the_records_back() {
    let cluster = with_a_past();
    cluster.ok("drover up --detach --emulate slurm.conf");
    let before = [JOBS, EVENTS, USAGE].map(|line| cluster.ok(line));
    let used = cluster.ok("sacct -nXP -j 1 -o CPUTimeRAW");
    assert_eq!(
        before[1..],
        ["n2|DRAIN|it's hot".to_owned(), format!("root|{used}\noptics|{used}\noptics|{used}")]
    );

    cluster.ok("mkdir old; sacctmgr -i archive dump Directory=old Jobs Events PurgeJobAfter=1hours PurgeEventAfter=1hours");
    assert_eq!([JOBS, EVENTS, USAGE].map(|line| cluster.ok(line)), ["", "", &before[2]]);
    cluster.ok("for file in old/*; do sacctmgr -i archive load $file || exit; done");
    assert_eq!([JOBS, EVENTS, USAGE].map(|line| cluster.ok(line)), before);
    cluster.run("sacctmgr -i archive load old/*job*").fails_with("in the history already");
}

#[test]
fn the_controller_purges_what_its_settings_say_and_goes_on_with_new_ids() {
    let cluster = with_a_past();
    cluster.write("slurm.conf", format!("{TWO_NODES}PurgeJobAfter=12hours\nArchiveJobs=yes\n"));
    cluster.ok("drover up --detach --emulate slurm.conf");
    cluster.until(JOBS, "");
    assert_has(&cluster.ok("ls $DROVER_DIR/archive"), "test_job_table_archive_");
    cluster.crash();
    cluster.resume();
    assert_eq!(cluster.submit("", "true"), 2);
}
