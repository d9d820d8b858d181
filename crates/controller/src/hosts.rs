//! The hosts that have joined, and the tokens that let more join. Each change is durable before it counts.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use drover_engine::Snapshot;
use drover_model::limits::{MAX_HOST_NAME_BYTES, MAX_HOSTS};
use drover_model::{InstanceId, LaunchKey, NodeName, Timestamp};
use drover_store::Store;
use drover_wire::remote::{HostView, Invitation, Role, Token};
use drover_wire::{now, random_bytes};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use sha2::{Digest as _, Sha256};
use tokio::sync::Semaphore;

use crate::authority::Authority;
use crate::hub::lock;
use crate::local_nodes;

const HOST: &str = "host";
const TOKEN: &str = "token";
/// Each controller's id, with its address.
pub const CONTROLLER: &str = "controller";
const MACHINE_LIFETIME: Duration = Duration::from_secs(90 * 24 * 60 * 60);
/// How often, at most, tokens that have expired are looked for.
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);
const LONGEST_LIFETIME: Duration = Duration::from_secs(3650 * 24 * 60 * 60);

#[derive(Clone, Serialize, Deserialize)]
pub struct Host {
    pub role: Role,
    lifetime: Duration,
    expires: Timestamp,
    /// The hash of its newest certificate, and of the one that asked for that, in case the answer was lost.
    certificates: Vec<String>,
    /// Tells it from an earlier or later host of the same name.
    token: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    enrolment: Option<Box<Enrolment>>,
}

/// How a pool's machine joined.
#[derive(Clone, Serialize, Deserialize)]
struct Enrolment {
    launch: (LaunchKey, InstanceId),
    public_key: ByteBuf,
    /// The first, in case the answer was lost.
    certificate: ByteBuf,
}

pub enum Unenrolled {
    Twice,
    /// By a host that joined with a token, before the pool was there.
    NameTaken,
    Failed(anyhow::Error),
}

#[derive(Serialize, Deserialize)]
struct Offer {
    invitation: Invitation,
    expires: Timestamp,
}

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

pub struct Hosts {
    pub authority: Authority,
    roll: RwLock<Roll>,
    /// The edition of the roll that the cluster's nodes are known to follow.
    pub followed_edition: AtomicU64,
    swept: Mutex<Option<Instant>>,
    pub controllers: Mutex<Vec<String>>,
    own_id: String,
    /// Held through each change, which may block.
    store: Mutex<Store>,
}

