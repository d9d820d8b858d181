//! What users submit. Every job fits the whole site, so the checkers need no scheduler to know that it
//! must run.

use drover_engine::{Blob, StepOrder};
use drover_model::{
    ArrayRequest, Condition, Dependencies, Digest, Job, JobEvent, JobId, JobRequest, License, MemoryRequest,
    MiB, NodeCount, Ports, Prerequisite, RequestKey, Resources, Sharing, StepRequest, Submission, Target,
    TimeLimit, WarningSignal,
};

use crate::faults::kinds;
use crate::policy::QOS;
use crate::site::{CLOUD, GPUS, LICENSE, MAIN, MIXED, SAVED, URGENT, gpus};
use crate::world::World;

kinds!(
    /// Something that a job may ask for.
    Wish {
        ManyNodes,
        ManyCpus,
        Memory,
        LargeMachine,
        Gpus,
        Licenses,
        Ports,
        WholeNodes,
        TwoPartitions,
        TimeLimit,
        Warning,
        Begin,
        Deadline,
        Nice,
        NoRequeue,
        SurviveNodeLoss,
        Array,
        Components,
        Dependency,
        Hold,
        Immediate,
        Qos,
        Reservation,
    }
);

/// Its digest is its text, so equal texts are stored once.
pub fn blob(text: String) -> Blob {
    let mut digest = [0; 32];
    digest[..text.len()].copy_from_slice(text.as_bytes());
    Blob { digest: Digest(digest), bytes: text.into_bytes().into() }
}

