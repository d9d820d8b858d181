//! `drover doctor` finds each fault that is made for it, and its fixes mend them.

use std::path::Path;

use drover_testbed::Postgres;
use nix::sys::signal::Signal;

use crate::harness::namespace::{Mount, isolated};
use crate::harness::{Cluster, TWO_NODES, assert_has, free_address, send, two_other_users};

/// With no node on this machine, whose cgroups and GPUs a test cannot choose.
fn controller(options: &str) -> Cluster {
    let cluster = Cluster::unstarted_for_all_users();
    cluster.write("slurm.conf", TWO_NODES);
    cluster.ok(&format!("drover up --detach {options} slurm.conf"));
    cluster
}

/// The fix that is named for the fault with these words.
#[track_caller]
fn fix_for(cluster: &Cluster, before: &str, words: &str) -> String {
    let output = cluster.run(&format!("{before} drover doctor"));
    let mut lines =
        output.stdout.lines().skip_while(|line| !(line.starts_with("FAULT") && line.contains(words)));
    let fix = lines.nth(1).unwrap_or_else(|| panic!("no fault says {words:?}:\n{}", output.stdout));
    assert_eq!(output.code, 1);
    fix.trim_start().strip_prefix("fix: ").unwrap().to_owned()
}

#[test]
fn a_sound_controller_passes_and_each_pasted_fix_makes_it_so_again() {
    let cluster = controller("");
    let report = cluster.ok("drover doctor");
    for words in
        ["a sync takes", "answers for cluster test", "agrees with", "not answering: n[1-2]", "0 faults"]
    {
        assert_has(&report, words);
    }
    for (damage, words) in [
        ("chmod 755 $DROVER_DIR/state", "state is open to other users"),
        ("chmod g+w $DROVER_DIR/state/drover.db", "drover.db is open to other users"),
        ("chmod 777 $DROVER_DIR", "any user can write"),
        ("drover down", "nothing answers"),
    ] {
        cluster.ok(damage);
        cluster.ok(&fix_for(&cluster, "", words));
        cluster.ok("drover doctor");
    }
    cluster.ok("install ../bin/drover ../bin/new && mv ../bin/new ../bin/drover");
    assert_has(&cluster.ok("drover doctor"), "has since been replaced");
}

#[test]
fn roots_cluster_must_be_within_every_users_reach() {
    let Some([user, _]) = two_other_users() else { return };
    let cluster = controller("");
    assert_has(&cluster.run_as(&user, "drover doctor").ok(), "not checked for another user's cluster");
    for (damage, words) in [
        ("chmod 700 ../bin/drover", "other users cannot run"),
        ("chmod 700 $DROVER_DIR", "other users cannot pass through"),
        ("chown daemon $DROVER_DIR/state/site", "who does not own the cluster"),
    ] {
        cluster.ok(damage);
        cluster.ok(&fix_for(&cluster, "", words));
        cluster.ok("drover doctor");
    }
    cluster.ok("chmod 700 ../bin");
    assert_has(&fix_for(&cluster, "", "bin to /"), "/usr/local/bin");
}

#[test]
fn another_slurm_in_front_and_a_low_limit_on_files_are_faults() {
    let cluster = controller("");
    cluster.ok("mkdir slurm && cp /bin/true slurm/sbatch && cp /bin/true slurm/srun");
    let fix = fix_for(&cluster, "PATH=$PWD/slurm:$PATH", "slurm comes first on PATH: sbatch, srun");
    cluster.ok(&format!("PATH=$PWD/slurm:$PATH; {}; drover doctor", fix.split_once(": ").unwrap().1));
    cluster.ok("drover down && ulimit -n 512 && drover up --detach");
    assert_has(&fix_for(&cluster, "", "the daemon may have 512"), "LimitNOFILE");
}

#[test]
fn a_joined_host_checks_its_certificate_and_its_way_to_the_controller() {
    let head = controller(&format!("--listen {}", free_address()));
    let host = head.joined("--login --name door");
    let expiry = head.ok("drover hosts | awk 'NR == 2 { print $3 }'");
    host.until("drover doctor >report && echo sound", "sound");
    assert_has(&host.read("report"), &format!("that of host door is valid until {expiry}"));
    head.ok("drover revoke door");
    assert_has(&fix_for(&host, "", "has been revoked"), "join again");

    host.ok(&head.ok("drover token --login --name door --certificate-lifetime 10s"));
    send(host.controller(), Signal::SIGTERM);
    host.until("drover doctor | grep -c 'FAULT certificate.*expired at'", "1");
    head.crash();
    fix_for(&host, "", "Connection refused");
}

#[test]
fn a_database_that_is_down_is_named_without_its_password() {
    let mut database = Postgres::start();
    let cluster = controller(&format!("--database '{}'", database.url()));
    assert_has(&cluster.ok("drover doctor"), "ok    database");
    database.crash();
    assert_has(&fix_for(&cluster, "", "cannot read the database"), "start PostgreSQL");
    assert!(!cluster.run("drover doctor").stdout.contains("postgresql://"));
    database.resume();
    cluster.until("sbatch --hold --wrap true >/dev/null && echo written", "written");
}

#[test]
fn a_host_in_no_cluster_is_checked_for_its_disk_and_its_gpus() {
    isolated(|| {
        let cluster = Cluster::unstarted_for_all_users();
        std::fs::create_dir(&cluster.dir).unwrap();
        let _disk = Mount::tmpfs(&cluster.dir, 8);
        let _driver = Mount::tmpfs(Path::new("/proc/driver"), 1);
        let report = cluster.run("drover doctor").stdout;
        for words in
            ["holds no cluster", "FAULT disk         8 MiB is free", "a reboot loses it", "libpmix loads"]
        {
            assert_has(&report, words);
        }
        cluster.ok("mkdir /proc/driver/nvidia && cp /bin/true libnvidia-ml.so.1 && touch libpmix.so.2");
        assert_has(&fix_for(&cluster, "LD_LIBRARY_PATH=$PWD", "NVML cannot list"), "libnvidia-ml.so.1");
        assert_has(&cluster.run("LD_LIBRARY_PATH=$PWD drover doctor").stdout, "warn  PMIx");
    });
}

#[test]
fn an_agent_that_found_no_cgroups_is_reported_with_its_cause() {
    if two_other_users().is_none() {
        return;
    }
    isolated(|| {
        let _hidden = Mount::tmpfs(Path::new("/sys/fs/cgroup"), 1);
        let cluster = Cluster::unstarted_for_all_users();
        cluster.ok("drover up --detach && srun true");
        assert_has(&fix_for(&cluster, "", "memory is only sampled"), "Delegate=yes");
    });
}
