//! How long `sbatch` on a login host takes when the leader has just died. It needs Debian's PostgreSQL.

#[expect(dead_code, reason = "the tests use the rest")]
#[path = "../tests/cluster/harness/mod.rs"]
mod harness;

use std::time::{Duration, Instant};

use drover_testbed::Postgres;
use harness::{Cluster, free_address, send, wait_for};
use nix::sys::signal::Signal;

const ROUNDS: usize = 7;
/// Slurm's default `SlurmctldTimeout`, which its backup waits out before it takes over.
const SLURM_WAIT: Duration = Duration::from_secs(120);

fn main() {
    let database = Postgres::start();
    let controllers = [(); 2].map(|()| {
        let (controller, url, address) = (Cluster::unstarted(), database.url(), free_address());
        controller.write("cluster.yaml", "name: bench\nnodes: { n1: {} }\n");
        controller.ok(&format!("drover up --detach --database '{url}' --listen {address} cluster.yaml"));
        controller
    });
    let (_node, login) = (controllers[0].joined("--name n1"), controllers[0].joined("--login --name door"));
    for signal in [Signal::SIGKILL, Signal::SIGSTOP] {
        let mut waits = [(); ROUNDS].map(|()| {
            login.ok("srun true");
            let leader = controllers.iter().find(|controller| controller.leads()).expect("a leader");
            let start = Instant::now();
            send(leader.controller(), signal);
            login.submit("-o /dev/null", "true");
            let wait = start.elapsed();
            if signal == Signal::SIGKILL {
                leader.resume()
            } else {
                send(leader.controller(), Signal::SIGCONT)
            }
            wait_for("the old leader to stand by", || !leader.leads());
            wait
        });
        waits.sort();
        let (median, longest) = (waits[ROUNDS / 2], waits[ROUNDS - 1]);
        let ratio = SLURM_WAIT.div_duration_f64(longest);
        println!(
            "{signal}: median {median:.2?}, longest {longest:.2?}; Slurm's default wait is {ratio:.0} times that"
        );
    }
    controllers.iter().filter(|controller| !controller.leads()).for_each(Cluster::stop);
}
