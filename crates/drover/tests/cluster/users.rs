//! Who a job runs as, and whom a cluster serves.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::harness::namespace::{Mount, isolated};
use crate::harness::{Cluster, TWO_NODES, one_pool, two_other_users};

#[test]
fn jobs_run_as_their_submitter_and_are_safe_from_other_users() {
    let Some([alice, bob]) = two_other_users() else { return };
    let cluster = Cluster::unstarted_for_all_users();
    cluster.write("slurm.conf", TWO_NODES);
    // A folder that was open before the cluster came must not leave its secrets open.
    cluster.ok("umask 022; mkdir -p $DROVER_DIR/state; umask 077; drover up --detach --emulate slurm.conf");

    cluster.run_as(&alice, "sbatch --wait -o out --wrap 'id -u; id -g'").ok();
    assert_eq!(cluster.read("out"), format!("{}\n{}\n", alice.uid, alice.gid));
    assert_eq!(cluster.path("out").metadata().unwrap().uid(), alice.uid.as_raw());

    let job = cluster.run_as(&alice, "sbatch --parsable --hold --wrap true").ok();
    for line in [
        &*format!("scancel {job}"),
        &format!("scontrol release {job}"),
        "scontrol update NodeName=n1 State=DRAIN Reason=x",
        "scontrol reconfigure",
        "drover down",
        "cat $DROVER_DIR/state/drover.db",
    ] {
        assert_ne!(cluster.run_as(&bob, line).code, 0, "{line}");
    }
    assert_eq!(cluster.run_as(&bob, "squeue -h -o %u:%r").ok(), format!("{}:JobHeldUser", alice.name));
}

#[test]
fn an_ordinary_users_cluster_serves_that_user_alone() {
    let Some([alice, bob]) = two_other_users() else { return };
    let mut cluster = Cluster::unstarted_for_all_users();
    cluster.dir = cluster.path("own");
    cluster.write("cluster.yaml", one_pool("", "max: 2", ""));
    cluster.ok("chmod 644 cluster.yaml");
    cluster.run_as(&alice, "drover up --detach cluster.yaml").ok();
    cluster.run_as(&alice, "sbatch --wait -N2 -o out --wrap 'id -u'").ok();
    assert_eq!(cluster.read("out"), format!("{}\n", alice.uid));

    cluster.run_as(&bob, "sbatch --wrap true").fails_with("ermission denied");
    cluster.run_as(&bob, "squeue").fails_with("ermission denied");
    cluster.run("sbatch --wrap true").fails_with("ermission denied");
    assert_eq!(cluster.run_as(&alice, "sacct -anXP -o JobID").ok(), "1");

    cluster.crash();
    cluster.run("drover up --detach").fails_with("belongs to user");
    cluster.run_as(&alice, "drover down").ok();
    cluster.until_no_process_is_left();
}

/// CTL-9
#[test]
fn a_user_over_the_rate_limit_waits_and_then_succeeds() {
    let Some([alice, _]) = two_other_users() else { return };
    let cluster = Cluster::unstarted_for_all_users();
    let limit = "SlurmctldParameters=rl_enable,rl_bucket_size=1,rl_refill_rate=";
    cluster.write("slurm.conf", format!("{TWO_NODES}{limit}1,rl_refill_period=3600\n"));
    cluster.ok("drover up --detach --emulate slurm.conf");
    assert_eq!(
        cluster.run_as(&alice, "scontrol ping >/dev/null; timeout 2 sbatch --hold --wrap true").code,
        124
    );
    assert_eq!(cluster.ok("squeue -h; squeue -h"), "");

    cluster.write("slurm.conf", format!("{TWO_NODES}{limit}4\n"));
    cluster.ok("drover down && drover up --detach --emulate slurm.conf");
    let ids = cluster.run_as(&alice, "for i in 1 2 3 4; do sbatch --parsable --hold --wrap true; done").ok();
    assert_eq!(ids, "1\n2\n3\n4");
}

#[test]
fn pam_bounds_a_jobs_limits_and_can_refuse_it() {
    let Some([alice, bob]) = two_other_users() else { return };
    isolated(|| {
        let cluster = Cluster::unstarted_for_all_users();
        cluster.ok("mkdir pam.d");
        cluster.write("limits", format!("{} hard nofile 77\n", alice.name));
        let service = format!("session required pam_limits.so conf={}\n", cluster.path("limits").display());
        cluster.write("pam.d/slurm", service);
        let _services = Mount::bind(&cluster.path("pam.d"), Path::new("/etc/pam.d"));
        cluster.write("slurm.conf", format!("{TWO_NODES}UsePAM=1\n"));
        cluster.ok("drover up --detach --emulate slurm.conf");

        let limits = "srun sh -c 'ulimit -Sn; ulimit -Hn'";
        assert_eq!(cluster.run_as(&alice, limits).ok(), "77\n77");
        assert_ne!(cluster.run_as(&bob, limits).ok(), "77\n77");
        cluster.write("pam.d/slurm", "session required pam_deny.so\n");
        cluster.run_as(&alice, limits).fails_with("from the PAM service `slurm`");
    });
}
