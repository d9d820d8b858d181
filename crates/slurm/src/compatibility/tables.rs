//! Brings each command's own tables into one form.

use super::{Entry, FieldList, Status, Table};
use crate::conf;
use crate::getopt::{Flag, Support};
use crate::listing::Field;
use crate::sacct::Basis;
use crate::scontrol::Keyword;
use crate::submit::{self, Command};
use crate::{sacct, sacctmgr, sattach, sbcast, scancel, scontrol, sinfo, squeue, sstat};

pub fn all() -> Vec<Table> {
    let mut tables = vec![
        submission_options(Command::Sbatch),
        submission_options(Command::Srun),
        submission_options(Command::Salloc),
        options("sattach", sattach::OPTIONS, &[]),
        options("sbcast", sbcast::OPTIONS, sbcast::VARIABLES),
        options("scrontab", crate::scrontab::OPTIONS, &[]),
        options("strigger", crate::strigger::OPTIONS, &[]),
        options("sdiag", crate::sdiag::OPTIONS, crate::sdiag::VARIABLES),
        options("squeue", squeue::OPTIONS, squeue::VARIABLES),
        options("sinfo", sinfo::OPTIONS, sinfo::VARIABLES),
        options("sprio", crate::sprio::OPTIONS, crate::sprio::VARIABLES),
        options("sshare", crate::sshare::OPTIONS, &[]),
        options("scancel", scancel::OPTIONS, scancel::VARIABLES),
        options("scontrol", scontrol::OPTIONS, scontrol::VARIABLES),
        keywords("scontrol commands", scontrol::COMMANDS),
        keywords("scontrol show", scontrol::ENTITIES),
        keywords("scontrol write", scontrol::WRITABLES),
        keywords("scontrol update", scontrol::UPDATE_TARGETS),
        keywords("scontrol update: job keys", scontrol::JOB_KEYS),
        keywords("scontrol update: step keys", scontrol::STEP_KEYS),
        keywords("scontrol update: node keys", scontrol::NODE_KEYS),
        keywords("scontrol update: node states", scontrol::NODE_STATES),
        keywords("scontrol create and delete", scontrol::SITE_ENTITIES),
        keywords("scontrol create and update: reservation keys", scontrol::RESERVATION_KEYS),
        keywords("scontrol create and update: reservation flags", scontrol::RESERVATION_FLAGS),
        options("sacct", sacct::OPTIONS, &sacct::VARIABLES),
        options("sreport", crate::sreport::OPTIONS, crate::sreport::VARIABLES),
        reports(),
        options("sstat", sstat::OPTIONS, &[]),
        options("sacctmgr", sacctmgr::OPTIONS, &[]),
        words("sacctmgr commands", sacctmgr::COMMANDS),
        words("sacctmgr add, modify and delete", sacctmgr::TARGETS),
        words("sacctmgr show", sacctmgr::ENTITIES),
    ];
    tables.extend(conf::keys().chunk_by(|a, b| a.section == b.section).map(settings));
    tables
}

pub fn fields() -> Vec<FieldList> {
    fn listed<V>(title: &'static str, fields: &[Field<V>]) -> FieldList {
        let name = |field: &Field<V>| match (field.name, field.letter) {
            ("", Some(letter)) => format!("`%{letter}`"),
            (name, Some(letter)) => format!("`{name}` (`%{letter}`)"),
            (name, None) => code(name),
        };
        FieldList { title, names: fields.iter().map(name).collect() }
    }
    let accounted = |title, basis| {
        let fields = sacct::FIELDS.iter().filter(|field| field.basis == basis);
        FieldList { title, names: fields.map(|field| code(field.name)).collect() }
    };
    vec![
        listed("`squeue`", squeue::JOB_FIELDS),
        listed("`squeue --steps`", squeue::STEP_FIELDS),
        listed("`sinfo`", sinfo::FIELDS),
        listed("`sprio`", crate::sprio::FIELDS),
        FieldList {
            title: "`sshare`",
            names: crate::sshare::FIELDS.iter().map(|field| code(field.name)).collect(),
        },
        accounted("`sacct`, from the job's record", Basis::Recorded),
        accounted("`sacct`, measured when a step ends", Basis::Measured),
        accounted("`sacct`, not gathered", Basis::NotGathered),
        FieldList {
            title: "`sacct`, Drover's own, and not in `ALL`",
            names: sacct::OWN_FIELDS.iter().map(|field| code(field.name)).collect(),
        },
        FieldList { title: "`sstat`", names: sstat::FIELDS.iter().map(|field| code(field.name)).collect() },
    ]
}

