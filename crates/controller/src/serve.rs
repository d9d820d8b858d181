//! Clients' connections: who is calling, and what each request turns into.

mod accounts;
mod cron;
mod screened;
mod submissions;
mod web;

use std::sync::Arc;

use drover_engine::{Answer, Caller, Command, Event};
use drover_model::limits::{MAX_FILTER_ITEMS, check_size};
use drover_model::{Gid, JobAction, JobFilter, JobId, Owner, QueueQuery, Refusal, Uid, UserEntry};
use drover_wire::frame::{self, FrameError, Receiver};
use drover_wire::{Reply, Request, lock, rate};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};

use crate::core::Input;
use crate::daemon::Entrance;
use crate::hub::{Hub, blocking};
use crate::origin::{Origin, Speaker};
use crate::quota::Payer;
use crate::{agents, groups, network, privacy, queries, questions, reports, setup, waits};

const MANY_NODES: usize = 256;

pub type Reader = Receiver<Box<dyn AsyncRead + Send + Unpin>>;
pub type Writer = Box<dyn AsyncWrite + Send + Unpin>;

/// A connection from this host's socket, or from another host's gateway.
pub struct Channel {
    pub reader: Reader,
    pub writer: Writer,
}

pub async fn accept(hub: Arc<Hub>, entrance: Entrance) {
    loop {
        let (stream, uid, gid) = entrance.accept().await;
        let (reader, writer) = stream.into_split();
        let channel = Channel { reader: Receiver::new(Box::new(reader)), writer: Box::new(writer) };
        tokio::spawn(Session::serve(hub.clone(), Origin::Here, None, (uid, gid), None, 0, channel));
    }
}

pub struct Session {
    hub: Arc<Hub>,
    /// Whom the request in hand comes from.
    caller: Caller,
    gid: Gid,
    origin: Origin,
    /// What the origin says of the user.
    user_entry: Option<UserEntry>,
    /// The allocations that this connection keeps alive.
    attached: Vec<JobId>,
    /// What `job_submit.lua` has said of the request in hand.
    remarks: std::sync::Mutex<String>,
}

impl Drop for Session {
    fn drop(&mut self) {
        self.attached.iter().for_each(|&job| self.hub.send(Input::Event(Event::ClientLeft(job))));
    }
}

