//! What `scancel` and `scontrol` do to jobs and nodes, and what they say of a job that could not start.

use crate::harness::{AWAIT_GATE, Cluster, TWO_NODES, assert_has, two_other_users};

/// HET-1
#[test]
fn a_filter_reaches_a_component_whose_leader_does_not_match() {
    let cluster = Cluster::with_conf(TWO_NODES);
    let states = |job| format!("squeue -h -t all -S i -j {job} -o %i:%t | xargs");
    for filter in ["--name=tail", "--nodelist=n2"] {
        let job = cluster.submit("-J head -w n1 : -J tail -w n2", AWAIT_GATE);
        cluster.until(&states(job), &format!("{job}+0:R {job}+1:R"));
        cluster.ok(&format!("scancel {filter}"));
        cluster.until(&states(job), &format!("{job}+0:R {job}+1:CA"));
    }
}

#[test]
fn a_site_may_forbid_shrinking_and_heterogeneous_steps_and_cancel_jobs_whole() {
    let options = "SchedulerParameters=disable_job_shrink,disable_hetjob_steps,whole_hetjob";
    let cluster = Cluster::with_conf(&format!("{TWO_NODES}\n{options}\n"));
    let states = |job| format!("squeue -h -t all -S i -j {job} -o %i:%t | xargs");
    let job = cluster.submit("-N2", AWAIT_GATE);
    cluster.until(&states(job), &format!("{job}:R"));
    for change in ["NumNodes=1", "NodeList=n1"] {
        let said = cluster.ok(&format!("! scontrol update JobId={job} {change} 2>&1"));
        assert_has(&said, "not supported on this system for job 1");
        assert_has(&said, "disable_job_shrink");
    }
    assert!(
        !cluster.ok(&format!("! scontrol update JobId={job} NumNodes=3 2>&1")).contains("disable_job_shrink")
    );
    cluster.ok(&format!("scontrol update JobId={job} NodeList=n1,n2"));
    cluster.ok(&format!("scontrol update JobId={job} NumNodes=2 && scancel {job}"));

    for (hold, state) in [("-H", "PD"), ("", "R")] {
        let job = cluster.submit(&format!("{hold} -w n1 : -w n2"), AWAIT_GATE);
        cluster.until(&states(job), &format!("{job}+0:{state} {job}+1:{state}"));
        cluster.ok(&format!("scancel {job}+1"));
        cluster.until(&states(job), &format!("{job}+0:CA {job}+1:CA"));
    }

    for step in ["srun true : true", "salloc -n1 : -n1 srun --het-group=0,1 true"] {
        assert_has(&cluster.ok(&format!("! {step} 2>&1")), "srun: fatal: Job steps that span multiple");
    }
    cluster.ok("salloc -n1 : -n1 srun --het-group=1 true");
    cluster.ok("echo sent >from && salloc -w n1 : -w n2 sbcast -f from $PWD/to && cmp from to");
}

/// JOB-6
#[test]
fn a_job_that_shrank_twice_runs_steps_on_what_is_left_after_a_reconfigure() {
    let cluster = Cluster::with_conf(&TWO_NODES.replace("n[1-2]", "n[1-3]"));
    let step = "srun printenv SLURMD_NODENAME | sort | xargs >> steps";
    let shrink = |to| format!("scontrol update JobId=1 {to}; . ./slurm_job_1_resize.sh; {step}");
    let script = [shrink("NodeList=n1,n3"), shrink("NumNodes=1"), AWAIT_GATE.into(), step.into()];
    let job = cluster.submit("-N3 --ntasks-per-node=2", &script.join("\n"));
    cluster.until("cat steps", "n1 n1 n3 n3\nn1 n1");

    cluster.ok("scontrol reconfigure");
    assert_eq!(cluster.ok("squeue -h -o %T:%N:%C"), "RUNNING:n1:2");
    cluster.ok("srun -w n2,n3 --exclusive --immediate=60 true");
    cluster.open_gate();
    cluster.until_state(job, "COMPLETED");
    assert_eq!(cluster.read("steps"), "n1 n1 n3 n3\nn1 n1\nn1 n1\n");
    assert_eq!(
        cluster.ok("sacct -nXPD -j 1 -o State,NodeList,AllocCPUS | xargs"),
        "RESIZING|n[1-3]|6 RESIZING|n[1,3]|4 COMPLETED|n1|2"
    );
}

