//! A cluster's whole life on AWS, from one blueprint, with the real OpenTofu against moto.

use std::time::{Duration, Instant};

use drover_testbed::rig::{Instance, json};
use nix::sys::signal::Signal;

use crate::harness::account::{Account, with_account};
use crate::harness::{AWAIT_GATE, Output, Running, assert_has, send};

/// The provider's own pauses add up to minutes. This only ends a test that hangs.
const PATIENCE: Duration = Duration::from_secs(900);

/// The example, on the rig's endpoints, with a login machine and a user.
fn blueprint(account: &Account) -> String {
    let endpoints = &account.rig.about.cloud["aws"]["endpoints"];
    let example = include_str!("deployment/aws.yaml");
    let key = account.public_key("alice");
    example.replace("us-east-1 }", &format!("us-east-1, endpoints: {endpoints} }}"))
        + &format!(
            "login: {{ machine: m6i.large }}\nusers: {{ alice: {{ uid: 2001, ssh_keys: [{key}] }} }}\n"
        )
}

fn start(account: &Account, arguments: &str) -> Running {
    let mut command = account.command(&format!("exec drover {arguments}"));
    command
        .env("TF_CLI_CONFIG_FILE", std::env::var_os("TF_CLI_CONFIG_FILE").expect("run this by scripts/test"));
    let path = format!("{}:{}", account.path("../bin").display(), std::env::var("PATH").unwrap());
    command.env("PATH", path).envs(&account.rig.about.environment).env("CHECKPOINT_DISABLE", "1");
    Running::start(command)
}

fn wait(mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < PATIENCE, "`drover` has hung");
        std::thread::sleep(Duration::from_millis(200));
    }
}

fn drover(account: &Account, arguments: &str) -> Output {
    let (began, mut running) = (Instant::now(), start(account, arguments));
    wait(|| running.has_ended());
    let output = running.finish();
    println!("$ drover {arguments} ({:.0?})\n{}{}", began.elapsed(), output.stdout, output.stderr);
    output
}

#[track_caller]
fn only(account: &Account, role: &str) -> Instance {
    let [machine] = account.machines(role).try_into().unwrap_or_else(|all| panic!("{role}: {all:#?}"));
    machine
}

#[test]
fn a_cluster_is_made_changed_given_a_new_head_and_destroyed() {
    with_account(|account| {
        let inventory = || account.rig.ask::<Vec<String>>("inventory", json!({}));
        let (before, first) = (inventory(), blueprint(account));
        let apply = |text: &str, flags: &str| {
            account.write("lab.yaml", text);
            drover(account, &format!("apply --yes {flags} lab.yaml"))
        };

        // The first `apply` is interrupted once OpenTofu has launched the machines.
        account.write("lab.yaml", &first);
        let mut interrupted = start(account, "apply --yes lab.yaml");
        let has_booted = |role| account.machines(role).iter().any(|it| it.console.lines().count() > 1);
        wait(|| interrupted.has_ended() || (has_booted("head") && has_booted("login")));
        assert!(!interrupted.has_ended(), "{:#?}", interrupted.finish());
        send(interrupted.pid(), Signal::SIGINT);
        assert_eq!(interrupted.finish().code, 130);
        apply(&first, "").ok();
        let (head, login) = (only(account, "head"), only(account, "login"));

        // Alice is one user on all three, with one home. Her first job's node is launched for it.
        let alice = |machine: &Instance, line: &str| account.ssh("alice", machine, line).ok();
        let who = "id -u; id -un; cat ~/mark";
        alice(&head, "echo shared >mark");
        assert_eq!([alice(&head, who), alice(&login, who)], ["2001\nalice\nshared"; 2]);
        assert_eq!(
            alice(&login, &format!("srun -w cpu-1 sh -c '{who}; echo $SLURMD_NODENAME'")),
            "2001\nalice\nshared\ncpu-1"
        );

        // The controller has launched that node with the head's role, whose server she cannot reach.
        let metadata = account.rig.about.cloud["aws"]["endpoints"]["metadata"].as_str().unwrap();
        let ask = format!("curl -sS -X PUT {metadata}/latest/api/token");
        let is_guarded = |head: &Instance| account.ssh("alice", head, &ask).code == 7;
        assert!(is_guarded(&head));
        assert_eq!(drover(account, &format!("ssh -- sudo {ask}")).ok(), "token");

        // The dashboard is reached from here through a tunnel, which goes when the command does.
        let web = start(account, "web --print >link");
        wait(|| account.read("link").ends_with('\n'));
        let link = account.read("link");
        let (url, code) = link.trim().split_once("#code=").unwrap();
        let sign_in = format!(r#"curl -fsS --noproxy '*' -d '{{"code": "{code}"}}' {url}dashboard/session"#);
        assert_has(&account.ok(&sign_in), "token");
        send(web.pid(), Signal::SIGTERM);
        web.finish();
        assert_eq!(account.run(&sign_in).code, 7);

        alice(&login, &format!("sbatch -w cpu-1 --wrap '{AWAIT_GATE}' && sbatch --hold --wrap true"));
        let history = "sacct -nXPD -o JobID,State";
        account.until_on("alice", &login, history, "1|COMPLETED\n2|RUNNING");
        let record =
            |machine: &Instance| alice(machine, &format!("{history},Start,NodeList; squeue -ho %i:%T"));
        let (known, partitions) = (record(&head), || alice(&login, "sinfo -ho %R | sort -u | xargs"));
        assert_has(&known, "3:PENDING");

        // A partition comes and goes, and nothing else changes.
        let second = first.replace("partitions:\n", "partitions:\n  debug: { pools: [cpu] }\n");
        assert_has(&apply(&second, "").ok(), "Infrastructure: no changes.");
        assert_eq!(partitions(), "compute debug");
        assert_has(&drover(account, "apply --yes --previous lab").ok(), "Infrastructure: no changes.");
        assert_eq!(partitions(), "compute");
        assert_eq!((only(account, "head").id, record(&head)), (head.id.clone(), known.clone()));

        // A shared disk takes a new head, which has to be allowed.
        let third = first.replace("storage:\n", "storage:\n  /apps: { head: true }\n");
        apply(&third, "").fails_with("--allow-destroy head");
        assert_eq!(only(account, "head").id, head.id);
        let host_keys = |head: &Instance| alice(head, "cat /etc/ssh/ssh_host_*.pub");
        let old_keys = host_keys(&head);
        apply(&third, "--allow-destroy head").ok();
        let new_head = only(account, "head");
        assert_ne!(new_head.id, head.id);
        // Its own user data resumed the controller, from a disk that it did not format.
        assert_has(&new_head.console, "starting the controller");
        assert!(!new_head.console.contains("making a file system on /dev/sdf"), "{}", new_head.console);
        assert_eq!((record(&new_head), host_keys(&new_head)), (known, old_keys));
        assert!(is_guarded(&new_head));
        alice(&login, "test -d /apps && touch gate");
        account.until_on("alice", &login, history, "1|COMPLETED\n2|COMPLETED");

        drover(account, "destroy --yes --delete-data lab").ok();
        assert_eq!(inventory(), before);
    });
}
