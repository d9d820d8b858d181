//! The record of an ended attempt: a line of `jobcomp/filetxt`, or the variables of `jobcomp/script`.

use drover_model::{DEFAULT_ACCOUNT, DEFAULT_QOS, Exit, Job, JobState, Run, TimeLimit, Timestamp};

use crate::NO_INDEX;
use crate::display::{self, Clock, Tres, exit_code};
use crate::job_env::Environment;

/// What both forms tell.
struct Facts<'a> {
    state: &'static str,
    partition: String,
    /// A job that never ran starts when it ends.
    start: Timestamp,
    end: Timestamp,
    nodes: String,
    node_count: usize,
    cpus: u32,
    account: &'a str,
    qos: &'a str,
    reservation: &'a str,
    derived_exit: String,
    exit: String,
}

impl<'a> Facts<'a> {
    fn of(job: &'a Job) -> Self {
        let (request, run) = (&job.request, job.run());
        let end = job.ending().map_or(job.submitted, |ending| ending.at);
        let is_requeued = job.ending().is_some_and(|ending| ending.requeue.is_some());
        Self {
            state: display::state_name(if is_requeued { JobState::Pending } else { job.state() }),
            partition: run
                .map_or_else(|| display::comma_list(&request.partitions), |run| run.partition.to_string()),
            start: run.map_or(end, |run| run.started.min(end)),
            end,
            nodes: display::node_list(run.iter().flat_map(|run| run.node_names())),
            node_count: run.map_or(0, |run| run.shares.len()),
            cpus: run.map_or(0, Run::cpus),
            account: request.account.as_deref().unwrap_or(DEFAULT_ACCOUNT),
            qos: request.qos.as_deref().unwrap_or(DEFAULT_QOS),
            reservation: job.accounted_reservation().map_or("", |name| name.as_str()),
            derived_exit: exit_code(run.map_or(Exit::SUCCESS, |run| run.derived_exit)),
            exit: exit_code(display::job_exit(job)),
        }
    }
}

/// With its newline, and no other.
pub fn line(cluster: &str, job: &Job, clock: &Clock) -> String {
    let (facts, request, owner) = (Facts::of(job), &job.request, &job.owner);
    let limit = match job.time_limit() {
        TimeLimit::Minutes(minutes) => minutes.to_string(),
        TimeLimit::Unlimited => "UNLIMITED".into(),
    };
    let tres = job.run().map_or_else(|| Tres::requested(job), Tres::allocated);
    let mut fields = vec![
        ("JobId", job.id.to_string()),
        ("UserId", format!("{}({})", owner.user, owner.uid)),
        ("GroupId", format!("{}({})", owner.group, owner.gid)),
        ("Name", request.name.clone()),
        ("JobState", facts.state.into()),
        ("Partition", facts.partition),
        ("TimeLimit", limit),
        ("StartTime", clock.standard(facts.start)),
        ("EndTime", clock.standard(facts.end)),
        ("NodeList", display::or_null(&facts.nodes).into()),
        ("NodeCnt", facts.node_count.to_string()),
        ("ProcCnt", facts.cpus.to_string()),
        ("WorkDir", request.work_dir.to_string()),
        ("ReservationName", facts.reservation.into()),
        ("Tres", tres.to_string()),
        ("Account", facts.account.into()),
        ("QOS", facts.qos.into()),
        ("WcKey", request.wckey.clone().unwrap_or_default()),
        ("Cluster", cluster.into()),
        ("SubmitTime", clock.standard(job.submitted)),
        ("EligibleTime", job.eligible.map_or("unknown".into(), |at| clock.standard(at))),
    ];
    if let Some(index) = job.array_index() {
        fields.extend([("ArrayJobId", job.family().to_string()), ("ArrayTaskId", index.to_string())]);
    }
    if let Some(part) = job.component {
        fields.extend([("HetJobId", part.leader.to_string()), ("HetJobOffset", part.offset.to_string())]);
    }
    fields.extend([("DerivedExitCode", facts.derived_exit), ("ExitCode", facts.exit)]);
    let text = String::from_iter(fields.iter().flat_map(|(key, value)| [key, "=", value, " "]));
    text.replace(|it: char| it.is_control() || matches!(it, '\u{2028}' | '\u{2029}'), "?") + "\n"
}

impl Environment {
    pub fn describe_completion(&mut self, cluster: &str, job: &Job) {
        let (facts, request, owner) = (Facts::of(job), &job.request, &job.owner);
        self.set("ACCOUNT", facts.account);
        self.set("ARRAYJOBID", job.array.as_ref().map_or(0, |array| array.id.0));
        self.set("ARRAYTASKID", job.array_index().unwrap_or(NO_INDEX));
        self.set("BATCH", if job.batch.is_some() { "yes" } else { "no" });
        self.set("CLUSTER", cluster);
        self.set("CONSTRAINTS", request.resources.constraint.as_ref().map_or("", |it| &it.text));
        self.set("DERIVED_EC", facts.derived_exit);
        self.set("ELIGIBLE", job.eligible.map_or(0, Timestamp::seconds));
        self.set("END", facts.end.seconds());
        self.set("EXITCODE", facts.exit);
        self.set("GID", owner.gid);
        self.set("GROUPNAME", &owner.group);
        self.set_or_remove("HETJOBID", job.component.map(|part| part.leader));
        self.set_or_remove("HETJOBOFFSET", job.component.map(|part| part.offset));
        self.set("JOBID", job.id);
        self.set("JOBNAME", &request.name);
        self.set("JOBSTATE", facts.state);
        self.set("LIMIT", display::padded_time_limit(job.time_limit()));
        self.set("NODECNT", facts.node_count);
        self.set("NODES", facts.nodes);
        self.set("PARTITION", facts.partition);
        self.set("PROCS", facts.cpus);
        self.set("QOS", facts.qos);
        self.set("RESERVATION", facts.reservation);
        self.set("START", facts.start.seconds());
        self.set_or_remove("STDERR", request.files.error.as_ref());
        self.set_or_remove("STDIN", job.batch.map(|_| request.files.input.as_deref().unwrap_or("/dev/null")));
        self.set_or_remove("STDOUT", request.files.output.as_ref());
        self.set("SUBMIT", job.submitted.seconds());
        self.set("UID", owner.uid);
        self.set("USERNAME", &owner.user);
        self.set("WORK_DIR", &*request.work_dir);
    }
}

#[cfg(test)]
mod tests {
    use drover_model::{Canceller, Outcome};

    use super::*;
    use crate::fixtures::{clock, ended, pending, with_request};

    /// ACC-8
    #[test]
    fn a_job_that_never_ran_has_one_line_and_no_elapsed_time() {
        let job = with_request(pending(7), |request| request.name = "a\nJobId=8\r".into());
        let job =
            ended(Job { eligible: None, ..job }, Outcome::Cancelled(Canceller::Dependency), Exit::SUCCESS);
        let (line, end) = (line("lab", &job, &clock()), clock().standard(job.ending().unwrap().at));
        assert_eq!(line.lines().count(), 1);
        for part in [
            " Name=a?JobId=8? JobState=CANCELLED ",
            &format!(" StartTime={end} EndTime={end} NodeList=(null) NodeCnt=0 ProcCnt=0 "),
            " EligibleTime=unknown DerivedExitCode=0:0 ExitCode=0:0 \n",
        ] {
            assert!(line.contains(part), "{line}");
        }
    }
}
