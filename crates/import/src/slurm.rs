//! `slurm.conf`, with its includes, `gres.conf` and `topology.conf`.

mod nodes;
#[cfg(test)]
mod tests;
mod topology;

use std::cell::RefCell;
use std::collections::{BTreeSet, HashSet};
use std::path::Path;
use std::sync::Arc;

use drover_slurm::conf::{self, Findings, MAX_PROBLEMS, Pair, Statement};

use crate::draft::Draft;
use crate::names::legal;
use crate::value::{is_blank, placeholder};
use crate::{File, Format, Input, Report, Source, slurm_keys};

pub const FORMAT: Format = Format { name: "Slurm", recognises, import };

/// These are read if they lie beside a `slurm.conf`.
const COMPANIONS: [&str; 2] = ["gres.conf", "topology.conf"];
/// These may be named, and all that they hold is dropped.
const OTHER_FILES: [&str; 5] = ["cgroup.conf", "slurmdbd.conf", "oci.conf", "acct_gather.conf", "mpi.conf"];
const SCRIPTS: [(&str, &str); 4] = [
    ("Prolog", "prolog"),
    ("Epilog", "epilog"),
    ("TaskProlog", "task_prolog"),
    ("TaskEpilog", "task_epilog"),
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Line {
    Setting,
    Node,
    NodeSet,
    Down,
    Partition,
    Gres,
    Topology,
}

fn pairs(line: &Statement) -> impl Iterator<Item = &Pair> {
    [&line.head].into_iter().chain(&line.rest)
}

/// A line is known by its keys, so a companion may have any name.
fn classify(line: &Statement) -> Line {
    match &*line.head.key.to_ascii_lowercase() {
        _ if pairs(line).any(|pair| pair.is("Name") || pair.is("AutoDetect")) => Line::Gres,
        "switchname" | "blockname" | "blocksizes" => Line::Topology,
        "nodename" => Line::Node,
        "nodeset" => Line::NodeSet,
        "downnodes" => Line::Down,
        "partitionname" => Line::Partition,
        _ => Line::Setting,
    }
}

/// Its lines, with every `Include` taken for a line of nodes.
fn own_lines(source: &Arc<Source>, findings: &mut Findings) -> Vec<Statement> {
    conf::statements(source, &|_| Ok("NodeName=".into()), findings)
}

fn recognises(file: &File) -> bool {
    let name = file.name();
    if name == "slurm.conf" || COMPANIONS.contains(&&*name) || OTHER_FILES.contains(&&*name) {
        return true;
    }
    let keys: HashSet<_> = conf::keys().into_iter().map(|row| row.key.to_ascii_lowercase()).collect();
    let is_known = |line: &&Statement| {
        classify(line) != Line::Setting || keys.contains(&line.head.key.to_ascii_lowercase())
    };
    let mut findings = Findings::default();
    let lines = own_lines(&file.source, &mut findings);
    lines.iter().filter(is_known).count() * 2 > lines.len() + findings.problems.len()
}

/// The lines of all the files, each file once, with the main one first.
fn lines(input: &Input, report: &mut Report) -> Result<Vec<Statement>, String> {
    let is_main = |source: &Arc<Source>| {
        own_lines(source, &mut Findings::default()).iter().any(|line| line.head.is("ClusterName"))
    };
    let mut sources = Vec::from_iter(input.files.iter().map(|file| file.source.clone()));
    sources.sort_by_cached_key(|source| (!is_main(source), source.path.clone()));
    if let Some(main) = sources.first().filter(|it| is_main(it)).map(|it| it.path.clone()) {
        let unnamed = COMPANIONS.into_iter().filter(|name| input.files.iter().all(|it| it.name() != *name));
        let beside = unnamed.map(|name| main.with_file_name(name));
        sources.extend(beside.filter_map(|path| Some(Source::new(&path, &(input.read)(&path).ok()?))));
    }
    let seen = RefCell::new(HashSet::new());
    let read = |path: &Path| {
        let text = (input.read)(path)?;
        seen.borrow_mut().insert(Source::new(path, &text).text.clone());
        Ok(text)
    };
    let (mut lines, mut findings) = (Vec::new(), Findings::default());
    for source in sources {
        if seen.borrow_mut().insert(source.text.clone()) {
            lines.extend(conf::statements(&source, &read, &mut findings));
        }
    }
    if let Some(first) = findings.problems.first().filter(|_| findings.is_full()) {
        return Err(format!(
            "{MAX_PROBLEMS} lines or more cannot be read; the first is {}: {}",
            first.place, first.message
        ));
    }
    findings.problems.into_iter().for_each(|problem| report.dropped(&problem.place, problem.message));
    Ok(lines)
}

fn import(input: &Input, report: &mut Report) -> Result<Draft, String> {
    let lines = lines(input, report)?;
    let of = |kind| lines.iter().filter(move |line| classify(line) == kind);
    let mut settings = Vec::from_iter(of(Line::Setting).flat_map(pairs).cloned());
    let is_elastic = settings.iter().any(|pair| pair.is("ResumeProgram"));
    let mut draft = Draft::default();
    if !settings.is_empty() {
        draft.settings = slurm_keys::slurms_defaults();
    }
    let mut take = |key| Vec::from_iter(settings.extract_if(.., |pair| pair.is(key)));

    let names = take("ClusterName");
    let in_files = BTreeSet::from_iter(names.iter().map(|it| &it.place.source.path));
    if in_files.len() > 1 && names.iter().any(|it| !it.value.eq_ignore_ascii_case(&names[0].value)) {
        return Err("these files have different ClusterNames; import each cluster alone".into());
    }
    let name = names.last().filter(|it| !is_blank(&it.value));
    draft.name = name.map(|it| legal(&it.value.to_ascii_lowercase(), "cluster"));
    // A blueprint's nodes need only name their resources.
    take("GresTypes");
    // `drover check` reads these scripts, which are seldom on the machine that imports.
    for (slurm_key, key) in SCRIPTS {
        let paths = take(slurm_key).into_iter().filter(|it| !it.value.is_empty());
        let blanks =
            Vec::from_iter(paths.map(|it| placeholder(&format!("the path of {}, or of a copy", it.value))));
        draft.settings.maybe(key, Some(blanks));
    }
    let plugin = take("TopologyPlugin").pop();
    let always_on = take("SuspendExcNodes");
    let timeouts = slurm_keys::cluster(&settings, &mut draft.settings, report);
    topology::keep(plugin.as_ref(), &Vec::from_iter(of(Line::Topology)), &mut draft.settings, report);

    let mut site = nodes::Site::new(report);
    of(Line::Node).try_for_each(|line| site.add_nodes(line))?;
    of(Line::NodeSet).try_for_each(|line| site.add_set(line))?;
    of(Line::Partition).try_for_each(|line| site.add_partition(line))?;
    of(Line::Topology).try_for_each(|line| site.add_switch(line))?;
    always_on.last().map_or(Ok(()), |pair| site.keep_on(pair))?;
    site.finish(&mut draft, timeouts, is_elastic);

    if draft.pools.is_empty() {
        for pair in settings.iter().filter(|it| it.is("SuspendTime") || it.is("ResumeTimeout")) {
            report
                .dropped(&pair.place, format!("{}: no node has State=CLOUD, so there is no pool", pair.key));
        }
    }
    for line in of(Line::Down) {
        report.dropped(
            &line.head.place,
            "DownNodes: set them down with `scontrol update` once they have joined",
        );
    }
    for line in of(Line::Gres) {
        let why = "a node finds its own GPUs, and has the other resources that its `gres` counts";
        report.dropped(&line.head.place, format!("a line of gres.conf: {why}"));
    }
    Ok(draft)
}
