//! What Drover can say about a refusal that Slurm's words leave out.

use drover_model::{
    MemoryRequest, MiB, Misfit, Offer, PartitionLimit, Refusal, Shortfall, StepExcess, TimeLimit,
};

use crate::display::counted;

/// Advice for `drover: hint:` lines, one for each of its own lines.
pub fn advice(refusal: &Refusal) -> Option<String> {
    Some(match refusal {
        Refusal::Archive(cause) => cause.clone(),
        Refusal::Private(kind) => {
            let (word, _) = crate::conf::history::PRIVATE.iter().find(|(_, it)| it == kind)?;
            format!("this cluster keeps its {word} from ordinary users (PrivateData={word})")
        }
        Refusal::UnknownNode(name) => format!("there is no node {name}; `sinfo -N` lists the nodes"),
        Refusal::UnknownPartition(name) => {
            format!("there is no partition {name}; `sinfo` lists the partitions")
        }
        Refusal::UnknownFeature(name) | Refusal::UnknownPreference(name) => {
            format!("no node has the feature {name}; `sinfo -o '%N %f'` lists the features")
        }
        Refusal::UnknownGres(name) => {
            format!("no node has the generic resource {name}; `sinfo -o '%N %G'` lists what each has")
        }
        Refusal::BadLicense(name) => format!(
            "the cluster has no licence {name}, or too few of it; `scontrol show licenses` lists the licences"
        ),
        Refusal::TooManyPorts { limit } => {
            format!("the cluster has {} to reserve (MpiParams=ports)", counted(*limit, "port"))
        }
        Refusal::Declined(reason) => reason.clone(),
        Refusal::BadExtra(fault) => crate::display::plain(fault).to_string(),
        Refusal::BadSegment { most } => {
            format!("a segment has at most {most} nodes, and must divide the job's node count")
        }
        Refusal::Filtered { code, cause } => cause.clone().or_else(|| super::codes::advice(*code))?,
        Refusal::NoDefaultPartition => "no partition is the default, so name one with --partition".into(),
        Refusal::PartitionClosed(name) => format!("partition {name} is not accepting jobs"),
        Refusal::PartitionLimit(limit) => partition_limit_advice(*limit),
        Refusal::Policy(barrier) => super::barrier_advice(barrier),
        Refusal::HeldByLimit(breach) => super::breach_advice(breach),
        Refusal::Accounts(objection) => crate::sacctmgr::objections::explanation(objection),
        Refusal::Misfit(misfit) => misfit_advice(misfit),
        Refusal::Reservation(fault) => super::site::reservation_advice(fault)?,
        Refusal::Site(fault) => super::site::site_advice(fault),
        Refusal::MemoryOverLimit(MemoryRequest::PerNode(limit)) => {
            format!("the limit on memory is {limit} for each node")
        }
        Refusal::MemoryOverLimit(MemoryRequest::PerCpu(limit)) => {
            format!("the limit on memory is {limit} for each CPU")
        }
        Refusal::BadArray { max_index } => format!("array indexes go from 0 to {max_index}"),
        Refusal::TooManyJobs { limit } => {
            format!(
                "the queue is full: it holds at most {limit} unfinished jobs and array tasks (MaxJobCount)"
            )
        }
        Refusal::CronIsOff => {
            "`ScronParameters=enable` turns it on, or `cron: true` in a blueprint's settings".into()
        }
        Refusal::CronJobIsFixed => "change its entry with `scrontab -e`".into(),
        Refusal::TooManySteps { limit } => format!("a job may start at most {limit} steps (MaxStepCount)"),
        Refusal::TooLarge { what, limit } => format!("{what} is past its limit of {limit}"),
        Refusal::NoPowerSaving(node) => {
            format!("{node} is in no pool, so only a ResumeProgram and a SuspendProgram could switch it")
        }
        Refusal::TooManyPoweredNodes { limit } => {
            format!("at most {limit} nodes may be on (max_powered_nodes)")
        }
        Refusal::CountedExemptions => {
            "SuspendExcNodes cannot take += or -= with a count; give the whole list with =".into()
        }
        Refusal::NotArray => "the job is not an array".into(),
        Refusal::ShrinkingForbidden => {
            "this cluster lets no running job give up nodes (forbid_shrinking, or disable_job_shrink)".into()
        }
        Refusal::HeterogeneousStepsForbidden => {
            "this cluster forbids them (forbid_heterogeneous_steps, or disable_hetjob_steps); \
             run a step in each component, with --het-group"
                .into()
        }
        Refusal::RequeueDisabled => {
            "the job does not allow requeueing; `scontrol update JobId=ID Requeue=1` allows it".into()
        }
        Refusal::StepExceedsJob(excess) => format!("the step asks for {}", excess_of(*excess)),
        Refusal::BadConfig(faults) => {
            format!("the cluster file has faults, so nothing was changed\n{faults}")
        }
        Refusal::NodeFaulty { node, fault } => {
            format!("node {node} still has a fault, and returns by itself once that is mended: {fault}")
        }
        Refusal::StoreFailed(cause) => format!("the controller could not serve the request: {cause}"),
        Refusal::InDoubt(cause) => {
            format!("the request may have taken effect, so look before you repeat it: {cause}")
        }
        Refusal::NoLeader(cause) => format!("no controller leads: {cause}"),
        Refusal::NodeNotTrusted(node) => format!(
            "compute node {node} speaks only for users with a job on it, and for root only within that node; use a login host"
        ),
        Refusal::Malformed(cause) => format!("the controller could not read the request: {cause}"),
        _ => return None,
    })
}

