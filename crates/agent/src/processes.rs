//! Finds and signals a step's processes.

pub mod figures;

use std::collections::BTreeSet;
use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, io};

use drover_model::StepId;
use nix::libc;
use nix::time::{ClockId, clock_gettime};
use nix::unistd::{Pid, SysconfVar, getpgid, getpgrp, sysconf};
use serde::{Deserialize, Serialize};

use self::figures::Figures;

/// Processes that fork faster than they can be listed must not hold up the supervisor for ever.
const MAX_SIGNAL_ROUNDS: usize = 100;

/// Marks a step's processes, so that they can be found if their supervisor is killed.
pub const MARK_VARIABLE: &str = "DROVER_STEP";

pub fn mark(boot_id: &str, step: StepId) -> String {
    format!("{}@{boot_id}", crate::spool::file_name(step))
}

/// A task's first process, which leads its session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Leader {
    pid: i32,
    /// Time since boot. A process of that number that started later is another.
    alive_at: Duration,
}

impl Leader {
    pub fn this_process() -> io::Result<Self> {
        Ok(Self { pid: Pid::this().as_raw(), alive_at: clock_gettime(ClockId::CLOCK_BOOTTIME)?.into() })
    }
}

/// Takes a number, since real-time signals have no name. A process that has gone needs no signal.
pub fn signal(pid: Pid, signal: i32) {
    // SAFETY: `kill` touches no memory.
    unsafe { libc::kill(pid.as_raw(), signal) };
}

/// Stops or kills every process below this one, however fast they fork. A signal to a process group
/// cannot be outrun, and only a process that has left its group makes another round necessary.
pub fn signal_descendants(number: i32) {
    let (mut seen, own_group) = (BTreeSet::new(), getpgrp());
    for _ in 0..MAX_SIGNAL_ROUNDS {
        let (known, mut groups) = (seen.len(), BTreeSet::from([own_group]));
        for pid in descendants(Pid::this()).into_iter().filter(|&pid| seen.insert(pid)) {
            signal(pid, number);
            // Each task begins a session, so no stranger is in any of these groups.
            if let Some(group) = getpgid(Some(pid)).ok().filter(|&it| it.as_raw() > 1 && groups.insert(it)) {
                signal(Pid::from_raw(-group.as_raw()), number);
            }
        }
        if seen.len() == known {
            return;
        }
    }
}

/// Every process below `root`, parents first.
pub fn descendants(root: Pid) -> Vec<Pid> {
    // Only a kernel built without lists of children needs every process to be read.
    let everyone = (!Path::new("/proc/thread-self/children").exists()).then(all_processes);
    let children = |parent: Pid| match &everyone {
        Some(all) => {
            all.iter().filter(|process| process.parent == parent).map(|process| process.pid).collect()
        }
        None => listed_children(parent),
    };
    let mut found: Vec<Pid> = children(root);
    let mut next = 0;
    while let Some(&parent) = found.get(next) {
        found.extend(children(parent));
        next += 1;
    }
    found
}

fn listed_children(parent: Pid) -> Vec<Pid> {
    let threads = fs::read_dir(format!("/proc/{parent}/task")).into_iter().flatten().flatten();
    let lists: String =
        threads.flat_map(|thread| fs::read_to_string(thread.path().join("children"))).collect();
    lists.split_whitespace().flat_map(str::parse).map(Pid::from_raw).collect()
}

