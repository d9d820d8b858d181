//! The commands that make, change and remove reservations, partitions and nodes.

use drover_model::{Refusal, Reservation, ReservationOrder, SiteFault};
use drover_slurm::Failure;
use drover_slurm::scontrol::{SiteCommand, show};
use drover_wire::{ClientError, Reply, Request};

use super::{Session, failed, print, warn};

/// How often a change is worked out afresh when another gets in first.
const TRIES: usize = 50;

impl Session {
    pub(super) fn reserve(&mut self, order: ReservationOrder, prefix: &str) -> Result<(), Failure> {
        let reply =
            self.client.call(&Request::Reserve(order.clone())).map_err(|error| failed(prefix, &error))?;
        match (order, reply) {
            (ReservationOrder::Create(..), Reply::Reserved(name)) => {
                print(format!("Reservation created: {name}\n"))
            }
            (ReservationOrder::Delete(_), Reply::Reserved(_)) => Ok(()),
            (_, Reply::Reserved(_)) => print("Reservation updated.\n"),
            _ => Err(failed(prefix, &ClientError::unexpected())),
        }
    }

    pub(super) fn change_site(&mut self, command: &SiteCommand) -> Result<(), Failure> {
        const OUTDATED: Refusal = Refusal::Site(SiteFault::Outdated);
        let failed = |error| failed(&command.error_prefix, &error);
        for _ in 0..TRIES {
            let change = command.change(&self.client.cluster().map_err(failed)?.config)?;
            match self.client.call(&Request::ChangeSite(change.value)) {
                Err(ClientError::Refused(Refusal::Site(SiteFault::Outdated))) => continue,
                outcome => outcome.map_err(failed)?,
            };
            change.notes.iter().for_each(|note| warn(&Failure::hint_line(note)));
            return Ok(());
        }
        Err(failed(ClientError::Refused(OUTDATED)))
    }

    pub(super) fn reservations(&mut self) -> Result<Vec<Reservation>, Failure> {
        self.client.reservations().map_err(|error| failed("slurm_load_reservations error: ", &error))
    }

    pub(super) fn show_reservations(&mut self, name: Option<&str>) -> Result<(), Failure> {
        let all = self.reservations()?;
        self.count_records(all.len())?;
        let wanted = all.iter().filter(|it| name.is_none_or(|name| it.name.as_str() == name));
        let records = wanted.map(|it| show::reservation(it, self.style, &self.clock));
        self.print_found(records.collect(), "Reservation", name, "reservations")
    }
}