fn excess_of(excess: StepExcess) -> &'static str {
    match excess {
        StepExcess::Cpus => "more CPUs than its job has",
        StepExcess::Memory => "more memory than its job has",
        StepExcess::Nodes => "more nodes than its job has",
        StepExcess::NodeList => "a node that its job does not have, or excludes one that it needs",
        StepExcess::Gres => "generic resources that its job does not have",
    }
}

/// The limit that a job breaks.
pub fn partition_limit_advice(limit: PartitionLimit) -> String {
    match limit {
        PartitionLimit::Time(TimeLimit::Minutes(minutes)) => {
            format!("the partition allows a job at most {}", counted(minutes, "minute"))
        }
        PartitionLimit::Time(TimeLimit::Unlimited) => "the partition does not allow this time limit".into(),
        PartitionLimit::MinNodes(nodes) => {
            format!("the partition requires a job to have at least {}", counted(nodes, "node"))
        }
        PartitionLimit::MaxNodes(nodes) => {
            format!("the partition allows a job at most {}", counted(nodes, "node"))
        }
    }
}

/// One line: what the job asked for, the most on offer and where, and any partition that would do.
pub fn misfit_advice(misfit: &Misfit) -> String {
    let partition = &misfit.partition;
    let too_much = |asked: String, largest: String, on: &Offer| {
        let on = whereabouts(on);
        format!(
            "the job needs {asked} on a node, and the largest on offer in partition {partition} is {largest}, {on}"
        )
    };
    let cause = match &misfit.shortfall {
        Shortfall::Memory { asked, largest, on } => {
            too_much(format!("{asked} of memory"), exactly(*largest), on)
        }
        Shortfall::TmpDisk { asked, largest, on } => {
            too_much(format!("{asked} of temporary disk"), exactly(*largest), on)
        }
        Shortfall::Cpus { asked, largest, on } => {
            too_much(counted(*asked, "CPU"), counted(*largest, "CPU"), on)
        }
        Shortfall::Gres { name, asked, largest: 0 } => {
            format!("the job needs {asked} of {name} on a node, and partition {partition} has none")
        }
        Shortfall::Gres { name, asked, largest } => format!(
            "the job needs {asked} of {name} on a node, and the largest on offer in partition {partition} is {largest}"
        ),
        Shortfall::Gpus { asked, room } => format!(
            "the job needs {}, and the nodes that it can use in partition {partition} have {room}",
            counted(*asked, "GPU")
        ),
        Shortfall::Reservation(name) => format!(
            "the job does not fit the nodes that reservation {name} has in partition {partition}; `scontrol show reservation {name}` lists them"
        ),
        Shortfall::Components => "each component of the job fits, but not all of them at once".into(),
        Shortfall::NoSuchNode => format!(
            "no node in partition {partition} has the features, sockets, cores and threads that the job asks for"
        ),
        Shortfall::RequiredNode(node) => {
            format!(
                "the job requires node {node}, which is not in partition {partition} or cannot hold its part"
            )
        }
        Shortfall::Nodes { asked, suitable } => {
            format!(
                "the job needs {}, and partition {partition} has {suitable} that it can use",
                counted(*asked, "node")
            )
        }
        Shortfall::Tasks { asked, room } => format!(
            "the job has {}, and the nodes that it can use in partition {partition} have room for {room}",
            counted(*asked, "task")
        ),
    };
    let others: Vec<_> = misfit.fits_in.iter().map(|name| name.as_str()).collect();
    if others.is_empty() {
        cause
    } else {
        format!("{cause}; it would fit in partition {}", others.join(" or "))
    }
}

/// In the unit that `--mem` and `--tmp` take by default, so that the figure can be typed as it stands.
fn exactly(amount: MiB) -> String {
    format!("{} MiB", amount.0)
}

fn whereabouts(offer: &Offer) -> String {
    match offer {
        Offer::Node(name) => format!("on node {name}"),
        Offer::Machine { name, measured: true } => {
            format!("on machine type {name} (measured when one booted)")
        }
        Offer::Machine { name, measured: false } => {
            format!("on machine type {name} (planned from the catalogue, less a margin, until one boots)")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_misfit_names_the_resource_the_largest_offer_and_a_way_out() {
        let machine = |measured| Offer::Machine { name: "big".into(), measured };
        for (shortfall, fits_in, expected) in [
            (
                Shortfall::Memory { asked: MiB(65_536), largest: MiB(31_744), on: machine(false) },
                vec!["fat".into(), "gpu".into()],
                "the job needs 64 GiB of memory on a node, and the largest on offer in partition p is 31744 MiB, \
                 on machine type big (planned from the catalogue, less a margin, until one boots); \
                 it would fit in partition fat or gpu",
            ),
            (
                Shortfall::Cpus { asked: 8, largest: 1, on: machine(true) },
                vec![],
                "the job needs 8 CPUs on a node, and the largest on offer in partition p is 1 CPU, \
                 on machine type big (measured when one booted)",
            ),
            (
                Shortfall::Gres { name: "gpu".into(), asked: 1, largest: 0 },
                vec![],
                "the job needs 1 of gpu on a node, and partition p has none",
            ),
        ] {
            assert_eq!(misfit_advice(&Misfit { partition: "p".into(), shortfall, fits_in }), expected);
        }
    }
}
