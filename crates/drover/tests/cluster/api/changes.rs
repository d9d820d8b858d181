//! The operations of the REST API that submit, change and cancel jobs, and change nodes.

use serde_json::{Value, json};

use crate::harness::http::Api;
use crate::harness::{Cluster, TWO_NODES, assert_has, two_other_users};

const SUBMIT: &str = "POST /slurm/v0.0.42/job/submit";

fn job(cluster: &Cluster, fields: Value) -> Value {
    let mut job = json!({
        "script": "#!/bin/sh\nsleep 600",
        "current_working_directory": cluster.path(""),
        "environment": ["PATH=/usr/bin:/bin"],
    });
    fields.as_object().unwrap().iter().for_each(|(name, value)| job[name] = value.clone());
    job
}

#[track_caller]
fn submit(cluster: &Cluster, api: &Api, fields: Value) -> u32 {
    api.ok(SUBMIT, json!({ "job": job(cluster, fields) }))["job_id"].as_u64().unwrap() as u32
}

/// The status, and Slurm's number for the first error.
#[track_caller]
fn refusal(api: &Api, line: &str, body: Value) -> (u16, i64) {
    let (status, reply) = api.send(line, body);
    (status, reply["errors"][0]["error_number"].as_i64().unwrap_or_else(|| panic!("{line}: {reply}")))
}

#[test]
fn a_description_comes_to_the_same_job_as_the_options_of_sbatch() {
    let cluster = Cluster::with_conf(&format!("{TWO_NODES}Licenses=matlab:2\n"));
    let api = cluster.api();
    let shown = |id| {
        let unlike = "JobId|SubmitTime|AllocNode|Command|WorkDir|SubmitLine|LastSched|Std";
        cluster.ok(&format!("scontrol show job {id} | tr ' ' '\\n' | grep -vE '^({unlike})'"))
    };
    let unset = json!({ "set": false, "infinite": false, "number": 0 });
    for (fields, options) in [
        (
            json!({ "tasks": 4, "cpus_per_task": 2, "minimum_nodes": 1, "maximum_nodes": 2, "memory_per_cpu": 50,
                "time_limit": { "set": true, "number": 90 }, "time_minimum": 5, "nice": 7, "licenses": "matlab:1" }),
            "-n4 -c2 -N1-2 --mem-per-cpu=50 -t90 --time-min=5 --nice=7 -Lmatlab:1",
        ),
        (
            json!({ "shared": ["none"], "requeue": false, "excluded_nodes": ["n1"], "comment": "--hold a",
                "mail_type": ["END", "TIME=50%"], "begin_time": 4_000_000_000_u32, "memory_per_node": 0 }),
            "--exclusive --no-requeue -xn1 --comment='--hold a' --mail-type=END,TIME_LIMIT_50 -buts4000000000 --mem=0",
        ),
        (
            json!({ "partition": "", "account": "", "tasks": 0, "nodes": "", "time_limit": unset, "priority": unset,
                "required_nodes": [], "flags": [], "contiguous": false, "container": "", "job_id": 0, "user_id": "" }),
            "",
        ),
    ] {
        let mut fields = fields;
        (fields["hold"], fields["name"]) = (true.into(), "same".into());
        let id = submit(&cluster, &api, fields);
        assert_eq!(shown(id), shown(cluster.submit(&format!("-H -J same {options}"), "true")), "{options}");
    }
}

#[test]
fn a_job_has_only_the_variables_arguments_and_limits_that_it_was_given() {
    let cluster = Cluster::unstarted();
    cluster.write("slurm.conf", TWO_NODES);
    cluster.ok("umask 077; SECRET=x SBATCH_JOB_NAME=leak drover up --detach --emulate slurm.conf");
    let script = "#!/bin/sh\n#SBATCH -J unread\n\
        echo \"$A ${SECRET-} ${SLURM_SUBMIT_DIR-}|$*|$(umask) $(ulimit -n) $SLURM_JOB_NAME $SLURM_ARRAY_TASK_ID\"";
    let fields = json!({ "script": script, "environment": ["A=1", "A=b=c"], "argv": ["name", "x y", "z"],
        "rlimits": { "nofile": 77 }, "array": "3", "standard_output": "out" });
    submit(&cluster, &cluster.api(), fields);
    cluster.until("cat out", "b=c  |x y z|0022 77 sbatch 3");
}

