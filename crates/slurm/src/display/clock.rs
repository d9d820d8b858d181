//! Spans of time, time limits and instants.

use std::sync::OnceLock;
use std::time::Duration;

use drover_model::{Job, Step, TimeLimit, Timestamp};
use jiff::ZonedDateTime;
use jiff::fmt::strtime::{BrokenDownTime, Config, PosixCustom};
use jiff::tz::TimeZone;

fn days_hours_minutes_seconds(span: Duration) -> (u64, u64, u64, u64) {
    let seconds = span.as_secs();
    (seconds / 86_400, seconds / 3600 % 24, seconds / 60 % 60, seconds % 60)
}

/// As `squeue` and `sinfo` print a span: `0:05`, `1:00:00`, `2-00:00:00`.
pub fn duration(span: Duration) -> String {
    match days_hours_minutes_seconds(span) {
        (0, 0, minutes, seconds) => format!("{minutes}:{seconds:02}"),
        (0, hours, minutes, seconds) => format!("{hours}:{minutes:02}:{seconds:02}"),
        _ => padded_duration(span),
    }
}

/// As `scontrol` and `sacct` print a span: `00:00:05`, `01:00:00`, `2-00:00:00`.
pub fn padded_duration(span: Duration) -> String {
    match days_hours_minutes_seconds(span) {
        (0, hours, minutes, seconds) => format!("{hours:02}:{minutes:02}:{seconds:02}"),
        (days, hours, minutes, seconds) => format!("{days}-{hours:02}:{minutes:02}:{seconds:02}"),
    }
}

/// `1:00:00` or `UNLIMITED`.
pub fn time_limit(limit: TimeLimit) -> String {
    limit.duration().map_or_else(|| "UNLIMITED".into(), duration)
}

/// `01:00:00` or `UNLIMITED`.
pub fn padded_time_limit(limit: TimeLimit) -> String {
    limit.duration().map_or_else(|| "UNLIMITED".into(), padded_duration)
}

/// The span between two instants as they are printed, so that end less start is the elapsed time.
pub fn whole_seconds(from: Timestamp, to: Timestamp) -> Duration {
    Timestamp::from_seconds(to.seconds()).since(Timestamp::from_seconds(from.seconds()))
}

const STANDARD: &str = "%Y-%m-%dT%H:%M:%S";

/// What it takes to print an instant: the present, the time zone and `SLURM_TIME_FORMAT`.
#[derive(Clone, Debug)]
pub struct Clock {
    pub now: Timestamp,
    /// Finding the system's zone reads the zone database, so it waits until a time is printed.
    zone: OnceLock<TimeZone>,
    format: String,
}

impl Clock {
    pub fn new(now: Timestamp, zone: TimeZone, time_format: Option<&str>) -> Self {
        Self { now, zone: zone.into(), format: time_format.unwrap_or_default().into() }
    }

    /// With the standard format.
    pub fn utc(now: Timestamp) -> Self {
        Self::new(now, TimeZone::UTC, None)
    }

    /// With this process's time zone and `SLURM_TIME_FORMAT`.
    pub fn from_environment(now: Timestamp) -> Self {
        Self { now, zone: OnceLock::new(), format: std::env::var("SLURM_TIME_FORMAT").unwrap_or_default() }
    }

    pub fn zone(&self) -> &TimeZone {
        self.zone.get_or_init(TimeZone::system)
    }

    /// A line for stderr if `SLURM_TIME_FORMAT` makes no sense; times then have the standard form.
    pub fn complaint(&self, command: &str) -> Option<String> {
        let valid = matches!(&*self.format, "" | "standard" | "relative") || self.format.contains('%');
        (!valid).then(|| format!("{command}: error: invalid SLURM_TIME_FORMAT = '{}'\n", self.format))
    }

    /// An instant in the form that the user chose.
    pub fn timestamp(&self, at: Timestamp) -> String {
        self.print(at, |local| match &*self.format {
            "relative" => self.relative_pattern(local),
            pattern if pattern.contains('%') => pattern,
            _ => STANDARD,
        })
    }

    /// The same, or `absent` (such as `N/A` or `Unknown`) if there is none.
    pub fn timestamp_or(&self, at: Option<Timestamp>, absent: &str) -> String {
        at.map_or_else(|| absent.into(), |at| self.timestamp(at))
    }

