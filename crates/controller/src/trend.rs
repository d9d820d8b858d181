//! Takes the readings that the dashboard's charts show.

use std::sync::Arc;
use std::time::Duration;

use drover_engine::Snapshot;
use drover_model::{JobState, Level, Levels, Private, Sample, Sight, Span, Trend};
use drover_slurm::display::Occupancy;
use drover_wire::{lock, now};
use tokio::time::{Instant, MissedTickBehavior, interval};

use crate::hub::{Hub, blocking};

const ENTRY: (&str, &str) = ("trend", "levels");
/// The charts lose this much at most when a controller crashes.
const SAVE_INTERVAL: Duration = Duration::from_secs(300);

pub async fn keep(hub: Arc<Hub>) {
    // To begin afresh after a passing fault would overwrite a month.
    while let Err(error) = load(hub.clone()).await {
        tracing::warn!(%error, "cannot read the charts' history");
        tokio::time::sleep(SAVE_INTERVAL).await;
    }
    // Until the agents are back after a restart, a reading would show every node as gone.
    if *lock(&hub.trend) != Trend::default() {
        tokio::time::sleep(Span::Hour.step()).await;
    }
    let (mut ticks, mut saved) = (interval(Span::Hour.step()), Instant::now());
    ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
    loop {
        ticks.tick().await;
        let (hub, is_due) = (hub.clone(), saved.elapsed() >= SAVE_INTERVAL);
        if is_due {
            saved = Instant::now();
        }
        blocking(move || {
            let levels = levels(&hub.snapshot());
            lock(&hub.trend).record(levels, now());
            if is_due {
                save(&hub);
            }
        })
        .await;
    }
}

async fn load(hub: Arc<Hub>) -> drover_store::Result<()> {
    blocking(move || {
        hub.open_store()?.entry(ENTRY.0, ENTRY.1).map(|it| *lock(&hub.trend) = it.unwrap_or_default())
    })
    .await
}

/// A store that hangs must not keep the controller from stopping.
pub async fn save_at_the_end(hub: &Arc<Hub>) {
    let hub = hub.clone();
    let _ = tokio::time::timeout(Duration::from_secs(1), blocking(move || save(&hub))).await;
}

fn save(hub: &Hub) {
    // It is empty until what was stored has been read.
    let trend = Some(lock(&hub.trend).clone()).filter(|trend| *trend != Trend::default());
    if let Some(Err(error)) = trend.map(|trend| hub.open_store()?.put_entry(ENTRY.0, ENTRY.1, Some(&trend))) {
        tracing::warn!(%error, "cannot store the charts' history");
    }
}

fn levels(snapshot: &Snapshot) -> Levels {
    let (counts, level) = (snapshot.job_counts(&Sight::default()), |count: u64| Level::from(count as f32));
    let is_waiting =
        |state| matches!(state, JobState::Pending | JobState::SpecialExit | JobState::ReservationHold);
    let tasks = |waiting| level(counts.iter().filter(|it| is_waiting(it.0) == waiting).map(|it| it.1).sum());
    let Occupancy { cpus, gpus, .. } = Occupancy::of(&snapshot.nodes());
    Levels {
        pending: tasks(true),
        running: tasks(false),
        cpus_used: level(cpus.used),
        cpus: level(cpus.up),
        gpus_used: level(gpus.used),
        gpus: level(gpus.up),
        hourly: (snapshot.fleet(now()).hourly.known.dollars() as f32).into(),
    }
}

/// What is private reads as zero.
pub fn report(hub: &Hub, sight: &Sight, span: Span) -> Vec<Sample> {
    let mut samples = lock(&hub.trend).over(span);
    for Sample { levels, .. } in &mut samples {
        if sight.hides(Private::Jobs) {
            (levels.pending, levels.running) = Default::default();
        }
        if sight.hides(Private::Nodes) {
            (levels.cpus_used, levels.cpus, levels.gpus_used, levels.gpus) = Default::default();
        }
    }
    samples
}
