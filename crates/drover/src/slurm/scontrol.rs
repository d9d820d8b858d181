//! `scontrol`.

mod change;
mod inquire;
mod show;
mod site;
mod structured;

use std::ffi::OsString;

use drover_model::{JobFilter, JobRef, JobView, QueueQuery, Refusal};
use drover_slurm::display::Clock;
use drover_slurm::scontrol::{self, Command, Parsed, Style, Surroundings, Verbosity};
use drover_slurm::{Failure, messages};
use drover_wire::{Client, ClientError, now};

use super::prompt::{Prompt, read_line};
use super::structured::Printer;
use super::{call_failure, print, users, warn};

/// What lasts from one command to the next.
struct Session {
    client: Client,
    style: Style,
    clock: Clock,
    printer: Option<Printer>,
}

pub fn main(arguments: &[OsString]) -> Result<(), Failure> {
    let (style, cluster, structured, words) =
        match scontrol::parse(arguments, &|name| std::env::var(name).ok())? {
            Parsed::Print(text) => return print(text),
            Parsed::Run { style, cluster, structured, words } => (style, cluster, structured, words),
        };
    let printer = Printer::new("scontrol", structured.as_ref(), arguments)?;
    let mut session =
        Session { client: Client::from_environment(), style, clock: Clock::from_environment(now()), printer };
    session.check_cluster(cluster)?;
    match session.parse(&words)? {
        Some(command) => session.run(command),
        None => session.converse(),
    }
}

fn failed(prefix: &str, error: &ClientError) -> Failure {
    match error {
        ClientError::Refused(refusal) => scontrol::refused(prefix, refusal),
        _ => call_failure(prefix, error),
    }
}

fn only(job: &JobRef) -> QueueQuery {
    QueueQuery { filter: JobFilter::only(job.clone()), ..QueueQuery::default() }
}

impl Session {
    fn parse(&self, words: &[String]) -> Result<Option<Command>, Failure> {
        Command::parse(
            words,
            &Surroundings {
                clock: &self.clock,
                uid: &users::uid,
                is_group: &|name| users::gid(name).is_some(),
            },
        )
    }

    fn run(&mut self, command: Command) -> Result<(), Failure> {
        if let Some(result) = self.printer.clone().and_then(|printer| self.run_structured(&printer, &command))
        {
            return result;
        }
        match command {
            Command::Show(entity, id) => self.show(entity, id),
            Command::ShowGauges(query) => self.show_gauges(query),
            Command::Act(list, action) => self.act(&list.invalid, list.filters(), &action),
            Command::Top(list) => self.top(&list),
            Command::Completing => self.show_completing(),
            Command::Inquire(inquiry, node) => self.inquire(inquiry, node),
            Command::UpdateJobs(update) => self.update_jobs(update),
            Command::UpdateNodes(update) => self.update_nodes(update),
            Command::UpdateSteps(update) => self.update_steps(&update),
            Command::Exempt(changes) => self.exempt(changes),
            Command::Reserve(order, prefix) => self.reserve(order, &prefix),
            Command::Site(command) => self.change_site(&command),
            Command::Notify(job, message) => self.notify(job, message),
            Command::Addresses(list) => self.show_addresses(&list),
            Command::WriteScript { job, file } => self.write_script(job, file),
            Command::WaitJob(id) => self.wait_job(id),
            Command::Reconfigure => self.reconfigure(),
            Command::Token(order) => {
                let prefix = "scontrol: error: slurm_fetch_token: error with request: ";
                let token = self.client.secret(order).map_err(|error| call_failure(prefix, &error))?;
                print(format!("SLURM_JWT={token}\n"))
            }
            Command::Ping => show::ping(),
            Command::Version => print(drover_slurm::version()),
            Command::Help => print(scontrol::help()),
            Command::Cluster(name) => self.check_cluster(name),
            Command::Mode(mode) => {
                self.style.set(mode);
                Ok(())
            }
            Command::Quit => Ok(()),
        }
    }

    /// Runs the commands on standard input, and fails at the end if any did.
    fn converse(&mut self) -> Result<(), Failure> {
        let mut prompt = Prompt::new("scontrol");
        while let Some(words) = prompt.ask(|| read_line("scontrol"))? {
            self.clock.now = now();
            match self.parse(&words) {
                Ok(Some(Command::Quit)) => break,
                parsed => prompt
                    .report(parsed.and_then(|command| command.map_or(Ok(()), |command| self.run(command)))),
            }
        }
        prompt.finish()
    }

    fn check_cluster(&mut self, wanted: Option<String>) -> Result<(), Failure> {
        let Some(wanted) = wanted else { return Ok(()) };
        let cluster = self.client.cluster().map_err(|error| failed("scontrol: error: ", &error))?;
        messages::check_cluster("scontrol", &wanted, &cluster.config.name)
    }

    /// The jobs that `query` finds, of which an unknown id has none.
    fn find(&mut self, query: QueueQuery) -> Result<Vec<JobView>, Failure> {
        match self.client.queue(query) {
            Err(ClientError::Refused(Refusal::UnknownJob)) => Ok(Vec::new()),
            found => found.map_err(|error| failed("slurm_load_jobs error: ", &error)),
        }
    }

    /// `failure`, or under `--quiet` its exit code alone.
    fn unless_quiet(&self, failure: Failure) -> Failure {
        if self.style.verbosity == Verbosity::Quiet { Failure::silent(failure.code) } else { failure }
    }

    /// Prints a line that `--quiet` leaves out.
    fn notice(&self, line: impl std::fmt::Display) -> Result<(), Failure> {
        if self.style.verbosity == Verbosity::Quiet { Ok(()) } else { print(format!("{line}\n")) }
    }
}
