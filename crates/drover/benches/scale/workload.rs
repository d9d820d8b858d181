//! Users, their accounts, and the jobs that they submit. The same seed always gives the same ones.

use std::ffi::OsString;
use std::fmt::Write;

use drover_model::{Gid, Invocation, LimitedResource, SoftLimit, Submission, Uid};
use drover_slurm::submit::{Caller, Command, Line, Options, Script};
use drover_wire::{Batch, Request, new_request_key, now};
use fastrand::Rng;

const SEED: u64 = 9;
const FIRST_UID: u32 = 200_000;
const GROUP: Gid = Gid(200_000);
const ACCOUNTS: usize = 50;
const DEPARTMENTS: usize = 5;
const SHAPES: usize = 5000;
const SHAPES_OF_A_USER: usize = 100;
const MINUTES: [u32; 20] =
    [10, 15, 20, 30, 45, 60, 90, 120, 180, 240, 300, 360, 480, 600, 720, 960, 1200, 1440, 2160, 2880];
const MODULES: [&str; 8] = ["gcc", "openmpi", "python", "hdf5", "fftw", "openblas", "cuda", "netcdf"];

pub const CPUS_OF_A_NODE: u32 = 32;
pub const MIB_OF_A_NODE: u64 = 128 << 10;
pub const GPUS_OF_A_NODE: u64 = 4;

pub struct Workload {
    shapes: Vec<Shape>,
    users: Vec<User>,
}

/// Options of `sbatch`, and what it makes of them.
struct Shape {
    flags: String,
    submission: Submission,
}

struct User {
    shapes: Vec<usize>,
    environment: Vec<(OsString, OsString)>,
    invocation: Invocation,
}

/// One job, which is yet to be submitted.
pub struct Draw<'a> {
    pub user: usize,
    pub environment: &'a [(OsString, OsString)],
    invocation: &'a Invocation,
    shape: &'a Shape,
    name: String,
}

pub fn uid(user: usize) -> Uid {
    Uid(FIRST_UID + user as u32)
}

impl Workload {
    /// No job asks for more nodes than `widest`.
    pub fn new(users: usize, widest: usize) -> Self {
        let mut rng = Rng::with_seed(SEED);
        let nobody = caller(Vec::new());
        let shapes = Vec::from_iter((0..SHAPES).map(|_| {
            let flags = flags(&mut rng, widest);
            Shape { submission: parse(&flags, &nobody).submission(new_request_key()).unwrap(), flags }
        }));
        let users = Vec::from_iter((0..users).map(|user| {
            let caller = caller(environment(uid(user)));
            let invocation = parse("", &caller).invocation(&caller).unwrap();
            let shapes = (0..SHAPES_OF_A_USER).map(|_| rng.usize(..SHAPES)).collect();
            User { shapes, environment: caller.environment, invocation }
        }));
        Self { shapes, users }
    }

    /// For `sacctmgr load`. A user who is in no password file is known by number.
    pub fn accounts(&self, cluster: &str) -> String {
        let (mut text, mut rng) = (format!("Cluster - {cluster}\nParent - root\n"), Rng::with_seed(SEED));
        for department in 0..DEPARTMENTS {
            writeln!(text, "Account - department{department}:Fairshare={}", rng.u32(1..=5)).unwrap();
        }
        for account in 0..ACCOUNTS {
            writeln!(text, "Parent - department{}", account % DEPARTMENTS).unwrap();
            writeln!(text, "Account - lab{account}:Fairshare={}\nParent - lab{account}", rng.u32(1..=20))
                .unwrap();
            for uid in (account..self.users.len()).step_by(ACCOUNTS).map(uid) {
                writeln!(text, "User - {uid}:DefaultAccount=lab{account}:Fairshare={}", rng.u32(1..=4))
                    .unwrap();
            }
        }
        text
    }

    pub fn draw(&self, serial: usize) -> Draw<'_> {
        let mut rng = Rng::with_seed(Rng::with_seed(SEED + serial as u64).u64(..));
        let user = rng.usize(..self.users.len());
        let User { shapes, environment, invocation } = &self.users[user];
        let shape = &self.shapes[*rng.choice(shapes).unwrap()];
        Draw { user, environment, invocation, shape, name: format!("sample-{serial:07}") }
    }
}

