//! Delivers the engine's notices to the site's programs. Each has a task of its own, so one that hangs
//! delays no other until its lane is full.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use drover_engine::{Command, Receipt, Snapshot};
use drover_model::{Changes, CompletionFeed, Duty, ItemKey, Job, Lane, Letter, Mail, Notice, Topic};
use drover_slurm::job_env::Environment;
use tokio::sync::Notify;
use tokio::task::JoinSet;

use crate::completion_log::CompletionLog;
use crate::hub::{Hub, blocking};
use crate::runner::{self, Call};

const MAIL_TIME_LIMIT: Duration = Duration::from_secs(120);
const TRIGGER_TIME_LIMIT: Duration = Duration::from_secs(300);
const MAIL_PROGRAMS: [&str; 2] = ["/bin/mail", "/usr/bin/mail"];
const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// How long notices may delay a shutdown. The next controller delivers the rest.
const SHUTDOWN_PATIENCE: Duration = Duration::from_secs(5);

/// How many of a lane's programs may run at once. Jobs wait for only the first two kinds.
fn width(lane: Lane) -> usize {
    match lane {
        Lane::Prolog | Lane::Epilog | Lane::Trigger => 256,
        Lane::Mail | Lane::Completion | Lane::Reservation => 32,
    }
}

/// Wakes each lane's task.
#[derive(Default)]
pub struct Arrivals([Notify; Lane::ALL.len()]);

impl Arrivals {
    pub fn hear(&self, changes: &Changes) {
        for lane in Lane::ALL {
            let mut own = changes.items.range(ItemKey::Notice(lane, 0)..=ItemKey::Notice(lane, u64::MAX));
            if changes.setup.is_some() || own.any(|(_, item)| item.is_some()) {
                self.0[lane as usize].notify_one();
            }
        }
    }
}

/// Start it once commands are answered, since the programs use them.
pub async fn serve(hub: Arc<Hub>) {
    let sweeper = hub.clone();
    blocking(move || sweep(&sweeper)).await;
    Lane::ALL.into_iter().for_each(|lane| _ = tokio::spawn(serve_lane(hub.clone(), lane)));
}

pub async fn let_finish(hub: &Hub) {
    let is_done = |now: &Snapshot| Lane::ALL.into_iter().all(|lane| now.notices(lane).next().is_none());
    crate::startup::wait_for(hub, SHUTDOWN_PATIENCE, is_done).await;
}

async fn serve_lane(hub: Arc<Hub>, lane: Lane) {
    let (mut tasks, mut in_hand, mut log) = (JoinSet::new(), BTreeSet::new(), CompletionLog::default());
    let mut was_full = false;
    loop {
        let snapshot = hub.snapshot();
        if snapshot.is_lane_full(lane) && !std::mem::replace(&mut was_full, true) {
            tracing::error!(kind = ?lane, "too many notices are undelivered, so new ones are dropped");
        }
        was_full &= snapshot.notices(lane).next().is_some();
        let waiting = snapshot.notices(lane).filter(|notice| !in_hand.contains(&notice.serial));
        if let (Lane::Completion, Some(CompletionFeed::File(path))) =
            (lane, &snapshot.config().settings.hooks.completions)
        {
            if log.write_some(&hub, path, waiting).await {
                continue;
            }
        } else {
            for notice in Vec::from_iter(waiting.take(width(lane) - in_hand.len()).cloned()) {
                in_hand.insert(notice.serial);
                tasks.spawn(deliver(hub.clone(), notice));
            }
        }
        drop(snapshot);
        tokio::select! {
            () = hub.notices.0[lane as usize].notified() => {}
            Some(Ok(serial)) = tasks.join_next() => {
                in_hand.remove(&serial);
            }
        }
    }
}

/// Returns once the snapshot no longer has these notices.
pub async fn acknowledge(hub: &Hub, receipts: Vec<Receipt>) {
    while hub.command(hub.caller(hub.user), Command::Acknowledge(receipts.clone())).await.is_err() {
        tokio::time::sleep(RETRY_PAUSE).await;
    }
}

fn folder(hub: &Hub) -> PathBuf {
    hub.dir.state().join("notices")
}

/// Removes the marks of notices that an earlier controller delivered just before it died.
fn sweep(hub: &Hub) {
    let snapshot = hub.snapshot();
    let owed = Lane::ALL.into_iter().flat_map(|lane| snapshot.notices(lane));
    let owed = BTreeSet::from_iter(owed.map(|notice| notice.serial.to_string()));
    for entry in fs::read_dir(folder(hub)).into_iter().flatten().flatten() {
        if !entry.file_name().to_string_lossy().split('-').next().is_some_and(|it| owed.contains(it)) {
            let _ = fs::remove_file(entry.path());
        }
    }
}

