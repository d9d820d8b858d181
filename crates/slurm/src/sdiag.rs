//! `sdiag`'s command line and its report.

use std::cmp::Reverse;
use std::ffi::OsString;

use drover_model::{Cycles, RequestKind, Series, Statistics, Timestamp, Uid};

use crate::display::Clock;
use crate::getopt::Support::Works;
use crate::getopt::Takes::{Nothing, OptionalValue, Value};
use crate::getopt::{self, Flag, Operands};
use crate::structured::{Structured, Syntax};
use crate::{Failure, version};

const USAGE: &str = "Usage: sdiag [OPTION...]\n";

#[derive(Debug, Default)]
pub struct Sdiag {
    pub reset: bool,
    pub cluster: Option<String>,
    /// Text to print in place of asking.
    pub answer: Option<String>,
    pub structured: Option<Structured>,
    order: Order,
}

#[derive(Clone, Copy, Debug, Default)]
enum Order {
    #[default]
    Count,
    Id,
    TotalTime,
    MeanTime,
}

pub type Action = fn(&mut Sdiag, String);

#[rustfmt::skip]
pub static OPTIONS: &[Flag<Action>] = &[
    Flag::new("all", Some('a'), Nothing, Works(|o, _| o.reset = false, "print the figures; the default")),
    Flag::new("cluster", Some('M'), Value("NAME"), Works(|o, v| o.cluster = Some(v), "fail unless this is the cluster's name")),
    Flag::new("clusters", None, Value("NAME"), Works(|o, v| o.cluster = Some(v), "the same as --cluster")),
    Flag::new("help", Some('h'), Nothing, Works(|o, _| o.answer = Some(help()), "print this help")),
    Flag::new("json", None, OptionalValue("PARSER"), Works(|o, v| o.structured = Some(Structured::new(Syntax::Json, Some(&v))), "print JSON; --json=list names the versions")),
    Flag::new("reset", Some('r'), Nothing, Works(|o, _| o.reset = true, "begin counting afresh; for administrators")),
    Flag::new("sort-by-id", Some('i'), Nothing, Works(|o, _| o.order = Order::Id, "list requests by the number of their type or user")),
    Flag::new("sort-by-time", Some('t'), Nothing, Works(|o, _| o.order = Order::TotalTime, "list requests by their total time")),
    Flag::new("sort-by-time2", Some('T'), Nothing, Works(|o, _| o.order = Order::MeanTime, "list requests by their mean time")),
    Flag::new("usage", None, Nothing, Works(|o, _| o.answer = Some(USAGE.into()), "print a one-line summary")),
    Flag::new("version", Some('V'), Nothing, Works(|o, _| o.answer = Some(version()), "print the version of Slurm that Drover follows")),
    Flag::new("yaml", None, OptionalValue("PARSER"), Works(|o, v| o.structured = Some(Structured::new(Syntax::Yaml, Some(&v))), "the same in YAML")),
];

pub static VARIABLES: &[(&str, &str)] = &[("SLURM_CLUSTERS", "cluster")];

fn help() -> String {
    format!("{USAGE}Show what the controller and its scheduler have been doing.\n\n{}", getopt::help(OPTIONS))
}

pub fn parse(arguments: &[OsString], variable: &dyn Fn(&str) -> Option<String>) -> Result<Sdiag, Failure> {
    let line =
        getopt::scan(OPTIONS, arguments, Operands::Anywhere).map_err(|error| error.failure("sdiag", 1))?;
    let mut sdiag =
        Sdiag { cluster: variable(VARIABLES[0].0).filter(|name| !name.is_empty()), ..Sdiag::default() };
    for (flag, value) in line.options {
        if let Works(action, _) = flag.support {
            action(&mut sdiag, value.unwrap_or_default());
        }
    }
    Ok(sdiag)
}

