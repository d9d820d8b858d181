use drover_model::limits::MAX_MPI_NODE_BYTES;
use drover_wire::mpi::{Member, NameRequest};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

/// Each letter is the node of the next rank.
fn world(layout: &str) -> World {
    let member = |node: char| Member {
        node: node.to_string().into(),
        ranks: layout.match_indices(node).map(|(rank, _)| rank as u32).collect(),
        application: 0,
    };
    World { name: "w".into(), nodes: ('a'..='z').filter(|&node| layout.contains(node)).map(member).collect() }
}

/// A node's server, whose tasks have all chosen a version.
fn node(layout: &str, own: usize, version: u32) -> Server {
    let mut server = Server::new(&world(layout), own);
    for task in 0..server.clients.len() {
        let answer = say(&mut server, task, &format!("cmd=init pmi_version={version} pmi_subversion=0\n"));
        assert!(answer.starts_with(&format!("cmd=response_to_init rc=0 pmi_version={version} ")), "{answer}");
    }
    server
}

fn say(server: &mut Server, task: usize, text: &str) -> String {
    server.receive(task, text.as_bytes());
    heard(server, task)
}

fn heard(server: &mut Server, task: usize) -> String {
    String::from_utf8(std::mem::take(&mut server.client(task).unsent)).unwrap()
}

fn counted(body: &str) -> String {
    format!("{:<6}{body}", body.len())
}

fn complete_barrier(nodes: &mut [Server]) {
    let mut all = Vec::new();
    for server in nodes.iter_mut() {
        let Some(FromNode::Fence { data, .. }) = server.outbox.pop() else {
            panic!("a node is not in the barrier")
        };
        all.extend(data);
    }
    nodes.iter_mut().for_each(|server| server.release(&all));
}

#[test]
fn version_one_answers_each_command() {
    let mut server = node("aab", 1, 1);
    let long_put = format!("cmd=put kvsname=w key=k value={}", "x".repeat(MAX_VALUE_BYTES + 1));
    for (request, answer) in [
        ("cmd=get_maxes", "cmd=maxes rc=0 kvsname_max=256 keylen_max=256 vallen_max=1024"),
        ("cmd=get_appnum\r", "cmd=appnum rc=0 appnum=0"),
        ("  cmd=get_my_kvsname", "cmd=my_kvsname rc=0 kvsname=w"),
        ("cmd=get_universe_size", "cmd=universe_size rc=0 size=3"),
        ("cmd=get kvsname=w\tkey=PMI_process_mapping", "cmd=get_result rc=0 value=(vector,(0,1,2),(1,1,1))"),
        ("cmd=put kvsname=w key=k value=a b=c", "cmd=put_result rc=0"),
        ("cmd=get kvsname=w key=k", "cmd=get_result rc=0 value=a b=c"),
        ("cmd=get kvsname=w key=other", "cmd=get_result rc=-1 msg=key_not_found"),
        ("cmd=get", "cmd=get_result rc=-1 msg=missing_field"),
        (&long_put, "cmd=put_result rc=-1 msg=field_too_long"),
        ("cmd=dance", "cmd=dance_result rc=-1 msg=unknown_command"),
        ("", ""),
        ("mcmd=spawn\nexecname=a b\ntotspawns=2\nspawnssofar=1\nendcmd", ""),
        (
            "mcmd=spawn\ntotspawns=2\nspawnssofar=2\nendcmd",
            "cmd=spawn_result rc=-1 msg=spawning_is_not_supported",
        ),
        ("cmd=finalize", "cmd=finalize_ack rc=0"),
        ("cmd=barrier_in", "cmd=barrier_out rc=-1 msg=not_initialized"),
        (
            "cmd=init pmi_version=3",
            "cmd=response_to_init rc=-1 pmi_version=2 pmi_subversion=0 msg=unsupported_version",
        ),
    ] {
        assert_eq!(say(&mut server, 0, &format!("{request}\n")).trim_end(), answer);
    }
    assert_eq!(server.outbox, []);
}

#[test]
fn version_two_answers_each_command_however_its_bytes_arrive() {
    let mut server = node("aab", 1, 2);
    for (request, answer) in [
        (
            "cmd=fullinit;pmirank=0;threaded=FALSE;",
            "cmd=fullinit-response;rc=0;pmi-version=2;pmi-subversion=0;rank=2;size=3;appnum=0;debugged=FALSE;\
             pmiverbose=FALSE;",
        ),
        ("cmd=job-getid;thrid=7f;", "cmd=job-getid-response;thrid=7f;rc=0;jobid=w;"),
        ("cmd=kvs-put;key=k;value=a;;b=c;;;", "cmd=kvs-put-response;rc=0;"),
        ("cmd=kvs-get;jobid=w;srcid=-1;key=k;", "cmd=kvs-get-response;rc=0;found=TRUE;value=a;;b=c;;;"),
        ("cmd=kvs-get;jobid=;key=other;", "cmd=kvs-get-response;rc=0;found=FALSE;"),
        ("cmd=info-getjobattr;key=universeSize;", "cmd=info-getjobattr-response;rc=0;found=TRUE;value=3;"),
        ("cmd=info-getnodeattr;key=k;wait=FALSE;", "cmd=info-getnodeattr-response;rc=0;found=FALSE;"),
        ("cmd=spawn;ncmds=1;", "cmd=spawn-response;rc=-1;errmsg=spawning_is_not_supported;"),
        ("cmd=finalize;", "cmd=finalize-response;rc=0;"),
    ] {
        let said: String =
            counted(request).chars().map(|byte| say(&mut server, 0, &byte.to_string())).collect();
        assert_eq!(said, counted(answer));
    }
}

