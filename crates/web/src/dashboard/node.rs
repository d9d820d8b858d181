//! One node.

use std::time::Duration;

use drover_api::Fault;
use drover_model::accounting::AdminLevel;
use drover_model::{
    Annal, AnnalKind, AnnalQuery, BootPhase, InstanceQuery, InstanceRecord, JobFilter, JobSearch, JobState,
    NodeAction, Outage, Period, Refusal, Timestamp,
};
use drover_slurm::display::{self, NodeState, Occupancy};
use drover_why::words;
use drover_wire::{ClientError, Reply, Request, users};
use serde_json::{Value, json};

use super::{Page, field, jobs, millis, unless_private};
use crate::exchange::refusal;

const MAX_JOBS: u32 = 100;
const MAX_EVENTS: usize = 50;
const EVENTS_OF_THE_LAST: Duration = Duration::from_hours(7 * 24);

fn instances(page: &mut Page, name: &str, latest: u32) -> Result<Vec<InstanceRecord>, Fault> {
    let query = InstanceQuery { nodes: vec![name.into()], latest: Some(latest), ..InstanceQuery::default() };
    Ok(unless_private(page.client.instances(query))?.unwrap_or_default())
}

pub fn describe(page: &mut Page, name: &str) -> Result<Value, Fault> {
    let view = page.client.nodes()?.into_iter().find(|view| view.node.name.as_str() == name);
    let view = view
        .ok_or_else(|| refusal(404, format_args!("There is no node {}.", drover_api::form::excerpt(name))))?;
    let (node, now) = (&view.node, page.clock.now);
    let states = {
        use JobState::*;
        Some(vec![Configuring, Running, Suspended, Stopped, Completing])
    };
    let filter = JobFilter { nodes: vec![node.name.clone()], states, ..JobFilter::default() };
    let tenants = match view.jobs.is_empty() {
        true => Vec::new(),
        false => page.client.search(JobSearch { filter, limit: MAX_JOBS, ..JobSearch::default() })?.0,
    };
    let live = node.pool.clone().zip(node.power.instance().cloned());
    let last = match live {
        Some((pool, instance)) => Some(InstanceRecord { pool, instance, ended: None }),
        None => instances(page, name, 1)?.pop(),
    };
    let (boot, instance, used) = (node.present_boot(), node.power.instance(), Occupancy::of([&view]));
    let is_admin = page.level()? == AdminLevel::Administrator;
    let actions = [("drain", node.drain.is_none()), ("resume", node.is_withheld())];
    let list = |words: Vec<&str>| Some(words.join(", ")).filter(|text| !text.is_empty());
    Ok(json!({
        "name": name,
        "condition": NodeState::of(&view).condition().name(),
        "pool": node.pool,
        "why": page.why(name).ok().filter(|_| drover_slurm::values::job_ref(name).is_none()),
        "cpus": { "used": view.used_cpus, "up": node.effective_cpus() },
        "gpus": { "used": used.gpus.used, "up": node.hardware.gpus() },
        "memory": { "used": view.used_memory.0 << 20, "up": node.hardware.memory.0.saturating_mul(1 << 20) },
        "facts": [
            ("Partitions", list(view.partitions.iter().map(|it| it.as_str()).collect())),
            ("Features", list(node.features.iter().map(String::as_str).collect())),
            ("Machine", instance.map(|it| format!("{} {}", it.market, it.machine))),
            ("Zone", instance.and_then(|it| Some(it.zone.as_ref()?.to_string()))),
            ("Instance", instance.and_then(|it| Some(it.id.as_ref()?.to_string()))),
            ("Price", instance.and_then(|it| Some(format!("{} an hour", display::price(it.price?))))),
            ("Address", node.shown_address().map(str::to_owned)),
            ("System", boot.and_then(|it| Some(it.operating_system.split(" #").next()?.to_owned()))),
            ("Load", view.load.map(|it| display::load_average(it.hundredths.into()))),
            ("Comment", list(vec![&node.remarks.comment])),
        ],
        "boot": last.map(|InstanceRecord { instance, ended, .. }| json!({
            "at": millis(instance.requested),
            "hasEnded": ended.is_some(),
            "isReady": instance.entered(BootPhase::Ready).is_some(),
            "failure": instance.failure,
            "phases": Vec::from_iter(
                instance.boot_times(ended.unwrap_or(now)).iter().map(|(phase, took)| (phase.to_string(), took.as_secs_f64())),
            ),
        })),
        "jobs": Vec::from_iter(tenants.iter().map(|view| jobs::row(view, &page.clock))),
        "isAdmin": is_admin,
        "actions": Vec::from_iter(actions.into_iter().filter(|(_, applies)| is_admin && *applies).map(|(verb, _)| verb)),
    }))
}

