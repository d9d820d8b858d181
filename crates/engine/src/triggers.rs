//! Triggers: an event makes one go off, events within its offset share the run, and the run is then a notice.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use drover_model::limits::{MAX_TEXT_BYTES, MAX_TRIGGERS, MAX_TRIGGERS_OF_USER, check_size};
use drover_model::{
    Firing, Item, ItemKey, Job, JobId, Node, NodeName, Outcome, Owner, Phase, Refusal, RequestKey, Run,
    Timestamp, Topic, Trigger, TriggerEvent, TriggerFilter, TriggerRequest, TriggerSubject,
};

use crate::timers::Timer;
use crate::{Caller, Engine, Snapshot};

/// Nodes that fail together share one run of the program.
const GATHERING: Duration = Duration::from_secs(1);
/// How often idle nodes are looked for, and so how often a permanent trigger names them.
const IDLE_INTERVAL: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct Index {
    pub last_id: u32,
    of_jobs: BTreeSet<(JobId, u32)>,
    /// Those that wait for anything but a job's limit or end.
    general: BTreeSet<u32>,
}

impl Snapshot {
    pub fn triggers(&self, filter: TriggerFilter) -> impl Iterator<Item = &Arc<Trigger>> {
        self.triggers.values().filter(move |trigger| filter.admits(trigger))
    }

    fn is_watched(&self, node: &NodeName, subject: &TriggerSubject) -> bool {
        match subject {
            TriggerSubject::Cluster => true,
            TriggerSubject::Nodes(nodes) => nodes.contains(node),
            TriggerSubject::Job(id) => {
                let had = |run: &Run| {
                    let released = run.resizes.iter().flat_map(|resize| &resize.released);
                    released.chain(&run.shares).any(|share| share.node == *node)
                };
                self.tenants(node).any(|job| job.family() == *id)
                    || self.job(*id).and_then(|job| job.run()).is_some_and(had)
            }
        }
    }

    fn is_over(&self, job: JobId) -> bool {
        !self.knows(job) || self.finished(job).is_some()
    }

    fn check_trigger(&self, caller: Caller, request: &TriggerRequest) -> Result<(), Refusal> {
        let rules = self.config().settings.triggers;
        if rules.closed {
            return Err(Refusal::Declined("this cluster takes no new triggers (disable_triggers)".into()));
        }
        if !rules.open_to_users {
            caller.require_admin()?;
        }
        check_size("program", request.program.len(), MAX_TEXT_BYTES)?;
        let lacks_job = request.events.iter().any(|it| it.needs_job())
            && !matches!(request.subject, TriggerSubject::Job(_));
        if request.events.is_empty() || lacks_job || !request.program.starts_with('/') {
            return Err(Refusal::Malformed(
                "a trigger needs an event, its subject and a program's path".into(),
            ));
        }
        match &request.subject {
            TriggerSubject::Cluster => Ok(()),
            TriggerSubject::Nodes(nodes) => {
                let unknown = nodes.iter().find(|name| self.node(name).is_none());
                unknown.map_or(Ok(()), |name| Err(Refusal::UnknownNode(name.clone())))
            }
            TriggerSubject::Job(id) => match self.job(*id).ok_or(Refusal::UnknownJob)? {
                job if !caller.may_touch(job) => Err(Refusal::AccessDenied),
                _ if self.is_over(*id) => Err(Refusal::JobFinished),
                _ => Ok(()),
            },
        }
    }
}

impl Engine {
    pub(crate) fn set_trigger(
        &mut self,
        caller: Caller,
        key: RequestKey,
        owner: Owner,
        request: TriggerRequest,
    ) -> Result<(), Refusal> {
        let own = Vec::from_iter(self.state.triggers.values().filter(|it| it.owner.uid == owner.uid));
        if own.iter().any(|trigger| trigger.key == key) {
            return Ok(());
        }
        self.state.check_trigger(caller, &request)?;
        if own.iter().any(|trigger| trigger.request == request) {
            return Err(Refusal::DuplicateTrigger);
        }
        let most = if caller.is_admin { MAX_TRIGGERS } else { MAX_TRIGGERS_OF_USER };
        if own.len() >= most || self.state.triggers.len() >= MAX_TRIGGERS {
            return Err(Refusal::Declined(format!(
                "a user may have {MAX_TRIGGERS_OF_USER} triggers, and the cluster {MAX_TRIGGERS}"
            )));
        }
        self.trigger_index.last_id = self.trigger_index.last_id.wrapping_add(1);
        let id = self.trigger_index.last_id;
        self.output.changes.put_item(Item::LastTrigger(id));
        self.put_trigger(Trigger {
            id,
            key,
            owner,
            request,
            gathering: None,
            last_limit: None,
            last_idle: None,
        });
        self.timers.set(Timer::Trigger(id), Some(self.now));
        Ok(())
    }

