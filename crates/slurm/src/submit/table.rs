//! Every option of `sbatch`, `srun` and `salloc`, in groups.

mod binding;
mod gres;
mod job;
mod launch;
mod nearness;
mod oversight;
mod resources;
mod session;
mod tasks;
mod unsupported;

pub(super) use job::IGNORE_PBS_VARIABLE;
pub use session::Session;
pub use tasks::Tasks;

use super::given::Given;
use super::{Command, Options};
use crate::Failure;
use crate::getopt::{Flag, Support, Takes};

#[rustfmt::skip]
pub static OPTIONS: &[&[Row]] = &[
    job::ROWS,
    resources::ROWS,
    gres::ROWS,
    nearness::ROWS,
    launch::ROWS,
    oversight::ROWS,
    binding::ROWS,
    session::ROWS,
    tasks::ROWS,
    unsupported::NO_EFFECT,
    unsupported::REFUSED,
];

pub type Action = fn(&mut Options, &Given) -> Result<(), Failure>;

pub struct Row {
    pub flag: Flag<Action>,
    /// Checks the value of an option that has no effect.
    pub(super) check: Option<Action>,
    /// For each command that has the option, its input variables. A later one beats an earlier one.
    sbatch: Option<Variables>,
    srun: Option<Variables>,
    salloc: Option<Variables>,
}

type Variables = &'static [&'static str];

/// The options that a command has.
pub fn rows(command: Command) -> impl Iterator<Item = &'static Row> + Clone {
    OPTIONS.iter().copied().flatten().filter(move |row| row.variables(command).is_some())
}

impl Row {
    /// `None` if the command does not have the option.
    pub fn variables(&self, command: Command) -> Option<Variables> {
        match command {
            Command::Sbatch => self.sbatch,
            Command::Srun => self.srun,
            Command::Salloc => self.salloc,
        }
    }

    const fn new(long: &'static str, takes: Takes, support: Support<Action>) -> Self {
        Self {
            flag: Flag::new(long, None, takes, support),
            check: None,
            sbatch: None,
            srun: None,
            salloc: None,
        }
    }

    const fn short(mut self, letter: char) -> Self {
        self.flag.short = Some(letter);
        self
    }

    const fn checked(self, check: Action) -> Self {
        Self { check: Some(check), ..self }
    }

    const fn sbatch(self, variables: Variables) -> Self {
        Self { sbatch: Some(variables), ..self }
    }

    const fn srun(self, variables: Variables) -> Self {
        Self { srun: Some(variables), ..self }
    }

    const fn salloc(self, variables: Variables) -> Self {
        Self { salloc: Some(variables), ..self }
    }

    /// Every command has it, and no variable sets it.
    const fn all(self) -> Self {
        self.both().salloc(&[])
    }

    /// `sbatch` and `srun` have it, and no variable sets it.
    const fn both(self) -> Self {
        self.sbatch(&[]).srun(&[])
    }
}

const fn works(long: &'static str, takes: Takes, help: &'static str, action: Action) -> Row {
    Row::new(long, takes, Support::Works(action, help))
}

/// An option whose last value is read by name, once all the options are known.
const fn read_later(long: &'static str, takes: Takes, help: &'static str) -> Row {
    works(long, takes, help, |_, _| Ok(()))
}

const fn no_effect(long: &'static str, takes: Takes, why: &'static str) -> Row {
    Row::new(long, takes, Support::NoEffect(why))
}

const fn refused(long: &'static str, takes: Takes, why: &'static str) -> Row {
    Row::new(long, takes, Support::Refused(why))
}

fn set<T>(place: &mut T, value: T) -> Result<(), Failure> {
    *place = value;
    Ok(())
}
