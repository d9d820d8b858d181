//! Failed steps whose reports wait for a check of the machine. If that is at fault the controller hears so
//! first, and requeues the job where it would have let it fail.

use std::collections::BTreeSet;

use drover_model::{Exit, StepId, StepReport, StepResult};

#[derive(Default)]
pub struct Suspects {
    /// They failed after the last check began.
    unchecked: BTreeSet<StepId>,
    being_checked: BTreeSet<StepId>,
    /// They were told to end, so their failure says nothing.
    stopped: BTreeSet<StepId>,
}

impl Suspects {
    pub fn excuse(&mut self, step: StepId) {
        self.stopped.insert(step);
    }

    pub fn forget(&mut self, step: StepId) {
        self.stopped.remove(&step);
    }

    /// Returns whether the report has to wait.
    pub fn detain(&mut self, report: &StepReport) -> bool {
        if report.result != StepResult::Exited(Exit::SUCCESS) && !self.stopped.contains(&report.step) {
            self.unchecked.insert(report.step);
        }
        self.holds(report.step)
    }

    pub fn holds(&self, step: StepId) -> bool {
        self.unchecked.contains(&step) || self.being_checked.contains(&step)
    }

    pub fn want_check(&self) -> bool {
        !self.unchecked.is_empty()
    }

    pub fn begin_check(&mut self) {
        self.being_checked.append(&mut self.unchecked);
    }

    /// Returns those that the check covered.
    pub fn end_check(&mut self) -> BTreeSet<StepId> {
        std::mem::take(&mut self.being_checked)
    }
}
