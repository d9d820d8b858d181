//! `scontrol show node`.

use drover_model::{ClusterConfig, NodeView, Uid};

use super::{Record, Style};
use crate::VERSION;
use crate::display::{self, Clock, NodeState, TrackedTres, or_null};

/// `author` names whoever took the node out of service, given `None` if it was the controller.
pub fn node(
    view: &NodeView,
    config: &ClusterConfig,
    style: Style,
    clock: &Clock,
    author: &dyn Fn(Option<Uid>) -> String,
) -> String {
    let (node, hardware, boot) = (&view.node, &view.node.hardware, view.node.present_boot());
    let (name, topology) = (&node.name, hardware.topology);
    let architecture = boot.map(|boot| format!("Arch={} ", boot.architecture)).unwrap_or_default();
    let mut record = Record::new(
        style,
        format!("NodeName={name} {architecture}CoresPerSocket={} ", topology.cores_per_socket),
    );
    record.line(format!(
        "CPUAlloc={} CPUEfctv={} CPUTot={} CPULoad={}",
        view.used_cpus,
        node.effective_cpus(),
        hardware.cpus(),
        view.load.map_or("N/A".into(), |load| display::load_average(load.hundredths.into())),
    ));
    record.line(format!("AvailableFeatures={}", or_null(&node.available_features().join(","))));
    record.line(format!("ActiveFeatures={}", or_null(&node.features.join(","))));
    record.line(format!("Gres={}", or_null(&display::gres(&hardware.gres))));
    if style.details {
        record.line("GresDrain=N/A");
        record.line_if_set("GresUsed", &display::used_gres(view));
    }
    let (address, host_name) = (node.shown_address().unwrap_or(name.as_str()), display::host_name(node));
    match boot {
        Some(boot) => {
            record.line(format!("NodeAddr={address} NodeHostName={host_name} Version={VERSION}"));
            record.line(format!("OS={} ", boot.operating_system));
        }
        None => record.line(format!("NodeAddr={address} NodeHostName={host_name} ")),
    }
    record.line(format!(
        "RealMemory={} AllocMem={} FreeMem={} Sockets={} Boards=1",
        hardware.memory.0,
        view.used_memory.0,
        view.load.map_or("N/A".into(), |load| load.free_memory.0.to_string()),
        topology.sockets,
    ));
    let kept = [("CoreSpecCount", node.system.cores.into()), ("MemSpecLimit", node.system.memory.0)];
    let kept: Vec<_> = kept
        .iter()
        .filter(|(_, amount)| *amount > 0)
        .map(|(key, amount)| format!("{key}={amount}"))
        .collect();
    if !kept.is_empty() {
        record.line(kept.join(" "));
    }
    record.line(format!(
        "State={} ThreadsPerCore={} TmpDisk={} Weight={} Owner=N/A MCS_label=N/A",
        NodeState::of(view).complete(),
        topology.threads_per_core,
        hardware.tmp_disk.0,
        node.weight,
    ));
    record.line_if_set("NextState", display::next_state(node).unwrap_or_default());
    if !view.partitions.is_empty() {
        record.line(format!("Partitions={} ", display::comma_list(&view.partitions)));
    }
    record.line(format!(
        "BootTime={} SlurmdStartTime={}",
        clock.timestamp_or(boot.map(|boot| boot.booted), "None"),
        clock.timestamp_or(boot.map(|boot| boot.agent_started), "None"),
    ));
    let last_busy = if view.jobs.is_empty() { view.idle_since } else { Some(clock.now) };
    record.line(format!(
        "LastBusyTime={} ResumeAfterTime={}",
        clock.timestamp_or(last_busy, "Unknown"),
        clock.timestamp_or(node.resume_at, "None")
    ));
    let tracked = &config.settings.policy.added_tres();
    record.line(format!(
        "CfgTRES={}",
        TrackedTres::offered(view, tracked).billed(display::node_billing(view, config))
    ));
    record.line(format!("AllocTRES={}", TrackedTres::in_use(view, tracked)));
    record.line("CurrentWatts=0 AveWatts=0");
    record.line("");
    if let Some(note) = display::node_note(view) {
        let signature =
            (note.at.0 != 0).then(|| format!(" [{}@{}]", author(note.by), clock.timestamp(note.at)));
        record.line(format!("Reason={}{}", note.reason, signature.unwrap_or_default()));
    }
    record.line_if_set("Comment", &node.remarks.comment);
    record.line_if_set("Extra", &node.remarks.extra);
    let (id, kind) = (display::instance_id(node), display::instance_type(node));
    let words = [id.map(|id| format!("InstanceId={id}")), kind.map(|kind| format!("InstanceType={kind}"))];
    if words != [None, None] {
        record.line(words.into_iter().flatten().collect::<Vec<_>>().join(" "));
    }
    record.line_if_set("ReservationName", view.reservation.as_ref().map_or("", |it| it.name.as_str()));
    record.finish()
}

#[cfg(test)]
mod tests {
    use drover_model::Power;

    use super::*;
    use crate::fixtures;

    fn shown(view: &NodeView) -> String {
        node(view, &fixtures::cluster().config, Style::default(), &fixtures::clock(), &|_| "root".into())
    }

    #[test]
    fn a_node_that_is_off_is_laid_out_as_slurm_does() {
        let expected = [
            "NodeName=c-1 CoresPerSocket=4 ",
            "CPUAlloc=0 CPUEfctv=4 CPUTot=4 CPULoad=N/A",
            "AvailableFeatures=cpu,fast",
            "ActiveFeatures=cpu,fast",
            "Gres=(null)",
            "NodeAddr=c-1 NodeHostName=c-1 ",
            "RealMemory=8000 AllocMem=0 FreeMem=N/A Sockets=1 Boards=1",
            "State=IDLE+CLOUD+POWERED_DOWN ThreadsPerCore=1 TmpDisk=0 Weight=1 Owner=N/A MCS_label=N/A",
            "Partitions=batch ",
            "BootTime=None SlurmdStartTime=None",
            "LastBusyTime=2025-06-11T11:00:00 ResumeAfterTime=None",
            "CfgTRES=cpu=4,mem=8000M,billing=4",
            "AllocTRES=",
            "CurrentWatts=0 AveWatts=0",
            "",
        ];
        assert_eq!(shown(&fixtures::cloud_node("c-1", Power::Off)), expected.join("\n   ") + "\n\n");
    }

    #[test]
    fn a_reason_and_a_living_instance_come_last() {
        let up = fixtures::cloud_node("c-1", Power::Up(fixtures::instance("c-1")));
        let text = shown(&fixtures::with_node(up, |node| node.drain = Some(fixtures::note("bad disk"))));
        assert_eq!(
            text.split_once("AveWatts=0\n").unwrap().1,
            "   \n   Reason=bad disk [root@2025-06-11T11:59:00]\n   InstanceId=local-4242 InstanceType=small\n\n"
        );
    }
}
