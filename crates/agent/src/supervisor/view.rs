//! Shows a step the hosts, users and groups that its node lacks, by mounting longer copies over the
//! node's files in a mount namespace.
//!
//! A supervisor stays in the node's namespace, and enters its view only to fork. It keeps the view for
//! its next step, since making one costs more than a short job does.

use std::ffi::CString;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::ptr;
use std::time::Instant;

use drover_wire::NamedAddress;
use nix::errno::Errno;
use nix::libc::{self, MS_BIND, MS_NODEV, MS_NOEXEC, MS_NOSUID, MS_RDONLY, MS_REC, MS_REMOUNT, MS_SLAVE};
use nix::poll::PollFlags;
use nix::sched::{CloneFlags, setns, unshare};
use nix::unistd::{chroot, fchdir};
use tracing::warn;

use super::{Ready, Watch};
use crate::hosts_file;
use crate::spool::{Spool, make_folder};

/// The C library asks this cache first, and it knows only the node's files.
const NSCD_SOCKET: &str = "/var/run/nscd/socket";

#[derive(Default)]
pub struct Additions {
    pub hosts: Vec<NamedAddress>,
    pub passwd: Vec<String>,
    pub group: Vec<String>,
}

/// A file of the node's, and what is shown in its place.
type Cover = (&'static str, Vec<u8>);

impl Additions {
    fn covers(&self) -> Vec<Cover> {
        let read = |path| fs::read(path).unwrap_or_default();
        let mut covers = Vec::new();
        if !self.hosts.is_empty() {
            let text = hosts_file::with(&self.hosts, &String::from_utf8_lossy(&read(hosts_file::PATH)));
            covers.push((hosts_file::PATH, text.into_bytes()));
        }
        for (path, lines) in [("/etc/passwd", &self.passwd), ("/etc/group", &self.group)] {
            if !lines.is_empty() {
                covers.push((path, with_lines(lines, &read(path))));
            }
        }
        covers
    }
}

/// The added lines come first, and replace those of the same name and number.
fn with_lines(added: &[String], text: &[u8]) -> Vec<u8> {
    fn key(line: &[u8]) -> Vec<&[u8]> {
        line.split(|&byte| byte == b':').step_by(2).take(2).collect()
    }
    let keys: std::collections::HashSet<_> = added.iter().map(|line| key(line.as_bytes())).collect();
    let kept = text.split_inclusive(|&byte| byte == b'\n').filter(|line| !keys.contains(&key(line)));
    added.iter().flat_map(|line| [line.as_bytes(), b"\n"]).chain(kept).flatten().copied().collect()
}

fn mount(source: &Path, target: &str, flags: libc::c_ulong) -> io::Result<()> {
    let (source, target) = (CString::new(source.as_os_str().as_encoded_bytes())?, CString::new(target)?);
    // SAFETY: both strings outlive the call, and these flags take no type and no data.
    let result = unsafe { libc::mount(source.as_ptr(), target.as_ptr(), ptr::null(), flags, ptr::null()) };
    Ok(Errno::result(result).map(drop)?)
}

struct Namespace {
    handle: File,
    root: File,
    /// It is ready once for each time that the mounts have changed.
    changes: File,
}

impl Namespace {
    fn current() -> io::Result<Self> {
        let (handle, changes) = (File::open("/proc/self/ns/mnt")?, File::open("/proc/self/mountinfo")?);
        Ok(Self { handle, root: File::open("/")?, changes })
    }

    fn enter(&self) -> io::Result<()> {
        setns(&self.handle, CloneFlags::CLONE_NEWNS)?;
        // That has led out of any `chroot` that the agent was started in.
        fchdir(&self.root)?;
        Ok(chroot(".")?)
    }

    fn has_changed(&self) -> bool {
        let mut watch = Watch::default();
        watch.add(self.changes.as_fd(), PollFlags::POLLPRI);
        watch.wait(Some(Instant::now())).map_or(true, |ready| ready.has(&self.changes))
    }

    /// Runs `visit`, which may leave this namespace, and comes back.
    fn returning<T>(&self, visit: impl FnOnce() -> T) -> T {
        let result = visit();
        self.enter().expect("a supervisor can go back to the namespace that it came from");
        result
    }
}

struct View {
    namespace: Namespace,
    folder: PathBuf,
    covers: Vec<Cover>,
    /// Its mounts have changed since it was made, so it serves no further step.
    is_spent: bool,
}

impl Drop for View {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.folder);
    }
}

