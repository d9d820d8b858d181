//! Settles which account, QOS and WCKey a job has, and whether policy lets it into the queue.

use std::sync::Arc;

use drover_model::accounting::Association;
use drover_model::{
    Barrier, Claimant, DEFAULT_ACCOUNT, DEFAULT_QOS, Favours, Job, JobChange, JobRequest, Owner, Partition,
    PartitionName, Quantifier, Refusal, Rule, Standing, Uid, UserName,
};
use drover_scheduler::Demand;

use crate::{Caller, Snapshot};

/// Marks a WCKey that the job did not name.
const DEFAULT_MARK: &str = "*";

pub(crate) fn refuse(barrier: Barrier) -> Refusal {
    Refusal::Policy(Box::new(barrier))
}

impl Snapshot {
    fn association(&self, who: &Claimant, partition: Option<&PartitionName>) -> Option<&Arc<Association>> {
        self.cluster.accounts.association_for(&who.user, &who.account, partition?)
    }

    /// Fills in what a request with its partitions leaves to the owner's defaults. A cluster that knows
    /// nothing of the owner leaves it as it is.
    pub(crate) fn fill_in_standing(
        &self,
        request: &mut JobRequest,
        owner: &Owner,
    ) -> Result<Standing, Refusal> {
        crate::bounds::check_sizes(request)?;
        let (tree, policy) = (&self.cluster.accounts, &self.config().settings.policy);
        let name = UserName::from(owner.user.as_str());
        let user = tree.users.get(&name);
        if request.account.is_none() {
            let default = user.and_then(|user| user.default_account.as_ref());
            if let (None, Some(partition)) = (default, request.partitions.first())
                && policy.enforces(Rule::Associations)
            {
                let partition = partition.clone();
                return Err(refuse(Barrier::NoAssociation { user: name, account: None, partition }));
            }
            request.account = default.map(|it| it.to_string()).filter(|it| it != DEFAULT_ACCOUNT);
        }
        let has_default_qos = request.qos.is_none();
        let association = self.association(&Claimant::new(owner, request), request.partitions.first());
        if let Some(association) = association.filter(|_| has_default_qos) {
            let only = || Some(tree.granted_qos(association)).filter(|all| all.len() == 1)?.pop_first();
            let default = tree.inherited(association, |it| it.default_qos.clone()).or_else(only);
            request.qos = default.map(|it| it.to_string()).filter(|it| it != DEFAULT_QOS);
        }
        self.settle_qos_choices(request, owner)?;
        let who = Claimant::new(owner, request);
        if association.is_some() {
            request.account.iter_mut().for_each(|name| *name = who.account.to_string());
        }
        if tree.qos.contains_key(&who.qos) {
            request.qos.iter_mut().for_each(|name| *name = who.qos.to_string());
        }
        self.fill_in_wckey(request, owner)?;
        request.more_tres = policy.added_tres();
        let key = request.wckey.as_deref().map(|key| key.trim_start_matches(DEFAULT_MARK));
        let standing = Standing {
            wckey: key.and_then(|key| tree.users.get(&who.user)?.wckeys.get(key).copied()).unwrap_or(0),
            has_default_qos,
            is_unlisted: policy.enforces(Rule::NoJobs),
            has_unlisted_steps: policy.enforces(Rule::NoSteps),
            ..Standing::default()
        };
        Ok(self.with_ids(standing, &who, request.partitions.first()))
    }

    pub(crate) fn with_ids(
        &self,
        old: Standing,
        who: &Claimant,
        partition: Option<&PartitionName>,
    ) -> Standing {
        let association = self.association(who, partition).map_or(0, |it| it.id);
        Standing { association, qos: self.cluster.accounts.qos.get(&who.qos).map_or(0, |it| it.id), ..old }
    }

    fn fill_in_wckey(&self, request: &mut JobRequest, owner: &Owner) -> Result<(), Refusal> {
        let policy = &self.config().settings.policy;
        if !policy.fills_in_wckeys() {
            return Ok(());
        }
        let user = self.cluster.accounts.users.get(&UserName::from(owner.user.as_str()));
        let named =
            request.wckey.as_ref().filter(|key| !key.starts_with(DEFAULT_MARK)).map(|key| key.to_lowercase());
        let wckey = named.clone().or_else(|| user?.default_wckey.clone());
        let needs_one = wckey.is_some() || owner.uid != Uid::ROOT;
        if policy.enforces(Rule::Wckeys)
            && needs_one
            && !user.zip(wckey.as_ref()).is_some_and(|(it, key)| it.wckeys.contains_key(key))
        {
            let granted = user.into_iter().flat_map(|user| user.wckeys.keys().cloned()).collect();
            return Err(refuse(Barrier::WckeyNotGranted { wckey, granted }));
        }
        request.wckey = named.or_else(|| Some(format!("{DEFAULT_MARK}{}", wckey.unwrap_or_default())));
        Ok(())
    }

    /// What bars a request from one of its partitions.
    pub(crate) fn check_policy(
        &self,
        partition: &Partition,
        request: &JobRequest,
        who: &Claimant,
    ) -> Result<(), Refusal> {
        self.cluster.check_standing(who, &partition.name).map_err(refuse)?;
        if who.uid == Uid::ROOT
            && partition.access.bars_root.unwrap_or(self.config().settings.policy.bars_root)
        {
            return Err(refuse(Barrier::RootBarred(partition.name.clone())));
        }
        let (hosts, host) = (&partition.access.submit_hosts, &request.submit_host);
        let is_it = |name: &drover_model::NodeName| {
            [Some(host.as_str()), host.split('.').next()].contains(&Some(name.as_str()))
        };
        if !hosts.is_empty() && !hosts.iter().any(is_it) {
            return Err(refuse(Barrier::HostBarred {
                partition: partition.name.clone(),
                host: host.clone(),
            }));
        }
        match self.config().settings.enforce_partition_limits {
            Some(_) => self.cluster.check_access(who, &partition.name).map_err(refuse),
            None => Ok(()),
        }
    }

