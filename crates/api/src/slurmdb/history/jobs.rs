//! Fetches the jobs that a query asks for, and what their records refer to.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use drover_model::accounting::ROOT_USER;
use drover_model::{HistoryRecord, Job, JobRef, PartitionName, Refusal, Step, Uid, UserName};
use drover_slurm::display::Clock;
use drover_slurm::sacct::{Selected, Times, Window, record};
use drover_slurm::sacctmgr::Records;
use drover_wire::{ClientError, Reply, Request, users};

use super::conditions::Conditions;
use super::job::JobEntry;
use super::too_many;
use crate::form::excerpt;
use crate::shape::{Fields, Record, Rows};
use crate::slurmdb::tres::TresIds;
use crate::{Call, Fault};

/// The most that one request may hold of records, as they are stored, and again of scripts. It is answered
/// within the controller, whose memory a long history would otherwise exhaust.
const MAX_MEBIBYTES: usize = 256;

#[derive(Default)]
pub struct Jobs(Rows<JobEntry>);

/// What the jobs of one reply share.
pub struct Context {
    pub cluster: String,
    pub tres: TresIds,
    /// Of the associations that have one, by id.
    pub partitions: HashMap<u32, PartitionName>,
    cancellers: HashMap<Uid, String>,
    truncation: Option<Window>,
    pub clock: Clock,
}

impl Context {
    pub fn times<'a>(&'a self, job: &'a Job, step: Option<&'a Step>) -> Times<'a> {
        Times { job, step, within: self.truncation, clock: &self.clock }
    }

    pub fn canceller(&self, (_, uid): record::Fate) -> Option<&String> {
        self.cancellers.get(&uid?)
    }
}

pub fn list(call: &mut Call, mut conditions: Conditions) -> Result<Jobs, Fault> {
    let window = conditions.settle(&call.clock());
    if conditions.with_scripts && conditions.criteria.filter.jobs.is_empty() {
        return Err(Fault::invalid("show_batch_script needs jobs to be named in `step`"));
    }
    conditions.criteria.filter.qos = qos_names(call, &conditions.qos)?;
    let mut records = Vec::new();
    if conditions.criteria.wants_cluster(&call.cluster_name()?) {
        records = fetch(call, &conditions, window)?;
        if conditions.criteria.name_leaders(&records) {
            drop(records);
            records = fetch(call, &conditions, window)?;
        }
    }
    let mut selected = conditions.criteria.select(records, window, call.now);
    selected.sort_by_key(|it| it.record.job.id);
    if selected.is_empty() {
        call.warn("The search for jobs found nothing");
    }
    Jobs::of(call, selected, conditions.truncates().then_some(window), conditions.with_scripts)
}

fn fetch(call: &mut Call, conditions: &Conditions, window: Window) -> Result<Vec<HistoryRecord>, Fault> {
    let (criteria, now) = (&conditions.criteria, call.now);
    let is_wanted =
        |it: &HistoryRecord| criteria.may_list(&it.job, window, now) && conditions.admit(&it.job, now);
    call.client.history_within(criteria.query(window), MAX_MEBIBYTES << 20, &is_wanted)?.ok_or_else(|| {
        too_many(
            &format!("{MAX_MEBIBYTES} MiB of jobs and steps"),
            "ask for less time with start_time and end_time, add a filter or skip_steps, or use sacct --json",
        )
    })
}

/// One that has been deleted may still be asked for, as jobs may have used it.
fn qos_names(call: &mut Call, given: &[String]) -> Result<Vec<String>, Fault> {
    if given.is_empty() {
        return Ok(Vec::new());
    }
    let records = Records::from_iter(call.client.accounts([ROOT_USER.into()].into())?);
    let name = |given: &String| {
        let mut all = records.live.qos.values().chain(records.deleted.qos.values());
        let found =
            all.find(|qos| given.eq_ignore_ascii_case(qos.name.as_str()) || given.parse() == Ok(qos.id));
        found.map(|qos| qos.name.to_string()).ok_or_else(|| {
            Fault::worded(
                422,
                "Invalid qos specification",
                format_args!("there is no QOS {}", excerpt(given)),
            )
        })
    };
    given.iter().map(name).collect()
}

