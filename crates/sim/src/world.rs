//! Simulated time, and everything that lives in it.

use std::collections::BTreeMap;
use std::time::Duration;

use drover_model::Timestamp;

use crate::agent::Machine;
use crate::calls::Calls;
use crate::checkers::{self, Checker, Fact, Scene};
use crate::cloud::Cloud;
use crate::controller::{Controller, Term};
use crate::dice::Dice;
use crate::faults::Mix;
use crate::network::Link;
use crate::programs::Programs;
use crate::sessions::Sessions;
use crate::site::Site;
use crate::store::Store;
use crate::tamper::Tamper;
use crate::trace::{Sink, note};
use crate::users::Habits;
use crate::{Failure, Tally};

pub const EPOCH: Timestamp = Timestamp(1_800_000_000_000);
/// Longer than all of a seed's work takes, one job after another.
const TIME_TO_REST: Duration = Duration::from_secs(12 * 60 * 60);
const INSPECTION_INTERVAL: Duration = Duration::from_secs(60);
/// Far more than any seed needs, unless the cluster is in a loop.
const MAX_EVENTS: u64 = 2_000_000;

pub type Action = Box<dyn FnOnce(&mut World<'_>)>;

pub struct World<'a> {
    pub seed: u64,
    pub now: Timestamp,
    agenda: BTreeMap<(Timestamp, u64), Action>,
    serial: u64,
    pub dice: Dice,
    pub site: Site,
    pub mix: Mix,
    pub habits: Habits,
    pub store: Store,
    pub controllers: BTreeMap<Term, Controller>,
    /// What to do once a controller has started.
    pub awaiting_leader: Vec<Action>,
    pub machines: Vec<Machine>,
    pub links: Vec<Link>,
    pub cloud: Cloud,
    pub programs: Programs,
    pub calls: Calls,
    pub sessions: Sessions,
    pub tamper: &'a dyn Tamper,
    pub trace: Option<Sink<'a>>,
    checkers: Vec<Box<dyn Checker>>,
    tally: Tally,
    verdict: Option<Result<(), Failure>>,
}

impl<'a> World<'a> {
    pub fn new(seed: u64, tamper: &'a dyn Tamper, trace: Option<Sink<'a>>) -> Self {
        let mut dice = Dice::new(seed);
        let site = Site::draw(&mut dice);
        let (mix, habits) = match site.is_crowded {
            true => (Mix::default(), Habits::of_a_crowd(&mut dice)),
            false => (Mix::draw(&mut dice), Habits::draw(&mut dice)),
        };
        Self {
            seed,
            now: EPOCH,
            agenda: BTreeMap::new(),
            serial: 0,
            checkers: checkers::all(&site),
            site,
            mix,
            habits,
            cloud: Cloud::draw(&mut dice),
            dice,
            store: Store::default(),
            controllers: BTreeMap::new(),
            awaiting_leader: Vec::new(),
            machines: Vec::new(),
            links: Vec::new(),
            programs: Programs::default(),
            calls: Calls::default(),
            sessions: Sessions::default(),
            tamper,
            trace,
            tally: Tally::new(),
            verdict: None,
        }
    }

    pub fn run(mut self) -> Result<Tally, Failure> {
        note!(self, "{:?}", self.mix);
        self.install_machines();
        self.start_controller();
        let storm = self.dice.seconds(60..600);
        self.plan_work(storm);
        self.plan_faults(storm);
        self.after(storm, |world| {
            note!(world, "the faults stop");
            world.mix = Mix::default();
            world.inspect(world.now + TIME_TO_REST);
        });
        let mut events = 0;
        while self.verdict.is_none() {
            let ((at, _), action) = self.agenda.pop_first().expect("an inspection is always planned");
            self.now = at;
            action(&mut self);
            events += 1;
            if events == MAX_EVENTS {
                self.fail("progress", format!("the cluster is still busy after {events} events"));
            }
        }
        self.tally.insert("events", events);
        self.verdict.unwrap_or(Ok(())).map(|()| self.tally)
    }

    pub fn after(&mut self, delay: Duration, action: impl FnOnce(&mut World<'_>) + 'static) {
        self.at(self.now + delay, action);
    }

    pub fn at(&mut self, time: Timestamp, action: impl FnOnce(&mut World<'_>) + 'static) {
        self.plan_action(time, Box::new(action));
    }

    fn plan_action(&mut self, time: Timestamp, action: Action) {
        let order = self.next_serial();
        self.agenda.insert((time.max(self.now), order), action);
    }

    pub fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    pub fn count(&mut self, what: &'static str) {
        *self.tally.entry(what).or_default() += 1;
    }

    /// Shows the checkers what has happened.
    pub fn witness(&mut self, fact: Fact<'_>) {
        self.trace_fact(&fact);
        let store = &self.store;
        let objection = |checker: &mut Box<dyn Checker>| {
            checker.observe(&fact, store).err().map(|problem| (checker.name(), problem))
        };
        if let Some((checker, problem)) = self.checkers.iter_mut().find_map(objection) {
            self.fail(checker, problem);
        }
    }

    fn fail(&mut self, checker: &'static str, problem: String) {
        self.verdict.get_or_insert(Err(Failure { seed: self.seed, checker, problem }));
    }

    /// Ends the run once every checker is content with how things stand.
    fn inspect(&mut self, deadline: Timestamp) {
        let is_tidy = self.tidy_up();
        let scene = Scene {
            store: &self.store,
            instances: self.live_instances().collect(),
            groups: self.cloud.groups(),
            switched_on: self.machines_on_demand().collect(),
            known_steps: self.machines.iter().flat_map(Machine::known_steps).collect(),
            open_calls: self.calls.open(),
            is_tidy,
        };
        let objection = self
            .checkers
            .iter()
            .find_map(|checker| checker.at_rest(&scene).err().map(|problem| (checker.name(), problem)));
        match objection {
            None => _ = self.verdict.get_or_insert(Ok(())),
            Some((checker, problem)) if self.now >= deadline => self.fail(checker, problem),
            Some(_) => self.after(INSPECTION_INTERVAL, move |world| world.inspect(deadline)),
        }
    }
}
