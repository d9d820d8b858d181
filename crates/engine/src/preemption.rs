//! Carries out preemption: warns, ends and suspends the victims, and starts the job once they have given way.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use drover_model::accounting::PreemptMode;
use drover_model::signal::{SIGCONT, SIGSTOP, SIGTERM, SIGTSTP};
use drover_model::{
    Forecast, Job, JobId, Lien, Outcome, Phase, Preempted, Requeue, Run, Share, SignalTarget, Timestamp,
};
use drover_scheduler::{
    Demand, Occupant, Raid, Rank, Readiness, Stake, Start, Takeover, Tenant, Tenure, Victim, has_room, redeem,
};

use crate::timers::Timer;
use crate::{Engine, Snapshot};

/// After a job has failed to start on the room that was made for it, no more is made for this long. So settling
/// ends even if that would happen again and again.
const PAUSE: Duration = Duration::from_secs(1);

/// The most jobs that room is made for before other inputs get a turn.
const MAX_TAKEOVERS: usize = 64;

/// What follows from the jobs' records.
#[derive(Default)]
pub struct Preemptions {
    /// The jobs that have a lien.
    lienors: BTreeSet<JobId>,
    /// Those that preemption has suspended.
    yielded: BTreeSet<JobId>,
    paused_until: Option<Timestamp>,
}

/// A lien is for the request as it was, of a job that is ready to start.
pub(crate) fn review_lien(old: Option<&Job>, job: &mut Job) {
    let is_ready = job.is_pending() && job.hold.is_none() && job.dependencies.is_empty();
    if job.lien.is_some() && !(is_ready && old.is_none_or(|old| old.request == job.request)) {
        job.lien = None;
    }
}

fn tenure(job: &Job, run: &Run) -> Tenure {
    match (&job.phase, run.preempted.as_ref().and_then(|it| it.ends())) {
        (Phase::Completing(_, ending), _) => Tenure::Leaving(ending.at),
        (_, Some(at)) => Tenure::Leaving(at),
        (Phase::Configuring(_), _) => Tenure::Booting,
        _ if run.has_yielded() => Tenure::Yielded,
        _ if run.suspended_since.is_some() => Tenure::Suspended,
        _ => Tenure::Running,
    }
}

impl Snapshot {
    /// When a job that has run may first be preempted, if it ever may.
    pub(crate) fn preemptible_from(&self, job: &Job) -> Option<Timestamp> {
        let run = job.run().filter(|_| self.config().settings.preemption.by.is_some())?;
        Some(run.started + self.cluster.preemption_terms(&run.partition, &job.claimant().qos)?.exempt_time)
    }

    pub(crate) fn lien_forecast(&self, job: &Job, now: Timestamp) -> Option<Forecast> {
        let lien = job.lien.as_ref()?;
        Some(Forecast {
            start: lien.due.max(now),
            partition: lien.partition.clone(),
            nodes: lien.shares.iter().map(|share| share.node.clone()).collect(),
            cpus: lien.shares.iter().map(|share| share.cpus.len()).sum(),
            price: None,
        })
    }

    /// Those of a lien's victims that still hold some of its nodes, or licences, and will give them up.
    pub(crate) fn lingering<'a>(&'a self, job: &'a Job, lien: &'a Lien) -> impl Iterator<Item = JobId> {
        let is_there = |id: JobId| {
            lien.shares.iter().any(|share| self.tenants(&share.node).any(|tenant| tenant.id == id))
        };
        lien.victims.iter().copied().filter(move |&id| {
            self.jobs.get(&id).is_some_and(|victim| {
                let run = victim.run().filter(|_| !victim.has_ended());
                let has_licenses = |job: &Job| !job.request.resources.licenses.is_empty();
                run.is_some_and(|run| matches!(tenure(victim, run), Tenure::Leaving(_)))
                    && ((has_licenses(victim) && has_licenses(job)) || is_there(id))
            })
        })
    }
}

