//! Real MPI programs on several nodes. Their libraries listen on every interface, so each test has a
//! network of its own.

use std::path::Path;

use crate::harness::namespace::{Mount, isolated};
use crate::harness::{Cluster, assert_has, two_other_users};

const THREE_NODES: &str = "\
ClusterName=test
DefMemPerCPU=500
KillWait=1
NodeName=n[1-3] CPUs=4 RealMemory=4000
PartitionName=main Nodes=ALL Default=YES
";

/// Keeps the libraries to loopback, and lets many ranks share few processors.
const SETTINGS: &str = "export HYDRA_IFACE=lo UCX_TLS=posix,self OMPI_ALLOW_RUN_AS_ROOT=1 \
    OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_pml=ob1 OMPI_MCA_btl_tcp_if_include=lo OMPI_MCA_oob_tcp_if_include=lo \
    OMPI_MCA_hwloc_base_binding_policy=none OMPI_MCA_mpi_yield_when_idle=1;";

/// Each type, with a program whose MPI speaks it.
const DIRECT: [&str; 2] = ["--mpi=pmi2 ./mpich", "--mpi=pmix ./openmpi"];
const STRANDED: &str = "has exited, and the other MPI ranks cannot finish without it";

fn with_programs(conf: &str, test: impl FnOnce(&Cluster)) {
    isolated(|| {
        let cluster = Cluster::unstarted_for_all_users();
        // With 127.0.0.1 alone, `getaddrinfo` takes the host to have no IPv4.
        cluster.ok("PATH=$PATH:/usr/sbin:/sbin ip address add 127.0.0.2/8 dev lo");
        cluster.write("ring.c", include_str!("mpi/ring.c"));
        cluster.ok("mpicc.mpich -o mpich ring.c && mpicc.openmpi -o openmpi ring.c");
        cluster.write("slurm.conf", format!("{THREE_NODES}{conf}"));
        cluster.ok("drover up --detach --emulate slurm.conf");
        test(&cluster);
    });
}

#[test]
fn tasks_become_one_world_that_knows_its_nodes() {
    with_programs("", |cluster| {
        for program in DIRECT {
            for (layout, neighbours) in
                [("-n1", "1"), ("-N2 -n5 --exclusive", "3 3 3 2 2"), ("-N3 -n4 -m cyclic", "2 1 1 2")]
            {
                assert_eq!(
                    cluster.ok(&format!("{SETTINGS} srun {layout} {program}")),
                    neighbours,
                    "{program}"
                );
            }
        }
    });
}

#[test]
fn the_components_of_a_heterogeneous_step_are_one_world() {
    with_programs("", |cluster| {
        for (mpi, program) in DIRECT.map(|it| it.split_once(' ').unwrap()) {
            let line =
                format!("{SETTINGS} srun {mpi} -wn1 -n2 {program} appnum : -N2 -wn2,n3 -n2 {program} appnum");
            assert_eq!(cluster.ok(&line), "0 0 1 1", "{mpi}");
            // PMIx has a server for each component, so their ranks do not know that they share a node.
            let line = format!("{SETTINGS} srun {mpi} -wn1 -n2 {program} : -wn1 -n1 {program}");
            assert_eq!(cluster.ok(&line), if mpi.ends_with("pmix") { "2 2 1" } else { "3 3 3" });
        }
    });
}

#[test]
fn the_type_comes_from_the_option_the_variable_or_the_site() {
    with_programs("MpiDefault=pmi2\n", |cluster| {
        assert_has(&cluster.ok("scontrol show config"), "MpiDefault              = pmi2\n");
        for (line, expected) in [
            ("srun -N2 ./mpich", "1 1"),
            ("SLURM_MPI_TYPE=none srun -N2 ./mpich", "1\n1"),
            ("SLURM_MPI_TYPE=none srun -N2 --mpi=pmix_v3 ./openmpi", "1 1"),
            ("srun printenv SLURM_MPI_TYPE PMI_RANK PMI_SIZE", "pmi2\n0\n1"),
            ("srun --mpi=none sh -c 'env | grep -c ^PMI; ls /proc/$$/fd'", "0\n0\n1\n2"),
        ] {
            assert_eq!(cluster.ok(&format!("{SETTINGS} {line}")), expected, "{line}");
        }
        assert_has(&cluster.ok("srun --mpi=list"), "\tnone\n\tpmix\n\tpmi2\n");
        cluster
            .run("srun --mpi=pmi9 true")
            .fails_with("Invalid MPI type 'pmi9', --mpi=list for acceptable types");
    });
}

#[test]
fn mpirun_fills_the_allocation_whatever_the_sites_type() {
    with_programs("MpiDefault=pmix\n", |cluster| {
        // Emulated nodes have one host name, so Open MPI's daemons would choose the same shared memory.
        for launcher in ["mpiexec.mpich ./mpich", "mpirun.openmpi --mca btl tcp,self ./openmpi"] {
            cluster
                .ok(&format!("{SETTINGS} sbatch --wait -N3 --ntasks-per-node=2 -o out --wrap '{launcher}'"));
            assert_has(&cluster.read("out"), "2 2 2 2 2 2\n");
            assert_eq!(cluster.ok(&format!("{SETTINGS} salloc -N2 -n7 {launcher}")), "4 4 4 4 3 3 3");
        }
    });
}

#[test]
fn an_abort_ends_every_rank_and_gives_its_status() {
    with_programs("", |cluster| {
        let cases =
            DIRECT.into_iter().flat_map(|program| [(program, 42, "FAILED"), (program, 0, "COMPLETED")]);
        for ((program, status, state), job) in cases.zip(1..) {
            let output =
                cluster.run(&format!("{SETTINGS} srun -N2 --ntasks-per-node=2 {program} abort {status}"));
            assert_eq!(output.code, status, "{output:#?}");
            assert_has(&output.stderr, &format!("n2: task 3: MPI abort with status {status}"));
            cluster.until(
                &format!("sacct -nP -j {job} -o State,ExitCode | uniq"),
                &format!("{state}|{status}:0"),
            );
        }
    });
}

