use std::ffi::OsString;
use std::sync::Arc;

use drover_model::*;

use super::*;
use crate::fixtures::*;
use crate::listing::Asked;

/// Words are split at spaces, and `~` stands for a space in one. Leading `NAME=value` words are variables.
fn parse(line: &str) -> Result<Squeue, Failure> {
    let (set, words): (Vec<_>, Vec<_>) = line
        .split(' ')
        .filter(|word| !word.is_empty())
        .partition(|word| word.starts_with("SQUEUE_") || word.starts_with("SLURM_"));
    let variables =
        |name: &str| set.iter().find_map(|word| Some(word.strip_prefix(name)?.strip_prefix('=')?.into()));
    let find_user = |name: &str| (name == "alice").then_some(Uid(1000));
    let arguments: Vec<OsString> = words.iter().map(|word| word.replace('~', " ").into()).collect();
    match Squeue::parse(&arguments, &Caller { uid: Uid(1000), variables: &variables, find_user: &find_user })?
    {
        Asked::Listing(squeue) => Ok(*squeue),
        Asked::Text(text) => panic!("{text}"),
    }
}

/// The output, with `jobs` filtered as the controller would.
fn run(line: &str, jobs: &[JobView]) -> String {
    let mut squeue = parse(line).unwrap();
    squeue.choose_nodes(&[node("n1"), node("n2")], "n2.example.org").unwrap();
    let filter = squeue.query().filter;
    let select = |view: &JobView| match filter.jobs.as_slice() {
        [] => Some(view.clone()),
        ids => Some(JobView { job: ids.iter().find_map(|id| id.select(&view.job))?, ..view.clone() }),
    };
    let admitted =
        jobs.iter().filter(|view| filter.admits(&view.job) && filter.admits_state(view.job.state()));
    let mut text = String::new();
    let mut sink = |piece: &str| {
        text += piece;
        Ok(())
    };
    let cluster = squeue.needs_cluster().then(cluster);
    squeue.write(&mut admitted.filter_map(select).collect(), cluster.as_ref(), &clock(), &mut sink).unwrap();
    text
}

fn queue() -> Vec<JobView> {
    let with_steps = |job: Job| {
        let steps = [StepNumber::Batch, StepNumber::Numbered(0)].map(|number| Arc::new(step(&job, number)));
        JobView { steps: steps.into(), ..view(job) }
    };
    let either = with_request(pending(4), |request| {
        request.partitions.push("gpu".into());
        request.name = "averylongname".into();
    });
    let start = NOW + std::time::Duration::from_secs(600);
    let forecast = Some(Box::new(Forecast {
        start,
        partition: "batch".into(),
        nodes: vec!["n3".into()],
        cpus: 1,
        price: None,
    }));
    vec![
        view(ended(running(1, &["n1"]), Outcome::Failed, Exit::Code(3))),
        with_steps(running(2, &["n1", "n2"])),
        view(Job { hold: Some(Hold::User), ..pending(3) }),
        JobView { forecast, ..view(either) },
        waiting(array(5, 2..=4, Some(1)), Wait::ArrayThrottle(1)),
        with_steps(task(running(6, &["n1"]), 5, 1)),
    ]
}

#[test]
fn narrow_columns_cut_what_slurm_cuts() {
    let table = run("-o %.2N|%2N|%.2l|%2l|%5k|%6k", &[view(running(7, &["n1", "n2"]))]);
    assert_eq!(table, "NODELIST|NO|TI|TI|COMME|COMMEN\nn[1-2]|n[|1:00:00|1:|     |(null)\n");
}

#[test]
fn the_default_table_has_waiting_jobs_first_and_no_ended_ones() {
    let expected = [
        "             JOBID PARTITION     NAME     USER ST       TIME  NODES NODELIST(REASON)",
        "         5_[2-4%1]     batch     work    alice PD       0:00      1 (JobArrayTaskLimit)",
        "                 3     batch     work    alice PD       0:00      1 (JobHeldUser)",
        "                 2     batch     work    alice  R       1:30      2 n[1-2]",
        "               5_1     batch     work    alice  R       1:30      1 n1",
        "                 4 batch,gpu averylon    alice PD       0:00      1 (Resources)",
    ];
    assert_eq!(run("", &queue()).lines().collect::<Vec<_>>(), expected);
}

