//! When a reservation comes round again.

use std::time::Duration;

use jiff::ToSpan;
use jiff::civil::Weekday;
pub use jiff::tz::TimeZone;

use super::ReservationFlag::{Daily, Hourly, Weekday as OnWeekdays, Weekend, Weekly};
use super::{Reservation, ReservationFlag};
use crate::{Period, Timestamp};

pub const REPEATS: [ReservationFlag; 5] = [Hourly, Daily, OnWeekdays, Weekend, Weekly];
/// Every pattern of repeats comes round within this.
pub const REPEAT_CYCLE: Duration = Duration::from_secs(8 * DAY);

const HOUR: u64 = 3600;
const DAY: u64 = 24 * HOUR;

impl Reservation {
    pub fn repeat(&self) -> Option<ReservationFlag> {
        REPEATS.into_iter().find(|flag| self.has(*flag))
    }

    /// Its present occurrence and the later ones, less those that have ended by `from`. Days are those of `zone`.
    pub fn occurrences<'a>(
        &'a self,
        from: Timestamp,
        zone: &'a TimeZone,
    ) -> impl Iterator<Item = Period> + 'a {
        let repeats = self.repeat().into_iter().flat_map(move |repeat| {
            let step = match repeat {
                Hourly => HOUR,
                Weekly => 7 * DAY,
                _ => DAY,
            };
            let passed = from.since(self.anchor.until).max(self.period.since.since(self.anchor.since));
            let counts = (passed.as_secs() / step).saturating_sub(1)..;
            let all = counts.map_while(move |count| self.shifted(repeat, count.checked_mul(step)?, zone));
            all.filter_map(move |(period, day)| {
                let is_weekend = matches!(day, Weekday::Saturday | Weekday::Sunday);
                let falls = !matches!((repeat, is_weekend), (OnWeekdays, true) | (Weekend, false));
                (falls && period.since > self.period.since).then_some(period)
            })
        });
        std::iter::once(self.period).chain(repeats).filter(move |period| period.until > from)
    }

    /// `None` past the end of the calendar.
    fn shifted(&self, repeat: ReservationFlag, seconds: u64, zone: &TimeZone) -> Option<(Period, Weekday)> {
        let shift = |at: Timestamp| {
            let mut local = zone.to_datetime(jiff::Timestamp::from_millisecond(at.0).ok()?);
            if repeat == Hourly {
                return Some((at + Duration::from_secs(seconds), local.weekday()));
            }
            local = local.checked_add(0.days().try_days(i64::try_from(seconds / DAY).ok()?).ok()?).ok()?;
            Some((Timestamp(zone.to_timestamp(local).ok()?.as_millisecond()), local.weekday()))
        };
        let ((since, day), (until, _)) = (shift(self.anchor.since)?, shift(self.anchor.until)?);
        // A start in the hour that is skipped may be carried past the end.
        let until = if until > since { until } else { since + self.anchor.until.since(self.anchor.since) };
        Some((Period { since, until }, day))
    }

    /// Whether the two are ever in force at once, as they stand at `now`.
    pub fn coincides_with(&self, other: &Self, now: Timestamp, zone: &TimeZone) -> bool {
        let from = self.period_at(now).since.max(other.period_at(now).since);
        let times = |it: &Self| match it.float {
            Some(_) => vec![it.period_at(now)],
            None => it.occurrences(from, zone).take_while(|it| it.since < from + REPEAT_CYCLE).collect(),
        };
        let theirs = times(other);
        times(self).into_iter().any(|own| theirs.iter().any(|theirs| own.meets(*theirs)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn berlin() -> TimeZone {
        TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap()
    }

    fn at(time: &str) -> Timestamp {
        Timestamp(berlin().to_timestamp(time.parse().unwrap()).unwrap().as_millisecond())
    }

    fn repeating(flag: ReservationFlag, start: &str, minutes: u64) -> Reservation {
        let period = Period { since: at(start), until: at(start) + Duration::from_secs(minutes * 60) };
        Reservation { period, anchor: period, flags: [flag].into(), ..Reservation::blank("r".into()) }
    }

    fn starts(reservation: &Reservation, from: &str) -> Vec<String> {
        let zone = berlin();
        let local = |period: Period| {
            let start = zone.to_datetime(jiff::Timestamp::from_millisecond(period.since.0).unwrap());
            start.strftime("%m-%d %H:%M").to_string()
        };
        reservation.occurrences(at(from), &zone).take(3).map(local).collect()
    }

    #[test]
    fn repeats_keep_to_the_wall_clock_across_summer_time() {
        for (flag, start, expected) in [
            (Daily, "2027-03-27T09:00", ["03-27 09:00", "03-28 09:00", "03-29 09:00"]),
            (Daily, "2027-03-27T02:30", ["03-27 02:30", "03-28 03:30", "03-29 02:30"]),
            (Daily, "2027-10-30T09:00", ["10-30 09:00", "10-31 09:00", "11-01 09:00"]),
            (Weekly, "2027-03-22T09:00", ["03-22 09:00", "03-29 09:00", "04-05 09:00"]),
            (Hourly, "2027-03-28T00:30", ["03-28 00:30", "03-28 01:30", "03-28 03:30"]),
            (OnWeekdays, "2027-03-25T09:00", ["03-25 09:00", "03-26 09:00", "03-29 09:00"]),
            (Weekend, "2027-03-28T09:00", ["03-28 09:00", "04-03 09:00", "04-04 09:00"]),
        ] {
            assert_eq!(starts(&repeating(flag, start, 45), start), expected, "{flag:?}");
        }
    }

    #[test]
    fn occurrences_years_ahead_are_found() {
        let daily = repeating(Daily, "2027-01-01T09:00", 60);
        assert_eq!(starts(&daily, "2037-07-01T09:30"), ["07-01 09:00", "07-02 09:00", "07-03 09:00"]);
        let coincides = |start| daily.coincides_with(&repeating(Weekly, start, 60), Timestamp(0), &berlin());
        assert!(coincides("2037-07-01T09:30"));
        assert!(!coincides("2037-07-01T10:00"));
    }
}
