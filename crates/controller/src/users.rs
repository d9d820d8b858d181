//! What this host knows of its users. A directory service can hang, so look-ups run off the socket
//! thread, and the last answer stands when a new one is late.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use drover_model::{Gid, Owner, Uid, UserEntry};
use drover_wire::{lock, users};
use tokio::sync::watch;

const NAMES_FRESH_FOR: Duration = Duration::from_secs(300);
/// An entry grants groups, so a change must count soon.
const ENTRY_FRESH_FOR: Duration = Duration::from_secs(5);
/// After this, the job is recorded under the numbers.
const LOOKUP_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Users {
    owners: Memory<Owner>,
    entries: Memory<Option<UserEntry>>,
}

/// Each answer comes with when it was asked for.
type Answers<T> = watch::Sender<Option<(Instant, T)>>;

/// When it was last asked, and where its answers go.
type Question<T> = (Instant, Arc<Answers<T>>);

struct Memory<T>(Mutex<HashMap<(Uid, Gid), Question<T>>>);

impl<T> Default for Memory<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone + Send + Sync + 'static> Memory<T> {
    /// With `awaits_news`, a stale answer is used only if the next is late.
    async fn recall(
        &self,
        (uid, gid): (Uid, Gid),
        fresh_for: Duration,
        awaits_news: bool,
        look_up: fn(Uid, Gid) -> T,
    ) -> Option<T> {
        let ask = |answers: Arc<Answers<T>>| {
            let (asked, sender) = (Instant::now(), answers.clone());
            tokio::task::spawn_blocking(move || _ = sender.send_replace(Some((asked, look_up(uid, gid)))));
            (asked, answers)
        };
        let (asked, answers) = {
            let mut all = lock(&self.0);
            let last = all.entry((uid, gid)).or_insert_with(|| ask(Arc::default()));
            let is_answered = last.1.borrow().as_ref().is_some_and(|(asked, _)| *asked == last.0);
            if is_answered && last.0.elapsed() > fresh_for {
                *last = ask(last.1.clone());
            }
            last.clone()
        };
        let will_do =
            |answer: &Option<(Instant, T)>| answer.as_ref().is_some_and(|it| it.0 >= asked || !awaits_news);
        let mut news = answers.subscribe();
        let _ = tokio::time::timeout_at((asked + LOOKUP_PATIENCE).into(), news.wait_for(will_do)).await;
        answers.borrow().as_ref().map(|(_, answer)| answer.clone())
    }
}

impl Users {
    pub async fn owner(&self, uid: Uid, gid: Gid) -> Owner {
        let known = self.owners.recall((uid, gid), NAMES_FRESH_FOR, false, look_up_owner).await;
        known.unwrap_or_else(|| Owner {
            uid,
            gid,
            user: uid.to_string(),
            group: gid.to_string(),
            entry: None,
        })
    }

    pub async fn entry(&self, uid: Uid, gid: Gid) -> Option<UserEntry> {
        self.entries.recall((uid, gid), ENTRY_FRESH_FOR, true, users::entry).await?
    }
}

fn look_up_owner(uid: Uid, gid: Gid) -> Owner {
    Owner { uid, gid, user: users::user_name(uid), group: users::group_name(gid), entry: None }
}
