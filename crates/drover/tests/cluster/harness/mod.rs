//! A cluster in a temporary folder, driven by shell lines, and shut down however its test ends.

pub mod account;
pub mod cloud;
pub mod http;
pub mod namespace;
mod process;
pub mod resolver;

use std::fs::{self, Permissions};
use std::io::Write;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use drover_testbed::Postgres;
use nix::sys::signal::Signal;
use nix::unistd::{Pid, User, geteuid};
use tempfile::TempDir;

use self::process::Reaper;
pub use self::process::{Output, Running, send};

/// Bounds every wait. It is there to end a test that hangs, and measures nothing.
const PATIENCE: Duration = Duration::from_secs(120);

/// A line for a job's script that waits until the test calls `open_gate`.
pub const AWAIT_GATE: &str = "until [ -e gate ]; do sleep 0.1; done";

/// Two static nodes of four CPUs, for `Cluster::with_conf`.
pub const TWO_NODES: &str = "\
ClusterName=test
DefMemPerCPU=100
KillWait=1
NodeName=n[1-2] CPUs=4 RealMemory=4000
PartitionName=main Nodes=ALL Default=YES
";

/// A blueprint whose one pool, `cpu`, has one-CPU machines. Each argument is a list of YAML entries.
pub fn one_pool(machine: &str, pool: &str, settings: &str) -> String {
    format!(
        "name: test
cloud: {{ local: {{ machines: {{ small: {{ cpus: 1, memory: 1GiB, {machine} }} }} }} }}
pools: {{ cpu: {{ machines: [small], {pool} }} }}
settings: {{ kill_wait: 1s, {settings} }}
"
    )
}

pub struct Cluster {
    /// `$DROVER_DIR`. A test may change it before the cluster starts.
    pub dir: PathBuf,
    /// The file of the network namespace that its commands run in, if not the test's own.
    pub network: Option<PathBuf>,
    /// Comes before `root`, so that the processes go before their folder does.
    _reaper: Reaper,
    /// With `DROVER_TEST_STORE=postgresql`, where `with_conf` and `with_blueprint` keep the state.
    database: Option<Postgres>,
    root: TempDir,
}

