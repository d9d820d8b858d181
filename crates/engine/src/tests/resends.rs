//! Requests that come again, long after they took effect.

use std::time::Duration;

use super::rig::*;
use crate::{Answer, Command, StepOrder};

fn step_request(rig: &mut Rig) -> Command {
    let (key, request) = (rig.key(), StepRequest::default());
    Command::StartStep(vec![StepOrder { job: JobId(1), key, request, invocation: blob("true") }])
}

/// The number of the step that the request is answered with.
fn send(rig: &mut Rig, request: &Command) -> StepNumber {
    let Ok(Answer::Steps(steps)) = rig.command(ANN, request.clone()) else { panic!("it was refused") };
    steps[0].id.number
}

fn run_step(rig: &mut Rig) -> Command {
    let request = step_request(rig);
    let number = send(rig, &request);
    rig.exit_step(JobId(1), number, StepResult::Exited(Exit::SUCCESS));
    request
}

#[test]
fn a_step_that_has_ended_is_not_run_again_after_an_outage_of_any_length() {
    for outage in [0, 2000] {
        let mut rig = Rig::new(site(""));
        rig.sbatch("-n1");
        let request = run_step(&mut rig);
        rig.crash(outage);
        rig.flush();
        assert_eq!(send(&mut rig, &request), StepNumber::Numbered(0));
    }
}

#[test]
fn only_the_last_steps_of_a_job_are_remembered_for_long() {
    let mut rig = Rig::new(site(""));
    rig.sbatch("-n1");
    let requests: Vec<_> = (0..=limits::REMEMBERED_STEPS).map(|_| run_step(&mut rig)).collect();
    rig.sleep(2000);
    assert_eq!(send(&mut rig, &requests[1]), StepNumber::Numbered(1));
    assert_eq!(send(&mut rig, &requests[0]), StepNumber::Numbered(limits::REMEMBERED_STEPS + 1));
}

#[test]
fn a_submission_that_waited_out_a_long_stall_in_its_socket_makes_no_second_job() {
    let mut rig = Rig::new(site(""));
    let submission = rig.submission("-n1");
    assert_eq!(rig.submit(ANN, submission.clone(), Some("true")), Ok(1));
    rig.now = rig.now + Duration::from_secs(700);
    rig.flush();
    assert_eq!(rig.submit(ANN, submission, Some("true")), Ok(1));
}
