//! Sentences about the cloud that `drover status` and `drover why` share.

use std::time::Duration;

use drover_model::{
    BootFailure, BudgetView, CloudCall, ErrorKind, Instance, Payer, PoolName, Setback, Timestamp, Trouble,
};
use drover_slurm::display::{self, Clock, plain};

/// To two or three figures: `0.4 s`, `45 s`, `3 min 20 s`, `2 h 5 min`.
pub fn span(span: Duration) -> String {
    let (large, small) = match span.as_secs() {
        0..10 => return format!("{:.1} s", span.as_secs_f64()),
        seconds @ 10..60 => return format!("{seconds} s"),
        seconds @ 60..3600 => ((seconds / 60, "min"), (seconds % 60, "s")),
        seconds => ((seconds / 3600, "h"), (seconds / 60 % 60, "min")),
    };
    let parts = [large, small].into_iter().filter(|(count, _)| *count > 0);
    Vec::from_iter(parts.map(|(count, unit)| format!("{count} {unit}"))).join(" ")
}

/// Another's words, on one line and with a full stop.
pub fn quoted(text: impl ToString) -> String {
    format!("{}.", plain(text).trim_end_matches('.'))
}

/// `instance i-0abc (spot c7i.large in us-east-1a)`.
pub fn instance(instance: &Instance) -> String {
    let id = instance.id.as_ref().map_or("an instance".into(), |id| format!("instance {}", plain(id)));
    let zone = instance.zone.as_ref().map(|zone| format!(" in {}", plain(zone))).unwrap_or_default();
    format!("{id} ({} {}{zone})", instance.market, instance.machine)
}

pub fn next_try(at: Timestamp, clock: &Clock) -> String {
    match at > clock.now {
        true => format!("The next try is at {}, in {}.", clock.timestamp(at), span(at.since(clock.now))),
        false => "It is tried again as soon as it is needed.".into(),
    }
}

fn in_a_row(tries: u32) -> String {
    if tries > 1 { format!(" ({tries} times in a row)") } else { String::new() }
}

/// What was tried, and on two further lines what the cloud said and what comes next.
pub fn setback(Setback { supply, count, error, at, retry_at, tries }: &Setback, clock: &Clock) -> String {
    let what = match error.kind {
        ErrorKind::NoCapacity => "had no capacity for",
        ErrorKind::Quota | ErrorKind::ZoneQuota => "had no quota left for",
        ErrorKind::Rejected | ErrorKind::Throttled | ErrorKind::Unknown => "refused",
    };
    format!(
        "Pool {}: the cloud {what} {count} {} at {}{}.\n  {}\n  {}",
        supply.pool,
        plain(supply),
        clock.timestamp(*at),
        in_a_row(*tries),
        quoted(error),
        next_try(*retry_at, clock)
    )
}

pub fn boot_failure(pool: &PoolName, failure: &BootFailure, clock: &Clock) -> String {
    let BootFailure { key, cause, at, retry_at, tries } = failure;
    format!(
        "Pool {pool}{}: {} failed to boot at {}{}.\n  {}\n  {} An administrator can run `drover console {}`.",
        if *retry_at > clock.now { " is paused" } else { "" },
        key.node,
        clock.timestamp(*at),
        in_a_row(*tries),
        quoted(cause),
        next_try(*retry_at, clock),
        key.node
    )
}

pub fn trouble(Trouble { call, error, since }: &Trouble, clock: &Clock) -> String {
    let calls = match call {
        CloudCall::Launch => "launch instances",
        CloudCall::List => "list instances",
        CloudCall::Terminate => "end instances",
        CloudCall::RemoveGroup => "remove placement groups",
    };
    let how = if error.kind == ErrorKind::Throttled { "throttled" } else { "failing" };
    let since = clock.timestamp(*since);
    format!("Calls to {calls} have been {how} since {since}, and are being repeated.\n  {}", quoted(error))
}

pub fn payer(payer: &Payer) -> String {
    match payer {
        Payer::Cluster => "the cluster".into(),
        Payer::User(name) => format!("user {name}"),
        Payer::Account(name) => format!("account {name}"),
    }
}

/// `$12.50 of $100.00`.
pub fn budget_use(budget: &BudgetView) -> String {
    format!("{} of {}", budget.spent, display::price(budget.limit))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_are_short() {
        let spans = [400, 45_900, 200_000, 120_000, 7_530_000].map(Duration::from_millis).map(span);
        assert_eq!(spans, ["0.4 s", "45 s", "3 min 20 s", "2 min", "2 h 5 min"]);
    }
}