/// What a notice comes to.
#[derive(Default)]
struct Errand {
    /// The `slurm.conf` key.
    key: &'static str,
    /// They run in turn, until one fails.
    programs: Vec<String>,
    arguments: Vec<String>,
    variables: Environment,
}

async fn deliver(hub: Arc<Hub>, notice: Arc<Notice>) -> u64 {
    let (lane, serial, began) = (notice.lane(), notice.serial, Instant::now());
    let config = hub.snapshot().config().clone();
    let limit = match lane {
        Lane::Mail => MAIL_TIME_LIMIT,
        Lane::Trigger => TRIGGER_TIME_LIMIT,
        _ => config.settings.scripts.timeout,
    };
    let user =
        if let Topic::Trigger(it, _) = &notice.topic { Some((it.owner.uid, it.owner.gid)) } else { None };
    let job = match &notice.topic {
        Topic::Prolog(job) | Topic::Epilog(job) | Topic::Mail(job, _) | Topic::Completion(job) => {
            Some(job.id.0)
        }
        Topic::Trigger(..) | Topic::ReservationBegan(_) | Topic::ReservationEnded(_) => None,
    };
    let Errand { key, programs, arguments, variables } = blocking(move || errand(&config, &notice)).await;
    let (mut failure, mut marks) = (None, Vec::new());
    for (index, program) in programs.iter().enumerate() {
        // A job may start only if its prolog is known to have succeeded, so that one is run again.
        let mark = (lane != Lane::Prolog).then(|| folder(&hub).join(format!("{serial}-{index}")));
        marks.extend(mark.clone());
        let (arguments, variables) = (arguments.iter().map(Into::into).collect(), variables.clone());
        let call = Call { program: program.into(), arguments, variables, user, mark };
        if let Err(how) = runner::run(&hub, call, limit.saturating_sub(began.elapsed())).await {
            tracing::error!(job, program, error = how, "{key} failed");
            failure = Some(format!("{key} {program} {how}"));
            break;
        }
    }
    acknowledge(&hub, vec![Receipt { lane, serial, failure }]).await;
    blocking(move || marks.iter().for_each(|mark| _ = fs::remove_file(mark))).await;
    serial
}

fn errand(config: &drover_model::ClusterConfig, notice: &Notice) -> Errand {
    let (hooks, mut variables) = (&config.settings.hooks, Environment::default());
    let of_reservation = |key, program: &Option<String>, name: &String| Errand {
        key,
        programs: Vec::from_iter(program.clone()),
        arguments: vec![name.clone()],
        ..Errand::default()
    };
    let (key, programs) = match &notice.topic {
        Topic::Prolog(job) => {
            variables.describe_controller_duty(Duty::Prolog, &config.name, job);
            ("PrologSlurmctld", hooks.controller_prolog.clone())
        }
        Topic::Epilog(job) => {
            variables.describe_controller_duty(Duty::Epilog, &config.name, job);
            ("EpilogSlurmctld", hooks.controller_epilog.clone())
        }
        Topic::Completion(job) => {
            let Some(CompletionFeed::Script(script)) = &hooks.completions else { return Errand::default() };
            variables.describe_completion(&config.name, job);
            ("JobCompLoc", vec![script.clone()])
        }
        Topic::Trigger(trigger, firing) => {
            let mut words = trigger.request.program.split_whitespace().map(String::from);
            let programs = Vec::from_iter(words.next());
            let arguments =
                words.chain([drover_slurm::strigger::argument(&trigger.request, firing)]).collect();
            return Errand { key: "a trigger's program", programs, arguments, variables };
        }
        Topic::Mail(job, letter) => return mail(config, job, letter).unwrap_or_default(),
        Topic::ReservationBegan(name) => {
            return of_reservation("ResvProlog", &hooks.reservation_prolog, name);
        }
        Topic::ReservationEnded(name) => {
            return of_reservation("ResvEpilog", &hooks.reservation_epilog, name);
        }
    };
    Errand { key, programs, arguments: Vec::new(), variables }
}

fn mail(config: &drover_model::ClusterConfig, job: &Job, letter: &Letter) -> Option<Errand> {
    let address = job.request.mail.as_ref()?.address.clone()?;
    if !Mail::is_address(&address) {
        tracing::warn!(job = job.id.0, ?address, "no mail is sent, since this is not an address");
        return None;
    }
    let system = || MAIL_PROGRAMS.into_iter().find(|path| Path::new(path).exists()).map(String::from);
    let Some(program) = config.settings.hooks.mail_program.clone().or_else(system) else {
        tracing::warn!(job = job.id.0, "no mail is sent: there is no /bin/mail, and MailProg is not set");
        return None;
    };
    let mut variables = Environment::default();
    variables.describe_letter(&config.name, job, letter);
    let arguments = vec!["-s".into(), drover_slurm::mail::subject(job, letter), address];
    Some(Errand { key: "MailProg", programs: vec![program], arguments, variables })
}
