//! Slurm's words for each refusal, which tools match exactly, and Drover's advice to follow them.

mod advice;
mod barrier;
pub mod codes;
mod site;

use drover_model::{Barrier, PartitionLimit, Refusal, Shortfall, StepExcess};

pub use advice::{advice, misfit_advice, partition_limit_advice};
pub use barrier::{barrier_advice, barrier_remedy, breach_advice};

use crate::Failure;

/// What Slurm says for `refusal`.
pub fn words(refusal: &Refusal) -> &'static str {
    match refusal {
        Refusal::Private(_) => "Access/permission denied",
        Refusal::Archive(_) => "Unspecified error",
        Refusal::Reservation(fault) => site::reservation_words(fault),
        Refusal::Site(fault) => site::site_words(fault),
        Refusal::AccessDenied | Refusal::NotOwner | Refusal::RebootDenied => "Access/permission denied",
        Refusal::JobSuspended => "Job is current suspended, requested operation disabled",
        Refusal::JobNotSuspended => "Job is not suspended",
        Refusal::WholeJobOnly => "Operation not permitted on individual component of heterogeneous job",
        Refusal::UnknownJob | Refusal::UnknownStep => "Invalid job id specified",
        Refusal::UnknownNode(_) => "Invalid node name specified",
        Refusal::UnknownPartition(_) => "Invalid partition name specified",
        Refusal::UnknownFeature(_) => "Invalid feature specification",
        Refusal::UnknownPreference(_) => "Invalid preferred feature specification",
        Refusal::UnknownGres(_) | Refusal::StepExceedsJob(StepExcess::Gres) => {
            "Invalid generic resource (gres) specification"
        }
        Refusal::BadLicense(_) => "Invalid license specification",
        Refusal::TooManyPorts { .. } => "Requires more ports than can be reserved",
        Refusal::NoDefaultPartition => "No partition specified or system default partition",
        Refusal::Policy(barrier) => barrier::words(barrier),
        Refusal::HeldByLimit(_) => barrier::OVER_LIMIT,
        Refusal::Accounts(objection) => crate::sacctmgr::objections::words(objection),
        Refusal::PartitionClosed(_) => "Required partition not available (inactive or drain)",
        Refusal::PartitionLimit(PartitionLimit::Time(_)) | Refusal::BadTimeLimit => {
            "Requested time limit is invalid (missing or exceeds some limit)"
        }
        Refusal::PartitionLimit(PartitionLimit::MinNodes(_) | PartitionLimit::MaxNodes(_))
        | Refusal::BadNodeCount
        | Refusal::StepExceedsJob(StepExcess::Nodes) => "Node count specification invalid",
        Refusal::Misfit(_) | Refusal::StepExceedsJob(StepExcess::NodeList) => {
            "Requested node configuration is not available"
        }
        Refusal::MemoryOverLimit(_) | Refusal::StepExceedsJob(StepExcess::Memory) => {
            "Memory required by task is not available"
        }
        Refusal::Busy => "Requested nodes are busy",
        Refusal::BadArray { .. } | Refusal::NotArray => "Invalid job array specification",
        Refusal::BadDependency => "Job dependency problem",
        Refusal::CircularDependency => "Circular job dependency",
        Refusal::BadTimeMin => "Invalid time-min specification (exceeds job's time or other limits)",
        Refusal::BadTaskCount => "Task count specification invalid",
        Refusal::BadCpuCount => "CPU count specification invalid",
        Refusal::PriorityNotPersistent => "Changes to job priority are not persistent, change nice instead",
        Refusal::BadNice => "Invalid --nice value",
        Refusal::BadExtra(_) => "Invalid extra constraints specification",
        Refusal::BadSegment { .. } => "Requested topology configuration is not available",
        Refusal::TooManyJobs { .. } => "Resource temporarily unavailable",
        Refusal::TooManySteps { .. } => "Step limit reached for this job",
        Refusal::TooLarge { .. } => "Pathname of a file, directory or other parameter too long",
        Refusal::CannotGrow | Refusal::ShrinkingForbidden => {
            "Requested operation not supported on this system"
        }
        Refusal::HeterogeneousStepsForbidden => {
            "Job steps that span multiple components of a heterogeneous job are not currently supported"
        }
        Refusal::JobNotPending => "Job is no longer pending execution",
        Refusal::JobNotRunning => "Job is pending execution",
        Refusal::JobFinished => "Job/step already completing or completed",
        Refusal::Filtered { code, .. } => codes::words(*code),
        Refusal::NotBatch => "Only batch jobs are accepted or processed",
        Refusal::RequeueDisabled => "Requested operation is presently disabled",
        Refusal::DuplicateTrigger => "Duplicate event trigger",
        Refusal::UnknownTrigger => "No such process",
        Refusal::CronIsOff => "scrontab is disabled on this cluster",
        Refusal::CronJobIsFixed => "Cannot modify scrontab jobs through scontrol",
        Refusal::CronNeedsConfirmation => "Cannot cancel scrontab jobs without --cron flag.",
        Refusal::StepExceedsJob(StepExcess::Cpus) => "More processors requested than permitted",
        Refusal::BadNodeState | Refusal::NoPowerSaving(_) => "Invalid node state specified",
        Refusal::NoRebootProgram => "RebootProgram isn't defined",
        Refusal::TooManyPoweredNodes { .. } => "Max powered up nodes reached",
        Refusal::CountedExemptions => "Invalid node name specified",
        Refusal::BadConfig(_) => "Invalid argument",
        Refusal::StoreFailed(_) => "I/O error writing script/environment to file",
        Refusal::InDoubt(_) => "Socket timed out on send/recv operation",
        Refusal::NoLeader(_) => "Unable to contact slurm controller (connect failure)",
        Refusal::Declined(_) => "Requested operation is presently disabled",
        Refusal::NodeFaulty { .. } => "Invalid node state specified",
        Refusal::RateLimited => "Rate limit exceeded. Retry momentarily",
        Refusal::NodeNotTrusted(_) => "Access/permission denied",
        Refusal::Malformed(_) => "Unexpected message received",
    }
}

