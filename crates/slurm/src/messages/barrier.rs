//! What policy has against a job: in Slurm's words, and in plain ones with the numbers.

use drover_model::{Barrier, Breach, Gate, Holder, Limit, Measure, MiB, Rule, Scope, Tres};

use crate::display::comma_list;

pub(super) const OVER_LIMIT: &str =
    "Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)";

pub(super) fn words(barrier: &Barrier) -> &'static str {
    match barrier {
        Barrier::NoAssociation { .. }
        | Barrier::AccountBarred { .. }
        | Barrier::Cleared(Rule::Associations) => {
            "Invalid account or account/partition combination specified"
        }
        Barrier::QosNotGranted { .. }
        | Barrier::QosOfPartition { .. }
        | Barrier::Cleared(Rule::Qos)
        | Barrier::QosBarred { .. } => "Invalid qos specification",
        Barrier::WckeyNotGranted { .. } | Barrier::Cleared(_) => "Invalid wckey specification",
        Barrier::RootBarred(_) => "Invalid user id",
        Barrier::GroupBarred { .. } => "User's group not permitted to use this partition",
        Barrier::HostBarred { .. } => "Access/permission denied",
        Barrier::UsageThreshold { .. } => "Requested partition configuration not available now",
        Barrier::Limit(_) => OVER_LIMIT,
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
        Barrier::Cleared(_) => "the cluster enforces it, so it can be changed but not cleared".into(),
        Barrier::RootBarred(partition) => {
            format!("partition {partition} runs no jobs for root (DisableRootJobs)")
        }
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
fn limit_key(limit: &Limit) -> String {
    let stem = match limit.measure {
        Measure::SubmittedJobs => "SubmitJobs",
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
        Measure::SubmittedJobs | Measure::RunningJobs => count.to_string(),
        Measure::Wall => format!("{count} min"),
        Measure::TresMinutes(tres) | Measure::TresRunMinutes(tres) => format!("{count} {tres}-minutes"),
        _ if measure.tres() == Some(&Tres::Memory) => format!("mem={}", MiB(count)),
        Measure::Tres(tres) | Measure::TresPerNode(tres) | Measure::LeastTres(tres) => {
            format!("{tres}={count}")
        }
    }
}

/// Which limit, whose, its value and the usage.
pub fn breach_advice(Breach { limit, used, asked, .. }: &Breach) -> String {
    let amount = |count: &u64| amount(&limit.measure, *count);
    let source =
        limit.inherited_from.as_ref().map(|it| format!(" (inherited from {it})")).unwrap_or_default();
    let rule = format!("{} of {} is {}{source}", limit_key(limit), whose(limit), amount(&limit.value));
    match (&limit.measure, limit.scope) {
        _ if *asked == 0 && *used > 0 => format!("{rule}, and usage has reached {}", amount(used)),
        (Measure::RunningJobs, _) => format!("{rule}, with {used} running"),
        (Measure::SubmittedJobs, _) => {
            format!("{rule}, with {used} in the queue and {asked} more asked for")
        }
        (_, Scope::Job) => format!("{rule}, and the job comes to {}", amount(asked)),
        _ => format!("{rule}; usage is {}, and the job would add {}", amount(used), amount(asked)),
    }
}

/// A sentence on the running jobs that count against the limit, if any does.
fn rivals(Breach { jobs, more_jobs, .. }: &Breach) -> String {
    let named = Vec::from_iter(jobs.iter().map(ToString::to_string)).join(", ");
    match (jobs.len(), more_jobs) {
        (0, 0) => String::new(),
        (0, 1) => "One running job counts against it. ".into(),
        (0, more) => format!("{more} running jobs count against it. "),
        (1, 0) => format!("Job {named} counts against it. "),
        (_, 0) => format!("Jobs {named} count against it. "),
        (_, more) => format!("Jobs {named} and {more} more count against it. "),
    }
}

/// What would let a waiting job start. `update` gives the command that makes a change to it.
pub fn barrier_remedy(barrier: &Barrier, update: impl Fn(&str) -> String) -> String {
    let breach = match barrier {
        Barrier::Limit(breach) => breach,
        Barrier::UsageThreshold { .. } => return "It can start once that usage has decayed.".into(),
        _ => return format!("{} can change its Account, QOS or Partition.", update("...")),
    };
    let Breach { limit, used, asked, .. } = breach;
    let is_budget = matches!(limit.measure, Measure::Wall | Measure::TresMinutes(_));
    let outlook = if limit.scope == Scope::Job || (*asked > limit.value && !(is_budget && *used > 0)) {
        format!("It will never start as it is: {} can change what it asks for, or its QOS.", update("..."))
    } else if is_budget {
        format!("{}It can start once that usage has decayed or been reset.", rivals(breach))
    } else if matches!(limit.measure, Measure::TresRunMinutes(_)) {
        format!(
            "{}It can start as their time runs down, or sooner with a shorter time limit.",
            rivals(breach)
        )
    } else {
        format!("{}It can start when enough of that has been given back.", rivals(breach))
    };
    format!("{outlook} An administrator can change the limit with `sacctmgr modify`.")
}

#[cfg(test)]
mod tests {
    use drover_model::JobId;
    use drover_model::accounting::AssociationKey;

    use super::*;

    #[test]
    fn a_wait_is_explained_with_the_limit_its_usage_and_the_jobs_that_hold_it() {
        let limit = Limit {
            holder: Holder::Association(AssociationKey::of_account("physics".into())),
            scope: Scope::Group,
            measure: Measure::Tres(Tres::Cpu),
            value: 64,
            inherited_from: None,
        };
        let breach = Breach { limit, used: 60, asked: 8, jobs: vec![JobId(4), JobId(9)], more_jobs: 3 };
        assert_eq!(
            breach_advice(&breach),
            "GrpTRES of account physics is cpu=64; usage is cpu=60, and the job would add cpu=8"
        );
        let remedy = |breach| barrier_remedy(&Barrier::Limit(breach), str::to_owned);
        assert!(remedy(breach.clone()).starts_with("Jobs 4, 9 and 3 more count against it. It can start"));
        assert!(remedy(Breach { asked: 65, ..breach }).starts_with("It will never start"));
    }
}
