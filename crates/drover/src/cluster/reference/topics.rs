//! What each command's manual page says beyond its tables. Text between backquotes is bold.

pub struct Topic {
    pub name: &'static str,
    pub summary: &'static str,
    pub synopsis: &'static str,
    pub operands: Operands,
    pub description: &'static [&'static str],
    /// A command line, and what it does.
    pub examples: &'static [(&'static str, &'static str)],
}

/// What a shell offers where no option is being written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operands {
    None,
    Files,
    Program,
    Jobs,
    /// The command's own commands.
    Words,
}

pub fn find(name: &str) -> Option<&'static Topic> {
    TOPICS.iter().find(|topic| topic.name == name)
}

const AMOUNTS: &str = "A time limit is `MINUTES`, `MINUTES:SECONDS` or `HOURS:MINUTES:SECONDS`, or else \
    `DAYS-HOURS` with optional minutes and seconds. A size is in MiB, unless it ends in K, G or T. A list of \
    hosts may have ranges, as in `n[1-4,7]`.";
const COMPONENTS: &str = "A lone `:` starts the next component of a heterogeneous job.";
const FILE_NAMES: &str = "In the name of an input or output file, `%j` is the job's id, `%A` the array's, \
    `%a` the index in it, `%x` the job's name and `%u` its user. `%s` is the step, `%t` the task's rank, \
    `%N` its node, and `%n` that node's place in the job.";
const COLUMNS: &str = "In `--format`, a column is `%`, an optional `.` to align it right, an optional width \
    and a letter. In `--Format`, it is a name, with an optional `:WIDTH`.";

