//! The connections that the step's nodes make. Each has a thread that writes out its tasks' output,
//! so a slow reader holds back the tasks and fills no buffer.

use std::io::{BufReader, Read};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use drover_model::{Step, TaskSetup};
use drover_slurm::Failure;
use drover_wire::frame;
use drover_wire::task_io::{FromTasks, Proofs, SECRET_BYTES, ToTasks, proves};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::socket::{Backlog, listen};

use super::events::{Event, Events, Sender, spawn};
use super::streams::Sinks;
use super::system_error;

/// What a stranger can cost. A node also always takes a message within this time, unless it hangs.
const PATIENCE: Duration = Duration::from_secs(30);
const HELLO_BYTES: u64 = 1024;
/// The pause after running out of descriptors or threads.
const SHORTAGE_PAUSE: Duration = Duration::from_millis(100);

/// The nodes that dial wait until it serves them.
pub struct Listener {
    socket: TcpListener,
    pub address: SocketAddr,
    pub secret: [u8; SECRET_BYTES],
}

impl Listener {
    pub fn open(command: &str) -> Result<Self, Failure> {
        let open = || {
            // Every node may dial at once, and each takes a descriptor.
            let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
            setrlimit(Resource::RLIMIT_NOFILE, hard, hard)?;
            let socket = TcpListener::bind((drover_wire::ClusterDir::from_environment().address(), 0))?;
            listen(&socket, Backlog::MAXALLOWABLE)?;
            Ok(Self { address: socket.local_addr()?, socket, secret: drover_wire::random_bytes() })
        };
        open().map_err(|cause| system_error(command, "listen for the tasks", &cause))
    }

    /// What the nodes need in order to dial it.
    pub fn setup(&self) -> TaskSetup {
        TaskSetup {
            io_address: self.address.to_string(),
            io_secret: self.secret.to_vec().into(),
            ..TaskSetup::default()
        }
    }

    /// `parts` has each part of the step, with where its output goes.
    pub fn serve(self, parts: Vec<(Arc<Step>, Sinks)>, events: &Events) -> Result<(), Failure> {
        let (shared, sender, secret) =
            (Arc::<(Vec<_>, Vec<_>)>::new(parts.into_iter().unzip()), events.sender(), self.secret);
        events.spawn(move || {
            for stream in self.socket.incoming() {
                let (shared, events) = (shared.clone(), sender.clone());
                let served = stream.and_then(|stream| {
                    spawn(move || {
                        let (steps, sinks) = &*shared;
                        if let Some((part, node)) = admit(&stream, steps, &secret) {
                            relay(node, Arc::new(stream), &sinks[part], &events);
                        }
                    })
                });
                if served.is_err() {
                    std::thread::sleep(SHORTAGE_PAUSE);
                }
            }
        })
    }
}

/// If the connection is from a node of the step: its part, and its index among all the nodes.
fn admit(mut stream: &TcpStream, steps: &[Arc<Step>], secret: &[u8]) -> Option<(usize, usize)> {
    let proofs = Proofs::of(secret);
    stream.set_read_timeout(Some(PATIENCE)).ok()?;
    let FromTasks::Hello { step: id, node, proof } = frame::read(&mut stream.take(HELLO_BYTES)).ok()? else {
        return None;
    };
    let (part, node) = (steps.iter().position(|step| step.id == id)?, node as usize);
    if !proves(&proof, proofs.node) || node >= steps[part].shares.len() {
        return None;
    }
    stream.set_read_timeout(None).ok()?;
    stream.set_write_timeout(Some(PATIENCE)).ok()?;
    stream.set_nodelay(true).ok()?;
    frame::write(&mut stream, &ToTasks::Welcome { proof: proofs.launcher.to_vec().into() }).ok()?;
    Some((part, steps[..part].iter().map(|step| step.shares.len()).sum::<usize>() + node))
}

fn relay(node: usize, stream: Arc<TcpStream>, sinks: &Sinks, events: &Sender) {
    let _ = events.send(Event::Joined(node, stream.clone()));
    let mut reader = BufReader::new(&*stream);
    while let Ok(message) = frame::read(&mut reader) {
        let event = match message {
            FromTasks::Output { rank, channel, bytes } => match sinks.write(rank, channel, &bytes) {
                Ok(()) => continue,
                Err(event) => event,
            },
            other => Event::Node(node, Some(other)),
        };
        let _ = events.send(event);
    }
    let _ = events.send(Event::Node(node, None));
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use drover_model::{Attempt, JobId, MiB, RunId, StepId, StepNumber, StepShare, Timestamp};

    use super::*;

    #[test]
    fn only_a_node_of_this_step_that_knows_the_secret_is_admitted() {
        let id = |job| StepId {
            run: RunId { job: JobId(job), attempt: Attempt(0) },
            number: StepNumber::Numbered(0),
        };
        let (ranks, cpus) = Default::default();
        let step = Step {
            out_of_memory: None,
            id: id(7),
            launcher: None,
            shares: vec![StepShare {
                node: "n1".into(),
                ranks,
                cpus,
                memory: MiB::ZERO,
                gres: vec![],
                done: false,
            }],
            started: Timestamp(0),
            stopping: None,
            suspended_for: Default::default(),
            exit: Default::default(),
            usage: Default::default(),
            ended: None,
        };
        let hello = |job, node, proof: &[u8]| {
            let mut bytes = Vec::new();
            frame::encode(
                &mut bytes,
                &FromTasks::Hello { step: id(job), node, proof: proof.to_vec().into() },
            )
            .unwrap();
            bytes
        };
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        for (said, expected) in [
            (hello(7, 0, b"ab"), Some((0, 0))),
            (hello(7, 0, b"cd"), None),
            (hello(7, 0, b""), None),
            (hello(8, 0, b"ab"), None),
            (hello(7, 1, b"ab"), None),
            (b"GET / HTTP/1.1\r\n\r\n".to_vec(), None),
        ] {
            let mut caller = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
            caller.write_all(&said).unwrap();
            assert_eq!(admit(&listener.accept().unwrap().0, &[Arc::new(step.clone())], b"abcd"), expected);
            let welcome = expected.map(|_| ToTasks::Welcome { proof: b"cd".to_vec().into() });
            assert_eq!(frame::read(&mut caller).ok(), welcome);
        }
    }
}
