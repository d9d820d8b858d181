//! What becomes of traffic that is changed or replayed between a host and its controller.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use crate::harness::{Cluster, free_address};

/// Only a submission with this much padding is as large.
const LARGE: usize = 8000;

type Change = fn(&mut Vec<u8>);

#[derive(Default)]
struct Wire {
    /// Made to the next large TLS record.
    change: Option<Change>,
    /// All that the host sent on each connection, up to a large record.
    recordings: Vec<Vec<u8>>,
}

fn relay(mut host: TcpStream, controller: SocketAddr, wire: &Mutex<Wire>) -> std::io::Result<()> {
    let mut controller = TcpStream::connect(controller)?;
    let (mut from, mut to) = (controller.try_clone()?, host.try_clone()?);
    std::thread::spawn(move || (std::io::copy(&mut from, &mut to), to.shutdown(Shutdown::Both)));
    let mut sent = Vec::new();
    loop {
        let mut record = vec![0; 5];
        host.read_exact(&mut record)?;
        record.resize(5 + usize::from(u16::from_be_bytes([record[3], record[4]])), 0);
        host.read_exact(&mut record[5..])?;
        sent.extend(&record);
        if record.len() > LARGE {
            let mut wire = wire.lock().unwrap();
            wire.recordings.push(sent.clone());
            if let Some(change) = wire.change.take() {
                change(&mut record);
                // The record after one that was cut short supplies its missing byte.
                return controller.write_all(&[record, vec![0x17]].concat());
            }
        }
        controller.write_all(&record)?;
    }
}

/// SEC-3, SEC-4
#[test]
fn a_changed_or_replayed_message_has_no_effect() {
    let (listener, address) = (TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap(), free_address());
    let (head, wire) = (Cluster::unstarted(), Arc::<Mutex<Wire>>::default());
    head.ok(&format!("drover up --detach --listen {address} --advertise {}", listener.local_addr().unwrap()));
    let shared = wire.clone();
    std::thread::spawn(move || {
        for host in listener.incoming().flatten() {
            let wire = shared.clone();
            std::thread::spawn(move || relay(host, address, &wire));
        }
    });
    let join = head.ok("drover token --login --name door");
    let login = Cluster::unstarted();
    login.ok(&join);

    let changes: [Change; 3] = [
        |record| record[LARGE / 2] ^= 1,
        |record| record.insert(LARGE / 2, b'x'),
        |record| _ = record.remove(LARGE / 2),
    ];
    let script = format!("#!/bin/sh\n# {}", "x".repeat(LARGE));
    login.write("job", &script);
    for (id, change) in (1..).zip(changes) {
        wire.lock().unwrap().change = Some(change);
        assert_eq!(login.ok("sbatch --parsable --hold job"), id.to_string());
        assert_eq!(head.ok(&format!("scontrol write batch_script {id} -")), script);
    }
    let recordings = std::mem::take(&mut wire.lock().unwrap().recordings);
    assert_eq!(recordings.len(), 2 * changes.len(), "each changed submission had to be sent again");
    assert!(!recordings.concat().windows(9).any(|bytes| bytes == b"xxxxxxxxx"));

    head.ok("scancel 1 2 3");
    head.crash();
    head.resume();
    for recording in recordings {
        let mut stream = TcpStream::connect(address).unwrap();
        let _ = (stream.write_all(&recording), stream.read_to_end(&mut Vec::new()));
    }
    assert_eq!(head.ok("squeue -h"), "");
    Cluster::unstarted().run(&join).fails_with("has been used");
}
