//! Where each node's connection stands, and whose turn it is for input.

use std::net::Shutdown;
use std::sync::Arc;

use drover_wire::task_io::ToTasks;

use super::line::Line;

enum Link {
    Expected,
    Connected { stream: Arc<Line>, input: Appetite },
    Closed,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Appetite {
    Hungry,
    Eating,
    Done,
}

/// How many links are in each state. It is asked after every event, so the links are not searched.
#[derive(Default)]
struct Tally {
    expected: usize,
    hungry: usize,
    eating: usize,
    done: usize,
    closed: usize,
}

impl Tally {
    fn of(&mut self, link: &Link) -> &mut usize {
        match link {
            Link::Expected => &mut self.expected,
            Link::Connected { input: Appetite::Hungry, .. } => &mut self.hungry,
            Link::Connected { input: Appetite::Eating, .. } => &mut self.eating,
            Link::Connected { input: Appetite::Done, .. } => &mut self.done,
            Link::Closed => &mut self.closed,
        }
    }
}

/// Nodes are numbered through the shares of each part of the step in turn.
pub struct Links {
    links: Vec<Link>,
    tally: Tally,
}

impl Links {
    pub fn new(nodes: usize) -> Self {
        let links = (0..nodes).map(|_| Link::Expected).collect();
        Self { links, tally: Tally { expected: nodes, ..Tally::default() } }
    }

    /// Every change goes through here.
    fn replace(&mut self, node: usize, link: Link) -> Link {
        *self.tally.of(&link) += 1;
        *self.tally.of(&self.links[node]) -= 1;
        std::mem::replace(&mut self.links[node], link)
    }

    fn set_appetite(&mut self, node: usize, input: Appetite) {
        if let Link::Connected { stream, .. } = &self.links[node] {
            self.replace(node, Link::Connected { stream: stream.clone(), input });
        }
    }

    pub fn join(&mut self, node: usize, stream: Arc<Line>) {
        self.replace(node, Link::Connected { stream, input: Appetite::Hungry });
    }

    /// Returns whether it was still connected or expected.
    pub fn close(&mut self, node: usize) -> bool {
        let before = self.replace(node, Link::Closed);
        if let Link::Connected { stream, .. } = &before {
            let _ = stream.socket.shutdown(Shutdown::Both);
        }
        !matches!(before, Link::Closed)
    }

    pub fn any_expected(&self) -> bool {
        self.tally.expected > 0
    }

    pub fn any_connected(&self) -> bool {
        self.tally.expected + self.tally.closed < self.links.len()
    }

    pub fn all_closed(&self) -> bool {
        self.tally.closed == self.links.len()
    }

    pub fn input_taken(&mut self, node: usize, wants_more: bool) {
        self.set_appetite(node, if wants_more { Appetite::Hungry } else { Appetite::Done });
    }

    /// A chunk is due once every node has joined and has handed on the last.
    pub fn wants_input(&self) -> bool {
        self.tally.expected == 0 && self.tally.eating == 0 && self.tally.hungry > 0
    }

    /// An empty chunk is the end of the input.
    pub fn hand_out(&mut self, chunk: Vec<u8>) {
        let (message, next) = match chunk.is_empty() {
            true => (ToTasks::EndOfInput, Appetite::Done),
            false => (ToTasks::Input(chunk.into()), Appetite::Eating),
        };
        for node in 0..self.links.len() {
            if matches!(self.links[node], Link::Connected { input: Appetite::Hungry, .. }) {
                self.set_appetite(node, next);
                self.send(node, &message);
            }
        }
    }

    pub fn broadcast(&self, message: &ToTasks) {
        (0..self.links.len()).for_each(|node| self.send(node, message));
    }

    /// After a failure the node's thread still reads what has arrived, and then finds the end.
    pub fn send(&self, node: usize, message: &ToTasks) {
        if let Some(Link::Connected { stream, .. }) = self.links.get(node)
            && stream.send(message).is_err()
        {
            let _ = stream.socket.shutdown(Shutdown::Write);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn input_waits_for_every_node_that_has_not_left() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let line = || Arc::new(Line::new(TcpStream::connect(listener.local_addr().unwrap()).unwrap(), None));
        let mut links = Links::new(3);
        assert!(!links.any_connected());
        links.join(0, line());
        links.join(1, line());
        assert!(links.any_expected() && links.any_connected() && !links.wants_input());
        assert!(links.close(2) && !links.close(2));
        assert!(!links.any_expected() && links.wants_input());

        links.hand_out(vec![1]);
        links.input_taken(0, true);
        assert!(!links.wants_input());
        links.input_taken(1, false);
        assert!(links.wants_input());
        links.hand_out(Vec::new());
        assert!(!links.wants_input() && !links.all_closed());

        assert!(links.close(0) && links.close(1));
        assert!(links.all_closed() && !links.any_connected());
    }
}
