//! What the options for GPUs, other generic resources and licences come to.

use drover_model::limits::MAX_TEXT_BYTES;
use drover_model::{GPU, Gres, License, MemoryRequest, Refusal, Resources, SHARD};

use super::Options;
use crate::Failure;
use crate::values::{self, PerTask};

const BAD_GRES: &str = "Invalid generic resource (gres) specification";
const BAD_TRES: &str = "Invalid Trackable RESource (TRES) specification";

impl Options {
    pub(super) fn per_task(&self) -> Result<PerTask, Failure> {
        values::per_task(self.list("tres-per-task")?).map_err(|entry| {
            let failure = match entry.split(['=', ':', '/']).next().unwrap_or_default() {
                "cpu" => self.command.fatal(format_args!("Invalid --tres-per-task={entry}")),
                kind @ ("bb" | "billing" | "energy" | "fs" | "mem" | "node" | "pages" | "vmem") => {
                    self.command.fatal(format_args!("Invalid TRES for --tres-per-task: {kind}"))
                }
                _ => Failure::new(1, self.refusal_prefix() + BAD_TRES),
            };
            failure.hint("--tres-per-task takes cpu=N, gres/NAME[:TYPE]=N and license/NAME=N")
        })
    }

    pub(super) fn settle_gres(&mut self, per_task: Vec<Gres>) -> Result<(), Failure> {
        let mut lists = [
            ("gres", self.gres_list(self.list("gres")?)?),
            ("tres-per-task", per_task),
            ("gpus-per-node", self.gpu_list("gpus-per-node")?),
            ("gpus-per-task", self.gpu_list("gpus-per-task")?),
            ("gpus-per-socket", self.gpu_list("gpus-per-socket")?),
            ("gpus", self.gpu_list("gpus")?),
        ];
        let wants_none = self.list("gres")?.eq_ignore_ascii_case("none");
        // A step that counts its own GPUs is not bound by how its job counted them.
        let counts_gpus = |(option, list): &(&str, Vec<Gres>)| self.has_written(option) && has_gpus(list);
        if self.job.is_some() && (wants_none || lists.iter().any(counts_gpus)) {
            let inherited = lists.iter_mut().filter(|(option, _)| !self.has_written(option));
            inherited.for_each(|(_, list)| list.retain(|gres| !wants_none && gres.name != GPU));
            let is_inherited = !self.has_written("ntasks-per-gpu");
            self.request.resources.tasks_per_gpu.take_if(|_| is_inherited);
        }
        let [gres, tres, gpus_per_node, gpus_per_task, per_socket, mut total] = lists.map(|(_, list)| list);
        if total.len() > 1 {
            return Err(self.command.unsupported("--gpus with several types", "use --gpus-per-node"));
        }
        if has_gpus(&tres) && self.has_written("tres-per-task") && self.has_written("gpus-per-task") {
            let message =
                "You can not have --tres-per-task=gres/gpu= and --gpus-per-task please use one or the other";
            return Err(self.command.fatal(message));
        }
        let per_node = self.merged(("gres", gres), ("gpus-per-node", gpus_per_node));
        let per_task = self.merged(("tres-per-task", tres), ("gpus-per-task", gpus_per_task));
        let mut lists = [per_node, per_socket, per_task, std::mem::take(&mut total)];
        let named_any = wants_none || lists.iter().any(|list| !list.is_empty());
        lists.iter_mut().for_each(|list| list.retain(|gres| gres.count > 0));
        // A step that names none at all would get all of its job's.
        if self.job.is_some() && named_any && lists.iter().all(Vec::is_empty) {
            lists[0].push(Gres { name: GPU.into(), kind: None, count: 0 });
        }
        let resources = &mut self.request.resources;
        [resources.gres_per_node, resources.gres_per_socket, resources.gres_per_task, total] = lists;
        resources.gpus = total.pop().map(Box::new);
        self.refuse_gres_conflicts()
    }

    /// A `--gpus-per-*` option adds to the list that it is short for. If both name GPUs, the list
    /// holds, unless it only comes from a variable.
    fn merged(&self, (general, mut list): (&str, Vec<Gres>), (short, gpus): (&str, Vec<Gres>)) -> Vec<Gres> {
        let yields = has_gpus(&list) && (self.has_written(general) || !self.has_written(short));
        if !gpus.is_empty() && !yields {
            list.retain(|gres| gres.name != GPU);
            list.extend(gpus);
        }
        list
    }

