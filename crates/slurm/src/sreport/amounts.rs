//! The units that usage is printed in.

use super::stands_for;
use crate::Failure;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unit {
    /// Its name, and its length in seconds.
    time: Option<(&'static str, u32)>,
    pub with_percent: bool,
}

const TIMES: [(&str, &str, u32); 3] =
    [("Seconds", "SecPer", 1), ("Minutes", "MinPer", 60), ("Hours", "HourPer", 3600)];

impl Default for Unit {
    fn default() -> Self {
        Self { time: Some(("Minutes", 60)), with_percent: false }
    }
}

impl Unit {
    pub fn parse(given: &str) -> Result<Self, Failure> {
        let timed = TIMES.into_iter().find_map(|(name, with_percent, seconds)| {
            let with_percent = given.eq_ignore_ascii_case(with_percent);
            (with_percent || stands_for(given, name, 1))
                .then_some(Self { time: Some((name, seconds)), with_percent })
        });
        let percent = stands_for(given, "Percent", 1).then_some(Self { time: None, with_percent: true });
        timed.or(percent).ok_or_else(|| {
            Failure::new(1, format_args!("unknown time format {given}"))
                .hint("use Seconds, Minutes, Hours, Percent, SecPer, MinPer or HourPer")
        })
    }

    /// `of` comes before a unit of time, as in `CPU Minutes`.
    pub fn title(self, of: &str) -> String {
        let time = self.time.map(|(name, _)| format!("{of}{name}"));
        Vec::from_iter(time.into_iter().chain(self.with_percent.then(|| "Percentage of Total".into())))
            .join("/")
    }

    pub fn is_percent_alone(self) -> bool {
        self.time.is_none()
    }

    /// Whether it prints both a time and a percentage.
    pub fn is_double(self) -> bool {
        self.time.is_some() && self.with_percent
    }

    /// The width of a column whose largest amount is so many seconds.
    pub fn width(self, largest: u64) -> i32 {
        let digits = if self.is_percent_alone() { 0 } else { largest.to_string().len() as i32 };
        digits.max(8) + if self.is_double() { "(100.00%)".len() as i32 } else { 0 }
    }

    pub fn show(self, seconds: u64, whole: u64) -> String {
        let time = self.time.map(|(_, length)| format!("{:.0}", seconds as f64 / f64::from(length)));
        match time {
            Some(time) if self.with_percent => format!("{time}({})", percent(seconds, whole)),
            Some(time) => time,
            None => percent(seconds, whole),
        }
    }
}

pub fn percent(part: u64, whole: u64) -> String {
    format!("{:.2}%", if whole == 0 { 0.0 } else { part as f64 * 100.0 / whole as f64 })
}
