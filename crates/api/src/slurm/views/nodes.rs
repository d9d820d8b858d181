//! Nodes.

use std::collections::HashMap;
use std::rc::Rc;

use drover_model::{Boot, ClusterView, Node, NodeView, Timestamp, Tres, Uid};
use drover_slurm::display::{self, NodeState, TrackedTres};
use drover_wire::users;

use super::query::{ListQuery, Show};
use super::wording::{Hollow, ZERO, among};
use crate::form::{Form, Inputs, excerpt};
use crate::shape::{Fields, Number, Record, Rows};
use crate::states::NODE_STATES;
use crate::{Call, Fault, Version};

pub(super) fn state_words(view: &NodeView) -> Vec<&'static str> {
    let state = NodeState::of(view).complete();
    among(&NODE_STATES, |word| state.split('+').any(|own| own == word))
}

/// Why a node is out of service.
#[derive(Default)]
pub(super) struct Reason {
    pub text: String,
    pub at: Timestamp,
    pub author: String,
}

/// Looking a user up may ask a server, so it is done once for each.
pub(super) struct Authors {
    controller: Uid,
    names: HashMap<Uid, String>,
}

impl Authors {
    pub fn new(cluster: &ClusterView) -> Self {
        Self { controller: cluster.controller_user, names: HashMap::new() }
    }

    pub fn reason(&mut self, view: &NodeView) -> Reason {
        let Some(note) = display::node_note(view) else { return Reason::default() };
        let author = self
            .names
            .entry(note.by.unwrap_or(self.controller))
            .or_insert_with_key(|uid| users::user_name(*uid));
        Reason { text: note.reason.clone(), at: note.at, author: author.clone() }
    }
}

#[derive(Default)]
pub struct Nodes {
    nodes: Rows<NodeInfo>,
    at: Option<Timestamp>,
}

struct NodeInfo {
    view: NodeView,
    reason: Reason,
    site: Rc<Site>,
}

struct Site {
    cluster: Rc<ClusterView>,
    tracked: Vec<Tres>,
    now: Timestamp,
}

pub fn list(call: &mut Call, views: Vec<NodeView>) -> Result<Nodes, Fault> {
    if views.is_empty() {
        call.warn("No nodes to dump");
    }
    let cluster = call.cluster()?;
    let mut authors = Authors::new(&cluster);
    let site = Rc::new(Site { tracked: cluster.config.settings.policy.added_tres(), cluster, now: call.now });
    let info = |view| NodeInfo { reason: authors.reason(&view), view, site: site.clone() };
    Ok(Nodes { nodes: views.into_iter().map(info).collect(), at: Some(call.now) })
}

pub(super) fn get_all(call: &mut Call, asked: ListQuery, (): ()) -> Result<Nodes, Fault> {
    asked.since.require_change(call)?;
    let mut views = call.client.nodes()?;
    views.retain(|view| asked.shows(Show::Future) || !view.node.marks.is_future);
    list(call, views)
}

#[derive(Default)]
pub(super) struct NodeQuery {
    name: String,
    list: ListQuery,
}

impl Form for NodeQuery {
    const NAME: &'static str = "node_query";

    fn inputs(f: &mut Inputs<Self>) {
        f.take("node_name", "The node", |it, name| it.name = name);
        f.flatten(|it| &mut it.list);
    }
}

pub(super) fn get_one(call: &mut Call, asked: NodeQuery, (): ()) -> Result<Nodes, Fault> {
    asked.list.since.require_change(call)?;
    let found = call.client.nodes()?.into_iter().find(|view| view.node.name.as_str() == asked.name);
    let unknown = || {
        Fault::worded(
            404,
            "Invalid node name specified",
            format_args!("Failure to query node {}", excerpt(&asked.name)),
        )
    };
    list(call, vec![found.ok_or_else(unknown)?])
}

impl Record for Nodes {
    const NAME: &'static str = "openapi_nodes_resp";

    fn fields(f: &mut Fields<Self>) {
        f.put("nodes", "The nodes", |it| it.nodes.clone());
        f.time("last_update", "When this was read", |it| it.at);
    }
}

impl NodeInfo {
    fn node(&self) -> &Node {
        &self.view.node
    }

    fn boot(&self) -> Option<&Boot> {
        self.view.node.present_boot()
    }
}

impl Record for NodeInfo {
    const NAME: &'static str = "node";

    fn fields(f: &mut Fields<Self>) {
        f.put("name", "Its name", |it| it.node().name.as_str());
        f.put("partitions", "Those that it is in", |it| {
            Vec::from_iter(it.view.partitions.iter().map(|name| name.as_str()))
        });
        f.put("weight", "Lighter nodes are used first", |it| it.node().weight);
        f.text("comment", "An administrator's note", |it| &it.node().remarks.comment);
        f.text("extra", "Data that jobs may set conditions on", |it| &it.node().remarks.extra);
        standing(f);
        machine(f);
        resources(f);
        lacking(f);
    }
}

