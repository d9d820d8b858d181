//! The rows of `sacct`, Slurm's or Drover's.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use drover_model::{Gres, License, TimeLimit, Timestamp, Tres};
use drover_slurm::values;
use jiff::tz::TimeZone;

use super::amounts::{self, Amounts};
use super::columns::Columns;
use super::{Ask, Collection, Entry, NEVER_STARTED, SACCT_COMMAND, UNKNOWN_USER, quoted};

/// Of each group, a listing needs one.
const NEEDED: [&[&str]; 4] = [
    &["JobID", "JobIDRaw"],
    &["Submit"],
    &["Elapsed", "ElapsedRaw", "End"],
    &["AllocTRES", "ReqTRES", "AllocCPUS", "NCPUS", "ReqCPUS"],
];
const NO_TIME: [&str; 2] = ["Unknown", "None"];
const UNFINISHED: [&str; 2] = ["RUNNING", "SUSPENDED"];

pub struct Reader {
    zone: TimeZone,
    columns: Option<Columns>,
    /// A job that was requeued has a row for each run, each with its own submission.
    seen: HashSet<(Box<str>, Timestamp)>,
    /// Where each heterogeneous job is among the entries, by its leader's id.
    leaders: HashMap<(Box<str>, Timestamp), usize>,
}

#[derive(PartialEq)]
enum Reading<'a> {
    Step,
    /// So many jobs: a row may stand for the waiting tasks of an array.
    LeftOut(&'static str, u64),
    Job(Box<Job<'a>>),
}

#[derive(PartialEq)]
struct Job<'a> {
    id: &'a str,
    submitted: Timestamp,
    eligible: Timestamp,
    started: Option<Timestamp>,
    run_time: Duration,
    is_unfinished: bool,
    ask: Ask,
}

impl Reader {
    pub fn new(zone: TimeZone) -> Self {
        Self { zone, columns: None, seen: HashSet::new(), leaders: HashMap::new() }
    }

    pub(super) fn take(&mut self, line: &str, jobs: &mut Collection) -> Result<(), String> {
        let Some(columns) = &mut self.columns else {
            self.columns = Some(header(line)?);
            return Ok(());
        };
        let cuts = columns.cut(line)?;
        let has_many_readings = cuts.len() > 1;
        let read = |cells| Row { columns, cells, zone: &self.zone }.read();
        let (mut readings, mut fault) = (Vec::new(), None);
        for reading in cuts.into_iter().map(read) {
            match reading {
                Ok(reading) if readings.contains(&reading) => {}
                Ok(reading) => readings.push(reading),
                Err(cause) => fault = fault.or(Some(cause)),
            }
        }
        if has_many_readings && readings.len() != 1 {
            return Err("it has too many cells; give sacct a --delimiter that no cell holds".into());
        }
        match readings.pop() {
            Some(Reading::Job(job)) => self.add(*job, jobs)?,
            Some(Reading::LeftOut(reason, count)) => jobs.leave_out(reason, count),
            Some(Reading::Step) => {}
            None => fault.map_or(Ok(()), Err)?,
        }
        Ok(())
    }

    fn add(&mut self, job: Job, jobs: &mut Collection) -> Result<(), String> {
        let Job { id, submitted, eligible, started, run_time, is_unfinished, ask } = job;
        if !self.seen.insert((id.into(), submitted)) {
            jobs.leave_out("a repeat of an earlier row", 1);
            return Ok(());
        }
        let (ask, next) = (jobs.share(ask), jobs.workload.entries.len());
        let leader = id.split_once('+').map(|(leader, _)| leader);
        let place =
            leader.map_or(next, |leader| *self.leaders.entry((leader.into(), submitted)).or_insert(next));
        if let Some(entry) = jobs.workload.entries.get_mut(place) {
            entry.components.push(ask);
            return Ok(());
        }
        jobs.workload.unfinished += u64::from(is_unfinished);
        let (id, recorded_wait) = (leader.unwrap_or(id).into(), started.map(|at| at.since(eligible)));
        jobs.add(Entry { id, submitted, eligible, recorded_wait, run_time, ask, components: Vec::new() })
    }
}

