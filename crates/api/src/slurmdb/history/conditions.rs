//! The query of `GET /slurmdb/jobs`, as `sacct`'s criteria and the few that it lacks.

use std::ops::RangeInclusive;

use drover_model::{Exit, Job, TimeLimit, Timestamp, allows};
use drover_slurm::display::{Clock, JOB_STATES};
use drover_slurm::sacct::{self, Criteria, Window, record};
use drover_slurm::values;
use drover_wire::users;

use crate::form::{Csv, Form, Inputs, excerpt, moment, node_names};
use crate::states;
use crate::{Fault, Version};

#[derive(Default)]
pub struct Conditions {
    pub criteria: Criteria,
    pub with_scripts: bool,
    /// By name or by id.
    pub qos: Vec<String>,
    bounds: (Option<Timestamp>, Option<Timestamp>),
    submitted_since: Option<Timestamp>,
    reasons: Vec<String>,
    reservation_ids: Vec<u32>,
    exit_codes: Vec<u8>,
    cpus: Bounds,
    nodes: Bounds,
    minutes: Bounds,
    skip_steps: bool,
    keep_times: bool,
    /// `show_duplicates` and `disable_truncate_usage_time` are on by default. In Slurm, any switch that is on
    /// ends that, and so does a request with no query.
    drops_defaults: bool,
}

/// Zero is no bound.
#[derive(Clone, Copy, Default)]
struct Bounds {
    min: u32,
    max: u32,
}

impl Bounds {
    /// As in `sacct`, a minimum alone is the only value.
    fn range<T>(self, unit: impl Fn(u32) -> T) -> Option<RangeInclusive<T>> {
        let max = if self.max == 0 { self.min } else { self.max };
        (max > 0).then(|| unit(self.min)..=unit(max))
    }
}

impl Conditions {
    /// Fills in what depends on several parameters.
    pub fn settle(&mut self, clock: &Clock) -> Window {
        let criteria = &mut self.criteria;
        criteria.with_steps = !self.skip_steps;
        criteria.every_attempt |= !self.drops_defaults;
        criteria.filter.names_in_any_case = true;
        criteria.cpus = self.cpus.range(u64::from);
        criteria.nodes = self.nodes.range(u64::from);
        criteria.time_limits = self.minutes.range(TimeLimit::Minutes);
        let (mut start, end) = self.bounds;
        if criteria.from_submission {
            start = start.or(Some(Timestamp(0)));
        }
        let by_state = criteria.filter.states.is_some() && !criteria.from_submission;
        let start = start.or(self.submitted_since.filter(|_| !by_state));
        Window::filled_in((start, end), !criteria.filter.jobs.is_empty(), by_state, clock)
            .through_its_last_second(clock.now)
    }

    pub fn truncates(&self) -> bool {
        self.drops_defaults && !self.keep_times
    }

    /// Whether the job meets those that are not among `criteria`.
    pub fn admit(&self, job: &Job, now: Timestamp) -> bool {
        self.submitted_since.is_none_or(|since| job.submitted >= since)
            && allows(&self.reasons, |reason| reason.eq_ignore_ascii_case(&record::reason(job, now)))
            && allows(&self.reservation_ids, |id| job.reservation().is_some_and(|it| it.id == *id))
            && allows(&self.exit_codes, |code| {
                job.ending().is_some() && record::job_exit(job) == Exit::Code(*code)
            })
    }

    fn name_job(&mut self, entry: &str) -> Result<(), String> {
        let (job, part) = sacct::job_entry(entry).map_err(|_| {
            format!("\"{}\" names no job; write one as 7, 7_2, 7+1, 7.0 or 7.batch", excerpt(entry))
        })?;
        self.criteria.name_job(job, part);
        Ok(())
    }
}

fn each<T, E>(Csv(entries): Csv, read: impl Fn(&str) -> Result<T, E>) -> Result<Vec<T>, E> {
    entries.iter().map(|entry| read(entry)).collect()
}

fn numbers<T: std::str::FromStr>(entries: Csv) -> Result<Vec<T>, String> {
    each(entries, |entry| {
        values::number(entry).ok_or_else(|| format!("\"{}\" is out of range or no number", excerpt(entry)))
    })
}

impl Form for Conditions {
    const NAME: &'static str = "job_condition";

