//! The binding that options ask for, or imply.

use drover_model::limits::MAX_TEXT_BYTES;
use drover_model::{CpuLevel, CpuRule, Dealing, Distribution, GPU, GpuBinding, GpuRule, SHARD};

use super::{Caller, Command, Options};
use crate::{Failure, job_env, values};

impl Options {
    /// Comes before `--hint` is read, which yields to a kind of binding.
    pub(super) fn read_binding(&mut self, caller: &Caller) -> Result<(), Failure> {
        let command = self.command;
        let cpus = values::cpu_binding(self.text("cpu-bind").unwrap_or_default());
        let (mut cpus, has_rank) = cpus.map_err(|why| {
            let fatal = command.fatal("Failed to parse --cpu-bind= values.");
            Failure { stderr: command.error(why).stderr + &fatal.stderr, ..fatal }
        })?;
        if has_rank {
            self.warnings += "srun: Ignoring --cpu-bind=rank. Rank binding is obsolete.\n";
        }
        if !self.has_written("cpu-bind") && caller.variable("SLURM_CPU_BIND_TYPE").is_some() {
            // The masks of the step that this command runs in would seldom fit its own.
            cpus.rule.take_if(|rule| matches!(rule, CpuRule::Cpus(_)));
        }
        if cpus.rule.is_some() && (self.has_written("cpu-bind") || !self.has_written("hint")) {
            self.hint = None;
        }
        self.binding.cpus = cpus;
        let memory = values::memory_binding(self.text("mem-bind").unwrap_or_default());
        self.binding.memory = memory.map_err(|why| command.misuse(why))?;
        Ok(())
    }

    /// Comes once the request is complete.
    pub(super) fn settle_binding(&mut self) -> Result<(), Failure> {
        let (implied, across_sockets, across_cores) =
            (self.implied_level(), self.dealing(1), self.dealing(2));
        let is_plane = matches!(self.request.resources.distribution, Some(Distribution::Plane(_)));
        let cpus = &mut self.binding.cpus;
        cpus.rule = cpus.rule.take().or(implied.map(CpuRule::To));
        cpus.across_sockets = across_sockets.or(is_plane.then_some(Dealing::WhenEmpty));
        cpus.across_cores = across_cores;

        let parts = self.tres_bind()?;
        let of =
            |name| parts.iter().filter_map(|part| values::gres_binding(part)).find(|(own, _)| *own == name);
        let mut gpus = of(GPU).or(of(SHARD)).map_or_else(GpuBinding::default, |(_, binding)| binding);
        let letters = self.text("accel-bind").unwrap_or_default();
        gpus.verbose |= letters.contains('v');
        gpus.rule = gpus.rule.or(letters.contains('g').then_some(GpuRule::Closest));
        self.binding.gpus = gpus;
        let text = parts.join("+");
        self.command.within_limit("the value of --tres-bind", text.len(), MAX_TEXT_BYTES)?;
        self.request.resources.tres_bind = Some(text).filter(|text| !text.is_empty());
        Ok(())
    }

    /// What a job's steps take over.
    pub(super) fn binding_inheritance(&self) -> Vec<(&'static str, Option<String>)> {
        let mut inherited = vec![("SLURM_TRES_BIND", self.request.resources.tres_bind.clone())];
        if self.command != Command::Srun && self.has("mem-bind") {
            let memory = &self.binding.memory;
            inherited.push(("SLURM_MEM_BIND", Some(job_env::memory_binding(memory))));
            inherited.push(("SLURM_MEM_BIND_VERBOSE", Some(job_env::verbosity(memory.verbose).into())));
        }
        inherited
    }

