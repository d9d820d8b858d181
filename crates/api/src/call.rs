//! One operation in hand: who asks, in which version, and what there is to tell them besides the answer.

use std::fmt::Display;
use std::rc::Rc;

use drover_model::{ClusterView, Gid, JobFilter, JobView, QueueQuery, Refusal, Timestamp, Uid};
use drover_slurm::display::Clock;
use drover_wire::{Client, ClientError, users};

use crate::shape::{Fields, Record};
use crate::{Dialect, Fault, Version};

/// The most warnings, and the most errors, that a reply lists.
const MAX_NOTES: usize = 1000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Caller {
    pub uid: Uid,
    pub gid: Gid,
    pub name: String,
    pub group: String,
}

impl Caller {
    pub fn new(uid: Uid, gid: Gid) -> Self {
        Self { uid, gid, name: users::user_name(uid), group: users::group_name(gid) }
    }
}

pub struct Call<'a> {
    /// It speaks as the caller.
    pub client: &'a mut Client,
    pub caller: Caller,
    pub dialect: Dialect,
    pub now: Timestamp,
    pub(crate) warnings: Vec<Warning>,
    pub(crate) errors: Vec<Fault>,
    cluster: Option<Rc<ClusterView>>,
    cluster_name: Option<String>,
}

impl<'a> Call<'a> {
    pub fn new(client: &'a mut Client, caller: Caller, dialect: Dialect) -> Self {
        let (warnings, errors) = Default::default();
        Self {
            client,
            caller,
            dialect,
            now: drover_wire::now(),
            warnings,
            errors,
            cluster: None,
            cluster_name: None,
        }
    }

    pub(crate) fn clock(&self) -> Clock {
        Clock::from_environment(self.now)
    }

    /// Saves asking for it.
    pub fn in_cluster(self, name: String) -> Self {
        Self { cluster_name: Some(name), ..self }
    }

    pub fn version(&self) -> Version {
        self.dialect.version
    }

    /// It is asked for once.
    pub fn cluster(&mut self) -> Result<Rc<ClusterView>, Fault> {
        let view = match self.cluster.take() {
            Some(view) => view,
            None => Rc::new(self.client.cluster()?),
        };
        Ok(self.cluster.insert(view).clone())
    }

    pub fn cluster_name(&mut self) -> Result<String, Fault> {
        self.cluster_name.clone().map_or_else(|| Ok(self.cluster()?.config.name.clone()), Ok)
    }

    /// An id that names no job gives none, and no error.
    pub(crate) fn jobs(&mut self, filter: JobFilter) -> Result<Vec<JobView>, Fault> {
        match self.client.queue(QueueQuery { filter, ..QueueQuery::default() }) {
            Err(ClientError::Refused(Refusal::UnknownJob)) => Ok(Vec::new()),
            listed => Ok(listed?),
        }
    }

    pub fn warn(&mut self, description: impl Display) {
        self.warn_at(String::new(), description.to_string());
    }

    pub fn warn_at(&mut self, source: String, description: String) {
        if self.warnings.len() < MAX_NOTES {
            self.warnings.push(Warning { description, source });
        }
    }

    /// An error that leaves the rest of the answer standing. The first gives the reply its status.
    pub fn report(&mut self, fault: Fault) {
        if self.errors.len() < MAX_NOTES {
            self.errors.push(fault);
        }
    }
}

pub(crate) struct Warning {
    description: String,
    source: String,
}

impl Record for Warning {
    const NAME: &'static str = "openapi_warning";

    fn fields(f: &mut Fields<Self>) {
        f.put("description", "What is amiss", |it| &it.description);
        f.put("source", "The part of the request", |it| &it.source);
    }
}