const TOPICS: &[Topic] = &[
    Topic {
        name: "sacct",
        summary: "show the history of jobs and steps",
        synopsis: "[OPTION...]",
        operands: Operands::None,
        description: &[
            "Lists jobs, whether waiting, running or ended, each followed by its steps. With no option, \
             they are those since midnight. What a step used is shown once it has ended; until then, see \
             `sstat`.",
            "The field `Cost` is Drover's own: the job's share of its cloud machines' prices, in US dollars. \
             It is `unknown` if they have no price, and ends in `+` if only some have.",
        ],
        examples: &[
            ("sacct -j 42 -o JobID,State,Elapsed,MaxRSS", "How job 42 ended, and what its steps used."),
            ("sacct -X -S now-7days -E now -s FAILED", "The jobs that failed in the last week."),
        ],
    },
    Topic {
        name: "sacctmgr",
        summary: "show and change accounts, users and their limits",
        synopsis: "[OPTION...] [COMMAND]",
        operands: Operands::Words,
        description: &[
            "Keeps the tree of accounts and users, their limits, and the qualities of service. A change is \
             made whole or not at all, and counts at once. Without -i it is shown first, and needs a yes.",
            "It also lists the history of nodes, reservations and changes, and purges or reloads it.",
            "With no command, it reads commands from standard input.",
        ],
        examples: &[
            ("sacctmgr -i add account physics GrpTRES=cpu=64", "An account with a limit."),
            ("sacctmgr -i add user ann account=physics", "A user in it."),
            ("sacctmgr show assoc tree format=Account,User,GrpTRES", "The tree."),
            ("sacctmgr load file=old.cfg cluster=new", "The tree that another cluster dumped."),
            ("sacctmgr -nP show cluster format=Cluster", "The cluster's name."),
            ("sacctmgr show events nodes=n3 start=now-30days", "When a node was out of service, and why."),
            ("sacctmgr archive dump Jobs PurgeJobAfter=6months", "Moves old jobs to a file."),
            ("sacctmgr show instance start=now-7days", "The cloud instances of the last week."),
        ],
    },
    Topic {
        name: "salloc",
        summary: "get an allocation, and run a command while holding it",
        synopsis: "[OPTION...] [: OPTION...]... [COMMAND [ARGUMENT...]]",
        operands: Operands::Program,
        description: &[
            "Waits for the resources, then runs COMMAND, or else your shell, on this machine. Each `srun` in \
             it starts a step on the allocated nodes. When the command exits, the allocation is given back, \
             and `salloc` takes its exit code.",
            COMPONENTS,
            AMOUNTS,
        ],
        examples: &[
            ("salloc -N2 -t 30", "A shell that holds two nodes for half an hour."),
            ("salloc --no-shell -N2", "An allocation for `srun --jobid`, which lasts until `scancel`."),
        ],
    },
    Topic {
        name: "sattach",
        summary: "share the input and output of a running step",
        synopsis: "[OPTION...] JOB.STEP",
        operands: Operands::Jobs,
        description: &[
            "Prints what the step's tasks write, and sends them what it reads, until the step ends. The step \
             must be one that `srun` started.",
        ],
        examples: &[("sattach -l 42.0", "Follows step 0 of job 42, with each line's rank.")],
    },
    Topic {
        name: "sbatch",
        summary: "queue a batch script",
        synopsis: "[OPTION...] [: OPTION...]... [SCRIPT [ARGUMENT...]]",
        operands: Operands::Files,
        description: &[
            "Queues a copy of SCRIPT, or of standard input, and prints the job's id once the job is on disk. \
             The script later runs on the job's first node, in the current folder and with the current \
             environment. Its output goes to `slurm-JOB.out`. `drover why JOB` says what it is waiting for.",
            "Lines that start with `#SBATCH`, before the script's first command, hold options too. The \
             command line beats a variable, which beats such a line.",
            COMPONENTS,
            AMOUNTS,
            FILE_NAMES,
        ],
        examples: &[
            ("sbatch -c 4 --mem=8G -t 2:00:00 job.sh", "Four CPUs and 8 GiB, for up to two hours."),
            ("sbatch --array=1-100%10 job.sh", "A hundred runs, ten at a time."),
            ("sbatch -d afterok:42 --wrap 'make report'", "A command, once job 42 has succeeded."),
        ],
    },
    Topic {
        name: "sbcast",
        summary: "copy a file to the nodes of a job",
        synopsis: "[OPTION...] SOURCE DEST",
        operands: Operands::Files,
        description: &[
            "Writes SOURCE to DEST on each node of the current job, or of the one that `--jobid` names, as \
             the job's owner.",
        ],
        examples: &[(
            "sbcast input.dat /tmp/input.dat",
            "In a job's script, a copy on each node's own disk.",
        )],
    },
    Topic {
        name: "scancel",
        summary: "cancel or signal jobs and steps",
        synopsis: "[OPTION...] [JOB[_INDEX][.STEP]...]",
        operands: Operands::Jobs,
        description: &[
            "Acts on the jobs that are named, or on all that match the options. A waiting job leaves the \
             queue. A running one gets SIGTERM, and SIGKILL once the cluster's `KillWait` has passed. With \
             `--signal`, only that signal is sent.",
        ],
        examples: &[
            ("scancel 42_7", "Cancels one task of an array."),
            ("scancel --me -t PENDING", "Cancels all your waiting jobs."),
            ("scancel -b -s USR1 42", "Signals a job's script."),
        ],
    },
    Topic {
        name: "scontrol",
        summary: "show and change jobs, steps, nodes, partitions and reservations",
        synopsis: "[OPTION...] [COMMAND]",
        operands: Operands::Words,
        description: &[
            "Runs COMMAND, or with none, each line of standard input. Commands and keys may be in any case, \
             and cut short. Users change their own jobs, and administrators anything. A change to a partition \
             lasts until the cluster's file is next read; settings are changed there, with `drover apply`.",
        ],
        examples: &[
            ("scontrol show job 42", "All that is known of a job."),
            ("scontrol update NodeName=n3 State=DRAIN Reason=disk", "Keeps new jobs off a node."),
            (
                "scontrol create reservation StartTime=noon Duration=60 Users=root Nodes=ALL Flags=MAINT",
                "Empties the cluster for an hour.",
            ),
            ("scontrol show hostnames 'n[1-3]'", "A line for each name."),
        ],
    },
    Topic {
        name: "scrontab",
        summary: "keep a table of jobs that recur",
        synopsis: "[-u USER] [FILE | -e | -l | -r]",
        operands: Operands::Files,
        description: &[
            "Each entry is five fields of time, as for cron, and a command. Lines that start with `#SCRON` give \
             `sbatch`'s options to the entry after them. An entry is one job, which is queued for its next time \
             whenever it ends. Times are by the controller's clock.",
        ],
        examples: &[
            ("echo '0 5 * * mon-fri ./report.sh' | scrontab -", "Replaces your table with one entry."),
            ("scrontab -l", "Prints your table."),
        ],
    },
    Topic {
        name: "sdiag",
        summary: "show what the controller and its scheduler have been doing",
        synopsis: "[OPTION...]",
        operands: Operands::None,
        description: &[
            "Counts jobs, the scheduler's cycles and requests. Jobs and cycles are counted afresh at midnight by \
             UTC, and everything at a restart or a reset. What Drover has no counterpart of is 0.",
        ],
        examples: &[("sdiag --sort-by-time", "Lists first the requests and users that took the most time.")],
    },
    Topic {
        name: "sinfo",
        summary: "show partitions and nodes",
        synopsis: "[OPTION...]",
        operands: Operands::None,
        description: &[
            "Prints a line for each group of nodes that are alike in the columns shown. After a state, `*` \
             means that the node is not answering, `~` that it is off, `#` that it is starting, and `%` \
             that it is stopping.",
            COLUMNS,
        ],
        examples: &[
            ("sinfo -N -o '%N %T %c %m %G'", "Each node's state, CPUs, memory and GPUs."),
            ("sinfo -R", "Why nodes are out of service."),
        ],
    },
    Topic {
        name: "sprio",
        summary: "show what makes up the priorities of waiting jobs",
        synopsis: "[OPTION...]",
        operands: Operands::None,
        description: &[
            "Prints a line for each job that is in line, in each of its partitions: its priority, and what \
             each factor with a weight adds to that. A job that is held, or waits for a time or for another \
             job, is not in line. `drover why JOB` compares a job with those before it.",
            "In `--format`, a column is `%`, an optional `.` to align it right, an optional width and a \
             letter. `A`, `B`, `F`, `J`, `P`, `Q` and `T` are what age, association, fair share, size, \
             partition, QOS and resources add. In lower case they are the factors before they are weighted.",
        ],
        examples: &[
            ("sprio -S -Y", "The waiting jobs, highest priority first."),
            ("sprio -w", "The weight of each factor."),
        ],
    },
    Topic {
        name: "squeue",
        summary: "show the jobs that are waiting or running",
        synopsis: "[OPTION...]",
        operands: Operands::None,
        description: &[
            "Lists the jobs, or the steps, that match every option given. A job that has ended is shown only \
             if `--states` asks for it, and only for `MinJobAge`; `sacct` has it after that.",
            COLUMNS,
        ],
        examples: &[
            ("squeue --me", "Your jobs."),
            ("squeue --start -j 42", "When a job is expected to start."),
            ("squeue -h -t RUNNING -o '%i %N'", "The id and nodes of each running job."),
        ],
    },
    Topic {
        name: "sreport",
        summary: "report how the cluster's time was used",
        synopsis: "[OPTION...] [TYPE REPORT [KEY=VALUE...]]",
        operands: Operands::None,
        description: &[
            "Prints one report, or with none named, runs each line of standard input. The period is from \
             `Start` to `End`, each rounded to the nearest hour, and is yesterday unless they are given. \
             `sreport help` lists the keys and fields of each report.",
            "Time that a node was powered down or reserved for maintenance is `PlannedDown`. A reservation's \
             idle time counts as allocated, and is shared among those whom it names.",
        ],
        examples: &[
            ("sreport -t percent cluster Utilization start=now-7days end=now", "How busy the last week was."),
            (
                "sreport -t hours cluster AccountUtilizationByUser tree start=0101",
                "Each account's hours this year.",
            ),
            ("sreport -T gres/gpu user TopUsage group", "Who used GPUs most yesterday."),
        ],
    },
    Topic {
        name: "srun",
        summary: "run a program as parallel tasks",
        synopsis: "[OPTION...] PROGRAM [ARGUMENT...] [: OPTION... PROGRAM [ARGUMENT...]]...",
        operands: Operands::Program,
        description: &[
            "Runs PROGRAM as the tasks of one step, passes on their input and output, and exits with the \
             highest of their exit codes. In a job, the step uses that job's nodes, and takes its counts \
             from it unless given its own. Outside one, `srun` first waits for an allocation.",
            COMPONENTS,
            AMOUNTS,
            FILE_NAMES,
        ],
        examples: &[
            ("srun -N2 -n8 -l hostname", "Eight tasks on two nodes, with each line's rank."),
            ("srun --pty bash", "A shell on a node."),
            ("srun --mpi=pmix -n64 ./solver", "An MPI program."),
        ],
    },
    Topic {
        name: "sshare",
        summary: "show the shares and usage of accounts and users",
        synopsis: "[OPTION...]",
        operands: Operands::None,
        description: &[
            "Prints the tree of accounts, with your own associations in it. `RawUsage` is in billed seconds, \
             less what has faded. `FairShare`, from 0 to 1, is the factor that a user's jobs get.",
            "Under Fair Tree, `NormShares` and `EffectvUsage` are parts of what the association and its \
             siblings have together, and `LevelFS` is the first over the second.",
        ],
        examples: &[
            ("sshare -al", "Every user, with the figures that rank them."),
            ("sshare -UnP -o Account,FairShare", "Your fair share in each of your accounts."),
        ],
    },
    Topic {
        name: "sstat",
        summary: "show what running steps have used so far",
        synopsis: "[OPTION...] -j JOB[.STEP],...",
        operands: Operands::Jobs,
        description: &[
            "Asks the step's nodes for a fresh sample of its tasks' CPU time, memory and disk traffic. \
             Memory is the peak so far. Once the step has ended, see `sacct`.",
        ],
        examples: &[(
            "sstat -j 42.0 -o JobID,MaxRSS,AveCPU",
            "The peak memory and mean CPU time of a step's tasks.",
        )],
    },
    Topic {
        name: "strigger",
        summary: "run a program when something happens to a node, a job or the controller",
        synopsis: "--set | --get | --clear [OPTION...]",
        operands: Operands::None,
        description: &[
            "The program runs on the controller's host, as the user who set the trigger, for up to five minutes. \
             Its last argument is the job's id, the nodes' host list or the event's name. A trigger fires once, \
             unless it has `--flags=PERM`.",
        ],
        examples: &[
            ("strigger --set --down --flags=PERM --program=/opt/page", "Runs it whenever nodes go down."),
            ("strigger --set -j 42 --time --offset=-600 -p /opt/warn", "Ten minutes before the job's limit."),
        ],
    },
];
