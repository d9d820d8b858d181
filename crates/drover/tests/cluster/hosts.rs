//! Hosts that join over TLS, and how far each is trusted.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use drover_wire::remote::{Consent, Greeting, Invitation, Response, Role};
use drover_wire::tls::{self, Dialler, Identity};
use drover_wire::{Client, ClusterDir, HostOrder, Reply, Request, frame};
use nix::sys::signal::Signal;

use crate::harness::{
    AWAIT_GATE, Cluster, assert_has, free_address, send, two_other_users, wait_for, with_clock,
};

const SITE: &str = "\
ClusterName=test
DefMemPerCPU=100
KillWait=1
NodeName=n[1-2]
PartitionName=main Nodes=ALL Default=YES
PartitionName=spare
";

fn controller() -> (Cluster, SocketAddr) {
    let (head, address) = (Cluster::unstarted_for_all_users(), free_address());
    head.write("slurm.conf", SITE);
    head.ok(&format!("drover up --detach --listen {address} slurm.conf"));
    (head, address)
}

const STATES: &str = "sinfo -hN -o '%N %P %t'";

#[test]
fn static_dynamic_and_login_hosts_join_with_one_command_each() {
    let (head, _) = controller();
    let _static = head.joined("--name n1");
    let dynamic = head.joined("--name extra --partition main,spare --feature fast");
    let login = head.joined("--name door --login");
    login.until(
        "sinfo -hN -t idle -n n1,extra -o '%N %P %t'",
        "extra main* idle\nextra spare idle\nn1 main* idle",
    );
    assert_eq!(login.ok("srun -N2 -l printenv SLURMD_NODENAME | sort"), "0: extra\n1: n1");
    let job = login.submit("-C fast", "srun printenv SLURMD_NODENAME");
    login.until_ended(job, "COMPLETED|0:0");
    assert_eq!(login.read(&format!("slurm-{job}.out")), "extra\n");
    assert_eq!(head.ok("drover hosts | cut -c1-12"), "HOST   ROLE \ndoor   login\nextra  node \nn1     node");

    // The file does not speak of a dynamic node, and a restart keeps it with its job.
    let job = login.submit("-w extra", AWAIT_GATE);
    login.until_state(job, "RUNNING");
    assert!(!head.ok("drover plan slurm.conf").contains("extra"));
    head.ok("scontrol reconfigure");
    head.crash();
    head.resume();
    send(dynamic.controller(), Signal::SIGKILL);
    dynamic.resume();
    login.open_gate();
    login.until_ended(job, "COMPLETED|0:0");

    // Shutting a host down leaves the cluster up.
    login.ok("drover down");
    dynamic.ok("drover down");
    dynamic.until_no_process_is_left();
    assert_has(&head.ok(STATES), "n1 main* idle");
}

#[test]
fn dynamic_nodes_enter_partitions_by_their_features() {
    let head = Cluster::unstarted();
    head.write(
        "slurm.conf",
        "ClusterName=test\nMaxNodeCount=9\nNodeSet=quick Feature=fast\nPartitionName=first Default=YES\n\
         PartitionName=fast Nodes=quick\n",
    );
    head.ok(&format!("drover up --detach --listen {} slurm.conf", free_address()));
    let _nodes = [head.joined("--name a --feature fast"), head.joined("--name b")];
    head.until(STATES, "a fast idle\nb first* idle");
    head.ok("echo PartitionName=every Nodes=ALL >>slurm.conf && scontrol reconfigure");
    assert_eq!(head.ok("sinfo -hp every -o %N"), "a,b");
}

