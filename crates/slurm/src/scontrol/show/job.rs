//! `scontrol show job`.

use drover_model::{
    DEFAULT_ACCOUNT, Gres, GresGrant, Job, JobView, MemoryRequest, Run, SetAside, Settings, Share,
};

use super::{Record, Style};
use crate::display::{self, Clock, TresField, or_null};
use crate::job_env::{Stream, file_name};

/// `indexes_length` bounds the list of an array's waiting tasks.
pub fn job(view: &JobView, site: &Settings, style: Style, clock: &Clock, indexes_length: usize) -> String {
    let job = &*view.job;
    let mut record = Record::new(style, heading(job, indexes_length));
    record.line_if_set("HetJobIdSet", &job.component.map(display::component_ids).unwrap_or_default());
    standing(&mut record, view, site, clock);
    times(&mut record, view, clock);
    placement(&mut record, view);
    size(&mut record, view);
    if let Some(run) = job.run().filter(|_| style.details) {
        shares(&mut record, run);
    }
    needs(&mut record, job);
    program(&mut record, job);
    record.line("");
    record.finish()
}

/// A line of `scontrol completing`.
pub fn completing(view: &JobView, clock: &Clock) -> String {
    let ended = view.job.ending().map_or(clock.now, |ending| ending.at);
    format!(
        "JobId={} EndTime={} CompletingTime={} Nodes(COMPLETING)={} \n",
        view.job.id,
        clock.timestamp(ended),
        display::padded_duration(display::whole_seconds(ended, clock.now)),
        display::node_list(display::busy_nodes(view)),
    )
}

fn heading(job: &Job, indexes_length: usize) -> String {
    let mut line = format!("JobId={} ", job.id);
    if let Some(array) = &job.array {
        line += &format!(
            "ArrayJobId={} ArrayTaskId={} ",
            array.id,
            display::array_indexes(array, indexes_length)
        );
        line.extend(array.throttle.map(|throttle| format!("ArrayTaskThrottle={throttle} ")));
    }
    line.extend(job.component.map(|part| format!("HetJobId={} HetJobOffset={} ", part.leader, part.offset)));
    line + "JobName=" + &job.request.name
}

fn standing(record: &mut Record, view: &JobView, site: &Settings, clock: &Clock) {
    let (job, owner, request) = (&view.job, &view.job.owner, &view.job.request);
    record.line(format!(
        "UserId={}({}) GroupId={}({}) MCS_label={}",
        owner.user,
        owner.uid,
        owner.group,
        owner.gid,
        request.resources.label.as_deref().unwrap_or("N/A")
    ));
    let wckey = request.wckey.as_ref().filter(|_| site.policy.fills_in_wckeys());
    record.line(format!(
        "Priority={} Nice={} Account={} QOS={}{}",
        display::priority(view, None),
        request.nice,
        request.account.as_deref().unwrap_or(DEFAULT_ACCOUNT),
        display::qos(job),
        wckey.map(|key| format!(" WCKey={key}")).unwrap_or_default(),
    ));
    let failed_node = display::failed_node(job).map(|node| format!("FailedNode={node} "));
    record.line(format!(
        "JobState={} Reason={} {}Dependency={}",
        display::state_name(job.state()),
        display::reason(view, clock).replace(' ', "_"),
        failed_node.unwrap_or_default(),
        display::dependencies(&job.dependencies),
    ));
    record.line(format!(
        "Requeue={} Restarts={} BatchFlag={} Reboot={} ExitCode={}",
        u8::from(request.requeue.unwrap_or(site.requeue)),
        job.attempt,
        u8::from(job.batch.is_some()),
        u8::from(request.reboot),
        display::exit_code(display::job_exit(job)),
    ));
    if record.style.details {
        let derived = job.run().map(|run| run.derived_exit).unwrap_or_default();
        record.line(format!("DerivedExitCode={}", display::exit_code(derived)));
    }
}

