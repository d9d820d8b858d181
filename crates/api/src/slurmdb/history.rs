//! Jobs and instances as accounting has them, and how accounting itself is doing.

mod conditions;
mod ending;
pub mod health;
pub mod instances;
mod job;
mod jobs;
mod step;

pub use self::jobs::Jobs;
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

/// For a filter that takes too much in. `advice` says how to narrow it.
fn too_many(what: &str, advice: &str) -> Fault {
    Fault::new(
        422,
        (7006, "Query result exceeds size limit"),
        format_args!("more than {what} match; {advice}"),
    )
}
