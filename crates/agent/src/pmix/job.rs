//! Starts the library, and tells it all that the PMIx standard has a host say of a job.

use std::ffi::{CStr, CString, c_char};
use std::path::Path;
use std::ptr;

use drover_slurm::job_env::numbers;
use drover_wire::mpi::World;
use nix::unistd::{getegid, geteuid};
use serde_bytes::ByteBuf;

use super::host::MODULE;
use super::library::{ALL_RANKS, Array, Compress, Info, Library, Process, Type};

/// A list of `Info`, with what its entries point to.
#[derive(Default)]
struct Facts {
    list: Vec<Info>,
    texts: Vec<CString>,
    nested: Vec<(Box<Array>, Facts)>,
}

impl Facts {
    fn flag(&mut self, key: &str, flag: bool) -> &mut Self {
        self.push(Info::new(key, Type::Bool, |data| data.flag = flag))
    }

    fn short(&mut self, key: &str, number: u32) -> &mut Self {
        self.push(Info::new(key, Type::U16, |data| data.short = number.try_into().unwrap_or(u16::MAX)))
    }

    fn number(&mut self, key: &str, number: u32) -> &mut Self {
        self.push(Info::new(key, Type::U32, |data| data.number = number))
    }

    fn rank(&mut self, key: &str, rank: u32) -> &mut Self {
        self.push(Info::new(key, Type::Rank, |data| data.number = rank))
    }

    fn text(&mut self, key: &str, text: impl Into<Vec<u8>>) -> &mut Self {
        let text = CString::new(text).unwrap_or_default();
        self.push(Info::new(key, Type::String, |data| data.pointer = text.as_ptr().cast()));
        self.texts.push(text);
        self
    }

    fn nest(&mut self, key: &str, inner: Self) {
        let array =
            Box::new(Array { kind: Type::Info, length: inner.list.len(), items: inner.list.as_ptr() });
        self.push(Info::new(key, Type::Array, |data| data.pointer = ptr::from_ref(&*array).cast()));
        self.nested.push((array, inner));
    }

    /// Adds a list in the library's own compact form. That is made once, and never freed.
    fn map(&mut self, library: &Library, key: &CStr, compress: Compress, list: String) -> Result<(), String> {
        let (list, mut compact) = (CString::new(list).unwrap_or_default(), ptr::null_mut());
        // SAFETY: it reads one C string, and makes another.
        library.check("describe the layout", unsafe { compress(list.as_ptr(), &mut compact) })?;
        let mut info = Info::new(&key.to_string_lossy(), Type::String, |data| data.pointer = compact.cast());
        if let Some(load) = library.load_info {
            // SAFETY: it copies what the library has just made. In these versions that may be no C string.
            let status = unsafe { load(&mut info, key.as_ptr(), compact.cast(), Type::Regex as u16) };
            library.check("describe the layout", status)?;
        }
        self.push(info);
        Ok(())
    }

    fn push(&mut self, info: Info) -> &mut Self {
        self.list.push(info);
        self
    }
}

pub fn start(library: &Library, world: &World, own: usize, folder: &Path) -> Result<(), String> {
    let (hosts, folder) = (host_names(world), folder.to_string_lossy());
    let mut settings = Facts::default();
    settings
        .text("pmix.srvr.tmpdir", &*folder)
        .text("pmix.sys.tmpdir", &*folder)
        .text("pmix.hname", &*hosts[own])
        .flag("pmix.fqdn", true)
        .text("pmix.srv.nspace", format!("{}.servers", world.name))
        .rank("pmix.srv.rank", own as u32);
    // SAFETY: the module is static, and the list outlives the call.
    let status = unsafe { (library.init)(&MODULE, settings.list.as_ptr(), settings.list.len()) };
    library.check("start", status)?;

    let mut facts = job_facts(world, own, &hosts, &folder);
    let ranks: Vec<_> = world.nodes.iter().map(|member| numbers(&member.ranks)).collect();
    facts.map(library, c"pmix.nmap", library.compress_nodes, hosts.join(","))?;
    facts.map(library, c"pmix.pmap", library.compress_ranks, ranks.join(";"))?;
    add_tasks(&mut facts, world, &hosts);
    let (job, count) = (Process::new(&world.name, ALL_RANKS), world.nodes[own].ranks.len() as i32);
    let (name, list) = (job.namespace.as_ptr(), &facts.list);
    // SAFETY: the name and the list outlive the wait.
    library.wait("register the step", |done, context| unsafe {
        (library.register_namespace)(name, count, list.as_ptr(), list.len(), done, context)
    })
}

