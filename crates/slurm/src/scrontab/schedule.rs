//! The times at the start of a crontab's entry.

use drover_model::{Schedule, Timestamp};
use jiff::tz::TimeZone;

const SHORTCUTS: &[(&str, &str)] = &[
    ("@yearly", "0 0 1 1 *"),
    ("@annually", "0 0 1 1 *"),
    ("@monthly", "0 0 1 * *"),
    ("@weekly", "0 0 * * 0"),
    ("@daily", "0 0 * * *"),
    ("@midnight", "0 0 * * *"),
    ("@hourly", "0 * * * *"),
    ("@elevenses", "0 11 * * *"),
    ("@fika", "0 15 * * *"),
    ("@teatime", "0 16 * * *"),
];

struct Field {
    what: &'static str,
    first: u32,
    last: u32,
    /// For the numbers from `first` on.
    names: &'static [&'static str],
}

const MONTHS: &[&str] = &["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const WEEKDAYS: &[&str] = &["sun", "mon", "tue", "wed", "thu", "fri", "sat"];

const FIELDS: [Field; 5] = [
    Field { what: "minute", first: 0, last: 59, names: &[] },
    Field { what: "hour", first: 0, last: 23, names: &[] },
    Field { what: "day of the month", first: 1, last: 31, names: &[] },
    Field { what: "month", first: 1, last: 12, names: MONTHS },
    Field { what: "day of the week", first: 0, last: 7, names: WEEKDAYS },
];

impl Field {
    fn number(&self, text: &str) -> Option<u32> {
        let named = self.names.iter().zip(self.first..).find(|(name, _)| name.eq_ignore_ascii_case(text));
        let number = named.map(|(_, number)| number).or_else(|| crate::values::number(text))?;
        (self.first..=self.last).contains(&number).then_some(number)
    }

    fn item(&self, text: &str) -> Option<u64> {
        let (range, step) = text.split_once('/').map_or((text, None), |(range, step)| (range, Some(step)));
        let (from, to) = match range.split_once('-') {
            Some((from, to)) => (self.number(from)?, self.number(to)?),
            None if range == "*" => (self.first, self.last),
            None => self.number(range).filter(|_| step.is_none()).map(|number| (number, number))?,
        };
        let step = step.map_or(Some(1), crate::values::number::<usize>).filter(|step| *step > 0)?;
        (from..=to).step_by(step).map(|number| 1 << number).reduce(|all, bit| all | bit)
    }

    fn read(&self, text: &str) -> Result<u64, String> {
        text.split(',').try_fold(0, |all, item| Some(all | self.item(item)?)).ok_or_else(|| {
            let Self { what, first, last, .. } = self;
            format!("`{text}` is no {what}: write *, numbers from {first} to {last}, rising ranges, or steps such as */2")
        })
    }
}

fn next_word(text: &str) -> (&str, &str) {
    text.split_once(char::is_whitespace).map_or((text, ""), |(word, rest)| (word, rest.trim_start()))
}

/// An entry's schedule, its five fields, and its command.
pub fn split(line: &str) -> Result<(Schedule, String, &str), String> {
    let (first, after_first) = next_word(line);
    let shortcut = SHORTCUTS.iter().find(|(name, _)| name.eq_ignore_ascii_case(first));
    if shortcut.is_none() && first.starts_with('@') {
        return Err(format!(
            "`{first}` is none of {}",
            Vec::from_iter(SHORTCUTS.iter().map(|it| it.0)).join(", ")
        ));
    }
    let mut rest = shortcut.map_or(line, |(_, fields)| fields);
    let words: [&str; 5] = std::array::from_fn(|_| {
        let word;
        (word, rest) = next_word(rest);
        word
    });
    let command = if shortcut.is_some() { after_first } else { rest };
    if command.is_empty() {
        return Err("an entry is five fields of time and then a command".into());
    }
    let bits = |at: usize| FIELDS[at].read(words[at]);
    let unless_any = |at: usize| (words[at] != "*").then(|| bits(at)).transpose();
    let schedule = Schedule {
        minutes: bits(0)?,
        hours: bits(1)?,
        days: unless_any(2)?,
        months: bits(3)?,
        // Sunday is 7 as well.
        weekdays: unless_any(4)?.map(|days| (days | days >> 7) & 0x7f),
    };
    match schedule.next_after(Timestamp(0), &TimeZone::UTC) {
        Some(_) => Ok((schedule, words.join(" "), command)),
        None => Err("none of those months has such a day".into()),
    }
}