#[test]
fn options_choose_and_order_the_lines() {
    for (options, expected) in [
        ("-t all -S i", "1 2 3 4 5_1 5_[2-4%1]"),
        ("-r -j 5 -S -i", "5_4 5_3 5_2 5_1"),
        ("-j5_3,2", "5_3 2"),
        ("-j5_[2-3]", "5_[2-3]"),
        ("--start", "4 3 5_[2-4%1]"),
        ("-t R -S -D", "2 5_1"),
        ("-t f,suspended", "1"),
        ("-w localhost", "2"),
        ("-n AVERYlongname", "4"),
        ("-P -j4", "4 4"),
        ("-P -p gpu", "4"),
        ("--notme", ""),
        ("-u nobody", ""),
        ("-u nobody --me -t r", "2 5_1"),
        ("-R maintenance", ""),
        ("SQUEUE_STATES=r SQUEUE_SORT=-i", "5_1 2"),
        ("SQUEUE_STATES=r -t f", "1"),
        ("--only-job-state -j5", "5_[2-4] 5_1"),
        ("-s", "2.0 2.batch 5_1.0 5_1.batch"),
        ("-s 5_1.batch", "5_1.batch"),
        ("-s -w n2", "2.0"),
    ] {
        let ids = run(&format!("-h -o %i {options}"), &queue());
        assert_eq!(ids.split_whitespace().collect::<Vec<_>>().join(" "), expected, "{options}");
    }
}

#[test]
fn fields_have_slurms_values() {
    for (options, expected) in [
        ("-j1 -tall -o %T|%R|%M|%L|%e", "FAILED|(NonZeroExitCode)|1:00|59:00|2025-06-11T11:59:30"),
        ("-j2 -o %B|%C|%m|%p|%z|%e", "n1|2|500M|0.00000000023283|*:*:*|2025-06-11T12:58:30"),
        ("-j3 -o %B|%S|%N|%Y|%Q|%K|%b|%k", "n/a|N/A||(null)|0|N/A|N/A|(null)"),
        ("-j4 -o %S|%e|%Y", "2025-06-11T12:10:00|2025-06-11T13:10:00|n3"),
        ("-j5_1 -o %A|%F|%K", "6|5|1"),
        ("-j2 -O cluster:|,requeue:|,tres-alloc:", "test|1|cpu=2,mem=1000M,node=2,billing=2"),
        ("-j2 -O stdout:|,stderr:|,stdin:", "/home/alice/slurm-%j.out|(null)|/dev/null"),
        ("-j5_3 --expand-patterns -O stdout:", "/home/alice/slurm-5_3.out"),
        ("-s2.0 -o %j|%A|%N|%l|%M", "hostname|2|n[1-2]|UNLIMITED|1:30"),
        ("-j2 SQUEUE_FORMAT=%u SQUEUE_FORMAT2=name", "alice"),
    ] {
        assert_eq!(run(&format!("-h {options}"), &queue()), format!("{expected}\n"), "{options}");
    }
}

#[test]
fn waiting_tasks_of_one_array_share_a_line() {
    let renamed = with_request(task(pending(7), 5, 1), |request| request.name = "other".into());
    let jobs =
        [view(array(5, 3..=4, Some(2))), waiting(task(pending(6), 5, 0), Wait::Dependency), view(renamed)];
    assert_eq!(run("-h -Si -o %i~%r", &jobs), "5_1 Resources\n5_[0,3-4] Resources,Dependency\n");
}

#[test]
fn long_lists_of_tasks_are_cut_unless_a_variable_allows_them() {
    let jobs = [view(array(6, (0..30).step_by(2).chain([31]), None))];
    assert_eq!(run("-ho %i", &jobs), "6_[0,2,4,6,8,10,12,14,16,18,20,\n");
    assert_eq!(run("SLURM_BITSTR_LEN=0 -ho %i", &jobs), "6_[0,2,4,6,8,10,12,14,16,18,20,22,24,26,28,31]\n");
}

