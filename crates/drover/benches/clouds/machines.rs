//! A stand-in for each of a cloud's instances. It costs the controller what a real machine does, but for the download.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use drover_model::{BootPhase, MiB, Topology};
use drover_testbed::rig::{Rig, Shape, json};
use drover_wire::boot::{Claim, FromMachine, Ticket};
use drover_wire::remote::{Greeting, Response};
use drover_wire::tls::{self, Connection, Dialler, Identity};
use futures_util::future::abortable;
use futures_util::stream::{FuturesUnordered, StreamExt};
use tokio::time::sleep;

use crate::stand_in::{self, News, StandIn};

const RETRY_PAUSE: Duration = Duration::from_millis(250);

/// Gives each instance a machine for as long as it runs, and counts the jobs that start.
pub fn serve(rig: &Rig, started: &AtomicUsize, is_over: &AtomicBool) {
    let (sender, mut changes) = tokio::sync::mpsc::unbounded_channel();
    let watch = move || {
        let mut seen = 0;
        while !is_over.load(Ordering::Relaxed) {
            let news: Vec<(String, String, String)> = rig.ask("changes", json!({ "after": seen }));
            seen += news.len();
            news.into_iter().for_each(|change| sender.send(change).unwrap());
        }
    };
    let run = async {
        let (mut machines, mut switches) = (FuturesUnordered::new(), HashMap::new());
        loop {
            tokio::select! {
                change = changes.recv() => match change {
                    None => return,
                    Some((id, state, user_data)) if state == "running" => {
                        let (machine, switch) = abortable(live(id.clone(), user_data, &rig.about.small, started));
                        machines.push(machine);
                        switches.insert(id, switch);
                    }
                    Some((id, ..)) => switches.remove(&id).into_iter().for_each(|switch| switch.abort()),
                },
                Some(_) = machines.next() => {}
            }
        }
    };
    std::thread::scope(|scope| {
        scope.spawn(watch);
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(run);
    });
}

async fn live(id: String, user_data: String, shape: &Shape, started: &AtomicUsize) {
    let ticket = user_data.lines().find_map(|line| line.strip_prefix("ticket=")).unwrap();
    let ticket: Ticket = ticket.trim_matches('\'').parse().unwrap();
    let controller = &ticket.controllers[0];
    let (key, public_key) = tls::new_key().unwrap();
    let claim =
        Claim { batch: ticket.batch, secret: ticket.secret.clone(), id: id.as_str().into(), public_key };
    let stranger = Dialler::new(&ticket.authority, None).unwrap();
    let (_, response) = insist(&stranger, controller, Greeting::Machine(FromMachine::Join(claim))).await;
    let Response::Certificate { certificate, name, .. } = response else {
        return eprintln!("{id} may not join: {response:?}");
    };
    let member = Dialler::new(&ticket.authority, Some(&Identity { certificate, key })).unwrap();
    for message in [FromMachine::Prepare, FromMachine::Progress(BootPhase::Registering)] {
        insist(&member, controller, Greeting::Machine(message)).await;
    }
    let topology =
        Topology { sockets: 1, cores_per_socket: shape.cores, threads_per_core: shape.vcpus / shape.cores };
    let hardware = stand_in::hardware(topology, MiB(shape.memory_mib / 100 * 96), 0);
    let node = StandIn { name, dialler: member, controller: controller.clone(), hardware, watches: true };
    let (_never, ends) = tokio::sync::mpsc::unbounded_channel();
    let count = |news| _ = started.fetch_add(matches!(news, News::Launched(_)).into(), Ordering::Relaxed);
    node.live(ends, count).await;
}

async fn insist(dialler: &Dialler, controller: &str, greeting: Greeting) -> (Connection, Response) {
    loop {
        match dialler.greet(controller, &greeting).await {
            Ok((_, Response::NotYet(_))) | Err(_) => sleep(RETRY_PAUSE).await,
            Ok(answer) => return answer,
        }
    }
}
