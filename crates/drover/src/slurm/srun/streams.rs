//! Where `--input`, `--output` and `--error` lead, and this end of those that pass through `srun`.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;
use std::sync::{Arc, Mutex, mpsc};

use drover_agent::{create_output, describe};
use drover_model::{Job, JobFiles, JobRequest, StepNumber};
use drover_slurm::Failure;
use drover_slurm::job_env::{self, Place, Symbols};
use drover_wire::task_io::{CHUNK_BYTES, Channel, labelled};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::error;
use super::events::{Event, Events};
use super::links::Links;
use super::terminal::{self, Terminal};

#[derive(Clone, Debug, PartialEq, Eq)]
enum Route {
    /// The stream of `srun` itself, for all the tasks or for one.
    Own(Option<u32>),
    /// One file for the whole step, which `srun` opens.
    File(String),
    /// Files that the nodes open.
    Nodes(String),
}

impl Route {
    fn of(text: &str, tasks: u32) -> Self {
        match text.parse() {
            Ok(rank) if rank < tasks => Self::Own(Some(rank)),
            _ if text.eq_ignore_ascii_case("all") => Self::Own(None),
            _ if text.eq_ignore_ascii_case("none") => Self::Nodes("/dev/null".to_owned()),
            _ if job_env::has_symbol(text, &['N', 'n', 't']) => Self::Nodes(text.to_owned()),
            _ => Self::File(text.to_owned()),
        }
    }

    fn rank(&self) -> Option<u32> {
        if let Self::Own(rank) = self { *rank } else { None }
    }

    fn on_nodes(&self) -> Option<String> {
        if let Self::Nodes(pattern) = self { Some(pattern.clone()) } else { None }
    }
}

pub struct Routes {
    input: Route,
    output: Route,
    error: Route,
    append: Option<bool>,
    work_dir: String,
}

pub struct Streams {
    /// `None` if the nodes supply it.
    pub input: Option<File>,
    pub sinks: Sinks,
}

pub struct Sinks {
    output: Sink,
    error: Sink,
    /// With labels, the number of tasks that they are padded for.
    pub label: Option<u32>,
}

/// Sinks may be one pipe, where only small writes stay whole by themselves.
static TURN: Mutex<()> = Mutex::new(());

struct Sink {
    /// `None` once writing has failed.
    file: Mutex<Option<Arc<File>>>,
    only: Option<u32>,
}

impl Routes {
    pub fn new(request: &JobRequest, tasks: u32) -> Self {
        let files = &request.files;
        let route = |text: Option<&String>| text.map_or(Route::Own(None), |text| Route::of(text, tasks));
        Self {
            input: route(files.input.as_ref()),
            output: route(files.output.as_ref()),
            error: route(files.error.as_ref().or(files.output.as_ref())),
            append: files.append,
            work_dir: request.work_dir.to_string(),
        }
    }

    pub fn node_files(&self) -> JobFiles {
        let [input, output, error] = [&self.input, &self.output, &self.error].map(Route::on_nodes);
        JobFiles { input, output, error, append: self.append }
    }

    pub fn input_rank(&self) -> Option<u32> {
        self.input.rank()
    }

    pub fn need_step_number(&self) -> bool {
        let needs = |route: &Route| matches!(route, Route::File(pattern) if job_env::has_symbol(pattern, &['J', 's']));
        [&self.input, &self.output, &self.error].into_iter().any(needs)
    }

    pub fn open(&self, job: &Job, step: StepNumber) -> Result<Streams, Failure> {
        let symbols = Symbols::of(job, Some(Place { step, host: "", node_index: 0, rank: 0 }));
        let open = |route: &Route, what: &str, own: BorrowedFd, open: &dyn Fn(&Path) -> io::Result<File>| {
            let file = match route {
                Route::File(pattern) => {
                    open(job_env::in_folder(&self.work_dir, &job_env::expand(pattern, &symbols)).as_ref())
                }
                // A node's own errors come this way even then.
                Route::Own(_) | Route::Nodes(_) => own.try_clone_to_owned().map(File::from),
            };
            file.map_err(|cause| error(format_args!("Could not open {what} file: {}", describe(&cause))))
        };
        let create = |path: &Path| create_output(path, self.append != Some(true));
        let input = open(&self.input, "stdin", io::stdin().as_fd(), &|path| File::open(path))?;
        let output = Arc::new(open(&self.output, "stdout", io::stdout().as_fd(), &create)?);
        let errors = match &self.error {
            Route::File(_) if self.error == self.output => output.clone(),
            route => Arc::new(open(route, "stderr", io::stderr().as_fd(), &create)?),
        };
        let sink = |file, route: &Route| Sink::new(file, route.rank());
        Ok(Streams {
            input: self.input.on_nodes().is_none().then_some(input),
            sinks: Sinks {
                output: sink(output, &self.output),
                error: sink(errors, &self.error),
                label: None,
            },
        })
    }
}

