//! `scontrol show` and `ping`.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::Read;

use drover_model::limits::MAX_MESSAGE_BYTES;
use drover_model::{ClusterView, JobFilter, JobRef, JobState, NodeView, QueueQuery, Refusal, Uid, hostlist};
use drover_slurm::scontrol::{self, Entity, Subject, Verbosity, show};
use drover_slurm::{Failure, conf, display, values};
use drover_wire::Client;

use super::{Session, failed, only, print, users, warn};

pub(super) fn ping() -> Result<(), Failure> {
    match Client::from_environment().impatient().cluster() {
        Ok(cluster) => print(show::ping(&cluster.controller_host, true)),
        Err(error) => {
            print(show::ping(&nix::unistd::gethostname().unwrap_or_default().to_string_lossy(), false))?;
            Err(Failure::silent(1).hint(error))
        }
    }
}

/// Slurm exits with 0 whatever is wrong with this list.
fn host_names(list: Option<String>) -> Result<(), Failure> {
    let list = list.or_else(|| {
        ["SLURM_JOB_NODELIST", "SLURM_NODELIST"].iter().find_map(|name| std::env::var(name).ok())
    });
    let list = list.ok_or_else(|| Failure::error(0, "scontrol", "host list is empty"))?;
    print(
        show::host_names(&list)
            .map_err(|cause| Failure::new(0, format_args!("Invalid hostlist: {list}")).hint(cause))?,
    )
}

fn host_list(source: Option<String>, sorted: bool) -> Result<(), Failure> {
    let source = source.ok_or_else(|| {
        Failure::new(1, "invalid encode argument").hint("name the hosts, a file of them, or -")
    })?;
    let read = |reader: &mut dyn Read| std::io::read_to_string(reader.take(MAX_MESSAGE_BYTES as u64));
    let list = match source.as_str() {
        "-" => read(&mut std::io::stdin()),
        path if path.starts_with('/') => std::fs::File::open(path).and_then(|mut file| read(&mut file)),
        list => Ok(list.to_owned()),
    };
    let list = list.map_err(|cause| Failure::new(1, format_args!("Can not open {source}")).hint(cause))?;
    print(
        show::host_list(&list, sorted)
            .map_err(|cause| Failure::new(1, format_args!("Invalid hostlist: {source}")).hint(cause))?,
    )
}

pub(super) fn node_names(list: &str) -> Result<Vec<String>, Failure> {
    hostlist::expand(list)
        .map_err(|cause| Failure::new(1, format_args!("unable to parse node list {list}")).hint(cause))
}

impl Session {
    pub(super) fn show(&mut self, entity: Entity, id: Option<String>) -> Result<(), Failure> {
        let subject = match entity {
            Entity::Gauges => return self.show_gauges(Default::default()),
            Entity::HostNames => return host_names(id),
            Entity::HostList => return host_list(id, false),
            Entity::HostListSorted => return host_list(id, true),
            Entity::Cluster(subject) => subject,
        };
        warn(&self.clock.complaint("scontrol").unwrap_or_default());
        let id = id.as_deref().filter(|id| !id.is_empty());
        match subject {
            Subject::Aliases => self.show_aliases(id),
            Subject::Config => self.show_config(),
            Subject::Jobs => self.show_jobs(id),
            Subject::Licenses => self.show_licenses(id),
            Subject::Nodes => self.show_nodes(id),
            Subject::Partitions => self.show_partitions(id),
            Subject::Reservations => self.show_reservations(id),
            Subject::Steps => self.show_steps(id),
            Subject::Topology => {
                print(show::topology(&self.cluster("slurm_load_topo error: ")?.config.settings.fabric, id)?)
            }
        }
    }

    fn cluster(&mut self, prefix: &str) -> Result<ClusterView, Failure> {
        self.client.cluster().map_err(|error| failed(prefix, &error))
    }

    pub(super) fn nodes(&mut self) -> Result<Vec<NodeView>, Failure> {
        self.client.nodes().map_err(|error| failed("slurm_load_node error: ", &error))
    }

