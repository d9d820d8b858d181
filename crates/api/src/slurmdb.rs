//! `/slurmdb`: accounts, and the history.

pub mod accounts;
pub mod history;
pub mod tres;

use crate::Routes;

pub(crate) fn routes(routes: &mut Routes) {
    accounts::routes(routes);
    history::routes(routes);
}
