//! What users and the administrator do while the faults last, and how the administrator tidies up after.

use std::sync::Arc;
use std::time::Duration;

use drover_engine::{Answer, BatchBlobs, Caller, Command, Recollection};
use drover_model::{
    Gid, Hold, Job, JobAction, JobChange, JobFilter, JobRef, JobState, Node, NodeAction, NodeCount, Note,
    Owner, Power, QueueQuery, SignalTarget, Stage, StepNumber, TimeLimit, Uid, Urgency,
};

use crate::dice::Dice;
use crate::faults::kinds;
use crate::requests::{Wish, blob};
use crate::world::World;

pub const ROOT: Caller = Caller { uid: Uid::ROOT, is_admin: true };

pub const USERS: [u32; 2] = [1000, 1001];

pub fn owner(uid: Uid) -> Owner {
    Owner { uid, gid: Gid(100), user: uid.to_string(), group: "users".into(), entry: None }
}

kinds!(Deed {
    Cancel,
    CancelStep,
    Signal,
    Hold,
    Release,
    Requeue,
    Suspend,
    Update,
    Shrink,
    Drain,
    Down,
    Resume,
    Power,
    Reboot,
    Reconfigure,
    Look,
    Limit,
    Reserve,
});

pub struct Habits {
    pub wishes: Vec<Wish>,
    deeds: Vec<Deed>,
    allocation_percent: u32,
    /// Of jobs that run steps.
    pub step_percent: u32,
}

impl Habits {
    pub fn draw(dice: &mut Dice) -> Self {
        Self {
            wishes: dice.some(Wish::ALL, 45),
            deeds: dice.some(Deed::ALL, 40),
            allocation_percent: dice.pick(&[0, 10, 50]),
            step_percent: dice.pick(&[0, 30, 90]),
        }
    }

    /// Jobs of many sizes, which wait for nothing but room.
    pub fn of_a_crowd(dice: &mut Dice) -> Self {
        let mut wishes = dice.some(&[Wish::Memory, Wish::WholeNodes, Wish::Qos], 50);
        wishes.extend([Wish::ManyNodes, Wish::ManyCpus]);
        Self { wishes, deeds: Vec::new(), allocation_percent: 0, step_percent: 0 }
    }
}

