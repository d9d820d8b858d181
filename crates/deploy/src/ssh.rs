//! Reaches heads and login machines with the system's `ssh`.

use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use drover_cloud::provider::Environment;
use drover_host::ADMIN;
use drover_host::remote::{self, Call, Status};

use crate::state::{Machine, Machines};
use crate::{Console, files};

pub const KEY: &str = "ssh_key";
/// A folder, with a file for each machine.
pub const KNOWN_HOSTS: &str = "known_hosts";
/// What `ssh` exits with when the fault is its own.
const NOT_REACHED: i32 = 255;

#[derive(Debug, thiserror::Error)]
#[error("cannot reach {machine} over SSH: {cause}")]
pub struct Unreachable {
    machine: String,
    cause: String,
}

pub struct Ssh<'a> {
    /// The deployment's.
    pub folder: &'a Path,
    /// Whether its key is the one that the cluster was made with. Naming any key hides the user's usual ones.
    pub has_key: bool,
    pub machines: &'a Machines,
    pub environment: &'a Environment,
    pub console: &'a dyn Console,
}

#[derive(Clone, Copy, PartialEq)]
enum HostKey {
    /// The first that is seen is kept, and any other is refused from then on.
    Pinned,
    /// For a machine that may be about to take over its predecessor's. It is told no secret.
    Unsettled,
}

