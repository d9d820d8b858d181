//! `srun`, `salloc`, `sattach` and `sbcast`.

mod allocations;
mod copies;
mod flow;
mod steps;
mod streams;
mod terminals;

use crate::harness::Cluster;

impl Cluster {
    /// The output of parallel tasks, whose order is not defined, as one line.
    #[track_caller]
    fn sorted(&self, line: &str) -> String {
        let output = self.ok(line);
        let mut lines: Vec<_> = output.lines().collect();
        lines.sort_unstable();
        lines.join("|")
    }

    /// Writes a shell script that can be run.
    fn script(&self, name: &str, body: &str) {
        // Written here, it could still be open in another test's child when it is run.
        self.write("draft", format!("#!/bin/sh\n{body}\n"));
        self.ok(&format!("install -m 755 draft {name}"));
    }
}
