//! `sbcast`'s command line, and the names of the copies that it and `srun --bcast` make.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use drover_model::{JobRef, NodeName, StepId, StepNumber, hostlist};

use crate::getopt::Support::{NoEffect, Refused, Works};
use crate::getopt::Takes::{Nothing, OptionalValue, Value};
use crate::getopt::{self, Flag, Operands};
use crate::{Failure, display, values, version};

const SYSTEM_LIBRARIES: [&str; 4] = ["/lib", "/usr/lib", "/lib64", "/usr/lib64"];
const USAGE: &str = "Usage: sbcast [OPTION...] SOURCE DEST\n";

/// How a file travels, and what goes with it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Transfer {
    pub compress: bool,
    pub libraries: bool,
    /// Folders whose libraries every node is taken to have.
    pub excluded: Vec<PathBuf>,
    pub replace: bool,
    pub keep_times: bool,
    /// How long a node may take no more of it.
    pub patience: Option<Duration>,
}

impl Default for Transfer {
    fn default() -> Self {
        let excluded = SYSTEM_LIBRARIES.map(PathBuf::from).into();
        Self {
            compress: false,
            libraries: false,
            excluded,
            replace: false,
            keep_times: false,
            patience: None,
        }
    }
}

#[derive(Debug, Default)]
pub struct Sbcast {
    pub source: PathBuf,
    pub destination: String,
    pub job: Option<(JobRef, Option<StepNumber>)>,
    /// Empty is all of the job's or step's.
    pub nodes: Vec<NodeName>,
    pub transfer: Transfer,
    pub verbose: bool,
    /// Text to print in place of running.
    pub answer: Option<String>,
}

/// `None` means that the value is invalid.
pub type Action = fn(&mut Sbcast, &str) -> Option<()>;

#[rustfmt::skip]
pub static OPTIONS: &[Flag<Action>] = &[
    Flag::new("compress", Some('C'), OptionalValue("lz4|none"), Works(|o, v| set(&mut o.transfer.compress, compresses(v)?), "compress the file on its way")),
    Flag::new("exclude", None, Value("FOLDERS"), Works(|o, v| set(&mut o.transfer.excluded, folders(v)?), "leave the libraries in these folders out of --send-libs")),
    Flag::new("fanout", None, Value("N"), NoEffect("the file goes straight to each node")),
    Flag::new("force", Some('f'), Nothing, Works(|o, _| set(&mut o.transfer.replace, true), "replace the destination if it exists")),
    Flag::new("help", None, Nothing, Works(|o, _| set(&mut o.answer, Some(help())), "print this help")),
    Flag::new("jobid", Some('j'), Value("JOB[.STEP]"), Works(|o, v| set(&mut o.job, Some(values::step_ref(v)?)), "copy to the nodes of this job or step")),
    Flag::new("no-allocation", Some('Z'), Nothing, Refused("files go only to the nodes of a job; hold them with salloc")),
    Flag::new("nodelist", Some('w'), Value("HOSTS"), Works(|o, v| set(&mut o.nodes, hostlist::expand(v).ok()?.into_iter().map(Into::into).collect()), "copy only to these of the job's nodes")),
    Flag::new("preserve", Some('p'), Nothing, Works(|o, _| set(&mut o.transfer.keep_times, true), "keep the file's times as well as its mode")),
    Flag::new("send-libs", None, OptionalValue("yes|no"), Works(|o, v| set(&mut o.transfer.libraries, yes_or_no(v)?), "copy the program's shared libraries to DEST_libs")),
    Flag::new("size", Some('s'), Value("BYTES"), NoEffect("a file always travels in small pieces")),
    Flag::new("timeout", Some('t'), Value("SECONDS"), Works(|o, v| set(&mut o.transfer.patience, Some(Duration::from_secs(values::number::<u32>(v)?.into())).filter(|it| !it.is_zero())), "give up on a node that takes nothing for this long")),
    Flag::new("treewidth", Some('F'), Value("N"), NoEffect("the file goes straight to each node")),
    Flag::new("usage", None, Nothing, Works(|o, _| set(&mut o.answer, Some(USAGE.into())), "print a one-line summary")),
    Flag::new("verbose", Some('v'), Nothing, Works(|o, _| set(&mut o.verbose, true), "say what is copied, and where")),
    Flag::new("version", Some('V'), Nothing, Works(|o, _| set(&mut o.answer, Some(version())), "print the version of Slurm that Drover follows")),
];

