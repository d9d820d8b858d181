//! A replay's results as tables, or as lines for scripts.

use std::collections::BTreeMap;
use std::path::Path;

use drover_model::Timestamp;
use drover_replay::{Cause, Fate, Grouping, Replay, Workload};
use drover_slurm::display::{self, Clock, counted, plain, plain_field};

use super::measures::{self, Measure, Value};
use crate::cluster::report::{header, table};

const GROUPINGS: [(Grouping, &str); 3] =
    [(Grouping::Partition, "partition"), (Grouping::Account, "account"), (Grouping::User, "user")];
/// The keys of the measures in a group's table, with their headings.
const COLUMNS: [(&str, &str); 8] = [
    ("mean_wait", "MEAN WAIT"),
    ("median_wait", "MEDIAN"),
    ("p95_wait", "95TH"),
    ("longest_wait", "LONGEST"),
    ("cpu_hours", "CPU HOURS"),
    ("cpu_utilisation", "CPU USE"),
    ("gpu_utilisation", "GPU USE"),
    ("job_cost", "COST"),
];

/// The workload under one cluster file.
pub struct Trial<'a> {
    file: String,
    replay: Replay<'a>,
}

impl<'a> Trial<'a> {
    pub fn new(file: &Path, replay: Replay<'a>) -> Self {
        Self { file: plain_field(file.display()), replay }
    }
}

fn cell(measures: &[Measure], key: &str) -> String {
    measures.iter().find(|it| it.key == key).and_then(|it| it.value).map(Value::readable).unwrap_or_default()
}

pub fn report(workload: &Workload, trials: &[Trial], top: usize, clock: &Clock) -> String {
    let last = workload.entries.last().map_or(workload.start(), |entry| entry.submitted);
    let (count, since) = (counted(workload.entries.len(), "job"), clock.standard(workload.start()));
    let mut opening = format!("{count}, submitted from {since} to {}\n", clock.standard(last));
    opening.extend(super::omissions(workload).map(|line| line + "\n"));
    let mut parts = vec![opening, summary(workload, trials)];
    parts.extend(
        GROUPINGS.iter().filter(|_| top > 0).map(|(grouping, kind)| groups(trials, *grouping, kind, top)),
    );
    for Trial { file, replay } in trials {
        let causes = String::from_iter(replay.causes().iter().map(cause));
        parts.extend((!causes.is_empty()).then(|| format!("Not completed under {file}:\n{causes}")));
        if replay.bill.total.is_partial {
            parts.push(format!(
                "Under {file}, some machine had no price: give it in `prices`, or in --machine.\n"
            ));
        }
    }
    parts.join("\n")
}

fn summary(workload: &Workload, trials: &[Trial]) -> String {
    let mut columns = vec![measures::of_waits(workload.recorded_waits())];
    columns.extend(trials.iter().map(|trial| measures::of_cluster(&trial.replay)));
    let mut rows =
        vec![[header(",recorded"), trials.iter().map(|trial| trial.file.clone()).collect()].concat()];
    for Measure { key, label, .. } in columns.last().into_iter().flatten() {
        let cells = Vec::from_iter(columns.iter().map(|column| cell(column, key)));
        rows.extend(cells.iter().any(|it| !it.is_empty()).then(|| [vec![label.to_string()], cells].concat()));
    }
    table(&format!("<{}", ">".repeat(columns.len())), &rows)
}