/// Slurm's name and number for the message that does the same. Drover's own are from 65001.
pub fn message_type(kind: RequestKind) -> (&'static str, u32) {
    match kind {
        RequestKind::Register => ("MESSAGE_NODE_REGISTRATION_STATUS", 1002),
        RequestKind::Configure => ("REQUEST_RECONFIGURE", 1003),
        RequestKind::Ping => ("REQUEST_PING", 1008),
        RequestKind::Queue => ("REQUEST_JOB_INFO", 2003),
        RequestKind::Nodes => ("REQUEST_NODE_INFO", 2007),
        RequestKind::Cluster => ("REQUEST_PARTITION_INFO", 2009),
        RequestKind::SetTrigger => ("REQUEST_TRIGGER_SET", 2017),
        RequestKind::Triggers => ("REQUEST_TRIGGER_GET", 2018),
        RequestKind::ClearTriggers => ("REQUEST_TRIGGER_CLEAR", 2019),
        RequestKind::Shares => ("REQUEST_SHARE_INFO", 2022),
        RequestKind::Factors => ("REQUEST_PRIORITY_FACTORS", 2026),
        RequestKind::Statistics => ("REQUEST_STATS_INFO", 2035),
        RequestKind::Script => ("REQUEST_BATCH_SCRIPT", 2051),
        RequestKind::Crontab => ("REQUEST_CRONTAB", 2200),
        RequestKind::SetCrontab => ("REQUEST_UPDATE_CRONTAB", 2202),
        RequestKind::UpdateJob => ("REQUEST_UPDATE_JOB", 3001),
        RequestKind::UpdateNode => ("REQUEST_UPDATE_NODE", 3002),
        RequestKind::Allocate => ("REQUEST_RESOURCE_ALLOCATION", 4001),
        RequestKind::SubmitBatch => ("REQUEST_SUBMIT_BATCH_JOB", 4003),
        RequestKind::TestOnly => ("REQUEST_JOB_WILL_RUN", 4012),
        RequestKind::StartStep => ("REQUEST_JOB_STEP_CREATE", 5001),
        RequestKind::Suspend => ("REQUEST_SUSPEND", 5014),
        RequestKind::Complete => ("REQUEST_COMPLETE_JOB_ALLOCATION", 5017),
        RequestKind::Requeue => ("REQUEST_JOB_REQUEUE", 5023),
        RequestKind::Signal => ("REQUEST_KILL_JOB", 5032),
        RequestKind::History => ("DROVER_HISTORY", 65001),
        RequestKind::Wait => ("DROVER_WAIT", 65002),
        RequestKind::Accounts => ("DROVER_ACCOUNTS", 65010),
        RequestKind::ChangeAccounts => ("DROVER_CHANGE_ACCOUNTS", 65011),
        RequestKind::Other => ("DROVER_OTHER", 65003),
    }
}

impl Sdiag {
    /// What Drover has no counterpart of, such as a queue for slurmdbd, is 0.
    pub fn report(&self, all: &Statistics, clock: &Clock, user_name: &dyn Fn(Uid) -> String) -> String {
        let date =
            |at: Timestamp| format!("{} ({})", clock.strftime(at, "%a %b %d %H:%M:%S %Y"), at.seconds());
        let (Statistics { recent, total, pending, running, .. }, rule) = (all, "*".repeat(55));
        let (now, since, jobs) = (date(all.at), date(recent.since), recent.jobs);
        let minutes = all.at.since(recent.since).as_secs() / 60;
        let by_type = recent.requests.iter().map(|(kind, times)| (message_type(*kind), times));
        let by_type = by_type.map(|((name, id), times)| (format!("{name:<40}({id:>5})"), id, times));
        let by_user = recent.requests_of_users.iter();
        let by_user =
            by_user.map(|(uid, times)| (format!("{:<16}({:>8})", user_name(*uid), uid.0), uid.0, times));
        let blocks = [
            format!(
                "{rule}\nsdiag output at {now}\nData since      {since}\n{rule}\nServer thread count:  {}\n\
                 RPC queue enabled:    0\nAgent queue size:     0\nAgent count:          0\n\
                 Agent thread count:   0\nDBD Agent queue size: 0\n",
                all.commands_in_hand + 1
            ),
            format!(
                "Jobs submitted: {}\nJobs started:   {}\nJobs completed: {}\nJobs canceled:  {}\nJobs failed:    {}\n",
                jobs.submitted, jobs.started, jobs.completed, jobs.cancelled, jobs.failed
            ),
            format!("Job states ts:  {now}\nJobs pending:   {pending}\nJobs running:   {running}\n"),
            main_cycles(&recent.cycles, minutes),
            format!(
                "Backfilling stats\n\tTotal backfilled jobs (since last slurm start): {}\n\
                 \tTotal backfilled jobs (since last stats cycle start): {}\n\
                 \tTotal backfilled heterogeneous job components: {}\n{}",
                total.jobs.backfilled,
                jobs.backfilled,
                total.jobs.backfilled_components,
                backfill_cycles(&recent.backfill_cycles, date)
            ),
            format!("Latency for 1000 calls to gettimeofday(): {} microseconds\n", all.clock_micros),
            format!("Remote Procedure Call statistics by message type\n{}", self.requests(by_type.collect())),
            format!("Remote Procedure Call statistics by user\n{}", self.requests(by_user.collect())),
            "Pending RPC statistics\n\tNo pending RPCs\n".into(),
        ];
        blocks.join("\n")
    }

