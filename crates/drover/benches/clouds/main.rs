//! What Drover adds to a cloud's own delays, and a large fleet up and down within the API's rate limits.
//!
//! Arguments: any of `aws`, `gcp` and `oci`, and the number of nodes.

#[expect(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/cluster/harness/mod.rs"]
mod harness;
mod machines;
#[expect(dead_code, reason = "the scale benchmark uses the rest")]
#[path = "../stand_in/mod.rs"]
mod stand_in;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant, SystemTime};

use drover_testbed::rig::{Cloud, Rig, json};
use harness::cloud::{OnCloud, pool};
use harness::{Cluster, free_address, namespace};
use nix::sys::resource::{Resource, getrlimit, setrlimit};

const ROUNDS: usize = 10;
const NODES: usize = 1000;
/// The slowest API takes minutes over that many.
const PATIENCE: Duration = Duration::from_secs(30 * 60);

fn main() {
    let words = Vec::from_iter(std::env::args().skip(1));
    let nodes = words.iter().find_map(|word| word.parse().ok()).unwrap_or(NODES);
    let all = [("aws", Cloud::Aws), ("gcp", Cloud::Gcp), ("oci", Cloud::Oci)];
    let named = Vec::from_iter(all.into_iter().filter(|(name, _)| words.iter().any(|word| word == name)));
    if !namespace::entered() {
        // A rig with machines needs a network namespace to itself.
        for (name, _) in if named.is_empty() { &all[..] } else { &named } {
            let mut again = namespace::unshare();
            again.arg(std::env::current_exe().unwrap()).args([name, &*nodes.to_string()]);
            assert!(again.status().expect("unshare is installed").success());
        }
        return;
    }
    let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files).unwrap();
    let (name, cloud) = named[0];
    println!("{name}");
    delays(cloud);
    fleet(cloud, nodes);
}

fn now() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64()
}

/// One job at a time, each on a real machine of its own.
fn delays(cloud: Cloud) {
    let mut site = OnCloud::with_machines(cloud);
    site.up(json!({}));
    let (mut to_launch, mut to_job) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        let (calls, submitted) = (site.rig.calls().len(), now());
        // The user data writes the ticket just before it first runs the binary, which has yet to join.
        site.ok("sbatch --wait -o out --wrap 'date +%s.%N; date +%s.%N -r /var/lib/drover/boot/ticket'");
        let launch = site.rig.calls().into_iter().skip(calls).find(|call| call.kind == "launch").unwrap();
        let times = Vec::<f64>::from_iter(site.read("out").lines().map(|line| line.parse().unwrap()));
        to_launch.push(launch.at - submitted);
        to_job.push(times[0] - times[1]);
        site.until_all_off();
    }
    for (what, mut times) in [("submission to launch call", to_launch), ("agent's start to job's", to_job)] {
        times.sort_by(f64::total_cmp);
        let [median, longest] = [ROUNDS / 2, ROUNDS - 1].map(|at| times[at] * 1e3);
        println!("  {what}: median {median:.0} ms, longest {longest:.0} ms of {ROUNDS}");
    }
}

/// An array with one task for each node.
fn fleet(cloud: Cloud, nodes: usize) {
    // Stand-ins call from loopback, which is no instance's address.
    let (account, listen) = (json!({ "behind_nat": true }), free_address().to_string());
    let mut site = OnCloud::new(Cluster::unstarted(), Rig::start(cloud), account, listen);
    site.up(pool(json!({ "max": nodes, "machines": site.rig.about.small.name, "boot_timeout": "never" })));
    let (rig, started, is_over) = (&site.rig, &AtomicUsize::new(0), &AtomicBool::new(false));
    let calls_before = rig.calls().len();
    let time = |line: &str, is_done: &dyn Fn() -> bool| {
        let start = Instant::now();
        site.ok(line);
        while !is_done() && start.elapsed() < PATIENCE {
            std::thread::sleep(Duration::from_millis(50));
        }
        is_done().then(|| start.elapsed())
    };
    let (up, down) = std::thread::scope(|scope| {
        scope.spawn(|| machines::serve(rig, started, is_over));
        let submit = format!("sbatch --array=1-{nodes} --exclusive -o /dev/null --wrap 'sleep 86400'");
        let up = time(&submit, &|| started.load(Ordering::Relaxed) >= nodes);
        let down = time("scancel --me", &|| rig.ask::<usize>("count", json!({})) == 0);
        is_over.store(true, Ordering::Relaxed);
        (up.expect("every job starts"), down.expect("every instance ends"))
    });
    let mut calls = BTreeMap::<String, usize>::new();
    rig.calls().into_iter().skip(calls_before).for_each(|call| *calls.entry(call.kind).or_default() += 1);
    let launched = rig.instances().len();
    println!(
        "  {nodes} nodes: every job ran after {up:.1?}; all {launched} instances were gone {down:.1?} later"
    );
    let (total, throttled) = (calls.values().sum::<usize>(), rig.calls_that_were("over-limit"));
    println!("  {total} calls, {throttled} throttled: {calls:?}");
}
