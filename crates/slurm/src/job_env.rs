//! What a job's processes are told: the names of their files, and their variables.

mod files;
mod notices;
mod variables;

pub use files::*;
pub use notices::*;
pub use variables::*;
