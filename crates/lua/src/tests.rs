use crate::Level;
use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use drover_fixtures::{gpus, pending, running};
use drover_model::limits::{MAX_LUA_LOG_LINES, MAX_LUA_REMARK_BYTES};
use drover_model::*;
use drover_slurm::messages::words;

use crate::*;

#[derive(Clone, Default)]
struct Site {
    log: Rc<RefCell<Vec<String>>>,
}

impl Cluster for Site {
    fn jobs(&self) -> Vec<JobRecord> {
        vec![record(pending(7)), record(running(8, &["n1", "n2"]))]
    }

    fn reservations(&self) -> Vec<crate::ReservationRecord> {
        vec![drover_model::Reservation::blank("course".into()).into()]
    }

    fn partition_size(&self, _: &PartitionName) -> PartitionSize {
        PartitionSize { node_list: "n[1-3]".into(), nodes: 3, cpus: 12 }
    }

    fn default_qos(&self, account: Option<&str>) -> Option<String> {
        account.map(|account| format!("for-{account}"))
    }

    fn qos_priority(&self, name: &str) -> u32 {
        name.len() as u32
    }

    fn log(&self, level: Level, text: String) {
        self.log.borrow_mut().push(format!("{level:?} {text}"));
    }
}

fn record(job: Job) -> JobRecord {
    JobRecord { job: Arc::new(job), priority: 5 }
}

fn load(text: &str, site: &Site) -> Result<Interpreter, String> {
    let text = Arc::new(text.as_bytes().to_vec().into());
    let script = Script { path: "/etc/job_submit.lua".into(), digest: Digest([0; 32]), text };
    Interpreter::load(&script, "lab", Box::new(site.clone()))
}

/// `body` is that of both functions, and succeeds unless it returns.
fn script(body: &str, site: &Site) -> Interpreter {
    let text = format!(
        "function tell(...) local all = table.pack(...) for at = 1, all.n do all[at] = tostring(all[at]) end \
         slurm.user_msg(table.concat(all, ' ')) end \
         function slurm_job_submit(d, parts, uid) return slurm_job_modify(d, nil, parts, uid) end \
         function slurm_job_modify(d, job, parts, uid) do {body} end return slurm.SUCCESS end"
    );
    load(&text, site).unwrap()
}

fn call(subject: Subject) -> Call {
    let partition = Partition { is_default: true, ..Partition::new("batch".into()) };
    let (owner, default_account) = (Owner::clone(&pending(1).owner), Some("physics".into()));
    Call { subject, caller: Uid(42), owner, default_account, partitions: vec![partition] }
}

fn batch() -> Proposal {
    let request = JobRequest { name: "work".into(), work_dir: "/w".into(), ..JobRequest::default() };
    let (script, environment) = (Some(b"#!/bin/sh\n".to_vec().into()), vec![b"A=1".to_vec().into()]);
    Proposal { request, script, environment, ..Proposal::default() }
}

fn submit(body: &str, job: Proposal) -> Verdict {
    script(body, &Site::default()).call(call(Subject::Submit(Box::new(job))))
}

fn amended(body: &str, job: Proposal) -> Proposal {
    match submit(body, job).outcome {
        Ok(Some(Amended::Proposal(job))) => *job,
        other => panic!("{other:?}"),
    }
}

fn told(values: &str, job: Proposal) -> String {
    submit(&format!("tell({values})"), job).remarks.trim_end().into()
}

fn modify(body: &str, changes: &[JobChange]) -> Verdict {
    let job = Job {
        estimate: Estimate { time_limit: TimeLimit::Minutes(60), ..pending(7).estimate },
        ..pending(7)
    };
    script(body, &Site::default()).call(call(Subject::Modify(record(job), changes.to_vec())))
}

#[test]
fn what_was_not_asked_for_reads_as_in_slurm() {
    let texts = "d.account, d.partition, d.qos, d.gres, d.array_inx, d.min_mem_per_node, d.std_out, d.bogus";
    assert_eq!(told(texts, batch()), ["nil"; 8].join(" "));
    let marks = "d.time_limit == slurm.NO_VAL, d.max_nodes == slurm.NO_VAL, d.nice == slurm.NO_VAL, \
        d.cpus_per_task == slurm.NO_VAL16, d.shared == slurm.NO_VAL16, d.pn_min_memory == slurm.NO_VAL64";
    assert_eq!(told(marks, batch()), ["true"; 6].join(" "));
    let others = "d.min_cpus, d.begin_time, d.mail_type, d.std_in, d.cron_job, d.default_account, uid";
    assert_eq!(told(others, batch()), "1 0 0 /dev/null false physics 42");
    assert_eq!(told("d.script, d.environment.A", Proposal::default()), "nil nil");
}

