//! Job arrays: one record until tasks start, a throttle, and a tally of results.

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_model::{
    ArrayExtent, ArrayPart, ArrayRequest, ArrayResults, ArrayTasks, Exit, IndexSet, Job, JobId, Phase,
};

use crate::Engine;
use crate::snapshot::ArrayProgress;

pub(crate) fn array_part(id: JobId, request: ArrayRequest) -> ArrayPart {
    let indexes = request.indexes;
    let (count, min, max) = (indexes.len(), indexes.first().unwrap_or(0), indexes.last().unwrap_or(0));
    let step = indexes.iter().nth(1).map_or(1, |second| second - min);
    let is_regular = step > 1 && indexes.iter().eq((min..=max).step_by(step as usize));
    let extent = ArrayExtent { count, min, max, step: if is_regular { step } else { 1 } };
    ArrayPart {
        id,
        tasks: ArrayTasks::Many(indexes),
        extent,
        throttle: request.throttle.filter(|&most| most > 0),
    }
}

impl Engine {
    pub(crate) fn resume_arrays(&mut self, arrays: BTreeMap<JobId, Arc<ArrayResults>>) {
        let progress = |results| ArrayProgress { results, ..ArrayProgress::default() };
        self.state.arrays = arrays.into_iter().map(|(id, results)| (id, progress(results))).collect();
    }

    pub(crate) fn count_array_tasks(&mut self, job: &Job, change: fn(u32, u32) -> u32) {
        let progress = self.state.arrays.entry(job.family()).or_default();
        match job.phase {
            Phase::Pending if job.lien.is_none() => {
                progress.waiting = change(progress.waiting, job.task_count())
            }
            Phase::Ended(..) => {}
            _ => progress.running = change(progress.running, 1),
        }
        if matches!(job.phase, Phase::Configuring(_)) || job.lien.is_some() {
            progress.booting = change(progress.booting, 1);
        }
    }

    /// The job to start for a record in the queue: its lowest task, if it holds many. The caller stores it.
    pub(crate) fn next_task(&mut self, job: &Job) -> Job {
        match job.array.as_ref().map(|array| &array.tasks) {
            Some(ArrayTasks::Many(indexes)) => self.split(job, indexes.first().into_iter().collect()),
            Some(ArrayTasks::One(_)) | None => job.clone(),
        }
    }

    /// Takes some of a record's tasks into a record of their own, which the caller stores.
    pub(crate) fn split(&mut self, job: &Job, taken: IndexSet) -> Job {
        let Some(array) = &job.array else { return job.clone() };
        let mut rest = array.indexes();
        rest.remove_all(&taken);
        let with = |id, tasks| {
            let array = ArrayPart { id: array.id, tasks, extent: array.extent, throttle: array.throttle };
            Job { id, array: Some(Box::new(array)), ..job.clone() }
        };
        let id = if rest.is_empty() {
            job.id
        } else {
            self.put_job(with(job.id, ArrayTasks::Many(rest)));
            self.take_job_id()
        };
        with(id, taken.first().filter(|_| taken.len() == 1).map_or(ArrayTasks::Many(taken), ArrayTasks::One))
    }

    /// Brings the tally in line with a task that has ended, or has been requeued after it ended.
    pub(crate) fn tally(&mut self, job: &Job) {
        let Some(array) = &job.array else { return };
        let progress = self.state.arrays.entry(array.id).or_default();
        self.output.changes.arrays.remove(&array.id);
        let (results, indexes) = (Arc::make_mut(&mut progress.results), array.indexes());
        results.succeeded.remove_all(&indexes);
        results.failed.remove_all(&indexes);
        match job.verdict() {
            Some(Exit::SUCCESS) => results.succeeded.insert_all(&indexes),
            Some(exit) => {
                results.failed.insert_all(&indexes);
                results.worst = results.worst.worse(exit);
            }
            None if results.failed.is_empty() => results.worst = Exit::SUCCESS,
            None => {}
        }
        self.output.changes.arrays.insert(array.id, progress.results.clone());
    }
}
