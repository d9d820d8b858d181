//! Accounts, users, associations, QOS and WCKeys.

use crate::Routes;

pub(crate) fn routes(_: &mut Routes) {}
