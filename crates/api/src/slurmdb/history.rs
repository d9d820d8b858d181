//! Jobs and instances as accounting has them.

use crate::Routes;

pub(crate) fn routes(_: &mut Routes) {}
