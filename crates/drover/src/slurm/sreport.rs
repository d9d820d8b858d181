//! `sreport`: asks the controller how the cluster's time was spent, and prints it.

use std::ffi::OsString;
use std::io::IsTerminal;

use drover_slurm::display::Clock;
use drover_slurm::sreport::{Plan, Report, Session, Surroundings};
use drover_slurm::{Failure, messages};
use drover_wire::{Client, ClientError, now};

use super::{call_failure, print, scontrol, users, warn};

pub fn main(arguments: &[OsString]) -> Result<(), Failure> {
    let mut surroundings = Surroundings {
        clock: Clock::from_environment(now()),
        variable: &|name| std::env::var(name).ok(),
        uid: &users::uid,
        gid: &users::gid,
        proper_name: &users::proper_name,
    };
    let (mut session, mut words) = Session::parse(arguments, &surroundings)?;
    let mut client = Client::from_environment();
    if !words.is_empty() {
        return run(session.command(&words, &surroundings)?, &mut client, &surroundings);
    }
    // Slurm's line editor echoes what it reads, even from a pipe.
    let (echo, mut code) = (!std::io::stdin().is_terminal(), 0);
    loop {
        print("sreport: ")?;
        let Some(line) = scontrol::read_line("sreport")? else {
            print("\n")?;
            break;
        };
        if echo {
            print(format!("{line}\n"))?;
        }
        if line.trim() != "!!" {
            words = drover_slurm::scontrol::words(&line);
        }
        surroundings.clock.now = now();
        let result = match session.command(&words, &surroundings) {
            Ok(Plan::Quit) => break,
            plan => plan.and_then(|plan| run(plan, &mut client, &surroundings)),
        };
        if let Err(failure) = result {
            warn(&failure.stderr);
            code = code.max(failure.code);
        }
    }
    if code == 0 { Ok(()) } else { Err(Failure::silent(code)) }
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
