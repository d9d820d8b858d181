//! `sacctmgr modify job`: changes the record of a job that has ended.

use std::sync::Arc;

use drover_model::{Amendment, Exit, HistoryQuery, Job, JobFilter, JobRef, Uid};

use super::settings::unknown_option;
use super::words::{self, Assignment, indented};
use super::{error, stands_for};
use crate::Failure;
use crate::display::Clock;
use crate::values::{self, Tense};

#[derive(Debug, Default)]
pub struct Amend {
    pub amendments: Vec<Amendment>,
    jobs: Vec<JobRef>,
    users: Vec<String>,
    wckeys: Vec<String>,
    clusters: Vec<String>,
    start: Option<String>,
    end: Option<String>,
}

impl Amend {
    pub(super) fn parse(words: &[String]) -> Result<Self, Failure> {
        let (mut amend, mut is_setting) = (Self::default(), false);
        for whole in words {
            match Assignment::parse(whole) {
                None if stands_for(whole, "Where", 5) => is_setting = false,
                None if stands_for(whole, "Set", 3) => is_setting = true,
                None if is_setting => return Err(unknown_option(whole)),
                Some(word) if is_setting => amend.amendments.push(amendment(&word)?),
                word => amend.add_condition(&word.unwrap_or(Assignment {
                    whole,
                    key: "JobID",
                    sign: None,
                    value: whole,
                }))?,
            }
        }
        let renames_wckey =
            !amend.users.is_empty() && amend.amendments.iter().all(|it| matches!(it, Amendment::Wckey(_)));
        match () {
            _ if amend.amendments.is_empty() => Err(Failure::new(1, " You didn't give me anything to set")),
            _ if amend.jobs.is_empty() && !renames_wckey => Err(Failure::new(1, " No job ID was given")
                .hint("only NewWCKey can be set on all of a User's jobs")),
            _ => Ok(amend),
        }
    }

    fn add_condition(&mut self, word: &Assignment) -> Result<(), Failure> {
        let entries = words::entries(word.value).map(String::from);
        match () {
            _ if word.is("JobID", 1) => {
                for text in values::split_jobs(word.value) {
                    let invalid = || error(format_args!("Invalid value for JobID ({text})"));
                    self.jobs.push(values::job_ref(text).ok_or_else(invalid)?);
                }
            }
            _ if word.is("Clusters", 1) => self.clusters.extend(entries),
            _ if word.is("Users", 1) => self.users.extend(entries),
            _ if word.is("WCKeys", 1) => self.wckeys.extend(entries),
            _ if word.is("StartTime", 1) => self.start = Some(word.value.into()),
            _ if word.is("EndTime", 1) => self.end = Some(word.value.into()),
            _ => return Err(Failure::new(1, format_args!(" Unknown condition: {}", word.whole))),
        }
        Ok(())
    }

    pub fn query(&self, clock: &Clock, uid: &dyn Fn(&str) -> Option<Uid>) -> Result<HistoryQuery, Failure> {
        let date = |text: &Option<String>| {
            let date = text.as_ref().map(|text| values::date(text, clock.now, clock.zone(), Tense::Past));
            date.transpose().map_err(|cause| Failure::new(1, cause))
        };
        let uid = |name: &String| uid(name).ok_or_else(|| error(format_args!("Invalid user id: {name}")));
        let users = self.users.iter().map(uid).collect::<Result<_, _>>()?;
        let filter =
            JobFilter { jobs: self.jobs.clone(), users, wckeys: self.wckeys.clone(), ..JobFilter::default() };
        Ok(HistoryQuery {
            filter,
            since: date(&self.start)?,
            until: date(&self.end)?,
            ..HistoryQuery::default()
        })
    }

    /// Of the jobs that the query found. One that has not ended counts only if it was named.
    pub fn choose(&self, cluster: &str, mut found: Vec<Arc<Job>>) -> Result<Vec<Arc<Job>>, Failure> {
        let is_here =
            self.clusters.is_empty() || self.clusters.iter().any(|it| it.eq_ignore_ascii_case(cluster));
        found.retain(|job| is_here && (job.has_ended() || !self.jobs.is_empty()));
        match found.iter().find(|job| !job.has_ended()) {
            Some(job) => Err(error(format_args!(
                "job {} has not ended; `scontrol update` changes it until then",
                job.id
            ))),
            None => Ok(found),
        }
    }

    pub fn describe(jobs: &[Arc<Job>], clock: &Clock) -> String {
        let lines =
            jobs.iter().map(|job| format!("{} submitted at {}", job.id, clock.timestamp(job.submitted)));
        format!(" Modified jobs...\n{}", indented(lines))
    }
}

fn amendment(word: &Assignment) -> Result<Amendment, Failure> {
    Ok(match () {
        _ if word.is("AdminComment", 1) => Amendment::AdminComment(word.value.into()),
        _ if word.is("Comment", 1) || word.is("DerivedExitString", 12) => {
            Amendment::Comment(word.value.into())
        }
        _ if word.is("Extra", 1) => Amendment::Extra(word.value.into()),
        _ if word.is("NewWCKey", 1) => Amendment::Wckey(word.text()),
        _ if word.is("DerivedExitCode", 1) || word.is("DerivedEC", 9) => {
            // It is a status as `wait` gives it, so 256 is the exit code 1.
            let invalid = || error(format_args!("Invalid value for DerivedExitCode ({})", word.value));
            Amendment::DerivedExit(
                match values::number::<u16>(word.value).ok_or_else(invalid)?.to_be_bytes() {
                    [code, 0] => Exit::Code(code),
                    [_, signal] => Exit::Signal(signal),
                },
            )
        }
        _ if word.is("SystemComment", 1) => {
            return Err(error("SystemComment is not supported by Drover: no job has one; use AdminComment"));
        }
        _ => return Err(unknown_option(word.whole)),
    })
}
