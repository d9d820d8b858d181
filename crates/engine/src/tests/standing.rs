//! A job's account, QOS and WCKey, and the partitions that admit it.

use std::sync::Arc;

use drover_model::accounting::{QosGrant, User};

use super::rig::*;
use crate::{Caller, Command};

const STRANGER: Caller = Caller { uid: Uid(1002), is_admin: false };

fn barrier(answer: Result<u32, Refusal>) -> Barrier {
    match answer {
        Err(Refusal::Policy(barrier)) => *barrier,
        other => panic!("{other:?}"),
    }
}

fn standing(rig: &Rig, job: &str) -> String {
    let who = rig.job(job).claimant();
    format!("{} {}", who.account, who.qos)
}

fn is_refused(rig: &mut Rig, job: &str, change: JobChange) -> bool {
    matches!(rig.try_act(ANN, job, JobAction::Update(vec![change]))[..], [Refusal::Policy(_)])
}

#[test]
fn a_job_takes_its_owners_defaults_and_needs_an_association() {
    let mut rig = Rig::with_accounts(site("AccountingStorageEnforce=qos"));
    rig.edit_association("physics", None, |it| it.default_qos = Some("gold".into()));
    rig.sbatch("-n1; -A OPTICS -q Silver");
    assert_eq!(["1", "2"].map(|job| standing(&rig, job)), ["optics gold", "optics silver"]);
    assert!(matches!(barrier(rig.try_sbatch("-A physics")), Barrier::NoAssociation { .. }));
    assert!(matches!(barrier(rig.try_sbatch("-q lead")), Barrier::QosNotGranted { .. }));
    assert!(matches!(barrier(rig.sbatch_as(STRANGER, "-n1")), Barrier::NoAssociation { account: None, .. }));
}

#[test]
fn a_job_waits_while_its_qos_is_withdrawn_unless_an_administrator_gave_it() {
    let mut rig = Rig::with_accounts(site("AccountingStorageEnforce=qos"));
    rig.sbatch("-H -q gold; -H");
    rig.edit_association("optics", Some(ANN), |it| it.qos = QosGrant::Exactly(["normal".into()].into()));
    for change in [JobChange::Qos(Some("gold".into())), JobChange::Qos(None), JobChange::Account(None)] {
        assert!(is_refused(&mut rig, "2", change));
    }
    rig.update("2", JobChange::Qos(Some("gold".into())));
    rig.act("1 2", JobAction::Release);
    assert_eq!((rig.states(), rig.reason_for("1")), ("PD R".into(), "InvalidQOS".into()));
}

#[test]
fn wckeys_are_filled_in_and_enforced_on_all_but_root() {
    let mut rig = Rig::with_accounts(site("AccountingStorageEnforce=wckeys"));
    assert!(matches!(barrier(rig.try_sbatch("-H")), Barrier::WckeyNotGranted { wckey: None, .. }));
    let mut ann = User::clone(&rig.tree().users[&UserName::from(owner(ANN).user)]);
    ann.wckeys.insert("alpha".into(), 1);
    ann.default_wckey = Some("alpha".into());
    rig.put(Item::User(Arc::new(ann)));
    rig.sbatch("-H; -H --wckey=Alpha");
    assert_eq!(["1", "2"].map(|job| rig.job(job).request.wckey.clone().unwrap()), ["*alpha", "alpha"]);
    assert!(is_refused(&mut rig, "1", JobChange::Wckey(Some("beta".into()))));
    assert!(is_refused(&mut rig, "1", JobChange::Wckey(None)));

    let root = Owner { user: "root".into(), ..owner(ROOT) };
    let submission = rig.submission("-n1");
    assert!(rig.engine.snapshot().test_only(ROOT, submission, root, &Default::default(), rig.now).is_ok());
}

const GATED: &str = "PartitionName=own Nodes=n1 AllowAccounts=optics
PartitionName=other Nodes=n1 DenyAccounts=physics
PartitionName=dear Nodes=n1 AllowQos=gold
PartitionName=far Nodes=n1 AllocNodes=n[1-2]
PartitionName=staff Nodes=n1 AllowGroups=wheel,staff";

#[test]
fn a_job_that_its_partition_bars_waits_or_is_refused_as_the_site_chooses() {
    let mut rig = Rig::with_accounts(site(GATED));
    rig.sbatch("-p own; -p other; -p dear; -p dear -q gold; -p other,batch");
    rig.sbatch_as(BOB, "-p own").unwrap();
    assert_eq!(rig.states(), "R PD PD R R PD");
    assert_eq!(rig.reason_for("2"), "PartitionConfig");
    assert!(matches!(barrier(rig.try_sbatch("-p far")), Barrier::HostBarred { .. }));

    rig.configure(site(&format!("{GATED}\nEnforcePartLimits=ANY"))).unwrap();
    assert!(matches!(barrier(rig.try_sbatch("-p other")), Barrier::AccountBarred { .. }));
    assert!(matches!(barrier(rig.try_sbatch("-p dear")), Barrier::QosBarred { .. }));
    assert!(matches!(barrier(rig.try_sbatch("-p staff")), Barrier::GroupBarred { .. }));
    assert!(rig.try_sbatch("-p other,batch").is_ok());
}

#[test]
fn a_job_starts_once_its_owner_has_joined_the_partitions_group() {
    let mut rig = Rig::new(site(GATED));
    rig.sbatch("-p staff");
    let join = |group: &str| Command::SetMembership(ANN.uid, [group.to_owned()].into());
    assert_eq!(rig.command(ANN, join("staff")).err(), Some(Refusal::NotOwner));
    rig.command(ROOT, join("staffroom")).unwrap();
    assert_eq!(rig.states(), "PD");
    rig.command(ROOT, join("staff")).unwrap();
    rig.restart();
    rig.sbatch("-p staff");
    assert_eq!(rig.states(), "R R");
}

#[test]
fn a_partition_may_admit_root_where_the_cluster_does_not() {
    let mut rig = Rig::new(site("DisableRootJobs=YES\nPartitionName=repair Nodes=n1 DisableRootJobs=NO"));
    assert!(matches!(barrier(rig.sbatch_as(ROOT, "-n1")), Barrier::RootBarred(_)));
    rig.sbatch_as(ROOT, "-p repair").unwrap();
    rig.sbatch("-n1");
    assert_eq!(rig.states(), "R R");
}

#[test]
fn a_partition_holds_no_more_of_a_node_than_its_cap() {
    let mut rig = Rig::new(site("PartitionName=spare Nodes=g1 MaxCPUsPerNode=5"));
    rig.sbatch("-p spare -n3; -p spare -n3; -p spare -n2; -p gpu -n3");
    assert_eq!(rig.states(), "R PD R R");
}
