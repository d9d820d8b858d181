//! Reads the prologs and epilogs that a cluster file names, so that nodes need no copy of their own.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use drover_model::limits::{MAX_SITE_SCRIPT_BYTES, MAX_SITE_SCRIPTS};
use drover_model::{Digest, Script, ScriptList, SiteScripts};
use drover_slurm::conf::Findings;
use glob::{MatchOptions, Pattern};
use sha2::{Digest as _, Sha256};

/// What may still be read.
struct Room {
    files: usize,
    bytes: usize,
}

impl Room {
    fn admit(&mut self, path: &Path, text: Vec<u8>) -> io::Result<Script> {
        let Some((files, bytes)) = self.files.checked_sub(1).zip(self.bytes.checked_sub(text.len())) else {
            return Err(io::Error::other(format!(
                "a site may have {MAX_SITE_SCRIPTS} scripts of {} MiB in all; install a larger program on the \
                 nodes, and call it from a script",
                MAX_SITE_SCRIPT_BYTES >> 20
            )));
        };
        *self = Self { files, bytes };
        let digest = Digest(Sha256::digest(&text).into());
        Ok(Script { path: path.to_string_lossy().into_owned(), digest, text: Arc::new(text.into()) })
    }
}

/// `folder` is where relative patterns start. A site that comes from Slurm may keep its scripts on its nodes alone,
/// which `may_be_on_nodes` allows for.
pub fn read(scripts: &mut SiteScripts, folder: &Path, may_be_on_nodes: bool, findings: &mut Findings) {
    let mut room = Room { files: MAX_SITE_SCRIPTS, bytes: MAX_SITE_SCRIPT_BYTES };
    for list in scripts.lists_mut() {
        for pattern in &list.patterns {
            let Some(place) = findings.scripts.get(pattern).cloned().filter(|_| !findings.is_full()) else {
                continue;
            };
            let is_on_nodes = may_be_on_nodes && is_absent(pattern);
            if is_on_nodes {
                findings
                    .note(&place, format!("{pattern} is not on this host, so each node must have its own"));
            }
            let read = |path: &PathBuf| {
                let text = if is_on_nodes { call_of(pattern) } else { read_one(path, room.bytes) };
                text.and_then(|text| room.admit(path, text))
                    .map_err(|why| format!("cannot use the script {}: {why}", path.display()))
            };
            let files = expand(pattern, folder)
                .and_then(|paths| paths.iter().map(read).collect::<Result<Vec<_>, _>>());
            match findings.check(&place, files) {
                Some(files) if files.is_empty() => {
                    findings.note(&place, format!("no script matches {pattern}"))
                }
                files => list.files.extend(files.into_iter().flatten()),
            }
        }
    }
}

/// Reads `job_submit.lua`, and runs none of it.
pub fn read_lua(script: &mut ScriptList, folder: &Path, findings: &mut Findings) {
    let Some(name) = script.patterns.first() else { return };
    let Some(place) = findings.scripts.get(name).cloned() else { return };
    let (path, mut room) = (folder.join(name), Room { files: 1, bytes: MAX_SITE_SCRIPT_BYTES });
    let read = match path.metadata() {
        Ok(found) if !found.is_file() => Err(io::Error::other("it is not a file")),
        found => found.and_then(|_| read_text(&path, room.bytes)).and_then(|text| room.admit(&path, text)),
    };
    let read = read.map_err(|why| format!("cannot read the script {}: {why}", path.display()));
    let checked = read.and_then(|script| drover_lua::check_syntax(&script).map(|()| script));
    script.files.extend(findings.check(&place, checked));
}

/// In the order of running, which for a glob is from the last name to the first.
fn expand(pattern: &str, folder: &Path) -> Result<Vec<PathBuf>, String> {
    if Pattern::escape(pattern) == pattern {
        return Ok(vec![folder.join(pattern)]);
    }
    if pattern.contains("**") {
        return Err(format!("{pattern}: write `*`, which matches within one folder"));
    }
    let whole = Path::new(&Pattern::escape(&folder.to_string_lossy())).join(pattern);
    let options = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
    let found = glob::glob_with(&whole.to_string_lossy(), options)
        .map_err(|error| format!("{pattern} is not a glob: {}", error.msg))?;
    let files =
        found.filter(|path| !path.as_ref().is_ok_and(|path| path.is_dir())).take(MAX_SITE_SCRIPTS + 1);
    let mut paths = files.collect::<Result<Vec<_>, _>>().map_err(|error| error.to_string())?;
    paths.sort_by(|a, b| b.cmp(a));
    Ok(paths)
}

fn is_absent(pattern: &str) -> bool {
    let path = Path::new(pattern);
    path.is_absolute() && Pattern::escape(pattern) == pattern && matches!(path.try_exists(), Ok(false))
}

/// A script that runs the node's own file.
fn call_of(path: &str) -> io::Result<Vec<u8>> {
    Ok(format!("#!/bin/sh\nexec {}\n", shlex::try_quote(path).map_err(io::Error::other)?).into())
}

