//! The operations under `/slurm` that only read, and the same records from `--json` and `--yaml`.

use serde_json::{Value, json};

use crate::harness::{AWAIT_GATE, Cluster, TWO_NODES, assert_has, one_pool, two_other_users};

fn parsed(cluster: &Cluster, line: &str) -> Value {
    serde_json::from_str(&cluster.ok(line)).unwrap()
}

/// One field of each item.
fn column(items: &Value, pointer: &str) -> Value {
    items.as_array().unwrap().iter().map(|item| item.pointer(pointer).cloned().unwrap_or_default()).collect()
}

/// ARR-3, API-3
#[test]
fn jobs_are_the_same_from_the_api_and_the_commands() {
    let cluster = Cluster::with_conf(TWO_NODES);
    let running = cluster.submit("-w n2 -c2 -t5", &format!("srun sh -c '{AWAIT_GATE}'"));
    cluster.until("squeue -s -ho %i", &format!("{running}.0\n{running}.batch"));
    let array = cluster.submit("--hold --array=1-3%2 --nice=5", "true");
    let api = cluster.api();

    for version in ["v0.0.40", "v0.0.41", "v0.0.42"] {
        let jobs = &api.get(&format!("/slurm/{version}/jobs"))["jobs"];
        assert_eq!(*jobs, parsed(&cluster, &format!("squeue --json={version}"))["jobs"]);
        assert_eq!(*jobs, parsed(&cluster, &format!("scontrol show job --json={version}"))["jobs"]);
        assert_eq!(column(jobs, "/array_job_id/number"), json!([0, array]));
        assert_eq!(column(jobs, "/array_task_string"), json!(["", "1-3%2"]));
        assert_eq!(column(jobs, "/state_reason"), json!(["None", "JobHeldUser"]));
        assert_eq!([column(jobs, "/hold"), column(jobs, "/nice")], [json!([false, true]), json!([0, 5])]);
    }
    let held = &api.get(&format!("/slurm/v0.0.42/job/{running}"))["jobs"][0]["job_resources"]["nodes"];
    assert_eq!(
        [&held["list"], &held["allocation"][0]["cpus"]],
        [&json!("n2"), &json!({ "count": 2, "used": 2 })]
    );

    let states = api.get(&format!("/slurm/v0.0.42/jobs/state?job_id={array}_2&job_id={running}"));
    assert_eq!(column(&states["jobs"], "/job_id"), json!([running.to_string(), format!("{array}_2")]));
    let tasks = parsed(&cluster, &format!("squeue --only-job-state --json -j{array}"));
    assert_eq!(column(&tasks["jobs"], "/state/0"), json!(["PENDING", "PENDING", "PENDING"]));
    let steps = parsed(&cluster, &format!("squeue --json -s {running}.0"));
    assert_eq!(column(&steps["steps"], "/number_cpus"), json!([2]));
    let here = parsed(&cluster, "SLURMD_NODENAME=n2 scontrol --json liststeps");
    assert_eq!(column(&here["steps"], "/job_id"), json!([running, running]));

    let plain = &parsed(&cluster, &format!("squeue -j{running} --json=latest+complex"))["jobs"][0];
    assert_eq!(
        [&plain["time_limit"], &plain["comment"], &plain["tasks_per_core"]],
        [&json!(5), &json!(null), &json!("Infinity")]
    );
    assert_has(&cluster.ok("squeue --yaml"), "JobHeldUser");
}

#[test]
fn polling_a_job_reads_neither_the_nodes_nor_the_statistics() {
    let cluster = Cluster::with_conf(
        "ClusterName=test\nNodeName=n1 Sockets=2 CoresPerSocket=3\nPartitionName=p Nodes=n1 Default=YES\n",
    );
    let (job, api) = (cluster.submit("", "sleep 600"), cluster.api());
    cluster.until_state(job, "RUNNING");
    cluster.ok("sdiag --reset");
    let record = &api.get(&format!("/slurm/v0.0.42/job/{job}"))["jobs"][0];
    let sockets = &record["job_resources"]["nodes"]["allocation"][0]["sockets"];
    assert_eq!(column(sockets, "/cores/2/index"), json!([2, 2]));
    let asked = &api.get("/slurm/v0.0.42/diag")["statistics"]["rpcs_by_message_type"];
    assert!(!asked.to_string().contains("NODE_INFO"), "{asked}");
    // The reset is counted as it ends.
    assert!(asked.as_array().unwrap().iter().all(|it| it["count"] == 1), "{asked}");
}

