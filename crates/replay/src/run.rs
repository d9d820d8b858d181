//! The clock. It jumps from each event to the next: a submission, a job's end, a boot, a timer of the engine's.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use drover_engine::{Answer, BatchBlobs, Blob, Caller, Command, Engine, Snapshot};
use drover_model::{
    Cloud, Digest, FleetRecord, Gid, JobRequest, JobView, LearnedMachine, LocalMachine, Owner, QueueQuery,
    Refusal, RequestKey, Saved, Setup, Submission, Timestamp, Uid, Wait,
};
use drover_slurm::{display, messages};

use crate::ledger::Ledger;
use crate::world::World;
use crate::{Ask, Entry, Fate, Record, Replay, Site, Workload};

const ROOT: Caller = Caller { uid: Uid::ROOT, is_admin: true };
const FIRST_UID: u32 = 1000;
/// How long the clock runs on once no job runs and none is still to come, for idle machines to stop and for
/// limits to lift.
const PATIENCE: Duration = Duration::from_secs(86_400);

struct Simulation<'a> {
    site: &'a Site,
    workload: &'a Workload,
    engine: Engine,
    world: World<'a>,
    ledger: Ledger,
    uids: BTreeMap<&'a str, Uid>,
    now: Timestamp,
}

impl Site {
    /// The same site and workload always give the same result.
    pub fn replay<'a>(&self, workload: &'a Workload) -> Result<Replay<'a>, String> {
        let now = workload.start();
        let saved = Saved { fleet: self.fleet(), items: self.first_accounts(workload), ..Saved::default() };
        let mut engine = Engine::resume(saved, now);
        let setup = Setup { config: Arc::new(self.config.clone()), emulate: true, ..Setup::default() };
        engine.command(ROOT, Command::Configure(setup), now).map_err(|refusal| {
            messages::advice(&refusal).unwrap_or_else(|| messages::words(&refusal).into())
        })?;
        let (world, ledger, uids) = (World::new(self, now), Ledger::default(), BTreeMap::new());
        let mut simulation = Simulation { site: self, workload, engine, world, ledger, uids, now };
        simulation.run();
        let (ledger, cluster) = simulation.close();
        Ok(Replay::new(workload, ledger, &cluster))
    }

    /// That of a cluster that has booted each machine type before, and so plans with no margin.
    fn fleet(&self) -> FleetRecord {
        let Some(Cloud::Local { machines }) = &self.config.cloud else { return FleetRecord::default() };
        let lesson = |it: &LocalMachine| LearnedMachine {
            advertised: it.advertised.clone(),
            measured: it.actual.clone(),
        };
        let learned = machines.iter().map(|(name, machine)| (name.clone(), lesson(machine))).collect();
        FleetRecord { learned, ..FleetRecord::default() }
    }
}

impl<'a> Simulation<'a> {
    fn run(&mut self) {
        let entries = &self.workload.entries;
        let last_eligible = entries.iter().map(|entry| entry.eligible).max().unwrap_or_default();
        // A spent budget is waited for, unless the last wait for one let no job run.
        let (mut renewal, mut activity_by_then) = (Timestamp(0), None);
        loop {
            self.turn();
            let arrival = entries.get(self.ledger.records.len()).map(|entry| entry.submitted);
            let events = [arrival, self.world.next_event(self.now), self.engine.next_timer()];
            let Some(next) = events.into_iter().flatten().min() else { return };
            let activity = self.ledger.last_activity;
            if !self.world.is_working() && next > activity.max(last_eligible).max(renewal) + PATIENCE {
                let renews = |view: JobView| {
                    if let Some(Wait::Budget(it)) = view.wait { Some(it.renews) } else { None }
                };
                match queue(&self.engine.snapshot(), self.now).into_iter().filter_map(renews).max() {
                    Some(at) if activity_by_then.replace(activity) != Some(activity) => renewal = at,
                    _ => return,
                }
            }
            self.now = self.now.max(next);
        }
    }

