use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;

use drover_model::*;
use rusqlite::Connection;
use tempfile::TempDir;

use crate::{FORMAT_VERSION, Reader, Store, StoreError};

fn database() -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("drover.db");
    (folder, path)
}

/// A waiting job of user 1, submitted at ten times its id.
fn job(id: u32) -> Job {
    let memory = MemoryRequest::PerCpu(MiB(1));
    Job {
        id: JobId(id),
        attempt: Attempt(0),
        key: RequestKey([id as u8; 16]),
        owner: Arc::new(Owner { uid: Uid(1), gid: Gid(1), user: "alice".into(), group: "users".into() }),
        request: Arc::new(JobRequest { name: format!("job{id}"), ..JobRequest::default() }),
        estimate: Estimate { nodes: 1, tasks: 1, cpus: 1, gpus: 0, memory, time_limit: TimeLimit::Unlimited },
        batch: None,
        array: None,
        component: None,
        dependencies: Dependencies::default(),
        hold: None,
        submitted: Timestamp(i64::from(id) * 10),
        eligible: None,
        previous: None,
        phase: Phase::Pending,
    }
}

fn ended(job: Job, at: i64) -> Job {
    let ending = Ending { outcome: Outcome::Failed, at: Timestamp(at), exit: Exit::Code(3), requeue: None };
    Job { phase: Phase::Ended(None, Box::new(ending)), ..job }
}

fn in_array(job: Job, array: u32, tasks: ArrayTasks) -> Job {
    let extent = ArrayExtent { count: 10, min: 0, max: 9, step: 1 };
    Job { array: Some(ArrayPart { id: JobId(array), tasks, extent, throttle: None }), ..job }
}

fn step(job: &Job, number: StepNumber, has_ended: bool) -> Arc<Step> {
    Arc::new(Step {
        id: StepId { run: job.run_id(), number },
        launcher: None,
        shares: Vec::new(),
        started: job.submitted,
        stopping: None,
        suspended_for: Default::default(),
        exit: Exit::SUCCESS,
        usage: Usage::default(),
        out_of_memory: None,
        ended: has_ended.then_some(StepEnding { outcome: Outcome::Completed, at: job.submitted }),
    })
}

fn changes(jobs: &[Job], steps: &[Arc<Step>]) -> Changes {
    Changes {
        jobs: jobs.iter().map(|job| (job.run_id(), Arc::new(job.clone()))).collect(),
        steps: steps.iter().map(|step| (step.id, step.clone())).collect(),
        ..Changes::default()
    }
}

fn history(reader: &Reader, query: &HistoryQuery) -> Vec<HistoryRecord> {
    let mut records = Vec::new();
    let visit = |record| {
        records.push(record);
        ControlFlow::Continue(())
    };
    reader.history(query, visit).unwrap();
    records
}

#[test]
fn what_was_committed_is_loaded_less_what_ended_long_ago() {
    let (_folder, path) = database();
    let mut store = Store::open(&path).unwrap();
    assert_eq!(store.load(Timestamp(0)).unwrap(), Saved::default());

    let (again, lately) = (Job { attempt: Attempt(1), ..job(1) }, ended(job(2), 100));
    let array = in_array(job(3), 3, ArrayTasks::Many((1..10).collect()));
    let jobs = [ended(job(1), 100), again.clone(), lately.clone(), array.clone(), ended(job(4), 99)];
    let steps = [step(&again, StepNumber::Batch, false), step(&again, StepNumber::Numbered(0), true)];
    let (kept, dropped) = (Digest([1; 32]), Digest([2; 32]));
    let first = Changes {
        setup: Some(Setup { file: Some("/etc/cluster.yaml".into()), ..Setup::default() }),
        fleet: Some(FleetRecord { launches: 7, ..FleetRecord::default() }),
        arrays: [(array.id, Arc::new(ArrayResults { worst: Exit::Code(3), ..Default::default() }))].into(),
        blobs: [kept, dropped].map(|digest| (digest, Some(Arc::from(&b"script"[..])))).into(),
        ..changes(&jobs, &steps)
    };
    store.commit(&first).unwrap();
    store.commit(&Changes { blobs: [(dropped, None)].into(), ..Changes::default() }).unwrap();
    store.probe().unwrap();
    drop(store);

    let store = Store::open(&path).unwrap();
    let expected = Saved {
        setup: first.setup,
        fleet: first.fleet.unwrap(),
        jobs: [again, lately, array].map(Arc::new).into(),
        steps: steps[..1].into(),
        arrays: first.arrays,
        nodes: Vec::new(),
        blobs: vec![kept],
        last_job: JobId(4),
    };
    assert_eq!(store.load(Timestamp(100)).unwrap(), expected);
    assert_eq!(store.blob(kept).unwrap().unwrap(), b"script");
    assert_eq!(store.blob(dropped).unwrap(), None);
}

