//! Decides whether a submission becomes a job.

use std::sync::Arc;

use drover_model::limits::{MAX_COMPONENTS, check_size};
use drover_model::{
    Accepted, Attempt, BatchPayload, Canceller, Claimant, Component, Dependencies, Forecast, GPU, Hold, Job,
    JobId, JobRequest, MemoryRequest, Misfit, Outcome, Owner, Partition, Phase, Quantifier, Refusal,
    Resources, Shortfall, Submission, Timestamp,
};
use drover_scheduler::{Demand, estimate, forecast_one, misfit};

use crate::arrays::array_part;
use crate::bounds::{check_counts, check_sizes};
use crate::clients::needs_client;
use crate::{BatchBlobs, Caller, Engine, Recollection, Snapshot};

impl Engine {
    pub(crate) fn submit(
        &mut self,
        caller: Caller,
        submission: Submission,
        (owner, user_entry): (Owner, Option<Box<crate::Blob>>),
        batch: Option<BatchBlobs>,
        recalled: &Recollection,
    ) -> Result<Accepted, Refusal> {
        if let Some(job) = self.submissions.job_of(submission.key) {
            return Ok(Accepted { job, misfit: None });
        }
        if submission.array.is_some() && batch.is_none() {
            return Err(Refusal::NotBatch);
        }
        let (immediate, owner) = (submission.immediate, Arc::new(owner));
        let (jobs, misfit) = self.state.draft_all(caller, submission, owner, recalled, self.now)?;
        user_entry.into_iter().for_each(|entry| _ = self.store_blob(*entry));
        let batch = batch.map(|batch| BatchPayload {
            script: self.store_blob(batch.script),
            invocation: self.store_blob(batch.invocation),
        });
        let jobs: Vec<_> = jobs
            .into_iter()
            .map(|job| {
                let id = self.take_job_id();
                self.put_job(Job { id, batch, ..job })
            })
            .collect();
        jobs.iter().for_each(|job| self.activity.submitted(job));
        if jobs[0].dependencies.can_never_be_met() {
            self.mail_invalid_dependency(&jobs[0]);
        }
        jobs.iter().for_each(|job| self.review_job(job.id));
        let job = &jobs[0];
        if immediate {
            self.schedule_at_once();
            if self.state.jobs.get(&job.id).is_some_and(|job| job.is_pending()) {
                let refusal = self.state.cause_of_delay(job);
                self.end_job(job.id, Outcome::Cancelled(Canceller::ClientLeft), None);
                return Err(refusal);
            }
        }
        self.remember_submission(job);
        if needs_client(job) {
            self.await_client(job.id);
        }
        Ok(Accepted { job: job.id, misfit })
    }

    pub(crate) fn take_job_id(&mut self) -> JobId {
        self.state.last_job = self.state.next_job();
        self.state.last_job
    }
}

impl Snapshot {
    /// When and where a submission would start, if it were accepted.
    pub fn test_only(
        &self,
        caller: Caller,
        submission: Submission,
        owner: Owner,
        recalled: &Recollection,
        now: Timestamp,
    ) -> Result<Option<Forecast>, Refusal> {
        if let Some(later) = self.moved_on(now) {
            return later.test_only(caller, submission, owner, recalled, now);
        }
        let (jobs, _) =
            self.draft_all(caller, Submission { hold: false, ..submission }, Arc::new(owner), recalled, now)?;
        let job = &jobs[0];
        let forecasts = self.ranks(job).filter_map(|(rank, partition)| {
            // As in Slurm, a job that policy would only make wait is told when the nodes would let it start.
            let demand = self.joint_demand(partition, &jobs);
            let is_guarded = self.cluster.permit(&Arc::new(demand.clone())).is_ok() && demand.is_guarded;
            drover_scheduler::forecast_takeover(&self.cluster, &self.queue, rank, &demand, now).or_else(
                || forecast_one(&self.cluster, &self.queue, rank, Demand { is_guarded, ..demand }, now),
            )
        });
        let first = forecasts.min_by_key(|forecast| forecast.start);
        Ok(first.map(|first| Forecast { start: first.start.max(job.request.begin.unwrap_or(now)), ..first }))
    }

