//! Bad messages and oversized requests get an error, and the controller serves on.

use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use drover_model::limits::{MAX_ENVIRONMENT_BYTES, MAX_SCRIPT_BYTES};
use drover_model::{Invocation, Refusal, Submission};
use drover_wire::frame::{self, PROTOCOL_VERSION};
use drover_wire::{Batch, Client, ClientError, ClusterDir, Reply, Request};

use crate::harness::{Cluster, TWO_NODES, assert_has};

fn connect(cluster: &Cluster) -> UnixStream {
    let stream = drover_wire::connect(&ClusterDir::new(&cluster.dir).socket()).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    stream
}

fn message(version: u16, length: u32, body: &[u8]) -> Vec<u8> {
    [&version.to_be_bytes()[..], &length.to_be_bytes(), body].concat()
}

#[test]
fn a_bad_message_costs_one_connection() {
    let cluster = Cluster::with_conf(TWO_NODES);
    let (mut bystander, mut stalled) = (connect(&cluster), connect(&cluster));
    stalled.write_all(&message(PROTOCOL_VERSION, 1000, b"half")).unwrap();
    for (bytes, complaint) in [
        (vec![0], None),
        (message(PROTOCOL_VERSION, 100, b"short"), None),
        (message(PROTOCOL_VERSION, u32::MAX, b""), Some("over the limit")),
        (message(PROTOCOL_VERSION + 1, 0, b""), Some("protocol version")),
        (message(PROTOCOL_VERSION, 0, b""), Some("malformed")),
        (message(PROTOCOL_VERSION, 4, b"\xc1\xff\x00\x07"), Some("malformed")),
        (message(PROTOCOL_VERSION, 4000, &[0x91; 4000]), Some("malformed")),
        (b"GET / HTTP/1.1\r\n\r\n".to_vec(), Some("protocol version")),
    ] {
        let mut stream = connect(&cluster);
        stream.write_all(&bytes).unwrap();
        match complaint {
            None => stream.shutdown(Shutdown::Write).unwrap(),
            Some(complaint) => match frame::read(&mut stream).unwrap() {
                Reply::Refused(Refusal::Malformed(words)) => assert_has(&words, complaint),
                other => panic!("{other:?}"),
            },
        }
        assert_eq!(stream.read(&mut [0]).unwrap(), 0, "the connection is closed");
        frame::write(&mut bystander, &Request::Ping).unwrap();
        assert_eq!(frame::read::<Reply>(&mut bystander).unwrap(), Reply::Done);
    }
    cluster.ok("sbatch --wait --wrap true");
}

#[test]
fn sbatch_refuses_what_is_malformed_or_past_a_limit() {
    let cluster = Cluster::with_conf(TWO_NODES);
    cluster.write("huge.sh", format!("#!/bin/sh\n{}", "true\n".repeat(MAX_SCRIPT_BYTES / 5 + 1)));
    cluster.write("huge.env", format!("A={}\0", "x".repeat(MAX_ENVIRONMENT_BYTES)));
    for (arguments, words) in [
        ("huge.sh", "script"),
        ("--export-file=huge.env --wrap true", "limit"),
        ("--array=0-1001 --wrap true", "Invalid job array specification"),
        ("--array=0-99999999999 --wrap true", "Invalid job array specification"),
        ("-w 'n[1-999999999]' --wrap true", "more than 65536 hosts"),
        ("-w 'n[1-' --wrap true", "Invalid node"),
        ("--nodes 0,2 --wrap true", "error"),
        ("-J $(printf %05000d 0) --wrap true", "limit"),
    ] {
        cluster.run(&format!("sbatch {arguments}")).fails_with(words);
    }
    assert_eq!(cluster.submit("--wait", "true"), 1);
}

#[test]
fn the_controller_checks_sizes_for_itself() {
    let cluster = Cluster::with_conf(TWO_NODES);
    let variable = vec![b'x'; MAX_ENVIRONMENT_BYTES + 1];
    let large_environment = Invocation { environment: vec![variable.into()], ..Invocation::default() };
    for (script_bytes, invocation, expected) in [
        (MAX_SCRIPT_BYTES + 1, Invocation::default(), "batch script"),
        (10, large_environment, "environment"),
    ] {
        let submission = Box::new(Submission {
            components: Vec::new(),
            run_as: None,
            key: drover_wire::new_request_key(),
            request: Default::default(),
            array: None,
            dependencies: Default::default(),
            hold: false,
            immediate: false,
        });
        let batch = Some(Batch { script: vec![b'#'; script_bytes].into(), invocation });
        match Client::new(ClusterDir::new(&cluster.dir)).call(&Request::Submit { submission, batch }) {
            Err(ClientError::Refused(Refusal::TooLarge { what, .. })) => assert_has(&what, expected),
            other => panic!("{other:?}"),
        }
    }
    assert_eq!(cluster.ok("squeue -h -t all"), "");
}
