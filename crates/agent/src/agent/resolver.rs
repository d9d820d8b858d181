//! Which of a job's node names this machine resolves rightly by itself.
//!
//! DNS may be slow or absent, so no launch waits for it: a thread asks, and until it has an answer the
//! name counts as missing.

use std::collections::HashMap;
use std::net::{IpAddr, ToSocketAddrs};
use std::os::unix::fs::MetadataExt;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use drover_model::limits::MAX_HOSTS;
use drover_wire::{NamedAddress, lock};

use crate::hosts_file;

const FRESH_FOR: Duration = Duration::from_secs(60);
const MAX_QUESTIONS: usize = 4096;

#[derive(Default)]
struct Answer {
    addresses: Vec<IpAddr>,
    given: Option<Instant>,
    is_awaited: bool,
}

type Answers = Mutex<HashMap<String, Answer>>;

#[derive(Default)]
pub struct Resolver {
    /// The inode and the time of change that `listed` was read at.
    stamp: Option<(u64, i64, i64)>,
    listed: HashMap<String, Vec<IpAddr>>,
    answers: Arc<Answers>,
    questions: Option<SyncSender<String>>,
}

/// `is_alone` if the job has no other machine.
fn is_right(found: &[IpAddr], reported: IpAddr, is_alone: bool) -> bool {
    match found.iter().any(IpAddr::is_loopback) {
        _ if reported.is_loopback() => !found.is_empty(),
        true => is_alone,
        false => found.contains(&reported),
    }
}

impl Resolver {
    pub fn keep_missing(&mut self, names: &mut Vec<NamedAddress>) {
        let Some(first) = names.first().map(|it| it.address) else { return };
        let is_alone = names.iter().all(|it| it.address == first);
        self.read_hosts_file();
        names.retain(|NamedAddress { name, address }| {
            let found = match self.listed.get(&name.to_ascii_lowercase()) {
                Some(listed) => listed.clone(),
                // Emulated nodes have made-up names, which are no business of any name server.
                None if address.is_loopback() && !is_own_name(name) => Vec::new(),
                None => self.ask(name),
            };
            !is_right(&found, *address, is_alone)
        });
    }

    fn read_hosts_file(&mut self) {
        let stamp =
            std::fs::metadata(hosts_file::PATH).ok().map(|it| (it.ino(), it.ctime(), it.ctime_nsec()));
        if std::mem::replace(&mut self.stamp, stamp) != stamp {
            let bytes = std::fs::read(hosts_file::PATH).unwrap_or_default();
            self.listed = hosts_file::parse(&String::from_utf8_lossy(&bytes));
        }
    }

    /// What is known so far.
    fn ask(&mut self, name: &str) -> Vec<IpAddr> {
        if self.questions.is_none() {
            self.questions = start(self.answers.clone());
        }
        let mut answers = lock(&self.answers);
        if answers.len() > 2 * MAX_HOSTS {
            answers.clear();
        }
        let answer = answers.entry(name.to_owned()).or_default();
        let age = answer.given.map_or(Duration::MAX, |given| given.elapsed());
        if age > FRESH_FOR && !answer.is_awaited {
            answer.is_awaited =
                self.questions.as_ref().is_some_and(|it| it.try_send(name.to_owned()).is_ok());
        }
        answer.addresses.clone()
    }
}

fn is_own_name(name: &str) -> bool {
    let own = nix::unistd::gethostname().unwrap_or_default();
    own.to_str().is_some_and(|own| own == name || own.split('.').next() == Some(name))
}

fn start(answers: Arc<Answers>) -> Option<SyncSender<String>> {
    let (questions, names) = sync_channel::<String>(MAX_QUESTIONS);
    let serve = move || {
        for name in names {
            let found = (name.as_str(), 0).to_socket_addrs().into_iter().flatten();
            let addresses = found.map(|it| it.ip()).collect();
            lock(&answers).insert(name, Answer { addresses, given: Some(Instant::now()), is_awaited: false });
        }
    };
    std::thread::Builder::new().spawn(serve).ok().map(|_| questions)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_right_if_the_jobs_other_nodes_could_use_its_address() {
        let [reported, stale, local] = [[10, 0, 0, 1], [10, 0, 0, 9], [127, 0, 1, 1]].map(IpAddr::from);
        for (found, reported, is_alone, expected) in [
            (&[reported][..], reported, false, true),
            (&[], reported, true, false),
            (&[stale], reported, true, false),
            (&[local, reported], reported, false, false),
            (&[local], reported, true, true),
            (&[stale], local, true, true),
            (&[], local, true, false),
        ] {
            assert_eq!(is_right(found, reported, is_alone), expected, "{found:?} {reported} {is_alone}");
        }
    }
}
