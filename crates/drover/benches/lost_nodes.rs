//! How long `sbatch` and `squeue` take while 200 busy nodes vanish and name look-ups hang.

#[expect(dead_code, reason = "the tests use the rest")]
#[path = "../tests/cluster/harness/mod.rs"]
mod harness;

use std::os::unix::process::CommandExt;
use std::time::{Duration, Instant};

use harness::resolver::DeafResolver;
use harness::{Cluster, namespace, one_pool, send, wait_for};
use nix::sys::signal::Signal;

const NODES: usize = 200;
const CALM_ROUNDS: usize = 50;
const COMMANDS: [&str; 2] = ["sbatch --hold --wrap true", "squeue"];

fn main() {
    if !namespace::entered() {
        panic!("cannot run unshare: {}", namespace::unshare().arg(std::env::current_exe().unwrap()).exec());
    }
    let cluster = Cluster::unstarted();
    let _resolver = DeafResolver::install(&cluster);
    cluster.write("cluster.yaml", one_pool("", &format!("max: {NODES}"), "node_timeout: 15s"));
    cluster.ok("drover up --detach cluster.yaml");
    let script = "echo >> attempt.${SLURM_RESTART_COUNT:-0}; exec sleep 3600";
    cluster.submit(&format!("--array=1-{NODES} -o /dev/null"), script);
    let all_run = |restarts: usize| cluster.read(&format!("attempt.{restarts}")).lines().count() >= NODES;
    wait_for("every job to run", || all_run(0));

    let calm: Vec<_> = (0..CALM_ROUNDS).map(|_| time_commands(&cluster)).collect();
    for (restarts, signal) in [(1, Signal::SIGKILL), (2, Signal::SIGSTOP)] {
        cluster.instances().into_iter().for_each(|instance| send(instance, signal));
        let (start, mut rounds) = (Instant::now(), Vec::new());
        wait_for("every job to run again", || {
            rounds.push(time_commands(&cluster));
            all_run(restarts)
        });
        println!("{signal}: every job ran again after {:.1?}; {} rounds", start.elapsed(), rounds.len());
        for (index, command) in COMMANDS.iter().enumerate() {
            let ((median, longest), (usual, _)) = (spread(&rounds, index), spread(&calm, index));
            let ratio = longest.div_duration_f64(usual);
            println!(
                "  {command}: median {median:.0?}, longest {longest:.0?}, {ratio:.0} times the calm {usual:.0?}"
            );
        }
    }
}

fn time_commands(cluster: &Cluster) -> [Duration; 2] {
    COMMANDS.map(|command| {
        let start = Instant::now();
        cluster.ok(command);
        start.elapsed()
    })
}

/// The median and the longest time of one command.
fn spread(rounds: &[[Duration; 2]], command: usize) -> (Duration, Duration) {
    let mut times: Vec<_> = rounds.iter().map(|round| round[command]).collect();
    times.sort();
    (times[times.len() / 2], times[times.len() - 1])
}
