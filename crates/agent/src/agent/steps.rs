//! The steps that a node knows: each is held by a supervisor, or has a report that is not yet
//! acknowledged.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use drover_model::{Outcome, Reach, SiteScripts, StepId, StepReport, StepResult, Usage};
use drover_wire::{Launch, Question};
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::Event;
use super::pool::{Id, Pool, State};
use super::resolver::Resolver;
use super::scripts;
use crate::gpu::HostGpus;
use crate::hardware::HostCpus;
use crate::log::step_event;
use crate::processes;
use crate::protocol::{FromSupervisor, Site, ToSupervisor};
use crate::record::{self, Record};
use crate::spool::Spool;
use crate::supervisor::Ledger;

enum Progress {
    Running,
    /// Its supervisor died, and its processes are being killed.
    Sweeping,
    Reported(StepReport),
}

pub struct Steps {
    site: Site,
    spool: Spool,
    pool: Pool,
    resolver: Resolver,
    events: mpsc::Sender<Event>,
    steps: BTreeMap<StepId, Progress>,
    /// Reports that the agent has yet to pick up.
    news: Vec<StepReport>,
    aborted: bool,
    /// Scripts that have come, and are not yet in the spool.
    uninstalled: Option<SiteScripts>,
    unkillable_program: Option<String>,
}

impl Steps {
    /// Takes over whatever an earlier agent left in the spool.
    pub fn recover(site: Site, events: mpsc::Sender<Event>) -> io::Result<Self> {
        let spool = Spool::new(&site.spool);
        let progress =
            |step| record::read(&spool.record(step)).report.map_or(Progress::Running, Progress::Reported);
        let steps = spool.recorded_steps()?.into_iter().map(|step| (step, progress(step))).collect();
        let pool = Pool::recover(spool.sockets(), events.clone())?;
        let mut recovered = Self {
            site,
            spool,
            pool,
            events,
            steps,
            news: Vec::new(),
            aborted: false,
            uninstalled: None,
            unkillable_program: None,
            resolver: Resolver::default(),
        };
        recovered.settle_all();
        Ok(recovered)
    }

    pub fn site(&self) -> &Site {
        &self.site
    }

    pub fn set_devices(&mut self, cpus: HostCpus, gpus: HostGpus) {
        (self.site.cpus, self.site.gpus) = (cpus, gpus);
    }

    pub fn set_scripts(&mut self, scripts: SiteScripts) {
        self.unkillable_program = scripts.unkillable_program.clone();
        self.uninstalled = Some(scripts);
    }

    /// After a failure, such as on a full disk, the next launch tries again.
    fn install_scripts(&mut self) -> io::Result<()> {
        if let Some(scripts) = &self.uninstalled {
            let is_idle = self.steps.values().all(|progress| matches!(progress, Progress::Reported(_)));
            self.site.scripts = scripts::install(scripts, &self.spool.site_scripts(), is_idle)?;
            self.uninstalled = None;
        }
        Ok(())
    }

    pub fn known(&self) -> Vec<StepId> {
        self.steps.keys().copied().collect()
    }

    pub fn reports(&self) -> impl Iterator<Item = &StepReport> {
        self.steps.values().filter_map(|progress| match progress {
            Progress::Reported(report) => Some(report),
            Progress::Running | Progress::Sweeping => None,
        })
    }

    pub fn take_news(&mut self) -> Vec<StepReport> {
        std::mem::take(&mut self.news)
    }

    pub fn launch(&mut self, mut launch: Box<Launch>) {
        let step = launch.step.id;
        if self.steps.contains_key(&step) {
            return;
        }
        if let Err(error) = self.install_scripts() {
            return self.report(
                step,
                StepResult::NotStarted(format!("cannot write the site's scripts to the spool: {error}")),
            );
        }
        self.steps.insert(step, Progress::Running);
        self.resolver.keep_missing(&mut launch.addresses);
        step_event!(INFO, step, uid = launch.job.owner.uid.0, "step launched");
        let mut site = self.site.clone();
        site.gpus =
            if launch.emulated { HostGpus::default() } else { site.gpus.numbered_as(&launch.hardware) };
        if let Err(error) = self.pool.assign(step, &ToSupervisor::Launch(launch, Box::new(site))) {
            self.report(step, StepResult::NotStarted(format!("cannot start a supervisor: {error}")));
        }
    }

    pub fn signal(&self, step: StepId, signal: i32, reach: Reach) {
        self.pool.tell_holder(step, &ToSupervisor::Signal { step, signal, reach });
    }

    /// Whether any supervisor may hold the step, and so will answer.
    pub fn ask(&self, ticket: u64, step: StepId, question: Question) -> bool {
        self.pool.tell_holder(step, &ToSupervisor::Question { ticket, step, question });
        self.pool.might_hold(step).next().is_some()
    }

    pub fn stop(&mut self, step: StepId, cause: Outcome, grace: Duration) {
        self.steps.entry(step).or_insert(Progress::Running);
        self.pool.tell_holder(step, &ToSupervisor::Stop { step, cause, grace });
        self.settle(step);
    }

