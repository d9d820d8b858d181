//! Keeps calls within a cloud's rate limits, and backs off when it throttles them all the same.

use std::sync::Mutex;
use std::time::Duration;

use drover_model::ErrorKind;
use drover_wire::lock;
use tokio::time::{Instant, sleep, sleep_until};

use crate::provider::Result;

const ATTEMPTS: u32 = 5;
const FIRST_PAUSE: Duration = Duration::from_millis(250);

/// A token bucket. Callers are served in the order in which they ask.
pub struct Pace {
    /// How long one token takes to come back.
    interval: Duration,
    burst: u32,
    /// When the bucket is full again.
    full_at: Mutex<Instant>,
}

/// Whether a call whose outcome is unknown may be sent again at once.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Repeat {
    Freely,
    OnlyIfThrottled,
}

impl Pace {
    pub fn new(burst: u32, per_second: f64) -> Self {
        Self {
            interval: Duration::from_secs_f64(1.0 / per_second),
            burst,
            full_at: Mutex::new(Instant::now()),
        }
    }

    fn owe(&self, debt: impl FnOnce(Instant) -> Instant) -> Instant {
        let mut full_at = lock(&self.full_at);
        *full_at = debt((*full_at).max(Instant::now()));
        *full_at
    }

    pub async fn take(&self, tokens: u32) {
        let full_at = self.owe(|full_at| full_at + self.interval * tokens);
        if let Some(turn) =
            full_at.checked_sub(self.interval * self.burst).filter(|turn| *turn > Instant::now())
        {
            sleep_until(turn).await;
        }
    }

    /// Returns tokens that were taken for something that did not happen.
    pub fn give_back(&self, tokens: u32) {
        self.owe(|full_at| full_at.checked_sub(self.interval * tokens).unwrap_or_else(Instant::now));
    }

    /// Makes a call in its turn, and again with growing, jittered pauses while that may help.
    pub async fn call<T, Call: Future<Output = Result<T>>>(
        &self,
        repeat: Repeat,
        call: impl Fn() -> Call,
    ) -> Result<T> {
        for attempt in 0..ATTEMPTS - 1 {
            self.take(1).await;
            match call().await {
                // Others in the account use the same bucket, so it is empty whatever this one holds.
                Err(error) if error.kind == ErrorKind::Throttled => {
                    self.owe(|full_at| full_at.max(Instant::now() + self.interval * self.burst));
                }
                Err(error) if error.kind == ErrorKind::Unknown && repeat == Repeat::Freely => {}
                result => return result,
            }
            sleep((FIRST_PAUSE * 2u32.pow(attempt)).mul_f64(0.5 + fastrand::f64())).await;
        }
        self.take(1).await;
        call().await
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};

    use drover_model::CloudError;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_burst_goes_at_once_and_the_rest_at_the_rate() {
        let (pace, start, mut turns) = (Pace::new(3, 2.0), Instant::now(), Vec::new());
        for tokens in [1, 2, 1, 4] {
            pace.take(tokens).await;
            turns.push(start.elapsed().as_millis());
        }
        assert_eq!(turns, [0, 0, 500, 2500]);
    }

    #[tokio::test(start_paused = true)]
    async fn only_what_is_safe_and_may_help_is_repeated() {
        for (kind, repeat, calls) in [
            (ErrorKind::Throttled, Repeat::OnlyIfThrottled, ATTEMPTS),
            (ErrorKind::Unknown, Repeat::Freely, ATTEMPTS),
            (ErrorKind::Unknown, Repeat::OnlyIfThrottled, 1),
            (ErrorKind::NoCapacity, Repeat::Freely, 1),
        ] {
            let made = AtomicU32::new(0);
            let fail = || async {
                made.fetch_add(1, Ordering::Relaxed);
                Err::<(), _>(CloudError::new(kind, "no"))
            };
            assert_eq!(Pace::new(1, 1.0).call(repeat, fail).await.unwrap_err().kind, kind);
            assert_eq!(made.into_inner(), calls, "{kind:?}");
        }
    }
}
