use drover_model::{RequestKey, TimeLimit, Timestamp};
use jiff::tz::TimeZone;

use super::*;
use crate::submit::Caller;

fn table(text: &str) -> Result<Table, String> {
    let caller = Caller {
        environment: Vec::new(),
        work_dir: "/home/ann".into(),
        host: "login".into(),
        session: 1,
        umask: 0o22,
        nice: 0,
        limits: Vec::new(),
        now: Timestamp(0),
        zone: || TimeZone::UTC,
        read: |_, _| Err(std::io::ErrorKind::NotFound.into()),
    };
    read(text, RequestKey([0; 16]), &caller).map_err(|failure| failure.stderr)
}

const SAMPLE: &str = "# note\nDIR=/data\nQ = \"a b\"\n#SCRON -J one -t 5\n\n#SCRON --comment='a b' -D work\n\
    30 2 14 7 * echo $DIR/x $Q $DIRX ${DIR} % $\n@DAILY\t/bin/true a=b\n";

#[test]
fn options_and_variables_reach_the_entries_after_them() {
    let Table { entries, .. } = table(SAMPLE).unwrap();
    let [one, two] = [0, 1].map(|at| &entries[at].submission.request);
    assert_eq!(
        (&*one.name, one.time_limit, &*one.work_dir),
        ("one", Some(TimeLimit::Minutes(5)), "/home/ann/work")
    );
    assert_eq!((&*two.name, two.time_limit, &*two.work_dir), ("/bin/true", None, "/home/ann"));
    assert_eq!(entries[0].script.lines().last(), Some("echo /data/x a b $DIRX ${DIR} % $"));
    let places = [one, two].map(|request| request.cron.as_ref().map(|it| (it.lines.clone(), &*it.fields)));
    assert_eq!(places, [Some((4..=7, "30 2 14 7 *")), Some((8..=8, "0 0 * * *"))]);
    assert!(entries[0].invocation.login_environment);
}

#[test]
fn a_file_from_windows_gives_the_same_table() {
    let (clean, marked) = (table(SAMPLE), table(&format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n"))));
    assert_eq!(format!("{clean:?}"), format!("{marked:?}"));
}

#[test]
fn fields_take_lists_ranges_steps_and_names() {
    let (schedule, ..) = schedule::split("1-3,30 8-13/2 */15 Jan-mar 5-7 x").unwrap();
    let bits = |numbers: &[u32]| numbers.iter().map(|number| 1u64 << number).sum::<u64>();
    assert_eq!([schedule.minutes, schedule.hours], [bits(&[1, 2, 3, 30]), bits(&[8, 10, 12])]);
    assert_eq!([schedule.days, schedule.weekdays], [Some(bits(&[1, 16, 31])), Some(bits(&[0, 5, 6]))]);
    assert_eq!(schedule.months, bits(&[1, 2, 3]));
}

#[test]
fn a_bad_line_is_named_with_its_fault() {
    for (line, fault) in [
        ("61 * * * * x", "`61` is no minute"),
        ("* 5-1 * * * x", "`5-1` is no hour"),
        ("* * */0 * * x", "is no day of the month"),
        ("5/10 * * * * x", "is no minute"),
        ("0 0 31 2 * x", "none of those months"),
        ("* * * * *", "five fields"),
        ("@reboot x", "is none of @yearly"),
        ("#SCRON --bad", "unrecognized option '--bad'"),
        ("#SCRON -a 1-3", "Invalid option found in #SCRON line: --array"),
        ("#SCRON -n1 : -n1", "heterogeneous"),
        ("#SCRON -J 'a", "quote"),
        ("#SCRON -t soon", "--time"),
    ] {
        let said = table(&format!("@daily true\n{line}\n")).unwrap_err();
        assert!(said.starts_with("scrontab: error: line 2: ") && said.contains(fault), "{said}");
    }
}

#[test]
fn a_table_is_bounded_before_and_after_expansion() {
    assert!(table(&"@daily x\n".repeat(1001)).unwrap_err().contains("line 1001: a crontab may have at most"));
    let bomb = format!("A={}\n@daily {}\n", "x".repeat(100_000), "$A".repeat(50_000));
    assert!(table(&bomb).unwrap_err().contains("line 2: the commands expand past"));
}