    fn implied_level(&self) -> Option<CpuLevel> {
        let asked = &self.request.resources;
        let hint = self.hint.and(self.text("hint")).map(str::to_ascii_lowercase);
        let shape = self.text("extra-node-info").map(|shape| shape.split(':').count());
        Some(match (asked.tasks_per_core, hint, shape) {
            (_, None, _) if self.has("threads-per-core") => CpuLevel::Thread,
            (Some(1), ..) => CpuLevel::Core,
            (Some(_), ..) => CpuLevel::Thread,
            (_, Some(hint), _) if hint.contains("_bound") => CpuLevel::Core,
            (_, Some(_), _) | (.., Some(3..)) => CpuLevel::Thread,
            (.., Some(2)) => CpuLevel::Core,
            (.., Some(_)) => CpuLevel::Socket,
            _ => return asked.tasks_per_socket.map(|_| CpuLevel::Socket),
        })
    }

    /// A level of `--distribution`, counted from 0.
    fn dealing(&self, level: usize) -> Option<Dealing> {
        let levels = self.text("distribution")?.split(',').find(|word| word.contains(':'))?;
        match &*levels.split(':').nth(level)?.to_ascii_lowercase() {
            "block" => Some(Dealing::WhenEmpty),
            "cyclic" => Some(Dealing::AfterEachTask),
            "fcyclic" => Some(Dealing::AfterEachCpu),
            _ => None,
        }
    }

    /// The parts of `--tres-bind`, with those that other options stand for.
    fn tres_bind(&self) -> Result<Vec<String>, Failure> {
        let given = self.text("tres-bind").unwrap_or_default().split_terminator('+');
        let mut parts: Vec<String> = given.map(Into::into).collect();
        if let Some(part) = parts.iter().find(|part| values::gres_binding(part).is_none()) {
            let words = self.refusal_prefix() + "Invalid Trackable RESource (TRES) specification";
            return Err(
                Failure::new(1, words).hint(format_args!("`{part}` is not like gres/gpu:[verbose,]TYPE"))
            );
        }
        let asked = &self.request.resources;
        let per_task = [GPU, SHARD].into_iter().filter_map(|name| {
            let counts = asked.gres_per_task.iter().filter(|gres| gres.name == name).map(|gres| gres.count);
            let count = u32::try_from(counts.fold(0, u64::saturating_add)).ok().filter(|&count| count > 0)?;
            Some((name, format!("per_task:{count}")))
        });
        let single = asked.tasks_per_gpu.filter(|_| self.command == Command::Srun);
        // A step's own count replaces the binding that its job's count implied.
        let recounts = !self.has_written("tres-bind")
            && ["gpus-per-task", "tres-per-task", "ntasks-per-gpu"]
                .iter()
                .any(|option| self.has_written(option));
        for (name, how) in per_task.chain(single.map(|tasks| (GPU, format!("single:{tasks}")))) {
            let prefix = format!("gres/{name}:");
            parts.retain(|part| {
                !(recounts && part.strip_prefix(&prefix).is_some_and(|it| it.starts_with("per_task")))
            });
            if !parts.iter().any(|part| part.starts_with(&prefix)) {
                parts.push(prefix + &how);
            }
        }
        if let Some(how) = self.text("gpu-bind") {
            let part = format!("gres/{GPU}:{how}");
            if values::gres_binding(&part).is_none() {
                return Err(self.command.misuse(format_args!("Invalid --gpu-bind argument: {how}")));
            } else if self.has_written("gpu-bind") || !self.has_written("tres-bind") {
                parts.retain(|part| !part.starts_with("gres/gpu:"));
                parts.push(part);
            }
        }
        Ok(parts)
    }
}

#[cfg(test)]
mod tests {
    use super::super::tests::read;
    use super::Command::{Sbatch, Srun};
    use crate::job_env::Environment;

