//! What `PrivateData` hides, and from whom.

use crate::harness::{AWAIT_GATE, Cluster, TWO_NODES, two_other_users};

fn cluster(private: &str) -> Cluster {
    let cluster = Cluster::unstarted_for_all_users();
    cluster.write("slurm.conf", format!("{TWO_NODES}PrivateData={private}\n"));
    cluster.ok("drover up --detach --emulate slurm.conf");
    cluster
}

/// SEC-8
#[test]
fn private_jobs_are_seen_by_their_owner_their_coordinator_and_operators() {
    let Some([alice, bob]) = two_other_users() else { return };
    let cluster = cluster("jobs");
    cluster.ok(&format!(
        "sacctmgr -i add account optics; sacctmgr -i add user {},{} account=optics",
        alice.name, bob.name
    ));
    cluster.run_as(&alice, &format!("sbatch -A optics -o /dev/null --wrap '{AWAIT_GATE}'")).ok();
    cluster.until_state(1, "RUNNING");
    cluster.run_as(&bob, "sbatch --hold --wrap true").ok();
    cluster.ok("sbatch -A root --hold --wrap true");
    let seen = |user| {
        let ids = ["squeue -h -S i -o %i | xargs", "sacct -anXP -j 1,2,3 -o JobID | xargs"];
        let [queued, recorded] = ids.map(|line| cluster.run_as(user, line).ok());
        assert_eq!(queued, recorded);
        queued
    };
    assert_eq!([seen(&alice), seen(&bob)], ["1", "2"]);
    for line in ["scontrol show job 1", "squeue -j 1", "sattach 1.0", "scontrol wait_job 1", "drover why 1"] {
        let output = cluster.run_as(&bob, line);
        assert!(output.code != 0 && !output.stdout.contains(&alice.name), "{line}");
    }
    assert!(!cluster.run_as(&bob, "sstat -n -j 1.batch -o JobID").stdout.contains("1.batch"));
    assert!(cluster.run_as(&bob, "drover why n1").ok().contains("Its jobs: other users'."));

    cluster.ok(&format!("sacctmgr -i add coordinator account=optics names={}", bob.name));
    assert_eq!(seen(&bob), "1 2");
    cluster.ok(&format!("sacctmgr -i modify user {} set AdminLevel=Operator", alice.name));
    assert_eq!(seen(&alice), "1 2 3");
}

/// SEC-8
#[test]
fn private_accounts_users_and_usage_leave_a_user_only_their_own() {
    let Some([alice, bob]) = two_other_users() else { return };
    let cluster = cluster("accounts,users,usage");
    cluster.ok(&format!(
        "sacctmgr -i add account optics; sacctmgr -i add user {},{} account=optics",
        alice.name, bob.name
    ));
    for user in [&alice, &bob] {
        cluster.run_as(user, "sbatch --wait -A optics -o /dev/null --wrap 'sleep 1'").ok();
    }
    let lines = [
        "sacctmgr -nP show assoc format=User",
        "sacctmgr -nP show transactions format=User",
        "scontrol -o show assoc_mgr flags=assoc | grep -oP 'UserName=\\K\\w+'",
        "sreport -nP user top start=now-2hours end=now format=Login; sreport -nP user top start=now end=now format=Login",
    ];
    let named = |line: &str| cluster.run_as(&bob, &format!("({line}) | xargs -n1 | sort -u | xargs")).ok();
    for line in lines.into_iter().chain(["sacctmgr -nP show user format=User"]) {
        assert_eq!(named(line), bob.name, "{line}");
    }
    cluster.run_as(&bob, "sacctmgr show account").fails_with("Access/permission denied");

    cluster.ok(&format!("sacctmgr -i add coordinator account=optics names={}", bob.name));
    for line in lines {
        assert!(named(line).contains(&alice.name) && !named(line).contains("root"), "{line}");
    }
    assert_eq!(named("sacctmgr -nP show account format=Account"), "optics");
}

#[test]
fn private_nodes_partitions_events_and_reservations_do_not_keep_a_user_from_running_jobs() {
    let Some([alice, _]) = two_other_users() else { return };
    let cluster = cluster("nodes,partitions,events,reservations");
    for (name, user, node) in [("hers", &*alice.name, "n1"), ("secret", "root", "n2")] {
        cluster.ok(&format!(
            "scontrol create reservation Reservation={name} Start=now Duration=9 Users={user} Nodes={node}"
        ));
    }
    for line in [
        "sinfo",
        "scontrol show node",
        "scontrol show partition",
        "sacctmgr show events",
        "sacctmgr show instances",
        "sacctmgr show reservations",
        "sreport reservation utilization",
        "sacctmgr -i archive dump",
    ] {
        cluster.ok(line);
        cluster.run_as(&alice, line).fails_with("Access/permission denied");
    }
    assert_eq!(cluster.run_as(&alice, "sinfo -hT | cut -d' ' -f1").ok(), "hers");
    assert_eq!(cluster.run_as(&alice, "srun --reservation=hers -t1 printenv SLURMD_NODENAME").ok(), "n1");
    let told =
        cluster.run_as(&alice, "sbatch -t1 --wrap true; squeue; sacct; drover status; drover why 2").ok();
    assert!(!told.contains("secret"), "{told}");
}
