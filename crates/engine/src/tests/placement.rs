//! Which nodes, CPUs and devices a job gets.

use super::rig::*;

#[test]
fn tasks_are_laid_out_as_slurm_lays_them_out() {
    for (flags, layout) in [
        ("-n6", "n1:4 n2:2"),
        ("-n5 -N3", "n1:3 n2:1 n3:1"),
        ("-n7 -N3", "n1:4 n2:2 n3:1"),
        ("-N2", "n1:1 n2:1"),
        ("-N2 --ntasks-per-node=3", "n1:3 n2:3"),
        ("-n5 --ntasks-per-node=2", "n1:2 n2:2 n3:1"),
        ("-n5 -N2 --ntasks-per-node=4", "n1:3 n2:2"),
        ("-n3 -c2", "n1:2 n2:1"),
        ("-n3 --mem-per-cpu=4000", "n1:2 n2:1"),
        ("-n6 --exclusive", "n1:3 n2:3"),
        ("-n4 --spread-job", "n1:2 n2:1 n3:1"),
        ("-N1-3", "n1:1 n2:1 n3:1"),
        ("-N2-3 -n2", "n1:1 n2:1"),
        ("-N1-3 --use-min-nodes", "n1:1"),
        ("-n9 -N2 -O", "n1:5 n2:4"),
        ("-n2 -w n[2-3]", "n2:1 n3:1"),
        ("-n6 -N2 -m cyclic", "n1:4 n2:2"),
        ("-n8 -N3 -m plane=2", "n1:4 n2:3 n3:1"),
    ] {
        let mut rig = Rig::new(site(""));
        rig.sbatch(flags);
        assert_eq!(rig.layout("1"), layout, "{flags}");
    }
}

#[test]
fn jobs_share_a_node_until_its_cores_or_memory_run_out() {
    let mut rig = Rig::new(site(""));
    rig.sbatch("-c3; -c1; --mem=6000; --mem=3000; --mem=2000; --mem=6000");
    let layouts = ["1", "2", "3", "4", "5", "6"].map(|job| rig.layout(job));
    assert_eq!(layouts, ["n1:1", "n1:1", "n2:1", "n3:1", "n2:1", ""]);
    assert_eq!(rig.wait("6"), Wait::Resources);
    rig.exit("4", 0);
    assert_eq!(rig.layout("6"), "n3:1");
}

#[test]
fn gpus_and_licences_have_one_holder_each() {
    let mut rig = Rig::new(site(""));
    rig.sbatch("-pgpu --gres=gpu:1; -pgpu --gres=gpu:a100:1; -pgpu --gres=gpu:1; -Lmatlab:2; -Lmatlab");
    assert_eq!((rig.states(), rig.wait("5")), ("R R PD R PD".into(), Wait::Licenses("matlab".into())));
    rig.exit("2", 0);
    rig.act("4", JobAction::Cancel);
    assert_eq!(rig.states(), "R CD R CA R");
    assert_eq!(rig.job("3").run().unwrap().shares[0].gres[0].devices.to_string(), "1");
}

#[test]
fn a_node_held_for_one_user_takes_no_other() {
    let mut rig = Rig::new(site(""));
    rig.sbatch("--exclusive=user; -n1");
    let submission = rig.submission("-n1");
    rig.submit(BOB, submission, Some("true")).unwrap();
    assert_eq!(["1", "2", "3"].map(|job| rig.layout(job)), ["n1:1", "n1:1", "n2:1"]);
}

/// SCH-1
#[test]
fn excluded_nodes_stay_excluded_beside_a_node_list() {
    let mut rig = Rig::new(site(""));
    rig.sbatch("-N2 -w n3 -x n1");
    assert_eq!(rig.layout("1"), "n2:1 n3:1");
}

/// SCH-2
#[test]
fn a_job_shares_by_the_rules_of_the_partition_where_it_starts() {
    let mut rig = Rig::new(site("PartitionName=whole Nodes=g1 OverSubscribe=EXCLUSIVE"));
    rig.sbatch("-p whole,batch; -p whole,batch");
    let held = |job| rig.job(job).run().map(|run| (run.partition.to_string(), run.cpus()));
    assert_eq!([held("1"), held("2")], [Some(("whole".into(), 8)), Some(("batch".into(), 1))]);
}

