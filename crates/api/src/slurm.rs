//! `/slurm`: the cluster as it is now.

pub mod changes;
pub mod views;

use crate::Routes;

pub(crate) fn routes(routes: &mut Routes) {
    views::routes(routes);
    changes::routes(routes);
}
