//! Options for the nodes, CPUs and memory that a job or step asks for.

use drover_model::{Ports, SetAside, Sharing};

use super::{Given, Options, Row, read_later, set, works};
use crate::Failure;
use crate::getopt::Takes::{Nothing, OptionalValue, Value};
use crate::submit::options::Hint;

#[rustfmt::skip]
pub const ROWS: &[Row] = &[
    read_later("batch", Value("FEATURES"), "Run the script on a node with these features")
        .sbatch(&["SBATCH_BATCH"]),
    read_later("constraint", Value("FEATURES"), "Use nodes with these features, as in a&(b|c), [a|b] or [a*2&b*4]")
        .short('C').sbatch(&["SBATCH_CONSTRAINT"]).srun(&["SLURM_CONSTRAINT"]).salloc(&["SALLOC_CONSTRAINT"]),
    works("contiguous", Nothing, "Use nodes that are neighbours",
        |o, _| set(&mut o.request.resources.contiguous, true))
        .all(),
    works("core-spec", Value("N"), "Take whole nodes, and leave N cores of each to the system",
        |o, v| set(&mut o.request.resources.set_aside, Some(SetAside::Cores(v.number(v.text(), 0)?))))
        .short('S').sbatch(&["SBATCH_CORE_SPEC"]).srun(&["SLURM_CORE_SPEC"]).salloc(&["SALLOC_CORE_SPEC"]),
    works("cores-per-socket", Value("N"), "Use nodes with at least N cores in a socket",
        |o, v| set(&mut o.request.resources.cores_per_socket, v.count()?))
        .all(),
    works("cpus-per-task", Value("N"), "Give each task N CPUs",
        |o, v| set(&mut o.request.resources.cpus_per_task, v.count()?))
        .short('c').sbatch(&[]).srun(&["SLURM_CPUS_PER_TASK"]).salloc(&[]),
    works("distribution", Value("METHOD"), "Deal tasks to nodes by block, cyclic, plane=N or arbitrary, and Pack or NoPack",
        |o, v| set(&mut o.request.resources.distribution, v.distribution()?))
        .short('m').sbatch(&["SBATCH_DISTRIBUTION"]).srun(&["SLURM_DISTRIBUTION"]).salloc(&[]),
    read_later("exclude", Value("HOSTS"), "Stay off these nodes")
        .short('x').all(),
    works("exclusive", OptionalValue("user|mcs|topo"), "Take whole nodes or blocks, or share nodes only with your own jobs or label",
        exclusive)
        .sbatch(&["SBATCH_EXCLUSIVE"]).srun(&["SLURM_EXCLUSIVE"]).salloc(&["SALLOC_EXCLUSIVE"]),
    works("extra-node-info", Value("S[:C[:T]]"), "Use nodes with at least these sockets, cores and threads",
        node_shape)
        .short('B').all(),
    works("hint", Value("KIND"), "Choose threads for compute_bound, memory_bound or [no]multithread work",
        hint)
        .sbatch(&["SLURM_HINT", "SBATCH_HINT"]).srun(&["SLURM_HINT"]).salloc(&["SLURM_HINT", "SALLOC_HINT"]),
    read_later("licenses", Value("LIST"), "Take these licences, as in matlab:2")
        .short('L').all(),
    works("mcs-label", Value("LABEL"), "Label the job, for --exclusive=mcs",
        |o, v| set(&mut o.request.resources.label, v.name()?))
        .all(),
    works("mem", Value("SIZE"), "Take this much memory on each node; 0 takes all of it",
        |o, v| set(&mut o.memory_per_node, v.memory()?))
        .sbatch(&["SBATCH_MEM_PER_NODE"]).srun(&["SLURM_MEM_PER_NODE"]).salloc(&["SALLOC_MEM_PER_NODE"]),
    works("mem-per-cpu", Value("SIZE"), "Take this much memory for each CPU",
        |o, v| set(&mut o.memory_per_cpu, v.memory()?))
        .sbatch(&["SBATCH_MEM_PER_CPU"]).srun(&["SLURM_MEM_PER_CPU"]).salloc(&["SALLOC_MEM_PER_CPU"]),
    works("mincpus", Value("N"), "Take at least N CPUs on each node",
        |o, v| set(&mut o.request.resources.min_cpus_per_node, v.count()?))
        .all(),
    read_later("nodefile", Value("FILE"), "Use the nodes that this file lists")
        .short('F').all(),
    read_later("nodelist", Value("HOSTS"), "Use these nodes")
        .short('w').all(),
    works("nodes", Value("MIN[-MAX]"), "Use this many nodes",
        |o, v| set(&mut o.request.resources.nodes, v.node_count()?))
        .short('N').sbatch(&[]).srun(&["SLURM_NNODES", "SLURM_JOB_NUM_NODES"]).salloc(&[]),
    works("ntasks", Value("N"), "Make room for N tasks",
        |o, v| set(&mut o.request.resources.tasks, v.count()?))
        .short('n').sbatch(&[]).srun(&["SLURM_NPROCS", "SLURM_NTASKS"]).salloc(&[]),
    works("ntasks-per-core", Value("N"), "Put at most N tasks on a core",
        |o, v| set(&mut o.request.resources.tasks_per_core, v.count()?))
        .sbatch(&[]).srun(&["SLURM_NTASKS_PER_CORE"]).salloc(&[]),
    works("ntasks-per-node", Value("N"), "Put N tasks on each node, or at most N with --ntasks",
        |o, v| set(&mut o.request.resources.tasks_per_node, v.count()?))
        .sbatch(&[]).srun(&["SLURM_NTASKS_PER_NODE"]).salloc(&[]),
    works("ntasks-per-socket", Value("N"), "Put at most N tasks on a socket",
        |o, v| set(&mut o.request.resources.tasks_per_socket, v.count()?))
        .sbatch(&[]).srun(&["SLURM_NTASKS_PER_SOCKET"]).salloc(&[]),
    works("overcommit", Nothing, "Let the tasks on a node share one task's CPUs",
        |o, _| set(&mut o.request.resources.overcommit, true))
        .short('O').sbatch(&["SBATCH_OVERCOMMIT"]).srun(&["SLURM_OVERCOMMIT"]).salloc(&["SALLOC_OVERCOMMIT"]),
    works("oversubscribe", Nothing, "Share CPUs with other jobs, if the partition allows it",
        |o, _| set(&mut o.request.resources.sharing, Some(Sharing::Oversubscribe)))
        .short('s').all(),
    read_later("prefer", Value("FEATURES"), "Try nodes with these features first")
        .all(),
    works("resv-ports", OptionalValue("N"), "Reserve network ports, which a step finds in SLURM_STEP_RESV_PORTS",
        ports)
        .sbatch(&[]).srun(&["SLURM_RESV_PORTS"]).salloc(&[]),
    works("sockets-per-node", Value("N"), "Use nodes with at least N sockets",
        |o, v| set(&mut o.request.resources.sockets_per_node, v.count()?))
        .all(),
    works("spread-job", Nothing, "Use as many nodes as possible",
        |o, _| set(&mut o.request.resources.spread, true))
        .sbatch(&["SBATCH_SPREAD_JOB"]).srun(&["SLURM_SPREAD_JOB"]).salloc(&["SALLOC_SPREAD_JOB"]),
    works("tasks-per-node", Value("N"), "The same as --ntasks-per-node",
        |o, v| set(&mut o.request.resources.tasks_per_node, v.count()?))
        .all(),
    works("thread-spec", Value("N"), "Take whole nodes, and leave N threads of each to the system",
        |o, v| set(&mut o.request.resources.set_aside, v.count()?.map(SetAside::Threads)))
        .sbatch(&["SBATCH_THREAD_SPEC"]).srun(&["SLURM_THREAD_SPEC"]).salloc(&["SALLOC_THREAD_SPEC"]),
    works("threads-per-core", Value("N"), "Use N threads of each core",
        |o, v| set(&mut o.request.resources.threads_per_core, v.count()?))
        .sbatch(&["SBATCH_THREADS_PER_CORE"]).srun(&["SLURM_THREADS_PER_CORE"])
        .salloc(&["SALLOC_THREADS_PER_CORE"]),
    works("tmp", Value("SIZE"), "Use nodes with at least this much temporary disk",
        |o, v| set(&mut o.request.resources.tmp_disk, v.memory()?))
        .all(),
    works("use-min-nodes", Nothing, "Prefer the smallest of a range of node counts",
        |o, _| set(&mut o.request.resources.use_min_nodes, true))
        .sbatch(&["SBATCH_USE_MIN_NODES"]).srun(&["SLURM_USE_MIN_NODES"]).salloc(&["SALLOC_USE_MIN_NODES"]),
];