impl Streams {
    pub fn use_terminal(&mut self, terminal: &Terminal) -> io::Result<()> {
        self.input = Some(terminal.file()?);
        self.sinks.output = Sink::new(Arc::new(terminal.file()?), None);
        Ok(())
    }
}

impl Sink {
    fn new(file: Arc<File>, only: Option<u32>) -> Self {
        Self { file: Mutex::new(Some(file)), only }
    }
}

impl Sinks {
    /// This process's own output and error, each for all the tasks or for one.
    pub fn standard([output, error]: [Option<u32>; 2], label: Option<u32>) -> io::Result<Self> {
        let sink = |own: BorrowedFd, only| {
            own.try_clone_to_owned().map(|file| Sink::new(Arc::new(file.into()), only))
        };
        Ok(Self {
            output: sink(io::stdout().as_fd(), output)?,
            error: sink(io::stderr().as_fd(), error)?,
            label,
        })
    }

    /// After a failure, which is an event, the rest of that stream is dropped.
    pub fn write(&self, rank: u32, channel: Channel, bytes: &[u8]) -> Result<(), Event> {
        let (sink, what) = match channel {
            Channel::Output => (&self.output, "stdout"),
            Channel::Error => (&self.error, "stderr"),
        };
        let (_turn, Ok(mut slot)) = (TURN.lock(), sink.file.lock()) else { return Ok(()) };
        let Some(mut file) = slot.as_deref().filter(|_| sink.only.is_none_or(|only| only == rank)) else {
            return Ok(());
        };
        let text: Cow<[u8]> = match (self.label, channel) {
            (Some(tasks), _) => labelled(rank, tasks, bytes).into(),
            (None, Channel::Error) => terminal::with_line_ends(bytes),
            (None, Channel::Output) => bytes.into(),
        };
        let mut bytes = &text[..];
        while !bytes.is_empty() {
            match patiently(file, PollFlags::POLLOUT, || file.write(bytes)) {
                Ok(count) => bytes = &bytes[count..],
                Err(cause) => {
                    *slot = None;
                    return Err(match cause.kind() {
                        ErrorKind::BrokenPipe => Event::ReaderLeft,
                        _ => Event::StreamFailed(format!("Unable to write {what}: {}", describe(&cause))),
                    });
                }
            }
        }
        Ok(())
    }
}

/// A thread that reads one chunk each time the nodes are ready for one.
pub struct Input {
    demands: mpsc::Sender<()>,
    is_reading: bool,
}

impl Input {
    pub fn start(file: File, events: &Events) -> Result<Self, Failure> {
        let ((demands, asked), sender) = (mpsc::channel(), events.sender());
        events.spawn(move || {
            for () in asked {
                let mut chunk = vec![0; CHUNK_BYTES];
                // Input that cannot be read, as from the background or under `nohup`, is at its end.
                let count = patiently(&file, PollFlags::POLLIN, || (&file).read(&mut chunk)).unwrap_or(0);
                chunk.truncate(count);
                let _ = sender.send(Event::Input(chunk));
            }
        })?;
        Ok(Self { demands, is_reading: false })
    }

    pub fn ask(&mut self, links: &Links) {
        if !self.is_reading && links.wants_input() {
            self.is_reading = self.demands.send(()).is_ok();
        }
    }

    pub fn hand_out(&mut self, chunk: Vec<u8>, links: &mut Links) {
        self.is_reading = false;
        links.hand_out(chunk);
    }
}

/// Another program may have made a shared stream non-blocking.
fn patiently(
    file: &File,
    event: PollFlags,
    mut transfer: impl FnMut() -> io::Result<usize>,
) -> io::Result<usize> {
    loop {
        match transfer() {
            Err(cause) if matches!(cause.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
                let _ = poll(&mut [PollFd::new(file.as_fd(), event)], PollTimeout::NONE);
            }
            outcome => return outcome,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_leads_to_srun_or_a_file_or_the_nodes() {
        for (text, expected) in [
            ("all", Route::Own(None)),
            ("1", Route::Own(Some(1))),
            ("2", Route::File("2".into())),
            ("none", Route::Nodes("/dev/null".into())),
            ("%j.%s", Route::File("%j.%s".into())),
            ("%2t.out", Route::Nodes("%2t.out".into())),
        ] {
            assert_eq!(Route::of(text, 2), expected);
        }
    }
}
