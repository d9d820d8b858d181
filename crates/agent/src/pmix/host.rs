//! What the library asks of its host, on threads of its own, and the answers that come from `srun`.

use std::collections::BTreeMap;
use std::ffi::{c_char, c_int};
use std::os::unix::net::UnixStream;
use std::ptr;
use std::sync::{Mutex, OnceLock};

use drover_model::IndexSet;
use drover_model::limits::{MAX_MPI_NODE_BYTES, MAX_TEXT_BYTES};
use drover_wire::mpi::{FromNode, World};
use drover_wire::{frame, lock};
use serde_bytes::ByteBuf;

use super::FromServer;
use super::library::{
    self, ALL_RANKS, Context, DONE, Info, Library, Module, NOT_FOUND, NOT_SUPPORTED, OUT_OF_RESOURCE, OnData,
    OnDone, Process, SUCCESS, Status,
};

pub static MODULE: Module = Module { connected, finalized, abort, fence, fetch, absent: [0; 64] };
/// The library's calls carry no pointer of the host's own.
static HOST: OnceLock<Host> = OnceLock::new();

pub struct Host {
    supervisor: Mutex<UnixStream>,
    name: String,
    everyone: IndexSet,
    /// The oldest first.
    fences: Mutex<Vec<(IndexSet, Waiter)>>,
    fetches: Mutex<BTreeMap<u32, Vec<Waiter>>>,
}

/// The library's wait for some data.
struct Waiter(OnData, Context);

// SAFETY: the library lets any thread call its callbacks.
unsafe impl Send for Waiter {}

impl Waiter {
    fn finish(self, data: Option<Vec<u8>>) {
        unsafe extern "C" fn release(data: Context) {
            // SAFETY: it is the box below, and the library has finished with it.
            drop(unsafe { Box::from_raw(data.cast::<Vec<u8>>()) });
        }
        let status = if data.is_some() { SUCCESS } else { NOT_FOUND };
        let data = Box::new(data.unwrap_or_default());
        let (start, length) = (if data.is_empty() { ptr::null() } else { data.as_ptr() }, data.len());
        // SAFETY: the callback gets its own context, once, and the data lives until it is released.
        unsafe { (self.0)(status, start, length, self.1, Some(release), Box::into_raw(data).cast()) };
    }
}

pub fn install(supervisor: UnixStream, world: &World) -> &'static Host {
    HOST.get_or_init(|| Host {
        supervisor: supervisor.into(),
        name: world.name.clone(),
        everyone: world.ranks(),
        fences: Mutex::default(),
        fetches: Mutex::default(),
    })
}

impl Host {
    /// If the supervisor has gone, the main thread finds that out.
    pub fn tell(&self, message: &FromServer) {
        let _ = frame::write(&mut *lock(&self.supervisor), message);
    }

    pub fn release(&self, ranks: &IndexSet, data: Vec<u8>) {
        let oldest = lock(&self.fences).extract_if(.., |(waiting, _)| waiting == ranks).next();
        if let Some((_, waiter)) = oldest {
            waiter.finish(Some(data));
        }
    }

    /// Sends what a task of this node publishes, as soon as it has.
    pub fn fetch(&self, library: &Library, rank: u32) {
        unsafe extern "C" fn found(status: Status, data: *const u8, length: usize, rank: Context) {
            // SAFETY: the library lends the data for this call.
            let data = unsafe { library::items(data, length) };
            let host = HOST.wait();
            let data = (status == SUCCESS && host.may_send(data)).then(|| data.to_vec().into());
            host.tell(&FromServer::Srun(FromNode::Fetched { rank: rank.addr() as u32, data }));
        }
        let context = ptr::without_provenance_mut(rank as usize);
        // SAFETY: the library copies the process, and never looks into the context.
        if unsafe { (library.fetch)(&Process::new(&self.name, rank), found, context) } != SUCCESS {
            self.tell(&FromServer::Srun(FromNode::Fetched { rank, data: None }));
        }
    }

