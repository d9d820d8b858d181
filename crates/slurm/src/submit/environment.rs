//! The variables, arguments and limits that follow a job to its nodes.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use drover_model::limits::MAX_ENVIRONMENT_BYTES;
use drover_model::{Distribution, Invocation, hostlist};

use super::{Caller, Command, Options};
use crate::{Failure, job_env, values};

/// Sorted by name, so that equal environments are stored once.
type Variables = BTreeMap<Vec<u8>, Vec<u8>>;

impl Options {
    /// For a step, `srun` adds `tasks`. `salloc` starts its command from the same environment.
    pub fn invocation(&self, caller: &Caller) -> Result<Invocation, Failure> {
        let is_batch = self.command == Command::Sbatch;
        let export = self.text("export").filter(|list| !list.is_empty() && !list.eq_ignore_ascii_case("ALL"));
        let mut variables = match self.text("export-file") {
            Some(file) => self.exported_file(file, caller)?,
            None => exported(export.unwrap_or("ALL"), caller),
        };
        let login_environment = is_batch
            && (self.login_environment
                || export.is_some_and(|list| !list.eq_ignore_ascii_case("NIL"))
                || variables.contains_key(b"SLURM_GET_USER_ENV".as_slice()));
        let mut own = self.situation(caller);
        if is_batch {
            own.extend(export.map(|list| ("SLURM_EXPORT_ENV", list.into())));
            own.extend(login_environment.then(|| ("SLURM_GET_USER_ENV", "1".into())));
        }
        variables.extend(own.into_iter().map(|(name, value)| (name.into(), value.into())));
        self.bequeath(&mut variables);

        let umask = variables.remove(b"SLURM_UMASK".as_slice());
        let umask = umask.and_then(|octal| u32::from_str_radix(str::from_utf8(&octal).ok()?, 8).ok());
        let is_chosen = |resource| self.propagate.as_ref().is_none_or(|chosen| chosen.contains(resource));
        let invocation = Invocation {
            arguments: self
                .operands
                .iter()
                .skip(is_batch.into())
                .map(|word| word.as_bytes().to_vec().into())
                .collect(),
            environment: variables
                .into_iter()
                .map(|(name, value)| [name, value].join(&b'=').into())
                .collect(),
            login_environment,
            umask: Some(umask.unwrap_or(caller.umask) & 0o777),
            limits: caller.limits.iter().filter(|limit| is_chosen(&limit.resource)).copied().collect(),
            limits_chosen: self.propagate.is_some(),
            binding: self.binding.clone(),
            tasks: None,
        };
        self.command.within_limit(
            "the environment, with the arguments,",
            invocation.size(),
            MAX_ENVIRONMENT_BYTES,
        )?;
        Ok(invocation)
    }

    fn situation(&self, caller: &Caller) -> Vec<(&'static str, String)> {
        let mut own = vec![("SLURM_PRIO_PROCESS", caller.nice.to_string())];
        if self.job.is_none() {
            own.extend([
                ("SLURM_SUBMIT_DIR", caller.work_dir.clone()),
                ("SLURM_SUBMIT_HOST", caller.host.clone()),
            ]);
            own.extend(self.text("dependency").map(|list| ("SLURM_JOB_DEPENDENCY", list.into())));
        }
        own
    }

    fn bequeath(&self, variables: &mut Variables) {
        let is_step = self.command == Command::Srun;
        if !is_step {
            variables.retain(|name, _| !job_env::is_per_group(name));
        }
        let is_grouped = !is_step && !self.components.is_empty();
        for (group, part) in self.parts().enumerate().take(if is_grouped { usize::MAX } else { 1 }) {
            for (name, value) in part.inheritance() {
                if !is_step || value.is_some() {
                    variables.remove(name.as_bytes());
                }
                let name = if is_grouped { format!("{name}_HET_GROUP_{group}") } else { name.into() };
                variables.extend(value.map(|value| (name.into(), value.into())));
            }
        }
    }