#[test]
fn history_follows_its_filters() {
    let (_folder, path) = database();
    let bob = Arc::new(Owner { uid: Uid(2), ..Owner::clone(&job(0).owner) });
    let jobs = [
        ended(job(1), 15),
        Job { attempt: Attempt(1), ..job(1) },
        ended(Job { owner: bob, ..job(2) }, 25),
        in_array(job(3), 3, ArrayTasks::Many((2..10).collect())),
        job(4),
        in_array(job(5), 3, ArrayTasks::One(1)),
        in_array(job(6), 3, ArrayTasks::One(0)),
    ];
    let steps = [step(&jobs[2], StepNumber::Batch, true), step(&jobs[2], StepNumber::Numbered(0), true)];
    let mut store = Store::open(&path).unwrap();
    store.commit(&changes(&jobs, &steps)).unwrap();
    let reader = Reader::open(&path).unwrap();

    let all = HistoryQuery::default;
    let filtered = |filter| HistoryQuery { filter, ..all() };
    let named = |job| filtered(JobFilter { jobs: vec![job], ..JobFilter::default() });
    let tasks = |indexes: [u32; 2]| named(JobRef::Tasks(JobId(3), indexes.into_iter().collect()));
    for (query, expected) in [
        (all(), &[1, 2, 6, 5, 3, 4][..]),
        (HistoryQuery { all_attempts: true, ..all() }, &[1, 1, 2, 6, 5, 3, 4]),
        (HistoryQuery { since: Some(Timestamp(26)), ..all() }, &[1, 6, 5, 3, 4]),
        (HistoryQuery { since: Some(Timestamp(25)), until: Some(Timestamp(30)), ..all() }, &[1, 2, 3]),
        (filtered(JobFilter { users: vec![Uid(2)], ..JobFilter::default() }), &[2]),
        (filtered(JobFilter { users: vec![Uid(2), Uid(9)], ..JobFilter::default() }), &[2]),
        (filtered(JobFilter { names: vec!["job4".into()], ..JobFilter::default() }), &[4]),
        (named(JobRef::Id(JobId(3))), &[6, 5, 3]),
        (named(JobRef::Id(JobId(5))), &[5]),
        (named(JobRef::Id(JobId(9))), &[]),
        (tasks([1, 7]), &[5, 3]),
        (tasks([0, 99]), &[6]),
    ] {
        let found: Vec<_> = history(&reader, &query).iter().map(|record| record.job.id.0).collect();
        assert_eq!(found, expected, "{query:?}");
    }
    assert_eq!(history(&reader, &tasks([7, 99]))[0].job.array_index(), Some(7));
    assert_eq!(*history(&reader, &all())[0].job, jobs[1]);
    assert_eq!(reader.recall(JobId(1)).unwrap(), Some(Recalled::Job(Arc::new(jobs[1].clone()))));
    let with_steps = history(&reader, &HistoryQuery { with_steps: true, ..named(JobRef::Id(JobId(2))) });
    assert_eq!(with_steps[0].steps, steps.map(Arc::unwrap_or_clone));
}

#[test]
fn a_newer_format_is_refused() {
    let (_folder, path) = database();
    drop(Store::open(&path).unwrap());
    Connection::open(&path).unwrap().pragma_update(None, "user_version", FORMAT_VERSION + 1).unwrap();
    assert!(matches!(Store::open(&path), Err(StoreError::NewerFormat(found)) if found == FORMAT_VERSION + 1));
}

#[test]
fn another_programs_file_is_refused_and_left_as_it_was() {
    let (_folder, path) = database();
    Connection::open(&path).unwrap().execute_batch("CREATE TABLE recipes (name TEXT)").unwrap();
    let before = std::fs::read(&path).unwrap();
    assert!(matches!(Store::open(&path), Err(StoreError::Foreign)));
    assert_eq!(std::fs::read(&path).unwrap(), before);

    std::fs::write(&path, "These are somebody's notes, and no database.").unwrap();
    assert!(matches!(Store::open(&path), Err(StoreError::Database(_))));
    assert!(std::fs::read_to_string(&path).unwrap().contains("notes"));
}
