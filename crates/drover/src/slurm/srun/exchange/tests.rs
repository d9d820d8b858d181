use super::Action::{End, Send};
use super::*;

fn bytes(text: &str) -> ByteBuf {
    text.as_bytes().to_vec().into()
}

/// Three nodes of two ranks each, of which the first `ready` have been heard from.
fn exchange(ready: usize) -> Exchange {
    let member =
        |n: u32| Member { node: format!("n{n}").into(), ranks: (2 * n..2 * n + 2).collect(), application: 0 };
    let world = World { name: "w".into(), nodes: (0..3).map(member).collect() };
    assert!(world.is_sound());
    let mut exchange = Exchange::new(world, false);
    (0..ready).for_each(|node| _ = exchange.hear(node, FromNode::Ready));
    exchange
}

fn fence(ranks: std::ops::Range<u32>, data: &str) -> FromNode {
    FromNode::Fence { ranks: ranks.collect(), data: bytes(data) }
}

#[test]
fn barriers_of_the_same_ranks_end_in_order_and_others_pass_them() {
    let mut exchange = exchange(3);
    let released = |nodes: &[usize], ranks: std::ops::Range<u32>, data| {
        [ToNode::FenceData(bytes(data)), ToNode::Released(ranks.collect())].map(|it| Send(nodes.to_vec(), it))
    };
    for (node, ranks, data) in
        [(0, 0..6, "a"), (0, 0..6, "A"), (1, 0..6, "b"), (1, 3..5, "x"), (1, 0..6, "B")]
    {
        assert_eq!(exchange.hear(node, fence(ranks, data)), []);
    }
    assert_eq!(exchange.hear(2, fence(3..5, "y")), released(&[1, 2], 3..5, "xy"));
    assert_eq!(exchange.hear(2, fence(0..6, "c")), released(&[0, 1, 2], 0..6, "abc"));
    assert_eq!(exchange.hear(2, fence(0..6, "C")), released(&[0, 1, 2], 0..6, "ABC"));
}

#[test]
fn a_barrier_that_needs_a_finished_node_ends_the_step() {
    for mut events in
        [[(0, fence(0..6, "")), (2, FromNode::Closed)], [(2, FromNode::Closed), (0, fence(0..6, ""))]]
            .map(IntoIterator::into_iter)
    {
        let mut exchange = exchange(3);
        let mut next = || events.next().map(|(node, message)| exchange.hear(node, message)).unwrap();
        assert_eq!(next(), []);
        assert_eq!(next(), [stranded(4, Exit::SUCCESS)]);
    }
}

#[test]
fn open_barriers_are_bounded() {
    let mut exchange = exchange(3);
    assert!((0..MAX_MPI_OPEN_BARRIERS).all(|_| exchange.hear(0, fence(0..6, "")).is_empty()));
    assert!(matches!(exchange.hear(0, fence(0..6, ""))[..], [End(..)]));
}

#[test]
fn a_late_node_hears_what_it_missed() {
    let mut exchange = exchange(2);
    let departure = Departure { rank: 1, exit: Exit::Code(3), is_fatal: true };
    assert_eq!(exchange.hear(0, FromNode::Fetch(5)), []);
    assert_eq!(
        exchange.hear(0, FromNode::Departed(departure)),
        [Send(vec![0, 1], ToNode::Departed(departure))]
    );
    assert_eq!(exchange.hear(1, FromNode::Departed(Departure { rank: 2, ..departure })), []);
    let missed = [ToNode::Departed(departure), ToNode::Fetch(5)].map(|message| Send(vec![2], message));
    assert_eq!(exchange.hear(2, FromNode::Ready)[1..], missed);
}

#[test]
fn all_who_ask_for_a_ranks_data_are_answered() {
    let mut exchange = exchange(3);
    let answer = |nodes: &[usize], rank, data| [Send(nodes.to_vec(), ToNode::Fetched { rank, data })];
    for (node, rank) in [(0, 4), (1, 4), (1, 5)] {
        assert_eq!(exchange.hear(node, FromNode::Fetch(rank)), [Send(vec![2], ToNode::Fetch(rank))]);
    }
    let data = Some(bytes("d"));
    assert_eq!(exchange.hear(2, FromNode::Fetched { rank: 4, data: data.clone() }), answer(&[0, 1], 4, data));
    assert_eq!(exchange.hear(2, FromNode::Closed), answer(&[1], 5, None));
    assert_eq!(exchange.hear(0, FromNode::Fetch(5)), answer(&[0], 5, None));
    assert_eq!(exchange.hear(0, FromNode::Fetch(99)), answer(&[0], 99, None));
}

#[test]
fn a_name_has_one_port_until_it_is_withdrawn() {
    let mut exchange = exchange(3);
    let publish = |port| NameRequest::Publish { name: bytes("s"), port: bytes(port) };
    for (request, port) in [
        (publish("p"), Some("p")),
        (publish("q"), None),
        (NameRequest::LookUp(bytes("s")), Some("p")),
        (NameRequest::Unpublish(bytes("s")), Some("p")),
        (NameRequest::LookUp(bytes("s")), None),
    ] {
        let answer = Send(vec![1], ToNode::Named { rank: 2, port: port.map(bytes) });
        assert_eq!(exchange.hear(1, FromNode::Name { rank: 2, request }), [answer]);
    }
}

#[test]
fn only_an_abort_with_status_zero_is_a_success() {
    for (status, code) in [(0, 0), (42, 42), (256, 1), (-1, 255)] {
        let actions = exchange(3).hear(0, FromNode::Abort { rank: 1, status, message: "why\n".into() });
        assert_eq!(
            actions,
            [End(format!("n0: task 1: MPI abort with status {status}: why"), Exit::Code(code))]
        );
    }
}
