//! Slurm's words and Drover's advice for what is refused about reservations, partitions and nodes.

use drover_model::{ReservationFault, SiteFault};

pub(super) fn reservation_words(fault: &ReservationFault) -> &'static str {
    use ReservationFault::*;
    match fault {
        Unknown(_) | BadName => "Requested reservation is invalid",
        Duplicate(_) => "Duplicate reservation name",
        Denied(_) => "Access denied to requested reservation",
        RequiredByPartition(_) => "Access/permission denied",
        RequiredByQos(_) => "Invalid qos specification",
        InUse(_) => "Requested reservation is in use",
        Overlaps(_) => "Requested reservation overlaps with another reservation",
        JobInTheWay(_) | TooFewFree(_) => "Requested nodes are busy",
        NoSuchFeatures => "Requested node configuration is not available",
        TooFewLicenses(_) => "Invalid license specification",
        NoResources | ReplacesNamedNodes => "Invalid node name specified",
        NobodyAdmitted => "Reservation request lacks users, groups or accounts",
        BadUser(_) => "Invalid user id",
        BadGroup(_) => "Invalid group id",
        BadAccount(_) => "Invalid account or account/partition combination specified",
        UsersAndGroups => {
            "Reservation can't have both users and groups specified, they are mutually exclusive"
        }
        BadTime => "Invalid time specified",
        AlreadyBegun => "Reservation already started",
        DoesNotRepeat => "Reservation given is not skipable, try deleting instead",
        SeveralRepeats | RepeatingFloat | ReplacesStaticNodes | WholeNodesOnly => {
            "Requested operation not supported on this system"
        }
        Declared(_, cause) => super::words(cause),
    }
}

pub(super) fn reservation_advice(fault: &ReservationFault) -> Option<String> {
    use ReservationFault::*;
    const LISTS: &str = "a list either admits or denies, and only a name that is on it can be taken off";
    Some(match fault {
        Unknown(_) | Duplicate(_) | NobodyAdmitted | UsersAndGroups | DoesNotRepeat => return None,
        BadName => "a reservation's name is not empty, and has no comma".into(),
        Denied(name) => {
            format!("`scontrol show reservation {name}` says who may use it; nobody may use one that floats")
        }
        RequiredByPartition(name) => format!("partition {name} takes only jobs that have a --reservation"),
        RequiredByQos(name) => format!("QOS {name} takes only jobs that have a --reservation"),
        InUse(job) => format!("job {job} needs it; `squeue --reservation` lists all that do"),
        Overlaps(name) => format!("it would overlap {name}; Flags=OVERLAP allows that"),
        JobInTheWay(job) => {
            format!("job {job} may still be running when it begins; Flags=IGNORE_JOBS allows that")
        }
        TooFewFree(Some(partition)) => {
            format!(
                "partition {partition} has too little that is in service and free of jobs and reservations then"
            )
        }
        TooFewFree(None) => "those nodes have too few cores or generic resources".into(),
        NoSuchFeatures => "no node of the partition has those features".into(),
        TooFewLicenses(name) => {
            format!("the cluster has no licence {name}, or too few beside other reservations")
        }
        NoResources => "a reservation needs nodes or cores, or else licences and Flags=ANY_NODES".into(),
        BadUser(name) | BadGroup(name) => format!("{name}: {LISTS}; groups cannot be denied"),
        BadAccount(name) => format!("{name}: the account must exist; {LISTS}"),
        BadTime => "a reservation starts no more than 10 minutes ago, and ends after its start".into(),
        AlreadyBegun => "only its end can change now".into(),
        SeveralRepeats => "give only one of HOURLY, DAILY, WEEKDAY, WEEKEND and WEEKLY".into(),
        RepeatingFloat => "one that floats cannot repeat".into(),
        ReplacesNamedNodes => "REPLACE and REPLACE_DOWN go with NodeCnt, and not with Nodes".into(),
        ReplacesStaticNodes => "REPLACE and REPLACE_DOWN do not go with STATIC_ALLOC or MAINT".into(),
        WholeNodesOnly => "jobs here get whole nodes, so only whole nodes can be reserved".into(),
        Declared(name, cause) => {
            let cause = super::advice(cause).unwrap_or_else(|| super::words(cause).into());
            format!("the cluster file's reservation {name} cannot be made, so nothing was changed: {cause}")
        }
    })
}

pub(super) fn site_words(fault: &SiteFault) -> &'static str {
    use SiteFault::*;
    match fault {
        Outdated => "Resource temporarily unavailable",
        PartitionExists(_) => "Invalid partition name specified",
        PartitionHasJob(_) | PartitionHasReservation(_) => "Partition is in use",
        NodeExists(_) => "Node already exists in the node table",
        TooManyNodes { .. } => "Unable to add node, node table is full",
        NotDynamic(_) => "Invalid node state specified",
        NodeHasJob(_) | NodeHasReservation(_) => "Requested nodes are busy",
        FeatureNotAvailable(_) => "Active features not subset of available features",
        FixedGres(_) => "Invalid generic resource (gres) specification",
    }
}

pub(super) fn site_advice(fault: &SiteFault) -> String {
    use SiteFault::*;
    match fault {
        Outdated => "others keep changing the partition; try again".into(),
        PartitionExists(name) => format!("there is already a partition {name}"),
        PartitionHasJob(job) | NodeHasJob(job) => format!("job {job} is using it"),
        PartitionHasReservation(name) | NodeHasReservation(name) => format!("reservation {name} is using it"),
        NodeExists(name) => format!("there is already a node {name}"),
        TooManyNodes { limit } => format!("the cluster has room for {limit} nodes; raise MaxNodeCount"),
        NotDynamic(name) => format!("the cluster file has {name}; remove it there"),
        FeatureNotAvailable(name) => format!("{name} would be active, and not available"),
        FixedGres(name) => {
            format!("the GPUs of {name} can only all be withdrawn, and a pool's nodes cannot be changed")
        }
    }
}
