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

/// Nodes are numbered through the shares of each part of the step in turn.
pub struct Links(Vec<Link>);

impl Links {
    pub fn new(nodes: usize) -> Self {
        Self((0..nodes).map(|_| Link::Expected).collect())
    }

    pub fn join(&mut self, node: usize, stream: Arc<Line>) {
        self.0[node] = Link::Connected { stream, input: Appetite::Hungry };
    }

    /// Returns whether it was still connected or expected.
    pub fn close(&mut self, node: usize) -> bool {
        let before = std::mem::replace(&mut self.0[node], Link::Closed);
        if let Link::Connected { stream, .. } = &before {
            let _ = stream.socket.shutdown(Shutdown::Both);
        }
        !matches!(before, Link::Closed)
    }

    pub fn any_expected(&self) -> bool {
        self.0.iter().any(|link| matches!(link, Link::Expected))
    }

    pub fn any_connected(&self) -> bool {
        self.0.iter().any(|link| matches!(link, Link::Connected { .. }))
    }

    pub fn all_closed(&self) -> bool {
        self.0.iter().all(|link| matches!(link, Link::Closed))
    }

    pub fn input_taken(&mut self, node: usize, wants_more: bool) {
        if let Link::Connected { input, .. } = &mut self.0[node] {
            *input = if wants_more { Appetite::Hungry } else { Appetite::Done };
        }
    }

    /// A chunk is due once every node has joined and has handed on the last.
    pub fn wants_input(&self) -> bool {
        let is_behind =
            |link: &Link| matches!(link, Link::Expected | Link::Connected { input: Appetite::Eating, .. });
        let is_hungry = |link: &Link| matches!(link, Link::Connected { input: Appetite::Hungry, .. });
        !self.0.iter().any(is_behind) && self.0.iter().any(is_hungry)
    }

    /// An empty chunk is the end of the input.
    pub fn hand_out(&mut self, chunk: Vec<u8>) {
        let (message, next) = match chunk.is_empty() {
            true => (ToTasks::EndOfInput, Appetite::Done),
            false => (ToTasks::Input(chunk.into()), Appetite::Eating),
        };
        for node in 0..self.0.len() {
            if let Link::Connected { input: input @ Appetite::Hungry, .. } = &mut self.0[node] {
                *input = next;
                self.send(node, &message);
            }
        }
    }

    pub fn broadcast(&self, message: &ToTasks) {
        (0..self.0.len()).for_each(|node| self.send(node, message));
    }

    /// After a failure the node's thread still reads what has arrived, and then finds the end.
    pub fn send(&self, node: usize, message: &ToTasks) {
        if let Some(Link::Connected { stream, .. }) = self.0.get(node)
            && stream.send(message).is_err()
        {
            let _ = stream.socket.shutdown(Shutdown::Write);
        }
    }
}