    /// Refuses the components of a submission if they are too many, or one is too large, for their limits.
    pub(crate) fn check_limits(&self, jobs: &[Job]) -> Result<(), Refusal> {
        if !self.config().settings.policy.enforces(Rule::Limits) {
            return Ok(());
        }
        let mut cluster = self.cluster.clone();
        for (position, job) in jobs.iter().enumerate() {
            let denials = Vec::from_iter(self.ranks(job).map(|(_, partition)| {
                let demand = Demand::of(&cluster, partition, job);
                cluster.denying_limit(
                    &demand,
                    job.estimate.nodes.clamp(demand.min_nodes, demand.max_nodes.max(demand.min_nodes)),
                )
            }));
            let needs_all = self.config().settings.enforce_partition_limits == Some(Quantifier::All);
            let is_denied = needs_all || denials.iter().all(Option::is_some);
            let breach = denials.into_iter().flatten().find(|_| is_denied);
            if let Some(breach) = breach.or_else(|| cluster.submission_limit(job)) {
                return Err(refuse(Barrier::Limit(breach)));
            }
            if position + 1 < jobs.len() {
                cluster.count_job(None, Some(job));
            }
        }
        Ok(())
    }

    /// Refuses to move a waiting job to where too many are submitted already. As in Slurm, one that is too
    /// large there is let in, and waits.
    pub(crate) fn check_move(&self, old: &Job, job: &Job) -> Result<(), Refusal> {
        let mut cluster = self.cluster.clone();
        cluster.count_job(Some(old), None);
        cluster.submission_limit(job).map_or(Ok(()), |breach| Err(refuse(Barrier::Limit(breach))))
    }

    /// The refusal of an immediate job that did not start.
    pub(crate) fn cause_of_delay(&self, job: &Job) -> Refusal {
        let verdicts = self.ranks(job).filter_map(|(rank, _)| self.queue.demand(rank));
        let breaches = verdicts.map(|demand| match self.cluster.permit(demand) {
            Err(Barrier::Limit(breach)) => Some(breach),
            _ => None,
        });
        let first = breaches.collect::<Option<Vec<_>>>().and_then(|all| all.into_iter().next());
        first.map_or(Refusal::Busy, |breach| Refusal::HeldByLimit(Box::new(breach)))
    }

    /// Settles a job's standing again after these changes. Says whether it now counts against others.
    pub(crate) fn update_standing(
        &self,
        caller: Caller,
        old: &Job,
        job: &mut Job,
        changes: &[JobChange],
    ) -> Result<bool, Refusal> {
        let (mut has_moved, mut has_new_key) = (false, false);
        for change in changes {
            let cleared = match change {
                JobChange::Account(None) => Some(Rule::Associations),
                JobChange::Qos(None) => Some(Rule::Qos),
                JobChange::Wckey(None) => Some(Rule::Wckeys),
                _ => None,
            };
            if let Some(rule) = cleared.filter(|rule| self.config().settings.policy.enforces(*rule)) {
                return Err(refuse(Barrier::Cleared(rule)));
            }
            let standing = &mut job.standing;
            match change {
                JobChange::TimeLimit(_) | JobChange::TimeLimitBy(_) | JobChange::EndTime(_) => {
                    standing.favours.time_limit = caller.is_admin;
                }
                JobChange::Qos(_) if matches!(job.phase, drover_model::Phase::Pending) => {
                    standing.favours.qos = caller.is_admin;
                    (standing.has_default_qos, has_moved) = (false, true);
                }
                JobChange::Cpus(_)
                | JobChange::Tasks(_)
                | JobChange::CpusPerTask(_)
                | JobChange::MinCpusPerNode(_)
                | JobChange::TasksPerNode(_) => {
                    standing.favours.cpus = caller.is_admin;
                }
                JobChange::Memory(_) => standing.favours.memory = caller.is_admin,
                JobChange::Nodes(_) => standing.favours.nodes = caller.is_admin,
                JobChange::Account(_) | JobChange::Partitions(_) => has_moved = true,
                JobChange::Wckey(_) => has_new_key = true,
                _ => {}
            }
        }
        // Its owner could otherwise grow a job that an administrator has let past a limit.
        if !caller.is_admin && job.request.resources != old.request.resources {
            let Favours { qos, time_limit, .. } = job.standing.favours;
            job.standing.favours = Favours { qos, time_limit, ..Favours::default() };
        }
        if !(has_moved || has_new_key) || !job.is_pending() {
            return Ok(false);
        }
        let request = Arc::make_mut(&mut job.request);
        request.qos.take_if(|_| job.standing.has_default_qos);
        if !request.qos_choices.is_empty()
            && !changes.iter().any(|change| matches!(change, JobChange::Qos(_)))
        {
            request.qos = Some(Vec::from_iter(request.qos_choices.iter().map(|it| it.as_str())).join(","));
        }
        let Standing { association, qos, wckey, has_default_qos, .. } =
            self.fill_in_standing(request, &job.owner)?;
        job.standing = Standing { association, qos, wckey, has_default_qos, ..job.standing };
        Ok(has_moved)
    }
}
