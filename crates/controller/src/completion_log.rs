//! Appends a line for each ended attempt to the site's file, once, whenever the controller is killed.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use drover_engine::Receipt;
use drover_model::{Lane, Notice, Topic};
use drover_slurm::completion;
use drover_slurm::display::Clock;

use crate::hub::{Hub, blocking};
use crate::notices::acknowledge;

const MAX_LINES: usize = 1024;
const RETRY_PAUSE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct CompletionLog {
    /// The file is known to have none of the lines that are owed.
    is_in_step: bool,
    is_failing: bool,
}

impl CompletionLog {
    /// Writes the first of those that are owed, and says whether there were any.
    pub async fn write_some<'a>(
        &mut self,
        hub: &Hub,
        path: &str,
        owed: impl Iterator<Item = &'a Arc<Notice>>,
    ) -> bool {
        let notices = Vec::from_iter(owed.take(MAX_LINES).cloned());
        if notices.is_empty() {
            return false;
        }
        let receipt = |it: &Arc<Notice>| Receipt { lane: Lane::Completion, serial: it.serial, failure: None };
        let receipts = notices.iter().map(receipt).collect();
        let (cluster, file, is_in_step) =
            (hub.snapshot().config().name.clone(), path.to_owned(), self.is_in_step);
        hub.lead.confirm().await;
        let written = blocking(move || {
            let clock = Clock::from_environment(drover_wire::now());
            let lines = notices.iter().filter_map(|notice| match &notice.topic {
                Topic::Completion(job) => Some(completion::line(&cluster, job, &clock)),
                _ => None,
            });
            append(Path::new(&file), String::from_iter(lines).as_bytes(), is_in_step)
        });
        let written = written.await;
        self.is_in_step = written.is_ok();
        let was_failing = std::mem::replace(&mut self.is_failing, written.is_err());
        match written {
            Ok(()) => acknowledge(hub, receipts).await,
            Err(error) => {
                if !was_failing {
                    tracing::error!(file = path, %error, "completion records are kept until this can be written");
                }
                tokio::time::sleep(RETRY_PAUSE).await;
            }
        }
        true
    }
}

/// The file is opened each time, so it can be rotated with no signal.
fn append(path: &Path, lines: &[u8], is_in_step: bool) -> io::Result<()> {
    let mut file = File::options().read(true).append(true).create(true).mode(0o644).open(path)?;
    let found = file.metadata()?;
    if !found.is_file() {
        return file.write_all(lines);
    }
    let mut rest = lines.to_vec();
    if !is_in_step {
        let mut tail = vec![0; found.len().min(lines.len() as u64 + 1) as usize];
        let start = found.len() - tail.len() as u64;
        file.read_exact_at(&mut tail, start)?;
        if start == 0 {
            tail.insert(0, b'\n');
        }
        // An earlier try may have written any part of these lines, from their beginning.
        let line_starts = (1..=tail.len()).filter(|&at| tail[at - 1] == b'\n');
        match line_starts.map(|at| &tail[at..]).find(|written| lines.starts_with(written)) {
            Some(written) => drop(rest.drain(..written.len())),
            None => rest.insert(0, b'\n'),
        }
    }
    file.write_all(&rest)?;
    file.sync_data()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// ACC-8
    #[test]
    fn a_write_that_is_cut_off_anywhere_is_completed_and_not_repeated() {
        let folder = tempfile::tempdir().unwrap();
        let (path, lines) = (folder.path().join("log"), "JobId=2 \nJobId=3 \n");
        for earlier in ["", "JobId=1 \n", "JobId=1 Name=JobId=2 \n"] {
            for cut in 0..=lines.len() {
                std::fs::write(&path, format!("{earlier}{}", &lines[..cut])).unwrap();
                append(&path, lines.as_bytes(), false).unwrap();
                assert_eq!(std::fs::read_to_string(&path).unwrap(), format!("{earlier}{lines}"));
            }
        }
        std::fs::write(&path, "torn").unwrap();
        append(&path, lines.as_bytes(), false).unwrap();
        assert_eq!(std::fs::read_to_string(&path).unwrap(), format!("torn\n{lines}"));
    }
}
