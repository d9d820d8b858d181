//! `job_desc` while a script works on it. An update is shown as a request that has only what it changes.

use std::collections::BTreeMap;
use std::mem::discriminant;

use drover_model::{JobChange, JobRequest, Nearness, NodeCount, Owner, Refusal, Resources, TimeLimit};
use drover_slurm::messages::codes;
use serde_bytes::ByteBuf;

use crate::fields::{self, Field};
use crate::value::Value;
use crate::{Amended, JobRecord, Proposal};

pub struct Draft {
    pub job: Proposal,
    pub owner: Owner,
    pub default_account: Option<String>,
    /// These three are made to agree with the request once the script has ended.
    pub min_nodes: Option<u32>,
    pub max_nodes: Option<u32>,
    pub min_cpus: Option<u32>,
    /// Present for an update.
    changes: Option<Vec<JobChange>>,
    is_amended: bool,
    /// The fields whose last value could not be read.
    faults: BTreeMap<&'static str, Refusal>,
}

impl Draft {
    pub fn of_submission(job: Proposal, owner: Owner, default_account: Option<String>) -> Self {
        let nodes = job.request.resources.nodes.as_ref();
        let (min_nodes, max_nodes) = nodes.map(|count| (count.min, count.max)).unzip();
        let (changes, faults) = (None, BTreeMap::new());
        Self {
            job,
            owner,
            default_account,
            min_nodes,
            max_nodes,
            min_cpus: None,
            changes,
            is_amended: false,
            faults,
        }
    }

    pub fn of_update(
        record: &JobRecord,
        changes: Vec<JobChange>,
        owner: Owner,
        default_account: Option<String>,
    ) -> Self {
        let mut job = Proposal::default();
        changes.iter().for_each(|change| sketch(&mut job, record, change.clone()));
        let min_cpus =
            changes.iter().find_map(|it| if let JobChange::Cpus(cpus) = it { Some(*cpus) } else { None });
        Self { min_cpus, changes: Some(changes), ..Self::of_submission(job, owner, default_account) }
    }

    pub fn request(&self) -> &JobRequest {
        &self.job.request
    }

    pub fn asked(&self) -> &Resources {
        &self.job.request.resources
    }

    pub fn asked_mut(&mut self) -> &mut Resources {
        &mut self.job.request.resources
    }

    pub fn is_update(&self) -> bool {
        self.changes.is_some()
    }

    pub fn node_count(&self) -> NodeCount {
        match (self.min_nodes, self.max_nodes, &self.asked().nodes) {
            (Some(min), Some(max), Some(old)) if (min, max) == (old.min, old.max) => old.clone(),
            (Some(min), Some(max), _) => NodeCount { min, max, sizes: Vec::new() },
            (min, max, _) => NodeCount::exactly(min.or(max).unwrap_or(1)),
        }
    }

    /// What the tasks need.
    pub fn task_cpus(&self) -> u32 {
        let on_nodes = self.node_count().min.saturating_mul(self.asked().tasks_per_node.unwrap_or(1));
        self.asked().tasks.unwrap_or(on_nodes).saturating_mul(self.asked().cpus_per_task.unwrap_or(1))
    }

    pub fn read(&self, name: &str) -> Value {
        let Some(field) = fields::find(name) else { return Value::Nil };
        match ((field.read)(self), self.change_of(field)) {
            (Value::Nil, Some(JobChange::Memory(_))) => Value::Nil,
            // An update that clears a text differs from one that leaves it.
            (Value::Nil, Some(_)) => Value::Text(Vec::new()),
            (value, _) => value,
        }
    }

    fn change_of(&self, field: &Field) -> Option<&JobChange> {
        let kind = discriminant(&field.change.filter(|_| self.is_update())?(self));
        self.changes.iter().flatten().find(|change| discriminant(*change) == kind)
    }

    /// Says whether the field can be written.
    pub fn write(&mut self, name: &str, value: Value) -> bool {
        let is_changeable = |field: &&Field| !self.is_update() || field.change.is_some();
        let Some(field @ Field { write: Some(write), .. }) = fields::find(name).filter(is_changeable) else {
            return false;
        };
        self.faults.remove(field.names[0]);
        if self.read(name) == value {
            return true;
        }
        if write(self, &value).is_none() {
            let shown = value.as_text().unwrap_or_else(|| format!("{value:?}"));
            let cause = format!("job_submit.lua set {name} to `{shown:.200}`, which is not valid");
            let refusal = Refusal::Filtered { code: codes::named(field.error), cause: Some(cause) };
            self.faults.insert(field.names[0], refusal);
            return true;
        }
        self.is_amended = true;
        if let Some(change) = field.change.filter(|_| self.is_update()) {
            self.replace_change(change(self), value.is_like(&(field.read)(&self.blank())));
        }
        true
    }

    fn blank(&self) -> Self {
        Self {
            changes: Some(Vec::new()),
            ..Self::of_submission(Proposal::default(), self.owner.clone(), None)
        }
    }

    fn replace_change(&mut self, change: JobChange, is_withdrawn: bool) {
        let kind = |change: &JobChange| match change {
            JobChange::TimeLimitBy(_) | JobChange::EndTime(_) => {
                discriminant(&JobChange::TimeLimit(TimeLimit::Unlimited))
            }
            other => discriminant(other),
        };
        let changes = self.changes.get_or_insert_default();
        changes.retain(|other| kind(other) != kind(&change));
        changes.extend((!is_withdrawn).then_some(change));
    }

    pub fn variable(&self, name: &[u8]) -> Value {
        let value = self.job.environment.iter().find_map(|entry| value_of(entry, name));
        value.map_or(Value::Nil, |value| Value::Text(value.into()))
    }

