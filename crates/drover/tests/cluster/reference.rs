//! Results that `scripts/differential.py` got from Slurm for options that are easy to combine wrongly.

use crate::harness::Cluster;

#[test]
fn combined_options_give_what_slurm_gives() {
    let cluster = Cluster::with_conf(
        "ClusterName=test\nDefMemPerCPU=100\nGresTypes=gpu\nNodeName=n1 CPUs=4 RealMemory=4000 Gres=gpu:2\n\
         PartitionName=main Nodes=ALL Default=YES DefaultTime=60\n",
    );
    for (options, expected) in [
        ("--exclusive", "4"),
        ("--exclusive -n1", "1"),
        ("--exclusive -c2", "4 4"),
        ("--exclusive -c2 --gpus=1", "4 4"),
        ("--gpus-per-task=1 --ntasks-per-node=2", "2 2"),
    ] {
        assert_eq!(
            cluster.ok(&format!("srun {options} printenv SLURM_CPUS_ON_NODE | xargs")),
            expected,
            "{options}"
        );
    }
    cluster.run("sbatch --time-min=61 --wrap true").fails_with("Invalid time-min specification");
}

#[test]
fn nodes_that_are_up_show_their_load_and_free_memory() {
    let cluster = Cluster::with_conf(crate::harness::TWO_NODES);
    cluster.until(r"sinfo -hN -o '%O %e' | grep -cE '^[0-9]+\.[0-9]{2} [1-9][0-9]*$'", "2");
    cluster.ok(r"scontrol -o show node n1 | grep -E 'CPULoad=[0-9]+\.[0-9]{2} .* FreeMem=[1-9]'");
}

#[test]
fn reasons_are_listed_by_state_and_then_by_node() {
    let cluster = Cluster::with_conf(&crate::harness::TWO_NODES.replace("n[1-2]", "n[1-3]"));
    for change in ["n1 State=DRAIN Reason=z", "n2 State=DOWN Reason=b", "n3 State=DRAIN Reason=a"] {
        cluster.ok(&format!("scontrol update NodeName={change}"));
    }
    assert_eq!(cluster.ok("sinfo -Rh -o '%E %N'"), "z n1\na n3\nb n2");
}
