//! Dependencies. A job is looked at again only when something that it waits for has happened.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use drover_model::{
    ArrayResults, ArrayTasks, Condition, Dependencies, Exit, IndexSet, Job, JobEvent, JobId, JobRef,
    JobRequest, Phase, Prerequisite, Recalled, Refusal, Target, Timestamp, Uid,
};

use crate::{Engine, Recollection, Snapshot};

const ANY_JOB: (JobId, JobId) = (JobId(0), JobId(u32::MAX));

#[derive(Default)]
pub struct Watches {
    /// Who waits for each target.
    waiting: BTreeSet<(Target, JobId)>,
    /// Records of many tasks that pair their tasks with an array's.
    pairing: BTreeSet<(JobId, JobId)>,
    /// Jobs that wait for the last task of an array to start.
    following: BTreeSet<(JobId, JobId)>,
    /// Jobs that wait to be the only one of their name, by family.
    singletons: BTreeSet<(Name, JobId, JobId)>,
    /// The users who have ever asked for `singleton`, and their unfinished jobs, those that have started first.
    single_minded: BTreeSet<Uid>,
    namesakes: BTreeSet<(Name, bool, JobId, JobId)>,
}

/// A user and a job name, without a copy of the name.
#[derive(Clone)]
struct Name(Uid, Arc<JobRequest>);

impl Ord for Name {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.0, &self.1.name).cmp(&(other.0, &other.1.name))
    }
}

impl PartialOrd for Name {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Name {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Name {}

impl Watches {
    /// `state` has the job already.
    pub fn add(&mut self, job: &Job, state: &Snapshot) {
        if singleton(job).is_some() && self.single_minded.insert(job.owner.uid) {
            self.namesakes.extend(state.unfinished_of(job.owner.uid).map(|job| namesake(job)));
        } else if self.single_minded.contains(&job.owner.uid) {
            self.namesakes.insert(namesake(job));
        }
        self.waiting.extend(watched(job).map(|target| (target, job.id)));
        self.pairing.extend(paired(job).map(|array| (array, job.id)));
        self.following.extend(followed(job).map(|array| (array, job.id)));
        self.singletons.extend(singleton(job));
    }

    pub fn remove(&mut self, job: &Job) {
        self.namesakes.remove(&namesake(job));
        watched(job).for_each(|target| _ = self.waiting.remove(&(target, job.id)));
        paired(job).for_each(|array| _ = self.pairing.remove(&(array, job.id)));
        followed(job).for_each(|array| _ = self.following.remove(&(array, job.id)));
        singleton(job).iter().for_each(|entry| _ = self.singletons.remove(entry));
    }

    fn waiting_for(&self, first: Target, last: Target) -> impl Iterator<Item = JobId> {
        self.waiting.range((first, ANY_JOB.0)..=(last, ANY_JOB.1)).map(|(_, id)| *id)
    }

    /// The family and id of each unfinished job of that name: started ones, then by age.
    fn namesakes(&self, job: &Job) -> impl Iterator<Item = (bool, JobId, JobId)> {
        let name = Name(job.owner.uid, job.request.clone());
        let all = (name.clone(), false, ANY_JOB.0, ANY_JOB.0)..=(name, true, ANY_JOB.1, ANY_JOB.1);
        self.namesakes.range(all).map(|(_, is_pending, family, id)| (*is_pending, *family, *id))
    }
}

fn namesake(job: &Job) -> (Name, bool, JobId, JobId) {
    (Name(job.owner.uid, job.request.clone()), job.is_pending(), job.family(), job.id)
}

fn singleton(job: &Job) -> Option<(Name, JobId, JobId)> {
    let asks = job.dependencies.conditions.iter().any(|condition| condition.on == Prerequisite::Singleton);
    asks.then(|| (Name(job.owner.uid, job.request.clone()), job.family(), job.id))
}

fn open_conditions(job: &Job) -> impl Iterator<Item = (JobEvent, Target)> {
    job.dependencies.conditions.iter().filter(|condition| !condition.failed).filter_map(|condition| {
        match condition.on {
            Prerequisite::Job { event, target } => Some((event, target)),
            Prerequisite::Singleton => None,
        }
    })
}

fn watched(job: &Job) -> impl Iterator<Item = Target> {
    open_conditions(job).flat_map(|(event, target)| {
        let partner = match (event, target, job.array_index()) {
            (JobEvent::TaskSucceeded, Target::Array(array), Some(index)) => Some(Target::Task(array, index)),
            _ => None,
        };
        partner.into_iter().chain([target])
    })
}

fn paired(job: &Job) -> impl Iterator<Item = JobId> {
    let holds_many = job.array.as_ref().is_some_and(|array| array.index().is_none());
    open_conditions(job).filter_map(move |condition| match condition {
        (JobEvent::TaskSucceeded, Target::Array(array)) if holds_many => Some(array),
        _ => None,
    })
}

fn followed(job: &Job) -> impl Iterator<Item = JobId> {
    open_conditions(job).filter_map(|condition| match condition {
        (JobEvent::Started { .. }, Target::Array(array)) => Some(array),
        _ => None,
    })
}

/// How far a target has got.
#[derive(Clone, Copy)]
enum Progress {
    Unknown,
    Waiting,
    Started(Timestamp),
    Ended { started: Timestamp, succeeded: bool },
}

fn progress_of(job: &Job) -> Progress {
    match &job.phase {
        Phase::Pending | Phase::Configuring(_) => Progress::Waiting,
        Phase::Running(run) | Phase::Completing(run, _) => Progress::Started(run.started),
        Phase::Ended(run, ending) => Progress::Ended {
            started: run.as_ref().map_or(ending.at, |run| run.started),
            succeeded: job.verdict() == Some(Exit::SUCCESS),
        },
    }
}

impl Snapshot {
    fn results<'a>(&'a self, array: JobId, recalled: &'a Recollection) -> Option<&'a ArrayResults> {
        match (self.arrays.get(&array), recalled.get(&array)) {
            (Some(progress), _) => Some(&progress.results),
            (None, Some(Recalled::Array(results))) => Some(results),
            _ => None,
        }
    }