    fn inputs(f: &mut Inputs<Self>) {
        whose(f);
        which(f);
        when(f);
        switches(f);
        f.if_empty(|it| it.drops_defaults = true);
        if f.version() == Version::V40 {
            f.take("cpus_min", "Jobs that ran on this many CPUs", |it, count| it.cpus.min = count);
            f.take("cpus_max", "Or on up to this many", |it, count| it.cpus.max = count);
            f.take("nodes_min", "Jobs that ran on this many nodes", |it, count| it.nodes.min = count);
            f.take("nodes_max", "Or on up to this many", |it, count| it.nodes.max = count);
            f.take("timelimit_min", "Jobs with this limit, in minutes", |it, count| it.minutes.min = count);
            f.take("timelimit_max", "Or with up to this", |it, count| it.minutes.max = count);
            f.take("submit_time", "Jobs submitted since then", |it, text: String| {
                moment(&text).map(|at| it.submitted_since = at)
            });
        }
        f.inert::<Csv>("format", "a job has all its fields");
        f.inert::<bool>("scheduler_unset", "it asks for any scheduler");
    }
}

fn whose(f: &mut Inputs<Conditions>) {
    f.take("account", "Accounts", |it, Csv(names)| {
        it.criteria.filter.accounts = names.iter().map(|name| name.to_lowercase()).collect()
    });
    f.take("association", "Ids of associations", |it, ids| {
        numbers(ids).map(|ids| it.criteria.associations = ids)
    });
    f.take("cluster", "Clusters", |it, Csv(names)| it.criteria.clusters = names);
    f.take("groups", "Groups, by name or number", |it, names| {
        let gid = |name: &str| {
            users::gid(name).ok_or_else(|| format!("Unable to resolve group: {}", excerpt(name)))
        };
        each(names, gid).map(|gids| it.criteria.groups = gids)
    });
    f.take("users", "Users, by name or number", |it, names| {
        let unknown = |name: &str| {
            let description = format!("Unable to resolve user: {}", excerpt(name));
            Fault::new(422, (2166, "Unable to resolve user ID to user name"), description)
        };
        each(names, |name| users::uid(name).ok_or_else(|| unknown(name)))
            .map(|uids| it.criteria.filter.users = uids)
    });
    f.take("wckey", "Workload keys", |it, Csv(keys)| {
        it.criteria.filter.wckeys = keys.into_iter().flat_map(|key| [key.to_lowercase(), key]).collect()
    });
}

fn which(f: &mut Inputs<Conditions>) {
    f.take("step", "Jobs, tasks or steps, as in 7, 8_2 or 9.batch", |it, Csv(entries)| {
        entries.iter().try_for_each(|entry| it.name_job(entry))
    });
    f.take("job_name", "Names, in any case", |it, Csv(names)| it.criteria.filter.names = names);
    f.take("constraints", "Features, all of which it asked for", |it, Csv(names)| {
        it.criteria.constraints = names
    });
    f.take("exit_code", "Codes that it exited with", |it, codes| {
        numbers(codes).map(|codes| it.exit_codes = codes)
    });
    f.take("node", "Host lists, on one node of which it ran", |it, lists: Vec<String>| {
        node_names(&lists).map(|names| it.criteria.filter.nodes = names)
    });
    f.take("partition", "Partitions", |it, Csv(names)| {
        it.criteria.filter.partitions = names.into_iter().map(Into::into).collect()
    });
    f.take("qos", "Qualities of service, by name or id", |it, Csv(names)| it.qos = names);
    f.take("reason", "What held it back, such as JobHeldUser", |it, Csv(names)| {
        it.reasons = names.into_iter().map(|name| if name == "0" { "None".into() } else { name }).collect()
    });
    f.take("reservation", "Reservations", |it, Csv(names)| {
        it.criteria.filter.reservations = names.into_iter().map(Into::into).collect()
    });
    f.take("reservation_id", "Ids of reservations", |it, ids| {
        numbers(ids).map(|ids| it.reservation_ids = ids)
    });
    for (path, about, flag) in [
        ("scheduled_on_submit", "Jobs started as they were submitted", "SchedSubmit"),
        ("scheduled_by_main", "Or in their turn", "SchedMain"),
        ("scheduled_by_backfill", "Or by backfill", "SchedBackfill"),
        ("job_started", "Or that accounting has heard of, which is all", "StartReceived"),
    ] {
        f.take(path, about, |it, is_on: bool| it.criteria.flags.extend(is_on.then_some(flag)));
    }
}

