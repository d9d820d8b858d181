//! Sockets, cores and threads, and the part of a node that is kept for the system.

use super::rig::*;

const NODES: &str = "NodeName=h1 Sockets=2 CoresPerSocket=4 ThreadsPerCore=2 RealMemory=16000
NodeName=s1 Sockets=2 CoresPerSocket=4 RealMemory=16000 CoreSpecCount=2 MemSpecLimit=1000
PartitionName=threads Nodes=h1
PartitionName=kept Nodes=s1
AllowSpecResourcesUsage=yes";

/// The CPUs that a job holds, how many of them it uses, and its memory.
fn taken(config: ClusterConfig, flags: &str) -> (String, u32, u64) {
    let mut rig = Rig::new(config);
    rig.sbatch(flags);
    let share = rig.job("1").run().expect(flags).shares[0].clone();
    (share.cpus.to_string(), share.usable_cpus(), share.memory.0)
}

/// CPU-3
#[test]
fn memory_is_counted_for_the_threads_that_a_job_uses() {
    for (flags, cpus, usable, memory) in [
        ("-n3", "0-3", 4, 400),
        ("-n3 --ntasks-per-core=1", "0-5", 6, 600),
        ("-n3 --hint=nomultithread", "0-5", 3, 300),
        ("-n3 --threads-per-core=1", "0-5", 3, 300),
        ("--exclusive --hint=nomultithread", "0-15", 8, 800),
        ("-B 2:2:1", "0-3,8-11", 4, 400),
    ] {
        let found = taken(site(NODES), &format!("-p threads --mem-per-cpu=100 {flags}"));
        assert_eq!(found, (cpus.into(), usable, memory), "{flags}");
    }
}

#[test]
fn the_last_cores_of_each_socket_are_left_to_the_system() {
    for (flags, cpus) in [
        ("-p kept --exclusive", "0-2,4-6"),
        ("-p kept -c4", "0-2,4"),
        ("-p kept -S1", "0-6"),
        ("-p threads -S3", "0-5,8-11"),
        ("-p threads --thread-spec=1", "0-14"),
    ] {
        assert_eq!(taken(site(NODES), flags).0, cpus, "{flags}");
    }
    assert_eq!(taken(site(NODES), "-p kept --mem=0").2, 15_000);
    for flags in ["-p kept -c7", "-p kept --mem=15001"] {
        assert!(matches!(Rig::new(site(NODES)).try_sbatch(flags), Err(Refusal::Misfit(_))), "{flags}");
    }
    assert_eq!(taken(site(""), "-S1").0, "0", "the site does not allow it");
}

/// CPU-1, CPU-2
#[test]
fn a_declared_layout_is_offered_on_a_machine_with_two_threads_a_core() {
    let measured = Hardware {
        topology: Topology { sockets: 1, cores_per_socket: 4, threads_per_core: 2 },
        ..hardware(8, 8000)
    };
    for (layout, cores, cpus) in [("CPUs=8", 8, 8), ("Sockets=1 CoresPerSocket=4 ThreadsPerCore=1", 4, 4)] {
        let mut rig =
            Rig::new(site(&format!("NodeName=x1 {layout} RealMemory=8000\nPartitionName=x Nodes=x1")));
        let machine = rig.machines.iter_mut().find(|(key, _)| key.node.as_str() == "x1");
        machine.unwrap().1.hardware = measured.clone();
        rig.restart();
        rig.sbatch(&vec!["-p x"; cpus].join(";"));
        assert_eq!(rig.node("x1").hardware.topology.cores(), cores, "{layout}");
        assert_eq!(rig.states(), vec!["R"; cpus].join(" "), "{layout}");
    }
}
