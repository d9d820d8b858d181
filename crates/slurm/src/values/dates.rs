//! Dates and times of day.

use drover_model::Timestamp;
use jiff::Span;
use jiff::civil::{Date, DateTime, Time};
use jiff::tz::TimeZone;

use super::{number, split_digits, strip_word};

/// Which way to look when the text leaves out the day or the year.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tense {
    /// As `--begin` does: the next time that matches.
    Future,
    /// As `sacct` does: today, or the latest such month.
    Past,
}

/// Slurm prints this line by itself, ahead of the command's own error.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("Invalid time specification (pos={position}): {text}")]
pub struct DateError {
    pub position: usize,
    pub text: String,
}

const NAMED_HOURS: [(&str, i8); 5] =
    [("midnight", 0), ("elevenses", 11), ("noon", 12), ("fika", 15), ("teatime", 16)];
const UNITS: [(&str, i64); 5] =
    [("second", 1), ("minute", 60), ("hour", 3600), ("day", 86_400), ("week", 604_800)];

/// A day and a time of day in either order, `now[+-COUNT[UNIT]]`, or `utsSECONDS` since the epoch.
pub fn date(text: &str, now: Timestamp, zone: &TimeZone, tense: Tense) -> Result<Timestamp, DateError> {
    let mut reader = Reader { rest: text, day: None, time: None };
    let instant = reader.instant(now, zone, tense);
    instant.ok_or_else(|| DateError { position: text.len() - reader.rest.len(), text: text.into() })
}

#[derive(Clone, Copy)]
enum Day {
    FromToday(i8),
    Calendar { year: Option<i16>, month: i8, day: i8 },
}

/// When a method fails, `rest` starts at the fault.
struct Reader<'a> {
    rest: &'a str,
    day: Option<Day>,
    time: Option<Time>,
}

impl<'a> Reader<'a> {
    fn instant(&mut self, now: Timestamp, zone: &TimeZone, tense: Tense) -> Option<Timestamp> {
        if let Some(seconds) = strip_word(self.rest, "uts") {
            return number(seconds).and_then(representable);
        }
        self.rest = self.rest.trim_start();
        if self.take("now") {
            return representable(now.seconds().checked_add(self.offset()?)?);
        }
        while !self.rest.is_empty() {
            self.part()?;
        }
        let now = zone.to_datetime(jiff::Timestamp::from_second(now.seconds()).ok()?);
        let moment = self.resolve_day(now, tense)?.to_datetime(self.time.unwrap_or_default());
        Some(Timestamp::from_seconds(zone.to_timestamp(moment).ok()?.as_second()))
    }

    fn part(&mut self) -> Option<()> {
        let (digits, after) = split_digits(self.rest);
        if self.take("today") {
            self.day = Some(Day::FromToday(0));
        } else if self.take("tomorrow") {
            self.day = Some(Day::FromToday(1));
        } else if let Some((_, hour)) = NAMED_HOURS.iter().find(|(name, _)| self.take(name)) {
            self.time = Time::new(*hour, 0, 0, 0).ok();
        } else if digits.is_empty() {
            self.rest = self.rest.strip_prefix([' ', '\t', '-', 'T'])?;
        } else if after.starts_with(':') {
            self.time = Some(self.clock()?);
        } else if digits.len() == 4 && after.starts_with('-') && after.as_bytes().get(3) == Some(&b'-') {
            self.day = Some(self.iso_day()?);
        } else {
            self.day = Some(self.month_first_day()?);
        }
        Some(())
    }

    fn offset(&mut self) -> Option<i64> {
        self.rest = self.rest.trim_start();
        if self.rest.is_empty() {
            return Some(0);
        }
        let sign = if self.rest.starts_with('-') { -1 } else { 1 };
        let (digits, after) = split_digits(self.rest.strip_prefix(['+', '-'])?.trim_start());
        let count: i64 = digits.parse().ok()?;
        // Slurm points at the count when the unit is unknown.
        self.rest = &self.rest[1..];
        let unit = after.trim().to_ascii_lowercase();
        let singular = if unit.is_empty() { "second" } else { unit.strip_suffix('s').unwrap_or(&unit) };
        count.checked_mul(sign * UNITS.iter().find(|(name, _)| *name == singular)?.1)
    }

    fn clock(&mut self) -> Option<Time> {
        let hour = self.field(1, 0..=23)?;
        self.take(":").then_some(())?;
        let minute = self.field(2, 0..=59)?;
        let second = if self.take(":") { self.field(2, 0..=59)? } else { 0 };
        self.rest = self.rest.trim_start();
        let hour = match (strip_word(self.rest, "am"), strip_word(self.rest, "pm")) {
            (Some(rest), _) if hour <= 12 => self.skip_to(rest, hour % 12),
            (_, Some(rest)) if hour <= 12 => self.skip_to(rest, hour % 12 + 12),
            _ => hour,
        };
        Time::new(hour, minute, second, 0).ok()
    }

    fn iso_day(&mut self) -> Option<Day> {
        let (year, rest) = self.rest.split_once('-')?;
        let year = self.skip_to(rest, number(year)?);
        let month = self.field(2, 1..=12)?;
        self.take("-").then_some(())?;
        Some(Day::Calendar { year: Some(year), month, day: self.field(2, 1..=31)? })
    }