impl Cluster {
    /// A working folder with `drover` on the path, and nothing running yet.
    pub fn unstarted() -> Self {
        let root = tempfile::Builder::new().prefix("drover-test-").tempdir().unwrap();
        fs::set_permissions(&root, Permissions::from_mode(0o755)).unwrap();
        let cluster = Self {
            dir: root.path().join("cluster"),
            network: None,
            database: None,
            _reaper: Reaper::watch(root.path()),
            root,
        };
        fs::create_dir(cluster.path("")).unwrap();
        fs::create_dir(cluster.binary().parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_drover"), cluster.binary()).unwrap();
        cluster
    }

    /// The same, where other users can run the binary and write in the working folder.
    pub fn unstarted_for_all_users() -> Self {
        let cluster = Self::unstarted();
        fs::set_permissions(cluster.path(""), Permissions::from_mode(0o1777)).unwrap();
        fs::set_permissions(cluster.binary().parent().unwrap(), Permissions::from_mode(0o755)).unwrap();
        // Copied here, it could still be open for writing in another test's child when it is run.
        cluster.ok("install -m 755 ../bin/drover ../bin/copy && mv ../bin/copy ../bin/drover");
        cluster
    }

    /// Runs the blueprint, from `cluster.yaml`.
    pub fn with_blueprint(text: &str) -> Self {
        Self::start("cluster.yaml", text, "")
    }

    /// Runs the `slurm.conf` on emulated nodes.
    pub fn with_conf(text: &str) -> Self {
        Self::start("slurm.conf", text, "--emulate")
    }

    fn start(file: &str, text: &str, options: &str) -> Self {
        let mut cluster = Self::unstarted();
        cluster.database =
            std::env::var("DROVER_TEST_STORE").is_ok_and(|store| store == "postgresql").then(Postgres::start);
        let database = cluster.database.as_ref().map(|server| format!("--database '{}'", server.url()));
        cluster.write(file, text);
        cluster.ok(&format!("drover up --detach {options} {} {file}", database.unwrap_or_default()));
        cluster
    }

    /// A new host that joins this cluster with a token of these options.
    pub fn joined(&self, options: &str) -> Self {
        let host = Self::unstarted_for_all_users();
        host.ok(&self.ok(&format!("drover token {options}")));
        host
    }

    fn binary(&self) -> PathBuf {
        self.root.path().join("bin/drover")
    }

    /// A file in the folder where commands and jobs run.
    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join("work").join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    /// Empty if there is no such file yet.
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub fn open_gate(&self) {
        self.write("gate", "");
    }

    /// A shell line, with none of this process's variables.
    pub fn command(&self, line: &str) -> Command {
        let system = ["/usr/local/bin", "/usr/bin", "/bin"].map(PathBuf::from);
        let path = [self.root.path().join("bin"), self.dir.join("bin")].into_iter().chain(system);
        let mut command = Command::new(if self.network.is_some() { "nsenter" } else { "/bin/sh" });
        if let Some(network) = &self.network {
            command.arg(format!("--net={}", network.display())).arg("/bin/sh");
        }
        command.args(["-c", line]).current_dir(self.path("")).env_clear();
        command.env("PATH", std::env::join_paths(path).unwrap()).env("DROVER_DIR", &self.dir);
        command.env("HOME", self.path("")).env("TMPDIR", self.path(""));
        command
    }

    pub fn spawn(&self, line: &str) -> Running {
        Running::start(self.command(line))
    }

    pub fn run(&self, line: &str) -> Output {
        self.spawn(line).finish()
    }

    pub fn run_as(&self, user: &User, line: &str) -> Output {
        let mut command = self.command(line);
        command.uid(user.uid.as_raw()).gid(user.gid.as_raw());
        Running::start(command).finish()
    }

    /// The output of a line that must succeed.
    #[track_caller]
    pub fn ok(&self, line: &str) -> String {
        self.run(line).ok()
    }

    /// Waits until a line prints `expected`.
    #[track_caller]
    pub fn until(&self, line: &str, expected: &str) {
        let mut last = String::new();
        let seen = poll(|| {
            last = self.run(line).stdout;
            last.trim_end() == expected
        });
        assert!(seen, "`{line}` never printed {expected:?}; it last printed {last:?}");
    }

    /// Submits a script, and returns the job's id.
    #[track_caller]
    pub fn submit(&self, options: &str, script: &str) -> u32 {
        let script = shlex::try_quote(script).unwrap();
        self.ok(&format!("sbatch --parsable {options} --wrap {script}")).parse().unwrap()
    }

    /// Waits until accounting has the job in a state and with an exit code, as in `FAILED|3:0`.
    #[track_caller]
    pub fn until_ended(&self, job: u32, ending: &str) {
        self.until(&format!("sacct -nXP -j {job} -o State,ExitCode"), ending);
    }

    /// Waits until `squeue` has the job in a state.
    #[track_caller]
    pub fn until_state(&self, job: u32, state: &str) {
        self.until(&format!("squeue -h -t all -j {job} -o %T"), state);
    }

    pub fn controller(&self) -> Pid {
        read_pid(self.dir.join("controller.pid")).expect("the controller has a pid file")
    }

    /// Whether this controller leads, rather than stands by.
    pub fn leads(&self) -> bool {
        !drover_wire::ClusterDir::new(&self.dir).standby_file().exists()
    }

    /// The agent of a static node.
    pub fn agent(&self, node: &str) -> Option<Pid> {
        read_pid(self.dir.join("nodes").join(node).join("agent.pid"))
    }

    /// The processes that stand for the local cloud's instances, in the order of their nodes.
    pub fn instances(&self) -> Vec<Pid> {
        let nodes = self.ok("scontrol show nodes");
        let ids = nodes.split_whitespace().filter_map(|word| word.strip_prefix("InstanceId=local-"));
        ids.filter_map(|pid| pid.parse().ok()).map(Pid::from_raw).collect()
    }

    /// Stops the daemon with SIGTERM, which leaves its jobs running, and waits until it is gone.
    pub fn stop(&self) {
        self.end_controller(Signal::SIGTERM);
    }

    /// Kills the controller with SIGKILL, and waits until it is gone.
    pub fn crash(&self) {
        self.end_controller(Signal::SIGKILL);
    }

    fn end_controller(&self, signal: Signal) {
        let controller = self.controller();
        send(controller, signal);
        wait_for("the controller to die", || !self.processes().contains(&controller));
    }

    #[track_caller]
    pub fn resume(&self) {
        self.ok("drover up --detach");
    }

    /// Every living process that came from this cluster's commands.
    pub fn processes(&self) -> Vec<Pid> {
        process::started_under(self.root.path())
    }

    #[track_caller]
    pub fn until_no_process_is_left(&self) {
        assert!(poll(|| self.processes().is_empty()), "these are left: {:?}", self.processes());
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = fs::read_to_string(self.dir.join("controller.log")).unwrap_or_default();
            let last: Vec<_> = log.lines().rev().take(30).collect();
            last.iter().rev().for_each(|line| eprintln!("controller.log: {line}"));
        } else {
            self.run("drover down");
        }
    }
}

/// Variables that shift the wall clock of the command that follows them, as by `-5h`.
pub fn with_clock(shift: &str) -> String {
    format!(
        "LD_PRELOAD=$(echo /usr/lib/*/faketime/libfaketimeMT.so.1) FAKETIME={shift} DONT_FAKE_MONOTONIC=1"
    )
}

/// A loopback address and port that nothing listens on.
pub fn free_address() -> SocketAddr {
    TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap().local_addr().unwrap()
}

fn read_pid(file: PathBuf) -> Option<Pid> {
    fs::read_to_string(file).ok()?.trim().parse().ok().map(Pid::from_raw)
}

fn poll(mut condition: impl FnMut() -> bool) -> bool {
    let (give_up, mut pause) = (Instant::now() + PATIENCE, Duration::from_millis(10));
    while !condition() {
        if Instant::now() > give_up {
            return false;
        }
        std::thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(250));
    }
    true
}

#[track_caller]
pub fn wait_for(what: &str, condition: impl FnMut() -> bool) {
    assert!(poll(condition), "gave up waiting for {what}");
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

/// Says that a test checked nothing. It goes past the capture of output, so that it is seen.
pub fn skip(reason: &str) {
    let line = format!("SKIPPED {}: {reason}\n", std::thread::current().name().unwrap_or("a test"));
    std::io::stderr().write_all(line.as_bytes()).unwrap();
}

/// Two ordinary users that every system has, if this process can act as them.
pub fn two_other_users() -> Option<[User; 2]> {
    if !geteuid().is_root() {
        skip("only root can act as other users");
        return None;
    }
    Some(["daemon", "nobody"].map(|name| User::from_name(name).unwrap().expect("a standard user")))
}
