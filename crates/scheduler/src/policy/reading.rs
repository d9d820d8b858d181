//! What a set of jobs has used of its limits, up to this moment, and which jobs those are.

use std::collections::BTreeSet;

use drover_model::{Breach, Consumer, Consumption, Holder, JobId, Reading, Scope, Tres};

use super::tally::Tally;
use crate::Cluster;

/// How many of the jobs that hold a limit are named.
const NAMED_JOBS: usize = 8;

impl Cluster {
    fn consumption(&self, holder: &Holder) -> Option<&Consumption> {
        let consumer = match holder {
            Holder::Association(key) => Consumer::Association(key.clone()),
            Holder::Qos(name) => Consumer::Qos(name.clone()),
            Holder::QosUser(..) | Holder::QosAccount(..) => return None,
        };
        self.counts.consumption.get(&consumer).map(|used| &**used)
    }

    /// Of a resource or else of wall time, with what running jobs have not been charged for yet.
    pub(super) fn minutes_consumed(&self, holder: &Holder, tres: Option<&Tres>) -> f64 {
        let seconds = self.consumption(holder).and_then(|used| match tres {
            Some(tres) => used.tres_seconds.get(tres),
            None => Some(&used.wall_seconds),
        });
        let uncharged =
            self.counts.tally(holder).map_or(0.0, |it| it.minutes_uncharged(tres, self.counts.now));
        seconds.map_or(0.0, |seconds| seconds.0 / 60.0) + uncharged
    }

    pub fn reading(&self, holder: &Holder) -> Reading {
        let (idle, consumption) = (Tally::default(), self.consumption(holder));
        let tally = self.counts.tally(holder).unwrap_or(&idle);
        let mut reading = Reading {
            running: tally.running(),
            accruing: tally.accruing(),
            submitted: tally.submitted(),
            wall_minutes: self.minutes_consumed(holder, None).into(),
            raw: consumption.map(|used| used.raw).unwrap_or_default(),
            ..Reading::default()
        };
        let past = consumption.into_iter().flat_map(|used| used.tres_seconds.keys());
        for tres in BTreeSet::from_iter(tally.resources().chain(past)) {
            reading.held.add(tres.clone(), tally.held(tres));
            reading.run_minutes.add(tres.clone(), tally.run_minutes(tres, self.counts.now));
            reading.used_minutes.add(tres.clone(), self.minutes_consumed(holder, Some(tres)) as u64);
        }
        reading
    }

    /// Fills in the running jobs that count against the limit. It costs a look at each of them.
    pub fn name_jobs(&self, breach: &mut Breach) {
        let limit = &breach.limit;
        let counts = |claim| limit.scope != Scope::Job && self.holders(claim).contains(&limit.holder);
        let runs = self.counts.runs().filter(|(claim, _)| counts(claim)).flat_map(|(_, runs)| runs);
        let holding = runs.filter(|(_, held)| limit.measure.tres().is_none_or(|tres| held.tres.of(tres) > 0));
        let jobs: BTreeSet<JobId> = holding.map(|(id, _)| *id).collect();
        breach.more_jobs = jobs.len().saturating_sub(NAMED_JOBS) as u64;
        breach.jobs = jobs.into_iter().take(NAMED_JOBS).collect();
    }
}
