//! Reservations: whom they admit, whom they keep out, and how they begin, change and end.

use std::collections::BTreeMap;

use drover_slurm::display::reserved_nodes;

use super::rig::*;
use crate::Command;

const MINUTE: u64 = 60;

/// One named `r`, for Ann, who submits the rig's jobs, from now for an hour. Later keys override those.
fn reserved(config: ClusterConfig, keys: &str) -> Rig {
    let mut rig = Rig::new(config);
    rig.scontrol(&create("r", keys));
    rig
}

fn create(name: &str, keys: &str) -> String {
    format!("create ReservationName={name} StartTime=now Duration=60 Users=user1000 {keys}")
}

impl Rig {
    fn reservation(&self, name: &str) -> Option<Reservation> {
        self.engine.snapshot().reservations(self.now).into_iter().find(|it| it.name.as_str() == name)
    }

    fn reserved_nodes(&self, name: &str) -> String {
        reserved_nodes(&self.reservation(name).expect(name))
    }

    fn share(&self, job: &str) -> Share {
        self.job(job).run().expect(job).shares[0].clone()
    }
}

#[test]
fn its_jobs_keep_to_its_nodes_and_others_keep_off_them() {
    let mut rig = reserved(site(""), "Nodes=n2");
    assert_eq!(rig.sinfo("n[1-3]"), "idle resv idle");
    rig.sbatch("-w n2; -N3; --reservation=r -n4; --reservation=r; -N2 -t5");
    assert_eq!(
        (rig.states(), rig.layout("3"), rig.layout("5")),
        ("PD PD R PD R".into(), "n2:4".into(), "n1:1 n3:1".into())
    );
    assert_eq!(rig.reason_shown("1"), "ReqNodeNotAvail, May be reserved for other job");
    assert_eq!((rig.wait("4"), rig.starts_in("1")), (Wait::Resources, 60));
    let Err(Refusal::Misfit(misfit)) = rig.try_sbatch("--reservation=r -N2") else {
        panic!("it was accepted")
    };
    assert_eq!(misfit.shortfall, Shortfall::Reservation("r".into()));
}

#[test]
fn only_a_job_that_ends_in_time_starts_ahead_of_maintenance() {
    for scheduler in ["", "SchedulerType=sched/builtin"] {
        let mut rig = reserved(site(scheduler), "StartTime=now+30minutes Nodes=ALL Flags=MAINT");
        rig.sbatch("-t31; -t30; -t120 --time-min=10");
        assert_eq!((rig.states(), rig.job("3").time_limit()), ("PD R R".into(), TimeLimit::Minutes(30)));
        assert_eq!(rig.reason_shown("1"), "ReqNodeNotAvail, Reserved for maintenance");
        rig.sleep(40 * MINUTE);
        assert_eq!((rig.job("1").state(), rig.sinfo("n1")), (JobState::Pending, "maint".into()));
        rig.sleep(50 * MINUTE);
        assert_eq!((rig.job("1").state(), rig.reservation("r")), (JobState::Running, None));
    }
}

#[test]
fn its_end_stops_its_jobs_and_holds_those_that_wait() {
    for (conf, flags, expected) in [
        ("", "", "Timeout ReservationHold"),
        ("ResvOverRun=5", "", "R ReservationHold"),
        ("", "Flags=NO_HOLD_JOBS_AFTER", "Timeout R"),
        ("", "Flags=FLEX", "R R"),
    ] {
        let mut rig = reserved(site(conf), &format!("StartTime=now+1minutes Duration=10 Nodes=n1 {flags}"));
        rig.sbatch("--reservation=r -n4; --reservation=r -n4");
        assert_eq!(rig.reason_shown("2") == "Reservation", !flags.contains("FLEX"));
        rig.sleep(5 * MINUTE);
        rig.restart();
        rig.sleep(7 * MINUTE);
        assert_eq!(rig.states(), expected, "{conf} {flags}");
        if expected.ends_with("Hold") {
            assert_eq!(rig.reason_shown("2"), "Reservation r was deleted");
            assert_eq!(rig.try_act(ANN, "2", JobAction::Release), []);
            assert_eq!(rig.job("2").state(), JobState::Running);
        }
    }
}

