//! How the cluster has stood over the last month, ever more coarsely.

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Timestamp;

/// The means of the readings in one stretch of time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Levels {
    /// Like the next, in tasks.
    pub pending: Level,
    pub running: Level,
    pub cpus_used: Level,
    /// Of the nodes that are up.
    pub cpus: Level,
    pub gpus_used: Level,
    pub gpus: Level,
    /// In dollars.
    pub hourly: Level,
}

pub type Level = ordered_float::OrderedFloat<f32>;

impl Levels {
    fn each(&mut self) -> [&mut Level; 7] {
        let Self { pending, running, cpus_used, cpus, gpus_used, gpus, hourly } = self;
        [pending, running, cpus_used, cpus, gpus_used, gpus, hourly]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sample {
    pub since: Timestamp,
    pub readings: u32,
    pub levels: Levels,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Span {
    Hour,
    Day,
    Month,
}

impl Span {
    pub const ALL: [Self; 3] = [Self::Hour, Self::Day, Self::Month];

    pub fn length(self) -> Duration {
        Duration::from_hours([1, 24, 30 * 24][self as usize])
    }

    /// How long each of its samples is.
    pub fn step(self) -> Duration {
        Duration::from_secs([10, 300, 2 * 3600][self as usize])
    }
}

/// There is no sample for a time in which no controller ran.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trend([VecDeque<Sample>; 3]);

impl Trend {
    pub fn record(&mut self, mut levels: Levels, now: Timestamp) {
        for (span, samples) in Span::ALL.into_iter().zip(&mut self.0) {
            let since = Timestamp::from_seconds(
                now.seconds() - now.seconds().rem_euclid(span.step().as_secs() as i64),
            );
            // A clock that was set back leaves samples in the future.
            samples.retain(|sample| sample.since <= since && sample.since > since - span.length());
            match samples.back_mut().filter(|last| last.since == since) {
                Some(last) => {
                    last.readings += 1;
                    for (mean, level) in last.levels.each().into_iter().zip(levels.each()) {
                        *mean += (*level - *mean) / last.readings as f32;
                    }
                }
                None => samples.push_back(Sample { since, readings: 1, levels }),
            }
        }
    }

    pub fn over(&self, span: Span) -> Vec<Sample> {
        self.0[span as usize].clone().into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn coarse_samples_are_means_and_old_ones_go() {
        let mut trend = Trend::default();
        for (second, pending) in [(0, 2.0), (10, 4.0), (3600, 9.0)] {
            trend.record(
                Levels { pending: pending.into(), ..Levels::default() },
                Timestamp::from_seconds(second),
            );
        }
        let pending = |span| Vec::from_iter(trend.over(span).iter().map(|it| it.levels.pending.0));
        assert_eq!(Span::ALL.map(pending), [vec![4.0, 9.0], vec![3.0, 9.0], vec![5.0]]);
    }
}
