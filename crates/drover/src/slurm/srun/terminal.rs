//! The user's terminal, which is left as it was found.

use std::io;

use nix::sys::termios::{SetArg, Termios, tcgetattr, tcsetattr};
use nix::unistd::{getpgrp, tcgetpgrp, tcsetpgrp};

/// The terminal on standard input, while a child may change it. Dropping this takes it back.
pub struct Foreground(Termios);

impl Foreground {
    /// `None` unless this process is in a terminal's foreground.
    pub fn note() -> Option<Self> {
        (tcgetpgrp(io::stdin()) == Ok(getpgrp())).then(|| tcgetattr(io::stdin()).ok().map(Self))?
    }
}

impl Drop for Foreground {
    fn drop(&mut self) {
        // A group that still has members is the user's shell, which has put this one in the background.
        let is_vacant = |group| group == getpgrp() || nix::sys::signal::killpg(group, None).is_err();
        if tcgetpgrp(io::stdin()).is_ok_and(is_vacant) {
            let _ = tcsetpgrp(io::stdin(), getpgrp());
            let _ = tcsetattr(io::stdin(), SetArg::TCSANOW, &self.0);
        }
    }
}
