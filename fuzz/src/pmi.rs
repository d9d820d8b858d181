//! What two tasks write to their PMI-1 or PMI-2 server. A NUL passes the turn to the other task.

use drover_agent::PmiServer;
use drover_wire::mpi::{FromNode, Member, World};

pub fn world() -> World {
    World {
        name: "w".into(),
        nodes: vec![Member { node: "n1".into(), ranks: (0..2).collect(), application: 0 }],
    }
}

pub fn run(bytes: &[u8]) {
    let mut server = PmiServer::new(&world(), 0);
    for (task, mut written) in [0, 1].into_iter().cycle().zip(bytes.split(|&byte| byte == 0)) {
        while server.receive(task, std::mem::take(&mut written)) {
            for message in std::mem::take(&mut server.outbox) {
                match message {
                    FromNode::Fence { data, .. } => server.release(&data),
                    FromNode::Name { rank, .. } => server.named(rank, Some(b"port")),
                    _ => {}
                }
            }
            (0..2).for_each(|task| server.client(task).unsent.clear());
        }
    }
    // What a barrier brings from other nodes is not to be trusted either.
    server.release(bytes);
}

pub fn seeds() -> Vec<Vec<u8>> {
    let one = "cmd=init pmi_version=1 pmi_subversion=1\ncmd=get_maxes\ncmd=put kvsname=w key=k value=a b\n\
        cmd=barrier_in\ncmd=get key=k\ncmd=publish_name service=s port=p\nmcmd=spawn\ntotspawns=1\nendcmd\n\
        cmd=abort exitcode=3\n";
    let two = ["fullinit", "kvs-put;key=k;value=a;;b", "info-putnodeattr;key=n;value=1", "kvs-fence"]
        .into_iter()
        .chain(["info-getnodeattr;key=n;wait=TRUE;thrid=7", "name-lookup;name=s", "finalize"])
        .map(|body| format!("{:<6}cmd={body};", body.len() + 5));
    let two = format!("cmd=init pmi_version=2\n{}", two.collect::<String>());
    [one, &two].map(|task| format!("{task}\0{task}\0").into()).into()
}