#[test]
fn a_barrier_waits_for_every_task_and_spreads_their_keys() {
    let mut nodes = [node("aab", 0, 1), node("aab", 1, 2)];
    for round in 0..2 {
        say(&mut nodes[0], 1, &format!("cmd=put key=k value={round}\n"));
        assert_eq!(say(&mut nodes[0], 1, "cmd=barrier_in\n"), "");
        assert_eq!(nodes[0].outbox, []);
        say(&mut nodes[0], 0, "cmd=barrier_in\n");
        say(&mut nodes[1], 0, &counted("cmd=kvs-fence;"));
        complete_barrier(&mut nodes);
        (0..2).for_each(|task| assert_eq!(heard(&mut nodes[0], task), "cmd=barrier_out rc=0\n"));
        assert_eq!(heard(&mut nodes[1], 0), counted("cmd=kvs-fence-response;rc=0;"));
        assert!(say(&mut nodes[1], 0, &counted("cmd=kvs-get;key=k;")).ends_with(&format!("value={round};")));
    }
}

#[test]
fn a_task_may_wait_for_a_neighbours_attribute() {
    let mut server = node("aa", 0, 2);
    assert_eq!(say(&mut server, 1, &counted("cmd=info-getnodeattr;key=k;wait=TRUE;")), "");
    say(&mut server, 0, &counted("cmd=info-putnodeattr;key=k;value=v;"));
    assert_eq!(heard(&mut server, 1), counted("cmd=info-getnodeattr-response;rc=0;found=TRUE;value=v;"));
}

#[test]
fn names_and_aborts_go_to_srun() {
    let mut server = node("ab", 1, 1);
    assert_eq!(say(&mut server, 0, "cmd=lookup_name service=s\n"), "");
    server.named(1, Some(b"p"));
    assert_eq!(heard(&mut server, 0), "cmd=lookup_result rc=0 info=ok port=p\n");
    say(&mut server, 0, "cmd=abort exitcode=42 message=no more\n");
    let name = FromNode::Name { rank: 1, request: NameRequest::LookUp(b"s".to_vec().into()) };
    assert_eq!(server.outbox, [name, FromNode::Abort { rank: 1, status: 42, message: "no more".into() }]);
}

#[test]
fn what_is_no_request_breaks_that_task_alone() {
    let endless = "x".repeat(MAX_REQUEST_BYTES + 1);
    for (version, text) in [
        (1, "hello\n"),
        (1, "key=k cmd=get\n"),
        (1, "cmd=put key=k value=\0\n"),
        (1, &endless),
        (2, "cmd=finalize\n"),
        (2, "-1    "),
        (2, "999999"),
        (2, "0     "),
        (2, "5     cmd=a"),
    ] {
        let mut server = node("aa", 0, version);
        assert_eq!(say(&mut server, 0, text), "");
        assert!(server.client(0).is_broken() && server.client(1).wants_input(), "{text:.20}");
        assert!(matches!(server.outbox[..], [FromNode::Warning(_)]));
    }
}

#[test]
fn puts_between_barriers_are_bounded() {
    let (mut store, value) = (Store::default(), [b'v'; 1021]);
    assert_eq!((0..).take_while(|_| store.put(b"k", &value).is_ok()).count(), MAX_MPI_NODE_BYTES / 1024);
    store.take_unshared();
    assert!(store.put(b"k", &value).is_ok());
}

#[test]
fn the_mapping_describes_any_layout_that_fits() {
    for (layout, expected) in [
        ("aabbcc", Some("(vector,(0,3,2))")),
        ("aaabb", Some("(vector,(0,1,3),(1,1,2))")),
        ("abcab", Some("(vector,(0,3,1),(0,2,1))")),
        (&("abc".repeat(500) + "a"), Some("(vector,(0,3,1))")),
        (&("ab".repeat(500) + "c"), None),
    ] {
        assert_eq!(mapping::describe(&world(layout)).as_deref(), expected);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn whatever_a_task_writes_its_neighbour_is_served(
        version in 1..=2_u32,
        pieces in prop::collection::vec("(m?cmd=|put|kvs-get|barrier_in|abort|key=|value=|endcmd|[0-9]{2}    |[ ;=\n]|.){0,8}", 0..8),
    ) {
        let mut server = node("aa", 0, version);
        for piece in pieces {
            server.receive(0, piece.as_bytes());
            server.client(0).unsent.clear();
        }
        let goodbye = if version == 1 { "cmd=finalize\n".into() } else { counted("cmd=finalize;") };
        prop_assert!(say(&mut server, 1, &goodbye).contains("rc=0"));
    }
}
