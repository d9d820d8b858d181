//! Mail about jobs: what a job asks for, and what is sent.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::Exit;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Mail {
    pub events: BTreeSet<MailEvent>,
    /// `None` asks for the owner's, which the controller fills in.
    pub address: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum MailEvent {
    /// Each task of an array is written about, in place of the array.
    EachTask,
    InvalidDependency,
    Begin,
    End,
    Fail,
    Requeue,
    /// It never happens, since there are no burst buffers.
    StageOut,
    /// This percentage of the time limit has been used.
    TimeUsed(u8),
}

impl Mail {
    /// Whether a mail program can take it for nothing but addresses: no option, file, pipe or shell text.
    pub fn is_address(text: &str) -> bool {
        text.split(',').all(|address| {
            address.starts_with(|first: char| first.is_alphanumeric() || first == '_')
                && address.chars().all(|it| it.is_alphanumeric() || "._%+-=:@".contains(it))
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Letter {
    pub event: MailEvent,
    pub at: crate::Timestamp,
    /// Present if it is about a whole array.
    pub summary: Option<ArraySummary>,
}

/// How the tasks of an array that has begun have exited so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ArraySummary {
    /// The lowest and the highest.
    pub codes: Option<(u8, u8)>,
    pub highest_signal: Option<u8>,
}

impl ArraySummary {
    pub fn add(&mut self, exit: Exit) {
        match exit {
            Exit::Code(code) => {
                let (least, most) = self.codes.unwrap_or((code, code));
                self.codes = Some((least.min(code), most.max(code)));
            }
            Exit::Signal(signal) => self.highest_signal = self.highest_signal.max(Some(signal)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_never_an_option_a_file_or_shell_text() {
        for good in ["alice", "a.b+c@x-y.org", "a@x,b@y", "józef@x.pl"] {
            assert!(Mail::is_address(good), "{good}");
        }
        for bad in ["", "-oQ/tmp", "a,-x", "|cat", "/etc/motd", "+box", "a b", "a\nb", "$(id)@x", "a;b", "a,"]
        {
            assert!(!Mail::is_address(bad), "{bad}");
        }
    }
}
