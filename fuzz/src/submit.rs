//! The options, variables and scripts of `sbatch`, `srun` and `salloc`, and the jobs made from them.

use std::ffi::OsString;

use drover_fixtures as fixtures;
use drover_model::{JobId, RequestKey};
use drover_slurm::Failure;
use drover_slurm::submit::{self, Caller, Command, Line, Script};

use crate::cluster::Cluster;
use crate::input::{self, Input};
use crate::messages;

const COMMANDS: [Command; 3] = [Command::Sbatch, Command::Srun, Command::Salloc];

pub fn caller(environment: Vec<(OsString, OsString)>) -> Caller {
    Caller {
        environment,
        work_dir: "/home/alice".into(),
        host: "head".into(),
        session: 1,
        umask: 0o022,
        nice: 0,
        limits: Vec::new(),
        now: fixtures::NOW,
        zone: || jiff::tz::TimeZone::UTC,
        // A file holds its own name, so that the fuzzer chooses its contents.
        read: |path, _| Ok(path.as_os_str().as_encoded_bytes().to_vec()),
    }
}

pub fn run(bytes: &[u8]) {
    let input = Input::read(bytes);
    let named = COMMANDS.into_iter().find(|command| command.name().as_bytes() == input.command);
    if let Err(failure) = submit(named.unwrap_or_default(), input) {
        assert!(failure.code != 0 && !failure.stderr.is_empty(), "a refusal says why");
    }
}

fn submit(command: Command, input: Input) -> Result<(), Failure> {
    let caller = caller(input.environment);
    let line = Line::scan(command, &input.arguments, &caller)?;
    if line.answer().is_some() {
        return Ok(());
    }
    let script = (command == Command::Sbatch).then(|| match &line.flags.wrap {
        Some(text) => Script::wrap(text),
        None => Script::new(input.file.to_vec(), None),
    });
    let options = line.options(script.transpose()?.as_ref(), &caller)?;
    let submission = options.submission(RequestKey([9; 16]))?;
    messages::survives_the_wire(&submission);
    messages::survives_the_wire(&options.invocation(&caller)?);
    options.acceptance(JobId(7), None);
    let mut cluster = Cluster::new();
    if command == Command::Srun {
        cluster.start_step(options.step_request());
    }
    cluster.submit(submission);
    cluster.finish();
    Ok(())
}

pub fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = input::lines(&[
        "sbatch $SBATCH_TIMELIMIT=1-2:3 job\0#!/bin/sh\n#SBATCH -J 'a b' -N1-2 --mem=1G # note\n#SBATCH hetjob\n#SBATCH -c2\ntrue",
        "sbatch job\0#!/bin/sh\n#PBS -l nodes=2:ppn=2,walltime=1:00:00 -t 1-3\n#BSUB -W 1:30 -n 2\ntrue",
        "sbatch --array=1-9:2%3 -d afterok:1?after:2+5 --begin=now+1hour --deadline=2025-07-01T12:00 --wrap=true",
        "sbatch -C [a*1&b*1] -L tool:2 --signal=B:USR1@30 --export=ALL,A=b -p main,short --time-min=1 --wrap=true",
        "srun --gres=gpu:t4:1 --cpus-per-gpu=2 --mem-per-gpu=1G --gpu-bind=map_gpu:0*2 --tres-per-task=cpu=1 true",
        "srun -n4 -m plane=2 --cpu-bind=mask_cpu:0x3*2,c --mem-bind=local -B 1:2:2 -x n2 true : -w n[1-2] -O true",
        "srun $SLURM_JOB_ID=1 $SLURM_NTASKS=4 $SLURM_JOB_NUM_NODES=2 -m arbitrary -w n1,g1,n1 --exact true",
        "salloc -N2 --ntasks-per-node=2 --ntasks-per-socket=1 --threads-per-core=1 --mem-per-cpu=10 --exclusive=user",
    ]);
    for (command, rest) in COMMANDS.into_iter().zip(["\n--wrap=true", "\ntrue", ""]) {
        seeds.extend(input::each_option(command.name(), submit::rows(command).map(|row| &row.flag), rest));
    }
    seeds
}
