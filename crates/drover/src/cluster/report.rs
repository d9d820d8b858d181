//! The commands that show machines and money.

pub mod cost;
pub mod machines;
pub mod status;

use anyhow::{Result, bail};
use drover_slurm::display::{self, Clock};
use drover_wire::{Client, ClientError, ClusterDir, Reply, Request};

use super::{call_error, print};
use crate::slurm::warn;

/// `drover console`. Standard output has the console alone, so that it can be saved or searched.
pub fn console(dir: ClusterDir, name: &str) -> Result<()> {
    match Client::new(dir).call(&Request::Console(name.into())).map_err(call_error)? {
        Reply::Console(Some((record, text))) => {
            let (instance, clock) = (&record.instance, Clock::from_environment(drover_wire::now()));
            let (node, at) = (&instance.key.node, clock.timestamp(instance.requested));
            warn(&format!(
                "drover: the console of {}, launched for {node} at {at}\n",
                drover_why::words::instance(instance)
            ));
            print(format!("{}\n", display::plain_lines(&text).trim_end()))
        }
        Reply::Console(None) => bail!(
            "no console is kept for {name}: only a failed instance leaves one; `sacctmgr show instance` lists the instances"
        ),
        _ => Err(ClientError::unexpected().into()),
    }
}

/// Columns two spaces apart. `sides` has `<` or `>` for each, and a column with nothing beneath its header goes.
pub fn table(sides: &str, rows: &[Vec<String>]) -> String {
    let cells = |column: usize| rows.iter().map(move |row| row.get(column).map_or("", String::as_str));
    let columns =
        sides.chars().enumerate().filter(|(column, _)| cells(*column).skip(1).any(|it| !it.is_empty()));
    let width = |column| cells(column).map(|cell| cell.chars().count()).max().unwrap_or(0);
    let columns = Vec::from_iter(columns.map(|(column, side)| (column, side, width(column))));
    let line = |row: &Vec<String>| {
        let cells =
            columns.iter().map(|&(column, side, width)| match row.get(column).map_or("", String::as_str) {
                cell if side == '>' => format!("{cell:>width$}  "),
                cell => format!("{cell:width$}  "),
            });
        String::from_iter(cells).trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

pub fn header(names: &str) -> Vec<String> {
    names.split(',').map(String::from).collect()
}
