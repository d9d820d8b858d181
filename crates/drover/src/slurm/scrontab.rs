//! `scrontab`.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::path::Path;

use drover_model::limits::MAX_CRONTAB_BYTES;
use drover_model::{Gid, Refusal, Submission, Uid};
use drover_slurm::scrontab::{self, Task, fatal};
use drover_slurm::submit::{Caller, Command};
use drover_slurm::{Failure, messages};
use drover_wire::{Batch, Client, ClientError, Reply, Request};
use nix::unistd::User;

use super::{call_failure, print, submission, users, warn};

pub fn main(arguments: &[OsString]) -> Result<(), Failure> {
    let asked = scrontab::parse(arguments)?;
    let user = match &asked.user {
        Some(name) => users::uid(name).ok_or_else(|| fatal(format_args!("Could not find user {name}")))?,
        None => users::current_uid(),
    };
    let mut owner = Owner { user, client: Client::from_environment() };
    match asked.task.unwrap_or(if io::stdin().is_terminal() { Task::Edit } else { Task::Install(None) }) {
        Task::Print(text) => print(text),
        Task::List => match owner.table()? {
            Some(text) => print(text),
            None => {
                print(format!("no crontab for {}\n", users::user_name(user))).and(Err(Failure::silent(1)))
            }
        },
        Task::Remove => {
            let key = drover_wire::new_request_key();
            owner
                .call("remove", &Request::SetCrontab { user, key, text: None, entries: Vec::new() })
                .map(drop)
        }
        Task::Install(file) => owner.install(&read(file.as_deref())?),
        Task::Edit => owner.edit(),
    }
}

fn read(file: Option<&Path>) -> Result<String, Failure> {
    // A few bytes more than the limit show that a table is past it.
    let most = MAX_CRONTAB_BYTES + 4;
    let bytes = match file {
        Some(file) => submission::read_file(file, most),
        None => submission::read_at_most(io::stdin(), most),
    };
    let name = file.unwrap_or(Path::new("standard input")).display();
    let bytes = bytes.map_err(|cause| fatal(format_args!("failed to open {name}")).hint(cause))?;
    String::from_utf8(bytes).map_err(|cause| fatal(format_args!("{name} is not UTF-8 text")).hint(cause))
}

struct Owner {
    user: Uid,
    client: Client,
}

impl Owner {
    fn call(&mut self, verb: &str, request: &Request) -> Result<Reply, Failure> {
        let context = format!("slurm_{verb}_crontab failed");
        let reply = self.client.call(request);
        self.client.remarks().for_each(|line| warn(&format!("scrontab: {line}\n")));
        reply.map_err(|error| match error {
            ClientError::Refused(refusal @ Refusal::CronIsOff) => {
                messages::failure("scrontab: fatal: ", &refusal)
            }
            ClientError::Refused(Refusal::NotOwner) => fatal(format_args!("{context}: Invalid user id")),
            error => call_failure(&format!("scrontab: fatal: {context}: "), &error),
        })
    }

    fn table(&mut self) -> Result<Option<String>, Failure> {
        match self.call("request", &Request::Crontab(self.user))? {
            Reply::Crontab(text) => Ok(text),
            _ => Err(call_failure("scrontab: fatal: ", &ClientError::unexpected())),
        }
    }

    fn install(&mut self, text: &str) -> Result<(), Failure> {
        let (user, key) = (self.user, drover_wire::new_request_key());
        let known = User::from_uid(user.0.into()).ok().flatten();
        let known = known.ok_or_else(|| fatal(format_args!("Could not find user {user}")))?;
        // Nothing of the caller's shell goes into a job that may run years later.
        let caller = Caller {
            environment: Vec::new(),
            work_dir: known.dir.to_string_lossy().into(),
            umask: 0o22,
            nice: 0,
            limits: Vec::new(),
            ..submission::caller(Command::Sbatch)?
        };
        let table = scrontab::read(text, key, &caller)
            .inspect_err(|_| _ = print("There are errors in your crontab.\n"))?;
        warn(&table.warnings);
        let run_as = (user != users::current_uid()).then_some((user, Gid(known.gid.as_raw())));
        let places = Vec::from_iter(table.entries.iter().map(|entry| entry.submission.request.cron.clone()));
        let entries = table.entries.into_iter().map(|entry| {
            let batch = Batch { script: entry.script.into_bytes().into(), invocation: entry.invocation };
            (Submission { run_as, ..entry.submission }, batch)
        });
        let request = Request::SetCrontab { user, key, text: Some(table.text), entries: entries.collect() };
        let Reply::BadEntry { entry, refusal } = self.call("update", &request)? else { return Ok(()) };
        if let Some(Some(place)) = places.get(entry) {
            print(scrontab::entry_refused(place, &refusal))?;
        }
        Err(Failure { stderr: messages::hint_lines(&refusal), code: 1 })
    }

    fn edit(&mut self) -> Result<(), Failure> {
        if !io::stdin().is_terminal() {
            return Err(fatal("Standard input is not a TTY").hint("`scrontab FILE` needs none"));
        }
        let installed = self.table()?;
        let first = installed.as_deref().unwrap_or(scrontab::EXAMPLE);
        let draft = tempfile::Builder::new().prefix("scrontab-").tempfile().map(|file| file.into_temp_path());
        let draft = draft.and_then(|path| std::fs::write(&path, first).map(|()| path));
        let draft = draft.map_err(|cause| fatal("could not create a temporary file").hint(cause))?;
        loop {
            run_editor(&draft)?;
            let outcome = read(Some(&draft)).and_then(|text| match text == first {
                // Installing it again would give each job a new id.
                true => Ok(()),
                false => self.install(&text),
            });
            let Err(failure) = outcome else { return Ok(()) };
            warn(&failure.stderr);
            print("Do you want to retry the edit? (y/n) ")?;
            if !io::stdin().lines().next().is_some_and(|line| line.is_ok_and(|it| it.starts_with(['y', 'Y'])))
            {
                let kept = draft
                    .keep()
                    .map(|path| format!("nothing was changed; your edit is in {}", path.display()));
                return Err(Failure::silent(1).hint(kept.unwrap_or_else(|error| error.to_string())));
            }
        }
    }
}

fn run_editor(file: &Path) -> Result<(), Failure> {
    let chosen =
        ["VISUAL", "EDITOR"].iter().find_map(|name| std::env::var(name).ok().filter(|it| !it.is_empty()));
    let editor = chosen.unwrap_or_else(|| "vi".into());
    // By custom the variable holds a command for the shell, such as `code --wait`.
    match std::process::Command::new("/bin/sh")
        .args(["-c", &format!("{editor} \"$1\""), "sh"])
        .arg(file)
        .status()
    {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(fatal(format_args!("{editor} failed with {status}, so nothing was changed"))),
        Err(cause) => Err(fatal(format_args!("could not run {editor}: {cause}"))),
    }
}
