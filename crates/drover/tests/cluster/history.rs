//! What `sacct` tells of jobs, and how it fails.

use crate::harness::{Cluster, TWO_NODES, assert_has};

/// ACC-2
#[test]
fn units_rescale_only_sizes_and_every_error_exits_1() {
    let cluster = Cluster::with_conf(TWO_NODES);
    cluster.ok("sbatch --wait -c2 --mem=1536M --wrap true");
    for (units, size) in [("K", "1572864K"), ("M", "1536M"), ("G", "1.50G")] {
        assert_eq!(
            cluster.ok(&format!("sacct -nXP -j 1 --units={units} -o ReqMem,AllocTRES,AllocCPUS")),
            format!("{size}|billing=2,cpu=2,mem={size},node=1|2")
        );
    }
    for options in ["--bogus", "-j x", "-o bogus", "--units=Q", "-S never", "-s bogus", "-u no-one", "-B"] {
        assert_eq!(cluster.run(&format!("sacct {options}")).code, 1, "{options}");
    }
    assert_eq!(cluster.run("sacct > /dev/full").code, 1);
    assert_eq!(cluster.run("DROVER_DIR=$PWD/nowhere sacct").code, 1);
}

/// ACC-3. No id is given out twice, even when the first id is set back and the old jobs have left memory.
#[test]
fn an_id_names_one_job_for_ever() {
    let conf = |first| format!("{TWO_NODES}MinJobAge=2\nFirstJobId={first}\n");
    let cluster = Cluster::with_conf(&conf(7));
    cluster.ok("sbatch --wait -J old -a 0-1 --wrap true && sbatch --wait -J old : -J old --wrap true");
    cluster.until("squeue -h -t all | wc -l", "0");
    cluster.ok("drover down");
    cluster.write("slurm.conf", conf(9));
    cluster.ok("drover up --detach --emulate slurm.conf");

    assert_eq!(cluster.ok("sbatch --wait --parsable -J new --wrap true"), "11");
    for (id, expected) in [(7, "7_0|old 7_1|old"), (9, "9+0|old 9+1|old"), (10, "9+1|old"), (11, "11|new")] {
        assert_eq!(cluster.ok(&format!("sacct -nXP -j {id} -o JobID,JobName | xargs")), expected);
    }
}

#[test]
fn a_jobs_name_matches_in_any_case_and_its_variables_can_be_read_back() {
    let cluster = Cluster::with_conf(TWO_NODES);
    let job = cluster.submit("--hold -J Train --export=ALL,RATE=0.5", "true");
    assert_eq!(cluster.ok(&format!("sacct -nXP -j {job} --name=tRAIN -o JobName")), "Train");
    assert_has(&cluster.ok(&format!("sacct -j {job} --env-vars")), "\nRATE=0.5");
}
