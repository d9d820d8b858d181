//! `sprio`: what makes up the priorities of waiting jobs.

mod fields;
mod options;
#[cfg(test)]
mod tests;

use drover_model::{
    ClusterConfig, FactorWeights, JobFilter, JobRef, JobState, JobView, PriorityFlag, QueueQuery,
};
pub use fields::FIELDS;
use fields::Row;
pub use options::{Action, OPTIONS, VARIABLES};

use crate::Failure;
use crate::listing::{Cell, Field, Format, Frame, Layout, Sink, sort_by_cell};

const COMMAND: &str = "sprio";

/// A listing that a command line asked for.
#[derive(Debug)]
pub struct Sprio {
    pub frame: Frame,
    /// What `--verbose` prints first.
    preamble: String,
    filter: JobFilter,
    /// Users were named, and none of them exists.
    matches_nothing: bool,
    /// Without one, the columns are those of the factors that have weights.
    format: Option<String>,
    /// Last key first, each with whether it is descending.
    sort: Vec<(char, bool)>,
    normalized: bool,
    only_weights: bool,
    with_user: bool,
    with_cluster: bool,
}

fn error(message: impl std::fmt::Display) -> Failure {
    Failure::error(1, COMMAND, message)
}

impl Sprio {
    /// `None` if the output names no job.
    pub fn query(&self, config: &ClusterConfig) -> Result<Option<QueueQuery>, Failure> {
        let settings = &config.settings.priority;
        if settings.first_in_first_out {
            let lines = "You are not running a supported priority plugin\n(priority/basic).\n\
                Only 'priority/multifactor' is supported.";
            return Err(Failure::new(1, lines));
        }
        let mut states = vec![JobState::Pending];
        if settings.has(PriorityFlag::CalculateRunning) {
            states.extend([JobState::Configuring, JobState::Running, JobState::Stopped, JobState::Suspended]);
        }
        let filter = JobFilter { states: Some(states), ..self.filter.clone() };
        let query = QueueQuery { filter, with_factors: true, ..QueueQuery::default() };
        Ok((!self.only_weights && !self.matches_nothing).then_some(query))
    }

    /// Prints the answer to `query`.
    pub fn write(&self, jobs: &[JobView], config: &ClusterConfig, sink: Sink) -> Result<(), Failure> {
        let settings = &config.settings.priority;
        let letters = self.format.clone().unwrap_or_else(|| self.default_format(&settings.weights));
        let layout = Layout::new(FIELDS, &Format::Letters(letters)).map_err(error)?;
        let with_header = !self.frame.no_header;
        sink(&self.preamble)?;
        if self.only_weights {
            let cell = |value: &fields::Value, weights| Cell::text(value.weight(weights));
            return layout.write_table(with_header, &[&settings.weights], cell, sink);
        }
        let is_in_line = |view: &&JobView| {
            !view.job.is_pending() || view.job.eligible.is_some() || settings.has(PriorityFlag::AccrueAlways)
        };
        let partitions = &self.filter.partitions;
        let mut rows = Vec::new();
        for view in jobs.iter().filter(is_in_line).filter(|view| self.names(view)) {
            let places =
                view.places().iter().filter(|it| partitions.is_empty() || partitions.contains(&it.partition));
            rows.extend(places.map(|place| Row::new(&view.job, place, &settings.weights)));
        }
        let mut rows = Vec::from_iter(&rows);
        rows.sort_by_key(|row| row.job.id);
        for &(letter, descending) in &self.sort {
            if let Some(field) = Field::with_letter(FIELDS, letter) {
                sort_by_cell(&mut rows, descending, |row| field.value.of(row));
            }
        }
        layout.write_table(with_header, &rows, |value, row| value.of(row), sink)
    }

    /// Here the bare id of a heterogeneous job stands for its first component alone.
    fn names(&self, view: &JobView) -> bool {
        let is_other_component = |named: &JobRef| matches!(named, JobRef::Id(id) if *id != view.job.id);
        let named = &self.filter.jobs;
        named.is_empty() || view.job.component.is_none() || !named.iter().all(is_other_component)
    }

    fn default_format(&self, weights: &FactorWeights) -> String {
        let (long, whole) = (self.frame.long, !self.normalized);
        let factor = |weight: u32, weighted, normalized| {
            (if whole { weighted } else { normalized }, long || weight > 0)
        };
        let columns = [
            ("%.15i %9r", true),
            ("%.8c", self.with_cluster),
            ("%.8u", long || self.with_user),
            ("%.8o", long),
            (if whole { "%.10Y %.10S" } else { "%10y" }, true),
            factor(weights.age, "%.10A", "%10a"),
            factor(weights.association, "%.10B", "%10b"),
            factor(weights.fair_share, "%.10F", "%10f"),
            factor(weights.job_size, "%.10J", "%10j"),
            factor(weights.partition, "%.10P", "%10p"),
            factor(0, "%.10n", "%10n"),
            factor(weights.qos, "%.10Q", "%10q"),
            ("%.11N", long && whole),
            factor((!weights.tres.each.is_empty()).into(), "%.20T", "%20t"),
        ];
        Vec::from_iter(columns.into_iter().filter(|(_, is_shown)| *is_shown).map(|(letters, _)| letters))
            .join(" ")
    }
}
