//! Jobs and instances as accounting has them, and how accounting itself is doing.

mod conditions;
mod ending;
pub mod health;
pub mod instances;
mod job;
mod jobs;
mod step;

use drover_model::{NodeName, Timestamp, hostlist};
use drover_slurm::display::Clock;
use drover_slurm::values::{self, Tense};

pub use self::jobs::Jobs;
use crate::form::excerpt;
use crate::{Fault, Routes};

pub(crate) fn routes(routes: &mut Routes) {
    routes.add("GET /slurmdb/jobs/", "get_jobs", "List jobs, past and present", |call, conditions, ()| {
        jobs::list(call, conditions)
    });
    routes.add("GET /slurmdb/job/{job_id}", "get_job", "Show each run of a job", |call, named, ()| {
        let conditions::NamedJob(conditions) = named;
        jobs::list(call, conditions)
    });
    for (line, id) in
        [("GET /slurmdb/instances/", "get_instances"), ("GET /slurmdb/instance/", "get_instance")]
    {
        routes.add(line, id, "List the cloud's machines, live and ended", |call, conditions, ()| {
            let found = instances::list(call, &conditions)?;
            if found.is_empty() {
                call.warn("The search for instances found nothing");
            }
            Ok(found)
        });
    }
    routes.add("GET /slurmdb/diag/", "get_diag", "Count the requests answered", |call, (), ()| {
        health::statistics(call)
    });
    routes
        .add("GET /slurmdb/ping/", "get_ping", "Ask whether accounting answers", |call, (), ()| {
            health::ping(call)
        })
        .since(crate::Version::V42);
}

/// Seconds since 1970, or a time as commands take it. Zero is how a client leaves it out.
fn moment(text: &str) -> Result<Option<Timestamp>, Fault> {
    if text.is_empty() {
        return Ok(None);
    }
    if let Some(seconds) = values::number::<u32>(text) {
        return Ok((seconds > 0).then(|| Timestamp::from_seconds(seconds.into())));
    }
    let clock = Clock::from_environment(drover_wire::now());
    let at = values::date(text, clock.now, clock.zone(), Tense::Past).map_err(|_| {
        let description = format!("Parsing of {} for timestamp failed", excerpt(text));
        Fault::new(422, (9202, "Unable to convert Data type"), description)
    })?;
    // A job can begin and end within this second, so `now` must not fall before it.
    Ok(Some(if text.eq_ignore_ascii_case("now") { clock.now } else { Timestamp::from_seconds(at.seconds()) }))
}

/// They are expanded as one, so that the bound on a host list holds for them all.
fn node_names(lists: &[String]) -> Result<Vec<NodeName>, String> {
    let names = hostlist::expand(&lists.join(",")).map_err(|cause| cause.to_string())?;
    Ok(names.into_iter().map(Into::into).collect())
}

/// For a filter that takes too much in. `advice` says how to narrow it.
fn too_many(what: &str, advice: &str) -> Fault {
    Fault::new(
        422,
        (7006, "Query result exceeds size limit"),
        format_args!("more than {what} match; {advice}"),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_moment_is_seconds_or_a_date() {
        assert_eq!(moment("1700000000"), Ok(Some(Timestamp::from_seconds(1_700_000_000))));
        assert_eq!([moment("0"), moment("")], [Ok(None), Ok(None)]);
        assert!(moment("2024-02-29T12:00").unwrap().is_some() && moment("now-1hour").unwrap().is_some());
        for text in ["soon", "-5", "99999999999999999999"] {
            assert_eq!(moment(text).unwrap_err().number, 9202);
        }
    }

    #[test]
    fn many_host_lists_are_bounded_together() {
        assert_eq!(node_names(&["n[1,3]".into(), "g1".into()]).unwrap().len(), 3);
        assert!(node_names(&["a[1-60000]".into(), "b[1-60000]".into()]).is_err());
    }
}