/// What comes from the store, and so is asked for less often.
pub fn history(page: &mut Page, name: &str) -> Result<Value, Fault> {
    let period = Period { since: page.clock.now - EVENTS_OF_THE_LAST, until: page.clock.now };
    let outages = unless_private(page.client.annals(AnnalQuery { kind: AnnalKind::Outage, period }))?;
    let mut events: Vec<(Timestamp, &str, String)> = Vec::new();
    for annal in outages.iter().flatten() {
        let Annal::Outage(Outage { period, node, state, reason, by, .. }) = annal else { continue };
        let what = [
            (state.is_down, "down", "Set down"),
            (state.is_drained, "drained", "Drained"),
            (state.is_rebooting, "starting", "Rebooting"),
        ];
        let Some((_, stage, what)) = what.into_iter().find(|it| it.0 && node.as_str() == name) else {
            continue;
        };
        let by = by.map(|uid| format!(" by {}", users::user_name(uid))).unwrap_or_default();
        events.push((
            period.since,
            stage,
            format!("{what}{by}{}{reason}", if reason.is_empty() { "" } else { ": " }),
        ));
        // Its end is no event if a further outage begins then.
        let goes_on = |next: &Annal| matches!(next, Annal::Outage(it) if it.node == *node && it.period.since == period.until && (it.state.is_down || it.state.is_drained));
        if period.until != Timestamp::MAX && !outages.iter().flatten().any(goes_on) {
            events.push((period.until, "idle", "Back in service".into()));
        }
    }
    for InstanceRecord { instance, ended, .. } in instances(page, name, MAX_EVENTS as u32)? {
        events.push((instance.requested, "starting", format!("Asked for {}", words::instance(&instance))));
        events.extend(instance.entered(BootPhase::Ready).map(|at| (at, "idle", "Ready".into())));
        events.extend(ended.map(|at| match (instance.failure, instance.is_reclaimed) {
            (_, true) => (at, "down", "The cloud took the instance back".into()),
            (Some(cause), _) => (at, "down", format!("The instance ended: {cause}")),
            (None, _) => (at, "off", "The instance was released".into()),
        }));
    }
    events.sort_by_key(|(at, ..)| *at);
    let events = events
        .iter()
        .rev()
        .take(MAX_EVENTS)
        .map(|(at, stage, text)| json!({ "at": millis(*at), "stage": stage, "text": text }));
    let console = match page.client.call(&Request::Console(name.into())) {
        Err(ClientError::Refused(Refusal::Declined(_))) => None,
        reply => console(reply?),
    };
    Ok(json!({ "events": outages.is_some().then(|| Vec::from_iter(events)), "console": console }))
}

pub fn live_console(page: &mut Page, name: &str) -> Result<Value, Fault> {
    Ok(json!({ "console": console(page.client.call(&Request::LiveConsole(name.into()))?) }))
}

fn console(reply: Reply) -> Option<Value> {
    let Reply::Console(Some((record, text))) = reply else { return None };
    Some(
        json!({ "of": words::instance(&record.instance), "at": millis(record.instance.requested), "text": text }),
    )
}

pub fn act(page: &mut Page, name: &str, verb: &str) -> Result<Value, Fault> {
    let action = match verb {
        "drain" => NodeAction::Drain(field(page.asked, "reason")?),
        "resume" => NodeAction::Resume,
        _ => return Err(refusal(404, "the dashboard has no such action")),
    };
    page.client.call(&Request::ActOnNodes { nodes: vec![name.into()], action })?;
    Ok(json!({}))
}
