//! Which tasks have ended and how, and Slurm's words for that.

use drover_model::{Exit, IndexSet, NodeName, StepId, StepShare};
use drover_slurm::display;

pub struct Progress {
    running: IndexSet,
    succeeded: IndexSet,
    failed: IndexSet,
    pub worst: Exit,
}

impl Progress {
    pub fn new(shares: &[&StepShare]) -> Self {
        let mut running = IndexSet::default();
        shares.iter().for_each(|share| running.insert_all(&share.ranks));
        Self { running, succeeded: IndexSet::default(), failed: IndexSet::default(), worst: Exit::SUCCESS }
    }

    pub fn record(&mut self, ranks: &IndexSet, exit: Exit) {
        self.running.remove_all(ranks);
        if exit == Exit::SUCCESS { &mut self.succeeded } else { &mut self.failed }.insert_all(ranks);
        self.worst = self.worst.worse(exit);
    }

    pub fn any_running(&self) -> bool {
        !self.running.is_empty()
    }

    /// A line for each state that some task is in.
    pub fn states(&self, step: StepId) -> impl Iterator<Item = String> {
        let states =
            [(&self.running, "running"), (&self.succeeded, "exited"), (&self.failed, "exited abnormally")];
        let states = states.into_iter().filter(|(ranks, _)| !ranks.is_empty());
        states.map(move |(ranks, state)| format!("{} {}: {state}", step_name(step), tasks(ranks)))
    }
}

pub fn step_name(step: StepId) -> String {
    format!("StepId={}.{}", step.run.job, display::step_number(step.number))
}

pub fn failure(node: &NodeName, ranks: &IndexSet, exit: Exit) -> String {
    let how = match exit {
        Exit::Code(code) => format!("Exited with exit code {code}").into(),
        Exit::Signal(signal) => display::signal_description(signal),
    };
    format!("{node}: {}: {how}", tasks(ranks))
}

pub fn out_of_memory(node: &NodeName, ranks: &IndexSet) -> String {
    format!("{node}: {}: Out Of Memory", tasks(ranks))
}

fn tasks(ranks: &IndexSet) -> String {
    format!("{} {ranks}", if ranks.len() == 1 { "task" } else { "tasks" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failures_are_worded_as_in_slurm() {
        for (ranks, exit, expected) in [
            (&[1][..], Exit::Code(5), "n1: task 1: Exited with exit code 5"),
            (&[0, 2], Exit::Signal(9), "n1: tasks 0,2: Killed"),
            (&[0, 1], Exit::Signal(11), "n1: tasks 0-1: Segmentation fault"),
        ] {
            assert_eq!(failure(&"n1".into(), &ranks.iter().copied().collect(), exit), expected);
        }
    }
}