/// API-3
#[test]
fn the_forms_that_slurm_takes_beyond_its_schema_are_taken() {
    let cluster = Cluster::with_conf(TWO_NODES);
    let api = cluster.api();
    let fields = json!({
        "hold": true, "nodes": [2, 3], "memory_per_node": "1G", "time_limit": -1, "begin_time": "now+1day",
    });
    let waiting = submit(&cluster, &api, fields);
    let (line, shown) = (format!("POST /slurm/v0.0.42/job/{waiting}"), "squeue -ho '%D %m %l %r'");
    assert_eq!(cluster.ok(shown), "2 1G UNLIMITED JobHeldUser");
    api.ok(&line, json!({ "priority": { "infinite": true }, "memory_per_node": "512M" }));
    assert_eq!(cluster.ok(shown), "2 512M UNLIMITED BeginTime");
    cluster.ok(&format!("scancel {waiting}"));
    assert_eq!(refusal(&api, &line, json!({ "name": "late" })), (422, 2084));

    let script = "#!/bin/sh\necho $A $B >seen";
    submit(&cluster, &api, json!({ "script": script, "environment": { "A": "x=y", "B": 2 } }));
    cluster.until("cat seen", "x=y 2");
}

/// API-1, API-2
#[test]
fn a_job_that_waits_draws_a_warning_and_a_bad_one_is_a_client_error() {
    let site = "Licenses=one:1\nPartitionName=off Nodes=ALL State=DOWN\n";
    let cluster = Cluster::with_conf(&format!("{TWO_NODES}{site}"));
    let api = cluster.api();
    let whole = json!({ "required_nodes": ["n1"], "tasks": 4 });
    for (fields, words, code) in [
        (whole.clone(), None, 0),
        (whole, Some("Requested nodes are busy"), 0),
        (json!({ "hold": true }), Some("Job is in held state, pending scheduler release"), 2042),
        (json!({ "partition": "off" }), Some("Partition in DOWN state"), 0),
    ] {
        let reply = api.ok("POST /slurm/v0.0.40/job/submit", json!({ "job": job(&cluster, fields) }));
        assert_eq!(reply["warnings"][0]["description"].as_str(), words, "{reply}");
        assert_eq!(
            (&reply["result"]["error_code"], &reply["result"]["job_id"]),
            (&code.into(), &reply["job_id"])
        );
    }
    cluster.write("hosts", "n1\n");
    for (fields, number) in [
        (json!({ "script": "" }), 9000),
        (json!({ "tasks": "2x" }), 9202),
        (json!({ "begin_time": "soon" }), 9202),
        (json!({ "memory_per_node": "1Gx" }), 9000),
        (json!({ "tres_per_node": "help" }), 9000),
        (json!({ "memory_per_cpu": 1, "memory_per_node": 1 }), 9000),
        (json!({ "required_nodes": [cluster.path("hosts")] }), 2018),
        (json!({ "current_working_directory": "here" }), 2063),
        (json!({ "partition": "none" }), 2000),
        (json!({ "array": "x" }), 2081),
        (json!({ "tres_per_job": "cpu=1" }), 2115),
        (json!({ "container": "x" }), 2036),
        (json!({ "immediate": true, "required_nodes": ["n1"] }), 2078),
    ] {
        let body = json!({ "job": job(&cluster, fields.clone()) });
        assert_eq!(refusal(&api, SUBMIT, body), (422, number), "{fields}");
    }
    assert_eq!(cluster.ok("squeue -h | wc -l"), "4");
}

#[test]
fn components_start_together_and_an_allocation_stands_until_it_is_cancelled() {
    let cluster = Cluster::with_conf(TWO_NODES);
    let api = cluster.api();
    let parts = [json!({ "name": "a", "comment": "own" }), json!({ "name": "b", "tasks": 2 })];
    api.ok(SUBMIT, json!({ "job": {}, "jobs": parts.map(|fields| job(&cluster, fields)) }));
    api.ok("POST /slurm/v0.0.41/job/allocate", json!({ "job": { "current_working_directory": "/" } }));
    let expected = "1+0 a 1 own RUNNING\n1+1 b 2 (null) RUNNING\n3 no-shell 1 (null) RUNNING";
    cluster.until("squeue -ho '%i %j %C %k %T' | sort", expected);
    cluster.ok("srun --jobid=3 true");
    api.ok("DELETE /slurm/v0.0.42/jobs", json!({ "job_state": ["RUNNING"] }));
    cluster.until("squeue -h", "");
}

