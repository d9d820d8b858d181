//! The reservations that there have been, and those to come.

use drover_model::{NodeName, ReservationRecord, Tres, TresCounts, allows};

use super::{Field, nodes, numbers, resources, stands_for};
use crate::Failure;
use crate::display::{self, Clock};
use crate::table::{Cell, Column, Layout, Style, entries};

pub const FORMAT: &str = "Cluster,Name%15,TRES%30,Start,End,UnusedWall";
pub const FIELDS: &[Field] =
    &[("Assocs", 10, &[("Associations", 2)]), ("UnusedWall", 10, &[("UnusedWall", 2)])];

#[derive(Default)]
pub struct Filter {
    ids: Vec<u32>,
    names: Vec<String>,
    nodes: Vec<NodeName>,
}

impl Filter {
    /// Says whether the key is one of its own.
    pub fn take(&mut self, key: &str, value: &str) -> Result<bool, Failure> {
        match () {
            _ if stands_for(key, "Ids", 1) => self.ids.extend(numbers::<u32>("ID", value)?),
            _ if stands_for(key, "Names", 2) => self.names.extend(entries(value).map(String::from)),
            _ if stands_for(key, "Nodes", 2) => self.nodes.extend(nodes(value)?),
            _ => return Ok(false),
        }
        Ok(true)
    }

    pub fn admits(&self, record: &ReservationRecord) -> bool {
        allows(&self.ids, |id| *id == record.id)
            && allows(&self.names, |name| name.eq_ignore_ascii_case(&record.name))
            && allows(&self.nodes, |node| record.nodes.contains(node))
    }
}

pub fn cell(
    record: &ReservationRecord,
    used: &TresCounts,
    column: Column,
    style: &Style,
    clock: &Clock,
) -> Option<Cell> {
    Some(Cell::Text(match column.header {
        "Assocs" => display::comma_list(record.associations.iter().map(u32::to_string)),
        "Flags" => display::comma_list(&record.flags),
        "ID" => return Some(Cell::whole(record.id)),
        "Name" => record.name.clone(),
        "NodeName" => display::node_list(&record.nodes),
        "TRES" => resources(&record.tres),
        "UnusedWall" => {
            let passed = display::whole_seconds(record.period.since, record.period.until.min(clock.now));
            let busy = used.of(&Tres::Cpu) as f64 / record.tres.of(&Tres::Cpu).max(1) as f64;
            let room =
                if style.layout == Layout::Fixed { column.width.unsigned_abs() as usize } else { usize::MAX };
            return Some(Cell::Whole(fitted((passed.as_secs_f64() - busy).max(0.0), room)));
        }
        _ => return None,
    }))
}

/// With six decimals, or else with an exponent as C writes it.
fn fitted(number: f64, room: usize) -> String {
    let (plain, short) = (format!("{number:.6}"), format!("{number:.*e}", room.clamp(7, 20) - 6));
    match short.split_once('e') {
        Some((digits, exponent)) if plain.len() > room && number >= 1.0 => {
            format!("{digits}e+{exponent:0>2}")
        }
        _ => plain,
    }
}