    /// What the leader asks of `partition`, with what its followers ask of their own.
    fn joint_demand(&self, partition: &Partition, jobs: &[Job]) -> Demand {
        let demand = |partition, job: &Job| Demand::of(&self.cluster, partition, job);
        let followers = jobs[1..].iter().filter_map(|job| Some(demand(self.ranks(job).next()?.1, job)));
        Demand { companions: followers.collect(), ..demand(partition, &jobs[0]) }
    }

    /// The job that a submission would become, or each of its components. Never empty.
    pub(crate) fn draft_all(
        &self,
        caller: Caller,
        mut submission: Submission,
        owner: Arc<Owner>,
        recalled: &Recollection,
        now: Timestamp,
    ) -> Result<(Vec<Job>, Option<Box<Misfit>>), Refusal> {
        let components = std::mem::take(&mut submission.components);
        check_size("list of components", components.len() + 1, MAX_COMPONENTS)?;
        if !components.is_empty() && submission.array.is_some() {
            return Err(Refusal::WholeJobOnly);
        }
        let (key, hold, count) = (submission.key, submission.hold, components.len() as u32 + 1);
        let (leader, mut first_misfit) = self.draft(caller, submission, owner.clone(), recalled, now)?;
        let mut jobs = vec![leader];
        for request in components {
            let dependencies = Dependencies::default();
            let part = Submission {
                key,
                request,
                array: None,
                dependencies,
                hold,
                immediate: false,
                components: Vec::new(),
                run_as: None,
            };
            let (job, misfit) = self.draft(caller, part, owner.clone(), recalled, now)?;
            first_misfit = first_misfit.or(misfit);
            jobs.push(job);
        }
        self.check_limits(&jobs)?;
        if count == 1 {
            return Ok((jobs, first_misfit));
        }
        let leader = jobs[0].id;
        jobs.iter_mut()
            .zip(0..)
            .for_each(|(job, offset)| job.component = Some(Component { leader, offset, count }));
        let together =
            |(_, partition)| misfit(&self.cluster, &self.joint_demand(partition, &jobs), &jobs[0].request);
        let misfits: Option<Vec<Misfit>> = self.ranks(&jobs[0]).map(together).collect();
        match misfits.and_then(|misfits| misfits.into_iter().next()).filter(|_| !hold) {
            Some(misfit) => Err(Refusal::Misfit(Box::new(Misfit {
                shortfall: Shortfall::Components,
                fits_in: Vec::new(),
                ..misfit
            }))),
            None => Ok((jobs, first_misfit)),
        }
    }

