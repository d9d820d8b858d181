//! Agents' connections. Like TCP, each keeps its messages in order, and loses them only by breaking.

use std::collections::VecDeque;
use std::time::Duration;

use drover_engine::{AgentOrder, Event};
use drover_model::{Registration, Timestamp};

use crate::agent::MachineId;
use crate::controller::{Input, Term};
use crate::faults::Mishap;
use crate::world::World;

pub type LinkId = usize;

#[derive(Clone)]
pub enum ToAgent {
    Welcome,
    Order(AgentOrder),
    Closed,
}

#[derive(Clone)]
pub enum FromAgent {
    Register(Box<Registration>),
    Event(Event),
    Closed,
}

struct Lane<T> {
    messages: VecDeque<T>,
    /// When the last of them arrives.
    clear_at: Timestamp,
}

impl<T> Lane<T> {
    fn new() -> Self {
        Self { messages: VecDeque::new(), clear_at: Timestamp(0) }
    }

    fn push(&mut self, message: T, earliest: Timestamp) -> Timestamp {
        self.messages.push_back(message);
        self.clear_at = self.clear_at.max(earliest);
        self.clear_at
    }
}

pub struct Link {
    pub machine: MachineId,
    pub term: Term,
    /// The controller's end is open.
    is_served: bool,
    up: Lane<FromAgent>,
    down: Lane<ToAgent>,
}

impl World<'_> {
    pub fn open_link(&mut self, machine: MachineId, term: Term) -> LinkId {
        self.links.push(Link { machine, term, is_served: true, up: Lane::new(), down: Lane::new() });
        self.links.len() - 1
    }

    pub fn send_to_controller(&mut self, link: LinkId, message: FromAgent) {
        let repeats = matches!(message, FromAgent::Event(_)) && self.befalls(Mishap::RepeatedMessage);
        for message in std::iter::repeat_n(message, 1 + usize::from(repeats)) {
            let earliest = self.now + self.latency();
            let arrival = self.links[link].up.push(message, earliest);
            self.at(arrival, move |world| world.arrive(link, Self::reach_controller));
        }
    }

    pub fn send_to_agent(&mut self, link: LinkId, message: ToAgent) {
        if !self.links[link].is_served {
            return;
        }
        let repeats = self.befalls(Mishap::RepeatedMessage);
        for message in std::iter::repeat_n(message, 1 + usize::from(repeats)) {
            let earliest = self.now + self.latency();
            let arrival = self.links[link].down.push(message, earliest);
            self.at(arrival, move |world| world.arrive(link, Self::reach_agent));
        }
    }

    /// A message is due, unless a cut holds it up or a fault comes first.
    fn arrive(&mut self, link: LinkId, receive: fn(&mut World<'_>, LinkId)) {
        let machine = self.links[link].machine;
        self.maybe_strike_machine(machine);
        match self.machines[machine].cut_until {
            healed if healed > self.now => self.at(healed, move |world| world.arrive(link, receive)),
            _ => receive(self, link),
        }
    }

    fn reach_controller(world: &mut World<'_>, id: LinkId) {
        let link = &mut world.links[id];
        let Some(message) = link.up.messages.pop_front().filter(|_| link.is_served) else { return };
        let (term, node) = (link.term, world.machines[link.machine].host.node.clone());
        match message {
            FromAgent::Register(registration) => world.input(term, Input::Register(id, registration)),
            FromAgent::Event(event) => world.input(term, Input::FromAgent(id, node, event)),
            FromAgent::Closed => world.hang_up_on_agent(id, Duration::ZERO),
        }
    }

    fn reach_agent(world: &mut World<'_>, id: LinkId) {
        let link = &mut world.links[id];
        let (machine, message) = (link.machine, link.down.messages.pop_front());
        if let Some(message) = message.filter(|_| world.machines[machine].link == Some(id)) {
            world.agent_hears(machine, message);
        }
    }

    /// Closes the controller's end. What it has sent may be lost.
    pub fn hang_up_on_agent(&mut self, id: LinkId, silent_for: Duration) {
        if !self.links[id].is_served {
            return;
        }
        let sent = &mut self.links[id].down.messages;
        sent.truncate(self.dice.index(sent.len() + 1));
        self.send_to_agent(id, ToAgent::Closed);
        let link = &mut self.links[id];
        link.is_served = false;
        let (term, node) = (link.term, self.machines[link.machine].host.node.clone());
        self.input(term, Input::FromAgent(id, node.clone(), Event::Disconnected { node, silent_for }));
    }

    /// Closes the agent's end. What it has sent may be lost.
    pub fn hang_up_on_controller(&mut self, id: LinkId) {
        let sent = &mut self.links[id].up.messages;
        sent.truncate(self.dice.index(sent.len() + 1));
        self.send_to_controller(id, FromAgent::Closed);
    }

    /// The machine has stopped without a word, or is cut off. The controller misses its heartbeats.
    pub fn fall_silent(&mut self, machine: MachineId) {
        let patience = self.site.whole.config.settings.node_timeout / 2;
        let is_open = |(_, link): &(_, &Link)| link.machine == machine && link.is_served;
        for id in self.links.iter().enumerate().filter(is_open).map(|(id, _)| id).collect::<Vec<_>>() {
            if !self.machines[machine].is_on {
                self.links[id].up.messages.clear();
            }
            self.after(patience, move |world| {
                let machine = &world.machines[machine];
                if machine.link != Some(id) || machine.cut_until > world.now {
                    world.hang_up_on_agent(id, patience);
                }
            });
        }
    }

    pub fn break_links(&mut self, term: Term) {
        for id in 0..self.links.len() {
            if self.links[id].term == term {
                self.hang_up_on_agent(id, Duration::ZERO);
            }
        }
    }
}