    /// Says whether it can be set: only a batch job's variables reach the controller.
    pub fn set_variable(&mut self, name: &[u8], value: Option<&[u8]>) -> bool {
        let is_sound = !name.is_empty() && !name.contains(&b'=') && !name.contains(&0);
        if self.job.script.is_none() || !is_sound || value.is_some_and(|value| value.contains(&0)) {
            return false;
        }
        self.job.environment.retain(|entry| value_of(entry, name).is_none());
        self.job.environment.extend(value.map(|value| ByteBuf::from([name, b"=", value].concat())));
        self.is_amended = true;
        true
    }

    pub fn finish(mut self) -> Result<Option<Amended>, Refusal> {
        if let Some((_, fault)) = self.faults.pop_first() {
            return Err(fault);
        } else if !self.is_amended {
            return Ok(None);
        } else if let Some(changes) = self.changes {
            return Ok(Some(Amended::Changes(changes)));
        }
        let (nodes, needed) = (self.node_count(), self.task_cpus());
        if let Some(cpus) = self.min_cpus.filter(|cpus| *cpus > needed) {
            let each = Some(cpus.div_ceil(nodes.min.max(1)));
            self.asked_mut().min_cpus_per_node = self.asked().min_cpus_per_node.max(each);
        }
        self.asked_mut().nearness.take_if(|it| **it == Nearness::default());
        self.asked_mut().nodes = self.min_nodes.or(self.max_nodes).map(|_| nodes);
        Ok(Some(Amended::Proposal(Box::new(self.job))))
    }
}

fn value_of<'a>(entry: &'a [u8], name: &[u8]) -> Option<&'a [u8]> {
    entry.strip_prefix(name)?.strip_prefix(b"=")
}

fn sketch(job: &mut Proposal, record: &JobRecord, change: JobChange) {
    let request = &mut job.request;
    let asked = &mut request.resources;
    let minutes = |count: i64| Some(TimeLimit::Minutes(count.clamp(0, i32::MAX.into()) as u32));
    match change {
        JobChange::Name(name) => request.name = name,
        JobChange::Comment(text) => request.comment = text,
        JobChange::AdminComment(text) => request.admin_comment = text,
        JobChange::Account(name) => request.account = name,
        JobChange::Qos(name) => request.qos = name,
        JobChange::Wckey(name) => request.wckey = name,
        JobChange::Partitions(names) => request.partitions = names,
        JobChange::Reservations(names) => request.reservations = names,
        JobChange::Reboot(wanted) => request.reboot = wanted,
        JobChange::TimeLimit(limit) => request.time_limit = Some(limit),
        // A script that caps time limits must see each way of raising one.
        JobChange::TimeLimitBy(more) => {
            request.time_limit = match record.job.time_limit() {
                TimeLimit::Minutes(old) => minutes(more.saturating_add(old.into())),
                unlimited => Some(unlimited),
            }
        }
        JobChange::EndTime(end) => {
            let span = record.job.run().map(|run| end.since(run.started).as_secs().div_ceil(60));
            request.time_limit = span.and_then(|span| minutes(span as i64));
        }
        JobChange::TimeMin(limit) => request.time_min = limit,
        JobChange::Begin(at) => request.begin = Some(at),
        JobChange::Deadline(at) => request.deadline = at,
        JobChange::Dependencies(dependencies) => job.dependencies = dependencies,
        JobChange::Nice(nice) => request.nice = nice,
        JobChange::SiteFactor(factor) => request.site_factor = factor,
        JobChange::Priority(priority) => request.priority = Some(priority),
        JobChange::Requeue(requeue) => request.requeue = Some(requeue),
        JobChange::MailEvents(events) => request.mail.get_or_insert_default().events = events,
        JobChange::MailAddress(address) => request.mail.get_or_insert_default().address = address,
        JobChange::WorkDir(path) => request.work_dir = path.into(),
        JobChange::Input(path) => request.files.input = path,
        JobChange::Output(path) => request.files.output = path,
        JobChange::Error(path) => request.files.error = path,
        JobChange::Nodes(count) => asked.nodes = Some(count),
        JobChange::Tasks(count) => asked.tasks = Some(count),
        JobChange::TasksPerNode(count) => asked.tasks_per_node = Some(count),
        JobChange::CpusPerTask(count) => asked.cpus_per_task = Some(count),
        JobChange::MinCpusPerNode(count) => asked.min_cpus_per_node = Some(count),
        JobChange::Memory(memory) => asked.memory = Some(memory),
        JobChange::TmpDisk(size) => asked.tmp_disk = Some(size),
        JobChange::Sharing(sharing) => asked.sharing = sharing,
        JobChange::Contiguous(contiguous) => asked.contiguous = contiguous,
        JobChange::RequiredNodes(names) => asked.required_nodes = names,
        JobChange::ExcludedNodes(names) => asked.excluded_nodes = names,
        JobChange::Constraint(constraint) => asked.constraint = constraint.map(Box::new),
        JobChange::Preference(constraint) => asked.preference = constraint.map(Box::new),
        JobChange::GresPerNode(gres) => asked.gres_per_node = gres,
        JobChange::SocketsPerNode(count) => asked.sockets_per_node = Some(count),
        JobChange::CoresPerSocket(count) => asked.cores_per_socket = Some(count),
        JobChange::ThreadsPerCore(count) => asked.threads_per_core = Some(count),
        JobChange::Licenses(licenses) => asked.licenses = licenses,
        JobChange::Extra(text) => asked.extra = text,
        JobChange::Switches(switches, switch_wait) => {
            asked.nearness = Some(Box::new(Nearness { switches, switch_wait, segment: None }))
        }
        // No field shows the others.
        _ => {}
    }
}