#[test]
fn a_suspended_job_has_its_processes_stopped_and_can_be_requeued_as_incomplete() {
    let cluster = Cluster::with_conf(TWO_NODES);
    let job = cluster.submit("", "echo $$ > pid; exec sleep 1000");
    let process_state = "cut -d' ' -f3 /proc/$(cat pid)/stat";
    cluster.until(process_state, "S");
    assert_has(&cluster.ok("scontrol pidinfo $(cat pid)"), &format!("JobId={job} "));
    assert_has(&cluster.ok(&format!("scontrol listpids {job}")), cluster.read("pid").trim());
    for (command, process, state) in [("suspend", "T", "S"), ("resume", "S", "R"), ("suspend", "T", "S")] {
        cluster.ok(&format!("scontrol {command} {job}"));
        cluster.until(process_state, process);
        assert_eq!(cluster.ok("squeue -h -o %t"), state);
    }
    cluster.ok(&format!("scontrol requeuehold Incomplete {job}"));
    cluster.until_state(job, "PENDING");
}

#[test]
fn the_tasks_of_a_cancelled_job_have_time_to_save_their_work() {
    let cluster = Cluster::with_conf(&TWO_NODES.replace("KillWait=1", "KillWait=100"));
    cluster.write(
        "task",
        "trap 'sleep 1; echo saved > mark; exit' TERM; echo started > mark; sleep 1000 & wait",
    );
    let job = cluster.submit("", "srun sh task");
    cluster.until("cat mark", "started");
    cluster.ok(&format!("scancel {job}"));
    cluster.until_state(job, "CANCELLED");
    assert_eq!(cluster.read("mark"), "saved\n");
}

#[test]
fn a_message_goes_among_a_jobs_errors() {
    let cluster = Cluster::with_conf(TWO_NODES);
    let job = cluster.submit("-e errors", &format!("echo started > mark; {AWAIT_GATE}"));
    cluster.until("cat mark", "started");
    cluster.ok(&format!("scontrol notify {job} save your work"));
    cluster.until("cat errors", "slurmstepd: error: save your work");
    cluster.run("scontrol notify 99 hello").fails_with("Invalid job id specified");
}

#[test]
fn remarks_on_a_node_outlive_a_reconfigure() {
    let cluster = Cluster::with_conf(TWO_NODES);
    cluster.ok("scontrol update NodeName=n2 Comment='new fan' Extra=rack7 && scontrol reconfigure");
    assert_eq!(
        cluster.ok("sinfo -h -S N -O 'NodeList:|,Comment:|,Extra:'"),
        "n1|(null)|(null)\nn2|new fan|rack7"
    );
}

#[track_caller]
fn assert_says_why(cluster: &Cluster, job: u32, ending: &str, cause: &str) {
    cluster.until_ended(job, ending);
    for line in ["scontrol show job", "drover why", "sacct -nXP -o SystemComment -j"] {
        assert_has(&cluster.ok(&format!("{line} {job}")), cause);
    }
}

#[test]
fn a_job_that_fails_before_its_script_starts_says_why() {
    let cluster = Cluster::with_conf(TWO_NODES);
    for (options, interpreter, ending, cause) in [
        ("-o /dev/null/out", "/bin/sh", "FAILED|0:53", "file /dev/null/out: Not a directory"),
        ("-i /no/input", "/bin/sh", "FAILED|0:53", "stdin file /no/input: No such file or directory"),
        ("", "/no/shell", "FAILED|2:0", "\"#!/no/shell\": No such file or directory"),
        ("", "/dev/null", "FAILED|13:0", "\"#!/dev/null\": Permission denied"),
    ] {
        cluster.write("job", format!("#!{interpreter}\ntrue\n"));
        let job = cluster.ok(&format!("sbatch --parsable {options} job")).parse().unwrap();
        assert_says_why(&cluster, job, ending, cause);
    }
}

#[test]
fn a_job_whose_owner_may_not_write_its_output_says_so() {
    let Some([alice, _]) = two_other_users() else { return };
    let cluster = Cluster::unstarted_for_all_users();
    cluster.write("slurm.conf", TWO_NODES);
    cluster.ok("mkdir -m 755 closed && drover up --detach --emulate slurm.conf");
    let job = cluster.run_as(&alice, "sbatch --parsable -o closed/out --wrap true").ok().parse().unwrap();
    assert_says_why(&cluster, job, "FAILED|0:53", "closed/out: Permission denied");
}

/// HW-5
#[test]
fn a_node_that_lacks_its_gpus_cannot_be_resumed() {
    let cluster = Cluster::unstarted();
    cluster.write(
        "slurm.conf",
        "ClusterName=test\nNodeName=localhost Gres=gpu:999\nPartitionName=p Nodes=ALL\n",
    );
    cluster.ok("drover up --detach slurm.conf");
    cluster.until("sinfo -h -o %t", "drain");
    for state in ["RESUME", "UNDRAIN"] {
        cluster.run(&format!("scontrol update NodeName=localhost State={state}")).fails_with("expected 999");
    }
    assert_has(&cluster.ok("drover why localhost"), "by itself");
}
