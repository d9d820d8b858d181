//! Sends a change to the controller, and words its objections as Slurm does.

use drover_model::Refusal;
use drover_model::accounting::{Change, Objection, Order, Report};
use drover_slurm::ONE_CLUSTER;
use drover_slurm::sacctmgr::objections::{explanation, is_denial, words};
use drover_wire::{ClientError, Reply, Request, new_request_key};

use crate::form::excerpt;
use crate::{Call, Fault};

pub fn make(call: &mut Call, change: Change) -> Result<Report, Fault> {
    send(call, change, false)
}

/// What would come of it.
pub fn try_out(call: &mut Call, change: Change) -> Result<Report, Fault> {
    send(call, change, true)
}

fn send(call: &mut Call, change: Change, is_trial: bool) -> Result<Report, Fault> {
    let order = Box::new(Order { key: new_request_key(), change, is_trial });
    match call.client.call(&Request::ChangeAccounts(order)) {
        Ok(Reply::AccountsChanged(report)) => Ok(report),
        Ok(_) => Err(ClientError::unexpected().into()),
        Err(ClientError::Refused(Refusal::Accounts(objection))) => Err(fault(&objection)),
        Err(error) => Err(error.into()),
    }
}

pub fn fault(objection: &Objection) -> Fault {
    let why = explanation(objection);
    let code = match objection {
        _ if is_denial(objection) => return Fault::worded(403, words(objection), why),
        Objection::UnknownAccount(_) | Objection::NotMembers(..) => {
            (2045, "Invalid account or account/partition combination specified")
        }
        Objection::UnknownParent(_) | Objection::ParentLoop(_) => (2046, "Invalid parent account specified"),
        Objection::UnknownQos { .. } => (2066, "Invalid qos specification"),
        Objection::UnknownTres(_) => (2115, "Invalid Trackable RESource (TRES) specification"),
        Objection::PreemptionLoop(_) => (2067, words(objection)),
        Objection::JobsActive(_) => (7001, words(objection)),
        Objection::DefaultAccountDeleted(_) => (7009, words(objection)),
        Objection::DefaultQosNotGranted(_) => (7011, words(objection)),
        _ => return Fault::invalid(why),
    };
    Fault::new(422, code, why)
}

/// Refuses the name of any cluster but this one. An empty name stands for it.
pub fn check_clusters<'a>(call: &mut Call, names: impl IntoIterator<Item = &'a String>) -> Result<(), Fault> {
    let own = call.cluster_name()?;
    match names.into_iter().find(|name| !name.is_empty() && !name.eq_ignore_ascii_case(&own)) {
        None => Ok(()),
        Some(other) => {
            let why = format!("there is no cluster {}: {ONE_CLUSTER}; this one is {own}", excerpt(other));
            Err(Fault::new(422, (7104, "Invalid cluster name"), why))
        }
    }
}