#[test]
fn each_field_reads_back_what_was_written() {
    for (field, value) in [
        ("account", "'a'"),
        ("array_inx", "'1-5%2'"),
        ("begin_time", "1900000000"),
        ("bitflags", "slurm.KILL_INV_DEP + slurm.SPREAD_JOB"),
        ("cpus_per_tres", "'gres/gpu:2'"),
        ("dependency", "'afterok:7?singleton'"),
        ("exc_nodes", "'n[1-3]'"),
        ("extra", "'disks>4'"),
        ("features", "'a&b'"),
        ("gres", "'gres/gpu:a100:2'"),
        ("licenses", "'matlab:2'"),
        ("mail_type", "slurm.MAIL_JOB_END + slurm.MAIL_JOB_TIME80"),
        ("mem_per_tres", "'gres/gpu:100'"),
        ("min_mem_per_cpu", "100"),
        ("nice", "slurm.NICE_OFFSET - 5"),
        ("partition", "'a,b'"),
        ("pn_min_memory", "2048"),
        ("priority", "0"),
        ("req_switch", "2"),
        ("script", "'#!/bin/bash'"),
        ("shared", "slurm.JOB_SHARED_USER"),
        ("time_limit", "slurm.INFINITE"),
        ("tres_per_job", "'gres/gpu:4'"),
        ("tres_per_task", "'cpu=2,gres/gpu=1'"),
    ] {
        let verdict = submit(&format!("d.{field} = {value} tell(d.{field} == {value})"), batch());
        assert_eq!(verdict.remarks, "true\n", "{field}");
        assert!(matches!(verdict.outcome, Ok(Some(Amended::Proposal(job))) if *job != batch()), "{field}");
    }
}

#[test]
fn writing_back_what_was_read_changes_nothing() {
    let mut job = batch();
    job.request.resources.memory = Some(MemoryRequest::PerCpu(MiB(10)));
    let names = crate::fields::FIELDS.iter().flat_map(|field| field.names);
    let body = String::from_iter(names.map(|name| format!("d.{name} = d.{name} ")));
    assert_eq!(submit(&body, job).outcome, Ok(None));
    assert_eq!(modify(&body, &[JobChange::Comment(None)]).outcome, Ok(None));
}

#[test]
fn values_are_coerced_and_counts_made_to_agree() {
    let body = "d.time_limit = '7' d.comment = 5 d.num_tasks = 2.7 d.min_nodes = 2 d.min_cpus = 6 \
        d.gres = 'gres:gpu:2' d.pn_min_memory = slurm.MEM_PER_CPU + 2048 d.min_mem_per_node = slurm.NO_VAL64";
    let request = amended(body, batch()).request;
    assert_eq!(
        (request.time_limit, request.comment.clone()),
        (Some(TimeLimit::Minutes(7)), Some("5".into()))
    );
    let expected = Resources {
        tasks: Some(2),
        nodes: Some(NodeCount::exactly(2)),
        min_cpus_per_node: Some(3),
        gres_per_node: vec![Gres { kind: None, ..gpus(2) }],
        memory: Some(MemoryRequest::PerCpu(MiB(2048))),
        ..Resources::default()
    };
    assert_eq!(request.resources, expected);
}

#[test]
fn a_value_that_is_not_valid_refuses_the_job_unless_it_is_replaced() {
    let refusal = submit("d.features = 'a b('", batch()).outcome.unwrap_err();
    assert_eq!(words(&refusal), "Invalid feature specification");
    assert!(drover_slurm::messages::hint_lines(&refusal).contains("set features to `a b(`"));
    assert_eq!(submit("d.features = 'a b(' d.features = nil", batch()).outcome, Ok(None));
    for value in ["-1", "0/0", "1e300", "true", "'x'"] {
        assert!(submit(&format!("d.num_tasks = {value}"), batch()).outcome.is_err(), "{value}");
    }
}

#[test]
fn a_batch_jobs_variables_and_arguments_are_there() {
    let job = amended("d.environment.B = d.environment.A + 1 d.environment.A = nil", batch());
    assert_eq!(job.environment, [b"B=2".to_vec()]);
    let mut job = Proposal { arguments: vec![b"x".to_vec().into()], ..batch() };
    job.request.command = Some("/w/s.sh".into());
    assert_eq!(told("d.argc, d.argv[0], d.argv[1]", job), "2 /w/s.sh x");
}

