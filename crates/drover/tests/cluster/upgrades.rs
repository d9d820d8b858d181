//! A new binary under running jobs, and peers of other versions.

use std::fs;
use std::os::unix::fs::MetadataExt;

use drover_wire::frame::{self, PROTOCOL_VERSION};
use drover_wire::{ClusterDir, Reply};
use nix::unistd::Pid;
use serde::Serialize;

use crate::harness::{AWAIT_GATE, Cluster, assert_has, free_address, wait_for};

fn runs_current_binary(host: &Cluster, process: Option<Pid>) -> bool {
    let running = process.and_then(|pid| fs::metadata(format!("/proc/{pid}/exe")).ok());
    running.is_some_and(|file| file.ino() == host.path("../bin/drover").metadata().unwrap().ino())
}

/// CTL-7
#[test]
fn controller_and_agents_take_up_a_new_binary_under_running_jobs() {
    let head = Cluster::unstarted_for_all_users();
    head.write("cluster.yaml", "name: test\nnodes: { localhost: {}, n1: {} }\nsettings: { kill_wait: 1s }\n");
    head.ok(&format!("drover up --detach --listen {} cluster.yaml", free_address()));
    let node = head.joined("--name n1");
    head.ok("scancel $(sbatch --parsable --array 1-2000 --begin now+1hour --wrap true)");
    let task = format!("echo once >>starts; {AWAIT_GATE}; exit 5");
    let running = head.submit("-N2", &format!("srun sh -c '{task}'"));
    let waiting = head.submit(&format!("-N2 -d afterany:{running}"), "srun true");
    head.until("cat starts", "once\nonce");
    let history = head.ok("sacct -nXP --array -j 1 -o JobID,State");
    assert_eq!(history.lines().count(), 2000);

    head.ok("mkdir old && cp ../bin/drover old/squeue && ln old/squeue old/sbatch");
    for (host, name) in [(&head, "localhost"), (&node, "n1")] {
        host.ok("install -m 755 ../bin/drover ../bin/new && mv ../bin/new ../bin/drover");
        assert!(!runs_current_binary(host, host.agent(name)));
        host.stop();
        host.resume();
        wait_for("a new agent", || runs_current_binary(host, host.agent(name)));
    }
    head.open_gate();
    head.until_ended(running, "FAILED|5:0");
    head.until_ended(waiting, "COMPLETED|0:0");
    assert_eq!(
        (head.read("starts"), head.ok("sacct -nXP --array -j 1 -o JobID,State")),
        ("once\nonce\n".into(), history)
    );
    head.ok("old/sbatch --wait --wrap true");
}

#[test]
fn through_a_relay_unknown_fields_are_skipped_and_another_version_is_named() {
    #[derive(Serialize)]
    enum Later {
        Queue { from_a_later_release: bool },
        Unheard,
    }
    let head = Cluster::unstarted();
    head.ok(&format!("drover up --detach --listen {}", free_address()));
    let login = head.joined("--login --name door");
    let ask = |version: u16, request: Later| {
        let mut stream = drover_wire::connect(&ClusterDir::new(&login.dir).socket()).unwrap();
        let mut bytes = Vec::new();
        frame::encode(&mut bytes, &request).unwrap();
        bytes[..2].copy_from_slice(&version.to_be_bytes());
        std::io::Write::write_all(&mut stream, &bytes).unwrap();
        format!("{:?}", frame::read::<Reply>(&mut stream).unwrap())
    };
    login.ok("sinfo");
    assert_eq!(ask(PROTOCOL_VERSION, Later::Queue { from_a_later_release: true }), "Jobs([])");
    assert_has(&ask(PROTOCOL_VERSION, Later::Unheard), "unknown variant `Unheard`");
    assert_has(
        &ask(PROTOCOL_VERSION + 1, Later::Unheard),
        "speaks protocol version 2, and this Drover speaks 1",
    );
}