    pub(crate) fn clear_triggers(&mut self, caller: Caller, filter: TriggerFilter) -> Result<(), Refusal> {
        let (own, others): (Vec<_>, Vec<_>) = self
            .state
            .triggers(filter)
            .cloned()
            .partition(|it| caller.is_admin || it.owner.uid == caller.uid);
        if own.is_empty() {
            return Err(if others.is_empty() { Refusal::UnknownTrigger } else { Refusal::AccessDenied });
        }
        own.iter().for_each(|trigger| self.remove_trigger(trigger));
        Ok(())
    }

    pub(crate) fn resume_trigger(&mut self, trigger: Arc<Trigger>) {
        self.timers.set(Timer::Trigger(trigger.id), Some(self.now));
        self.index_trigger(trigger);
    }

    fn put_trigger(&mut self, trigger: Trigger) {
        let trigger = Arc::new(trigger);
        self.output.changes.put_item(Item::Trigger(trigger.clone()));
        self.index_trigger(trigger);
    }

    fn index_trigger(&mut self, trigger: Arc<Trigger>) {
        if let TriggerSubject::Job(job) = trigger.request.subject {
            self.trigger_index.of_jobs.insert((job, trigger.id));
        }
        if !trigger.request.events.iter().all(|event| event.needs_job()) {
            self.trigger_index.general.insert(trigger.id);
        }
        self.state.triggers.insert(trigger.id, trigger);
    }

    fn remove_trigger(&mut self, trigger: &Trigger) {
        if let TriggerSubject::Job(job) = trigger.request.subject {
            self.trigger_index.of_jobs.remove(&(job, trigger.id));
        }
        self.trigger_index.general.remove(&trigger.id);
        self.state.triggers.remove(&trigger.id);
        self.timers.set(Timer::Trigger(trigger.id), None);
        self.output.changes.items.insert(ItemKey::Trigger(trigger.id), None);
    }

    /// Sets off the triggers that wait for this. An event of no node is one of the whole cluster.
    pub(crate) fn announce(&mut self, event: TriggerEvent, node: Option<&NodeName>) {
        let waiting =
            self.trigger_index.general.iter().map(|id| &self.state.triggers[id]).filter(|trigger| {
                trigger.request.events.contains(&event)
                    && node.is_none_or(|node| self.state.is_watched(node, &trigger.request.subject))
            });
        for mut trigger in Vec::from_iter(waiting.map(|trigger| Trigger::clone(trigger))) {
            let (id, due) = (trigger.id, self.now + delay(&trigger).max(GATHERING));
            let firing = go_off(&mut trigger, event, due);
            firing.nodes.extend(node.cloned());
            self.timers.hasten(Timer::Trigger(id), firing.due);
            self.put_trigger(trigger);
        }
    }

    pub(crate) fn announce_change(&mut self, old: &Node, new: &Node) {
        if self.trigger_index.general.is_empty() {
            return;
        }
        let turned = |was: bool, is: bool| !was && is;
        let drains = turned(old.drain.is_some(), new.drain.is_some());
        let events = [
            (TriggerEvent::Down, turned(old.down.is_some(), new.down.is_some())),
            (TriggerEvent::Up, turned(old.down.is_none(), new.down.is_none())),
            (TriggerEvent::Draining, drains),
            (TriggerEvent::Drained, drains && self.state.tenants(&new.name).next().is_none()),
        ];
        events
            .into_iter()
            .filter(|(_, happened)| *happened)
            .for_each(|(event, _)| self.announce(event, Some(&new.name)));
        if (old.down.is_some(), old.drain.is_some()) != (new.down.is_some(), new.drain.is_some()) {
            self.announce(TriggerEvent::Reconfigured, None);
        }
    }