    pub(super) fn count_records(&self, count: usize) -> Result<(), Failure> {
        if self.style.verbosity != Verbosity::Verbose {
            return Ok(());
        }
        print(format!("last_update_time={}, records={count}\n", self.clock.timestamp(self.clock.now)))
    }

    /// Prints the records. If there are none, `id` was not found, or else there are no `things`.
    pub(super) fn print_found(
        &self,
        records: String,
        thing: &str,
        id: Option<&str>,
        things: &str,
    ) -> Result<(), Failure> {
        match id {
            _ if !records.is_empty() => print(records),
            Some(id) => self.notice(format_args!("{thing} {id} not found")).and(Err(Failure::silent(1))),
            None => self.notice(format_args!("No {things} in the system")),
        }
    }

    pub(super) fn query(&self, job: Option<&JobRef>) -> QueueQuery {
        job.map_or_else(|| QueueQuery { hide_hidden: !self.style.all, ..QueueQuery::default() }, only)
    }

    pub(super) fn show_gauges(&mut self, query: drover_model::GaugeQuery) -> Result<(), Failure> {
        let prefix = "slurm_load_assoc_mgr_info error: ";
        let gauges = self.client.gauges(query.clone()).map_err(|error| failed(prefix, &error))?;
        let config = self.cluster(prefix)?.config;
        print(scontrol::assoc_mgr::show(&query, &gauges, &config, self.style, &users::uid))
    }

    fn show_config(&mut self) -> Result<(), Failure> {
        let cluster = self.cluster("slurm_load_ctl_conf error: ")?;
        print(conf::show(&cluster, &self.clock, &users::user_name(cluster.controller_user)))
    }

    fn show_jobs(&mut self, id: Option<&str>) -> Result<(), Failure> {
        let unknown = |prefix| scontrol::refused(prefix, &Refusal::UnknownJob);
        let job = id.map(|id| {
            values::job_ref(id).ok_or_else(|| self.unless_quiet(unknown("scontrol_print_job error: ")))
        });
        let job = job.transpose()?;
        let views = self.find(QueueQuery { with_forecast: true, ..self.query(job.as_ref()) })?;
        // A task that an array lacks is not found; a job that is gone is an invalid id.
        if let Some(job) = job.filter(|_| views.is_empty())
            && (matches!(job, JobRef::Id(_)) || self.find(only(&JobRef::Id(job.id())))?.is_empty())
        {
            return Err(self.unless_quiet(unknown("slurm_load_jobs error: ")));
        }
        self.count_records(views.len())?;
        let length = display::indexes_length(std::env::var("SLURM_BITSTR_LEN").ok().as_deref());
        let cluster = self.cluster("slurm_load_jobs error: ")?;
        let records = views
            .iter()
            .map(|view| show::job(view, &cluster.config.settings, self.style, &self.clock, length));
        self.print_found(records.collect(), "Job", id, "jobs")
    }

    pub(super) fn show_completing(&mut self) -> Result<(), Failure> {
        let filter = JobFilter { states: Some(vec![JobState::Completing]), ..JobFilter::default() };
        let views = self.find(QueueQuery { filter, ..QueueQuery::default() })?;
        print(views.iter().map(|view| show::completing(view, &self.clock)).collect::<String>())
    }

    fn show_steps(&mut self, id: Option<&str>) -> Result<(), Failure> {
        let unknown = || {
            let prefix = format!(
                "scontrol: error: scontrol_print_step: slurm_get_job_steps({}) failed: ",
                id.unwrap_or_default()
            );
            scontrol::refused(&prefix, &Refusal::UnknownJob)
        };
        let (job, number) = id.map(|id| values::step_ref(id).ok_or_else(unknown)).transpose()?.unzip();
        let number = number.flatten();
        let views = self.find(QueueQuery { with_steps: true, ..self.query(job.as_ref()) })?;
        if job.is_some() && views.is_empty() {
            return Err(self.unless_quiet(unknown()));
        }
        let steps = views.iter().flat_map(|view| view.steps.iter().map(move |step| (&view.job, step)));
        let steps: Vec<_> =
            steps.filter(|(_, step)| number.is_none_or(|number| number == step.id.number)).collect();
        self.count_records(steps.len())?;
        let records = steps.iter().map(|(job, step)| show::step(job, step, self.style, &self.clock));
        let name = id.map(|id| if number.is_some() { id.to_owned() } else { format!("{id}.") });
        self.print_found(records.collect(), "Job step", name.as_deref(), "job steps")
    }

