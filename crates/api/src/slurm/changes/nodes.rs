//! Changing and removing nodes, by way of the keys of `scontrol`.

use drover_model::{Refusal, SiteChange, hostlist};
use drover_slurm::scontrol::Command;
use drover_wire::Request;

use super::commands::{scontrol_update, wrong_user};
use super::given::Kind::{self, Amount, Names, Text, WrappedCount};
use super::given::{Given, Spelt, shown};
use crate::form::{Form, Inputs, excerpt};
use crate::states::NODE_STATES;
use crate::{Call, Fault};

/// Each with its key. Only the first two are taken away by an empty value.
const FIELDS: [(&str, Kind, &str, &str); 10] = [
    ("comment", Text, "Comment", "Any text"),
    ("extra", Text, "Extra", "Any text, or JSON that jobs' filters are tested against"),
    ("features", Names, "AvailableFeatures", "Its features, until the cluster file is next applied"),
    ("features_act", Names, "ActiveFeatures", "Those of them that constraints match"),
    ("gres", Text, "Gres", "Its generic resources, until the cluster file is next applied"),
    ("address", Names, "NodeAddr", "One for each node, to be shown"),
    ("hostname", Names, "NodeHostname", "One for each node, to be shown"),
    ("reason", Text, "Reason", "Why it is drained or down"),
    ("resume_after", WrappedCount, "ResumeAfter", "With DRAIN or DOWN, the seconds until it resumes"),
    ("weight", Amount(""), "Weight", "Its weight, until the cluster file is next applied"),
];

/// The states that can be asked for, each with `scontrol`'s word. Of several, the first here is meant: the
/// rest of such a list says how the node was.
const ORDERS: [(&str, &str); 11] = [
    ("RESUME", "RESUME"),
    ("UNDRAIN", "UNDRAIN"),
    ("REBOOT_CANCELED", "CANCEL_REBOOT"),
    ("POWER_DRAIN", "POWER_DOWN_ASAP"),
    ("POWER_DOWN", "POWER_DOWN"),
    ("POWER_UP", "POWER_UP"),
    ("FAIL", "FAIL"),
    ("DRAIN", "DRAIN"),
    ("DOWN", "DOWN"),
    ("FUTURE", "FUTURE"),
    ("IDLE", "IDLE"),
];

/// What a node's record has in some version, and a change has not.
const READ_ONLY: &str = "active_features alloc_cpus alloc_idle_cpus alloc_memory architecture boards boot_time \
    burstbuffer_network_address cluster_name cores cpu_binding cpu_load cpus effective_cpus energy external_sensors \
    free_mem gpu_spec gres_drained gres_used instance_id instance_type last_busy mcs_label next_state_after_reboot \
    operating_system owner partitions port power real_memory reason_changed_at reason_set_by_user res_cores_per_gpu \
    reservation slurmd_start_time sockets specialized_cores specialized_cpus specialized_memory temporary_disk \
    threads tres tres_used tres_weighted version";

#[derive(Default)]
pub struct Which(String);

#[derive(Default)]
pub struct Change(Given);

pub fn update_one(call: &mut Call, Which(name): Which, Change(mut given): Change) -> Result<(), Fault> {
    if let Some(other) = given.get("name").filter(|other| *other != name) {
        call.warn(format_args!("Ignoring the name {}: the path says which node", excerpt(other)));
    }
    let reason = given.get("reason").map(String::from);
    // Only a record that was sent back has any need to name the node again.
    if given.get("name").is_some() {
        let records = shown(call, "node", &name, &Vec::from_iter(given.names()));
        given.drop_unchanged(&records, true, |path| path);
    }
    update(call, &name, &given, reason.as_deref())
}

pub fn update_many(call: &mut Call, (): (), Change(given): Change) -> Result<(), Fault> {
    let unnamed = || Fault::worded(422, "Invalid node name specified", "`name` must say which nodes");
    update(call, given.get("name").ok_or_else(unnamed)?, &given, given.get("reason"))
}

/// `reason` is for a new state, even if the node has it already.
fn update(call: &mut Call, nodes: &str, given: &Given, reason: Option<&str>) -> Result<(), Fault> {
    let mut words = Vec::from_iter(FIELDS.iter().enumerate().filter_map(|(at, (path, _, key, _))| {
        Some(format!("{key}={}", if at < 2 { given.even_if_empty(path) } else { given.get(path) }?))
    }));
    if let Some(states) = given.get("state") {
        let order = ORDERS.iter().find(|(word, _)| states.split(',').any(|state| state == *word));
        let (_, order) = order.ok_or(Refusal::BadNodeState)?;
        words.push(format!("State={order}"));
        // `scontrol` insists on one, and Slurm's API does not.
        if ["DRAIN", "DOWN"].contains(order) {
            words.push(format!("Reason={}", reason.unwrap_or("none")));
        }
    }
    if words.is_empty() {
        call.warn("there is nothing to change");
        return Ok(());
    }
    words.insert(0, format!("NodeName={nodes}"));
    let Some(Command::UpdateNodes(update)) = scontrol_update(call, words)? else {
        return Err(Fault::invalid("the fields are not those of a node"));
    };
    for action in &update.actions {
        let nodes = update.nodes(action, || call.client.nodes())?;
        if !nodes.is_empty() {
            call.client.call(&Request::ActOnNodes { nodes, action: action.clone() }).map_err(wrong_user)?;
        }
    }
    if update.drops_reason {
        call.warn("the reason was not kept: only a drained or down node has one");
    }
    Ok(())
}

pub fn delete(call: &mut Call, Which(list): Which, (): ()) -> Result<(), Fault> {
    let names = hostlist::expand(&list).ok().filter(|names| !names.is_empty());
    let names = names.ok_or_else(|| Refusal::UnknownNode(excerpt(&list).into()))?;
    let change = SiteChange::DeleteNodes(names.into_iter().map(Into::into).collect());
    call.client.call(&Request::ChangeSite(change)).map(drop).map_err(wrong_user)
}

impl Form for Which {
    const NAME: &'static str = "node_change_param";

    fn inputs(f: &mut Inputs<Self>) {
        f.take("node_name", "The node", |it, name| it.0 = name);
    }
}

impl Spelt for Change {
    fn given(&mut self) -> &mut Given {
        &mut self.0
    }
}

impl Form for Change {
    const NAME: &'static str = "update_node_msg";

    fn inputs(f: &mut Inputs<Self>) {
        Self::field(f, "name", Names, "Which nodes, unless the path says");
        FIELDS.into_iter().for_each(|(path, kind, _, about)| Self::field(f, path, kind, about));
        let states = NODE_STATES.map(|word| (word, word));
        Self::words(f, "state", "DRAIN, DOWN, RESUME, UNDRAIN, IDLE, FUTURE or one about power", &states);
        f.refuse::<i32>("cpu_bind", "nodes have no default binding");
        f.inert::<String>("reason_uid", "a reason is recorded as the caller's");
        READ_ONLY.split(' ').for_each(|path| f.read_only(path));
    }
}