    /// One job, less its payload.
    fn draft(
        &self,
        caller: Caller,
        submission: Submission,
        owner: Arc<Owner>,
        recalled: &Recollection,
        now: Timestamp,
    ) -> Result<(Job, Option<Box<Misfit>>), Refusal> {
        let Submission { key, mut request, array, dependencies, hold, .. } = submission;
        let (id, settings) = (self.next_job(), &self.config().settings);
        if !std::mem::take(&mut request.is_screened) {
            caller.check_privileges(&request)?;
        }
        let hold = hold || request.priority.take_if(|priority| *priority == 0).is_some();
        self.address_mail(&mut request, &owner);
        if let Some(array) = &array
            && array.indexes.last().is_none_or(|last| last >= settings.max_array_size)
        {
            return Err(Refusal::BadArray { max_index: settings.max_array_size.saturating_sub(1) });
        }
        let tasks = u64::from(array.as_ref().map_or(1, |array| array.indexes.len()));
        // Each task will need an id of its own.
        let ids_left =
            u64::from(u32::MAX - id.0).saturating_sub(self.unfinished_tasks + MAX_COMPONENTS as u64);
        if self.unfinished_tasks + tasks > settings.max_job_count.into() || tasks > ids_left {
            return Err(Refusal::TooManyJobs { limit: settings.max_job_count });
        }
        request.lost_reservation = None;
        if request.partitions.is_empty() {
            request.partitions = self.reserved_partition(&request).into_iter().collect();
        }
        if request.partitions.is_empty() {
            let default = self.config().partitions.iter().find(|partition| partition.is_default);
            request.partitions.push(default.ok_or(Refusal::NoDefaultPartition)?.name.clone());
        }
        self.bound_switch_wait(&mut request);
        let standing = self.fill_in_standing(&mut request, &owner)?;
        self.check_reservations(caller, &owner, &request)?;
        let claimant = Claimant::new(&owner, &request);
        let misfit = self.check_request(caller, &request, &claimant, hold)?;
        let mut job = Job {
            id,
            attempt: Attempt(0),
            key,
            estimate: estimate(&self.cluster, &request.partitions[0], &request, claimant)
                .ok_or(Refusal::NoDefaultPartition)?,
            owner,
            request: Arc::new(request),
            standing,
            batch: None,
            array: array.map(|array| Box::new(array_part(id, array))),
            component: None,
            dependencies,
            hold: hold.then_some(Hold::User),
            submitted: now,
            eligible: None,
            seniority: None,
            lien: None,
            previous: None,
            phase: Phase::Pending,
        };
        if self.last_start(&job).is_some_and(|last| last < job.request.begin.unwrap_or(now).max(now)) {
            return Err(if job.request.time_min.is_some() {
                Refusal::BadTimeMin
            } else {
                Refusal::BadTimeLimit
            });
        }
        self.resolve(&mut job, recalled, now)?;
        Ok((job, misfit))
    }

    /// Refuses a request that could never run. A held job may be changed before its release, so
    /// its misfit is only returned.
    pub(crate) fn check_request(
        &self,
        caller: Caller,
        request: &JobRequest,
        claimant: &Claimant,
        is_held: bool,
    ) -> Result<Option<Box<Misfit>>, Refusal> {
        check_sizes(request)?;
        check_counts(&request.resources)?;
        self.check_names(&request.resources)?;
        self.check_wishes(&request.resources)?;
        self.check_port_count(request.resources.job_port_count())?;
        if request.time_min.zip(request.time_limit).is_some_and(|(least, limit)| least > limit) {
            return Err(Refusal::BadTimeMin);
        }
        let mut verdicts = Vec::new();
        for name in &request.partitions {
            let partition =
                self.config().partition(name).ok_or_else(|| Refusal::UnknownPartition(name.clone()))?;
            verdicts.push(self.check_partition(caller, partition, request, claimant));
        }
        let needs_all = self.config().settings.enforce_partition_limits == Some(Quantifier::All);
        if !needs_all && verdicts.iter().any(Result::is_ok) {
            return Ok(None);
        }
        match verdicts.into_iter().find_map(Result::err) {
            Some(Refusal::Misfit(misfit)) if is_held => Ok(Some(misfit)),
            Some(refusal) => Err(refusal),
            None => Ok(None),
        }
    }