impl Draw<'_> {
    /// Those of `sbatch`, when root submits it.
    pub fn arguments(&self) -> String {
        format!("--parsable --uid={} --gid={GROUP} {}", uid(self.user), self.own_arguments())
    }

    fn own_arguments(&self) -> String {
        format!("-J {0} -o logs/{0}.out {1} job.sh", self.name, self.shape.flags)
    }

    /// Each user has one for each shape.
    pub fn script(&self) -> String {
        format!(
            r#"#!/bin/bash
# Run with: {flags}
set -euo pipefail

module purge
module load {modules}
source /home/{uid}/envs/analysis/bin/activate
export OMP_NUM_THREADS=${{SLURM_CPUS_PER_TASK:-1}}

scratch=$(mktemp -d "/scratch/{uid}/$SLURM_JOB_ID.XXXX")
trap 'rm -rf "$scratch"' EXIT
cp "inputs/$SLURM_JOB_NAME.h5" "$scratch/input.h5"
srun python -m analysis.run --input "$scratch/input.h5" --output "$scratch/result.h5" --config config.yaml
cp "$scratch/result.h5" "results/$SLURM_JOB_NAME.h5"
"#,
            flags = self.shape.flags,
            modules = MODULES.join(" "),
            uid = uid(self.user),
        )
    }

    /// What `sbatch` would send.
    pub fn request(&self) -> Request {
        let (mut submission, uid) = (Box::new(self.shape.submission.clone()), uid(self.user));
        (submission.key, submission.run_as) = (new_request_key(), Some((uid, GROUP)));
        let request = &mut submission.request;
        request.name = self.name.clone();
        request.work_dir = format!("/home/{uid}/projects/analysis").into();
        request.command = Some(format!("{}/job.sh", request.work_dir).into());
        request.files.output = Some(format!("logs/{}.out", self.name));
        request.submit_line = format!("sbatch {}", self.own_arguments());
        let batch = Batch { script: self.script().into_bytes().into(), invocation: self.invocation.clone() };
        Request::Submit { submission, batch: Some(batch) }
    }
}

fn flags(rng: &mut Rng, widest: usize) -> String {
    let cpus = if rng.u8(..4) > 0 { 1 << rng.u32(..5) } else { rng.u32(1..=CPUS_OF_A_NODE) };
    let per_cpu = rng.choice([500, 1000, 1500, 2000, 3000, 4000]).unwrap();
    let nodes = rng.usize(2..=16).min(widest);
    let size = match rng.u8(..100) {
        0..7 => format!("-N {nodes} --ntasks-per-node={cpus} --mem-per-cpu={per_cpu}"),
        7..10 => format!("-N {nodes} --exclusive --mem={}", cpus * per_cpu),
        10..18 => format!("-n {} --mem-per-cpu={per_cpu}", cpus * rng.u32(1..=2)),
        18..21 => format!("-N 1 --exclusive --mem={}", cpus * per_cpu),
        21..31 => {
            format!("-p gpu --gres=gpu:{} -c {cpus} --mem={}", rng.u64(1..=GPUS_OF_A_NODE), cpus * per_cpu)
        }
        31..65 => format!("-c {cpus} --mem-per-cpu={per_cpu}"),
        _ => format!("-c {cpus} --mem={}G", rng.u32(1..=4 * cpus)),
    };
    format!("{size} -t {}", rng.choice(MINUTES).unwrap())
}

/// About 3 kB, as after a few `module load`s.
fn environment(uid: Uid) -> Vec<(OsString, OsString)> {
    let prefix = |module: &str| format!("/opt/software/linux-x86_64/{module}/2025.1");
    let paths = |folder| MODULES.map(|module| format!("{}/{folder}", prefix(module))).join(":");
    let mut variables = vec![
        ("HOME".to_owned(), format!("/home/{uid}")),
        ("PWD".into(), format!("/home/{uid}/projects/analysis")),
        ("USER".into(), uid.to_string()),
        ("SHELL".into(), "/bin/bash".into()),
        ("LANG".into(), "C.UTF-8".into()),
        ("PATH".into(), paths("bin") + ":/usr/bin:/bin"),
        ("LIBRARY_PATH".into(), paths("lib")),
        ("CPATH".into(), paths("include")),
        ("MANPATH".into(), paths("share/man")),
        ("PKG_CONFIG_PATH".into(), paths("lib/pkgconfig")),
    ];
    for suffix in ["ROOT", "DIR"] {
        variables
            .extend(MODULES.map(|module| (format!("{}_{suffix}", module.to_uppercase()), prefix(module))));
    }
    variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect()
}

fn caller(environment: Vec<(OsString, OsString)>) -> Caller {
    Caller {
        environment,
        work_dir: "/home".into(),
        host: "login1".into(),
        session: 1,
        umask: 0o022,
        nice: 0,
        limits: LimitedResource::ALL.map(|resource| SoftLimit { resource, value: None }).into(),
        now: now(),
        zone: || jiff::tz::TimeZone::UTC,
        read: |_, _| Err(std::io::ErrorKind::NotFound.into()),
    }
}

fn parse(flags: &str, caller: &Caller) -> Options {
    let words = Vec::from_iter(flags.split_whitespace().map(OsString::from));
    let line = Line::scan(Command::Sbatch, &words, caller).unwrap();
    line.options(Some(&Script::wrap("true").unwrap()), caller).unwrap()
}
