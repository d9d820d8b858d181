//! Changes to the tree of accounts under jobs, and what coordinators may do to those jobs.

use std::collections::BTreeSet;
use std::sync::Arc;

use drover_model::accounting::{
    Actor, AdminLevel, AssociationKey, Change, Declaration, Declared, Entry, Objection, Order, Report,
};
use drover_slurm::sacctmgr::{self, Mode, Plan};

use super::rig::*;
use crate::{Answer, Caller, Command, Recollection};

fn change(line: &str) -> Change {
    let words = Vec::from_iter(line.split_whitespace().map(String::from));
    let Ok(Plan::Edit(edit)) = sacctmgr::plan(&words, &Mode::default(), &|_| true) else { panic!("{line}") };
    edit.change
}

fn order(rig: &mut Rig, key: RequestKey, line: &str) -> Result<Report, Refusal> {
    let actor = Actor { name: None, level: AdminLevel::Administrator };
    let order = Box::new(Order { key, change: change(line), is_trial: false });
    let Answer::Accounts(report) = rig.command(ROOT, Command::ChangeAccounts(actor, order))? else {
        panic!("{line}")
    };
    Ok(report)
}

/// Runs each of the commands that `;` separates.
fn manage(rig: &mut Rig, lines: &str) -> Result<(), Refusal> {
    lines.split(';').try_for_each(|line| {
        let key = rig.key();
        order(rig, key, line).map(|report| assert!(report.is_change, "{line}"))
    })
}

/// Ann is in optics, beneath physics, and Bob in arts.
fn university() -> Rig {
    let mut rig = Rig::new(site("AccountingStorageEnforce=limits"));
    let lines = "add account physics,arts; add account optics parent=physics; add qos gold; \
                 add user user1000 account=optics qos+=gold; add user user1001 account=arts";
    manage(&mut rig, lines).unwrap();
    rig
}

fn usage(rig: &Rig, account: &str, user: Option<&str>) -> u64 {
    let key = AssociationKey { account: account.into(), user: user.map(Into::into), partition: None };
    rig.engine.snapshot().consumption.get(&Consumer::Association(key)).map_or(0, |it| it.raw.0.round() as u64)
}

fn as_bob(rig: &mut Rig, job: u32, action: JobAction) -> Vec<Refusal> {
    let filter = Box::new(JobFilter::only(JobRef::Id(JobId(job))));
    let command =
        Command::Coordinate { user: "user1001".into(), filter, action, recalled: Recollection::new() };
    let Ok(Answer::Failures(failures)) = rig.command(BOB, command) else { panic!("no failures") };
    failures.into_iter().map(|failure| failure.refusal).collect()
}

#[test]
fn the_tree_outlives_a_restart_and_a_request_that_comes_again_is_made_once() {
    let mut rig = university();
    let key = rig.key();
    let first = order(&mut rig, key, "delete user user1001").unwrap();
    manage(&mut rig, "add user user1001 account=physics").unwrap();
    let tree = rig.engine.snapshot().accounts().clone();
    rig.restart();
    assert_eq!(order(&mut rig, key, "delete user user1001"), Ok(first));
    assert_eq!(*rig.engine.snapshot().accounts(), tree);
    rig.sleep(3600);
    assert!(!rig.store.items.values().any(|item| matches!(item, Some(Item::Receipt(_)))));
}

#[test]
fn a_limit_that_is_raised_starts_the_job_that_waited_for_it() {
    let mut rig = university();
    manage(&mut rig, "modify account physics set GrpJobs=1").unwrap();
    rig.sbatch("-n1; -n1");
    assert_eq!(rig.states(), "R PD");
    manage(&mut rig, "modify account optics set parent=arts").unwrap();
    assert_eq!(rig.states(), "R R");
}

/// ACC-5
#[test]
fn an_association_goes_only_once_its_jobs_have_ended_and_their_records_stay_whole() {
    let mut rig = university();
    rig.sbatch("-q gold; -H");
    for line in ["delete user user1000", "delete account physics", "modify user user1000 set newname=ann"] {
        let Err(Refusal::Accounts(objection)) = manage(&mut rig, line) else { panic!("{line}") };
        assert!(matches!(*objection, Objection::JobsActive(jobs) if jobs.len() == 2), "{line}");
    }
    rig.act("1 2", JobAction::Cancel);
    manage(&mut rig, "delete account physics,arts; delete qos gold").unwrap();
    rig.restart();
    let who = rig.job("1").claimant();
    assert_eq!((who.account.as_str(), who.qos.as_str()), ("optics", "gold"));
    let records: sacctmgr::Records =
        rig.engine.snapshot().account_records(&BTreeSet::new()).into_iter().collect();
    assert_eq!(
        Vec::from_iter(records.deleted.accounts.keys().map(AccountName::as_str)),
        ["optics", "physics"]
    );
}