/// Stops one byte past `most`.
fn read_one(path: &Path, most: usize) -> io::Result<Vec<u8>> {
    let refuse = |why: String| Err(io::Error::other(why));
    let found = path.metadata().map_err(|error| {
        io::Error::other(format!("{error}; it is read here, with the cluster file, and sent to the nodes"))
    })?;
    if !found.is_file() {
        return refuse("it is not a file; for all that a folder holds, end the path with /*".into());
    }
    if found.permissions().mode() & 0o111 == 0 {
        return refuse("it is not executable; run `chmod +x` on it, or remove it".into());
    }
    read_text(path, most)
}

fn read_text(path: &Path, most: usize) -> io::Result<Vec<u8>> {
    let mut text = Vec::new();
    File::open(path)?.take(most as u64 + 1).read_to_end(&mut text)?;
    Ok(text)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::{Loaded, load};

    const BASE: &str = "ClusterName=lab\nNodeName=n1\nPartitionName=p Default=YES\n";

    /// Every file but `plain` is executable, and holds its own name.
    fn load_with(name: &str, text: &str) -> Result<Loaded, String> {
        let folder = tempfile::Builder::new().prefix("[odd]").tempdir().unwrap();
        fs::create_dir_all(folder.path().join("d/inner")).unwrap();
        for name in ["first", "d/1", "d/B", "d/a", "d/.hidden", "plain", "large"] {
            let (path, mode) = (folder.path().join(name), if name == "plain" { 0o644 } else { 0o755 });
            fs::write(&path, name.repeat(if name == "large" { MAX_SITE_SCRIPT_BYTES } else { 1 })).unwrap();
            fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
        }
        fs::write(folder.path().join(name), text).unwrap();
        load(&folder.path().join(name)).map_err(|problems| problems.to_string())
    }

    #[test]
    fn lines_run_in_order_and_a_glob_from_its_last_name() {
        let conf = format!("{BASE}Prolog=first\nProlog=d/*\nEpilog=none.d/*\nTaskEpilog=first\n");
        let yaml = "name: lab
cloud: { local: { machines: { small: { cpus: 1, memory: 1GiB } } } }
pools: { cpu: { machines: [small], max: 1 } }
settings: { prolog: [first, d/*], epilog: none.d/*, task_epilog: first }";
        for (name, text) in [("slurm.conf", conf.as_str()), ("lab.yaml", yaml)] {
            let Loaded { config, notes, .. } = load_with(name, text).unwrap();
            let texts = config.settings.scripts.files().map(|script| String::from_utf8_lossy(&script.text));
            assert_eq!(Vec::from_iter(texts), ["first", "d/a", "d/B", "d/1", "first"]);
            assert!(notes[0].ends_with("no script matches none.d/*"), "{notes:?}");
        }
    }

    #[test]
    fn a_submit_script_is_read_and_its_syntax_checked() {
        let yaml = |script: &str| {
            let pool = "cloud: { local: { machines: { small: { cpus: 1, memory: 1GiB } } } }
pools: { cpu: { machines: [small], max: 1 } }";
            load_with("lab.yaml", &format!("name: lab\n{pool}\nsettings: {{ {script} }}")).unwrap_err()
        };
        let conf = |list| load_with("slurm.conf", &format!("{BASE}JobSubmitPlugins={list}\n")).unwrap_err();
        for (problem, expected) in [
            (yaml("submit_script: plain"), "plain:1: syntax error"),
            (yaml("submit_script: d"), "it is not a file"),
            (yaml("submit_filters: [lua]"), "job_submit.lua: No such file"),
            (conf("job_submit/lua"), "job_submit.lua: No such file"),
            (conf("require_timelimit,throttle"), "write throttle in job_submit.lua"),
        ] {
            assert!(problem.contains(expected), "{problem}");
        }
    }

    #[test]
    fn a_slurm_conf_may_name_a_script_that_only_the_nodes_have() {
        let node = tempfile::tempdir().unwrap();
        let own = node.path().join("it's-$HOME");
        let loaded = load_with("slurm.conf", &format!("{BASE}Prolog={}", own.display())).unwrap();
        assert!(loaded.notes[0].ends_with("so each node must have its own"), "{:?}", loaded.notes);

        std::os::unix::fs::symlink("/bin/sh", own).unwrap();
        let sent = String::from_utf8_lossy(&loaded.config.settings.scripts.prolog.files[0].text);
        let run = std::process::Command::new("sh").args(["-c", &sent]).output().unwrap();
        assert!(run.status.success(), "{run:?}");

        let yaml = "name: lab\nnodes: { n1: {} }\nsettings: { prolog: /absent }";
        assert!(load_with("lab.yaml", yaml).unwrap_err().contains("sent to the nodes"));
    }

    #[test]
    fn a_script_that_cannot_be_used_is_refused_at_its_line() {
        let many = "Epilog=first\n".repeat(MAX_SITE_SCRIPTS + 1);
        for (line, expected) in [
            ("Prolog=absent", "sent to the nodes"),
            ("Prolog=plain", "chmod +x"),
            ("TaskProlog=d", "not a file"),
            ("Epilog=/dev/zero", "not a file"),
            ("Epilog=large", "2 MiB in all"),
            (&many, "256 scripts"),
            ("Prolog=d/[", "not a glob"),
            ("Prolog=/**/x", "within one folder"),
        ] {
            let problems = load_with("slurm.conf", &format!("{BASE}{line}")).unwrap_err();
            assert!(problems.contains(expected) && problems.contains("slurm.conf:4"), "{problems}");
        }
    }
}
