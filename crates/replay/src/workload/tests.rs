use drover_model::MemoryRequest;

use super::*;

/// Slurm 24.11.5 printed it: steps, an array, a heterogeneous job, one with a begin time, and two with a GPU.
const PADDED: &str = include_str!("../../fixtures/slurm-padded.txt");

fn read(text: impl AsRef<[u8]>) -> Result<Workload, String> {
    Workload::read(text.as_ref(), &TimeZone::UTC).map_err(|error| error.to_string())
}

/// A listing of one job with these further columns.
fn one(header: &str, row: &str) -> Result<Entry, String> {
    read(format!("JobID|Submit|Elapsed|{header}\n1|2026-03-01T09:00:00|00:01:00|{row}\n"))
        .map(|mut it| it.entries.remove(0))
}

/// Nodes, tasks and the CPUs of each, memory, and generic resources.
fn shape(entry: &Entry) -> String {
    let it = &entry.ask.resources;
    let nodes = it.nodes.as_ref().map(|count| format!("-N{} ", count.min)).unwrap_or_default();
    let memory = match it.memory {
        Some(MemoryRequest::PerNode(size)) => format!(" --mem={}", size.0),
        Some(MemoryRequest::PerCpu(size)) => format!(" --mem-per-cpu={}", size.0),
        _ => String::new(),
    };
    let gres = |flag, it: &drover_model::Gres| {
        format!(" {flag}={}:{}:{}", it.name, it.kind.as_deref().unwrap_or(""), it.count)
    };
    let gres =
        it.gres_per_node.iter().map(|it| gres("--gres", it)).chain(it.gpus.iter().map(|it| gres("-G", it)));
    format!(
        "{nodes}-n{} -c{}{memory}{}",
        it.tasks.unwrap(),
        it.cpus_per_task.unwrap_or(1),
        String::from_iter(gres)
    )
}

#[test]
fn slurms_own_listing_gives_its_jobs_and_not_their_steps() {
    let Workload { entries, left_out, .. } = read(PADDED).unwrap();
    let ids = Vec::from_iter(entries.iter().map(|entry| &*entry.id));
    assert_eq!((ids.join(" "), left_out.len()), ("1 3 4 6 9 10 2_1 2_2 2_3 2_4".into(), 0));
    assert_eq!(
        [&entries[1], &entries[2]].map(shape),
        ["-N2 -n8 -c1 --mem-per-cpu=2000", "-N1 -n1 -c1 --mem=500 --gres=gpu::1"]
    );
    assert_eq!(entries[3].components[0].resources.cpus_per_task, Some(4));
    let late = &entries[4];
    let seconds = [late.eligible.since(late.submitted), late.recorded_wait.unwrap(), late.run_time]
        .map(|it| it.as_secs());
    assert_eq!((seconds, late.ask.time_limit), ([5, 25, 4], Some(TimeLimit::Minutes(60))));
}

#[test]
fn a_listing_reads_the_same_however_it_was_saved() {
    let utf16 = Vec::from_iter(format!("\u{feff}{PADDED}").encode_utf16().flat_map(u16::to_le_bytes));
    let trimmed = String::from_iter(PADDED.lines().map(|line| format!("{}\r\n\r\n", line.trim_end())));
    for variant in [utf16, format!("\u{feff}{trimmed}").into(), PADDED.replace("a|b c ", "caf\u{e9} ").into()]
    {
        assert_eq!(read(variant), read(PADDED));
    }
    let plain = "JobID|Submit|ElapsedRaw|NCPUS\n7|2026-03-01T09:00:00|60|2\n";
    let (epoch, offset) = ("1772355600", "2026-03-01T10:00:00+01:00");
    let times = [epoch, offset, "2026-03-01 09:00"].map(|time| plain.replace("2026-03-01T09:00:00", time));
    let delimiters = [";", ",", "\t", "@@", " | "].map(|delimiter| plain.replace('|', delimiter));
    for variant in
        times.into_iter().chain(delimiters).chain([plain.replace('\n', "|\n"), plain.to_uppercase()])
    {
        assert_eq!(read(&variant), Ok(read(plain).unwrap()), "{variant}");
    }
}

#[test]
fn a_job_asks_again_for_what_it_held() {
    for (header, row, expected) in [
        ("ReqTRES", "billing=4,cpu=4,mem=1.50G,node=1", "-N1 -n1 -c4 --mem=1536"),
        ("ReqTRES|AllocTRES", "cpu=6,mem=6G,node=1|cpu=6,mem=6G,node=3", "-n6 -c1 --mem-per-cpu=1024"),
        ("AllocTRES", "cpu=2,gres/gpu:a100=4,gres/gpu=4,gres/gpumem=9G,node=2", "-N2 -n2 -c1 --gres=gpu::2"),
        ("ReqTRES", "cpu=2,gres/gpu:a100=3,gres/gpu=3,node=2", "-N2 -n2 -c1 -G=gpu:a100:3"),
        ("NCPUS|NNodes|ReqMem|ReqGRES", "8|2|4Gn|gpu:2", "-N2 -n8 -c1 --mem-per-cpu=1024 --gres=gpu::2"),
        ("ReqCPUS|ReqMem", "1K|500Mc", "-n1024 -c1 --mem-per-cpu=500"),
        ("NCPUS|ReqMem", "1|0?", "-n1 -c1"),
    ] {
        assert_eq!(shape(&one(header, row).unwrap()), expected);
    }
}

