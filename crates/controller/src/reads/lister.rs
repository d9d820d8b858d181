//! Carries a list from a worker thread to its client, a frame at a time.

use std::ops::ControlFlow;
use std::pin::pin;
use std::time::{Duration, Instant};

use drover_model::Refusal;
use drover_wire::{Listed, Reply, frame};
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::turns::Turn;
use crate::serve::Writer;

const ITEMS_PER_FRAME: usize = 256;
/// A client that reads nothing for this long is dropped, since its answer holds a thread.
const WRITE_TIMEOUT: Duration = Duration::from_secs(20);
/// Well within the time that a client waits for a frame.
const PULSE_INTERVAL: Duration = Duration::from_secs(5);
/// How long a read that fills no frame runs before it lets the next have a turn.
const SLICE: Duration = Duration::from_millis(5);

pub struct Lister<T> {
    items: Vec<T>,
    frames: mpsc::Sender<Vec<u8>>,
    pulsed: Instant,
    turn: Option<Turn>,
}

impl<T: Listed> Lister<T> {
    pub fn new() -> (Self, mpsc::Receiver<Vec<u8>>) {
        let (frames, receiver) = mpsc::channel(4);
        (Self { items: Vec::new(), frames, pulsed: Instant::now(), turn: None }, receiver)
    }

    pub(super) fn taking(self, turn: Turn) -> Self {
        Self { turn: Some(turn), ..self }
    }

    /// Breaks once the client has gone.
    pub fn push(&mut self, item: T) -> ControlFlow<()> {
        self.items.push(item);
        if self.items.len() < ITEMS_PER_FRAME { ControlFlow::Continue(()) } else { self.flush() }
    }

    /// For work between items. Now and then it lets other reads run, and sends what it has, if only
    /// nothing, so that the client waits on.
    pub fn pulse(&mut self) -> ControlFlow<()> {
        if self.pulsed.elapsed() >= PULSE_INTERVAL {
            return self.flush();
        }
        self.turn.iter_mut().filter(|turn| turn.held_for() > SLICE).for_each(Turn::take);
        ControlFlow::Continue(())
    }

    /// Keeps the client waiting meanwhile. `None` if it goes.
    pub(super) async fn pulse_until<R>(&mut self, event: impl Future<Output = R>) -> Option<R> {
        let mut event = pin!(event);
        loop {
            if let Ok(outcome) = timeout(PULSE_INTERVAL, &mut event).await {
                return Some(outcome);
            }
            self.frames.send(encode::<T>(Vec::new())).await.ok()?;
        }
    }

    /// Sends what it has, and waits for its next turn.
    pub fn flush(&mut self) -> ControlFlow<()> {
        self.send()?;
        self.turn.iter_mut().for_each(Turn::take);
        ControlFlow::Continue(())
    }

    /// Ends the list with these. Returns the reply that follows it.
    pub fn push_all(mut self, items: impl IntoIterator<Item = T>) -> Reply {
        let _ = items.into_iter().try_for_each(|item| self.push(item));
        self.finish()
    }

    /// Returns the reply that follows the list.
    pub fn finish(mut self) -> Reply {
        let _ = self.send();
        Reply::Done
    }

    /// No turn is held while a slow client is waited for.
    fn send(&mut self) -> ControlFlow<()> {
        let bytes = encode(std::mem::take(&mut self.items));
        self.turn.iter_mut().for_each(Turn::give_back);
        self.pulsed = Instant::now();
        self.frames.blocking_send(bytes).map_or(ControlFlow::Break(()), ControlFlow::Continue)
    }
}

/// One frame, or more if the items are too large for it.
fn encode<T: Listed>(items: Vec<T>) -> Vec<u8> {
    let (count, reply, mut bytes) = (items.len(), T::reply(items), Vec::new());
    if frame::encode(&mut bytes, &reply).is_ok() || count <= 1 {
        return bytes;
    }
    let mut first = T::items(reply);
    let second = first.split_off(count / 2);
    [encode(first), encode(second)].concat()
}

/// Writes the frames that `produce` lists, as they come.
pub async fn stream(
    produce: impl Future<Output = Result<Reply, Refusal>>,
    mut frames: mpsc::Receiver<Vec<u8>>,
    writer: &mut Writer,
) -> Result<Reply, Refusal> {
    let write = async move {
        while let Some(bytes) = frames.recv().await {
            let written = async { writer.write_all(&bytes).await.and(writer.flush().await) };
            if !matches!(timeout(WRITE_TIMEOUT, written).await, Ok(Ok(()))) {
                // Nothing may follow half a frame, least of all word that the list is whole.
                let _ = writer.shutdown().await;
                return;
            }
        }
    };
    tokio::join!(produce, write).0
}

#[cfg(test)]
mod tests {
    use drover_model::limits::MAX_MESSAGE_BYTES;
    use drover_model::{Purged, Records};

    use super::*;

    #[test]
    fn items_too_large_for_one_frame_all_arrive_in_order() {
        let item =
            |count| Purged { records: Records::Jobs, count, file: Some("x".repeat(MAX_MESSAGE_BYTES / 3)) };
        let mut bytes = encode(Vec::from_iter((0..5).map(item)));
        let replies = std::iter::from_fn(|| frame::take(&mut bytes).unwrap());
        assert_eq!(Vec::from_iter(replies.flat_map(Purged::items).map(|it| it.count)), [0, 1, 2, 3, 4]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_client_hears_empty_lists_while_its_read_waits_for_a_place() {
        let (mut lister, mut frames) = Lister::<Purged>::new();
        assert!(lister.pulse_until(tokio::time::sleep(PULSE_INTERVAL * 5 / 2)).await.is_some());
        assert_eq!(frames.len(), 2);
        frames.close();
        assert!(lister.pulse_until(std::future::pending::<()>()).await.is_none());
    }
}
