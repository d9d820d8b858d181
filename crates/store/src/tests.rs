mod instances;
mod plans;
mod purge;
mod usage;

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use drover_model::limits::REMEMBERED_STEPS;
use drover_model::*;
use drover_testbed::Postgres;
use rusqlite::Connection;
use tempfile::TempDir;

use crate::sql::Access;
use crate::{FORMAT_VERSION, Lease, Location, Reader, Store, StoreError};

fn database() -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("drover.db");
    (folder, path)
}

/// Runs a test on an empty store of each kind.
fn on_both(test: impl Fn(Location)) {
    let (_folder, path) = database();
    test(Location::from(&path));
    let server = Postgres::start();
    test(on(&server));
}

fn on(server: &Postgres) -> Location {
    Location::postgres(&server.url()).unwrap()
}

/// A waiting job of user 1, submitted at ten times its id.
fn job(id: u32) -> Job {
    let memory = MemoryRequest::PerCpu(MiB(1));
    Job {
        id: JobId(id),
        attempt: Attempt(0),
        key: RequestKey([id as u8; 16]),
        owner: Arc::new(Owner {
            uid: Uid(1),
            gid: Gid(1),
            user: "alice".into(),
            group: "users".into(),
            entry: None,
        }),
        request: Arc::new(JobRequest { name: format!("job{id}"), ..JobRequest::default() }),
        estimate: Estimate {
            nodes: 1,
            tasks: 1,
            cpus: 1,
            gpus: 0,
            billing: None,
            memory,
            time_limit: TimeLimit::Unlimited,
        },
        standing: Default::default(),
        batch: None,
        array: None,
        component: None,
        dependencies: Dependencies::default(),
        hold: None,
        submitted: Timestamp(i64::from(id) * 10),
        eligible: None,
        seniority: None,
        lien: None,
        previous: None,
        phase: Phase::Pending,
    }
}

fn running(job: Job) -> Job {
    Job { phase: drover_fixtures::running(job.id.0, &["n1"]).phase, ..job }
}

fn ended(job: Job, at: i64) -> Job {
    let ending = Ending { outcome: Outcome::Failed, at: Timestamp(at), exit: Exit::Code(3), requeue: None };
    Job { phase: Phase::Ended(None, Box::new(ending)), ..job }
}

fn in_array(job: Job, array: u32, tasks: ArrayTasks) -> Job {
    let extent = ArrayExtent { count: 10, min: 0, max: 9, step: 1 };
    Job { array: Some(Box::new(ArrayPart { id: JobId(array), tasks, extent, throttle: None })), ..job }
}

