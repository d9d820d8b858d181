//! The supervisor's ends of one task's input, output and error: pipes, or a terminal.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use drover_model::{Owner, TaskSetup, WindowSize};
use drover_wire::task_io::Channel;
use nix::fcntl::{FcntlArg, FdFlag, OFlag, fcntl};
use nix::libc;
use nix::pty::{Winsize, openpty};
use nix::sys::termios::{SetArg, cfmakeraw, tcgetattr, tcsetattr};

use crate::supervisor::account;
use crate::supervisor::output::Lines;

pub struct Streams {
    pub rank: u32,
    pub input: Option<File>,
    /// How much of the current chunk it has been given.
    pub given: usize,
    pub outlets: [Outlet; 2],
}

pub struct Outlet {
    pub channel: Channel,
    pub pipe: Option<File>,
    pub lines: Lines,
    /// Where labelled output goes if not to `srun`.
    pub file: Option<File>,
}

impl Streams {
    /// Also returns the task's ends of its input, output and error.
    pub fn open(rank: u32, setup: &TaskSetup, owner: &Owner) -> io::Result<(Self, [OwnedFd; 3])> {
        let thrice = |end: OwnedFd| io::Result::Ok([end.try_clone()?, end.try_clone()?, end]);
        let (ours, theirs) = match setup.terminal {
            Some(size) if rank == 0 => {
                let (master, slave) = terminal(Some(size))?;
                ([Some(master.try_clone()?), Some(master), None], thrice(slave)?)
            }
            Some(_) => (
                [None, None, None],
                thrice(File::options().read(true).write(true).open("/dev/null")?.into())?,
            ),
            None => {
                let ((its_input, input), (error, its_error)) = (pipe()?, pipe()?);
                // The C library holds back nothing from a terminal. A machine has only so many.
                let (output, its_output) =
                    if setup.unbuffered { plain_terminal().or_else(|_| pipe()) } else { pipe() }?;
                ([Some(input), Some(output), Some(error)], [its_input, its_output, its_error])
            }
        };
        for (ours, theirs) in ours.iter().zip(&theirs) {
            let Some(ours) = ours else { continue };
            fcntl(ours, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
            // Otherwise the task could not open it again, as /dev/stderr.
            account::hand_over(theirs, owner)?;
        }
        let [input, output, error] = ours.map(|end| end.map(File::from));
        let outlets = [(Channel::Output, output), (Channel::Error, error)].map(|(channel, pipe)| Outlet {
            channel,
            pipe,
            lines: Lines::new(setup.unbuffered),
            file: None,
        });
        let gets_input = setup.files.input.is_none() && setup.input_rank.is_none_or(|only| only == rank);
        Ok((Self { rank, input: input.filter(|_| gets_input), given: 0, outlets }, theirs))
    }

    /// A task that has no terminal notices nothing.
    pub fn resize(&self, size: WindowSize) {
        if let Some(master) = &self.outlets[0].pipe {
            // SAFETY: the request reads one `winsize`, which lives through the call.
            unsafe { libc::ioctl(master.as_raw_fd(), libc::TIOCSWINSZ, &window(size)) };
        }
    }
}

fn pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    io::pipe().map(|(reader, writer)| (reader.into(), writer.into()))
}

fn window(size: WindowSize) -> Winsize {
    Winsize { ws_row: size.rows, ws_col: size.columns, ws_xpixel: 0, ws_ypixel: 0 }
}

/// Its master and its slave.
fn terminal(size: Option<WindowSize>) -> io::Result<(OwnedFd, OwnedFd)> {
    let ends = openpty(size.map(window).as_ref(), None)?;
    for end in [&ends.master, &ends.slave] {
        fcntl(end, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
    }
    Ok((ends.master, ends.slave))
}

/// One that passes every byte as it is.
fn plain_terminal() -> io::Result<(OwnedFd, OwnedFd)> {
    let (master, slave) = terminal(None)?;
    let mut settings = tcgetattr(&slave)?;
    cfmakeraw(&mut settings);
    tcsetattr(&slave, SetArg::TCSANOW, &settings)?;
    Ok((master, slave))
}
