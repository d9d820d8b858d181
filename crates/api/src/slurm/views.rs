//! The operations that only read.

pub mod licenses;

use crate::Routes;

pub(crate) fn routes(routes: &mut Routes) {
    routes.add("GET /slurm/licenses/", "get_licenses", "List the licences", |call, (), ()| {
        licenses::list(call)
    });
}