/// The library takes a host to have one server. So where the components of a heterogeneous step
/// share a node, each after the first is given another name for it.
fn host_names(world: &World) -> Vec<String> {
    let mut seen = std::collections::BTreeSet::new();
    let names = world.nodes.iter().map(|member| match seen.insert(&member.node) {
        true => member.node.to_string(),
        false => format!("{}-part{}", member.node, member.application),
    });
    names.collect()
}

fn job_facts(world: &World, own: usize, hosts: &[String], folder: &str) -> Facts {
    let (member, size) = (&world.nodes[own], world.size());
    let mut facts = Facts::default();
    facts
        .text("pmix.jobid", &*world.name)
        .number("pmix.univ.size", size)
        .number("pmix.job.size", size)
        .number("pmix.max.size", size)
        .number("pmix.job.napps", world.nodes.last().map_or(1, |last| last.application.saturating_add(1)))
        .number("pmix.num.nodes", hosts.len() as u32)
        .rank("pmix.offset", 0)
        .flag("pmix.spawned", false)
        .text("pmix.hname", &*hosts[own])
        .number("pmix.nodeid", own as u32)
        .number("pmix.local.size", member.ranks.len())
        .number("pmix.node.size", member.ranks.len())
        .text("pmix.lpeers", numbers(&member.ranks))
        .rank("pmix.lldr", member.ranks.first().unwrap_or(0))
        .text("pmix.tmpdir", folder)
        .text("pmix.nsdir", format!("{folder}/job"))
        .flag("pmix.tdir.rmclean", true);
    facts
}

fn add_tasks(facts: &mut Facts, world: &World, hosts: &[String]) {
    let mut nodes = hosts.iter().zip(0..);
    for members in world.nodes.chunk_by(|a, b| a.application == b.application) {
        let number = members[0].application;
        let leader = members.iter().filter_map(|member| member.ranks.first()).min().unwrap_or(0);
        let mut application = Facts::default();
        application
            .number("pmix.appnum", number)
            .rank("pmix.aldr", leader)
            .number("pmix.app.size", members.iter().map(|member| member.ranks.len()).sum());
        facts.nest("pmix.app.arr", application);
        for (member, (host, node)) in members.iter().zip(&mut nodes) {
            for (rank, local) in member.ranks.iter().zip(0..) {
                let mut task = Facts::default();
                task.rank("pmix.rank", rank)
                    .rank("pmix.grank", rank)
                    .rank("pmix.apprank", rank - leader)
                    .number("pmix.appnum", number)
                    .short("pmix.lrank", local)
                    .short("pmix.nrank", local)
                    .number("pmix.nodeid", node)
                    .text("pmix.hname", &**host);
                facts.nest("pmix.pdata", task);
            }
        }
    }
}

/// Lets a task of this process's user connect as `rank`, and returns the variables that it needs.
pub fn admit(library: &Library, world: &World, rank: u32) -> Result<Vec<ByteBuf>, String> {
    let (task, uid, gid) = (Process::new(&world.name, rank), geteuid().as_raw(), getegid().as_raw());
    // SAFETY: the process outlives the wait.
    library.wait("register a task", |done, context| unsafe {
        (library.register_client)(&task, uid, gid, ptr::null_mut(), done, context)
    })?;
    let (mut list, mut variables): (*mut *mut c_char, _) = (ptr::null_mut(), Vec::new());
    // SAFETY: the library makes a list of C strings that a null pointer closes, all with `malloc`.
    unsafe {
        library.check("prepare a task", (library.setup_fork)(&task, &mut list))?;
        while !list.is_null()
            && let entry = *list.add(variables.len())
            && !entry.is_null()
        {
            variables.push(CStr::from_ptr(entry).to_bytes().to_vec().into());
            nix::libc::free(entry.cast());
        }
        nix::libc::free(list.cast());
    }
    Ok(variables)
}
