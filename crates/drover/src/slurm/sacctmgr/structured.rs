//! `show` with `--json` or `--yaml`.

use drover_api::shape::Record;
use drover_api::slurmdb::accounts::{self, Wanted};
use drover_api::{Call, Fault};
use drover_slurm::Failure;
use drover_slurm::sacctmgr::{Entity, Listing};

use super::Session;

impl Session {
    pub(super) fn show_structured(&mut self, listing: Listing, words: &[String]) -> Result<(), Failure> {
        let (entity, wanted) = (listing.entity, Wanted::from(listing));
        match entity {
            Entity::Account => self.print_structured(words, |call| accounts::accounts(call, wanted)),
            Entity::Association => self.print_structured(words, |call| accounts::associations(call, wanted)),
            Entity::Cluster => self.print_structured(words, |call| accounts::clusters(call, wanted)),
            Entity::Qos => self.print_structured(words, |call| accounts::qos(call, wanted)),
            Entity::Tres => self.print_structured(words, |call| accounts::tres(call, wanted)),
            Entity::User => self.print_structured(words, |call| accounts::users(call, wanted)),
            Entity::Wckey => self.print_structured(words, |call| accounts::wckeys(call, wanted)),
            Entity::Problem => unreachable!("problems are shown as text"),
        }
    }

    /// For a session with one of the two options.
    pub(super) fn print_structured<R: Record + Default>(
        &mut self,
        words: &[String],
        answer: impl FnOnce(&mut Call) -> Result<R, Fault>,
    ) -> Result<(), Failure> {
        let asked = self.mode.structured.as_ref().expect("--json or --yaml was given");
        // Slurm lists only the words after `show ENTITY`.
        let words = words.iter().skip(2).cloned().collect();
        crate::slurm::structured::print(("sacctmgr", asked), words, &mut self.client, answer)
    }
}