impl Jobs {
    /// With a `truncation`, times are brought within it.
    pub fn of(
        call: &mut Call,
        selected: Vec<Selected>,
        truncation: Option<Window>,
        with_scripts: bool,
    ) -> Result<Self, Fault> {
        let cluster = call.cluster()?;
        let context = Rc::new(Context {
            cluster: cluster.config.name.clone(),
            tres: TresIds::of(&cluster.config),
            partitions: partitions_of_associations(call, &selected)?,
            cancellers: cancellers(&selected),
            truncation,
            clock: call.clock(),
        });
        let mut scripts = Scripts::default();
        let entry = |Selected { record, .. }| {
            let script = if with_scripts { scripts.of(call, &record.job)? } else { None };
            Ok(JobEntry::new(record, script, &context))
        };
        selected.into_iter().map(entry).collect::<Result<_, _>>().map(Self)
    }
}

fn partitions_of_associations(
    call: &mut Call,
    selected: &[Selected],
) -> Result<HashMap<u32, PartitionName>, Fault> {
    let owners = BTreeSet::from_iter(selected.iter().map(|it| it.record.job.owner.user.as_str()));
    if owners.is_empty() {
        return Ok(HashMap::new());
    }
    let names = owners.into_iter().flat_map(|name| [name.to_lowercase(), name.into()]).map(UserName::from);
    let records = Records::from_iter(call.client.accounts(names.collect())?);
    let all = records.live.associations.values().chain(records.deleted.associations.values());
    Ok(all.filter_map(|it| Some((it.id, it.key.partition.clone()?))).collect())
}

fn cancellers(selected: &[Selected]) -> HashMap<Uid, String> {
    let fates = selected.iter().flat_map(|Selected { record: HistoryRecord { job, steps }, .. }| {
        steps.iter().map(|step| record::step_fate(job, step)).chain([record::job_fate(job)])
    });
    let uids = BTreeSet::from_iter(fates.filter_map(|(_, uid)| uid));
    uids.into_iter().map(|uid| (uid, users::user_name(uid))).collect()
}

/// Each is fetched once, however many of a user's jobs share it.
#[derive(Default)]
struct Scripts {
    known: HashMap<(Uid, [u8; 32]), Rc<str>>,
    /// Whose scripts the caller may not read.
    barred: BTreeSet<Uid>,
    bytes: usize,
}

impl Scripts {
    fn of(&mut self, call: &mut Call, job: &Job) -> Result<Option<Rc<str>>, Fault> {
        let Some(batch) = job.batch.filter(|_| !self.barred.contains(&job.owner.uid)) else {
            return Ok(None);
        };
        let key = (job.owner.uid, batch.script.0);
        if let Some(script) = self.known.get(&key) {
            return Ok(Some(script.clone()));
        }
        match call.client.call(&Request::Script(JobRef::Id(job.id))) {
            Ok(Reply::Script(script)) => {
                self.bytes += script.len();
                if self.bytes > MAX_MEBIBYTES << 20 {
                    return Err(too_many(&format!("{MAX_MEBIBYTES} MiB of scripts"), "name fewer jobs"));
                }
                self.known.insert(key, String::from_utf8_lossy(&script).into());
            }
            Ok(_) => return Err(ClientError::unexpected().into()),
            Err(ClientError::Refused(Refusal::UnknownJob | Refusal::NotBatch)) => call.warn(format_args!(
                "The script of job {} is not shown: it is kept only until MinJobAge after the job ends",
                job.id
            )),
            Err(ClientError::Refused(Refusal::NotOwner | Refusal::AccessDenied)) => {
                self.barred.insert(job.owner.uid);
                call.warn(format_args!(
                    "The scripts of {} are not shown: they are another user's",
                    job.owner.user
                ));
            }
            Err(error) => return Err(error.into()),
        }
        Ok(self.known.get(&key).cloned())
    }
}

impl Record for Jobs {
    const NAME: &'static str = "openapi_slurmdbd_jobs_resp";

    fn fields(f: &mut Fields<Self>) {
        f.put("jobs", "A record for each run", |it| it.0.clone());
    }
}
