//! What descriptions come to, by way of `sbatch`'s options.
//!
//! This runs in the controller, so the `sbatch` that it stands for has no variables, no limits and no files.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;

use drover_model::limits::{MAX_ARRAY_SIZE, MAX_COMPONENTS};
use drover_model::{Gid, Invocation, JobRequest, Refusal, Submission, Uid};
use drover_slurm::submit::{Caller, Command, Line, Options};
use drover_slurm::values;
use drover_wire::users;
use jiff::tz::TimeZone;

use super::commands::{fault, sentences};
use super::description::{BY_STEPS, Description};
use super::given::{Given, Kind, YES};
use super::job_fields::FIELDS;
use crate::form::excerpt;
use crate::{Call, Fault};

const UMASK: u32 = 0o022;
const NO_WORK_DIR: &str = "Job cannot be submitted without the current working directory specified.";
/// What `sbatch` tells a job about its own process.
const OF_THE_PROCESS: [&str; 3] = ["SLURM_PRIO_PROCESS", "SLURM_SUBMIT_DIR", "SLURM_SUBMIT_HOST"];

/// A job, checked and ready to send.
pub struct Asked {
    pub submission: Submission,
    options: Options,
    caller: Caller,
}

impl Asked {
    /// `parts` has one description for each component. A job with no name gets `name`.
    pub fn new(call: &mut Call, parts: &mut [Description], name: &str) -> Result<Self, Fault> {
        if parts.len() > MAX_COMPONENTS {
            let (what, limit) = ("the list of components".into(), MAX_COMPONENTS as u64);
            return Err(Refusal::TooLarge { what, limit }.into());
        }
        let caller = Caller {
            environment: Vec::new(),
            work_dir: "/".into(),
            host: call.cluster()?.controller_host.clone(),
            session: 0,
            umask: UMASK,
            nice: 0,
            limits: Vec::new(),
            now: call.now,
            zone: || TimeZone::UTC,
            read: |_, _| Err(io::ErrorKind::PermissionDenied.into()),
        };
        let all = parts.iter_mut().map(|part| component(call, part, name, &caller));
        let mut all = all.collect::<Result<Vec<_>, _>>()?.into_iter();
        let (Some(options), [first, others @ ..]) = (all.next(), &*parts) else {
            return Err(Fault::invalid("there is no description of a job"));
        };
        others.iter().try_for_each(|other| check_follower(&first.given, &other.given))?;
        if first.given.get("array").is_some() && !others.is_empty() {
            let refusal = Fault::from(Refusal::BadArray { max_index: MAX_ARRAY_SIZE - 1 });
            return Err(Fault { description: "a heterogeneous job cannot be an array".into(), ..refusal });
        }
        let options = Options::with_components(options, all);
        let mut submission = options.submission(drover_wire::new_request_key()).map_err(fault)?;
        let is_on = |path| parts.iter().any(|part| part.given.switch(path) == Some(true));
        (submission.immediate, submission.run_as) = (is_on("immediate"), owner(call, &first.given)?);
        Ok(Self { submission, options, caller })
    }

    /// The arguments, variables and limits are the description's, with what the job's steps take over.
    pub fn invocation(&mut self, call: &mut Call, first: &Description) -> Result<Invocation, Fault> {
        let given = BTreeMap::from_iter(first.environment.iter().filter_map(|entry| {
            let pair = entry.split_once('=').filter(|(name, _)| !name.is_empty());
            if pair.is_none() {
                call.warn(format_args!(
                    "Ignoring \"{}\" in environment: it is not NAME=value",
                    excerpt(entry)
                ));
            }
            pair
        }));
        self.caller.environment = given.iter().map(|(name, value)| (name.into(), value.into())).collect();
        self.caller.limits.clone_from(&first.limits);
        self.options.operands = first.argv.iter().map(Into::into).collect();
        let mut invocation = self.options.invocation(&self.caller).map_err(fault)?;
        let added = invocation.environment.iter().filter_map(|it| str::from_utf8(it).ok()?.split_once('='));
        let all = BTreeMap::from_iter(added.filter(|(name, _)| !OF_THE_PROCESS.contains(name)).chain(given));
        invocation.environment =
            all.iter().map(|(name, value)| format!("{name}={value}").into_bytes().into()).collect();
        Ok(invocation)
    }
}

