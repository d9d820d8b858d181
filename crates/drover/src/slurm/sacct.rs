//! `sacct`: asks the controller for the history, and prints it.

use std::ffi::OsString;

use drover_api::slurmdb::history::Jobs;
use drover_model::{Job, JobRef, Refusal};
use drover_slurm::display::Clock;
use drover_slurm::sacct::{self, Plan, Stored, Surroundings};
use drover_slurm::{Failure, messages};
use drover_wire::{Client, ClientError, Reply, Request};

use super::{call_failure, print, structured, users, warn};

pub fn main(arguments: &[OsString]) -> Result<(), Failure> {
    let surroundings = Surroundings {
        clock: Clock::from_environment(drover_wire::now()),
        user: users::current_uid(),
        variable: &|name| std::env::var(name).ok(),
        uid: &users::uid,
        gid: &users::gid,
    };
    let mut report = match sacct::parse(arguments, &surroundings)? {
        Plan::Print(text) => return print(text),
        Plan::Report(report) => report,
    };
    warn(&report.notices);

    let mut client = Client::from_environment();
    if let Some(asked) = report.structured.as_ref().filter(|asked| asked.wants_list()) {
        return structured::print(("sacct", asked), Vec::new(), &mut client, |_| Ok(()));
    }
    let mut cluster = String::new();
    if report.needs_cluster_name() {
        cluster.clone_from(&client.cluster().map_err(failure)?.config.name);
    }
    if report.names_qos() {
        let only_root = [drover_model::accounting::ROOT_USER.into()].into();
        report.check_qos(&client.accounts(only_root).map_err(failure)?.into_iter().collect())?;
    }
    let mut history =
        |query: Option<_>| query.map_or(Ok(Vec::new()), |query| client.history(query)).map_err(failure);
    let mut records = history(report.query(&cluster))?;
    if report.widen(&records) {
        records = history(report.query(&cluster))?;
    }
    let selected = report.select(records, &surroundings.clock);
    if let Some(asked) = &report.structured {
        let words = std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
        let with_scripts = report.stored == Some(Stored::Script);
        return structured::print(("sacct", asked), words, &mut client, |call| {
            Jobs::of(call, selected, report.truncation(), with_scripts)
        });
    }
    let Some(stored) = report.stored else {
        return report.write_table(&selected, &cluster, &surroundings, |text| print(text));
    };
    selected
        .iter()
        .map(|selected| &selected.record.job)
        .try_for_each(|job| print(report.stored_text(job, fetch(&mut client, job, stored)?.as_deref())))
}

/// `None` if it is not a batch job, or the text cannot be had.
fn fetch(client: &mut Client, job: &Job, stored: Stored) -> Result<Option<Vec<u8>>, Failure> {
    if job.batch.is_none() {
        return Ok(None);
    }
    let (what, request) = match stored {
        Stored::Script => ("script", Request::Script(JobRef::Id(job.id))),
        Stored::Environment => ("environment", Request::Environment(JobRef::Id(job.id))),
    };
    let why_not = match client.call(&request) {
        Ok(Reply::Environment(entries)) => {
            return Ok(Some(entries.iter().flat_map(|entry| entry.iter().chain(b"\n")).copied().collect()));
        }
        Ok(Reply::Script(script)) => return Ok(Some(script.into_vec())),
        Ok(_) => return Err(failure(ClientError::unexpected())),
        Err(ClientError::Refused(Refusal::UnknownJob)) => {
            "it is kept only until MinJobAge after the job ends"
        }
        Err(ClientError::Refused(refusal @ (Refusal::NotOwner | Refusal::AccessDenied))) => {
            messages::words(&refusal)
        }
        Err(error) => return Err(failure(error)),
    };
    warn(&Failure::hint_line(format_args!("the {what} of job {} is not shown: {why_not}", job.id)));
    Ok(None)
}

fn failure(error: ClientError) -> Failure {
    call_failure("sacct: error: ", &error)
}