#[test]
fn a_delimiter_in_free_text_is_read_unless_it_could_be_in_either_of_two_cells() {
    assert_eq!(
        one("Constraints|NCPUS", "a|b|2").unwrap().ask.resources.constraint.as_ref().unwrap().text,
        "a|b"
    );
    assert_eq!(shape(&one("JobName|NCPUS|Comment", "x|y|2|").unwrap()), "-n2 -c1");
    assert!(one("JobName|Constraints|NCPUS", "x|y|z|2").unwrap_err().contains("--delimiter"));
}

#[test]
fn a_comma_in_a_list_must_be_quoted_if_commas_divide_the_cells() {
    let listing = |tres: &str| {
        read(format!("\"JobID\",Submit,ElapsedRaw,ReqTRES,Constraints\n1,1772355600,5,{tres},\n"))
    };
    assert_eq!(shape(&listing("\"cpu=2,mem=1G,node=1\"").unwrap().entries[0]), "-N1 -n1 -c2 --mem=1024");
    assert!(listing("cpu=2,mem=1G,node=1").unwrap_err().contains("line 2: it has 7 cells"));
}

#[test]
fn what_cannot_be_replayed_is_counted() {
    let head = "JobID|Submit|Start|Elapsed|State|NCPUS\n";
    let rows = "1|T|T|00:01:00|RUNNING|1\n2_[1-9:2%2]|T|Unknown|00:00:00|PENDING|0\n3|T|None|00:00:00|CANCELLED by 0|0\n\
        4|T|T|00:00:00|CANCELLED|0\n5|T|T|00:00:00|COMPLETED|1\n6|T|T|00:00:09|FAILED|0\n";
    let rows = rows.replace("|T", "|2026-03-01T09:00:00");
    let workload = read(format!("{head}{rows}{head}{}", rows.lines().next().unwrap())).unwrap();
    let left_out = [(NEVER_STARTED, 7), ("no count of CPUs", 1), ("a repeat of an earlier row", 1)];
    assert_eq!((workload.entries.len(), workload.unfinished, workload.left_out), (2, 1, left_out.into()));
}

#[test]
fn a_fault_is_named_with_its_line() {
    let padded = "JobID Submit     Elapsed  ReqTRES\n----- ---------- -------- ----------\n";
    for (text, fault) in [
        (String::new(), "no job to replay"),
        ("name: lab\n".into(), "line 1: `name: lab` is neither"),
        ("JobID|NCPUS|End\n".into(), "line 1: the listing lacks Submit and Start"),
        ("\x1f\x08\0".into(), "zcat"),
        (format!("{padded}1     1772355600 00:00:01 billing=2+\n"), "line 3: sacct cut ReqTRES short"),
        (format!("{padded}1234567 1772355600 00:00:01 cpu=1\n"), "line 3: its cells do not line up"),
        (
            "JobID|Submit|Elapsed|NCPUS\n1|03/01/26 09:00|00:00:01|1\n".into(),
            "line 2: Submit is `03/01/26 09:00`",
        ),
        ("JobID|Submit|Elapsed|NCPUS\n1|1772355600|00:00:01\n".into(), "line 2: it has 3 cells"),
        ("JobID|Submit|Elapsed|NCPUS\n1|1772355600|9999-00:00:00|1\n".into(), "limit of 20 years"),
        ("JobID|Submit\r1|2\r".into(), "bare carriage returns"),
        ("; Version: 2\n1 0 0 5\n".into(), "line 2: it has 4 fields"),
        (format!("1 0 0 NaN{}\n", " 1".repeat(14)), "line 1: the run time is `NaN`"),
    ] {
        let said = read(&text).unwrap_err();
        assert!(said.contains(fault), "{said}");
    }
}

#[test]
fn the_standard_workload_format_is_read_with_its_unknowns_and_split_jobs() {
    let workload = read(
        "; UnixStartTime: 1000000000\n\
         1 10 5 100 4 3.5 -1 2 90 2048 1 7 3 -1 2 -1 -1 -1\n\
         2 0 -1 -1 -1 -1 -1 2 90 -1 5 7 3 -1 2 -1 -1 -1\n\
         3 20 0 30 -1 -1 -1 2 -1 -1 2 -1 -1 -1 -1 -1 -1 -1\n\
         3 -1 9 12 -1 -1 -1 2 -1 -1 3 -1 -1 -1 -1 -1 -1 -1\n\
         1 10 5 60 4 -1 -1 2 90 2048 2 7 3 -1 2 -1 -1 -1\n",
    );
    let Workload { entries, left_out, .. } = workload.unwrap();
    assert_eq!(Vec::from_iter(entries.iter().map(|it| it.run_time.as_secs())), [100, 42]);
    assert_eq!((entries[0].submitted.seconds(), left_out[NEVER_STARTED]), (1_000_000_010, 1));
    assert_eq!([&entries[0], &entries[1]].map(shape), ["-n4 -c1 --mem-per-cpu=2", "-n2 -c1"]);
    let Ask { user, account, partitions, time_limit, .. } = &*entries[0].ask;
    assert_eq!(
        (&**user, account.as_deref(), partitions[0].as_str(), *time_limit),
        ("user7", Some("group3"), "2", Some(TimeLimit::Minutes(2)))
    );
}
