//! The only source of chance.

use std::ops::Range;
use std::time::Duration;

pub struct Dice(fastrand::Rng);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(fastrand::Rng::with_seed(seed).fork())
    }

    pub fn percent(&mut self, chance: u32) -> bool {
        self.0.u32(..100) < chance
    }

    pub fn per_mille(&mut self, chance: u32) -> bool {
        self.0.u32(..1000) < chance
    }

    pub fn number(&mut self, range: Range<u32>) -> u32 {
        self.0.u32(range)
    }

    pub fn index(&mut self, len: usize) -> usize {
        self.number(0..len as u32) as usize
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.index(choices.len())].clone()
    }

    pub fn any<T>(&mut self, choices: impl IntoIterator<Item = T>) -> Option<T> {
        self.0.choice(Vec::from_iter(choices))
    }

    /// Each choice with this chance in a hundred. A run that has few kinds of thing makes them meet often.
    pub fn some<T: Clone>(&mut self, choices: &[T], chance: u32) -> Vec<T> {
        choices.iter().filter(|_| self.percent(chance)).cloned().collect()
    }

    pub fn millis(&mut self, range: Range<u32>) -> Duration {
        Duration::from_millis(self.number(range).into())
    }

    pub fn seconds(&mut self, range: Range<u32>) -> Duration {
        self.millis(range.start * 1000..range.end * 1000)
    }

    pub fn up_to(&mut self, longest: Duration) -> Duration {
        self.millis(0..longest.as_millis() as u32 + 1)
    }

    /// How long something stays broken: from a blink to longer than any of the engine's timeouts.
    pub fn outage(&mut self) -> Duration {
        match self.number(0..100) {
            0..50 => self.seconds(0..3),
            50..80 => self.seconds(3..45),
            80..96 => self.seconds(45..200),
            _ => self.seconds(600..800),
        }
    }
}