fn groups(trials: &[Trial], grouping: Grouping, kind: &str, top: usize) -> String {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for Trial { file, replay } in trials {
        replay
            .by(grouping)
            .into_iter()
            .for_each(|(name, figures)| groups.entry(name).or_default().push((file, figures)));
    }
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|(_, rows)| {
        std::cmp::Reverse(rows.iter().map(|(_, it)| (it.cpu_hours * 3600.0) as u64).max())
    });
    let headings = display::comma_list(COLUMNS.map(|(_, heading)| heading));
    let mut rows = vec![header(&format!("{},FILE,JOBS,NOT COMPLETED,{headings}", kind.to_uppercase()))];
    for (name, under) in groups.iter().take(top) {
        for (file, figures) in under {
            let (measures, missed) = (measures::of_jobs(figures), figures.jobs - figures.completed);
            let file = if trials.len() > 1 { file.to_string() } else { String::new() };
            let missed = if missed > 0 { missed.to_string() } else { String::new() };
            let first = [plain(name), file, figures.jobs.to_string(), missed];
            rows.push(first.into_iter().chain(COLUMNS.map(|(key, _)| cell(&measures, key))).collect());
        }
    }
    let more = groups.len().checked_sub(top).filter(|more| *more > 0);
    let more = more.map(|more| format!("and {more} more; --top={} lists all\n", groups.len()));
    table(&format!("<<{}", ">".repeat(COLUMNS.len() + 2)), &rows) + &more.unwrap_or_default()
}

fn detail(fate: &Fate) -> Option<&String> {
    if let Fate::Refused { detail, .. } = fate { detail.as_ref() } else { None }
}

fn cause(Cause { count, first, fate }: &Cause) -> String {
    let detail = detail(fate).map(|it| format!(": {}", plain(it))).unwrap_or_default();
    format!(
        "  {count} {}: {}\n    The first is job {}{detail}\n",
        fate.name(),
        plain(fate.reason()),
        plain(&first.id)
    )
}

pub fn parsable(workload: &Workload, trials: &[Trial]) -> String {
    let lines = |subject: String, measures: Vec<Measure>| {
        String::from_iter(
            measures.iter().filter_map(|it| Some(format!("{subject}|{}|{}\n", it.key, it.value?.exact()))),
        )
    };
    let mut text = lines("|recorded|".into(), measures::of_waits(workload.recorded_waits()));
    text.extend(workload.left_out.iter().map(|(reason, count)| format!("|left out|{reason}|jobs|{count}\n")));
    for Trial { file, replay } in trials {
        text += &lines(format!("{file}|cluster|"), measures::of_cluster(replay));
        for (grouping, kind) in GROUPINGS {
            for (name, figures) in replay.by(grouping) {
                text += &lines(format!("{file}|{kind}|{}", plain_field(name)), measures::of_jobs(&figures));
            }
        }
        for Cause { count, fate, .. } in replay.causes() {
            text += &format!("{file}|{}|{}|jobs|{count}\n", fate.name(), plain_field(fate.reason()));
        }
    }
    text
}

pub fn jobs(trials: &[Trial], clock: &Clock) -> String {
    let mut text = String::from(
        "File|JobID|Partition|Account|User|Eligible|Start|End|Wait|RecordedWait|Requeues|Cost|Fate|Reason|Detail\n",
    );
    let date = |at: Option<Timestamp>| at.map(|at| clock.timestamp(at)).unwrap_or_default();
    let seconds =
        |span: Option<std::time::Duration>| span.map(|it| it.as_secs().to_string()).unwrap_or_default();
    for Trial { file, replay } in trials {
        for (entry, record) in replay.jobs() {
            let [partition, account, user] =
                GROUPINGS.map(|(grouping, _)| plain_field(record.name_in(entry, grouping)));
            let cells = [
                file.clone(),
                plain_field(&entry.id),
                partition,
                account,
                user,
                date(Some(entry.eligible)),
                date(record.started),
                date(record.ended),
                seconds(record.wait(entry)),
                seconds(entry.recorded_wait),
                record.requeues.to_string(),
                record.cost.map(display::exact_cost).unwrap_or_default(),
                record.fate.name().into(),
                plain_field(record.fate.reason()),
                detail(&record.fate).map(plain_field).unwrap_or_default(),
            ];
            text += &(cells.join("|") + "\n");
        }
    }
    text
}
