//! Partitions and nodes that `scontrol` changes, and nodes that reboot for a job.

use drover_slurm::display::node_list;

use super::rig::*;
use crate::Command;

impl Rig {
    fn partition(&self, name: &str) -> Option<Partition> {
        self.engine.snapshot().config().partition(&name.into()).cloned()
    }

    fn members(&self, partition: &str) -> String {
        node_list(&self.partition(partition).expect(partition).nodes)
    }

    fn read_again(&mut self, config: ClusterConfig) {
        let setup = self.engine.snapshot().setup().with_config(config);
        self.command(ROOT, Command::ApplyFile(setup)).unwrap();
    }
}

/// NOD-8
#[test]
fn a_partition_gains_and_loses_nodes() {
    let mut rig =
        Rig::new(site("NodeName=x[0001-0002]-int CPUs=1 RealMemory=1000\nNodeSet=quick Feature=fast"));
    rig.scontrol("create PartitionName=p Nodes=x[0001-0002]-int");
    for (change, expected) in [
        ("Nodes-=x0001-int", "x0002-int"),
        ("Nodes=+n1,-x0002-int", "n1"),
        ("Nodes+=n[2-3]", "n[1-3]"),
        ("Nodes=", ""),
        ("Nodes=quick", "n[1-3]"),
    ] {
        rig.scontrol(&format!("update PartitionName=p {change}"));
        assert_eq!(rig.members("p"), expected, "{change}");
    }
}

#[test]
fn waiting_jobs_follow_a_change_to_their_partition() {
    let mut rig = Rig::new(site(""));
    rig.scontrol("create PartitionName=p Nodes=n1 State=DOWN MaxTime=10 Default=YES");
    rig.sbatch("-t20");
    rig.scontrol("update PartitionName=p State=UP");
    assert_eq!(rig.reason_shown("1"), "PartitionTimeLimit");
    rig.restart();
    rig.scontrol("update PartitionName=p MaxTime=20");
    assert_eq!((rig.states(), rig.partition("batch").unwrap().is_default), ("R".into(), false));
    rig.refuses("delete PartitionName=p", "Partition is in use");
    rig.exit("1", 0);
    rig.scontrol("delete PartitionName=p");
    assert_eq!(rig.partition("p"), None);
}

/// NOD-5
#[test]
fn a_change_that_fails_changes_nothing() {
    let mut rig = Rig::new(site("MaxNodeCount=5"));
    for (line, words) in [
        ("create PartitionName=p Nodes=n1,zz", "Invalid node name specified"),
        ("create PartitionName=batch", "there is already a partition batch"),
        ("update PartitionName=batch MaxTime=5 State=zz", "Acceptable State values"),
        ("update PartitionName=batch MaxTime=5 Nodes+=zz", "there is no node zz"),
        ("update PartitionName=zz MaxTime=5", "Invalid partition name specified"),
        ("update NodeName=n1,zz Weight=5", "Invalid node name specified"),
        ("update NodeName=n1 Weight=5 ActiveFeatures=zz", "Active features not subset"),
        ("update NodeName=g1 Weight=5 Gres=gpu:a100:1", "can only all be withdrawn"),
        ("create NodeName=d1 CPUs=2", "Only State=FUTURE and State=CLOUD"),
        ("create NodeName=d1,n1 State=FUTURE", "there is already a node n1"),
        ("create NodeName=d[1-2] State=FUTURE", "node table is full"),
        ("delete NodeName=n1", "the cluster file has n1"),
    ] {
        rig.refuses(line, words);
    }
}

#[test]
fn a_created_node_outlasts_the_file_and_serves_once_it_joins() {
    let config = || site("MaxNodeCount=5\nPartitionName=all Nodes=ALL");
    let mut rig = Rig::new(config());
    rig.scontrol("create NodeName=d1 CPUs=2 RealMemory=1000 State=FUTURE");
    rig.read_again(config());
    rig.sbatch("-p all -w d1");
    rig.sleep(2 * NODE_TIMEOUT);
    assert_eq!((rig.sinfo("d1"), rig.states()), ("futr".into(), "PD".into()));
    rig.switch_on("d1");
    assert_eq!(rig.states(), "R");
    rig.refuses("delete NodeName=d1", "job 1 is using it");
    rig.exit("1", 0);
    rig.scontrol("delete NodeName=d1");
    assert_eq!((rig.sinfo("d1"), rig.members("all")), (String::new(), "n[1-3],g1".into()));
}

#[test]
fn what_is_set_on_a_node_holds_until_the_file_is_read_again() {
    let mut rig = Rig::new(site(""));
    rig.scontrol("update NodeName=n1 Weight=9 AvailableFeatures=fast,a,b ActiveFeatures=a");
    rig.scontrol("update NodeName=g1 Gres=gpu:0");
    rig.scontrol("create PartitionName=p Nodes=n1");
    rig.restart();
    rig.sbatch("; -C a");
    assert_eq!([rig.layout("1"), rig.layout("2")], ["n2:1", "n1:1"]);
    assert_eq!(rig.node("n1").available_features(), ["a", "fast", "b"]);
    assert!(rig.try_sbatch("-p gpu -G1").is_err());

    rig.read_again(site(""));
    assert_eq!((rig.node("n1").weight, rig.node("n1").available_features()), (1, vec!["fast".into()]));
    assert_eq!((rig.try_sbatch("-p gpu -G1"), rig.partition("p")), (Ok(3), None));
}

/// NOD-6
#[test]
fn a_job_that_asks_for_a_reboot_starts_once_its_nodes_are_back() {
    let mut rig = Rig::new(site("RebootProgram=/b"));
    assert_eq!(rig.try_sbatch("--reboot"), Err(Refusal::RebootDenied));
    rig.sbatch("-w n1");
    rig.sbatch_as(ROOT, "--reboot -w n[1-2]").unwrap();
    assert_eq!((rig.states(), rig.calls.len()), ("R PD".into(), 0));
    rig.exit("1", 0);
    assert_eq!(
        (rig.calls.join("; "), rig.sinfo("n[1-2]")),
        ("n1 reboots; n2 reboots".into(), "alloc# alloc#".into())
    );
    rig.reboot("n1");
    rig.restart();
    assert_eq!(rig.states(), "CD CF");
    rig.reboot("n2");
    assert_eq!((rig.states(), rig.sinfo("n[1-2]")), ("CD R".into(), "alloc alloc".into()));
}

#[test]
fn a_job_goes_elsewhere_if_its_node_does_not_come_back() {
    let mut rig = Rig::new(site("RebootProgram=/b\nResumeTimeout=10"));
    rig.sbatch_as(ROOT, "--reboot").unwrap();
    rig.sleep(11);
    assert_eq!((rig.layout("1"), rig.node("n1").down.is_some()), ("n2:1".into(), true));
}

/// NOD-6
#[test]
fn a_node_in_maintenance_reboots_on_request() {
    let mut rig = Rig::new(site("RebootProgram=/b"));
    rig.scontrol("create reservation StartTime=now Duration=10 Users=user0 Nodes=n1 Flags=MAINT");
    rig.scontrol("reboot n1");
    assert_eq!(rig.calls, ["n1 reboots"]);
    rig.reboot("n1");
    assert_eq!(rig.sinfo("n1"), "maint");
}
