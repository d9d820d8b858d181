//! The user's terminal, which is left as it was found.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::sync::atomic::{AtomicBool, Ordering};

use drover_model::WindowSize;
use nix::errno::Errno;
use nix::libc;
use nix::sys::termios::{SetArg, Termios, cfmakeraw, tcgetattr, tcsetattr};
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

/// A terminal that stands in for a task's own.
pub struct Terminal {
    file: File,
    /// The user named its descriptor, so the task's output goes there too.
    pub is_named: bool,
}

/// While this lives, the terminal passes every key and every byte as it is.
pub struct Raw(File, Termios);

static IS_RAW: AtomicBool = AtomicBool::new(false);

impl Terminal {
    pub fn open(descriptor: RawFd) -> io::Result<Self> {
        // SAFETY: the request takes a number, and fails if the descriptor is not open.
        let copy = Errno::result(unsafe { libc::fcntl(descriptor, libc::F_DUPFD_CLOEXEC, 3) })?;
        // SAFETY: the kernel has just made this descriptor for us.
        let terminal = Self { file: unsafe { File::from_raw_fd(copy) }, is_named: descriptor != 0 };
        terminal.size().map(|_| terminal)
    }

    pub fn file(&self) -> io::Result<File> {
        self.file.try_clone()
    }

    pub fn size(&self) -> io::Result<WindowSize> {
        let mut size = libc::winsize { ws_row: 0, ws_col: 0, ws_xpixel: 0, ws_ypixel: 0 };
        // SAFETY: the request writes one `winsize`, which lives through the call.
        Errno::result(unsafe { libc::ioctl(self.file.as_raw_fd(), libc::TIOCGWINSZ, &mut size) })?;
        Ok(WindowSize { rows: size.ws_row, columns: size.ws_col })
    }

    /// From the background it changes nothing, since the terminal is then another program's.
    pub fn make_raw(&self) -> Option<Raw> {
        if tcgetpgrp(&self.file).is_ok_and(|group| group != getpgrp()) {
            return None;
        }
        let raw = Raw(self.file().ok()?, tcgetattr(&self.file).ok()?);
        let mut settings = raw.1.clone();
        cfmakeraw(&mut settings);
        tcsetattr(&self.file, SetArg::TCSANOW, &settings).ok()?;
        IS_RAW.store(!self.is_named && io::stderr().is_terminal(), Ordering::Relaxed);
        Some(raw)
    }
}

impl Drop for Raw {
    fn drop(&mut self) {
        let _ = tcsetattr(&self.0, SetArg::TCSANOW, &self.1);
        IS_RAW.store(false, Ordering::Relaxed);
    }
}

/// Lines for standard error, where a raw terminal would not return to the margin by itself.
pub fn with_line_ends(lines: &[u8]) -> Cow<'_, [u8]> {
    match IS_RAW.load(Ordering::Relaxed) {
        true => Vec::from_iter(lines.split(|&byte| byte == b'\n')).join(&b"\r\n"[..]).into(),
        false => lines.into(),
    }
}
