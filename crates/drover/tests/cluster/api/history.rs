//! `/slurmdb`'s jobs, instances and health, and `sacct --json`.

use drover_model::{HistoryQuery, HistoryRecord};
use drover_wire::{Client, ClusterDir};
use serde_json::{Value, json};

use crate::harness::http::Api;
use crate::harness::{AWAIT_GATE, Cluster, TWO_NODES, assert_has, one_pool, two_other_users, wait_for};

const DB: &str = "/slurmdb/v0.0.42";

/// Each record's name and number of steps.
#[track_caller]
fn listed(api: &Api, path: &str) -> String {
    let jobs = api.get(&format!("{DB}/{path}"))["jobs"].take();
    let brief =
        |job: &Value| format!("{}/{}", job["name"].as_str().unwrap(), job["steps"].as_array().unwrap().len());
    Vec::from_iter(jobs.as_array().unwrap().iter().map(brief)).join(" ")
}

/// API-4, API-5
#[test]
fn a_job_is_described_alike_by_the_api_and_by_sacct() {
    let cluster = Cluster::with_conf(TWO_NODES);
    let job = cluster.submit("-J one -w n1 -n2 -t5 --mem=50 --comment=hi", "srun -J inner true; kill $$");
    cluster.until_ended(job, "FAILED|0:15");
    let api = cluster.api();
    let record = api.get(&format!("{DB}/job/{job}"))["jobs"][0].take();
    for (pointer, expected) in [
        ("/state/current", json!(["FAILED"])),
        ("/exit_code/status", json!(["SIGNALED"])),
        ("/exit_code/signal/name", json!("TERM")),
        ("/comment/job", json!("hi")),
        ("/time/limit/number", json!(5)),
        ("/required/memory_per_node/number", json!(50)),
        ("/tres/allocated/0", json!({ "type": "cpu", "name": "", "id": 1, "count": 2 })),
        ("/script", json!("")),
        ("/steps/0/step/id", json!("1.batch")),
        ("/steps/1/step", json!({ "id": "1.0", "name": "inner" })),
        ("/steps/1/tasks/count", json!(2)),
        ("/steps/1/tres/requested/max/1/type", json!("mem")),
        ("/steps/1/tres/requested/max/1/node", json!("n1")),
    ] {
        assert_eq!(record.pointer(pointer), Some(&expected), "{pointer}");
    }
    let printed = |options: &str| {
        serde_json::from_str::<Value>(&cluster.ok(&format!("sacct {options}"))).unwrap()["jobs"].take()
    };
    assert_eq!(printed("--json -j 1"), json!([record]));
    assert_eq!(printed("--json=v0.0.40 -j 1"), api.get("/slurmdb/v0.0.40/job/1")["jobs"]);
    assert_eq!(printed("--json=v0.0.40 -j 1")[0].get("stdout"), None);
    assert_eq!(printed("--json -X -j 1")[0]["steps"], json!([]));
    assert_has(printed("--json -B -j 1")[0]["script"].as_str().unwrap(), "srun -J inner");
    assert_eq!(printed("--json --name other"), json!([]));
    assert_has(&cluster.ok("sacct --yaml"), "name: 'inner'");
    assert_eq!(listed(&api, "job/99"), "");

    assert_eq!(api.get(&format!("{DB}/ping"))["pings"][0]["responding"], true);
    assert_has(&api.get(&format!("{DB}/diag"))["statistics"]["RPCs"].to_string(), "DROVER_HISTORY");
}

