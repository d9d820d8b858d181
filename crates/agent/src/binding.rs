//! Binds a task to its part of its step's CPUs, memory and GPUs. Each task does this for itself, after
//! the fork, and all of a node's tasks work out the same division.

mod cpus;
mod gpus;
mod memory;

use std::io::{self, Write};

use drover_model::{Binding, CpuRule, IndexSet, Purpose, StepRequest, StepShare};
use drover_slurm::job_env::{self, BoundTask, Environment};
use drover_wire::Launch;
use nix::sched::{CpuSet, sched_setaffinity};
use nix::unistd::Pid;

use self::cpus::{Demand, Masks, StepCpus};
use self::gpus::StepGpus;
use crate::gpu::granted;
use crate::hardware::HostCpus;
use crate::protocol::Site;
use crate::supervisor::describe;

pub struct Placement<'a> {
    pub launch: &'a Launch,
    pub site: &'a Site,
    pub share: &'a StepShare,
    pub index: usize,
    pub rank: u32,
}

impl Placement<'_> {
    /// Binds this process, and tells it so.
    pub fn apply(&self, environment: &mut Environment) -> Result<(), String> {
        let Self { launch, site, share, .. } = *self;
        // A script or an MPI's daemon starts tasks of its own, so it keeps all that its step has.
        let request = launch.step.launcher.as_ref().map(|launcher| &launcher.request);
        let Some(request) = request.filter(|request| request.purpose == Purpose::Tasks) else {
            if !launch.emulated {
                // Where a sandbox forbids it, the job runs as it would with no binding.
                let _ = pin(&site.cpus.of(launch.hardware.topology, &share.cpus));
            }
            self.show_gpus(&granted(&share.gres), environment);
            return Ok(());
        };
        let (binding, topology) = (&launch.invocation.binding, launch.hardware.topology);
        environment.describe_binding(binding);
        if launch.emulated {
            let cpus = || StepCpus::new(&HostCpus::pretend(topology), topology, &share.cpus);
            let sockets = std::cell::LazyCell::new(|| cpus().sockets_of(&share.cpus));
            self.bind_gpus(&|_, socket| sockets.contains(socket), environment);
            return Ok(());
        }
        let cpus = StepCpus::new(&site.cpus, topology, &share.cpus);
        let masks = cpus.bind(&binding.cpus, self.demand(request), site.cpus.highest())?;
        self.bind_cpus(&masks, environment)?;
        self.bind_memory(&masks.of(self.index))?;
        self.bind_gpus(&|task, socket| cpus.sockets_of(&masks.of(task)).contains(socket), environment);
        Ok(())
    }

    fn binding(&self) -> &Binding {
        &self.launch.invocation.binding
    }

    fn demand(&self, request: &StepRequest) -> Demand {
        let (asked, job) = (&request.resources, &self.launch.job.request.resources);
        let tasks = self.share.ranks.len().max(1);
        let for_gpus =
            asked.cpus_per_gpu.map(|each| each.saturating_mul(granted(&self.share.gres).len()) / tasks);
        Demand {
            tasks,
            cpus_per_task: asked.cpus_per_task.or(for_gpus).unwrap_or(1).max(1),
            threads_per_core: asked.threads_per_core.or(job.threads_per_core),
        }
    }

    fn task(&self) -> BoundTask<'_> {
        BoundTask {
            node: self.site.node.as_str(),
            rank: self.rank,
            index: self.index,
            pid: std::process::id(),
        }
    }

    fn bind_cpus(&self, masks: &Masks, environment: &mut Environment) -> Result<(), String> {
        let (binding, own) = (&self.binding().cpus, masks.of(self.index));
        if let Err(error) = pin(&own) {
            // A sandbox may forbid it, which matters only to a user who asked.
            if binding.rule.as_ref().is_none_or(|rule| *rule == CpuRule::Unbound) {
                return Ok(());
            }
            return Err(format!("cannot bind task {} to CPUs {own}: {}", self.rank, describe(&error.into())));
        }
        let mut rule = binding.rule.as_ref();
        if let Masks::Chosen(masks) = masks {
            environment.describe_masks(binding.verbose, masks, self.site.cpus.highest());
            rule = None;
        }
        if binding.verbose {
            say(&self.task().cpu_line(rule, &own));
        }
        Ok(())
    }

    fn bind_memory(&self, cpus: &IndexSet) -> Result<(), String> {
        let (binding, host) = (&self.binding().memory, &self.site.cpus);
        let chosen =
            binding.rule.as_ref().map_or(Ok(None), |rule| memory::choose(rule, host, cpus, self.index))?;
        // Where there is one NUMA node, memory is on it whatever the kernel allows.
        if let Some(domains) = &chosen
            && let Err(error) = memory::bind(domains, binding.prefer)
            && host.domains.len() > 1
        {
            return Err(format!(
                "cannot bind task {} to NUMA nodes {domains}: {}",
                self.rank,
                describe(&error)
            ));
        }
        if binding.verbose {
            say(&self.task().memory_line(binding, &chosen.unwrap_or_else(|| memory::all_domains(host))));
        }
        Ok(())
    }

    /// `runs_on` tells whether a task runs on a socket.
    fn bind_gpus(&self, runs_on: &dyn Fn(usize, u32) -> bool, environment: &mut Environment) {
        let (binding, all) = (&self.binding().gpus, granted(&self.share.gres));
        let Some(rule) = binding.rule.as_ref().filter(|_| !all.is_empty()) else {
            self.show_gpus(&all, environment);
            return;
        };
        let sockets = &self.launch.hardware.gpu_sockets;
        let is_near = &|task, gpu: u32| sockets.get(gpu as usize).is_none_or(|&socket| runs_on(task, socket));
        let is_confined = self.site.confines_devices(self.launch);
        let mut own = StepGpus { grants: &self.share.gres, is_confined, is_near }.of(rule, self.index);
        if own.is_empty() {
            let request = String::from_utf8_lossy(environment.get("SLURM_TRES_BIND").unwrap_or_default());
            say(&job_env::error_line(format_args!(
                "Bind request {request} does not specify any devices within the allocation for task {}. \
                 Binding to the first device in the allocation instead.",
                self.index
            )));
            own = all.lowest(1);
        }
        environment.set("SLURM_STEP_GPUS", job_env::numbers(&own));
        let shown = self.show_gpus(&own, environment);
        if binding.verbose {
            say(&job_env::gpu_line(&own, &all, &shown));
        }
    }

    /// Returns what runtimes are told.
    fn show_gpus(&self, visible: &IndexSet, environment: &mut Environment) -> String {
        let Self { launch, site, share, .. } = *self;
        if launch.hardware.gpus() == 0 && site.gpus.is_empty() {
            return String::new();
        }
        let confined_to = site.confines_devices(launch).then(|| granted(&share.gres));
        site.gpus.show(
            visible,
            confined_to.as_ref(),
            launch.hardware.gpu_setup.runtimes.as_deref(),
            environment,
        )
    }
}

fn pin(cpus: &IndexSet) -> nix::Result<()> {
    let mut set = CpuSet::new();
    cpus.iter().try_for_each(|cpu| set.set(cpu as usize))?;
    sched_setaffinity(Pid::from_raw(0), &set)
}

fn say(line: &str) {
    let _ = io::stderr().write_all(line.as_bytes());
}
