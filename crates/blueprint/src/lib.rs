//! Reads, checks and compares cluster files. A blueprint and a `slurm.conf` become the same value.

mod account_limits;
mod compare;
mod facts;
mod foundation;
mod problems;
mod schema;
mod secrets;
mod site_scripts;
mod starter;
pub mod syntax;
mod yaml;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

pub use compare::{Change, Difference, Plan, compare};
use drover_model::limits::MAX_CLUSTER_FILE_BYTES;
use drover_model::{Cloud, ClusterConfig};
use drover_slurm::conf::{self, Parsed, Source};
pub use facts::{Export, Facts};
pub use foundation::{Backend, DatabaseUrl, Download, Foundation, Head, Host, Login, Network, User};
pub use problems::{Placeholder, Problems};
pub use schema::schema;
pub use starter::Starter;
use yaml::Extras;
pub use yaml::reservations::KEPT;
pub use yaml::scalar::{duration, show_duration, size};
pub use yaml::users::{ssh_key, user_name};
pub use yaml::{PREEMPT_BY, UNITS, architecture};

/// Files that Slurm would read from the folder of its `slurm.conf`.
const UNREAD_COMPANIONS: [&str; 3] = ["cgroup.conf", "oci.conf", "plugstack.conf"];

/// A value that starts with this is a blank for the file's user to fill in.
pub const PLACEHOLDER: &str = "FILL-IN";

/// Values for a blueprint's `vars`, by name.
pub type Variables = BTreeMap<String, String>;

#[derive(Debug)]
pub struct Loaded {
    /// Fit to run only if there are no `placeholders`.
    pub config: ClusterConfig,
    /// A line for each thing that the file's author should know, such as settings with no effect.
    pub notes: Vec<String>,
    /// For a real cloud.
    pub foundation: Option<Foundation>,
    /// What the file says that has an effect only where the foundation is deployed.
    pub foundation_keys: Vec<String>,
    /// In the file's order.
    pub placeholders: Vec<Placeholder>,
}

impl Loaded {
    /// Refuses a file that has blanks left.
    pub fn complete(self) -> Result<Self, Problems> {
        if self.placeholders.is_empty() {
            return Ok(self);
        }
        Err(Problems::found(
            self.placeholders.iter().take(conf::MAX_PROBLEMS).map(Placeholder::problem).collect(),
        ))
    }
}

/// A file named `*.conf` is a `slurm.conf`; any other is a blueprint.
pub fn load(path: &Path) -> Result<Loaded, Problems> {
    load_with(path, &Variables::new())
}

pub fn load_with(path: &Path, variables: &Variables) -> Result<Loaded, Problems> {
    let text = read(path).map_err(|cause| Problems::Unreadable { path: path.to_owned(), cause })?;
    load_text(path, &text, variables)
}

/// The same, with what the file holds or once held. Files that it names are read as they are now.
pub fn load_text(path: &Path, text: &str, variables: &Variables) -> Result<Loaded, Problems> {
    let mut loaded = accept(either(&Source::new(path, text), &read, variables), path)?;
    if !is_conf(path) {
        return Ok(loaded);
    }
    let unread: Vec<_> =
        UNREAD_COMPANIONS.into_iter().filter(|name| path.with_file_name(name).exists()).collect();
    if !unread.is_empty() {
        loaded.notes.push(format!("these files beside it are not read: {}", unread.join(", ")));
    }
    Ok(loaded)
}

fn is_conf(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("conf"))
}

/// The same with no I/O, so without the site's scripts. `read` gives the files that a `slurm.conf` leads to.
pub fn parse(source: &Arc<Source>, read: conf::ReadFile) -> Result<Loaded, Problems> {
    parse_with(source, read, &Variables::new())
}

fn parse_with(source: &Arc<Source>, read: conf::ReadFile, variables: &Variables) -> Result<Loaded, Problems> {
    judge(either(source, read, variables))
}

fn either(source: &Arc<Source>, read: conf::ReadFile, variables: &Variables) -> (Parsed, Extras) {
    if !is_conf(&source.path) {
        return yaml::parse(source, variables);
    }
    let mut parsed = conf::parse(source, read);
    if !variables.is_empty() {
        parsed
            .findings
            .problem(&source.place(0..0), "--set is for a blueprint's `vars`; a slurm.conf has none");
    }
    (parsed, Extras::default())
}

fn accept(
    (Parsed { mut config, mut findings }, extras): (Parsed, Extras),
    path: &Path,
) -> Result<Loaded, Problems> {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let folder = path.parent().unwrap_or(&path);
    site_scripts::read(&mut config.settings.scripts, folder, is_conf(&path), &mut findings);
    site_scripts::read_lua(&mut config.settings.hooks.submit_script, folder, &mut findings);
    if let Some(Cloud::Remote(account)) = &mut config.cloud {
        for file in account.agents.values_mut() {
            *file = folder.join(&file).to_string_lossy().into_owned();
        }
    }
    judge((Parsed { config, findings }, extras))
}

fn judge((Parsed { config, findings }, extras): (Parsed, Extras)) -> Result<Loaded, Problems> {
    if findings.problems.is_empty() {
        let Extras { foundation, foundation_keys, placeholders } = extras;
        Ok(Loaded { config, notes: findings.notes, foundation, foundation_keys, placeholders })
    } else {
        Err(Problems::found(findings.problems))
    }
}

/// All that the file holds, unless that is over `limit` bytes, a whole number of MiB.
pub fn read_within(file: &File, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > limit {
        return Err(io::Error::other(format!("it is larger than {} MiB", limit >> 20)));
    }
    Ok(bytes)
}

pub fn read(path: &Path) -> io::Result<String> {
    let bytes = read_within(&File::open(path)?, MAX_CLUSTER_FILE_BYTES)?;
    // Old files have comments in other encodings. Outside a comment, a stray byte fails a check.
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_slurm_conf_is_known_by_its_name_and_read_with_its_includes() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name| folder.path().join(name);
        for name in ["site.conf", "site.yaml"] {
            fs::write(path(name), b"ClusterName=lab # caf\xe9\n").unwrap();
        }
        assert!(load(&path("site.yaml")).unwrap_err().to_string().contains("a name ending in .conf"));
        fs::write(path("slurm.conf"), "Include site.conf\nNodeName=n1\nPartitionName=p Default=YES").unwrap();
        fs::write(path("oci.conf"), "").unwrap();
        let loaded = load(&path("slurm.conf")).unwrap();
        assert_eq!(loaded.config.name, "lab");
        assert_eq!(loaded.notes, ["these files beside it are not read: oci.conf"]);
    }

    #[test]
    fn a_file_that_is_absent_or_too_large_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("lab.yaml");
        assert!(load(&path).unwrap_err().to_string().starts_with("cannot read"));
        File::create(&path).unwrap().set_len(1 << 30).unwrap();
        assert!(load(&path).unwrap_err().to_string().ends_with("it is larger than 8 MiB"));
    }
}
