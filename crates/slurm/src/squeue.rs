//! `squeue`: the jobs and steps that the controller holds.

mod job_fields;
mod job_row;
mod jobs;
mod options;
mod steps;
#[cfg(test)]
mod tests;

use drover_model::{
    ClusterView, JobFilter, JobRef, JobState, JobView, NodeView, QueueQuery, StepNumber, Uid,
};
pub use job_fields::JOB_FIELDS;
pub use options::{Action, Caller, OPTIONS, VARIABLES};
pub use steps::STEP_FIELDS;

use crate::Failure;
use crate::display::Clock;
use crate::listing::{Field, Frame, Layout, Sink};

const COMMAND: &str = "squeue";

/// A listing that a command line asked for.
#[derive(Debug)]
pub struct Squeue {
    pub frame: Frame,
    /// The hosts of `--nodelist`. If there are any, `choose_nodes` comes before `query`.
    pub hosts: Vec<String>,
    filter: JobFilter,
    /// A list was given that no job can match, which a filter would take to admit them all.
    matches_nothing: bool,
    hide_hidden: bool,
    except_user: Option<Uid>,
    steps: Vec<(JobRef, StepNumber)>,
    columns: Columns,
    /// Last key first, each with whether it is descending.
    sort: Vec<(char, bool)>,
    each_task: bool,
    each_partition: bool,
    pub only_state: bool,
    expand_patterns: bool,
    no_convert: bool,
    /// From `SLURM_BITSTR_LEN`.
    indexes_length: Option<usize>,
}

#[derive(Debug)]
enum Columns {
    Jobs(Layout<job_fields::Value>),
    Steps(Layout<steps::Value>),
}

/// What every row may draw on.
struct Context<'a> {
    squeue: &'a Squeue,
    clock: &'a Clock,
    cluster: Option<&'a ClusterView>,
}

impl<'a> Context<'a> {
    fn cluster_name(&self) -> &'a str {
        self.cluster.map_or("", |cluster| &cluster.config.name)
    }

    fn write_heading(&self, records: usize, sink: Sink) -> Result<(), Failure> {
        let frame = &self.squeue.frame;
        sink(&frame.heading(self.clock, self.cluster_name()))?;
        if frame.verbose { sink(&format!("records={records}\n")) } else { Ok(()) }
    }
}

impl Squeue {
    /// Whether `write` needs the cluster's settings, which cost a second request.
    pub fn needs_cluster(&self) -> bool {
        let shows_settings = match &self.columns {
            Columns::Jobs(layout) => layout.shows_any(&["Cluster", "Requeue"]),
            Columns::Steps(layout) => layout.shows_any(&["Cluster"]),
        };
        shows_settings || self.each_partition || self.frame.clusters.is_some()
    }

    /// Finds each of `hosts` by its node's name, or else by its machine's. `localhost` is `this_host`.
    pub fn choose_nodes(&mut self, nodes: &[NodeView], this_host: &str) -> Result<(), Failure> {
        fn short(name: &str) -> &str {
            name.split('.').next().unwrap_or(name)
        }
        let by_host =
            nodes.iter().filter_map(|view| Some((short(&view.node.boot.as_ref()?.host_name), view)));
        let by_name = nodes.iter().map(|view| (view.node.name.as_str(), view));
        let known: std::collections::HashMap<_, _> = by_host.chain(by_name).collect();
        for host in &self.hosts {
            let view = known.get(if host == "localhost" { short(this_host) } else { host });
            let view =
                view.ok_or_else(|| Failure::error(1, COMMAND, format_args!("Invalid node name {host}")))?;
            self.filter.nodes.push(view.node.name.clone());
        }
        Ok(())
    }

    pub fn query(&self) -> QueueQuery {
        let mut query = QueueQuery {
            filter: self.filter.clone(),
            hide_hidden: self.hide_hidden,
            ..QueueQuery::default()
        };
        match &self.columns {
            Columns::Jobs(_) if self.frame.structured.is_some() => {
                (query.with_steps, query.with_topologies) = (!self.only_state, !self.only_state);
                query.with_forecast = !self.only_state && self.filter.admits_state(JobState::Pending);
            }
            Columns::Jobs(layout) => {
                query.with_forecast = self.filter.admits_state(JobState::Pending)
                    && (layout.shows_any(&["StartTime", "EndTime", "SchedNodes"])
                        || self.sort.iter().any(|(letter, _)| "SeY".contains(*letter)));
                query.in_outline = !layout.shows_any(job_fields::NOT_IN_OUTLINE)
                    && !self.sort.iter().any(|&(letter, _)| {
                        let field = Field::with_letter(JOB_FIELDS, letter);
                        field.is_some_and(|field| job_fields::NOT_IN_OUTLINE.contains(&field.name))
                    });
            }
            Columns::Steps(_) => {
                query.with_steps = true;
                query.filter.states = Some(vec![
                    JobState::Running,
                    JobState::Stopped,
                    JobState::Suspended,
                    JobState::Completing,
                ]);
                query.filter.names.clear();
                query.filter.accounts.clear();
                if query.filter.jobs.is_empty() {
                    query.filter.jobs.extend(self.steps.iter().map(|(job, _)| job.clone()));
                }
            }
        }
        if self.matches_nothing {
            query.filter.states = Some(Vec::new());
        }
        query
    }

    /// Whether a lone job id that the controller does not know is an error, not an empty table.
    pub fn insists_on_job(&self) -> bool {
        matches!(self.columns, Columns::Jobs(_)) && !self.only_state
    }

    pub fn lists_steps(&self) -> bool {
        matches!(self.columns, Columns::Steps(_))
    }

    /// Takes from the answer to `query` the jobs and steps that a query cannot leave out.
    pub fn narrow(&self, jobs: &mut Vec<JobView>) {
        if let Some(user) = self.except_user {
            jobs.retain(|view| view.job.owner.uid != user);
        }
        for JobView { job, steps, .. } in jobs.iter_mut().filter(|_| self.lists_steps()) {
            steps.retain(|step| steps::is_wanted(self, job, step));
        }
    }

    /// Prints the answer to `query`.
    pub fn write(
        &self,
        jobs: &mut Vec<JobView>,
        cluster: Option<&ClusterView>,
        clock: &Clock,
        sink: Sink,
    ) -> Result<(), Failure> {
        self.narrow(jobs);
        let context = Context { squeue: self, clock, cluster };
        match &self.columns {
            Columns::Jobs(layout) => jobs::write(jobs, layout, &context, sink),
            Columns::Steps(layout) => steps::write(jobs, layout, &context, sink),
        }
    }
}
