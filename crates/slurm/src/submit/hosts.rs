//! The nodes that `--nodelist`, `--nodefile`, `--exclude` and `SLURM_HOSTFILE` name.

use std::path::Path;

use drover_model::limits::{MAX_HOSTS, MAX_SUBMIT_LINE_BYTES};
use drover_model::{Distribution, NodeName, Refusal, hostlist};

use super::{Caller, Options};
use crate::{Failure, describe, values};

impl Options {
    pub(super) fn settle_hosts(&mut self, caller: &Caller) -> Result<(), Failure> {
        let listed = self.listed_hosts(caller)?;
        let mut required = self.expand(&listed)?;
        if self.request.resources.distribution == Some(Distribution::Arbitrary) {
            self.list_tasks(&mut required)?;
        }
        let required = distinct(required);
        let unknown = |advice: String| self.refusal(&Refusal::UnknownNode("".into()), advice);
        let excluded = hostlist::expand(&self.host_option("exclude", caller)?);
        let excluded = distinct(excluded.map_err(|error| unknown(error.to_string()))?);
        (self.request.resources.required_nodes, self.request.resources.excluded_nodes) = (required, excluded);
        Ok(())
    }

    fn listed_hosts(&mut self, caller: &Caller) -> Result<String, Failure> {
        let after = |failure: Failure| {
            move |cause: Failure| Failure { stderr: cause.stderr + &failure.stderr, ..failure }
        };
        let variable = |name| caller.variable(name).filter(|value| !value.is_empty());
        let is_arbitrary = self.request.resources.distribution == Some(Distribution::Arbitrary);
        if let Some(path) = self.text("nodefile") {
            self.host_file(path, caller).map_err(after(self.command.misuse("Invalid --nodefile node file")))
        } else if self.has("nodelist") {
            self.host_option("nodelist", caller)
        } else if let Some(path) = variable("SLURM_HOSTFILE") {
            self.request.resources.distribution = Some(Distribution::Arbitrary);
            let path = if path.contains('/') { path.into() } else { format!("./{path}") };
            self.host_file(&path, caller)
                .map_err(after(self.command.error("Failure getting NodeNames from hostfile")))
        } else {
            Ok(variable("SLURM_ARBITRARY_NODELIST").filter(|_| is_arbitrary).unwrap_or_default().into())
        }
    }

    fn expand(&self, list: &str) -> Result<Vec<String>, Failure> {
        hostlist::expand(list).map_err(|error| self.command.fatal("Invalid node list specified").hint(error))
    }

    /// Under `-m arbitrary` the list names the node of each task, and so decides both counts.
    fn list_tasks(&mut self, hosts: &mut Vec<String>) -> Result<(), Failure> {
        let tasks = self.request.resources.tasks.filter(|_| self.has_written("ntasks"));
        let tasks = tasks.map_or(hosts.len(), |tasks| tasks as usize);
        if self.has_written("nodes") {
            return Err(self.command.error("--nodes is incompatible with --distribution=arbitrary"));
        } else if hosts.is_empty() {
            let message =
                "With Arbitrary distribution you need to specify a nodelist or hostfile with the -w option";
            return Err(self.command.error(message));
        } else if tasks > hosts.len() {
            return Err(self.command.error(format_args!(
                "--distribution=arbitrary needs a host for each of the {tasks} tasks, and {} are listed",
                hosts.len()
            )));
        }
        hosts.truncate(tasks);
        let resources = &mut self.request.resources;
        (resources.nodes, resources.tasks, resources.tasks_per_node) = (None, Some(tasks as u32), None);
        resources.task_nodes = hosts.iter().map(|host| host.as_str().into()).collect();
        Ok(())
    }

    /// A value with a slash in it is a file.
    fn host_option(&self, option: &str, caller: &Caller) -> Result<String, Failure> {
        let value = self.text(option).unwrap_or_default();
        if value.contains('/') { self.host_file(value, caller) } else { Ok(value.into()) }
    }

    fn host_file(&self, path: &str, caller: &Caller) -> Result<String, Failure> {
        let bytes = (caller.read)(Path::new(path), MAX_SUBMIT_LINE_BYTES + 1).map_err(|error| {
            let cause = describe(&error);
            self.command.error(format_args!("slurm_allocate_resources error opening file {path}, {cause}"))
        })?;
        self.command.within_limit(path, bytes.len(), MAX_SUBMIT_LINE_BYTES)?;
        let text = String::from_utf8_lossy(&bytes);
        let lines = text.trim_start_matches('\u{feff}').lines().filter_map(|line| line.split('#').next());
        let mut list = String::new();
        for entry in lines.flat_map(|line| line.split_inclusive(',')) {
            // `host*4` stands for four times `host`.
            let (host, times) = entry.trim_end_matches(',').split_once('*').unwrap_or((entry, "1"));
            let times =
                values::number::<usize>(times.trim()).filter(|times| *times <= MAX_HOSTS).ok_or_else(
                    || self.command.error(format_args!("{path}: `{entry}` should be a host, or HOST*COUNT")),
                )?;
            let host = host.trim().trim_end_matches(',');
            self.command.within_limit(path, list.len() + host.len() * times, MAX_SUBMIT_LINE_BYTES)?;
            list += &format!("{host},").repeat(times);
        }
        Ok(list)
    }
}

fn distinct(mut names: Vec<String>) -> Vec<NodeName> {
    names.sort_by(|a, b| hostlist::natural_order(a, b));
    names.dedup();
    names.into_iter().map(Into::into).collect()
}
