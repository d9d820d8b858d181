//! Limits and access, as users meet them.

use std::path::Path;

use crate::harness::namespace::{Mount, isolated};
use crate::harness::{Cluster, TWO_NODES, assert_has, two_other_users};

#[test]
fn a_wait_for_a_limit_is_explained_and_ends_when_the_limit_is_raised() {
    let Some([alice, bob]) = two_other_users() else { return };
    let cluster = Cluster::unstarted_for_all_users();
    let policy = "AccountingStorageEnforce=limits\nPrivateData=jobs,usage\n";
    cluster.write("slurm.conf", format!("{TWO_NODES}{policy}"));
    cluster.ok("drover up --detach --emulate slurm.conf");
    cluster.run_as(&alice, "sbatch --wrap true").fails_with("Invalid account or account/partition");
    cluster.ok("sacctmgr -i add account physics GrpTRES=cpu=3");
    cluster.ok(&format!("sacctmgr -i add user {},{} account=physics", alice.name, bob.name));
    for user in [&alice, &bob] {
        cluster.run_as(user, "sbatch -n2 -o /dev/null --wrap 'sleep 600'").ok();
    }
    cluster.until("squeue -h -S i -o %a:%r", "physics:None\nphysics:AssocGrpCpuLimit");

    let why = cluster.ok("drover why 2").replace('\n', " ");
    assert_has(&why, "GrpTRES of account physics is cpu=3; usage is cpu=2, and the job would add cpu=2");
    assert_has(&why, "Job 1 counts against it.");
    let why = cluster.run_as(&bob, "drover why 2").ok().replace('\n', " ");
    assert_has(&why, "One running job counts against it.");
    assert_has(&cluster.ok("scontrol show assoc_mgr accounts=physics"), "GrpTRES=cpu=3(2),mem=N(200),");
    let seen = cluster.run_as(&bob, "scontrol show assoc_mgr flags=assoc,qos").ok();
    assert!(seen.contains(&bob.name) && !seen.contains(&alice.name), "{seen}");

    cluster.ok("sacctmgr -i modify account physics set GrpTRES=cpu=4");
    cluster.until_state(2, "RUNNING");
}

#[test]
fn sacct_lists_the_tracked_resources_and_no_steps_where_the_site_wants_none() {
    let policy =
        "Licenses=matlab:2\nAccountingStorageTRES=license/matlab\nAccountingStorageEnforce=nosteps\n";
    let cluster = Cluster::with_conf(&format!("{TWO_NODES}{policy}"));
    cluster.ok("srun -L matlab true");
    cluster.until("sacct -nP -o JobID,AllocTRES", "1|billing=1,cpu=1,license/matlab=1,mem=100M,node=1");
}

/// SEC-10
#[test]
fn a_partition_admits_exactly_its_groups_members_with_a_very_large_group_file() {
    let Some([alice, bob]) = two_other_users() else { return };
    isolated(|| {
        let cluster = Cluster::unstarted_for_all_users();
        let crowd = String::from_iter((0..200_000).map(|number| format!("member{number},")));
        let others =
            String::from_iter((0..20_000).map(|it| format!("team{it}:x:{}:member{it}\n", 100_000 + it)));
        let (known, near_miss) = (std::fs::read_to_string("/etc/group").unwrap(), format!("{}2", bob.name));
        cluster.write("group", format!("{known}{others}crowd:x:99999:{crowd}{near_miss},{}\n", alice.name));
        cluster.ok("chmod 644 group");
        let _groups = Mount::bind(&cluster.path("group"), Path::new("/etc/group"));
        let partition = "EnforcePartLimits=ALL\nPartitionName=club Nodes=n1 AllowGroups=crowd\n";
        cluster.write("slurm.conf", format!("{TWO_NODES}{partition}"));
        cluster.ok("drover up --detach --emulate slurm.conf");

        cluster.run_as(&alice, "sbatch --wait -p club -o /dev/null --wrap true").ok();
        assert_has(&cluster.run_as(&alice, "sinfo -h -o %R").ok(), "club");
        cluster.run_as(&bob, "sbatch -p club --wrap true").fails_with("User's group not permitted");
        assert!(!cluster.run_as(&bob, "sinfo -h -o %R").ok().contains("club"));
    });
}
