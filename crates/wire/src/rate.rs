//! A limit on each user's rate of requests.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::Instant;

use drover_model::{RateLimit, Refusal};

use crate::Request;

/// For each payer, when its bucket will be full again.
pub struct Buckets<Payer>(HashMap<Payer, Instant>);

impl<Payer> Default for Buckets<Payer> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

/// What carries on work that was already admitted is free, so that the limit cannot strand a job.
pub fn is_charged(request: &Request) -> bool {
    !request.is_open_ended()
        && !request.is_upkeep()
        && !matches!(
            request,
            Request::Attach(_) | Request::Complete { .. } | Request::Register(_) | Request::SrunPorts
        )
}

impl<Payer: Eq + Hash> Buckets<Payer> {
    pub fn take(&mut self, payer: Payer, limit: RateLimit, now: Instant) -> Result<(), Refusal> {
        let cost = limit.period / limit.requests.max(1);
        let full_at = self.0.entry(payer).or_insert(now);
        let debt = full_at.saturating_duration_since(now) + cost;
        if debt > cost.saturating_mul(limit.burst) {
            return Err(Refusal::RateLimited);
        }
        *full_at = now + debt;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use drover_model::Uid;

    use super::*;

    #[test]
    fn each_user_gets_a_burst_and_then_the_steady_rate() {
        let (mut buckets, start) = (Buckets::default(), Instant::now());
        let mut admitted = |user, second| {
            let (limit, now) = (RateLimit::default(), start + Duration::from_secs(second));
            (0..100).filter(|_| buckets.take(Uid(user), limit, now).is_ok()).count()
        };
        assert_eq!(
            [admitted(1, 0), admitted(2, 0), admitted(1, 1), admitted(1, 4), admitted(1, 999)],
            [30, 30, 2, 6, 30]
        );
    }
}
