//! `sacctmgr show events`, `reservations` and `transactions`, and what those listings share.

pub mod archive;
mod edits;
mod events;
mod reservations;
#[cfg(test)]
mod tests;
mod transactions;

use std::time::Duration;

use drover_model::{
    Annal, AnnalKind, AnnalQuery, Period, Timestamp, TresCounts, Uid, UsageLine, UsageQuery, UsageSubject,
};

use super::{error, fields, stands_for};
use crate::Failure;
use crate::display::{self, Clock};
use crate::table::{self, Cell, Column, Style};
use crate::values::{self, Tense};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Chapter {
    Events,
    Reservations,
    Transactions,
}

/// What these listings need to know of the process that they run in.
pub struct Surroundings<'a> {
    pub clock: Clock,
    /// A user by name or number.
    pub uid: &'a dyn Fn(&str) -> Option<Uid>,
    pub user_name: &'a dyn Fn(Uid) -> String,
}

/// A listing whose words have yet to be read, since times and users depend on the surroundings.
#[derive(Debug)]
pub struct Asked {
    pub chapter: Chapter,
    pub words: Vec<String>,
    pub style: Style,
}

pub struct History {
    style: Style,
    columns: Vec<Column>,
    clusters: Vec<String>,
    period: Period,
    filter: Filter,
}

enum Filter {
    Events(events::Filter),
    Reservations(reservations::Filter),
    Transactions(transactions::Filter),
}

