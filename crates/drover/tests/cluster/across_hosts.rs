//! What a job needs when its hosts share nothing: names, users, and a safe way for its streams.

use std::fs::File;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;

use drover_wire::task_tls::{Cipher, StepKey};
use nix::sched::{CloneFlags, setns};
use nix::sys::signal::Signal;

use crate::harness::namespace::{Mount, isolated};
use crate::harness::{AWAIT_GATE, Cluster, assert_has, send, two_other_users};

const SITE: &str = "\
ClusterName=test
DefMemPerCPU=500
KillWait=1
SrunPortRange=7000-7009
Prolog=prolog
NodeName=n[1-2]
PartitionName=main Nodes=ALL Default=YES
";

/// It lets one job's user into a group of the node's.
const PROLOG: &str = r#"#!/bin/sh
[ "$SLURM_JOB_COMMENT" != guest ] || echo "guests:x:4400:$SLURM_JOB_USER" >>/etc/group
"#;

/// Only the login host knows her.
const CAROL: &str = "setpriv --reuid 4100 --regid 4200 --clear-groups";
const BOB: &str = "setpriv --reuid 4101 --regid 4201 --clear-groups";
const LOGIN_USERS: &str = "echo carol:x:4100:4200:Carol:/home/carol:/bin/sh >>/etc/passwd
    printf 'carols:x:4200:\\nphysics:x:4300:carol\\n' >>/etc/group";

fn sh(line: &str) {
    assert!(Command::new("sh").args(["-ec", line]).status().unwrap().success(), "{line}");
}

/// A line that gives its mount namespace an `/etc` of its own.
fn own_etc(name: &str) -> String {
    format!(
        "mkdir -m 755 /run/{name} /run/{name}.work
         mount -t overlay -o lowerdir=/etc,upperdir=/run/{name},workdir=/run/{name}.work overlay /etc"
    )
}

/// A host on the bridge, at 10.0.0.`number`.
fn host(number: u8) -> Cluster {
    sh(&format!(
        "ip netns add h{number}
         ip link add v{number} master switch up type veth peer name eth0 netns h{number}
         ip -n h{number} address add 10.0.0.{number}/24 dev eth0
         ip -n h{number} link set lo up; ip -n h{number} link set eth0 up"
    ));
    let mut host = Cluster::unstarted_for_all_users();
    host.network = Some(format!("/run/netns/h{number}").into());
    host
}

struct Hosts {
    login: Cluster,
    /// At 10.0.0.11 and 10.0.0.12. They share the test's `/etc` with the controller.
    nodes: [Cluster; 2],
    head: Cluster,
}

fn with_hosts(test: impl FnOnce(&Hosts)) {
    if two_other_users().is_none() {
        return;
    }
    isolated(|| {
        let _own_names = Mount::tmpfs(Path::new("/run"), 8);
        sh("ip link add switch up type bridge; ip address add 10.0.0.1/24 dev switch");
        let (head, login) = (host(2), host(4));
        head.write("slurm.conf", SITE);
        head.write("prolog", PROLOG);
        login.write("own-users", format!("{}\n{LOGIN_USERS}\nexec \"$@\"", own_etc("login")));
        // The login host's `/etc` must lie over the machine's, and not over that of the others.
        sh("mkdir /run/etc; mount --bind /etc /run/etc");
        sh(&format!("{}; mount --make-rshared /", own_etc("shared")));
        head.ok("chmod +x prolog && drover up --detach --listen 10.0.0.2:6817 slurm.conf");
        let join = head.ok("drover token --login --name login");
        login
            .ok(&format!("unshare --mount sh -ec 'mount --bind /run/etc /etc; exec sh -e own-users {join}'"));
        let nodes = [1, 2].map(|number| {
            let node = host(10 + number);
            node.ok(&head.ok(&format!("drover token --name n{number}")));
            node
        });
        login.until("sinfo -h -o '%D %t'", "2 idle");
        test(&Hosts { login, nodes, head });
    });
}

