//! What a step's tasks consumed, as `sacct` and `sstat` show it.

use std::time::Duration;

use drover_model::{Spread, Step, TaskUsage};

use super::units::Units;
use crate::display;
use crate::table::Cell;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Figure {
    Cpu,
    Read,
    Written,
    Memory,
    Pages,
    VirtualMemory,
}

/// How a value is drawn from a step's tasks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Statistic {
    Ave,
    Max,
    MaxNode,
    MaxTask,
    Min,
    MinNode,
    MinTask,
    Total,
}

/// The entries of the `TRESUsage` lists. Energy has no figure: Slurm lists it without a sensor too.
type List = [(&'static str, Option<Figure>)];

const INWARD: &List = &[
    ("cpu", Some(Figure::Cpu)),
    ("energy", None),
    ("fs/disk", Some(Figure::Read)),
    ("mem", Some(Figure::Memory)),
    ("pages", Some(Figure::Pages)),
    ("vmem", Some(Figure::VirtualMemory)),
];
const OUTWARD: &List = &[("energy", None), ("fs/disk", Some(Figure::Written))];

/// Every value is blank with no step, or with one whose nodes have reported nothing.
#[derive(Clone, Copy)]
pub(crate) struct Consumption<'a> {
    pub step: Option<&'a Step>,
    pub units: Units,
}

impl Consumption<'_> {
    pub fn of(self, figure: Figure, statistic: Statistic) -> Cell {
        Cell::Text(self.text(Some(figure), statistic).unwrap_or_default())
    }

    pub fn inward(self, statistic: Statistic) -> Cell {
        self.list(INWARD, statistic)
    }

    pub fn outward(self, statistic: Statistic) -> Cell {
        self.list(OUTWARD, statistic)
    }

    fn list(self, list: &List, statistic: Statistic) -> Cell {
        let names_task = matches!(statistic, Statistic::MaxTask | Statistic::MinTask);
        let entries = list.iter().filter_map(|&(name, figure)| {
            let value = self.text(figure, statistic)?;
            match figure {
                None if names_task => None,
                // Slurm prints whatever follows `cpu=` as milliseconds, even a rank.
                Some(Figure::Cpu) if names_task => Some(format!("{name}={}", time(value.parse().ok()?))),
                _ => Some(format!("{name}={value}")),
            }
        });
        Cell::Text(display::comma_list(entries))
    }

    fn text(self, figure: Option<Figure>, statistic: Statistic) -> Option<String> {
        let step = self.step?;
        let tasks = step.usage.tasks.as_deref()?;
        let Spread { total, least, most } = figure.map(|figure| spread(tasks, figure)).unwrap_or_default();
        let node = |rank| node_of_task(step, rank).map(String::from);
        let amount = match statistic {
            Statistic::Ave => total.checked_div(tasks.count.into())?,
            Statistic::Max => most.amount,
            Statistic::Min => least.amount,
            Statistic::Total => total,
            Statistic::MaxNode => return node(most.rank),
            Statistic::MinNode => return node(least.rank),
            Statistic::MaxTask => return Some(most.rank.to_string()),
            Statistic::MinTask => return Some(least.rank.to_string()),
        };
        Some(match figure {
            Some(Figure::Cpu) => time(amount),
            Some(Figure::Pages) | None => amount.to_string(),
            Some(_) => self.units.bytes(amount),
        })
    }
}

pub fn node_of_task(step: &Step, rank: u32) -> Option<&str> {
    Some(step.shares.iter().find(|share| share.ranks.contains(rank))?.node.as_str())
}

fn time(millis: u64) -> String {
    display::padded_duration(Duration::from_millis(millis))
}

pub fn spread(tasks: &TaskUsage, figure: Figure) -> Spread {
    match figure {
        Figure::Cpu => tasks.cpu_millis,
        Figure::Read => tasks.read,
        Figure::Written => tasks.written,
        Figure::Memory => tasks.memory,
        Figure::Pages => tasks.major_faults,
        Figure::VirtualMemory => tasks.virtual_memory,
    }
}
