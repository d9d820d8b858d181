//! Where reads run. Each waits for a place only among reads of its own length, so a short one never stands
//! behind a long one. The places bound their threads, their memory and their connections to the store.

mod lister;
mod turns;

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use drover_engine::Snapshot;
use drover_model::{JobFilter, Refusal};
use drover_store::Reader;
use drover_wire::{Listed, Reply, lock};
use tokio::sync::Semaphore;

pub use self::lister::{Lister, stream};
use self::turns::{Turn, Turns};
use crate::hub::{Hub, blocking};
use crate::serve::Writer;

/// A filter that names no more jobs than this makes a short read.
const FEW_JOBS: usize = 64;
/// A connection to the store holds descriptors and a cache, so those that a burst of reads opened are not kept.
const READER_IDLE_LIMIT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Length {
    /// A few jobs, by id. It waits for a turn at the CPU only if it fills a frame.
    Short,
    /// Named users' jobs, or what does not grow with the queue.
    Medium,
    Long,
}

impl Length {
    pub fn of(filter: &JobFilter) -> Self {
        match filter.jobs.len() {
            0 if filter.users.is_empty() => Self::Long,
            1..=FEW_JOBS => Self::Short,
            _ => Self::Medium,
        }
    }
}

pub struct Reads {
    /// By length.
    of_snapshot: [Arc<Semaphore>; 3],
    of_store: [Arc<Semaphore>; 3],
    /// These hold a connection for one record, and never while a client reads.
    look_ups: Arc<Semaphore>,
    turns: Arc<Turns>,
    /// Each with when it was last used, the latest last. No more than there are places for reading the store.
    idle_readers: Mutex<Vec<(Reader, Instant)>>,
}

impl Default for Reads {
    fn default() -> Self {
        let places = |count| Arc::new(Semaphore::new(count));
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self {
            of_snapshot: [32, 16, 16].map(places),
            of_store: [8, 8, 8].map(places),
            look_ups: places(4),
            turns: Arc::new(Turns::new((cores / 2).max(1))),
            idle_readers: Mutex::default(),
        }
    }
}

pub async fn close_idle_readers(hub: Arc<Hub>) {
    loop {
        tokio::time::sleep(READER_IDLE_LIMIT).await;
        let is_stale = |(_, used): &mut (Reader, Instant)| used.elapsed() > READER_IDLE_LIMIT;
        let stale = Vec::from_iter(lock(&hub.reads.idle_readers).extract_if(.., is_stale));
        blocking(move || drop(stale)).await;
    }
}

impl Hub {
    /// Looks a few records up in the store.
    pub async fn read<T: Send + 'static>(
        self: &Arc<Self>,
        read: impl FnOnce(&Reader) -> drover_store::Result<T> + Send + 'static,
    ) -> Result<T, Refusal> {
        let (hub, place) = (self.clone(), self.reads.look_ups.clone().acquire_owned().await);
        blocking(move || {
            let _place = place;
            hub.with_reader(read)
        })
        .await
    }

    /// Goes through much of the store for one value.
    pub async fn scan<T: Send + 'static>(
        self: &Arc<Self>,
        read: impl FnOnce(&Reader) -> drover_store::Result<T> + Send + 'static,
    ) -> Result<T, Refusal> {
        let places = self.reads.of_store[Length::Medium as usize].clone();
        let (hub, place) = (self.clone(), places.acquire_owned().await);
        blocking(move || {
            let _place = place;
            hub.with_reader(read)
        })
        .await
    }

    /// Writes what `produce` lists from the latest snapshot, and returns the last reply.
    pub async fn list<T: Listed + Send + 'static>(
        self: &Arc<Self>,
        length: Length,
        writer: &mut Writer,
        produce: impl FnOnce(&Snapshot, Lister<T>) -> Result<Reply, Refusal> + Send + 'static,
    ) -> Result<Reply, Refusal> {
        let places = &self.reads.of_snapshot[length as usize];
        self.list_in(places, length, writer, |hub, lister| produce(&hub.snapshot(), lister)).await
    }

    /// The same from the store. The snapshot is the older of the two.
    pub async fn list_stored<T: Listed + Send + 'static>(
        self: &Arc<Self>,
        length: Length,
        writer: &mut Writer,
        produce: impl FnOnce(Arc<Snapshot>, &Reader, Lister<T>) -> drover_store::Result<Reply> + Send + 'static,
    ) -> Result<Reply, Refusal> {
        self.list_in(&self.reads.of_store[length as usize], length, writer, |hub, lister| {
            hub.with_reader(|reader| produce(hub.snapshot(), reader, lister))
        })
        .await
    }

    async fn list_in<T: Listed + Send + 'static>(
        self: &Arc<Self>,
        places: &Arc<Semaphore>,
        length: Length,
        writer: &mut Writer,
        produce: impl FnOnce(&Hub, Lister<T>) -> Result<Reply, Refusal> + Send + 'static,
    ) -> Result<Reply, Refusal> {
        let (hub, (mut lister, frames)) = (self.clone(), Lister::new());
        let produce = async move {
            let place = lister.pulse_until(places.clone().acquire_owned()).await.and_then(Result::ok);
            // The client has gone, and will not see this.
            let Some(place) = place else { return Err(Refusal::Busy) };
            blocking(move || {
                let (_place, mut turn) = (place, Turn::new(hub.reads.turns.clone()));
                if length != Length::Short {
                    turn.take();
                }
                produce(&hub, lister.taking(turn))
            })
            .await
        };
        stream(produce, frames, writer).await
    }

    fn with_reader<T>(&self, read: impl FnOnce(&Reader) -> drover_store::Result<T>) -> Result<T, Refusal> {
        let idle = lock(&self.reads.idle_readers).pop().map(|(reader, _)| reader);
        let reader =
            idle.filter(Reader::is_connected).map_or_else(|| Reader::open(self.database.clone()), Ok);
        let value = reader.and_then(|reader| {
            let value = read(&reader);
            lock(&self.reads.idle_readers).push((reader, Instant::now()));
            value
        });
        value.map_err(|error| Refusal::StoreFailed(format!("cannot read {}: {error}", self.database)))
    }
}
