//! The options of `TopologyParam`, and the keys of `topology.conf`.

use super::why::NETWORK;
use super::{Key, inert, refused, set, works};
use crate::conf::settings::Draft;
use crate::conf::topology::TopologyLine;
use crate::conf::value::{list, name, number, number_within};

#[rustfmt::skip]
pub static PARAMETERS: &[Key<Draft>] = &[
    works("Dragonfly", "a job that fits under no one leaf switch is spread over many",
        |d, _| set(&mut d.settings.fabric.dragonfly, Ok(true))),
    works("TopoOptional", "only jobs with --switches are placed by the tree",
        |d, _| set(&mut d.settings.fabric.optional, Ok(true))),
    inert("RoutePart", NETWORK),
    inert("RouteTree", NETWORK),
    inert("TopoMaxSizeUnroll", "a job with a range of sizes is tried at the largest that fits, then the smallest"),
    refused("SwitchAsNodeRank", "a job's nodes are always in the order of their names"),
];

#[rustfmt::skip]
pub static TOPOLOGY: &[Key<TopologyLine>] = &[
    works("SwitchName", "a switch, for topology/tree", |d, v| set(&mut d.switch, name(v).map(|it| Some(it.into())))),
    works("BlockName", "a base block, for topology/block", |d, v| set(&mut d.block, name(v).map(|it| Some(it.into())))),
    works("Nodes", "the nodes of a leaf switch or a block", |d, v| set(&mut d.nodes, Ok(v.into()))),
    works("Switches", "the switches beneath a switch", |d, v| set(&mut d.switches, Ok(v.into()))),
    works("LinkSpeed", "shown by scontrol; placement does not use it", |d, v| set(&mut d.link_speed, number(v).map(Some))),
    works("BlockSizes", "the nodes in a base block, and in each larger block",
        |d, v| set(&mut d.block_sizes, list(v).map(|size| number_within(size, 1, u32::MAX)).collect::<Result<_, _>>().map(Some))),
];
