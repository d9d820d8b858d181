//! Checks options against each other, and makes the adjustments that Slurm makes.

use std::path::Path;

use drover_model::limits::MAX_TEXT_BYTES;
use drover_model::{Constraint, Distribution, Mail, MemoryRequest, MiB, NodeCount, Refusal};

use super::options::Hint;
use super::{Caller, Command, Options, Script};
use crate::{Failure, job_env, messages, values};

impl Options {
    pub(super) fn settle(&mut self, script: Option<&Script>, caller: &Caller) -> Result<(), Failure> {
        self.refuse_conflicts()?;
        if self.verbose {
            self.list_given();
        }
        self.read_binding(caller)?;
        self.settle_identity(script, caller)?;
        self.settle_memory()?;
        let per_task = self.per_task()?;
        self.request.resources.licenses_per_task = per_task.licenses;
        self.settle_cpus(per_task.cpus)?;
        self.settle_hint();
        self.settle_gres(per_task.gres)?;
        self.settle_hosts(caller)?;
        self.settle_programs(caller)?;
        self.settle_counts()?;
        self.settle_gpu_counts()?;
        self.check_relative(caller)?;
        self.settle_licenses()?;
        self.settle_features()?;
        self.settle_binding()?;
        let mail = self.request.mail.as_ref().filter(|mail| !mail.events.is_empty() && !self.quiet);
        if let Some(text) = mail.and_then(|mail| mail.address.as_ref()).filter(|it| !Mail::is_address(it)) {
            self.warnings +=
                &Failure::hint_line(format_args!("no mail will be sent: {text:?} is not an address"));
        }
        Ok(())
    }

    /// What stands before the reason when this job is refused.
    pub fn refusal_prefix(&self) -> String {
        let (name, context) = (self.command.name(), self.command.refusal_context());
        if self.test_only { "allocation failure: ".into() } else { format!("{name}: error: {context}: ") }
    }

    /// A fault that Slurm leaves to its controller, in the controller's words.
    pub(super) fn refusal(&self, refusal: &Refusal, advice: impl std::fmt::Display) -> Failure {
        Failure::new(1, self.refusal_prefix() + messages::words(refusal)).hint(advice)
    }

    fn refuse_conflicts(&self) -> Result<(), Failure> {
        let command = self.command;
        if self.quiet && self.verbose {
            Err(command.error("don't specify both --verbose (-v) and --quiet (-Q)"))
        } else if self.has_written("exclusive") && self.has("oversubscribe") {
            Err(command.fatal("--exclusive and --oversubscribe options are mutually exclusive"))
        } else if self.has_written("exclusive") && self.has_written("overlap") {
            Err(command.error("--exclusive and --overlap are mutually exclusive"))
        } else if self.has("core-spec")
            && self.has("thread-spec")
            && self.has_written("core-spec") == self.has_written("thread-spec")
        {
            Err(command.fatal("-S/--core-spec and --thread-spec options are mutually exclusive"))
        } else if self.relative.is_some() && self.job.is_none() {
            Err(command.fatal("--relative option invalid for job allocation request"))
        } else if self.relative.is_some() && (self.has("nodelist") || self.has("exclude")) {
            Err(command.error("-r,--relative not allowed with -w,--nodelist or -x,--exclude."))
        } else if command == Command::Srun && self.operands.is_empty() {
            Err(command.fatal("No command given to execute."))
        } else {
            Ok(())
        }
    }

    fn list_given(&mut self) {
        let rule = format!("{0} {0}", "-".repeat(20));
        let options = self
            .given
            .iter()
            .map(|(option, (_, value))| format!("{option:<20}: {}", value.as_deref().unwrap_or("set")));
        let lines = ["defined options".into(), rule.clone()]
            .into_iter()
            .chain(options)
            .chain([rule, "end of defined options".into()]);
        self.warnings.extend(lines.map(|line| format!("{}: {line}\n", self.command.name())));
    }

