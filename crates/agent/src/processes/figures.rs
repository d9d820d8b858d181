//! What the kernel says that a process has used.

use std::fs;
use std::time::Duration;

use nix::libc;
use nix::unistd::Pid;

/// Times and counts take in the children that a process has waited for. Sizes are in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Figures {
    pub user_cpu: Duration,
    pub system_cpu: Duration,
    pub major_faults: u64,
    pub read: u64,
    pub written: u64,
    pub memory: u64,
    pub virtual_memory: u64,
}

impl Figures {
    /// All but `memory`, which has more than one measure.
    pub fn of_living(pid: Pid, stat: &super::Process) -> Self {
        let (read, written) = transfers(&text(pid, "io"));
        Self { read, written, ..stat.figures }
    }

    /// From the fields of `/proc/PID/stat` that follow the program's name.
    pub(super) fn from_stat(fields: &[&str], ticks_per_second: u32) -> Option<Self> {
        let number = |index: usize| fields.get(index)?.parse::<u64>().ok();
        let with_children = |own, children| Some(number(own)?.saturating_add(number(children)?));
        let time = |ticks| Duration::from_secs(ticks).checked_div(ticks_per_second);
        Some(Self {
            user_cpu: time(with_children(11, 13)?)?,
            system_cpu: time(with_children(12, 14)?)?,
            major_faults: with_children(9, 10)?,
            virtual_memory: number(20)?,
            ..Self::default()
        })
    }

    /// Its `memory` is the most that any one process had resident.
    pub fn of_reaped(usage: &libc::rusage, (read, written): (u64, u64)) -> Self {
        let span = |time: libc::timeval| {
            Duration::from_secs(time.tv_sec.unsigned_abs())
                + Duration::from_micros(time.tv_usec.unsigned_abs())
        };
        Self {
            user_cpu: span(usage.ru_utime),
            system_cpu: span(usage.ru_stime),
            major_faults: usage.ru_majflt.unsigned_abs(),
            read,
            written,
            memory: usage.ru_maxrss.unsigned_abs().saturating_mul(1024),
            virtual_memory: 0,
        }
    }

    pub fn plus(self, other: Self) -> Self {
        self.combine(other, Duration::saturating_add, u64::saturating_add)
    }

    pub fn highest(self, other: Self) -> Self {
        self.combine(other, Duration::max, u64::max)
    }

    fn combine(
        self,
        other: Self,
        times: fn(Duration, Duration) -> Duration,
        counts: fn(u64, u64) -> u64,
    ) -> Self {
        Self {
            user_cpu: times(self.user_cpu, other.user_cpu),
            system_cpu: times(self.system_cpu, other.system_cpu),
            major_faults: counts(self.major_faults, other.major_faults),
            read: counts(self.read, other.read),
            written: counts(self.written, other.written),
            memory: counts(self.memory, other.memory),
            virtual_memory: counts(self.virtual_memory, other.virtual_memory),
        }
    }
}

fn text(pid: Pid, file: &str) -> String {
    String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default()).into_owned()
}

/// The number after `key`, in a file with lines such as `RssAnon:  4 kB`.
fn entry(text: &str, key: &str) -> Option<u64> {
    text.lines()
        .find_map(|line| line.strip_prefix(key)?.strip_prefix(':')?.split_whitespace().next()?.parse().ok())
}

/// The bytes read and written, from the text of `/proc/PID/io`.
pub fn transfers(text: &str) -> (u64, u64) {
    (entry(text, "rchar").unwrap_or(0), entry(text, "wchar").unwrap_or(0))
}

fn bytes(text: &str, [private, shared]: [&str; 2]) -> Option<u64> {
    Some(entry(text, private)?.saturating_add(entry(text, shared)?).saturating_mul(1024))
}

/// Resident memory that is not a cache of files. A page that processes share counts for each.
pub fn memory_held(pid: Pid) -> u64 {
    bytes(&text(pid, "status"), ["RssAnon", "RssShmem"]).unwrap_or(0)
}

/// The same, with each shared page split among its users. The kernel walks every page for it.
pub fn memory_share(pid: Pid) -> Option<u64> {
    bytes(&text(pid, "smaps_rollup"), ["Pss_Anon", "Pss_Shmem"])
}

/// A variable that the process was started with.
pub fn variable(pid: Pid, name: &str) -> Option<String> {
    text(pid, "environ")
        .split('\0')
        .find_map(|entry| Some(entry.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
}

/// Such as `4242 (python)`.
pub fn label(pid: Pid) -> String {
    format!("{pid} ({})", text(pid, "comm").trim_end().escape_debug())
}
