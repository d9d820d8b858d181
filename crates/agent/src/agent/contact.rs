//! The agent's connection to the controller: dialling, registering, heartbeats, and dialling again.

use std::path::Path;
use std::time::Duration;

use drover_model::Registration;
use drover_wire::{FromAgent, Request};
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::link::Link;
use super::{Event, after};

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

pub struct Contact {
    state: State,
    /// The controller has to hear of a change in the machine before it hears anything more.
    is_hanging_up: bool,
    /// How long to wait after the next failure to connect.
    pause: Duration,
}

enum State {
    Absent { dial_at: Instant },
    Registering(Link),
    Welcomed { link: Link, interval: Duration, beat_at: Instant },
}

impl Contact {
    pub fn new(dial_at: Instant) -> Self {
        Self { state: State::Absent { dial_at }, is_hanging_up: false, pause: FIRST_PAUSE }
    }

    pub fn is_welcomed(&self) -> bool {
        matches!(self.state, State::Welcomed { .. })
    }

    /// When to call `keep`.
    pub fn due(&self) -> Option<Instant> {
        match self.state {
            State::Absent { dial_at: due } | State::Welcomed { beat_at: due, .. } => Some(due),
            State::Registering(_) => None,
        }
    }

    /// Sends a heartbeat, or dials.
    pub fn keep(
        &mut self,
        socket: &Path,
        events: &mpsc::Sender<Event>,
        registration: impl FnOnce() -> Registration,
    ) {
        let open = |stream| Link::open(stream, events.clone(), Event::Controller);
        match &mut self.state {
            State::Welcomed { link, interval, beat_at } => {
                *beat_at = after(*interval);
                if link.is_flushed() {
                    link.send(&FromAgent::Heartbeat(crate::hardware::load()));
                }
            }
            State::Absent { .. } => match drover_wire::connect(socket).and_then(open) {
                Ok(link) => {
                    link.send(&Request::Register(Box::new(registration())));
                    self.state = State::Registering(link);
                }
                Err(_) => self.back_off(),
            },
            State::Registering(_) => {}
        }
    }

    /// Returns whether it answers a registration. A later welcome only brings new settings.
    pub fn welcome(&mut self, interval: Duration) -> bool {
        let is_first = matches!(self.state, State::Registering(_));
        let absent = State::Absent { dial_at: Instant::now() };
        if let State::Registering(link) | State::Welcomed { link, .. } =
            std::mem::replace(&mut self.state, absent)
        {
            self.state = State::Welcomed { link, interval, beat_at: after(interval) };
        }
        self.pause = FIRST_PAUSE;
        is_first
    }

    /// What cannot be sent now is sent after the next welcome.
    pub fn tell(&self, message: &FromAgent) {
        if let (State::Welcomed { link, .. }, false) = (&self.state, self.is_hanging_up) {
            link.send(message);
        }
    }

    pub fn hang_up(&mut self) {
        if let State::Registering(link) | State::Welcomed { link, .. } = &self.state {
            link.hang_up();
            self.is_hanging_up = true;
        }
    }

    /// The connection has ended.
    pub fn lose(&mut self) {
        self.is_hanging_up = false;
        self.back_off();
    }

    fn back_off(&mut self) {
        self.state = State::Absent { dial_at: after(self.pause) };
        self.pause = (self.pause * 2).min(LONGEST_PAUSE);
    }
}
