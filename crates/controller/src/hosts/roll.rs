//! The hosts that are trusted now, by name and by certificate.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use drover_model::NodeName;
use tokio::sync::Semaphore;

use super::{Host, hash};

/// A host that has shown its certificate.
#[derive(Clone)]
pub struct Member {
    pub name: NodeName,
    pub host: Arc<Host>,
}

#[derive(Default)]
pub struct Roll {
    pub hosts: BTreeMap<NodeName, Arc<Host>>,
    /// Counts the changes.
    pub edition: u64,
    by_certificate: HashMap<String, NodeName>,
    /// None has a permit. Closing one wakes that host's connections, and no others.
    trust: HashMap<NodeName, Arc<Semaphore>>,
}

impl Roll {
    pub(super) fn put(&mut self, name: &NodeName, host: Option<Arc<Host>>) {
        self.edition += 1;
        let old = self.hosts.remove(name);
        old.iter().flat_map(|old| &old.certificates).for_each(|hash| _ = self.by_certificate.remove(hash));
        if old.as_ref().map(|it| &it.token) != host.as_ref().map(|it| &it.token) {
            self.trust.remove(name).iter().for_each(|trust| trust.close());
        }
        if let Some(host) = host {
            self.by_certificate.extend(host.certificates.iter().map(|hash| (hash.clone(), name.clone())));
            self.trust.entry(name.clone()).or_insert_with(|| Arc::new(Semaphore::new(0)));
            self.hosts.insert(name.clone(), host);
        }
    }

    /// Ends once the member has been revoked or replaced.
    pub fn revocation(&self, member: &Member) -> impl Future<Output = ()> + use<> {
        let trust = self.current(member).and(self.trust.get(&member.name)).cloned();
        async move {
            if let Some(trust) = trust {
                let _ = trust.acquire().await;
            }
        }
    }

    pub fn member(&self, certificate: &[u8]) -> Option<Member> {
        let name = self.by_certificate.get(&hash(certificate))?;
        Some(Member { name: name.clone(), host: self.hosts.get(name)?.clone() })
    }

    /// The member as it now is, unless it has been revoked or replaced.
    pub fn current(&self, member: &Member) -> Option<&Arc<Host>> {
        self.hosts.get(&member.name).filter(|host| host.token == member.host.token)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use drover_model::Timestamp;
    use drover_wire::remote::Role;
    use futures_util::FutureExt;

    use super::*;

    fn enter(roll: &mut Roll, name: &str, token: &str) -> Member {
        let host = Arc::new(Host {
            role: Role::Login,
            lifetime: Duration::ZERO,
            expires: Timestamp(0),
            certificates: Vec::new(),
            token: token.into(),
            enrolment: None,
        });
        roll.put(&name.into(), Some(host.clone()));
        Member { name: name.into(), host }
    }

    #[test]
    fn trust_outlasts_a_renewal_and_ends_with_a_replacement_or_a_revocation() {
        let mut roll = Roll::default();
        let members = ["renewed", "replaced", "revoked"].map(|name| enter(&mut roll, name, "first"));
        let early = members.each_ref().map(|member| roll.revocation(member));
        enter(&mut roll, "renewed", "first");
        let successor = enter(&mut roll, "replaced", "second");
        roll.put(&"revoked".into(), None);
        let late = members.each_ref().map(|member| roll.revocation(member));
        for revocations in [early, late] {
            assert_eq!(revocations.map(|it| it.now_or_never().is_some()), [false, true, true]);
        }
        assert!(roll.revocation(&successor).now_or_never().is_none());
    }
}
