//! `PrivateData`, and the keys of `slurmdbd.conf` that say how long the history is kept.

use drover_model::{Age, Private, Records, Settings};

use super::settings::Draft;
use super::value;
use crate::display;
use crate::table::abbreviates;

pub const PRIVATE: &[(&str, Private)] = &[
    ("accounts", Private::Accounts),
    ("events", Private::Events),
    ("jobs", Private::Jobs),
    ("nodes", Private::Nodes),
    ("partitions", Private::Partitions),
    ("reservations", Private::Reservations),
    ("usage", Private::Usage),
    ("users", Private::Users),
];

pub const RECORDS: &[(&str, Records)] = &[
    ("events", Records::Events),
    ("jobs", Records::Jobs),
    ("reservations", Records::Reservations),
    ("steps", Records::Steps),
    ("transactions", Records::Transactions),
    ("usage", Records::Usage),
];

/// For each part of the history: its key in a blueprint, then Slurm's keys to purge and to archive it.
pub const PURGE_KEYS: [(Records, &str, &str, &str); 6] = [
    (Records::Events, "purge_events_after", "PurgeEventAfter", "ArchiveEvents"),
    (Records::Jobs, "purge_jobs_after", "PurgeJobAfter", "ArchiveJobs"),
    (Records::Reservations, "purge_reservations_after", "PurgeResvAfter", "ArchiveResvs"),
    (Records::Steps, "purge_steps_after", "PurgeStepAfter", "ArchiveSteps"),
    (Records::Transactions, "purge_transactions_after", "PurgeTXNAfter", "ArchiveTXN"),
    (Records::Usage, "purge_usage_after", "PurgeUsageAfter", "ArchiveUsage"),
];

/// `12hours`, `30days` or `6months`, with the unit cut short or not. A bare number is months.
pub fn age(text: &str) -> Result<Age, String> {
    let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    match (digits.parse(), unit.trim_start()) {
        (Ok(count), unit) if unit.is_empty() || abbreviates(unit, "months") => Ok(Age::Months(count)),
        (Ok(count), unit) if abbreviates(unit, "days") => Ok(Age::Days(count)),
        (Ok(count), unit) if abbreviates(unit, "hours") => Ok(Age::Hours(count)),
        _ => Err(format!("expected an age such as 12hours, 30days or 6months, up to {}", u16::MAX)),
    }
}

pub fn show_age(age: Age) -> String {
    match age {
        Age::Hours(count) => format!("{count}hours"),
        Age::Days(count) => format!("{count}days"),
        Age::Months(count) => format!("{count}months"),
    }
}

pub fn folder(text: &str) -> Result<String, String> {
    match value::within_text_limit(text)?.starts_with('/') {
        true => Ok(text.to_owned()),
        false => Err("expected an absolute path".into()),
    }
}

impl Draft {
    pub fn hide(&mut self, kind: Private) -> Result<(), String> {
        self.settings.private.insert(kind);
        Ok(())
    }

    pub fn purge(&mut self, records: Records, text: &str) -> Result<(), String> {
        if !text.eq_ignore_ascii_case("none") {
            self.settings.retention.purge_after.insert(records, age(text)?);
        }
        Ok(())
    }

    pub fn archive(&mut self, records: Records, text: &str) -> Result<(), String> {
        self.settings.retention.archived.extend(value::yes_or_no(text)?.then_some(records));
        Ok(())
    }
}

pub fn private_words(settings: &Settings) -> impl Iterator<Item = &'static str> {
    PRIVATE.iter().filter(|(_, kind)| settings.private.contains(kind)).map(|(word, _)| *word)
}

pub fn archived_words(settings: &Settings) -> impl Iterator<Item = &'static str> {
    RECORDS.iter().filter(|(_, records)| settings.retention.archived.contains(records)).map(|(word, _)| *word)
}

pub(super) fn show_private(settings: &Settings) -> String {
    if settings.private.is_empty() { "none".into() } else { display::comma_list(private_words(settings)) }
}

/// Those that are set, since Slurm's list of settings has none of them.
pub(super) fn show_retention(settings: &Settings, line: &mut impl FnMut(&str, &str)) {
    let retention = &settings.retention;
    retention.folder.iter().for_each(|folder| line("ArchiveDir", folder));
    for (records, _, purge, archive) in PURGE_KEYS {
        if retention.archived.contains(&records) {
            line(archive, "Yes");
        }
        retention.purge_after.get(&records).into_iter().for_each(|age| line(purge, &show_age(*age)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_age_is_in_months_unless_it_says() {
        for (text, expected) in
            [("3", "3months"), ("1month", "1months"), ("12H", "12hours"), ("2 days", "2days")]
        {
            assert_eq!(age(text).map(show_age).as_deref(), Ok(expected));
        }
        for text in ["", "days", "-1", "5minutes", "65536", "1.5days"] {
            assert!(age(text).is_err(), "{text}");
        }
    }
}
