//! Changes to a job's request. They are made on a copy, so a bad one leaves the job as it was.

use std::sync::Arc;

use drover_model::{
    Canceller, DEFAULT_ACCOUNT, DEFAULT_QOS, Hold, Job, JobChange, JobRequest, Outcome, Phase, Refusal,
    TimeLimit, Timestamp,
};
use drover_scheduler::estimate;

use crate::bounds::check_sizes;
use crate::snapshot::MANY;
use crate::{Caller, Engine, Recollection};

impl Engine {
    pub(crate) fn update(
        &mut self,
        caller: Caller,
        old: &Job,
        changes: &[JobChange],
        recalled: &Recollection,
    ) -> Result<(), Refusal> {
        let job = self.updated(caller, old, changes, recalled)?;
        let throttle = job.array.as_ref().map(|array| array.throttle);
        let job = self.put_job(job);
        self.vacate_released_nodes(&job, Outcome::Cancelled(Canceller::User(caller.uid)));
        if changes.contains(&JobChange::Top) {
            self.put_on_top(caller, &job);
        }
        if job.request.resources.licenses != old.request.resources.licenses {
            self.agenda.reconsider_all();
        }
        self.wake_next_namesake(old);
        if let Some(throttle) =
            throttle.filter(|&throttle| Some(throttle) != old.array.as_ref().map(|array| array.throttle))
        {
            let records = self.state.array_records(old.family(), 0, MANY);
            for id in records.map(|job| job.id).collect::<Vec<_>>() {
                self.edit_job(id, |job| job.array.iter_mut().for_each(|array| array.throttle = throttle));
            }
        }
        Ok(())
    }

    pub(crate) fn updated(
        &self,
        caller: Caller,
        old: &Job,
        changes: &[JobChange],
        recalled: &Recollection,
    ) -> Result<Job, Refusal> {
        let mut job = old.clone();
        for change in changes {
            check_change(caller, old, change)?;
            self.state.check_priority_change(caller, old, change)?;
            self.apply_change(caller, &mut job, change)?;
        }
        if job.request.mail != old.request.mail {
            self.state.address_mail(Arc::make_mut(&mut job.request), &old.owner);
        }
        if changes.iter().any(|change| matches!(change, JobChange::Switches(..) | JobChange::Extra(_))) {
            self.state.bound_switch_wait(Arc::make_mut(&mut job.request));
            self.state.check_wishes(&job.request.resources)?;
        }
        check_sizes(&job.request)?;
        let has_moved = self.state.update_standing(caller, old, &mut job, changes)?;
        if !job.is_pending() {
            return Ok(job);
        }
        let (before, after) = (&old.request, &job.request);
        let placing = |request: &JobRequest| (request.time_limit, request.time_min);
        let is_rebooked = before.reservations != after.reservations;
        if has_moved || is_rebooked {
            self.state.check_reservations(caller, &job.owner, after)?;
        }
        if has_moved
            || is_rebooked
            || before.resources != after.resources
            || before.partitions != after.partitions
            || placing(before) != placing(after)
        {
            // As in Slurm, a job may take its QOS to an account that lacks it. It then waits for another.
            let mut claimant = job.claimant();
            claimant.favours.qos |= !changes.iter().any(|change| matches!(change, JobChange::Qos(_)));
            self.state.check_request(caller, after, &claimant, job.hold.is_some())?;
            let first = after.partitions.first().ok_or(Refusal::NoDefaultPartition)?;
            job.estimate =
                estimate(&self.state.cluster, first, after, job.claimant()).unwrap_or(job.estimate);
        }
        if has_moved && !caller.is_admin {
            self.state.check_move(old, &job)?;
        }
        if changes.iter().any(|change| matches!(change, JobChange::Dependencies(_))) {
            self.state.resolve(&mut job, recalled, self.now)?;
        }
        Ok(job)
    }

