//! An administrator's lines of `scontrol`, from their words to the engine.

use drover_model::*;
use drover_slurm::display::{self, Clock};
use drover_slurm::scontrol::{self, Surroundings};

use super::{ROOT, Rig, owner};
use crate::{Caller, Command};

impl Rig {
    pub fn clock(&self) -> Clock {
        Clock::new(self.now, TimeZone::UTC, None)
    }

    /// The error is all that the command would print.
    pub fn try_scontrol(&mut self, caller: Caller, line: &str) -> Result<(), String> {
        let uid = |name: &str| name.strip_prefix("user")?.parse().ok().map(Uid);
        let surroundings = Surroundings { clock: &self.clock(), uid: &uid, is_group: &|_| true };
        let parsed =
            scontrol::Command::parse(&scontrol::words(line), &surroundings).map_err(|it| it.stderr)?;
        let commands = match parsed {
            Some(scontrol::Command::Reserve(order, _)) => vec![Command::Reserve(owner(caller), order)],
            Some(scontrol::Command::Site(site)) => {
                let change = site.change(self.engine.snapshot().config()).map_err(|it| it.stderr)?;
                vec![Command::ChangeSite(change.value)]
            }
            Some(scontrol::Command::UpdateNodes(update)) => {
                let nodes =
                    |action| update.nodes(action, || Ok::<_, ()>(self.engine.snapshot().nodes())).unwrap();
                update
                    .actions
                    .iter()
                    .map(|it| Command::ActOnNodes { nodes: nodes(it), action: it.clone() })
                    .collect()
            }
            other => panic!("{other:?}"),
        };
        let done = commands.into_iter().try_for_each(|command| self.command(caller, command).map(drop));
        done.map_err(|refusal| scontrol::refused("", &refusal).stderr)
    }

    #[track_caller]
    pub fn scontrol(&mut self, line: &str) {
        assert_eq!(self.try_scontrol(ROOT, line), Ok(()), "{line}");
    }

    /// The line must fail with these words, and leave the store as it was.
    #[track_caller]
    pub fn refuses(&mut self, line: &str, words: &str) {
        let before = self.store.load(self.now);
        let said = self.try_scontrol(ROOT, line).expect_err(line);
        assert!(said.contains(words), "{line}: {said}");
        assert!(before == self.store.load(self.now), "{line} changed something");
    }

    /// As `squeue` has it.
    pub fn reason_shown(&self, job: &str) -> String {
        display::reason(&self.view(job), &self.clock()).into_owned()
    }
}
