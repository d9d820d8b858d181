//! The engine's tests compare whole tables with Slurm's.

use std::ffi::OsString;

use drover_model::{Job, Uid};

use super::*;
use crate::fixtures::{cluster, pending, ranked, with_request};
use crate::listing::Asked;

fn config() -> ClusterConfig {
    let mut config = ClusterConfig::clone(&cluster().config);
    config.settings.priority.weights.fair_share = 1000;
    config
}

/// Stderr and then stdout.
fn run(line: &str, format_variable: Option<&str>) -> Result<String, Failure> {
    let arguments = Vec::from_iter(line.split_whitespace().map(OsString::from));
    let variables = |name: &str| format_variable.filter(|_| name == "SPRIO_FORMAT").map(Into::into);
    let sprio = match Sprio::parse(&arguments, &variables, &|name| (name == "alice").then_some(Uid(1000)))? {
        Asked::Text(text) => return Ok(text),
        Asked::Listing(sprio) => sprio,
    };
    let jobs = [
        ranked(with_request(pending(7), |request| request.nice = -3), 0.25),
        ranked(Job { eligible: None, ..pending(8) }, 0.5),
        ranked(with_request(pending(10), |request| request.partitions.push("gpu".into())), 0.75),
    ];
    let jobs = if sprio.query(&config())?.is_some() { &jobs[..] } else { &[] };
    let mut out = sprio.frame.complaints.clone();
    sprio.write(jobs, &config(), &mut |text| {
        out += text;
        Ok(())
    })?;
    Ok(out)
}

#[test]
fn jobs_in_line_are_listed_once_for_each_partition_and_sort_by_any_column() {
    for (line, expected) in [
        ("-ho%i:%r", "7:batch\n10:batch\n10:gpu\n"),
        ("-ho%i:%r -p gpu", "10:gpu\n"),
        ("-ho%i:%F -S -F", "10:750\n10:750\n7:250\n"),
        ("-ho%i:%r -S -r,N", "10:gpu\n7:batch\n10:batch\n"),
        ("-w -o%i:%F:%u:%S", "JOBID:FAIRSHARE:USER:SITE\nWeights:1000::1\n"),
    ] {
        assert_eq!(run(line, None).unwrap(), expected, "{line}");
    }
}

#[test]
fn the_default_columns_are_those_with_weights() {
    let header = |line, variable| run(line, variable).unwrap().lines().next().unwrap().to_owned();
    assert_eq!(header("", None), "          JOBID PARTITION   PRIORITY       SITE  FAIRSHARE");
    assert_eq!(header("-n --sibling", None), "          JOBID PARTITION  CLUSTER PRIORITY   FAIRSHARE ");
    assert_eq!(header("-n", Some("%u")), "USER");
    assert!(header("-l", Some("%u")).ends_with("QOS        NICE                 TRES"));
}

#[test]
fn an_unknown_user_or_column_is_reported_and_passed_over() {
    assert_eq!(run("-u carol -o%i", None).unwrap(), "sprio: error: Invalid user: carol\n\nJOBID\n");
    let expected = "sprio: error: Invalid job format specification: z\n10|\n";
    assert_eq!(run("-hpgpu -o%z|%i|%", None).unwrap(), expected);
}

#[test]
fn bad_command_lines_fail() {
    for (line, message) in [
        ("-j abc", "sprio: error: Invalid job id: abc"),
        ("-j0", "sprio: error: Invalid job id: 0"),
        ("-j 6 7", "sprio: error: Unrecognized option: 7"),
        ("-S z", "sprio: error: Invalid sort specification: z"),
        ("-l -o%i", "sprio: fatal: Options -o(--format) and -l(--long) are mutually exclusive"),
        ("-o%99999i", "sprio: error: a field may be at most 65535 characters wide"),
    ] {
        let failure = run(line, None).unwrap_err();
        assert!(failure.code == 1 && failure.stderr.starts_with(message), "{failure:?}");
    }
}

#[test]
fn basic_priority_has_no_factors_to_show() {
    let Ok(Asked::Listing(sprio)) = Sprio::parse(&[], &|_| None, &|_| None) else { panic!() };
    let mut config = config();
    config.settings.priority.first_in_first_out = true;
    assert!(sprio.query(&config).unwrap_err().stderr.starts_with("You are not running a supported priority"));
}