fn code(name: impl std::fmt::Display) -> String {
    format!("`{name}`")
}

/// `also` holds the input variables or the other spellings.
fn entry<'a, A>(
    key: &'static str,
    name: &str,
    also: impl Iterator<Item = &'a str>,
    support: &Support<A>,
) -> Entry {
    let also = also.map(code).collect::<Vec<_>>().join(", ");
    let (status, text) = match *support {
        Support::Works(_, text) => (Status::Works, text),
        Support::NoEffect(text) => (Status::NoEffect, text),
        Support::Refused(text) => (Status::Refused, text),
    };
    let name = if also.is_empty() { code(name) } else { format!("`{name}` ({also})") };
    Entry { key, name, flag: None, status, text: text.into() }
}

fn option<'a, A>(flag: &Flag<A>, variables: impl Iterator<Item = &'a str>) -> Entry {
    let entry = entry(flag.long, &flag.usage(), variables, &flag.support);
    Entry { flag: Some((flag.short, flag.takes)), ..entry }
}

fn submission_options(command: Command) -> Table {
    let mut rows: Vec<_> = submit::rows(command).collect();
    rows.sort_by_key(|row| row.flag.long);
    let entries = rows.into_iter().map(|row| {
        let variables = row.variables(command).unwrap_or_default();
        option(&row.flag, variables.iter().copied())
    });
    Table { title: command.name().into(), entries: entries.collect() }
}

/// `variables` pairs each input variable with the option that it sets.
fn options<A>(command: &str, flags: &[Flag<A>], variables: &[(&str, &str)]) -> Table {
    let entries = flags.iter().map(|flag| {
        let own = variables.iter().filter(|(_, option)| *option == flag.long);
        option(flag, own.map(|(name, _)| *name))
    });
    Table { title: command.into(), entries: entries.collect() }
}

fn keywords<A>(title: &str, keywords: &[Keyword<A>]) -> Table {
    let entries =
        keywords.iter().map(|word| entry(word.name, word.name, word.aliases.iter().copied(), &word.support));
    Table { title: title.into(), entries: entries.collect() }
}

fn words<A>(title: &str, words: &[sacctmgr::Word<A>]) -> Table {
    let entries = words.iter().map(|word| entry(word.name, word.name, std::iter::empty(), &word.support));
    Table { title: title.into(), entries: entries.collect() }
}

fn reports() -> Table {
    let entries = crate::sreport::REPORTS.iter().map(|report| {
        let name = format!("{} {}", report.family, report.name);
        entry(report.name, &name, std::iter::empty(), &Support::Works((), report.help))
    });
    Table { title: "sreport reports".into(), entries: entries.collect() }
}

/// The rows of one section of `slurm.conf`.
fn settings(rows: &[conf::Row]) -> Table {
    let entries = rows.iter().map(|row| {
        let name = row.option.map_or_else(|| code(row.key), |option| format!("`{}={option}`", row.key));
        Entry { key: row.key, name, flag: None, status: row.status, text: row.text.into() }
    });
    let title = match rows.first().map(|row| row.section) {
        None | Some("Cluster") => "slurm.conf".into(),
        Some(file @ ("gres.conf" | "topology.conf")) => file.into(),
        Some(section) => format!("slurm.conf: {section} lines"),
    };
    Table { title, entries: entries.collect() }
}
