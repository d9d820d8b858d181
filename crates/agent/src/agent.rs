//! The agent: it keeps a connection to the controller, and passes its orders to supervisors.

mod contact;
mod link;
mod machine;
mod pool;
mod programs;
mod reboot;
mod resolver;
mod scripts;
mod steps;
mod suspects;

use std::io;
use std::time::Duration;

use drover_model::{Boot, InstanceId, LaunchKey, Registration, StepId, StepResult, Timestamp};
use drover_wire::{Answer, FromAgent, ToAgent};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::time::{ClockId, clock_gettime};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until, timeout};
use tracing::{info, warn};

use self::contact::Contact;
use self::machine::{Checking, Checkup, Machine};
use self::steps::Steps;
use self::suspects::Suspects;
use crate::protocol::{FromSupervisor, Site};
use crate::spool::{Lock, Spool};
use crate::{AgentOptions, Ending};

const LOCK_PATIENCE: Duration = Duration::from_secs(1);
/// How long a supervisor that does not answer may delay registration, or the agent's exit.
const SUPERVISOR_PATIENCE: Duration = Duration::from_secs(5);
/// From a local instance's reclaim notice to its end.
const RECLAIM_NOTICE: Duration = Duration::from_secs(5);
/// Enough for the supervisors of the largest node, and for the pipes of their tasks.
const OPEN_FILES: u64 = 65_536;
/// Events that may wait before connections stop being read.
const EVENT_BACKLOG: usize = 64;

/// In each message `None` is the end of the connection.
enum Event {
    Controller(Option<ToAgent>),
    Supervisor(pool::Id, Option<FromSupervisor>),
    /// The last process of a step that lost its supervisor has been killed.
    Swept(StepId),
    Checked(Checkup),
}

/// Serves as the node's agent until it is dismissed or told to end.
pub fn run(options: AgentOptions) -> io::Result<Ending> {
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, soft.max(OPEN_FILES).min(hard), hard)?;
    let spool = Spool::new(std::path::absolute(&options.spool)?);
    let in_spool = |error: io::Error| {
        io::Error::new(error.kind(), format!("cannot use the spool {}: {error}", spool.path().display()))
    };
    let lock = spool.lock(LOCK_PATIENCE).map_err(in_spool)?;
    let anchor = crate::confine::enter_jobs_unit()?;
    let kernel_boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id")?;
    let boot_id = spool.prepare(kernel_boot.trim()).map_err(in_spool)?;
    let machine = if options.instance.is_some() { Machine::default() } else { Machine::measure(&spool) };
    let boot = describe_boot(&options, &machine, boot_id)?;
    let lease = crate::confine::establish(&options.node, &spool, anchor);
    let site = Site {
        node: options.node.clone(),
        cluster_dir: options.dir.path().to_owned(),
        spool: spool.path().to_owned(),
        boot_id: boot.id.clone(),
        ends_with_agent: options.instance.is_some(),
        cgroups: lease.as_ref().map(|lease| lease.cgroups().clone()),
        cpus: machine.cpus.clone(),
        gpus: machine.gpus().clone(),
        scripts: Default::default(),
    };
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let (events, inbox) = mpsc::channel(EVENT_BACKLOG);
        let steps = Steps::recover(site, events.clone())?;
        let boot_time = options.instance.as_ref().map_or(Duration::ZERO, |instance| instance.boot_time);
        let contact = Contact::new(after(boot_time));
        let agent = Agent {
            options,
            machine,
            boot,
            lock,
            spool,
            suspects: Suspects::default(),
            health_checks: Default::default(),
            obeyed_reboot: None,
            steps,
            events,
            inbox,
            contact,
            ends_at: None,
            has_notice: false,
            orphaned_at: None,
        };
        agent.serve().await
    })
}

fn describe_boot(options: &AgentOptions, machine: &Machine, id: String) -> io::Result<Boot> {
    let system = nix::sys::utsname::uname()?;
    let text = |name: &std::ffi::OsStr| name.to_string_lossy().into_owned();
    let now = drover_wire::now();
    let (measured, booted): (_, Timestamp) = match &options.instance {
        Some(instance) => (instance.hardware.clone(), now),
        None => (machine.hardware(), now - clock_gettime(ClockId::CLOCK_BOOTTIME)?.into()),
    };
    Ok(Boot {
        id,
        measured,
        host_name: text(system.nodename()),
        address: options.dir.address().to_string(),
        architecture: text(system.machine()),
        operating_system: [system.sysname(), system.release(), system.version()].map(text).join(" "),
        agent_version: env!("CARGO_PKG_VERSION").to_owned(),
        booted,
        agent_started: now,
        clock_lag: 0,
        faults: machine.faults(),
    })
}

