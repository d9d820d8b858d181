//! `scontrol show step`.

use drover_model::{Job, Step, TimeLimit};

use super::{Record, Style};
use crate::display::{self, Clock, Tres, TresField, or_null};

pub fn step(job: &Job, step: &Step, style: Style, clock: &Clock) -> String {
    let request = step.launcher.as_ref().map(|launcher| &launcher.request);
    let limit = request.and_then(|request| request.time_limit).unwrap_or(TimeLimit::Unlimited);
    // Slurm charges nothing to a batch script while it runs.
    let tres = request.map(|_| Tres::of_step(step)).unwrap_or_default();
    let heading = format!(
        "StepId={} UserId={} StartTime={} TimeLimit={}",
        display::step_id(job, step.id.number),
        job.owner.uid,
        clock.timestamp(step.started),
        display::padded_time_limit(limit),
    );
    let mut record = Record::new(style, heading);
    record.line(format!(
        "State={} Partition={} NodeList={}",
        if step.stopping.is_some() { "COMPLETING" } else { "RUNNING" },
        job.run().map_or("", |run| run.partition.as_str()),
        display::node_list(step.node_names()),
    ));
    let (nodes, tasks) = (step.shares.len(), step.tasks());
    record.line(format!(
        "Nodes={nodes} CPUs={} Tasks={tasks} Name={} Network=(null)",
        tres.cpus,
        step.name()
    ));
    record.line(format!("TRES={}", or_null(&tres.alphabetical(display::memory))));
    record.line(format!("ResvPorts={}", or_null(&display::step_ports(step).unwrap_or_default())));
    let distribution =
        display::step_distribution(step).map(|name| format!(" Dist={name}")).unwrap_or_default();
    record.line(format!("CPUFreqReq=Default{distribution}"));
    record.line("SrunHost:Pid=(null):0");
    for (key, field) in TresField::ALL {
        let key = if field == TresField::PerJob { "TresPerStep" } else { key };
        record.line_if_set(key, &display::step_tres(job, step, field));
    }
    record.finish()
}

#[cfg(test)]
mod tests {
    use drover_model::StepNumber;

    use super::*;
    use crate::fixtures;

    #[test]
    fn steps_are_laid_out_as_slurm_does() {
        let job = fixtures::running(7, &["n1", "n2"]);
        let style = Style { one_liner: true, ..Style::default() };
        let shown = |number| step(&job, &fixtures::step(&job, number), style, &fixtures::clock());
        assert_eq!(
            shown(StepNumber::Batch),
            "StepId=7.batch UserId=1000 StartTime=2025-06-11T11:58:30 TimeLimit=UNLIMITED State=RUNNING \
             Partition=batch NodeList=n1 Nodes=1 CPUs=0 Tasks=1 Name=batch Network=(null) TRES=(null) \
             ResvPorts=(null) CPUFreqReq=Default SrunHost:Pid=(null):0\n"
        );
        assert_eq!(
            shown(StepNumber::Numbered(0)),
            "StepId=7.0 UserId=1000 StartTime=2025-06-11T11:58:30 TimeLimit=UNLIMITED State=RUNNING \
             Partition=batch NodeList=n[1-2] Nodes=2 CPUs=2 Tasks=2 Name=hostname Network=(null) \
             TRES=cpu=2,mem=1000M,node=2 ResvPorts=(null) CPUFreqReq=Default Dist=Cyclic SrunHost:Pid=(null):0\n"
        );
    }
}
