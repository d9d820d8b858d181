//! The cloud's machines, live and ended.

use drover_model::{InstanceQuery, NodeName, Timestamp};
use drover_slurm::sacctmgr::{InstanceConditions, InstanceLine};

use super::too_many;
use crate::form::{Csv, Form, Inputs, moment, node_names};
use crate::shape::{Fields, Record, Rows};
use crate::{Call, Fault};

/// The most that one request may read, as it is answered within the controller.
const MAX_INSTANCES: u32 = 250_000;

#[derive(Default)]
pub struct Instances(Rows<Instance>);

struct Instance {
    cluster: String,
    node: NodeName,
    id: String,
    kind: String,
    extra: String,
    start: Option<Timestamp>,
    end: Option<Timestamp>,
}

/// For `sacctmgr show instance` too.
pub fn list(call: &mut Call, conditions: &InstanceConditions) -> Result<Instances, Fault> {
    let clock = call.clock();
    let records = call
        .client
        .instances(InstanceQuery { latest: Some(MAX_INSTANCES + 1), ..conditions.query(&clock) })?;
    if records.len() > MAX_INSTANCES as usize {
        return Err(too_many(&format!("{MAX_INSTANCES} instances"), "ask for less time, or for fewer nodes"));
    }
    let (cluster, nodes) = (call.cluster_name()?, call.client.nodes()?);
    let instance = |InstanceLine { node, start, end, id, kind, extra }| Instance {
        cluster: cluster.clone(),
        node: node.clone(),
        id: id.into(),
        kind: kind.into(),
        extra: extra.into(),
        start,
        end,
    };
    Ok(Instances(conditions.select(&cluster, &records, &nodes, &clock).into_iter().map(instance).collect()))
}

impl Instances {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Form for InstanceConditions {
    const NAME: &'static str = "instance_condition";

    fn inputs(f: &mut Inputs<Self>) {
        f.take("cluster", "Clusters", |it, Csv(names)| it.clusters = names);
        f.take("extra", "What their nodes' Extra may be", |it, Csv(texts)| it.extras = texts);
        f.take("instance_id", "The cloud's ids", |it, Csv(ids)| it.ids = ids);
        f.take("instance_type", "Machine types", |it, Csv(types)| it.types = types);
        f.take("node_list", "Host lists", |it, lists: Vec<String>| {
            node_names(&lists).map(|names| it.nodes = names)
        });
        f.take(
            "time_start",
            "Those that lived since then; by default, the start of yesterday",
            |it, text: String| moment(&text).map(|at| it.start = at),
        );
        f.take("time_end", "And until then; by default, now", |it, text: String| {
            moment(&text).map(|at| it.end = at)
        });
        f.inert::<Csv>("format", "an instance has all its fields");
    }
}

impl Record for Instances {
    const NAME: &'static str = "openapi_instances_resp";

    fn fields(f: &mut Fields<Self>) {
        f.put("instances", "Those that have ended, and then the live", |it| it.0.clone());
    }
}

impl Record for Instance {
    const NAME: &'static str = "instance";

    fn fields(f: &mut Fields<Self>) {
        f.put("cluster", "The cluster's name", |it| &it.cluster);
        f.put("extra", "Its node's Extra, while it lives", |it| &it.extra);
        f.put("instance_id", "The cloud's id", |it| &it.id);
        f.put("instance_type", "Its machine type", |it| &it.kind);
        f.put("node_name", "The node that it was", |it| it.node.as_str());
        f.maybe("time/time_end", "When it ended; zero while it lives", |it| it.end);
        f.maybe("time/time_start", "When the cloud accepted it", |it| it.start);
    }
}
