use std::sync::Arc;

use drover_model::accounting::{Association, AssociationKey};
use drover_model::*;

use super::*;
use crate::fixtures::{self, NOW};
use crate::table::Layout;

fn ago(hours: u64) -> Timestamp {
    NOW - Duration::from_secs(hours * 3600)
}

fn annals() -> Vec<Annal> {
    let tres = TresCounts([(Tres::Cpu, 4), (Tres::Memory, 8000), (Tres::Node, 1), (Tres::Billing, 4)].into());
    let outage = |node: &str, since, until, state, reason: &str| {
        let (period, by) = (Period { since, until }, (!reason.is_empty()).then_some(Uid(0)));
        Annal::Outage(Outage {
            period,
            node: node.into(),
            state,
            reason: reason.into(),
            by,
            tres: tres.clone(),
        })
    };
    let drained = OutageState { is_drained: true, ..OutageState::default() };
    let off = OutageState { is_powered_down: true, is_cloud: true, ..OutageState::default() };
    let key = AssociationKey { account: "o'chem".into(), user: Some("ann".into()), partition: None };
    let before = Association { priority: Some(3), ..Association::new(5, key, Some("o'chem".into())) };
    let mut after = Association { priority: None, ..before.clone() };
    after.each.running_jobs = Some(5);
    let (before, after) = (Arc::new(before), Arc::new(after));
    let transaction = |id, edit| Annal::Transaction(Transaction { id, at: ago(100), actor: Uid(0), edit });
    let period = Period { since: ago(99), until: Timestamp::MAX };
    vec![
        outage("n2", ago(1), Timestamp::MAX, drained, "bad disk"),
        outage("n1", ago(3), ago(2), off, ""),
        outage("n1", ago(90), ago(80), drained, "old"),
        Annal::Capacity(Capacity { period, nodes: "n[1-2]".into(), tres: tres.clone() }),
        transaction(2, Edit::Association(Revision::Modified { before: before.clone(), after })),
        transaction(1, Edit::Association(Revision::Added(before))),
        transaction(3, Edit::Coordinator { user: "bob".into(), account: "bio".into(), is_added: true }),
    ]
}

fn show(chapter: Chapter, line: &str, usage: &[UsageLine]) -> Result<String, Failure> {
    let uid = &|name: &str| (name == "root").then_some(Uid(0));
    let surroundings = Surroundings { clock: fixtures::clock(), uid, user_name: &|_| "root".into() };
    let style = Style { layout: Layout::Separated, header: false, ..Style::default() };
    let history = Asked { chapter, words: crate::scontrol::words(line), style }.parse(&surroundings)?;
    let answers = |annal: &Annal| {
        history.annal_queries().iter().any(|AnnalQuery { kind, period }| {
            annal.kind() == *kind
                && annal.period().until >= period.since
                && annal.period().since <= period.until
        })
    };
    Ok(history.render("test", annals().into_iter().filter(answers).collect(), usage, &surroundings))
}

#[test]
fn events_are_listed_since_yesterday_in_the_order_of_their_starts() {
    assert_eq!(
        show(Chapter::Events, "", &[]).unwrap(),
        "test||2025-06-07T09:00:00|Unknown||Cluster Registered TRES|\n\
         test|n1|2025-06-11T09:00:00|2025-06-11T10:00:00|IDLE~|Powered down|\n\
         test|n2|2025-06-11T11:00:00|Unknown|DRAIN|bad disk|root(0)\n"
    );
    for (line, expected) in [
        (
            "node all_time format=nodename,duration,stateraw",
            "n1|10:00:00|514\nn1|01:00:00|4226\nn2|01:00:00|514\n",
        ),
        ("states=drain format=reason,tres", "bad disk|billing=4,cpu=4,mem=8000M\n"),
        ("states=drain start=2020-01-01 end=now-2hours format=reason", "old\n"),
        ("where reason=DISK user=root format=event,account", "Node|\n"),
        ("condflags=open format=eventraw,clusternodes", "1|n[1-2]\n2|\n"),
        ("mincpus=5", ""),
        ("clusters=other", ""),
    ] {
        assert_eq!(show(Chapter::Events, line, &[]).unwrap(), expected, "{line}");
    }
}

