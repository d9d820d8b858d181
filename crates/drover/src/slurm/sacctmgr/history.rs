//! The commands that read or purge the history.

use drover_model::{ArchiveOrder, Refusal};
use drover_slurm::display::Clock;
use drover_slurm::sacctmgr::history::{Asked, Surroundings, archive};
use drover_slurm::{Failure, messages};
use drover_wire::{ClientError, now};

use super::{Session, failure};
use crate::slurm::{print, users, warn};

impl Session {
    pub(super) fn show_history(&mut self, asked: Asked) -> Result<(), Failure> {
        let clock = Clock::from_environment(now());
        let surroundings = Surroundings { clock, uid: &users::uid, user_name: &users::user_name };
        let history = asked.parse(&surroundings)?;
        let failed = |error| match error {
            ClientError::Refused(refusal @ Refusal::Private(_)) => {
                messages::failure_then("sacctmgr: error: ", &refusal, history.complaint())
            }
            other => failure(other),
        };
        let (cluster, mut annals) = (self.cluster()?, Vec::new());
        for query in history.annal_queries() {
            annals.extend(self.client.annals(query).map_err(failed)?);
        }
        let usage =
            history.usage_query().map(|query| self.client.usage(query)).transpose().map_err(failed)?;
        print(history.render(&cluster.config.name, annals, &usage.unwrap_or_default(), &surroundings))
    }

    pub(super) fn archive(&mut self, order: ArchiveOrder) -> Result<(), Failure> {
        let may_lose = matches!(order, ArchiveOrder::Dump(_));
        if may_lose && !self.mode.is_immediate && !self.input.confirms(archive::WARNING)? {
            return print(" Changes Discarded\n");
        }
        let purged = self.client.archive(order.clone()).map_err(|error| match error {
            ClientError::Refused(refusal) => archive::failure(&order, &refusal),
            other => failure(other),
        })?;
        warn(&archive::summary(&purged));
        Ok(())
    }

    pub(super) fn roll_up(&mut self, words: &[String]) -> Result<(), Failure> {
        self.archive(archive::rollup(words, &Clock::from_environment(now()))?)
    }
}
