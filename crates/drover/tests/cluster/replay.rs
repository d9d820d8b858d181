//! `drover replay`.

use crate::harness::{Cluster, TWO_NODES, assert_has};

#[test]
fn a_clusters_own_history_is_replayed_by_the_command_that_the_help_gives() {
    let cluster = Cluster::with_conf(TWO_NODES);
    cluster.ok("sbatch -W -a 1-3 --wrap 'srun true' && sbatch -W -N2 --wrap true");
    let record = cluster
        .ok("drover replay --help | tail -1")
        .replace("START", "now-1hour")
        .replace("END", "now+1hour");
    let fates = cluster
        .ok(&format!("{record} | drover replay - slurm.conf --jobs | cut -d'|' -f13 | uniq -c | xargs"));
    assert_eq!(fates, "1 Fate 4 completed");
}

#[test]
fn two_files_are_compared_with_no_cluster_and_no_credentials() {
    let cluster = Cluster::unstarted();
    cluster.write(
        "jobs.swf",
        ["1 0 7 3540 4", "2 0 9 3540 4", "3 0 0 60 64"]
            .map(|job| format!("{job}{}\n", " -1".repeat(13)))
            .concat(),
    );
    for (file, most) in [("one.yaml", 1), ("two.yaml", 2)] {
        let pool = format!("p: {{ machines: [m6i.xlarge], max: {most}, idle_timeout: 0 }}");
        cluster.write(
            file,
            format!("name: lab\ncloud: {{ aws: {{ region: us-east-1 }} }}\npools: {{ {pool} }}\n"),
        );
    }
    let replay = "drover replay jobs.swf one.yaml two.yaml";
    cluster.run(replay).fails_with("one.yaml: a real cluster would find out the size of m6i.xlarge");
    let replay = format!("{replay} --machine m6i.xlarge:cpus=4,memory=15GiB,price=6");
    let report = cluster.ok(&format!("{replay} | tr -s ' '"));
    for line in [
        "longest wait 9 s 1 h 1 min\n",
        "total cost $11.90 $12.00\n",
        "1 refused: Requested node configuration",
    ] {
        assert_has(&report, line);
    }
    assert_has(&cluster.ok(&format!("{replay} -P")), "two.yaml|cluster||total_cost|12.000000\n");
    cluster.run(&format!("{replay} --partition typo")).fails_with("--partition names typo");
}