    /// `2024-12-25T18:51:58`, whatever the user chose.
    pub fn standard(&self, at: Timestamp) -> String {
        self.strftime(at, STANDARD)
    }

    pub fn strftime(&self, at: Timestamp, pattern: &str) -> String {
        self.print(at, |_| pattern)
    }

    /// How long the job has run, or ran.
    pub fn elapsed(&self, job: &Job) -> Duration {
        let end = job.ending().map_or(self.now, |ending| ending.at);
        let on_nodes = job.run().map_or(Duration::ZERO, |run| whole_seconds(run.started, end));
        on_nodes.saturating_sub(self.suspended(job))
    }

    /// How long the job has spent suspended, in whole seconds.
    pub fn suspended(&self, job: &Job) -> Duration {
        let Some(run) = job.run() else { return Duration::ZERO };
        let end = job.ending().map_or(self.now, |ending| ending.at);
        let current = run.suspended_since.map_or(Duration::ZERO, |since| whole_seconds(since, end));
        Duration::from_secs(run.suspended_for.as_secs()) + current
    }

    /// The same for one of the job's steps.
    pub fn step_suspended(&self, job: &Job, step: &Step) -> Duration {
        let since = job.run().and_then(|run| run.suspended_since).filter(|_| step.ended.is_none());
        let current = since.map_or(Duration::ZERO, |since| whole_seconds(since, self.now));
        Duration::from_secs(step.suspended_for.as_secs()) + current
    }

    fn local(&self, at: Timestamp) -> Option<ZonedDateTime> {
        Some(jiff::Timestamp::from_second(at.seconds()).ok()?.to_zoned_datetime(self.zone().clone()))
    }

    fn print<'p>(&self, at: Timestamp, pattern: impl FnOnce(&ZonedDateTime) -> &'p str) -> String {
        let config = Config::new().custom(PosixCustom::new()).lenient(true);
        self.local(at)
            .and_then(|local| {
                BrokenDownTime::from(&local).to_string_with_config(&config, pattern(&local)).ok()
            })
            .unwrap_or_else(|| "Unknown".into())
    }

    fn relative_pattern(&self, local: &ZonedDateTime) -> &'static str {
        let today = self.local(self.now).filter(|today| today.year() == local.year());
        match today.map(|today| local.day_of_year() - today.day_of_year()) {
            None => "%-d %b %Y",
            Some(-1) => "Ystday %H:%M",
            Some(0) => "%H:%M:%S",
            Some(1) => "Tomorr %H:%M",
            Some(2..=6) => "%a %H:%M",
            Some(_) => "%-d %b %H:%M",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::NOW;

    #[test]
    fn spans_have_two_styles() {
        for (seconds, short, padded) in [
            (5, "0:05", "00:00:05"),
            (600, "10:00", "00:10:00"),
            (3600, "1:00:00", "01:00:00"),
            (90_061, "1-01:01:01", "1-01:01:01"),
        ] {
            let span = Duration::from_secs(seconds);
            assert_eq!((&*duration(span), &*padded_duration(span)), (short, padded));
        }
        assert_eq!(time_limit(TimeLimit::Unlimited), "UNLIMITED");
    }

    #[test]
    fn instants_follow_the_time_format() {
        for (format, days, expected) in [
            ("standard", 0, "2025-06-11T12:00:00"),
            ("bogus", 0, "2025-06-11T12:00:00"),
            ("%s", 0, "1749643200"),
            ("%a %T %Z|%c", 0, "Wed 12:00:00 UTC|Wed Jun 11 12:00:00 2025"),
            ("relative", 0, "12:00:00"),
            ("relative", -1, "Ystday 12:00"),
            ("relative", 1, "Tomorr 12:00"),
            ("relative", 3, "Sat 12:00"),
            ("relative", -3, "8 Jun 12:00"),
            ("relative", 210, "7 Jan 2026"),
            ("standard", 10_000_000, "Unknown"),
        ] {
            let clock = Clock::new(NOW, TimeZone::UTC, Some(format));
            assert_eq!(clock.timestamp(Timestamp(NOW.0 + days * 86_400_000)), expected);
            assert_eq!(clock.complaint("squeue").is_some(), format == "bogus");
        }
    }
}