const HINT_HELP: &str = "\
--hint takes one of:
  compute_bound  every core, one thread in each
  memory_bound   one core in each socket, one thread in each
  multithread    every thread of each core
  nomultithread  one thread in each core
";

fn exclusive(options: &mut Options, given: &Given) -> Result<(), Failure> {
    let sharing = given.one_of(&[
        ("", Sharing::Exclusive),
        ("exclusive", Sharing::Exclusive),
        ("user", Sharing::ExclusiveUser),
        ("mcs", Sharing::ExclusiveLabel),
        ("topo", Sharing::ExclusiveBlock),
        ("oversubscribe", Sharing::Oversubscribe),
    ])?;
    set(&mut options.request.resources.sharing, Some(sharing))
}

fn ports(options: &mut Options, given: &Given) -> Result<(), Failure> {
    let count = given.value.map(|text| given.number(text, 0)).transpose()?;
    set(&mut options.request.resources.ports, Some(count.map_or(Ports::ForTasks, Ports::Count)))
}

fn node_shape(options: &mut Options, given: &Given) -> Result<(), Failure> {
    let resources = &mut options.request.resources;
    let places =
        [&mut resources.sockets_per_node, &mut resources.cores_per_socket, &mut resources.threads_per_core];
    for (level, place) in given.text().splitn(3, ':').zip(places) {
        let least = level.split_once('-').map_or(level, |(least, _)| least);
        *place = if ["", "*"].contains(&level) { None } else { Some(given.number(least, 1)?) };
    }
    Ok(())
}

fn hint(options: &mut Options, given: &Given) -> Result<(), Failure> {
    for word in given.text().split_terminator(',') {
        options.hint = Some(match word.to_ascii_lowercase().as_str() {
            "compute_bound" | "nomultithread" => Hint::OneThreadPerCore,
            "memory_bound" => Hint::OneCorePerSocket,
            "multithread" => Hint::AllThreads,
            "help" => return set(&mut options.answer, Some(HINT_HELP.into())),
            _ => {
                return Err(given
                    .command
                    .error(format_args!("unrecognized --hint argument \"{word}\", see --hint=help")));
            }
        });
    }
    Ok(())
}