impl View {
    /// It leaves this process in the new namespace.
    fn make(folder: PathBuf, covers: Vec<Cover>) -> io::Result<Self> {
        unshare(CloneFlags::CLONE_NEWNS)?;
        // The node's later mounts, such as an automounter's, come in, and none goes out.
        mount("".as_ref(), "/", MS_REC | MS_SLAVE)?;
        make_folder(&folder, 0o700)?;
        if Path::new(NSCD_SOCKET).exists() {
            mount("/dev/null".as_ref(), NSCD_SOCKET, MS_BIND)?;
        }
        let mut view = Self { namespace: Namespace::current()?, folder, covers, is_spent: false };
        view.mend(view.covers.clone())?;
        // Those changes were its own, but one of the node's may have come between them.
        view.namespace.has_changed();
        view.mend(view.covers.clone()).map(|()| view)
    }

    fn copy_of(&self, path: &str) -> PathBuf {
        self.folder.join(Path::new(path).file_name().unwrap_or_default())
    }

    /// From inside, mounts each copy that is not in place.
    fn mend(&mut self, covers: Vec<Cover>) -> io::Result<()> {
        let identity = |path: &Path| path.metadata().ok().map(|it| (it.dev(), it.ino()));
        for (path, text) in &covers {
            let copy = self.copy_of(path);
            if identity(&copy).is_none_or(|own| identity(path.as_ref()) != Some(own)) {
                fs::write(&copy, text)?;
                fs::set_permissions(&copy, Permissions::from_mode(0o644))?;
                mount(&copy, path, MS_BIND)?;
                // Root would otherwise edit the copy, and believe the node changed.
                let flags = MS_NOSUID | MS_NODEV | MS_NOEXEC | MS_RDONLY;
                mount(&copy, path, flags | MS_BIND | MS_REMOUNT)?;
            }
        }
        self.covers = covers;
        Ok(())
    }

    /// No process is in the view, so none can read half a file.
    fn reuse(&mut self, covers: Vec<Cover>) -> io::Result<()> {
        for ((path, text), _) in covers.iter().zip(&self.covers).filter(|(new, old)| new != old) {
            fs::write(self.copy_of(path), text)?;
        }
        self.covers = covers;
        self.namespace.enter()
    }
}

#[derive(Default)]
pub struct Views {
    node: Option<Namespace>,
    view: Option<View>,
    additions: Additions,
    has_warned: bool,
}

impl Views {
    /// Processes that `start` forks see the additions. Where that cannot be arranged, they go without.
    pub fn within<T>(&mut self, additions: Additions, spool: &Spool, start: impl FnOnce() -> T) -> T {
        let covers = additions.covers();
        self.additions = additions;
        if covers.is_empty() {
            self.view = None;
            return start();
        }
        // An agent in a container may have no right to change namespaces, which must show before it has left.
        let find_node = || Namespace::current().and_then(|node| node.enter().map(|()| node));
        let node = match self.node.take().map_or_else(find_node, Ok) {
            Ok(node) => node,
            Err(error) => {
                self.complain(&error);
                return start();
            }
        };
        let started = match self.enter(&node, spool, covers) {
            Ok(()) => node.returning(start),
            Err(error) => {
                node.returning(|| self.complain(&error));
                start()
            }
        };
        self.node = Some(node);
        started
    }

    fn enter(&mut self, node: &Namespace, spool: &Spool, covers: Vec<Cover>) -> io::Result<()> {
        let has_same_files = |view: &View| view.covers.iter().map(|it| it.0).eq(covers.iter().map(|it| it.0));
        // Where mounts do not propagate, only a new namespace has those that the node has made since.
        let is_outdated = node.has_changed();
        self.view.take_if(|view| {
            is_outdated || view.is_spent || view.namespace.has_changed() || !has_same_files(view)
        });
        if let Some(view) = &mut self.view {
            return view.reuse(covers);
        }
        self.view = Some(View::make(spool.views().join(std::process::id().to_string()), covers)?);
        Ok(())
    }

    fn complain(&mut self, error: &io::Error) {
        self.view = None;
        if !std::mem::replace(&mut self.has_warned, true) {
            warn!(%error, "cannot show jobs the node names and users that this host lacks");
        }
    }

    pub fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        self.view.iter().for_each(|view| watch.add(view.namespace.changes.as_fd(), PollFlags::POLLPRI));
    }

    /// When the node replaces a file, as `useradd` does, the kernel drops what was mounted on it.
    pub fn advance(&mut self, ready: &Ready) {
        let (Some(node), Some(view)) = (&self.node, &mut self.view) else { return };
        if ready.has(&view.namespace.changes) {
            let covers = self.additions.covers();
            view.is_spent = true;
            if let Err(error) = node.returning(|| view.namespace.enter().and_then(|()| view.mend(covers))) {
                warn!(%error, "cannot keep showing a job the names that this host lacks");
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_added_line_replaces_only_that_of_its_own_name_and_number() {
        let text = with_lines(&["staff:x:50:bob,ann".into()], b"root:x:0:\nstaff:*:50:bob\nold:x:50:\xe9\n");
        assert_eq!(text, b"staff:x:50:bob,ann\nroot:x:0:\nold:x:50:\xe9\n");
    }
}