#[test]
fn the_sites_script_has_its_say() {
    let cluster = Cluster::unstarted();
    let script = "function slurm_job_submit(job) slurm.log_user('seen')
        return job.name == 'bad' and slurm.ESLURM_INVALID_QOS or slurm.SUCCESS end
        function slurm_job_modify() return slurm.SUCCESS end";
    cluster.write("job_submit.lua", script);
    cluster.write("slurm.conf", format!("{TWO_NODES}JobSubmitPlugins=lua\n"));
    cluster.ok("drover up --detach --emulate slurm.conf");
    let send = |name| cluster.api().send(SUBMIT, json!({ "job": job(&cluster, json!({ "name": name })) })).1;
    let (good, bad) = (send("good"), send("bad"));
    assert_eq!([&good["job_submit_user_msg"], &bad["job_submit_user_msg"]], ["seen", "seen"]);
    assert_eq!((&bad["errors"][0]["error_number"], bad.get("job_id")), (&2066.into(), None));
}

/// API-3
#[test]
fn an_update_changes_only_what_it_names() {
    let cluster = Cluster::with_conf(TWO_NODES);
    let api = cluster.api();
    submit(
        &cluster,
        &api,
        json!({ "hold": true, "name": "a", "comment": "c", "time_limit": 9, "array": "1-3" }),
    );
    let update = |id: &str, body| api.ok(&format!("POST /slurm/v0.0.42/job/{id}"), body);
    let queue = "squeue -hro '%K %j %k %l %y %T' | sort";
    update("1", json!({ "nice": -5, "name": "", "time_limit": { "set": false } }));
    let reply = update("1_[2-3]", json!({ "name": "b", "comment": "", "environment": ["A=1"] }));
    assert_has(&reply["warnings"].to_string(), "environment has no effect");
    update("1_3", json!({ "hold": false }));
    let expected = "1 a c 9:00 -5 PENDING\n2 b (null) 9:00 -5 PENDING\n3 b (null) 9:00 -5 RUNNING";
    cluster.until(queue, expected);

    let line = "POST /slurm/v0.0.40/job/1_3";
    let (status, reply) = api.send(line, json!({ "name": "z", "tasks": 2 }));
    assert_eq!((status, &reply["results"][0]["step_id"]), (422, &"1_3".into()), "{reply}");
    assert_eq!(refusal(&api, line, json!({ "name": "z", "dependency": "x" })), (422, 2038));
    assert_eq!(refusal(&api, "POST /slurm/v0.0.40/job/99", json!({})), (404, 2017));
    assert_eq!(cluster.ok(queue), expected);
}

/// API-3
#[test]
fn a_record_that_is_sent_back_changes_only_what_was_edited() {
    let cluster = Cluster::with_conf(TWO_NODES);
    let api = cluster.api();
    cluster.until_state(cluster.submit("-n2 -t9", "sleep 600"), "RUNNING");
    cluster.submit("-H --nice=3", "true");
    let shown = "scontrol show job | tr ' ' '\\n' | grep -vE '^(Comment|RunTime|LastSchedEval)=|^$'";
    let before = cluster.ok(shown);
    for version in ["v0.0.40", "v0.0.41", "v0.0.42"] {
        for (kind, name) in [("job", "1"), ("job", "2"), ("node", "n1")] {
            let path = format!("/slurm/{version}/{kind}/{name}");
            let mut record = api.get(&path)[format!("{kind}s")][0].take();
            record["comment"] = version.into();
            api.ok(&format!("POST {path}"), record);
            assert_eq!(api.get(&path)[format!("{kind}s")][0]["comment"], version);
        }
    }
    let blanks = json!({ "licenses": "", "constraints": "", "reservation": "", "required_nodes": [], "reboot": false });
    api.ok("POST /slurm/v0.0.42/job/1", blanks);
    assert_eq!(cluster.ok(shown), before);
}

/// API-2
#[test]
fn jobs_and_steps_are_signalled_and_a_choice_of_nothing_cancels_nothing() {
    let cluster = Cluster::with_conf(TWO_NODES);
    let api = cluster.api();
    let script = "#!/bin/sh\ntrap 'echo got >signal' USR1\nsrun sleep 600\necho over >step\nwhile sleep 0.1; do :; done";
    submit(&cluster, &api, json!({ "script": script }));
    submit(&cluster, &api, json!({ "hold": true, "array": "1-3" }));
    cluster.until("squeue -hs -o %i | grep -F 1.0", "1.0");
    assert_eq!(refusal(&api, "DELETE /slurm/v0.0.42/job/1?signal=NOPE", Value::Null), (422, 22));
    for (body, number) in
        [(json!({ "job_name": "", "jobs": [] }), 2173), (json!({ "jobs": [""], "qos": "normal" }), 9000)]
    {
        assert_eq!(refusal(&api, "DELETE /slurm/v0.0.42/jobs", body), (422, number));
    }
    let steps = Vec::from_iter((0..=256).map(|step| format!("1.{step}")));
    assert_eq!(api.send("DELETE /slurm/v0.0.42/jobs", json!({ "jobs": steps })).0, 413);
    api.ok("DELETE /slurm/v0.0.42/job/1.0", Value::Null);
    cluster.until("cat step", "over");
    api.ok("DELETE /slurm/v0.0.40/job/1?signal=USR1&flags=BATCH_JOB", Value::Null);
    cluster.until("cat signal", "got");
    let reply =
        api.ok("DELETE /slurm/v0.0.41/jobs", json!({ "jobs": ["2_[1,3]", "99"], "flags": ["VERBOSE"] }));
    let entries = reply["status"].as_array().unwrap().iter();
    let entries = Vec::from_iter(entries.map(|it| json!([it["step_id"], it["error"]["code"]])));
    assert_eq!(entries, [json!(["99", 2017]), json!(["2_[1,3]", 0])]);
    assert_eq!(cluster.ok("squeue -hro %i | sort"), "1\n2_2");
}

