//! Results that real Slurm gave for options that are easy to get wrong.

use crate::harness::{AWAIT_GATE, Cluster, TWO_NODES, assert_has};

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
    let cluster = Cluster::with_conf(TWO_NODES);
    cluster.until(r"sinfo -hN -o '%O %e' | grep -cE '^[0-9]+\.[0-9]{2} [1-9][0-9]*$'", "2");
    cluster.ok(r"scontrol -o show node n1 | grep -E 'CPULoad=[0-9]+\.[0-9]{2} .* FreeMem=[1-9]'");
}

#[test]
fn reasons_are_listed_by_state_and_then_by_node() {
    let cluster = Cluster::with_conf(&TWO_NODES.replace("n[1-2]", "n[1-3]"));
    for change in ["n1 State=DRAIN Reason=z", "n2 State=DOWN Reason=b", "n3 State=DRAIN Reason=a"] {
        cluster.ok(&format!("scontrol update NodeName={change}"));
    }
    assert_eq!(cluster.ok("sinfo -Rh -o '%E %N'"), "z n1\na n3\nb n2");
}

#[test]
fn exact_cpu_counts_keep_nodes_of_different_sizes_apart() {
    let cluster = Cluster::with_conf(&format!("NodeName=big CPUs=8 RealMemory=4000\n{TWO_NODES}"));
    assert_eq!(cluster.ok("sinfo -he -o '%N %C' | sort"), "big 0/8/0/8\nn[1-2] 0/8/0/8");
}

#[test]
fn a_job_that_is_sent_sigstop_shows_as_stopped_until_sigcont() {
    let cluster = Cluster::with_conf(TWO_NODES);
    let job = cluster.submit("", AWAIT_GATE);
    cluster.until_state(job, "RUNNING");
    assert_eq!(
        cluster.ok("scancel -b -s STOP 1; squeue -h -o %t; squeue -ht R; sacct -nXP -o State"),
        "ST\nRUNNING"
    );
    assert_eq!(cluster.ok("scancel -f -s CONT 1; squeue -h -o %t"), "R");
}

#[test]
fn what_templates_and_old_editors_write_is_accepted() {
    let cluster = Cluster::with_conf(TWO_NODES);
    cluster.write("job", b"#!/bin/sh\n#SBATCH -H -J caf\xe9 --reservation=\n");
    cluster.ok("sbatch job && sbatch -d 'afterok: 1' --wrap true && scontrol update JobId=1 Priority=5");
    assert_eq!(cluster.ok("squeue -h -S i -o '%j %r'"), "caf\u{fffd} JobHeldUser\nwrap Dependency");
}

#[test]
fn fields_and_states_can_be_listed() {
    let cluster = Cluster::with_conf(TWO_NODES);
    for (line, entry) in [
        ("squeue --helpformat", "%j    "),
        ("squeue --helpFormat", "ArrayTaskID"),
        ("squeue --helpstate", "\nspecial_exit\n"),
        ("sinfo --helpformat", "%P    "),
        ("sinfo --helpFormat", "GresUsed"),
        ("sinfo --helpstate", "\nidle\n"),
        ("sacct --helpstate", "NODE_FAIL"),
        ("sacct --helpreason", "Dependency"),
    ] {
        assert_has(&cluster.ok(line).to_lowercase(), &entry.to_lowercase());
    }
}