    /// The options that a job's steps take over, where the job's record does not tell the node.
    fn inheritance(&self) -> Vec<(&'static str, Option<String>)> {
        let text = |option| self.text(option).map(String::from);
        let asked = &self.request.resources;
        let (distribution, plane) = match asked.distribution {
            Some(Distribution::Plane(size)) => (Some("plane".into()), Some(size.to_string())),
            Some(Distribution::Arbitrary) => (Some("arbitrary".into()), None),
            _ => (self.text("distribution").map(spell_out), None),
        };
        let task_nodes = (!asked.task_nodes.is_empty()).then(|| hostlist::compress(&asked.task_nodes));
        let mut inherited = vec![
            ("SLURM_GPUS_PER_NODE", text("gpus-per-node")),
            ("SLURM_GPUS_PER_SOCKET", text("gpus-per-socket")),
            ("SLURM_DISTRIBUTION", distribution),
            ("SLURM_DIST_PLANESIZE", plane),
            ("SLURM_ARBITRARY_NODELIST", task_nodes),
        ];
        inherited.extend(self.hint.map(|_| ("SLURM_HINT", text("hint"))));
        inherited.extend(self.binding_inheritance());
        inherited
    }

    fn exported_file(&self, file: &str, caller: &Caller) -> Result<Variables, Failure> {
        let descriptor = values::number::<u32>(file).filter(|descriptor| *descriptor > 2);
        let path = descriptor
            .map_or_else(|| file.into(), |descriptor| PathBuf::from(format!("/dev/fd/{descriptor}")));
        let bytes = (caller.read)(&path, MAX_ENVIRONMENT_BYTES + 1).map_err(|error| {
            self.command.error(format_args!("Could not open user environment file {file}")).hint(error)
        })?;
        self.command.within_limit(file, bytes.len(), MAX_ENVIRONMENT_BYTES)?;
        let entries = bytes.split(|byte| *byte == 0).filter_map(|entry| {
            let equals = entry.iter().position(|byte| *byte == b'=').filter(|at| *at > 0)?;
            Some((entry[..equals].to_vec(), entry[equals + 1..].to_vec()))
        });
        Ok(entries.collect())
    }
}

/// A `--distribution` in lower case, with the default for nodes by its name.
fn spell_out(distribution: &str) -> String {
    match distribution.to_ascii_lowercase() {
        text if ["pack", "nopack"].contains(&text.as_str()) => format!("block,{text}"),
        text => text.strip_prefix('*').map_or(text.clone(), |rest| format!("block{rest}")),
    }
}

/// What an `--export` list selects. Of two entries for one name, the later holds, `ALL` included.
fn exported(list: &str, caller: &Caller) -> Variables {
    let entry = |name: &OsStr, value: &OsStr| (name.as_bytes().to_vec(), value.as_bytes().to_vec());
    let all = || caller.environment.iter().map(|(name, value)| entry(name, value));
    let entries: Vec<_> = split_outside_quotes(list).collect();
    let last_all = entries.iter().rposition(|item| item.eq_ignore_ascii_case("ALL"));
    let mut variables: Variables = all().filter(|(name, _)| name.starts_with(b"SLURM")).collect();
    for (position, item) in entries.into_iter().enumerate() {
        match item.split_once('=') {
            _ if Some(position) == last_all => variables.extend(all()),
            Some(("", _)) => {}
            Some((name, value)) => variables.extend([entry(name.as_ref(), value.as_ref())]),
            None => variables.extend(caller.raw_variable(item).map(|value| entry(item.as_ref(), value))),
        }
    }
    variables
}

/// The quotes stay in the value, as they do in Slurm.
fn split_outside_quotes(list: &str) -> impl Iterator<Item = &str> {
    let mut quote = None;
    list.split(move |letter| {
        match quote {
            Some(open) if open == letter => quote = None,
            None if letter == '"' || letter == '\'' => quote = Some(letter),
            _ => {}
        }
        letter == ',' && quote.is_none()
    })
}
