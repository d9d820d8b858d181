//! Jobs that recur, and the tables that users keep them in.

use std::ops::RangeInclusive;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use crate::{JobId, RequestKey, Timestamp, Uid};

/// The longest gap between two leap days.
const SEARCHED_DAYS: usize = 8 * 366;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct CronRules {
    pub is_on: bool,
    /// A recurring job is cancelled or signalled only by an order that says that it means such jobs.
    pub needs_confirmation: bool,
}

/// The minutes of the calendar that are chosen. Bit N of each field stands for the number N.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Schedule {
    pub minutes: u64,
    pub hours: u64,
    pub months: u64,
    /// With both of these, a day that is in either is chosen.
    pub days: Option<u64>,
    /// Sunday is 0.
    pub weekdays: Option<u64>,
}

fn has(bits: u64, number: i8) -> bool {
    bits >> number & 1 == 1
}

impl Schedule {
    /// A time that the clocks skip is moved on by as much, and one that they repeat counts once.
    pub fn next_after(&self, now: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        let today = zone.to_datetime(jiff::Timestamp::from_millisecond(now.0).ok()?).date();
        let days = std::iter::successors(Some(today), |day| day.tomorrow().ok()).take(SEARCHED_DAYS);
        days.filter(|day| self.falls_on(*day)).find_map(|day| {
            let hours = (0..24).filter(|hour| has(self.hours, *hour));
            let times = hours.flat_map(|hour| {
                (0..60)
                    .filter(|minute| has(self.minutes, *minute))
                    .map(move |minute| day.at(hour, minute, 0, 0))
            });
            let instants = times.filter_map(|time| zone.to_timestamp(time).ok());
            instants.map(|at| Timestamp(at.as_millisecond())).filter(|at| *at > now).min()
        })
    }

    fn falls_on(&self, day: Date) -> bool {
        let by_date = self.days.map(|days| has(days, day.day()));
        let by_week = self.weekdays.map(|weekdays| has(weekdays, day.weekday().to_sunday_zero_offset()));
        has(self.months, day.month())
            && by_date.into_iter().chain(by_week).reduce(|a, b| a || b).unwrap_or(true)
    }
}

/// What makes a job one entry of a table.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Recurrence {
    pub schedule: Schedule,
    /// The schedule's five fields.
    pub fields: String,
    /// From the entry's first option to its command, counted from 1.
    pub lines: RangeInclusive<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Crontab {
    pub owner: Uid,
    /// Of the request that installed it.
    pub key: RequestKey,
    pub text: String,
    /// A job recurs for as long as it is among these.
    pub jobs: Vec<JobId>,
}

impl Crontab {
    /// Turns these lines into comments. The others keep their numbers.
    pub fn disable(&mut self, lines: &RangeInclusive<u32>) {
        let marked = self.text.split_inclusive('\n').zip(1..).flat_map(|(line, number)| {
            let text = line.trim_start();
            let is_entry = text.starts_with("#SCRON") || number == *lines.end();
            [if is_entry && lines.contains(&number) { "#DISABLED: " } else { "" }, line]
        });
        self.text = marked.collect();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAILY: Schedule =
        Schedule { minutes: 1 << 30, hours: 1 << 2, months: !0, days: None, weekdays: None };

    /// The next three, by the zone's clock.
    fn runs(schedule: Schedule, from: &str) -> Vec<String> {
        let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        let from = Timestamp(from.parse::<jiff::Timestamp>().unwrap().as_millisecond());
        let times = std::iter::successors(Some(from), |at| schedule.next_after(*at, &zone)).skip(1).take(3);
        let local = |at: Timestamp| zone.to_datetime(jiff::Timestamp::from_millisecond(at.0).unwrap());
        times.map(|at| local(at).to_string()[..16].to_owned()).collect()
    }

    #[test]
    fn a_daily_job_runs_once_on_the_days_that_the_clocks_change() {
        assert_eq!(
            runs(DAILY, "2027-03-27T00:00Z"),
            ["2027-03-27T02:30", "2027-03-28T03:30", "2027-03-29T02:30"]
        );
        assert_eq!(
            runs(DAILY, "2027-10-30T00:00Z"),
            ["2027-10-30T02:30", "2027-10-31T02:30", "2027-11-01T02:30"]
        );
    }

    #[test]
    fn either_kind_of_day_will_do() {
        let schedule = Schedule { days: Some(1 << 13), weekdays: Some(1 << 5), ..DAILY };
        assert_eq!(
            runs(schedule, "2027-01-02T00:00Z"),
            ["2027-01-08T02:30", "2027-01-13T02:30", "2027-01-15T02:30"]
        );
    }

    #[test]
    fn a_leap_day_is_found_and_a_day_that_never_comes_is_not() {
        let february = |day: u32| Schedule { months: 1 << 2, days: Some(1 << day), ..DAILY };
        assert_eq!(runs(february(29), "2096-03-01T00:00Z")[0], "2104-02-29T02:30");
        assert!(runs(february(30), "2027-01-01T00:00Z").is_empty());
    }
}
