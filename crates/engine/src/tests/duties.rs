//! The site's prolog and epilog.

use std::sync::Arc;

use super::rig::*;

const SUCCESS: StepResult = StepResult::Exited(Exit::SUCCESS);

pub fn with_scripts(mut config: ClusterConfig) -> ClusterConfig {
    let script = Script { path: "/script".into(), digest: Digest([0; 32]), text: Arc::default() };
    config.settings.scripts.prolog.files.push(script.clone());
    config.settings.scripts.epilog.files.push(script);
    config
}

fn failure() -> StepResult {
    StepResult::LaunchFailed("/script exited with code 3".into())
}

/// What each machine is running, such as `n1:Batch n2:Prolog`.
fn running(rig: &Rig) -> String {
    let name = |id: StepId| match rig.store.steps[&id].duty {
        Some(duty) => format!("{duty:?}"),
        None => format!("{:?}", id.number),
    };
    let all = rig.machines.iter().flat_map(|(key, machine)| machine.running().map(move |id| (&key.node, id)));
    Vec::from_iter(all.map(|(node, id)| format!("{node}:{}", name(id)))).join(" ")
}

fn end_script(rig: &mut Rig, node: &str, result: StepResult) {
    let (key, machine) = rig.machines.iter().find(|(key, _)| key.node.as_str() == node).unwrap();
    let (key, step) = (key.clone(), machine.running().find(|id| rig.store.steps[id].duty.is_some()).unwrap());
    rig.end_step(&key, step, result);
    rig.settle();
}

fn drain_reason(rig: &Rig, node: &str) -> Option<String> {
    rig.node(node).drain.as_ref().map(|note| note.reason.clone())
}

#[test]
fn a_prolog_precedes_a_nodes_first_step_and_an_epilog_follows_on_every_node() {
    let mut rig = Rig::new(with_scripts(site("")));
    rig.sbatch("-N3 --exclusive");
    rig.sbatch("-w n3");
    rig.restart();
    assert_eq!(running(&rig), "n1:Prolog");
    end_script(&mut rig, "n1", SUCCESS);
    rig.srun(1, "-N2 -n2").unwrap();
    rig.restart();
    assert_eq!(running(&rig), "n1:Batch n1:Numbered(0) n2:Prolog");
    end_script(&mut rig, "n2", SUCCESS);
    assert_eq!(running(&rig), "n1:Batch n1:Numbered(0) n2:Numbered(0)");

    rig.exit("1", 0);
    rig.restart();
    assert_eq!((running(&rig), rig.states()), ("n1:Epilog n2:Epilog n3:Epilog".into(), "CG PD".into()));
    end_script(&mut rig, "n3", SUCCESS);
    end_script(&mut rig, "n2", failure());
    assert_eq!(rig.states(), "CG R");
    end_script(&mut rig, "n1", SUCCESS);
    assert_eq!(rig.states(), "CD R");
    assert_eq!([drain_reason(&rig, "n1"), drain_reason(&rig, "n2")], [None, Some("Epilog error".into())]);
}

#[test]
fn a_failed_prolog_drains_its_node_and_the_job_goes_as_the_site_says() {
    for (conf, flags, state, hold) in [
        ("", "", "PD", Some(Hold::PrologFailed)),
        ("", "--no-requeue", "CA", None),
        ("PrologFlags=ForceRequeueOnFail", "--no-requeue", "PD", Some(Hold::PrologFailed)),
        ("SchedulerParameters=nohold_on_prolog_fail", "", "R", None),
    ] {
        let mut rig = Rig::new(with_scripts(site(conf)));
        rig.sbatch(flags);
        end_script(&mut rig, "n1", failure());
        assert_eq!(running(&rig), "n1:Epilog");
        end_script(&mut rig, "n1", SUCCESS);
        assert_eq!((rig.states(), rig.job("1").hold), (state.into(), hold), "{conf} {flags}");
        assert_eq!(drain_reason(&rig, "n1").unwrap(), "Prolog error");
    }
}

