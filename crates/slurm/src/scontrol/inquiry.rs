//! `listjobs`, `liststeps`, `listpids` and `pidinfo`: what runs on a node.

use std::collections::BTreeSet;

use drover_model::{Job, JobId, JobRef, NodeName, Step, StepNumber};

use super::failure;
use crate::display::{self, Clock};
use crate::{Failure, values};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Inquiry {
    Jobs,
    Steps,
    /// Of one job or step, or of all.
    Processes(Option<(JobId, Option<StepNumber>)>),
    /// There is no id if it made no sense.
    Process(Option<u32>),
}

/// A process id, with its rank if it is a task.
pub type Process = (u32, Option<u32>);

/// A step's part on one node.
pub struct Resident<'a> {
    pub job: &'a Job,
    pub step: &'a Step,
    pub node: &'a NodeName,
    /// Filled in only if the inquiry `needs_processes`.
    pub processes: Vec<Process>,
}

impl Inquiry {
    pub(super) fn processes(of: Option<&String>) -> Result<Self, Failure> {
        let Some(text) = of.filter(|text| *text != "*") else { return Ok(Self::Processes(None)) };
        match values::step_ref(text) {
            Some((JobRef::Id(job), step)) => Ok(Self::Processes(Some((job, step)))),
            _ => Err(failure(format_args!("\"{text}\" does not look like a jobid"))),
        }
    }

    pub fn needs_processes(self) -> bool {
        matches!(self, Self::Processes(_) | Self::Process(Some(_)))
    }

    pub fn concerns(self, step: &Step) -> bool {
        let Self::Processes(Some((job, number))) = self else { return true };
        step.id.run.job == job && number.is_none_or(|number| number == step.id.number)
    }

    /// What to print, given the steps on `node` that it concerns.
    pub fn answer(self, residents: &[Resident], node: &str, clock: &Clock) -> Result<String, Failure> {
        match (self, residents.is_empty()) {
            (Self::Process(pid), _) => {
                let has_it =
                    |resident: &&Resident| resident.processes.iter().any(|(own, _)| Some(*own) == pid);
                let found = residents.iter().find(has_it).map(|resident| time_left(resident.job, clock));
                found.ok_or_else(|| failure("Failed to locate job for requested pid"))
            }
            (Self::Jobs | Self::Steps, true) => Err(Failure::new(0, "No slurmstepd's found on this node")),
            (Self::Processes(None), true) => Err(failure("No job steps exist on this node.")),
            (Self::Processes(Some((job, None))), true) => {
                Err(failure(format_args!("There are no steps for job {job} on node {node}.")))
            }
            (Self::Processes(Some((job, Some(step)))), true) => Err(failure(format_args!(
                "StepId={job}.{} does not exist on node {node}.",
                display::step_number(step)
            ))),
            (Self::Jobs, false) => {
                let jobs: BTreeSet<_> = residents.iter().map(|resident| resident.job.id).collect();
                Ok(jobs.iter().fold("JOBID\n".into(), |text, job| text + &format!("{job:<8}\n")))
            }
            (Self::Steps, false) => {
                let steps: BTreeSet<_> = residents.iter().map(|resident| resident.step.id).collect();
                Ok(steps.iter().fold("JOBID    STEPID  \n".into(), |text, id| {
                    text + &format!("{:<8} {:<8}\n", id.run.job, display::step_number(id.number))
                }))
            }
            (Self::Processes(_), false) => {
                let header = "PID      JOBID    STEPID   LOCALID GLOBALID\n".to_owned();
                Ok(residents.iter().flat_map(Resident::lines).fold(header, |text, line| text + &line))
            }
        }
    }
}

impl Resident<'_> {
    /// The tasks come first, each with its place among those on the node.
    pub fn placed_processes(&self) -> Vec<(Process, Option<usize>)> {
        let share = self.step.shares.iter().find(|share| share.node == *self.node);
        let mut processes = self.processes.clone();
        processes.sort_by_key(|&(pid, rank)| (rank.is_none(), rank, pid));
        let local = |rank| share.and_then(|share| share.ranks.iter().position(|own| Some(own) == rank));
        processes.into_iter().map(|process| (process, local(process.1))).collect()
    }

    fn lines(&self) -> Vec<String> {
        let line = |((pid, rank), local): (Process, Option<usize>)| {
            format!(
                "{pid:<8} {:<8} {:<8} {:<7} {:<8} \n",
                self.job.id,
                display::step_number(self.step.id.number),
                local.map_or("-".into(), |local| local.to_string()),
                rank.map_or("-".into(), |rank| rank.to_string()),
            )
        };
        self.placed_processes().into_iter().map(line).collect()
    }
}

fn time_left(job: &Job, clock: &Clock) -> String {
    // Slurm gives a job with no limit a year.
    const YEAR: std::time::Duration = std::time::Duration::from_secs(365 * 24 * 60 * 60);
    let end = job.run().map_or(clock.now, |run| run.expires().unwrap_or(run.started + YEAR));
    format!(
        "Slurm JobId={} ends at {}\nJob remaining time is {} seconds\n",
        job.id,
        clock.strftime(end, "%a %b %d %H:%M:%S %Y"),
        display::whole_seconds(clock.now, end).as_secs(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{clock, running, step};

    #[test]
    fn each_inquiry_has_its_table() {
        let job = running(7, &["n1", "n2"]);
        let step = step(&job, StepNumber::Numbered(0));
        let processes = vec![(40, None), (41, Some(1))];
        let residents = [Resident { job: &job, step: &step, node: &"n2".into(), processes }];
        for (inquiry, expected) in [
            (Inquiry::Jobs, "JOBID\n7       \n"),
            (Inquiry::Steps, "JOBID    STEPID  \n7        0       \n"),
            (
                Inquiry::Processes(None),
                "PID      JOBID    STEPID   LOCALID GLOBALID\n\
                 41       7        0        0       1        \n\
                 40       7        0        -       -        \n",
            ),
            (
                Inquiry::Process(Some(40)),
                "Slurm JobId=7 ends at Wed Jun 11 12:58:30 2025\nJob remaining time is 3510 seconds\n",
            ),
        ] {
            assert_eq!(inquiry.answer(&residents, "n2", &clock()).as_deref(), Ok(expected));
        }
        assert_eq!(
            Inquiry::Processes(Some((JobId(9), None))).answer(&[], "n2", &clock()),
            Err(failure("There are no steps for job 9 on node n2."))
        );
    }
}