fn component(call: &mut Call, part: &mut Description, name: &str, caller: &Caller) -> Result<Options, Fault> {
    check(call, &part.given)?;
    part.settle_memory()?;
    part.take_computed_priority();
    let words = Vec::from_iter(words(part)?.into_iter().map(OsString::from));
    let line = Line::scan(Command::Sbatch, &words, caller).map_err(fault)?;
    if line.answer().is_some() {
        return Err(Fault::invalid("`help` is not a value"));
    }
    let mut options = line.options(None, caller).map_err(fault)?;
    sentences(&options.warnings).into_iter().for_each(|line| call.warn(line));
    if let Some(wanted) = &options.clusters {
        let own = call.cluster_name()?;
        drover_slurm::messages::check_cluster("sbatch", wanted, &own)
            .map_err(|_| Fault::worded(422, "Invalid cluster name", format_args!("this cluster is {own}")))?;
    }
    let (request, given) = (&mut options.request, &part.given);
    if request.resources.set_aside.is_some() && !call.cluster()?.config.settings.allow_core_spec {
        request.resources.set_aside = None;
        call.warn("Ignoring core_specification and thread_specification: AllowSpecResourcesUsage is off");
    }
    if request.name.is_empty() {
        request.name = name.into();
    }
    request.submit_line.clear();
    request.command = part.argv.first().map(|path| path.as_str().into());
    request.admin_comment = given.get("admin_comment").map(Into::into);
    request.site_factor = given.get("site_factor").and_then(|it| it.parse().ok()).unwrap_or(0);
    if let Some(cpus) = given.get("minimum_cpus") {
        ask_for_cpus(request, values::number(cpus).ok_or(Refusal::BadCpuCount)?);
    }
    Ok(options)
}

/// What no option would check.
fn check(call: &mut Call, given: &Given) -> Result<(), Fault> {
    if !given.get("current_working_directory").is_some_and(|path| path.starts_with('/')) {
        return Err(Fault::worded(422, NO_WORK_DIR, "current_working_directory must be an absolute path"));
    }
    // To `sbatch`, such a list is a file.
    let mut lists = ["required_nodes", "excluded_nodes"].into_iter().filter_map(|path| given.get(path));
    if let Some(list) = lists.find(|list| list.contains('/')) {
        return Err(Refusal::UnknownNode(excerpt(list).into()).into());
    }
    if given.get("job_id").is_some() {
        return Err(Fault::unsupported("job_id: the controller chooses a new job's id"));
    }
    if given.get("minimum_boards_per_node").is_some_and(|boards| boards != "1") {
        return Err(Fault::unsupported("minimum_boards_per_node: a node counts as one board"));
    }
    let idle = [
        ("end_time", "a new job takes time_limit or deadline"),
        ("profile", "no profile is gathered"),
        ("cpu_binding_flags", BY_STEPS),
    ];
    for (path, why) in idle.into_iter().filter(|(path, _)| given.get(path).is_some()) {
        call.warn(format_args!("{path} has no effect: {why}"));
    }
    Ok(())
}

/// Refuses a later component that asks for what only a whole job can have.
fn check_follower(first: &Given, other: &Given) -> Result<(), Fault> {
    if other.get("licenses").is_some() {
        let refusal = Fault::from(Refusal::BadLicense(String::new()));
        return Err(Fault { description: "only the first component may ask for licences".into(), ..refusal });
    }
    let differs = |path: &&str| other.get(path).is_some_and(|own| Some(own) != first.get(path));
    match ["array", "dependency", "user_id", "group_id"].into_iter().find(differs) {
        Some(path) => Err(Fault::unsupported(format_args!("{path}: the first component's holds for all"))),
        None => Ok(()),
    }
}

fn words(part: &Description) -> Result<Vec<String>, Fault> {
    let given = &part.given;
    let mut words =
        Vec::from_iter(given.get("flags").into_iter().flat_map(|it| it.split(',')).map(String::from));
    // Slurm's own commands state the CPUs of a task in both places.
    let per_task = given.get("tres_per_task").and_then(|list| values::per_task(list).ok()?.cpus);
    let is_repeated = per_task.is_some() && per_task == given.get("cpus_per_task").and_then(values::number);
    for field in FIELDS.iter().filter(|field| !(is_repeated && field.path == "cpus_per_task")) {
        match (field.option, field.kind, given.get(field.path)) {
            (Some(option), Kind::Switch, Some(YES)) => words.push(format!("--{option}")),
            (_, Kind::Switch, _) => {}
            (Some(option), _, Some(text)) => words.push(format!("--{option}={text}")),
            _ => {}
        }
    }
    words.extend(given.switch("requeue").map(|may| if may { "--requeue" } else { "--no-requeue" }.into()));
    words.extend((given.switch("kill_on_node_fail") == Some(false)).then(|| "--no-kill".into()));
    let plain = |path| given.get(path).map(String::from);
    let valued = [
        ("nodes", part.node_count()),
        ("exclusive", part.sharing().map(Into::into)),
        ("mail-type", plain("mail_type")),
        ("open-mode", plain("open_mode")),
        ("oom-kill-step", plain("oom_kill_step").filter(|it| it != "65534")),
        ("switches", given.get("wait_for_switch").map(|seconds| format!("@0:{seconds}"))),
        ("distribution", distribution(given)),
        ("mem-bind", memory_binding(given)),
        ("signal", warning_signal(given)),
        ("gpus", of_gpus(given, "tres_per_job")?),
        ("gpus-per-socket", of_gpus(given, "tres_per_socket")?),
        ("cpus-per-gpu", of_gpus(given, "cpus_per_tres")?),
        ("mem-per-gpu", of_gpus(given, "memory_per_tres")?),
    ];
    words.extend(valued.into_iter().filter_map(|(option, text)| Some(format!("--{option}={}", text?))));
    Ok(words)
}

