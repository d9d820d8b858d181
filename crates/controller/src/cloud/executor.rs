//! Makes the calls that the engine orders, side by side, and tells it how each went. It chooses nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use drover_cloud::provider::{LaunchOrder, Launched, Provider, Result};
use drover_engine::{CloudOrder, Event};
use drover_model::{Batch, BatchId, CloudCall, CloudError, ErrorKind, Group, Handle, Setup};
use drover_wire::lock;
use futures_util::future::join_all;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::sync::{Notify, OwnedMutexGuard};
use tokio::time::{Instant, timeout};

use super::{provider, survey};
use crate::core::Input;
use crate::hub::{Hub, blocking};

/// How long an instance's end may be put off for its console's sake.
const CONSOLE_PATIENCE: Duration = Duration::from_secs(30);
const MAX_CONSOLE_BYTES: usize = 64 << 10;
/// Listings may go on showing an instance as running after the cloud has agreed to end it.
const LONGEST_RESPITE: Duration = Duration::from_secs(30);

/// What launches call each group that is known to exist.
type Made = Arc<tokio::sync::Mutex<Option<String>>>;

struct Executor {
    hub: Arc<Hub>,
    survey: Arc<Notify>,
    /// The engine repeats its orders, and a call that is under way is not made twice.
    launching: Mutex<BTreeSet<BatchId>>,
    /// With when another call may be made, once this one has been answered.
    ending: Mutex<BTreeMap<Handle, Option<Instant>>>,
    groups: Mutex<BTreeMap<Group, Made>>,
}

pub async fn execute(hub: Arc<Hub>, mut orders: UnboundedReceiver<CloudOrder>) {
    let (survey, (launching, ending, groups)) = (Arc::new(Notify::new()), Default::default());
    tokio::spawn(survey::keep_listing(hub.clone(), survey.clone()));
    let executor = Arc::new(Executor { hub, survey, launching, ending, groups });
    let mut round = Vec::new();
    while orders.recv_many(&mut round, usize::MAX).await > 0 {
        let (mut plain, mut failed) = (Vec::new(), Vec::new());
        lock(&executor.ending).retain(|_, again| again.is_none_or(|again| again > Instant::now()));
        for order in round.drain(..) {
            match order {
                CloudOrder::Launch(batch) if lock(&executor.launching).insert(batch.id) => {
                    tokio::spawn(executor.clone().launch(batch));
                }
                CloudOrder::Terminate { handle, read_console }
                    if !lock(&executor.ending).contains_key(&handle) =>
                {
                    lock(&executor.ending).insert(handle.clone(), None);
                    if read_console { &mut failed } else { &mut plain }.push(handle);
                }
                CloudOrder::RemoveGroup(group) => {
                    // If it is busy, the next inventory brings the order again.
                    if let Ok(made) = executor.group(&group).try_lock_owned() {
                        tokio::spawn(executor.clone().remove_group(group, made));
                    }
                }
                CloudOrder::Survey => executor.survey.notify_one(),
                CloudOrder::Launch(_) | CloudOrder::Terminate { .. } => {}
            }
        }
        for (handles, read_console) in
            [(plain, false), (failed, true)].into_iter().filter(|it| !it.0.is_empty())
        {
            tokio::spawn(executor.clone().terminate(handles, read_console));
        }
    }
}

impl Executor {
    fn tell(&self, event: Event) {
        self.hub.send(Input::Event(event));
    }

    /// A controller that may have been deposed changes nothing in the cloud.
    async fn provider(&self) -> Result<Arc<dyn Provider>> {
        self.hub.lead.until_sure().await;
        provider(&self.hub, self.hub.snapshot().config())
    }

    fn group(&self, group: &Group) -> Made {
        lock(&self.groups).entry(group.clone()).or_default().clone()
    }

    async fn launch(self: Arc<Self>, batch: Batch) {
        let (id, supply) = (batch.id, batch.supply.clone());
        let Launched { instances, error } = match self.prepare(batch).await {
            Ok((provider, order)) => provider.launch(&order).await,
            Err(error) => Err(error).into(),
        };
        if let Some(error) = &error {
            let (pool, machine) = (supply.pool.as_str(), supply.to_string());
            tracing::warn!(pool, machine, error = error.to_string(), "cannot launch an instance");
            self.hub.meter.metrics.refused(&supply.pool, error.kind);
            // It may be that someone has removed the group.
            if let Some(zone) = supply.zone.filter(|_| error.kind == ErrorKind::Rejected) {
                *self.group(&Group { pool: supply.pool, zone }).lock().await = None;
            }
        }
        lock(&self.launching).remove(&id);
        self.tell(Event::Launched { batch: id, instances, error });
    }

