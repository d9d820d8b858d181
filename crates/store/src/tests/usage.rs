use serde::Serialize;

use super::*;
use crate::Archivist;

pub fn at(minute: i64) -> Timestamp {
    Timestamp::from_seconds(minute * 60)
}

pub fn minutes(since: i64, until: i64) -> Period {
    Period { since: at(since), until: at(until) }
}

pub fn cpus(count: u64) -> TresCounts {
    TresCounts([(Tres::Cpu, count)].into())
}

pub fn going_on() -> ControlFlow<()> {
    ControlFlow::Continue(())
}

/// A job that was eligible from its submission, and ran on so many CPUs.
pub fn ran(id: u32, cpus: u32, submitted: i64, period: Period) -> Job {
    #[derive(Serialize)]
    struct Least {
        partition: &'static str,
        shares: Vec<Share>,
        started: Timestamp,
        time_limit: TimeLimit,
        memory: MemoryRequest,
    }
    let job = job(id);
    let share = Share {
        node: "n1".into(),
        tasks: 1,
        cpus: (0..cpus).collect(),
        idle_cpus: 0,
        memory: MiB(0),
        gres: Vec::new(),
        price: None,
    };
    let Estimate { time_limit, memory, .. } = job.estimate;
    let least = Least { partition: "batch", shares: vec![share], started: period.since, time_limit, memory };
    let run = rmp_serde::from_slice(&crate::record::encode(&least)).unwrap();
    let ending = Ending { outcome: Outcome::Completed, at: period.until, exit: Exit::SUCCESS, requeue: None };
    Job {
        submitted: at(submitted),
        eligible: Some(at(submitted)),
        estimate: Estimate { cpus, ..job.estimate },
        phase: Phase::Ended(Some(run), Box::new(ending)),
        ..job
    }
}

fn edit_run(mut job: Job, edit: impl FnOnce(&mut Run)) -> Job {
    let Phase::Ended(Some(run), _) = &mut job.phase else { panic!("it has no run") };
    edit(run);
    job
}

pub fn capacity(count: u64) -> Annal {
    let period = Period { since: at(0), until: Timestamp::MAX };
    Annal::Capacity(Capacity { period, nodes: "n[1-2]".into(), tres: cpus(count) })
}

pub fn outage(period: Period, is_powered_down: bool) -> Annal {
    let state = OutageState { is_down: !is_powered_down, is_powered_down, ..OutageState::default() };
    let reason = "it's dead'); DROP TABLE jobs; --".into();
    Annal::Outage(Outage { period, node: "n2".into(), state, reason, by: None, tres: cpus(4) })
}

fn chargee(user: &str) -> Chargee {
    Chargee { account: "root".into(), user: Some(user.into()), qos: "normal".into(), wckey: None }
}

pub fn reservation(period: Period, counts_as: ReservedTime) -> Annal {
    Annal::Reservation(ReservationRecord {
        id: 1,
        name: "o'clock".into(),
        period,
        nodes: vec!["n1".into()],
        tres: cpus(4),
        flags: Vec::new(),
        associations: Vec::new(),
        holders: vec![chargee("alice"), chargee("bob")],
        counts_as,
    })
}

pub fn fill(location: &Location, jobs: &[Job], annals: impl IntoIterator<Item = Annal>) -> Reader {
    let mut changes = changes(jobs, &[]);
    annals.into_iter().for_each(|annal| changes.put_annal(annal));
    Store::open(location.clone()).unwrap().commit(&changes).unwrap();
    Reader::open(location.clone()).unwrap()
}

fn usage(jobs: &[Job], annals: impl IntoIterator<Item = Annal>, period: Period) -> UsageSums {
    let (_folder, path) = database();
    fill(&Location::from(&path), jobs, annals).usage(period, &mut going_on).unwrap()
}

/// CPU minutes: allocated, down, planned down, idle, planned, overcommitted and reported.
fn parts(it: &Utilization) -> [u64; 7] {
    let [allocated, down, off, planned, over, reported] =
        [&it.allocated, &it.down, &it.planned_down, &it.planned, &it.overcommitted, &it.reported]
            .map(|part| part.of(&Tres::Cpu));
    [allocated, down, off, it.idle(&Tres::Cpu), planned, over, reported].map(|seconds| seconds / 60)
}

/// ACC-9
#[test]
fn powered_down_time_is_planned_down_and_a_fault_is_down() {
    let annals = [capacity(8), outage(minutes(30, 90), true), outage(minutes(100, 110), false)];
    let sums = usage(&[ran(1, 2, 45, minutes(50, 200))], annals, minutes(0, 180));
    assert_eq!(parts(&sums.cluster), [260, 40, 240, 890, 10, 0, 1440]);
    assert_eq!(sums.cluster.size, cpus(8));
    assert_eq!(sums.charges[&chargee("alice")].of(&Tres::Cpu), 260 * 60);
}