fn step(job: &Job, number: StepNumber, has_ended: bool) -> Arc<Step> {
    Arc::new(Step {
        id: StepId { run: job.run_id(), number },
        launcher: None,
        shares: Vec::new(),
        started: job.submitted,
        stopping: None,
        duty: None,
        withheld: Default::default(),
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
    on_both(loads_what_was_committed);
}

#[test]
fn of_the_ended_steps_of_a_running_job_only_the_last_and_the_recent_are_loaded() {
    on_both(|location| {
        let (mut store, job) = (Store::open(location).unwrap(), running(job(1)));
        let numbers = (0..REMEMBERED_STEPS + 2).map(StepNumber::Numbered).chain([StepNumber::Errand(0)]);
        let steps = Vec::from_iter(numbers.map(|number| step(&job, number, true)));
        store.commit(&changes(std::slice::from_ref(&job), &steps)).unwrap();
        let loaded = |since| {
            let mut steps = store.load(since).unwrap().steps;
            steps.sort_by_key(|step| step.id);
            steps
        };
        assert_eq!(loaded(job.submitted), steps);
        assert_eq!(loaded(Timestamp::MAX), steps[2..steps.len() - 1]);
    });
}

fn loads_what_was_committed(location: Location) {
    let mut store = Store::open(location.clone()).unwrap();
    assert_eq!(store.load(Timestamp(0)).unwrap(), Saved::default());

    let (again, lately) = (running(Job { attempt: Attempt(1), ..job(1) }), ended(job(2), 100));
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

    let store = Store::open(location.clone()).unwrap();
    let expected = Saved {
        items: Vec::new(),
        setup: first.setup,
        fleet: first.fleet.unwrap(),
        jobs: [again, lately, array].map(Arc::new).into(),
        steps: steps.into(),
        arrays: first.arrays,
        nodes: Vec::new(),
        blobs: vec![kept],
        last_job: JobId(4),
        ..Saved::default()
    };
    assert_eq!(store.load(Timestamp(100)).unwrap(), expected);
    assert_eq!(store.blob(kept).unwrap().unwrap(), b"script");
    assert_eq!(store.blob(dropped).unwrap(), None);
}

#[test]
fn history_follows_its_filters() {
    on_both(filters_history);
}

fn filters_history(location: Location) {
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
    let mut store = Store::open(location.clone()).unwrap();
    store.commit(&changes(&jobs, &steps)).unwrap();
    let reader = Reader::open(location.clone()).unwrap();

    let all = HistoryQuery::default;
    let filtered = |filter| HistoryQuery { filter, ..all() };
    let named = |job| filtered(JobFilter::only(job));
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

#[test]
fn a_server_with_a_newer_format_or_other_tables_is_refused() {
    let server = Postgres::start();
    let run = |sql| on(&server).connect(true, Duration::from_secs(60)).unwrap().script(sql).unwrap();
    drop(Store::open(on(&server)).unwrap());
    run("UPDATE drover_format SET version = 99");
    assert!(matches!(Store::open(on(&server)), Err(StoreError::NewerFormat(99))));
    assert!(matches!(Lease::new(on(&server)).check_format(), Err(StoreError::NewerFormat(99))));
    run("DROP TABLE drover_format");
    assert!(matches!(Store::open(on(&server)), Err(StoreError::Foreign)));
}

#[test]
fn entries_are_kept_by_kind_and_their_names_stay_text() {
    on_both(|location| {
        let (mut store, name) = (Store::open(location).unwrap(), "a'; DROP TABLE meta; --?1%");
        for (kind, name, record) in
            [("host", name, 1), ("host", "b", 2), ("hosts", "c", 3), ("host", name, 4)]
        {
            store.put_entry(kind, name, Some(&record)).unwrap();
        }
        store.put_entry::<u32>("host", "b", None).unwrap();
        assert_eq!(store.entries::<u32>("host").unwrap(), [(name.to_owned(), 4)].into());
    });
}

#[test]
fn the_state_goes_to_a_server_and_back_whole() {
    let ((_first, file), (_second, copy), server) = (database(), database(), Postgres::start());
    let jobs = Vec::from_iter((1..700).map(|id| if id % 2 == 0 { ended(job(id), 5) } else { job(id) }));
    let steps = Vec::from_iter(jobs.iter().map(|job| step(job, StepNumber::Batch, job.has_ended())));
    let blobs = [(Digest([1; 32]), Some(Arc::from(&b"script"[..])))].into();
    let mut original = Store::open(&file).unwrap();
    original.commit(&Changes { setup: Some(Setup::default()), blobs, ..changes(&jobs, &steps) }).unwrap();

    let mut shared = Store::open(on(&server)).unwrap();
    shared.commit(&changes(&[job(9000)], &[])).unwrap();
    shared.replace_with(&Reader::open(&file).unwrap()).unwrap();
    let mut back = Store::open(&copy).unwrap();
    back.replace_with(&Reader::open(on(&server)).unwrap()).unwrap();

    assert_eq!(back.load(Timestamp(0)).unwrap(), original.load(Timestamp(0)).unwrap());
    let all = |location: Location| {
        history(&Reader::open(location).unwrap(), &HistoryQuery { with_steps: true, ..Default::default() })
    };
    assert_eq!(all(on(&server)).len(), jobs.len());
    assert_eq!(all(on(&server)), all(Location::from(&file)));
}

#[test]
fn only_the_holder_of_the_lease_can_write() {
    let server = Postgres::start();
    let (mut first, mut second) = (Lease::new(on(&server)), Lease::new(on(&server)));
    first.check_format().unwrap();
    let free = first.term().unwrap();
    let fence = first.take(&free, "first").unwrap().unwrap();
    assert_eq!(second.take(&free, "second").unwrap(), None);
    let mut store = Store::open(on(&server)).unwrap().fenced(Some(fence));
    store.commit(&changes(&[job(1)], &[])).unwrap();

    let seen = second.term().unwrap();
    assert!(first.renew(fence).unwrap());
    assert_eq!(second.take(&seen, "second").unwrap(), None);
    let seen = second.term().unwrap();
    assert!(second.take(&seen, "second").unwrap() > Some(fence));

    assert!(!first.renew(fence).unwrap());
    assert!(matches!(store.commit(&changes(&[job(2)], &[])), Err(StoreError::Deposed)));
    assert!(matches!(store.probe(), Err(StoreError::Deposed)));
    first.release(fence).unwrap();
    assert_eq!(first.term().unwrap().holder, "second");
    assert_eq!(store.load(Timestamp(0)).unwrap().last_job, JobId(1));
}

#[test]
fn a_leader_frozen_within_a_commit_loses_it_to_the_takeover() {
    let server = Postgres::start();
    let (store, mut lease) = (Store::open(on(&server)).unwrap(), Lease::new(on(&server)));
    let free = lease.term().unwrap();
    let fence = lease.take(&free, "first").unwrap();
    let frozen = store.database.transaction(Access::Write(fence), || {
        store.database.script("INSERT INTO meta VALUES ('late/write', '')")?;
        while !lease.term().is_ok_and(|seen| seen.holder == "second") {
            let _ = lease.term().and_then(|seen| lease.take(&seen, "second"));
        }
        Ok(())
    });
    assert!(frozen.is_err());
    assert_eq!(Store::open(on(&server)).unwrap().entries::<u32>("late").unwrap(), [].into());
}

#[test]
fn writes_fail_while_the_server_is_down_and_resume_after_it() {
    let mut server = Postgres::start();
    let mut store = Store::open(on(&server)).unwrap();
    store.commit(&changes(&[job(1)], &[])).unwrap();
    server.crash();
    assert!(matches!(store.commit(&changes(&[job(2)], &[])), Err(StoreError::Server(_))));
    assert!(store.probe().is_err());
    server.resume();
    store.probe().unwrap();
    assert_eq!(store.load(Timestamp(0)).unwrap().last_job, JobId(1));
}

#[test]
fn a_server_is_trusted_only_by_its_certificate() {
    let (server, other) = (Postgres::start(), Postgres::start());
    let url = server.url().replace(server.authority().to_str().unwrap(), other.authority().to_str().unwrap());
    let error = Store::open(Location::postgres(&url).unwrap()).err().unwrap().to_string();
    assert!(error.contains("certificate"), "{error}");
}

#[test]
fn a_url_is_checked_and_its_password_is_never_shown() {
    let shown = Location::postgres("postgresql://drover:hunter2@db1:5433/jobs?sslmode=disable").unwrap();
    assert_eq!(shown.to_string(), "the database jobs on db1");
    for (url, problem) in [
        ("mysql://drover:hunter2@db/jobs", "postgresql://"),
        ("postgresql://drover:hunter2@db/jobs?sslmode=prefer", "verify-full or disable"),
        ("postgresql://drover:hunter2@db/jobs?sslrootcert=ca.pem", "absolute"),
        ("postgresql://drover:hunter2@db/jobs?colour=red", "colour"),
        ("postgresql:///jobs", "no host"),
    ] {
        let error = Location::postgres(url).err().unwrap().to_string();
        assert!(error.contains(problem) && !error.contains("hunter2"), "{error}");
    }
}
