//! Priority, placement and backfill, as pure functions of a view of the cluster.
//!
//! Nothing here changes the cluster. Starting jobs, booting nodes, refusing a submission, `why`
//! and `squeue --start` all go through `place`, so they cannot disagree.

mod accrual;
mod choose;
mod cluster;
mod deal;
mod demand;
mod explain;
mod fair_share;
mod fit;
mod grant;
mod gres;
mod heads;
mod holes;
mod licenses;
mod load;
mod pass;
mod place;
mod plan;
mod policy;
mod ports;
mod preemption;
mod price;
mod priority;
mod promises;
mod queue;
mod racks;
mod replace;
mod reservations;
mod rounds;
mod shortlist;
mod space;
mod steps;
mod topology;
mod walk;
mod window;
mod wishes;
mod zones;

pub use cluster::{Cluster, Host, HostIndex, Readiness, Shape, Source, Stake, Tenant};
pub use demand::Demand;
pub use explain::{Explainer, estimate, misfit};
pub use fair_share::fair_shares;
pub use grant::Grant;
pub use pass::{Pass, Start};
pub use plan::{forecast, forecast_one};
pub use policy::Counts;
pub use preemption::{
    Occupant, Raid, Takeover, Tenure, Victim, awaited_exemption, forecast_takeover, has_room, redeem,
};
pub use price::Holding;
pub use priority::Priorities;
pub use queue::{Lanes, Queue, Rank};
pub use replace::wanted_anew;
pub use reservations::{Calendar, ReservationClaim, borrowers_in_the_way, select_for_reservation};
pub use rounds::Rounds;
pub use steps::lay_out_step;
