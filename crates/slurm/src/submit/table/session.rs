//! Options for how `salloc` holds an allocation.

use super::{Given, Options, Row, set, works};
use crate::getopt::Takes::{Nothing, OptionalValue};
use crate::{Failure, values};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Session {
    /// `None` rings only after a long wait.
    pub bell: Option<bool>,
    /// Signal the command if the allocation is taken away.
    pub kill_command: bool,
    /// `None` is SIGHUP for an interactive session, else SIGTERM.
    pub kill_signal: Option<i32>,
}

#[rustfmt::skip]
pub const ROWS: &[Row] = &[
    works("bell", Nothing, "Ring the terminal's bell when the allocation is granted",
        |o, _| set(&mut o.session.bell, Some(true)))
        .salloc(&["SALLOC_BELL"]),
    works("kill-command", OptionalValue("SIGNAL"), "Signal the command if the allocation is taken away",
        kill_command)
        .short('K').salloc(&["SALLOC_KILL_CMD"]),
    works("no-bell", Nothing, "Never ring the terminal's bell",
        |o, _| set(&mut o.session.bell, Some(false)))
        .salloc(&["SALLOC_NO_BELL"]),
    works("no-shell", Nothing, "Run no command, and leave the allocation standing",
        |o, _| set(&mut o.request.unattended, true))
        .salloc(&[]),
];

fn kill_command(options: &mut Options, given: &Given) -> Result<(), Failure> {
    let signal = |text| values::signal(text).filter(|signal| *signal > 0).ok_or_else(|| given.invalid());
    options.session.kill_signal = given.value.map(signal).transpose()?;
    set(&mut options.session.kill_command, true)
}
