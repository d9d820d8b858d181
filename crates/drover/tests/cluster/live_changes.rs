//! Partitions and pools change under running jobs.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::harness::{AWAIT_GATE, Cluster, TWO_NODES, assert_has, wait_for};

/// Each pool is `(name, max)`, and has a partition of the same name.
fn blueprint(pools: &[(&str, u32)]) -> String {
    let mut text =
        "name: test\ncloud: { local: { machines: { small: { cpus: 1, memory: 1GiB } } } }\npools:\n"
            .to_owned();
    text.extend(pools.iter().map(|(name, max)| format!("  {name}: {{ machines: [small], max: {max} }}\n")));
    text
}

const SIZES: &str = "sinfo -h -o %R:%D";

#[test]
fn apply_adds_resizes_and_removes_under_running_jobs() {
    let cluster = Cluster::with_blueprint(&blueprint(&[("old", 2)]));
    let controller = cluster.controller();
    let apply = |pools: &[(&str, u32)]| {
        cluster.write("next.yaml", blueprint(pools));
        cluster.ok("drover apply --yes next.yaml")
    };
    let past = cluster.submit("", "exit 4");
    cluster.until_ended(past, "FAILED|4:0");
    let script = format!("echo $SLURM_JOB_ID >> ran; {AWAIT_GATE}");
    let [first, second, third, waiting] = [(); 4].map(|()| cluster.submit("-p old", &script));
    cluster.until("wc -l < ran", "2");

    assert_has(&apply(&[("old", 3), ("new", 1)]), "new");
    assert_eq!(cluster.ok(SIZES), "old:3\nnew:1");
    cluster.until_state(third, "RUNNING");
    cluster.until_ended(cluster.submit("-p new", "true"), "COMPLETED|0:0");

    apply(&[("old", 1), ("new", 1)]);
    assert_has(&cluster.ok("drover why old-3"), "takes no new jobs");
    apply(&[("new", 1)]);
    assert_eq!(cluster.ok(SIZES), "new:1");
    cluster.run("sbatch -p old --wrap true").fails_with("Invalid partition name specified");
    assert_eq!(
        cluster.ok("squeue -h -S i -o %i:%t"),
        format!("{first}:R\n{second}:R\n{third}:R\n{waiting}:PD")
    );
    assert_has(&cluster.ok(&format!("drover why {waiting}")), "partition old has been removed");

    cluster.ok(&format!("scontrol update JobId={waiting} Partition=new"));
    cluster.open_gate();
    [first, second, third, waiting].into_iter().for_each(|job| cluster.until_ended(job, "COMPLETED|0:0"));
    assert_eq!(cluster.ok("sort -n ran"), format!("{first}\n{second}\n{third}\n{waiting}"));
    cluster.until("scontrol -o show nodes | cut -d' ' -f1", "NodeName=new-1");
    cluster.until_ended(past, "FAILED|4:0");
    assert_eq!(cluster.controller(), controller);
    assert!(cluster.processes().contains(&controller));
}

#[test]
fn a_plan_a_bad_file_and_an_unconfirmed_apply_change_nothing() {
    let good = blueprint(&[("cpu", 2)]);
    let cluster = Cluster::with_blueprint(&good);
    cluster.write("larger.yaml", blueprint(&[("cpu", 5)]));
    cluster.write("bad.yaml", blueprint(&[("cpu", 5)]) + "  extra: { machines: [absent], max: 1 }\n");
    cluster.write("renamed.yaml", blueprint(&[("cpu", 5)]).replace("name: test", "name: other"));

    assert_has(&cluster.ok("drover plan larger.yaml"), "5");
    cluster.run("drover apply larger.yaml").fails_with("--yes");
    cluster.run("drover apply --yes bad.yaml").fails_with("absent").fails_with("bad.yaml:5");
    cluster.run("drover apply --yes renamed.yaml").fails_with("name cannot change");
    cluster.run("drover apply --yes missing.yaml").fails_with("missing.yaml");
    cluster.run("cp bad.yaml cluster.yaml; scontrol reconfigure").fails_with("absent");
    assert_eq!(cluster.ok(SIZES), "cpu:2");
    cluster.until_ended(cluster.submit("-N2", "true"), "COMPLETED|0:0");

    cluster.ok("cp larger.yaml cluster.yaml; scontrol reconfigure");
    assert_eq!(cluster.ok(SIZES), "cpu:5");
    cluster.crash();
    cluster.resume();
    assert_eq!(cluster.ok(SIZES), "cpu:5");
}

#[test]
fn reconfiguring_amid_submissions_loses_no_job_and_leaves_no_stray() {
    let cluster = Cluster::with_conf(TWO_NODES);
    let done = AtomicBool::new(false);
    let larger = format!("{TWO_NODES}NodeName=n3 CPUs=4 RealMemory=4000\nPartitionName=extra Nodes=n3\n");
    let broken = format!("{larger}NoSuchKey=1\n");
    let jobs: Vec<u32> = std::thread::scope(|scope| {
        let submitter = scope.spawn(|| {
            let wanted = (0..400).take_while(|count| *count < 20 || !done.load(Ordering::Relaxed));
            wanted.map(|_| cluster.submit("-o /dev/null", "echo $SLURM_JOB_ID >> ran; sleep 0.1")).collect()
        });
        for _ in 0..4 {
            for (text, partitions) in
                [(&*larger, "main\nextra"), (&broken, "main\nextra"), (TWO_NODES, "main")]
            {
                cluster.write("slurm.conf", text);
                assert_eq!(cluster.run("scontrol reconfigure").code == 0, text != broken);
                assert_eq!(cluster.ok("sinfo -h -o %R"), partitions);
                let ran = cluster.read("ran").len();
                wait_for("another job to run", || cluster.read("ran").len() > ran || submitter.is_finished());
            }
        }
        done.store(true, Ordering::Relaxed);
        submitter.join().unwrap()
    });
    cluster.until("squeue -h", "");
    let lines = |line: fn(&u32) -> String| jobs.iter().map(line).collect::<Vec<_>>().join("\n");
    assert_eq!(cluster.ok("sort -n ran"), lines(u32::to_string));
    assert_eq!(cluster.ok("sacct -nXP -o JobID,State"), lines(|job| format!("{job}|COMPLETED")));
}
