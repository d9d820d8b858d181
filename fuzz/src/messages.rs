//! Every kind of message that crosses a socket, join tokens, and the tickets in user data.

use std::sync::Arc;
use std::time::Duration;

use drover_engine::Command;
use drover_fixtures as fixtures;
use drover_model::accounting::{Actor, AdminLevel, Change, Order};
use drover_model::{
    BatchId, BootPhase, Exit, HistoryRecord, JobAction, JobFilter, JobId, JobRef, Market, Mount, MountSource,
    NodeAction, Outcome, Reach, RequestKey, StepNumber, Vendor,
};
use drover_wire::boot::{Claim, FromMachine, Preparation, Ticket};
use drover_wire::file_copy::Piece;
use drover_wire::mpi::{FromNode, ToNode};
use drover_wire::remote::{Greeting, Response, Standing, Token};
use drover_wire::task_io::{FromTasks, ToTasks};
use drover_wire::tls::Identity;
use drover_wire::{Answer, FromAgent, Reply, Request, StepPart, ToAgent, frame};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::cluster::{self, ADMIN, Cluster};

/// An input's first byte chooses one.
const KINDS: &[fn(&[u8])] = &[
    decode::<Request>,
    decode::<Reply>,
    decode::<ToAgent>,
    decode::<FromAgent>,
    decode::<Greeting>,
    decode::<Response>,
    decode::<ToTasks>,
    decode::<FromTasks>,
    decode::<FromNode>,
    to_node,
    decode::<Piece>,
    token,
    stream,
    |der| _ = Identity { certificate: der.to_vec().into(), key: Default::default() }.expires(),
    ticket,
];

pub fn run(input: &[u8]) {
    if let Some((kind, body)) = input.split_first() {
        KINDS[usize::from(*kind) % KINDS.len()](body);
    }
}

/// What one program can send, the next reads as the same.
pub fn survives_the_wire<T: Serialize + DeserializeOwned>(value: &T) {
    let sent = frame::to_bytes(value);
    let received: T = frame::from_bytes(&sent).expect("what was encoded can be decoded");
    assert!(frame::to_bytes(&received) == sent, "a message changed on the way");
}

fn decode<T: Serialize + DeserializeOwned>(body: &[u8]) {
    frame::from_bytes::<T>(body).iter().for_each(survives_the_wire);
}

fn to_node(body: &[u8]) {
    decode::<ToNode>(body);
    if let Ok(ToNode::World { world, .. }) = frame::from_bytes(body)
        && world.is_sound()
    {
        assert_eq!(world.size(), world.ranks().len());
    }
}

fn token(body: &[u8]) {
    for token in frame::from_bytes::<Token>(body).into_iter().chain(String::from_utf8_lossy(body).parse()) {
        assert_eq!(token.to_string().parse(), Ok(token));
    }
}

fn ticket(body: &[u8]) {
    for ticket in frame::from_bytes::<Ticket>(body).into_iter().chain(String::from_utf8_lossy(body).parse()) {
        assert_eq!(ticket.to_string().parse(), Ok(ticket));
    }
}

/// The two readers of frames agree.
fn stream(mut bytes: &[u8]) {
    let mut buffer = bytes.to_vec();
    while let Ok(Some(taken)) = frame::take::<Request>(&mut buffer) {
        assert_eq!(frame::read::<Request>(&mut bytes).ok(), Some(taken));
    }
    assert!(frame::read::<Request>(&mut bytes).is_err());
}

/// A request that no command would write reaches the engine all the same.
pub fn serve(body: &[u8]) {
    let Ok(request) = frame::from_bytes(body) else { return };
    let mut cluster = Cluster::new();
    match request {
        Request::Submit { submission, .. } => cluster.submit(*submission),
        Request::StartStep { parts, .. } => {
            parts.into_iter().for_each(|part| cluster.start_step(part.request))
        }
        Request::Act { filter, action } => cluster
            .command(ADMIN, Command::Act { filter: Box::new(filter), action, recalled: Default::default() }),
        Request::ActOnNodes { nodes, action } => {
            cluster.command(ADMIN, Command::ActOnNodes { nodes, action })
        }
        Request::Complete { job, exit } => cluster.command(ADMIN, Command::Complete { job, exit }),
        Request::ChangeAccounts(order) => {
            let actor = Actor { name: None, level: AdminLevel::Administrator };
            cluster.command(ADMIN, Command::ChangeAccounts(actor, order))
        }
        Request::Queue(query) => cluster.queue(&query),
        _ => return,
    }
    cluster.finish();
}