#[test]
fn a_used_expired_foreign_or_damaged_token_is_refused() {
    let ((head, _), (other, _), host) = (controller(), controller(), Cluster::unstarted());
    let used = head.ok("drover token --name n1");
    let first = Cluster::unstarted();
    first.ok(&used);
    host.run(&used).fails_with("has been used");
    host.run(&head.ok("drover token --valid-for 0 && sleep 0.01")).fails_with("has expired");
    host.run(&used[..used.len() - 9]).fails_with("not a whole token");
    host.run(&format!("{} --name n1", head.ok("drover token"))).fails_with("a host named n1 has joined");
    host.run(&format!("{} --name n2", head.ok("drover token --partition spare")))
        .fails_with("gives node n2 its");
    host.run(&format!("{} --name ../n", head.ok("drover token"))).fails_with("ASCII letters");

    let token = |cluster: &Cluster| -> drover_wire::remote::Token {
        cluster.ok("drover token").rsplit(' ').next().unwrap().parse().unwrap()
    };
    let (ours, theirs) = (token(&head), token(&other));
    let wrong_secret = drover_wire::remote::Token { secret: theirs.secret.clone(), ..ours.clone() };
    host.run(&format!("drover join {wrong_secret}")).fails_with("is not this cluster's");
    let wrong_controller = drover_wire::remote::Token { controllers: ours.controllers, ..theirs };
    host.run(&format!("drover join {wrong_controller}")).fails_with("another cluster's controller");
    assert_eq!(head.ok("drover hosts | wc -l"), "2");
}

#[test]
fn a_compute_node_cannot_administer() {
    let (head, _) = controller();
    let (node, _other) = (head.joined("--name n1"), head.joined("--name n2"));
    node.until(STATES, "n1 main* idle\nn2 main* idle");
    let job = head.submit("--hold", "echo secret");
    node.write("slurm.conf", SITE.replace("spare", "mine"));
    for line in [
        "sbatch --wrap true",
        "srun true",
        "drover token --login",
        "drover revoke n2",
        "drover apply --yes slurm.conf",
        "scontrol reconfigure",
        "scontrol update NodeName=n2 State=DRAIN Reason=spite",
        "scontrol update NodeName=n1 State=DOWN Reason=spite",
        &format!("scontrol release {job}"),
    ] {
        node.run(line).fails_with("speaks only for users with a job on it");
    }
    assert_eq!(node.run(&format!("scontrol write batch_script {job} -")).stdout, "");
    node.run(&format!("scancel {job}"));
    assert_eq!(node.ok("squeue -h -o %T"), "PENDING");
    node.ok("scontrol update NodeName=n1 State=DRAIN Reason=fan");
    assert_eq!(head.ok(STATES), "n1 main* drain\nn2 main* idle");
    node.ok("scontrol update NodeName=n1 State=RESUME");
}

#[test]
fn a_compute_node_speaks_only_for_its_own_jobs_users() {
    let Some([alice, bob]) = two_other_users() else { return };
    let (head, _) = controller();
    let (node, _other) = (head.joined("--name n1"), head.joined("--name n2"));
    let secret = head.run_as(&bob, "sbatch --parsable --hold --wrap 'echo secret'").ok();
    let job = head.run_as(&alice, &format!("sbatch --parsable -w n1 --wrap '{AWAIT_GATE}'")).ok();
    head.until_state(job.parse().unwrap(), "RUNNING");
    node.run_as(&alice, "sbatch --hold --wrap true").ok();
    node.run_as(&bob, "sbatch --hold --wrap true").fails_with("speaks only for");
    assert_eq!(node.run_as(&alice, &format!("scontrol write batch_script {secret} -")).stdout, "");
    head.run_as(&bob, "drover token").fails_with("denied");
    head.open_gate();

    // Root's job may run steps on its one node, and never on another.
    head.ok("sbatch -W -w n1 --wrap 'srun true'");
    let own = head.submit("-w n1", "sleep 600");
    head.until_state(own, "RUNNING");
    node.run(&format!("scontrol requeue {own}")).fails_with("denied");
    node.run(&format!("scontrol update JobId={own} Name=/chosen")).fails_with("denied");
    node.ok(&format!("scancel {own}"));
    assert_eq!(head.run("sbatch -W -N2 -o wide --wrap 'srun true'").code, 1);
    assert_has(&head.read("wide"), "for root only within that node");
}

