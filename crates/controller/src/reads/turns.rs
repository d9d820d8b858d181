//! Long reads take turns at the CPU, in the order that they ask, so that the engine keeps its share.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::thread::{self, Thread, ThreadId};
use std::time::{Duration, Instant};

use drover_wire::lock;

/// A turn lapses after this, so a read that waits for a database holds up no other for long.
const LONGEST_TURN: Duration = Duration::from_millis(100);

pub struct Turns {
    /// How many may run at once.
    width: usize,
    longest: Duration,
    line: Mutex<Line>,
}

#[derive(Default)]
struct Line {
    /// Each with when its turn lapses, soonest first.
    running: VecDeque<(ThreadId, Instant)>,
    waiting: VecDeque<Thread>,
}

impl Line {
    fn wake_first(&self) {
        self.waiting.front().into_iter().for_each(Thread::unpark);
    }
}

impl Turns {
    pub fn new(width: usize) -> Self {
        Self { width, longest: LONGEST_TURN, line: Mutex::default() }
    }
}

/// One thread's claim, which it gives back when dropped.
pub struct Turn {
    turns: Arc<Turns>,
    /// Who holds it, and since when.
    held: Option<(ThreadId, Instant)>,
}

impl Turn {
    pub fn new(turns: Arc<Turns>) -> Self {
        Self { turns, held: None }
    }

    /// Blocks until all that asked earlier have had theirs.
    pub fn take(&mut self) {
        self.give_back();
        let (turns, own) = (&self.turns, thread::current());
        lock(&turns.line).waiting.push_back(own.clone());
        loop {
            let (mut line, now) = (lock(&turns.line), Instant::now());
            line.running.retain(|(_, lapses)| now < *lapses);
            let is_first = line.waiting.front().is_some_and(|first| first.id() == own.id());
            if is_first && line.running.len() < turns.width {
                line.waiting.pop_front();
                line.running.push_back((own.id(), now + turns.longest));
                line.wake_first();
                self.held = Some((own.id(), now));
                return;
            }
            let lapses = line.running.front().filter(|_| is_first).map(|(_, lapses)| *lapses);
            drop(line);
            lapses.map_or_else(thread::park, |lapses| thread::park_timeout(lapses - now));
        }
    }

    pub fn held_for(&self) -> Duration {
        self.held.map_or(Duration::ZERO, |(_, since)| since.elapsed())
    }

    pub fn give_back(&mut self) {
        if let Some((own, _)) = self.held.take() {
            let mut line = lock(&self.turns.line);
            line.running.retain(|(holder, _)| *holder != own);
            line.wake_first();
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.give_back();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn take(turns: &Arc<Turns>) -> Turn {
        let mut turn = Turn::new(turns.clone());
        turn.take();
        turn
    }

    #[test]
    fn turns_come_one_at_a_time_in_the_order_of_asking() {
        let turns = Arc::new(Turns { longest: Duration::from_secs(3600), ..Turns::new(1) });
        let (first, order) = (take(&turns), Mutex::new(Vec::new()));
        thread::scope(|scope| {
            for number in 0..5 {
                let (turns, order) = (&turns, &order);
                scope.spawn(move || {
                    let _turn = take(turns);
                    lock(order).push(number);
                });
                while lock(&turns.line).waiting.len() <= number {
                    thread::yield_now();
                }
            }
            assert!(lock(&order).is_empty());
            drop(first);
        });
        assert_eq!(*lock(&order), [0, 1, 2, 3, 4]);
    }

    #[test]
    fn a_turn_that_is_never_given_back_lapses() {
        let turns = Arc::new(Turns::new(1));
        let _stuck = take(&turns);
        thread::scope(|scope| _ = scope.spawn(|| drop(take(&turns))));
        assert!(lock(&turns.line).running.is_empty());
    }
}
