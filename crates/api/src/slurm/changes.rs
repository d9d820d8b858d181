//! The operations that change jobs and nodes.

use crate::Routes;

pub(crate) fn routes(_: &mut Routes) {}
