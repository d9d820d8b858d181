use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::ErrorKind;

use drover_model::{LimitedResource, MemoryRequest, MiB, RequestKey, SoftLimit, TimeLimit, Timestamp};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::Command::{Salloc, Sbatch, Srun};
use super::*;

mod resources;

const KEY: RequestKey = RequestKey([0; 16]);

fn caller(variables: &str) -> Caller {
    let pairs = variables.split_whitespace().filter_map(|pair| pair.split_once('='));
    Caller {
        environment: pairs.map(|(name, value)| (name.into(), value.into())).collect(),
        work_dir: "/home/ann".into(),
        host: "login".into(),
        session: 7,
        umask: 0o22,
        nice: 0,
        limits: LimitedResource::ALL.map(|resource| SoftLimit { resource, value: None }).into(),
        now: Timestamp(0),
        zone: || jiff::tz::TimeZone::UTC,
        read: |path, _| match path.to_str() {
            Some("./hosts") => Ok(b"n3*2 # big\nn[1,2]\nn3\n".into()),
            Some("/dev/fd/3") => Ok(b"X=1\0Y=a\nb\0".into()),
            _ => Err(ErrorKind::NotFound.into()),
        },
    }
}

pub fn read(command: Command, directives: &str, variables: &str, flags: &str) -> Result<Options, Failure> {
    let caller = caller(variables);
    let arguments: Vec<OsString> =
        flags.split_whitespace().chain(["dir/job", "arg"]).map(Into::into).collect();
    let script = Script::new(format!("#!/bin/sh\n#SBATCH {directives}\n").into(), Some("dir/job".as_ref()))?;
    Line::scan(command, &arguments, &caller)?.options((command == Sbatch).then_some(&script), &caller)
}

fn sbatch(flags: &str) -> Options {
    read(Sbatch, "", "", flags).unwrap()
}

#[test]
fn no_command_has_two_options_of_one_name() {
    for command in [Sbatch, Srun, Salloc] {
        let (mut names, mut letters) = (BTreeSet::new(), BTreeSet::new());
        for flag in rows(command).map(|row| &row.flag) {
            assert!(
                names.insert(flag.long) && flag.short.is_none_or(|letter| letters.insert(letter)),
                "{}",
                flag.long
            );
        }
    }
}

#[test]
fn a_flag_beats_a_variable_which_beats_a_directive() {
    let variables = "SBATCH_JOB_NAME=variable SBATCH_TIMELIMIT=2 SBATCH_REQUEUE=0 SBATCH_OVERCOMMIT=yes";
    let request =
        read(Sbatch, "-J directive -t 1 --comment=kept -D sub", variables, "-J flag").unwrap().request;
    assert_eq!((request.name.as_str(), request.time_limit), ("flag", Some(TimeLimit::Minutes(2))));
    assert_eq!((request.comment.as_deref(), &*request.work_dir), (Some("kept"), "/home/ann/sub"));
    assert_eq!((request.requeue, request.resources.overcommit), (None, true));
}

#[test]
fn a_pbs_line_beats_an_sbatch_line_unless_it_is_ignored() {
    let name = |variables, flags| {
        read(Sbatch, "-J slurm\ntrue\n#PBS -N pbs", variables, flags).unwrap().request.name
    };
    assert_eq!(
        [name("", ""), name("", "--ignore-pbs"), name("SBATCH_IGNORE_PBS=1", "")],
        ["pbs", "slurm", "slurm"]
    );
}

#[test]
fn written_memory_beats_a_variable_of_the_other_kind() {
    let options = read(Sbatch, "--mem=5", "SBATCH_MEM_PER_CPU=9", "").unwrap();
    assert_eq!(options.request.resources.memory, Some(MemoryRequest::PerNode(MiB(5))));
}

#[test]
fn node_and_task_counts_are_adjusted_as_slurm_does() {
    for (flags, nodes, tasks, warns) in [
        ("-N3 -n2", Some((2, 2)), Some(2), true),
        ("-N1-3 -n2", Some((1, 2)), Some(2), false),
        ("-w n[1-3] -n2", Some((2, 2)), Some(2), true),
        ("-w n1 -n8", None, Some(8), false),
        ("--cores-per-socket=2", None, None, false),
        ("--cores-per-socket=2 -N2", Some((2, 2)), Some(4), false),
        ("-B *:2", None, Some(2), false),
    ] {
        let Options { request, warnings, .. } = sbatch(flags);
        let found = request.resources.nodes.as_ref().map(|nodes| (nodes.min, nodes.max));
        assert_eq!((found, request.resources.tasks, !warnings.is_empty()), (nodes, tasks, warns), "{flags}");
    }
}

#[test]
fn a_file_of_hosts_is_sorted_and_holds_each_once() {
    for flags in ["-F ./hosts", "-w ./hosts"] {
        assert_eq!(sbatch(flags).request.resources.required_nodes, ["n1", "n2", "n3"].map(Into::into));
    }
}

