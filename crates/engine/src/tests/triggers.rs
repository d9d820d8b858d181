use std::ffi::OsString;

use drover_slurm::strigger::{self, Parsed};

use super::rig::*;
use crate::{Caller, Command, Event, Receipt};

fn try_set(rig: &mut Rig, caller: Caller, flags: &str) -> Result<(), Refusal> {
    let words = Vec::from_iter(format!("--set -p /p {flags}").split(' ').map(OsString::from));
    let Ok(Parsed::Run(_, asked)) = strigger::parse(&words, &|_| None) else { panic!("{flags}") };
    let (key, request) = (rig.key(), Box::new(asked.request(&|_| true).unwrap()));
    rig.command(caller, Command::SetTrigger { key, owner: owner(caller), request }).map(drop)
}

fn set(rig: &mut Rig, triggers: &str) {
    triggers.split("; ").for_each(|flags| try_set(rig, ROOT, flags).unwrap());
}

/// After so many seconds, each trigger whose program is due, with its argument.
fn fired(rig: &mut Rig, seconds: u64) -> String {
    rig.sleep(seconds);
    let notices = Vec::from_iter(rig.engine.snapshot().notices(Lane::Trigger).cloned());
    let receipts = notices.iter().map(|it| Receipt { lane: Lane::Trigger, serial: it.serial, failure: None });
    rig.command(ROOT, Command::Acknowledge(receipts.collect())).unwrap();
    let words = notices.iter().map(|notice| match &notice.topic {
        Topic::Trigger(trigger, firing) => {
            format!("{}:{}", trigger.id, strigger::argument(&trigger.request, firing))
        }
        other => panic!("{other:?}"),
    });
    Vec::from_iter(words).join(" ")
}

fn ids(rig: &Rig) -> Vec<u32> {
    rig.engine.snapshot().triggers(TriggerFilter::default()).map(|trigger| trigger.id).collect()
}

#[test]
fn nodes_that_fail_together_share_a_run_and_only_a_permanent_trigger_fires_again() {
    let mut rig = Rig::new(site(""));
    set(&mut rig, "-d; -d --flags=perm; -d -ng1; -u -nn1; -R");
    ["n1", "n2"].into_iter().for_each(|node| rig.cut_off(node));
    assert_eq!(fired(&mut rig, NODE_TIMEOUT + 1), "1:n[1-2] 2:n[1-2]");
    rig.reconnect("n1");
    rig.act_on_node("n3", NodeAction::Down("fan".into())).unwrap();
    assert_eq!(fired(&mut rig, 1), "2:n3 4:n1");
    rig.act_on_node("n3", NodeAction::Resume).unwrap();
    assert_eq!((fired(&mut rig, 1), ids(&rig)), ("5:n3".into(), vec![2, 3]));
}

#[test]
fn a_node_is_drained_only_once_its_last_job_has_left() {
    let mut rig = Rig::new(site(""));
    rig.sbatch("-w n1");
    set(&mut rig, "--draining; -D; -D -j 1");
    rig.act_on_node("n1", NodeAction::Drain("fan".into())).unwrap();
    assert_eq!(fired(&mut rig, 60), "1:n1");
    rig.exit("1", 0);
    assert_eq!(fired(&mut rig, 1), "2:n1 3:1");
}

#[test]
fn a_jobs_triggers_follow_its_limit_and_go_with_it() {
    let mut rig = Rig::new(site(""));
    rig.sbatch("-t 10; -a 1-2");
    set(&mut rig, "-j 1 -t -o -120 --flags=perm; -j 1 -f -o 30 --flags=perm; -j 1 -d; -j 2 -f; -j 1 -t");
    rig.exit("2_2", 0);
    assert_eq!([fired(&mut rig, 479), fired(&mut rig, 1)], ["", "1:1"]);
    rig.update("1", JobChange::TimeLimit(TimeLimit::Minutes(20)));
    assert_eq!([fired(&mut rig, 599), fired(&mut rig, 1), fired(&mut rig, 120)], ["", "1:1", "5:1"]);
    assert_eq!([fired(&mut rig, 29), fired(&mut rig, 1)], ["", "2:1"]);
    rig.exit("2_1", 0);
    assert_eq!((fired(&mut rig, 0), ids(&rig)), ("4:2".into(), vec![]));
}

#[test]
fn an_idle_trigger_waits_for_its_offset() {
    let mut rig = Rig::new(site(""));
    rig.sbatch("-w n1");
    set(&mut rig, "-I -nn[1-2] -o 300");
    assert_eq!([fired(&mut rig, 299), fired(&mut rig, 16)], ["", "1:n2"]);
}

#[test]
fn a_restart_loses_no_trigger_no_firing_and_no_id() {
    let mut rig = Rig::new(site(""));
    set(&mut rig, "-A; -C; -D -o 60; -r");
    rig.act_on_node("n1", NodeAction::Drain("fan".into())).unwrap();
    rig.sleep(30);
    rig.restart();
    rig.event(Event::Controller(TriggerEvent::Restarted));
    assert_eq!(fired(&mut rig, 30), "4:reconfig 1:primary_slurmctld_resumed_operation 3:n1");
    set(&mut rig, "-r");
    assert_eq!(ids(&rig), [2, 5]);
    rig.configure(site("")).unwrap();
    assert_eq!(fired(&mut rig, 1), "5:reconfig");
}

#[test]
fn the_site_says_who_may_set_a_trigger_and_only_its_owner_clears_it() {
    assert_eq!(try_set(&mut Rig::new(site("")), ANN, "-d"), Err(Refusal::NotOwner));
    let closed = try_set(&mut Rig::new(site("SlurmctldParameters=disable_triggers")), ROOT, "-d");
    assert!(matches!(closed, Err(Refusal::Declined(_))));

    let mut rig = Rig::new(site("SlurmctldParameters=allow_user_triggers"));
    rig.sbatch("");
    for (caller, flags, outcome) in [
        (ANN, "-j 1 -f", Ok(())),
        (ANN, "-j 1 -f", Err(Refusal::DuplicateTrigger)),
        (BOB, "-j 1 -f", Err(Refusal::AccessDenied)),
        (BOB, "-j 9 -f", Err(Refusal::UnknownJob)),
        (BOB, "-d -nzz", Err(Refusal::UnknownNode("zz".into()))),
    ] {
        assert_eq!(try_set(&mut rig, caller, flags), outcome, "{flags}");
    }
    let filter = TriggerFilter { job: Some(JobId(1)), ..TriggerFilter::default() };
    let outcomes = [BOB, ANN, ANN].map(|caller| rig.command(caller, Command::ClearTriggers(filter)).err());
    assert_eq!(outcomes, [Some(Refusal::AccessDenied), None, Some(Refusal::UnknownTrigger)]);
}
