//! Names of jobs, array tasks and steps, exit codes and dependencies.

use drover_model::{
    ArrayPart, ArrayTasks, Dependencies, Exit, IndexSet, Job, JobEvent, Prerequisite, StepNumber, Target,
};

/// How much of a list of array indexes is shown, unless `SLURM_BITSTR_LEN` says otherwise.
pub const DEFAULT_INDEXES_LENGTH: usize = 64;

/// The length that a value of `SLURM_BITSTR_LEN` allows. Zero lifts the limit.
pub fn indexes_length(variable: Option<&str>) -> usize {
    match variable.and_then(|text| text.trim().parse().ok()) {
        None => DEFAULT_INDEXES_LENGTH,
        Some(0) => usize::MAX,
        Some(length) => length,
    }
}

/// `3`, or `1-4,9%2` for tasks that share a record. Indexes of `length` or more end in `...`.
pub fn array_indexes(array: &ArrayPart, length: usize) -> String {
    let mut text = match &array.tasks {
        ArrayTasks::One(index) => return index.to_string(),
        ArrayTasks::Many(indexes) => strided(indexes).unwrap_or_else(|| indexes.to_string()),
    };
    if text.len() >= length {
        text.truncate(length.saturating_sub(4));
        text += "...";
    }
    if let Some(throttle) = array.throttle {
        text += &format!("%{throttle}");
    }
    text
}

/// `0-12:2`, for evenly spaced indexes that are many and far enough apart to be worth it.
fn strided(indexes: &IndexSet) -> Option<String> {
    let (first, last) = (indexes.first()?, indexes.last()?);
    let stride = indexes.iter().nth(1)? - first;
    let worthwhile = stride > 1 && indexes.len() > 5 && last - first > 10;
    let even = worthwhile && indexes.iter().eq((first..=last).step_by(stride as usize));
    even.then(|| format!("{first}-{last}:{stride}"))
}

/// `7`, `7+1`, `7_3` or `7_[1-4%2]`.
pub fn job_id(job: &Job) -> String {
    job_id_within(job, DEFAULT_INDEXES_LENGTH)
}

/// The same, with a limit from `indexes_length`.
pub fn job_id_within(job: &Job, length: usize) -> String {
    match job.array.as_deref() {
        None => job
            .component
            .map_or_else(|| job.id.to_string(), |part| format!("{}+{}", part.leader, part.offset)),
        Some(ArrayPart { id, tasks: ArrayTasks::One(index), .. }) => format!("{id}_{index}"),
        Some(array) => format!("{}_[{}]", array.id, array_indexes(array, length)),
    }
}

/// `batch` or `0`.
pub fn step_number(number: StepNumber) -> String {
    match number {
        StepNumber::Batch => "batch".into(),
        StepNumber::Numbered(number) => number.to_string(),
        StepNumber::Errand(number) => format!("errand{number}"),
    }
}

/// `7.batch` or `7_3.0`. A component's steps go by its own id.
pub fn step_id(job: &Job, number: StepNumber) -> String {
    let id = if job.component.is_some() { job.id.to_string() } else { job_id(job) };
    format!("{id}.{}", step_number(number))
}

/// `3:0` for an exit code, `0:9` for a signal.
pub fn exit_code(exit: Exit) -> String {
    match exit {
        Exit::Code(code) => format!("{code}:0"),
        Exit::Signal(signal) => format!("0:{signal}"),
    }
}

/// `afterok:7_*(unfulfilled),singleton(unfulfilled)`, or `(null)`.
pub fn dependencies(dependencies: &Dependencies) -> String {
    if dependencies.is_empty() {
        return "(null)".into();
    }
    let conditions = dependencies.conditions.iter().map(|condition| {
        format!("{}({})", prerequisite(condition.on), if condition.failed { "failed" } else { "unfulfilled" })
    });
    conditions.collect::<Vec<_>>().join(if dependencies.any { "?" } else { "," })
}

/// `afterok:7_*` or `singleton`.
pub fn prerequisite(on: Prerequisite) -> String {
    let Prerequisite::Job { event, target } = on else { return "singleton".into() };
    let target = match target {
        Target::Job(id) => id.to_string(),
        Target::Array(id) => format!("{id}_*"),
        Target::Task(id, index) => format!("{id}_{index}"),
    };
    match event {
        JobEvent::Started { delay_minutes: 0 } => format!("after:{target}"),
        JobEvent::Started { delay_minutes } => format!("after:{target}+{delay_minutes}"),
        JobEvent::Ended => format!("afterany:{target}"),
        JobEvent::Succeeded => format!("afterok:{target}"),
        JobEvent::Failed => format!("afternotok:{target}"),
        JobEvent::TaskSucceeded => format!("aftercorr:{target}"),
        JobEvent::StagedOut => format!("afterburstbuffer:{target}"),
    }
}

#[cfg(test)]
mod tests {
    use drover_model::{Condition, JobId};

    use super::*;
    use crate::fixtures::{array, pending, task};

    #[test]
    fn jobs_and_steps_are_named_after_their_array() {
        assert_eq!(job_id(&pending(7)), "7");
        assert_eq!(job_id(&array(7, [1, 2, 3, 4, 9], Some(2))), "7_[1-4,9%2]");
        assert_eq!(job_id(&array(7, [4], None)), "7_[4]");
        assert_eq!(job_id(&array(7, (1..=11).step_by(2), None)), "7_[1,3,5,7,9,11]");
        assert_eq!(job_id(&array(7, (0..=12).step_by(2), Some(3))), "7_[0-12:2%3]");
        assert_eq!(job_id_within(&array(6, (0..200).step_by(2).chain([301]), None), 10), "6_[0,2,4,...]");
        assert_eq!(step_id(&task(pending(8), 7, 3), StepNumber::Batch), "7_3.batch");
    }

    #[test]
    fn dependencies_say_which_conditions_failed() {
        let on =
            |event, target, failed| Condition { on: Prerequisite::Job { event, target }, failed, due: None };
        let conditions = vec![
            on(JobEvent::Succeeded, Target::Array(JobId(4)), true),
            on(JobEvent::Started { delay_minutes: 5 }, Target::Task(JobId(3), 1), false),
            Condition { on: Prerequisite::Singleton, failed: false, due: None },
        ];
        assert_eq!(
            dependencies(&Dependencies { any: true, conditions }),
            "afterok:4_*(failed)?after:3_1+5(unfulfilled)?singleton(unfulfilled)"
        );
        assert_eq!(dependencies(&Dependencies::default()), "(null)");
    }
}