#[test]
fn waiting_beyond_an_hours_free_time_is_overcommitted() {
    let jobs = [ran(1, 6, 0, minutes(0, 60)), ran(2, 8, 0, minutes(60, 70))];
    assert_eq!(parts(&usage(&jobs, [capacity(8)], minutes(0, 120)).cluster), [440, 0, 0, 400, 120, 360, 960]);
}

#[test]
fn time_that_a_job_was_suspended_or_had_given_nodes_up_is_not_charged() {
    let paused = edit_run(ran(1, 1, 0, minutes(0, 50)), |run| run.suspended_for = Duration::from_secs(1200));
    let shrunk = edit_run(ran(2, 2, 0, minutes(0, 50)), |run| {
        run.resizes.push(Resize { at: at(10), released: run.shares.clone() })
    });
    assert_eq!(parts(&usage(&[paused, shrunk], [], minutes(0, 60)).cluster)[0], 30 + 100 + 20);
}

#[test]
fn a_reservations_idle_time_is_shared_by_its_holders() {
    for (counts_as, allocated, planned_down, each) in [
        (ReservedTime::Allocated, 240, 0, 120),
        (ReservedTime::PlannedDown, 0, 240, 120),
        (ReservedTime::Nothing, 0, 0, 0),
    ] {
        let sums = usage(&[], [capacity(8), reservation(minutes(30, 90), counts_as)], minutes(0, 120));
        assert_eq!(parts(&sums.cluster)[..3], [allocated, 0, planned_down]);
        assert_eq!(sums.charges.get(&chargee("bob")).map_or(0, |used| used.of(&Tres::Cpu)), each * 60);
    }
}

#[test]
fn a_job_in_a_reservation_is_counted_once() {
    let job = edit_run(ran(1, 2, 60, minutes(60, 100)), |run| {
        run.reservation = Some(InReservation { name: "o'clock".into(), id: 1, until: None }.into())
    });
    let (_folder, path) = database();
    let reserved = reservation(minutes(30, 90), ReservedTime::Allocated);
    let reader = fill(&Location::from(&path), &[job], [capacity(8), reserved]);
    assert_eq!(parts(&reader.usage(minutes(0, 120), &mut going_on).unwrap().cluster)[0], 240 + 20);
    let found = reader.reservations(minutes(0, 40), at(500), &mut going_on).unwrap();
    assert_eq!(Vec::from_iter(found.iter().map(|(_, used)| used.of(&Tres::Cpu))), [60 * 60]);
}

#[test]
fn a_report_is_the_same_after_its_hours_are_summed_and_its_records_purged() {
    on_both(|location| {
        let week = 7 * 24 * 60;
        let jobs = [ran(1, 2, 45, minutes(50, 200)), ran(2, 3, 100, minutes(170, week + 400))];
        let reserved = reservation(minutes(300, 330), ReservedTime::Allocated);
        let reader = fill(&location, &jobs, [capacity(8), outage(minutes(30, 90), true), reserved]);
        let periods = [minutes(0, week + 600), minutes(60, 180), minutes(week + 120, week + 300)];
        let report = || periods.map(|period| reader.usage(period, &mut going_on).unwrap());
        let (before, mut pulse) = (report(), going_on);
        let mut archivist = Archivist::open(location.clone(), None, &mut pulse).unwrap();
        for records in [Records::Events, Records::Reservations, Records::Jobs] {
            assert_eq!(archivist.purge(records, at(week + 190), None).unwrap()[0].count, 1);
        }
        assert_eq!(report(), before);
        archivist.purge(Records::Usage, at(180), None).unwrap();
        assert_eq!(report()[1..], [UsageSums::default(), before[2].clone()]);
    });
}

#[test]
fn job_sizes_count_only_the_time_within_the_period() {
    on_both(|location| {
        let jobs =
            [ran(1, 2, 0, minutes(50, 70)), ran(2, 2, 0, minutes(60, 65)), ran(3, 4, 0, minutes(0, 60))];
        let reader = fill(&location, &jobs, []);
        let sizes = reader.job_sizes(minutes(60, 120), &Tres::Cpu, |_| true, &mut going_on).unwrap();
        let class = SizeClass { account: "root".into(), wckey: None, cpus: 2 };
        assert_eq!(sizes, [(class, SizeSums { jobs: 2, used: 30 * 60 })].into());
    });
}

#[test]
fn a_report_stops_once_nobody_waits_for_it() {
    let (_folder, path) = database();
    let reader = fill(&Location::from(&path), &[ran(1, 2, 0, minutes(0, 9))], []);
    let outcome = reader.usage(minutes(0, 60), &mut || ControlFlow::Break(()));
    assert!(matches!(outcome, Err(StoreError::Abandoned)));
}