fn registration(options: &AgentOptions, boot: &Boot, steps: Vec<StepId>) -> Registration {
    let node = options.node.clone();
    let instance = options.instance.as_ref().map(|instance| {
        let key = LaunchKey { node: node.clone(), serial: instance.launch_serial };
        (key, InstanceId::from(format!("local-{}", std::process::id())))
    });
    let boot = Boot { address: options.dir.address().to_string(), ..boot.clone() };
    Registration { node, instance, boot, steps }
}

struct Agent {
    options: AgentOptions,
    machine: Machine,
    boot: Boot,
    lock: Lock,
    spool: Spool,
    suspects: Suspects,
    health_checks: programs::HealthChecks,
    steps: Steps,
    events: mpsc::Sender<Event>,
    inbox: mpsc::Receiver<Event>,
    contact: Contact,
    /// The spool has it too, unless that is what the reboot is to put right.
    obeyed_reboot: Option<Timestamp>,
    /// Set by the local cloud's reclaim notice.
    ends_at: Option<Instant>,
    has_notice: bool,
    /// Set while a real cloud's machine has neither a controller nor a running step.
    orphaned_at: Option<Instant>,
}

impl Agent {
    async fn serve(mut self) -> io::Result<Ending> {
        let mut terminate = signal(SignalKind::terminate())?;
        // Until it is heeded this signal does nothing, so the daemon can send it at any moment.
        let mut urgent = signal(SignalKind::from_raw(nix::libc::SIGURG))?;
        self.look_for_notice();
        self.hear_supervisors_until(Steps::all_have_answered).await;
        loop {
            self.watch_for_orphanhood();
            let next = [
                self.contact.due(),
                self.steps.next_retirement(),
                self.ends_at,
                self.orphaned_at,
                self.machine.due(),
            ]
            .into_iter()
            .flatten()
            .min();
            tokio::select! {
                Some(event) = self.inbox.recv() => match event {
                    Event::Controller(Some(ToAgent::Dismiss { reason })) => return self.leave(Ending::Dismissed, &reason).await,
                    Event::Controller(Some(ToAgent::Reboot { program: None, .. })) => {
                        self.spool.end_boot()?;
                        return self.leave(Ending::Stopped, "the emulated node is rebooting").await;
                    }
                    event => self.handle(event),
                },
                _ = terminate.recv() => match self.options.instance {
                    None => return Ok(Ending::Stopped),
                    Some(_) => {
                        self.ends_at.get_or_insert_with(|| after(RECLAIM_NOTICE));
                        self.give_notice();
                    }
                },
                _ = urgent.recv() => self.look_for_notice(),
                () = sleep_until(next.unwrap_or_else(Instant::now)), if next.is_some() => {
                    let now = Instant::now();
                    if self.ends_at.is_some_and(|end| end <= now) {
                        return self.leave(Ending::Stopped, "the instance was reclaimed").await;
                    }
                    if self.orphaned_at.is_some_and(|end| end <= now) {
                        return self.leave(Ending::Orphaned, "it has no job and no controller").await;
                    }
                    if self.lock.spool_is_gone() {
                        return self.leave(Ending::Stopped, "the spool is gone").await;
                    }
                    self.steps.retire_idle(now);
                    self.tend_machine();
                    if self.contact.due().is_some_and(|due| due <= now) {
                        self.keep_contact();
                    }
                }
            }
        }
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Controller(Some(order)) => self.obey(order),
            Event::Controller(None) => {
                if self.contact.is_welcomed() {
                    warn!(node = self.options.node.as_str(), "lost the controller");
                }
                self.contact.lose();
            }
            Event::Supervisor(_, Some(FromSupervisor::Answer { ticket, answer })) => {
                self.contact.tell(&FromAgent::Answer { ticket, answer })
            }
            Event::Supervisor(id, message) => self.steps.hear(id, message),
            Event::Swept(step) => self.steps.report(step, StepResult::Lost("its supervisor died".into())),
            Event::Checked(checkup) => {
                let has_changed = self.machine.adopt(checkup);
                self.end_check(has_changed);
            }
        }
        let can_check = self.machine.due().is_some();
        for report in self.steps.take_news() {
            if !(can_check && self.suspects.detain(&report)) {
                self.contact.tell(&FromAgent::Report(report));
            }
        }
        self.tend_machine();
    }

    /// Begins a check of the machine if one is due, or if a failed step's report waits for one.
    fn tend_machine(&mut self) {
        let is_due = self.machine.due().is_some_and(|due| due <= Instant::now());
        match self.machine.state {
            Checking::At(_) if is_due || self.suspects.want_check() => {
                let is_busy = !self.steps.known().is_empty();
                self.suspects.begin_check();
                if !self.machine.check(&self.spool, is_busy, &self.events) {
                    self.end_check(false);
                }
            }
            Checking::UnderWay { .. } if is_due => {
                self.machine.state = Checking::Hung;
                self.suspects.begin_check();
                self.end_check(true);
            }
            _ => {}
        }
    }

    /// The controller learns of new hardware as it does of everything else: from a registration.
    fn end_check(&mut self, has_changed: bool) {
        if has_changed {
            (self.boot.measured, self.boot.faults) = (self.machine.hardware(), self.machine.faults());
            self.steps.set_devices(self.machine.cpus.clone(), self.machine.gpus().clone());
            self.contact.hang_up();
        }
        let checked = self.suspects.end_check();
        for report in self.steps.reports().filter(|report| checked.contains(&report.step)) {
            self.contact.tell(&FromAgent::Report(report.clone()));
        }
    }

    fn obey(&mut self, order: ToAgent) {
        match order {
            ToAgent::Welcome { heartbeat, scripts } => {
                scripts.into_iter().for_each(|scripts| self.steps.set_scripts(*scripts));
                self.welcome(heartbeat);
            }
            ToAgent::Launch(launch) => self.steps.launch(launch),
            ToAgent::Signal { step, signal, reach } => self.steps.signal(step, signal, reach),
            ToAgent::Stop { step, cause, grace } => {
                self.suspects.excuse(step);
                self.steps.stop(step, cause, grace)
            }
            ToAgent::Ask { ticket, step, question } => {
                if !self.steps.ask(ticket, step, question) {
                    self.contact.tell(&FromAgent::Answer { ticket, answer: Answer::NotHere });
                }
            }
            ToAgent::Acknowledge(step) => {
                self.suspects.forget(step);
                self.steps.forget(step)
            }
            ToAgent::CheckHealth { program, only_if_first } => {
                self.health_checks.begin(self.steps.site(), &program, only_if_first)
            }
            ToAgent::Reboot { issued, program } => {
                if self.obeyed_reboot.replace(issued) != Some(issued) && self.spool.claim_reboot(issued) {
                    program.into_iter().for_each(reboot::run);
                }
            }
            // `serve` acts on it, being the one that can end.
            ToAgent::Dismiss { .. } => {}
        }
    }

    fn welcome(&mut self, interval: Duration) {
        if self.contact.welcome(interval) {
            info!(node = self.options.node.as_str(), version = self.boot.agent_version, "registered");
        }
        self.contact.tell(&FromAgent::Heartbeat(crate::hardware::load()));
        if self.has_notice {
            self.contact.tell(&FromAgent::Reclaim);
        }
        for report in self.steps.reports().filter(|report| !self.suspects.holds(report.step)) {
            self.contact.tell(&FromAgent::Report(report.clone()));
        }
    }

    fn watch_for_orphanhood(&mut self) {
        let is_alone = |_: &Duration| {
            !self.contact.is_welcomed() && self.steps.known().len() <= self.steps.reports().count()
        };
        let timeout = self.options.orphan_timeout.filter(is_alone);
        self.orphaned_at = timeout.map(|timeout| self.orphaned_at.unwrap_or_else(|| after(timeout)));
    }

    fn look_for_notice(&mut self) {
        if !self.has_notice && self.spool.path().join(drover_wire::boot::NOTICE_FILE).exists() {
            self.give_notice();
        }
    }

    fn give_notice(&mut self) {
        self.has_notice = true;
        self.contact.tell(&FromAgent::Reclaim);
    }

    fn keep_contact(&mut self) {
        let registration = || registration(&self.options, &self.boot, self.steps.known());
        self.contact.keep(&self.options.dir.socket(), &self.events, registration);
    }

    /// Kills every step. Their deaths are the node's, so none is reported as an exit.
    async fn leave(mut self, ending: Ending, reason: &str) -> io::Result<Ending> {
        info!(node = self.options.node.as_str(), reason, "agent ending");
        self.steps.abort();
        self.hear_supervisors_until(Steps::no_supervisor_is_left).await;
        Ok(ending)
    }

    async fn hear_supervisors_until(&mut self, done: fn(&Steps) -> bool) {
        let hearing = async {
            while !done(&self.steps) {
                match self.inbox.recv().await {
                    Some(Event::Controller(_)) | None => {}
                    Some(event) => self.handle(event),
                }
            }
        };
        if timeout(SUPERVISOR_PATIENCE, hearing).await.is_err() {
            warn!(node = self.options.node.as_str(), "a supervisor does not answer");
        }
    }
}

/// A wait that is too long to represent is as good as one of a year.
fn after(wait: Duration) -> Instant {
    Instant::now() + wait.min(Duration::from_secs(365 * 24 * 60 * 60))
}
