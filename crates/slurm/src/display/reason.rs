//! Slurm's word for why a job waits, or why it ended.

use std::borrow::Cow;

use drover_model::{ErrorKind, Exit, Hold, Job, JobView, Outcome, PartitionLimit, Payer, Setback, Wait};

use super::{Clock, node_list, plain_field};

/// How much of a cloud's message a reason has room for. `drover why` gives it whole.
const MESSAGE_CHARS: usize = 200;

pub(super) const NO_NODES: &str =
    "Nodes required for job are DOWN, DRAINED or reserved for jobs in higher priority partitions";

/// As `squeue` prints it. `scontrol` writes `_` for each space.
pub fn reason(view: &JobView, clock: &Clock) -> Cow<'static, str> {
    match &view.wait {
        Some(wait @ Wait::Launch(setbacks)) if view.job.is_pending() => {
            (wait_reason(&view.job, wait).into_owned() + &refusal(setbacks, clock).unwrap_or_default()).into()
        }
        None if !view.booting.is_empty() => {
            let phases = view.booting.iter().map(|(phase, nodes)| format!(", {phase}:{}", node_list(nodes)));
            format!("NodesBooting{}", String::from_iter(phases)).into()
        }
        Some(wait) if view.job.is_pending() => wait_reason(&view.job, wait),
        _ => match view.job.hold {
            Some(hold) if view.job.ending().is_none() => wait_reason(&view.job, &Wait::Held(hold)),
            _ => ending_reason(&view.job),
        },
    }
}

/// What follows the reason's word, as Slurm's descriptions do.
fn refusal(setbacks: &[Setback], clock: &Clock) -> Option<String> {
    let retry = clock.standard(setbacks.iter().map(|setback| setback.retry_at).min()?);
    let mut message = plain_field(&setbacks.last()?.error);
    if let Some((cut, _)) = message.char_indices().nth(MESSAGE_CHARS) {
        message.replace_range(cut.., "...");
    }
    Some(format!(", {message}, NextTry:{retry}"))
}

pub fn wait_reason(job: &Job, wait: &Wait) -> Cow<'static, str> {
    Cow::Borrowed(match wait {
        Wait::Held(Hold::User) => "JobHeldUser",
        Wait::Held(Hold::Admin) => "JobHeldAdmin",
        Wait::Held(Hold::Requeued | Hold::SpecialExit) => "job requeued in held state",
        Wait::Held(Hold::PrologFailed) => "launch failed requeued held",
        Wait::Held(Hold::ReservationGone) => {
            let name = job.request.lost_reservation.as_ref().map_or("", |name| name.as_str());
            return format!("Reservation {name} was deleted").into();
        }
        Wait::Reservation(wait) => super::reservation_reason(job, wait),
        Wait::Dependency => "Dependency",
        Wait::DependencyNeverSatisfied => "DependencyNeverSatisfied",
        Wait::BeginTime(_) => "BeginTime",
        Wait::ArrayThrottle(_) => "JobArrayTaskLimit",
        Wait::Resources | Wait::Preempting { .. } | Wait::Exempt { .. } | Wait::Switches(_) => "Resources",
        Wait::Extra { .. } => "Constraints",
        Wait::Priority(_) => "Priority",
        Wait::Licenses(_) => "Licenses",
        Wait::NodesUnavailable(_) if job.request.resources.required_nodes.is_empty() => NO_NODES,
        Wait::NodesUnavailable(nodes) => {
            return format!("ReqNodeNotAvail, UnavailableNodes:{}", node_list(nodes)).into();
        }
        Wait::PartitionDown => "PartitionDown",
        Wait::PartitionInactive => "PartitionInactive",
        Wait::PartitionLimit(PartitionLimit::Time(_)) => "PartitionTimeLimit",
        Wait::PartitionLimit(PartitionLimit::MinNodes(_) | PartitionLimit::MaxNodes(_)) => {
            "PartitionNodeLimit"
        }
        Wait::Policy(barrier) => return super::barrier_reason(barrier).into(),
        Wait::PartitionRemoved | Wait::Misfit(_) => "PartitionConfig",
        Wait::Launch(setbacks) => match setbacks.last().map(|setback| setback.error.kind) {
            None | Some(ErrorKind::NoCapacity) => "CloudCapacity",
            Some(ErrorKind::Quota | ErrorKind::ZoneQuota) => "CloudQuota",
            Some(ErrorKind::Rejected | ErrorKind::Throttled | ErrorKind::Unknown) => "CloudError",
        },
        Wait::Budget(budget) => match budget.payer {
            Payer::Cluster => "ClusterBudgetLimit",
            Payer::User(_) => "UserBudgetLimit",
            Payer::Account(_) => "AccountBudgetLimit",
        },
    })
}