#[test]
fn a_refusal_has_slurms_words_and_the_scripts() {
    for (code, expected) in [
        ("slurm.ERROR", "Unspecified error"),
        ("slurm.ESLURM_INVALID_QOS", "Invalid qos specification"),
        ("2002", "Access/permission denied"),
        ("1", "Operation not permitted"),
    ] {
        let verdict = submit(&format!("slurm.log_user('%d%%\\nof %s', 90 / 60, 'x') return {code}"), batch());
        assert_eq!(
            (words(&verdict.outcome.unwrap_err()), verdict.remarks.as_str()),
            (expected, "1%\nof x\n")
        );
    }
}

#[test]
fn a_script_that_fails_lets_the_job_in_and_is_logged() {
    for (ending, logged) in [("error('boom')", "job_submit.lua:1: boom"), ("return", "returned no number")] {
        let site = Site::default();
        let script = script(&format!("d.comment = 'kept' d.bogus = 1 {ending}"), &site);
        let verdict = script.call(call(Subject::Submit(Box::new(batch()))));
        assert!(matches!(verdict.outcome, Ok(Some(Amended::Proposal(job))) if job.request.comment.is_some()));
        let log = site.log.take();
        assert!(log[0].contains("job_desc.bogus has no effect") && log[1].contains(logged), "{log:?}");
    }
}

#[test]
fn memory_and_words_are_bounded_for_each_call() {
    let site = Site::default();
    let body = "if d.name then return #string.rep('x', 1 << 30) end \
        for line = 1, 2000 do slurm.log_info('x') slurm.user_msg(string.rep('é', 51)) end";
    let script = script(body, &site);
    let refusal = script.call(call(Subject::Submit(Box::new(batch())))).outcome.unwrap_err();
    assert!(drover_slurm::messages::hint_lines(&refusal).contains("more than 256 MiB"), "{refusal:?}");
    for _ in 0..2 {
        site.log.take();
        let verdict = script.call(call(Subject::Submit(Box::default())));
        assert!(verdict.remarks.len().abs_diff(MAX_LUA_REMARK_BYTES) < 2);
        assert_eq!((verdict.outcome, site.log.borrow().len()), (Ok(None), MAX_LUA_LOG_LINES));
    }
}

#[test]
fn the_cluster_can_be_looked_at() {
    let partition = "parts.batch.flag_default, parts.batch.max_time == slurm.INFINITE, parts.batch.nodes";
    assert_eq!(told(partition, batch()), "1 true n[1-3]");
    let jobs = "slurm.jobs['7'].job_state, slurm.jobs['8'].nodes, slurm.jobs['8'].priority, slurm.jobs['9']";
    assert_eq!(told(jobs, batch()), "0 n[1-2] 5 nil");
    let others = "slurm.CLUSTER_NAME, slurm.time_str2mins('1-0'), slurm.time_str2mins('x'), slurm.get_qos_priority('hi')";
    assert_eq!(told(others, batch()), "lab 1440 -2 2");
    assert_eq!(submit("d.account = 'a' tell(d.default_qos)", batch()).remarks, "for-a\n");
}

#[test]
fn an_update_shows_only_what_it_changes() {
    let changes = [JobChange::TimeLimitBy(5), JobChange::Comment(None)];
    let verdict = modify(
        "tell(d.time_limit, d.comment == '', d.name, d.min_cpus == slurm.NO_VAL, job.job_id)",
        &changes,
    );
    assert_eq!((verdict.remarks.as_str(), verdict.outcome), ("65 true nil true 7\n", Ok(None)));
    for (body, expected) in [
        ("d.time_limit = 30", vec![JobChange::Comment(None), JobChange::TimeLimit(TimeLimit::Minutes(30))]),
        ("d.time_limit = slurm.NO_VAL d.comment = nil", vec![]),
        ("d.qos = 'q'", [&changes[..], &[JobChange::Qos(Some("q".into()))]].concat()),
    ] {
        assert_eq!(modify(body, &changes).outcome, Ok(Some(Amended::Changes(expected))), "{body}");
    }
}

#[test]
fn a_script_must_load_and_define_both_functions() {
    let both = "function slurm_job_submit() end\r\nfunction slurm_job_modify() end\r\n";
    for (text, expected) in [
        ("#!/usr/bin/lua\nwrong(".into(), "/etc/job_submit.lua:2: "),
        ("function slurm_job_submit() end".into(), "must define the function slurm_job_modify"),
        (format!("{both}error('no')"), "job_submit.lua:3: no"),
        (format!("{both}return slurm.ERROR"), "returned -1"),
    ] {
        let problem = load(&text, &Site::default()).err().unwrap();
        assert!(problem.contains(expected), "{problem}");
    }
    assert!(load(&format!("\u{feff}{both}return unpack({{slurm.SUCCESS}})"), &Site::default()).is_ok());
}
