//! Events about steps, with the same fields as the controller's.

use drover_model::{Exit, StepReport, StepResult};

macro_rules! step_event {
    ($level:ident, $step:expr, $($rest:tt)+) => {
        tracing::event!(
            tracing::Level::$level,
            job = $step.run.job.0,
            attempt = $step.run.attempt.0,
            step = drover_slurm::display::step_number($step.number),
            $($rest)+
        )
    };
}
pub(crate) use step_event;

pub fn ended(report: &StepReport) {
    let (exit, cause) = match &report.result {
        StepResult::Exited(exit) => (Some(*exit), None),
        StepResult::OutOfMemory(exit, _) => (Some(*exit), Some("out of memory".to_owned())),
        StepResult::Unrunnable(code, cause) => (Some(Exit::Code(*code)), Some(cause.clone())),
        other => (None, Some(format!("{other:?}"))),
    };
    let (exit_code, signal) = match exit {
        Some(Exit::Code(code)) => (Some(code), None),
        Some(Exit::Signal(signal)) => (None, Some(signal)),
        None => (None, None),
    };
    step_event!(INFO, report.step, exit_code, signal, cause, "step ended");
}