impl Session {
    /// `lag` is how many milliseconds the origin's clock is behind this one. `launch` is what made the
    /// origin, if that is a pool's machine.
    pub async fn serve(
        hub: Arc<Hub>,
        origin: Origin,
        launch: Option<(drover_model::LaunchKey, drover_model::InstanceId)>,
        user: (Uid, Gid),
        user_entry: Option<UserEntry>,
        lag: i64,
        channel: Channel,
    ) {
        let (Channel { mut reader, mut writer }, (uid, gid)) = (channel, user);
        let is_admin = hub.caller(uid).is_admin;
        let (payer, is_unlimited) = (Payer::of(&origin, uid, is_admin), origin == Origin::Here && is_admin);
        let Some(quota) = lock(&hub.quotas).admit(payer, is_unlimited) else { return };
        let mut session = Self {
            hub: hub.clone(),
            caller: Caller { uid, is_admin: false },
            gid,
            origin: origin.clone(),
            user_entry,
            attached: Vec::new(),
            remarks: Default::default(),
        };
        // An engine that resumes after a store fault does not know of this connection's
        // allocations, so the client is made to connect again.
        let mut faults = hub.store_fault.subscribe();
        loop {
            let request = tokio::select! {
                request = quota.receive(&mut reader) => request,
                _ = faults.changed(), if !session.attached.is_empty() => return,
            };
            let request = match request {
                Ok(Some(request)) => request,
                Ok(None) | Err(FrameError::Io(_)) => return,
                Err(error) => {
                    let _ = frame::send(&mut writer, &Reply::Refused(Refusal::Malformed(error.to_string())))
                        .await;
                    return;
                }
            };
            hub.lead.confirm().await;
            let admitted = admit(&hub, &origin, user, &request);
            // The host has joined again under another name, so that node's jobs are nobody's now.
            if let (Err(_), Request::Register(registration), true) = (&admitted, &request, uid == hub.user) {
                let reason = format!("this host is not, or is no longer, node {}", registration.node);
                let _ = frame::send(&mut writer, &drover_wire::ToAgent::Dismiss { reason }).await;
                return;
            }
            let admitted = admitted.map(|speaker| {
                (session.caller, session.gid) = (speaker.caller, speaker.gid);
                request
            });
            let stopwatch =
                admitted.as_ref().ok().filter(|it| !it.is_upkeep()).map(|it| hub.meter.time(it, uid));
            let outcome = match admitted {
                Err(refusal) => Err(refusal),
                Ok(Request::Register(mut registration)) => {
                    if matches!(origin, Origin::Node(_)) {
                        registration.instance = launch;
                    }
                    drop(stopwatch);
                    return agents::serve(&hub, registration, lag, Channel { reader, writer }).await;
                }
                Ok(request) if request.is_open_ended() => {
                    let holds_allocation = !session.attached.is_empty();
                    tokio::select! {
                        outcome = Box::pin(session.answer(request, &mut writer)) => outcome,
                        // A client says nothing while it waits, so this is its hanging up.
                        _ = reader.next_length() => return,
                        _ = faults.changed(), if holds_allocation => return,
                    }
                }
                // Boxed, so that an agent's connection does not keep room for it.
                Ok(request) => Box::pin(session.answer(request, &mut writer)).await,
            };
            drop(stopwatch);
            let remarks = std::mem::take(&mut *lock(&session.remarks));
            if !remarks.is_empty() && frame::send(&mut writer, &Reply::Remarks(remarks)).await.is_err() {
                return;
            }
            if send_reply(&mut writer, outcome.unwrap_or_else(Reply::Refused)).await.is_err() {
                return;
            }
        }
    }

