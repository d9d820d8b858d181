//! A job that names several qualities of service. It stands in line under each, and runs under the one
//! that starts it first.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::sync::Arc;

use drover_model::limits::{MAX_QOS_CHOICES, check_size};
use drover_model::{Claimant, Job, JobRequest, Owner, QosName, Refusal};
use drover_scheduler::Demand;

use crate::Snapshot;
use crate::standing::refuse;

impl Snapshot {
    /// Turns a list into the request's choices. Until the job starts, it counts against the one of highest
    /// priority under which it could run.
    pub(crate) fn settle_qos_choices(&self, request: &mut JobRequest, owner: &Owner) -> Result<(), Refusal> {
        request.qos_choices.clear();
        let Some(list) = request.qos.as_ref().filter(|list| list.contains(',')) else { return Ok(()) };
        check_size("list of QOS", list.split(',').count(), MAX_QOS_CHOICES)?;
        crate::bounds::check_counts(&request.resources)?;
        let Some(partition) = request.partitions.first().and_then(|name| self.config().partition(name))
        else {
            return Ok(());
        };
        let (cluster, base) = (&self.cluster, Claimant::new(owner, request));
        let (mut choices, mut merits) = (Vec::new(), Vec::new());
        for name in list.split(',').filter(|name| !name.is_empty()) {
            let who = Claimant { qos: name.to_lowercase().into(), ..base.clone() };
            cluster.check_standing(&who, &partition.name).map_err(refuse)?;
            let Some(qos) = cluster.accounts.qos.get(&who.qos).filter(|_| !choices.contains(&who.qos)) else {
                continue;
            };
            let is_barred = cluster.check_access(&who, &partition.name).is_err();
            let demand = Demand::new(cluster, partition, request, who);
            let is_over = demand.broken_limit(partition).is_some()
                || cluster.limit_broken_alone(&demand, demand.min_nodes).is_some();
            merits.push((is_barred, is_over, Reverse(qos.priority), choices.len()));
            choices.push(qos.name.clone());
        }
        if let Some((.., best)) = merits.into_iter().min() {
            request.qos = Some(choices[best].to_string());
        }
        if choices.len() > 1 {
            request.qos_choices = choices;
        }
        Ok(())
    }

    /// The job under each of its qualities of service, from that of highest priority down.
    pub(crate) fn under_each_qos<'a>(&self, job: &'a Job) -> impl Iterator<Item = Cow<'a, Job>> + use<'a> {
        let mut choices = Vec::from_iter(&job.request.qos_choices);
        choices.sort_by_key(|name| Reverse(self.cluster.accounts.qos.get(*name).map(|qos| qos.priority)));
        let as_it_is = choices.is_empty().then_some(Cow::Borrowed(job));
        as_it_is.into_iter().chain(choices.into_iter().map(move |qos| under_qos(job, qos)))
    }
}

pub(crate) fn under_qos<'a>(job: &'a Job, qos: &QosName) -> Cow<'a, Job> {
    let mut job = Cow::Borrowed(job);
    if !job.request.qos_choices.is_empty() {
        take_qos(job.to_mut(), qos);
    }
    job
}

/// Changes nothing unless the job has a choice.
pub(crate) fn take_qos(job: &mut Job, qos: &QosName) {
    if job.request.qos_choices.contains(qos) && job.request.qos.as_deref() != Some(qos.as_str()) {
        Arc::make_mut(&mut job.request).qos = Some(qos.to_string());
    }
}