/// `None` unless the job came to a bad end.
pub fn ending_reason(job: &Job) -> Cow<'static, str> {
    let Some(ending) = job.ending() else { return "None".into() };
    Cow::Borrowed(match (&ending.outcome, ending.exit) {
        (Outcome::Failed | Outcome::LaunchFailed(_), Exit::Signal(signal)) => {
            return format!("RaisedSignal:{signal}({})", signal_description(signal)).into();
        }
        (Outcome::Failed, Exit::Code(_)) => "NonZeroExitCode",
        (Outcome::LaunchFailed(_), _) => "JobLaunchFailure",
        (Outcome::OutOfMemory(_), _) => "OutOfMemory",
        (Outcome::Timeout, _) => "TimeLimit",
        (Outcome::Deadline, _) => "DeadLine",
        (Outcome::NodeFailed { .. }, _) => "NodeDown",
        (Outcome::Cancelled(_), _) if job.run().is_none() => match job.hold {
            Some(hold) => return wait_reason(job, &Wait::Held(hold)),
            None if !job.dependencies.is_empty() => "Dependency",
            None if job.request.begin.is_some_and(|begin| begin > ending.at) => "BeginTime",
            None => "None",
        },
        (
            Outcome::Completed
            | Outcome::Cancelled(_)
            | Outcome::Requeued
            | Outcome::Preempted { .. }
            | Outcome::Resized,
            _,
        ) => "None",
    })
}

/// What the C library calls a signal on Linux, such as `Killed`.
pub fn signal_description(signal: u8) -> Cow<'static, str> {
    const DESCRIPTIONS: &str = "Hangup,Interrupt,Quit,Illegal instruction,Trace/breakpoint trap,Aborted,\
        Bus error,Floating point exception,Killed,User defined signal 1,Segmentation fault,\
        User defined signal 2,Broken pipe,Alarm clock,Terminated,Stack fault,Child exited,Continued,\
        Stopped (signal),Stopped,Stopped (tty input),Stopped (tty output),Urgent I/O condition,\
        CPU time limit exceeded,File size limit exceeded,Virtual timer expired,Profiling timer expired,\
        Window changed,I/O possible,Power failure,Bad system call";
    match signal.checked_sub(1).and_then(|index| DESCRIPTIONS.split(',').nth(index.into())) {
        Some(description) => description.into(),
        None if (34..=64).contains(&signal) => format!("Real-time signal {}", signal - 34).into(),
        None => format!("Unknown signal {signal}").into(),
    }
}

#[cfg(test)]
mod tests {
    use drover_model::BootPhase;

    use super::*;
    use crate::fixtures::{budget, clock, ended, pending, running, setback, view, waiting, with_request};

    #[test]
    fn reasons_are_slurms_words() {
        let failed = |exit| view(ended(running(1, &["n1"]), Outcome::Failed, exit));
        let on_n3 = with_request(pending(1), |request| request.resources.required_nodes = vec!["n3".into()]);
        for (view, expected) in [
            (view(running(1, &["n1"])), "None"),
            (waiting(pending(1), Wait::ArrayThrottle(2)), "JobArrayTaskLimit"),
            (
                waiting(on_n3, Wait::NodesUnavailable(vec!["n3".into()])),
                "ReqNodeNotAvail, UnavailableNodes:n3",
            ),
            (failed(Exit::Code(3)), "NonZeroExitCode"),
            (failed(Exit::Signal(9)), "RaisedSignal:9(Killed)"),
            (failed(Exit::Signal(31)), "RaisedSignal:31(Bad system call)"),
        ] {
            assert_eq!(reason(&view, &clock()), expected);
        }
    }

    /// CAP-4, COST-3 and BOOT-1
    #[test]
    fn a_wait_for_the_cloud_names_its_cause() {
        let refused = |setbacks| reason(&waiting(pending(1), Wait::Launch(setbacks)), &clock());
        let stock_out = setback("a", ErrorKind::NoCapacity, "None\nleft", 30);
        assert_eq!(
            refused(vec![stock_out.clone()]),
            "CloudCapacity, Code: None left, NextTry:2025-06-11T12:00:30"
        );
        let both = refused(vec![stock_out, setback("b", ErrorKind::Quota, &"é".repeat(999), 60)]);
        assert!(
            both.starts_with("CloudQuota, Code: éé") && both.ends_with("é..., NextTry:2025-06-11T12:00:30")
        );

        let spent = waiting(pending(1), Wait::Budget(budget(Payer::User("alice".into()), 10, 11)));
        assert_eq!(reason(&spent, &clock()), "UserBudgetLimit");
        let booting = vec![
            (BootPhase::Launching, vec!["c-1".into(), "c-2".into()]),
            (BootPhase::Storage, vec!["c-3".into()]),
        ];
        assert_eq!(
            reason(&JobView { booting, ..view(running(1, &["c-1"])) }, &clock()),
            "NodesBooting, launching:c-[1-2], mounting storage:c-3"
        );
    }
}
