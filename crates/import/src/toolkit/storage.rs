//! The file systems that a Toolkit cluster mounts.

use std::collections::HashSet;
use std::path::Path;

use super::modules::{Module, text};
use crate::Report;
use crate::draft::{Pool, Storage, StorageSource};
use crate::tree::Node;
use crate::value::{gib, is_placeholder, placeholder};

const KINDS: [&str; 5] =
    ["filestore", "pre-existing-network-storage", "nfs-server", "managed-lustre", "DDN-EXAScaler"];
const DEFAULT_FILESTORE_GIB: u32 = 2560;

pub fn read(hosts: &[Module], has_controller: bool, report: &mut Report) -> Vec<Storage> {
    let mut all = Vec::new();
    let mut seen = HashSet::new();
    for host in hosts {
        for module in host.linked_if(|kind| KINDS.contains(&kind)) {
            if seen.insert(module.id) {
                all.extend(of_module(module, report));
            }
        }
        let listed = host.setting("network_storage").into_iter().flat_map(Node::items);
        for entry in listed.filter(|entry| host.maker(entry).is_none()) {
            all.extend(existing(&|key| entry.get(key), report));
        }
    }
    let mut mounts = HashSet::new();
    all.retain(|it| mounts.insert((it.path.clone(), it.source.clone())));
    if has_controller && !all.iter().any(|it| it.path.trim_end_matches('/') == "/home") {
        let comments = vec!["As the Toolkit's controller exports it.".into()];
        all.insert(0, Storage { comments, ..Storage::new("/home", StorageSource::Head) });
    }
    all
}

/// A blueprint mounts local SSDs at `/scratch` unless told otherwise, where a file system may well be.
pub fn keep_scratch_apart(pool: &mut Pool, storage: &[Storage]) {
    let is_taken = storage.iter().any(|it| Path::new(&it.path).starts_with("/scratch"));
    if is_taken && pool.local_ssds > 0 && pool.scratch.is_none() {
        pool.scratch = Some("/mnt/localssd".into());
    }
}

fn of_module(module: Module, report: &mut Report) -> Vec<Storage> {
    module.keep();
    let path = || module.text("local_mount").unwrap_or_else(|| "/shared".into());
    let comments = vec![format!("New and empty: it has none of the files of the module {}.", module.id)];
    if module.kind() == "filestore" && module.text("filestore_tier").as_deref() != Some("BASIC_HDD") {
        report.dropped(
            &module.node.place,
            format!("{}: its tier, since managed storage is BASIC_HDD", module.id),
        );
    }
    match module.kind() {
        "filestore" => vec![Storage {
            size: Some(gib(module.number("size_gb").unwrap_or(DEFAULT_FILESTORE_GIB))),
            options: module.text("mount_options"),
            comments,
            ..Storage::new(path(), StorageSource::Managed)
        }],
        "nfs-server" => {
            let paths = Some(module.texts("local_mounts"))
                .filter(|it| !it.is_empty())
                .unwrap_or_else(|| vec!["/data".into()]);
            let size = module.number("disk_size").map(gib);
            let export = |path| Storage {
                size,
                comments: comments.clone(),
                ..Storage::new(path, StorageSource::Head)
            };
            paths.into_iter().map(export).collect()
        }
        "pre-existing-network-storage" => existing(&|key| module.input(key), report).into_iter().collect(),
        _ => {
            let name = module.text("remote_mount").unwrap_or_else(|| "NAME".into());
            let source =
                placeholder(&format!("ADDRESS@tcp:/{name}, since Drover makes no Lustre file system"));
            vec![Storage::new(path(), StorageSource::Lustre(source))]
        }
    }
}

fn existing<'a>(input: &dyn Fn(&str) -> Option<&'a Node>, report: &mut Report) -> Option<Storage> {
    let field = |key| input(key).and_then(text);
    let is_lustre = match input("fs_type").map(|it| (it, it.text())) {
        None | Some((_, Some("nfs" | "nfs4"))) => false,
        Some((_, Some("lustre" | "managed_lustre"))) => true,
        Some((kind, _)) => {
            kind.discard("only NFS and Lustre are mounted; mount others in `startup`", report);
            return None;
        }
    };
    let source = match (field("server_ip"), field("remote_mount")) {
        (Some(server), Some(path)) if !is_placeholder(&server) && !is_placeholder(&path) => {
            let network = if is_lustre && !server.contains('@') { "@tcp" } else { "" };
            format!("{server}{network}:/{}", path.trim_start_matches('/'))
        }
        _ => placeholder(if is_lustre { "ADDRESS@tcp:/NAME" } else { "ADDRESS:/PATH" }),
    };
    let source = if is_lustre { StorageSource::Lustre(source) } else { StorageSource::Nfs(source) };
    let path = field("local_mount").unwrap_or_else(|| "/mnt".into());
    Some(Storage { options: field("mount_options"), ..Storage::new(path, source) })
}
