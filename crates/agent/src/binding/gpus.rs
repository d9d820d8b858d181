//! Works out which of its step's GPUs a task sees.

use drover_model::{GpuRule, GresGrant, IndexSet};

use crate::gpu::granted;

pub struct StepGpus<'a> {
    pub grants: &'a [GresGrant],
    /// Lists count the step's GPUs from 0, rather than the node's.
    pub is_confined: bool,
    /// Whether a GPU is attached to a socket that a task runs on.
    pub is_near: &'a dyn Fn(usize, u32) -> bool,
}

impl StepGpus<'_> {
    /// Empty if the rule leaves the task none.
    pub fn of(&self, rule: &GpuRule, task: usize) -> IndexSet {
        let all = granted(self.grants);
        let with_room = |room: u32| Vec::from_iter(all.iter().map(|gpu| (gpu, u64::from(room))));
        match rule {
            GpuRule::Closest => {
                let near: IndexSet = all.iter().filter(|&gpu| (self.is_near)(task, gpu)).collect();
                if near.is_empty() { all } else { near }
            }
            GpuRule::Listed(list) => {
                let listed = list.of(task);
                let is_listed =
                    |&(gpu, place): &(u32, u32)| listed.contains(if self.is_confined { place } else { gpu });
                all.iter().zip(0..).filter(is_listed).map(|(gpu, _)| gpu).collect()
            }
            GpuRule::GpusPerTask(count) => self.deal(with_room(1), *count, task),
            GpuRule::ShardsPerTask(count) => {
                let shards =
                    self.grants.iter().filter_map(|grant| Some((grant.devices.first()?, grant.gres.count)));
                self.deal(shards.collect(), *count, task)
            }
            GpuRule::TasksPerGpu(count) => match self.deal(with_room(*count), 1, task) {
                own if own.is_empty() => all.iter().skip(task % all.len().max(1) as usize).take(1).collect(),
                own => own,
            },
        }
    }

    /// Each task in turn takes `count` places of the GPUs that have room, the near ones first.
    fn deal(&self, mut room: Vec<(u32, u64)>, count: u32, task: usize) -> IndexSet {
        let mut taken = IndexSet::default();
        for turn in 0..=task {
            let mut wanted = u64::from(count);
            room.retain(|&(_, left)| left > 0);
            room.sort_by_cached_key(|&(gpu, left)| (!(self.is_near)(turn, gpu), left < wanted, gpu));
            taken = IndexSet::default();
            for (gpu, left) in &mut room {
                let amount = wanted.min(*left);
                (wanted, *left) = (wanted - amount, *left - amount);
                if amount > 0 {
                    taken.insert(*gpu);
                }
            }
        }
        taken
    }
}

#[cfg(test)]
mod tests {
    use drover_model::Gres;
    use drover_slurm::values;

    use super::*;

    fn grant(name: &str, count: u64, devices: &str) -> GresGrant {
        GresGrant {
            gres: Gres { name: name.into(), kind: None, count },
            devices: values::indexes(devices).unwrap(),
        }
    }

    fn check(gpus: &StepGpus, text: &str, expected: &str) {
        let rule = values::gres_binding(&format!("gres/{text}")).unwrap().1.rule.unwrap();
        let each = (0..expected.split(' ').count()).map(|task| gpus.of(&rule, task).to_string());
        assert_eq!(Vec::from_iter(each).join(" "), expected, "{text}");
    }

    /// Every expected value is what Slurm 24.11 gave. A task that is left none then gets the first.
    #[test]
    fn tasks_get_the_gpus_that_slurm_gives_them() {
        for (held, text, expected) in [
            ("0-3", "gpu:closest", "0-3 0-3"),
            ("0-3", "gpu:map_gpu:3,1", "3 1 3"),
            ("0-3", "gpu:map:1*2,0", "1 1 0"),
            ("0-1", "gpu:mask_gpu:6", "1 1"),
            ("0-1", "gpu:map_gpu:3", ""),
            ("0-3", "gpu:per_task:2", "0-1 2-3"),
            ("0-3", "gpu:per_task:3", "0-2 3 "),
            ("0-3", "gpu:single:2", "0 0 1"),
            ("0-1", "gpu:single:2", "0 0 1 1 0 1"),
        ] {
            check(
                &StepGpus { grants: &[grant("gpu", 0, held)], is_confined: false, is_near: &|_, _| true },
                text,
                expected,
            );
        }
    }

    #[test]
    fn near_gpus_go_first_and_confined_ones_are_counted_from_zero() {
        // Tasks alternate between two sockets, the second of which has GPUs 6 and 7.
        let is_near = &|task, gpu| (task % 2 == 1) == (gpu >= 6);
        let gpus = StepGpus { grants: &[grant("gpu", 4, "2-3,6-7")], is_confined: true, is_near };
        check(&gpus, "gpu:closest", "2-3 6-7");
        check(&gpus, "gpu:per_task:1", "2 6 3 7");
        check(&gpus, "gpu:single:2", "2 6 2 6 3");
        check(&gpus, "gpu:map:3,0", "7 2");
        let grants = &[grant("shard", 3, "0"), grant("shard", 3, "1")];
        check(&StepGpus { grants, is_near: &|_, _| true, ..gpus }, "shard:per_task:2", "0 1 0-1");
    }
}