fn standing(f: &mut Fields<NodeInfo>) {
    f.flags("state", "Its state, then any flags", &NODE_STATES, |it| state_words(&it.view));
    f.flags("next_state_after_reboot", "INVALID unless one was asked for", &NODE_STATES, |it| {
        [display::next_state(it.node()).unwrap_or("INVALID")]
    });
    f.text("reason", "Why it is out of service", |it| &it.reason.text);
    f.time("reason_changed_at", "Since when", |it| Some(it.reason.at));
    f.text("reason_set_by_user", "Who said so", |it| &it.reason.author);
    f.time("resume_after", "When it returns to service", |it| it.node().resume_at);
    f.maybe("reservation", "The one that has some of it now", |it| {
        Some(it.view.reservation.as_ref()?.name.as_str())
    });
    f.time("last_busy", "When it last had a job", |it| {
        if it.view.jobs.is_empty() { it.view.idle_since } else { Some(it.site.now) }
    });
}

fn machine(f: &mut Fields<NodeInfo>) {
    f.put("address", "Its address, or its name until it has one", |it| {
        it.node().shown_address().unwrap_or(it.node().name.as_str())
    });
    f.put("hostname", "Its machine's name", |it| display::host_name(it.node()));
    f.maybe("instance_id", "The cloud's name for its machine", |it| display::instance_id(it.node()));
    f.maybe("instance_type", "That machine's type", |it| display::instance_type(it.node()));
    f.maybe("architecture", "Its kind of processor", |it| Some(&it.boot()?.architecture));
    f.maybe("operating_system", "Its kernel", |it| Some(&it.boot()?.operating_system));
    f.maybe("version", "The release of Slurm that its agent follows", |it| {
        it.boot().map(|_| drover_slurm::VERSION)
    });
    f.time("boot_time", "When it booted", |it| Some(it.boot()?.booted));
    f.time("slurmd_start_time", "When its agent started", |it| Some(it.boot()?.agent_started));
    f.put("cpu_load", "Its load average, times 100", |it| it.view.load.map_or(0, |load| load.hundredths));
    f.put("free_mem", "The MiB that its kernel has free", |it| {
        Number::or_unset(it.view.load.map(|load| load.free_memory.0))
    });
}

fn resources(f: &mut Fields<NodeInfo>) {
    f.put("features", "Those that it can have", |it| it.node().available_features());
    f.put("active_features", "Those that it has now", |it| &it.node().features[..]);
    f.put("sockets", "How many sockets", |it| it.node().hardware.topology.sockets);
    f.put("cores", "Cores in each socket", |it| it.node().hardware.topology.cores_per_socket);
    f.put("threads", "Threads in each core", |it| it.node().hardware.topology.threads_per_core);
    f.put("cpus", "How many CPUs", |it| it.node().hardware.cpus());
    f.put("effective_cpus", "Those that are not kept for the system", |it| it.node().effective_cpus());
    f.put("specialized_cores", "Cores that are kept for the system", |it| it.node().system.cores);
    f.put("real_memory", "In MiB", |it| it.node().hardware.memory.0);
    f.put("specialized_memory", "MiB that are kept for the system", |it| it.node().system.memory.0);
    f.put("temporary_disk", "MiB of scratch disk", |it| it.node().hardware.tmp_disk.0);
    f.text("gres", "Its generic resources", |it| display::gres(&it.node().hardware.gres));
    f.text("gres_used", "Those that jobs hold", |it| display::used_gres(&it.view));
    f.put("alloc_cpus", "CPUs that jobs hold", |it| it.view.used_cpus);
    f.put("alloc_idle_cpus", "CPUs that they do not", |it| {
        it.node().hardware.cpus().saturating_sub(it.view.used_cpus)
    });
    f.put("alloc_memory", "MiB that jobs hold", |it| it.view.used_memory.0);
    f.text("tres", "All that it offers", |it| {
        TrackedTres::offered(&it.view, &it.site.tracked)
            .billed(display::node_billing(&it.view, &it.site.cluster.config))
    });
    f.text("tres_used", "All that jobs hold", |it| TrackedTres::in_use(&it.view, &it.site.tracked));
    f.put("tres_weighted", "The CPUs that jobs hold", |it| f64::from(it.view.used_cpus));
}

fn lacking(f: &mut Fields<NodeInfo>) {
    for path in ["burstbuffer_network_address", "cluster_name", "specialized_cpus", "mcs_label", "owner"] {
        f.no_text(path);
    }
    for path in [
        "cpu_binding",
        "port",
        "energy/average_watts",
        "energy/base_consumed_energy",
        "energy/consumed_energy",
        "energy/previous_consumed_energy",
        "energy/last_collected",
    ] {
        f.unused(path, 0);
    }
    f.unused("energy/current_watts", ZERO);
    f.unused("boards", 1);
    f.unused("gres_drained", "N/A");
    f.unused("external_sensors", Hollow);
    f.unused("power", Hollow);
    if f.version() >= Version::V41 {
        f.no_text("gpu_spec");
        f.unused("res_cores_per_gpu", 0);
    }
}
