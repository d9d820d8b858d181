//! Two controllers, PostgreSQL, a login host and four nodes, each host in a network namespace.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use drover_testbed::Postgres;
use nix::sys::signal::Signal;

use crate::harness::namespace::{Mount, isolated};
use crate::harness::{AWAIT_GATE, Cluster, send, two_other_users, wait_for};

const SITE: &str = "\
ClusterName=test
DefMemPerCPU=500
KillWait=1
SlurmdTimeout=60
NodeName=n[1-4]
PartitionName=main Nodes=ALL Default=YES
";

/// Each user submits a job, notes it if it was acknowledged, and goes on until the gate opens.
const STREAM: &str = r#"i=0
until [ -e gate ]; do
    i=$((i + 1)); name=$(id -un)-$i
    sbatch -J "$name" -o /dev/null --wrap "echo $name >>ran-$(id -un)" >/dev/null && echo "$name" >>"acknowledged-$(id -un)"
    sleep 0.2
done"#;

pub fn ip(words: &str) {
    assert!(Command::new("ip").args(words.split(' ')).status().unwrap().success(), "ip {words}");
}

/// A host on the bridge, at 10.0.0.`number`.
pub fn host(number: u8) -> Cluster {
    ip(&format!("netns add h{number}"));
    ip(&format!("link add v{number} master switch up type veth peer name eth0 netns h{number}"));
    ip(&format!("-n h{number} address add 10.0.0.{number}/24 dev eth0"));
    ["lo", "eth0"].iter().for_each(|device| ip(&format!("-n h{number} link set {device} up")));
    let mut host = Cluster::unstarted_for_all_users();
    host.network = Some(format!("/run/netns/h{number}").into());
    host
}

#[test]
fn no_job_is_lost_or_doubled_whatever_happens_to_the_leader() {
    let Some(users) = two_other_users() else { return };
    isolated(|| {
        let _own_names = Mount::tmpfs(Path::new("/run"), 1);
        // Left to itself, a bridge changes its address as ports are added.
        ip("link add switch address 02:00:00:00:00:01 up type bridge");
        ip("address add 10.0.0.1/24 dev switch");
        let mut database = Postgres::start_on([10, 0, 0, 1].into());
        let controllers = [2, 3].map(|number| {
            let (controller, url) = (host(number), database.url());
            controller.write("slurm.conf", SITE);
            controller.ok(&format!(
                "drover up --detach --database '{url}' --listen 10.0.0.{number}:6817 slurm.conf"
            ));
            controller
        });
        let join = |number, options: &str| {
            let host = host(number);
            host.ok(&controllers[1].ok(&format!("drover token {options}")));
            host
        };
        let login = join(4, "--login --name login");
        let _nodes = [1, 2, 3, 4].map(|number| join(10 + number, &format!("--name n{number}")));
        login.until("sinfo -h -o '%D %t'", "4 idle");
        let as_user = |index: usize| {
            format!("setpriv --reuid {} --regid {} --clear-groups", users[index].uid, users[index].gid)
        };

        login.write("ring.c", include_str!("mpi/ring.c"));
        login.ok("mpicc.openmpi -o ring ring.c");
        let mpi = format!(
            "OMPI_MCA_pml=ob1 OMPI_MCA_btl=tcp,self {} sbatch -QW -N4 -o ring.out --wrap 'srun --mpi=pmix ./ring'; cat ring.out",
            as_user(0)
        );
        assert_eq!(login.ok(&mpi), "1 1 1 1");

        let task = format!("touch up.$SLURM_PROCID; {AWAIT_GATE}; echo through");
        let interactive = login.spawn(&format!("{} srun -N4 sh -c '{task}'", as_user(1)));
        login.until("ls up.* | wc -l", "4");

        login.write("stream", STREAM);
        let streams = [0, 1].map(|user| login.spawn(&format!("{} sh stream", as_user(user))));
        let jobs_run = || login.ok("cat ran-* 2>/dev/null | wc -l").parse::<u32>().unwrap();
        let until_work_goes_on = || {
            let before = jobs_run();
            wait_for("more jobs to run", || jobs_run() >= before + 10);
        };
        let settled_leader = || {
            until_work_goes_on();
            wait_for("one leader", || controllers[0].leads() != controllers[1].leads());
            usize::from(controllers[1].leads())
        };

        let leader = &controllers[settled_leader()];
        leader.crash();
        until_work_goes_on();
        leader.resume();

        let leader = &controllers[settled_leader()];
        send(leader.controller(), Signal::SIGSTOP);
        until_work_goes_on();
        let newest = login.submit("--hold", "true");
        send(leader.controller(), Signal::SIGCONT);
        assert_eq!(leader.ok(&format!("squeue -h -j {newest} -o %T")), "PENDING");
        login.ok(&format!("scancel {newest}"));

        let link = 2 + settled_leader();
        ip(&format!("link set v{link} down"));
        until_work_goes_on();
        ip(&format!("link set v{link} up"));

        settled_leader();
        database.crash();
        login
            .run("scontrol update NodeName=n1 State=DRAIN Reason=unsaved")
            .fails_with("cannot write the database");
        assert_eq!(login.ok("squeue -h -n sh -o %T"), "RUNNING");
        database.resume();
        settled_leader();

        login.open_gate();
        for stream in streams {
            stream.finish();
        }
        assert_eq!(interactive.finish().ok(), ["through"; 4].join("\n"));
        login.until("squeue -h && echo empty", "empty");
        let lines = |line| Vec::from_iter(login.ok(line).lines().map(String::from));
        assert_eq!(lines("sort ran-*"), lines("sort acknowledged-*"));
        let endings = BTreeSet::from_iter(lines("sacct -aDXnP -u daemon,nobody -o State"));
        assert_eq!(endings, ["COMPLETED".to_owned()].into());
        assert_eq!(login.ok("sinfo -h -o '%D %t %E'"), "4 idle none");
        // The standby goes first, or it would take over.
        controllers[usize::from(controllers[0].leads())].ok("drover down");
        controllers.iter().filter(|it| it.leads()).for_each(|leader| _ = leader.ok("drover down"));
    });
}
