//! What `sdiag` reports. What Drover has no counterpart of is 0.

use drover_model::{Counters, Cycles, Series, Statistics, Timestamp};
use drover_slurm::sdiag::message_type;
use drover_wire::{ClientError, Reply, Request, users};

use super::wording::Hollow;
use crate::shape::{Fields, Number, Record};
use crate::{Call, Fault, Version};

#[derive(Default)]
pub struct Report(Figures);

#[derive(Default)]
struct Figures {
    at: Timestamp,
    recent: Counters,
    total: Counters,
    commands_in_hand: u64,
    pending: u64,
    running: u64,
    clock_micros: u64,
}

pub(crate) fn fetch(call: &mut Call) -> Result<Statistics, Fault> {
    match call.client.call(&Request::Statistics)? {
        Reply::Statistics(all) => Ok(*all),
        _ => Err(ClientError::unexpected().into()),
    }
}

pub fn read(call: &mut Call) -> Result<Report, Fault> {
    let Statistics { at, recent, total, commands_in_hand, pending, running, clock_micros } = fetch(call)?;
    Ok(Report(Figures { at, recent, total, commands_in_hand, pending, running, clock_micros }))
}

impl Record for Report {
    const NAME: &'static str = "openapi_diag_resp";

    fn fields(f: &mut Fields<Self>) {
        f.put("statistics", "Counted afresh at midnight by UTC, and by `sdiag --reset`", |it| &it.0);
    }
}

impl Record for Figures {
    const NAME: &'static str = "stats_msg";

    fn fields(f: &mut Fields<Self>) {
        f.unused("parts_packed", 1);
        f.time("req_time", "When this was read", |it| Some(it.at));
        f.time("req_time_start", "When counting began", |it| Some(it.recent.since));
        f.put("server_thread_count", "Commands in hand, with this one", |it| it.commands_in_hand + 1);
        f.put("gettimeofday_latency", "Microseconds for 1000 readings of the clock", |it| it.clock_micros);
        f.put("jobs_submitted", "Jobs and tasks that were submitted", |it| it.recent.jobs.submitted);
        f.put("jobs_started", "Those that started", |it| it.recent.jobs.started);
        f.put("jobs_completed", "Those that ran to an end", |it| it.recent.jobs.completed);
        f.put("jobs_canceled", "Those that were cancelled", |it| it.recent.jobs.cancelled);
        f.put("jobs_failed", "Those that a fault of the cluster's ended", |it| it.recent.jobs.failed);
        f.put("jobs_pending", "Those that wait now", |it| it.pending);
        f.put("jobs_running", "Those that run now", |it| it.running);
        f.time("job_states_ts", "When those two were counted", |it| Some(it.at));
        main_cycles(f);
        backfill_cycles(f);
        requests(f);
        for path in [
            "agent_queue_size",
            "agent_count",
            "agent_thread_count",
            "dbd_agent_queue_size",
            "schedule_exit/default_queue_depth",
            "schedule_exit/max_job_start",
            "schedule_exit/max_rpc_cnt",
            "schedule_exit/max_sched_time",
            "schedule_exit/licenses",
            "bf_exit/bf_max_job_start",
            "bf_exit/bf_max_job_test",
            "bf_exit/bf_max_time",
            "bf_exit/bf_node_space_size",
            "bf_exit/state_changed",
        ] {
            f.unused(path, 0);
        }
    }
}

fn main_cycles(f: &mut Fields<Figures>) {
    let is_later = f.version() >= Version::V41;
    f.put("schedule_cycle_per_minute", "Passes of the scheduler in a minute", |it| {
        it.recent.cycles.micros.count.checked_div(it.at.since(it.recent.since).as_secs() / 60).unwrap_or(0)
    });
    let mut put = |path, about, get: fn(&Cycles) -> u64| f.put(path, about, |it| get(&it.recent.cycles));
    put("schedule_cycle_total", "How many passes", |it| it.micros.count);
    put("schedule_cycle_last", "The microseconds of the last", |it| it.micros.last);
    put("schedule_cycle_max", "Of the longest", |it| it.micros.max);
    put("schedule_cycle_mean", "Their mean", |it| it.micros.mean());
    put("schedule_cycle_mean_depth", "The mean of the jobs that each tried", |it| it.tried.mean());
    put("schedule_queue_length", "The places in line after the last", |it| it.queued.last);
    put("schedule_exit/end_job_queue", "Passes that reached the end of the queue, which all do", |it| {
        it.micros.count
    });
    if is_later {
        put("schedule_cycle_sum", "The microseconds of all passes", |it| it.micros.sum);
        put("schedule_cycle_depth", "The jobs that they tried", |it| it.tried.sum);
    }
}