    fn requests(&self, mut rows: Vec<(String, u32, &Series)>) -> String {
        rows.sort_by_key(|(_, id, times)| {
            let weight = match self.order {
                Order::Count => times.count,
                Order::Id => 0,
                Order::TotalTime => times.sum,
                Order::MeanTime => times.mean(),
            };
            (Reverse(weight), *id)
        });
        let row = |(name, _, times): &(String, u32, &Series)| {
            format!(
                "\t{name} count:{:<6} ave_time:{:<6} total_time:{}\n",
                times.count,
                times.mean(),
                times.sum
            )
        };
        rows.iter().map(row).collect()
    }
}

/// A line that needs something to divide by.
fn ratio(label: &str, sum: u64, count: u64) -> String {
    sum.checked_div(count).map(|mean| format!("\t{label}{mean}\n")).unwrap_or_default()
}

fn main_cycles(Cycles { micros, tried, queued, .. }: &Cycles, minutes: u64) -> String {
    let Series { count, sum, last, max } = *micros;
    let means = ratio("Mean cycle:   ", sum, count)
        + &ratio("Mean depth cycle:  ", tried.sum, count)
        + &ratio("Cycles per minute: ", count, minutes);
    format!(
        "Main schedule statistics (microseconds):\n\tLast cycle:   {last}\n\tMax cycle:    {max}\n\
         \tTotal cycles: {count}\n{means}\tLast queue length: {}\n\n\
         Main scheduler exit:\n\tEnd of job queue:{count:>2}\n\tHit default_queue_depth: 0\n\
         \tHit sched_max_job_start: 0\n\tBlocked on licenses: 0\n\tHit max_rpc_cnt: 0\n\
         \tTimeout (max_sched_time): 0\n",
        queued.last
    )
}

fn backfill_cycles(cycles: &Cycles, date: impl Fn(Timestamp) -> String) -> String {
    let Cycles { micros: Series { count, sum, last, max }, tried, planned, queued, last_at } = *cycles;
    let lines = [
        format!("\tTotal cycles: {count}\n\tLast cycle when: {}\n", last_at.map_or("N/A".into(), date)),
        format!("\tLast cycle: {last}\n\tMax cycle:  {max}\n"),
        ratio("Mean cycle: ", sum, count),
        format!("\tLast depth cycle: {}\n", tried.last + planned.last),
        format!("\tLast depth cycle (try sched): {}\n", tried.last),
        ratio("Depth Mean: ", tried.sum + planned.sum, count),
        ratio("Depth Mean (try depth): ", tried.sum, count),
        format!("\tLast queue length: {}\n", queued.last),
        ratio("Queue length mean: ", queued.sum, count),
        format!("\tLast table size: {}\n", planned.last),
        ratio("Mean table size: ", planned.sum, count),
        format!(
            "\nBackfill exit\n\tEnd of job queue:{count:>2}\n\tHit bf_max_job_start: 0\n\tHit bf_max_job_test: 0\n\
             \tSystem state changed: 0\n\tHit table size limit (bf_node_space_size): 0\n\tTimeout (bf_max_time): 0\n"
        ),
    ];
    lines.concat()
}

#[cfg(test)]
mod tests {
    use jiff::tz::TimeZone;

    use super::*;

    #[test]
    fn requests_are_laid_out_as_slurm_does_in_each_order() {
        let mut all = Statistics::default();
        for (kind, count, sum) in
            [(RequestKind::Ping, 1, 112), (RequestKind::Queue, 17, 2537), (RequestKind::Nodes, 2, 420)]
        {
            all.recent.requests.insert(kind, Series { count, sum, ..Series::default() });
        }
        all.recent.requests_of_users.insert(Uid(65534), Series { count: 6, sum: 436, ..Series::default() });
        let report = |flag: &str| {
            let clock = Clock::new(Timestamp(0), TimeZone::UTC, None);
            parse(&[flag.into()], &|_| None).unwrap().report(&all, &clock, &|_| "nobody".into())
        };
        for line in [
            "sdiag output at Thu Jan 01 00:00:00 1970 (0)",
            "\tREQUEST_JOB_INFO                        ( 2003) count:17     ave_time:149    total_time:2537",
            "\tnobody          (   65534) count:6      ave_time:72     total_time:436",
            "\tLast cycle when: N/A",
        ] {
            assert!(report("-a").lines().any(|found| found == line), "{line}");
        }
        let order = |flag| {
            String::from_iter(
                report(flag).lines().filter_map(|line| line.strip_prefix("\tREQUEST_")?.get(..1)),
            )
        };
        assert_eq!(["-a", "-i", "-t", "-T"].map(order), ["JNP", "PJN", "JNP", "NJP"]);
    }
}