impl Engine {
    /// Tells the scheduler what preemption needs to know of a job, which may be its lien.
    pub(crate) fn index_for_preemption(&mut self, old: Option<&Job>, job: &Job) {
        let run = job.run().filter(|_| !job.has_ended());
        let has_yielded = run.is_some_and(|run| tenure(job, run) == Tenure::Yielded);
        for (set, is_in) in [
            (&mut self.preemptions.yielded, has_yielded),
            (&mut self.preemptions.lienors, job.lien.is_some()),
        ] {
            if is_in {
                set.insert(job.id)
            } else {
                set.remove(&job.id)
            };
        }
        // A suspended job is owed its CPUs even if preemption has been turned off since.
        let run = run.filter(|_| has_yielded || self.settings().preemption.by.is_some());
        let occupant = run.map(|run| Occupant {
            partition: run.partition.clone(),
            qos: job.claimant().qos,
            priority: job.priority(),
            started: run.started,
            component: job.component,
            nodes: run.node_names().into_iter().cloned().collect(),
            cpus: run.cpus(),
            tenure: tenure(job, run),
        });
        self.state.cluster.set_occupant(job.id, occupant);
        if let Some(lien) = old.and_then(|old| old.lien.as_ref()) {
            self.state.cluster.lift_lien(job.id, lien);
            self.agenda.reconsider_all();
        }
        let Some(lien) = &job.lien else { return };
        let (resources, expires) =
            (&job.request.resources, lien.time_limit.duration().map(|it| lien.due + it));
        self.state.cluster.keep_licenses(job.id, &resources.licenses, expires);
        for share in &lien.shares {
            let Some(index) = self.state.cluster.find(&share.node) else { continue };
            let tenant = Tenant {
                stake: Stake::Cpus(share.cpus.clone()),
                exclusive: lien.exclusive,
                expires,
                ..self.tenant(job, &lien.partition, Share { cpus: Default::default(), ..share.clone() })
            };
            self.state.cluster.edit_host(index, |host| host.add_lien(tenant));
        }
    }

    /// Starts the jobs that room has been made for, and makes room for more. Says whether any job was touched.
    pub(crate) fn preempt(&mut self, first: Option<Rank>) -> bool {
        let mut has_acted = self.redeem_liens();
        if self.settings().preemption.by.is_none() {
            return has_acted;
        }
        if let Some(until) = self.preemptions.paused_until.filter(|&until| until > self.now) {
            self.timers.hasten(Timer::Preemption, until);
            return has_acted;
        }
        let mut raid = Raid::new(&self.state.cluster, self.now, first);
        let mut searches = 0;
        while let Some(takeover) = raid.next(&self.state.cluster, &self.state.queue) {
            searches += usize::from(!takeover.victims.is_empty());
            self.take_over(takeover);
            has_acted = true;
            if searches == MAX_TAKEOVERS {
                self.preemptions.paused_until = Some(self.now + Duration::from_millis(1));
                break;
            }
        }
        raid.wake.into_iter().for_each(|at| self.timers.hasten(Timer::Preemption, at));
        has_acted
    }

    fn take_over(&mut self, takeover: Takeover) {
        let due = takeover.due(self.now);
        let Takeover { start, victims } = takeover;
        let record = self.state.jobs[&start.job].clone();
        if victims.is_empty() {
            return self.start(record, start);
        }
        // The victims name the task, and not its array.
        let mut job = self.next_task(&record);
        job.lien = due.map(|due| {
            Box::new(Lien {
                partition: start.demand.partition.clone(),
                qos: start.demand.claimant.qos.clone(),
                shares: start.grants.iter().map(|grant| grant.share.clone()).collect(),
                exclusive: start.demand.parts().any(|part| part.exclusive),
                time_limit: start.time_limit,
                victims: victims.iter().map(|victim| victim.job).collect(),
                due,
            })
        });
        let job = self.put_job(job);
        victims.iter().for_each(|victim| self.displace(victim, job.id));
        if job.lien.is_none() {
            self.start(job.clone(), Start { job: job.id, ..start });
        }
    }

    fn displace(&mut self, victim: &Victim, by: JobId) {
        let (settings, now, id) = (self.settings().preemption, self.now, victim.job);
        let Some(job) = self.state.jobs.get(&id).cloned() else { return };
        let (mode, grace) = match victim.tenure {
            Tenure::Booting => return self.unplace(id),
            Tenure::Leaving(_) => return,
            Tenure::Yielded if victim.stays() => return,
            _ if victim.stays() => (PreemptMode::Suspend, settings.suspend_grace_time),
            _ => (victim.mode, victim.grace_time),
        };
        let was_suspended = job.run().is_some_and(|run| run.suspended_since.is_some());
        let warning = job.request.warning.filter(|_| settings.send_user_signal && !victim.stays());
        let warning = warning.filter(|_| job.run().is_some_and(|run| !run.warned));
        // One that is stopped can make no use of a grace.
        let grace = if was_suspended { Duration::ZERO } else { grace };
        self.edit_run(id, |run| {
            run.preempted = Some(Box::new(Preempted { by, at: now, mode, grace_ends: Some(now + grace) }));
            run.warned |= warning.is_some();
            run.suspended_since = run.suspended_since.or(victim.stays().then_some(now));
        });
        let (signals, to): (&[i32], _) = match warning {
            _ if victim.stays() => (&[SIGTSTP], SignalTarget::Everything),
            Some(warning) => return self.warn(&job, warning),
            None if grace.is_zero() => return,
            None => (&[SIGCONT, SIGTERM], SignalTarget::Steps),
        };
        signals.iter().for_each(|&signal| _ = self.signal_steps(job.run_id(), signal, to));
    }

