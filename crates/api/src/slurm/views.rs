//! The operations that only read, and the records that the commands print with `--json` and `--yaml`.

mod allocation;
mod job_record;
pub(crate) mod job_standing;
pub mod job_states;
pub mod jobs;
pub mod licenses;
pub mod node_groups;
pub mod nodes;
pub mod partitions;
pub mod ping;
mod query;
pub mod reservations;
pub mod residents;
pub mod shares;
pub mod statistics;
pub mod steps;
mod wording;

use crate::Routes;

#[rustfmt::skip]
pub(crate) fn routes(routes: &mut Routes) {
    routes.add("GET /slurm/ping/", "get_ping", "Ask whether the controller answers", |call, (), ()| ping::ping(call, ""));
    routes.add("GET /slurm/diag/", "get_diag", "Get the controller's statistics", |call, (), ()| statistics::read(call));
    routes.add("GET /slurm/licenses/", "get_licenses", "List the licences", |call, (), ()| licenses::list(call, None));
    routes.add("GET /slurm/shares", "get_shares", "List fair shares and usage", shares::get);
    routes.add("GET /slurm/jobs/", "get_jobs", "List the jobs", jobs::get_all);
    routes.add("GET /slurm/jobs/state/", "get_jobs_state", "List the states of jobs", job_states::get);
    routes.add("GET /slurm/job/{job_id}", "get_job", "Get a job", jobs::get_one);
    routes.add("GET /slurm/nodes/", "get_nodes", "List the nodes", nodes::get_all);
    routes.add("GET /slurm/node/{node_name}", "get_node", "Get a node", nodes::get_one);
    routes.add("GET /slurm/partitions/", "get_partitions", "List the partitions", partitions::get_all);
    routes.add("GET /slurm/partition/{partition_name}", "get_partition", "Get a partition", partitions::get_one);
    routes.add("GET /slurm/reservations/", "get_reservations", "List the reservations", reservations::get_all);
    routes.add("GET /slurm/reservation/{reservation_name}", "get_reservation", "Get a reservation", reservations::get_one);
}