/// NOD-2
#[test]
fn node_names_resolve_inside_jobs_to_the_addresses_last_reported() {
    with_hosts(|Hosts { login, .. }| {
        let listen = || {
            setns(File::open("/run/netns/h11").unwrap(), CloneFlags::CLONE_NEWNET).unwrap();
            TcpListener::bind("10.0.0.11:29500").unwrap()
        };
        let _master = std::thread::spawn(listen).join().unwrap();
        sh("printf '127.0.1.1 n1\n10.9.9.9 other\n' >>/etc/hosts");
        login.write(
            "task",
            "getent hosts $MASTER_ADDR other | xargs && bash -c ': </dev/tcp/$MASTER_ADDR/29500'",
        );
        let script = "export MASTER_ADDR=$(scontrol show hostnames | head -1); srun sh task";
        login.ok(&format!("{CAROL} sbatch -W -N2 -o out --wrap '{script}'"));
        assert_eq!(login.read("out"), "10.0.0.11 n1 10.9.9.9 other\n".repeat(2));
        assert_eq!(login.run("getent hosts n2").code, 2);

        sh("ip -n h12 address flush dev eth0; ip -n h12 address add 10.0.0.22/24 dev eth0");
        login.until("scontrol show node n2 | grep -o 'NodeAddr=[^ ]*'", "NodeAddr=10.0.0.22");
        assert_eq!(login.ok("srun -N2 getent hosts n2 | xargs"), "10.0.0.22 n2 10.0.0.22 n2");

        // What the node mounts while a job runs appears in it.
        let job = login.submit("-N2 -o late", &format!("echo up; {AWAIT_GATE}; cat /run/late/file"));
        login.until("cat late", "up");
        sh("mkdir /run/late; mount -t tmpfs tmpfs /run/late; echo mounted >/run/late/file");
        login.open_gate();
        login.until_state(job, "COMPLETED");
        assert_eq!(login.read("late"), "up\nmounted\n");

        // With nothing missing, a job stays in the node's own namespace.
        let namespace = "readlink /proc/self/ns/mnt";
        assert_ne!(login.ok(&format!("srun -N2 {namespace} | head -1")), login.ok(namespace));
        sh("printf '10.0.0.11 n1\n10.0.0.22 n2\n' >/etc/hosts");
        assert_eq!(login.ok(&format!("srun -N2 {namespace} | uniq")), login.ok(namespace));
    });
}

/// OPS-4
#[test]
fn a_user_whom_only_the_login_host_knows_has_her_name_and_groups() {
    with_hosts(|Hosts { login, nodes, .. }| {
        let identity = "uid=4100(carol) gid=4200(carols) groups=4200(carols),4300(physics)";
        login.write(
            "who",
            "id; id carol; whoami; getent passwd carol root | cut -d: -f1,6; getent group physics",
        );
        let expected =
            format!("{identity}\n{identity}\ncarol\ncarol:/home/carol\nroot:/root\nphysics:x:4300:carol");
        assert_eq!(login.ok(&format!("{CAROL} srun sh who")), expected);
        assert_eq!(nodes[0].run("getent passwd carol").code, 2);
        // The groups that her process has are not her entry's, and count for nothing.
        assert_eq!(login.ok("setpriv --reuid 4100 --regid 4200 --groups 0 srun id -G"), "4200 4300");

        // A job that is submitted from a node inherits, and one that is running survives a `useradd`.
        let script = format!(
            "srun -N2 id; sbatch -o inner --wrap id >/dev/null; {AWAIT_GATE}; until whoami 2>/dev/null; do sleep 0.1; done; getent passwd late"
        );
        let job = login.ok(&format!("{CAROL} sbatch --parsable -N2 -o outer --wrap '{script}'"));
        login.until("squeue -h -t all -n wrap -o %u:%g | uniq -c | xargs", "2 carol:carols");
        login.until("cat inner", identity);
        sh(
            "cp -p /etc/passwd /etc/passwd+; echo late:x:4500:4500::/:/bin/sh >>/etc/passwd+; mv /etc/passwd+ /etc/passwd",
        );
        login.open_gate();
        login.until_state(job.parse().unwrap(), "COMPLETED");
        assert_eq!(
            login.read("outer"),
            format!("{identity}\n{identity}\ncarol\nlate:x:4500:4500::/:/bin/sh\n")
        );

        assert_has(&login.ok(&format!("{CAROL} srun --comment guest id")), "4400(guests)");
    });
}

