//! `drover reference`: manual pages and shell completions, made from the tables that the commands parse with.

mod completions;
mod pages;
mod topics;

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::CommandFactory;
use drover_slurm::compatibility::{self, Table};

use crate::slurm::COMMANDS;

#[derive(clap::Args)]
pub struct Arguments {
    /// Only list the names of Slurm's commands that this program answers to
    #[arg(long, conflicts_with = "folder")]
    commands: bool,
    /// Such as /usr/local/share or ~/.local/share
    #[arg(required_unless_present = "commands")]
    folder: Option<PathBuf>,
}

/// A path beneath `share`, and its contents.
type File = (String, Vec<u8>);

pub fn run(arguments: Arguments) -> Result<()> {
    let Some(folder) = arguments.folder else {
        return super::print(COMMANDS.iter().flat_map(|command| [command.name, "\n"]).collect::<String>());
    };
    for (name, contents) in files()? {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap_or(&folder))
            .and_then(|()| fs::write(&path, contents))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

fn files() -> Result<Vec<File>> {
    // Clap wants its text to last for ever.
    let tables: &[Table] = compatibility::tables().leak();
    let mut files = pages::of_drover(super::Cli::command())?;
    files.push(pages::of_settings(tables));
    files.extend(completions::of_drover(super::Cli::command()));
    for name in COMMANDS.iter().map(|command| command.name) {
        let topic = topics::find(name).with_context(|| format!("{name} has no manual page"))?;
        let own: Vec<_> = tables.iter().filter(|table| subject(&table.title) == name).collect();
        files.push(pages::of_command(topic, &own));
        files.extend(completions::of_command(topic, &own));
    }
    Ok(files)
}

/// The command or file that a table's title starts with.
fn subject(title: &str) -> &str {
    title.trim_start_matches('`').split([' ', '`', ':']).next().unwrap_or_default()
}
