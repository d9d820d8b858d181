//! What a job's processes are told: the names of their files, and their variables.

mod allocation;
mod binding;
mod ensemble;
mod files;
mod notices;
mod site_scripts;
mod variables;

pub use allocation::is_per_group;
pub use binding::*;
pub use files::*;
pub use notices::*;
pub use variables::*;