    async fn prepare(&self, batch: Batch) -> Result<(Arc<dyn Provider>, LaunchOrder)> {
        let setup = Arc::new(self.hub.snapshot().setup().clone());
        let (mut group, mut user_data) = (None, String::new());
        if let Some(zone) = batch.supply.zone.clone().filter(|_| batch.compact) {
            group = Some(self.make_group(&Group { pool: batch.supply.pool.clone(), zone }, &setup).await?);
        }
        if setup.config.account().is_some() {
            let (hub, batch) = (self.hub.clone(), batch.clone());
            user_data = blocking(move || crate::boot::user_data(&hub, &batch)).await?;
        }
        Ok((self.provider().await?, LaunchOrder { batch, setup, user_data, group }))
    }

    async fn make_group(&self, group: &Group, setup: &Setup) -> Result<String> {
        let mut made = self.group(group).lock_owned().await;
        if let Some(name) = &*made {
            return Ok(name.clone());
        }
        let gone = || CloudError::new(ErrorKind::Rejected, format!("pool {} has been removed", group.pool));
        let pool = setup.config.pool(&group.pool).ok_or_else(gone)?;
        Ok(made.insert(self.provider().await?.make_group(group, pool).await?).clone())
    }

    async fn remove_group(self: Arc<Self>, group: Group, mut made: OwnedMutexGuard<Option<String>>) {
        *made = None;
        match async { self.provider().await?.remove_group(&group).await }.await {
            Ok(()) => self.tell(Event::GroupRemoved(group)),
            Err(error) => {
                tracing::warn!(
                    pool = group.pool.as_str(),
                    error = error.to_string(),
                    "cannot remove a placement group"
                );
                self.tell(Event::CallEnded(CloudCall::RemoveGroup, Some(error)));
            }
        }
    }

    async fn terminate(self: Arc<Self>, handles: Vec<Handle>, read_console: bool) {
        let call = async {
            if read_console {
                let provider = self.provider().await?;
                let reads = handles.iter().map(|handle| self.read_console(&*provider, handle));
                let _ = timeout(CONSOLE_PATIENCE, join_all(reads)).await;
            }
            let provider = self.provider().await?;
            provider.terminate(&handles).await.map(|()| provider.timing().lag.min(LONGEST_RESPITE))
        };
        let result = call.await;
        let again = Instant::now() + result.clone().unwrap_or_default();
        lock(&self.ending).extend(handles.into_iter().map(|handle| (handle, Some(again))));
        match &result {
            Ok(_) => self.survey.notify_one(),
            Err(error) => tracing::warn!(error = error.to_string(), "cannot end instances"),
        }
        self.tell(Event::CallEnded(CloudCall::Terminate, result.err()));
    }

    async fn read_console(&self, provider: &dyn Provider, handle: &Handle) {
        let text = provider
            .console(handle)
            .await
            .unwrap_or_else(|error| format!("cannot read the console: {error}\n"));
        handle.key.iter().for_each(|key| self.tell(Event::Console(key.clone(), end_of_console(&text))));
    }
}

fn end_of_console(text: &str) -> String {
    text[text.ceil_char_boundary(text.len().saturating_sub(MAX_CONSOLE_BYTES))..].into()
}

/// For someone who is waiting to read it.
pub async fn console_now(hub: &Arc<Hub>, handle: Handle) -> std::result::Result<String, String> {
    let asker = hub.clone();
    let read = async move { provider(&asker, asker.snapshot().config())?.console(&handle).await };
    match timeout(CONSOLE_PATIENCE, hub.clouds.runtime.spawn(read)).await {
        Ok(Ok(Ok(text))) => Ok(end_of_console(&text)),
        Ok(Ok(Err(error))) => Err(format!("the cloud did not give the console: {error}")),
        _ => Err("the cloud did not give the console in time".into()),
    }
}