    pub fn forget(&mut self, step: StepId) {
        if let Some(Progress::Reported(_)) = self.steps.get(&step) {
            self.steps.remove(&step);
            if let Err(error) = self.spool.forget(step) {
                step_event!(WARN, step, %error, "cannot delete a step's record");
            }
        }
    }

    pub fn hear(&mut self, id: Id, message: Option<FromSupervisor>) {
        let idle = State::Idle(Instant::now());
        let has_died = message.is_none();
        let before = match message {
            None => self.pool.remove(id),
            Some(FromSupervisor::Answer { .. }) => None,
            Some(FromSupervisor::Holding(None)) => self.pool.set_state(id, idle),
            Some(FromSupervisor::Holding(Some(step))) => {
                self.steps.entry(step).or_insert(Progress::Running);
                self.pool.set_state(id, State::Holding(step))
            }
            Some(FromSupervisor::Report(report)) => {
                // A supervisor that is left with such children can hold no other step.
                let is_spent = matches!(report.result, StepResult::Unkillable(_));
                if let Some(program) = self.unkillable_program.as_ref().filter(|_| is_spent) {
                    super::programs::report_unkillable(&self.site, program, report.step);
                }
                self.publish(report);
                if is_spent { self.pool.remove(id) } else { self.pool.set_state(id, idle) }
            }
        };
        match before {
            Some(State::Holding(step))
                if has_died && self.is_unheld(step) && !self.spool.record(step).exists() =>
            {
                self.report(
                    step,
                    StepResult::NotStarted("its supervisor died before it could start it".into()),
                )
            }
            Some(State::Holding(step)) => self.settle(step),
            Some(State::Unknown) => self.settle_all(),
            Some(State::Idle(_)) | None => {}
        }
    }

    fn settle_all(&mut self) {
        self.known().into_iter().for_each(|step| self.settle(step));
    }

    /// Whether the step has no report, and no supervisor can be holding it.
    fn is_unheld(&self, step: StepId) -> bool {
        let is_running = matches!(self.steps.get(&step), Some(Progress::Running));
        !self.aborted && is_running && self.pool.might_hold(step).next().is_none()
    }

    /// Finds out what became of a step that nothing holds.
    fn settle(&mut self, step: StepId) {
        if !self.is_unheld(step) {
            return;
        }
        let path = self.spool.record(step);
        let contents = record::read(&path);
        match contents.report {
            Some(report) => self.publish(report),
            None if !path.exists() => {
                self.report(step, StepResult::Lost("it never started on this node".into()))
            }
            None => {
                self.steps.insert(step, Progress::Sweeping);
                let mark = processes::mark(&self.site.boot_id, step);
                Ledger::erase(&self.spool.ledger(step));
                let cgroups = self.site.cgroups.clone();
                let kill = move || {
                    let enclosed = cgroups.as_ref().map_or(0, |cgroups| cgroups.kill_leftovers(step));
                    enclosed + processes::kill_leftovers(&contents.leaders, &mark)
                };
                tokio::spawn(sweep(step, kill, self.events.clone()));
            }
        }
    }

    /// For a step that no supervisor will report.
    pub fn report(&mut self, step: StepId, result: StepResult) {
        step_event!(WARN, step, cause = format!("{result:?}"), "step given up");
        let report = record::report(step, result, Usage::default());
        if let Err(error) =
            Record::replace(&self.spool.record(step)).and_then(|record| record.finish(&report))
        {
            step_event!(WARN, step, %error, "cannot write a step's record");
        }
        self.publish(report);
    }

    fn publish(&mut self, report: StepReport) {
        crate::log::ended(&report);
        self.steps.insert(report.step, Progress::Reported(report.clone()));
        self.news.push(report);
    }

    pub fn abort(&mut self) {
        self.aborted = true;
        self.pool.tell_all(&ToSupervisor::Abort);
    }

    pub fn all_have_answered(&self) -> bool {
        self.pool.states().all(|state| state != State::Unknown)
    }

    pub fn no_supervisor_is_left(&self) -> bool {
        self.pool.states().next().is_none()
    }

    pub fn next_retirement(&self) -> Option<Instant> {
        self.pool.next_retirement()
    }

    pub fn retire_idle(&mut self, now: Instant) {
        self.pool.retire_idle(now);
    }
}

/// Kills until nothing is left. These processes are not the agent's children, so it has to look.
async fn sweep(step: StepId, kill: impl Fn() -> usize + Clone + Send + 'static, events: mpsc::Sender<Event>) {
    let mut pause = Duration::from_millis(10);
    loop {
        // Reading the environment of a process that is stuck in the kernel can hang.
        let kill = kill.clone();
        let (done, found) = tokio::sync::oneshot::channel();
        let started = std::thread::Builder::new().spawn(move || done.send(kill()));
        if started.is_ok() && found.await == Ok(0) {
            break;
        }
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(Duration::from_secs(5));
    }
    let _ = events.send(Event::Swept(step)).await;
}