    pub fn fetched(&self, rank: u32, data: Option<ByteBuf>) {
        let waiters = lock(&self.fetches).remove(&rank);
        waiters.into_iter().flatten().for_each(|waiter| waiter.finish(data.clone().map(ByteBuf::into_vec)));
    }

    fn may_send(&self, data: &[u8]) -> bool {
        if data.len() > MAX_MPI_NODE_BYTES {
            let reason =
                format!("the tasks' PMIx data is over the limit of {MAX_MPI_NODE_BYTES} bytes for a node");
            self.tell(&FromServer::Srun(FromNode::Failed(reason)));
        }
        data.len() <= MAX_MPI_NODE_BYTES
    }

    /// `None` if some process is of another world.
    fn ranks(&self, processes: &[Process]) -> Option<IndexSet> {
        let mut ranks = IndexSet::default();
        for process in processes {
            match process.rank {
                _ if !process.is_in(&self.name) => return None,
                ALL_RANKS => ranks.insert_all(&self.everyone),
                rank if self.everyone.contains(rank) => ranks.insert(rank),
                _ => return None,
            }
        }
        Some(ranks).filter(|ranks| !ranks.is_empty())
    }
}

/// The task goes on only after this, so the supervisor hears of it before the task's exit.
///
/// # Safety
/// The pointer is null or leads to a process.
unsafe fn report(task: *const Process, news: impl FnOnce(u32) -> FromServer) -> Status {
    // SAFETY: as the caller promises.
    let Some(task) = (unsafe { task.as_ref() }) else { return NOT_FOUND };
    HOST.wait().tell(&news(task.rank));
    DONE
}

unsafe extern "C" fn connected(task: *const Process, _: Context, _: OnDone, _: Context) -> Status {
    // SAFETY: the library lends the process for this call.
    unsafe { report(task, FromServer::Joined) }
}

unsafe extern "C" fn finalized(task: *const Process, _: Context, _: OnDone, _: Context) -> Status {
    // SAFETY: the library lends the process for this call.
    unsafe { report(task, FromServer::Finalized) }
}

/// The whole step ends, whichever tasks are named.
unsafe extern "C" fn abort(
    task: *const Process,
    _: Context,
    status: c_int,
    message: *const c_char,
    _: *const Process,
    _: usize,
    _: OnDone,
    _: Context,
) -> Status {
    // SAFETY: the library lends the process and the message for this call.
    unsafe {
        let mut message = library::text(message);
        message.truncate(message.floor_char_boundary(MAX_TEXT_BYTES));
        report(task, |rank| FromServer::Srun(FromNode::Abort { rank, status, message }))
    }
}

unsafe extern "C" fn fence(
    tasks: *const Process,
    count: usize,
    _: *const Info,
    _: usize,
    data: *const u8,
    length: usize,
    on_data: Option<OnData>,
    context: Context,
) -> Status {
    // SAFETY: the library lends both lists for this call.
    let (tasks, data) = unsafe { (library::items(tasks, count), library::items(data, length)) };
    let host = HOST.wait();
    let (Some(ranks), Some(on_data)) = (host.ranks(tasks), on_data) else { return NOT_SUPPORTED };
    if !host.may_send(data) {
        return OUT_OF_RESOURCE;
    }
    lock(&host.fences).push((ranks.clone(), Waiter(on_data, context)));
    host.tell(&FromServer::Srun(FromNode::Fence { ranks, data: data.to_vec().into() }));
    SUCCESS
}

unsafe extern "C" fn fetch(
    task: *const Process,
    _: *const Info,
    _: usize,
    on_data: Option<OnData>,
    context: Context,
) -> Status {
    let host = HOST.wait();
    // SAFETY: the library lends the process for this call.
    let task = unsafe { task.as_ref() }.filter(|it| it.is_in(&host.name) && host.everyone.contains(it.rank));
    let (Some(task), Some(on_data)) = (task, on_data) else { return NOT_FOUND };
    lock(&host.fetches).entry(task.rank).or_default().push(Waiter(on_data, context));
    host.tell(&FromServer::Srun(FromNode::Fetch(task.rank)));
    SUCCESS
}
