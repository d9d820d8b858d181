//! The nouns of a cluster. This crate does no I/O and knows none of Slurm's spellings.
//!
//! These types are stored and sent by field and variant name. A released name never changes, and
//! a new field is an `Option` or has `#[serde(default)]`.

pub mod accounting;
mod amendment;
mod annals;
mod backfill;
mod barrier;
mod binding;
mod catalogue;
mod cloud;
mod config;
mod consumption;
mod cron;
mod dependency;
mod extra;
mod fabric;
mod gauges;
mod hardware;
mod hooks;
pub mod hostlist;
mod ids;
mod index_set;
mod instance;
mod item;
mod job;
pub mod limits;
mod live;
mod mail;
mod money;
mod node;
mod order;
mod payload;
mod policy;
mod power_saving;
mod preemption;
mod priority;
mod privacy;
mod query;
mod refusal;
mod report;
mod request;
mod reservation;
mod resources;
mod retention;
mod run;
mod saved;
mod site_scripts;
mod statistics;
mod step;
mod time;
mod tres;
mod trigger;
mod units;
mod usage;
mod utilization;
mod wait;

pub use amendment::*;
pub use annals::*;
pub use backfill::*;
pub use barrier::*;
pub use binding::*;
pub use catalogue::*;
pub use cloud::*;
pub use config::*;
pub use consumption::*;
pub use cron::*;
pub use dependency::*;
pub use extra::*;
pub use fabric::*;
pub use gauges::*;
pub use hardware::*;
pub use hooks::*;
pub use ids::*;
pub use index_set::*;
pub use instance::*;
pub use item::*;
pub use job::*;
pub use live::*;
pub use mail::*;
pub use money::*;
pub use node::*;
pub use order::*;
pub use payload::*;
pub use policy::*;
pub use power_saving::*;
pub use preemption::*;
pub use priority::*;
pub use privacy::*;
pub use query::*;
pub use refusal::*;
pub use report::*;
pub use request::*;
pub use reservation::*;
pub use resources::*;
pub use retention::*;
pub use run::*;
pub use saved::*;
pub use site_scripts::*;
pub use statistics::*;
pub use step::*;
pub use time::*;
pub use tres::*;
pub use trigger::*;
pub use units::*;
pub use usage::*;
pub use utilization::*;
pub use wait::*;

/// Lets serde leave out a field that holds its default.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
