//! Names for uids and gids. A directory service can hang, so look-ups run off the socket thread,
//! and a known name is used while it is refreshed.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use drover_model::{Gid, Owner, Uid};
use nix::unistd::{Group, User};
use tokio::sync::watch;

use crate::hub::lock;

const FRESH_FOR: Duration = Duration::from_secs(300);
/// After this, the job is recorded under the numbers.
const LOOKUP_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Users(Mutex<HashMap<(Uid, Gid), Entry>>);

struct Entry {
    asked: Option<Instant>,
    owner: watch::Sender<Option<Owner>>,
}

impl Users {
    pub async fn owner(&self, uid: Uid, gid: Gid) -> Owner {
        let (mut answer, asked) = {
            let mut entries = lock(&self.0);
            let entry = entries
                .entry((uid, gid))
                .or_insert_with(|| Entry { asked: None, owner: watch::Sender::new(None) });
            if entry.asked.take_if(|asked| asked.elapsed() > FRESH_FOR).is_some() || entry.asked.is_none() {
                let owner = entry.owner.clone();
                tokio::task::spawn_blocking(move || owner.send_replace(Some(look_up(uid, gid))));
            }
            (entry.owner.subscribe(), *entry.asked.get_or_insert_with(Instant::now))
        };
        let _ =
            tokio::time::timeout_at((asked + LOOKUP_PATIENCE).into(), answer.wait_for(Option::is_some)).await;
        let owner = answer.borrow().clone();
        owner.unwrap_or_else(|| Owner { uid, gid, user: uid.to_string(), group: gid.to_string() })
    }
}

fn look_up(uid: Uid, gid: Gid) -> Owner {
    let user = User::from_uid(uid.0.into()).ok().flatten().map_or_else(|| uid.to_string(), |user| user.name);
    let group =
        Group::from_gid(gid.0.into()).ok().flatten().map_or_else(|| gid.to_string(), |group| group.name);
    Owner { uid, gid, user, group }
}
