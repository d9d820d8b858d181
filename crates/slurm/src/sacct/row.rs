//! One line of `sacct`, for a job or a step, and the values that take some working out.

use std::time::Duration;

use drover_model::{Exit, Job, Outcome, Period, Step, StepNumber, Timestamp, Usage};

use super::options::Presentation;
use super::record;
use super::times::Times;
use super::usage::Consumption;
use super::window::Window;
use super::{Surroundings, units};
use crate::display::{self, TrackedTres, Tres};
use crate::job_env::Stream;
use crate::table::Cell;

#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub job: &'a Job,
    /// The job's listed steps, whose CPU times add up to its own.
    pub steps: &'a [Step],
    /// `None` on the job's own line.
    pub step: Option<&'a Step>,
    pub cluster: &'a str,
    pub window: Window,
    pub presentation: &'a Presentation,
    pub surroundings: &'a Surroundings<'a>,
}

impl Row<'_> {
    /// Blank on a step's line.
    pub fn of_job(&self, value: impl FnOnce(&Job) -> Cell) -> Cell {
        if self.step.is_none() { value(self.job) } else { Cell::BLANK }
    }

    /// Blank on a step's line, and if the job has none.
    pub fn job_text(&self, value: impl FnOnce(&Job) -> Option<&str>) -> Cell {
        self.of_job(|job| Cell::text(value(job).unwrap_or_default()))
    }

    /// Blank on the job's line.
    pub fn of_step(&self, value: impl FnOnce(&Step) -> Cell) -> Cell {
        self.step.map_or(Cell::BLANK, value)
    }

    /// `job`, followed by the step's number on a step's line.
    pub fn id(&self, job: String) -> Cell {
        Cell::Text(match self.step {
            Some(step) => format!("{job}.{}", display::step_number(step.id.number)),
            None => job,
        })
    }

    pub fn state(&self) -> Cell {
        Cell::Text(match self.step {
            Some(step) => record::step_state(self.job, step),
            None => record::job_state(self.job),
        })
    }

    /// Slurm drops the top bit of an exit code here, though not in `DerivedExitCode`.
    pub fn exit_code(&self) -> Cell {
        match self.step.map_or(Some(record::job_exit(self.job)), record::step_exit) {
            Some(Exit::Code(code)) => Cell::Text(display::exit_code(Exit::Code(code % 128))),
            Some(exit) => Cell::Text(display::exit_code(exit)),
            None => Cell::BLANK,
        }
    }

    pub fn failed_node(&self) -> Cell {
        self.job_text(record::failed_node)
    }

    pub fn uid(&self) -> Cell {
        let owner = &self.job.owner;
        let local = self.presentation.local_uid.then(|| (self.surroundings.uid)(&owner.user)).flatten();
        self.of_job(|_| Cell::whole(local.unwrap_or(owner.uid)))
    }

    pub fn partition(&self) -> Cell {
        self.of_job(|job| Cell::Text(record::partition(job)))
    }

    pub fn node_list(&self) -> Cell {
        Cell::Text(match self.step {
            Some(step) => display::node_list(step.node_names()),
            None => record::node_list(self.job),
        })
    }

    pub fn file(&self, stream: Stream) -> Cell {
        self.of_job(|job| {
            Cell::Text(record::file(job, stream, self.presentation.expand_patterns).unwrap_or_default())
        })
    }

    pub fn allocated(&self) -> Tres {
        self.step.map_or_else(|| self.job.run().map(Tres::allocated).unwrap_or_default(), Tres::of_step)
    }

    pub fn requested(&self) -> Tres {
        self.step.map_or_else(|| Tres::requested(self.job), Tres::of_step)
    }

    pub fn nodes(&self) -> u64 {
        if self.job.run().is_some() { self.allocated().nodes } else { self.requested().nodes }
    }

    pub fn tres(&self, of_job: fn(&Job) -> TrackedTres) -> Cell {
        let tres = self.step.map_or_else(|| of_job(self.job), |step| Tres::of_step(step).into());
        Cell::Text(tres.alphabetical(|amount| self.presentation.units.memory(amount)))
    }

    pub fn times(&self) -> Times<'_> {
        let within = self.presentation.truncate.then_some(self.window);
        Times { job: self.job, step: self.step, within, clock: &self.surroundings.clock }
    }

    fn date(&self, at: Option<Timestamp>, absent: &str) -> Cell {
        at.map_or_else(
            || Cell::Clipped(absent.into()),
            |at| Cell::Date(self.surroundings.clock.timestamp(at)),
        )
    }

    pub fn submit(&self) -> Cell {
        if self.step.is_some() { self.start() } else { self.date(Some(self.job.submitted), "Unknown") }
    }

    pub fn eligible(&self) -> Cell {
        if self.step.is_some() { self.start() } else { self.date(record::eligible(self.job), "Unknown") }
    }

    pub fn start(&self) -> Cell {
        let (start, end) = self.times().span();
        self.date(start, if end.is_some() { "None" } else { "Unknown" })
    }

    pub fn end(&self) -> Cell {
        self.date(self.times().span().1, "Unknown")
    }

    pub fn elapsed_on_cpus(&self) -> Duration {
        Duration::from_secs(self.times().elapsed().as_secs().saturating_mul(self.allocated().cpus))
    }

    pub fn planned_on_cpus(&self) -> Duration {
        Duration::from_secs(self.times().planned().as_secs().saturating_mul(self.requested().cpus))
    }

    /// What the step consumed, or all the job's steps.
    pub fn cpu_time(&self, part: fn(&Usage) -> Duration) -> Cell {
        let steps = self.step.map_or(self.steps, std::slice::from_ref).iter();
        Cell::Text(units::cpu_time(
            steps.map(|step| part(&step.usage)).fold(Duration::ZERO, Duration::saturating_add),
        ))
    }

    /// Blank if the job has had no cloud node. A job that gave up nodes has it all on its last line.
    pub fn cost(&self) -> Cell {
        let now = self.surroundings.clock.now;
        let period = match self.presentation.truncate {
            true => Period { since: self.window.start, until: self.window.end.min(now) },
            false => Period::up_to(self.job.ending().map_or(now, |ending| ending.at)),
        };
        self.of_job(|job| match job.ending() {
            Some(ending) if ending.outcome == Outcome::Resized => Cell::BLANK,
            _ => job.cost(period).map_or(Cell::BLANK, |cost| Cell::Whole(display::exact_cost(cost))),
        })
    }

    /// Blank until the step has ended.
    pub fn used(&self) -> Consumption<'_> {
        Consumption { step: self.step.filter(|step| step.ended.is_some()), units: self.presentation.units }
    }

    /// What Slurm prints for a CPU frequency that was not asked for.
    pub fn no_frequency(&self) -> Cell {
        Cell::text(if self.step.is_some_and(|step| step.id.number == StepNumber::Batch) {
            "0"
        } else {
            "Unknown"
        })
    }

    /// What Slurm prints where no sensor reads energy.
    pub fn no_energy(&self) -> Cell {
        let is_running = self.step.is_none() && self.job.run().is_some() && self.job.ending().is_none();
        if is_running { Cell::BLANK } else { Cell::text(0) }
    }
}

pub fn total_cpu(usage: &Usage) -> Duration {
    usage.user_cpu.saturating_add(usage.system_cpu)
}
