use std::ffi::OsString;
use std::sync::Arc;

use drover_model::*;

use super::*;
use crate::fixtures::*;
use crate::listing::Asked;

/// Words are split at spaces, and `SINFO_NAME=value` words are variables.
fn parse(line: &str) -> Result<Sinfo, Failure> {
    let (set, words): (Vec<_>, Vec<_>) = line.split_whitespace().partition(|word| word.starts_with("SINFO_"));
    let variables =
        |name: &str| set.iter().find_map(|word| Some(word.strip_prefix(name)?.strip_prefix('=')?.into()));
    let arguments: Vec<OsString> = words.into_iter().map(Into::into).collect();
    match Sinfo::parse(&arguments, &variables)? {
        Asked::Listing(sinfo) => Ok(*sinfo),
        Asked::Text(text) => panic!("{text}"),
    }
}

/// As an ordinary user sees it: `n1` is mixed and `n3` drained, and a hidden partition has `n2` and `g1`.
fn run(line: &str) -> Vec<String> {
    let mut cluster = cluster();
    let hidden = Partition { hidden: true, ..Partition::new("averylongname".into()) };
    Arc::make_mut(&mut cluster.config).partitions.push(hidden);
    let drained = with_node(node("n3"), |node| node.drain = Some(note("fan")));
    let mut nodes = [busy(node("n1"), 1), drained, node("n2"), gpu_node("g1")];
    nodes[2..].iter_mut().for_each(|view| view.partitions.push("averylongname".into()));
    let viewer = Viewer { uid: Uid(1000), clock: &clock(), user_name: &|_| "root".into() };
    let mut text = String::new();
    let mut sink = |piece: &str| {
        text += piece;
        Ok(())
    };
    parse(line).unwrap().write(&cluster, &nodes, &viewer, &mut sink).unwrap();
    text.lines().map(Into::into).collect()
}

#[test]
fn the_built_in_tables_are_slurms() {
    assert_eq!(
        run(""),
        [
            "PARTITION AVAIL  TIMELIMIT  NODES  STATE NODELIST",
            "batch*       up 1-00:00:00      1  drain n3",
            "batch*       up 1-00:00:00      1    mix n1",
            "batch*       up 1-00:00:00      1   idle n2",
            "gpu          up    4:00:00      1   idle g1",
        ]
    );
    assert_eq!(
        run("-sa"),
        [
            "PARTITION     AVAIL  TIMELIMIT   NODES(A/I/O/T) NODELIST",
            "batch*           up 1-00:00:00          1/1/1/3 n[1-3]",
            "gpu              up    4:00:00          0/1/0/1 g1",
            "averylongname    up   infinite          0/2/0/2 g1,n2",
        ]
    );
    assert_eq!(run("-N -p gpu"), ["NODELIST   NODES PARTITION STATE ", "g1             1       gpu idle  "]);
    assert_eq!(
        run("-Rl"),
        [
            "Wed Jun 11 12:00:00 2025",
            "REASON               USER         TIMESTAMP           STATE  NODELIST",
            "fan                  root(0)      2025-06-11T11:59:00 drain  n3",
        ]
    );
}

#[test]
fn nodes_share_a_line_unless_a_column_tells_them_apart() {
    for (options, expected) in [
        ("-a -o %N|%D|%C|%A", "g1,n[1-3]|4|1/15/4/20|1/2"),
        ("-o %c|%m|%z", "4+|8000+|1+:4:1"),
        ("-e -o %c|%N", "4|n[1-3] 8|g1"),
        ("-o %G|%f", "(null)|cpu,fast gpu:a100:2|gpu"),
        ("-aN -o %N", "g1 g1 n1 n2 n2 n3"),
        ("-O allocmem:|,nodelist: -S N", "0|g1,n[2-3] 500|n1"),
        ("-n n1 -o %R|%D|%t", "batch|1|mix gpu|0|n/a"),
        ("-o %3P", "ba* gpu"),
        ("-o %R -S -P", "gpu batch"),
        ("SINFO_PARTITION=averylongname -o %R", "averylongname"),
        ("SINFO_FORMAT=%L", "1:00:00 n/a"),
    ] {
        assert_eq!(run(&format!("-h {options}")).join(" "), expected, "{options}");
    }
}

#[test]
fn states_choose_nodes() {
    for (options, expected) in [
        ("-t idle", "g1,n[2-3]"),
        ("-t alloc", "n1"),
        ("-t all", "g1,n[1-3]"),
        ("-t mix,DRAINED", "n[1,3]"),
        ("-t idle&drain", "n3"),
        ("-t draining,resv", ""),
        ("-R", "n3"),
        ("-R -t mix", "n1"),
        ("-d", ""),
        ("-r", "g1,n[1-3]"),
    ] {
        assert_eq!(run(&format!("-h -o %N {options}")).join(" "), expected, "{options}");
    }
}

#[test]
fn bad_options_are_named() {
    for (line, expected) in [
        ("-t bogus", "sinfo: error: Bad state string: \"bogus\""),
        ("-n n[", "sinfo: error: 'n[' invalid entry for --nodes"),
        ("-i x", "sinfo: error: Error: invalid entry for --iterate=x"),
        (
            "-a -p gpu",
            "sinfo: error: Conflicting options, -a and -p, specified. Please choose one or the other.",
        ),
    ] {
        let failure = parse(line).unwrap_err();
        assert_eq!((failure.code, failure.stderr.lines().next()), (1, Some(expected)));
    }
    assert_eq!(parse("-o %P%q").unwrap().frame.complaints, "Invalid node format specification: q\n");
}

#[test]
fn every_variable_stands_for_an_option() {
    assert!(VARIABLES.iter().all(|(_, long)| OPTIONS.iter().any(|flag| flag.long == *long)));
}
