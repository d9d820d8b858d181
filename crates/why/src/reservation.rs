//! Why a reservation keeps a job waiting.

use drover_model::{Ending, Job, ReservationAhead, ReservationName, ReservationWait, Run};
use drover_slurm::display::{self, Clock};

/// The most reservations that are spelt out.
const MAX_SHOWN: usize = 3;

/// The reason, and what would change it.
pub fn explain(job: &Job, wait: &ReservationWait, clock: &Clock) -> (String, String) {
    let update = |change: &str| format!("`scontrol update JobId={} {change}`", job.id);
    let outside = format!("{} lets it run outside the reservation.", update("ReservationName="));
    let all = match wait {
        ReservationWait::NotBegun(name, start) => {
            return (format!("its reservation {name} begins at {}", clock.timestamp(*start)), outside);
        }
        ReservationWait::Required(partition) => {
            let remedy = format!("{} names one.", update("ReservationName=NAME"));
            return (format!("partition {partition} now takes only jobs that have a reservation"), remedy);
        }
        ReservationWait::TooSmall(name) => {
            return (
                format!("it needs more cores or generic resources than its reservation {name} has"),
                outside,
            );
        }
        ReservationWait::KeepsLicenses(kept, keepers) => {
            let (count, name, keepers) = (kept.count, &kept.name, display::comma_list(keepers));
            let reason =
                format!("too few {name} licences are free, since {count} are kept for reservation {keepers}");
            return (reason, "`scontrol show reservation` says until when.".into());
        }
        ReservationWait::KeptOut(all) => all,
    };
    let describe =
        |ReservationAhead { name, period, is_maintenance, is_partial, nodes, .. }: &ReservationAhead| {
            let purpose = if *is_maintenance { " for maintenance" } else { "" };
            let (since, until) = (clock.timestamp(period.since), clock.timestamp(period.until));
            let part = if *is_partial { "part of " } else { "" };
            format!(
                "reservation {name} has {part}{}{purpose} from {since} to {until}",
                display::node_list(nodes)
            )
        };
    let listed = Vec::from_iter(all.iter().take(MAX_SHOWN).map(describe)).join("; ");
    let minutes = all.first().map_or(0, |first| first.period.since.since(clock.now).as_secs() / 60);
    let reason = format!("{listed}, and its time limit is {}", display::time_limit(job.time_limit()));
    match minutes {
        0 => (
            reason,
            format!("If it may use the reservation, {} moves it in.", update("ReservationName=NAME")),
        ),
        _ => (
            reason,
            format!("With {minutes} minutes or less it would end in time: {}.", update("TimeLimit=MINUTES")),
        ),
    }
}

/// What a reservation has to do with a running job.
pub fn cutoff(run: &Run, clock: &Clock) -> Option<String> {
    if let Some(at) = run.yields_at {
        return Some(format!(
            "It has borrowed a reservation's nodes, and gives them back at {}.",
            clock.timestamp(at)
        ));
    }
    let seal = run.reservation.as_ref()?;
    Some(match seal.until.filter(|&until| Some(until) == run.ends_by()) {
        Some(until) => {
            format!("It is in reservation {}, which ends it at {}.", seal.name, clock.timestamp(until))
        }
        None => format!("It is in reservation {}.", seal.name),
    })
}

/// The reservation that a job ended with.
pub fn that_ended<'a>(job: &'a Job, ending: &Ending) -> Option<&'a ReservationName> {
    job.reservation().filter(|seal| seal.until.is_some_and(|until| until <= ending.at)).map(|seal| &seal.name)
}
