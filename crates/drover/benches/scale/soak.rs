//! Mixed load on real agents. Now and then the queue drains, and what the daemons hold at rest is counted.

use std::fs;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use nix::unistd::Pid;

use crate::Options;
use crate::figures::Memory;
use crate::harness::Cluster;
use crate::site::start_controller;

const NODES: [&str; 4] = ["n1", "n2", "n3", "n4"];
const CONF: &str = "\
ClusterName=soak
DefMemPerCPU=100
KillWait=1
NodeName=n[1-4] CPUs=8 RealMemory=8000
PartitionName=main Nodes=ALL Default=YES
";
/// One round. Each line must succeed.
const LOAD: &str = r#"set -e
submit() { sbatch --parsable -o /dev/null "$@"; }
first=$(submit --wrap 'sleep 0.2')
submit -d afterok:$first --wrap true
submit --array=1-6%3 --wrap 'echo $SLURM_ARRAY_TASK_ID'
submit -N2 -n4 --wrap 'srun true; srun -n1 hostname'
failed=$(submit --wrap 'exit 3')
submit -d afterok:$failed --kill-on-invalid-dep=yes --wrap true
submit --wrap 'sleep 600 & exit 0'
cancelled=$(submit --wrap 'srun sleep 600')
requeued=$(submit --wrap '[ "${SLURM_RESTART_COUNT:-0}" -gt 0 ] || sleep 600')
scancel $(submit --hold --wrap true)
srun -N2 -n2 hostname
for job in $cancelled $requeued; do until squeue -h -j $job -o %T | grep -q RUNNING; do sleep 0.2; done; done
scancel $cancelled
scontrol requeue $requeued
scontrol update JobId=$requeued StartTime=now 2>/dev/null || true
squeue; sinfo; sacct -j $first,$failed; scontrol show job $first
"#;
/// It reaches its time limit.
const OVERRUN: &str = "sbatch -o /dev/null -t 1 --wrap 'sleep 600'";
const ROUND_PAUSE: Duration = Duration::from_secs(4);
const CENSUSES: u32 = 12;
/// For processes to be reaped, and connections to close.
const REST: Duration = Duration::from_secs(3);
const COUNTED: [&str; 4] = ["descriptors", "processes", "cgroups", "spool files"];
const WEIGHED: [&str; 2] = ["the controller's memory", "the agents' memory"];
/// Resident memory wanders by this much as the allocator takes pages and gives them back.
const MEMORY_SLACK: f64 = 1.05;

/// Spare supervisors and connections come and go, so one high count is no leak. A leak keeps every count of the last
/// third above all those of the first half.
fn has_grown(series: &[f64], slack: f64) -> bool {
    let (early, late) = (&series[..series.len() / 2], &series[series.len() * 2 / 3..]);
    late.iter().all(|late| early.iter().all(|early| *late > early * slack))
}

/// Returns whether nothing leaked.
pub fn run(options: &Options) -> bool {
    let (_database, cluster) = start_controller(options, CONF, "--emulate");
    let (start, length) = (Instant::now(), Duration::from_secs_f64(options.minutes * 60.0));
    let (mut counted, mut weighed) = (COUNTED.map(|_| Vec::new()), WEIGHED.map(|_| Vec::new()));
    let mut rounds = 0;
    println!("soak: minutes  rounds  controller MB  agents MB  {}", COUNTED.join("  "));
    for census in 1..=CENSUSES {
        if length / CENSUSES > Duration::from_secs(60) {
            cluster.ok(OVERRUN);
        }
        let api = cluster.api();
        loop {
            cluster.ok(LOAD);
            api.get("/slurm/v0.0.42/nodes");
            rounds += 1;
            if start.elapsed() + ROUND_PAUSE > length * census / CENSUSES {
                break;
            }
            sleep(ROUND_PAUSE);
        }
        cluster.until("squeue -h", "");
        sleep(REST);
        let agents = NODES.map(|node| Memory::of(cluster.agent(node).unwrap()).resident).iter().sum::<f64>();
        let (minutes, controller) =
            (start.elapsed().as_secs_f64() / 60.0, Memory::of(cluster.controller()).resident);
        let counts = count(&cluster);
        let cells =
            String::from_iter(COUNTED.iter().zip(counts).map(|(it, n)| format!("  {n:0$}", it.len())));
        println!("soak: {minutes:7.1}  {rounds:6}  {controller:13.1}  {agents:9.1}{cells}");
        counted.iter_mut().zip(counts).for_each(|(series, count)| series.push(count as f64));
        weighed.iter_mut().zip([controller, agents]).for_each(|(series, memory)| series.push(memory));
    }
    println!(
        "soak: jobs: {}",
        cluster.ok("echo $(sacct -nXDP -S now-7days -o State | cut -d' ' -f1 | sort | uniq -c)")
    );
    let counted = COUNTED.into_iter().zip(counted).filter(|(_, series)| has_grown(series, 1.0));
    let weighed = WEIGHED.into_iter().zip(weighed).filter(|(_, series)| has_grown(series, MEMORY_SLACK));
    let grown = Vec::from_iter(counted.chain(weighed).map(|(what, _)| what));
    println!("soak: grown at rest: {}", if grown.is_empty() { "nothing".into() } else { grown.join(", ") });
    grown.is_empty()
}

/// In the order of `COUNTED`, over all the cluster's processes and nodes.
fn count(cluster: &Cluster) -> [usize; 4] {
    let (processes, spools) = (cluster.processes(), NODES.map(|node| cluster.dir.join("nodes").join(node)));
    let descriptors = |process: &Pid| fs::read_dir(format!("/proc/{process}/fd")).map_or(0, Iterator::count);
    let cgroups = |spool: &Path| {
        let log = fs::read_to_string(spool.join("agent.log")).unwrap();
        let own = log.lines().find_map(|line| Some(line.split_once(" cgroup=")?.1));
        own.map_or(0, |own| beneath(Path::new(own), Path::is_dir))
    };
    [
        processes.iter().map(descriptors).sum(),
        processes.len(),
        spools.iter().map(|spool| cgroups(spool)).sum(),
        spools.iter().map(|spool| beneath(spool, |_| true)).sum(),
    ]
}

/// At any depth.
fn beneath(folder: &Path, counts: fn(&Path) -> bool) -> usize {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let within = |entry: &fs::DirEntry| match entry.file_type().is_ok_and(|kind| kind.is_dir()) {
        true => beneath(&entry.path(), counts),
        false => 0,
    };
    entries.map(|entry| usize::from(counts(&entry.path())) + within(&entry)).sum()
}
