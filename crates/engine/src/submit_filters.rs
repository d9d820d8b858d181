//! What the site's filters of submissions look up. They run in the controller, before the engine is asked.

use std::sync::Arc;

use drover_model::{
    Job, JobFilter, JobId, JobRef, JobRequest, Node, Owner, PartitionName, Refusal, RequestKey, Timestamp,
    UserName,
};

use crate::{Caller, RESEND_WINDOW, Snapshot};

impl Caller {
    /// Refuses what only an administrator, or the site's script, may put in a request.
    pub fn check_privileges(self, request: &JobRequest) -> Result<(), Refusal> {
        let has_favour = request.priority.is_some_and(|priority| priority > 0)
            || request.admin_comment.is_some()
            || request.site_factor != 0;
        match self.is_admin {
            false if request.nice < 0 => Err(Refusal::BadNice),
            false if has_favour => Err(Refusal::AccessDenied),
            false if request.reboot => Err(Refusal::RebootDenied),
            _ => Ok(()),
        }
    }
}

impl Snapshot {
    /// The names of the jobs that an action with this filter is about.
    pub fn addressees(&self, filter: &JobFilter) -> Vec<JobRef> {
        match filter.jobs.is_empty() {
            true => self.matching(filter, false).map(|job| crate::name_of(job)).collect(),
            false => filter.jobs.clone(),
        }
    }

    /// The job that an earlier try of this submission made. The cost follows the last minutes' submissions.
    pub fn submitted_under(&self, key: RequestKey, now: Timestamp) -> Option<JobId> {
        // An array's task has a newer id than its time of submission suggests.
        let is_recent = |job: &&Arc<Job>| job.array.is_some() || job.submitted + RESEND_WINDOW >= now;
        self.jobs.values().rev().take_while(is_recent).find(|job| job.key == key).map(|job| job.family())
    }

    pub fn partition_nodes(&self, name: &PartitionName) -> impl Iterator<Item = &Arc<Node>> {
        self.cluster.members(name).iter().map(|&index| &self.cluster.host(index).node)
    }

    pub fn default_account(&self, owner: &Owner) -> Option<String> {
        let user = self.cluster.accounts.users.get(&UserName::from(owner.user.as_str()))?;
        user.default_account.as_ref().map(ToString::to_string)
    }

    pub fn default_qos(&self, owner: &Owner, account: Option<String>) -> Option<String> {
        let (tree, account) = (&self.cluster.accounts, account.or_else(|| self.default_account(owner))?);
        let partition = self.config().partitions.iter().max_by_key(|partition| partition.is_default)?;
        let (user, account) = (owner.user.as_str().into(), account.to_lowercase().into());
        let association = tree.association_for(&user, &account, &partition.name)?;
        tree.inherited(association, |it| it.default_qos.clone()).map(|name| name.to_string())
    }

    pub fn qos_priority(&self, name: &str) -> Option<u32> {
        self.cluster
            .accounts
            .qos
            .get(&drover_model::QosName::from(name.to_lowercase()))
            .map(|qos| qos.priority)
    }
}
