//! A step's record: a file that claims the step, then names its tasks, then holds its report.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use drover_model::{StepId, StepReport, StepResult, Usage};
use drover_wire::frame;
use serde::{Deserialize, Serialize};

use crate::processes::Leader;

pub struct Record(File);

#[derive(Serialize, Deserialize)]
enum Entry {
    Started(Leader),
    Ended(StepReport),
}

#[derive(Debug, Default, PartialEq)]
pub struct Contents {
    pub leaders: Vec<Leader>,
    pub report: Option<StepReport>,
}

impl Record {
    /// Fails with `AlreadyExists` for all callers but the first.
    pub fn claim(path: &Path) -> io::Result<Self> {
        File::options().append(true).create_new(true).mode(0o600).open(path).map(Self)
    }

    /// Starts afresh the record of a step of which nothing is left.
    pub fn replace(path: &Path) -> io::Result<Self> {
        File::options().write(true).create(true).truncate(true).mode(0o600).open(path).map(Self)
    }

    pub fn note_start(&self, leader: Leader) -> io::Result<()> {
        self.append(&Entry::Started(leader))
    }

    pub fn finish(&self, report: &StepReport) -> io::Result<()> {
        self.append(&Entry::Ended(report.clone()))
    }

    pub fn file(&self) -> &File {
        &self.0
    }

    fn append(&self, entry: &Entry) -> io::Result<()> {
        let mut bytes = Vec::new();
        frame::encode(&mut bytes, entry).map_err(io::Error::other)?;
        (&self.0).write_all(&bytes)
    }
}

/// Whatever can be read of a record, which may be missing or cut short.
pub fn read(path: &Path) -> Contents {
    let bytes = std::fs::read(path).unwrap_or_default();
    let (mut rest, mut contents) = (&bytes[..], Contents::default());
    while let Ok(entry) = frame::read(&mut rest) {
        match entry {
            Entry::Started(leader) => contents.leaders.push(leader),
            Entry::Ended(report) => contents.report = Some(report),
        }
    }
    contents
}

pub fn report(step: StepId, result: StepResult, usage: Usage) -> StepReport {
    StepReport { step, result, usage, at: drover_wire::now() }
}

#[cfg(test)]
mod tests {
    use drover_model::{Exit, RunId, StepNumber};

    use super::*;

    #[test]
    fn a_step_is_claimed_once_and_half_a_report_is_none() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("record");
        let record = Record::claim(&path).unwrap();
        assert_eq!(Record::claim(&path).err().map(|error| error.kind()), Some(io::ErrorKind::AlreadyExists));

        let run = RunId { job: Default::default(), attempt: Default::default() };
        let step = StepId { run, number: StepNumber::Batch };
        let report = report(step, StepResult::Exited(Exit::Code(7)), Usage::default());
        let leader = Leader::this_process().unwrap();
        record.note_start(leader).unwrap();
        record.finish(&report).unwrap();
        assert_eq!(read(&path), Contents { leaders: vec![leader], report: Some(report) });

        record.file().set_len(record.file().metadata().unwrap().len() - 1).unwrap();
        assert_eq!(read(&path), Contents { leaders: vec![leader], report: None });
    }
}
