//! How much of a node is taken, in counts. Which CPUs and devices is settled only at a start.

use drover_model::{Gres, Hardware, MiB, Uid};

use crate::Tenant;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Load {
    pub cpus: u32,
    pub memory: MiB,
    /// By the node's own names and kinds.
    pub gres: Vec<Gres>,
    pub users: Users,
    pub exclusive: bool,
    pub exclusive_user: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Users {
    #[default]
    Nobody,
    One(Uid),
    Several,
}

impl Users {
    fn with(self, other: Self) -> Self {
        match (self, other) {
            (Self::Nobody, users) | (users, Self::Nobody) => users,
            (a, b) if a == b => a,
            _ => Self::Several,
        }
    }
}

impl Load {
    /// Leaves room for nothing.
    pub fn full() -> Self {
        Self { cpus: u32::MAX, ..Self::default() }
    }

    pub fn of<'a>(tenants: impl IntoIterator<Item = &'a Tenant>) -> Self {
        let mut load = Self::default();
        tenants.into_iter().for_each(|tenant| load.add_tenant(tenant));
        load
    }

    pub fn add_tenant(&mut self, tenant: &Tenant) {
        self.add(&Self {
            cpus: tenant.share.cpus.len(),
            memory: tenant.share.memory,
            gres: tenant.share.gres.iter().map(|grant| grant.gres.clone()).collect(),
            users: Users::One(tenant.user),
            exclusive: tenant.exclusive,
            exclusive_user: tenant.exclusive_user,
        });
    }

    pub fn add(&mut self, other: &Self) {
        self.combine(other, u64::saturating_add);
    }

    /// Raises each amount to at least `other`'s.
    pub fn cover(&mut self, other: &Self) {
        self.combine(other, u64::max);
    }

    fn combine(&mut self, other: &Self, join: fn(u64, u64) -> u64) {
        self.cpus = u32::try_from(join(self.cpus.into(), other.cpus.into())).unwrap_or(u32::MAX);
        self.memory = MiB(join(self.memory.0, other.memory.0));
        for theirs in &other.gres {
            match self.gres.iter_mut().find(|ours| ours.name == theirs.name && ours.kind == theirs.kind) {
                Some(ours) => ours.count = join(ours.count, theirs.count),
                None => self.gres.push(theirs.clone()),
            }
        }
        self.users = self.users.with(other.users);
        self.exclusive |= other.exclusive;
        self.exclusive_user |= other.exclusive_user;
    }

    /// Whether a job of `user` may join the jobs that are here.
    pub fn welcomes(&self, user: Uid, exclusive: bool, exclusive_user: bool) -> bool {
        match self.users {
            Users::Nobody => true,
            _ if self.exclusive || exclusive => false,
            users => users == Users::One(user) || !(self.exclusive_user || exclusive_user),
        }
    }

    /// Picks `wanted` from what `hardware` has free. Typed requests choose first.
    pub fn pick_gres(&self, hardware: &Hardware, wanted: &[Gres]) -> Option<Vec<Gres>> {
        let mut picked = Self::default();
        let (typed, untyped) = (|gres: &&Gres| gres.kind.is_some(), |gres: &&Gres| gres.kind.is_none());
        for request in wanted.iter().filter(typed).chain(wanted.iter().filter(untyped)) {
            let mut missing = request.count;
            for offer in hardware.gres.iter().filter(|offer| offer.serves(request)) {
                let count = offer.count.saturating_sub(self.count(offer) + picked.count(offer)).min(missing);
                if count > 0 {
                    picked.add(&Self { gres: vec![Gres { count, ..offer.clone() }], ..Self::default() });
                    missing -= count;
                }
            }
            if missing > 0 {
                return None;
            }
        }
        Some(picked.gres)
    }

    fn count(&self, offer: &Gres) -> u64 {
        let taken = self.gres.iter().find(|gres| gres.name == offer.name && gres.kind == offer.kind);
        taken.map_or(0, |gres| gres.count)
    }
}
