//! What the controller owes the site's programs and files. A notice is stored with the change that
//! caused it, and stays until the controller says that it has been delivered.

use std::sync::Arc;

use drover_model::limits::MAX_NOTICES;
use drover_model::{Item, ItemKey, Job, Lane, Notice, Topic};

use crate::{Engine, Snapshot};

/// A notice that has been dealt with.
#[derive(Clone, Debug)]
pub struct Receipt {
    pub lane: Lane,
    pub serial: u64,
    /// How its program failed.
    pub failure: Option<String>,
}

impl Snapshot {
    /// Oldest first.
    pub fn notices(&self, lane: Lane) -> impl Iterator<Item = &Arc<Notice>> {
        self.notices.get(&lane).into_iter().flat_map(|notices| notices.values())
    }

    /// Whether further notices of its kind are dropped.
    pub fn is_lane_full(&self, lane: Lane) -> bool {
        // A job waits for each of these, so the limit on jobs bounds them.
        !matches!(lane, Lane::Prolog | Lane::Epilog)
            && self.notices.get(&lane).is_some_and(|notices| notices.len() >= MAX_NOTICES)
    }
}

impl Engine {
    /// Returns its serial.
    pub(crate) fn post(&mut self, topic: Topic) -> u64 {
        // Going by the clock, a serial does not come again after a restart that found no notice.
        let serial = (self.last_notice + 1).max(self.now.0.unsigned_abs().saturating_mul(1000));
        let notice = Arc::new(Notice { serial, topic });
        if !self.state.is_lane_full(notice.lane()) {
            self.output.changes.put_item(Item::Notice(notice.clone()));
            self.keep_notice(notice);
        }
        serial
    }

    pub(crate) fn keep_notice(&mut self, notice: Arc<Notice>) {
        self.last_notice = self.last_notice.max(notice.serial);
        self.state.notices.entry(notice.lane()).or_default().insert(notice.serial, notice);
    }

    pub(crate) fn take_receipt(&mut self, Receipt { lane, serial, failure }: Receipt) {
        let Some(notice) = self.state.notices.get_mut(&lane).and_then(|it| it.remove(&serial)) else {
            return;
        };
        self.output.changes.items.insert(ItemKey::Notice(lane, serial), None);
        if let Topic::Prolog(job) | Topic::Epilog(job) = &notice.topic {
            self.controller_duty_ended(job.id, serial, failure);
        }
    }

    /// For an attempt of which nothing is left.
    pub(crate) fn record_completion(&mut self, job: &Job) {
        if self.settings().hooks.completions.is_some() {
            self.post(Topic::Completion(Arc::new(job.clone())));
        }
    }
}
