//! The connections that the step's nodes make. Each has a thread that writes out its tasks' output,
//! so a slow reader holds back the tasks and fills no buffer.

use std::collections::BTreeSet;
use std::io::{self, BufReader, ErrorKind, Read};
use std::net::{IpAddr, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use drover_model::{IndexSet, Step, TaskSetup};
use drover_slurm::Failure;
use drover_wire::task_io::{FromTasks, Proofs, SECRET_BYTES, ToTasks, notice_a_lost_host, proves};
use drover_wire::task_tls::StepKey;
use drover_wire::{Client, ClientError, ClusterDir, Reply, Request, frame};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::socket::{Backlog, listen};

use super::events::{Event, Events, Sender, spawn};
use super::line::{Incoming, Line};
use super::streams::Sinks;
use super::system_error;
use crate::slurm::call_failure;

/// What a stranger can cost. A node also always takes a message within this time, unless it hangs.
const PATIENCE: Duration = Duration::from_secs(30);
const HELLO_BYTES: u64 = 1024;
/// Connections beyond one for each node. More wait in the kernel's queue.
const MAX_STRANGERS: usize = 256;
/// The pause after running out of descriptors, threads or room for strangers.
const SHORTAGE_PAUSE: Duration = Duration::from_millis(100);

/// The nodes that dial wait until it serves them.
pub struct Listener {
    socket: TcpListener,
    pub address: SocketAddr,
    secret: [u8; SECRET_BYTES],
    /// `None` on loopback, where only root could listen in.
    key: Option<StepKey>,
}

/// Any port will do if `ports` is empty.
fn bind(address: IpAddr, ports: &IndexSet) -> io::Result<TcpListener> {
    if ports.is_empty() {
        return TcpListener::bind((address, 0));
    }
    // Commands that start together begin their searches apart.
    let first = (std::process::id() % ports.len()) as usize;
    for port in ports.iter().skip(first).chain(ports.iter().take(first)).flat_map(u16::try_from) {
        match TcpListener::bind((address, port)) {
            Err(error) if error.kind() == ErrorKind::AddrInUse => {}
            bound => return bound,
        }
    }
    Err(io::Error::other(format!("every port of the site's range, {ports}, is in use on this host")))
}

impl Listener {
    pub fn open(command: &str) -> Result<Self, Failure> {
        let address = ClusterDir::from_environment().address();
        let ports =
            match (!address.is_loopback()).then(|| Client::from_environment().call(&Request::SrunPorts)) {
                None => IndexSet::default(),
                Some(Ok(Reply::Ports(ports))) => ports,
                Some(other) => {
                    let prefix = format!("{command}: error: Unable to listen for the tasks: ");
                    return Err(call_failure(&prefix, &other.err().unwrap_or_else(ClientError::unexpected)));
                }
            };
        let open = || {
            // Every node may dial at once, and each takes a descriptor.
            let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
            setrlimit(Resource::RLIMIT_NOFILE, hard, hard)?;
            let socket = bind(address, &ports)?;
            listen(&socket, Backlog::MAXALLOWABLE)?;
            let key = (!address.is_loopback()).then(StepKey::generate).transpose()?;
            Ok(Self { address: socket.local_addr()?, socket, secret: drover_wire::random_bytes(), key })
        };
        open().map_err(|cause| system_error(command, "listen for the tasks", &cause))
    }

    /// What the nodes need in order to dial it.
    pub fn setup(&self) -> TaskSetup {
        TaskSetup {
            io_address: self.address.to_string(),
            io_secret: self.secret.to_vec().into(),
            io_certificate: self.key.as_ref().map(|key| key.certificate.clone()),
            ..TaskSetup::default()
        }
    }

    /// `parts` has each part of the step, with where its output goes.
    pub fn serve(self, parts: Vec<(Arc<Step>, Sinks)>, events: &Events) -> Result<(), Failure> {
        let (steps, sinks): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
        let most = MAX_STRANGERS + steps.iter().map(|step| step.shares.len()).sum::<usize>();
        let door = Door { steps, secret: self.secret.into(), key: self.key, admitted: Mutex::default() };
        let (shared, sender) = (Arc::new((door, sinks)), events.sender());
        events.spawn(move || {
            for stream in self.socket.incoming() {
                let (own, events) = (shared.clone(), sender.clone());
                let served = stream.and_then(|stream| {
                    let line = Arc::new(shared.0.line(stream)?);
                    spawn(move || {
                        let ((door, sinks), mut incoming) = (&*own, line.incoming(Instant::now() + PATIENCE));
                        if let Some((part, node)) = door.admit(&line, &mut incoming) {
                            let _ = events.send(Event::Joined(node, line.clone()));
                            relay(node, incoming, &sinks[part], &events);
                        }
                    })
                });
                if served.is_err() {
                    std::thread::sleep(SHORTAGE_PAUSE);
                }
                while Arc::strong_count(&shared) > most {
                    std::thread::sleep(SHORTAGE_PAUSE);
                }
            }
        })
    }
}

struct Door {
    steps: Vec<Arc<Step>>,
    secret: Vec<u8>,
    key: Option<StepKey>,
    /// A node dials once, so whoever comes later in its name is not it.
    admitted: Mutex<BTreeSet<usize>>,
}

impl Door {
    fn line(&self, stream: TcpStream) -> io::Result<Line> {
        stream.set_write_timeout(Some(PATIENCE))?;
        stream.set_nodelay(true)?;
        self.key.iter().try_for_each(|_| notice_a_lost_host(&stream))?;
        Ok(Line::new(stream, self.key.as_ref().map(StepKey::accept).transpose()?))
    }

    /// If the connection is from a node of the step: its part, and its index among all the nodes.
    fn admit(&self, line: &Line, incoming: &mut Incoming) -> Option<(usize, usize)> {
        let (steps, proofs) = (&self.steps, Proofs::of(&self.secret));
        let FromTasks::Hello { step: id, node, proof } = frame::read(&mut incoming.take(HELLO_BYTES)).ok()?
        else {
            return None;
        };
        let (part, node) = (steps.iter().position(|step| step.id == id)?, node as usize);
        if !proves(&proof, proofs.node) || node >= steps[part].shares.len() {
            return None;
        }
        let node = steps[..part].iter().map(|step| step.shares.len()).sum::<usize>() + node;
        self.admitted.lock().ok()?.insert(node).then_some(())?;
        incoming.admit().ok()?;
        line.send(&ToTasks::Welcome { proof: proofs.launcher.to_vec().into() }).ok()?;
        Some((part, node))
    }
}

fn relay(node: usize, incoming: Incoming, sinks: &Sinks, events: &Sender) {
    let mut reader = BufReader::new(incoming);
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
    fn only_a_node_of_this_step_that_knows_the_secret_is_admitted_and_only_once() {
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
            duty: None,
            withheld: Default::default(),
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
        let door = Door {
            steps: vec![Arc::new(step)],
            secret: b"abcd".into(),
            key: None,
            admitted: Mutex::default(),
        };
        for (said, expected) in [
            (hello(7, 0, b"cd"), None),
            (hello(7, 0, b""), None),
            (hello(8, 0, b"ab"), None),
            (hello(7, 1, b"ab"), None),
            (b"GET / HTTP/1.1\r\n\r\n".to_vec(), None),
            (hello(7, 0, b"ab"), Some((0, 0))),
            (hello(7, 0, b"ab"), None),
        ] {
            let mut caller = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
            caller.write_all(&said).unwrap();
            let line = door.line(listener.accept().unwrap().0).unwrap();
            assert_eq!(door.admit(&line, &mut line.incoming(Instant::now() + PATIENCE)), expected);
            drop(line);
            let welcome = expected.map(|_| ToTasks::Welcome { proof: b"cd".to_vec().into() });
            assert_eq!(frame::read(&mut caller).ok(), welcome);
        }
    }
}
