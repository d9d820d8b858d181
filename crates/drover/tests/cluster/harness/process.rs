//! Commands that a test starts, and the processes that they leave.

use std::fs;
use std::io::{Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::{PATIENCE, assert_has};

#[derive(Debug)]
pub struct Output {
    command: String,
    /// As a shell would give it.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// The standard output, less its last newline, of a command that must have succeeded.
    #[track_caller]
    pub fn ok(self) -> String {
        assert!(self.code == 0, "{} exited {}:\n{}{}", self.command, self.code, self.stdout, self.stderr);
        self.stdout.trim_end().to_owned()
    }

    /// The command must have failed by its own choice, and said this.
    #[track_caller]
    pub fn fails_with(&self, words: &str) -> &Self {
        assert!((1..=2).contains(&self.code) || self.code == 255, "{self:#?}");
        assert_has(&self.stderr, words);
        self
    }
}

pub struct Running {
    command: String,
    child: Child,
    streams: [Receiver<String>; 2],
}

impl Running {
    pub fn start(mut command: Command) -> Self {
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let streams = [collect(child.stdout.take().unwrap()), collect(child.stderr.take().unwrap())];
        Self { command: format!("{:?}", command.get_args().last().unwrap_or_default()), child, streams }
    }

    /// The shell's, so a line that is to be signalled starts with `exec`.
    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id() as i32)
    }

    pub fn type_in(&mut self, text: &str) {
        self.child.stdin.as_mut().unwrap().write_all(text.as_bytes()).unwrap();
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Ends its input, and waits until it has exited and nothing holds its output open.
    pub fn finish(mut self) -> Output {
        drop(self.child.stdin.take());
        let [stdout, stderr] = self.streams.map(|stream| {
            stream.recv_timeout(PATIENCE).unwrap_or_else(|_| panic!("{} did not end", self.command))
        });
        let status = self.child.wait().unwrap();
        let code = status.code().or(status.signal().map(|signal| 128 + signal)).unwrap();
        Output { command: self.command, code, stdout, stderr }
    }
}

fn collect(mut stream: impl Read + Send + 'static) -> Receiver<String> {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        let mut bytes = Vec::new();
        stream.read_to_end(&mut bytes).unwrap();
        sender.send(String::from_utf8_lossy(&bytes).into_owned())
    });
    receiver
}

#[track_caller]
pub fn send(pid: Pid, signal: Signal) {
    kill(pid, signal).unwrap();
}

/// The living processes whose variables name a path in `folder`. Commands are started with such
/// variables, and daemons and jobs inherit them or are given `DROVER_DIR`.
pub fn started_under(folder: &Path) -> Vec<Pid> {
    let mark = format!("={}/", folder.display());
    let pids =
        fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    pids.filter(|pid| {
        fs::read(format!("/proc/{pid}/environ"))
            .is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(&mark))
    })
    .map(Pid::from_raw)
    .collect()
}

/// Kills what `started_under` would find, when it is dropped or the tests' process dies.
pub struct Reaper(Child);

impl Reaper {
    pub fn watch(folder: &Path) -> Self {
        let script = r#"read -r _
            while pids=$(grep -lsF -- "=$1/" /proc/[0-9]*/environ | cut -d/ -f3); [ -n "$pids" ]; do
                kill -KILL $pids
            done"#;
        let mut command = Command::new("/bin/sh");
        // In a group of its own, it outlives a Ctrl-C.
        command.args(["-c", script, "reaper"]).arg(folder).process_group(0);
        Self(command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
    }
}

impl Drop for Reaper {
    fn drop(&mut self) {
        // Closing its input would not do while a thread with descriptors of its own holds a copy.
        let _ = self.0.stdin.as_mut().map(|input| writeln!(input));
        let _ = self.0.wait();
    }
}
