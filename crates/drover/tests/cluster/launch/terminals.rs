//! Commands that a person runs at a terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::Child;

use nix::fcntl::{FcntlArg, FdFlag, OFlag, fcntl};
use nix::libc;
use nix::pty::{Winsize, openpty};
use nix::sys::termios::{LocalFlags, tcgetattr};

use crate::harness::{Cluster, TWO_NODES, wait_for};

struct Screen {
    master: File,
    slave: File,
    command: Child,
    shown: Vec<u8>,
}

fn size(rows: u16, columns: u16) -> Winsize {
    Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 }
}

impl Screen {
    fn run(cluster: &Cluster, line: &str) -> Self {
        let ends = openpty(&size(31, 97), None).unwrap();
        let [master, slave] = [ends.master, ends.slave].map(File::from);
        fcntl(&master, FcntlArg::F_SETFL(OFlag::O_NONBLOCK)).unwrap();
        for end in [&master, &slave] {
            fcntl(end, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC)).unwrap();
        }
        let (mut command, end) =
            (cluster.command(&format!("exec env --default-signal {line}")), || slave.try_clone().unwrap());
        command.stdin(end()).stdout(end()).stderr(end());
        // SAFETY: two system calls that take no pointer.
        unsafe {
            command.pre_exec(|| {
                nix::unistd::setsid()?;
                libc::ioctl(0, libc::TIOCSCTTY, 0);
                Ok(())
            })
        };
        Self { command: command.spawn().unwrap(), master, slave, shown: Vec::new() }
    }

    #[track_caller]
    fn expect(&mut self, text: &str) {
        wait_for(&format!("{text:?} on the screen"), || {
            let _ = self.master.read_to_end(&mut self.shown);
            String::from_utf8_lossy(&self.shown).contains(text)
        });
        self.shown.clear();
    }

    fn type_in(&mut self, keys: &str) {
        self.master.write_all(keys.as_bytes()).unwrap();
    }

    fn is_as_found(&self) -> bool {
        tcgetattr(&self.slave).unwrap().local_flags.contains(LocalFlags::ECHO | LocalFlags::ICANON)
    }

    fn exit_code(&mut self) -> Option<i32> {
        wait_for("the command to end", || self.command.try_wait().unwrap().is_some());
        self.command.wait().unwrap().code()
    }
}

#[test]
fn pty_passes_keys_and_the_window_s_size_and_restores_the_terminal() {
    let cluster = Cluster::with_conf(TWO_NODES);
    cluster.script(
        "task",
        "trap 'stty size' WINCH\ntrap 'exit 4' INT\nstty size </dev/tty\nwhile :; do sleep 0.1; done",
    );
    let mut screen = Screen::run(&cluster, "srun --pty ./task");
    screen.expect("31 97\r\n");
    assert!(!screen.is_as_found());
    // SAFETY: the request reads one `winsize`, which lives through the call.
    unsafe { libc::ioctl(screen.master.as_raw_fd(), libc::TIOCSWINSZ, &size(40, 120)) };
    screen.expect("40 120\r\n");
    screen.type_in("\x03");
    assert_eq!(screen.exit_code(), Some(4));
    assert!(screen.is_as_found());

    let done = cluster.run("srun --pty echo plain");
    assert!(done.stderr.contains("disregarding --pty") && done.stdout == "plain\n", "{done:?}");
}

#[test]
fn sattach_shares_a_step_s_terminal_and_a_cancelled_step_restores_both() {
    let cluster = Cluster::with_conf(TWO_NODES);
    let mut owner = Screen::run(&cluster, "srun -n2 --pty env PS1=ready: sh");
    owner.expect("ready:");
    let mut guest = Screen::run(&cluster, "sattach --pty 1.0");
    guest.expect("ready:");
    guest.type_in("echo $((6 * 7))\r");
    guest.expect("42\r");
    owner.expect("42\r");
    cluster.ok("scancel 1");
    for mut screen in [owner, guest] {
        assert_ne!(screen.exit_code(), Some(0));
        assert!(screen.is_as_found());
    }
}

#[test]
fn salloc_rings_outlasts_ctrl_c_and_restores_the_terminal() {
    let cluster = Cluster::with_conf(TWO_NODES);
    cluster.script("command", "trap 'exit 5' INT\nstty -echo\necho ready\nwhile :; do sleep 0.1; done");
    let mut screen = Screen::run(&cluster, "salloc --bell ./command");
    screen.expect("\x07ready");
    screen.type_in("\x03");
    assert_eq!(screen.exit_code(), Some(5));
    assert!(screen.is_as_found());
}
