//! Makes what a step needs on this node, and forks its tasks.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};

use drover_model::{Exit, StepResult};
use drover_wire::Launch;
use nix::sys::prctl;

use super::{KILL_INTERVAL, LONGEST_GRACE, RunningStep};
use crate::confine::Lease;
use crate::protocol::Site;
use crate::record::Record;
use crate::spool::Spool;
use crate::supervisor::duty::Runner;
use crate::supervisor::hooks::Hooks;
use crate::supervisor::mpi::MpiService;
use crate::supervisor::notes::Notes;
use crate::supervisor::relay::Relay;
use crate::supervisor::task::{Plan, Task};
use crate::supervisor::warden::Warden;
use crate::supervisor::{account, describe};

/// What the supervisor lends to a step as it starts.
pub struct Host<'a> {
    pub null: &'a File,
    pub groups: Option<&'a [u32]>,
    pub private: Vec<RawFd>,
    /// The node's cgroup, if it has one.
    pub lease: Option<&'a Lease>,
}

impl RunningStep {
    pub fn start(launch: &Launch, site: Site, record: Record, host: Host) -> Self {
        let mut step = Self {
            id: launch.step.id,
            owner: launch.job.owner.clone(),
            is_first_node: launch.step.shares.first().is_some_and(|share| share.node == site.node),
            warden: Warden::new(launch, &site),
            has_stand_ins: Hooks::of(launch, &site).has_epilog(),
            site,
            record,
            notes: None,
            relay: None,
            mpi: None,
            error_file: None,
            tasks: BTreeMap::new(),
            ranks: Vec::new(),
            has_children: false,
            exit: Exit::SUCCESS,
            is_closed: false,
            failure: None,
            kill_at: None,
            killed_at: None,
            unkillable_timeout: launch.unkillable_timeout.clamp(KILL_INTERVAL, LONGEST_GRACE),
            give_up_at: None,
        };
        step.failure = step.start_tasks(launch, host).err();
        step.warden.track(&step.tasks, &step.ranks);
        step.has_children = !step.tasks.is_empty();
        step
    }

    fn start_tasks(
        &mut self,
        launch: &Launch,
        Host { null, groups, mut private, lease }: Host,
    ) -> Result<(), StepResult> {
        let lost = |doing: &'static str| {
            move |error: io::Error| StepResult::Lost(format!("cannot {doing}: {}", describe(&error)))
        };
        // What a prolog or epilog leaves running is the site's business, and is not adopted.
        prctl::set_child_subreaper(launch.step.duty.is_none())
            .map_err(|error| lost("adopt the step's processes")(error.into()))?;
        if let Some(duty) = launch.step.duty {
            let notes = self.notes.insert(Notes::new().map_err(lost("make a socket"))?);
            let runner = Runner { duty, launch, site: &self.site };
            let pid = runner.start(&self.record, notes, null, &private).map_err(lost("start the scripts"))?;
            self.tasks.insert(pid, 0);
            self.ranks.push(0);
            return Ok(());
        }
        let own = launch.step.shares.iter().zip(0..).find(|(share, _)| share.node == self.site.node);
        let (Some(run), Some((share, node_index))) = (launch.job.run(), own) else {
            return Err(StepResult::Lost("the step has no share of this node".to_owned()));
        };
        let mut ranks: Vec<_> = share.ranks.iter().collect();
        // With more tasks than CPUs, it may be the job that asks too much of a sound node.
        let is_modest = ranks.len() <= share.cpus.len().max(1) as usize;
        let unable = |doing: &'static str| {
            let result = if is_modest { StepResult::NotStarted } else { StepResult::Lost };
            move |error| result(format!("cannot {doing}: {}", describe(&error)))
        };
        account::check_power_over(&self.owner).map_err(StepResult::NotStarted)?;
        match (&launch.script, &launch.invocation.tasks) {
            (Some(script), _) => {
                ranks = vec![0];
                self.write_script(script).map_err(unable("write the script to the spool"))?;
            }
            (None, Some(setup)) => {
                let relay = Relay::dial(&launch.step, node_index, setup).map_err(|error| {
                    StepResult::LaunchFailed(format!(
                        "cannot reach srun at {}: {}",
                        setup.io_address,
                        describe(&error)
                    ))
                })?;
                private.extend(self.relay.insert(relay).private_descriptors());
            }
            (None, None) => return Err(StepResult::LaunchFailed("there is nothing to run".to_owned())),
        }
        self.warden.enclose(lease, self.id, ranks.len()).map_err(unable("confine the step"))?;
        self.mpi = MpiService::start(launch, &self.site).map_err(lost("start the MPI service"))?;
        let notes = self.notes.insert(Notes::new().map_err(unable("make a socket"))?);
        private.push(notes.as_fd().as_raw_fd());
        let gate = (ranks.len() > 1).then(io::pipe).transpose().map_err(unable("make a pipe"))?;
        let hold = self.relay.as_mut().and_then(Relay::take_hold);
        let (site, record, private) = (&self.site, &self.record, &private[..]);
        let warden = &self.warden;
        let plan =
            Plan { launch, site, run, node_index, share, record, notes, warden, groups, private, gate, hold };
        for (index, rank) in ranks.into_iter().enumerate() {
            let pipes = self.relay.as_mut().map(|relay| relay.add_task(rank, &self.owner)).transpose();
            let pipes = pipes.map_err(unable("make a pipe"))?;
            let streams = pipes.as_ref().map_or([null.as_fd(); 3], |pipes| pipes.each_ref().map(AsFd::as_fd));
            let mpi = self
                .mpi
                .as_mut()
                .map(|mpi| mpi.add_task(rank))
                .transpose()
                .map_err(unable("make a socket"))?;
            let pid =
                Task { plan: &plan, index, rank, mpi }.start(streams).map_err(unable("start a task"))?;
            self.tasks.insert(pid, index);
            self.ranks.push(rank);
        }
        Ok(())
    }

    fn write_script(&self, script: &[u8]) -> io::Result<()> {
        let path = Spool::new(&self.site.spool).script(self.id.run);
        let mut file = File::options().write(true).create(true).truncate(true).mode(0o700).open(path)?;
        file.write_all(script)?;
        file.set_permissions(PermissionsExt::from_mode(0o700))?;
        account::hand_over(file, &self.owner)
    }
}