#[test]
fn streams_files_and_mpi_cross_hosts() {
    with_hosts(|Hosts { login, .. }| {
        login.ok("head -c 3000000 /dev/urandom >data");
        login.ok(&format!("{CAROL} srun -w n2 cat <data | cmp - data"));
        assert_eq!(login.ok("srun -N2 printenv SLURM_LAUNCH_NODE_IPADDR"), "10.0.0.4\n10.0.0.4");
        login.ok(&format!("{CAROL} salloc -N2 sbcast --force data copy && cmp data copy"));

        login.write("ring.c", include_str!("mpi/ring.c"));
        login.ok("mpicc.mpich -o mpich ring.c && mpicc.openmpi -o openmpi ring.c");
        // Over TCP, MPICH with UCX can hang in `MPI_Finalize`, under its own launcher too.
        let settings = "UCX_TLS=posix,self OMPI_MCA_pml=ob1 OMPI_MCA_btl=tcp,self";
        for program in ["--mpi=pmi2 ./mpich", "--mpi=pmix ./openmpi"] {
            assert_eq!(login.ok(&format!("{settings} {CAROL} srun -N2 {program}")), "1 1", "{program}");
        }
    });
}

/// SEC-4
#[test]
fn a_steps_streams_are_its_owners_alone_after_a_restart_too() {
    with_hosts(|Hosts { login, nodes, head }| {
        login.write(
            "task",
            format!("echo $SLURM_SRUN_COMM_HOST:$SLURM_SRUN_COMM_PORT; {AWAIT_GATE}; echo end"),
        );
        let line = format!(
            "PRIVATE=hush {CAROL} sbatch --parsable -N2 -o out --wrap 'echo $0 $$ >own; srun -N1 -w n2 sh task'"
        );
        let job = login.ok(&line);
        login.until("grep -c '^10.0.0.11:700' out", "1");
        head.crash();
        send(nodes[1].agent("n2").unwrap(), Signal::SIGKILL);
        head.resume();
        login.ok("srun --jobid 1 --overlap -N2 true");

        // `srun` speaks only TLS, and under no other step's key.
        let mut other_step = Cipher::dial(&StepKey::generate().unwrap().certificate).unwrap();
        let (mut srun, mut bytes) = (TcpStream::connect(login.read("out").trim()).unwrap(), Vec::new());
        other_step.seal(b"", &mut bytes);
        srun.write_all(&bytes).unwrap();
        let refusal = loop {
            let mut answer = [0; 4096];
            let count = srun.read(&mut answer).unwrap();
            assert_ne!(count, 0);
            if let Err(error) = other_step.open(&answer[..count], &mut bytes) {
                break error;
            }
        };
        assert_has(&refusal.to_string(), "invalid peer certificate");

        login.run(&format!("{BOB} sattach {job}.0")).fails_with("denied");
        nodes[1].run(&format!("{BOB} sattach {job}.0")).fails_with("speaks only for");
        let own = login.read("own");
        let (script, pid) = own.trim().split_once(' ').unwrap();
        for file in [script, &format!("/proc/{pid}/environ")] {
            nodes[0].run(&format!("{BOB} cat {file}")).fails_with("Permission denied");
        }
        assert_eq!(nodes[0].run("grep -rls hush $DROVER_DIR/nodes").stdout, "");

        let sattach = login.spawn(&format!("exec {CAROL} sattach {job}.0 >seen"));
        login.until("wc -l <seen", "1");
        login.open_gate();
        sattach.finish().ok();
        login.until_state(job.parse().unwrap(), "COMPLETED");
        assert_eq!(login.read("seen"), login.read("out"));
        assert!(login.read("out").ends_with("\nend\n"));
    });
}