fn header(line: &str) -> Result<Columns, String> {
    let columns = Columns::new(line);
    let has = |name: &&str| columns.place(name).is_some();
    let mut missing =
        Vec::from_iter(NEEDED.iter().filter(|names| !names.iter().any(has)).map(|names| names[0]));
    if missing.len() == NEEDED.len() {
        return Err(format!(
            "{} is neither the header of sacct's listing nor a line of the Standard Workload Format; \
             this makes a workload: {SACCT_COMMAND}",
            quoted(line)
        ));
    }
    if has(&"End") && !["Start", "Elapsed", "ElapsedRaw"].iter().any(has) {
        missing.push("Start");
    }
    match missing.is_empty() {
        true => Ok(columns),
        false => Err(format!(
            "the listing lacks {}; this lists all that is used: {SACCT_COMMAND}",
            missing.join(" and ")
        )),
    }
}

struct Row<'a, 'b> {
    columns: &'b Columns,
    cells: Vec<&'a str>,
    zone: &'b TimeZone,
}

impl<'a> Row<'a, '_> {
    /// `None` if it is blank or not listed.
    fn raw(&self, name: &str) -> Option<&'a str> {
        Some(self.cells.get(self.columns.place(name)?)?.trim()).filter(|cell| !cell.is_empty())
    }

    fn value<T>(
        &self,
        name: &str,
        kind: &str,
        parse: impl Fn(&'a str) -> Option<T>,
    ) -> Result<Option<T>, String> {
        let Some(cell) = self.raw(name) else { return Ok(None) };
        if self.columns.is_padded() && cell.ends_with('+') {
            return Err(format!("sacct cut {name} short, to {}; use `sacct -P`", quoted(cell)));
        }
        parse(cell).map(Some).ok_or_else(|| format!("{name} is {}, which is no {kind}", quoted(cell)))
    }

    fn text(&self, name: &str) -> Result<Option<&'a str>, String> {
        self.value(name, "text", Some)
    }

    fn count(&self, name: &str) -> Result<Option<u64>, String> {
        self.value(name, "count", amounts::count)
    }

    fn time(&self, name: &str) -> Result<Option<Timestamp>, String> {
        let parse = |cell: &str| match NO_TIME.iter().any(|word| word.eq_ignore_ascii_case(cell)) {
            true => Some(None),
            false => instant(cell, self.zone).map(Some),
        };
        self.value(name, "time such as 2026-03-01T09:30:00; unset SLURM_TIME_FORMAT for sacct", parse)
            .map(Option::flatten)
    }

    fn span(&self, name: &str) -> Result<Option<Duration>, String> {
        let parse = |cell: &str| values::duration_seconds(cell).filter(|_| cell.contains(':'));
        Ok(self.value(name, "time such as 1-02:30:00", parse)?.map(Duration::from_secs))
    }

    fn read(&self) -> Result<Reading<'a>, String> {
        let ids = ["JobID", "JobIDRaw"];
        let listed = ids.into_iter().find_map(|name| Some((name, self.raw(name)?)));
        let (name, id) = listed.ok_or("JobID is blank")?;
        if !id.starts_with(|letter: char| letter.is_ascii_digit()) {
            return Err(format!("{name} is {}, which is no job's id", quoted(id)));
        }
        // A step's id may be cut off before its point, but it has no user or partition either.
        let is_blank = |name| self.columns.place(name).is_some() && self.raw(name).is_none();
        if id.contains('.') || (id.ends_with('+') && (is_blank("User") || is_blank("Partition"))) {
            return Ok(Reading::Step);
        }
        self.text(name)?;
        let submitted = self.time("Submit")?.ok_or("Submit has no time")?;
        let (started, ended) = (self.time("Start")?, self.time("End")?);
        let suspended = self.span("Suspended")?.unwrap_or_default();
        let seconds = self.value("ElapsedRaw", "count of seconds", values::number)?.map(Duration::from_secs);
        let between = started.zip(ended).map(|(start, end)| end.since(start).saturating_sub(suspended));
        let run_time = self.span("Elapsed")?.or(seconds).or(between);
        let state = self.raw("State").unwrap_or_default().to_uppercase();
        // Older releases give a job that was cancelled while it waited a start, at its end.
        let was_waiting =
            run_time == Some(Duration::ZERO) && (state.starts_with("CANCEL") || state == "PENDING");
        let tasks = id.split_once('_').filter(|(_, tasks)| tasks.starts_with('['));
        if was_waiting || tasks.is_some() || (started.is_none() && self.columns.place("Start").is_some()) {
            let count = tasks.and_then(|(_, tasks)| values::array(tasks)).map_or(1, |it| it.indexes.len());
            let is_follower = id.split_once('+').is_some_and(|(_, offset)| offset != "0");
            return Ok(if is_follower {
                Reading::Step
            } else {
                Reading::LeftOut(NEVER_STARTED, count.into())
            });
        }
        let Some(run_time) = run_time else {
            return Ok(Reading::LeftOut("neither an End nor an Elapsed", 1));
        };
        let Some(ask) = self.ask()? else { return Ok(Reading::LeftOut("no count of CPUs", 1)) };
        let eligible =
            self.time("Eligible")?.unwrap_or(submitted).min(started.unwrap_or(Timestamp::MAX)).max(submitted);
        let is_unfinished = UNFINISHED.contains(&&*state) || (ended.is_none() && self.raw("End").is_some());
        Ok(Reading::Job(Box::new(Job { id, submitted, eligible, started, run_time, is_unfinished, ask })))
    }

    /// `None` if the row has no count of CPUs.
    fn ask(&self) -> Result<Option<Ask>, String> {
        let list = |name| {
            self.value(name, "list such as cpu=4,mem=8G,node=1", Amounts::parse)
                .map(Option::unwrap_or_default)
        };
        let (mut held, mut asked) = (list("AllocTRES")?, list("ReqTRES")?);
        asked.offer(Tres::Cpu, self.count("ReqCPUS")?);
        asked.offer(Tres::Node, self.count("ReqNodes")?);
        held.offer(Tres::Cpu, self.count("AllocCPUS")?.or(self.count("NCPUS")?));
        held.offer(Tres::Node, self.count("AllocNodes")?.or(self.count("NNodes")?));
        asked.0.iter().for_each(|(tres, count)| held.offer(tres.clone(), Some(*count)));
        held.offer(Tres::Memory, self.value("ReqMem", "size such as 8G", |cell| held.total_memory(cell))?);
        for Gres { name, count, .. } in
            self.value("ReqGRES", "list such as gpu:2", values::gres)?.unwrap_or_default()
        {
            let all = count.saturating_mul(held.of(&Tres::Node).unwrap_or(1));
            held.offer(Tres::Gres { name: name.into(), kind: None }, Some(all));
        }
        for License { name, count } in
            self.value("Licenses", "list such as matlab:2", values::licenses)?.unwrap_or_default()
        {
            held.offer(Tres::License(name.into()), Some(count.into()));
        }
        let Some(mut resources) = held.request(&asked) else { return Ok(None) };
        resources.constraint =
            self.value("Constraints", "constraint", |cell| values::constraint(cell).ok().map(Box::new))?;
        let partitions = self.text("Partition")?.into_iter().flat_map(|list| list.split(','));
        Ok(Some(Ask {
            user: self.text("User")?.or(self.text("UID")?).unwrap_or(UNKNOWN_USER).into(),
            account: self.text("Account")?.map(str::to_lowercase),
            qos: self.text("QOS")?.map(str::to_lowercase),
            wckey: self.text("WCKey")?.filter(|key| !key.starts_with('*')).map(Into::into),
            partitions: partitions.map(Into::into).collect(),
            time_limit: self.time_limit()?,
            resources,
        }))
    }

    /// A job with no limit has most likely named none, and so gets its partition's.
    fn time_limit(&self) -> Result<Option<TimeLimit>, String> {
        let parse = |cell: &str| match ["Partition_Limit", "INVALID"]
            .iter()
            .any(|it| it.eq_ignore_ascii_case(cell))
        {
            true => Some(TimeLimit::Unlimited),
            false => values::time_limit(cell),
        };
        // At its default width, the column has no room for `Partition_Limit`.
        let Some(name) = ["Timelimit", "TimelimitRaw"]
            .into_iter()
            .find(|name| self.raw(name).is_some_and(|it| it != "Partition+"))
        else {
            return Ok(None);
        };
        Ok(self.value(name, "time limit", parse)?.filter(|limit| *limit != TimeLimit::Unlimited))
    }
}

/// As `sacct` prints it by default, or with `SLURM_TIME_FORMAT=%s`.
fn instant(text: &str, zone: &TimeZone) -> Option<Timestamp> {
    if let Some(seconds) = values::number::<u32>(text) {
        // Fewer digits are a year, or a spreadsheet's count of days.
        return (text.len() >= 9).then(|| Timestamp::from_seconds(seconds.into()));
    }
    let local = || zone.to_timestamp(text.parse().ok().filter(|_| text.contains(':'))?).ok();
    text.parse::<jiff::Timestamp>()
        .ok()
        .or_else(local)
        .map(|at| Timestamp(at.as_millisecond()))
        .filter(|at| at.0 > 0)
}
