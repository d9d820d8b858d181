//! `scancel`.

use std::ffi::OsString;
use std::io::Read;

use drover_model::limits::MAX_MESSAGE_BYTES;
use drover_model::{JobFailure, JobFilter, JobView, QueueQuery, Refusal};
use drover_slurm::scancel::{self, Order, Parsed, Scancel, Surroundings, Target};
use drover_slurm::{Failure, messages};
use drover_wire::{Client, ClientError, Reply, Request};

use super::{call_failure, print, users, warn};

pub fn main(arguments: &[OsString]) -> Result<(), Failure> {
    let surroundings = Surroundings {
        variable: &|name| std::env::var(name).ok(),
        uid: &users::uid,
        own_uid: users::current_uid(),
        read_file: &|path| std::io::read_to_string(std::fs::File::open(path)?.take(MAX_MESSAGE_BYTES as u64)),
    };
    let scancel = match scancel::parse(arguments, &surroundings)? {
        Parsed::Print(text) => return print(text),
        Parsed::Run(scancel, complaints) => {
            warn(&complaints);
            *scancel
        }
    };
    let mut client = Client::from_environment();
    if let Some(wanted) = &scancel.cluster {
        messages::check_cluster("scancel", wanted, &client.cluster().map_err(failed)?.config.name)?;
    }
    if scancel.sibling {
        return Scancel::not_federated(&targets(&mut client, &scancel)?);
    }
    let mut code = 0;
    let mut complain = |order: &Order, failures: &[JobFailure]| {
        for complaint in failures.iter().map(|failure| scancel.complaint(order, failure)) {
            warn(&complaint.stderr);
            code = code.max(complaint.code);
        }
    };
    let orders = if scancel.interactive || scancel.verbose {
        review(&mut client, &scancel, &mut complain)?
    } else {
        scancel.orders()
    };
    for order in orders {
        let failures = send(&mut client, &order)?;
        complain(&order, &failures);
        if let Some(order) = scancel.order_for_waiting(&order, &failures) {
            complain(&order, &send(&mut client, &order)?);
        }
    }
    if code == 0 { Ok(()) } else { Err(Failure::silent(code)) }
}

fn failed(error: ClientError) -> Failure {
    call_failure("scancel: error: Kill job error: ", &error)
}

fn send(client: &mut Client, order: &Order) -> Result<Vec<JobFailure>, Failure> {
    match client.call(&Request::Act { filter: order.filter.clone(), action: order.action.clone() }) {
        Ok(Reply::Failures(failures)) => Ok(failures),
        Ok(_) => Err(failed(ClientError::unexpected())),
        Err(error) => Err(failed(error)),
    }
}

/// Names each job to the user, or asks about it, and returns the orders that are then to be sent.
fn review(
    client: &mut Client,
    scancel: &Scancel,
    complain: &mut impl FnMut(&Order, &[JobFailure]),
) -> Result<Vec<Order>, Failure> {
    if scancel.is_plain() {
        scancel.targets.iter().for_each(|target| warn(&scancel.announcement(target)));
        return Ok(scancel.orders());
    }
    let (mut chosen, mut matched) = (Vec::new(), false);
    for order in scancel.orders() {
        let mut listed = list(client, order.candidates())?;
        listed.sort_by_key(|view| (view.job.family(), view.job.array_index()));
        complain(&order, &order.missing(&listed));
        for (job, target) in order.reaches(&listed) {
            matched = true;
            if !scancel.interactive || confirm(&Scancel::question(job, &target))? {
                if scancel.verbose {
                    warn(&scancel.announcement(&target));
                }
                chosen.push(target);
            }
        }
    }
    if let Some(line) = scancel.no_match().filter(|_| !matched) {
        warn(&line);
    }
    Ok(scancel.orders_for(&chosen))
}

/// The jobs named, or else those that the filters admit.
fn targets(client: &mut Client, scancel: &Scancel) -> Result<Vec<Target>, Failure> {
    let mut targets = scancel.targets.clone();
    for order in scancel.orders().iter().filter(|order| order.filter.jobs.is_empty()) {
        targets.extend(order.reaches(&list(client, order.candidates())?).map(|(_, target)| target));
    }
    Ok(targets)
}

fn list(client: &mut Client, filter: JobFilter) -> Result<Vec<JobView>, Failure> {
    match client.queue(QueueQuery { filter, ..QueueQuery::default() }) {
        Err(ClientError::Refused(Refusal::UnknownJob)) => Ok(Vec::new()),
        listed => listed.map_err(failed),
    }
}

/// Asks until the answer is yes or no. The end of the input is no.
fn confirm(question: &str) -> Result<bool, Failure> {
    loop {
        print(question)?;
        let Some(Ok(answer)) = std::io::stdin().lines().next() else { return Ok(false) };
        match answer.chars().next() {
            Some('y' | 'Y') => return Ok(true),
            Some('n' | 'N') => return Ok(false),
            _ => {}
        }
    }
}
