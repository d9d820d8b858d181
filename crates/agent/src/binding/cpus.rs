//! Works out which CPUs each of a node's tasks may use.

use std::collections::VecDeque;

use drover_model::{CpuBinding, CpuLevel, CpuRule, Dealing, IndexSet, TaskList, Topology};
use drover_slurm::job_env::wide_mask;

use crate::hardware::HostCpus;

/// A step's CPUs on a node, by the kernel's numbers.
pub struct StepCpus {
    /// Every socket of the node, with the step's cores there and its threads of each.
    sockets: Vec<Vec<Vec<u32>>>,
    topology: Topology,
    /// The step's CPUs in each NUMA node that has any CPU.
    domains: Vec<IndexSet>,
    pub all: IndexSet,
}

/// What the tasks take.
#[derive(Clone, Copy)]
pub struct Demand {
    pub tasks: u32,
    pub cpus_per_task: u32,
    pub threads_per_core: Option<u32>,
}

#[derive(Debug, PartialEq)]
pub enum Masks {
    /// As the user gave them, or with no binding at all.
    Asked(TaskList),
    /// One for each task, or one for them all.
    Chosen(Vec<IndexSet>),
}

impl Masks {
    pub fn of(&self, task: usize) -> IndexSet {
        match self {
            Self::Asked(list) => list.of(task),
            Self::Chosen(masks) => masks.get(task).or(masks.first()).cloned().unwrap_or_default(),
        }
    }
}

impl StepCpus {
    /// `cpus` are numbered by `topology`.
    pub fn new(host: &HostCpus, topology: Topology, cpus: &IndexSet) -> Self {
        let threads =
            |core: u32| (0..topology.threads_per_core).map(move |at| core * topology.threads_per_core + at);
        let held = |core| {
            Vec::from_iter(
                threads(core).filter(|&cpu| cpus.contains(cpu)).filter_map(|cpu| host.id(topology, cpu)),
            )
        };
        let cores = |socket: u32| {
            (0..topology.cores_per_socket).map(move |at| socket * topology.cores_per_socket + at)
        };
        let socket = |socket| cores(socket).map(held).filter(|core| !core.is_empty()).collect();
        let all = host.of(topology, cpus);
        let with_cpus = host.domains.iter().filter(|(_, cpus)| !cpus.is_empty());
        let domains = with_cpus.map(|(_, cpus)| cpus.intersection(&all)).collect();
        let mut step = Self { sockets: (0..topology.sockets).map(socket).collect(), topology, domains, all };
        if step.domains.is_empty() {
            step.domains = step.parts(CpuLevel::Socket);
        }
        step
    }

    /// The sockets that hold any of `cpus`.
    pub fn sockets_of(&self, cpus: &IndexSet) -> IndexSet {
        let holds = |socket: &Vec<Vec<u32>>| socket.iter().flatten().any(|&cpu| cpus.contains(cpu));
        self.sockets.iter().zip(0..).filter(|(socket, _)| holds(socket)).map(|(_, number)| number).collect()
    }

    pub fn bind(&self, binding: &CpuBinding, demand: Demand, highest: u32) -> Result<Masks, String> {
        let is_whole = self.all.len() >= self.topology.cpus();
        let by_domain = |name: &str, list: &TaskList| {
            let cpus = |domain: u32| self.domains[domain as usize % self.domains.len()].ranges();
            let masks = (0..demand.tasks as usize).map(|task| list.of(task).iter().flat_map(cpus).collect());
            match is_whole && !self.domains.is_empty() {
                true => Ok(Masks::Asked(TaskList::Masks(masks.collect()))),
                false => Err(format!("Entire node must be allocated for {name}")),
            }
        };
        let level = match &binding.rule {
            None => self.automatic_level(demand),
            Some(CpuRule::To(level)) => Some(*level),
            Some(CpuRule::Unbound) if is_whole => {
                return Ok(Masks::Asked(TaskList::Masks(vec![self.all.clone()])));
            }
            Some(CpuRule::Unbound) => None,
            Some(CpuRule::DomainByRank) => {
                return by_domain("rank_ldom", &TaskList::Numbers((0..demand.tasks).collect()));
            }
            Some(CpuRule::Domains(list @ TaskList::Numbers(_))) => return by_domain("map_ldom", list),
            Some(CpuRule::Domains(list)) => return by_domain("mask_ldom", list),
            Some(CpuRule::Cpus(list)) => {
                let fits = |cpus: IndexSet| !cpus.is_empty() && cpus.intersection(&self.all) == cpus;
                if (0..demand.tasks as usize).all(|task| fits(list.of(task))) {
                    return Ok(Masks::Asked(list.clone()));
                }
                let held = wide_mask(&self.all, highest);
                return Err(format!(
                    "CPU binding outside of job step allocation, allocated CPUs are: {held}."
                ));
            }
        };
        Ok(Masks::Chosen(
            level.map_or_else(|| vec![self.all.clone()], |level| self.deal(binding, demand, level)),
        ))
    }