fn times(record: &mut Record, view: &JobView, clock: &Clock) {
    let (job, request) = (&view.job, &view.job.request);
    let time = |at| clock.timestamp_or(at, "Unknown");
    record.line(format!(
        "RunTime={} TimeLimit={} TimeMin={}",
        display::padded_duration(clock.elapsed(job)),
        display::padded_time_limit(job.time_limit()),
        request.time_min.map_or_else(|| "N/A".into(), display::padded_time_limit),
    ));
    let display::JobTimes { eligible, accrues, start, end } = display::JobTimes::of(view, clock.now);
    record.line(format!("SubmitTime={} EligibleTime={}", clock.timestamp(job.submitted), time(eligible)));
    record.line(format!("AccrueTime={}", time(accrues)));
    record.line_if_set("ResizeTime", &clock.timestamp_or(display::resized(job), ""));
    let deadline = clock.timestamp_or(request.deadline, "N/A");
    record.line(format!("StartTime={} EndTime={} Deadline={deadline}", time(start), time(end)));
    request.cron.iter().for_each(|cron| record.line(format!("CronJob=Yes CrontabSpec=\"{}\"", cron.fields)));
    if view.preemptible_from.is_some() {
        let preempted = clock.timestamp_or(display::preempt_time(job), "None");
        record.line(format!("PreemptEligibleTime={} PreemptTime={preempted}", time(view.preemptible_from)));
    }
    let suspended = job.run().and_then(|run| run.suspended_since);
    record.line(format!(
        "SuspendTime={} SecsPreSuspend={} LastSchedEval={} Scheduler={}",
        clock.timestamp_or(suspended, "None"),
        suspended.map_or(0, |_| clock.elapsed(job).as_secs()),
        clock.timestamp(job.run().map_or(job.submitted, |run| run.started)),
        if job.run().is_some_and(|run| run.backfilled) { "Backfill" } else { "Main" },
    ));
}

fn placement(record: &mut Record, view: &JobView) {
    let (run, request) = (view.job.run(), &view.job.request);
    let partition =
        run.map_or_else(|| display::comma_list(&request.partitions), |run| run.partition.to_string());
    record.line(format!(
        "Partition={partition} AllocNode:Sid={}:{}",
        request.submit_host, request.submit_session
    ));
    record.line(format!(
        "ReqNodeList={} ExcNodeList={}",
        or_null(&display::node_list(&request.resources.required_nodes)),
        or_null(&display::node_list(&request.resources.excluded_nodes)),
    ));
    let planned = view.forecast.as_ref().filter(|forecast| !forecast.nodes.is_empty());
    record.line(format!(
        "NodeList={}{}",
        display::node_list(display::busy_nodes(view)),
        planned
            .map(|forecast| format!(" SchedNodeList={}", display::node_list(&forecast.nodes)))
            .unwrap_or_default(),
    ));
    if let Some(head) = run.and_then(Run::head) {
        record.line(format!("BatchHost={}", head.node));
    }
}

fn or_any(count: Option<u32>) -> String {
    count.map_or_else(|| "*".into(), |count| count.to_string())
}

fn size(record: &mut Record, view: &JobView) {
    let (job, asked) = (&view.job, &view.job.request.resources);
    let estimate = job.estimate;
    let nodes = match display::node_range(view) {
        (least, Some(most)) => format!("{least}-{most}"),
        (count, None) => count.to_string(),
    };
    let tasks = match job.run() {
        Some(run) => run.tasks().to_string(),
        None if job.has_ended() && asked.tasks.is_none() => "N/A".into(),
        None => estimate.tasks.to_string(),
    };
    record.line(format!(
        "NumNodes={nodes} NumCPUs={} NumTasks={tasks} CPUs/Task={} ReqB:S:C:T=0:0:{}:{}",
        job.run().map_or(estimate.cpus, Run::cpus),
        asked.cpus_per_task.unwrap_or(1),
        or_any(asked.cores_per_socket),
        or_any(asked.threads_per_core),
    ));
    record.line(format!("ReqTRES={}", display::TrackedTres::requested(job)));
    record.line(format!("AllocTRES={}", or_null(&display::TrackedTres::allocated(job).to_string())));
    let set_aside = match asked.set_aside {
        Some(SetAside::Cores(count)) => format!("CoreSpec={count}"),
        Some(SetAside::Threads(count)) => format!("ThreadSpec={count}"),
        None => "CoreSpec=*".into(),
    };
    record.line(format!(
        "Socks/Node={} NtasksPerN:B:S:C={}:0:{}:{} {set_aside}",
        or_any(asked.sockets_per_node),
        asked.tasks_per_node.unwrap_or(0),
        or_any(asked.tasks_per_socket),
        or_any(asked.tasks_per_core),
    ));
}

