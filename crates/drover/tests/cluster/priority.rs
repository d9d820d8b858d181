//! `sprio`, `sshare` and `drover why` on a cluster whose priorities have weights.

use crate::harness::{AWAIT_GATE, Cluster, TWO_NODES, assert_has};

const WEIGHTS: &str = "PriorityWeightFairShare=100
PriorityWeightPartition=1000
PriorityDecayHalfLife=0
PartitionName=urgent Nodes=n[1-2] PriorityJobFactor=4 TRESBillingWeights=cpu=10
";

/// ARR-3
#[test]
fn waiting_jobs_and_arrays_are_shown_with_their_factors_and_with_those_ahead() {
    let cluster = Cluster::with_conf(&format!("{TWO_NODES}\n{WEIGHTS}"));
    let blocker = cluster.submit("-N2 --exclusive", AWAIT_GATE);
    cluster.until_state(blocker, "RUNNING");
    let array = cluster.submit("--array=1-3 --nice=7", "true");
    let urgent = cluster.submit("-p urgent", "true");
    cluster.submit("--hold", "true");
    assert_eq!(cluster.ok("sprio -h -o %i:%P:%N"), format!("{array}:250:7\n{urgent}:1000:0"));
    assert_eq!(cluster.ok("sprio -h -j 999"), "");
    assert_has(&cluster.ok(&format!("drover why {array}")), "and gains most by partition: 1000 against 250.");
    assert_has(&cluster.ok("scontrol show partition urgent"), "TRESBillingWeights=cpu=10");
}

#[test]
fn billed_usage_outlives_a_crash() {
    let cluster = Cluster::with_conf(&format!("{TWO_NODES}\n{WEIGHTS}"));
    let job = cluster.submit("-p urgent", "sleep 1");
    cluster.until_state(job, "COMPLETED");
    let seconds: u64 = cluster.ok(&format!("sacct -nXP -j {job} -o CPUTimeRAW")).parse().unwrap();
    cluster.crash();
    cluster.resume();
    assert_eq!(
        cluster.ok("sshare -nP -u nobody -A root -o Account,RawUsage"),
        format!("root|{}", seconds * 10)
    );
}
