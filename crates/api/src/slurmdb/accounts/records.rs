//! The records that replies list.

mod association;
mod people;
mod qos;

use std::rc::Rc;

use drover_model::TresCounts;
use drover_model::accounting::Tree;
use drover_slurm::sacctmgr::PROTOCOL;

pub(super) use self::association::{AssociationRecord, Brief, in_force};
pub(super) use self::people::{AccountRecord, Coordinator, UserRecord, WckeyRecord, coordinators_of};
pub(super) use self::qos::QosRecord;
use super::book::Book;
use crate::shape::{Fields, Record};

pub const CLUSTER_FLAGS: [&str; 5] =
    ["REGISTERING", "MULTIPLE_SLURMD", "FRONT_END", "FEDERATION", "EXTERNAL"];

pub(super) struct ClusterRecord {
    pub book: Rc<Book>,
    pub nodes: String,
    pub size: TresCounts,
}

impl ClusterRecord {
    fn root(&self) -> Option<Brief> {
        let tree: &Tree = &self.book.tree;
        Some(Brief(self.book.clone(), tree.own_association(&drover_model::DEFAULT_ACCOUNT.into())?.clone()))
    }
}

impl Record for ClusterRecord {
    const NAME: &'static str = "cluster_rec";

    fn fields(f: &mut Fields<Self>) {
        f.put("controller/host", "The controller's host", |it| &it.book.cluster.controller_host);
        f.unused("controller/port", 0u16);
        f.flags("flags", "None applies", &CLUSTER_FLAGS, |_| []);
        f.put("name", "Its name", |it| it.book.cluster_name());
        f.put("nodes", "Its nodes, as a host list", |it| &it.nodes);
        f.unused("select_plugin", "");
        f.maybe("associations/root", "The top of the tree", Self::root);
        f.put("rpc_version", "Of the release of Slurm that Drover follows", |_| PROTOCOL);
        f.put("tres", "What its nodes have", |Self { book, size, .. }| {
            Vec::from_iter(book.tres.all().iter().map(|(tres, _)| book.tres.amount(tres, size.of(tres))))
        });
    }
}