/// RSV-1
#[test]
fn an_update_under_running_jobs_succeeds_unless_it_locks_them_out() {
    let mut rig = reserved(site(""), "Duration=10 Nodes=n1");
    rig.sbatch("--reservation=r");
    rig.sleep(MINUTE);
    rig.scontrol("update ReservationName=r Duration+=10 Nodes+=n2 Users+=user1001");
    rig.refuses("update ReservationName=r Users-=user1000 Duration=1", "Requested reservation is in use");
    rig.refuses("delete ReservationName=r", "job 1 needs it");
    rig.refuses("update ReservationName=r StartTime=now+5minutes", "Reservation already started");
    rig.sleep(15 * MINUTE);
    assert_eq!((rig.states(), rig.reserved_nodes("r")), ("R".into(), "n[1-2]".into()));
    rig.sleep(5 * MINUTE);
    assert_eq!(rig.outcome("1"), Outcome::Timeout);
}

/// RSV-2
#[test]
fn cores_and_gpus_are_kept_apart_from_the_rest_of_their_node() {
    let mut rig = reserved(site(""), "PartitionName=gpu NodeCnt=1 TRES=cpu=2,gres/gpu=1");
    rig.sbatch("-p gpu -t60 -G2; -p gpu -t60 -G1 -c6; -p gpu -t60; -t60 --reservation=r -G1 -c2; --reservation=r -c3");
    assert_eq!(rig.states(), "PD R PD R PD");
    let holding = |share: Share| format!("{} {}", share.cpus, share.gres[0].devices);
    assert_eq!([holding(rig.share("2")), holding(rig.share("4"))], ["2-7 1", "0-1 0"]);
    assert_eq!(rig.wait("5"), Wait::Reservation(ReservationWait::TooSmall("r".into())));
}

/// RSV-3
#[test]
fn it_admits_those_on_its_lists_and_root() {
    for (keys, admits) in [
        ("", [true, false]),
        ("MaxStartDelay=5", [true, false]),
        ("Users=-user1000", [false, true]),
        ("Users= Groups=users", [true, true]),
        ("Users= Groups=wheel", [false, false]),
        ("Accounts=physics", [false, false]),
    ] {
        let mut rig = reserved(site(""), &format!("Nodes=n1 {keys}"));
        let answers = [ANN, BOB, ROOT].map(|caller| rig.sbatch_as(caller, "--reservation=r"));
        assert_eq!(answers.each_ref().map(Result::is_ok), [admits[0], admits[1], true], "{keys}");
        let denied = Refusal::from(ReservationFault::Denied("r".into()));
        assert!(answers.into_iter().filter_map(Result::err).all(|refusal| refusal == denied));
    }
}

#[test]
fn a_borrower_is_warned_and_requeued_when_the_owner_comes() {
    let mut rig = reserved(site(""), "Nodes=n1 MaxStartDelay=2");
    for flags in ["--signal=R:10@600", "--signal=RB:10@60"] {
        rig.sbatch_as(BOB, &format!("-w n1 -n4 {flags}")).unwrap();
    }
    rig.sbatch("--reservation=r");
    rig.sleep(59);
    assert_eq!((rig.states(), &rig.signals[..]), ("PD R PD".into(), &[(StepNumber::Batch, 10)][..]));
    rig.sleep(2);
    assert_eq!((rig.states(), rig.job("2").attempt), ("PD PD R".into(), Attempt(1)));
}

#[test]
fn its_licences_are_kept_for_its_jobs() {
    let mut rig = reserved(site(""), "Licenses=matlab:1 Flags=ANY_NODES");
    rig.sbatch("-L matlab; -L matlab");
    let kept = ReservationWait::KeepsLicenses(License { name: "matlab".into(), count: 1 }, vec!["r".into()]);
    assert_eq!(rig.wait("2"), Wait::Reservation(kept));
    rig.sbatch("--reservation=r -L matlab");
    assert_eq!(rig.states(), "R PD R");
    rig.refuses(&create("more", "Licenses=matlab:2 Flags=ANY_NODES"), "Invalid license specification");
}

#[test]
fn a_magnet_draws_in_the_jobs_that_it_would_not_cut_short() {
    let mut rig = reserved(site(""), "Nodes=n3 Flags=MAGNETIC");
    rig.sbatch("-t30 -n4; -t30 -n4; -t90");
    let within = ["1", "2", "3"].map(|job| rig.job(job).reservation().is_some());
    assert_eq!(
        (within, rig.layout("1"), rig.states()),
        ([true, false, false], "n3:4".into(), "R R R".into())
    );
}