#[test]
fn a_node_that_runs_its_scripts_and_cannot_start_jobs_is_still_drained() {
    let mut rig = Rig::new(with_scripts(site("")));
    rig.sbatch("-w n1");
    for _ in 0..3 {
        end_script(&mut rig, "n1", SUCCESS);
        rig.exit_step(JobId(1), StepNumber::Batch, StepResult::NotStarted("no cgroup".into()));
        end_script(&mut rig, "n1", SUCCESS);
        rig.sleep(5);
    }
    assert_eq!(drain_reason(&rig, "n1").unwrap(), "3 launches failed in a row: no cgroup");
}

#[test]
fn a_prolog_that_never_began_is_a_failed_launch() {
    let mut rig = Rig::new(with_scripts(site("")));
    rig.sbatch("-w n1 --no-requeue");
    for _ in 0..3 {
        assert_eq!((rig.states(), drain_reason(&rig, "n1")), ("R".into(), None));
        end_script(&mut rig, "n1", StepResult::NotStarted("cannot fork".into()));
        end_script(&mut rig, "n1", SUCCESS);
        rig.sleep(5);
    }
    assert_eq!((rig.states(), rig.job("1").hold), ("PD".into(), None));
    assert_eq!(drain_reason(&rig, "n1").unwrap(), "3 launches failed in a row: cannot fork");
}

#[test]
fn a_job_that_is_cancelled_in_its_prolog_never_starts() {
    let mut rig = Rig::new(with_scripts(site("")));
    rig.sbatch("");
    rig.act("1", JobAction::Signal { signal: 10, to: SignalTarget::Everything });
    rig.act("1", JobAction::Cancel);
    rig.sleep(200);
    assert_eq!((running(&rig), rig.states(), rig.signals.len()), ("n1:Prolog".into(), "CG".into(), 0));
    end_script(&mut rig, "n1", SUCCESS);
    assert_eq!(running(&rig), "n1:Epilog");
    end_script(&mut rig, "n1", SUCCESS);
    assert_eq!((rig.states(), drain_reason(&rig, "n1")), ("CA".into(), None));
}

#[test]
fn flags_say_where_a_prolog_runs_and_who_waits_for_it() {
    for (flags, after_first, client_waits) in [
        ("Alloc", "n1:Batch n2:Prolog", true),
        ("Alloc,NoHold", "n1:Batch n2:Prolog", false),
        ("DeferBatch", "n2:Prolog", true),
    ] {
        let mut rig = Rig::new(with_scripts(site(&format!("PrologFlags={flags}"))));
        rig.sbatch("-N2");
        end_script(&mut rig, "n1", SUCCESS);
        assert_eq!(running(&rig), after_first);
        assert_eq!(rig.engine.snapshot().is_being_prepared(&rig.job("1")), client_waits);
        end_script(&mut rig, "n2", SUCCESS);
        assert_eq!(running(&rig), "n1:Batch");
    }
}

#[test]
fn a_node_that_is_given_up_runs_its_epilog_then() {
    let mut rig = Rig::new(with_scripts(site("")));
    rig.sbatch("-N2");
    end_script(&mut rig, "n1", SUCCESS);
    rig.update("1", JobChange::RequiredNodes(vec!["n1".into()]));
    assert_eq!(running(&rig), "n1:Batch n2:Epilog");
    end_script(&mut rig, "n2", SUCCESS);
    rig.exit("1", 0);
    assert_eq!(running(&rig), "n1:Epilog");
}

/// END-1
#[test]
fn no_job_waits_for_ever_on_a_lost_node_or_a_stuck_one() {
    let mut rig = Rig::new(with_scripts(site("PrologEpilogTimeout=100")));
    rig.sbatch("-N3 --no-requeue");
    end_script(&mut rig, "n1", SUCCESS);
    rig.cut_off("n3");
    rig.sleep(NODE_TIMEOUT + 1);
    assert_eq!(running(&rig), "n1:Epilog n2:Epilog");
    end_script(&mut rig, "n1", SUCCESS);
    rig.sleep(100);
    assert_eq!(rig.states(), "CG");
    rig.sleep(100);
    assert_eq!(rig.states(), "NodeFail");
    assert_eq!(["n1", "n2", "n3"].map(|node| drain_reason(&rig, node).is_some()), [false, true, false]);
}