    /// The last reply to a request. Any lists that come before it have been written.
    async fn answer(&mut self, mut request: Request, writer: &mut Writer) -> Result<Reply, Refusal> {
        self.heed_admin_level(&request).await;
        let (hub, caller) = (&self.hub.clone(), self.caller);
        let vouched = self.user_entry.as_ref().filter(|_| !matches!(self.origin, Origin::Node(_)));
        let sight = match privacy::may_tell_of_others(&request) {
            true => hub.sight(caller, self.gid, vouched).await,
            false => Default::default(),
        };
        privacy::screen(hub, &sight, &mut request).await?;
        match request {
            Request::Ping => Ok(Reply::Done),
            Request::Submit { submission, batch } => self.submit(submission, batch).await,
            Request::Crontab(user) => {
                Ok(Reply::Crontab(hub.snapshot().crontab(caller, user)?.map(|table| table.text.clone())))
            }
            Request::SetCrontab { user, key, text, entries } => {
                self.set_crontab(user, key, text, entries).await
            }
            Request::SetTrigger { key, request } => {
                let owner = hub.users.owner(caller.uid, self.gid).await;
                self.command(Command::SetTrigger { key, owner, request }).await
            }
            Request::Triggers(filter) => queries::triggers(hub, (caller, sight), filter, writer).await,
            Request::ClearTriggers(filter) => self.command(Command::ClearTriggers(filter)).await,
            Request::Statistics => Ok(crate::statistics::report(hub, caller, sight).await),
            Request::ResetStatistics => crate::statistics::reset(hub, caller),
            Request::TestOnly(submission) => self.test_only(submission, None).await,
            Request::TestBatch(submission, batch) => self.test_only(submission, Some(batch)).await,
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
                let is_search = filter.jobs.is_empty();
                let mut reply = self.act(filter, action).await?;
                if let (Reply::Failures(failures), true) = (&mut reply, is_search) {
                    privacy::failures(&sight, &hub.snapshot(), failures);
                }
                Ok(reply)
            }
            Request::ChangeSite(change) => setup::change(hub, caller, change).await.map(|()| Reply::Done),
            Request::Reserve(order) => {
                let asker = hub.users.owner(caller.uid, self.gid).await;
                self.learn_groups(&asker).await?;
                self.command(Command::Reserve(asker, order)).await
            }
            Request::Reservations if sight.hides(drover_model::Private::Reservations) => {
                let viewer = hub.users.owner(caller.uid, self.gid).await;
                // A compute node may name any user and group here, and the group would count as the user's.
                if !matches!(self.origin, Origin::Node(_)) {
                    self.learn_groups(&viewer).await?;
                }
                queries::reservations(hub, Some(viewer), writer).await
            }
            Request::Reservations => queries::reservations(hub, None, writer).await,
            Request::ActOnNodes { nodes, action } => {
                let changes_setup = caller.is_admin && matches!(action, drover_model::NodeAction::Gres(_));
                let _turn = if changes_setup { Some(hub.changing_setup.lock().await) } else { None };
                self.command(Command::ActOnNodes { nodes, action }).await
            }
            Request::Exempt(change) => {
                let _turn = hub.changing_setup.lock().await;
                self.command(Command::Exempt(change)).await
            }
            Request::Accounts(users) => self.list_accounts(sight, users, writer).await,
            Request::PlanAccounts(declaration, tracked) => {
                self.plan_accounts(declaration, tracked, writer).await
            }
            Request::Amend(jobs, amendments) => self.amend(jobs, amendments).await,
            Request::ChangeAccounts(order) => self.change_accounts(order).await,
            Request::Queue(query) => {
                check_filter(&query.filter)?;
                let barred = if query.hide_hidden { self.barred_partitions().await } else { Vec::new() };
                queries::queue(hub, (caller, sight), QueueQuery { also_hidden: barred, ..query }, writer)
                    .await
            }
            Request::History(query) => {
                check_filter(&query.filter)?;
                queries::history(hub, sight, query, writer).await
            }
            Request::Nodes | Request::NodeOutlines => queries::nodes(hub, sight, writer).await,
            Request::Annals(query) => crate::usage::annals(hub, sight, query, writer).await,
            Request::Usage(query) => crate::usage::report(hub, sight, query, writer).await,
            Request::Archive(order) => crate::archives::obey(hub, caller, order, writer).await,
            Request::Gauges(query) => queries::gauges(hub, sight, query, writer).await,
            Request::Cluster => Ok(queries::cluster(hub, &sight, self.barred_partitions().await)),
            Request::Fleet => Ok(reports::fleet(hub, &sight).await),
            Request::JobCounts => Ok(reports::job_counts(hub, sight).await),
            Request::Shares => queries::shares(hub, sight, writer).await,
            Request::Instances(query) => reports::instances(hub, query, writer).await,
            Request::Cost(period) => reports::cost(hub, sight, period).await,
            Request::Console(name) => reports::console(hub, caller, name).await,
            Request::LiveConsole(node) => reports::live_console(hub, caller, node).await,
            Request::SrunPorts => Ok(Reply::Ports(hub.snapshot().config().settings.srun_ports.clone())),
            Request::Script(job) => queries::script(hub, caller, &job).await,
            Request::Environment(job) => queries::environment(hub, caller, &job).await,
            Request::Apply { config, file, variables } => setup::apply(
                hub,
                caller,
                setup::ClusterFile { path: file, config: *config, variables },
                false,
            )
            .await
            .map(|()| Reply::Done),
            Request::Reconfigure => setup::reconfigure(hub, caller).await.map(|()| Reply::Done),
            Request::Shutdown => {
                self.command(Command::WindDown).await?;
                hub.shutdown.notify_one();
                Ok(Reply::Done)
            }
            Request::Hosts(order) => network::obey(hub, caller, order).await,
            Request::Tokens(order) => self.tokens(order).await,
            Request::AwaitApi(known) => self.await_api(known).await,
            Request::Readiness => hub.store_fault.borrow().clone().map_or(Ok(Reply::Done), Err),
            Request::Metrics => Ok(Reply::Metrics(crate::metrics::report(hub).await)),
            Request::Trend(span) => Ok(Reply::Trend(crate::trend::report(hub, &sight, span))),
            Request::Search(search) => {
                let barred = self.barred_partitions().await;
                crate::search::find(hub, (caller, sight), barred, *search, writer).await
            }
            Request::Register(_) => Err(Refusal::AccessDenied),
        }
    }

    async fn command(&self, command: Command) -> Result<Reply, Refusal> {
        Ok(match self.hub.command(self.caller, command).await? {
            Answer::Done => Reply::Done,
            Answer::Accepted(accepted) => Reply::Accepted(accepted),
            Answer::BadEntry { entry, refusal } => Reply::BadEntry { entry, refusal },
            Answer::Accounts(report) => Reply::AccountsChanged(report),
            Answer::Steps(steps) => {
                Reply::Steps(steps, self.hub.snapshot().config().settings.step_rules.clone())
            }
            Answer::Failures(failures) => Reply::Failures(failures),
            Answer::Reserved(name) => Reply::Reserved(name),
        })
    }

    async fn learn_groups(&self, owner: &Owner) -> Result<(), Refusal> {
        if !self.hub.snapshot().heeds_groups() {
            return Ok(());
        }
        groups::learn(&self.hub, owner.uid, owner.gid, self.trusted_entry(owner).await?).await
    }

    async fn barred_partitions(&self) -> Vec<drover_model::PartitionName> {
        let vouched = self.user_entry.clone().filter(|_| !matches!(self.origin, Origin::Node(_)));
        groups::barred(&self.hub, self.caller, self.gid, vouched).await
    }

    fn attach(&mut self, job: JobId) {
        if !self.attached.contains(&job) {
            self.attached.push(job);
            self.hub.send(Input::Event(Event::ClientAttached(job)));
        }
    }
}