impl World<'_> {
    pub fn new_key(&mut self) -> RequestKey {
        RequestKey(u128::from(self.next_serial()).to_le_bytes())
    }

    fn wishes(&mut self, wish: Wish) -> bool {
        // No job is preempted unless the nodes fill up.
        let is_greedy = matches!(wish, Wish::ManyNodes | Wish::WholeNodes) && self.site.preempts();
        let does = (is_greedy && self.dice.percent(50))
            || (self.habits.wishes.contains(&wish) && self.dice.percent(35));
        if does {
            self.count(wish.name());
        }
        does
    }

    pub fn draw_submission(&mut self, is_batch: bool) -> Submission {
        let partition = self.dice.any(self.site.partition_names()).expect("a site has partitions").clone();
        let mut request = self.draw_request(partition.as_str());
        let (mut array, mut components) = (None, Vec::new());
        if is_batch && self.wishes(Wish::Array) {
            let indexes = (0..self.dice.number(1..6)).collect();
            array = Some(ArrayRequest { indexes, throttle: self.dice.pick(&[None, Some(1), Some(2)]) });
        } else if partition.as_str() != GPUS && self.wishes(Wish::Components) {
            // Each partition has three nodes, so there is room for three parts of one node each.
            request.resources.nodes = None;
            request.partitions.truncate(1);
            for _ in 0..self.dice.number(1..3) {
                let mut component = request.clone();
                component.resources =
                    Resources { cpus_per_task: Some(self.dice.number(1..4)), ..Resources::default() };
                components.push(component);
            }
        }
        if !is_batch && self.dice.percent(15) {
            (request.unattended, request.time_limit) = (true, Some(TimeLimit::Minutes(2)));
        }
        Submission {
            key: self.new_key(),
            request,
            array,
            dependencies: if self.wishes(Wish::Dependency) {
                self.draw_dependencies(None)
            } else {
                Default::default()
            },
            hold: self.wishes(Wish::Hold),
            immediate: !is_batch && self.wishes(Wish::Immediate),
            components,
            run_as: None,
        }
    }

    fn draw_request(&mut self, partition: &str) -> JobRequest {
        let mut request = JobRequest { name: self.dice.pick(&["a", "b"]).into(), ..JobRequest::default() };
        request.partitions = vec![partition.into()];
        request.resources = self.draw_resources(partition);
        if self.wishes(Wish::TwoPartitions) {
            let others = self.site.partition_names().filter(|name| name.as_str() != partition);
            request.partitions.extend(self.dice.any(others).cloned());
        }
        if self.wishes(Wish::TimeLimit) {
            request.time_limit = Some(TimeLimit::Minutes(self.dice.pick(&[1, 2, 5, 30])));
            request.time_min = self.dice.percent(25).then_some(TimeLimit::Minutes(1));
        }
        let warning = WarningSignal {
            signal: 10,
            seconds_before: 30,
            batch_shell: self.dice.percent(50),
            for_reservations: false,
        };
        request.warning = self.wishes(Wish::Warning).then_some(warning);
        request.begin = self.wishes(Wish::Begin).then(|| self.now + self.dice.seconds(0..120));
        request.deadline = self.wishes(Wish::Deadline).then(|| self.now + self.dice.seconds(60..900));
        request.nice = if self.wishes(Wish::Nice) { 10 } else { 0 };
        request.requeue = self.wishes(Wish::NoRequeue).then_some(false);
        request.survive_node_loss = self.wishes(Wish::SurviveNodeLoss);
        if self.site.has_accounts() && (self.wishes(Wish::Qos) || self.site.preempts()) {
            request.qos = Some(self.dice.pick(&QOS).into());
        }
        if self.wishes(Wish::Reservation) {
            request.reservations.extend(self.some_reservation());
        }
        request
    }

    fn draw_resources(&mut self, partition: &str) -> Resources {
        let mut resources = Resources::default();
        if partition != GPUS && self.wishes(Wish::ManyNodes) {
            let (min, max) = self.dice.pick(&[(2, 2), (3, 3), (1, 3)]);
            resources.nodes = Some(NodeCount { min, max, sizes: Vec::new() });
        }
        if self.wishes(Wish::ManyCpus) {
            let (tasks, cpus) = self.dice.pick(&[(1, 2), (1, 4), (2, 2), (3, 1)]);
            (resources.tasks_per_node, resources.cpus_per_task) = (Some(tasks), Some(cpus));
        }
        if self.wishes(Wish::Memory) {
            resources.memory = Some(MemoryRequest::PerNode(MiB(self.dice.pick(&[0, 3000, 6500]))));
        }
        if [CLOUD, MIXED].contains(&partition) && self.wishes(Wish::LargeMachine) {
            resources.memory = Some(MemoryRequest::PerNode(MiB(25_000)));
        }
        if ![MAIN, URGENT, SAVED].contains(&partition) && self.wishes(Wish::Gpus) {
            resources.gres_per_node = vec![gpus(self.dice.number(1..3).into())];
        }
        if self.wishes(Wish::Licenses) {
            resources.licenses = vec![License { name: LICENSE.into(), count: self.dice.number(1..4) }];
        }
        resources.ports = self.wishes(Wish::Ports).then(|| Ports::Count(self.dice.number(1..4)));
        if self.wishes(Wish::WholeNodes) {
            resources.sharing = Some(self.dice.pick(&[Sharing::Exclusive, Sharing::ExclusiveUser]));
        }
        resources
    }

    /// One of the last few jobs, so that things meet.
    pub fn recent_job(&mut self) -> Option<JobId> {
        let last = self.store.last_job().0;
        (last > 0).then(|| JobId(last - self.dice.number(0..last.min(10))))
    }

    /// They name only families older than `of`'s, so no jobs wait for each other in a ring.
    pub fn draw_dependencies(&mut self, of: Option<JobId>) -> Dependencies {
        use JobEvent::{Ended, Failed, Started, Succeeded, TaskSucceeded};
        let mut conditions = Vec::new();
        for _ in 0..self.dice.number(1..3) {
            let events = [
                Started { delay_minutes: 0 },
                Started { delay_minutes: 1 },
                Ended,
                Succeeded,
                Failed,
                TaskSucceeded,
            ];
            let event = self.dice.pick(&events);
            let other = self.recent_job().and_then(|id| self.store.job(id));
            let on = match other.filter(|other| of.is_none_or(|of| other.family() < of)) {
                Some(other) if self.dice.percent(85) => {
                    let task = other.array_index().filter(|_| self.dice.percent(40));
                    let target =
                        task.map_or(Target::Job(other.family()), |index| Target::Task(other.family(), index));
                    Prerequisite::Job { event, target }
                }
                _ => Prerequisite::Singleton,
            };
            conditions.push(Condition { on, failed: false, due: None });
        }
        Dependencies { any: self.dice.percent(25), conditions }
    }

    /// Some of these exceed their job, and are refused.
    pub fn draw_step(&mut self, job: &Job) -> Vec<StepOrder> {
        let jobs = match job.component {
            Some(part) if self.dice.percent(70) => part.ids().collect(),
            _ => vec![job.id],
        };
        let part = |job| {
            let mut request = StepRequest::default();
            match self.dice.number(0..7) {
                0 | 1 => (request.resources.tasks, request.exact) = (Some(1), true),
                2 => request.overlap = true,
                3 => request.time_limit = Some(TimeLimit::Minutes(1)),
                4 => (request.relative, request.resources.tasks) = (Some(1), Some(1)),
                _ => {}
            }
            let invocation = blob(format!("program {}", self.dice.number(0..3)));
            StepOrder { job, key: self.new_key(), request, invocation }
        };
        jobs.into_iter().map(part).collect()
    }
}
