//! `sreport`: asks the controller how the cluster's time was spent, and prints it.

use std::ffi::OsString;

use drover_slurm::display::Clock;
use drover_slurm::sreport::{Plan, Report, Session, Surroundings};
use drover_slurm::{Failure, messages};
use drover_wire::{Client, ClientError, now};

use super::prompt::{Prompt, read_line};
use super::{call_failure, print, users};

pub fn main(arguments: &[OsString]) -> Result<(), Failure> {
    let mut surroundings = Surroundings {
        clock: Clock::from_environment(now()),
        variable: &|name| std::env::var(name).ok(),
        uid: &users::uid,
        gid: &users::gid,
        proper_name: &users::proper_name,
    };
    let (mut session, words) = Session::parse(arguments, &surroundings)?;
    let mut client = Client::from_environment();
    if !words.is_empty() {
        return run(session.command(&words, &surroundings)?, &mut client, &surroundings);
    }
    let mut prompt = Prompt::new("sreport");
    while let Some(words) = prompt.ask(|| read_line("sreport"))? {
        surroundings.clock.now = now();
        match session.command(&words, &surroundings) {
            Ok(Plan::Quit) => break,
            plan => prompt.report(plan.and_then(|plan| run(plan, &mut client, &surroundings))),
        }
    }
    prompt.finish()
}

fn run(plan: Plan, client: &mut Client, surroundings: &Surroundings) -> Result<(), Failure> {
    match plan {
        Plan::Print(text) => print(text),
        Plan::Quit => Ok(()),
        Plan::Report(report) => {
            let failed = |error| failure(&report, &error);
            let config = client.cluster().map_err(failed)?.config;
            let lines =
                report.query(&config.name).map(|query| client.usage(query)).transpose().map_err(failed)?;
            print(report.render(&config, &lines.unwrap_or_default(), surroundings))
        }
    }
}

fn failure(report: &Report, error: &ClientError) -> Failure {
    match error {
        ClientError::Refused(refusal) => {
            messages::failure_then("sreport: error: ", refusal, report.complaint())
        }
        _ => call_failure("sreport: error: ", error),
    }
}