#[test]
fn faults_get_slurms_words_and_exit_code() {
    for (directives, flags, code, message) in [
        ("-t x", "-t 4", 255, "error: Invalid --time specification"),
        ("-J a b", "", 255, "error: Invalid directive found in batch script: b"),
        ("", "-n0", 1, "error: Invalid numeric value \"0\" for --ntasks."),
        ("--mem=5", "--mem-per-cpu=7", 1, "fatal: --mem, --mem-per-cpu, and --mem-per-gpu are mutually"),
        ("--exclusive", "-s", 1, "fatal: --exclusive and --oversubscribe options are mutually"),
        ("", "-w n[1-", 1, "fatal: Invalid node list specified"),
        ("", "-N 0,2", 1, "error: Batch job submission failed: Node count specification invalid"),
        ("", "-a 3-1", 1, "error: Batch job submission failed: Invalid job array specification"),
        ("", "-d afterok", 1, "error: Batch job submission failed: Job dependency problem"),
        ("", "-m plane=2 -N2 -n2", 1, "error: Too few processes for the requested"),
        ("", "--bb=x", 255, "error: --bb is not supported by Drover"),
        ("hetjob -L matlab", "", 1, "error: 1: license request allowed only on leader job"),
    ] {
        let failure =
            read(Sbatch, directives, "", flags).and_then(|options| options.submission(KEY)).unwrap_err();
        assert!(
            failure.code == code && failure.stderr.starts_with(&format!("sbatch: {message}")),
            "{failure:?}"
        );
    }
}

#[test]
fn export_chooses_the_variables() {
    for (flags, expected, login) in [
        ("", "A=a B=b SLURM_Z=z", false),
        ("--export=NIL", "SLURM_Z=z", false),
        ("--export=NONE", "SLURM_Z=z", true),
        ("--export=B,C='x,y',D", "B=b C='x,y' SLURM_Z=z", true),
        ("--export=all,A=new", "A=new B=b SLURM_Z=z", true),
        ("--export=A=new,ALL", "A=a B=b SLURM_Z=z", true),
        ("--export-file=3", "X=1 Y=a\nb", false),
    ] {
        let invocation = sbatch(flags).invocation(&caller("B=b A=a SLURM_Z=z")).unwrap();
        let entries = invocation.environment.iter().map(|entry| str::from_utf8(entry).unwrap());
        let chosen: Vec<_> =
            entries.filter(|entry| !entry.starts_with("SLURM_") || *entry == "SLURM_Z=z").collect();
        assert_eq!((chosen.join(" ").as_str(), invocation.login_environment), (expected, login), "{flags}");
    }
}

#[test]
fn the_users_choice_of_limits_and_umask_is_passed_on() {
    let invocation = sbatch("--propagate=CORE").invocation(&caller("SLURM_UMASK=077")).unwrap();
    assert_eq!(invocation.limits, [SoftLimit { resource: LimitedResource::Core, value: None }]);
    assert_eq!((invocation.limits_chosen, invocation.umask), (true, Some(0o77)));
    assert_eq!(invocation.arguments, [b"arg".to_vec()]);
}

#[test]
fn a_step_inherits_from_its_job_unless_a_flag_says_otherwise() {
    let job = "SLURM_JOB_ID=7 SLURM_JOB_NAME=outer SLURM_NNODES=2 SLURM_NTASKS=4 SLURM_NTASKS_PER_NODE=2";
    for (flags, nodes, tasks, per_node, exact) in [
        ("", 2, Some(4), Some(2), false),
        ("-N1", 1, None, Some(2), false),
        ("-n1 --exclusive", 1, Some(1), Some(2), true),
        ("--ntasks-per-node=1 -c2", 2, Some(4), None, true),
    ] {
        let step = read(Srun, "", job, flags).unwrap().step_request();
        let found = (step.resources.nodes.unwrap().max, step.resources.tasks, step.resources.tasks_per_node);
        assert_eq!(
            (step.name.as_str(), found, step.exact),
            ("job", (nodes, tasks, per_node), exact),
            "{flags}"
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 1000, ..Default::default() })]

    #[test]
    fn any_values_give_a_sound_request_or_a_message(
        uses in prop::collection::vec((any::<prop::sample::Index>(), "(0|1|3|2147483647|plane=|cpu=|é|[-:,*]){0,3}"), 0..4),
        command in prop::sample::select(vec![Sbatch, Srun, Salloc]),
    ) {
        let table: Vec<_> = rows(command).filter(|row| row.flag.action().is_ok()).collect();
        let flags: String = uses.iter().map(|(row, value)| format!(" --{}={value}", row.get(&table).flag.long)).collect();
        match read(command, "", "", &flags).and_then(|options| options.submission(KEY)) {
            Ok(submission) => prop_assert!(submission.request.resources.nodes.as_ref().is_none_or(|nodes| (1..=nodes.max).contains(&nodes.min))),
            Err(failure) => prop_assert!(failure.code != 0 && failure.stderr.ends_with('\n')),
        }
    }
}

#[test]
fn an_estimate_is_for_the_time_limit_or_by_the_hour() {
    use drover_model::{Cost, Forecast, Money};
    let priced = |known, is_partial| Some(Cost { known: Money(known), is_partial });
    for (flags, price, expected) in [
        (
            "-t 90",
            priced(2_000_000, false),
            "it would cost $2.00 an hour, or $3.00 if it runs to its time limit of 1:30:00",
        ),
        (
            "-a 1-3",
            priced(500_000, false),
            "each task would cost $0.50 an hour, or $0.50 if it runs to its time limit of 1:00:00",
        ),
        ("-t 0", priced(500_000, true), "it would cost at least $0.50 an hour, and it has no time limit"),
        ("", priced(0, true), "its cost is unknown, since its machines have no price"),
        ("", None, ""),
    ] {
        let submission = read(Sbatch, "", "", flags).unwrap().submission(KEY).unwrap();
        let forecast =
            Forecast { start: Timestamp(0), partition: "batch".into(), nodes: Vec::new(), cpus: 1, price };
        let line = estimate(&submission, &forecast, &crate::fixtures::cluster().config);
        assert_eq!(line, price.map(|_| format!("drover: hint: {expected}\n")).unwrap_or_default());
    }
}
