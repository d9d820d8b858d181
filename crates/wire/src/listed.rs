//! Which reply carries each kind of list.

use std::sync::Arc;

use drover_model::{
    Annal, Gauge, HistoryRecord, InstanceRecord, Item, JobView, NodeView, Purged, Reservation, ShareView,
    Trigger, UsageLine,
};

use crate::Reply;

/// An item of a list that comes in as many frames as it needs.
pub trait Listed: Sized {
    fn reply(items: Vec<Self>) -> Reply;
    /// None, if the reply is of another kind.
    fn items(reply: Reply) -> Vec<Self>;
}

macro_rules! lists {
    ($($item:ty => $reply:ident,)*) => {
        $(impl Listed for $item {
            fn reply(items: Vec<Self>) -> Reply {
                Reply::$reply(items)
            }

            fn items(reply: Reply) -> Vec<Self> {
                if let Reply::$reply(items) = reply { items } else { Vec::new() }
            }
        })*
    };
}

lists! {
    Annal => Annals,
    Arc<Trigger> => Triggers,
    Gauge => Gauges,
    HistoryRecord => History,
    InstanceRecord => Instances,
    Item => Accounts,
    JobView => Jobs,
    NodeView => Nodes,
    Purged => Purged,
    Reservation => Reservations,
    ShareView => Shares,
    UsageLine => Usage,
}
