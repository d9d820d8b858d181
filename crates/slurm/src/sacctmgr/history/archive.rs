//! `sacctmgr archive dump`, `archive load` and `rollup`.

use std::path::Path;

use drover_model::{ArchiveOrder, Purged, Records, Refusal, Retention, Timestamp};

use super::{error, stands_for};
use crate::conf::history::{RECORDS, age};
use crate::display::Clock;
use crate::values::{self, Tense};
use crate::{Failure, describe, messages};

/// What Slurm says before it asks whether to go on with a dump.
pub const WARNING: &str = "This may result in loss of accounting database records (if Purge* options enabled).\n\
    Are you sure you want to continue?";

/// The word that archives a part of the history, the key that purges it, and the fewest letters of each.
const PARTS: [(Records, &str, usize, &str, usize); 7] = [
    (Records::Events, "Events", 1, "PurgeEventAfter", 6),
    (Records::Jobs, "Jobs", 1, "PurgeJobAfter", 6),
    (Records::Reservations, "Reservations", 1, "PurgeResvAfter", 6),
    (Records::Reservations, "Resvs", 4, "PurgeResvAfter", 6),
    (Records::Steps, "Steps", 2, "PurgeStepAfter", 7),
    (Records::Transactions, "TXN", 1, "PurgeTXNAfter", 6),
    (Records::Usage, "Usage", 1, "PurgeUsageAfter", 6),
];

/// The words after `archive`.
pub fn parse(words: &[String]) -> Result<ArchiveOrder, Failure> {
    let pairs = words.iter().skip(1).filter(|word| !stands_for(word, "Where", 5)).map(|word| {
        let (key, value) = word.split_once('=').unwrap_or(("", word));
        (key, value.trim_matches(['"', '\'']), word)
    });
    match words.first() {
        Some(word) if stands_for(word, "dump", 1) => dump(pairs).map(ArchiveOrder::Dump),
        Some(word) if stands_for(word, "load", 1) => load(pairs).map(ArchiveOrder::Load),
        _ => Err(Failure::new(
            1,
            "No valid entity in archive command\nInput line must include, \"Dump\", or \"load\"",
        )),
    }
}

fn unknown(word: &str) -> Failure {
    Failure::new(1, format_args!(" Unknown condition: {word}"))
}

fn absolute(path: &str) -> Result<String, Failure> {
    let whole =
        std::path::absolute(path).map_err(|cause| error(format_args!("Invalid path '{path}': {cause}")))?;
    Ok(whole.to_string_lossy().into_owned())
}

fn dump<'a>(pairs: impl Iterator<Item = (&'a str, &'a str, &'a String)>) -> Result<Retention, Failure> {
    let mut asked = Retention::default();
    let read_age =
        |text| age(text).map_err(|cause| error(format_args!("Invalid purge string '{text}'")).hint(cause));
    for (key, value, word) in pairs {
        let archived =
            PARTS.iter().find(|(_, name, least, ..)| key.is_empty() && stands_for(value, name, *least));
        let purged = PARTS.iter().find(|(.., name, least)| stands_for(key, name, *least));
        match (archived, purged) {
            (Some((records, ..)), _) => _ = asked.archived.insert(*records),
            (_, Some((records, ..))) => _ = asked.purge_after.insert(*records, read_age(value)?),
            // A job's suspensions are part of its own record.
            _ if key.is_empty() && stands_for(value, "Suspend", 2) => {}
            _ if stands_for(key, "PurgeSuspendAfter", 7) => _ = read_age(value)?,
            _ if stands_for(key, "Directory", 2) => asked.folder = Some(folder(value)?),
            _ if stands_for(key, "Script", 2) => {
                return Err(error("Script is not supported by Drover: it writes its own archives"));
            }
            _ => return Err(unknown(word)),
        }
    }
    Ok(asked)
}

fn folder(path: &str) -> Result<String, Failure> {
    let note = " Note: For archive dump, the directory must be on the calling host.";
    match Path::new(path).metadata() {
        Ok(found) if found.is_dir() => absolute(path),
        Ok(_) => Err(Failure::new(1, format_args!(" dump: archive dir {path} isn't a directory"))),
        Err(cause) => {
            let words = describe(&cause);
            Err(Failure::new(1, format_args!(" dump: Failed to stat {path}: {words}\n{note}")))
        }
    }
}

fn load<'a>(pairs: impl Iterator<Item = (&'a str, &'a str, &'a String)>) -> Result<String, Failure> {
    let mut file = None;
    for (key, value, word) in pairs {
        match () {
            _ if key.is_empty() || stands_for(key, "File", 1) => file = Some(absolute(value)?),
            _ if stands_for(key, "Insert", 2) => {
                return Err(error("Insert is not supported by Drover: no command runs SQL on its database"));
            }
            _ => return Err(unknown(word)),
        }
    }
    file.ok_or_else(|| error("No archive file given to recover.").hint("name one with File=PATH"))
}

/// The words after `rollup`: a start, which is only checked since no hour is summed twice, and an end.
pub fn rollup(words: &[String], clock: &Clock) -> Result<ArchiveOrder, Failure> {
    let date = |text: &String| {
        values::date(text, clock.now, clock.zone(), Tense::Past).map_err(|it| Failure::new(1, it))
    };
    match words.iter().map(date).collect::<Result<Vec<Timestamp>, _>>()?[..] {
        [] | [_] => Ok(ArchiveOrder::Sum(clock.now)),
        [_, end] => Ok(ArchiveOrder::Sum(end)),
        _ => Err(Failure::new(1, "too many arguments for keyword:rollup")),
    }
}

/// Lines for stderr, since Slurm prints nothing of this.
pub fn summary(purged: &[Purged]) -> String {
    let line = |Purged { records, count, file }: &Purged| {
        let (word, _) = RECORDS.iter().find(|(_, it)| it == records)?;
        Some(Failure::hint_line(match file {
            Some(file) => format!("purged {word}: {count}, archived in {file}"),
            None => format!("purged {word}: {count}, with no archive"),
        }))
    };
    purged.iter().filter_map(line).collect()
}

pub fn failure(order: &ArchiveOrder, refusal: &Refusal) -> Failure {
    let first = match refusal {
        Refusal::AccessDenied => "Your user doesn't have privilege to perform this action",
        _ => "Error with request.",
    };
    let doing = match order {
        ArchiveOrder::Dump(_) => "dumping archive",
        ArchiveOrder::Load(_) => "loading archive file",
        ArchiveOrder::Sum(_) => "rolling up usage",
    };
    messages::failure(&format!("sacctmgr: error: {first}\n Problem {doing}: "), refusal)
}
