//! Manual pages.

use std::io;

use clap_mangen::Man;
use clap_mangen::roff::{Inline, Roff, bold, roman};
use drover_slurm::VERSION;
use drover_slurm::compatibility::{self, Status, Table, capitalised};

use super::topics::Topic;
use super::{File, subject};
use crate::slurm::COMMANDS;

const SOURCE: &str = concat!("Drover ", env!("CARGO_PKG_VERSION"));
const MANUAL: &str = "Drover Manual";
const SETTINGS: &str = "drover-slurm.conf";

/// What does not work comes after what does, under these headings.
const GAPS: [(Status, &str); 2] =
    [(Status::NoEffect, "Accepted, with no effect"), (Status::Refused, "Refused")];

/// A page for `drover`, and one for each of its commands.
pub fn of_drover(command: clap::Command) -> io::Result<Vec<File>> {
    let mut command = command.disable_help_subcommand(true);
    command.build();
    let parts = command.get_subcommands().filter(|part| !part.is_hide_set());
    let page = |command: &clap::Command| {
        let name = command.get_display_name().unwrap_or(command.get_name());
        let man = Man::new(command.clone()).title(name.to_uppercase()).date("\"\"");
        let mut text = Vec::new();
        man.source(SOURCE).manual(MANUAL).render(&mut text)?;
        see_also(&mut Roff::new(), name).to_writer(&mut text)?;
        Ok((format!("man/man1/{name}.1"), text))
    };
    std::iter::once(&command).chain(parts).map(page).collect()
}

/// The first table has the options.
pub fn of_command(topic: &Topic, tables: &[&Table]) -> File {
    let mut page = begin(topic.name, "1", topic.summary);
    page.control("SH", ["SYNOPSIS"]).text([bold(topic.name), roman(format!(" {}", topic.synopsis))]);
    page.control("SH", ["DESCRIPTION"]);
    for paragraph in topic.description {
        page.text(marked(paragraph)).control("PP", []);
    }
    page.text(marked(&format!(
        "This is Drover's `{}`, which follows that of Slurm {VERSION}. A long option may be cut short. \
         Any variables that set an option follow its name, and yield to it.",
        topic.name
    )));
    for table in tables {
        add_table(&mut page, if table.title == topic.name { "options" } else { &table.title }, table);
    }
    let fields = compatibility::fields();
    for (at, list) in fields.iter().filter(|list| subject(list.title) == topic.name).enumerate() {
        if at == 0 {
            page.control("SH", ["FIELDS"]).control("na", []);
        }
        page.control("TP", []).text(marked(list.title)).text(marked(&list.names.join(", ")));
    }
    page.control("SH", ["ENVIRONMENT"]).control("TP", []).text([bold(drover_wire::DIR_VARIABLE)]);
    page.text(marked("The cluster's folder, if it is not the default one. `drover env` prints it."));
    page.control("SH", ["EXAMPLES"]);
    for (line, effect) in topic.examples {
        page.control("TP", []).text([bold(*line)]).text(marked(effect));
    }
    (format!("man/man1/{}.1", topic.name), see_also(&mut page, topic.name).render().into())
}

pub fn of_settings(tables: &[Table]) -> File {
    let mut page = begin(SETTINGS, "5", "the settings of slurm.conf and gres.conf, as Drover reads them");
    page.control("SH", ["DESCRIPTION"]).text(marked(
        "`drover up` and `drover apply` read a file whose name ends in `.conf` as a `slurm.conf`, with \
         its includes and the `gres.conf` beside it. Only a controller needs it. `drover check` lists \
         its problems. A refused key is accepted while it has its default value or is turned off.",
    ));
    for table in tables.iter().filter(|table| subject(&table.title).ends_with(".conf")) {
        add_table(&mut page, &table.title, table);
    }
    (format!("man/man5/{SETTINGS}.5"), see_also(&mut page, SETTINGS).render().into())
}

fn begin(name: &str, section: &str, summary: &str) -> Roff {
    let mut page = Roff::new();
    page.control("TH", [&name.to_uppercase(), section, "\"\"", SOURCE, MANUAL]);
    // Names of options and keys must stay whole.
    page.control("nh", []).control("ad", ["l"]);
    page.control("SH", ["NAME"]).text([roman(format!("{name} - {summary}"))]);
    page
}

fn add_table(page: &mut Roff, heading: &str, table: &Table) {
    page.control("SH", [heading.to_uppercase().as_str()]);
    let works = std::iter::once((Status::Works, None));
    for (status, heading) in works.chain(GAPS.map(|(status, heading)| (status, Some(heading)))) {
        for (at, entry) in table.with(status).enumerate() {
            if let (0, Some(heading)) = (at, heading) {
                page.control("SS", [heading]);
            }
            page.control("TP", []).text(marked(&entry.name)).text(marked(&capitalised(&entry.text)));
        }
    }
}

fn see_also<'a>(page: &'a mut Roff, own: &str) -> &'a Roff {
    let commands = std::iter::once("drover").chain(COMMANDS.iter().map(|command| command.name));
    let pages = commands.map(|name| (name, 1)).chain([(SETTINGS, 5)]).filter(|(name, _)| *name != own);
    let names: Vec<_> = pages.map(|(name, section)| format!("`{name}`({section})")).collect();
    page.control("SH", ["SEE ALSO"]).control("nh", []).control("na", []).text(marked(&names.join(", ")));
    page.control("PP", []).text(marked("The package puts the rest of the manual in `/usr/share/doc/drover`."))
}

/// What is between backquotes is bold.
fn marked(text: &str) -> Vec<Inline> {
    let pieces = text.split('`').enumerate().filter(|(_, piece)| !piece.is_empty());
    pieces.map(|(at, piece)| if at % 2 == 1 { bold(piece) } else { roman(piece) }).collect()
}
