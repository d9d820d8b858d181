//! A job starts in a reservation only as that allows, and no other job is given what it will hold.

use drover_model::{ItemKey, Job, Power, Reservation, Run, Timestamp};

use super::placed::Placed;
use super::{Checker, Fact, Verdict, ensure};
use crate::store::Store;

#[derive(Default)]
pub struct Reservations(Placed);

fn check_member(job: &Job, run: &Run, reservation: &Reservation, store: &Store) -> Verdict {
    let Reservation { name, period, access, nodes, .. } = reservation;
    ensure!(access.users.names.contains(&job.owner.user), "job {} is not admitted to {name}", job.id);
    ensure!(
        (period.since..period.until).contains(&run.started),
        "job {} starts outside the time of {name}",
        job.id
    );
    for share in &run.shares {
        let held = nodes.iter().find(|held| held.node == share.node);
        // A pool's node may boot with more cores than it had when it was reserved.
        let is_fixed = store.nodes.get(&share.node).is_some_and(|node| node.power == Power::Static);
        let is_inside = held.is_some_and(|held| {
            !reservation.extent.is_partial()
                || !is_fixed
                || share.cpus.iter().all(|cpu| held.cpus().contains(cpu))
        });
        ensure!(is_inside, "job {} has more of {} than {name} has", job.id, share.node);
    }
    Ok(())
}

fn check_stranger(job: &Job, run: &Run, reservation: &Reservation) -> Verdict {
    let ends = run.time_limit.duration().map_or(Timestamp::MAX, |limit| run.started + limit);
    let ends = ends.min(job.reservation().and_then(|own| own.until).unwrap_or(Timestamp::MAX));
    if ends <= reservation.period.since || reservation.period.until <= run.started {
        return Ok(());
    }
    for (share, held) in
        run.shares.iter().flat_map(|share| reservation.nodes.iter().map(move |it| (share, it)))
    {
        let is_apart = held.node != share.node
            || (reservation.extent.is_partial() && !share.cpus.iter().any(|cpu| held.cpus().contains(cpu)));
        ensure!(is_apart, "job {} runs into {} on {}", job.id, reservation.name, share.node);
    }
    Ok(())
}

impl Checker for Reservations {
    fn name(&self) -> &'static str {
        "reservations"
    }

    fn observe(&mut self, fact: &Fact<'_>, store: &Store) -> Verdict {
        let Fact::Committed(changes) = fact else { return Ok(()) };
        // One that changed in this commit may have done so after the job started.
        let is_settled =
            |it: &&Reservation| !changes.items.contains_key(&ItemKey::Reservation(it.name.clone()));
        for (job, run) in self.0.follow(changes).into_iter().filter_map(|job| Some((job, job.run()?))) {
            for reservation in store.reservations().filter(is_settled) {
                match job.reservation() {
                    Some(own) if own.name == reservation.name => check_member(job, run, reservation, store)?,
                    _ => check_stranger(job, run, reservation)?,
                }
            }
        }
        Ok(())
    }
}
