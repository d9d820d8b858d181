//! Reservations and `scontrol`'s changes to the site, through restarts and new cluster files.

use crate::harness::{AWAIT_GATE, Cluster, TWO_NODES, assert_has, one_pool};

#[test]
fn a_reservation_outlasts_a_crash_and_explains_the_waits_that_it_causes() {
    let cluster = Cluster::with_conf(TWO_NODES);
    let create = "scontrol create ReservationName=class Users=$(id -u) Duration=60";
    assert_eq!(cluster.ok(&format!("{create} StartTime=now Nodes=n2")), "Reservation created: class");
    let inside =
        cluster.submit("--reservation=class", &format!("echo $SLURM_JOB_RESERVATION > name; {AWAIT_GATE}"));
    let outside = cluster.submit("-w n2", "true");
    cluster.until("cat name", "class");
    cluster.crash();
    cluster.resume();
    assert_eq!(cluster.ok("squeue -h -R class -o '%i %N %v'"), format!("{inside} n2 class"));
    assert_has(&cluster.ok(&format!("drover why {outside}")), "reservation class has n2 from");
    cluster.run("scontrol delete ReservationName=class").fails_with("Requested reservation is in use");
    cluster.open_gate();
    cluster.until_ended(inside, "COMPLETED|0:0");
    cluster.ok("scontrol delete ReservationName=class");
    cluster.until_ended(outside, "COMPLETED|0:0");
    assert_eq!(cluster.ok(&format!("sacct -nXP -j {inside} -o reservation,reservationid")), "class|1");
}

#[test]
fn a_blueprint_declares_a_reservation_and_a_bad_one_changes_nothing() {
    let file = |nodes: &str| {
        let reservation = format!(
            "{{ start: 2099-01-05T09:00, duration: 2h, users: root, {nodes}, flags: [maint, weekly] }}"
        );
        one_pool("", "max: 2", "") + &format!("\nreservations:\n  patches: {reservation}\n")
    };
    let cluster = Cluster::with_blueprint(&file("nodes: all"));
    assert_has(&cluster.ok("scontrol show reservation patches"), "NodeCnt=2");
    cluster.write("next.yaml", file("node_count: 3"));
    cluster.run("drover apply --yes next.yaml").fails_with("reservation patches cannot be made");
    cluster.write("next.yaml", file("node_count: 1"));
    assert_has(&cluster.ok("drover apply --yes next.yaml"), "~ change reservation patches");
    assert_has(&cluster.ok("scontrol show reservation patches"), "NodeCnt=1");
}

#[test]
fn reconfigure_keeps_of_the_partitions_what_the_file_says() {
    for (flags, expected) in [("none", ""), ("KeepPartState", ""), ("KeepPartInfo", "extra")] {
        let cluster =
            Cluster::with_conf(&format!("{TWO_NODES}ReconfigFlags={flags}\nPartitionName=p Nodes=n1\n"));
        cluster.ok(
            "scontrol create PartitionName=extra Nodes=n1 && scontrol update PartitionName=p State=DRAIN",
        );
        cluster.ok("scontrol update NodeName=n1 Weight=7 && scontrol reconfigure");
        assert_eq!(cluster.ok("sinfo -h -p extra -o %R"), expected);
        assert_eq!(cluster.ok("sinfo -h -p p -o '%a %w'"), if flags == "none" { "up 1" } else { "drain 1" });
    }
}

/// NOD-6. An emulated node restarts its agent, and runs no program.
#[test]
fn a_job_that_asks_for_a_reboot_runs_under_a_new_agent() {
    let cluster = Cluster::with_conf(&format!("{TWO_NODES}RebootProgram=/bin/false\n"));
    let before = cluster.agent("n1");
    cluster.until_ended(cluster.submit("--reboot -w n1", "true"), "COMPLETED|0:0");
    assert_ne!(cluster.agent("n1"), before);
}
