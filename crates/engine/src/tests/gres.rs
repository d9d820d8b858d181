//! GPUs, their shards and other generic resources, for jobs and for steps.

use super::rig::*;

/// Beside `g1` and its two A100s.
const MORE: &str = "NodeName=g2 CPUs=8 Sockets=2 CoresPerSocket=4 RealMemory=16000 Gres=gpu:t4:4 Weight=5
NodeName=s1 CPUs=8 RealMemory=16000 Gres=gpu:2,shard:8,mygres:4,xlicense:2
PartitionName=both Nodes=g[1-2]
PartitionName=shards Nodes=s1";

fn count(grants: &[GresGrant], name: &str) -> u64 {
    grants.iter().filter(|grant| grant.gres.name == name).map(|grant| grant.gres.count).sum()
}

/// `NODE:TASKS/CPUS/GPUS` for each node.
fn held(rig: &Rig, job: &str) -> String {
    let job = rig.job(job);
    let shares = job.run().into_iter().flat_map(|run| &run.shares);
    let show = |share: &Share| {
        format!("{}:{}/{}/{}", share.node, share.tasks, share.cpus.len(), count(&share.gres, GPU))
    };
    shares.map(show).collect::<Vec<_>>().join(" ")
}

fn stepped(rig: &mut Rig, flags: &str) -> String {
    let show = |share: &StepShare| {
        format!("{}:{}/{}/{}", share.node, share.ranks.len(), share.cpus.len(), count(&share.gres, GPU))
    };
    rig.srun(1, flags).unwrap().shares.iter().map(show).collect::<Vec<_>>().join(" ")
}

/// GPU-1, GPU-5
#[test]
fn each_gpu_option_finds_the_nodes_that_hold_it() {
    for (flags, expected) in [
        ("-G2", "g1:1/1/2"),
        ("-G3 -N1", "g2:1/1/3"),
        ("-G6", "g1:1/1/2 g2:1/1/4"),
        ("-G t4:1", "g2:1/1/1"),
        ("-G2 --gpus-per-node=1", "g1:1/1/1 g2:1/1/1"),
        ("-G4 --gpus-per-task=2 -N1", "g2:2/2/4"),
        ("--gpus-per-task=1 -N2", "g1:1/1/1 g2:1/1/1"),
        ("--gpus-per-task=1 -n6", "g1:2/2/2 g2:4/4/4"),
        ("--tres-per-task=gres/gpu:t4=2,cpu=2 -n2", "g2:2/4/4"),
        ("--gpus-per-socket=2 --sockets-per-node=2", "g2:1/1/4"),
        ("--ntasks-per-gpu=2 -n4", "g1:4/4/2"),
        ("--ntasks-per-gpu=2 --gres=gpu:2 -N2", "g1:4/4/2 g2:4/4/2"),
        ("--ntasks-per-gpu=2 -N2", "g1:2/2/1 g2:2/2/1"),
        ("--cpus-per-gpu=2 -G6", "g1:1/4/2 g2:1/8/4"),
    ] {
        let mut rig = Rig::new(site(MORE));
        rig.sbatch(&format!("-p both {flags}"));
        assert_eq!(held(&rig, "1"), expected, "{flags}");
    }
}

/// GPU-1
#[test]
fn a_step_takes_cpus_for_its_own_gpus_alone() {
    let mut rig = Rig::new(site(MORE));
    rig.sbatch("-p both -w g2 -G4 --cpus-per-gpu=2");
    for _ in 0..2 {
        assert_eq!(stepped(&mut rig, "-n1 -G2 --cpus-per-gpu=2"), "g2:1/4/2");
    }
    assert_eq!(rig.srun(1, "-n1 -G1 --cpus-per-gpu=2").unwrap_err(), Refusal::Busy);
    assert_eq!(rig.srun(1, "-n1 -G5").unwrap_err(), Refusal::StepExceedsJob(StepExcess::Gres));
}

#[test]
fn a_step_gets_the_gpus_that_its_job_asked_for_unless_it_says_otherwise() {
    for (job, step, expected) in [
        ("--gres=gpu:2", "", "g2:1/1/2"),
        ("--gres=gpu:2", "--gres=none", "g2:1/1/0"),
        ("--gres=gpu:1 --exclusive", "", "g2:1/8/1"),
        ("--exclusive", "", "g2:1/8/0"),
        ("--exclusive", "--gres=gpu:3", "g2:1/8/3"),
    ] {
        let mut rig = Rig::new(site(MORE));
        rig.sbatch(&format!("-p both -w g2 {job}"));
        assert_eq!(stepped(&mut rig, &format!("-n1 {step}")), expected, "{job}; {step}");
    }
}

