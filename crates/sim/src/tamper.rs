//! Everything that goes into or out of the engine passes through here, so that tests can break the
//! engine from outside and see the checkers notice.

use drover_engine::{Command, Event, Output};
use drover_model::{Registration, Saved};

pub trait Tamper {
    fn saved(&self, _: &mut Saved) {}
    fn command(&self, _: &mut Command) {}
    fn event(&self, _: &mut Event) {}
    fn registration(&self, _: &mut Registration) {}
    fn output(&self, _: &mut Output) {}
}

pub struct Untouched;

impl Tamper for Untouched {}