    /// An array, or a task that has left memory, is taken to have started `now`.
    fn progress(&self, target: Target, recalled: &Recollection, now: Timestamp) -> Progress {
        let ended = |succeeded| Progress::Ended { started: now, succeeded };
        match (target, self.results(target.id(), recalled)) {
            (Target::Job(id), _) => match (self.jobs.get(&id), recalled.get(&id)) {
                (Some(job), _) | (None, Some(Recalled::Job(job))) => progress_of(job),
                _ => Progress::Unknown,
            },
            (_, None) => Progress::Unknown,
            (Target::Array(id), Some(results)) => match self.arrays.get(&id) {
                Some(progress) if progress.waiting > 0 || progress.booting > 0 => Progress::Waiting,
                Some(progress) if progress.running > 0 => Progress::Started(now),
                _ => ended(results.failed.is_empty()),
            },
            (Target::Task(id, index), Some(results)) => {
                match self.records(&JobRef::Tasks(id, [index].into_iter().collect())).first() {
                    Some(job) => progress_of(job),
                    None if results.succeeded.contains(index) => ended(true),
                    None if results.failed.contains(index) => ended(false),
                    None => Progress::Unknown,
                }
            }
        }
    }

    /// Checks a job's new dependencies, and strikes out those that are already met.
    pub(crate) fn resolve(
        &self,
        job: &mut Job,
        recalled: &Recollection,
        now: Timestamp,
    ) -> Result<(), Refusal> {
        for condition in &mut job.dependencies.conditions {
            (condition.failed, condition.due) = (false, None);
            let Prerequisite::Job { event, target } = &mut condition.on else { continue };
            *target = match (*target, self.results(target.id(), recalled)) {
                (Target::Job(id), Some(_)) => Target::Array(id),
                (Target::Array(id), None) => Target::Job(id),
                (target, _) => target,
            };
            let needs_outcome = matches!(event, JobEvent::Succeeded | JobEvent::Failed);
            if needs_outcome && matches!(self.progress(*target, recalled, now), Progress::Unknown) {
                return Err(Refusal::BadDependency);
            }
        }
        if open_conditions(job).any(|(_, target)| target == Target::Job(job.id)) && self.knows(job.id) {
            return Err(Refusal::BadDependency);
        }
        if self.knows(job.id) && self.leads_back(job) {
            return Err(Refusal::CircularDependency);
        }
        job.dependencies = self.remaining(job, recalled, now, false);
        Ok(())
    }

    fn leads_back(&self, job: &Job) -> bool {
        let mut seen = BTreeSet::new();
        let mut targets: Vec<Target> = open_conditions(job).map(|(_, target)| target).collect();
        while let Some(target) = targets.pop() {
            if !seen.insert(target) {
                continue;
            }
            let named = match target {
                Target::Task(id, index) => JobRef::Tasks(id, [index].into_iter().collect()),
                _ => JobRef::Id(target.id()),
            };
            for other in self.records(&named) {
                if other.id == job.id {
                    return true;
                }
                targets.extend(open_conditions(other).map(|(_, target)| target));
            }
        }
        false
    }

