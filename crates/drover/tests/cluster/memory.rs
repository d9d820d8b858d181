//! Memory comes from the catalogue and the booted machine, and nobody types it.

use crate::harness::{Cluster, assert_has};

fn blueprint(machines: &str) -> String {
    format!(
        "name: test
cloud:
  local:
    machines:
      short: {{ cpus: 8, memory: 104000MiB, measured_memory: 72210MiB }}
      large: {{ cpus: 8, memory: 200GiB }}
      small: {{ cpus: 8, memory: 32GiB }}
pools:
  mem: {{ machines: [{machines}], max: 2 }}
"
    )
}

#[test]
fn a_node_with_less_memory_than_listed_joins_at_its_size_and_the_catalogue_learns() {
    let cluster = Cluster::with_blueprint(&blueprint("short"));
    let job = cluster.submit("--mem=90000", "true");
    cluster.until("sinfo -hN -o '%N %m %t %E'", "mem-1 72210 idle none\nmem-2 72210 idle~ none");
    let why = cluster.ok(&format!("drover why {job}"));
    assert_has(&why, "no longer fits");
    assert_has(&why, "72210 MiB");
    assert_has(&cluster.ok("drover why mem-2"), "was measured at");

    cluster.ok("drover down");
    cluster.resume();
    assert_eq!(cluster.ok("sinfo -h -o '%D %m %t'"), "2 72210 idle~");
    cluster.run("sbatch --mem=90000 --wrap true").fails_with("72210 MiB");
    cluster.ok(&format!("scontrol update JobId={job} MinMemoryNode=72210"));
    cluster.until_ended(job, "COMPLETED|0:0");
}

#[test]
fn a_job_that_no_longer_fits_is_placed_again_on_a_larger_machine() {
    let cluster = Cluster::with_blueprint(&blueprint("short, large"));
    let job = cluster.submit("--mem=90000 -o out", r#"echo "${SLURM_RESTART_COUNT:-0} $SLURMD_NODENAME""#);
    cluster.until_ended(job, "COMPLETED|0:0");
    assert_eq!(cluster.read("out"), "0 mem-2\n");
    assert_eq!(cluster.ok("sinfo -hN -o '%N %m %t'"), "mem-1 72210 idle\nmem-2 204800 idle");
}

#[test]
fn mem_works_on_a_new_cluster_with_no_node_up() {
    let cluster = Cluster::with_blueprint(&blueprint("small, large"));
    assert_eq!(cluster.ok("sinfo -h -o %t"), "idle~");
    cluster.ok("sbatch --wait --mem=64g -o out --wrap 'echo $SLURM_MEM_PER_NODE'");
    assert_eq!(cluster.read("out"), "65536\n");
}

#[test]
fn more_memory_than_any_machine_has_is_refused_with_the_largest_on_offer() {
    let cluster = Cluster::with_blueprint(&blueprint("small"));
    let refusal = cluster.run("sbatch --mem=64g --wrap true");
    refusal.fails_with("Batch job submission failed: Requested node configuration is not available");
    let hint = refusal.stderr.lines().last().unwrap();
    ["drover: hint: ", "64 GiB of memory", "machine type small"]
        .iter()
        .for_each(|part| assert_has(hint, part));

    // The figure in the hint can be asked for as it stands.
    let largest = hint.split(" MiB").next().unwrap().rsplit(' ').next().unwrap();
    cluster.ok(&format!("sbatch --wait --mem={largest} --wrap true"));
}
