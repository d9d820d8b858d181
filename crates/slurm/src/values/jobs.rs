//! Names for jobs and steps, array indexes, and dependencies.

use std::collections::BTreeSet;

use drover_model::limits::{MAX_ARRAY_SIZE, MAX_DEPENDENCIES, MAX_STEPPED_INDEXES};
use drover_model::{
    ArrayRequest, Condition, Dependencies, IndexSet, JobEvent, JobId, JobRef, Prerequisite, StepNumber,
    Target,
};

use super::number;

/// A list of `N`, `FIRST-LAST` and `FIRST-LAST:STEP`.
pub fn indexes(text: &str) -> Option<IndexSet> {
    let mut set = IndexSet::default();
    // A stepped range is stored index by index.
    let mut allowance = MAX_STEPPED_INDEXES;
    for entry in text.split(',').filter(|entry| !entry.is_empty()) {
        let Some((first, rest)) = entry.split_once('-') else {
            set.insert(number(entry)?);
            continue;
        };
        let (last, step) = rest.split_once(':').unwrap_or((rest, "1"));
        let (first, last, step): (u32, u32, u32) = (number(first)?, number(last)?, number(step)?);
        let span = last.checked_sub(first)?;
        match step {
            0 => return None,
            1 => set.insert_range(first..=last),
            _ => {
                allowance = allowance.checked_sub(span / step + 1)?;
                (first..=last).step_by(step as usize).for_each(|index| set.insert(index));
            }
        }
    }
    (!set.is_empty()).then_some(set)
}

/// Indexes, with `%N` for the most tasks that may run at once, as `--array` takes them.
pub fn array(text: &str) -> Option<ArrayRequest> {
    let (list, throttle) = match text.split_once('%') {
        Some((list, "")) => (list, 0),
        Some((list, throttle)) => match throttle.strip_suffix(']') {
            Some(throttle) => (list.strip_prefix('[')?, number(throttle)?),
            None => (list, number(throttle)?),
        },
        None => (text, 0),
    };
    let list = list.strip_prefix('[').and_then(|list| list.strip_suffix(']')).unwrap_or(list);
    let indexes = indexes(list).filter(|set| set.last() < Some(MAX_ARRAY_SIZE))?;
    Some(ArrayRequest { indexes, throttle: (throttle > 0).then_some(throttle) })
}

pub fn job_id(text: &str) -> Option<JobId> {
    number(text).filter(|id| *id > 0).map(JobId)
}

/// `7`, `7+1`, `7_3`, `7_*` or `7_[2-4,6]`. The throttle that `squeue` prints in the brackets is passed over.
pub fn job_ref(text: &str) -> Option<JobRef> {
    if let Some((leader, offset)) = text.split_once('+') {
        return Some(JobRef::Component(job_id(leader)?, number(offset)?));
    }
    let (id, tasks) = text.split_once('_').unwrap_or((text, "*"));
    let id = job_id(id)?;
    if tasks == "*" {
        return Some(JobRef::Id(id));
    }
    let list = match tasks.strip_prefix('[') {
        Some(inside) => inside.strip_suffix(']')?.split('%').next()?,
        None => tasks,
    };
    Some(JobRef::Tasks(id, indexes(list)?))
}

/// A job, with `.N` or `.batch` if it names a step.
pub fn step_ref(text: &str) -> Option<(JobRef, Option<StepNumber>)> {
    let (job, step) = match text.split_once('.') {
        Some((job, "batch")) => (job, Some(StepNumber::Batch)),
        Some((job, step)) => (job, Some(StepNumber::Numbered(number(step)?))),
        None => (text, None),
    };
    Some((job_ref(job)?, step))
}

/// The entries of a list of jobs: it is split at the commas that are outside brackets.
pub fn split_jobs(list: &str) -> impl Iterator<Item = &str> {
    let mut in_brackets = false;
    let separates = move |letter| {
        in_brackets = letter == '[' || in_brackets && letter != ']';
        letter == ',' && !in_brackets
    };
    list.split(separates).filter(|entry| !entry.is_empty())
}