    fn refuse_gres_conflicts(&mut self) -> Result<(), Failure> {
        // A step's tasks for each node may be its job's, which no longer count.
        if self.has_written("ntasks-per-gpu") && !self.has_written("ntasks-per-node") {
            self.request.resources.tasks_per_node = None;
        }
        let asked = &self.request.resources;
        let rivals = [
            ("gpus-per-task", has_gpus(&asked.gres_per_task)),
            ("gpus-per-socket", has_gpus(&asked.gres_per_socket)),
            ("ntasks-per-node", asked.tasks_per_node.is_some()),
        ];
        let is_mixed = |list: &[Gres]| {
            list.iter().any(|a| a.kind.is_none() && list.iter().any(|b| a.name == b.name && b.kind.is_some()))
        };
        let names = |name| asked.all_gres().any(|gres| gres.name == name && gres.count > 0);
        if let Some((rival, _)) =
            rivals.iter().find(|(_, is_given)| *is_given && asked.tasks_per_gpu.is_some())
        {
            Err(self.command.fatal(format_args!(
                "--{rival} is mutually exclusive with --ntasks-per-gpu and SLURM_NTASKS_PER_GPU"
            )))
        } else if is_mixed(&asked.gres_per_node) || is_mixed(&asked.gres_per_task) {
            Err(self.command.error("Invalid GRES specification (with and without type identification)"))
        } else if names(GPU) && names(SHARD) {
            Err(self.command.error(BAD_GRES).hint("ask for whole GPUs or for shards, not both"))
        } else {
            Ok(())
        }
    }

    /// Derives a job's tasks from its GPUs where Slurm does, and refuses counts that disagree. A
    /// step's counts are weighed against its job instead.
    pub(super) fn settle_gpu_counts(&mut self) -> Result<(), Failure> {
        if self.job.is_some() {
            return Ok(());
        }
        let asked = &mut self.request.resources;
        if self.command == super::Command::Srun
            && asked.nodes.is_none()
            && asked.gpus.is_none()
            && !asked.gres_per_task.is_empty()
        {
            asked.tasks = asked.tasks.or(asked.tasks_per_node);
        }
        derive_tasks(asked);
        disagreement(&self.request.resources).map_or(Ok(()), |cause| {
            let failure = self.command.error(BAD_GRES);
            Err(Failure { stderr: self.command.error(cause).stderr + &failure.stderr, ..failure })
        })
    }

    /// The counts must be settled first, since licences for each task are multiplied out here.
    pub(super) fn settle_licenses(&mut self) -> Result<(), Failure> {
        let bad = || self.refusal(&Refusal::BadLicense(String::new()), "write NAME[:COUNT], as in matlab:2");
        let mut licenses = values::licenses(self.list("licenses")?).ok_or_else(bad)?;
        let asked = &self.request.resources;
        let nodes = asked.nodes.as_ref().map_or(1, |nodes| nodes.min);
        let tasks = asked.tasks.unwrap_or(nodes.saturating_mul(asked.tasks_per_node.unwrap_or(1)));
        for each in &asked.licenses_per_task {
            let count = each.count.saturating_mul(tasks);
            match licenses.iter_mut().find(|license| license.name == each.name) {
                Some(license) => license.count = license.count.saturating_add(count),
                None => licenses.push(License { count, ..each.clone() }),
            }
        }
        self.request.resources.licenses = licenses;
        Ok(())
    }

    fn gres_list(&self, text: &str) -> Result<Vec<Gres>, Failure> {
        values::gres(text)
            .ok_or_else(|| self.command.error(BAD_TRES).hint("write NAME[:TYPE][:COUNT], as in gpu:a100:2"))
    }

    fn gpu_list(&self, option: &str) -> Result<Vec<Gres>, Failure> {
        self.gres_list(
            &self
                .list(option)?
                .split_terminator(',')
                .map(|entry| format!("gpu:{entry},"))
                .collect::<String>(),
        )
    }

    fn list(&self, option: &str) -> Result<&str, Failure> {
        let text = self.text(option).unwrap_or_default();
        self.command.within_limit(&format!("the value of --{option}"), text.len(), MAX_TEXT_BYTES)?;
        Ok(text)
    }
}

fn has_gpus(list: &[Gres]) -> bool {
    list.iter().any(|gres| gres.name == GPU)
}

fn count_gpus<'a>(list: impl IntoIterator<Item = &'a Gres>) -> u64 {
    list.into_iter().filter(|gres| gres.name == GPU).map(|gres| gres.count).fold(0, u64::saturating_add)
}

