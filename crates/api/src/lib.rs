//! Slurm's REST API and its JSON shapes, less the HTTP. `--json` and `--yaml` print the same records.
//!
//! A record lists its fields once, in a function that both writes it and describes it for OpenAPI, in every
//! version. An operation asks the controller as any command does, so it has no rights of its own.

mod call;
mod document;
mod fault;
pub mod form;
mod openapi;
mod routes;
pub mod shape;
pub mod slurm;
pub mod slurmdb;
mod states;

pub use call::{Call, Caller};
pub use document::{Document, Origin, parse_body};
pub use drover_slurm::structured::{Dialect, Syntax, Version};
pub use fault::Fault;
pub use openapi::specification;
pub use routes::{Route, Routes, route};
