//! The components of a heterogeneous job or step.

use drover_model::{IndexSet, JobId, Refusal};

use super::given::Source;
use super::{Caller, Command, Options, Row, rows};
use crate::{Failure, values};

/// The options that hold for later components too, until they are given again.
const CARRIED: &str = "account acctg-freq begin chdir cluster cluster-constraint clusters comment deadline \
    delay-boot dependency distribution epilog error exclude export export-file get-user-env gid hold \
    ignore-pbs immediate input job-name jobid kill-on-bad-exit label mcs-label mem mpi msg-timeout nice \
    no-kill no-requeue no-shell open-mode output parsable priority profile prolog propagate pty qos quiet \
    quit-on-interrupt reboot requeue reservation signal slurmd-debug task-epilog task-prolog test-only time \
    time-min uid unbuffered verbose wait wait-all-nodes wckey";

impl Options {
    /// What the next component takes over. Variables are read again for each.
    pub(super) fn carried(&self) -> impl Iterator<Item = (&'static Row, Option<&str>)> {
        rows(self.command).filter_map(|row| {
            let (source, value) = self.given.get(row.flag.long)?;
            let carries = *source == Source::Written && CARRIED.split(' ').any(|name| name == row.flag.long);
            carries.then_some((row, value.as_deref()))
        })
    }

    /// The components of the job around it that part `at` of `count` starts steps in, if that job has any.
    pub(super) fn groups(
        &self,
        at: usize,
        count: usize,
        caller: &Caller,
    ) -> Result<Option<IndexSet>, Failure> {
        // Only the controller knows the size of a job that is named by its id.
        let size = match (self.command, self.job) {
            (Command::Srun, Some(_)) if self.has_written("jobid") => return Ok(self.het_groups.clone()),
            (Command::Srun, Some(_)) => caller.variable("SLURM_HET_SIZE").and_then(values::number::<u32>),
            _ => None,
        };
        let highest = size.unwrap_or(if self.job.is_some() { 1 } else { count as u32 }).saturating_sub(1);
        let groups = self.het_groups.clone().or(size.map(|_| [at as u32].into_iter().collect()));
        match groups.as_ref().and_then(IndexSet::last) {
            Some(last) if last > highest => Err(self.command.error(format_args!(
                "Requested het-group offset exceeds highest hetjob index ({last} > {highest})"
            ))),
            _ => Ok(groups.filter(|_| size.is_some())),
        }
    }

    /// Puts this component after the earlier ones, if it can stand with them.
    pub(super) fn join(mut self, earlier: &mut Vec<Self>) -> Result<(), Failure> {
        if self.het_group.is_some() && earlier.iter().any(|other| other.het_group == self.het_group) {
            return Err(self.command.fatal("Duplicate het groups in single srun not supported"));
        }
        if !earlier.is_empty() && self.job.is_none() && !self.request.resources.licenses.is_empty() {
            let cause = self
                .command
                .error(format_args!("{}: license request allowed only on leader job", earlier.len()));
            let failure =
                self.refusal(&Refusal::BadLicense(String::new()), "ask for them in the first component");
            return Err(Failure { stderr: cause.stderr + &failure.stderr, ..failure });
        }
        if let (Some(leader), Some(group)) = (self.job, self.het_group)
            && self.has_written("jobid")
        {
            self.job = Some(JobId(leader.0.saturating_add(group)));
        }
        earlier.push(self);
        Ok(())
    }

    /// One job of components whose options were read apart, so that none takes over another's.
    pub fn with_components(first: Self, others: impl Iterator<Item = Self>) -> Self {
        Self::lead(std::iter::once(first).chain(others).collect(), String::new())
    }

    /// The first component, holding the others, and whatever they ask of the command as a whole.
    pub(super) fn lead(mut components: Vec<Self>, mut warnings: String) -> Self {
        components.sort_by_key(|part| part.het_group);
        warnings.extend(components.iter_mut().map(|part| std::mem::take(&mut part.warnings)));
        let mut parts = components.into_iter();
        let mut leader = Self { warnings, ..parts.next().unwrap_or_default() };
        for part in parts {
            leader.test_only |= part.test_only;
            leader.parsable |= part.parsable;
            leader.wait |= part.wait;
            leader.quiet |= part.quiet;
            leader.hold |= part.hold;
            leader.request.unattended |= part.request.unattended;
            leader.immediate = part.immediate.or(leader.immediate);
            leader.components.push(part);
        }
        leader
    }
}
