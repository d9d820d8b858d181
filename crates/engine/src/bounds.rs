//! The bounds on a request's texts, lists and counts.

use drover_model::limits::{
    MAX_HOSTS, MAX_LIST_ITEMS, MAX_SUBMIT_LINE_BYTES, MAX_TASKS, MAX_TEXT_BYTES, check_size,
};
use drover_model::{Distribution, JobRequest, NodeCount, Refusal, Resources};

pub(crate) fn check_sizes(request: &JobRequest) -> Result<(), Refusal> {
    let texts = [
        ("job name", Some(&*request.name)),
        ("working directory", Some(&*request.work_dir)),
        ("submit host", Some(&*request.submit_host)),
        ("command", request.command.as_deref()),
        ("comment", request.comment.as_deref()),
        ("mail address", request.mail.as_ref().and_then(|mail| mail.address.as_deref())),
        ("administrator's comment", request.admin_comment.as_deref()),
        ("account", request.account.as_deref()),
        ("QOS", request.qos.as_deref()),
        ("security label", request.resources.label.as_deref()),
        ("WCKey", request.wckey.as_deref()),
        ("input file name", request.files.input.as_deref()),
        ("output file name", request.files.output.as_deref()),
        ("error file name", request.files.error.as_deref()),
    ];
    for (what, text) in texts {
        check_size(what, text.map_or(0, str::len), MAX_TEXT_BYTES)?;
    }
    check_size("partition list", request.partitions.len(), MAX_LIST_ITEMS)?;
    check_size("command line", request.submit_line.len(), MAX_SUBMIT_LINE_BYTES)
}

/// Refuses counts that mean nothing, and lists that are too long to weigh.
pub(crate) fn check_counts(resources: &Resources) -> Result<(), Refusal> {
    check_size("node list", resources.required_nodes.len().max(resources.excluded_nodes.len()), MAX_HOSTS)?;
    check_size("resource list", resources.all_gres().count().max(resources.licenses.len()), MAX_LIST_ITEMS)?;
    for constraint in
        [&resources.constraint, &resources.preference, &resources.batch_constraint].into_iter().flatten()
    {
        check_size("constraint", constraint.text.len().max(constraint.features().len()), MAX_TEXT_BYTES)?;
    }
    let tasks = [
        resources.tasks,
        resources.tasks_per_node,
        resources.tasks_per_socket,
        resources.tasks_per_core,
        resources.tasks_per_gpu,
    ];
    if tasks.into_iter().flatten().any(|count| count == 0 || count > MAX_TASKS) {
        return Err(Refusal::BadTaskCount);
    }
    if [resources.cpus_per_task, resources.cpus_per_gpu, resources.threads_per_core].contains(&Some(0)) {
        return Err(Refusal::BadCpuCount);
    }
    check_size("list of tasks' nodes", resources.task_nodes.len(), MAX_TASKS as usize)?;
    if resources.distribution == Some(Distribution::Arbitrary) {
        let listed: std::collections::BTreeSet<_> = resources.task_nodes.iter().collect();
        let agrees = |count: &NodeCount| (count.min..=count.max).contains(&(listed.len() as u32));
        if listed.is_empty()
            || listed != resources.required_nodes.iter().collect()
            || !resources.nodes.as_ref().is_none_or(agrees)
        {
            return Err(Refusal::BadNodeCount);
        }
    }
    let Some(nodes) = &resources.nodes else { return Ok(()) };
    check_size("list of node counts", nodes.sizes.len(), MAX_LIST_ITEMS)?;
    if nodes.max == 0 || nodes.min > nodes.max || nodes.sizes.contains(&0) {
        return Err(Refusal::BadNodeCount);
    }
    if resources.tasks.is_some_and(|tasks| tasks < nodes.min) { Err(Refusal::BadTaskCount) } else { Ok(()) }
}