    fn apply_change(&self, caller: Caller, job: &mut Job, change: &JobChange) -> Result<(), Refusal> {
        let (limit, started) = (job.time_limit(), job.run().map(|run| run.started));
        let finite =
            |minutes: i64| u32::try_from(minutes).ok().filter(|&minutes| minutes > 0).map(TimeLimit::Minutes);
        let new_limit = match (change, limit) {
            (JobChange::TimeLimit(new), _) => *new,
            (JobChange::TimeLimitBy(more), TimeLimit::Minutes(minutes)) => {
                finite(more.saturating_add(minutes.into())).ok_or(Refusal::BadTimeLimit)?
            }
            (JobChange::TimeLimitBy(_), TimeLimit::Unlimited) => return Err(Refusal::BadTimeLimit),
            (JobChange::EndTime(end), _) => {
                let minutes = end.since(started.ok_or(Refusal::JobNotRunning)?).as_secs().div_ceil(60);
                finite(minutes as i64).filter(|_| *end > self.now).ok_or(Refusal::BadTimeLimit)?
            }
            (JobChange::Nodes(_) | JobChange::RequiredNodes(_), _) if !job.is_pending() => {
                let held = |job: &Job| job.run().map(|run| run.shares.len());
                let before = held(job);
                shrink(job, change, self.now)?;
                let is_forbidden = self.settings().forbid_shrinking && held(job) < before;
                return if is_forbidden { Err(Refusal::ShrinkingForbidden) } else { Ok(()) };
            }
            (JobChange::ResetAccrueTime, _) => {
                job.seniority.get_or_insert_default().since = Some(self.now);
                return Ok(());
            }
            _ => return apply_plain_change(caller, job, change.clone()),
        };
        if new_limit > limit && !caller.is_admin && !job.is_pending() {
            return Err(Refusal::AccessDenied);
        }
        Arc::make_mut(&mut job.request).time_limit = Some(new_limit);
        job.estimate.time_limit = new_limit;
        if let Phase::Configuring(run) | Phase::Running(run) = &mut job.phase {
            run.time_limit = new_limit;
            run.warned &= new_limit <= limit;
        }
        Ok(())
    }
}

/// Gives up some of a running job's nodes, never the one that its script is on.
fn shrink(job: &mut Job, change: &JobChange, now: Timestamp) -> Result<(), Refusal> {
    let Phase::Running(run) = &mut job.phase else { return Err(Refusal::JobNotPending) };
    let head = run.head().ok_or(Refusal::BadNodeCount)?.node.clone();
    match change {
        JobChange::Nodes(count) if (1..=run.shares.len()).contains(&(count.min as usize)) => {
            let mut others = 1..count.min;
            run.shrink(now, |node| *node == head || others.next().is_some());
        }
        JobChange::Nodes(count) if count.min > 0 => return Err(Refusal::CannotGrow),
        JobChange::RequiredNodes(names) => {
            let foreign = names.iter().find(|name| run.shares.iter().all(|share| share.node != **name));
            if let Some(name) =
                foreign.or(Some(&head).filter(|head| job.batch.is_some() && !names.contains(head)))
            {
                return Err(Refusal::UnknownNode(name.clone()));
            }
            run.shrink(now, |node| names.contains(node));
            run.shares.first().ok_or(Refusal::BadNodeCount)?;
        }
        _ => return Err(Refusal::BadNodeCount),
    }
    // If it is requeued, it asks for what it now has.
    let resources = &mut Arc::make_mut(&mut job.request).resources;
    resources.nodes = Some(drover_model::NodeCount::exactly(run.shares.len() as u32));
    resources.tasks = resources.tasks.and(Some(run.tasks()));
    resources.required_nodes.retain(|name| run.node_names().contains(&name));
    (job.estimate.nodes, job.estimate.tasks, job.estimate.cpus) =
        (run.shares.len() as u32, run.tasks(), run.cpus());
    Ok(())
}

/// Whether this caller may make this change to a job in this phase.
fn check_change(caller: Caller, job: &Job, change: &JobChange) -> Result<(), Refusal> {
    use JobChange::*;
    let is_privileged = match change {
        AdminComment(_) | Contiguous(_) | Deadline(_) => true,
        Reboot(wanted) => *wanted,
        Nice(nice) => *nice < job.request.nice.min(0),
        _ => false,
    };
    let applies_while_running = matches!(
        change,
        Name(_)
            | Comment(_)
            | Extra(_)
            | TimeLimit(_)
            | TimeLimitBy(_)
            | EndTime(_)
            | Nice(_)
            | SiteFactor(_)
            | Priority(_)
            | Requeue(_)
            | MailEvents(_)
            | MailAddress(_)
            | ArrayThrottle(_)
            | Nodes(_)
            | RequiredNodes(_)
            | TimeMin(_)
    ) || match change {
        Account(account) => {
            account.as_deref() == Some(job.request.account.as_deref().unwrap_or(DEFAULT_ACCOUNT))
        }
        Qos(qos) => qos.as_deref() == Some(job.request.qos.as_deref().unwrap_or(DEFAULT_QOS)),
        // It may give licences back.
        Licenses(kept) => kept.iter().all(|kept| {
            job.request
                .resources
                .licenses
                .iter()
                .any(|held| held.name == kept.name && held.count >= kept.count)
        }),
        _ => false,
    };
    match job.phase {
        _ if is_privileged && !caller.is_admin => Err(Refusal::AccessDenied),
        _ if matches!(change, AdminComment(_)) => Ok(()),
        Phase::Pending => Ok(()),
        Phase::Configuring(_) | Phase::Running(_) if applies_while_running => Ok(()),
        Phase::Configuring(_) | Phase::Running(_) => Err(Refusal::JobNotPending),
        Phase::Completing(..) | Phase::Ended(..) => Err(Refusal::JobFinished),
    }
}