#[test]
fn a_partitions_defaults_for_each_gpu_yield_to_the_job() {
    let mut rig = Rig::new(site("PartitionName=p Nodes=g1 DefCpuPerGPU=3 DefMemPerGPU=1000"));
    rig.sbatch("-pp -G1; -pp -G1 -c2 --mem=100; -pp");
    let taken = ["1", "2", "3"].map(|job| rig.job(job).run().map(|run| (run.cpus(), run.total_memory().0)));
    assert_eq!(taken, [Some((3, 1000)), Some((2, 100)), Some((1, 500))]);
}

/// GPU-5
#[test]
fn enforced_binding_spreads_a_job_over_the_sockets_of_its_gpus() {
    for (flags, cpus) in
        [("-G2 -c6", Some("0-5")), ("-G2 -n8", Some("0-7")), ("-G1 -c4", Some("0-3")), ("-G1 -c5", None)]
    {
        let mut rig = Rig::new(site(""));
        rig.machines.values_mut().filter(|machine| machine.hardware.gpus() > 0).for_each(|machine| {
            machine.hardware.gpu_sockets = vec![0, 1];
        });
        rig.restart();
        let job = rig.try_sbatch(&format!("-p gpu --gres-flags=enforce-binding {flags}"));
        let found = job.ok().map(|_| rig.job("1").run().unwrap().shares[0].cpus.to_string());
        assert_eq!(found.as_deref(), cpus, "{flags}");
    }
}

/// GPU-2
#[test]
fn a_gpu_is_held_whole_or_in_shards() {
    let mut rig = Rig::new(site(MORE));
    rig.sbatch("-p shards --gres=shard:3; -p shards --gres=gpu:1; -p shards --gres=shard:1; -p shards --gres=shard:1");
    assert_eq!(rig.states(), "R R R PD");
    rig.exit("2", 0);
    rig.sbatch("-p shards --gres=gpu:1");
    assert_eq!(rig.states(), "R CD R R PD");
}

/// GPU-2
#[test]
fn an_exclusive_job_with_shards_runs_steps() {
    let mut rig = Rig::new(site(MORE));
    rig.sbatch("-p shards --gres=shard:2 --exclusive");
    assert_eq!(count(&rig.srun(1, "-n1").unwrap().shares[0].gres, SHARD), 2);
}

/// GPU-3
#[test]
fn shards_span_gpus_only_where_the_site_allows_it() {
    let mut config = site(MORE);
    assert!(matches!(
        Rig::new(config.clone()).try_sbatch("-p shards --gres=shard:5"),
        Err(Refusal::Misfit(_))
    ));
    config.settings.shards_span_gpus = true;
    let mut rig = Rig::new(config);
    rig.sbatch("-p shards --gres=shard:5");
    assert_eq!(count(&rig.job("1").run().unwrap().shares[0].gres, SHARD), 5);
}

/// GPU-7
#[test]
fn untyped_gpus_stay_held_across_a_restart_and_a_new_file() {
    let mut rig = Rig::new(site(""));
    rig.sbatch("-p gpu -G2; -p gpu --gres=gpu:a100:1");
    rig.restart();
    rig.configure(site("KillWait=9")).unwrap();
    assert_eq!((rig.states(), held(&rig, "1")), ("R PD".into(), "g1:1/1/2".into()));
}

/// GPU-7
#[test]
fn a_job_may_wait_for_a_type_whose_node_has_not_registered() {
    let mut rig = Rig::new(site(""));
    let setup = Setup { config: site(MORE).into(), ..Setup::default() };
    rig.command(ROOT, crate::Command::Configure(setup)).unwrap();
    rig.sbatch("-p both -G t4:1");
    assert_eq!(rig.states(), "PD");
    rig.configure(site(MORE)).unwrap();
    assert_eq!(held(&rig, "1"), "g2:1/1/1");
}

/// GPU-8
#[test]
fn a_name_that_ends_in_gres_or_license_is_like_any_other() {
    let mut rig = Rig::new(site(MORE));
    rig.sbatch("-p shards -n2 --tres-per-task=gres/mygres=2,gres/xlicense=1; -p shards --gres=xlicense");
    let gres = rig.job("1").run().unwrap().shares[0].gres.clone();
    assert_eq!((count(&gres, "mygres"), count(&gres, "xlicense"), rig.states()), (4, 2, "R PD".into()));
}