    /// The level whose whole parts are just as many as the CPUs that the tasks take.
    fn automatic_level(&self, demand: Demand) -> Option<CpuLevel> {
        let Topology { cores_per_socket, threads_per_core, .. } = self.topology;
        let sizes = [
            (CpuLevel::Thread, 1),
            (CpuLevel::Core, threads_per_core),
            (CpuLevel::Socket, cores_per_socket * threads_per_core),
        ];
        let wanted = demand.tasks.saturating_mul(demand.cpus_per_task);
        let fills = |&(level, size): &(CpuLevel, u32)| {
            wanted.saturating_mul(size) == self.all.len()
                && self.parts(level).iter().all(|part| [0, size].contains(&part.len()))
        };
        sizes.into_iter().find(fills).map(|(level, _)| level)
    }

    fn parts(&self, level: CpuLevel) -> Vec<IndexSet> {
        match level {
            CpuLevel::Thread => Vec::new(),
            CpuLevel::Core => {
                self.sockets.iter().flatten().map(|core| core.iter().copied().collect()).collect()
            }
            CpuLevel::Socket => {
                self.sockets.iter().map(|cores| cores.iter().flatten().copied().collect()).collect()
            }
            CpuLevel::Domain => self.domains.clone(),
        }
    }

    fn deal(&self, binding: &CpuBinding, demand: Demand, level: CpuLevel) -> Vec<IndexSet> {
        let usable = demand.threads_per_core.unwrap_or(u32::MAX).max(1) as usize;
        let cores = |cores: &Vec<Vec<u32>>| {
            let threads = cores.iter().map(|core| core.iter().copied().take(usable).collect());
            Wheel::new(threads.collect(), binding.across_cores.unwrap_or(Dealing::WhenEmpty))
        };
        let across_sockets = binding.across_sockets.unwrap_or(Dealing::AfterEachTask);
        let full: Wheel<Wheel<VecDeque<u32>>> =
            Wheel::new(self.sockets.iter().map(cores).collect(), across_sockets);
        let (mut stock, parts) = (full.clone(), self.parts(level));
        let task = |_| {
            let mut cpus = IndexSet::default();
            for _ in 0..demand.cpus_per_task.min(self.all.len()) {
                // With more to deal than there is, tasks share.
                let cpu = stock.take().or_else(|| {
                    stock = full.clone();
                    stock.take()
                });
                cpu.into_iter().for_each(|cpu| cpus.insert(cpu));
            }
            stock.end_task(level == CpuLevel::Core);
            let touched = parts.iter().filter(|part| cpus.iter().any(|cpu| part.contains(cpu)));
            touched.flat_map(IndexSet::ranges).chain(cpus.ranges()).collect()
        };
        (0..demand.tasks).map(task).collect()
    }
}

/// CPUs that have yet to be dealt: those of a core, of a socket, or of a node.
trait Stock {
    fn take(&mut self) -> Option<u32>;
    /// With `whole_cores`, the rest of the task's cores goes to no other task.
    fn end_task(&mut self, whole_cores: bool);
}

impl Stock for VecDeque<u32> {
    fn take(&mut self) -> Option<u32> {
        self.pop_front()
    }

    fn end_task(&mut self, whole_cores: bool) {
        if whole_cores {
            self.clear();
        }
    }
}

/// Stocks that take turns.
#[derive(Clone)]
struct Wheel<T> {
    stocks: Vec<T>,
    dealing: Dealing,
    turn: usize,
    /// Those that the current task has drawn on.
    drawn: Vec<usize>,
}

impl<T> Wheel<T> {
    fn new(stocks: Vec<T>, dealing: Dealing) -> Self {
        Self { stocks, dealing, turn: 0, drawn: Vec::new() }
    }
}

impl<T: Stock> Stock for Wheel<T> {
    fn take(&mut self) -> Option<u32> {
        let count = self.stocks.len();
        let mut order = (self.turn..self.turn + count).map(|at| at % count);
        let (at, cpu) = order.find_map(|at| Some((at, self.stocks[at].take()?)))?;
        self.turn = at + usize::from(self.dealing == Dealing::AfterEachCpu);
        if !self.drawn.contains(&at) {
            self.drawn.push(at);
        }
        Some(cpu)
    }

    fn end_task(&mut self, whole_cores: bool) {
        self.drawn.drain(..).for_each(|at| self.stocks[at].end_task(whole_cores));
        self.turn += usize::from(self.dealing == Dealing::AfterEachTask);
    }
}

#[cfg(test)]
mod tests {
    use drover_model::Dealing::{AfterEachCpu, AfterEachTask, WhenEmpty};
    use drover_slurm::values::{self, mask};

    use super::*;