#[test]
fn a_numbered_step_shows_the_gpus_that_it_inherited() {
    let job = with_request(running(1, &["n1"]), |request| request.resources.gres_per_node = vec![gpus(1)]);
    let steps = [StepNumber::Numbered(0), StepNumber::Batch].map(|number| {
        let mut step = step(&job, number);
        step.shares[0].gres = vec![GresGrant { gres: gpus(1), devices: IndexSet::default() }];
        Arc::new(step)
    });
    assert_eq!(
        run("-hs -o %b", &[JobView { steps: steps.into(), ..view(job) }]),
        "gres/gpu:a100:1\n(null)\n"
    );
}

#[test]
fn the_date_and_the_cluster_come_before_the_header() {
    assert_eq!(run("-l -M test -O jobid:", &[]), "Wed Jun 11 12:00:00 2025\nCLUSTER: test\nJOBID\n");
    let check = |line| parse(line).unwrap().frame.check_clusters(COMMAND, "test");
    assert_eq!(check("-M x,all").unwrap(), "squeue: error: No cluster 'x' known by database.\n");
    assert_eq!(check("-M x").unwrap_err().code, 1);
}

#[test]
fn the_default_listing_asks_for_nothing_costly() {
    let squeue = parse("").unwrap();
    assert!(!squeue.needs_cluster() && !squeue.query().with_forecast && !squeue.query().with_steps);
    assert!(parse("--start").unwrap().query().with_forecast);
}

#[test]
fn bad_options_are_named() {
    for (line, expected) in [
        ("-j abc", "squeue: error: Invalid job id: abc"),
        ("-j 0", "squeue: error: Invalid job id: 0"),
        ("-j 25 26", "squeue: error: Unrecognized option: 26"),
        ("-s26", "squeue: error: Invalid job_step id: 26.??"),
        ("-t all,pd", "squeue: error: Invalid job state specified: all"),
        ("-S !", "squeue: error: Invalid sort specification: !"),
        ("-i 0", "squeue: error: --iterate=0"),
        ("-w n[", "squeue: error: 'n[' invalid entry for --nodelist"),
        ("-o %i -O name", "squeue: error: -o (--format) is incompatible with -O (--Format)"),
    ] {
        let failure = parse(line).unwrap_err();
        assert_eq!((failure.code, failure.stderr.lines().next()), (1, Some(expected)));
    }
    assert_eq!(
        parse("-s -o %a").unwrap().frame.complaints,
        "squeue: error: Invalid job step format specification: a\n"
    );
}

#[test]
fn every_variable_stands_for_an_option() {
    assert!(VARIABLES.iter().all(|(_, long)| OPTIONS.iter().any(|flag| flag.long == *long)));
}

#[test]
fn outlines_show_the_same_in_every_column_that_asks_for_them() {
    let first = pending(10);
    let like = |id, name: &str| {
        let request = Arc::new(JobRequest {
            name: name.into(),
            comment: Some(format!("comment {id}")),
            command: Some(format!("command {id}").into()),
            work_dir: format!("/folder/{id}").into(),
            files: JobFiles { output: Some(format!("out{id}")), ..JobFiles::default() },
            submit_session: id,
            ..first.request.terms.clone().into()
        });
        let submitted = first.submitted + std::time::Duration::from_secs(id.into());
        view(Job { id: JobId(id), request, submitted, eligible: Some(submitted), ..first.clone() })
    };
    let whole = [queue(), vec![like(11, "one"), like(12, "one"), like(13, "two")]].concat();
    let (mut outliner, mut outlined, mut likenesses) = (Outliner::default(), Vec::new(), 0);
    for outline in whole.iter().map(|view| outliner.outline(view.clone())) {
        likenesses += usize::from(matches!(outline, Outline::Like(_)));
        outlined.push(outline.fill_in(&outlined).unwrap());
    }
    assert_eq!(likenesses, 2);
    let lines = JOB_FIELDS.iter().map(|field| format!("-tall -O {}:60", field.name));
    for line in lines.chain(["-S k".into(), "-S -Z".into(), "-S j".into(), "-l".into()]) {
        if parse(&line).unwrap().query().in_outline {
            assert_eq!(run(&line, &outlined), run(&line, &whole), "{line}");
        }
    }
    assert!(parse("").unwrap().query().in_outline);
}
