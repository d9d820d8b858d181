//! The query parameters that the lists share.

use drover_model::Timestamp;

use crate::form::{Form, Inputs, moment};
use crate::{Call, Fault};

/// `update_time`. Drover does not record when a list last changed, so it takes each to have changed just now.
#[derive(Default)]
pub struct Since(Option<Timestamp>);

impl Since {
    pub fn is_ahead(&self, call: &Call) -> bool {
        self.0.is_some_and(|since| since.seconds() > call.now.seconds())
    }

    pub fn require_change(&self, call: &Call) -> Result<(), Fault> {
        let unchanged = (1900, "Data has not changed since time specified");
        if self.is_ahead(call) {
            Err(Fault::new(304, unchanged, "update_time is in the future"))
        } else {
            Ok(())
        }
    }
}

impl Form for Since {
    const NAME: &'static str = "update_time_query";

    fn inputs(f: &mut Inputs<Self>) {
        let about = "Seconds since 1970, or a date. The whole list is given unless this is in the future";
        f.take("update_time", about, |it, text: String| moment(&text).map(|at| it.0 = at));
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Show {
    Hidden,
    Detail,
    Future,
    /// What is shown in any case: the state MIXED, and a federation that is this cluster alone.
    Usual,
}

pub const SHOW_FLAGS: [(&str, Show); 7] = [
    ("ALL", Show::Hidden),
    ("DETAIL", Show::Detail),
    ("MIXED", Show::Usual),
    ("LOCAL", Show::Usual),
    ("SIBLING", Show::Usual),
    ("FEDERATION", Show::Usual),
    ("FUTURE", Show::Future),
];

#[derive(Default)]
pub struct ListQuery {
    pub since: Since,
    flags: Vec<Show>,
}

impl ListQuery {
    pub fn shows(&self, what: Show) -> bool {
        if self.flags.is_empty() { what != Show::Future } else { self.flags.contains(&what) }
    }
}

impl Form for ListQuery {
    const NAME: &'static str = "list_query";

    fn inputs(f: &mut Inputs<Self>) {
        f.flatten(|it| &mut it.since);
        let about = "ALL adds hidden partitions and their jobs, DETAIL what jobs hold on each node, and FUTURE \
                     the nodes in that state. The default is ALL and DETAIL. The others change nothing";
        f.flags("flags", about, &SHOW_FLAGS, |it, flags| it.flags = flags);
    }
}
