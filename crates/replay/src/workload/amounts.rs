//! The amounts that `sacct` lists for a job, and the request that asks for as much again.

use std::collections::BTreeMap;

use drover_model::{GPU, Gres, License, MemoryRequest, MiB, NodeCount, Resources, Tres};

/// Slurm tracks these as if they were generic resources, but no job asks for them.
const MEASUREMENTS: [&str; 2] = ["gpumem", "gpuutil"];

/// Over all of a job's nodes.
#[derive(Debug, Default)]
pub struct Amounts(pub BTreeMap<Tres, u64>);

/// A number, times a power of 1024 for its unit. A bare one is in the unit at `bare` of `_KMGTP`.
fn scaled(text: &str, bare: i32) -> Option<u64> {
    let (digits, unit) = text
        .split_at(text.find(|letter: char| !letter.is_ascii_digit() && letter != '.').unwrap_or(text.len()));
    let power = match unit {
        "" => bare,
        _ => ["K", "M", "G", "T", "P"].iter().position(|it| it.eq_ignore_ascii_case(unit))? as i32 + 1,
    };
    // Only scaling makes a fraction. In a bare number, a point may have been meant to group digits.
    let number = digits.parse::<f64>().ok().filter(|number| !unit.is_empty() || number.fract() == 0.0)?;
    Some(number * 1024f64.powi(power - bare)).filter(|it| *it < 1e15).map(|it| it.round() as u64)
}

pub fn count(text: &str) -> Option<u64> {
    scaled(text, 0)
}

/// In MiB.
fn memory(text: &str) -> Option<u64> {
    scaled(text, 2)
}

impl Amounts {
    /// As in `cpu=4,gres/gpu=1,mem=1.50G,node=1`. A kind of resource that no job can ask for is passed over.
    pub fn parse(list: &str) -> Option<Self> {
        let mut amounts = Self::default();
        for entry in list.split(',') {
            let (name, value) = entry.split_once('=')?;
            match name.trim().parse() {
                Ok(Tres::Memory) => amounts.0.insert(Tres::Memory, memory(value)?),
                Ok(Tres::Gres { name, .. }) if MEASUREMENTS.contains(&&*name) => None,
                Ok(tres @ (Tres::Cpu | Tres::Node | Tres::Gres { .. } | Tres::License(_))) => {
                    amounts.0.insert(tres, count(value)?)
                }
                _ => None,
            };
        }
        Some(amounts)
    }

    pub fn of(&self, tres: &Tres) -> Option<u64> {
        self.0.get(tres).copied().filter(|count| *count > 0)
    }

    /// Takes it unless the amount is known already.
    pub fn offer(&mut self, tres: Tres, count: Option<u64>) {
        if let Some(count) = count.filter(|count| *count > 0 && self.of(&tres).is_none()) {
            self.0.insert(tres, count);
        }
    }

    /// What `ReqMem` comes to in all. Before Slurm 21.08 it ended in `c` for each CPU, or `n` for each node.
    pub fn total_memory(&self, text: &str) -> Option<u64> {
        let each = |letter, tres| Some((text.strip_suffix(letter)?, self.of(&tres).unwrap_or(1)));
        let (size, times) =
            each('c', Tres::Cpu).or(each('n', Tres::Node)).unwrap_or((text.trim_end_matches('?'), 1));
        Some(memory(size)?.saturating_mul(times))
    }

    /// The request for what a job held. `asked` says which of that the job chose, and which the scheduler.
    pub fn request(&self, asked: &Self) -> Option<Resources> {
        let narrow = |count: u64| u32::try_from(count).unwrap_or(u32::MAX);
        let (cpus, nodes) = (self.of(&Tres::Cpu)?, self.of(&Tres::Node));
        let is_spread = asked.of(&Tres::Node).zip(nodes).is_some_and(|(asked, held)| asked < held);
        let fixed_nodes = nodes.filter(|_| !is_spread);
        let mut resources =
            Resources { nodes: fixed_nodes.map(|it| NodeCount::exactly(narrow(it))), ..Resources::default() };
        let memory = self.of(&Tres::Memory);
        if fixed_nodes == Some(1) {
            (resources.tasks, resources.cpus_per_task) = (Some(1), Some(narrow(cpus)));
            resources.memory = memory.map(|all| MemoryRequest::PerNode(MiB(all)));
        } else {
            resources.tasks = Some(narrow(cpus));
            // Rounded down, so that it fits wherever it did.
            resources.memory = memory.map(|all| MemoryRequest::PerCpu(MiB((all / cpus).max(1))));
        }
        for (name, count) in self.gres() {
            let kind = asked.0.iter().find_map(|(tres, typed)| match tres {
                Tres::Gres { name: own, kind } if **own == *name && Some(typed) == asked.gres().get(name) => {
                    kind.as_deref()
                }
                _ => None,
            });
            let gres = |count| Gres { name: name.into(), kind: kind.map(Into::into), count };
            match fixed_nodes {
                Some(nodes) if count.is_multiple_of(nodes) => {
                    resources.gres_per_node.push(gres(count / nodes))
                }
                _ if name == GPU => resources.gpus = Some(Box::new(gres(count))),
                _ => resources.gres_per_node.push(gres(count.div_ceil(nodes.unwrap_or(1)))),
            }
        }
        for (tres, count) in &self.0 {
            if let (Tres::License(name), 1..) = (tres, count) {
                resources.licenses.push(License { name: name.to_string(), count: narrow(*count) });
            }
        }
        Some(resources)
    }

    /// Of each name. A site may track the kinds with their sum or without it.
    fn gres(&self) -> BTreeMap<&str, u64> {
        let (mut sums, mut untyped) = (BTreeMap::<&str, u64>::new(), BTreeMap::new());
        for (tres, &count) in self.0.iter().filter(|(_, count)| **count > 0) {
            match tres {
                Tres::Gres { name, kind: None } => _ = untyped.insert(&**name, count),
                Tres::Gres { name, .. } => {
                    let sum = sums.entry(&**name).or_default();
                    *sum = sum.saturating_add(count);
                }
                _ => {}
            }
        }
        sums.extend(untyped);
        sums
    }
}