#[test]
fn a_transaction_says_what_it_set_and_what_it_cleared() {
    assert_eq!(
        show(Chapter::Transactions, "format=id,action,actor,where,info", &[]).unwrap(),
        "1|Add Associations|root|id_assoc=5|acct='o'chem', user='ann', shares=1, priority=3\n\
         2|Modify Associations|root|(id_assoc=5)|priority=NULL, max_jobs=5\n\
         3|Add Account Coord|root|bob|bio\n"
    );
    for (line, expected) in [
        ("users=ann", "1\n2\n"),
        ("accounts=BIO", "3\n"),
        ("action='modify associations'", "2\n"),
        ("start=now-1days", ""),
    ] {
        assert_eq!(
            show(Chapter::Transactions, &format!("{line} format=id"), &[]).unwrap(),
            expected,
            "{line}"
        );
    }
}

#[test]
fn a_reservations_unused_time_is_what_has_passed_less_its_jobs_share() {
    let cpus = |count| TresCounts([(Tres::Cpu, count)].into());
    let record = ReservationRecord {
        id: 1,
        name: "r1".into(),
        period: Period { since: ago(1), until: NOW + Duration::from_secs(3600) },
        nodes: vec!["n1".into()],
        tres: cpus(4),
        flags: Vec::new(),
        associations: Vec::new(),
        holders: Vec::new(),
        counts_as: ReservedTime::Allocated,
    };
    let usage = [UsageLine::Reservation(Box::new(record), cpus(2400))];
    assert_eq!(
        show(Chapter::Reservations, "nodes=n[1-2]", &usage).unwrap(),
        "test|r1|cpu=4|2025-06-11T11:00:00|2025-06-11T13:00:00|3000.000000\n"
    );
    assert_eq!(show(Chapter::Reservations, "names=r2", &usage).unwrap(), "");
}

#[test]
fn a_dump_says_what_to_purge_and_what_to_archive_first() {
    let order = archive::parse(&crate::scontrol::words(
        "dump Directory=/ jobs steps PurgeJobAfter=2 purgestep=12hours",
    ));
    let purge_after = [(Records::Jobs, Age::Months(2)), (Records::Steps, Age::Hours(12))].into();
    let asked =
        Retention { purge_after, archived: [Records::Jobs, Records::Steps].into(), folder: Some("/".into()) };
    assert_eq!(order, Ok(ArchiveOrder::Dump(asked)));
}

#[test]
fn a_mistake_is_named() {
    for (chapter, line, expected) in [
        (Chapter::Events, "n1", " Unknown event type: 'n1'"),
        (Chapter::Events, "foo=1", " Unknown condition: foo=1"),
        (Chapter::Events, "format=foo", "Unknown field 'foo'"),
        (Chapter::Events, "states=x", "Invalid state: x"),
        (Chapter::Events, "user=zzz", "sacctmgr: error: Invalid user id: zzz"),
        (Chapter::Reservations, "r1", " Unknown condition: r1"),
        (Chapter::Transactions, "action=Add", "sacctmgr: error: You gave a bad action 'Add'."),
    ] {
        assert!(show(chapter, line, &[]).unwrap_err().stderr.starts_with(expected), "{line}");
    }
    for (line, expected) in [
        ("foo", "No valid entity in archive command"),
        ("dump purgejobafter=x", "sacctmgr: error: Invalid purge string 'x'"),
        ("dump directory=/dev/null", " dump: archive dir /dev/null isn't a directory"),
        ("dump script=/bin/true", "sacctmgr: error: Script is not supported"),
        ("load insert=x", "sacctmgr: error: Insert is not supported"),
        ("load", "sacctmgr: error: No archive file given"),
    ] {
        assert!(
            archive::parse(&crate::scontrol::words(line)).unwrap_err().stderr.starts_with(expected),
            "{line}"
        );
    }
}
