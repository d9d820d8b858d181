//! `drover doctor`: checks this host, and names the fix for whatever is wrong. It mends nothing itself.

mod commands;
mod contact;
mod folder;
mod machine;

use std::fmt::Display;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use drover_slurm::display::counted;
use drover_wire::ClusterDir;
use nix::unistd::{Uid, geteuid};

struct Finding {
    verdict: Verdict,
    text: String,
}

/// Whatever is not fine has its fix.
#[derive(Debug, PartialEq, Eq)]
enum Verdict {
    Fine,
    /// The cluster works, but some jobs or some day may not.
    Warning(String),
    Fault(String),
}

fn fine(text: impl Display) -> Finding {
    Finding { verdict: Verdict::Fine, text: text.to_string() }
}

fn warning(text: impl Display, fix: impl Display) -> Finding {
    Finding { verdict: Verdict::Warning(fix.to_string()), text: text.to_string() }
}

fn fault(text: impl Display, fix: impl Display) -> Finding {
    Finding { verdict: Verdict::Fault(fix.to_string()), text: text.to_string() }
}

/// Prints each finding as it is made, since a check may hang on the very fault that it looks for.
#[derive(Default)]
struct Report {
    warnings: usize,
    faults: usize,
}

impl Report {
    fn add(&mut self, subject: &str, findings: impl IntoIterator<Item = Finding>) -> Result<()> {
        for Finding { verdict, text } in findings {
            let (word, fix) = match &verdict {
                Verdict::Fine => ("ok", None),
                Verdict::Warning(fix) => ("warn", Some(fix)),
                Verdict::Fault(fix) => ("FAULT", Some(fix)),
            };
            self.warnings += usize::from(matches!(verdict, Verdict::Warning(_)));
            self.faults += usize::from(matches!(verdict, Verdict::Fault(_)));
            let fix = fix.map(|fix| format!("{:18} fix: {fix}\n", "")).unwrap_or_default();
            super::print(format!("{word:6}{subject:12} {text}\n{fix}"))?;
        }
        Ok(())
    }
}

pub fn run(dir: &ClusterDir) -> Result<ExitCode> {
    let mut report = Report::default();
    let owner = std::fs::metadata(dir.state()).ok().map(|state| Uid::from_raw(state.uid()));
    let serves_all = owner.unwrap_or_else(geteuid).is_root();
    let sees_secrets = owner.is_some_and(|owner| owner == geteuid() || geteuid().is_root());
    let (binary, daemon) = (std::env::current_exe()?, contact::daemon(dir));

    report.add("folder", folder::permissions(dir, owner, sees_secrets))?;
    let written = if sees_secrets { dir.state() } else { dir.path().to_owned() };
    let nearest = written.ancestors().find(|folder| folder.exists()).unwrap_or(Path::new("/"));
    report.add("disk", folder::disk(nearest, dir.database_file().exists(), sees_secrets))?;
    report.add("binary", [commands::binary(&binary, serves_all)])?;
    report.add("commands", commands::on_path(dir, &binary))?;
    report.add("open files", machine::open_files(daemon.as_ref().ok().copied()))?;
    if owner.is_some() {
        contact::check(&mut report, dir, daemon, sees_secrets)?;
    }
    let spools = machine::spools(dir);
    report.add("cgroups", machine::cgroups(&spools, owner.is_none()))?;
    // A host that is in no cluster yet may be meant for a node.
    if owner.is_none() || dir.nodes().exists() {
        report.add("GPUs", [machine::gpus()])?;
        report.add("PMIx", [machine::pmix()])?;
    }

    let Report { warnings, faults } = report;
    super::print(format!("{}, {}.\n", counted(faults, "fault"), counted(warnings, "warning")))?;
    Ok(if faults == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// A path as a shell needs it, for a fix that is to be pasted.
fn quoted(path: &Path) -> String {
    let path = path.to_string_lossy();
    shlex::try_quote(&path).map_or_else(|_| path.to_string(), Into::into)
}

/// The first thing that keeps other users from `path`, itself included, on which they need `rights`.
fn closed_to_others(path: &Path, rights: u32) -> Option<&Path> {
    let lacks = |part: &&Path| {
        let needed = if *part == path { rights } else { 0o001 };
        std::fs::metadata(part).is_ok_and(|found| found.mode() & needed != needed)
    };
    path.ancestors().filter(lacks).last()
}
