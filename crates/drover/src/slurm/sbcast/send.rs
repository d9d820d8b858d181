//! Sends a file to nodes a piece at a time, so that its size costs no memory.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Instant;

use drover_agent::describe;
use drover_model::{
    Exit, Invocation, JobId, Mpi, NodeName, Purpose, Resources, Step, StepId, StepRequest, TaskSetup,
};
use drover_slurm::sbcast::{self, Transfer};
use drover_slurm::{Failure, display};
use drover_wire::file_copy::{Header, PIECE_BYTES, Piece};
use drover_wire::task_io::FromTasks;
use drover_wire::{ClientError, Reply, Request, StepPart, frame};

use crate::slurm::call_failure;
use crate::slurm::srun::events::{self, Event, Events, interrupts};
use crate::slurm::srun::links::Links;
use crate::slurm::srun::nodes::Listener;
use crate::slurm::srun::streams::Sinks;

pub struct Delivery<'a> {
    pub command: &'static str,
    pub path: &'a Path,
    pub source: File,
    pub destination: String,
    pub program_of: Option<StepId>,
    pub transfer: &'a Transfer,
}

pub fn open(command: &str, path: &Path) -> Result<File, Failure> {
    let file = File::open(path).and_then(|file| match file.metadata()?.is_dir() {
        true => Err(nix::Error::EISDIR.into()),
        false => Ok(file),
    });
    file.map_err(|cause| {
        Failure::error(1, command, format_args!("Can't open `{}`: {}", path.display(), describe(&cause)))
    })
}

impl Delivery<'_> {
    /// When it succeeds, no event of its own is left in the queue.
    pub fn to(self, targets: Vec<(JobId, Vec<NodeName>)>, events: &Events) -> Result<(), Failure> {
        let libraries = if self.transfer.libraries { self.libraries()? } else { Vec::new() };
        let steps = self.start_receivers(targets, events)?;
        let nodes: Vec<_> = steps.iter().flat_map(|step| step.node_names()).collect();
        let mut line = Line {
            delivery: &self,
            events,
            links: Links::new(nodes.len()),
            threads: 0,
            nodes,
            failure: Failure::silent(0),
            has_answer: false,
        };
        // The controller alone hears of a node that never dials.
        events.await_steps(steps.iter().map(|step| step.id).collect());
        line.send_file(&self.source, self.path, None)?;
        for (name, path) in libraries {
            line.send_file(&open(self.command, &path)?, &path, Some(name))?;
        }
        line.send(Vec::new())?;
        line.until(|line| line.has_answer && line.threads == 0)?;
        line.verdict()
    }

    fn error(&self, message: impl std::fmt::Display) -> Failure {
        Failure::error(1, self.command, message)
    }

    fn libraries(&self) -> Result<Vec<(String, PathBuf)>, Failure> {
        let listing =
            events::command("ldd").arg(Path::new(".").join(self.path)).stdin(Stdio::null()).output();
        let listing =
            listing.map_err(|cause| self.error(format_args!("Cannot run ldd: {}", describe(&cause))))?;
        let listing = String::from_utf8_lossy(&listing.stdout);
        let is_wanted = |path: &Path| !self.transfer.excluded.iter().any(|folder| path.starts_with(folder));
        Ok(sbcast::libraries(&listing)
            .filter(|(_, path)| is_wanted(path))
            .map(|(name, path)| (name.into(), path))
            .collect())
    }

    fn start_receivers(
        &self,
        targets: Vec<(JobId, Vec<NodeName>)>,
        events: &Events,
    ) -> Result<Vec<Arc<Step>>, Failure> {
        let listener = Listener::open(self.command)?;
        let part = |(job, required_nodes)| StepPart {
            job,
            key: drover_wire::new_request_key(),
            request: StepRequest {
                name: "sbcast".into(),
                resources: Resources { required_nodes, ..Resources::default() },
                purpose: Purpose::Errand,
                ..StepRequest::default()
            },
            invocation: Invocation {
                arguments: ["sbcast", super::RECEIVE].map(|word| word.as_bytes().to_vec().into()).into(),
                tasks: Some(Box::new(TaskSetup {
                    work_dir: "/".into(),
                    mpi: Some(Mpi::None),
                    ..listener.setup()
                })),
                ..Invocation::default()
            },
        };
        let steps = match events
            .call_now(&Request::StartStep { parts: targets.into_iter().map(part).collect(), wait: false })
        {
            Ok(Reply::Steps(steps, _)) => steps,
            other => {
                let prefix = format!("{}: error: Unable to reach the job's nodes: ", self.command);
                return Err(call_failure(&prefix, &other.err().unwrap_or_else(ClientError::unexpected)));
            }
        };
        let parts = steps
            .iter()
            .map(|step| Ok((step.clone(), Sinks::standard([None; 2], None)?)))
            .collect::<io::Result<_>>();
        listener.serve(parts.map_err(|cause| self.error(describe(&cause)))?, events)?;
        Ok(steps)
    }
}

