//! `scontrol update StepId=`.

use drover_model::{JobAction, JobChange, JobRef, JobView, StepNumber, TimeLimit};

use super::keyword::Keyword;
use super::update::{Assignment, aborted};
use super::{error, failure, update_job};
use crate::{Failure, values};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StepUpdate {
    pub job: JobRef,
    /// `None` is every step of the job.
    step: Option<StepNumber>,
    limit: Limit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Limit {
    To(TimeLimit),
    ByMinutes(i64),
}

#[derive(Clone, Copy, Debug)]
pub enum StepKey {
    Id,
    TimeLimit,
}

pub static STEP_KEYS: &[Keyword<StepKey>] = &[
    Keyword::works("StepId", StepKey::Id, "which steps: JOB.STEP, or JOB for all of them"),
    Keyword::works("TimeLimit", StepKey::TimeLimit, "the time limit; += and -= move that of one step"),
];

pub(super) fn parse(assignments: &[Assignment]) -> Result<StepUpdate, Failure> {
    let (mut id, mut limit) = ("", None);
    for assignment in assignments {
        match assignment.look_up(STEP_KEYS)?.1 {
            StepKey::Id => id = assignment.plain_value()?,
            StepKey::TimeLimit => {
                limit = Some(match update_job::time_limit(assignment) {
                    Some(JobChange::TimeLimit(limit)) => Limit::To(limit),
                    Some(JobChange::TimeLimitBy(minutes)) => Limit::ByMinutes(minutes),
                    _ => return Err(error("Invalid TimeLimit value")),
                })
            }
        }
    }
    let (job, step) =
        values::step_ref(id).ok_or_else(|| aborted(format_args!("Invalid StepID parameter: StepId={id}")))?;
    Ok(StepUpdate { job, step, limit: limit.ok_or_else(|| failure("No changes specified"))? })
}

impl StepUpdate {
    /// `list` gives the job with its steps, and is called only if the present limit matters.
    pub fn action(&self, list: impl FnOnce() -> Result<Vec<JobView>, Failure>) -> Result<JobAction, Failure> {
        let minutes = match self.limit {
            Limit::To(limit) => return Ok(JobAction::LimitSteps(self.step, limit)),
            Limit::ByMinutes(minutes) => minutes,
        };
        let views = list()?;
        let mut steps =
            views.iter().flat_map(|view| &view.steps).filter(|step| Some(step.id.number) == self.step);
        let (Some(step), None) = (steps.next(), steps.next()) else {
            return Err(error("TimeLimit increment/decrement needs the id of one running step"));
        };
        let Some(TimeLimit::Minutes(limit)) = step.launcher.as_ref().and_then(|it| it.request.time_limit)
        else {
            return Err(error("Cannot increment/decrement TimeLimit when set to UNLIMITED."));
        };
        let moved = u32::try_from(minutes.saturating_add(limit.into())).map_err(|_| match minutes {
            ..0 => error(format_args!(
                "TimeLimit decrement larger than current time limit ({} > {limit})",
                -minutes
            )),
            _ => error("Invalid TimeLimit value"),
        })?;
        Ok(JobAction::LimitSteps(self.step, TimeLimit::Minutes(moved)))
    }
}