impl World<'_> {
    /// Things are done in bursts, so that they share commits and race each other.
    pub fn plan_work(&mut self, storm: Duration) {
        for _ in 0..self.dice.number(if self.site.is_crowded { 30..50 } else { 3..20 }) {
            let (burst, spread) =
                (self.dice.up_to(storm - Duration::from_secs(20)), self.dice.pick(&[10, 20_000]));
            for _ in 0..self.dice.number(1..6) {
                let delay = burst + self.dice.millis(0..spread);
                self.after(delay, |world| match world.dice.any(&world.habits.deeds).copied() {
                    Some(deed) if world.dice.percent(50) => world.do_deed(deed),
                    _ => world.submit(),
                });
            }
        }
    }

    fn submit(&mut self) {
        let caller = Caller { uid: Uid(self.dice.pick(&USERS)), is_admin: false };
        let owner = owner(caller.uid);
        let batch = (!self.dice.percent(self.habits.allocation_percent)).then(|| BatchBlobs {
            script: blob(format!("script {}", self.dice.number(0..5))),
            invocation: blob(format!("environment {}", caller.uid)),
        });
        let submission = Box::new(self.draw_submission(batch.is_some()));
        let stays = batch.is_none() && !submission.request.unattended;
        let command =
            Command::Submit { submission, owner, user_entry: None, batch, recalled: Recollection::new() };
        self.call(caller.into(), command, move |world, outcome| {
            if let Some(Ok(Answer::Accepted(accepted))) = outcome {
                world.count("submissions accepted");
                if stays {
                    world.hold_allocation(caller, accepted.job);
                }
            }
        });
    }

    fn do_deed(&mut self, deed: Deed) {
        self.count(deed.name());
        let reason = || "maintenance".to_owned();
        let node_action = match deed {
            Deed::Drain => NodeAction::Drain(reason()),
            Deed::Down => NodeAction::Down(reason()),
            Deed::Resume => NodeAction::Resume,
            Deed::Power => self.dice.pick(&[
                NodeAction::PowerUp,
                NodeAction::PowerDown(Urgency::WhenIdle),
                NodeAction::PowerDown(Urgency::Now),
                NodeAction::PowerDown(Urgency::AfterJobs),
            ]),
            Deed::Reboot => NodeAction::Reboot { asap: self.dice.percent(50), then: None, reason: None },
            Deed::Reconfigure => {
                let setup = self.site.variant(&mut self.dice);
                return self.ask(ROOT, Command::Configure(setup));
            }
            Deed::Look => return self.look(),
            Deed::Limit => return self.tighten_limits(),
            Deed::Reserve => return self.reserve(),
            _ => return self.act_on_some_job(deed),
        };
        let Some(node) = self.dice.any(self.store.nodes.keys()).cloned() else { return };
        if matches!(deed, Deed::Drain | Deed::Down) && self.dice.percent(60) {
            let (nodes, delay) = (vec![node.clone()], self.dice.seconds(0..20));
            self.after(delay, |world| {
                world.ask(ROOT, Command::ActOnNodes { nodes, action: NodeAction::Resume })
            });
        }
        self.ask(ROOT, Command::ActOnNodes { nodes: vec![node], action: node_action });
    }

    /// Reads change nothing, but must work on any state.
    fn look(&mut self) {
        let Some(snapshot) = self.leader().map(|term| &self.controllers[&term].published) else { return };
        let query = QueueQuery { with_steps: true, with_forecast: true, ..QueueQuery::default() };
        snapshot.queue(ROOT, &query, self.now).expect("the whole queue can be listed");
        snapshot.nodes();
    }

    fn act_on_some_job(&mut self, deed: Deed) {
        let live = self.store.latest().filter(|job| job.run().is_some() && !job.has_ended());
        let live = self.dice.any(live).filter(|_| self.dice.percent(50)).cloned();
        let Some(job) = live.or_else(|| self.recent_job().and_then(|id| self.store.job(id).cloned())) else {
            return;
        };
        let named = match &job.array {
            Some(array) if self.dice.percent(50) => {
                let first = self.dice.number(0..array.extent.count);
                JobRef::Tasks(array.id, (first..first + self.dice.number(1..3)).collect())
            }
            _ => JobRef::Id(self.dice.pick(&[job.id, job.family()])),
        };
        let action = match deed {
            Deed::CancelStep => {
                JobAction::CancelStep(self.dice.pick(&[StepNumber::Batch, StepNumber::Numbered(0)]))
            }
            Deed::Signal => {
                JobAction::Signal { signal: self.dice.pick(&[9, 15]), to: SignalTarget::Everything }
            }
            Deed::Hold => JobAction::Hold { as_user: self.dice.percent(50) },
            Deed::Release => JobAction::Release,
            Deed::Requeue => JobAction::Requeue { hold: self.dice.pick(&[None, None, Some(Hold::Requeued)]) },
            Deed::Suspend => {
                let (named, delay) = (named.clone(), self.dice.seconds(0..60));
                self.after(delay, |world| world.act(named, JobAction::Resume));
                JobAction::Suspend
            }
            Deed::Update => JobAction::Update(vec![self.draw_change(&job)]),
            Deed::Shrink => JobAction::Update(vec![JobChange::Nodes(NodeCount::exactly(1))]),
            _ => JobAction::Cancel,
        };
        self.act(named, action);
    }

    fn draw_change(&mut self, job: &Job) -> JobChange {
        match self.dice.number(0..7) {
            0 => JobChange::TimeLimit(TimeLimit::Minutes(self.dice.number(1..5))),
            1 => JobChange::Nice(self.dice.pick(&[0, 20])),
            2 => JobChange::Top,
            3 => JobChange::ArrayThrottle(self.dice.pick(&[None, Some(1), Some(3)])),
            4 => JobChange::Begin(self.now + self.dice.seconds(0..60)),
            5 => JobChange::Licenses(Vec::new()),
            _ => JobChange::Dependencies(self.draw_dependencies(Some(job.family()))),
        }
    }

    fn act(&mut self, named: JobRef, action: JobAction) {
        let filter = Box::new(JobFilter::only(named));
        self.ask(ROOT, Command::Act { filter, action, recalled: Recollection::new() });
    }

    /// Undoes only what Drover leaves to a person, and says whether there was nothing to undo.
    pub fn tidy_up(&mut self) -> bool {
        self.switch_on_by_hand();
        let mut job_actions = Vec::new();
        for job in self.store.latest().filter(|job| !job.has_ended()) {
            job_actions.extend(job.hold.map(|_| (job.id, JobAction::Release)));
            job_actions
                .extend((job.state() == JobState::Suspended).then(|| (job.family(), JobAction::Resume)));
        }
        let returns = self.site.whole.config.settings.return_to_service;
        let needs_a_person = |node: &&Arc<Node>| {
            let is_manual = |note: &Note| {
                let is_switched = node.on_demand || node.cycle.stage != Stage::On;
                note.by.is_some() || is_switched || (!returns && node.power == Power::Static)
            };
            node.drain.iter().chain(&node.down).any(is_manual)
        };
        let nodes: Vec<_> =
            self.store.nodes.values().filter(needs_a_person).map(|node| node.name.clone()).collect();
        let is_whole = self.store.setup.as_ref() == Some(&self.site.whole);
        let is_tidy = !self.lift_limits() && is_whole && nodes.is_empty() && job_actions.is_empty();
        if !is_whole {
            self.ask(ROOT, Command::Configure(self.site.whole.clone()));
        }
        for node in nodes {
            self.ask(ROOT, Command::ActOnNodes { nodes: vec![node], action: NodeAction::Resume });
        }
        job_actions.into_iter().for_each(|(job, action)| self.act(JobRef::Id(job), action));
        is_tidy
    }
}
