//! What a job's processes are told: the names of their files, and their variables.

mod files;

pub use files::*;