    /// Two sockets of four cores of two threads, numbered in that order.
    fn node(held: &str) -> StepCpus {
        let host = HostCpus::arrange((0..16).map(|id| (id / 8, id / 2, id)));
        StepCpus::new(&host, host.topology, &values::indexes(held).unwrap())
    }

    fn masks(cpus: &StepCpus, binding: &CpuBinding, demand: Demand) -> String {
        let each =
            |masks: Masks| Vec::from_iter((0..demand.tasks as usize).map(|task| mask(&masks.of(task))));
        cpus.bind(binding, demand, 15).map_or_else(|why| why, |masks| each(masks).join(","))
    }

    fn demand(tasks: u32, cpus_per_task: u32) -> Demand {
        Demand { tasks, cpus_per_task, threads_per_core: None }
    }

    fn rule(text: &str) -> CpuBinding {
        values::cpu_binding(text).unwrap().0
    }

    /// Every expected value is what Slurm 24.11 with task/affinity gave for that step.
    #[test]
    fn tasks_get_the_masks_that_slurm_gives_them() {
        let outside = "CPU binding outside of job step allocation, allocated CPUs are: 0x0003.";
        for (held, tasks, each, text, across_sockets, expected) in [
            ("0-15", 2, 1, "", None, "ff,ff00"),
            ("0-15", 3, 1, "", None, "ffff,ffff,ffff"),
            ("0-15", 8, 1, "", None, "3,300,c,c00,30,3000,c0,c000"),
            ("0-15", 4, 4, "", None, "f,f00,f0,f000"),
            ("0-3,8-11", 2, 1, "", None, "f0f,f0f"),
            ("0-1,8-9", 4, 1, "", None, "1,100,2,200"),
            ("0-3", 1, 3, "", None, "f"),
            ("0-5", 2, 3, "", None, "7,38"),
            ("0-1", 2, 1, "none", None, "3,3"),
            ("0-5,8-11", 3, 3, "threads", None, "7,700,38"),
            ("0-5,8-11", 3, 3, "threads", Some(WhenEmpty), "7,38,700"),
            ("0-5,8-11", 3, 3, "threads", Some(AfterEachCpu), "103,604,818"),
            ("0-5,8-11", 3, 3, "sockets", None, "3f,f00,3f"),
            ("0-5,8-11", 2, 3, "cores", None, "f,f00"),
            ("0-5,8-13", 3, 4, "cores", Some(AfterEachCpu), "303,c0c,3030"),
            ("0-15", 10, 1, "cores", None, "3,300,c,c00,30,3000,c0,c000,3,300"),
            ("0-15", 10, 1, "cores", Some(WhenEmpty), "3,c,30,c0,300,c00,3000,c000,3,c"),
            ("0-15", 3, 1, "map_cpu:3,9", None, "8,200,8"),
            ("0-1", 2, 1, "map_cpu:0,5", None, outside),
            ("0-1", 2, 1, "mask_cpu:0x31", None, outside),
            ("0-1", 2, 1, "rank_ldom", None, "Entire node must be allocated for rank_ldom"),
        ] {
            let binding = CpuBinding { across_sockets, ..rule(text) };
            assert_eq!(masks(&node(held), &binding, demand(tasks, each)), expected, "{held} {tasks} {text}");
        }
        let one_thread = Demand { threads_per_core: Some(1), ..demand(3, 2) };
        assert_eq!(masks(&node("0-7,8-11"), &rule("threads"), one_thread), "5,500,50");
        assert_eq!(masks(&node("0-7,8-11"), &rule("cores"), one_thread), "f,f00,f0");
    }

    #[test]
    fn cpus_are_dealt_across_cores_when_that_is_asked_for() {
        for (across_cores, each, expected) in [(AfterEachTask, 1, "1,4,2"), (AfterEachCpu, 2, "5,a,5")] {
            let binding = CpuBinding { across_cores: Some(across_cores), ..rule("threads") };
            assert_eq!(masks(&node("0-3"), &binding, demand(3, each)), expected);
        }
    }

    #[test]
    fn domains_are_numa_nodes_or_else_sockets() {
        assert_eq!(masks(&node("0-15"), &rule("rank_ldom"), demand(3, 1)), "ff,ff00,ff");
        // The kernel numbers second threads from 4, and the last NUMA node has only memory.
        let mut host = HostCpus::arrange((0..8).map(|id| (0, id % 4, id)));
        host.domains = (0..)
            .zip(["0-1,4-5", "2-3,6-7", ""].map(|cpus| values::indexes(cpus).unwrap_or_default()))
            .collect();
        let cpus = StepCpus::new(&host, host.topology, &(0..8).collect());
        for (text, expected) in [("cores", "11,22"), ("map_ldom:1,2", "cc,33"), ("mask_ldom:3,2", "ff,cc")] {
            assert_eq!(masks(&cpus, &rule(text), demand(2, 1)), expected, "{text}");
        }
        assert_eq!(masks(&cpus, &rule("ldoms"), demand(2, 4)), "33,cc");
    }
}