#[test]
fn on_a_login_host_one_user_cannot_reach_anothers_job() {
    let Some([alice, bob]) = two_other_users() else { return };
    let (head, _) = controller();
    let (_node, login) = (head.joined("--name n1"), head.joined("--name door --login"));
    let script = format!("srun sh -c \"touch up; {AWAIT_GATE}\"");
    let job = login.run_as(&alice, &format!("KEY=private sbatch --parsable -w n1 --wrap '{script}'")).ok();
    login.until("ls up", "up");
    assert_has(&login.run_as(&alice, &format!("sacct -j {job} --env-vars")).ok(), "KEY=private");
    for line in [
        format!("sbatch --uid {} --wrap true", alice.name),
        format!("srun --jobid {job} --overlap true"),
        format!("sattach {job}.0"),
        format!("sbcast -j {job} /etc/passwd copy"),
        format!("scancel {job}"),
        "cat $DROVER_DIR/state/*".into(),
    ] {
        assert_ne!(login.run_as(&bob, &line).code, 0, "{line}");
    }
    let shown = login.run_as(&bob, &format!("sacct -aj {job} --env-vars; sacct -aj {job} --batch-script; scontrol write batch_script {job} -")).stdout;
    assert!(!shown.contains("private") && !shown.contains("touch up"), "{shown}");
    login.open_gate();
    login.until_ended(job.parse().unwrap(), "COMPLETED|0:0");
}

/// OPS-3
#[test]
fn a_node_whose_clock_is_hours_off_works() {
    let (head, _) = controller();
    let shifted = [("n1", "-5h"), ("n2", "+9h")].map(|(name, shift)| {
        let (node, join) = (Cluster::unstarted(), head.ok(&format!("drover token --name {name}")));
        node.ok(&format!("{} {join}", with_clock(shift)));
        node
    });
    for name in ["n1", "n2"] {
        let job = head.submit(&format!("-w {name} -t 5"), "true");
        head.until_ended(job, "COMPLETED|0:0");
        let elapsed: u32 = head.ok(&format!("sacct -nP -j {job}.batch -o ElapsedRaw")).parse().unwrap();
        assert!(elapsed < 3600, "{elapsed}");
    }
    assert_eq!(
        head.ok("grep -cE 'clock is off.* seconds=(-1[78]|32)[0-9]{3}$' $DROVER_DIR/controller.log"),
        shifted.len().to_string()
    );
}

#[test]
fn certificates_renew_and_a_revoked_host_is_cut_off() {
    let (head, _) = controller();
    let node = head.joined("--name extra --certificate-lifetime 12s");
    let expiry = || head.ok("drover hosts | awk 'NR == 2 { print $3 }'");
    let first = expiry();
    head.until(&format!("[ $(date +%s) -gt $(date -d {first} +%s) ] && echo past"), "past");
    assert!(expiry() > first);
    node.until("sinfo -hN -n extra -o %t", "idle");

    head.ok("drover revoke extra");
    // If it was renewing its certificate just then, it hears why only when it calls again.
    node.until("sinfo 2>&1 | grep -c 'has been revoked'", "1");
    head.until("sinfo -hN -o %N", "n1\nn2");
    head.run("drover revoke extra").fails_with("no host named extra");
    node.ok(&head.ok("drover token --name extra"));
    node.until("sinfo -hN -n extra -o %t", "idle");
}

#[test]
fn a_host_that_joins_under_another_name_ends_its_old_nodes_jobs() {
    let (head, _) = controller();
    let node = head.joined("--name n1");
    head.submit("-w n1", "echo $$ >pid; exec sleep 600");
    wait_for("the job to start", || head.read("pid").ends_with('\n'));
    node.ok(&head.ok("drover token --name n2"));
    head.until("kill -0 $(cat pid) || echo gone", "gone");
    head.until("sinfo -hN -n n2 -o %t", "idle");
    head.ok("scontrol update NodeName=n1 State=DOWN Reason=renamed");
}

