//! The settings that say who may see what, and how long the history is kept.

use drover_model::{Age, Settings};
use drover_slurm::conf::history::{self, PRIVATE, PURGE_KEYS, RECORDS};
use drover_slurm::conf::value::one_of;

use super::tree::Record;

pub fn read(record: &mut Record, settings: &mut Settings) {
    settings.private.extend(record.list("private", |text| one_of(text, PRIVATE)).into_iter().flatten());
    let retention = &mut settings.retention;
    for (records, key, ..) in PURGE_KEYS {
        retention.purge_after.extend(record.get(key, age).flatten().map(|age| (records, age)));
    }
    retention.archived.extend(record.list("archive", |text| one_of(text, RECORDS)).into_iter().flatten());
    retention.folder = record.get("archive_folder", history::folder);
}

/// Elsewhere in a blueprint, `m` is minutes and a bare number is nothing.
fn age(text: &str) -> Result<Option<Age>, String> {
    match history::age(text) {
        _ if text.eq_ignore_ascii_case("never") => Ok(None),
        Ok(Age::Months(count)) if !text.to_ascii_lowercase().contains("mo") => {
            Err(format!("`{text}` needs a clear unit, as in {count}hours, {count}days or {count}months"))
        }
        age => age.map(Some),
    }
}