    fn turn(&mut self) {
        let (entries, now) = (&self.workload.entries, self.now);
        self.world.report(&mut self.engine, now);
        while let Some(entry) = entries.get(self.ledger.records.len()).filter(|entry| entry.submitted <= now)
        {
            self.submit(entry);
        }
        let output = self.engine.settle(now);
        let run_time =
            |job| self.ledger.entry_of(job).map_or(Duration::ZERO, |entry| entries[entry].run_time);
        output.effects.into_iter().for_each(|effect| self.world.obey(effect, run_time, now));
        self.ledger.commit(&output.changes, now);
    }

    fn submit(&mut self, entry: &'a Entry) {
        let (user, next_uid) = (entry.ask.user.as_str(), Uid(FIRST_UID + self.uids.len() as u32));
        let uid = *self.uids.entry(user).or_insert(if user == "root" { Uid::ROOT } else { next_uid });
        let request = |ask: &Arc<Ask>| {
            JobRequest::from(drover_model::JobTerms {
                partitions: self.site.route(&ask.partitions, self.workload.has_numbered_partitions),
                resources: ask.resources.clone(),
                time_limit: ask.time_limit,
                begin: Some(entry.eligible).filter(|at| *at > entry.submitted),
                account: ask.account.clone(),
                qos: ask.qos.clone(),
                wckey: ask.wckey.clone(),
                ..Default::default()
            })
        };
        let submission = Box::new(Submission {
            key: RequestKey((self.ledger.records.len() as u128).to_le_bytes()),
            request: request(&entry.ask),
            array: None,
            dependencies: Default::default(),
            hold: false,
            immediate: false,
            components: entry.components.iter().map(request).collect(),
            run_as: None,
        });
        let default = || self.site.config.partitions.iter().find(|it| it.is_default).map(|it| &it.name);
        let partition = submission.request.partitions.first().or_else(default).cloned();
        let owner = Owner { uid, gid: Gid(uid.0), user: user.into(), group: user.into(), entry: None };
        let nothing = Blob { digest: Digest([0; 32]), bytes: Arc::default() };
        let batch = Some(BatchBlobs { script: nothing.clone(), invocation: nothing });
        let command =
            Command::Submit { submission, owner, user_entry: None, batch, recalled: Default::default() };
        self.ledger.last_activity = self.now;
        match self.engine.command(Caller { uid, is_admin: uid == Uid::ROOT }, command, self.now) {
            Ok(Answer::Accepted(accepted)) => self.ledger.accept(accepted.job, entry.components.len() as u32),
            answer => {
                let fate = refused(&answer.err().unwrap_or(Refusal::Busy));
                self.ledger.records.push(Record {
                    fate,
                    partition,
                    account: entry.ask.account.clone(),
                    ..Record::default()
                });
            }
        }
    }

    /// Accounts for the jobs and instances that are left.
    fn close(mut self) -> (Ledger, Snapshot) {
        let cluster = self.engine.snapshot();
        for JobView { job, wait, .. } in queue(&cluster, self.now) {
            let Some(entry) = self.ledger.entry_of(job.id) else { continue };
            let state = || display::state_name(job.state()).into();
            let record = &mut self.ledger.records[entry];
            record.fate =
                Fate::Stuck(wait.map_or_else(state, |wait| display::wait_reason(&job, &wait).into()));
            record.describe(&job);
        }
        for instance in cluster.contacts().filter_map(|(node, _)| node.power.instance()) {
            self.ledger.bill.add(instance, self.ledger.last_activity);
        }
        (self.ledger, cluster)
    }
}

fn queue(cluster: &Snapshot, now: Timestamp) -> Vec<JobView> {
    cluster.queue(ROOT, &QueueQuery::default(), now).unwrap_or_default()
}

fn refused(refusal: &Refusal) -> Fate {
    let detail = match refusal {
        Refusal::UnknownPartition(name) => Some(format!(
            "the file has no partition {name}; --partition {name}=NAME sends its jobs to another"
        )),
        // What follows is advice for someone at a running cluster.
        _ => messages::advice(refusal).and_then(|it| Some(it.lines().next()?.split("; `").next()?.into())),
    };
    let words = messages::words(refusal);
    let limit = messages::preamble(refusal).filter(|_| matches!(refusal, Refusal::Policy(_)));
    Fate::Refused { reason: limit.unwrap_or_else(|| words.into()), detail }
}