/// Joins with no daemon, and returns what dials as that host.
async fn join_bare(head: &Cluster, name: String, role: Role) -> Dialler {
    let day = Duration::from_secs(86_400);
    let order =
        HostOrder::Invite { invitation: Invitation { name: None, role, lifetime: day }, valid_for: day };
    let reply = Client::new(ClusterDir::new(&head.dir)).call(&Request::Hosts(order));
    let Ok(Reply::Token(token)) = reply else { panic!("{reply:?}") };
    let ((key, public_key), stranger) =
        (tls::new_key().unwrap(), Dialler::new(&token.authority, None).unwrap());
    let greeting = Greeting::Join { secret: token.secret, name: name.into(), public_key };
    let (_, response) = stranger.greet(&token.controllers[0], &greeting).await.unwrap();
    let Response::Certificate { certificate, .. } = response else { panic!("{response:?}") };
    Dialler::new(&token.authority, Some(&Identity { certificate, key })).unwrap()
}

#[tokio::test]
async fn hundreds_of_hosts_join_together_and_only_nodes_are_offered_a_longer_interval() {
    let (head, address) = controller();
    let (mut nodes, role) = (Vec::new(), Role::Node { partitions: Vec::new(), features: Vec::new() });
    for batch in 0..26 {
        let joins = (0..20).map(|number| join_bare(&head, format!("d{batch}-{number}"), role.clone()));
        nodes.extend(futures_util::future::join_all(joins).await);
    }
    assert_eq!(head.ok("sinfo -hN -p main -o %N | grep -c ^d"), "520");
    let (login, address) = (join_bare(&head, "door".into(), Role::Login).await, address.to_string());
    let offer =
        |response| if let Response::Standing(standing) = response { standing.interval } else { panic!() };
    assert_eq!(offer(login.greet(&address, &Greeting::Watch).await.unwrap().1), None);
    let (mut watch, first) = nodes[0].greet(&address, &Greeting::Watch).await.unwrap();
    assert_eq!(offer(first), Some(Duration::from_millis(521)));
    frame::send(&mut watch.writer, &Consent {}).await.unwrap();
    for _ in 0..3 {
        assert!(offer(watch.reader.next().await.unwrap().unwrap()).is_some());
    }
    head.ok("drover revoke d0-0");
    while let Ok(Some(Response::Standing(_))) = watch.reader.next().await {}

    let node = head.joined("--name n1");
    node.until("sinfo -hN -n n1 -o %t", "idle");
    head.crash();
    head.resume();
    assert_eq!(head.ok("srun -w n1 printenv SLURMD_NODENAME"), "n1");
}

#[test]
fn a_stranger_costs_one_connection() {
    let (head, address) = controller();
    for bytes in [&b"GET / HTTP/1.1\r\n\r\n"[..], &[0x16, 3, 1, 0xff, 0xff], &[0x16, 3, 1, 0, 9, 1]] {
        let mut stream = TcpStream::connect(address).unwrap();
        stream.write_all(bytes).unwrap();
        let _ = stream.read_to_end(&mut Vec::new());
    }
    head.joined("--name n1").until("sinfo -hN -n n1 -o %t", "idle");
}

#[test]
fn keys_that_others_can_write_are_refused() {
    let (head, _) = controller();
    head.ok("drover down && chmod g+w $DROVER_DIR/state/drover.db");
    head.run("drover up --detach").fails_with("other users can write");
    head.ok("chmod g-w $DROVER_DIR/state/drover.db && drover up --detach");
    head.ok("drover token");
}

#[test]
fn a_folder_of_commands_that_another_user_made_is_refused() {
    let Some([user, _]) = two_other_users() else { return };
    let head = Cluster::unstarted();
    head.ok(&format!("install -d -o {} $DROVER_DIR/bin", user.uid));
    head.run("drover up --detach").fails_with("bin belongs to user");
}

#[test]
fn a_controller_that_does_not_listen_says_how_to() {
    let head = Cluster::with_conf(crate::harness::TWO_NODES);
    head.run("drover token").fails_with("--listen");
}
