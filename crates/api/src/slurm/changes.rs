//! The operations that change jobs and nodes.
//!
//! A body's fields become the words of `sbatch`, `scontrol` or `scancel`, whose tables then check them. So
//! a field means what its option means.

mod cancel;
mod commands;
mod description;
mod given;
mod job_fields;
mod nodes;
mod request;
mod submit;
mod update;

use drover_wire::Request;

use crate::{Call, Fault, Routes, Version};

#[rustfmt::skip]
pub(crate) fn routes(routes: &mut Routes) {
    routes.add("POST /slurm/job/submit", "post_job_submit", "Submit a batch job", submit::batch);
    routes.add("POST /slurm/job/allocate", "post_job_allocate", "Ask for an allocation, which stands until it is cancelled", submit::allocate)
        .since(Version::V41);
    routes.add("POST /slurm/job/{job_id}", "post_job", "Change, hold or release a job", update::job);
    routes.add("DELETE /slurm/job/{job_id}", "delete_job", "Cancel or signal a job or a step", cancel::one);
    routes.add("DELETE /slurm/jobs/", "delete_jobs", "Cancel or signal the jobs that match", cancel::many);
    routes.add("POST /slurm/node/{node_name}", "post_node", "Change a node", nodes::update_one);
    routes.add("POST /slurm/nodes/", "post_nodes", "Change nodes", nodes::update_many);
    routes.add("DELETE /slurm/node/{node_name}", "delete_node", "Remove a dynamic node", nodes::delete);
    routes.add("GET /slurm/reconfigure/", "get_reconfigure", "Read the cluster file again", reconfigure);
}

fn reconfigure(call: &mut Call, (): (), (): ()) -> Result<(), Fault> {
    call.client.call(&Request::Reconfigure).map(drop).map_err(commands::wrong_user)
}