fn derive_tasks(asked: &mut Resources) {
    let nodes = asked.nodes.as_ref().filter(|nodes| nodes.min == nodes.max).map(|nodes| nodes.min);
    let (total, per_task) = (count_gpus(asked.gpus.as_deref()), count_gpus(&asked.gres_per_task));
    let counts_per_task = !asked.gres_per_task.is_empty() || !asked.licenses_per_task.is_empty();
    let derived = match (total.checked_div(per_task), asked.tasks_per_gpu) {
        (Some(tasks @ 1..), _) => u32::try_from(tasks).ok(),
        (_, Some(each)) if count_gpus(asked.all_gres()) == 0 => nodes.map(|nodes| nodes.saturating_mul(each)),
        // GPUs for each node say how many tasks each has.
        _ if counts_per_task && !has_gpus(&asked.gres_per_node) => {
            nodes.map(|nodes| nodes.saturating_mul(asked.tasks_per_node.unwrap_or(1)))
        }
        _ => None,
    };
    asked.tasks = asked.tasks.or(derived);
}

/// Slurm's words for the first two counts that cannot both hold.
fn disagreement(asked: &Resources) -> Option<String> {
    const SPEC: &str = "Failed to validate job spec";
    let [per_node, per_socket, per_task] =
        [&asked.gres_per_node, &asked.gres_per_socket, &asked.gres_per_task].map(count_gpus);
    let (total, tasks) = (count_gpus(asked.gpus.as_deref()), asked.tasks.map(u64::from));
    let (min, max) = asked.nodes.as_ref().map_or((1, u64::MAX), |nodes| (nodes.min.into(), nodes.max.into()));
    let has_any = count_gpus(asked.all_gres()) > 0 || asked.tasks_per_gpu.is_some();
    let exceeds = |part: u64, whole: u64| whole > 0 && part > whole;
    let divides = |part: u64, whole: u64| part == 0 || whole.is_multiple_of(part);
    let nodes_needed = total.checked_div(per_node).filter(|nodes| *nodes > 0);
    Some(match (asked.cpus_per_gpu, asked.memory) {
        (Some(cpus), _) if !has_any => {
            format!("Requested cpus_per_tres=gres/gpu:{cpus} but did not request any GPU.")
        }
        (_, Some(MemoryRequest::PerGpu(memory))) if !has_any => {
            format!("Requested mem_per_tres=gres/gpu:{} but did not request any GPU.", memory.0)
        }
        _ if exceeds(per_node, total) || exceeds(per_socket, total) || exceeds(per_socket, per_node) => {
            "Failed to ensure --gpus >= --gres=gpu/--gpus-per-node >= --gpus-per-socket".into()
        }
        _ if exceeds(per_task, total) || exceeds(per_task, per_node) => {
            "Failed to ensure --gpus >= --gpus-per-task".into()
        }
        _ if per_socket > 0 && asked.sockets_per_node.is_none() => {
            "--gpus-per-socket option requires --sockets-per-node specification".into()
        }
        _ if exceeds(min, total) => format!("{SPEC}, --gpus < -N"),
        _ if !divides(per_node, total) => format!("{SPEC}, --gpus is not multiple of --gres=gpu/--gpus-per-node"),
        _ if nodes_needed.is_some_and(|nodes| nodes < min || nodes > max) => format!(
            "{SPEC}. Based on --gpu and --gres=gpu/--gpus-per-node required nodes ({}) doesn't fall between \
             min_nodes ({min}) and max_nodes ({max}) boundaries.",
            total / per_node
        ),
        _ if !divides(per_task, total) => format!("{SPEC}, --gpus not multiple of --gpus-per-task"),
        _ if total > 0 && per_task > 0 && tasks != Some(total / per_task) => format!(
            "{SPEC}. Based on --gpus and --gpus-per-task number of requested tasks differ from -n/--ntasks."
        ),
        _ if !asked.gres_per_task.is_empty() && tasks.is_none() && min != max => format!(
            "{SPEC}. --gpus-per-task or --tres-per-task used without either --gpus or -n/--ntasks is not allowed."
        ),
        _ if asked.tasks_per_gpu.is_some() && tasks.is_none() && total == 0 && per_node == 0 => {
            "gres_job_state_validate: --ntasks-per-tres needs either a GRES GPU specification or a node/ntask \
             specification"
                .into()
        }
        _ if !divides(asked.tasks_per_gpu.unwrap_or(0).into(), tasks.unwrap_or(0)) => {
            format!("{SPEC}, -n/--ntasks has to be a multiple of --ntasks-per-gpu.")
        }
        _ => return None,
    })
}