#[test]
fn one_that_repeats_moves_on_and_tells_the_sites_programs() {
    let mut rig = reserved(site("ResvProlog=/p\nResvEpilog=/e"), "Duration=10 Nodes=n1 Flags=HOURLY");
    rig.sleep(11 * MINUTE);
    rig.sbatch("--reservation=r -t5; -w n1 -t55");
    assert_eq!(rig.states(), "PD PD");
    let topics = Vec::from_iter(rig.engine.snapshot().notices(Lane::Reservation).map(|it| it.topic.clone()));
    assert_eq!(topics, [Topic::ReservationBegan("r".into()), Topic::ReservationEnded("r".into())]);
    rig.scontrol("update ReservationName=r Skip");
    assert_eq!(rig.states(), "PD R");
    rig.exit("2", 0);
    // The controller is away for a whole occurrence, and returns within the next.
    rig.crash(170 * MINUTE);
    rig.sleep(MINUTE);
    assert_eq!(rig.job("1").state(), JobState::Running);
}

#[test]
fn counted_nodes_are_replaced_as_its_flags_say() {
    for (flags, after_drain, after_job) in
        [("", "n2", "n2"), ("Flags=STATIC_ALLOC", "n1", "n1"), ("Flags=REPLACE", "n2", "n3")]
    {
        let mut rig = reserved(site(""), &format!("NodeCnt=1 {flags}"));
        rig.scontrol("update NodeName=n1 State=DRAIN Reason=fan");
        assert_eq!(rig.reserved_nodes("r"), after_drain, "{flags}");
        rig.sbatch("--reservation=r");
        assert_eq!(rig.reserved_nodes("r"), after_job, "{flags}");
    }
}

#[test]
fn one_that_floats_always_keeps_long_jobs_off() {
    let mut rig = reserved(site(""), "StartTime=now+10minutes Nodes=n1 Flags=TIME_FLOAT");
    rig.sleep(300 * MINUTE);
    rig.sbatch("-w n1 -t11; -w n1 -t9");
    assert_eq!(rig.states(), "PD R");
    assert!(rig.try_sbatch("--reservation=r").is_err());
}

#[test]
fn one_that_is_left_idle_is_purged() {
    let mut rig = reserved(site(""), "Nodes=n1 Flags=PURGE_COMP=2");
    rig.sbatch("--reservation=r");
    rig.sleep(5 * MINUTE);
    rig.exit("1", 0);
    rig.sleep(MINUTE);
    assert!(rig.reservation("r").is_some());
    rig.sleep(MINUTE);
    assert_eq!(rig.reservation("r"), None);
}

#[test]
fn a_bad_order_names_its_cause_and_changes_nothing() {
    let mut rig = reserved(site(""), "Nodes=n1");
    rig.sbatch("-w n2");
    for (keys, words) in [
        ("Nodes=n1", "overlaps with another reservation"),
        ("Nodes=n2", "job 1 may still be running"),
        ("NodeCnt=2", "Requested nodes are busy"),
        ("Nodes=zz", "Invalid node name specified"),
        ("Nodes=n3 Users=zz", "there is no user zz"),
        ("Nodes=n3 StartTime=2001-01-01", "Invalid time specified"),
        ("Nodes=n3 Duration=soon", "Invalid duration"),
        ("Nodes=n3 Flags=DAILY,WEEKLY", "give only one of"),
        ("Nodes=n3 Flags=zz", "Error parsing flags"),
        ("Nodes=n3 ReservationName=r", "Duplicate reservation name"),
        ("Nodes=n3 CoreCnt=5", "too few cores"),
        ("", "must be specified"),
    ] {
        rig.refuses(&create("s", keys), words);
    }
    rig.scontrol(&create("s", "Nodes=n[1-2] Flags=OVERLAP,IGNORE_JOBS,USER_DELETE"));
    assert!(rig.try_scontrol(ANN, "delete ReservationName=r").is_err());
    assert!(rig.try_scontrol(BOB, "delete ReservationName=s").is_err());
    assert_eq!(rig.try_scontrol(ANN, "delete ReservationName=s"), Ok(()));
}