fn shares(record: &mut Record, run: &Run) {
    let mut totals: Vec<Gres> = Vec::new();
    for GresGrant { gres, .. } in run.shares.iter().flat_map(|share| &share.gres) {
        match totals.iter_mut().find(|total| (&total.name, &total.kind) == (&gres.name, &gres.kind)) {
            Some(total) => total.count = total.count.saturating_add(gres.count),
            None => totals.push(gres.clone()),
        }
    }
    record.line(format!("JOB_GRES={}", or_null(&display::gres(&totals))));
    let alike = |a: &Share, b: &Share| (&a.cpus, a.memory, &a.gres) == (&b.cpus, b.memory, &b.gres);
    for group in run.shares.chunk_by(alike) {
        let Some(share) = group.first() else { continue };
        record.line(format!(
            "  Nodes={} CPU_IDs={} Mem={} GRES={}",
            display::node_list(group.iter().map(|share| &share.node)),
            share.cpus,
            share.memory.0,
            display::granted_gres(share),
        ));
    }
}

fn needs(record: &mut Record, job: &Job) {
    let asked = &job.request.resources;
    let cpus = display::min_cpus_per_node(job);
    let (unit, memory) = match job.run().map_or(job.estimate.memory, |run| run.memory) {
        MemoryRequest::PerCpu(amount) => ("CPU", amount),
        MemoryRequest::PerNode(amount) => ("Node", amount),
        MemoryRequest::PerGpu(amount) => ("TRES", amount),
    };
    let (memory, disk) = (display::memory(memory), display::memory(asked.tmp_disk.unwrap_or_default()));
    record.line(format!("MinCPUsNode={cpus} MinMemory{unit}={memory} MinTmpDiskNode={disk}"));
    let features = asked.constraint.as_ref().map_or("", |constraint| &constraint.text);
    record.line(format!("Features={} DelayBoot=00:00:00", or_null(features)));
    record.line_if_set("Prefer", asked.preference.as_ref().map_or("", |preference| &preference.text));
    record.line_if_set("BatchFeatures", asked.batch_constraint.as_ref().map_or("", |batch| &batch.text));
    record.line_if_set("Reservation", &display::job_reservations(job));
    record.line_if_set("ResvPorts", &job.run().map(|run| run.ports.to_string()).unwrap_or_default());
    let sharing = display::sharing(job);
    record.line(format!(
        "OverSubscribe={sharing} Contiguous={} Licenses={} Network=(null)",
        u8::from(asked.contiguous),
        or_null(&display::licenses(&asked.licenses)),
    ));
}

fn program(record: &mut Record, job: &Job) {
    let (request, asked) = (&job.request, &job.request.resources);
    record.line(format!("Command={}", request.command.as_deref().unwrap_or("(null)")));
    record.line(format!("WorkDir={}", request.work_dir));
    for (key, comment) in [
        ("AdminComment", &request.admin_comment),
        ("SystemComment", &display::system_comment(job)),
        ("Comment", &request.comment),
        ("Extra", &asked.extra),
    ] {
        if let Some(comment) = comment {
            record.line(format!("{key}={comment} "));
        }
    }
    if job.batch.is_some() {
        for (key, stream) in [("StdErr", Stream::Error), ("StdIn", Stream::Input), ("StdOut", Stream::Output)]
        {
            record.line(format!("{key}={}", file_name(job, stream, None)));
        }
    }
    if let Some((most, wait)) = display::switches(job) {
        record.line(format!("Switches={most}@{}", display::padded_duration(wait)));
    }
    let kill = request.kill_on_invalid_dependency.map(|kill| match kill {
        true => "KillOInInvalidDependent=Yes",
        false => "KillOInInvalidDependent=No",
    });
    let flags = display::comma_list(kill.into_iter().chain(asked.spread.then_some("SpreadJob=Yes")));
    if !flags.is_empty() {
        record.line(flags);
    }
    for (key, field) in TresField::ALL {
        record.line_if_set(key, &field.of(asked));
    }
    if let Some(tasks) = asked.tasks_per_gpu {
        record.line(format!("NtasksPerTRES={tasks}"));
    }
    if let Some(line) = request.mail.as_deref().and_then(crate::mail::shown) {
        record.line(line);
    }
}

#[cfg(test)]
mod tests {
    use drover_model::{Exit, Hold, Outcome};

    use super::*;
    use crate::fixtures::{self, view};

