//! Clients' connections: who is calling, and what each request turns into.

use std::sync::Arc;
use std::time::Duration;

use drover_engine::{Answer, BatchBlobs, Blob, Caller, Command, Event, Recollection, StepOrder};
use drover_model::limits::{
    MAX_DEPENDENCIES, MAX_ENVIRONMENT_BYTES, MAX_FILTER_ITEMS, MAX_SCRIPT_BYTES, check_size,
};
use drover_model::{
    Dependencies, Digest, Gid, Invocation, JobAction, JobChange, JobFilter, JobId, Owner, Prerequisite,
    Refusal, Submission, Uid,
};
use drover_wire::frame::{self, FrameError, Receiver};
use drover_wire::{Batch, Reply, Request, StepPart, now};
use sha2::{Digest as _, Sha256};
use tokio::net::unix::OwnedWriteHalf;
use tokio::net::{UnixListener, UnixStream};

use crate::core::Input;
use crate::hub::{Hub, blocking};
use crate::quota::{Quota, Quotas};
use crate::{agents, queries, questions, setup, waits};

pub async fn accept(hub: Arc<Hub>, listener: UnixListener) {
    let mut quotas = Quotas::default();
    loop {
        let stream = match listener.accept().await {
            Ok((stream, _)) => stream,
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        let Ok(peer) = stream.peer_cred() else { continue };
        let caller = hub.caller(Uid(peer.uid()));
        if let Some(quota) = quotas.admit(caller.uid, caller.is_admin) {
            tokio::spawn(Session::serve(hub.clone(), caller, Gid(peer.gid()), stream, quota));
        }
    }
}

struct Session {
    hub: Arc<Hub>,
    caller: Caller,
    gid: Gid,
    /// The allocations that this connection keeps alive.
    attached: Vec<JobId>,
}

impl Drop for Session {
    fn drop(&mut self) {
        self.attached.iter().for_each(|&job| self.hub.send(Input::Event(Event::ClientLeft(job))));
    }
}

impl Session {
    async fn serve(hub: Arc<Hub>, caller: Caller, gid: Gid, stream: UnixStream, quota: Quota) {
        let (reader, mut writer) = stream.into_split();
        let mut reader = Receiver::new(reader);
        let mut session = Self { hub: hub.clone(), caller, gid, attached: Vec::new() };
        // An engine that resumes after a store fault does not know of this connection's
        // allocations, so the client is made to connect again.
        let mut faults = hub.store_fault.subscribe();
        loop {
            let request = tokio::select! {
                request = quota.receive(&mut reader) => request,
                _ = faults.changed(), if !session.attached.is_empty() => return,
            };
            let outcome = match request {
                Ok(None) | Err(FrameError::Io(_)) => return,
                Err(error) => {
                    let _ = frame::send(&mut writer, &Reply::Refused(Refusal::Malformed(error.to_string())))
                        .await;
                    return;
                }
                // An ordinary user's cluster could not run another's jobs as them.
                Ok(Some(_)) if hub.user != Uid::ROOT && !caller.is_admin => Err(Refusal::AccessDenied),
                Ok(Some(Request::Submit { .. } | Request::StartStep { .. }))
                    if hub.user != Uid::ROOT && caller.uid != hub.user =>
                {
                    Err(Refusal::AccessDenied)
                }
                Ok(Some(Request::Register(registration))) if caller.uid == hub.user => {
                    return agents::serve(&hub, registration, reader, writer).await;
                }
                Ok(Some(request)) if request.is_open_ended() => {
                    let holds_allocation = !session.attached.is_empty();
                    tokio::select! {
                        outcome = session.answer(request, &mut writer) => outcome,
                        // A client says nothing while it waits, so this is its hanging up.
                        _ = reader.next_length() => return,
                        _ = faults.changed(), if holds_allocation => return,
                    }
                }
                Ok(Some(request)) => session.answer(request, &mut writer).await,
            };
            if frame::send(&mut writer, &outcome.unwrap_or_else(Reply::Refused)).await.is_err() {
                return;
            }
        }
    }

    /// The last reply to a request. Any lists that come before it have been written.
    async fn answer(&mut self, request: Request, writer: &mut OwnedWriteHalf) -> Result<Reply, Refusal> {
        let (hub, caller) = (&self.hub.clone(), self.caller);
        match request {
            Request::Ping => Ok(Reply::Done),
            Request::Submit { submission, batch } => self.submit(submission, batch).await,
            Request::TestOnly(submission) => {
                let recalled = recollect(hub, [&submission.dependencies]).await?;
                let (owner, snapshot) = (self.owner(&submission).await?, hub.snapshot());
                let job = snapshot.next_job();
                let forecast =
                    blocking(move || snapshot.test_only(caller, *submission, owner, &recalled, now()))
                        .await?;
                Ok(Reply::Forecast { job, forecast })
            }
            Request::Attach(job) => {
                let may_touch =
                    hub.snapshot().job(job).map(|job| caller.may_touch(job)).ok_or(Refusal::UnknownJob)?;
                may_touch.then(|| self.attach(job)).ok_or(Refusal::AccessDenied)?;
                Ok(Reply::Done)
            }
            Request::AwaitStart(job) => waits::start(hub, job).await.map(Reply::Job),
            Request::AwaitEnd(job) => waits::end(hub, job).await.map(Reply::Finished),
            Request::AwaitStep(step) => waits::step(hub, step).await.map(Reply::Step),
            Request::AskNodes { step, question } => {
                questions::ask(hub, caller, step, question).await.map(Reply::Answers)
            }
            Request::Complete { job, exit } => self.command(Command::Complete { job, exit }).await,
            Request::StartStep { parts, wait } => self.start_step(parts, wait).await,
            Request::Act { filter, action } => {
                check_filter(&filter)?;
                let changes = if let JobAction::Update(changes) = &action { &changes[..] } else { &[] };
                check_size("list of changes", changes.len(), 256)?;
                let dependencies = changes.iter().filter_map(|change| match change {
                    JobChange::Dependencies(dependencies) => Some(dependencies),
                    _ => None,
                });
                let recalled = recollect(hub, dependencies.collect::<Vec<_>>()).await?;
                self.command(Command::Act { filter: Box::new(filter), action, recalled }).await
            }
            Request::ActOnNodes { nodes, action } => {
                self.command(Command::ActOnNodes { nodes, action }).await
            }
            Request::Queue(query) => {
                check_filter(&query.filter)?;
                queries::queue(hub, caller, query, writer).await
            }
            Request::History(query) => {
                check_filter(&query.filter)?;
                queries::history(hub, query, writer).await
            }
            Request::Nodes => queries::nodes(hub, writer).await,
            Request::Cluster => Ok(queries::cluster(hub)),
            Request::Script(job) => queries::script(hub, caller, &job).await,
            Request::Environment(job) => queries::environment(hub, caller, &job).await,
            Request::Apply { config, file } => {
                setup::apply(hub, caller, *config, file).await.map(|()| Reply::Done)
            }
            Request::Reconfigure => setup::reconfigure(hub, caller).await.map(|()| Reply::Done),
            Request::Shutdown => {
                self.command(Command::WindDown).await?;
                hub.shutdown.notify_one();
                Ok(Reply::Done)
            }
            Request::Register(_) => Err(Refusal::AccessDenied),
        }
    }

    async fn command(&self, command: Command) -> Result<Reply, Refusal> {
        Ok(match self.hub.command(self.caller, command).await? {
            Answer::Done => Reply::Done,
            Answer::Accepted(accepted) => Reply::Accepted(accepted),
            Answer::Steps(steps) => Reply::Steps(steps, self.hub.snapshot().config().settings.step_rules),
            Answer::Failures(failures) => Reply::Failures(failures),
        })
    }

    async fn start_step(&self, parts: Vec<StepPart>, wait: bool) -> Result<Reply, Refusal> {
        let order = |StepPart { job, key, request, invocation }| {
            Ok(StepOrder { job, key, request, invocation: invocation_blob(&invocation)? })
        };
        let parts = parts.into_iter().map(order).collect::<Result<Vec<_>, Refusal>>()?;
        let mut watches: Vec<_> = parts.iter().map(|part| self.hub.watch_job(part.job)).collect();
        loop {
            match self.command(Command::StartStep(parts.clone())).await {
                Err(Refusal::Busy) if wait => waits::any_change(&mut watches).await,
                outcome => return outcome,
            }
        }
    }

    async fn submit(&mut self, submission: Box<Submission>, batch: Option<Batch>) -> Result<Reply, Refusal> {
        let batch = batch.map(|batch| {
            check_size("batch script", batch.script.len(), MAX_SCRIPT_BYTES)?;
            Ok(BatchBlobs {
                script: blob(batch.script.into_vec()),
                invocation: invocation_blob(&batch.invocation)?,
            })
        });
        let batch = batch.transpose()?;
        let is_allocation = batch.is_none();
        let recalled = recollect(&self.hub, [&submission.dependencies]).await?;
        let owner = self.owner(&submission).await?;
        let reply = self.command(Command::Submit { submission, owner, batch, recalled }).await?;
        if let (Reply::Accepted(accepted), true) = (&reply, is_allocation) {
            self.attach(accepted.job);
        }
        Ok(reply)
    }

    async fn owner(&self, submission: &Submission) -> Result<Owner, Refusal> {
        let own = (self.caller.uid, self.gid);
        let (uid, gid) = submission.run_as.unwrap_or(own);
        if (uid, gid) != own && (self.caller.uid != Uid::ROOT || self.hub.user != Uid::ROOT) {
            return Err(Refusal::AccessDenied);
        }
        Ok(self.hub.users.owner(uid, gid).await)
    }

    fn attach(&mut self, job: JobId) {
        if !self.attached.contains(&job) {
            self.attached.push(job);
            self.hub.send(Input::Event(Event::ClientAttached(job)));
        }
    }
}

fn check_filter(filter: &JobFilter) -> Result<(), Refusal> {
    let JobFilter { jobs, users, names, partitions, states, nodes, accounts, qos, wckeys, licenses, .. } =
        filter;
    let texts = [names, accounts, qos, wckeys, licenses].map(Vec::len);
    let others = [jobs.len(), users.len(), partitions.len(), nodes.len(), states.iter().flatten().count()];
    check_size("list in a filter", texts.into_iter().chain(others).max().unwrap_or(0), MAX_FILTER_ITEMS)
}

fn blob(bytes: Vec<u8>) -> Blob {
    Blob { digest: Digest(Sha256::digest(&bytes).into()), bytes: bytes.into() }
}

fn invocation_blob(invocation: &Invocation) -> Result<Blob, Refusal> {
    check_size("environment", invocation.size(), MAX_ENVIRONMENT_BYTES)?;
    let bytes = frame::to_bytes(invocation);
    // Whatever else it holds must leave room for the job in a launch message.
    check_size("environment", bytes.len(), 2 * MAX_ENVIRONMENT_BYTES)?;
    Ok(blob(bytes))
}

/// The outcome of each ended job that these dependencies name, in case it has left memory.
async fn recollect(
    hub: &Arc<Hub>,
    lists: impl IntoIterator<Item = &Dependencies>,
) -> Result<Recollection, Refusal> {
    let snapshot = hub.snapshot();
    let (mut recalled, mut forgotten) = (Recollection::new(), Vec::new());
    for dependencies in lists {
        check_size("dependency list", dependencies.conditions.len(), MAX_DEPENDENCIES)?;
        for condition in &dependencies.conditions {
            let Prerequisite::Job { target, .. } = condition.on else { continue };
            match snapshot.knows(target.id()) {
                true => recalled.extend(snapshot.recall(target.id()).map(|ended| (target.id(), ended))),
                false => forgotten.push(target.id()),
            }
        }
    }
    if forgotten.is_empty() {
        return Ok(recalled);
    }
    hub.read(move |reader| {
        for id in forgotten {
            recalled.extend(reader.recall(id)?.map(|ended| (id, ended)));
        }
        Ok(recalled)
    })
    .await
}
