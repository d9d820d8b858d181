//! Options for what a job is called, when it runs and what it is given, and for the command itself.

use super::{Given, Options, Row, read_later, rows, set, works};
use crate::getopt::Takes::{Nothing, OptionalValue, Value};
use crate::submit::Command;
use crate::{Failure, getopt, version};

/// It is read ahead of the other variables, since it decides which directives count.
pub const IGNORE_PBS_VARIABLE: &str = "SBATCH_IGNORE_PBS";

#[rustfmt::skip]
pub const ROWS: &[Row] = &[
    works("account", Value("NAME"), "Record an account with the job",
        |o, v| set(&mut o.request.account, v.name()?))
        .short('A').sbatch(&["SBATCH_ACCOUNT"]).srun(&["SLURM_ACCOUNT"]).salloc(&["SALLOC_ACCOUNT"]),
    read_later("array", Value("INDEXES"), "Run once for each index, as in 0-15:4, or 1-99%5 for five at a time")
        .short('a').sbatch(&["SBATCH_ARRAY_INX"]),
    works("begin", Value("DATE"), "Start no sooner than this, as in 16:00 or now+1hour",
        |o, v| set(&mut o.request.begin, v.date()?))
        .short('b').all(),
    works("chdir", Value("FOLDER"), "Run in this folder",
        |o, v| set(&mut o.request.work_dir, v.name()?.unwrap_or_default().into()))
        .short('D').sbatch(&[]).srun(&["SLURM_WORKING_DIR", "SLURM_REMOTE_CWD"]).salloc(&[]),
    works("clusters", Value("NAME"), "Submit to this cluster, which must be the current one",
        |o, v| set(&mut o.clusters, v.name()?))
        .short('M').sbatch(&["SLURM_CLUSTERS", "SBATCH_CLUSTERS"]).srun(&["SLURM_CLUSTERS"])
        .salloc(&["SLURM_CLUSTERS", "SALLOC_CLUSTERS"]),
    works("cluster", Value("NAME"), "The same as --clusters",
        |o, v| set(&mut o.clusters, v.name()?))
        .all(),
    works("comment", Value("TEXT"), "Record a comment with the job",
        |o, v| set(&mut o.request.comment, v.name()?))
        .all(),
    works("mail-type", Value("EVENTS"), "Send mail at these events, as in BEGIN,END,FAIL",
        |o, v| set(&mut o.request.mail.get_or_insert_default().events, crate::mail::events(v.text()).ok_or_else(|| v.invalid())?))
        .all(),
    works("mail-user", Value("ADDRESS"), "Where mail goes, if not to the job's owner",
        |o, v| set(&mut o.request.mail.get_or_insert_default().address, v.name()?))
        .all(),
    works("deadline", Value("DATE"), "Remove the job if it cannot end by then",
        |o, v| set(&mut o.request.deadline, v.date()?))
        .all(),
    read_later("dependency", Value("LIST"), "Wait for other jobs, as in afterok:7:8 or singleton")
        .short('d').sbatch(&[]).srun(&["SLURM_DEPENDENCY"]).salloc(&[]),
    works("error", Value("PATTERN"), "Write standard error to this file",
        |o, v| set(&mut o.request.files.error, v.name()?))
        .short('e').sbatch(&["SBATCH_ERROR"]).srun(&["SRUN_ERROR"]),
    read_later("export", Value("LIST"), "Pass on ALL, NONE, NIL, or a list of NAME and NAME=VALUE")
        .sbatch(&["SBATCH_EXPORT"]).srun(&["SLURM_EXPORT_ENV", "SRUN_EXPORT_ENV"]),
    read_later("export-file", Value("FILE"), "Take the environment from a file or descriptor of NUL-ended entries")
        .sbatch(&[]),
    works("get-user-env", OptionalValue("MODE"), "Start from the login environment; a timeout or mode has no effect",
        login_environment)
        .sbatch(&["SBATCH_GET_USER_ENV"]),
    works("gid", Value("GROUP"), "As root, run the job with this group",
        |o, v| set(&mut o.group, v.name()?))
        .sbatch(&[]),
    works("help", Nothing, "Print this list of options",
        |o, v| set(&mut o.answer, Some(help(v.command))))
        .short('h').all(),
    works("hold", Nothing, "Keep the job pending until it is released",
        |o, _| set(&mut o.hold, true))
        .short('H').all(),
    works("ignore-pbs", Nothing, "Treat #PBS and #BSUB lines as comments",
        |o, _| set(&mut o.ignore_pbs, true))
        .sbatch(&[IGNORE_PBS_VARIABLE]),
    works("input", Value("PATTERN"), "Read standard input from this file",
        |o, v| set(&mut o.request.files.input, v.name()?))
        .short('i').sbatch(&["SBATCH_INPUT"]).srun(&["SRUN_INPUT"]),
    works("job-name", Value("NAME"), "Name the job",
        |o, v| set(&mut o.request.name, v.name()?.unwrap_or_default()))
        .short('J').sbatch(&["SBATCH_JOB_NAME"]).srun(&["SLURM_JOB_NAME"]).salloc(&[]),
    works("kill-on-invalid-dep", Value("yes|no"), "Cancel the job if a dependency can never be met",
        |o, v| set(&mut o.request.kill_on_invalid_dependency, Some(v.one_of(&[("yes", true), ("no", false)])?)))
        .sbatch(&[]),
    works("nice", OptionalValue("N"), "Lower the job's priority by N, or by 100",
        |o, v| set(&mut o.request.nice, v.nice()?))
        .all(),
    works("no-kill", OptionalValue("off"), "Carry on when a node other than the first is lost",
        |o, v| set(&mut o.request.survive_node_loss, v.one_of(&ON_OR_OFF)?))
        .short('k').sbatch(&["SBATCH_NO_KILL"]).srun(&["SLURM_NO_KILL"]).salloc(&["SALLOC_NO_KILL"]),
    works("no-requeue", Nothing, "Never run the job a second time",
        |o, _| set(&mut o.request.requeue, Some(false)))
        .sbatch(&["SBATCH_NO_REQUEUE"]),
    works("open-mode", Value("MODE"), "Open the output files to append or to truncate",
        open_mode)
        .sbatch(&["SBATCH_OPEN_MODE"]).srun(&["SLURM_OPEN_MODE"]),
    works("output", Value("PATTERN"), "Write standard output to this file",
        |o, v| set(&mut o.request.files.output, v.name()?))
        .short('o').sbatch(&["SBATCH_OUTPUT"]).srun(&["SRUN_OUTPUT"]),
    works("parsable", Nothing, "Print only the job's id",
        |o, _| set(&mut o.parsable, true))
        .sbatch(&[]),
    works("partition", Value("NAMES"), "Run in the first of these partitions that has room",
        partitions)
        .short('p').sbatch(&["SBATCH_PARTITION"]).srun(&["SLURM_PARTITION"]).salloc(&["SALLOC_PARTITION"]),
    works("priority", Value("N|TOP"), "Set the job's priority, as an administrator",
        |o, v| set(&mut o.request.priority, v.priority()?))
        .all(),
    works("propagate", OptionalValue("LIMITS"), "Choose the soft limits that follow the job, as in STACK,NOFILE",
        |o, v| set(&mut o.propagate, v.resource_limits()?))
        .both(),
    works("qos", Value("NAME"), "Record a quality of service with the job",
        |o, v| set(&mut o.request.qos, v.name()?))
        .short('q').sbatch(&["SBATCH_QOS"]).srun(&["SLURM_QOS"]).salloc(&["SALLOC_QOS"]),
    works("quiet", Nothing, "Print only errors",
        |o, _| set(&mut o.quiet, true))
        .short('Q').all(),
    works("reboot", Nothing, "As an administrator, take whole nodes, and first reboot the static ones if the site has a RebootProgram",
        |o, _| set(&mut o.request.reboot, true))
        .all(),
    works("requeue", Nothing, "Let the job run again, as after the loss of a node",
        |o, _| set(&mut o.request.requeue, Some(true)))
        .sbatch(&["SBATCH_REQUEUE"]),
    works("reservation", Value("NAMES"), "Run in the first of these reservations that has room",
        |o, v| set(&mut o.request.reservations, v.name()?.iter().flat_map(|names| crate::listing::list(names)).map(Into::into).collect()))
        .sbatch(&["SBATCH_RESERVATION"]).srun(&["SLURM_RESERVATION"]).salloc(&["SALLOC_RESERVATION"]),
    works("signal", Value("[B:|R:]SIG[@SECONDS]"), "Signal the steps, or with B: the script, ahead of the time limit. With R: the job may borrow a reservation that has a MaxStartDelay",
        |o, v| set(&mut o.request.warning, v.signal()?))
        .sbatch(&["SBATCH_SIGNAL"]).srun(&["SLURM_SIGNAL"]).salloc(&["SALLOC_SIGNAL"]),
    works("test-only", Nothing, "Say when the job would start, and submit nothing",
        |o, _| set(&mut o.test_only, true))
        .both(),
    works("time", Value("TIME"), "Limit the run time, as in 90, 1:30:00 or 2-12",
        |o, v| set(&mut o.request.time_limit, v.time_limit()?))
        .short('t').sbatch(&["SBATCH_TIMELIMIT"]).srun(&["SLURM_TIMELIMIT"]).salloc(&["SALLOC_TIMELIMIT"]),
    works("time-min", Value("TIME"), "Accept a limit as low as this in order to start sooner",
        |o, v| set(&mut o.request.time_min, v.time_limit()?))
        .all(),
    works("uid", Value("USER"), "As root, submit the job as this user",
        |o, v| set(&mut o.user, v.name()?))
        .sbatch(&[]),
    works("usage", Nothing, "Print the form of the command",
        |o, v| set(&mut o.answer, Some(usage(v.command))))
        .all(),
    works("verbose", Nothing, "List the options that are in force",
        |o, _| set(&mut o.verbose, true))
        .short('v').sbatch(&["SBATCH_DEBUG"]).srun(&["SLURM_DEBUG"]).salloc(&["SALLOC_DEBUG"]),
    works("version", Nothing, "Print the Slurm release that Drover follows",
        |o, _| set(&mut o.answer, Some(version())))
        .short('V').all(),
    works("wait", Nothing, "Wait for the job to end, and take its exit code",
        |o, _| set(&mut o.wait, true))
        .short('W').sbatch(&["SBATCH_WAIT"]),
    works("wckey", Value("KEY"), "Record a workload key with the job",
        |o, v| set(&mut o.request.wckey, v.name()?))
        .sbatch(&["SBATCH_WCKEY"]).srun(&["SLURM_WCKEY"]).salloc(&["SALLOC_WCKEY"]),
    works("wrap", Value("COMMAND"), "Run this shell command in place of a script",
        |o, v| set(&mut o.wrap, v.value.map(Into::into)))
        .sbatch(&[]),
];

