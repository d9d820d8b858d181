//! The site's filters of submissions.

use crate::harness::{Cluster, TWO_NODES, assert_has, two_other_users, wait_for};

const POLICY: &str = r#"
function slurm_job_submit(job, partitions, uid)
  if job.name == "hang" then os.execute("touch " .. job.work_dir .. "/hanging; sleep 600") end
  if job.name == "exit" then os.exit(3) end
  if job.name == "favoured" then job.nice, job.admin_comment = slurm.NICE_OFFSET - 5, "vetted" end
  if not job.script then
    slurm.log_user("batch jobs only")
    return slurm.ESLURM_BATCH_ONLY
  end
  local queued = 0
  for _ in pairs(slurm.jobs) do queued = queued + 1 end
  slurm.log_user("first version, %d queued", queued)
  job.time_limit, job.environment.SITE = 7, next(partitions) and slurm.CLUSTER_NAME
  return slurm.SUCCESS
end

function slurm_job_modify(change, job, partitions, uid)
  if change.time_limit ~= slurm.NO_VAL and change.time_limit > 10 and job.array_task_id ~= 2 then
    slurm.log_user("too long")
    return slurm.ESLURM_INVALID_TIME_LIMIT
  end
  change.admin_comment = "seen"
  return slurm.SUCCESS
end
"#;

fn start(cluster: Cluster, plugins: &str) -> Cluster {
    cluster.write("job_submit.lua", POLICY);
    cluster.write("slurm.conf", format!("{TWO_NODES}JobSubmitPlugins={plugins}\n"));
    cluster.ok("drover up --detach --emulate slurm.conf");
    cluster
}

#[test]
fn a_script_changes_and_refuses_submissions_and_updates() {
    let cluster = start(Cluster::unstarted(), "lua,require_timelimit");
    let said = cluster.ok("sbatch -W -o out --wrap 'echo $SITE' 2>&1");
    assert_eq!(said, "sbatch: first version, 0 queued\nSubmitted batch job 1");
    assert_has(&cluster.ok("scontrol show config"), &format!("= {}", cluster.read("out")));
    assert_has(&cluster.ok("sbatch --test-only --wrap true 2>&1"), "first version, 1 queued");
    cluster.run("srun true").fails_with(
        "srun: error: batch jobs only\n\
         srun: error: Unable to allocate resources: Only batch jobs are accepted or processed",
    );

    cluster.ok("sbatch -H -a1-2 --wrap true && scontrol update job=2_2 comment=apart");
    cluster
        .run("scontrol update job=2 timelimit=20")
        .fails_with("too long\n2_1: Requested time limit is invalid");
    assert_eq!(
        cluster.ok("squeue -hr -S K -O ArrayTaskID:2,TimeLimit:6,admin_comment:4 | sort"),
        "1 7:00      \n2 20:00 seen"
    );
    cluster.run("scontrol update job=2_2 timelimit=UNLIMITED").fails_with("Requested time limit is invalid");
    cluster.run("scontrol update job=99 timelimit=1").fails_with("Invalid job id specified for job 99");
    cluster.ok("scontrol release 2");
    cluster.until("squeue -h", "");
}

#[test]
fn an_edit_counts_at_once_and_a_broken_one_does_not() {
    let cluster = start(Cluster::unstarted(), "lua");
    let version = |expected| assert_has(&cluster.ok("sbatch -H --wrap true 2>&1"), expected);
    version("first version");
    cluster.write("job_submit.lua", POLICY.replace("first", "second"));
    version("second version");
    for (text, fault) in [("wrong(", "job_submit.lua:1:"), ("x = 1", "must define the function")] {
        cluster.write("job_submit.lua", text);
        version("second version");
        cluster.run("scontrol reconfigure").fails_with(fault);
    }
    cluster.ok("rm job_submit.lua");
    version("second version");
}

/// CTL-6
#[test]
fn a_script_that_hangs_or_dies_fails_only_its_own_submission() {
    let cluster = start(Cluster::unstarted(), "lua");
    let hung = cluster.spawn("sbatch -J hang --wrap true");
    wait_for("the script to hang", || cluster.path("hanging").exists());
    cluster.run("sbatch -J exit --wrap true").fails_with("job_submit.lua ended without an answer");
    cluster.ok("sbatch -W --wrap true");
    hung.finish().fails_with("job_submit.lua was stopped after 10 s");
    assert_eq!(cluster.ok("sacct -nXP -o JobName"), "wrap");
    cluster.ok("drover down");
    cluster.until_no_process_is_left();
}

#[test]
fn a_script_grants_what_a_user_may_not_ask_for() {
    let Some([user, _]) = two_other_users() else { return };
    let cluster = start(Cluster::unstarted_for_all_users(), "all_partitions,lua");
    cluster.run_as(&user, "sbatch --nice=-5 --wrap true").fails_with("Invalid --nice value");
    cluster.run_as(&user, "sbatch -H -J favoured --wrap true").ok();
    assert_eq!(cluster.ok("squeue -h -O Nice:3,admin_comment:6"), "-5 vetted");
    cluster.run_as(&user, "scontrol update job=1 AdminComment=mine").fails_with("Access/permission denied");
    cluster.run_as(&user, "scontrol update job=1 TimeLimit=3").ok();
    assert_eq!(cluster.ok("squeue -h -O TimeLimit:5,admin_comment:4"), "3:00 seen");
}

#[test]
fn a_blueprints_script_sees_reservations_and_needs_no_file_once_it_is_applied() {
    let cluster = Cluster::unstarted();
    let script = "function slurm_job_modify() return 0 end
function slurm_job_submit(job)
  for name, it in pairs(slurm.reservations) do
    job.reservation, job.comment = name, it.node_list .. ' ' .. it.duration .. ' ' .. it.flags % 2
  end
  return 0
end";
    cluster.write("policy.lua", script);
    cluster.write("lab.yaml", "name: lab\nnodes: { n1: {} }\nsettings: { submit_script: policy.lua }");
    cluster.ok("drover up --detach --emulate lab.yaml && rm policy.lua");
    cluster.ok(
        "scontrol create reservation=care start=now+1hour duration=10 nodes=n1 users=$(id -un) flags=maint",
    );
    cluster.crash();
    cluster.ok("drover up --detach && sbatch -t1 --wrap true");
    assert_eq!(cluster.ok("squeue -h -o '%v %k'"), "care n1 10 1");
}