    fn settle_identity(&mut self, script: Option<&Script>, caller: &Caller) -> Result<(), Failure> {
        let program = self.operands.first().map(Path::new);
        // A step does not take the name of the job around it.
        if self.request.name.is_empty() || self.job.is_some() && !self.has_written("job-name") {
            let file = program.and_then(Path::file_name).unwrap_or_default();
            self.request.name = match (self.command, script) {
                (Command::Salloc, _) if self.request.unattended => "no-shell".into(),
                (Command::Salloc, _) => "interactive".into(),
                (_, Some(script)) => script.name.clone(),
                (_, None) => file.to_string_lossy().into(),
            };
        }
        let request = &mut self.request;
        request.command = match script {
            Some(script) => script.path.as_deref().map(Into::into),
            None => program.map(|path| path.to_string_lossy().into()),
        };
        request.work_dir = match &*request.work_dir {
            "" => caller.work_dir.as_str().into(),
            folder => job_env::in_folder(&caller.work_dir, folder).into(),
        };
        request.submit_host.clone_from(&caller.host);
        request.submit_session = caller.session;
        self.hold |= request.priority.take_if(|priority| *priority == 0).is_some();
        self.command.within_limit("the path of the working folder", request.work_dir.len(), MAX_TEXT_BYTES)
    }

    fn settle_memory(&mut self) -> Result<(), Failure> {
        let kinds = [
            ("mem", self.memory_per_node.map(MemoryRequest::PerNode)),
            ("mem-per-cpu", self.memory_per_cpu.map(MemoryRequest::PerCpu)),
            ("mem-per-gpu", self.memory_per_gpu.map(MemoryRequest::PerGpu)),
        ];
        let any_is_written = kinds.iter().any(|(option, _)| self.has_written(option));
        let counted = kinds.iter().filter(|(option, _)| self.has_written(option) == any_is_written);
        self.request.resources.memory =
            match counted.filter_map(|(_, request)| *request).collect::<Vec<_>>()[..] {
                [] | [MemoryRequest::PerGpu(MiB::ZERO)] => None,
                [MemoryRequest::PerCpu(MiB::ZERO)] => Some(MemoryRequest::PerNode(MiB::ZERO)),
                [request] => Some(request),
                _ if any_is_written => {
                    return Err(self
                        .command
                        .fatal("--mem, --mem-per-cpu, and --mem-per-gpu are mutually exclusive."));
                }
                // One of them is left over from a job that submitted this one, and the job knows which.
                _ if self.job.is_some() => None,
                _ => {
                    let names = "SLURM_MEM_PER_CPU, SLURM_MEM_PER_GPU, and SLURM_MEM_PER_NODE";
                    return Err(self.command.fatal(format_args!("{names} are mutually exclusive.")));
                }
            };
        Ok(())
    }

    /// `tres_cpus` is what `--tres-per-task` asks for.
    fn settle_cpus(&mut self, tres_cpus: Option<u32>) -> Result<(), Failure> {
        let tres_is_written = self.has_written("tres-per-task") && tres_cpus.is_some();
        if tres_is_written && self.has_written("cpus-per-task") {
            let message =
                "You can not have --tres-per-task=cpu= and --cpus-per-task please use one or the other";
            return Err(self.command.fatal(message));
        }
        let written =
            (tres_is_written || self.has_written("cpus-per-task"), self.has_written("cpus-per-gpu"));
        let resources = &mut self.request.resources;
        if tres_is_written || resources.cpus_per_task.is_none() {
            resources.cpus_per_task = tres_cpus;
        }
        match written {
            _ if resources.cpus_per_task.is_none() || resources.cpus_per_gpu.is_none() => {}
            (true, false) => resources.cpus_per_gpu = None,
            (false, true) => resources.cpus_per_task = None,
            _ => {
                let options = "--cpus-per-task, --tres-per-task=cpu:#, and --cpus-per-gpu";
                return Err(self.command.fatal(format_args!("{options} are mutually exclusive")));
            }
        }
        Ok(())
    }

    fn settle_hint(&mut self) {
        let rivals = ["threads-per-core", "ntasks-per-core", "extra-node-info"];
        let hint_yields = rivals
            .iter()
            .any(|rival| self.has_written(rival) || self.has(rival) && !self.has_written("hint"));
        self.hint.take_if(|_| hint_yields);
        if let Some(hint) = self.hint {
            let resources = &mut self.request.resources;
            resources.threads_per_core = (hint != Hint::AllThreads).then_some(1);
            if hint == Hint::OneCorePerSocket {
                resources.cores_per_socket = Some(1);
            }
        }
    }

