//! `TopologyPlugin`, and the `topology.conf` beside a `slurm.conf`.

use std::collections::{BTreeSet, HashSet};

use drover_model::{ClusterConfig, Fabric, FabricKind, Switch, hostlist};

use super::{Findings, Place, ReadFile, Reading, Source, Statement, keys, syntax, value};

const PLUGINS: &[(&str, Option<FabricKind>)] = &[
    ("topology/default", None),
    ("topology/tree", Some(FabricKind::Tree)),
    ("topology/block", Some(FabricKind::Blocks)),
    ("topology/none", None),
];

#[derive(Default)]
pub struct TopologyLine {
    pub switch: Option<String>,
    pub block: Option<String>,
    pub nodes: String,
    pub switches: String,
    pub link_speed: Option<u32>,
    pub block_sizes: Option<Vec<u32>>,
}

pub fn plugin(text: &str) -> Result<Option<FabricKind>, String> {
    match &*text.to_ascii_lowercase() {
        "" | "none" => Ok(None),
        "topology/3d_torus" => Err("Drover does not place jobs on a torus; use topology/default".into()),
        _ => value::one_of(text, PLUGINS),
    }
}

pub(super) fn effective(key: &str, fabric: &Fabric) -> Option<String> {
    let options = [(fabric.dragonfly, "Dragonfly"), (fabric.optional, "TopoOptional")];
    match key {
        "TopologyPlugin" => value::word_for(PLUGINS, &fabric.kind).map(String::from),
        "TopologyParam" => Some(value::those_on(options)),
        _ => None,
    }
}

/// Reads the file if the plugin needs it. `place` is that of the plugin's line.
pub(super) fn read(
    conf: &Source,
    read: ReadFile,
    place: &Place,
    config: &mut ClusterConfig,
    reading: &mut Reading,
) {
    let path = conf.path.with_file_name("topology.conf");
    if config.settings.fabric.kind.is_none() {
        return;
    }
    let text = read(&path).map_err(|error| format!("TopologyPlugin needs {}: {error}", path.display()));
    let Some(text) = reading.findings.check(place, text) else { return };
    let source = Source::new(&path, &text);
    let lines = syntax::statements(&source, read, &mut reading.findings);
    fill_in(&mut config.settings.fabric, lines.iter(), &source.place(0..0), reading);
    note_strays(config, place, &mut reading.findings);
}

/// What lines of a `topology.conf` describe, for a fabric of this kind.
pub fn parse<'a>(
    kind: FabricKind,
    lines: impl Iterator<Item = &'a Statement>,
    place: &Place,
) -> (Fabric, Findings) {
    let (mut fabric, mut reading) = (Fabric { kind: Some(kind), ..Fabric::default() }, Reading::new());
    fill_in(&mut fabric, lines, place, &mut reading);
    (fabric, reading.findings)
}

fn fill_in<'a>(
    fabric: &mut Fabric,
    lines: impl Iterator<Item = &'a Statement>,
    file: &Place,
    reading: &mut Reading,
) {
    let (known, mut places, mut sizes_place) = (reading.findings.problems.len(), Vec::new(), file);
    for Statement { head, rest } in lines {
        if reading.findings.is_full() {
            return;
        }
        let (mut line, pairs) =
            (TopologyLine::default(), Vec::from_iter([head].into_iter().chain(rest).cloned()));
        let Reading { findings, ignored, .. } = &mut *reading;
        keys::apply_all("topology.conf", keys::TOPOLOGY, &mut line, &pairs, ignored, findings);
        if let Some(sizes) = line.block_sizes.take().filter(|_| fabric.kind == Some(FabricKind::Blocks)) {
            (fabric.block_sizes, sizes_place) = (sizes, &head.place);
            if rest.is_empty() {
                continue;
            }
        }
        let switch = switch(line, fabric.kind, reading);
        if let Some(switch) = reading.findings.check(&head.place, switch) {
            fabric.switches.push(switch);
            places.push(&head.place);
        }
    }
    let findings = &mut reading.findings;
    match fabric.domains() {
        _ if findings.problems.len() > known => {}
        Ok(domains) if domains.is_empty() => findings.problem(file, "it describes no switch or block"),
        Ok(_) => {}
        Err((position, why)) => findings.problem(position.map_or(sizes_place, |at| places[at]), why),
    }
}

fn switch(line: TopologyLine, kind: Option<FabricKind>, reading: &mut Reading) -> Result<Switch, String> {
    let name = match (kind, line.switch, line.block) {
        (Some(FabricKind::Tree), Some(name), None) => name,
        (Some(FabricKind::Blocks), None, Some(name)) if line.switches.is_empty() => name,
        (Some(FabricKind::Blocks), ..) => {
            return Err("topology/block takes lines of `BlockName=NAME Nodes=LIST`, and BlockSizes".into());
        }
        _ => return Err("topology/tree takes lines of `SwitchName=NAME`, with Nodes or Switches".into()),
    };
    let nodes = reading.expand(&line.nodes)?.into_iter().map(Into::into).collect();
    Ok(Switch { name, nodes, children: reading.expand(&line.switches)?, link_speed: line.link_speed })
}

/// Notes the nodes that only the cluster or only its fabric has.
pub fn note_strays(config: &ClusterConfig, place: &Place, findings: &mut Findings) {
    let pooled = config.pools.iter().flat_map(|pool| pool.node_names());
    let known: HashSet<_> = config.nodes.iter().map(|node| node.name.clone()).chain(pooled).collect();
    let wired = BTreeSet::from_iter(config.settings.fabric.switches.iter().flat_map(|switch| &switch.nodes));
    let unknown =
        Vec::from_iter(wired.iter().filter(|name| !known.contains(**name)).map(|name| name.as_str()));
    let apart = config.nodes.iter().map(|node| &node.name).filter(|name| !wired.contains(name));
    let apart = Vec::from_iter(apart.map(|name| name.as_str()));
    if !unknown.is_empty() {
        findings.note(
            place,
            format!("the topology names nodes that are not defined: {}", hostlist::compress(&unknown)),
        );
    }
    if !apart.is_empty() {
        let names = hostlist::compress(&apart);
        findings.note(
            place,
            format!("the topology leaves out {names}, so no job has both those and other nodes"),
        );
    }
}
