use std::path::Path;

use super::usage::{at, capacity, fill, going_on, minutes, outage, ran, reservation};
use super::*;
use crate::{Archivist, Shelf};

const PARTS: [Records; 5] =
    [Records::Events, Records::Reservations, Records::Transactions, Records::Jobs, Records::Usage];

fn shelf(folder: &TempDir) -> Shelf {
    Shelf { folder: folder.path().into(), cluster: "test".into() }
}

fn purge(location: &Location, records: Records, shelf: Option<&Shelf>) -> Vec<Purged> {
    Archivist::open(location.clone(), None, &mut going_on).unwrap().purge(records, at(120), shelf).unwrap()
}

fn load(location: &Location, file: impl AsRef<Path>, cluster: &str, next_job: u32) -> Result<(), String> {
    let mut pulse = going_on;
    let mut archivist = Archivist::open(location.clone(), None, &mut pulse).unwrap();
    archivist.load(file.as_ref(), cluster, JobId(next_job)).map_err(|error| error.to_string())
}

fn everything(reader: &Reader) -> (Vec<HistoryRecord>, Vec<Annal>, Option<Recalled>) {
    let mut annals = Vec::new();
    for kind in [AnnalKind::Capacity, AnnalKind::Outage, AnnalKind::Reservation, AnnalKind::Transaction] {
        let query = AnnalQuery { kind, period: Period::up_to(Timestamp::MAX) };
        let keep = |annal| {
            annals.push(annal);
            going_on()
        };
        reader.annals(query, keep).unwrap();
    }
    let query = HistoryQuery { all_attempts: true, with_steps: true, ..HistoryQuery::default() };
    (history(reader, &query), annals, reader.recall(JobId(2)).unwrap())
}

/// ACC-7, SEC-2
#[test]
fn archived_records_load_back_equal() {
    on_both(|location| {
        let request =
            Arc::new(JobRequest { name: "o'brien\"; DELETE FROM jobs".into(), ..JobRequest::default() });
        let named = Job { request, ..ran(1, 2, 0, minutes(5, 50)) };
        let task = in_array(ran(2, 1, 0, minutes(5, 60)), 2, ArrayTasks::One(0));
        let edit = Edit::Wckey { user: "o'neil".into(), wckey: "a'b".into(), is_added: true };
        let annals = [
            capacity(8),
            outage(minutes(1, 2), false),
            reservation(minutes(70, 80), ReservedTime::Allocated),
            Annal::Transaction(Transaction { id: 1, at: at(3), actor: Uid(0), edit }),
        ];
        let reader = fill(&location, &[named.clone(), task], annals);
        let mut more = changes(&[], &[step(&named, StepNumber::Batch, true)]);
        more.arrays.insert(JobId(2), Arc::new(ArrayResults { worst: Exit::Code(4), ..Default::default() }));
        Store::open(location.clone()).unwrap().commit(&more).unwrap();
        let usage = || reader.usage(minutes(0, 120), &mut going_on).unwrap();
        let (before, used, folder) = (everything(&reader), usage(), tempfile::tempdir().unwrap());

        let purged = PARTS.map(|records| purge(&location, records, Some(&shelf(&folder))).remove(0));
        assert_eq!((everything(&reader), usage()), ((vec![], vec![capacity(8)], None), UsageSums::default()));
        for file in purged.map(|purged| purged.file.unwrap()) {
            load(&location, &file, "test", 3).unwrap();
            assert!(load(&location, &file, "test", 3).unwrap_err().contains("in the history already"));
        }
        assert_eq!((everything(&reader), usage()), (before, used));

        let again = purge(&location, Records::Jobs, Some(&shelf(&folder))).remove(0).file.unwrap();
        assert!(
            again.ends_with("/test_job_table_archive_1970-01-01T00:50:00_1970-01-01T01:00:00.2"),
            "{again}"
        );
    });
}

#[test]
fn a_purge_keeps_the_queue_and_gives_no_id_out_again() {
    on_both(|location| {
        let (waiting, recent) = (job(1), ran(2, 1, 0, minutes(5, 120)));
        let old = Vec::from_iter((3..=450).map(|id| ran(id, 1, 0, minutes(5, 6))));
        let reader = fill(&location, &[&[waiting.clone(), recent.clone()], &old[..]].concat(), []);
        let steps = [&waiting, &recent].map(|job| step(job, StepNumber::Batch, true));
        let mut store = Store::open(location.clone()).unwrap();
        store.commit(&changes(&[], &steps)).unwrap();

        assert_eq!(purge(&location, Records::Steps, None)[0].count, 1);
        assert_eq!(
            purge(&location, Records::Jobs, None),
            [Purged { records: Records::Jobs, count: 448, file: None }]
        );
        let left = Vec::from_iter(everything(&reader).0.iter().map(|it| (it.job.id.0, it.steps.len())));
        assert_eq!(left, [(1, 1), (2, 0)]);
        assert_eq!(store.load(Timestamp(0)).unwrap().last_job, JobId(450));
    });
}

#[test]
fn nothing_is_purged_if_its_archive_cannot_be_written() {
    let (folder, path) = database();
    let reader = fill(&Location::from(&path), &[ran(1, 1, 0, minutes(5, 6))], []);
    let (shelf, mut pulse) =
        (Shelf { folder: folder.path().join("absent"), cluster: "test".into() }, going_on);
    let mut archivist = Archivist::open(Location::from(&path), None, &mut pulse).unwrap();
    let error = archivist.purge(Records::Jobs, at(120), Some(&shelf)).unwrap_err().to_string();
    assert!(error.starts_with("cannot write an archive in"), "{error}");
    assert_eq!(everything(&reader).0.len(), 1);
}

#[test]
fn an_archive_that_is_damaged_or_of_other_jobs_changes_nothing() {
    let (folder, path) = database();
    let location = Location::from(&path);
    let reader = fill(&location, &[ran(1, 1, 0, minutes(5, 6)), ran(2, 1, 0, minutes(5, 7))], []);
    let file = purge(&location, Records::Jobs, Some(&shelf(&folder))).remove(0).file.unwrap();
    let refused = |file: &Path, cluster, next_job, words| {
        let error = load(&location, file, cluster, next_job).unwrap_err();
        assert!(error.contains(words), "{error}");
        assert!(everything(&reader).0.iter().all(|record| !record.job.has_ended()));
    };
    let (whole, copy) = (std::fs::read(&file).unwrap(), folder.path().join("copy"));
    let mut flipped = whole.clone();
    flipped[whole.windows(4).rposition(|it| it == b"job2").unwrap()] = b'm';
    for (bytes, words) in [
        (whole[..whole.len() - 1].to_vec(), "damaged"),
        (whole[..whole.len() - 50].to_vec(), "damaged"),
        ([&whole[..], b"\n"].concat(), "damaged"),
        (flipped, "damaged"),
        (b"ClusterName=test".to_vec(), "no archive"),
    ] {
        std::fs::write(&copy, bytes).unwrap();
        refused(&copy, "test", 3, words);
    }
    refused(folder.path(), "test", 3, "not a regular file");
    refused(file.as_ref(), "other", 3, "of cluster test");
    refused(file.as_ref(), "test", 2, "FirstJobId");
    fill(&location, &[job(2)], []);
    refused(file.as_ref(), "test", 3, "one in the queue");
}
