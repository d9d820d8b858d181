//! What users and administrators ask of the cluster, and what they see of it.

use std::sync::Arc;

use drover_model::*;
use drover_slurm::submit::Command::{Sbatch, Srun};
use drover_slurm::values;

use super::{Rig, blob, options};
use crate::{Answer, BatchBlobs, Caller, Command, Event, Recollection};

pub const ROOT: Caller = Caller { uid: Uid::ROOT, is_admin: true };
pub const ANN: Caller = Caller { uid: Uid(1000), is_admin: false };
pub const BOB: Caller = Caller { uid: Uid(1001), is_admin: false };

pub fn owner(caller: Caller) -> Owner {
    Owner {
        uid: caller.uid,
        gid: Gid(100),
        user: format!("user{}", caller.uid),
        group: "users".into(),
        entry: None,
    }
}

impl Rig {
    pub fn key(&mut self) -> RequestKey {
        self.requests += 1;
        RequestKey(self.requests.to_le_bytes())
    }

    pub fn submission(&mut self, flags: &str) -> Submission {
        options(Sbatch, flags, self.now).expect(flags).submission(self.key()).unwrap()
    }

    /// With no script, it is an allocation whose client stays attached.
    pub fn submit(
        &mut self,
        caller: Caller,
        submission: Submission,
        script: Option<&str>,
    ) -> Result<u32, Refusal> {
        let batch = script.map(|script| BatchBlobs { script: blob(script), invocation: blob("PATH=/bin") });
        let (submission, recalled) = (Box::new(submission), Recollection::new());
        let command = Command::Submit { submission, owner: owner(caller), user_entry: None, batch, recalled };
        let Answer::Accepted(accepted) = self.command(caller, command)? else { panic!("not an acceptance") };
        if script.is_none() {
            self.event(Event::ClientAttached(accepted.job));
        }
        Ok(accepted.job.0)
    }

    pub fn try_sbatch(&mut self, flags: &str) -> Result<u32, Refusal> {
        let submission = self.submission(flags);
        self.submit(ANN, submission, Some("true"))
    }

    /// Submits a job for each of the lists of flags that `;` separates.
    pub fn sbatch(&mut self, jobs: &str) {
        jobs.split(';').for_each(|flags| _ = self.try_sbatch(flags).expect(flags));
    }

    pub fn srun(&mut self, job: u32, flags: &str) -> Result<Arc<Step>, Refusal> {
        let options = options(Srun, &format!("--jobid={job} {flags}"), self.now).expect(flags);
        let (key, request) = (self.key(), Box::new(options.step_request()));
        let command = Command::StartStep(vec![crate::StepOrder {
            job: JobId(job),
            key,
            request: *request,
            invocation: blob(flags),
        }]);
        let Answer::Steps(mut steps) = self.command(ROOT, command)? else { panic!("not a step") };
        let step = steps.remove(0);
        Ok(step)
    }

    /// Acts on jobs named as `scancel` names them, and returns the refusals.
    pub fn try_act(&mut self, caller: Caller, jobs: &str, action: JobAction) -> Vec<Refusal> {
        let jobs = jobs.split_whitespace().map(|job| values::job_ref(job).unwrap()).collect();
        let filter = Box::new(JobFilter { jobs, ..JobFilter::default() });
        let answer = self.command(caller, Command::Act { filter, action, recalled: Recollection::new() });
        let Ok(Answer::Failures(failures)) = answer else { panic!("{answer:?}") };
        failures.into_iter().map(|failure| failure.refusal).collect()
    }

    pub fn act(&mut self, jobs: &str, action: JobAction) {
        assert_eq!(self.try_act(ROOT, jobs, action), []);
    }

    pub fn update(&mut self, jobs: &str, change: JobChange) {
        self.act(jobs, JobAction::Update(vec![change]));
    }

    pub fn act_on_node(&mut self, node: &str, action: NodeAction) -> Result<Answer, Refusal> {
        self.command(ROOT, Command::ActOnNodes { nodes: vec![node.into()], action })
    }