/// API-4
#[test]
fn queries_choose_jobs_runs_and_steps() {
    let cluster = Cluster::with_conf(TWO_NODES);
    let failed = cluster.submit("-J bad -w n2 -t5", "srun true; exit 3");
    cluster.until_ended(failed, "FAILED|3:0");
    let again = cluster.submit("-J again -w n1 --requeue", AWAIT_GATE);
    cluster.until_state(again, "RUNNING");
    cluster.ok("scontrol requeuehold 2; sbatch -J het -H -n1 : -n1 --wrap true; sbatch -J many -H -a 1-5%2 --wrap true");
    cluster.until("sacct -nXPD -j 2 -o State | xargs", "REQUEUED PENDING");
    let api = cluster.api();
    let ever = "start_time=now-1day&end_time=now";
    for (path, expected) in [
        ("job/2", "again/1 again/0"),
        ("job/1.batch", "bad/1"),
        ("job/3", "het/0 het/0"),
        ("job/3+1", "het/0"),
        ("job/5_2", "many/0"),
        ("jobs?step=4&whole_hetjob=true", "het/0 het/0"),
        ("jobs?step=3&disable_whole_hetjob=true", "het/0"),
        ("jobs?step=1&step=2&skip_steps=true", "bad/0 again/0"),
        ("jobs?state=failed", ""),
        ("jobs?usage_time_as_submit_time=true&reason=JobHeldUser&job_name=MANY", "many/0"),
        (&format!("jobs?{ever}"), "bad/2 again/1"),
        (&format!("jobs?{ever}&state=failed&state=REQUEUED"), "bad/2 again/1"),
        (&format!("jobs?{ever}&node=n[2-3]&qos=normal&account=ROOT&partition=main"), "bad/2"),
        (&format!("jobs?{ever}&exit_code=3&qos=1"), "bad/2"),
        (&format!("jobs?{ever}&cluster=other"), ""),
    ] {
        // A job that ended in this very second is still in the window of a state.
        wait_for(path, || listed(&api, path) == expected);
    }
    let jobs = |path: &str| api.get(path)["jobs"].take();
    assert_eq!(jobs(&format!("{DB}/job/2"))[0]["state"]["current"], json!(["PENDING", "REQUEUED"]));
    assert_eq!(jobs(&format!("{DB}/job/5"))[0]["array"]["task"], "0x3E");
    assert_eq!(jobs(&format!("/slurmdb/v0.0.40/jobs?{ever}&timelimit_max=5")).as_array().unwrap().len(), 1);
    for (path, number) in [
        ("job/x", 9000),
        ("jobs?state=CD", 9207),
        ("jobs?users=no-such-user", 2166),
        ("jobs?qos=none", 2066),
        ("jobs?start_time=soon", 9202),
        ("jobs?show_batch_script=true", 9000),
    ] {
        let (status, reply) = api.send(&format!("GET {DB}/{path}"), Value::Null);
        assert_eq!(
            (status, &reply["errors"][0]["error_number"], &reply["jobs"]),
            (422, &json!(number), &json!([]))
        );
    }

    // What is sifted out counts for nothing against the bound, and a client that gave up can ask again.
    let mut client = Client::new(ClusterDir::new(cluster.dir.clone()));
    let mut count = |bytes, is_wanted: fn(&HistoryRecord) -> bool| {
        client.history_within(HistoryQuery::default(), bytes, &is_wanted).unwrap().map(|found| found.len())
    };
    assert_eq!(
        [count(100, |_| true), count(100, |_| false), count(1 << 20, |_| true)],
        [None, Some(0), Some(5)]
    );
}

/// SEC-8
#[test]
fn scripts_are_for_their_owners_and_private_jobs_are_not_listed() {
    let Some([alice, bob]) = two_other_users() else { return };
    let cluster = Cluster::unstarted_for_all_users();
    cluster.write("slurm.conf", TWO_NODES);
    cluster.ok("drover up --detach --emulate slurm.conf");
    for (user, name) in [(&alice, "hers"), (&bob, "his")] {
        cluster.run_as(user, &format!("sbatch -H -J {name} --wrap true")).ok();
    }
    let api = cluster.api_with(&format!("username={}", bob.name));
    let reply = api.get(&format!("{DB}/jobs?step=1,2&show_batch_script=true"));
    assert_eq!(reply["jobs"][0]["script"], "");
    assert_has(reply["jobs"][1]["script"].as_str().unwrap(), "true");
    assert_has(&reply["warnings"].to_string(), "another user's");

    cluster.write("slurm.conf", format!("{TWO_NODES}PrivateData=jobs,users,accounts,events\n"));
    cluster.ok("scontrol reconfigure");
    assert_eq!([listed(&api, "jobs?step=1,2"), listed(&api, "job/1")], ["his/0", ""]);
    assert_eq!(api.send(&format!("GET {DB}/instances"), Value::Null).0, 403);
}

#[test]
fn instances_are_listed_while_they_live_and_after() {
    let cluster = Cluster::with_blueprint(&one_pool("", "max: 1, idle_timeout: 1s", ""));
    let job = cluster.submit("--mem=100M", AWAIT_GATE);
    cluster.until_state(job, "RUNNING");
    let api = cluster.api();
    let found = |path: &str| api.get(&format!("{DB}/{path}"))["instances"].take();
    let live = found("instances")[0].take();
    assert_eq!([&live["node_name"], &live["instance_type"], &live["cluster"]], ["cpu-1", "small", "test"]);
    assert_eq!(live["time"]["time_end"], 0);
    let by_id = format!("instance?instance_id={}&node_list=cpu-[1,2]", live["instance_id"].as_str().unwrap());
    assert_eq!(found(&by_id), json!([live]));
    for query in ["instance_type=large", "node_list=cpu-2", "cluster=other", "extra=x", "time_end=2020-01-01"]
    {
        assert_eq!(found(&format!("instances?{query}")), json!([]), "{query}");
    }
    cluster.open_gate();
    wait_for("the instance's end", || found(&by_id)[0]["time"]["time_end"].as_i64() > Some(0));
}
