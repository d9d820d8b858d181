//! Who holds the cluster's licences, now and as planned.

use drover_model::{JobId, License, Timestamp};

use crate::{Cluster, Demand};

/// Licences that a job holds, or is promised.
#[derive(Clone, Debug)]
pub(crate) struct Lease {
    pub from: Timestamp,
    /// `None` if the job has no time limit.
    pub until: Option<Timestamp>,
    pub licenses: Vec<License>,
}

/// The licences of running jobs.
#[derive(Clone, Debug, Default)]
pub(crate) struct Ledger {
    in_use: imbl::OrdMap<String, u32>,
    leases: imbl::OrdMap<JobId, Lease>,
    /// The waiting jobs among those, whose licences are only kept for them.
    waiting: imbl::OrdSet<JobId>,
}

impl Cluster {
    pub fn licenses_in_use(&self) -> impl Iterator<Item = License> {
        let Ledger { in_use, leases, waiting } = &self.ledger;
        let kept = |name: &str| count(waiting.iter().flat_map(|job| &leases[job].licenses), name);
        in_use.iter().map(move |(name, &taken)| License { name: name.clone(), count: taken - kept(name) })
    }

    /// Keeps licences for a job that has a lien.
    pub fn keep_licenses(&mut self, job: JobId, licenses: &[License], until: Option<Timestamp>) {
        self.take_licenses(job, licenses, until);
        self.ledger.waiting.extend((!licenses.is_empty()).then_some(job));
    }

    /// The jobs that hold any of the demand's licences.
    pub(crate) fn licensees<'a>(&'a self, demand: &'a Demand) -> impl Iterator<Item = JobId> {
        let is_wanted =
            |lease: &Lease| demand.licenses().any(|wanted| count(&lease.licenses, &wanted.name) > 0);
        self.ledger.leases.iter().filter(move |(_, lease)| is_wanted(lease)).map(|(job, _)| *job)
    }

    /// Replaces whatever the job held.
    pub fn take_licenses(&mut self, job: JobId, licenses: &[License], until: Option<Timestamp>) {
        self.return_licenses(job);
        if licenses.is_empty() {
            return;
        }
        for license in licenses {
            *self.ledger.in_use.entry(license.name.clone()).or_default() += license.count;
        }
        self.ledger.leases.insert(job, Lease { from: Timestamp(0), until, licenses: licenses.to_vec() });
    }

    pub fn return_licenses(&mut self, job: JobId) {
        for license in self.ledger.leases.remove(&job).into_iter().flat_map(|lease| lease.licenses) {
            self.ledger.waiting.remove(&job);
            *self.ledger.in_use.entry(license.name).or_default() -= license.count;
        }
    }

    pub(crate) fn licenses_taken(&self, name: &str) -> u32 {
        self.ledger.in_use.get(name).copied().unwrap_or(0)
    }

    pub(crate) fn licenses_of(&self, job: JobId) -> &[License] {
        self.ledger.leases.get(&job).map_or(&[], |lease| &lease.licenses)
    }

    pub(crate) fn leases(&self) -> impl Iterator<Item = &Lease> {
        self.ledger.leases.values()
    }

    /// The first licence of which too few are free.
    pub(crate) fn lacking_license<'a>(&self, demand: &'a Demand) -> Option<&'a License> {
        self.lacking_beside(demand, |name| self.licenses_taken(name))
    }

    /// The first licence of which too few would be free, with so many of each `taken`.
    pub(crate) fn lacking_beside<'a>(
        &self,
        demand: &'a Demand,
        taken: impl Fn(&str) -> u32,
    ) -> Option<&'a License> {
        demand.licenses().find(|wanted| {
            let owned = count(&self.config.settings.licenses, &wanted.name);
            owned < count(demand.licenses(), &wanted.name).saturating_add(taken(&wanted.name))
        })
    }
}

pub(crate) fn count<'a>(licenses: impl IntoIterator<Item = &'a License>, name: &str) -> u32 {
    licenses
        .into_iter()
        .filter(|license| license.name == name)
        .map(|license| license.count)
        .fold(0, u32::saturating_add)
}

impl Demand {
    pub(crate) fn licenses(&self) -> impl Iterator<Item = &License> {
        self.parts().flat_map(|part| &part.resources.licenses)
    }
}