    /// Ends or stops a victim whose grace is over.
    pub(crate) fn end_grace(&mut self, job: &Job, preempted: &Preempted) {
        if preempted.mode == PreemptMode::Suspend {
            self.edit_run(job.id, |run| run.preempted.iter_mut().for_each(|it| it.grace_ends = None));
            self.signal_steps(job.run_id(), SIGSTOP, SignalTarget::Everything);
        } else {
            let (outcome, requeue) = self.fate_of_victim(job, preempted);
            self.end_job(job.id, outcome, requeue);
        }
    }

    pub(crate) fn fate_of_victim(&self, job: &Job, preempted: &Preempted) -> (Outcome, Option<Requeue>) {
        let leader =
            job.component.and_then(|part| self.state.jobs.get(&part.leader)).map_or(job, Arc::as_ref);
        let again = preempted.mode == PreemptMode::Requeue && self.may_requeue(leader);
        (Outcome::Preempted { by: preempted.by }, again.then(Requeue::default))
    }

    /// Says whether any lien has gone.
    fn redeem_liens(&mut self) -> bool {
        let (mut has_acted, mut homeless) = (false, BTreeSet::new());
        for id in self.preemptions.lienors.clone() {
            let job = self.state.jobs[&id].clone();
            let Some(lien) = &job.lien else { continue };
            let cluster = &self.state.cluster;
            let readiness =
                |share: &Share| cluster.find(&share.node).map(|index| cluster.host(index).readiness);
            let worst =
                lien.shares.iter().map(|share| readiness(share).unwrap_or(Readiness::Unavailable)).max();
            let is_due = match worst {
                Some(Readiness::Unavailable) => true,
                Some(Readiness::Returning) => false,
                _ => self.state.lingering(&job, lien).next().is_none(),
            };
            let place = self
                .demands(&job)
                .into_iter()
                .find(|(_, demand)| demand.partition == lien.partition && demand.claimant.qos == lien.qos);
            let start = match place {
                Some((_, demand))
                    if !is_due && (homeless.contains(&demand) || !has_room(cluster, &demand)) =>
                {
                    homeless.insert(demand);
                    continue;
                }
                Some((rank, demand)) => match self.start_on_lien(&job, lien, rank, demand) {
                    None if !is_due => continue,
                    start => start,
                },
                None => None,
            };
            match start {
                Some(start) => self.start(job.clone(), start),
                None => {
                    self.preemptions.paused_until = Some(self.now + PAUSE);
                    self.edit_job(id, |job| job.lien = None);
                    self.unthrottle(&job);
                }
            }
            has_acted = true;
        }
        has_acted
    }

    fn start_on_lien(&self, job: &Job, lien: &Lien, rank: Rank, demand: Demand) -> Option<Start> {
        let mut cluster = self.state.cluster.clone();
        cluster.lift_lien(job.id, lien);
        cluster.return_licenses(job.id);
        cluster.count_job(Some(job), Some(&Job { lien: None, ..job.clone() }));
        redeem(&cluster, &self.state.queue, rank, demand, lien, self.now)
    }

    /// Lets the suspended victims go on whose CPUs are free again.
    pub(crate) fn resume_victims(&mut self) {
        for id in self.preemptions.yielded.clone() {
            let job = self.state.jobs[&id].clone();
            let is_owed = |part: &&Arc<Job>| self.preemptions.yielded.contains(&part.id);
            let group = Vec::from_iter(self.state.live_group(&job).filter(is_owed).cloned());
            if group.iter().all(|part| self.state.cluster.can_resume(part.id)) {
                group.iter().for_each(|part| self.set_suspended(part, false));
            }
        }
    }
}
