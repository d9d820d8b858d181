//! Makes a job or a step ready for the engine: its owner, its stored parts, and what it depends on.

use std::sync::Arc;

use drover_engine::{BatchBlobs, Blob, Command, Recollection, StepOrder};
use drover_model::limits::{MAX_DEPENDENCIES, MAX_ENVIRONMENT_BYTES, MAX_SCRIPT_BYTES, check_size};
use drover_model::{
    Dependencies, Digest, Invocation, Job, JobId, Owner, Prerequisite, Refusal, Submission, Uid, UserEntry,
};
use drover_wire::{Batch, Reply, StepPart, frame, now};
use sha2::{Digest as _, Sha256};

use super::Session;
use crate::hub::{Hub, blocking};
use crate::origin::Origin;
use crate::waits;

impl Session {
    pub(super) async fn start_step(&self, parts: Vec<StepPart>, wait: bool) -> Result<Reply, Refusal> {
        let order = |StepPart { job, key, request, invocation }| {
            Ok(StepOrder { job, key, request, invocation: invocation_blob(&invocation)? })
        };
        let parts = parts.into_iter().map(order).collect::<Result<Vec<_>, Refusal>>()?;
        let mut watches: Vec<_> = parts.iter().map(|part| self.hub.watch_job(part.job)).collect();
        loop {
            match self.command(Command::StartStep(parts.clone())).await {
                Err(Refusal::Busy) if wait => waits::any_change(&mut watches).await,
                outcome => return outcome,
            }
        }
    }

    pub(super) async fn submit(
        &mut self,
        submission: Box<Submission>,
        batch: Option<Batch>,
    ) -> Result<Reply, Refusal> {
        let (is_allocation, key) = (batch.is_none(), submission.key);
        let reply = match self.prepare(submission, batch).await {
            // A filter may refuse the second try of a submission that it has let in.
            Err(refusal @ Refusal::Filtered { .. }) => {
                let snapshot = self.hub.snapshot();
                let job = blocking(move || snapshot.submitted_under(key, now())).await;
                let is_own =
                    |id: &JobId| self.hub.snapshot().job(*id).is_some_and(|job| self.caller.may_touch(job));
                Reply::Accepted(drover_model::Accepted {
                    job: job.filter(is_own).ok_or(refusal)?,
                    misfit: None,
                })
            }
            command => self.command(command?).await?,
        };
        if let (Reply::Accepted(accepted), true) = (&reply, is_allocation) {
            self.attach(accepted.job);
        }
        Ok(reply)
    }

    /// The `Command::Submit` for a submission.
    pub(super) async fn prepare(
        &self,
        mut submission: Box<Submission>,
        mut batch: Option<Batch>,
    ) -> Result<Command, Refusal> {
        let mut owner = self.owner(&submission).await?;
        self.learn_groups(&owner).await?;
        let user_entry = self.trusted_entry(&owner).await?.map(|entry| {
            let stored = blob(frame::to_bytes(&entry));
            let own_group = entry.groups.into_iter().find(|(gid, _)| *gid == owner.gid);
            own_group.into_iter().for_each(|(_, name)| owner.group = name);
            (owner.user, owner.entry) = (entry.name, Some(stored.digest));
            Box::new(stored)
        });
        self.screen(&mut submission, batch.as_mut(), &owner).await?;
        let batch = batch.map(|batch| {
            check_size("batch script", batch.script.len(), MAX_SCRIPT_BYTES)?;
            Ok::<_, Refusal>(BatchBlobs {
                script: blob(batch.script.into_vec()),
                invocation: invocation_blob(&batch.invocation)?,
            })
        });
        let batch = batch.transpose()?;
        let recalled = recollect(&self.hub, [&submission.dependencies]).await?;
        Ok(Command::Submit { submission, owner, user_entry, batch, recalled })
    }

    pub(super) async fn owner(&self, submission: &Submission) -> Result<Owner, Refusal> {
        let own = (self.caller.uid, self.gid);
        let (uid, gid) = submission.run_as.unwrap_or(own);
        if (uid, gid) != own && (!self.is_root() || self.hub.user != Uid::ROOT) {
            return Err(Refusal::AccessDenied);
        }
        Ok(self.hub.users.owner(uid, gid).await)
    }

    /// The entry that a job of this owner takes to its nodes. It is never the user's own word, nor a
    /// compute node's: from a node, the job has what the owner's job there has.
    pub(super) async fn trusted_entry(&self, owner: &Owner) -> Result<Option<UserEntry>, Refusal> {
        let (hub, &Owner { uid, gid, .. }) = (&self.hub, owner);
        if hub.hosts.is_none() || hub.user != Uid::ROOT {
            return Ok(None);
        }
        let Origin::Node(node) = &self.origin else {
            return Ok(match self.user_entry.clone().filter(|_| (uid, gid) == (self.caller.uid, self.gid)) {
                None => hub.users.entry(uid, gid).await,
                vouched => vouched,
            });
        };
        let is_own = |job: &&Arc<Job>| (job.owner.uid, job.owner.gid) == (uid, gid);
        let parent = hub.snapshot().tenants(node).find(is_own).map(|job| job.owner.clone());
        let own = hub.users.entry(uid, gid).await;
        match parent.and_then(|parent| Some((parent.entry?, parent))) {
            // This host's word is newer, if it is about the same user.
            Some((digest, parent)) if own.as_ref().is_none_or(|own| own.name != parent.user) => {
                let stored = hub.read(move |reader| reader.blob(digest)).await?;
                Ok(stored.and_then(|bytes| frame::from_bytes(&bytes).ok()))
            }
            _ => Ok(own),
        }
    }
}

fn blob(bytes: Vec<u8>) -> Blob {
    Blob { digest: Digest(Sha256::digest(&bytes).into()), bytes: bytes.into() }
}

fn invocation_blob(invocation: &Invocation) -> Result<Blob, Refusal> {
    check_size("environment", invocation.size(), MAX_ENVIRONMENT_BYTES)?;
    let bytes = frame::to_bytes(invocation);
    // Whatever else it holds must leave room for the job in a launch message.
    check_size("environment", bytes.len(), 2 * MAX_ENVIRONMENT_BYTES)?;
    Ok(blob(bytes))
}

/// The outcome of each ended job that these dependencies name, in case it has left memory.
pub(super) async fn recollect(
    hub: &Arc<Hub>,
    lists: impl IntoIterator<Item = &Dependencies>,
) -> Result<Recollection, Refusal> {
    let snapshot = hub.snapshot();
    let (mut recalled, mut forgotten) = (Recollection::new(), Vec::new());
    for dependencies in lists {
        check_size("dependency list", dependencies.conditions.len(), MAX_DEPENDENCIES)?;
        for condition in &dependencies.conditions {
            let Prerequisite::Job { target, .. } = condition.on else { continue };
            match snapshot.knows(target.id()) {
                true => recalled.extend(snapshot.recall(target.id()).map(|ended| (target.id(), ended))),
                false => forgotten.push(target.id()),
            }
        }
    }
    if forgotten.is_empty() {
        return Ok(recalled);
    }
    hub.read(move |reader| {
        for id in forgotten {
            recalled.extend(reader.recall(id)?.map(|ended| (id, ended)));
        }
        Ok(recalled)
    })
    .await
}