/// The connections to the receivers. One that fails does not stop the others.
struct Line<'a> {
    delivery: &'a Delivery<'a>,
    events: &'a Events,
    links: Links,
    nodes: Vec<&'a NodeName>,
    /// Connections whose threads have yet to say their last.
    threads: usize,
    has_answer: bool,
    /// Its code is the number of the first error.
    failure: Failure,
}

impl Line<'_> {
    fn send_file(&mut self, file: &File, path: &Path, library: Option<String>) -> Result<(), Failure> {
        let delivery = self.delivery;
        let failure = |cause: io::Error| {
            delivery.error(format_args!("Can't read `{}`: {}", path.display(), describe(&cause)))
        };
        let found = file.metadata().map_err(failure)?;
        let times = found.accessed().ok().zip(found.modified().ok());
        // An earlier time cannot be written in a message.
        let times = times
            .map(|(read, changed)| (read.max(std::time::UNIX_EPOCH), changed.max(std::time::UNIX_EPOCH)));
        self.send_piece(&Piece::Start(Header {
            destination: delivery.destination.clone(),
            program_of: delivery.program_of,
            library,
            replace: delivery.transfer.replace,
            mode: found.mode(),
            times: times.filter(|_| delivery.transfer.keep_times),
        }))?;
        loop {
            let mut bytes = Vec::with_capacity(PIECE_BYTES);
            if file.take(PIECE_BYTES as u64).read_to_end(&mut bytes).map_err(failure)? == 0 {
                return self.send_piece(&Piece::End);
            }
            let block = delivery.transfer.compress.then(|| lz4_flex::block::compress(&bytes));
            self.send_piece(&match block.filter(|block| block.len() < bytes.len()) {
                Some(block) => Piece::Compressed(block.into()),
                None => Piece::Plain(bytes.into()),
            })?;
        }
    }

    fn send_piece(&mut self, piece: &Piece) -> Result<(), Failure> {
        let mut chunk = Vec::new();
        frame::encode(&mut chunk, piece).map_err(|cause| self.delivery.error(cause))?;
        self.send(chunk)
    }

    fn send(&mut self, chunk: Vec<u8>) -> Result<(), Failure> {
        self.until(|line| line.links.wants_input() || line.links.all_closed())?;
        if self.links.all_closed() {
            return self.verdict().and(Err(self.delivery.error("The copy was cut short")));
        }
        self.links.hand_out(chunk);
        Ok(())
    }

    fn verdict(&self) -> Result<(), Failure> {
        if self.failure.code == 0 { Ok(()) } else { Err(self.failure.clone()) }
    }

    fn until(&mut self, is_reached: fn(&Self) -> bool) -> Result<(), Failure> {
        let deadline = self.delivery.transfer.patience.map(|patience| Instant::now() + patience);
        while !is_reached(self) {
            match self.events.next(deadline) {
                None => {
                    return Err(self
                        .delivery
                        .error("REQUEST_FILE_BCAST: Socket timed out on send/recv operation"));
                }
                Some(Event::Signal(signal)) if interrupts(signal) => {
                    return Err(Failure::silent(128 + signal as u8));
                }
                Some(Event::Joined(node, stream)) => {
                    self.threads += 1;
                    self.links.join(node, stream);
                }
                Some(Event::Node(node, Some(message))) => self.hear(node, message),
                Some(Event::Node(node, None)) => {
                    self.threads -= 1;
                    self.lose(node);
                }
                Some(Event::Ended(_)) => {
                    self.has_answer = true;
                    (0..self.nodes.len()).for_each(|node| self.lose(node));
                }
                Some(_) => {}
            }
        }
        Ok(())
    }

    fn hear(&mut self, node: usize, message: FromTasks) {
        match message {
            FromTasks::InputTaken { wants_more } => self.links.input_taken(node, wants_more),
            FromTasks::Finished => _ = self.links.close(node),
            FromTasks::Exited { exit: Exit::Code(code @ 1..), .. } => {
                self.fail(node, code, &describe(&io::Error::from_raw_os_error(code.into())))
            }
            FromTasks::Exited { exit: Exit::Signal(signal), .. } => {
                self.fail(node, 1, &display::signal_description(signal))
            }
            _ => {}
        }
    }

    fn lose(&mut self, node: usize) {
        if self.links.close(node) {
            self.fail(node, 1, "Communication connection failure");
        }
    }

    fn fail(&mut self, node: usize, code: u8, why: &str) {
        if self.failure.code == 0 {
            self.failure.code = code;
        }
        self.failure.stderr +=
            &self.delivery.error(format_args!("REQUEST_FILE_BCAST({}): {why}", self.nodes[node])).stderr;
    }
}
