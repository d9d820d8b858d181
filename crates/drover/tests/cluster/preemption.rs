//! Preemption and topology, from the cluster's files to a job's processes.

use crate::harness::{AWAIT_GATE, Cluster, TWO_NODES, assert_has};

fn start(more: &str) -> Cluster {
    let cluster = Cluster::unstarted_for_all_users();
    cluster.write("slurm.conf", format!("{TWO_NODES}{more}"));
    cluster.write(
        "topology.conf",
        "SwitchName=a Nodes=n1\nSwitchName=b Nodes=n2\nSwitchName=top Switches=a,b\n",
    );
    cluster.ok("drover up --detach --emulate slurm.conf");
    cluster
}

#[test]
fn a_preempted_job_is_told_why_it_ended() {
    let cluster = start(
        "PreemptType=preempt/partition_prio\nPreemptMode=CANCEL\nPartitionName=hi Nodes=n1 PriorityTier=2\n",
    );
    let victim = cluster.submit("-w n1 --exclusive", "touch begun; sleep 600");
    cluster.until("ls begun", "begun");
    let urgent = cluster.submit("-p hi", AWAIT_GATE);
    cluster.until(&format!("squeue -h -t all -j {victim},{urgent} -S i -o %T"), "PREEMPTED\nRUNNING");
    assert_has(&cluster.read(&format!("slurm-{victim}.out")), "DUE TO PREEMPTION");
    assert_has(&cluster.ok(&format!("drover why {victim}")), &format!("to make room for job {urgent}"));
}

#[test]
fn a_task_knows_its_place_in_the_tree() {
    let cluster = start("TopologyPlugin=topology/tree\n");
    assert_eq!(
        cluster.ok("srun -w n2 printenv SLURM_TOPOLOGY_ADDR SLURM_TOPOLOGY_ADDR_PATTERN"),
        "top.b.n2\nswitch.switch.node"
    );
    assert_eq!(
        cluster.ok("scontrol show topology top"),
        "SwitchName=top Level=1 LinkSpeed=1 Nodes=n[1-2] Switches=a,b"
    );
}

#[test]
fn why_tells_of_the_blocks_and_the_data_that_a_job_waits_for() {
    let cluster = Cluster::unstarted_for_all_users();
    let more = "TopologyPlugin=topology/block\nSchedulerParameters=extra_constraints\n";
    cluster.write("slurm.conf", format!("{TWO_NODES}{more}"));
    cluster.write("topology.conf", "BlockName=b Nodes=n[1-2]\nBlockSizes=2\n");
    cluster.ok("drover up --detach --emulate slurm.conf");
    cluster.submit("-w n1", "touch begun; sleep 600");
    cluster.until("ls begun", "begun");
    let why = |flags| cluster.ok(&format!("drover why {}", cluster.submit(flags, "true")));
    let alone = why("--exclusive=topo");
    assert_has(&alone, "No other job may be running in its blocks");
    assert_has(&alone, "1 of 2 in b");
    assert_has(&why("--extra=rack=a"), "Extra=FILTER");
}