    /// One step of a job ends on all its nodes.
    pub fn exit_step(&mut self, job: JobId, number: StepNumber, result: StepResult) {
        let steps =
            self.machines.iter().flat_map(|(key, machine)| machine.running().map(move |id| (key, id)));
        let steps = steps.filter(|(_, id)| id.run.job == job && id.number == number);
        let steps: Vec<_> = steps.map(|(key, id)| (key.clone(), id)).collect();
        assert!(!steps.is_empty(), "job {job} is not running {number:?}: {}", self.states());
        steps.into_iter().for_each(|(key, id)| self.end_step(&key, id, result.clone()));
        self.settle();
    }

    /// The job's script exits.
    pub fn exit(&mut self, job: &str, code: u8) {
        self.exit_step(self.job(job).id, StepNumber::Batch, StepResult::Exited(Exit::Code(code)));
    }

    pub fn queue(&self) -> Vec<JobView> {
        let query = QueueQuery { with_steps: true, with_forecast: true, ..QueueQuery::default() };
        self.engine.snapshot().queue(ROOT, &query, self.now).unwrap()
    }

    pub fn view(&self, job: &str) -> JobView {
        let filter = JobFilter::only(values::job_ref(job).unwrap());
        let query = QueueQuery { filter, with_steps: true, with_forecast: true, ..QueueQuery::default() };
        self.engine.snapshot().queue(ROOT, &query, self.now).expect(job).remove(0)
    }

    pub fn job(&self, job: &str) -> Arc<Job> {
        self.view(job).job
    }

    pub fn wait(&self, job: &str) -> Wait {
        self.view(job).wait.expect("it is not waiting")
    }

    pub fn outcome(&self, job: &str) -> Outcome {
        self.job(job).ending().expect("it has not ended").outcome.clone()
    }

    /// Minutes until the job is expected to start.
    pub fn starts_in(&self, job: &str) -> u64 {
        self.view(job).forecast.expect("it has no forecast").start.since(self.now).as_secs() / 60
    }

    /// The tasks on each node, such as `n1:4 n2:2`.
    pub fn layout(&self, job: &str) -> String {
        let job = self.job(job);
        let shares = job.run().iter().flat_map(|run| &run.shares).collect::<Vec<_>>();
        shares.iter().map(|share| format!("{}:{}", share.node, share.tasks)).collect::<Vec<_>>().join(" ")
    }

    /// Each record's state in order of submission, with an array's indexes: `CD 0:R 1-9:PD`.
    pub fn states(&self) -> String {
        let mut jobs: Vec<_> = self.queue().into_iter().map(|view| view.job).collect();
        jobs.sort_by_key(|job| (job.family(), job.array.as_ref().map(|array| array.indexes().first())));
        let state = |job: &Arc<Job>| {
            let indexes = job.array.as_ref().map_or(String::new(), |array| format!("{}:", array.indexes()));
            let code = match job.state() {
                JobState::Pending => "PD",
                JobState::Configuring => "CF",
                JobState::Running => "R",
                JobState::Completing => "CG",
                JobState::Completed => "CD",
                JobState::Cancelled => "CA",
                JobState::Failed => "F",
                other => return format!("{indexes}{other:?}"),
            };
            indexes + code
        };
        jobs.iter().map(state).collect::<Vec<_>>().join(" ")
    }

    pub fn node(&self, name: &str) -> Arc<Node> {
        self.store.nodes[&NodeName::from(name)].clone()
    }

    /// How each cloud node stands, such as `up booting off`.
    pub fn powers(&self) -> String {
        let powers = self.store.nodes.values().filter_map(|node| match node.power {
            Power::Static => None,
            Power::Off => Some("off"),
            Power::Booting(_) => Some("booting"),
            Power::Up(_) => Some("up"),
            Power::Stopping(_) => Some("stopping"),
        });
        powers.collect::<Vec<_>>().join(" ")
    }
}