#[test]
fn usage_follows_a_new_name_and_can_be_reset() {
    let mut rig = university();
    rig.sbatch("-n2");
    rig.sleep(50);
    rig.exit("1", 0);
    manage(&mut rig, "modify user user1000 set newname=ann").unwrap();
    assert_eq!([usage(&rig, "optics", Some("ann")), usage(&rig, "physics", None)], [100, 100]);
    manage(&mut rig, "modify user ann account=optics set RawUsage=0").unwrap();
    assert_eq!([usage(&rig, "optics", Some("ann")), usage(&rig, "physics", None)], [0, 0]);
}

/// SEC-1
#[test]
fn a_coordinator_steers_the_accounts_jobs_and_gains_no_right_of_their_owners() {
    let mut rig = university();
    rig.sbatch("-n1; -H");
    assert_eq!(as_bob(&mut rig, 1, JobAction::Cancel), [Refusal::AccessDenied]);
    manage(&mut rig, "add coordinator account=physics names=user1001").unwrap();
    for (job, change) in [
        (1, JobChange::TimeLimit(TimeLimit::Minutes(999))),
        (2, JobChange::Output(Some("/home/ann/.profile".into()))),
        (2, JobChange::Account(Some("root".into()))),
        (2, JobChange::Nice(-5)),
    ] {
        assert_eq!(as_bob(&mut rig, job, JobAction::Update(vec![change.clone()])).len(), 1, "{change:?}");
    }
    let shorter = JobAction::Update(vec![JobChange::TimeLimit(TimeLimit::Minutes(5))]);
    for (job, action) in
        [(1, shorter), (1, JobAction::Suspend), (1, JobAction::Cancel), (2, JobAction::Release)]
    {
        assert_eq!(as_bob(&mut rig, job, action), []);
    }
    assert_eq!(rig.states(), "CA R");
}

#[test]
fn a_file_that_drops_an_account_with_jobs_changes_nothing() {
    let account = Declared::Account("lab".into(), Default::default());
    let (user, settings) = ("user1000".into(), Default::default());
    let member =
        Declared::Member { user, account: "lab".into(), partition: None, settings, wckeys: Vec::new() };
    let entries = [account, member].map(|record| Entry { line: 0, record }).into();
    let mut rig = Rig::new(ClusterConfig { accounting: Arc::new(Declaration { entries }), ..site("") });
    rig.sbatch("-n1");
    assert_eq!(rig.job("1").claimant().account.as_str(), "lab");
    assert!(matches!(rig.configure(site("")), Err(Refusal::Accounts(_))));
    assert_eq!(rig.engine.snapshot().config().accounting.entries.len(), 2);
    rig.exit("1", 0);
    rig.configure(site("")).unwrap();
    assert_eq!(rig.engine.snapshot().accounts().associations.len(), 2);
}

#[test]
fn an_ended_job_is_amended_by_its_owner_even_after_it_has_left_memory() {
    let mut rig = university();
    rig.sbatch("-n1");
    let amend = |rig: &mut Rig, caller: Caller, amendment| {
        let stored = rig.store.latest().cloned().collect();
        rig.command(caller, Command::Amend(stored, vec![amendment])).is_ok()
    };
    let comment = |text: &str| Amendment::Comment(text.into());
    assert!(!amend(&mut rig, ANN, comment("early")));
    rig.exit("1", 0);
    assert!(
        !amend(&mut rig, BOB, comment("not mine")) && !amend(&mut rig, ANN, Amendment::Wckey("other".into()))
    );
    assert!(amend(&mut rig, ANN, comment("bad data")));
    rig.sleep(7200);
    assert!(amend(&mut rig, ANN, Amendment::DerivedExit(Exit::Code(3))));
    let job = rig.store.latest().next().unwrap();
    assert_eq!(
        (job.request.comment.as_deref(), job.run().unwrap().derived_exit),
        (Some("bad data"), Exit::Code(3))
    );
}