/// Makes the deployment's key unless it has one, and returns its public half.
pub fn make_key(folder: &Path, name: &str, environment: &Environment) -> Result<String> {
    let (key, public) = (folder.join(KEY), folder.join(KEY).with_extension("pub"));
    let read = || std::fs::read_to_string(&public).ok().filter(|it| it.ends_with('\n') && key.exists());
    if read().is_none() {
        files::remove(&key)?;
        let mut command = Command::new("ssh-keygen");
        command.args(["-q", "-t", "ed25519", "-N", "", "-C", &format!("drover-{name}"), "-f"]).arg(&key);
        let output = command.env_clear().envs(&environment.0).output();
        let output = output.context("cannot run ssh-keygen; install OpenSSH's client")?;
        anyhow::ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
    Ok(read().context("ssh-keygen made no key")?.trim().to_owned())
}

/// A path as the value of an option, in which spaces divide and `%` expands.
fn option(name: &str, path: &Path) -> String {
    let path = path.to_string_lossy().replace('\\', "\\\\").replace('"', "\\\"").replace('%', "%%");
    format!("{name}=\"{path}\"")
}

fn plain(id: &str) -> String {
    id.replace(|letter: char| !letter.is_ascii_alphanumeric(), "-")
}

impl Ssh<'_> {
    fn pin(&self, machine: &Machine) -> std::path::PathBuf {
        self.folder.join(KNOWN_HOSTS).join(plain(machine.disk.as_ref().unwrap_or(&machine.id)))
    }

    /// All of `ssh`'s arguments up to the host. The user's own configuration and keys still count.
    fn arguments(&self, machine: &Machine, user: &str, host_key: HostKey, is_batch: bool) -> Vec<String> {
        let pin = self.pin(machine);
        let known = if host_key == HostKey::Pinned { &pin } else { Path::new("/dev/null") };
        let mut options = vec![
            format!("HostKeyAlias={}", pin.file_name().unwrap_or_default().display()),
            option("UserKnownHostsFile", known),
        ];
        options.extend(
            [
                "StrictHostKeyChecking=accept-new",
                "CheckHostIP=no",
                "ControlPath=none",
                "ConnectTimeout=10",
                "ServerAliveInterval=15",
                "LogLevel=ERROR",
            ]
            .map(String::from),
        );
        if is_batch {
            let quiet = ["BatchMode=yes", "RequestTTY=no", "ForwardAgent=no", "ClearAllForwardings=yes"];
            options.extend(quiet.map(String::from));
        }
        if user == ADMIN && self.has_key {
            options.push(option("IdentityFile", &self.folder.join(KEY)));
        }
        // A machine with no public address is reached through one that has, if there is one.
        let gateway = self.machines.all().find(|it| it.public_ip.is_some());
        if let Some(gateway) = gateway.filter(|_| machine.public_ip.is_none()) {
            let mut words = vec!["ssh".into(), "-W".into(), format!("[{}]:22", machine.private_ip)];
            words.extend(self.arguments(gateway, user, host_key, is_batch));
            let line = shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default();
            options.push(format!("ProxyCommand={}", line.replace('%', "%%")));
        }
        let options = options.into_iter().flat_map(|option| ["-o".into(), option]);
        options.chain(["-l".into(), user.into(), machine.address().to_string()]).collect()
    }

    fn command(&self, arguments: Vec<String>) -> Result<Command> {
        files::make_folder(&self.folder.join(KNOWN_HOSTS))?;
        let mut command = Command::new("ssh");
        command.args(arguments).env_clear().envs(&self.environment.0);
        Ok(command)
    }

    /// For a person. With no words, it gives a shell.
    pub fn session(&self, machine: &Machine, user: &str, words: &[String]) -> Result<Command> {
        let mut command = self.command(self.arguments(machine, user, HostKey::Pinned, false))?;
        command.args((!words.is_empty()).then_some("--")).args(words);
        Ok(command)
    }

    /// It prints a line once it is open, and lasts until its standard input is closed.
    pub fn tunnel(&self, machine: &Machine, user: &str, (here, there): (u16, u16)) -> Result<Command> {
        let forward = format!("-L127.0.0.1:{here}:127.0.0.1:{there}");
        let options = [forward, "-oExitOnForwardFailure=yes".into()];
        let mut command = self.command(
            options.into_iter().chain(self.arguments(machine, user, HostKey::Pinned, false)).collect(),
        )?;
        command.args(["--", "echo open && exec cat"]);
        Ok(command)
    }

    pub fn call<T>(&self, machine: &Machine, call: &Call<T>) -> Result<T> {
        self.call_with(machine, call, HostKey::Pinned)
    }

    /// For a call that can do without an answer. It shows no progress.
    pub fn peek<T>(&self, machine: &Machine, call: &Call<T>) -> Result<T> {
        self.exchange(machine, call, HostKey::Pinned, &|_| ())
    }

    fn call_with<T>(&self, machine: &Machine, call: &Call<T>, host_key: HostKey) -> Result<T> {
        self.exchange(machine, call, host_key, &|line| {
            self.console.progress(&format!("  {}: {line}", machine.name))
        })
    }

    fn exchange<T>(
        &self,
        machine: &Machine,
        call: &Call<T>,
        host_key: HostKey,
        show: &dyn Fn(&str),
    ) -> Result<T> {
        let mut command = self.command(self.arguments(machine, ADMIN, host_key, true))?;
        command.arg(&call.command).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().context("cannot run ssh; install OpenSSH's client")?;
        let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let ((mut stdin, mut stdout), stderr) = pipes.context("ssh has no pipes")?;
        let (mut output, mut said, input) = (Vec::new(), Vec::new(), &call.input);
        std::thread::scope(|scope| {
            // If either fails, so does `ssh`, and it says why.
            scope.spawn(move || stdin.write_all(input));
            scope.spawn(|| stdout.read_to_end(&mut output));
            for line in BufReader::new(stderr).split(b'\n').map_while(Result::ok) {
                // A machine's words must not drive the terminal.
                let line = String::from_utf8_lossy(&line).replace(char::is_control, "");
                if !is_about_the_connection(&line, &said) {
                    show(&line);
                }
                said.push(line);
            }
        });
        let last = said.iter().rfind(|line| !line.trim().is_empty()).cloned().unwrap_or_default();
        match child.wait()?.code() {
            Some(0) => call.answer(&output),
            Some(NOT_REACHED) => {
                let cause = if said.iter().any(|line| line.starts_with("Host key verification failed")) {
                    let pin = self.pin(machine);
                    format!("its host key has changed; if you know why, remove {}", pin.display())
                } else if last.contains("Permission denied") {
                    format!("{last} It takes the key of the machine that made it, and those of `admin` users")
                } else {
                    last
                };
                let address = machine.address();
                Err(Unreachable { machine: format!("{} at {address}", machine.name), cause }.into())
            }
            _ => Err(anyhow!("on {}: {last}", machine.name)),
        }
    }

    /// Repeats a call until the machine is reached.
    pub fn insist<T>(&self, machine: &Machine, call: &Call<T>, patience: Duration) -> Result<T> {
        self.insist_with(machine, call, HostKey::Pinned, patience)
    }

    fn insist_with<T>(
        &self,
        machine: &Machine,
        call: &Call<T>,
        key: HostKey,
        patience: Duration,
    ) -> Result<T> {
        let (began, mut reports) = (Instant::now(), 0);
        loop {
            match self.call_with(machine, call, key) {
                Err(error) if error.is::<Unreachable>() && began.elapsed() < patience => {
                    if began.elapsed().as_secs() / 30 > reports {
                        reports = began.elapsed().as_secs() / 30;
                        self.console.progress(&format!("  still waiting: {error}"));
                    }
                    std::thread::sleep(
                        (began.elapsed() / 4).clamp(Duration::from_millis(200), Duration::from_secs(5)),
                    );
                }
                result => return result,
            }
        }
    }

    /// Waits until the machine has booted, and has its disks and its lasting host key.
    pub fn prepare(&self, machine: &Machine, patience: Duration) -> Result<Status> {
        let settled = self.folder.join(KNOWN_HOSTS).join(format!("{}.settled", plain(&machine.id)));
        if settled.exists() {
            return self.insist(machine, &remote::prepare(), patience);
        }
        self.insist_with(machine, &remote::prepare(), HostKey::Unsettled, patience)?;
        // A `plan` may have pinned the key that it booted with. A predecessor's key is the one to hold it to.
        if !self.pin(machine).with_added_extension("settled").exists() {
            files::remove(&self.pin(machine))?;
        }
        let status = self.insist(machine, &remote::status(), patience)?;
        files::write(&self.pin(machine).with_added_extension("settled"), "")?;
        files::write(&settled, "").map(|()| status)
    }
}

/// What `ssh` itself says of a machine that is not ready, which would be said again at every try.
fn is_about_the_connection(line: &str, earlier: &[String]) -> bool {
    const SIGNS: [&str; 7] = [
        "ssh: connect to host",
        "Permission denied (",
        "kex_exchange_identification",
        "Connection closed by",
        "Connection reset by",
        "Connection timed out",
        "Host key verification failed",
    ];
    let is_banner = |line: &str| line.starts_with("@@@@");
    SIGNS.iter().any(|sign| line.contains(sign)) || is_banner(line) || earlier.iter().any(|it| is_banner(it))
}
