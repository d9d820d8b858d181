//! The part of libpmix's interface that a server needs. Its layout has been the same since version 3.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr;

use nix::libc::{gid_t, uid_t};

const FILE: &str = "libpmix.so.2";
const OLDEST_VERSION: u32 = 3;

pub type Status = c_int;
pub const SUCCESS: Status = 0;
pub const OUT_OF_RESOURCE: Status = -29;
pub const NOT_FOUND: Status = -46;
pub const NOT_SUPPORTED: Status = -47;
/// Done already, so the callback will not be called.
pub const DONE: Status = -157;
pub const ALL_RANKS: u32 = u32::MAX - 1;

#[derive(Clone, Copy)]
#[repr(u16)]
pub enum Type {
    Bool = 1,
    String = 3,
    U16 = 13,
    U32 = 14,
    Info = 24,
    Array = 39,
    Rank = 40,
    Regex = 49,
}

#[repr(C)]
pub struct Process {
    pub namespace: [u8; 256],
    pub rank: u32,
}

impl Process {
    pub fn new(namespace: &str, rank: u32) -> Self {
        Self { namespace: terminated(namespace), rank }
    }

    pub fn is_in(&self, namespace: &str) -> bool {
        CStr::from_bytes_until_nul(&self.namespace).is_ok_and(|own| own.to_bytes() == namespace.as_bytes())
    }
}

/// `pmix_info_t`. It owns nothing that it points to.
#[repr(C)]
pub struct Info {
    key: [u8; 512],
    flags: u32,
    value: Value,
}

#[repr(C)]
struct Value {
    kind: u16,
    data: Data,
}

#[repr(C)]
pub union Data {
    pub flag: bool,
    pub short: u16,
    pub number: u32,
    pub pointer: *const c_void,
    /// As large as the largest member.
    room: [usize; 3],
}

impl Info {
    pub fn new(key: &str, kind: Type, fill: impl FnOnce(&mut Data)) -> Self {
        let mut data = Data { room: [0; 3] };
        fill(&mut data);
        Self { key: terminated(key), flags: 0, value: Value { kind: kind as u16, data } }
    }
}

#[repr(C)]
pub struct Array {
    pub kind: Type,
    pub length: usize,
    pub items: *const Info,
}

fn terminated<const N: usize>(text: &str) -> [u8; N] {
    let mut bytes = [0; N];
    bytes.iter_mut().zip(text.bytes().take(N - 1)).for_each(|(place, byte)| *place = byte);
    bytes
}

pub type Context = *mut c_void;
pub type OnDone = Option<unsafe extern "C" fn(Status, Context)>;
pub type OnRelease = Option<unsafe extern "C" fn(Context)>;
pub type OnData = unsafe extern "C" fn(Status, *const u8, usize, Context, OnRelease, Context);
pub type OnFetched = unsafe extern "C" fn(Status, *const u8, usize, Context);
pub type Compress = unsafe extern "C" fn(*const c_char, *mut *mut c_char) -> Status;

/// `pmix_server_module_t`: the calls that the library makes of its host.
#[repr(C)]
pub struct Module {
    pub connected: unsafe extern "C" fn(*const Process, Context, OnDone, Context) -> Status,
    pub finalized: unsafe extern "C" fn(*const Process, Context, OnDone, Context) -> Status,
    pub abort: unsafe extern "C" fn(
        *const Process,
        Context,
        c_int,
        *const c_char,
        *const Process,
        usize,
        OnDone,
        Context,
    ) -> Status,
    pub fence: unsafe extern "C" fn(
        *const Process,
        usize,
        *const Info,
        usize,
        *const u8,
        usize,
        Option<OnData>,
        Context,
    ) -> Status,
    pub fetch: unsafe extern "C" fn(*const Process, *const Info, usize, Option<OnData>, Context) -> Status,
    /// The library refuses what these would do. There is room for later versions to add more.
    pub absent: [usize; 64],
}