    fn show_nodes(&mut self, list: Option<&str>) -> Result<(), Failure> {
        let names = list.map(node_names).transpose()?;
        let ClusterView { controller_user, config, .. } = self.cluster("slurm_load_node error: ")?;
        let mut nodes = self.nodes()?;
        nodes.retain(|view| self.style.future || !view.node.marks.is_future);
        self.count_records(nodes.len())?;
        // Looking a user up may ask a server, so it is done once for each.
        let authors = RefCell::new(HashMap::new());
        let author = |uid: Option<Uid>| {
            let uid = uid.unwrap_or(controller_user);
            authors.borrow_mut().entry(uid).or_insert_with(|| users::user_name(uid)).clone()
        };
        let record = |view| show::node(view, &config, self.style, &self.clock, &author);
        let Some(names) = names else {
            return self.print_found(nodes.iter().map(record).collect(), "Node", None, "nodes");
        };
        let by_name: HashMap<_, _> = nodes.iter().map(|view| (view.node.name.as_str(), view)).collect();
        let mut result = Ok(());
        for name in &names {
            let found = by_name.get(name.as_str()).map(|view| record(view));
            result = result.and(self.print_found(found.unwrap_or_default(), "Node", Some(name), "nodes"));
        }
        result
    }

    /// No node listens on a port, so that is shown as 0.
    pub(super) fn show_addresses(&mut self, list: &str) -> Result<(), Failure> {
        let invalid = || Failure::error(1, "scontrol", "Invalid node name specified");
        let names = hostlist::expand(list).map_err(|cause| invalid().hint(cause))?;
        let nodes = self.nodes()?;
        let addresses: HashMap<_, _> =
            nodes.iter().map(|view| (view.node.name.as_str(), view.node.shown_address())).collect();
        let line = |name: &String| match addresses.get(name.as_str()).ok_or_else(invalid)? {
            Some(address) => Ok(format!("{name}: {address}:0\n")),
            None => Err(Failure::error(
                1,
                "scontrol",
                format_args!("{name} has no address until it has registered"),
            )),
        };
        print(names.iter().map(line).collect::<Result<String, _>>()?)
    }

    fn show_partitions(&mut self, name: Option<&str>) -> Result<(), Failure> {
        let failed = |error| failed("slurm_load_partitions error: ", &error);
        let cluster = self.client.cluster_with_partitions().map_err(failed)?;
        let nodes = self.client.node_outlines().map_err(failed)?;
        let sees_all = self.style.all || [Uid::ROOT, cluster.controller_user].contains(&users::current_uid());
        let visible: Vec<_> = cluster
            .config
            .partitions
            .iter()
            .filter(|partition| sees_all || !cluster.hides(partition))
            .collect();
        self.count_records(visible.len())?;
        let wanted =
            visible.iter().filter(|partition| name.is_none_or(|name| partition.name.as_str() == name));
        let records = wanted.map(|&partition| {
            let mut partition = partition.clone();
            partition.access.bars_root.get_or_insert(cluster.config.settings.policy.bars_root);
            show::partition(&partition, &nodes, &cluster.config.settings, self.style)
        });
        self.print_found(records.collect(), "Partition", name, "partitions")
    }

    fn show_licenses(&mut self, name: Option<&str>) -> Result<(), Failure> {
        let cluster = self.cluster("slurm_load_license error: ")?;
        let licenses = &cluster.config.settings.licenses;
        if licenses.is_empty() {
            return self.notice("No licenses configured in Slurm.");
        }
        let active = self.reservations()?.into_iter().filter(|reservation| reservation.has_begun);
        let reserved = Vec::from_iter(active.flat_map(|reservation| reservation.licenses));
        let wanted = licenses.iter().filter(|license| name.is_none_or(|name| license.name == name));
        print(
            wanted
                .map(|license| show::license(license, &cluster.licenses_in_use, &reserved, self.style))
                .collect::<String>(),
        )
    }
}