#[test]
fn a_rank_that_dies_ends_those_that_wait_for_it() {
    with_programs("", |cluster| {
        // On the same node as the others, and on another.
        for (program, layout) in DIRECT.into_iter().zip(["-N2 -n3", "-N1 -n3"]) {
            for (act, code) in [("crash", 137), ("exit 3", 3)] {
                let output = cluster.run(&format!("{SETTINGS} srun {layout} {program} {act}"));
                assert_eq!(output.code, code, "{output:#?}");
                assert_has(&output.stderr, &format!("task 2 {STRANDED}"));
            }
        }
    });
}

#[test]
fn a_task_that_never_joins_ends_those_that_wait_for_it() {
    with_programs("", |cluster| {
        cluster.write("desert", "[ $SLURM_PROCID = 1 ] || exec $1");
        for program in DIRECT.map(|it| it.replace(" ./", " sh desert ./")) {
            for layout in ["-N1 -n2", "-N2 -n2"] {
                cluster
                    .run(&format!("{SETTINGS} srun {layout} {program}"))
                    .fails_with(&format!("task 1 {STRANDED}"));
            }
        }
        // Tasks that use no MPI may end as they please.
        for mpi in ["pmi2", "pmix"] {
            let line =
                format!("srun -N2 --mpi={mpi} sh -c '[ $SLURM_PROCID = 1 ] || {{ sleep 6; echo on; }}'");
            assert_eq!(cluster.ok(&line), "on");
        }
    });
}

#[test]
fn the_client_libraries_reach_each_other_across_nodes() {
    with_programs("", |cluster| {
        cluster.write("pmi2.c", include_str!("mpi/pmi2.c"));
        cluster.write("pmix.c", include_str!("mpi/pmix.c"));
        cluster.ok("cc -o pmi2 pmi2.c -lpmi2 && cc -o pmix pmix.c $(pkg-config --cflags --libs pmix)");
        let run =
            |mpi| cluster.ok(&format!("srun -N2 --ntasks-per-node=2 --mpi={mpi} ./{mpi} >out && sort out"));
        let lines = ["0/4 n1 0", "1/4 n2 0", "2/4 n2 2", "3/4 n1 2"];
        assert_eq!(run("pmi2"), lines.map(|start| format!("{start} (vector,(0,2,2)) port")).join("\n"));
        assert_eq!(run("pmix"), "0 n2\n1 n2\n2 n1\n3 n1");
    });
}

#[test]
fn nonsense_on_the_pmi_descriptor_costs_only_the_descriptor() {
    with_programs("", |cluster| {
        for nonsense in ["echo hello", "cat /dev/zero"] {
            let output = cluster
                .run(&format!("srun --mpi=pmi2 bash -c '{nonsense} >&$PMI_FD; cat <&$PMI_FD; echo on'"));
            assert_has(&output.stderr, "srun: error: n1: task 0 wrote ");
            assert_eq!(output.ok(), "on");
        }
    });
}

#[test]
fn pmix_runs_as_the_owner_and_leaves_nothing_however_it_ends() {
    let Some([alice, _]) = two_other_users() else { return };
    with_programs("", |cluster| {
        let memory = Path::new("/dev/shm");
        let _private = Mount::tmpfs(memory, 512);
        cluster.ok("chmod 1777 /dev/shm");
        let servers = || {
            let is_server = |pid: &_| cluster.read(&format!("/proc/{pid}/cmdline")).contains("pmix-server");
            cluster.processes().into_iter().filter(is_server).collect::<Vec<_>>()
        };
        for ending in ["scancel -u $OWNER", "kill -9 $SERVER", "kill -9 $SUPERVISOR"] {
            let script = "srun --mpi=pmix ./openmpi linger";
            cluster
                .run_as(
                    &alice,
                    &format!(
                        "{SETTINGS} rm -f out; sbatch -N2 --ntasks-per-node=2 --no-requeue -o out --wrap '{script}'"
                    ),
                )
                .ok();
            cluster.until("cat out", "2 2 2 2");
            let server = servers()[0];
            let parent = cluster.ok(&format!("cut -d' ' -f4 /proc/{server}/stat"));
            assert_has(&cluster.read(&format!("/proc/{parent}/cmdline")), "drover\0supervisor");
            assert_eq!(
                cluster.ok(&format!("awk '/^Uid/ {{ print $2 }}' /proc/{server}/status")),
                alice.uid.to_string()
            );
            assert_eq!(cluster.ok("ls /dev/shm | grep -c ^drover-step-"), "2");
            cluster.ok(&format!("OWNER={} SERVER={server} SUPERVISOR={parent}; {ending}", alice.name));
            cluster.until("squeue -h; ls /dev/shm", "");
            assert_eq!(servers(), []);
        }
    });
}

#[test]
fn a_node_without_libpmix_says_so_and_serves_pmi() {
    with_programs("", |cluster| {
        let library = cluster.ok("realpath $(cc -print-file-name=libpmix.so.2)");
        cluster.write("empty", "");
        let _hidden = Mount::bind(&cluster.path("empty"), Path::new(&library));
        cluster.run("srun -N2 -n4 --mpi=pmix true").fails_with("PMIx needs libpmix.so.2 on each node");
        assert_eq!(cluster.ok(&format!("{SETTINGS} srun -N2 --mpi=pmi2 ./mpich")), "1 1");
    });
}
