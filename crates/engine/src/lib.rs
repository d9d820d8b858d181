//! The cluster's state machine: commands and events in; changes and effects out.
//!
//! It does no I/O and reads no clock. Its caller commits the `Changes` of an `Output` before it
//! carries out the effects, publishes the snapshot or passes on an answer.

mod accounts;
mod accrual;
mod actions;
mod activity;
mod admission;
mod agenda;
mod agents;
mod amendments;
mod annals;
mod arrays;
mod blobs;
mod bounds;
mod calls;
mod catalogue;
mod census;
mod charging;
mod clients;
mod components;
mod configure;
mod controller_duties;
mod cron;
mod dependencies;
mod duties;
mod exemptions;
mod fleet;
mod gauges;
mod health;
mod index;
mod items;
mod jobs;
mod live;
mod mail;
mod messages;
mod money;
mod node_actions;
mod nodes;
mod notices;
mod policy;
mod ports;
mod power_saving;
mod preemption;
mod qos_choices;
mod queries;
mod ranking;
mod reboots;
mod resends;
mod reservations;
mod scheduling;
mod snapshot;
mod standing;
mod steps;
mod submit_filters;
mod suspension;
#[cfg(test)]
mod tests;
mod throttle;
mod timers;
mod triggers;
mod update;
mod wishes;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use drover_model::{
    Commons, FleetRecord, JobId, NodeName, Refusal, RequestKey, Saved, Settings, Step, StepId, Timestamp,
};

use drover_scheduler::Rounds;

pub use crate::actions::name_of;
pub use crate::activity::Activity;
pub use crate::blobs::Blob;
pub use crate::cron::{CronEntry, CronOrder};
pub use crate::messages::*;
pub use crate::notices::Receipt;
pub use crate::snapshot::Snapshot;
use crate::timers::{Timer, Timers};

/// How long a request's key is remembered. Clients give up resending well before.
const RESEND_WINDOW: Duration = Duration::from_secs(600);

pub struct Engine {
    now: Timestamp,
    /// When this controller started, or last woke from a stall.
    resumed: Timestamp,
    /// The controller's, by which calendars are read.
    zone: jiff::tz::TimeZone,
    state: Snapshot,
    output: Output,
    timers: Timers,
    blobs: blobs::References,
    watches: dependencies::Watches,
    chronicle: annals::Chronicle,
    agenda: agenda::Agenda,
    preemptions: preemption::Preemptions,
    ranking: ranking::Basis,
    accruals: accrual::Accruals,
    reserved: reservations::Bookkeeping,
    /// Jobs whose situation has changed. A worklist, so that a long chain needs no recursion.
    to_review: BTreeSet<JobId>,
    submissions: resends::Submissions,
    step_starts: BTreeMap<RequestKey, Arc<Step>>,
    account_changes: BTreeMap<RequestKey, Arc<drover_model::accounting::Receipt>>,
    /// Steps that may still have processes on each node.
    steps_on: BTreeSet<(NodeName, StepId)>,
    /// Connections that keep each allocation alive.
    clients: BTreeMap<JobId, u32>,
    launches: fleet::Launches,
    replacements: fleet::Replacements,
    /// The fleet's record goes into the next output.
    fleet_is_unsaved: bool,
    /// Some pool may have fallen below its minimum.
    fleet_changed: bool,
    /// The nodes that have been booted for no job since the last input or timer. Booting one can make a waiting job
    /// want it as another machine, so none is booted twice.
    booted_spare: BTreeSet<NodeName>,
    calls: calls::Calls,
    last_notice: u64,
    trigger_index: triggers::Index,
    activity: Activity,
    commons: Commons,
}

impl Engine {
    /// Ended jobs that are younger than this belong in `Saved`.
    pub fn memory_span(settings: &Settings) -> Duration {
        settings.min_job_age.max(RESEND_WINDOW)
    }

