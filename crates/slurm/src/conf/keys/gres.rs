//! The keys of `gres.conf`.

use super::super::gres::GresLine;
use super::super::value::label;
use super::{Key, inert, refused, set, works};

#[rustfmt::skip]
pub static GRES: &[Key<GresLine>] = &[
    works("NodeName", "the nodes that the line is for; all of them if left out",
        |d, v| set(&mut d.nodes, Ok(Some(v.into())))),
    works("AutoDetect", "nvml, nvidia and rsmi are always on; off offers only the GPUs that are declared; \
        oneapi and nrt are refused", GresLine::auto_detect),
    works("Name", "the resource, which the node's Gres must name too; mps is refused", GresLine::name),
    works("Type", "its kind", |d, v| set(&mut d.kind, label(v).map(|kind| Some(kind.into())))),
    works("Count", "how many there are, which must cover what the node's Gres declares", GresLine::count),
    works("File", "which GPUs to offer, in order; refused for resources other than gpu and shard",
        GresLine::files),
    works("Cores", "the cores of the socket that the GPUs are attached to; measured if left out",
        GresLine::cores),
    works("Flags", "the *_env flags choose which variables show GPUs; CountOnly and all_sharing are always so; \
        explicit and one_sharing are refused", GresLine::flags),
    inert("Links", "GPUs are chosen without regard to the links between them"),
    refused("MultipleFiles", "MIG instances are found by themselves; leave the line out"),
    refused("CPUs", "write Cores"),
];
