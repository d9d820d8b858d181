//! What Slurm tells of its accounting daemon. Here that is the controller.

use std::time::Instant;

use drover_model::{Refusal, Series, Timestamp};
use drover_slurm::sdiag;
use drover_wire::{ClientError, Request, users};

use crate::shape::{Fields, Record};
use crate::{Call, Fault, Version};

#[derive(Default)]
pub struct Diagnosis(Statistics);

#[derive(Default)]
struct Statistics {
    since: Timestamp,
    kinds: Vec<OfKind>,
    users: Vec<OfUser>,
}

struct OfKind(&'static str, Durations);

struct OfUser(String, Durations);

struct Durations(Series);

/// For `sacctmgr show stats` too.
pub fn statistics(call: &mut Call) -> Result<Diagnosis, Fault> {
    let all = crate::slurm::views::statistics::fetch(call)?;
    let (kinds, users) = (all.total.requests.iter(), all.total.requests_of_users.iter());
    Ok(Diagnosis(Statistics {
        since: all.total.since,
        kinds: kinds.map(|(kind, times)| OfKind(sdiag::message_type(*kind).0, Durations(*times))).collect(),
        users: users.map(|(uid, times)| OfUser(users::user_name(*uid), Durations(*times))).collect(),
    }))
}

impl Record for Diagnosis {
    const NAME: &'static str = "openapi_slurmdbd_stats_resp";

    fn fields(f: &mut Fields<Self>) {
        f.put("statistics", "Since the controller started", |it| &it.0);
    }
}

impl Record for Statistics {
    const NAME: &'static str = "stats_rec";

    fn fields(f: &mut Fields<Self>) {
        f.put("time_start", "When the counting began", |it| it.since);
        let about = "Not used: reports add usage up when they are asked for";
        match f.version() {
            Version::V40 => f.put("rollups", about, |_| Vec::<Rollups>::new()),
            _ => f.put("rollups", about, |_| Rollups),
        }
        f.put("RPCs", "Requests by kind", |it| &it.kinds[..]);
        f.put("users", "Requests by user", |it| &it.users[..]);
    }
}

struct Rollups;

#[rustfmt::skip]
const ROLLUP_PATHS: [&str; 15] = [
    "hourly/count", "hourly/last_run", "hourly/duration/last", "hourly/duration/max", "hourly/duration/time",
    "daily/count", "daily/last_run", "daily/duration/last", "daily/duration/max", "daily/duration/time",
    "monthly/count", "monthly/last_run", "monthly/duration/last", "monthly/duration/max", "monthly/duration/time",
];

impl Record for Rollups {
    const NAME: &'static str = "rollup_stats";

    fn fields(f: &mut Fields<Self>) {
        ROLLUP_PATHS.into_iter().for_each(|path| f.unused(path, 0_u64));
        f.misnamed(&ROLLUP_PATHS);
    }
}

impl Record for OfKind {
    const NAME: &'static str = "stats_rpc";

    fn fields(f: &mut Fields<Self>) {
        f.put("rpc", "The kind, as sdiag names it", |it| it.0);
        f.flatten(|it| &it.1);
    }
}

impl Record for OfUser {
    const NAME: &'static str = "stats_user";

    fn fields(f: &mut Fields<Self>) {
        f.put("user", "Who asked", |it| &it.0);
        f.flatten(|it| &it.1);
    }
}

impl Record for Durations {
    const NAME: &'static str = "stats_durations";

    fn fields(f: &mut Fields<Self>) {
        f.put("count", "How many were answered", |it| it.0.count);
        f.put("time/average", "Microseconds for each", |it| it.0.mean());
        f.put("time/total", "And for all", |it| it.0.sum);
    }
}

#[derive(Default)]
pub struct Pings(Vec<Ping>);

struct Ping {
    host: String,
    is_ready: bool,
    micros: u64,
}

pub fn ping(call: &mut Call) -> Result<Pings, Fault> {
    let host = call.cluster()?.controller_host.clone();
    let asked = Instant::now();
    let is_ready = match call.client.call(&Request::Readiness) {
        Ok(_) => true,
        Err(ClientError::Refused(Refusal::StoreFailed(_) | Refusal::InDoubt(_))) => false,
        Err(error) => return Err(error.into()),
    };
    Ok(Pings(vec![Ping {
        host,
        is_ready,
        micros: asked.elapsed().as_micros().try_into().unwrap_or(u64::MAX),
    }]))
}

impl Record for Pings {
    const NAME: &'static str = "openapi_slurmdbd_ping_resp";

    fn fields(f: &mut Fields<Self>) {
        f.put("pings", "One, for the controller that leads", |it| &it.0[..]);
    }
}

impl Record for Ping {
    const NAME: &'static str = "slurmdbd_ping";

    fn fields(f: &mut Fields<Self>) {
        f.put("hostname", "The controller's host", |it| &it.host);
        f.put("responding", "Whether it can write its store", |it| it.is_ready);
        f.put("latency", "Microseconds that it took to say so", |it| it.micros);
        f.put("primary", "Always, since only the leader answers", |_| true);
    }
}