    pub fn resume(saved: Saved, now: Timestamp) -> Self {
        let mut engine = Self {
            now,
            resumed: now,
            zone: jiff::tz::TimeZone::UTC,
            state: Snapshot::new(saved.fleet, saved.last_job),
            output: Output::default(),
            timers: Timers::default(),
            blobs: blobs::References::default(),
            watches: dependencies::Watches::default(),
            chronicle: annals::Chronicle::resume(saved.annals),
            agenda: agenda::Agenda::default(),
            preemptions: Default::default(),
            ranking: Default::default(),
            accruals: Default::default(),
            reserved: Default::default(),
            to_review: BTreeSet::new(),
            submissions: Default::default(),
            step_starts: BTreeMap::new(),
            account_changes: BTreeMap::new(),
            steps_on: BTreeSet::new(),
            clients: BTreeMap::new(),
            launches: Default::default(),
            replacements: Default::default(),
            fleet_is_unsaved: false,
            fleet_changed: false,
            booted_spare: BTreeSet::new(),
            calls: calls::Calls::default(),
            last_notice: 0,
            trigger_index: Default::default(),
            activity: Activity::default(),
            commons: Commons::default(),
        };
        engine.state.cluster.calendar.now = now;
        engine.build_cluster(saved.setup.unwrap_or_default(), saved.nodes);
        engine.resume_items(saved.items);
        engine.follow_policy();
        engine.resume_ranking();
        engine.resume_arrays(saved.arrays);
        saved.steps.into_iter().for_each(|step| engine.resume_step(step));
        engine.resume_jobs(saved.jobs);
        engine.resume_usage();
        engine.drop_unreferenced_blobs(saved.blobs);
        engine.resume_fleet();
        engine.resume_calls();
        engine
    }

    /// Without this, calendars are read by UTC.
    pub fn in_zone(mut self, zone: jiff::tz::TimeZone) -> Self {
        self.state.cluster.calendar.set_zone(zone.clone());
        Self { zone, ..self }
    }

    pub fn command(&mut self, caller: Caller, command: Command, now: Timestamp) -> Result<Answer, Refusal> {
        self.take_input(now);
        self.follow_policy();
        match command {
            Command::Submit { submission, owner, user_entry, batch, recalled } => {
                self.submit(caller, *submission, (owner, user_entry), batch, &recalled).map(Answer::Accepted)
            }
            Command::Complete { job, exit } => {
                self.complete_allocation(caller, job, exit).map(|()| Answer::Done)
            }
            Command::SetCrontab(order) => self.set_crontab(caller, order),
            Command::SetTrigger { key, owner, request } => {
                self.set_trigger(caller, key, owner, *request).map(|()| Answer::Done)
            }
            Command::ClearTriggers(filter) => self.clear_triggers(caller, filter).map(|()| Answer::Done),
            Command::StartStep(parts) => self.start_step(caller, parts).map(Answer::Steps),
            Command::Act { filter, action, recalled } => {
                Ok(Answer::Failures(self.act(caller, None, &filter, &action, &recalled)))
            }
            Command::Coordinate { user, filter, action, recalled } => {
                Ok(Answer::Failures(self.act(caller, Some(&user), &filter, &action, &recalled)))
            }
            Command::Amend(jobs, amendments) => self.amend(caller, jobs, &amendments).map(|()| Answer::Done),
            Command::ActOnNodes { nodes, action } => {
                self.act_on_nodes(caller, &nodes, &action).map(|()| Answer::Done)
            }
            Command::Configure(setup) => self.configure(caller, setup).map(|()| Answer::Done),
            Command::ApplyFile(setup) => self.apply_file(caller, setup).map(|()| Answer::Done),
            Command::ChangeSite(change) => self.change_site(caller, change).map(|()| Answer::Done),
            Command::Reserve(asker, order) => self.reserve(caller, &asker, order).map(Answer::Reserved),
            Command::SetMembership(uid, groups) => {
                self.set_membership(caller, uid, groups).map(|()| Answer::Done)
            }
            Command::ChangeAccounts(actor, order) => {
                self.change_accounts(caller, actor, &order).map(Answer::Accounts)
            }
            Command::Exempt(change) => self.exempt(caller, change).map(|()| Answer::Done),
            Command::Acknowledge(receipts) => {
                receipts.into_iter().for_each(|receipt| self.take_receipt(receipt));
                Ok(Answer::Done)
            }
            Command::Sync => Ok(Answer::Done),
            Command::WindDown => self.wind_down(caller).map(|()| Answer::Done),
        }
    }

