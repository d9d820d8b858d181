//! Where a request comes from, and how far that host is believed about its user.

use drover_engine::{Caller, Snapshot};
use drover_model::{Gid, Job, JobAction, JobId, JobRef, NodeAction, NodeName, Refusal, Uid};
use drover_wire::Request;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Origin {
    /// The leader's own host.
    Here,
    Standby,
    Login,
    /// Users run code there, so its root is trusted with that node alone.
    Node(NodeName),
}

/// Whom a request counts as coming from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Speaker {
    pub caller: Caller,
    pub gid: Gid,
}

impl Origin {
    /// `owner` runs the controller.
    pub fn weigh(
        &self,
        (uid, gid): (Uid, Gid),
        owner: Uid,
        request: &Request,
        cluster: &Snapshot,
    ) -> Result<Speaker, Refusal> {
        let is_admin = uid == Uid::ROOT || uid == owner;
        let starts_work = matches!(
            request,
            Request::Submit { .. }
                | Request::StartStep { .. }
                | Request::SetCrontab { .. }
                | Request::SetTrigger { .. }
        );
        // An ordinary user's cluster could not run another's jobs as them.
        if owner != Uid::ROOT && (!is_admin || (starts_work && uid != owner)) {
            return Err(Refusal::AccessDenied);
        }
        let speaker = |is_admin, gid| Ok(Speaker { caller: Caller { uid, is_admin }, gid });
        match (self, request) {
            (Self::Here | Self::Standby, Request::Register(_)) if uid == owner => speaker(true, gid),
            (Self::Node(node), Request::Register(registration))
                if uid == owner && registration.node == *node =>
            {
                speaker(false, gid)
            }
            (Self::Standby | Self::Login | Self::Node(_), Request::Shutdown) => {
                Err(Refusal::Declined("only the leader's own host can shut the cluster down".into()))
            }
            // Its program would run on the controller's host.
            (Self::Node(node), Request::SetTrigger { .. }) => Err(Refusal::NodeNotTrusted(node.clone())),
            // A token would carry rights that a node's word does not give, and would outlast the job.
            (Self::Node(_), Request::Tokens(_)) => {
                Err(Refusal::Declined("a compute node cannot ask for a token; ask on a login host".into()))
            }
            (_, Request::Register(_)) => Err(Refusal::AccessDenied),
            (Self::Here | Self::Standby | Self::Login, _) => speaker(is_admin, gid),
            (
                Self::Node(_),
                Request::Ping
                | Request::Queue(_)
                | Request::History(_)
                | Request::Accounts(_)
                | Request::Nodes
                | Request::NodeOutlines
                | Request::Annals(_)
                | Request::Usage(_)
                | Request::Gauges(_)
                | Request::Shares
                | Request::Reservations
                | Request::Cluster
                | Request::Fleet
                | Request::JobCounts
                | Request::Statistics
                | Request::Triggers(_)
                | Request::Instances(_)
                | Request::Cost(_)
                | Request::SrunPorts,
            ) => speaker(false, gid),
            // These show no more than the queue does, and they outlast the job that would vouch for them.
            (Self::Node(_), Request::AwaitStart(_) | Request::AwaitEnd(_) | Request::AwaitStep(_)) => {
                speaker(false, gid)
            }
            (Self::Node(node), Request::ActOnNodes { nodes, action })
                if is_admin && nodes.iter().all(|named| named == node) && is_self_care(action) =>
            {
                speaker(true, gid)
            }
            (Self::Node(node), _) => {
                let mut own = cluster.tenants(node).filter(|job| job.owner.uid == uid);
                let is_contained =
                    |id| cluster.job(id).is_some_and(|job| job.owner.uid == uid && stays_on(job, node));
                match own.next() {
                    Some(job)
                        if uid != Uid::ROOT
                            || jobs_named(request).is_some_and(|ids| ids.into_iter().all(is_contained)) =>
                    {
                        speaker(false, job.owner.gid)
                    }
                    _ => Err(Refusal::NodeNotTrusted(node.clone())),
                }
            }
        }
    }
}

fn is_self_care(action: &NodeAction) -> bool {
    matches!(action, NodeAction::Drain(_) | NodeAction::Undrain | NodeAction::Resume | NodeAction::Reason(_))
}

fn stays_on(job: &Job, node: &NodeName) -> bool {
    job.component.is_none() && job.run().is_some_and(|run| run.shares.iter().all(|share| share.node == *node))
}

/// The jobs that a request is about, if it can reach no others.
fn jobs_named(request: &Request) -> Option<Vec<JobId>> {
    let plain = |job: &JobRef| if let JobRef::Id(id) = job { Some(*id) } else { None };
    match request {
        Request::Attach(job) | Request::Complete { job, .. } => Some(vec![*job]),
        Request::StartStep { parts, .. } => Some(parts.iter().map(|part| part.job).collect()),
        Request::AskNodes { step, .. } => Some(vec![step.run.job]),
        // A job that is changed or requeued may run on another node.
        Request::Act {
            filter,
            action: JobAction::Cancel | JobAction::CancelStep(_) | JobAction::Signal { .. },
        } if !filter.jobs.is_empty() => filter.jobs.iter().map(plain).collect(),
        _ => None,
    }
}
