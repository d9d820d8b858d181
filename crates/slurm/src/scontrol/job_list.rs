//! The jobs that one command names, by id or by name.

use drover_model::{JobFilter, JobRef, JobState};

use crate::values;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct JobList {
    pub jobs: Vec<JobRef>,
    pub names: Vec<String>,
    /// Entries that are not job ids. Slurm reports each as an unknown job, and goes on.
    pub invalid: Vec<String>,
    pub states: Option<Vec<JobState>>,
}

impl JobList {
    pub(super) fn of_ids(words: &[String]) -> Self {
        let mut list = Self::default();
        words.iter().for_each(|word| list.add_ids(word));
        list
    }

    pub(super) fn with_names(words: &[String]) -> Self {
        let mut list = Self::default();
        for word in words {
            match word.split_once('=') {
                Some((key, name)) if is_one_of(key, &["name", "jobname"]) => list.names.push(name.into()),
                _ => list.add_ids(word),
            }
        }
        list
    }

    pub(super) fn add_ids(&mut self, word: &str) {
        let ids = word.split_once('=').filter(|(key, _)| is_one_of(key, &["job", "jobid"]));
        for entry in values::split_jobs(ids.map_or(word, |(_, ids)| ids)) {
            match values::job_ref(entry) {
                Some(job) => self.jobs.push(job),
                None => self.invalid.push(entry.into()),
            }
        }
    }

    /// One filter for the ids and one for the names. None is empty, which would admit every job.
    pub fn filters(&self) -> Vec<JobFilter> {
        let any = JobFilter { states: self.states.clone(), ..JobFilter::default() };
        let by_id = (!self.jobs.is_empty()).then(|| JobFilter { jobs: self.jobs.clone(), ..any.clone() });
        let by_name = (!self.names.is_empty()).then(|| JobFilter { names: self.names.clone(), ..any });
        by_id.into_iter().chain(by_name).collect()
    }
}

fn is_one_of(word: &str, names: &[&str]) -> bool {
    names.iter().any(|name| name.eq_ignore_ascii_case(word))
}
