//! Scripts and environments pass through on their way to the store, which keeps each while a job
//! or step in memory refers to it.

use std::collections::BTreeSet;
use std::sync::Arc;

use drover_model::{Digest, Job};

use crate::Engine;

#[derive(Clone, Debug)]
pub struct Blob {
    pub digest: Digest,
    pub bytes: Arc<[u8]>,
}

#[derive(Default)]
pub struct References(foldhash::HashMap<Digest, u32>);

impl Engine {
    /// Stores the blob unless it is there. The caller goes on to refer to it.
    pub(crate) fn store_blob(&mut self, blob: Blob) -> Digest {
        if !self.blobs.0.contains_key(&blob.digest) {
            self.output.changes.blobs.insert(blob.digest, Some(blob.bytes));
        }
        blob.digest
    }

    pub(crate) fn retain_blob(&mut self, digest: Digest) {
        *self.blobs.0.entry(digest).or_default() += 1;
    }

    pub(crate) fn release_blob(&mut self, digest: Digest) {
        let Some(count) = self.blobs.0.get_mut(&digest) else { return };
        *count -= 1;
        if *count == 0 {
            self.blobs.0.remove(&digest);
            self.output.changes.blobs.insert(digest, None);
        }
    }

    pub(crate) fn drop_unreferenced_blobs(&mut self, stored: Vec<Digest>) {
        let stored = BTreeSet::from_iter(stored);
        // A job that had left memory stays out, even if jobs are now kept for longer: its payload is gone.
        let had_left =
            |job: &&Arc<Job>| job.has_ended() && job.blobs().any(|digest| !stored.contains(&digest));
        let ids: Vec<_> = self.state.jobs.values().filter(had_left).map(|job| job.id).collect();
        ids.into_iter().for_each(|id| self.forget_job(id));
        let unreferenced = stored.into_iter().filter(|digest| !self.blobs.0.contains_key(digest));
        self.output.changes.blobs.extend(unreferenced.map(|digest| (digest, None)));
    }
}
