//! Percentiles of latencies, and a process's memory.

use std::fmt;
use std::time::{Duration, Instant};

use nix::unistd::Pid;

/// In milliseconds.
#[derive(Clone, Copy)]
pub struct Latency {
    pub median: f64,
    pub p99: f64,
    longest: f64,
    samples: usize,
}

impl Latency {
    pub fn of(times: impl IntoIterator<Item = Duration>) -> Self {
        let mut times = Vec::from_iter(times);
        times.sort();
        let at = |percent: usize| {
            let rank = (times.len() * percent).div_ceil(100).saturating_sub(1);
            times.get(rank).map_or(f64::NAN, |time| time.as_secs_f64() * 1e3)
        };
        Self { median: at(50), p99: at(99), longest: at(100), samples: times.len() }
    }

    pub fn over(self, base: Self) -> String {
        format!("median {:.2} times, p99 {:.2} times", self.median / base.median, self.p99 / base.p99)
    }
}

impl fmt::Display for Latency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { median, p99, longest, samples } = self;
        write!(f, "median {median:.2} ms, p99 {p99:.2} ms, longest {longest:.2} ms of {samples}")
    }
}

/// In megabytes of a million bytes.
#[derive(Clone, Copy)]
pub struct Memory {
    pub resident: f64,
    peak: f64,
}

impl Memory {
    pub fn of(process: Pid) -> Self {
        let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap();
        let field = |name| {
            let line = status.lines().find_map(|line| line.strip_prefix(name)).unwrap();
            line.trim_end_matches("kB").trim().parse::<f64>().unwrap() * 1024.0 / 1e6
        };
        Self { resident: field("VmRSS:"), peak: field("VmHWM:") }
    }
}

impl fmt::Display for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.0} MB resident, peak {:.0} MB", self.resident, self.peak)
    }
}

pub fn timed<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let start = Instant::now();
    (work(), start.elapsed())
}
