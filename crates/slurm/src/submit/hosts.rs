//! The nodes that `--nodelist`, `--nodefile` and `--exclude` name.

use std::path::Path;

use drover_model::limits::MAX_SUBMIT_LINE_BYTES;
use drover_model::{NodeName, Refusal, hostlist};

use super::{Caller, Options};
use crate::Failure;

impl Options {
    pub(super) fn settle_hosts(&mut self, caller: &Caller) -> Result<(), Failure> {
        let required = match self.text("nodefile") {
            Some(path) => self.host_file(path, caller).map_err(|cause| {
                let failure = self.command.misuse("Invalid --nodefile node file");
                Failure { stderr: cause.stderr + &failure.stderr, ..failure }
            })?,
            None => self.host_option("nodelist", caller)?,
        };
        let required = names(&required)
            .map_err(|error| self.command.fatal("Invalid node list specified").hint(error))?;
        let unknown = |advice: String| self.refusal(&Refusal::UnknownNode("".into()), advice);
        let excluded =
            names(&self.host_option("exclude", caller)?).map_err(|error| unknown(error.to_string()))?;
        (self.request.resources.required_nodes, self.request.resources.excluded_nodes) = (required, excluded);
        Ok(())
    }

    /// A value with a slash in it is a file.
    fn host_option(&self, option: &str, caller: &Caller) -> Result<String, Failure> {
        let value = self.text(option).unwrap_or_default();
        if value.contains('/') { self.host_file(value, caller) } else { Ok(value.into()) }
    }

    fn host_file(&self, path: &str, caller: &Caller) -> Result<String, Failure> {
        let bytes = (caller.read)(Path::new(path), MAX_SUBMIT_LINE_BYTES + 1).map_err(|error| {
            self.command.error(format_args!("slurm_allocate_resources error opening file {path}, {error}"))
        })?;
        self.command.within_limit(path, bytes.len(), MAX_SUBMIT_LINE_BYTES)?;
        let text = String::from_utf8_lossy(&bytes);
        // `host*4` repeats a name, which a list of nodes holds once anyway.
        let entries = text.lines().filter_map(|line| line.split('#').next()).flat_map(|line| line.split(','));
        Ok(entries.filter_map(|entry| entry.split('*').next()).collect::<Vec<_>>().join(","))
    }
}

fn names(list: &str) -> Result<Vec<NodeName>, hostlist::HostListError> {
    let mut names = hostlist::expand(list)?;
    names.sort_by(|a, b| hostlist::natural_order(a, b));
    names.dedup();
    Ok(names.into_iter().map(Into::into).collect())
}