fn admit(hub: &Hub, origin: &Origin, user: (Uid, Gid), request: &Request) -> Result<Speaker, Refusal> {
    let cluster = hub.snapshot();
    let (speaker, limit) =
        (origin.weigh(user, hub.user, request, &cluster)?, cluster.config().settings.rate_limit);
    if limit.is_on && !speaker.caller.is_admin && rate::is_charged(request) {
        lock(&hub.buckets)
            .take(Payer::of(origin, user.0, false), limit, std::time::Instant::now())
            .inspect_err(|_| tracing::debug!(uid = user.0.0, "over the rate limit"))?;
    }
    Ok(speaker)
}

pub fn check_filter(filter: &JobFilter) -> Result<(), Refusal> {
    let JobFilter { jobs, users, names, partitions, states, nodes, accounts, qos, wckeys, licenses, .. } =
        filter;
    let texts = [names, accounts, qos, wckeys, licenses].map(Vec::len);
    let others = [
        filter.reservations.len(),
        jobs.len(),
        users.len(),
        partitions.len(),
        nodes.len(),
        states.iter().flatten().count(),
    ];
    check_size("list in a filter", texts.into_iter().chain(others).max().unwrap_or(0), MAX_FILTER_ITEMS)
}

/// A large cluster's description takes milliseconds to encode, which other clients should not wait for.
async fn send_reply(writer: &mut Writer, reply: Reply) -> Result<(), FrameError> {
    let is_large = matches!(&reply, Reply::Cluster(view) if view.config.nodes.len() > MANY_NODES);
    let encode = move || {
        let mut bytes = Vec::new();
        frame::encode(&mut bytes, &reply).map(|()| bytes)
    };
    writer.write_all(&if is_large { blocking(encode).await } else { encode() }?).await?;
    Ok(writer.flush().await?)
}