    /// The job's dependencies, less those that are met.
    fn remaining(
        &self,
        job: &Job,
        recalled: &Recollection,
        now: Timestamp,
        is_singleton: bool,
    ) -> Dependencies {
        let Dependencies { any, conditions } = &job.dependencies;
        let still_open = |condition: &Condition| match condition.on {
            _ if condition.failed => Some(*condition),
            Prerequisite::Singleton => (!is_singleton).then_some(*condition),
            Prerequisite::Job { event, target } => {
                let partner = match (event, target, job.array_index()) {
                    (JobEvent::TaskSucceeded, Target::Array(id), Some(index)) => Target::Task(id, index),
                    _ => target,
                };
                let progress = match self.progress(partner, recalled, now) {
                    Progress::Unknown => self.progress(target, recalled, now),
                    progress => progress,
                };
                advance(*condition, event, progress, now)
            }
        };
        let open: Vec<Condition> = conditions.iter().filter_map(still_open).collect();
        if open.is_empty() || (*any && open.len() < conditions.len()) {
            return Dependencies::default();
        }
        Dependencies { any: *any, conditions: open }
    }
}

/// The condition as it now stands, or `None` if it is met.
fn advance(condition: Condition, event: JobEvent, progress: Progress, now: Timestamp) -> Option<Condition> {
    let failed_unless = |met: bool| (!met).then_some(Condition { failed: true, ..condition });
    match (event, progress) {
        _ if condition.due.is_some() => Some(condition).filter(|_| condition.due > Some(now)),
        (_, Progress::Unknown) => None,
        (_, Progress::Waiting) => Some(condition),
        (
            JobEvent::Started { delay_minutes },
            Progress::Started(started) | Progress::Ended { started, .. },
        ) => {
            let due = started + Duration::from_secs(u64::from(delay_minutes) * 60);
            (delay_minutes > 0 && due > now).then_some(Condition { due: Some(due), ..condition })
        }
        (_, Progress::Started(_)) => Some(condition),
        (JobEvent::Ended | JobEvent::StagedOut, Progress::Ended { .. }) => None,
        (JobEvent::Succeeded | JobEvent::TaskSucceeded, Progress::Ended { succeeded, .. }) => {
            failed_unless(succeeded)
        }
        (JobEvent::Failed, Progress::Ended { succeeded, .. }) => failed_unless(!succeeded),
    }
}

impl Engine {
    /// Has the jobs that wait for this one looked at again, now that it has started or ended.
    pub(crate) fn wake_dependents(&mut self, job: &Job) {
        let watches = &self.watches;
        self.to_review.extend(watches.waiting_for(Target::Job(job.id), Target::Job(job.id)));
        if let Some(array) = &job.array {
            for range in array.indexes().ranges() {
                let (first, last) =
                    (Target::Task(array.id, *range.start()), Target::Task(array.id, *range.end()));
                self.to_review.extend(watches.waiting_for(first, last));
            }
            let progress = &self.state.arrays[&array.id];
            let of_array = (array.id, ANY_JOB.0)..=(array.id, ANY_JOB.1);
            if progress.waiting == 0 && progress.booting == 0 {
                self.to_review.extend(watches.following.range(of_array.clone()).map(|(_, id)| *id));
            }
            if progress.waiting == 0 && progress.running == 0 {
                self.to_review.extend(watches.waiting_for(Target::Array(array.id), Target::Array(array.id)));
            }
            self.to_review.extend(watches.pairing.range(of_array).map(|(_, id)| *id));
        }
        if job.has_ended() {
            self.wake_next_namesake(job);
        }
    }

    /// Only the family that is first among the job's namesakes can have become the only one.
    pub(crate) fn wake_next_namesake(&mut self, job: &Job) {
        let Some((_, family, _)) = self.watches.namesakes(job).next() else { return };
        let name = Name(job.owner.uid, job.request.clone());
        let waiting =
            self.watches.singletons.range((name.clone(), family, ANY_JOB.0)..=(name, family, ANY_JOB.1));
        self.to_review.extend(waiting.map(|(_, _, id)| *id));
    }

    /// What is left of a waiting job's dependencies.
    pub(crate) fn remaining_dependencies(&self, job: &Job) -> Dependencies {
        let is_first = || {
            let other = self.watches.namesakes(job).find(|(_, family, _)| *family != job.family());
            other.is_none_or(|(is_pending, family, _)| is_pending && family > job.family())
        };
        self.state.remaining(job, &Recollection::new(), self.now, singleton(job).is_some() && is_first())
    }

    /// Splits off the tasks whose `aftercorr` partners have ended, and says whether there were any.
    pub(crate) fn split_paired_tasks(&mut self, job: &Job) -> bool {
        let Some(ArrayTasks::Many(indexes)) = job.array.as_ref().map(|array| &array.tasks) else {
            return false;
        };
        let mut decided = IndexSet::default();
        for progress in paired(job).filter_map(|array| self.state.arrays.get(&array)) {
            decided.insert_all(&indexes.intersection(&progress.results.succeeded));
            decided.insert_all(&indexes.intersection(&progress.results.failed));
        }
        self.split_each(job.id, &decided);
        !decided.is_empty()
    }

    /// Gives each of these tasks of a record its own, and returns their ids.
    pub(crate) fn split_each(&mut self, record: JobId, indexes: &IndexSet) -> Vec<JobId> {
        let split = |index| {
            let rest = self.state.jobs[&record].clone();
            let task = self.split(&rest, [index].into_iter().collect());
            self.put_job(task).id
        };
        indexes.iter().map(split).collect()
    }
}
