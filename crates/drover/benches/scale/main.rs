//! The real controller, store and protocol under a million jobs and ten thousand stand-in nodes.
//!
//! It runs as root, in order to submit for a thousand users. `-- --help` lists the parts and their sizes.

mod chart;
mod figures;
#[expect(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/cluster/harness/mod.rs"]
mod harness;
mod history;
mod nodes;
mod queue;
mod restart;
mod site;
mod soak;
#[path = "../stand_in/mod.rs"]
mod stand_in;
mod storm;
mod workload;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, ValueEnum};
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use crate::site::Site;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// Submissions, `squeue -j` and decisions, on a small cluster and a large one
    Queue,
    /// Clients poll the large cluster while nodes vanish
    Storm,
    /// The large cluster's controller is killed and started again
    Restart,
    /// Throughput, memory and `sacct -j` as the history grows
    History,
    /// Mixed load on real agents, in search of leaks
    Soak,
}

#[derive(Parser)]
struct Options {
    #[arg(default_values = ["queue", "storm", "restart", "history"])]
    parts: Vec<Part>,
    /// Keep the state in PostgreSQL, not SQLite
    #[arg(long)]
    postgresql: bool,
    /// Nodes of the large cluster
    #[arg(long, default_value_t = 10_000)]
    nodes: usize,
    /// Waiting jobs of the large cluster
    #[arg(long, default_value_t = 1_000_000)]
    jobs: usize,
    /// Nodes of the small cluster, which `history` uses too; 0 leaves it out of `queue`
    #[arg(long, default_value_t = 100)]
    small_nodes: usize,
    /// Waiting jobs of the small cluster
    #[arg(long, default_value_t = 10_000)]
    small_jobs: usize,
    #[arg(long, default_value_t = 1000)]
    users: usize,
    /// Samples of each latency
    #[arg(long, default_value_t = 500)]
    samples: usize,
    /// Jobs that end each second while commands are timed
    #[arg(long, default_value_t = 20.0)]
    end_rate: f64,
    /// Also measure on the way up to the large queue, and draw latency against depth in this SVG file
    #[arg(long)]
    chart: Option<PathBuf>,
    /// Leave the large cluster ending and starting jobs until interrupted, for a profiler
    #[arg(long)]
    keep: bool,
    /// Clients that poll in the storm
    #[arg(long, default_value_t = 200)]
    pollers: usize,
    /// Seconds that each pauses between polls, on average
    #[arg(long, default_value_t = 5.0)]
    poll_pause: f64,
    /// Seconds of silence before a node is set down
    #[arg(long, default_value_t = 60)]
    node_timeout: u64,
    /// The sizes of the history
    #[arg(long, value_delimiter = ',', default_value = "0,1000000,5000000")]
    histories: Vec<u32>,
    /// Jobs that are run at each size of the history
    #[arg(long, default_value_t = 45_000)]
    burst: usize,
    /// The length of the soak
    #[arg(long, default_value_t = 60.0)]
    minutes: f64,
    /// Cargo passes it.
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> ExitCode {
    let options = Options::parse();
    assert!(nix::unistd::geteuid().is_root(), "only root can submit jobs for other users");
    let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files).unwrap();
    println!("store: {}", if options.postgresql { "PostgreSQL" } else { "SQLite" });

    let wants = |part| options.parts.contains(&part);
    let mut is_sound = true;
    if wants(Part::Queue) || wants(Part::Storm) || wants(Part::Restart) {
        let site = if wants(Part::Queue) { queue::run(&options) } else { Site::loaded(&options) };
        is_sound &= !wants(Part::Storm) || storm::run(&site, &options);
        is_sound &= !wants(Part::Restart) || restart::run(&site);
        if options.keep {
            println!(
                "kept: controller {}, DROVER_DIR={}",
                site.cluster.controller(),
                site.cluster.dir.display()
            );
            site.while_jobs_end(options.jobs, options.end_rate, || {
                loop {
                    std::thread::park();
                }
            });
        }
    }
    if wants(Part::History) {
        history::run(&options);
    }
    is_sound &= !wants(Part::Soak) || soak::run(&options);
    if is_sound { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