    fn settle_counts(&mut self) -> Result<(), Failure> {
        let recounts_tasks = self.has_written("nodes") && !self.has_written("ntasks");
        let shape_is_whole = self.has("extra-node-info");
        let packs =
            self.request.resources.distribution == Some(Distribution::Packed) && !self.has_written("nodes");
        let resources = &mut self.request.resources;
        resources.nodes.take_if(|_| packs && resources.tasks.is_some());
        if recounts_tasks && resources.tasks_per_node.is_some() {
            resources.tasks = None;
        }
        if let Some(nodes) = resources.nodes.as_mut().filter(|nodes| nodes.sizes.is_empty()) {
            nodes.min = nodes.min.max(1).min(nodes.max);
        }
        if resources.nodes.as_ref().is_some_and(|nodes| nodes.min == 0) {
            return Err(self.refusal(&Refusal::BadNodeCount, "a job needs at least one node"));
        }
        let named = u32::try_from(resources.required_nodes.len()).unwrap_or(u32::MAX);
        let least_nodes = resources.nodes.as_ref().map_or(named.max(1), |nodes| nodes.min);
        let threads = [resources.sockets_per_node, resources.cores_per_socket, resources.threads_per_core];
        let threads = threads.into_iter().flatten().fold(1, u32::saturating_mul);
        if threads > 1 && (resources.nodes.is_some() || shape_is_whole) && resources.tasks_per_node.is_none()
        {
            resources.tasks.get_or_insert(least_nodes.saturating_mul(threads));
        }
        let Some(tasks) = resources.tasks else { return Ok(()) };
        if let Some(nodes) = &mut resources.nodes {
            nodes.sizes.retain(|size| *size <= tasks);
            nodes.max = nodes.sizes.last().copied().unwrap_or(nodes.max.min(tasks));
        }
        if tasks < least_nodes {
            resources.nodes = Some(NodeCount::exactly(tasks));
            self.warn(format_args!(
                "can't run {tasks} processes on {least_nodes} nodes, setting nnodes to {tasks}"
            ));
        }
        self.check_layout(tasks)
    }

    fn check_relative(&self, caller: &Caller) -> Result<(), Failure> {
        let (Some(skipped), Some(nodes)) = (self.relative, &self.request.resources.nodes) else {
            return Ok(());
        };
        let held = caller.group_variable("SLURM_JOB_NUM_NODES", self.het_group);
        match held.and_then(|count| values::number::<u32>(count.to_str()?)) {
            Some(held) if skipped.saturating_add(nodes.min) > held && !self.has_written("jobid") => {
                let source = if self.has_written("nodes") { "--nodes" } else { "SLURM_JOB_NUM_NODES" };
                Err(self.command.error(format_args!(
                    "--relative and {source} option incompatible with count of allocated nodes ({skipped}+{}>{held})",
                    nodes.min
                )))
            }
            _ => Ok(()),
        }
    }

    fn check_layout(&mut self, tasks: u32) -> Result<(), Failure> {
        let resources = &mut self.request.resources;
        let Some(NodeCount { min, max, .. }) = resources.nodes else { return Ok(()) };
        if let Some(Distribution::Plane(size)) = resources.distribution
            && (min - 1).saturating_mul(size) >= tasks
        {
            return Err(self.command.error("Too few processes for the requested {plane,node} distribution"));
        }
        let overflows =
            |per_node: &mut u32| self.command == Command::Srun && per_node.saturating_mul(max) < tasks;
        if let Some(per_node) = resources.tasks_per_node.take_if(overflows) {
            self.warn(format_args!(
                "can't honor --ntasks-per-node set to {per_node} which doesn't match the requested tasks {tasks} \
                 with the maximum number of requested nodes {max}. Ignoring --ntasks-per-node."
            ));
        }
        Ok(())
    }

    fn settle_features(&mut self) -> Result<(), Failure> {
        let read = |option, refusal: fn(String) -> Refusal| {
            let parse =
                |text| values::constraint(text).map_err(|error| self.refusal(&refusal(String::new()), error));
            Ok::<_, Failure>(
                self.text(option).filter(|text| !text.is_empty()).map(parse).transpose()?.map(Box::new),
            )
        };
        let (constraint, preference) =
            (read("constraint", Refusal::UnknownFeature)?, read("prefer", Refusal::UnknownPreference)?);
        let is_subset = |batch: &Constraint| {
            let known = constraint.as_deref().map(Constraint::features).unwrap_or_default();
            batch.mix.is_none() && batch.features().iter().all(|feature| known.contains(feature))
        };
        let batch = self.text("batch").filter(|text| !text.is_empty()).map(|text| {
            values::constraint(text).ok().filter(is_subset).map(Box::new).ok_or_else(|| {
                Failure::new(
                    1,
                    self.refusal_prefix() + "Job --batch option is invalid or not a subset of --constraint",
                )
            })
        });
        let batch = batch.transpose()?;
        let resources = &mut self.request.resources;
        (resources.constraint, resources.preference, resources.batch_constraint) =
            (constraint, preference, batch);
        Ok(())
    }
}