/// API-4, API-5
#[test]
fn empty_answers_and_failures_keep_their_shape() {
    let cluster = Cluster::with_conf(TWO_NODES);
    let api = cluster.api();
    for (path, status, list) in [
        ("jobs", 200, "jobs"),
        ("jobs/state?job_id=9", 200, "jobs"),
        ("reservations", 200, "reservations"),
        ("licenses", 200, "licenses"),
        ("job/9", 404, "jobs"),
        ("job/9x", 422, "jobs"),
        ("jobs?flags=SOME", 422, "jobs"),
        ("nodes?update_time=soon", 422, "nodes"),
        ("node/n9", 404, "nodes"),
        ("partition/none", 422, "partitions"),
        ("reservation/none", 422, "reservations"),
    ] {
        let (given, reply) = api.send(&format!("GET /slurm/v0.0.41/{path}"), Value::Null);
        assert_eq!((given, &reply[list]), (status, &json!([])), "{path}");
    }
    assert_eq!(api.curl("/slurm/v0.0.41/nodes?update_time=99999999999", &[], b"").0, 304);
    assert_eq!(column(&api.get("/slurm/v0.0.41/nodes?update_time=5")["nodes"], "/name"), json!(["n1", "n2"]));
    for (line, list) in [
        ("squeue", "jobs"),
        ("squeue -s", "steps"),
        ("scontrol show node n9", "nodes"),
        ("sinfo -R", "sinfo"),
    ] {
        assert_eq!(parsed(&cluster, &format!("{line} --json"))[list], json!([]), "{line}");
    }
    assert_has(&cluster.ok("sdiag --json=list"), "data_parser/v0.0.40");
}

#[test]
fn a_pools_nodes_show_their_machines() {
    let cluster = Cluster::with_blueprint(&one_pool("", "max: 2", ""));
    let job = cluster.submit("", AWAIT_GATE);
    cluster.until_state(job, "RUNNING");
    let nodes = &cluster.api().get("/slurm/v0.0.42/nodes")["nodes"];
    let states = json!([["ALLOCATED", "CLOUD"], ["IDLE", "CLOUD", "POWERED_DOWN"]]);
    assert_eq!(
        [&column(nodes, "/state"), &column(nodes, "/instance_type")],
        [&states, &json!(["small", ""])]
    );
    assert_eq!(column(nodes, "/free_mem/set")[1], false);
    assert_eq!(column(&parsed(&cluster, "sinfo -N --json")["sinfo"], "/node/state"), states);
    let whole = &parsed(&cluster, "sinfo -s --json")["sinfo"][0];
    assert_eq!(whole["cpus"]["total"], 2);
    assert_eq!(whole["partition"], parsed(&cluster, "scontrol show partition --json")["partitions"][0]);
}

#[test]
fn private_data_is_kept_from_other_users() {
    let Some([owner, other]) = two_other_users() else { return };
    let cluster = Cluster::unstarted_for_all_users();
    cluster.write("slurm.conf", format!("{TWO_NODES}PrivateData=jobs,nodes,partitions,usage\n"));
    cluster.ok("drover up --detach --emulate slurm.conf");
    cluster.ok(&format!("sacctmgr -i add user {} account=root", owner.name));
    let job = cluster.run_as(&owner, "sbatch --parsable -o /dev/null --wrap 'sleep 600'").ok();
    cluster.until_state(job.parse().unwrap(), "RUNNING");

    let own = cluster.api_with(&format!("username={}", owner.name)).get(&format!("/slurm/v0.0.42/job/{job}"));
    assert_eq!(own["jobs"][0]["job_resources"]["cpus"], 1);
    let api = cluster.api_with(&format!("username={}", other.name));
    for path in ["jobs", "jobs/state"] {
        assert_eq!(api.get(&format!("/slurm/v0.0.42/{path}"))["jobs"], json!([]));
    }
    for (path, status) in
        [(&*format!("job/{job}"), 404), ("nodes", 403), ("node/n1", 403), ("partitions", 403)]
    {
        assert_eq!(api.send(&format!("GET /slurm/v0.0.42/{path}"), Value::Null).0, status, "{path}");
    }
    assert!(!api.get("/slurm/v0.0.42/shares")["shares"].to_string().contains(&owner.name));
    assert_has(&cluster.run_as(&other, "squeue --json").ok(), r#""jobs": []"#);
    let shares = cluster.api().get(&format!("/slurm/v0.0.42/shares?users={}", owner.name));
    assert_eq!(column(&shares["shares"]["shares"], "/name"), json!(["root", owner.name]));
}