    pub fn event(&mut self, event: Event, now: Timestamp) {
        self.take_input(now);
        match event {
            Event::Report { node, report } => self.step_reported(&node, report),
            Event::Reclaim(node) => self.reclaim(&node),
            Event::Disconnected { node, silent_for } => self.disconnected(&node, silent_for),
            Event::Launched { batch, instances, error } => self.launched(batch, &instances, error),
            Event::Inventory(inventory) => self.take_inventory(&inventory),
            Event::CallEnded(call, error) => self.call_ended(call, error),
            Event::GroupRemoved(group) => self.group_removed(&group),
            Event::Console(key, text) => self.keep_console(&key, text),
            Event::BootProgress(key, phase) => self.boot_progressed(&key, phase),
            Event::BootFailed { key, cause, output } => self.boot_gave_up(&key, &cause, output),
            Event::ProgramStarted(serial) => self.program_started(serial),
            Event::ProgramFailed { nodes, cause } => self.program_failed(&nodes, &cause),
            Event::Controller(event) => self.announce(event, None),
            Event::ClientAttached(job) => self.client_attached(job),
            Event::ClientLeft(job) => self.client_left(job),
        }
    }

    /// Fires the timers that are due and starts what can start. Call it after any inputs, and at
    /// `next_timer`.
    pub fn settle(&mut self, now: Timestamp) -> Output {
        self.set_time(now);
        // A turn of the scheduler is no news. A spare that was given up would otherwise ask for the next, for ever.
        if self.timers.due(self.now).any(|timer| !matches!(timer, Timer::Answer | Timer::Round)) {
            self.forget_booted_spares();
        }
        loop {
            if let Some(job) = self.to_review.pop_first() {
                self.review_job(job);
            } else if let Some(timer) = self.timers.pop_due(self.now) {
                self.fire(timer);
            } else if !self.schedule()
                && !self.keep_replacements()
                && !self.keep_pool_minimums()
                && !self.dispatch_launches()
                && !self.call_programs()
            {
                if std::mem::take(&mut self.fleet_is_unsaved) {
                    self.output.changes.fleet = Some(FleetRecord::clone(&self.state.fleet));
                }
                self.write_annals();
                return std::mem::take(&mut self.output);
            }
        }
    }

    pub fn next_timer(&self) -> Option<Timestamp> {
        self.timers.next()
    }

    pub fn snapshot(&self) -> Snapshot {
        self.state.clone()
    }

    fn settings(&self) -> &Settings {
        &self.state.cluster.config.settings
    }

    fn fire(&mut self, timer: Timer) {
        match timer {
            Timer::Job(job) | Timer::Mail(job) => self.review_job(job),
            Timer::Forget(job) => self.forget_job(job),
            Timer::Step(step) | Timer::Stopping(step) => self.step_timed_out(step),
            Timer::Node(name) => self.review_node(&name),
            Timer::Resume(name) => self.resume_node(&name),
            Timer::Pause(name) => self.refresh_node(&name),
            Timer::Batch(batch) => self.review_batch(batch, None),
            Timer::Setback(supply) => self.review_setback(supply),
            Timer::Trigger(id) => self.review_trigger(id),
            Timer::Preemption => self.agenda.reconsider_all(),
            Timer::Answer => self.continue_rounds(Rounds::answer),
            Timer::Round => self.continue_rounds(Rounds::go_on),
            Timer::Submissions => self.forget_submissions(),
            Timer::Budgets => self.review_budgets(),
            Timer::Reservation(name) => self.review_reservation(&name),
            Timer::Limits => self.review_limits(),
            Timer::Usage => self.close_period(),
            Timer::Calls => self.calls.are_due = true,
            Timer::Silence(name) => self.give_up_on(&name),
            Timer::Client(job) => self.client_timed_out(job),
            Timer::Key(key) => self.review_key(key),
            Timer::Pulse => self.timers.pulse(self.now),
        }
    }

    fn take_input(&mut self, now: Timestamp) {
        self.set_time(now);
        self.forget_booted_spares();
    }

    fn set_time(&mut self, now: Timestamp) {
        if self.timers.are_overdue(now) {
            self.resumed = now;
        }
        self.timers.excuse_stall(now);
        self.now = now;
        self.state.cluster.calendar.now = now;
    }
}