/// The error that `sbatch` and `srun` print ahead of the refusal itself.
pub fn preamble(refusal: &Refusal) -> Option<String> {
    let unsatisfied = match refusal {
        Refusal::Policy(barrier) if let Barrier::Limit(breach) = &**barrier => {
            return Some(crate::display::limit_reason(&breach.limit));
        }
        Refusal::UnknownPartition(name) => return Some(format!("invalid partition specified: {name}")),
        Refusal::RebootDenied => return Some("rebooting of nodes is only allowed for admins".into()),
        Refusal::Misfit(misfit) => match misfit.shortfall {
            Shortfall::Memory { .. } => "Memory specification",
            Shortfall::Cpus { .. } => "CPU count per node",
            Shortfall::TmpDisk { .. } => "Temporary disk specification",
            _ => return None,
        },
        _ => return None,
    };
    Some(format!("{unsatisfied} can not be satisfied"))
}

/// Slurm's words after `prefix`, then any advice.
pub fn failure(prefix: &str, refusal: &Refusal) -> Failure {
    let mut failure = Failure::new(1, format_args!("{prefix}{}", words(refusal)));
    failure.stderr += &hint_lines(refusal);
    failure
}

/// The same, with a second line of Slurm's before the advice.
pub fn failure_then(prefix: &str, refusal: &Refusal, line: &str) -> Failure {
    let mut failure = Failure::new(1, format_args!("{prefix}{}\n{line}", words(refusal)));
    failure.stderr += &hint_lines(refusal);
    failure
}

/// A refused job as `command` reports it. `context` is such as `Batch job submission failed`.
pub fn submission_failure(command: &str, context: &str, refusal: &Refusal) -> Failure {
    // Slurm's clients check generic resources themselves, before they submit.
    let mut failure = match refusal {
        Refusal::UnknownGres(_) => failure(&format!("{command}: error: "), refusal),
        _ => failure(&format!("{command}: error: {context}: "), refusal),
    };
    if let Some(line) = preamble(refusal) {
        failure.stderr.insert_str(0, &format!("{command}: error: {line}\n"));
    }
    failure
}

/// The advice as whole `drover: hint:` lines; empty if there is none.
pub fn hint_lines(refusal: &Refusal) -> String {
    advice(refusal).iter().flat_map(|advice| advice.lines()).map(Failure::hint_line).collect()
}

fn no_cluster(command: &str, name: &str) -> String {
    format!("{command}: error: No cluster '{name}' known by database.\n")
}

fn is_this_cluster(name: &str, own: &str) -> bool {
    name.eq_ignore_ascii_case(own) || name == "all"
}

/// A line for each other cluster that is `wanted`.
pub fn other_clusters(command: &str, wanted: &str, own: &str) -> String {
    let others = wanted.split(',').filter(|name| !name.is_empty() && !is_this_cluster(name, own));
    others.map(|name| no_cluster(command, name)).collect()
}

/// The failure of `--clusters` unless this cluster is among those `wanted`.
pub fn check_cluster(command: &str, wanted: &str, own: &str) -> Result<(), Failure> {
    if wanted.split(',').any(|name| is_this_cluster(name, own)) {
        return Ok(());
    }
    let lines = format!(
        "{}{command}: error: '{wanted}' can't be reached now, or it is an invalid entry for --cluster.  \
         Use 'sacctmgr list clusters' to see available clusters.\n\
         {command}: fatal: Could not get cluster information",
        no_cluster(command, wanted)
    );
    Err(Failure::new(1, lines)
        .hint(format_args!("Drover's commands reach one cluster, and this one is {own}")))
}

#[cfg(test)]
mod tests {
    use drover_model::{MiB, Misfit, Offer};

    use super::*;

    #[test]
    fn a_refused_submission_has_slurms_lines_before_the_hint() {
        let shortfall =
            Shortfall::Memory { asked: MiB(65_536), largest: MiB(8000), on: Offer::Node("n1".into()) };
        let misfit = Misfit { partition: "batch".into(), shortfall, fits_in: Vec::new() };
        for (refusal, expected) in [
            (
                Refusal::Misfit(Box::new(misfit)),
                "sbatch: error: Memory specification can not be satisfied\n\
                 sbatch: error: Batch job submission failed: Requested node configuration is not available\n",
            ),
            (
                Refusal::UnknownPartition("x".into()),
                "sbatch: error: invalid partition specified: x\n\
                 sbatch: error: Batch job submission failed: Invalid partition name specified\n",
            ),
            (
                Refusal::UnknownGres("fpga".into()),
                "sbatch: error: Invalid generic resource (gres) specification\n",
            ),
        ] {
            let stderr = submission_failure("sbatch", "Batch job submission failed", &refusal).stderr;
            assert_eq!(stderr.split_once("drover: hint: ").map(|(slurm, _)| slurm), Some(expected));
        }
    }

    #[test]
    fn each_line_of_advice_is_marked_as_a_hint() {
        assert_eq!(
            failure("", &Refusal::BadConfig("line 1: a\nline 2: b\n".into())).stderr,
            "Invalid argument\n\
             drover: hint: the cluster file has faults, so nothing was changed\n\
             drover: hint: line 1: a\n\
             drover: hint: line 2: b\n"
        );
    }
}
