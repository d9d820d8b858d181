//! A blueprint's `storage`: what cloud nodes mount. Root passes each of these to `mount`.

use std::collections::BTreeMap;
use std::net::Ipv6Addr;
use std::ops::RangeInclusive;
use std::path::Path;

use drover_model::limits::MAX_MOUNTS;
use drover_model::{Mount, MountSource, Vendor};
use drover_slurm::conf::Findings;

use super::foundation::{disk_gib, gib};
use super::ids::is_word;
use super::scalar::{self, boolean};
use super::tree::{Field, Record};

/// Nothing is mounted at, above or within these.
const SYSTEM_FOLDERS: &[&str] = &[
    "/bin",
    "/boot",
    "/dev",
    "/etc",
    "/lib",
    "/lib64",
    "/proc",
    "/root",
    "/run",
    "/sbin",
    "/sys",
    "/usr/bin",
    "/usr/lib",
    "/usr/lib64",
    "/usr/libexec",
    "/usr/sbin",
    "/var/lib",
    "/var/log",
    "/var/run",
];

const DEFAULT_EXPORT_GIB: u32 = 100;
/// Of Filestore's basic tier.
const FILESTORE_GIB: RangeInclusive<u32> = 1024..=65_434;

/// In GiB, by path, of the storage that the foundation makes.
#[derive(Default)]
pub struct Sizes {
    pub managed: BTreeMap<String, Option<u32>>,
    pub head: BTreeMap<String, u32>,
}

/// `vendor` is `None` if the cloud could not be read.
pub fn read(field: Field, vendor: Option<&Vendor>, findings: &mut Findings) -> (Vec<Mount>, Sizes) {
    let entries = field.entries(findings).unwrap_or_default();
    if entries.len() > MAX_MOUNTS {
        findings.problem(field.place, format!("`storage` may have {MAX_MOUNTS} entries"));
    }
    // A path sorts before those that it is the start of, which puts parents first.
    let mut mounts = BTreeMap::new();
    let mut sizes = Sizes::default();
    for entry in entries.into_iter().take(MAX_MOUNTS) {
        let path = findings.check(entry.place, mount_point(entry.key));
        let mount = entry.record(findings, |record| {
            let options =
                record.list("options", options).map(|all| all.join(",")).filter(|all| !all.is_empty());
            let source = source(record);
            let size = size(source.as_ref(), vendor, record);
            Some((Mount { path: path?, source: source?, options }, size))
        });
        let Some((mount, size)) = mount.flatten() else { continue };
        match mount.source {
            MountSource::Managed => sizes.managed.extend([(mount.path.clone(), size)]),
            MountSource::Head => {
                sizes.head.extend([(mount.path.clone(), size.unwrap_or(DEFAULT_EXPORT_GIB))])
            }
            MountSource::Nfs(_) | MountSource::Lustre(_) => {}
        }
        if let Some(other) = mounts.insert(mount.path.clone(), mount) {
            findings.problem(entry.place, format!("`{}` is given twice; keep one", other.path));
        }
    }
    (mounts.into_values().collect(), sizes)
}

fn source(record: &mut Record) -> Option<MountSource> {
    let [is_managed, is_head] = ["managed", "head"]
        .map(|key| record.field(key).map_or(Some(false), |field| field.read(boolean, record.findings)));
    match (record.field("nfs"), record.field("lustre"), is_managed?, is_head?) {
        (Some(field), None, false, false) => field.read(nfs, record.findings).map(MountSource::Nfs),
        (None, Some(field), false, false) => field.read(lustre, record.findings).map(MountSource::Lustre),
        (None, None, true, false) => Some(MountSource::Managed),
        (None, None, false, true) => Some(MountSource::Head),
        _ => {
            let message = "write exactly one of `nfs: HOST:/PATH`, `lustre: HOST@tcp:/NAME`, `managed: true` and `head: true`";
            record.problem("managed", message);
            None
        }
    }
}

fn size(source: Option<&MountSource>, vendor: Option<&Vendor>, record: &mut Record) -> Option<u32> {
    let field = record.field("size");
    match (source?, vendor?) {
        (MountSource::Head, vendor) => {
            field?.read(|text| gib(vendor, disk_gib(vendor), text), record.findings)
        }
        (MountSource::Managed, vendor @ Vendor::Gcp { .. }) => {
            let size = record.get("size", |text| gib(vendor, FILESTORE_GIB, text));
            size.or(Some(*FILESTORE_GIB.start()))
        }
        (MountSource::Managed, vendor) => {
            field?.read(scalar::size, record.findings)?;
            let note = format!("`size` has no effect: on {vendor}, managed storage grows with what it holds");
            record.findings.note(field?.place, note);
            None
        }
        (MountSource::Nfs(_) | MountSource::Lustre(_), _) => {
            record.refuse(&["size"], "is for storage that Drover makes: `managed: true` or `head: true`");
            None
        }
    }
}

fn is_plain_path(text: &str) -> bool {
    text.starts_with('/')
        && is_word(text, "/._-+@")
        && !text.split('/').any(|part| matches!(part, "." | ".."))
}

/// Without doubled or final slashes.
pub fn mount_point(text: &str) -> Result<String, String> {
    if !is_plain_path(text) {
        return Err(format!(
            "expected an absolute path of letters, digits and `._-+@`, with no `..`, not `{text}`"
        ));
    }
    let path: String = text.split('/').filter(|part| !part.is_empty()).flat_map(|part| ["/", part]).collect();
    let overlaps =
        |folder: &&str| Path::new(folder).starts_with(&path) || Path::new(&path).starts_with(folder);
    if SYSTEM_FOLDERS.iter().any(overlaps) {
        return Err(format!(
            "a mount at {text} would hide the node's own system; choose a path such as /data"
        ));
    }
    Ok(path)
}

fn is_host(text: &str) -> bool {
    match text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        Some(address) => address.parse::<Ipv6Addr>().is_ok(),
        None => is_word(text, "._-") && !text.starts_with(['-', '.']),
    }
}

/// What comes before `:/`, if a plain path follows.
fn servers(source: &str) -> Option<&str> {
    let (servers, path) = source.split_at(source.find(":/")?);
    (is_plain_path(&path[1..]) && !path.starts_with("://")).then_some(servers)
}

fn nfs(text: &str) -> Result<String, String> {
    if servers(text).is_some_and(is_host) {
        Ok(text.to_owned())
    } else {
        Err(format!("expected HOST:/PATH, such as 10.0.0.5:/home, not `{text}`"))
    }
}

fn lustre(text: &str) -> Result<String, String> {
    let is_server =
        |it: &str| it.split_once('@').is_some_and(|(host, net)| is_host(host) && is_word(net, ""));
    // Servers that stand in for each other have `:` between, and one server's addresses `,`.
    if servers(text).is_some_and(|all| all.split([':', ',']).all(is_server)) && !text.ends_with(":/") {
        Ok(text.to_owned())
    } else {
        Err(format!("expected HOST@NETWORK:/NAME, such as 10.0.0.5@tcp:/fsx, not `{text}`"))
    }
}

fn options(text: &str) -> Result<&str, String> {
    if text.split(',').all(|option| is_word(option, "=._-:/@+") && !option.starts_with('-')) {
        Ok(text)
    } else {
        Err(format!("expected what follows `mount -o`, such as \"ro,vers=4.1\", not `{text}`"))
    }
}
