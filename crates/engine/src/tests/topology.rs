//! Placement by the network between the nodes, and by the nodes' own data.

use super::rig::*;

/// Partition `net` has twelve nodes of one CPU, in leaves or blocks of three or of four.
fn wired(kind: FabricKind, more: &str) -> Rig {
    let mut config =
        site(&format!("NodeName=x[1-12] CPUs=1 RealMemory=1000\nPartitionName=net Nodes=x[1-12]\n{more}"));
    let names = Vec::from_iter((1..=12).map(|number| NodeName::from(format!("x{number}"))));
    let leaf = |(nodes, at): (&[NodeName], u32)| Switch {
        name: format!("s{at}"),
        nodes: nodes.into(),
        ..Switch::default()
    };
    let fabric = &mut config.settings.fabric;
    fabric.kind = Some(kind);
    fabric.switches = names.chunks(if kind == FabricKind::Tree { 4 } else { 3 }).zip(1..).map(leaf).collect();
    if kind == FabricKind::Tree {
        let children = fabric.switches.iter().map(|leaf| leaf.name.clone()).collect();
        fabric.switches.push(Switch { name: "top".into(), children, ..Switch::default() });
    }
    config.partitions.iter_mut().for_each(|it| it.is_default = it.name.as_str() == "net");
    Rig::new(config)
}

fn nodes(rig: &Rig, job: &str) -> String {
    hostlist::compress(&rig.job(job).run().expect("it waits").node_names())
}

#[test]
fn a_job_gets_the_fullest_leaf_that_holds_it_and_else_the_fewest() {
    let mut rig = wired(FabricKind::Tree, "");
    rig.sbatch("-w x[1,5,6]; -N2; -N4; -N3");
    assert_eq!(["2", "3", "4"].map(|job| nodes(&rig, job)), ["x[7-8]", "x[9-12]", "x[2-4]"]);
    assert_eq!(rig.job("2").run().unwrap().routes.as_ref().unwrap().above[&NodeName::from("x7")], "top.s2.");
}

#[test]
fn a_job_holds_out_for_few_switches_as_long_as_it_and_the_site_allow() {
    for (flag, seconds) in [("1@1", 60), ("1@30", 100), ("1", 100)] {
        let mut rig = wired(FabricKind::Tree, "SchedulerParameters=max_switch_wait=100");
        rig.sbatch(&format!("-w x[1,5,9]; -N4 --switches={flag}"));
        rig.sleep(seconds - 1);
        rig.restart();
        assert_eq!(rig.wait("2"), Wait::Switches(1), "{flag}");
        rig.sleep(1);
        assert_eq!(rig.states(), "R R");
    }
}

#[test]
fn a_job_waits_for_as_few_blocks_as_hold_it_unless_it_comes_in_segments() {
    let mut rig = wired(FabricKind::Blocks, "");
    rig.sbatch("-t10 -w x1; -t10 -w x4; -t10 -w x7; -t10 -w x10; -N3; -t5 -N4 --segment=2");
    assert_eq!((rig.states(), nodes(&rig, "6")), ("R R R R PD R".into(), "x[2-3,5-6]".into()));
    assert_eq!(rig.try_sbatch("-N4 --segment=3"), Err(Refusal::BadSegment { most: 3 }));
}

#[test]
fn a_job_can_have_its_block_to_itself() {
    let mut rig = wired(FabricKind::Blocks, "");
    rig.sbatch("-N1; --exclusive=topo; -N3; -N3; -N2; -N1");
    assert_eq!((nodes(&rig, "2"), rig.states()), ("x4".into(), "R R R R R PD".into()));
}

#[test]
fn a_suspended_victim_does_not_resume_in_a_block_that_another_has_to_itself() {
    let more = "PreemptType=preempt/partition_prio\nPreemptMode=SUSPEND,GANG
PartitionName=hi Nodes=x[1-3] PriorityTier=2";
    let mut rig = wired(FabricKind::Blocks, more);
    rig.sbatch("-w x2; -p hi -w x1 --exclusive=topo");
    assert_eq!(rig.states(), "Suspended R");
    rig.exit("2", 0);
    assert_eq!(rig.states(), "R CD");
}

/// SCH-5 and SEC-6
#[test]
fn a_job_waits_until_some_nodes_data_meets_its_filter() {
    let mut rig = Rig::new(site("SchedulerParameters=extra_constraints"));
    rig.sbatch("--extra=disks>4; -n1");
    assert_eq!((rig.states(), rig.wait("1")), ("PD R".into(), Wait::Extra { met_by: 0, of: 3 }));
    assert!(matches!(rig.try_sbatch("--extra=disks>"), Err(Refusal::BadExtra(_))));
    assert!(matches!(rig.act_on_node("n2", NodeAction::Extra("{".into())), Err(Refusal::BadExtra(_))));
    rig.act_on_node("n2", NodeAction::Extra(r#"{"disks": 8}"#.into())).unwrap();
    rig.restart();
    rig.sbatch("--extra=disks=8");
    assert_eq!([nodes(&rig, "1"), nodes(&rig, "3")], ["n2", "n2"]);
}

#[test]
fn extra_is_only_a_text_unless_the_site_says_otherwise() {
    let mut rig = Rig::new(site(""));
    rig.sbatch("--extra=disks>");
    assert_eq!(rig.states(), "R");
}