    #[test]
    fn tasks_are_told_of_their_binding_in_slurms_words() {
        for (variables, flags, expected) in [
            ("", "-n2", ""),
            ("", "--cpu-bind=CORE,v", "verbose,cores"),
            ("", "--cpu-bind=verbose", "verbose"),
            ("", "--cpu-bind=map_cpu:1,0*2", "quiet,map_cpu:1,0,0"),
            ("", "--cpu-bind=mask_cpu=0x3,c,verbose", "verbose,mask_cpu:3,c"),
            ("", "--cpu-bind=map_ldom:0x10", "quiet,map_ldom:16"),
            ("", "--cpu-bind=rank", ""),
            ("", "--threads-per-core=1 --cpu-bind=v", "verbose,threads"),
            ("", "--ntasks-per-core=1 --hint=nomultithread", "quiet,cores"),
            ("", "--ntasks-per-socket=1 --hint=nomultithread", "quiet,threads"),
            ("", "--hint=compute_bound", "quiet,cores"),
            ("", "--ntasks-per-socket=1", "quiet,sockets"),
            ("", "-B 1:2", "quiet,cores"),
            ("SLURM_CPU_BIND=quiet,mask_cpu:0x3 SLURM_CPU_BIND_TYPE=mask_cpu:", "", ""),
            ("SLURM_CPU_BIND=mask_cpu:3", "", "quiet,mask_cpu:3"),
            ("", "--mem-bind=p,map_mem:0", "quiet,prefer,map_mem:0"),
            ("", "--mem-bind=v,local", "verbose,local"),
        ] {
            let mut environment = Environment::default();
            environment.describe_binding(&read(Srun, "", variables, flags).unwrap().binding);
            let found = environment.get("SLURM_CPU_BIND").or(environment.get("SLURM_MEM_BIND"));
            assert_eq!(str::from_utf8(found.unwrap_or_default()), Ok(expected), "{flags}");
        }
    }

    #[test]
    fn gpu_binding_comes_from_the_most_direct_option() {
        let inherited = "SLURM_TRES_BIND=gres/gpu:per_task:1";
        for (command, variables, flags, expected) in [
            (Sbatch, "", "--gpu-bind=verbose,single:2", "gres/gpu:verbose,single:2"),
            (
                Srun,
                "",
                "--tres-bind=gres/gpu:none+gres/nic:closest --gpu-bind=closest",
                "gres/nic:closest+gres/gpu:closest",
            ),
            (Sbatch, "", "-n2 --gpus-per-task=a100:2", "gres/gpu:per_task:2"),
            (Sbatch, "", "-n2 --ntasks-per-gpu=2", ""),
            (Srun, "", "-n2 --ntasks-per-gpu=2", "gres/gpu:single:2"),
            (Srun, "", "-n2 --tres-per-task=gres/shard=1", "gres/shard:per_task:1"),
            (Srun, inherited, "-n1 --gpus-per-task=2", "gres/gpu:per_task:2"),
            (Srun, inherited, "", "gres/gpu:per_task:1"),
            (Srun, inherited, "--gpu-bind=none", "gres/gpu:none"),
        ] {
            let found = read(command, "", variables, flags).unwrap().request.resources.tres_bind.clone();
            assert_eq!(found.unwrap_or_default(), expected, "{flags}");
        }
    }

    #[test]
    fn a_bad_binding_fails_as_in_slurm() {
        for (flags, code, words) in [
            (
                "--cpu-bind=foo",
                1,
                "srun: error: unrecognized --cpu-bind argument \"foo\"\nsrun: fatal: Failed",
            ),
            ("--mem-bind=map_mem:", 255, "srun: error: missing list for \"--mem-bind=map_mem:<list>\""),
            ("--gpu-bind=verbose", 255, "srun: error: Invalid --gpu-bind argument: verbose"),
            ("--tres-bind=gpu:closest", 1, "srun: error: Unable to allocate resources: Invalid Trackable"),
            ("--accel-bind=x", 255, "srun: error: Invalid --accel-bind specification"),
        ] {
            let failure = read(Srun, "", "", flags).unwrap_err();
            assert!(failure.code == code && failure.stderr.starts_with(words), "{failure:?}");
        }
    }
}
