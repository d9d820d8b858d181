//! The process that runs `job_submit.lua`. It is apart from the controller so that it can be killed,
//! whatever the script waits for.

use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Result, bail};
use drover_lua::{Call, Cluster, Interpreter, JobRecord, Level, PartitionSize, Verdict};
use drover_model::limits::MAX_LUA_TIME;
use drover_model::{PartitionName, Script};
use drover_wire::frame;
use nix::unistd::{alarm, dup2_stdin};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub enum ToWorker {
    Load {
        script: Arc<Script>,
        cluster: String,
    },
    Call(Box<Call>),
    /// An empty list is the last.
    Jobs(Vec<JobRecord>),
    Reservations(Vec<drover_lua::ReservationRecord>),
    PartitionSize(PartitionSize),
    DefaultQos(Option<String>),
    QosPriority(u32),
}

#[derive(Serialize, Deserialize)]
pub enum FromWorker {
    Loaded(Result<(), String>),
    Verdict(Verdict),
    Log(Level, String),
    // Each of these is answered by its namesake.
    Jobs,
    Reservations,
    PartitionSize(PartitionName),
    DefaultQos(Option<String>),
    QosPriority(String),
}

/// If it breaks, nobody awaits the script's verdict, so any answer will do.
#[derive(Clone)]
struct Link(Rc<UnixStream>);

impl Link {
    fn send(&self, message: &FromWorker) -> Option<()> {
        frame::write(&mut &*self.0, message).ok()
    }

    fn receive(&self) -> Option<ToWorker> {
        frame::read(&mut &*self.0).ok()
    }

    fn ask(&self, question: FromWorker) -> Option<ToWorker> {
        self.send(&question).and_then(|()| self.receive())
    }
}

impl Cluster for Link {
    fn jobs(&self) -> Vec<JobRecord> {
        let (mut all, mut next) = (Vec::new(), self.ask(FromWorker::Jobs));
        while let Some(ToWorker::Jobs(some)) = next
            && !some.is_empty()
        {
            all.extend(some);
            next = self.receive();
        }
        all
    }

    fn reservations(&self) -> Vec<drover_lua::ReservationRecord> {
        match self.ask(FromWorker::Reservations) {
            Some(ToWorker::Reservations(all)) => all,
            _ => Vec::new(),
        }
    }

    fn partition_size(&self, name: &PartitionName) -> PartitionSize {
        match self.ask(FromWorker::PartitionSize(name.clone())) {
            Some(ToWorker::PartitionSize(size)) => size,
            _ => PartitionSize::default(),
        }
    }

    fn default_qos(&self, account: Option<&str>) -> Option<String> {
        match self.ask(FromWorker::DefaultQos(account.map(Into::into))) {
            Some(ToWorker::DefaultQos(name)) => name,
            _ => None,
        }
    }

    fn qos_priority(&self, name: &str) -> u32 {
        match self.ask(FromWorker::QosPriority(name.into())) {
            Some(ToWorker::QosPriority(priority)) => priority,
            _ => 0,
        }
    }

    fn log(&self, level: Level, text: String) {
        self.send(&FromWorker::Log(level, text));
    }
}

/// Its standard input is its socket to the controller.
pub fn serve_job_submit() -> Result<()> {
    let link = Link(Rc::new(std::io::stdin().as_fd().try_clone_to_owned()?.into()));
    // Neither the script nor what it starts may read from that.
    dup2_stdin(File::open("/dev/null")?)?;
    let Some(ToWorker::Load { script, cluster }) = link.receive() else {
        bail!("only the controller runs this command");
    };
    let loaded = bounded(|| Interpreter::load(&script, &cluster, Box::new(link.clone())));
    link.send(&FromWorker::Loaded(loaded.as_ref().map(drop).map_err(String::clone)));
    while let Ok(interpreter) = &loaded
        && let Some(ToWorker::Call(call)) = link.receive()
        && link.send(&FromWorker::Verdict(bounded(|| interpreter.call(*call)))).is_some()
    {}
    Ok(())
}

/// Ends a script that loops, if the controller has died and cannot.
fn bounded<T>(work: impl FnOnce() -> T) -> T {
    alarm::set(2 * MAX_LUA_TIME.as_secs() as u32);
    let result = work();
    alarm::cancel();
    result
}
