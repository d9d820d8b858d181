//! The commands that change the accounts, and those that write and read their file.

use std::io::Read;

use drover_model::Refusal;
use drover_model::accounting::{AdminLevel, Order, Report};
use drover_model::limits::{MAX_AMENDED_JOBS, MAX_CLUSTER_FILE_BYTES};
use drover_slurm::Failure;
use drover_slurm::display::Clock;
use drover_slurm::sacctmgr::{self, Amend, Dump, Edit, Load, Setback, objections};
use drover_wire::{ClientError, Reply, Request, new_request_key};

use super::{Session, failure, is_login};
use crate::slurm::{print, users, warn};

/// Prints its part for standard output, and ends with its code.
pub fn report(setback: Setback) -> Result<(), Failure> {
    print(setback.stdout)?;
    if setback.failure.code == 0 { Ok(()) } else { Err(setback.failure) }
}

impl Session {
    pub(super) fn edit(&mut self, edit: &Edit) -> Result<(), Failure> {
        self.try_edit(edit).or_else(report)
    }

    fn try_edit(&mut self, edit: &Edit) -> Result<(), Setback> {
        let cluster = self.cluster()?.config.name.clone();
        edit.check_cluster(&cluster)?;
        if self.mode.is_immediate {
            return Ok(print(edit.describe(&self.order(edit, &cluster, false)?, &cluster))?);
        }
        for caution in &edit.cautions {
            if !self.input.confirms(&format!("{caution}\nAre you sure you want to continue?"))? {
                return Err(edit.abandoned());
            }
        }
        // Nothing is held while the user thinks, so the change is worked out again after a yes.
        let shown = self.order(edit, &cluster, true)?;
        print(edit.describe(&shown, &cluster))?;
        if !self.input.confirms(edit.question())? {
            return Ok(print(" Changes Discarded\n")?);
        }
        let made = self.order(edit, &cluster, false)?;
        if made != shown {
            warn(&Failure::hint_line("the accounts changed while you decided; this is what was done"));
            print(edit.describe(&made, &cluster))?;
        }
        Ok(())
    }

    /// The report of some change.
    fn order(&mut self, edit: &Edit, cluster: &str, is_trial: bool) -> Result<Report, Setback> {
        let order = Order { key: new_request_key(), change: edit.change.clone(), is_trial };
        match self.client.call(&Request::ChangeAccounts(Box::new(order))) {
            Ok(Reply::AccountsChanged(report)) if report.is_change => Ok(report),
            Ok(Reply::AccountsChanged(report)) => Err(edit.no_change(&report, cluster)),
            Ok(_) => Err(failure(ClientError::unexpected()).into()),
            Err(ClientError::Refused(Refusal::Accounts(objection))) => {
                Err(objections::setback(&objection, &edit.change, cluster))
            }
            Err(error) => Err(failure(error).into()),
        }
    }

    pub(super) fn amend(&mut self, amend: &Amend) -> Result<(), Failure> {
        let clock = Clock::from_environment(drover_wire::now());
        let found = self.client.history(amend.query(&clock, &users::uid)?).map_err(failure)?;
        let jobs =
            amend.choose(&self.cluster()?.config.name, found.into_iter().map(|it| it.job).collect())?;
        if jobs.is_empty() {
            return print(" Nothing modified\n").and(Err(Failure::silent(1)));
        }
        if !self.mode.is_immediate {
            print(Amend::describe(&jobs, &clock))?;
            if !self.input.confirms("Would you like to commit changes?")? {
                return print(" Changes Discarded\n");
            }
        }
        for jobs in jobs.chunks(MAX_AMENDED_JOBS) {
            let request = Request::Amend(jobs.iter().map(|job| job.id).collect(), amend.amendments.clone());
            self.client.call(&request).map_err(failure)?;
        }
        if self.mode.is_immediate { print(Amend::describe(&jobs, &clock)) } else { Ok(()) }
    }

    pub(super) fn load(&mut self, load: &Load) -> Result<(), Failure> {
        let unreadable = |cause: &dyn std::fmt::Display| {
            Failure::new(1, format_args!(" Unable to read \"{}\": {cause}", load.file))
        };
        let mut text = String::new();
        std::fs::File::open(&load.file)
            .and_then(|file| file.take(MAX_CLUSTER_FILE_BYTES as u64 + 1).read_to_string(&mut text))
            .map_err(|cause| unreadable(&cause))?;
        if text.len() > MAX_CLUSTER_FILE_BYTES {
            return Err(unreadable(&format_args!(
                "it is over {MAX_CLUSTER_FILE_BYTES} bytes; load it in parts"
            )));
        }
        self.edit(&load.read(&text, &is_login)?)
    }

    pub(super) fn dump(&mut self, dump: &Dump) -> Result<(), Failure> {
        let cluster = self.cluster()?;
        if self.admin_level(&cluster)? < AdminLevel::Administrator {
            return Err(Failure::new(1, " Your user does not have sufficient privileges to dump clusters."));
        }
        let lines = dump.lines(&cluster.config.name, &self.records(Default::default())?.live)?;
        let file = dump.file.clone().unwrap_or_else(|| format!("./{}.cfg", cluster.config.name));
        if dump.file.is_none() {
            print(format!(" No filename given, using {file}.\n"))?;
        }
        std::fs::write(&file, format!("{}{}\n", sacctmgr::PREFACE, lines.join("\n")))
            .map_err(|cause| Failure::new(1, format_args!("Can't open file {file}, {cause}")))?;
        if !self.mode.is_quiet {
            warn(&String::from_iter(lines.iter().map(|line| format!("sacctmgr: {line}\n"))));
        }
        Ok(())
    }
}
