//! What `squeue` and `sinfo` share: fields, the `-o` and `-O` formats, sorting, and the lines round a table.

mod cell;
mod frame;
mod layout;
mod settings;

pub(crate) use cell::{Cell, sort_by_cell, sort_keys};
pub use frame::{Asked, Frame, Sink};
pub use layout::Field;
pub(crate) use layout::{Format, Layout};
pub use settings::Variables;
pub(crate) use settings::{Settings, list, read_options, usage};
