//! One component of a step, from its options to what the controller and the nodes are told.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use drover_agent::find_program;
use drover_model::{Invocation, Job, Resources, Step, StepNumber, StepRequest, TaskSetup, WindowSize};
use drover_slurm::Failure;
use drover_slurm::job_env::{self, Environment};
use drover_slurm::sbcast::Transfer;
use drover_slurm::submit::{Caller, Options};
use drover_wire::StepPart;

use super::events::Events;
use super::nodes::Listener;
use super::streams::{Routes, Streams};
use crate::slurm::sbcast::send::{self, Delivery};

pub struct Part<'a> {
    options: &'a Options,
    job: Arc<Job>,
    routes: Routes,
    request: StepRequest,
    /// A file that cannot be opened should stop the step from starting, if its name is known yet.
    opened: Option<Streams>,
    /// The program that `--bcast` copies.
    program: Option<(PathBuf, File)>,
}

impl<'a> Part<'a> {
    /// `tasks` is how many all the components are expected to have.
    pub fn new(options: &'a Options, job: Arc<Job>, tasks: u32, caller: &Caller) -> Result<Self, Failure> {
        let request = step_request(options, &job);
        let routes = Routes::new(&options.request, tasks);
        let opened =
            (!routes.need_step_number()).then(|| routes.open(&job, StepNumber::Numbered(0))).transpose()?;
        let program = options.tasks.copy_to.as_ref().and(options.operands.first());
        let program = program.map(|name| open_program(name, options, caller)).transpose()?;
        Ok(Self { options, job, routes, request, opened, program })
    }

    /// `srun` has something to do between the step's creation and its tasks' start.
    pub fn needs_hold(&self) -> bool {
        self.opened.is_none() || self.program.is_some() || self.options.tasks.prolog.is_some()
    }

    pub fn order(
        &self,
        mut invocation: Invocation,
        listener: &Listener,
        terminal: Option<WindowSize>,
        held: bool,
    ) -> StepPart {
        let (options, address) = (self.options, listener.address);
        let mut variables = vec![
            format!("SLURM_LAUNCH_NODE_IPADDR={}", address.ip()),
            format!("SLURM_SRUN_COMM_HOST={}", address.ip()),
            format!("SLURM_SRUN_COMM_PORT={}", address.port()),
            format!("SLURM_STEP_LAUNCHER_PORT={}", address.port()),
        ];
        variables.extend(invocation.umask.map(|umask| format!("SLURM_UMASK={umask:04o}")));
        variables.extend(options.label.then(|| "SLURM_LABELIO=1".into()));
        variables.extend(options.unbuffered.then(|| "SLURM_UNBUFFEREDIO=1".into()));
        if let Some(WindowSize { rows, columns }) = terminal {
            let port = format!("SLURM_PTY_PORT={}", address.port());
            variables.extend([
                port,
                format!("SLURM_PTY_WIN_COL={columns}"),
                format!("SLURM_PTY_WIN_ROW={rows}"),
            ]);
        }
        invocation.environment.extend(variables.into_iter().map(|entry| entry.into_bytes().into()));
        let tasks = &options.tasks;
        invocation.tasks = Some(Box::new(TaskSetup {
            work_dir: options.request.work_dir.to_string(),
            mpi: options.mpi,
            files: self.routes.node_files(),
            input_rank: self.routes.input_rank(),
            label: options.label,
            unbuffered: options.unbuffered || terminal.is_some(),
            terminal,
            held,
            programs: tasks.programs.clone().map(Into::into),
            copied_to: self.copy_destination(),
            copies_libraries: tasks.transfer.libraries,
            prolog: tasks.task_prolog.clone(),
            epilog: tasks.task_epilog.clone(),
            preserves_counts: tasks.preserves_counts,
            ..listener.setup()
        }));
        StepPart {
            job: self.job.id,
            key: drover_wire::new_request_key(),
            request: self.request.clone(),
            invocation,
        }
    }

    fn copy_destination(&self) -> Option<String> {
        let path = self.options.tasks.copy_to.as_ref()?;
        Some(job_env::in_folder(&self.options.request.work_dir, path))
    }

    /// Does what had to wait for the step's number and nodes.
    pub fn prepare(&mut self, step: &Step, events: &Events) -> Result<Streams, Failure> {
        let mut streams =
            self.opened.take().map_or_else(|| self.routes.open(&self.job, step.id.number), Ok)?;
        streams.sinks.label = self.options.label.then(|| step.all_tasks());
        if let (Some((path, source)), Some(destination)) = (self.program.take(), self.copy_destination()) {
            let transfer =
                &Transfer { replace: true, keep_times: true, ..self.options.tasks.transfer.clone() };
            let targets = vec![(self.job.id, step.node_names().into_iter().cloned().collect())];
            Delivery {
                command: "srun",
                path: &path,
                source,
                destination,
                program_of: Some(step.id),
                transfer,
            }
            .to(targets, events)
            .map_err(|failure| Failure { code: 1, ..failure })?;
        }
        Ok(streams)
    }
}

fn open_program(name: &OsStr, options: &Options, caller: &Caller) -> Result<(PathBuf, File), Failure> {
    let mut environment = Environment::default();
    environment.set_bytes("PATH", caller.raw_variable("PATH").unwrap_or_default().as_bytes());
    let path = find_program(name.as_bytes(), &environment, Path::new(&*options.request.work_dir));
    if !path.is_file() {
        return Err(Failure::new(1, format_args!("srun: fatal: Can not execute {}", name.display())));
    }
    send::open("srun", &path).map(|file| (path, file))
}

fn step_request(options: &Options, job: &Job) -> StepRequest {
    let mut request = options.step_request();
    let asked = &mut request.resources;
    // Given only the size of a task, a job of whole nodes has as many tasks as they hold.
    if let (None, None, None, Some(each), Some(run)) =
        (&options.job, asked.tasks, asked.tasks_per_node, asked.cpus_per_task, job.run())
        && run.exclusive
        && asked.gres_per_task.is_empty()
        && asked.tasks_per_gpu.is_none()
    {
        asked.tasks = Some(run.shares.iter().map(|share| (share.cpus.len() / each.max(1)).max(1)).sum());
    }
    if !options.external_launcher {
        return request;
    }
    let Resources { nodes, required_nodes, excluded_nodes, .. } = request.resources;
    let resources = Resources { nodes, required_nodes, excluded_nodes, ..Resources::default() };
    StepRequest { resources, exact: false, overlap: true, ..request }
}

pub fn expected_tasks(options: &Options, job: &Job) -> u32 {
    let asked = step_request(options, job).resources;
    let nodes = asked.nodes.as_ref().map(|nodes| nodes.min);
    let nodes = nodes.or(job.run().map(|run| run.shares.len() as u32)).unwrap_or(1);
    asked.tasks.unwrap_or(nodes.saturating_mul(asked.tasks_per_node.unwrap_or(1)))
}
