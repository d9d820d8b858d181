//! `sacctmgr`: one command from its arguments, or many from standard input.

mod change;
mod history;
mod input;
mod structured;

use std::collections::BTreeSet;
use std::ffi::OsString;

use drover_api::slurmdb::history::{health, instances};
use drover_model::accounting::AdminLevel;
use drover_model::{ClusterView, Uid, UserName};
use drover_slurm::Failure;
use drover_slurm::display::Clock;
use drover_slurm::sacctmgr::{self, Entity, Mode, Plan, Records};
use drover_wire::users::is_login;
use drover_wire::{Client, ClientError, Reply, Request};

use self::input::Input;
use super::prompt::Prompt;
use super::{call_failure, print, users};

/// What lasts from one command to the next.
struct Session {
    client: Client,
    mode: Mode,
    input: Input,
}

pub fn main(arguments: &[OsString]) -> Result<(), Failure> {
    let (mode, words) = sacctmgr::parse(arguments)?;
    let mut session = Session { client: Client::from_environment(), mode, input: Input::new() };
    if session.mode.structured.as_ref().is_some_and(|it| it.wants_list()) {
        return session.print_structured(&words, |_| Ok(()));
    }
    if words.is_empty() {
        return session.converse();
    }
    session.run(sacctmgr::plan(&words, &session.mode, &is_login)?, &words)
}

fn failure(error: ClientError) -> Failure {
    call_failure("sacctmgr: error: ", &error)
}

impl Session {
    fn run(&mut self, plan: Plan, words: &[String]) -> Result<(), Failure> {
        match plan {
            Plan::Show(listing) if self.mode.structured.is_some() && listing.entity != Entity::Problem => {
                self.show_structured(*listing, words)
            }
            Plan::Instances(listing) if self.mode.structured.is_some() => {
                let conditions = listing.conditions(&Clock::from_environment(drover_wire::now()))?;
                self.print_structured(words, |call| instances::list(call, &conditions))
            }
            Plan::Stats(_) if self.mode.structured.is_some() => {
                self.print_structured(words, health::statistics)
            }
            Plan::Print(text) => print(text),
            Plan::Ping => print(sacctmgr::pong(&self.cluster()?.controller_host)),
            Plan::Show(listing) => {
                let (cluster, records) = (self.cluster()?, self.records(listing.users())?);
                listing.check_access(&cluster.sight)?;
                let nodes = if listing.needs_nodes() {
                    self.client.node_outlines().map_err(failure)?
                } else {
                    Vec::new()
                };
                print(listing.render(&cluster, &records, &nodes, &is_login))
            }
            Plan::Instances(listing) => {
                let clock = Clock::from_environment(drover_wire::now());
                let records = self.client.instances(listing.query(&clock)?).map_err(failure)?;
                let (cluster, nodes) = (self.cluster()?, self.client.nodes().map_err(failure)?);
                print(listing.render(&cluster.config.name, &records, &nodes, &clock)?)
            }
            Plan::History(asked) => self.show_history(asked),
            Plan::Archive(order) => self.archive(order),
            Plan::Rollup(words) => self.roll_up(&words),
            Plan::RunawayJobs => {
                let cluster = self.cluster()?;
                if self.admin_level(&cluster)? < AdminLevel::Operator {
                    let message = "You must have an AdminLevel>=Operator to fix runaway jobs";
                    return Err(Failure::error(1, "sacctmgr", message));
                }
                print(format!("Runaway Jobs: No runaway jobs found on cluster {}\n", cluster.config.name))
            }
            Plan::Configuration => {
                let (cluster, clock) = (self.cluster()?, Clock::from_environment(drover_wire::now()));
                print(sacctmgr::configuration(&cluster, &clock, &users::user_name(cluster.controller_user)))
            }
            Plan::Stats(stats) => match self.client.call(&Request::Statistics).map_err(failure)? {
                Reply::Statistics(all) => print(stats.report(&all, &Clock::from_environment(all.at))),
                _ => Err(failure(ClientError::unexpected())),
            },
            Plan::ClearStats => self.client.call(&Request::ResetStatistics).map(drop).map_err(failure),
            Plan::Amend(amend) => self.amend(&amend),
            Plan::Edit(edit) => self.edit(&edit),
            Plan::AddCluster(names) => {
                change::report(sacctmgr::add_cluster(&names, &self.cluster()?.config.name))
            }
            Plan::Dump(dump) => self.dump(&dump),
            Plan::Load(load) => self.load(&load),
            Plan::BeQuiet(is_quiet) => {
                self.mode.is_quiet = is_quiet;
                Ok(())
            }
            Plan::Quit => Ok(()),
        }
    }

    /// Runs the commands on standard input, and fails at the end if any did.
    fn converse(&mut self) -> Result<(), Failure> {
        let mut prompt = Prompt::new("sacctmgr");
        while let Some(words) = prompt.ask(|| self.input.line())? {
            match sacctmgr::plan(&words, &self.mode, &is_login) {
                Ok(Plan::Quit) => break,
                plan => prompt.report(plan.and_then(|plan| self.run(plan, &words))),
            }
        }
        prompt.finish()
    }

    fn cluster(&mut self) -> Result<ClusterView, Failure> {
        self.client.cluster().map_err(failure)
    }

    /// With those of these users only, if any is named.
    fn records(&mut self, users: BTreeSet<UserName>) -> Result<Records, Failure> {
        Ok(self.client.accounts(users).map_err(failure)?.into_iter().collect())
    }

    /// The caller's. It only chooses a message: the controller decides what anyone sees or changes.
    fn admin_level(&mut self, cluster: &ClusterView) -> Result<AdminLevel, Failure> {
        let uid = users::current_uid();
        if [Uid::ROOT, cluster.controller_user].contains(&uid) {
            return Ok(AdminLevel::Administrator);
        }
        let name = UserName::from(users::user_name(uid));
        Ok(self.records([name.clone()].into())?.live.level(&name))
    }
}