pub fn requests() -> Vec<Vec<u8>> {
    let submit =
        |options| Request::Submit { submission: Box::new(cluster::submission(options, 9)), batch: None };
    let filter = JobFilter::only(JobRef::Id(JobId(1)));
    let step = fixtures::step(&fixtures::running(1, &["n1"]), StepNumber::Numbered(0));
    let part = step.launcher.map(|launcher| StepPart {
        job: JobId(1),
        key: RequestKey([4; 16]),
        request: launcher.request.clone(),
        invocation: Default::default(),
    });
    let requests = [
        submit(
            "-N1-2 -n2 -c2 --mem=1G -t5 --time-min=1 --array=1-5%2 -d after:1+1 -C a|b -L tool:1 --nice=5",
        ),
        submit("--gpus-per-task=t4:1 -n1 --cpus-per-gpu=1 --mem-per-gpu=9 --ntasks-per-socket=1 -m plane=2"),
        submit(
            "-w n2 -B 1:1:1 --ntasks-per-node=2 --begin=now+5 --deadline=now+9999 --signal=USR1@5 -S1 : -n1",
        ),
        Request::StartStep { parts: part.into_iter().collect(), wait: false },
        Request::Act { filter, action: JobAction::Update(Vec::new()) },
        Request::ActOnNodes { nodes: vec!["n1".into()], action: NodeAction::Drain("fan".into()) },
        Request::Complete { job: JobId(1), exit: Exit::Code(1) },
        Request::Queue(Default::default()),
        Request::ChangeAccounts(Box::new(Order {
            key: drover_model::RequestKey([7; 16]),
            change: Change::AddAccounts(vec!["physics".into()], Default::default()),
            is_trial: false,
        })),
    ];
    requests.iter().map(frame::to_bytes).collect()
}

pub fn seeds() -> Vec<Vec<u8>> {
    use frame::to_bytes;
    let job = fixtures::running(1, &["n1", "n2"]);
    let step = fixtures::step(&job, StepNumber::Numbered(0));
    let bytes = || vec![1, 2, 3].into();
    let token = Token { controllers: vec!["head:6817".into()], authority: bytes(), secret: bytes() };
    let standing =
        Standing { term: 1, is_sure: true, controllers: token.controllers.clone(), ..Standing::default() };
    let ended = Arc::new(fixtures::ended(job.clone(), Outcome::Failed, Exit::Signal(9)));
    let mut framed = Vec::new();
    [Request::Ping, Request::Attach(JobId(1))]
        .iter()
        .for_each(|request| _ = frame::encode(&mut framed, request));
    let others = [
        (1, to_bytes(&Reply::Jobs(vec![fixtures::view(fixtures::array(2, 1..9, Some(2)))]))),
        (1, to_bytes(&Reply::History(vec![HistoryRecord { job: ended, steps: vec![step.clone()] }]))),
        (1, to_bytes(&Reply::Nodes(vec![fixtures::gpu_node("g1")]))),
        (1, to_bytes(&Reply::Cluster(Box::new(fixtures::cluster())))),
        (
            2,
            to_bytes(&ToAgent::Stop {
                step: step.id,
                cause: Outcome::Timeout,
                grace: Duration::from_secs(1),
            }),
        ),
        (3, to_bytes(&FromAgent::Answer { ticket: 1, answer: Answer::Usage(Default::default()) })),
        (4, to_bytes(&Greeting::Join { secret: bytes(), name: "n1".into(), public_key: bytes() })),
        (5, to_bytes(&Response::Standing(standing))),
        (6, to_bytes(&ToTasks::Signal { signal: 2, reach: Reach::Leaders })),
        (7, to_bytes(&FromTasks::Hello { step: step.id, node: 0, proof: bytes() })),
        (8, to_bytes(&FromNode::Fence { ranks: (0..4).collect(), data: bytes() })),
        (9, to_bytes(&ToNode::World { world: crate::pmi::world(), own: 0 })),
        (10, to_bytes(&Piece::Plain(bytes()))),
        (11, to_bytes(&token)),
        (11, token.to_string().into()),
        (12, framed),
        (
            13,
            b"\x30\x1e\x30\x1c\x05\x00\x05\x00\x05\x00\x05\x00\x30\x12\x04\x01\x00\x17\x0d270101000000Z"
                .into(),
        ),
    ];
    let all = requests().into_iter().map(|body| (0, body)).chain(others).chain(boot_seeds());
    all.map(|(kind, body)| [vec![kind], body].concat()).collect()
}

fn boot_seeds() -> Vec<(u8, Vec<u8>)> {
    let (bytes, batch) = (|| vec![1, 2, 3].into(), BatchId(7));
    let ticket = Ticket {
        controllers: vec!["head:6817".into()],
        authority: bytes(),
        batch,
        secret: bytes(),
        vendor: Vendor::Gcp { project: "p".into() },
        metadata: None,
        market: Market::Spot,
        orphan_timeout: Duration::from_secs(600),
    };
    let messages = [
        FromMachine::Join(Claim { batch, secret: bytes(), id: "i-1".into(), public_key: bytes() }),
        FromMachine::Progress(BootPhase::Storage),
        FromMachine::Failed { cause: "it broke".into(), output: "here".into() },
    ];
    let mount = Mount { path: "/home".into(), source: MountSource::Nfs("head:/home".into()), options: None };
    let preparation =
        Preparation { storage: vec![mount], startup: Some("true".into()), ..Default::default() };
    let responses = [Response::Preparation(Box::new(preparation)), Response::Dismissed("gone".into())];
    let greetings = messages.map(|message| (4, frame::to_bytes(&Greeting::Machine(message))));
    let tickets = [(14, frame::to_bytes(&ticket)), (14, ticket.to_string().into())];
    greetings.into_iter().chain(responses.map(|it| (5, frame::to_bytes(&it)))).chain(tickets).collect()
}
