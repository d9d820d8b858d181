//! `sacctmgr` against a controller, and the rights that the tree gives.

use crate::harness::{Cluster, TWO_NODES, assert_has, two_other_users};

const LAB: &str = "name: test
cloud: { local: { machines: { small: { cpus: 1, memory: 1GiB } } } }
pools: { cpu: { machines: [small], max: 1 } }
accounting:
  accounts:
    physics: { shares: 5, users: [ann] }
";

#[test]
fn a_change_needs_a_yes_and_plan_shows_where_it_departs_from_the_file() {
    let cluster = Cluster::unstarted();
    cluster.write("lab.yaml", LAB);
    cluster.ok("drover up --detach lab.yaml");
    let shares = || cluster.ok("sacctmgr -nP show assoc account=physics user= format=share");
    assert_has(&cluster.ok("sacctmgr modify account physics set share=7 </dev/null"), "Changes Discarded");
    assert_eq!(shares(), "5");
    cluster.ok("printf 'modify account physics set share=7\\ny\\nquit\\n' | sacctmgr");
    assert_eq!(shares(), "7");
    assert_has(&cluster.ok("drover plan lab.yaml"), "~ change account physics\n    shares: 7 -> 5\n");
    cluster.ok("drover apply --yes lab.yaml");
    assert_eq!(shares(), "5");
}

#[test]
fn each_admin_level_has_its_rights_and_none_becomes_root() {
    let Some([alice, bob]) = two_other_users() else { return };
    let cluster = Cluster::unstarted_for_all_users();
    cluster.write("slurm.conf", TWO_NODES);
    cluster.ok("drover up --detach --emulate slurm.conf");
    cluster.ok(&format!(
        "sacctmgr -i add account lab; sacctmgr -i add user {},{} account=lab",
        alice.name, bob.name
    ));
    let job = cluster.run_as(&alice, "sbatch --parsable --hold --wrap true").ok();
    let lines = [
        &*format!("scontrol update job {job} comment=seen"),
        &format!("scontrol update job {job} nice=-5"),
        "scontrol update NodeName=n1 State=DRAIN Reason=x",
        &format!("scontrol update job {job} stdout=/tmp/elsewhere"),
        "sbatch --uid=root --wrap true",
        "drover apply --yes slurm.conf",
        "drover down",
    ];
    for (grant, allowed) in [
        ("modify user NAME set adminlevel=none", 0),
        ("add coordinator account=lab names=NAME", 1),
        ("modify user NAME set adminlevel=operator", 2),
        ("modify user NAME set adminlevel=admin", 3),
    ] {
        cluster.ok(&format!("sacctmgr -i {}", grant.replace("NAME", &bob.name)));
        // With a file that differs, `apply` has something to ask for.
        cluster.write("slurm.conf", format!("{TWO_NODES}\nKillWait=7\n"));
        for (position, line) in lines.iter().enumerate() {
            assert_eq!(cluster.run_as(&bob, line).code == 0, position < allowed, "{grant}: {line}");
        }
    }
}
