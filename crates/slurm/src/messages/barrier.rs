//! What policy has against a job: in Slurm's words, and in plain ones with the numbers.

use drover_model::{Barrier, Breach, Gate, Holder, Limit, Measure, MiB, Scope, Tres};

use crate::display::comma_list;

pub(super) fn words(barrier: &Barrier) -> &'static str {
    match barrier {
        Barrier::NoAssociation { .. } | Barrier::AccountBarred { .. } => {
            "Invalid account or account/partition combination specified"
        }
        Barrier::QosNotGranted { .. }
        | Barrier::QosOfPartition { .. }
        | Barrier::NeedsReservation(_)
        | Barrier::QosBarred { .. } => "Invalid qos specification",
        Barrier::WckeyNotGranted { .. } => "Invalid wckey specification",
        Barrier::GroupBarred { .. } => "User's group not permitted to use this partition",
        Barrier::HostBarred { .. } => "Access/permission denied",
        Barrier::UsageThreshold { .. } => "Requested account has breached requested QOS usage threshold",
        Barrier::Limit(_) => {
            "Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)"
        }
    }
}

fn or_none(names: &[impl AsRef<str>]) -> String {
    if names.is_empty() { "none".into() } else { comma_list(names) }
}

fn rule(gate: &Gate<impl AsRef<str>>) -> String {
    match gate.allowed.as_slice() {
        [] => format!("it denies {}", comma_list(&gate.denied)),
        allowed => format!("it allows only {}", comma_list(allowed)),
    }
}

/// A clause that gives the cause.
pub fn barrier_advice(barrier: &Barrier) -> String {
    match barrier {
        Barrier::NoAssociation { user, account: None, .. } => format!("user {user} has no default account"),
        Barrier::NoAssociation { user, account: Some(account), partition } => {
            format!("user {user} has no association with account {account} for partition {partition}")
        }
        Barrier::QosNotGranted { qos, granted } => {
            format!("the association may not use QOS {qos}; it may use {}", or_none(granted))
        }
        Barrier::QosOfPartition { qos, partition } => {
            format!("QOS {qos} is relative to partition {partition}, so no job may name it")
        }
        Barrier::NeedsReservation(qos) => format!("QOS {qos} is only for jobs in a reservation"),
        Barrier::WckeyNotGranted { wckey: Some(wckey), granted } => {
            format!("the user may not use WCKey {wckey}; they may use {}", or_none(granted))
        }
        Barrier::WckeyNotGranted { wckey: None, granted } => {
            format!("the user has no default WCKey; they may use {}", or_none(granted))
        }
        Barrier::AccountBarred { partition, account, gate } => {
            format!("partition {partition} does not admit account {account}: {}", rule(gate))
        }
        Barrier::QosBarred { partition, qos, gate } => {
            format!("partition {partition} does not admit QOS {qos}: {}", rule(gate))
        }
        Barrier::GroupBarred { partition, allowed, .. } => {
            format!("partition {partition} admits only members of the groups {}", comma_list(allowed))
        }
        Barrier::HostBarred { partition, host } => {
            format!("partition {partition} takes no jobs from host {host} (AllocNodes)")
        }
        Barrier::UsageThreshold { qos, threshold, factor } => format!(
            "QOS {qos} calls for a fair-share factor of at least {threshold} (UsageThreshold), and the \
             association's is {factor:.4}"
        ),
        Barrier::Limit(breach) => breach_advice(breach),
    }
}

/// As `sacctmgr` calls it.
pub fn limit_key(limit: &Limit) -> String {
    let stem = match limit.measure {
        Measure::SubmittedJobs => "SubmitJobs",
        Measure::AccruingJobs => "JobsAccrue",
        Measure::RunningJobs => "Jobs",
        Measure::Wall => "Wall",
        Measure::TresMinutes(_) => "TRESMins",
        Measure::Tres(_) => "TRES",
        Measure::TresRunMinutes(_) => "TRESRunMins",
        Measure::TresPerNode(_) => "TRESPerNode",
        Measure::LeastTres(_) => return "MinTRESPerJob".into(),
    };
    match (&limit.holder, limit.scope) {
        (_, Scope::Group) => format!("Grp{stem}"),
        (Holder::QosUser(..), _) => format!("Max{stem}PerUser"),
        (Holder::QosAccount(..), _) => format!("Max{stem}PerAccount"),
        _ => format!("Max{stem}"),
    }
}

fn whose(limit: &Limit) -> String {
    match &limit.holder {
        Holder::Association(key) => {
            let user = key.user.as_ref().map(|user| format!("user {user} in ")).unwrap_or_default();
            let partition =
                key.partition.as_ref().map(|it| format!(" for partition {it}")).unwrap_or_default();
            format!("{user}account {}{partition}", key.account)
        }
        Holder::Qos(qos) => format!("QOS {qos}"),
        Holder::QosUser(qos, user) => format!("user {user} in QOS {qos}"),
        Holder::QosAccount(qos, account) => format!("account {account} in QOS {qos}"),
    }
}

fn amount(measure: &Measure, count: u64) -> String {
    match measure {
        Measure::SubmittedJobs | Measure::AccruingJobs | Measure::RunningJobs => count.to_string(),
        Measure::Wall => format!("{count} min"),
        Measure::TresMinutes(tres) | Measure::TresRunMinutes(tres) => format!("{count} {tres}-minutes"),
        _ if measure.tres() == Some(&Tres::Memory) => format!("mem={}", MiB(count)),
        Measure::Tres(tres) | Measure::TresPerNode(tres) | Measure::LeastTres(tres) => {
            format!("{tres}={count}")
        }
    }
}

/// Which limit, whose, its value and the usage.
pub fn breach_advice(Breach { limit, used, asked }: &Breach) -> String {
    let amount = |count: &u64| amount(&limit.measure, *count);
    let source = limit.inherited_from.as_ref().map(|it| format!(", from account {it}")).unwrap_or_default();
    let rule = format!("{} of {} is {}{source}", limit_key(limit), whose(limit), amount(&limit.value));
    match (&limit.measure, limit.scope) {
        _ if *asked == 0 && *used > 0 => format!("{rule}, and usage has reached {}", amount(used)),
        (Measure::RunningJobs, _) => format!("{rule}, with {used} running"),
        (Measure::SubmittedJobs | Measure::AccruingJobs, _) => {
            format!("{rule}, with {used} in the queue and {asked} more asked for")
        }
        (_, Scope::Job) => format!("{rule}, and the job comes to {}", amount(asked)),
        _ => format!("{rule}; usage is {}, and the job would add {}", amount(used), amount(asked)),
    }
}

/// What would let a waiting job start. `update` gives the command that makes a change to it.
pub fn barrier_remedy(barrier: &Barrier, update: impl Fn(&str) -> String) -> String {
    let raise = "An administrator can change the limit with `sacctmgr modify`.";
    match barrier {
        Barrier::Limit(Breach { limit, asked, .. }) if limit.scope == Scope::Job || *asked > limit.value => {
            format!(
                "It will never start as it is: {} can change what it asks for, or its QOS. {raise}",
                update("...")
            )
        }
        Barrier::Limit(Breach {
            limit: Limit { measure: Measure::Wall | Measure::TresMinutes(_), .. },
            ..
        }) => {
            format!("It can start once that usage has decayed or been reset. {raise}")
        }
        Barrier::Limit(_) => format!("It can start when some of the jobs that count there end. {raise}"),
        Barrier::UsageThreshold { .. } => {
            "It can start once the usage has decayed; `sshare` shows the factor.".into()
        }
        _ => format!("{} can change its Account, QOS or Partition.", update("...")),
    }
}