#[test]
fn nodes_are_changed_and_removed() {
    let cluster = Cluster::with_conf(&format!("{TWO_NODES}MaxNodeCount=9\n"));
    let api = cluster.api();
    let nodes = "sinfo -hNo '%N %T %E %f %w'";
    api.ok("POST /slurm/v0.0.40/nodes", json!({ "name": ["n[1-2]"], "features": ["a", "b"], "weight": 4 }));
    api.ok(
        "POST /slurm/v0.0.41/node/n1",
        json!({ "state": ["DRAIN"], "reason": "fan", "features": [], "gres": "" }),
    );
    cluster.until(nodes, "n1 drained fan a,b 4\nn2 idle none a,b 4");
    api.ok("POST /slurm/v0.0.42/node/n1", json!({ "state": ["RESUME"] }));
    api.get("/slurm/v0.0.42/reconfigure");
    cluster.until(nodes, "n1 idle none (null) 1\nn2 idle none (null) 1");
    assert_eq!(refusal(&api, "POST /slurm/v0.0.42/node/n1", json!({ "state": ["MIXED"] })), (422, 2028));
    assert_eq!(refusal(&api, "POST /slurm/v0.0.42/node/zz", json!({ "comment": "x" })), (422, 2018));
    assert_eq!(refusal(&api, "DELETE /slurm/v0.0.42/node/n1", Value::Null), (422, 2028));
    cluster.ok("scontrol create NodeName=d1 CPUs=1 State=FUTURE");
    api.ok("DELETE /slurm/v0.0.42/node/d1", Value::Null);
    cluster.run("scontrol show node d1").fails_with("");
}

/// SEC-8
#[test]
fn a_user_acts_only_as_themselves() {
    let Some([owner, other]) = two_other_users() else { return };
    let cluster = Cluster::unstarted_for_all_users();
    cluster.write("slurm.conf", format!("{TWO_NODES}PrivateData=jobs\n"));
    cluster.ok("drover up --detach --emulate slurm.conf");
    submit(&cluster, &cluster.api(), json!({ "hold": true, "name": "mine", "user_id": owner.name }));
    let api = cluster.api_with(&format!("username={}", other.name));
    for (fields, number) in [
        (json!({ "user_id": owner.name }), 2010),
        (json!({ "group_id": "0" }), 2113),
        (json!({ "admin_comment": "x" }), 2002),
        (json!({ "priority": 9 }), 2002),
    ] {
        assert_eq!(refusal(&api, SUBMIT, json!({ "job": job(&cluster, fields) })), (403, number));
    }
    for (line, body) in [
        ("POST /slurm/v0.0.42/job/1", json!({ "name": "theirs" })),
        ("POST /slurm/v0.0.42/job/1", json!({ "hold": false })),
        ("POST /slurm/v0.0.42/node/n1", json!({ "state": ["DOWN"] })),
        ("DELETE /slurm/v0.0.42/node/n1", Value::Null),
        ("GET /slurm/v0.0.42/reconfigure", Value::Null),
    ] {
        assert_eq!(refusal(&api, line, body), (403, 2010), "{line}");
    }
    assert_eq!(api.ok("DELETE /slurm/v0.0.42/job/1", Value::Null)["status"][0]["error"]["code"], 2002);
    let sweep = json!({ "job_state": ["PENDING"], "flags": ["VERBOSE"] });
    assert_eq!(api.ok("DELETE /slurm/v0.0.42/jobs", sweep)["status"], json!([]));
    assert_eq!(cluster.ok("squeue -ho '%j %u %r'"), format!("mine {} JobHeldUser", owner.name));
}
