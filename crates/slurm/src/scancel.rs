//! `scancel`: which jobs and steps to end or signal, and what to say about it.

mod options;
mod report;

use std::collections::BTreeMap;

use drover_model::signal::SIGKILL;
use drover_model::{
    Job, JobAction, JobFailure, JobFilter, JobRef, JobView, Refusal, SignalTarget, StepNumber,
};

pub use options::{OPTIONS, Parsed, Setting, Surroundings, VARIABLES, parse, states};
pub use report::job_name;

/// One call of `scancel`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Scancel {
    pub targets: Vec<Target>,
    /// All but the jobs named, which are in `targets`.
    pub filter: JobFilter,
    pub cluster: Option<String>,
    pub interactive: bool,
    pub verbose: bool,
    /// Only a federated job's copy is to go, and no job has one.
    pub sibling: bool,
    /// Each filter's name and value as Slurm reports them, by name.
    filters: BTreeMap<&'static str, String>,
    signal: Option<i32>,
    batch: bool,
    full: bool,
    quiet: bool,
    /// Slurm's controller is asked directly, and takes a job that is gone for one that is cancelled.
    direct: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    pub job: JobRef,
    pub step: Option<StepNumber>,
}

/// One request to the controller.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Order {
    pub filter: JobFilter,
    pub action: JobAction,
    pub step: Option<StepNumber>,
}

impl Scancel {
    /// As with `--signal`, `--batch` and `--full`. It has yet to be told which jobs.
    pub fn sending(signal: Option<i32>, batch: bool, full: bool) -> Self {
        Self { signal, batch, full, ..Self::default() }
    }

    /// One order for all the whole jobs, and one for each step number.
    pub fn orders(&self) -> Vec<Order> {
        if self.targets.is_empty() {
            vec![self.order(Vec::new(), None)]
        } else {
            self.orders_for(&self.targets)
        }
    }

    /// The same for these targets alone: with none, there is nothing to do.
    pub fn orders_for(&self, targets: &[Target]) -> Vec<Order> {
        let mut by_step = BTreeMap::<_, Vec<_>>::new();
        for target in targets {
            by_step.entry(target.step).or_default().push(target.job.clone());
        }
        by_step.into_iter().map(|(step, jobs)| self.order(jobs, step)).collect()
    }

    fn order(&self, jobs: Vec<JobRef>, step: Option<StepNumber>) -> Order {
        let signal = |to| JobAction::Signal { signal: self.signal.unwrap_or(SIGKILL), to };
        let action = match step {
            Some(step) if self.ends_jobs() => JobAction::CancelStep(step),
            Some(step) => signal(SignalTarget::Step(step)),
            None if self.batch && !self.full => signal(SignalTarget::BatchShell),
            None if self.ends_jobs() => JobAction::Cancel,
            None if self.full => signal(SignalTarget::Everything),
            None => signal(SignalTarget::Steps),
        };
        Order { filter: JobFilter { jobs, ..self.filter.clone() }, action, step }
    }

    /// Slurm takes SIGKILL to mean the same as no signal.
    fn ends_jobs(&self) -> bool {
        self.signal.is_none_or(|signal| signal == SIGKILL)
    }

    /// After an order to kill batch scripts, one that cancels the jobs whose script had not started.
    pub fn order_for_waiting(&self, order: &Order, failures: &[JobFailure]) -> Option<Order> {
        let waiting = failures.iter().filter(|failure| failure.refusal == Refusal::JobNotRunning);
        let waiting: Vec<_> = waiting.map(|failure| failure.job.clone()).collect();
        let kills_scripts =
            order.action == JobAction::Signal { signal: SIGKILL, to: SignalTarget::BatchShell };
        (kills_scripts && !waiting.is_empty())
            .then(|| Order { action: JobAction::Cancel, ..self.order(waiting, None) })
    }
}

impl Order {
    /// What to list for `reaches` and `missing`: the jobs named, or else those that the filters admit.
    pub fn candidates(&self) -> JobFilter {
        match self.filter.jobs.as_slice() {
            [] => self.filter.clone(),
            jobs => JobFilter { jobs: jobs.to_vec(), ..JobFilter::default() },
        }
    }

