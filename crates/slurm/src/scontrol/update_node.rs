//! `scontrol update NodeName=`, `scontrol power` and `scontrol reboot`.

use std::collections::BTreeSet;

use drover_model::{AfterReboot, NodeAction, NodeLabel, NodeName, NodeView, Urgency, hostlist};

use super::keyword::{Keyword, find};
use super::update::{Assignment, aborted};
use super::{error, failure};
use crate::listing::list;
use crate::{Failure, values};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeUpdate {
    /// `None` is every node.
    nodes: Option<Vec<NodeName>>,
    /// Nodes that are in service are passed over, where resuming them would be an error.
    only_if_withheld: bool,
    /// To be applied in order.
    pub actions: Vec<NodeAction>,
    /// A reason was given that the action has no place for.
    pub drops_reason: bool,
    /// What Slurm puts ahead of a refusal.
    pub error_prefix: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeKey {
    ActiveFeatures,
    Comment,
    Extra,
    Features,
    Gres,
    Label(NodeLabel),
    Name,
    Reason,
    ResumeAfter,
    State,
    Weight,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeVerb {
    CancelReboot,
    Down,
    Drain,
    Future,
    Idle,
    PowerDown(Urgency),
    PowerUp,
    Resume,
    Undrain,
}

#[rustfmt::skip]
pub static NODE_KEYS: &[Keyword<NodeKey>] = &[
    Keyword::works("NodeName", NodeKey::Name, "which nodes: a host list, or ALL").or(&["Node"]),
    Keyword::works("Reason", NodeKey::Reason, "why they are drained or down").or(&["Re"]),
    Keyword::works("State", NodeKey::State, "one of the states below"),
    Keyword::works("ActiveFeatures", NodeKey::ActiveFeatures, "those of the available ones that constraints match, until the cluster file is next applied"),
    Keyword::works("AvailableFeatures", NodeKey::Features, "the features, until the cluster file is next applied").or(&["Features"]),
    Keyword::works("Weight", NodeKey::Weight, "the weight, until the cluster file is next applied"),
    Keyword::works("Comment", NodeKey::Comment, "a comment"),
    Keyword::works("Extra", NodeKey::Extra, "any text; with extra_constraints, JSON that jobs' --extra is tested against"),
    Keyword::works("ResumeAfter", NodeKey::ResumeAfter, "with DRAIN or DOWN, the seconds until it resumes; -1 for never"),
    Keyword::works("InstanceId", NodeKey::Label(NodeLabel::InstanceId), "to be shown: one for all the nodes, or one for each"),
    Keyword::works("InstanceType", NodeKey::Label(NodeLabel::InstanceType), "to be shown: one for all the nodes, or one for each"),
    Keyword::works("NodeAddr", NodeKey::Label(NodeLabel::Address), "one for each node, to be shown in place of what it reports"),
    Keyword::works("NodeHostname", NodeKey::Label(NodeLabel::HostName), "one for each node, to be shown in place of what it reports"),
    Keyword::refused("CpuBind", "nodes have no default binding"),
    Keyword::works("Gres", NodeKey::Gres, "the generic resources, until the cluster file is next applied; GPUs can only all be withdrawn"),
];

#[rustfmt::skip]
pub static NODE_STATES: &[Keyword<NodeVerb>] = &[
    Keyword::works("CANCEL_REBOOT", NodeVerb::CancelReboot, "take back a reboot that has not been issued"),
    Keyword::works("DOWN", NodeVerb::Down, "take no new job, and requeue or end those running"),
    Keyword::works("DRAIN", NodeVerb::Drain, "take no new job"),
    Keyword::works("IDLE", NodeVerb::Idle, "return to service, if not in it already"),
    Keyword::works("POWER_DOWN", NodeVerb::PowerDown(Urgency::WhenIdle), "power down when next idle"),
    Keyword::works("POWER_DOWN_ASAP", NodeVerb::PowerDown(Urgency::AfterJobs), "take no new job, and power down after those running"),
    Keyword::works("POWER_DOWN_FORCE", NodeVerb::PowerDown(Urgency::Now), "power down now, and requeue or end its jobs"),
    Keyword::works("POWER_UP", NodeVerb::PowerUp, "power up"),
    Keyword::works("RESUME", NodeVerb::Resume, "return to service from DRAIN or DOWN"),
    Keyword::works("UNDRAIN", NodeVerb::Undrain, "undo DRAIN, but not DOWN"),
    Keyword::refused("FAIL", "use State=DRAIN"),
    Keyword::works("FUTURE", NodeVerb::Future, "hide an idle node, and give it no job until it is resumed"),
    Keyword::refused("NoResp", "a node is not responding only while its agent is away"),
];

fn change_of_state(verb: Option<NodeVerb>, reason: Option<&str>) -> Result<Option<NodeAction>, Failure> {
    Ok(Some(match (verb, reason.map(String::from)) {
        (None, None) => return Ok(None),
        (None, Some(reason)) => NodeAction::Reason(reason),
        (Some(NodeVerb::Down), Some(reason)) => NodeAction::Down(reason),
        (Some(NodeVerb::Drain), Some(reason)) => NodeAction::Drain(reason),
        (Some(NodeVerb::Down | NodeVerb::Drain), None) => {
            return Err(failure("You must specify a reason when DOWNING or DRAINING a node. Request denied"));
        }
        (Some(NodeVerb::Idle | NodeVerb::Resume), _) => NodeAction::Resume,
        (Some(NodeVerb::Undrain), _) => NodeAction::Undrain,
        (Some(NodeVerb::Future), _) => NodeAction::Future,
        (Some(NodeVerb::CancelReboot), _) => NodeAction::CancelReboot,
        (Some(NodeVerb::PowerUp), _) => NodeAction::PowerUp,
        (Some(NodeVerb::PowerDown(urgency)), _) => NodeAction::PowerDown(urgency),
    }))
}

impl NodeUpdate {
    fn new(
        nodes: &str,
        verb: Option<NodeVerb>,
        reason: Option<&str>,
        mut actions: Vec<NodeAction>,
        error_prefix: &'static str,
    ) -> Result<Self, Failure> {
        actions.extend(change_of_state(verb, reason)?);
        if actions.is_empty() {
            return Err(failure("No changes specified"));
        }
        let invalid = || failure(format_args!("{error_prefix}Invalid node name specified"));
        let names = hostlist::expand(nodes).map_err(|cause| invalid().hint(cause))?;
        if names.is_empty() {
            return Err(invalid());
        }
        let is_miscounted = |action: &NodeAction| match action {
            NodeAction::Label(NodeLabel::InstanceId | NodeLabel::InstanceType, values)
                if values.len() == 1 =>
            {
                false
            }
            NodeAction::Label(_, values) => values.len() != names.len(),
            _ => false,
        };
        if actions.iter().any(is_miscounted) {
            return Err(invalid().hint("give one value for each node, in the same order"));
        }
        Ok(Self {
            nodes: (!nodes.eq_ignore_ascii_case("ALL"))
                .then(|| names.into_iter().map(NodeName::from).collect()),
            only_if_withheld: verb == Some(NodeVerb::Idle),
            drops_reason: reason.is_some()
                && matches!(verb, Some(NodeVerb::PowerUp | NodeVerb::PowerDown(_))),
            actions,
            error_prefix,
        })
    }

    /// The nodes to apply `action` to. `list` gives the cluster's nodes, and is called only if they matter.
    pub fn nodes<E>(
        &self,
        action: &NodeAction,
        list: impl FnOnce() -> Result<Vec<NodeView>, E>,
    ) -> Result<Vec<NodeName>, E> {
        let only_if_withheld = self.only_if_withheld && *action == NodeAction::Resume;
        let views = if self.nodes.is_none() || only_if_withheld { list()? } else { Vec::new() };
        let in_service = |view: &&NodeView| !view.node.can_resume();
        let passed_over: BTreeSet<_> = views
            .iter()
            .filter(|view| only_if_withheld && in_service(view))
            .map(|view| &view.node.name)
            .collect();
        let mut names =
            self.nodes.clone().unwrap_or_else(|| views.iter().map(|view| view.node.name.clone()).collect());
        names.retain(|name| !passed_over.contains(name));
        Ok(names)
    }
}

pub(super) fn parse(assignments: &[Assignment]) -> Result<NodeUpdate, Failure> {
    let (mut nodes, mut verb, mut reason) = ("", None, None);
    let (mut features, mut active, mut resume, mut settings) = (None, None, None, Vec::new());
    for assignment in assignments {
        let (name, key) = assignment.look_up(NODE_KEYS)?;
        let value = assignment.plain_value()?;
        let number = || {
            values::number(value)
                .ok_or_else(|| error(format_args!("Invalid value {} for {name}", assignment.word)))
        };
        match key {
            NodeKey::Name => nodes = value,
            NodeKey::Features => features = Some(value),
            NodeKey::ActiveFeatures => active = Some(value),
            NodeKey::Comment => settings.push(NodeAction::Comment(value.into())),
            NodeKey::Extra => settings.push(NodeAction::Extra(value.into())),
            NodeKey::Label(label) => {
                let mut values = hostlist::expand(value)
                    .map_err(|cause| error(format_args!("Invalid {name}: {cause}")))?;
                values.extend(values.is_empty().then(String::new));
                settings.push(NodeAction::Label(label, values))
            }
            NodeKey::Weight => settings.push(NodeAction::Weight(number()?)),
            NodeKey::Gres => {
                let invalid = |cause| {
                    failure("slurm_update error: Invalid generic resource (gres) specification").hint(cause)
                };
                settings.push(NodeAction::Gres(crate::conf::value::gres(value).map_err(invalid)?))
            }
            NodeKey::ResumeAfter if value == "-1" => resume = Some(None),
            NodeKey::ResumeAfter => resume = Some(Some(number()?)),
            NodeKey::Reason => reason = Some(value.trim_matches('"')).filter(|reason| !reason.is_empty()),
            NodeKey::State => {
                let state = find(NODE_STATES, value).ok_or_else(|| {
                    let mut failure = aborted(format_args!("Invalid input: {}", assignment.word));
                    failure.stderr += "Valid states are: NoResp DRAIN FAIL FUTURE RESUME POWER_DOWN POWER_UP UNDRAIN\n\
                                       Not all states are valid given a node's prior state\n";
                    failure
                })?;
                verb = Some(state.action("State=")?);
            }
        }
    }
    if resume.is_some() && !matches!(verb, Some(NodeVerb::Down | NodeVerb::Drain)) {
        return Err(failure(
            "You can only specify a resume time when DOWNING or DRAINING a node. Request denied",
        ));
    }
    let [features, active] =
        [features, active].map(|names| Some(Vec::from_iter(list(names?).map(String::from))));
    settings.extend(match active {
        Some(active) => Some(NodeAction::ActiveFeatures { active, available: features }),
        None => features.map(NodeAction::Features),
    });
    // These may be refused for what they are, and must not be after others have taken effect.
    settings.sort_by_key(|action| !matches!(action, NodeAction::Gres(_) | NodeAction::ActiveFeatures { .. }));
    let mut update = NodeUpdate::new(nodes, verb, reason, settings, "slurm_update error: ")?;
    update.actions.extend(resume.map(NodeAction::ResumeAfter));
    Ok(update)
}

pub(super) fn power(direction: &str, how: Option<&str>, nodes: &str) -> Result<NodeUpdate, Failure> {
    let verb = match (direction.to_ascii_lowercase().as_str(), how.map(str::to_ascii_lowercase).as_deref()) {
        ("up", None) => NodeVerb::PowerUp,
        ("up", Some(how)) => {
            return Err(failure(format_args!("The '{how}' argument is not valid for power up requests")));
        }
        ("down", None) => NodeVerb::PowerDown(Urgency::WhenIdle),
        ("down", Some("asap")) => NodeVerb::PowerDown(Urgency::AfterJobs),
        ("down", Some("force")) => NodeVerb::PowerDown(Urgency::Now),
        ("down", Some(word)) | (word, _) => return Err(failure(format_args!("unexpected argument: {word}"))),
    };
    NodeUpdate::new(nodes, Some(verb), None, Vec::new(), "scontrol_power_nodes error: ")
}

pub(super) fn reboot(words: &[String]) -> Result<NodeUpdate, Failure> {
    let (mut asap, mut then, mut reason, mut nodes) = (false, None, None, None);
    for word in words {
        let (key, value) =
            word.split_once('=').map_or((word.as_str(), None), |(key, value)| (key, Some(value)));
        match (key.to_ascii_lowercase().as_str(), value) {
            ("asap", None) => asap = true,
            ("reason", Some(text)) => {
                reason = Some(text.trim_matches('"').to_owned()).filter(|text| !text.is_empty())
            }
            ("nextstate", Some(state)) if state.eq_ignore_ascii_case("DOWN") => {
                then = Some(AfterReboot::Down)
            }
            ("nextstate", Some(state)) if state.eq_ignore_ascii_case("RESUME") => {
                then = Some(AfterReboot::Resume)
            }
            ("nextstate", Some(state)) => {
                return Err(failure(format_args!("Invalid state: {state}\nValid states: DOWN, RESUME")));
            }
            _ if nodes.replace(word).is_some() => {
                return Err(failure("too many arguments for keyword:reboot"));
            }
            _ => {}
        }
    }
    let nodes = nodes.ok_or_else(|| failure("Missing node list. Specify ALL|<NodeList>"))?;
    NodeUpdate::new(
        nodes,
        None,
        None,
        vec![NodeAction::Reboot { asap, then, reason }],
        "scontrol_reboot_nodes error: ",
    )
}

pub(super) fn cancel_reboot(nodes: &str) -> Result<NodeUpdate, Failure> {
    NodeUpdate::new(nodes, Some(NodeVerb::CancelReboot), None, Vec::new(), "slurm_update error: ")
}

#[cfg(test)]
mod tests {
    use super::super::Command;
    use super::super::command::tests::read;
    use super::*;
    use crate::fixtures;

    #[test]
    fn states_become_actions_on_the_right_nodes() {
        let drained =
            fixtures::with_node(fixtures::node("n2"), |node| node.drain = Some(fixtures::note("fan")));
        let cluster = vec![fixtures::node("n1"), drained];
        for (line, nodes, action) in [
            (
                "update node=n[1-2] state=dra reason='bad disk'",
                "n[1-2]",
                NodeAction::Drain("bad disk".into()),
            ),
            ("update State=RESUME NodeName=n1", "n1", NodeAction::Resume),
            ("update NodeName=n1,n2,zz State=IDLE", "n2,zz", NodeAction::Resume),
            ("update NodeName=n2 Reason=x", "n2", NodeAction::Reason("x".into())),
            ("update NodeName=ALL State=POWER_DOWN", "n[1-2]", NodeAction::PowerDown(Urgency::WhenIdle)),
            ("power down asap n1", "n1", NodeAction::PowerDown(Urgency::AfterJobs)),
            (
                "update NodeName=n[1-2] NodeAddr=10.0.0.[7-8]",
                "n[1-2]",
                NodeAction::Label(NodeLabel::Address, vec!["10.0.0.7".into(), "10.0.0.8".into()]),
            ),
            (
                "reboot ASAP nextstate=down reason=bios ALL",
                "n[1-2]",
                NodeAction::Reboot { asap: true, then: Some(AfterReboot::Down), reason: Some("bios".into()) },
            ),
            ("cancel_reboot n1", "n1", NodeAction::CancelReboot),
            ("power DOWN force n1", "n1", NodeAction::PowerDown(Urgency::Now)),
        ] {
            let Ok(Command::UpdateNodes(update)) = read(line) else { panic!("{line}") };
            let names = update.nodes(&action, || Ok::<_, ()>(cluster.clone())).unwrap();
            assert_eq!((hostlist::compress(&names).as_str(), update.actions), (nodes, vec![action]));
        }
    }

    #[test]
    fn bad_updates_get_slurms_words() {
        for (line, expected) in [
            ("update node=n3", "No changes specified\n"),
            (
                "update node=n3 state=drain reason=",
                "You must specify a reason when DOWNING or DRAINING a node. Request denied\n",
            ),
            ("update node=n3 foo=1", "Update of this parameter is not supported: foo=1\nRequest aborted\n"),
            ("update node=n[ state=resume", "slurm_update error: Invalid node name specified\n"),
            ("update node=n[1-2] nodeaddr=a", "slurm_update error: Invalid node name specified\n"),
            ("reboot asap", "Missing node list. Specify ALL|<NodeList>\n"),
            ("reboot nextstate=x n1", "Invalid state: x\nValid states: DOWN, RESUME\n"),
            ("power up asap n3", "The 'asap' argument is not valid for power up requests\n"),
        ] {
            assert_eq!(read(line), Err(expected.into()));
        }
    }
}