fn hash(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

impl Roll {
    fn put(&mut self, name: &NodeName, host: Option<Arc<Host>>) {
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

impl Host {
    /// `None` unless it is a pool's machine.
    pub fn launch(&self) -> Option<&(LaunchKey, InstanceId)> {
        self.enrolment.as_ref().map(|enrolment| &enrolment.launch)
    }

    /// A third of the way through, so that a host can be off for long and still come back.
    pub fn is_due_for_renewal(&self) -> bool {
        now() > self.expires - self.lifetime * 2 / 3
    }
}

impl Hosts {
    /// `own` is this controller's id and address.
    pub fn open(mut store: Store, own: (&str, &str)) -> Result<Arc<Self>> {
        let authority = Authority::load_or_create(&mut store)?;
        store.put_entry(CONTROLLER, own.0, Some(&own.1))?;
        let mut roll = Roll::default();
        store.entries(HOST)?.into_iter().for_each(|(name, host)| roll.put(&name.into(), Some(host)));
        let hosts = Self {
            authority,
            followed_edition: roll.edition.into(),
            roll: RwLock::new(roll),
            swept: Mutex::default(),
            controllers: Mutex::default(),
            own_id: own.0.into(),
            store: Mutex::new(store),
        };
        hosts.list_controllers()?;
        Ok(Arc::new(hosts))
    }

    pub fn roll(&self) -> RwLockReadGuard<'_, Roll> {
        self.roll.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn enter(&self, name: &NodeName, host: Option<Arc<Host>>) {
        self.roll.write().unwrap_or_else(PoisonError::into_inner).put(name, host);
    }

    /// Standbys add themselves to the store.
    pub fn list_controllers(&self) -> Result<()> {
        let mut store = lock(&self.store);
        let entries = revived(&mut store, |store| store.entries(CONTROLLER))?;
        let mut addresses: Vec<String> = entries.into_values().collect();
        addresses.sort();
        addresses.dedup();
        *lock(&self.controllers) = addresses;
        Ok(())
    }

    pub fn list(&self) -> Vec<HostView> {
        let view = |(name, host): (&NodeName, &Arc<Host>)| HostView {
            name: name.clone(),
            role: host.role.clone(),
            expires: host.expires,
            instance: host.launch().map(|(_, id)| id.clone()),
        };
        self.roll().hosts.iter().map(view).collect()
    }

    pub fn invite(&self, invitation: Invitation, valid_for: Duration, cluster: &Snapshot) -> Result<Token> {
        ensure!(invitation.lifetime <= LONGEST_LIFETIME, "a certificate may last up to 3650 days");
        invitation.name.iter().try_for_each(|name| check_name(name, &invitation.role, cluster))?;
        if let Role::Node { partitions, features } = &invitation.role {
            if let Some(name) = partitions.iter().find(|name| cluster.config().partition(name).is_none()) {
                bail!("the cluster has no partition {name}");
            }
            features.iter().try_for_each(|feature| check_word("a feature", feature))?;
        }
        // A standby may have come since the last look.
        self.list_controllers()?;
        let (mut store, secret) = (lock(&self.store), random_bytes::<32>());
        self.sweep_tokens(&mut store)?;
        store.put_entry(TOKEN, &hash(&secret), Some(&Offer { invitation, expires: now() + valid_for }))?;
        let (controllers, authority) =
            (lock(&self.controllers).clone(), self.authority.root.certificate.clone());
        Ok(Token { controllers, authority, secret: secret.to_vec().into() })
    }

    fn sweep_tokens(&self, store: &mut Store) -> Result<()> {
        if lock(&self.swept).is_some_and(|swept| swept.elapsed() < SWEEP_INTERVAL) {
            return Ok(());
        }
        for (name, offer) in store.entries::<Offer>(TOKEN)? {
            if offer.expires < now() {
                store.put_entry::<Offer>(TOKEN, &name, None)?;
            }
        }
        *lock(&self.swept) = Some(Instant::now());
        Ok(())
    }

    /// Spends a token. Returns the member and its certificate.
    pub fn admit(
        &self,
        secret: &[u8],
        own_name: NodeName,
        key: &[u8],
        cluster: &Snapshot,
    ) -> Result<(Member, Vec<u8>)> {
        let (mut store, token) = (lock(&self.store), hash(secret));
        let offer = store.entry::<Offer>(TOKEN, &token)?.filter(|offer| now() <= offer.expires);
        let Offer { invitation: Invitation { name, role, lifetime }, .. } =
            offer.context("the token has been used, has expired, or is not this cluster's; make another with `drover token`")?;
        if name.is_none() && self.roll().hosts.contains_key(&own_name) {
            bail!(
                "a host named {own_name} has joined; use --name, or replace it with `drover token --name {own_name}`"
            );
        }
        ensure!(self.roll().hosts.len() < MAX_HOSTS, "the cluster has its limit of {MAX_HOSTS} hosts");
        let name = name.unwrap_or(own_name);
        check_name(&name, &role, cluster)?;
        // A crash between the two writes costs a token, and never lets one be used twice.
        store.put_entry::<Offer>(TOKEN, &token, None)?;
        self.certify(
            &mut store,
            name,
            Host { role, lifetime, expires: now(), certificates: Vec::new(), token, enrolment: None },
            key,
        )
    }

    /// Gives a pool's machine its certificate, and the same again for the same key. One that `has_joined`
    /// and has no record has been revoked.
    pub fn enrol(
        &self,
        launch: (LaunchKey, InstanceId),
        key: &[u8],
        has_joined: bool,
    ) -> Result<ByteBuf, Unenrolled> {
        let (mut store, name) = (lock(&self.store), launch.0.node.clone());
        match self.roll().hosts.get(&name).map(|host| &host.enrolment) {
            Some(None) => return Err(Unenrolled::NameTaken),
            Some(Some(known)) if known.launch == launch && known.public_key == key => {
                return Ok(known.certificate.clone());
            }
            Some(Some(known)) if known.launch == launch => return Err(Unenrolled::Twice),
            _ if has_joined => return Err(Unenrolled::Twice),
            _ => {}
        }
        let expires = now() + MACHINE_LIFETIME;
        let certificate =
            ByteBuf::from(self.authority.certify(&name, key, expires).map_err(Unenrolled::Failed)?);
        let host = Host {
            role: Role::Node { partitions: Vec::new(), features: Vec::new() },
            lifetime: MACHINE_LIFETIME,
            expires,
            certificates: vec![hash(&certificate)],
            token: hash(&certificate),
            enrolment: Some(Box::new(Enrolment {
                launch,
                public_key: key.to_vec().into(),
                certificate: certificate.clone(),
            })),
        };
        revived(&mut store, |store| store.put_entry(HOST, name.as_str(), Some(&host)))
            .map_err(|error| Unenrolled::Failed(error.into()))?;
        self.enter(&name, Some(Arc::new(host)));
        Ok(certificate)
    }

    /// Removes a host's record, unless another host has taken its place.
    pub fn forget(&self, member: &Member) -> Result<()> {
        let mut store = lock(&self.store);
        if self.roll().current(member).is_some() {
            revived(&mut store, |store| store.put_entry::<Host>(HOST, member.name.as_str(), None))?;
            self.enter(&member.name, None);
        }
        Ok(())
    }

    /// For work that may be repeated. It may block.
    pub fn with_store<T>(
        &self,
        work: impl Fn(&mut Store) -> drover_store::Result<T>,
    ) -> drover_store::Result<T> {
        revived(&mut lock(&self.store), work)
    }

    /// `shown` is the certificate that asks.
    pub fn renew(&self, shown: &[u8], key: &[u8]) -> Result<(Member, Vec<u8>)> {
        let mut store = lock(&self.store);
        let Member { name, host } = self.roll().member(shown).context("this host has been revoked")?;
        self.certify(&mut store, name, Host { certificates: vec![hash(shown)], ..Host::clone(&host) }, key)
    }

    fn certify(
        &self,
        store: &mut Store,
        name: NodeName,
        mut host: Host,
        key: &[u8],
    ) -> Result<(Member, Vec<u8>)> {
        host.expires = now() + host.lifetime;
        let certificate = self.authority.certify(&name, key, host.expires)?;
        host.certificates.push(hash(&certificate));
        store.put_entry(HOST, name.as_str(), Some(&host))?;
        let host = Arc::new(host);
        self.enter(&name, Some(host.clone()));
        Ok((Member { name, host }, certificate))
    }

    pub fn revoke(&self, name: &NodeName) -> Result<()> {
        let mut store = lock(&self.store);
        if !self.roll().hosts.contains_key(name) {
            return self.forget_controller(&mut store, name.as_str());
        }
        store.put_entry::<Host>(HOST, name.as_str(), None)?;
        self.enter(name, None);
        Ok(())
    }

    /// Hosts stop dialling it. One that still runs adds itself again at the next takeover.
    fn forget_controller(&self, store: &mut Store, address: &str) -> Result<()> {
        let mut others = store.entries::<String>(CONTROLLER)?;
        others.remove(&self.own_id);
        let Some(id) = others.iter().find_map(|(id, known)| (known == address).then_some(id)) else {
            let standbys = others.values().map(|address| format!("; a standby is at {address}"));
            bail!(
                "no host named {address} has joined; `drover hosts` lists them{}",
                String::from_iter(standbys)
            );
        };
        Ok(store.put_entry::<String>(CONTROLLER, id, None)?)
    }
}

/// Tries once more, since the store's connection may have broken while it was idle.
fn revived<T>(
    store: &mut Store,
    work: impl Fn(&mut Store) -> drover_store::Result<T>,
) -> drover_store::Result<T> {
    work(store).or_else(|_| store.probe().and_then(|()| work(store)))
}

fn check_word(what: &str, word: &str) -> Result<()> {
    let is_plain = word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte));
    ensure!(
        is_plain
            && word.len() <= MAX_HOST_NAME_BYTES
            && word.starts_with(|first: char| !"-.".contains(first)),
        "{what} has up to {MAX_HOST_NAME_BYTES} ASCII letters, digits, `_`, `-` and `.`, and starts with neither of the last two"
    );
    Ok(())
}

fn check_name(name: &NodeName, role: &Role, cluster: &Snapshot) -> Result<()> {
    check_word("a host's name", name.as_str())?;
    let Some(node) = cluster.node(name) else { return Ok(()) };
    ensure!(*role != Role::Login, "{name} is a node, so a login host needs another name");
    let is_shaped =
        matches!(role, Role::Node { partitions, features } if partitions.len() + features.len() > 0);
    ensure!(
        !is_shaped || cluster.config().dynamic_nodes.contains(name),
        "the cluster file gives node {name} its partitions and features; use a token that has neither, or another name"
    );
    let is_taken = node.pool.is_some() || local_nodes::is_local(cluster, node);
    ensure!(!is_taken, "node {name} is run by the controller itself, so this host needs another name");
    Ok(())
}

#[cfg(test)]
mod tests {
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