    /// For a node whose last job has left it.
    pub(crate) fn announce_emptied(&mut self, name: &NodeName) {
        if !self.trigger_index.general.is_empty()
            && self.state.node(name).is_some_and(|node| node.drain.is_some())
        {
            self.announce(TriggerEvent::Drained, Some(name));
        }
    }

    pub(crate) fn review_triggers_of(&mut self, job: &Job) {
        let of = |job| self.trigger_index.of_jobs.range((job, 0)..=(job, u32::MAX)).map(|(_, id)| *id);
        BTreeSet::from_iter(of(job.id).chain(of(job.family())))
            .into_iter()
            .for_each(|id| self.review_trigger(id));
    }

    /// Does whatever is now due for a trigger, and sets its timer for the next such moment.
    pub(crate) fn review_trigger(&mut self, id: u32) {
        let Some(old) = self.state.triggers.get(&id).cloned() else { return };
        let mut trigger = Trigger::clone(&old);
        let is_over = matches!(trigger.request.subject, TriggerSubject::Job(job) if self.state.is_over(job));
        let wakes = [self.watch_limit(&mut trigger), self.watch_idle_nodes(&mut trigger)];
        if is_over && trigger.request.events.contains(&TriggerEvent::Finished) {
            let due = self.now + delay(&trigger);
            go_off(&mut trigger, TriggerEvent::Finished, due);
        }
        let firing = trigger.gathering.take_if(|firing| firing.due <= self.now);
        // Nothing more can happen to a job that is over, so its permanent triggers go too.
        let is_spent =
            (firing.is_some() && !trigger.request.permanent) || (is_over && trigger.gathering.is_none());
        if let Some(firing) = firing {
            self.post(Topic::Trigger(Arc::new(trigger.clone()), firing));
        }
        if is_spent {
            return self.remove_trigger(&trigger);
        }
        let due = trigger.gathering.as_ref().map(|firing| firing.due);
        self.timers.set(Timer::Trigger(id), wakes.into_iter().chain([due]).flatten().min());
        if trigger != *old {
            self.put_trigger(trigger);
        }
    }

    /// Returns when to look again.
    fn watch_limit(&self, trigger: &mut Trigger) -> Option<Timestamp> {
        let TriggerSubject::Job(id) = trigger.request.subject else { return None };
        let job = self.state.job(id).filter(|_| trigger.request.events.contains(&TriggerEvent::TimeLimit))?;
        let is_counting = match &job.phase {
            Phase::Running(run) => run.suspended_since.is_none(),
            _ => job.ending().is_some_and(|ending| ending.outcome == Outcome::Timeout),
        };
        let limit = job.run()?.expires().filter(|limit| is_counting && trigger.last_limit != Some(*limit))?;
        let noticed = limit - Duration::from_secs(trigger.request.offset.min(0).unsigned_abs().into());
        if noticed > self.now {
            return Some(noticed);
        }
        trigger.last_limit = Some(limit);
        let due = noticed + delay(trigger);
        go_off(trigger, TriggerEvent::TimeLimit, due);
        None
    }

    /// The same.
    fn watch_idle_nodes(&self, trigger: &mut Trigger) -> Option<Timestamp> {
        if !trigger.request.events.contains(&TriggerEvent::Idle) {
            return None;
        }
        if let Some(next) = trigger.last_idle.map(|at| at + IDLE_INTERVAL).filter(|next| *next > self.now) {
            return Some(next);
        }
        let since = self.now - delay(trigger);
        let idle = self.state.links.iter().filter(|(name, link)| {
            link.idle_since.is_some_and(|at| at <= since)
                && self.state.connected_since(name).is_some()
                && self.state.node(name).is_some_and(|node| node.down.is_none())
                && self.state.is_watched(name, &trigger.request.subject)
        });
        let idle = Vec::from_iter(idle.map(|(name, _)| name.clone()));
        if !idle.is_empty() {
            trigger.last_idle = Some(self.now);
            go_off(trigger, TriggerEvent::Idle, self.now).nodes.extend(idle);
        }
        Some(self.now + IDLE_INTERVAL)
    }
}

fn delay(trigger: &Trigger) -> Duration {
    Duration::from_secs(trigger.request.offset.max(0).unsigned_abs().into())
}

fn go_off(trigger: &mut Trigger, event: TriggerEvent, due: Timestamp) -> &mut Firing {
    trigger.gathering.get_or_insert(Firing { due, event, nodes: Default::default() })
}
