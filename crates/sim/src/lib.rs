//! The real engine and scheduler in a simulated cluster. One seed draws the site, the work and the
//! faults. Then the faults stop, and the cluster must come to rest.

mod agent;
mod calls;
mod checkers;
mod cloud;
mod controller;
mod dice;
mod faults;
mod network;
mod policy;
mod programs;
mod requests;
mod sessions;
mod site;
mod store;
mod supervisor;
mod tamper;
#[cfg(test)]
mod tests;
mod trace;
mod users;
mod world;

use std::collections::BTreeMap;
use std::fmt;

use crate::tamper::Untouched;
use crate::world::World;

/// How often each thing happened.
pub type Tally = BTreeMap<&'static str, u64>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub seed: u64,
    pub checker: &'static str,
    pub problem: String,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { seed, checker, problem } = self;
        writeln!(f, "seed {seed} fails `{checker}`: {problem}")?;
        write!(f, "replay it with: cargo run -p drover-sim -- --trace {seed}")
    }
}

/// Runs one seed. `trace` is given a line for each thing that happens.
pub fn run(seed: u64, trace: Option<&mut dyn FnMut(&str)>) -> Result<Tally, Failure> {
    World::new(seed, &Untouched, trace.map(|sink| sink as _)).run()
}