    fn check_partition(
        &self,
        caller: Caller,
        partition: &Partition,
        request: &JobRequest,
        claimant: &Claimant,
    ) -> Result<(), Refusal> {
        let settings = &self.config().settings;
        if partition.root_only && !caller.is_admin {
            return Err(Refusal::AccessDenied);
        }
        if partition.needs_reservation && request.reservations.is_empty() {
            return Err(drover_model::ReservationFault::RequiredByPartition(partition.name.clone()).into());
        }
        if !partition.state.accepts_jobs() {
            return Err(Refusal::PartitionClosed(partition.name.clone()));
        }
        self.check_policy(partition, request, claimant)?;
        let demand = Demand::new(&self.cluster, partition, request, claimant.clone());
        if request.time_limit.is_none() && request.time_min.is_some_and(|least| least > demand.time_limit) {
            return Err(Refusal::BadTimeMin);
        }
        if let Some(limit @ MemoryRequest::PerNode(most)) = partition.max_memory.or(settings.max_memory) {
            let asked = match request.resources.memory {
                Some(MemoryRequest::PerNode(memory)) => memory,
                Some(MemoryRequest::PerCpu(memory)) => {
                    let tasks = request.resources.tasks_per_node.unwrap_or(1);
                    memory.times(u64::from(demand.cpus_per_task()) * u64::from(tasks))
                }
                Some(MemoryRequest::PerGpu(_)) | None => most,
            };
            if most.0 > 0 && asked > most {
                return Err(Refusal::MemoryOverLimit(limit));
            }
        }
        if let Some(limit) =
            demand.broken_limit(partition).filter(|_| settings.enforce_partition_limits.is_some())
        {
            return Err(Refusal::PartitionLimit(limit));
        }
        match misfit(&self.cluster, &demand, request) {
            Some(misfit) if !self.awaits_measurement(partition) => Err(Refusal::Misfit(Box::new(misfit))),
            _ => Ok(()),
        }
    }

    /// Whether the partition has a node whose size is neither declared nor yet measured.
    fn awaits_measurement(&self, partition: &Partition) -> bool {
        let undeclared = self
            .config()
            .nodes
            .iter()
            .filter(|node| node.hardware.memory.is_none() || node.hardware.topology.is_none());
        undeclared.filter_map(|node| self.cluster.find(&node.name)).any(|index| {
            self.cluster.host(index).node.boot.is_none()
                && self.cluster.members(&partition.name).contains(&index)
        })
    }

    fn check_names(&self, resources: &Resources) -> Result<(), Refusal> {
        let settings = &self.config().settings;
        let excluded: std::collections::BTreeSet<_> = resources.excluded_nodes.iter().collect();
        let unknown = |name: &&_| self.cluster.find(name).is_none();
        let required = resources.required_nodes.iter().find(|name| unknown(name) || excluded.contains(name));
        if let Some(name) = required.or(resources.excluded_nodes.iter().find(unknown)) {
            return Err(Refusal::UnknownNode(name.clone()));
        }
        let unknown_feature = |constraint: &Option<Box<drover_model::Constraint>>| {
            let exists = |feature: &&str| {
                self.cluster.hosts().any(|host| host.node.features.iter().any(|known| known == feature))
            };
            constraint.as_ref()?.features().into_iter().find(|feature| !exists(feature)).map(String::from)
        };
        if let Some(feature) =
            unknown_feature(&resources.constraint).or_else(|| unknown_feature(&resources.batch_constraint))
        {
            return Err(Refusal::UnknownFeature(feature));
        }
        if let Some(feature) = unknown_feature(&resources.preference) {
            return Err(Refusal::UnknownPreference(feature));
        }
        for name in resources.all_gres().map(|gres| &gres.name) {
            let on_a_node = || {
                self.cluster.hosts().flat_map(|host| &host.node.hardware.gres).any(|gres| gres.name == *name)
            };
            if name != GPU && !settings.gres_types.contains(name) && !on_a_node() {
                return Err(Refusal::UnknownGres(name.clone()));
            }
        }
        for (position, wanted) in resources.licenses.iter().enumerate() {
            let repeated = resources.licenses[..position].iter().any(|earlier| earlier.name == wanted.name);
            if repeated
                || !settings
                    .licenses
                    .iter()
                    .any(|owned| owned.name == wanted.name && owned.count >= wanted.count)
            {
                return Err(Refusal::BadLicense(wanted.name.clone()));
            }
        }
        Ok(())
    }
}
