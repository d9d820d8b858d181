//! The file that tells `ResumeProgram` which jobs need its nodes.

use std::collections::BTreeSet;

use drover_model::{Job, NodeName, hostlist};
use serde_json::json;

use crate::display;

pub const VARIABLE: &str = "SLURM_RESUME_FILE";

/// `jobs` are those that hold any of `nodes`.
pub fn contents<'a>(nodes: &[NodeName], jobs: impl Iterator<Item = &'a Job>) -> String {
    let resumed: BTreeSet<_> = nodes.iter().collect();
    let entry = |job: &Job| {
        let run = job.run()?;
        let allocated = run.node_names();
        let waking: Vec<_> = allocated.iter().filter(|name| resumed.contains(**name)).collect();
        Some(json!({
            "extra": job.request.resources.extra,
            "features": job.request.resources.constraint.as_ref().map(|constraint| &constraint.text),
            "job_id": job.id.0,
            "nodes_alloc": hostlist::compress(&allocated),
            "nodes_resume": hostlist::compress(&waking),
            "oversubscribe": display::sharing(job),
            "partition": run.partition.as_str(),
            "reservation": job.reservation().map(|it| it.name.as_str()),
        }))
    };
    let jobs: Vec<_> = jobs.filter_map(entry).collect();
    json!({ "all_nodes_resume": hostlist::compress(nodes), "jobs": jobs }).to_string()
}