fn when(f: &mut Inputs<Conditions>) {
    let meaning = |name| JOB_STATES.iter().find(|(known, ..)| *known == name).and_then(|(.., state)| *state);
    let states = states::JOB_STATES.map(|name| (name, meaning(name)));
    f.flags("state", "States that it was in within the window", &states, |it, states| {
        it.criteria.filter.states = (!states.is_empty()).then(|| states.into_iter().flatten().collect())
    });
    f.take(
        "start_time",
        "The start of the window, in seconds since 1970 or as sacct takes it. By default midnight; \
         with `step`, 1970; with `state`, now",
        |it, text: String| moment(&text).map(|at| it.bounds.0 = at),
    );
    f.take("end_time", "Its end. By default now; with `state`, its start", |it, text: String| {
        moment(&text).map(|at| it.bounds.1 = at)
    });
}

fn switches(f: &mut Inputs<Conditions>) {
    let mut switch = |path, about, turn_on: fn(&mut Conditions)| {
        f.take(path, about, |it, is_on: bool| {
            if is_on {
                it.drops_defaults = true;
                turn_on(it);
            }
        });
    };
    switch(
        "show_duplicates",
        "Each run of a requeued job. It is on in a query that has no other switch",
        |it| it.criteria.every_attempt = true,
    );
    switch(
        "disable_truncate_usage_time",
        "Do not bring times within the window. It is on in a query that has no other switch",
        |it| it.keep_times = true,
    );
    switch("skip_steps", "Leave out steps", |it| it.skip_steps = true);
    switch("whole_hetjob", "Any component in `step` names them all", |it| {
        it.criteria.whole_jobs = Some(true)
    });
    switch("disable_whole_hetjob", "Not even the first does", |it| it.criteria.whole_jobs = Some(false));
    switch("usage_time_as_submit_time", "Count jobs from their submission, in a window from 1970", |it| {
        it.criteria.from_submission = true
    });
    switch("show_batch_script", "Give the scripts of the jobs in `step`", |it| it.with_scripts = true);
    switch("show_job_environment", "Only ends the two defaults: no field holds an environment", |_| {});
    switch("disable_wait_for_result", "Only ends the two defaults: the history is never behind", |_| {});
}

/// The path of `GET /slurmdb/job/{job_id}`.
#[derive(Default)]
pub struct NamedJob(pub Conditions);

impl Form for NamedJob {
    const NAME: &'static str = "slurmdbd_job_param";

    fn inputs(f: &mut Inputs<Self>) {
        f.take("job_id", "A job, an array, a task, a component or a step", |it, entry: String| {
            it.0.name_job(&entry)
        });
    }
}

#[cfg(test)]
mod tests {
    use drover_model::JobState;
    use jiff::tz::TimeZone;

    use super::*;

    #[test]
    fn the_window_depends_on_what_else_is_asked() {
        let (day, at) = (86_400, |seconds| Some(Timestamp::from_seconds(seconds)));
        let clock = Clock::new(Timestamp::from_seconds(day + 50), TimeZone::UTC, None);
        let window = |edit: &dyn Fn(&mut Conditions)| {
            let mut conditions = Conditions::default();
            edit(&mut conditions);
            let window = conditions.settle(&clock);
            [window.start.seconds(), window.end.seconds()]
        };
        let failed = |it: &mut Conditions| it.criteria.filter.states = Some(vec![JobState::Failed]);
        assert_eq!(window(&|_| {}), [day, day + 51]);
        assert_eq!(window(&|it| it.name_job("7").unwrap()), [0, day + 51]);
        assert_eq!(window(&|it| it.criteria.from_submission = true), [0, day + 51]);
        assert_eq!(window(&failed), [day + 50, day + 51]);
        let since_then = |it: &mut Conditions| {
            failed(it);
            it.bounds.0 = at(9);
        };
        assert_eq!(window(&since_then), [9, 10]);
    }

    #[test]
    fn a_minimum_alone_is_the_only_value() {
        let ranges = [(0, 0), (2, 0), (0, 4), (2, 4)].map(|(min, max)| Bounds { min, max }.range(|it| it));
        assert_eq!(ranges, [None, Some(2..=2), Some(0..=4), Some(2..=4)]);
    }
}
