//! A cloud that keeps the `Provider` contract and no more, and each controller's calls to it, which are
//! made one after another as in `controller/src/cloud.rs`.

use std::collections::BTreeMap;
use std::time::Duration;

use drover_engine::{CloudOrder, Event};
use drover_model::{InstanceId, LaunchKey, LiveInstance, MachineName, Timestamp};

use crate::agent::MachineId;
use crate::checkers::{Fact, Host};
use crate::controller::{Input, Term};
use crate::dice::Dice;
use crate::faults::Mishap;
use crate::trace::note;
use crate::world::World;

/// Longer than the real controller's, since each inventory is an event.
const SHORTEST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(20);

struct Instance {
    machine: MachineId,
    /// Set when it ends.
    listed_until: Option<Timestamp>,
}

pub struct Cloud {
    instances: BTreeMap<LaunchKey, Instance>,
    /// The key of an instance that is no longer listed launches a new one.
    forgets_keys: bool,
    longest_shutdown: Duration,
}

impl Cloud {
    pub fn draw(dice: &mut Dice) -> Self {
        let longest_shutdown = Duration::from_secs(dice.pick(&[0, 2, 15]));
        Self { instances: BTreeMap::new(), forgets_keys: dice.percent(50), longest_shutdown }
    }
}

#[derive(Default)]
pub struct Executor {
    orders: Vec<CloudOrder>,
    is_busy: bool,
    /// Counts its rounds of calls, so that a pause that an order cut short is not also waited out.
    round: u64,
    pause: Duration,
}

pub fn instance_id(key: &LaunchKey) -> InstanceId {
    format!("i-{}", key.serial).into()
}

impl World<'_> {
    pub fn live_instances(&self) -> impl Iterator<Item = &LaunchKey> {
        self.cloud
            .instances
            .iter()
            .filter(|(_, instance)| instance.listed_until.is_none())
            .map(|(key, _)| key)
    }

    pub fn order_cloud(&mut self, term: Term, order: CloudOrder) {
        self.controller(term).executor.orders.push(order);
        self.begin_round(term);
    }

    fn begin_round(&mut self, term: Term) {
        let executor = &mut self.controller(term).executor;
        if !std::mem::replace(&mut executor.is_busy, true) {
            executor.round += 1;
            let arrival = self.now + self.cloud_latency();
            self.step_at(term, arrival, move |world| world.make_calls(term));
        }
    }

    fn make_calls(&mut self, term: Term) {
        let executor = &mut self.controller(term).executor;
        let orders = std::mem::take(&mut executor.orders);
        let pause = if orders.is_empty() { executor.pause * 2 } else { Duration::ZERO };
        executor.pause = pause.clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        let results: Vec<_> = orders.into_iter().filter_map(|order| self.carry_out(order)).collect();
        let answered = self.now + self.cloud_latency();
        self.step_at(term, answered, move |world| {
            results.into_iter().for_each(|result| world.input(term, Input::Event(result)));
            let inventory = (!world.befalls(Mishap::FailedListing)).then(|| world.list());
            let listed = world.now + SHORTEST_PAUSE + world.cloud_latency();
            world.step_at(term, listed, move |world| world.end_round(term, inventory));
        });
    }

    fn end_round(&mut self, term: Term, inventory: Option<Vec<LiveInstance>>) {
        inventory.into_iter().for_each(|live| self.input(term, Input::Event(Event::Inventory(live))));
        let executor = &mut self.controller(term).executor;
        executor.is_busy = false;
        if !executor.orders.is_empty() {
            return self.begin_round(term);
        }
        let (round, pause) = (executor.round, executor.pause);
        if self.site.whole.config.cloud.is_some() {
            self.after(pause, move |world| {
                if world.controllers.get(&term).is_some_and(|controller| controller.executor.round == round) {
                    world.begin_round(term);
                }
            });
        }
    }

    /// A dead controller's calls may still reach the cloud, after its successor's.
    pub fn orphan_cloud_orders(&mut self, term: Term) {
        for order in std::mem::take(&mut self.controller(term).executor.orders) {
            if self.dice.percent(50) {
                let delay = self.dice.seconds(0..20);
                self.after(delay, |world| _ = world.carry_out(order));
            }
        }
    }

    fn carry_out(&mut self, order: CloudOrder) -> Option<Event> {
        match order {
            CloudOrder::Launch { key, machine } => {
                let result = self.launch(&key, machine).map(|()| instance_id(&key)).map_err(String::from);
                note!(self, "cloud answers the launch of {}.{}: {result:?}", key.node, key.serial);
                return Some(Event::Launched { key, result });
            }
            CloudOrder::Terminate(key) => self.terminate(&key),
            CloudOrder::Survey => {}
        }
        None
    }

    fn launch(&mut self, key: &LaunchKey, machine: MachineName) -> Result<(), &'static str> {
        if self.befalls(Mishap::RefusedLaunch) {
            return Err("no capacity");
        }
        if self.befalls(Mishap::LaunchInDoubt) {
            let (key, delay) = (key.clone(), self.dice.pick(&[0, 1, 30]));
            self.after(Duration::from_secs(delay), move |world| world.create(&key, &machine));
            return Err("the call timed out");
        }
        self.create(key, &machine);
        Ok(())
    }

    fn create(&mut self, key: &LaunchKey, machine: &MachineName) {
        let is_forgotten = |old: &Instance| old.listed_until.is_some_and(|until| until < self.now);
        if self.cloud.instances.get(key).is_some_and(|old| !(self.cloud.forgets_keys && is_forgotten(old))) {
            return;
        }
        self.count("instances launched");
        let (hardware, mut boot_time) = self.site.machine(machine);
        boot_time = self.dice.up_to(boot_time);
        if self.befalls(Mishap::SlowBoot) {
            boot_time += self.dice.seconds(30..400);
        }
        let machine = self.add_machine(Host { node: key.node.clone(), launch: Some(key.clone()) }, hardware);
        self.cloud.instances.insert(key.clone(), Instance { machine, listed_until: None });
        self.switch_on(machine, boot_time);
    }

    fn terminate(&mut self, key: &LaunchKey) {
        let live = self.cloud.instances.get(key).filter(|instance| instance.listed_until.is_none());
        let Some(machine) = live.map(|instance| instance.machine) else { return };
        self.witness(Fact::Terminated(key));
        if !self.befalls(Mishap::FailedTermination) {
            let delay = self.dice.up_to(self.cloud.longest_shutdown);
            self.after(delay, move |world| world.end_instance(machine));
        }
    }

    pub fn end_instance(&mut self, machine: MachineId) {
        let lag =
            if self.befalls(Mishap::LaggingListing) { self.dice.seconds(1..60) } else { Duration::ZERO };
        let is_it = |instance: &&mut Instance| instance.machine == machine && instance.listed_until.is_none();
        if let Some(instance) = self.cloud.instances.values_mut().find(is_it) {
            instance.listed_until = Some(self.now + lag);
            note!(self, "{} ends", self.machines[machine].host);
            self.switch_off(machine);
        }
    }

    fn list(&self) -> Vec<LiveInstance> {
        let instances = self.cloud.instances.iter();
        let listed =
            instances.filter(|(_, instance)| instance.listed_until.is_none_or(|until| until >= self.now));
        listed.map(|(key, _)| LiveInstance { key: key.clone(), id: instance_id(key) }).collect()
    }
}