fn backfill_cycles(f: &mut Fields<Figures>) {
    let is_later = f.version() >= Version::V41;
    f.put("bf_backfilled_jobs", "Jobs that were backfilled since the controller started", |it| {
        it.total.jobs.backfilled
    });
    f.put("bf_last_backfilled_jobs", "Since counting began", |it| it.recent.jobs.backfilled);
    f.put("bf_backfilled_het_jobs", "Components of heterogeneous jobs among the former", |it| {
        it.total.jobs.backfilled_components
    });
    f.time("bf_when_last_cycle", "When a pass last planned ahead", |it| it.recent.backfill_cycles.last_at);
    f.unused("bf_active", false);
    let mut put =
        |path, about, get: fn(&Cycles) -> u64| f.put(path, about, |it| get(&it.recent.backfill_cycles));
    put("bf_cycle_counter", "Passes that planned ahead", |it| it.micros.count);
    put("bf_exit/end_job_queue", "Those that reached the end of the queue, which all do", |it| {
        it.micros.count
    });
    put("bf_cycle_last", "The microseconds of the last", |it| it.micros.last);
    put("bf_cycle_sum", "Of all", |it| it.micros.sum);
    put("bf_cycle_mean", "Their mean", |it| it.micros.mean());
    put("bf_last_depth", "Jobs that the last tried or planned", |it| it.tried.last + it.planned.last);
    put("bf_depth_sum", "The same for all", |it| it.tried.sum + it.planned.sum);
    put("bf_depth_mean", "Its mean", |it| (it.tried.sum + it.planned.sum) / it.micros.count.max(1));
    put("bf_last_depth_try", "Jobs that the last tried", |it| it.tried.last);
    put("bf_depth_try_sum", "The same for all", |it| it.tried.sum);
    put("bf_depth_mean_try", "Its mean", |it| it.tried.mean());
    put("bf_queue_len", "The places in line after the last", |it| it.queued.last);
    put("bf_queue_len_sum", "The same for all", |it| it.queued.sum);
    put("bf_queue_len_mean", "Its mean", |it| it.queued.mean());
    put("bf_table_size", "Jobs that the last promised a start", |it| it.planned.last);
    put("bf_table_size_mean", "Its mean", |it| it.planned.mean());
    if is_later {
        put("bf_table_size_sum", "Jobs that all passes promised a start", |it| it.planned.sum);
        put("bf_cycle_max", "The microseconds of the longest pass", |it| it.micros.max);
    }
}

fn requests(f: &mut Fields<Figures>) {
    f.put("rpcs_by_message_type", "Requests by their kind", |it| {
        Vec::from_iter(
            it.recent.requests.iter().map(|(kind, times)| OfKind(message_type(*kind), Times(*times))),
        )
    });
    f.put("rpcs_by_user", "Requests by who made them", |it| {
        let all = it.recent.requests_of_users.iter();
        Vec::from_iter(all.map(|(uid, times)| OfUser((users::user_name(*uid), uid.0), Times(*times))))
    });
    if f.version() >= Version::V41 {
        f.unused("pending_rpcs", Vec::<Hollow>::new());
        f.unused("pending_rpcs_by_hostlist", Vec::<Hollow>::new());
    }
}

struct Times(Series);

impl Record for Times {
    const NAME: &'static str = "stats_msg_rpc_times";

    fn fields(f: &mut Fields<Self>) {
        f.put("count", "How many requests", |it| it.0.count);
        f.put("total_time", "Their microseconds", |it| it.0.sum);
        match f.version() {
            Version::V40 => f.put("average_time", "The mean", |it| it.0.mean()),
            _ => f.put("average_time", "The mean", |it| Number::Set(it.0.mean())),
        }
    }
}

struct OfKind((&'static str, u32), Times);

impl Record for OfKind {
    const NAME: &'static str = "stats_msg_rpc_type";

    fn fields(f: &mut Fields<Self>) {
        f.put("message_type", "Slurm's name for the like of it", |it| it.0.0);
        f.put("type_id", "Its number; Drover's own are from 65001", |it| it.0.1);
        f.flatten(|it| &it.1);
        if f.version() >= Version::V41 {
            for path in ["queued", "dropped", "cycle_last", "cycle_max"] {
                f.unused(path, 0);
            }
        }
    }
}

struct OfUser((String, u32), Times);

impl Record for OfUser {
    const NAME: &'static str = "stats_msg_rpc_user";

    fn fields(f: &mut Fields<Self>) {
        f.put("user", "The user", |it| &it.0.0);
        f.put("user_id", "Their uid", |it| it.0.1);
        f.flatten(|it| &it.1);
    }
}