/// A header, a width, and the names that choose the column, each with the fewest letters that stand for it.
type Field = (&'static str, i32, &'static [(&'static str, usize)]);

const COMMON_FIELDS: &[Field] = &[
    ("TimeEnd", 19, &[("TimeEnd", 5), ("End", 2)]),
    ("TimeStart", 19, &[("TimeStart", 5), ("Start", 4)]),
    ("NodeName", -15, &[("NodeNames", 4), ("Nodes", 5)]),
];

impl Asked {
    pub fn parse(self, surroundings: &Surroundings) -> Result<History, Failure> {
        let clock = &surroundings.clock;
        let date = |text: &str, now| {
            values::date(text, now, clock.zone(), Tense::Past).map_err(|it| Failure::new(1, it))
        };
        let mut filter = match self.chapter {
            Chapter::Events => Filter::Events(Default::default()),
            Chapter::Reservations => Filter::Reservations(Default::default()),
            Chapter::Transactions => Filter::Transactions(Default::default()),
        };
        let (mut format, mut clusters, mut start, mut end) = (Vec::new(), Vec::new(), None, clock.now);
        for word in self.words.iter().filter(|word| !stands_for(word, "Where", 5)) {
            let (key, value) = word.split_once('=').unwrap_or(("", word));
            let is = |name, shortest| stands_for(key, name, shortest);
            let is_known = match &mut filter {
                Filter::Events(filter) => filter.take(key, value, surroundings)?,
                Filter::Reservations(filter) => filter.take(key, value)?,
                Filter::Transactions(filter) => filter.take(key, value, surroundings)?,
            };
            match () {
                _ if is_known => {}
                _ if is("Clusters", 1) => clusters.extend(table::entries(value).map(String::from)),
                _ if is("End", 1) => end = date(value, clock.now)?,
                _ if is("Format", 1) => format.extend(table::entries(value)),
                _ if is("Start", 1) => start = Some(date(value, clock.now)?),
                _ => return Err(Failure::new(1, format_args!(" Unknown condition: {word}"))),
            }
        }
        let yesterday = date("00:00", date("00:00", clock.now)? - Duration::from_secs(1))?;
        let (since, default_format, own) = match &filter {
            Filter::Events(filter) => (filter.since(start, yesterday), filter.format(), events::FIELDS),
            Filter::Reservations(_) => {
                (start.unwrap_or(yesterday), reservations::FORMAT, reservations::FIELDS)
            }
            Filter::Transactions(filter) => {
                (start.unwrap_or_default(), filter.format(), transactions::FIELDS)
            }
        };
        if format.is_empty() {
            format.extend(table::entries(default_format));
        }
        let columns = format.into_iter().map(|entry| column(own, entry)).collect::<Result<_, _>>()?;
        let period =
            Period { since, until: Timestamp::from_seconds(end.seconds()) + Duration::from_millis(999) };
        Ok(History { style: self.style, columns, clusters, period, filter })
    }
}

/// A field of another listing is taken, and left blank.
fn column(own: &[Field], entry: &str) -> Result<Column, Failure> {
    let (name, width) = table::split_width(entry).map_err(error)?;
    let is_named = |(.., names): &&Field| names.iter().any(|(it, shortest)| stands_for(name, it, *shortest));
    let found =
        own.iter().chain(COMMON_FIELDS).find(is_named).map(|&(header, width, _)| Column { header, width });
    let found = found.or_else(|| fields::column(name));
    let found = found.ok_or_else(|| Failure::new(1, format_args!("Unknown field '{name}'")))?;
    Ok(Column { width: width.unwrap_or(found.width), ..found })
}

impl History {
    pub fn annal_queries(&self) -> Vec<AnnalQuery> {
        let kinds = match &self.filter {
            Filter::Events(filter) => filter.kinds(),
            Filter::Reservations(_) => Vec::new(),
            Filter::Transactions(_) => vec![AnnalKind::Transaction],
        };
        kinds.into_iter().map(|kind| AnnalQuery { kind, period: self.period }).collect()
    }

    pub fn usage_query(&self) -> Option<UsageQuery> {
        let query = UsageQuery { period: self.period, subject: UsageSubject::Reservations };
        matches!(self.filter, Filter::Reservations(_)).then_some(query)
    }

    /// What Slurm prints after a refusal.
    pub fn complaint(&self) -> &'static str {
        match self.filter {
            Filter::Reservations(_) => " Problem with query.",
            _ => " Error with request: Access/permission denied",
        }
    }

    /// `annals` and `usage` answer the queries.
    pub fn render(
        &self,
        cluster: &str,
        mut annals: Vec<Annal>,
        usage: &[UsageLine],
        surroundings: &Surroundings,
    ) -> String {
        let mut out = String::new();
        self.style.write_header(self.columns.iter().copied(), &mut out);
        if !self.clusters.is_empty() && !self.clusters.iter().any(|name| name.eq_ignore_ascii_case(cluster)) {
            return out;
        }
        let clock = &surroundings.clock;
        let mut write = |Period { since, until }, own: &dyn Fn(Column) -> Option<Cell>| {
            let cell = |column: Column| match column.header {
                "Cluster" => Cell::text(cluster),
                "Duration" => {
                    Cell::Whole(display::padded_duration(display::whole_seconds(since, until.min(clock.now))))
                }
                "TimeEnd" if until == Timestamp::MAX => Cell::Clipped("Unknown".into()),
                "TimeEnd" => Cell::Date(clock.timestamp(until)),
                "Time" | "TimeStart" => Cell::Date(clock.timestamp(since)),
                _ => own(column).unwrap_or(Cell::BLANK),
            };
            self.style.write_row(self.columns.iter().map(|column| (*column, cell(*column))), &mut out);
        };
        annals.sort_by_cached_key(|annal| (annal.period().since, annal.key()));
        match &self.filter {
            Filter::Events(filter) => {
                for annal in annals.iter().filter(|annal| filter.admits(annal)) {
                    write(annal.period(), &|column| events::cell(annal, column.header, surroundings));
                }
            }
            Filter::Reservations(filter) => {
                for line in usage {
                    if let UsageLine::Reservation(record, used) = line
                        && filter.admits(record)
                    {
                        write(record.period, &|column| {
                            reservations::cell(record, used, column, &self.style, clock)
                        });
                    }
                }
            }
            Filter::Transactions(filter) => {
                for annal in &annals {
                    if let Annal::Transaction(transaction) = annal
                        && filter.admits(transaction)
                    {
                        write(annal.period(), &|column| {
                            transactions::cell(transaction, column.header, surroundings)
                        });
                    }
                }
            }
        }
        out
    }
}

fn numbers<T: std::str::FromStr>(key: &str, list: &str) -> Result<Vec<T>, Failure> {
    let number =
        |text| values::number(text).ok_or_else(|| error(format_args!("Invalid value for {key} ({text})")));
    table::entries(list).map(number).collect()
}

fn uids(list: &str, surroundings: &Surroundings) -> Result<Vec<Uid>, Failure> {
    let uid = |name| (surroundings.uid)(name).ok_or_else(|| error(format_args!("Invalid user id: {name}")));
    table::entries(list).map(uid).collect()
}

fn nodes(list: &str) -> Result<Vec<drover_model::NodeName>, Failure> {
    Ok(drover_model::hostlist::expand(list).map_err(error)?.into_iter().map(Into::into).collect())
}

/// In the order of their names, as in `cpu=4,mem=8000M`.
fn resources(counts: &TresCounts) -> String {
    let entry = |(tres, count): (&drover_model::Tres, &u64)| match tres {
        drover_model::Tres::Memory => format!("{tres}={}", display::memory(drover_model::MiB(*count))),
        _ => format!("{tres}={count}"),
    };
    let mut entries = Vec::from_iter(counts.0.iter().map(entry));
    entries.sort();
    entries.join(",")
}