#[test]
fn a_partition_or_a_qos_can_require_one() {
    let mut rig = reserved(site("PartitionName=booked Nodes=n1 ReqResv=YES"), "Nodes=n1");
    assert_eq!(
        rig.try_sbatch("-p booked"),
        Err(ReservationFault::RequiredByPartition("booked".into()).into())
    );
    rig.sbatch("-p booked --reservation=r");
    assert_eq!(rig.states(), "R");

    let mut saved = rig.store.load(rig.now);
    let mut qos = accounting::Qos::clone(&accounting::Tree::default().qos[&QosName::from(DEFAULT_QOS)]);
    qos.flags.insert(accounting::QosFlag::RequiresReservation);
    saved.items.push(Item::Qos(qos.into()));
    rig.engine = crate::Engine::resume(saved, rig.now);
    let needed = Refusal::from(ReservationFault::RequiredByQos(DEFAULT_QOS.into()));
    assert_eq!((rig.try_sbatch(""), rig.try_sbatch("--reservation=r")), (Err(needed), Ok(2)));
}

#[test]
fn a_reserved_cloud_node_stays_off_until_one_of_its_jobs_needs_it() {
    let mut rig = reserved(cloud(2, &[small()]), "NodeCnt=1");
    assert_eq!(rig.powers(), "off off");
    rig.sbatch("-t10 -n4; -t10 -n4");
    assert_eq!((rig.powers(), rig.states()), ("off booting".into(), "CF PD".into()));
    rig.sbatch("-t10 --reservation=r");
    rig.sleep(BOOT_SECONDS + 1);
    assert_eq!((rig.powers(), rig.states()), ("up up".into(), "R PD R".into()));
}

#[test]
fn a_job_whose_node_boots_too_late_does_not_run_into_one() {
    let mut rig = reserved(cloud(1, &[small()]), "StartTime=now+10minutes Nodes=ALL Flags=MAINT");
    rig.sbatch("-t10");
    assert_eq!(rig.states(), "CF");
    rig.sleep(BOOT_SECONDS + 1);
    assert_eq!(rig.states(), "PD");
}

#[test]
fn jobs_that_await_one_leave_the_first_of_the_others_its_place() {
    let mut rig = reserved(site("SchedulerParameters=bf_max_job_test=1"), "StartTime=now+5hours Nodes=n3");
    rig.sbatch("--reservation=r; --reservation=r; -t10; -N3 -n12; -t20");
    assert_eq!(rig.states(), "PD PD R PD PD");
}

#[test]
fn a_declared_one_changes_only_with_its_declaration() {
    let mut rig = Rig::new(site(""));
    let start =
        WallTime::new(TimeZone::UTC.to_datetime(jiff::Timestamp::from_second(rig.now.seconds()).unwrap()))
            .unwrap();
    let declaring = |node: &str| {
        let change = ReservationChange {
            duration: Some((ListEdit::Replace, std::time::Duration::from_secs(3600))),
            users: Some(vec![(ListEdit::Replace, "user1000".into())]),
            nodes: Some(vec![(ListEdit::Replace, node.into())]),
            ..ReservationChange::default()
        };
        ClusterConfig {
            reservations: BTreeMap::from([("r".into(), DeclaredReservation { start, change })]),
            ..site("")
        }
    };
    rig.configure(declaring("n1")).unwrap();
    rig.scontrol("update ReservationName=r Nodes+=n2");
    let setup = rig
        .engine
        .snapshot()
        .setup()
        .with_config(ClusterConfig { inert: [("A".into(), "b".into())].into(), ..declaring("n1") });
    rig.command(ROOT, Command::ApplyFile(setup)).unwrap();
    assert!(matches!(
        rig.configure(declaring("zz")),
        Err(Refusal::Reservation(ReservationFault::Declared(..)))
    ));
    assert_eq!(rig.reserved_nodes("r"), "n[1-2]");
    rig.configure(declaring("n3")).unwrap();
    assert_eq!(rig.reserved_nodes("r"), "n3");
    rig.configure(site("")).unwrap();
    assert_eq!(rig.reservation("r"), None);
}

#[test]
fn its_history_is_split_where_it_changed_and_lacks_what_never_began() {
    let mut rig = reserved(site(""), "Nodes=n1 Flags=DAILY");
    rig.sleep(10 * MINUTE);
    rig.scontrol("update ReservationName=r Nodes+=n2");
    rig.sleep(60 * MINUTE);
    rig.scontrol("delete ReservationName=r");
    let records = rig.store.annals.values().flatten().filter_map(|annal| match annal {
        Annal::Reservation(it) => {
            Some((it.period.until.since(it.period.since).as_secs() / MINUTE, it.tres.of(&Tres::Cpu)))
        }
        _ => None,
    });
    assert_eq!(Vec::from_iter(records), [(10, 4), (50, 8)]);
}