/// Each input variable, and the option that it stands for.
pub static VARIABLES: &[(&str, &str)] = &[
    ("SBCAST_COMPRESS", "compress"),
    ("SBCAST_EXCLUDE", "exclude"),
    ("SBCAST_FANOUT", "treewidth"),
    ("SBCAST_FORCE", "force"),
    ("SBCAST_PRESERVE", "preserve"),
    ("SBCAST_SEND_LIBS", "send-libs"),
    ("SBCAST_SIZE", "size"),
    ("SBCAST_TIMEOUT", "timeout"),
    ("SLURM_JOB_ID", "jobid"),
];

fn set<T>(place: &mut T, value: T) -> Option<()> {
    *place = value;
    Some(())
}

fn help() -> String {
    format!("{USAGE}Copy a file to the nodes of a job.\n\n{}", getopt::help(OPTIONS))
}

pub fn parse(arguments: &[OsString], variable: impl Fn(&str) -> Option<String>) -> Result<Sbcast, Failure> {
    let line =
        getopt::scan(OPTIONS, arguments, Operands::Anywhere).map_err(|error| error.failure("sbcast", 1))?;
    let inherited = VARIABLES.iter().filter_map(|(name, long)| {
        Some((OPTIONS.iter().find(|flag| flag.long == *long)?, Some(variable(name)?)))
    });
    let mut sbcast = Sbcast::default();
    for (flag, value) in inherited.chain(line.options) {
        let value = value.unwrap_or_default();
        if let Works(action, _) = flag.support {
            action(&mut sbcast, &value)
                .ok_or_else(|| error(format_args!("Invalid --{} specification: {value}", flag.long)))?;
        }
    }
    match (<[OsString; 2]>::try_from(line.operands), &sbcast.answer) {
        (_, Some(_)) => Ok(sbcast),
        (Ok([source, destination]), None) => {
            let destination =
                destination.into_string().map_err(|_| error("the destination is not valid UTF-8"))?;
            Ok(Sbcast { source: source.into(), destination, ..sbcast })
        }
        (Err(operands), None) => Err(Failure::new(
            1,
            format_args!(
                "Need two file names, have {} names\nTry \"sbcast --help\" for more information",
                operands.len()
            ),
        )),
    }
}

pub fn error(message: impl std::fmt::Display) -> Failure {
    Failure::error(1, "sbcast", message)
}

pub fn compresses(kind: &str) -> Option<bool> {
    match kind.to_ascii_lowercase().as_str() {
        "" | "lz4" => Some(true),
        "none" => Some(false),
        _ => None,
    }
}

pub fn yes_or_no(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "" | "y" | "yes" => Some(true),
        "n" | "no" => Some(false),
        _ => None,
    }
}

pub fn folders(list: &str) -> Option<Vec<PathBuf>> {
    let folders = list.split(',').filter(|_| !list.eq_ignore_ascii_case("none"));
    folders.map(|folder| folder.starts_with('/').then(|| folder.into())).collect()
}

/// Where `--bcast` puts a step's program on a node.
pub fn program_copy(destination: &str, step: StepId, node: &str) -> String {
    match destination.ends_with('/') {
        true => {
            format!("{destination}slurm_bcast_{}.{}_{node}", step.run.job, display::step_number(step.number))
        }
        false => destination.to_owned(),
    }
}

pub fn library_folder(copy: &str) -> String {
    format!("{copy}_libs")
}

/// The libraries in the output of `ldd`: the name that each is asked for by, and where it is.
pub fn libraries(listing: &str) -> impl Iterator<Item = (&str, PathBuf)> {
    listing.lines().filter_map(|line| {
        let found = line.trim().rsplit_once(" (0x")?.0;
        let (name, path) = found.split_once(" => ").unwrap_or((found, found));
        path.contains('/').then(|| (name.rsplit('/').next().unwrap_or(name), path.into()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flag_beats_a_variable() {
        let variable = |name: &str| ["SBCAST_COMPRESS", "SBCAST_FORCE"].contains(&name).then(String::new);
        let sbcast = parse(&["a", "--compress=none", "b"].map(Into::into), variable).unwrap();
        assert!(sbcast.transfer.replace && !sbcast.transfer.compress);
        assert!(parse(&["--exclude=lib", "a", "b"].map(Into::into), variable).is_err());
    }

    #[test]
    fn only_libraries_that_are_files_are_listed() {
        let listing = "\tlinux-vdso.so.1 (0x7f)\n\tlibz.so.1 => /my libs/libz.so.1 (0x7f)\n\tlibq.so => not found\n\t/lib64/ld.so.2 (0x7f)\n";
        assert_eq!(
            Vec::from_iter(libraries(listing)),
            [("libz.so.1", "/my libs/libz.so.1".into()), ("ld.so.2", "/lib64/ld.so.2".into())]
        );
    }
}