fn distribution(given: &Given) -> Option<String> {
    match (given.get("distribution"), given.get("distribution_plane_size")) {
        (method, Some(size)) if method.is_none_or(|it| it.eq_ignore_ascii_case("plane")) => {
            Some(format!("plane={size}"))
        }
        (method, _) => method.map(Into::into),
    }
}

fn memory_binding(given: &Given) -> Option<String> {
    let list = given.get("memory_binding");
    let Some(kinds) = given.get("memory_binding_type") else { return list.map(Into::into) };
    let (listed, plain): (Vec<_>, Vec<_>) = kinds.split(',').partition(|kind| kind.ends_with(':'));
    let listed = listed.last().map(|kind| format!("{kind}{}", list.unwrap_or_default()));
    Some(Vec::from_iter(plain.into_iter().chain(listed.as_deref())).join(","))
}

fn warning_signal(given: &Given) -> Option<String> {
    let signal = given.get("kill_warning_signal").filter(|signal| *signal != "0")?;
    let flags = given.get("kill_warning_flags").unwrap_or_default();
    let letters = String::from_iter(['R', 'B'].into_iter().filter(|letter| flags.contains(*letter)));
    let colon = if letters.is_empty() { "" } else { ":" };
    Some(format!("{letters}{colon}{signal}@{}", given.get("kill_warning_delay").unwrap_or("60")))
}

/// `gres/gpu:a100:2` as the options for GPUs take it: `a100:2`.
fn of_gpus(given: &Given, path: &str) -> Result<Option<String>, Fault> {
    let Some(list) = given.get(path) else { return Ok(None) };
    let bad = || {
        let advice = format_args!("{path} counts only GPUs, as in gres/gpu:2");
        Fault::worded(422, "Invalid Trackable RESource (TRES) specification", advice)
    };
    let entries = list.split(',').map(|entry| match entry.strip_prefix("gres/gpu").ok_or_else(bad)? {
        "" => Ok("1".into()),
        rest => Ok(rest.strip_prefix([':', '=']).ok_or_else(bad)?.replace('=', ":")),
    });
    Ok(Some(entries.collect::<Result<Vec<String>, Fault>>()?.join(",")))
}

/// As `scontrol update NumCPUs=` does, unless the tasks take as many already.
fn ask_for_cpus(request: &mut JobRequest, cpus: u32) {
    let asked = &mut request.resources;
    let named = u32::try_from(asked.required_nodes.len()).unwrap_or(u32::MAX);
    let nodes = asked.nodes.as_ref().map_or(named, |count| count.min).max(1);
    let tasks = asked.tasks.unwrap_or(nodes.saturating_mul(asked.tasks_per_node.unwrap_or(1)));
    if cpus > tasks.saturating_mul(asked.cpus_per_task.unwrap_or(1)) {
        asked.min_cpus_per_node = asked.min_cpus_per_node.max(Some(cpus.div_ceil(nodes)));
    }
}

/// `None` for the caller. The controller checks the right to choose another, too.
fn owner(call: &Call, given: &Given) -> Result<Option<(Uid, Gid)>, Fault> {
    let unknown =
        |words, name| Fault::worded(422, words, format_args!("{} is not known here", excerpt(name)));
    let no_user =
        || unknown("Unable to resolve user ID to user name", given.get("user_id").unwrap_or_default());
    let own = (call.caller.uid, call.caller.gid);
    let uid = given.get("user_id").map_or(Some(own.0), users::uid).ok_or_else(no_user)?;
    let gid = match given.get("group_id") {
        Some(name) => {
            users::gid(name).ok_or_else(|| unknown("Unable to resolve group ID to group name", name))?
        }
        None if uid == own.0 => own.1,
        None => users::primary_gid(uid).ok_or_else(no_user)?,
    };
    match (uid, gid) {
        chosen if chosen == own => Ok(None),
        _ if own.0 != Uid::ROOT => {
            let words = if uid == own.0 { "Invalid group id" } else { "Invalid user id" };
            Err(Fault::worded(403, words, "only root may choose a job's user or group"))
        }
        chosen => Ok(Some(chosen)),
    }
}