fn apply_plain_change(caller: Caller, job: &mut Job, change: JobChange) -> Result<(), Refusal> {
    let request = Arc::make_mut(&mut job.request);
    let resources = &mut request.resources;
    match change {
        JobChange::Name(name) => request.name = name,
        JobChange::Comment(comment) => request.comment = comment,
        JobChange::Extra(extra) => resources.extra = extra,
        JobChange::Switches(most, wait) => {
            let nearness = resources.nearness.get_or_insert_default();
            nearness.switches = most.or(nearness.switches).filter(|&most| most > 0);
            nearness.switch_wait = wait.or(nearness.switch_wait);
        }
        JobChange::AdminComment(comment) => request.admin_comment = comment,
        JobChange::Account(account) => request.account = account,
        JobChange::Qos(qos) => request.qos = qos,
        JobChange::Wckey(wckey) => request.wckey = wckey,
        JobChange::Partitions(partitions) => request.partitions = partitions,
        JobChange::Reservations(names) => request.reservations = names,
        JobChange::Reboot(wanted) => request.reboot = wanted,
        JobChange::TimeMin(limit) => request.time_min = limit,
        JobChange::Begin(begin) => request.begin = Some(begin),
        JobChange::Deadline(deadline) => request.deadline = deadline,
        JobChange::Dependencies(dependencies) => job.dependencies = dependencies,
        JobChange::Nice(nice) => request.nice = nice,
        JobChange::Priority(0) if caller.is_admin => job.hold = Some(Hold::Admin),
        JobChange::Priority(0) => job.hold = job.hold.or(Some(Hold::User)),
        JobChange::Priority(priority) => (request.priority, request.nice) = (Some(priority), 0),
        JobChange::SiteFactor(factor) => request.site_factor = factor,
        JobChange::Requeue(requeue) => request.requeue = Some(requeue),
        JobChange::MailEvents(events) => request.mail.get_or_insert_default().events = events,
        JobChange::MailAddress(address) => request.mail.get_or_insert_default().address = address,
        JobChange::ArrayThrottle(most) => {
            job.array.as_mut().ok_or(Refusal::NotArray)?.throttle = most.filter(|&most| most > 0)
        }
        JobChange::WorkDir(path) => request.work_dir = path.into(),
        JobChange::Input(path) => request.files.input = path,
        JobChange::Output(path) => request.files.output = path,
        JobChange::Error(path) => request.files.error = path,
        JobChange::Nodes(nodes) => {
            resources.tasks = resources.tasks.map(|tasks| tasks.max(nodes.min));
            resources.nodes = Some(nodes);
        }
        JobChange::Tasks(tasks) => resources.tasks = Some(tasks),
        JobChange::TasksPerNode(tasks) => resources.tasks_per_node = Some(tasks),
        JobChange::CpusPerTask(cpus) => resources.cpus_per_task = Some(cpus),
        JobChange::MinCpusPerNode(cpus) => resources.min_cpus_per_node = Some(cpus),
        JobChange::Cpus(cpus) => {
            let nodes = resources.nodes.as_ref().map_or(job.estimate.nodes, |count| count.min);
            resources.min_cpus_per_node = Some(cpus.div_ceil(nodes.max(1)));
        }
        JobChange::Memory(memory) => resources.memory = Some(memory),
        JobChange::TmpDisk(size) => resources.tmp_disk = Some(size),
        JobChange::Sharing(sharing) => resources.sharing = sharing,
        JobChange::Contiguous(contiguous) => resources.contiguous = contiguous,
        JobChange::RequiredNodes(nodes) => resources.required_nodes = nodes,
        JobChange::ExcludedNodes(nodes) => resources.excluded_nodes = nodes,
        JobChange::Constraint(constraint) => resources.constraint = constraint.map(Box::new),
        JobChange::Preference(preference) => resources.preference = preference.map(Box::new),
        JobChange::GresPerNode(gres) => resources.gres_per_node = gres,
        JobChange::SocketsPerNode(count) => resources.sockets_per_node = Some(count),
        JobChange::CoresPerSocket(count) => resources.cores_per_socket = Some(count),
        JobChange::ThreadsPerCore(count) => resources.threads_per_core = Some(count),
        JobChange::SetAside(amount) => resources.set_aside = amount,
        JobChange::Top => request.priority = None,
        JobChange::ResetAccrueTime => {}
        JobChange::Licenses(licenses) => resources.licenses = licenses,
        JobChange::TimeLimit(_) | JobChange::TimeLimitBy(_) | JobChange::EndTime(_) => {
            unreachable!("`apply_change` handles time limits")
        }
    }
    Ok(())
}