const ON_OR_OFF: [(&str, bool); 5] =
    [("", true), ("set", true), ("yes", true), ("off", false), ("no", false)];

fn login_environment(options: &mut Options, given: &Given) -> Result<(), Failure> {
    match given.text().trim_start_matches(|letter: char| letter.is_ascii_digit()) {
        "" | "l" | "L" | "s" | "S" => set(&mut options.login_environment, true),
        _ => Err(given.invalid()),
    }
}

/// An empty value, as from an unset shell variable, names no partition and so is refused.
fn partitions(options: &mut Options, given: &Given) -> Result<(), Failure> {
    let list = given.name()?.unwrap_or_default();
    set(&mut options.request.partitions, list.trim_end_matches(',').split(',').map(Into::into).collect())
}

fn open_mode(options: &mut Options, given: &Given) -> Result<(), Failure> {
    match given.text().bytes().next() {
        Some(b'a' | b'A') => set(&mut options.request.files.append, Some(true)),
        Some(b't' | b'T') => set(&mut options.request.files.append, Some(false)),
        _ => Err(given.invalid()),
    }
}

fn usage(command: Command) -> String {
    let operands = match command {
        Command::Sbatch => "[SCRIPT [ARGUMENT...]]",
        Command::Srun => "PROGRAM [ARGUMENT...]",
        Command::Salloc => "[COMMAND [ARGUMENT...]]",
    };
    format!("Usage: {} [OPTION...] [: OPTION...]... {operands}\n", command.name())
}

fn help(command: Command) -> String {
    let summary = match command {
        Command::Sbatch => {
            "Queue a batch script, from a file or standard input. Its #SBATCH lines may hold options too."
        }
        Command::Srun => "Run a program as parallel tasks, in the current job or in a new one.",
        Command::Salloc => "Get an allocation, and hold it while a command or your shell runs on this host.",
    };
    format!("{}{summary}\n\n{}", usage(command), getopt::help(rows(command).map(|row| &row.flag)))
}