    fn shown(record: Job, style: Style) -> String {
        job(&view(record), &Settings::default(), style, &fixtures::clock(), display::DEFAULT_INDEXES_LENGTH)
    }

    #[test]
    fn a_running_job_is_laid_out_as_slurm_does() {
        let running = fixtures::with_request(fixtures::running(7, &["n1", "n2"]), |request| {
            request.comment = Some("a b".into())
        });
        let expected = [
            "JobId=7 JobName=work",
            "UserId=alice(1000) GroupId=users(100) MCS_label=N/A",
            "Priority=1 Nice=0 Account=root QOS=normal",
            "JobState=RUNNING Reason=None Dependency=(null)",
            "Requeue=1 Restarts=0 BatchFlag=1 Reboot=0 ExitCode=0:0",
            "DerivedExitCode=0:0",
            "RunTime=00:01:30 TimeLimit=01:00:00 TimeMin=N/A",
            "SubmitTime=2025-06-11T11:50:00 EligibleTime=2025-06-11T11:50:00",
            "AccrueTime=2025-06-11T11:50:00",
            "StartTime=2025-06-11T11:58:30 EndTime=2025-06-11T12:58:30 Deadline=N/A",
            "SuspendTime=None SecsPreSuspend=0 LastSchedEval=2025-06-11T11:58:30 Scheduler=Main",
            "Partition=batch AllocNode:Sid=login:4242",
            "ReqNodeList=(null) ExcNodeList=(null)",
            "NodeList=n[1-2]",
            "BatchHost=n1",
            "NumNodes=2 NumCPUs=2 NumTasks=2 CPUs/Task=1 ReqB:S:C:T=0:0:*:*",
            "ReqTRES=cpu=2,mem=1000M,node=2,billing=2",
            "AllocTRES=cpu=2,mem=1000M,node=2,billing=2",
            "Socks/Node=* NtasksPerN:B:S:C=0:0:*:* CoreSpec=*",
            "JOB_GRES=(null)",
            "  Nodes=n[1-2] CPU_IDs=0 Mem=500 GRES=",
            "MinCPUsNode=1 MinMemoryCPU=500M MinTmpDiskNode=0",
            "Features=(null) DelayBoot=00:00:00",
            "OverSubscribe=OK Contiguous=0 Licenses=(null) Network=(null)",
            "Command=/home/alice/work.sh",
            "WorkDir=/home/alice",
            "Comment=a b ",
            "StdErr=/home/alice/slurm-7.out",
            "StdIn=/dev/null",
            "StdOut=/home/alice/slurm-7.out",
            "",
        ];
        let style = Style { details: true, ..Style::default() };
        assert_eq!(shown(running.clone(), style), expected.join("\n   ") + "\n\n");
        assert_eq!(shown(running, Style { one_liner: true, ..style }), expected.join(" ") + "\n");
    }

    #[test]
    fn other_phases_show_their_own_fields() {
        let held = Job { hold: Some(Hold::User), eligible: None, ..fixtures::array(7, [1, 3], Some(2)) };
        let outcome = Outcome::NodeFailed { node: "n2".into(), cause: "it went silent".into() };
        let failed = fixtures::ended(fixtures::running(7, &["n2"]), outcome, Exit::Signal(1));
        let requeued = Job { previous: failed.ending().cloned().map(Box::new), ..fixtures::pending(7) };
        for (record, line) in [
            (&held, "JobId=7 ArrayJobId=7 ArrayTaskId=1,3%2 ArrayTaskThrottle=2 JobName=work"),
            (&held, "StartTime=Unknown EndTime=Unknown Deadline=N/A"),
            (&held, "NumNodes=1-1 NumCPUs=1 NumTasks=1 CPUs/Task=1 ReqB:S:C:T=0:0:*:*"),
            (&held, "AllocTRES=(null)"),
            (&failed, "JobState=NODE_FAIL Reason=NodeDown FailedNode=n2 Dependency=(null)"),
            (&failed, "StartTime=2025-06-11T11:58:30 EndTime=2025-06-11T11:59:30 Deadline=N/A"),
            (&requeued, "JobState=PENDING Reason=Resources FailedNode=n2 Dependency=(null)"),
        ] {
            let text = shown(record.clone(), Style::default());
            assert!(text.lines().any(|found| found.trim_start() == line), "{line} is not in {text}");
        }
    }
}