pub struct Library {
    pub init: unsafe extern "C" fn(*const Module, *const Info, usize) -> Status,
    pub register_namespace:
        unsafe extern "C" fn(*const u8, c_int, *const Info, usize, OnDone, Context) -> Status,
    pub register_client:
        unsafe extern "C" fn(*const Process, uid_t, gid_t, Context, OnDone, Context) -> Status,
    pub setup_fork: unsafe extern "C" fn(*const Process, *mut *mut *mut c_char) -> Status,
    pub fetch: unsafe extern "C" fn(*const Process, OnFetched, Context) -> Status,
    pub compress_nodes: Compress,
    pub compress_ranks: Compress,
    /// Older versions lack it.
    pub load_info: Option<unsafe extern "C" fn(*mut Info, *const c_char, *const c_void, u16) -> Status>,
    error_string: unsafe extern "C" fn(Status) -> *const c_char,
}

impl Library {
    /// It stays loaded, since its threads run until the process ends.
    pub fn load() -> Result<&'static Self, String> {
        use libloading::os::unix::{Library as Shared, RTLD_GLOBAL, RTLD_NOW};
        let missing = |error: libloading::Error| {
            let cause = std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string);
            format!("PMIx needs {FILE} on each node (Debian's package is libpmix2): {cause}")
        };
        // SAFETY: this is the system's library, and each symbol has the type that its header gives.
        unsafe {
            // Its plugins look for its symbols.
            let shared =
                &*Box::leak(Box::new(Shared::open(Some(FILE), RTLD_NOW | RTLD_GLOBAL).map_err(missing)?));
            let version: unsafe extern "C" fn() -> *const c_char =
                *shared.get("PMIx_Get_version").map_err(missing)?;
            let version = text(version());
            if major(&version).is_some_and(|major| major < OLDEST_VERSION) {
                return Err(format!("{FILE} is {version}, and the oldest that serves is {OLDEST_VERSION}.0"));
            }
            Ok(Box::leak(Box::new(Self {
                init: *shared.get("PMIx_server_init").map_err(missing)?,
                register_namespace: *shared.get("PMIx_server_register_nspace").map_err(missing)?,
                register_client: *shared.get("PMIx_server_register_client").map_err(missing)?,
                setup_fork: *shared.get("PMIx_server_setup_fork").map_err(missing)?,
                fetch: *shared.get("PMIx_server_dmodex_request").map_err(missing)?,
                compress_nodes: *shared.get("PMIx_generate_regex").map_err(missing)?,
                compress_ranks: *shared.get("PMIx_generate_ppn").map_err(missing)?,
                load_info: shared.get("PMIx_Info_load").ok().map(|symbol| *symbol),
                error_string: *shared.get("PMIx_Error_string").map_err(missing)?,
            })))
        }
    }

    pub fn check(&self, doing: &str, status: Status) -> Result<(), String> {
        if matches!(status, SUCCESS | DONE) {
            return Ok(());
        }
        // SAFETY: it returns a static string for any number.
        Err(format!("libpmix cannot {doing}: {}", unsafe { text((self.error_string)(status)) }))
    }

    /// Makes a call that may finish later, and waits until it has.
    pub fn wait(&self, doing: &str, call: impl FnOnce(OnDone, Context) -> Status) -> Result<(), String> {
        use std::sync::mpsc::{Sender, channel};
        unsafe extern "C" fn done(status: Status, context: Context) {
            // SAFETY: the context is the box below, and the library calls this once.
            let _ = unsafe { Box::from_raw(context.cast::<Sender<Status>>()) }.send(status);
        }
        let (sender, receiver) = channel::<Status>();
        let status = call(Some(done), Box::into_raw(Box::new(sender)).cast());
        self.check(doing, if status == SUCCESS { receiver.recv().unwrap_or(NOT_FOUND) } else { status })
    }
}

/// # Safety
/// The pointer is null or leads to a C string.
pub unsafe fn text(pointer: *const c_char) -> String {
    if pointer.is_null() {
        return String::new();
    }
    // SAFETY: as the caller promises.
    unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into()
}

/// # Safety
/// The pointer is null or leads to `length` items that outlive the result.
pub unsafe fn items<'a, T>(pointer: *const T, length: usize) -> &'a [T] {
    // SAFETY: as the caller promises.
    unsafe { ptr::slice_from_raw_parts(pointer, length).as_ref() }.unwrap_or_default()
}

/// The text is as in `OpenPMIx 4.2.2 (PMIx Standard: 4.2, …)`.
fn major(version: &str) -> Option<u32> {
    version.split(|letter: char| !letter.is_ascii_digit()).find_map(|digits| digits.parse().ok())
}