/// SCH-3
#[test]
fn partitions_that_overlap_divide_a_nodes_cores() {
    let mut rig = Rig::new(site("PartitionName=other Nodes=n1"));
    rig.sbatch("-w n1 -c2; -p other -c2; -p other");
    assert_eq!(rig.states(), "R R PD");
    assert_eq!(["1", "2"].map(|job| rig.job(job).run().unwrap().shares[0].cpus.to_string()), ["0-1", "2-3"]);
}

const FEATURES: &str = "NodeName=f1 CPUs=4 RealMemory=8000 Features=intel,ib
NodeName=f2 CPUs=4 RealMemory=8000 Features=intel,ssd
NodeName=f3 CPUs=4 RealMemory=8000 Features=amd,ib
PartitionName=f Nodes=f[1-3]";

#[test]
fn a_constraint_may_speak_of_the_nodes_as_a_set() {
    for (flags, layout) in [
        ("-C [amd|intel] -N2", Some("f1:1 f2:1")),
        ("-C [amd|ssd] -N2", None),
        ("-C ib&[ssd|amd]", Some("f3:1")),
        ("-C ib*2", Some("f1:1 f3:1")),
        ("-C amd*1 -N2", Some("f1:1 f3:1")),
        ("-C [ssd*1&amd*1]", Some("f2:1 f3:1")),
        ("-C [ssd*1&amd*1] -N3", None),
        ("-C [(intel&ib)*1&ib*1]", Some("f1:1 f3:1")),
        ("-C intel --prefer=amd", Some("f3:1")),
        ("-C intel --prefer=amd -N2", Some("f1:1 f2:1")),
    ] {
        let mut rig = Rig::new(site(FEATURES));
        let found = rig.try_sbatch(&format!("-p f {flags}")).ok().map(|_| rig.layout("1"));
        assert_eq!(found.as_deref(), layout, "{flags}");
    }
}

#[test]
fn the_script_runs_on_a_node_with_the_batch_features_if_the_job_has_one() {
    for (nodes, head) in [(3, "f3"), (1, "f1")] {
        let mut rig = Rig::new(site(FEATURES));
        rig.sbatch(&format!("-p f -N{nodes} -C intel|amd --batch=amd"));
        assert_eq!(rig.job("1").run().unwrap().head().unwrap().node.as_str(), head);
    }
}

#[test]
fn a_step_lays_out_its_ranks_as_its_distribution_says() {
    for (flags, expected) in [
        ("-n6", "n1:0-1 n2:2-3 n3:4-5"),
        ("-n6 -m block,Pack", "n1:0-3 n2:4-5"),
        ("-n6 -N3 -m *,Pack", "n1:0-3 n2:4 n3:5"),
        ("-n7 -m plane=2", "n1:0-1,6 n2:2-3 n3:4-5"),
        ("-m arbitrary -w n3,n1,n3", "n1:1 n3:0,2"),
    ] {
        let mut rig = Rig::new(site(""));
        rig.sbatch("-n12");
        let step = rig.srun(1, flags).unwrap();
        let ranks: Vec<_> =
            step.shares.iter().map(|share| format!("{}:{}", share.node, share.ranks)).collect();
        assert_eq!(ranks.join(" "), expected, "{flags}");
    }
}

/// SCH-6
#[test]
fn an_arbitrary_layout_must_agree_with_the_node_count() {
    let mut rig = Rig::new(site(""));
    let mut submission = rig.submission("-m arbitrary -w n2,n1,n2");
    submission.request.resources.nodes = Some(NodeCount::exactly(3));
    assert_eq!(rig.submit(ANN, submission, Some("true")), Err(Refusal::BadNodeCount));
    rig.sbatch("-m arbitrary -w n2,n1,n2");
    assert_eq!(rig.layout("1"), "n1:1 n2:2");
}

#[test]
fn a_node_held_for_one_label_takes_no_other() {
    let mut rig = Rig::new(site(""));
    rig.sbatch("--mcs-label=a --exclusive=mcs; --mcs-label=a; -n1; --mcs-label=b --exclusive=mcs");
    assert_eq!(["1", "2", "3", "4"].map(|job| rig.layout(job)), ["n1:1", "n1:1", "n2:1", "n3:1"]);
}
