//! A connection that never makes the agent wait.

use std::io;

use drover_wire::frame::{self, FrameError, Receiver};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::sync::mpsc;
use tracing::warn;

use super::Event;

/// Far more than a peer that reads ever leaves waiting. One that falls so far behind is hung up on.
const MAX_WAITING_MESSAGES: usize = 65_536;

/// Dropping it hangs up, once all that was sent has been written.
pub struct Link {
    outbox: mpsc::Sender<Vec<u8>>,
    reader: tokio::task::AbortHandle,
}

/// However reading ends, the agent hears of it.
struct Farewell(mpsc::Sender<Event>, Option<Event>);

impl Drop for Farewell {
    fn drop(&mut self) {
        if let (events, Some(event)) = (self.0.clone(), self.1.take()) {
            tokio::spawn(async move { events.send(event).await });
        }
    }
}

impl Link {
    /// Each message that arrives becomes an event, and so, as `None`, does the end.
    pub fn open<T: DeserializeOwned + Send + 'static>(
        stream: std::os::unix::net::UnixStream,
        events: mpsc::Sender<Event>,
        wrap: impl Fn(Option<T>) -> Event + Send + 'static,
    ) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        let (incoming, mut outgoing) = UnixStream::from_std(stream)?.into_split();
        let (outbox, mut waiting) = mpsc::channel::<Vec<u8>>(MAX_WAITING_MESSAGES);
        tokio::spawn(async move {
            while let Some(bytes) = waiting.recv().await
                && outgoing.write_all(&bytes).await.is_ok()
            {}
        });
        let farewell = Farewell(events, Some(wrap(None)));
        let reader = tokio::spawn(async move {
            let (farewell, mut incoming) = (farewell, Receiver::new(incoming));
            loop {
                let event = match incoming.next().await {
                    Ok(Some(message)) => wrap(Some(message)),
                    Ok(None) | Err(FrameError::Io(_)) => break,
                    Err(error) => break warn!(error = error.to_string(), "dropping a connection"),
                };
                let _ = farewell.0.send(event).await;
            }
        });
        Ok(Self { outbox, reader: reader.abort_handle() })
    }

    /// A message that cannot be sent ends the connection, so that its loss is noticed.
    pub fn send(&self, message: &impl Serialize) {
        let mut bytes = Vec::new();
        if frame::encode(&mut bytes, message).is_err()
            || matches!(self.outbox.try_send(bytes), Err(mpsc::error::TrySendError::Full(_)))
        {
            self.reader.abort();
        }
    }

    /// The end arrives as an event, as any other would.
    pub fn hang_up(&self) {
        self.reader.abort();
    }

    pub fn is_flushed(&self) -> bool {
        self.outbox.capacity() == self.outbox.max_capacity()
    }
}