    /// Those of the candidates that it would act on.
    pub fn reaches<'a>(&self, candidates: &'a [JobView]) -> impl Iterator<Item = (&'a Job, Target)> {
        let reached = |job: &&Job| {
            let has_target = !job.has_ended() && (self.step.is_none() || !job.is_pending());
            has_target && self.filter.admits(job) && self.filter.admits_state(job.state())
        };
        candidates.iter().map(|view| &*view.job).filter(reached).map(|job| {
            let tasks = job.array.as_ref().map(|array| JobRef::Tasks(array.id, array.indexes()));
            (job, Target { job: tasks.unwrap_or(JobRef::Id(job.id)), step: self.step })
        })
    }

    /// The jobs named that are unknown or over.
    pub fn missing(&self, candidates: &[JobView]) -> Vec<JobFailure> {
        let mut live = BTreeMap::<_, Vec<_>>::new();
        for job in candidates.iter().map(|view| &view.job).filter(|job| !job.has_ended()) {
            [job.id, job.family()].into_iter().for_each(|id| live.entry(id).or_default().push(job));
        }
        let is_live = |named: &JobRef| {
            live.get(&named.id()).into_iter().flatten().any(|job| named.select(job).is_some())
        };
        let missing = self.filter.jobs.iter().filter(|job| !is_live(job));
        missing.map(|job| JobFailure { job: job.clone(), refusal: Refusal::UnknownJob }).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::ffi::OsString;

    use drover_model::{JobId, JobState, Uid};

    use super::*;
    use crate::Failure;

    /// Leading `NAME=value` words are variables.
    pub(super) fn read(line: &str) -> Result<Scancel, Failure> {
        let (variables, arguments): (Vec<_>, Vec<_>) =
            line.split(' ').partition(|word| word.starts_with("SCANCEL_"));
        let surroundings = Surroundings {
            variable: &|name| {
                variables.iter().find_map(|pair| Some(pair.strip_prefix(name)?.strip_prefix('=')?.into()))
            },
            uid: &|name| (name == "alice").then_some(Uid(1000)),
            own_uid: Uid(7),
            read_file: &|path| Ok(if path == "./empty" { String::new() } else { "n1\nn2\n".into() }),
        };
        match parse(&arguments.iter().map(OsString::from).collect::<Vec<_>>(), &surroundings)? {
            Parsed::Run(scancel, _) => Ok(*scancel),
            Parsed::Print(text) => Err(Failure::new(0, text)),
        }
    }

    #[test]
    fn options_choose_the_action() {
        let signal = |signal, to| JobAction::Signal { signal, to };
        for (line, expected) in [
            ("7", JobAction::Cancel),
            ("-s KILL 7", JobAction::Cancel),
            ("-f 7", JobAction::Cancel),
            ("-b 7", signal(9, SignalTarget::BatchShell)),
            ("7 --signal USR2", signal(12, SignalTarget::Steps)),
            ("SCANCEL_BATCH=true -s 10 7", signal(10, SignalTarget::BatchShell)),
            ("-b -f -sSIGUSR1 7", signal(10, SignalTarget::Everything)),
            ("7.batch", JobAction::CancelStep(StepNumber::Batch)),
            ("-b -s TERM 7_1.0", signal(15, SignalTarget::Step(StepNumber::Numbered(0)))),
        ] {
            assert_eq!(read(line).unwrap().orders()[0].action, expected, "{line}");
        }
    }

    #[test]
    fn whole_jobs_share_one_order() {
        let orders = read("7,8_[2-4,6] 9.0 10").unwrap().orders();
        let tasks = JobRef::Tasks(JobId(8), [2, 3, 4, 6].into_iter().collect());
        assert_eq!(orders[0].filter.jobs, [JobRef::Id(JobId(7)), tasks, JobRef::Id(JobId(10))]);
        assert_eq!(orders[1].filter.jobs, [JobRef::Id(JobId(9))]);
        assert_eq!(orders.len(), 2);
    }

    #[test]
    fn choosing_no_job_does_not_mean_every_job() {
        assert_eq!(read("-i --me").unwrap().orders_for(&[]), []);
        assert_eq!(read("-w ./empty").unwrap_err().stderr, "scancel: error: Invalid node list: ./empty\n");
    }

    #[test]
    fn options_override_variables() {
        let filter = read("SCANCEL_USER=alice SCANCEL_NAME=a --me -t r -w ./hosts").unwrap().filter;
        let expected = JobFilter {
            users: vec![Uid(7)],
            names: vec!["a".into()],
            states: Some(vec![JobState::Running, JobState::Stopped, JobState::Configuring]),
            nodes: vec!["n1".into(), "n2".into()],
            ..JobFilter::default()
        };
        assert_eq!(filter, expected);
    }

    #[test]
    fn bad_input_gets_slurms_words() {
        for (line, expected) in [
            ("-b", "scancel: error: No job identification provided\n"),
            ("7 0", "scancel: error: Invalid job id 0\n"),
            ("1_[2", "scancel: error: Invalid job id 1_[2\n"),
            ("-u zz", "scancel: error: Invalid user name: zz\n"),
            ("-s 0 7", "Unknown job signal: 0\n"),
            (
                "-t PD,R",
                "Invalid job state specified: PD,R\nValid job states are PENDING, RUNNING, and SUSPENDED\n",
            ),
        ] {
            assert_eq!(read(line), Err(Failure { stderr: expected.into(), code: 1 }));
        }
    }
}