/// What `--dependency` takes. An empty text and `0` wait for nothing.
pub fn dependencies(text: &str) -> Option<Dependencies> {
    let mut list = Dependencies { any: text.contains('?'), conditions: Vec::new() };
    if text.is_empty() || text == "0" {
        return Some(list);
    }
    let mut seen = BTreeSet::new();
    for entry in text.split([',', '?']) {
        // What `squeue` prints can be given back.
        let entry = entry.strip_suffix("(unfulfilled)").or(entry.strip_suffix("(failed)")).unwrap_or(entry);
        let (kind, targets) = entry.split_once(':').unwrap_or(("afterany", entry));
        let kind = kind.to_ascii_lowercase();
        let mut add = |on, target| {
            if seen.insert((kind.clone(), target)) {
                list.conditions.push(Condition { on, failed: false, due: None });
            }
            (seen.len() <= MAX_DEPENDENCIES).then_some(())
        };
        if entry.eq_ignore_ascii_case("singleton") {
            add(Prerequisite::Singleton, None)?;
            continue;
        }
        // A delay holds for the later jobs of the same entry too.
        let mut delay_minutes = 0;
        for target in targets.split(':').map(str::trim_start) {
            let (target, delay) =
                target.split_once('+').map_or((target, None), |(job, delay)| (job, Some(delay)));
            delay_minutes = delay.map_or(Some(delay_minutes), number)?;
            let target = dependency_target(target)?;
            add(Prerequisite::Job { event: job_event(&kind, delay_minutes)?, target }, Some(target))?;
        }
    }
    Some(list)
}

fn job_event(kind: &str, delay_minutes: u32) -> Option<JobEvent> {
    Some(match kind {
        "after" => JobEvent::Started { delay_minutes },
        "afterany" => JobEvent::Ended,
        "afterok" => JobEvent::Succeeded,
        "afternotok" => JobEvent::Failed,
        "aftercorr" => JobEvent::TaskSucceeded,
        "afterburstbuffer" => JobEvent::StagedOut,
        _ => return None,
    })
}

fn dependency_target(text: &str) -> Option<Target> {
    Some(match text.split_once('_') {
        Some((id, "*")) => Target::Array(job_id(id)?),
        Some((id, index)) => Target::Task(job_id(id)?, number(index)?),
        None => Target::Job(job_id(text)?),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arrays_take_lists_steps_and_a_throttle() {
        for (text, expected, throttle) in [
            ("1,1,2,", "1-2", None),
            ("1-5:2,8", "1,3,5,8", None),
            ("01-03%0", "1-3", None),
            ("[1-3]%2", "1-3", Some(2)),
            ("[1-3%2]", "1-3", Some(2)),
        ] {
            let array = array(text).unwrap();
            assert_eq!((array.indexes.to_string(), array.throttle), (expected.into(), throttle));
        }
        for text in ["3-1", "1-7:0", "a", "1:2", "-1", "1 2", "1-3%x", "0-4000000000:2", "0-4000000000"] {
            assert_eq!(array(text), None, "{text}");
        }
    }

    #[test]
    fn a_job_may_name_tasks_and_a_step() {
        let tasks = |list: &[u32]| JobRef::Tasks(JobId(7), list.iter().copied().collect());
        assert_eq!(step_ref("7"), Some((JobRef::Id(JobId(7)), None)));
        assert_eq!(step_ref("7_3.batch"), Some((tasks(&[3]), Some(StepNumber::Batch))));
        assert_eq!(step_ref("7_[2-4,6%2].1"), Some((tasks(&[2, 3, 4, 6]), Some(StepNumber::Numbered(1)))));
        assert_eq!(step_ref("7+1.0"), Some((JobRef::Component(JobId(7), 1), Some(StepNumber::Numbered(0)))));
        for text in ["", "0", "x", "7+", "7_1+1", "7_", "7.", "7_[1", "-7", "99999999999"] {
            assert_eq!(step_ref(text), None, "{text}");
        }
        assert_eq!(split_jobs("1,7_[2,4],,9").collect::<Vec<_>>(), ["1", "7_[2,4]", "9"]);
    }

    #[test]
    fn dependencies_list_each_condition_once() {
        let read = |text| {
            let list = dependencies(text).unwrap();
            (list.any, list.conditions.iter().map(|condition| condition.on).collect::<Vec<_>>())
        };
        let on = |event, id| Prerequisite::Job { event, target: Target::Job(JobId(id)) };
        let delayed = JobEvent::Started { delay_minutes: 5 };
        assert_eq!(read("AFTEROK:1:1,2"), (false, vec![on(JobEvent::Succeeded, 1), on(JobEvent::Ended, 2)]));
        assert_eq!(
            read("after:1+5:2?singleton"),
            (true, vec![on(delayed, 1), on(delayed, 2), Prerequisite::Singleton])
        );
        assert_eq!(read("0"), (false, vec![]));
        for text in
            ["1:2", "afterok", "afterok:", "afterok:0", "afterok:1,", "afterok:1_[1-2]", "singleton:1"]
        {
            assert_eq!(dependencies(text), None, "{text}");
        }
    }
}