/// Kills what is left of a step whose supervisor has died, and says how many processes it found.
///
/// A number alone proves nothing, as it may have been reused. A process is the step's if it bears
/// the mark, is a leader that started in time, or shares a leader's session with one of those, or
/// descends from any of these.
pub fn kill_leftovers(leaders: &[Leader], mark: &str) -> usize {
    let entry = format!("{MARK_VARIABLE}={mark}");
    let is_marked = |pid: Pid| {
        let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        environment.split(|&byte| byte == 0).any(|candidate| candidate == entry.as_bytes())
    };
    let leader = |pid: Pid| leaders.iter().find(|leader| leader.pid == pid.as_raw());
    let all = all_processes();
    let (mut members, mut sessions) = (BTreeSet::new(), BTreeSet::new());
    for process in &all {
        if leader(process.pid).is_some_and(|it| process.started <= it.alive_at) || is_marked(process.pid) {
            members.insert(process.pid);
            sessions.extend(leader(process.session).map(|_| process.session));
        }
    }
    while let Some(relative) = all.iter().find(|process| {
        !members.contains(&process.pid)
            && (members.contains(&process.parent) || sessions.contains(&process.session))
    }) {
        members.insert(relative.pid);
    }
    let living = all.iter().filter(|process| members.contains(&process.pid) && !process.has_exited);
    living
        .filter(|process| Process::read(process.pid).is_some_and(|now| now.started == process.started))
        .inspect(|process| signal(process.pid, libc::SIGKILL))
        .count()
}

pub struct Process {
    pid: Pid,
    pub parent: Pid,
    session: Pid,
    /// Time since boot, rounded down.
    started: Duration,
    has_exited: bool,
    figures: Figures,
}

impl Process {
    pub fn read(pid: Pid) -> Option<Self> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        // The fields follow the program's name, which may hold any character.
        let fields: Vec<_> = stat.rsplit_once(')')?.1.split_whitespace().collect();
        let pid_at = |index: usize| Some(Pid::from_raw(fields.get(index)?.parse().ok()?));
        let ticks_per_second = u32::try_from(sysconf(SysconfVar::CLK_TCK).ok()??).ok()?;
        let started = Duration::from_secs(fields.get(19)?.parse().ok()?).checked_div(ticks_per_second)?;
        let has_exited = fields[0] == "Z" && fields[17] == "1";
        let figures = Figures::from_stat(&fields, ticks_per_second)?;
        Some(Self { pid, parent: pid_at(1)?, session: pid_at(3)?, started, has_exited, figures })
    }
}

fn all_processes() -> Vec<Process> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries
        .filter_map(|entry| Process::read(Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)))
        .collect()
}

/// Waits briefly for each process to take a signal that it was sent. A second one sent before then goes to
/// another thread, which may take both: a Python program that sleeps would run neither handler.
pub fn await_delivery(members: &[Pid], signal: i32) {
    const PATIENCE: Duration = Duration::from_millis(500);
    let is_pending = |pid: &Pid| {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
        let has_signal = |key| {
            let mask =
                status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix(key)?.trim(), 16).ok());
            mask.is_some_and(|mask| mask >> (signal - 1) & 1 == 1)
        };
        has_signal("ShdPnd:") && !has_signal("SigBlk:")
    };
    let give_up = Instant::now() + PATIENCE;
    for pid in members {
        while Instant::now() < give_up && is_pending(pid) {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Read};
    use std::process::{Child, Command, Stdio};

    use super::*;

    /// A shell and its child, which runs with no environment. Both end when their input closes.
    fn family(mark: &str) -> (Child, Pid) {
        let mut shell = Command::new("/bin/sh")
            .args(["-c", "env -i /bin/sh -c 'echo $$; read line'; true"])
            .env(MARK_VARIABLE, mark)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut line = String::new();
        BufReader::new(shell.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        (shell, Pid::from_raw(line.trim().parse().unwrap()))
    }

    #[test]
    fn leftovers_are_found_by_their_mark_and_a_reused_number_is_spared() {
        let mark = format!("{:?}", drover_wire::random_bytes::<8>());
        let (mut ours, _) = family(&mark);
        let (mut stranger, its_child) = family("another");
        let pid = Pid::from_raw(stranger.id() as i32);

        assert_eq!(kill_leftovers(&[Leader { pid: pid.as_raw(), alive_at: Duration::ZERO }], &mark), 2);
        assert_eq!(ours.stdout.take().unwrap().read(&mut [0]).unwrap(), 0);
        assert!(!ours.wait().unwrap().success());
        assert_eq!(descendants(pid), [its_child]);
        assert!(stranger.wait().unwrap().success());
    }
}