    /// `MMDD[YY]`, `MM/DD[/YY]` or `MM.DD[.YY]`.
    fn month_first_day(&mut self) -> Option<Day> {
        let month = self.field(1, 1..=12)?;
        let _ = self.take("/") || self.take(".");
        let day = self.field(1, 1..=31)?;
        let has_year = self.take("/") || self.take(".") || !split_digits(self.rest).0.is_empty();
        let year = if has_year { Some(2000 + i16::from(self.field(2, 0..=99)?)) } else { None };
        split_digits(self.rest).0.is_empty().then_some(Day::Calendar { year, month, day })
    }

    /// A number of at most two digits.
    fn field(&mut self, least_digits: usize, range: std::ops::RangeInclusive<i8>) -> Option<i8> {
        let (digits, rest) = self.rest.split_at(split_digits(self.rest).0.len().min(2));
        if digits.len() < least_digits {
            return self.skip_to(rest, None);
        }
        let value = number(digits).filter(|value| range.contains(value))?;
        self.skip_to(rest, Some(value))
    }

    fn resolve_day(&self, now: DateTime, tense: Tense) -> Option<Date> {
        let time = self.time.unwrap_or_default();
        let (first, days_later) = match self.day {
            None => (now.date(), i8::from(self.time? <= now.time() && tense == Tense::Future)),
            Some(Day::FromToday(days)) => (now.date(), days),
            Some(Day::Calendar { year, month, day }) => {
                let year = year.unwrap_or(match tense {
                    Tense::Future => {
                        now.year() + i16::from((month, day, time) <= (now.month(), now.day(), now.time()))
                    }
                    Tense::Past => now.year() - i16::from(month > now.month()),
                });
                // A day past the month's end runs on into the next.
                (Date::new(year, month, 1).ok()?, day - 1)
            }
        };
        first.checked_add(Span::new().days(days_later)).ok()
    }

    fn take(&mut self, word: &str) -> bool {
        strip_word(self.rest, word).map(|rest| self.rest = rest).is_some()
    }

    fn skip_to<T>(&mut self, rest: &'a str, value: T) -> T {
        self.rest = rest;
        value
    }
}

/// An instant within the years that can be printed.
fn representable(seconds: i64) -> Option<Timestamp> {
    jiff::Timestamp::from_second(seconds).ok().map(|_| Timestamp::from_seconds(seconds))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str, tense: Tense) -> Result<String, usize> {
        let zone = TimeZone::fixed(jiff::tz::offset(2));
        let now = zone.to_timestamp("2026-11-25T18:52:14".parse().unwrap()).unwrap();
        let instant = date(text, Timestamp::from_seconds(now.as_second()), &zone, tense);
        let seconds = instant.map_err(|error| error.position)?.seconds();
        Ok(zone.to_datetime(jiff::Timestamp::from_second(seconds).unwrap()).to_string())
    }

    #[test]
    fn a_begin_time_is_the_next_that_matches() {
        for (text, expected) in [
            ("NOW", "2026-11-25T18:52:14"),
            ("now + 5", "2026-11-25T18:52:19"),
            ("now-2hours", "2026-11-25T16:52:14"),
            ("now+1week", "2026-12-02T18:52:14"),
            ("today", "2026-11-25T00:00:00"),
            ("teatime", "2026-11-26T16:00:00"),
            ("23:00:05", "2026-11-25T23:00:05"),
            ("4:00 PM", "2026-11-26T16:00:00"),
            ("12:00am", "2026-11-26T00:00:00"),
            ("10:00 tomorrow", "2026-11-26T10:00:00"),
            ("1126", "2026-11-26T00:00:00"),
            ("11/25", "2027-11-25T00:00:00"),
            ("0102-10:00", "2027-01-02T10:00:00"),
            ("1.2.70", "2070-01-02T00:00:00"),
            ("01/02/27-10:00:03", "2027-01-02T10:00:03"),
            ("2027-01-02T10:11", "2027-01-02T10:11:00"),
            ("2027-02-31", "2027-03-03T00:00:00"),
            ("uts1900000000", "2030-03-17T19:46:40"),
        ] {
            assert_eq!(read(text, Tense::Future).as_deref(), Ok(expected), "{text}");
        }
    }

    #[test]
    fn a_past_time_stays_in_today_or_the_latest_such_month() {
        assert_eq!(read("10:00", Tense::Past).unwrap(), "2026-11-25T10:00:00");
        assert_eq!(read("11/26", Tense::Past).unwrap(), "2026-11-26T00:00:00");
        assert_eq!(read("12/01", Tense::Past).unwrap(), "2025-12-01T00:00:00");
    }

    #[test]
    fn an_error_points_at_the_fault() {
        for (text, position) in [
            ("", 0),
            ("now+1h", 4),
            ("now+", 3),
            ("nowx", 3),
            ("4pm", 1),
            ("13:00pm", 5),
            ("24:00", 0),
            ("1:5", 3),
            ("01/02/2027", 8),
            ("2027-1-2", 0),
            ("2027-13-01", 5),
            ("2027-01-02T10", 13),
            ("2027-01-02T10:11:12Z", 19),
        ] {
            assert_eq!(read(text, Tense::Future), Err(position), "{text}");
            assert_eq!(read(text, Tense::Past), Err(position), "{text}");
        }
    }
}
