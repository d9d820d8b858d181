//! How the latency of a submission, of `squeue -j` and of a decision depends on the cluster's size.

use std::collections::BTreeSet;
use std::thread::sleep;
use std::time::Duration;

use drover_model::JobState;
use drover_wire::{Reply, Request};

use crate::figures::Latency;
use crate::site::Site;
use crate::workload::CPUS_OF_A_NODE;
use crate::{Options, chart};

pub const MEASURES: [&str; 3] = ["sbatch", "squeue -j", "end to launch"];
/// In the order of `MEASURES`.
pub type Latencies = [Latency; 3];

/// Between samples.
const PAUSE: Duration = Duration::from_millis(10);
/// An end has started nothing if no launch has come this long after its acknowledgement.
const LAUNCH_BOUND: Duration = Duration::from_millis(50);
/// Most ends may start nothing, while room is kept for a wide job.
const MOST_ENDS_FOR_A_SAMPLE: usize = 10;
/// The chart's depths, in hundredths of the deepest.
const ON_THE_WAY: [usize; 4] = [1, 3, 10, 30];

/// Returns the large cluster.
pub fn run(options: &Options) -> Site {
    let small = (options.small_nodes > 0).then(|| {
        measure(&Site::start(options, options.small_nodes), options.small_jobs, options.samples, options)
    });
    let (site, mut curve) = (Site::start(options, options.nodes), Vec::new());
    if options.chart.is_some() {
        for depth in ON_THE_WAY.map(|part| (options.jobs * part).div_ceil(100)) {
            curve.push((depth, measure(&site, depth, options.samples.div_ceil(2), options)));
        }
    }
    let large = measure(&site, options.jobs, options.samples, options);
    for ((what, large), small) in MEASURES.iter().zip(large).zip(small.into_iter().flatten()) {
        println!("large over small: {what}: {}", large.over(small));
    }
    if let Some(file) = &options.chart {
        curve.push((options.jobs, large));
        std::fs::write(file, chart::draw(options.nodes, &curve)).unwrap();
    }
    site
}

fn measure(site: &Site, depth: usize, samples: usize, options: &Options) -> Latencies {
    let label = format!("{} nodes, {depth} waiting", site.nodes.count);
    site.fill(depth);
    // The warm-up, which also gives fair share some usage to go by.
    decide(site, depth, samples.div_ceil(5));

    let time_command = |what: &str, time: &dyn Fn() -> Duration| {
        let sample = || Latency::of((0..samples).map(|_| time()).inspect(|_| sleep(PAUSE)));
        let latency = site.while_jobs_end(depth, options.end_rate, sample);
        println!("{label}: {what}: {latency}");
        latency
    };
    let sbatch = time_command(MEASURES[0], &|| site.time_sbatch());
    let squeue = time_command(MEASURES[1], &|| site.time_lookup("squeue", site.waiting_job()));
    let (launches, acknowledgements) = decide(site, depth, samples);
    let (idle_ends, ends) = (acknowledgements.len() - launches.len(), acknowledgements.len());
    let decision = Latency::of(launches);
    println!("{label}: {}: {decision}", MEASURES[2]);
    println!("{label}: end to acknowledgement: {}", Latency::of(acknowledgements));
    println!("{label}: ends that started nothing within {LAUNCH_BOUND:?} more: {idle_ends} of {ends}");
    println!("{label}: controller: {}", site.memory());
    println!("{label}: in fact: {}", survey(site));
    [sbatch, squeue, decision]
}

/// Ends jobs one at a time. Returns the times to the next launch, where one came, and to the acknowledgement.
fn decide(site: &Site, depth: usize, samples: usize) -> (Vec<Duration>, Vec<Duration>) {
    let (mut client, mut launches, mut acknowledgements) = (site.client(), Vec::new(), Vec::new());
    while launches.len() < samples && acknowledgements.len() < samples * MOST_ENDS_FOR_A_SAMPLE {
        site.top_up(&mut client, depth);
        sleep(PAUSE);
        let probe = site.nodes.probe(LAUNCH_BOUND);
        launches.extend(probe.to_launch);
        acknowledgements.extend(probe.to_acknowledge);
    }
    (launches, acknowledgements)
}

/// The controller's own word that the load is what it is meant to be.
fn survey(site: &Site) -> String {
    let mut client = site.client();
    let Ok(Reply::JobCounts(counts)) = client.call(&Request::JobCounts) else { panic!("no counts came") };
    let Ok(Reply::Statistics(statistics)) = client.call(&Request::Statistics) else {
        panic!("no figures came")
    };
    let [waiting, running] = [JobState::Pending, JobState::Running]
        .map(|wanted| counts.iter().find(|(state, _)| *state == wanted).map_or(0, |(_, count)| *count));
    let nodes = client.nodes().unwrap();
    let busy =
        nodes.iter().map(|node| node.used_cpus).sum::<u32>() * 100 / (nodes.len() as u32 * CPUS_OF_A_NODE);
    let factors = BTreeSet::from_iter(client.shares().unwrap().into_iter().filter_map(|it| it.fair_share));
    format!(
        "{waiting} wait, {running} run on {busy}% of the CPUs, {} nodes respond, {} of {} starts were \
         backfilled, {} different fair shares",
        nodes.iter().filter(|node| node.responding).count(),
        statistics.total.jobs.backfilled,
        statistics.total.jobs.started,
        factors.len(),
    )
}
