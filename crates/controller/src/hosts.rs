//! The hosts that have joined, and the tokens that let more join. Each change is durable before it counts.

mod invitations;
mod roll;

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use drover_model::{InstanceId, LaunchKey, NodeName, Timestamp};
use drover_store::Store;
use drover_wire::remote::{HostView, Role};
use drover_wire::{lock, now};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use sha2::{Digest as _, Sha256};

pub use self::roll::{Member, Roll};
use crate::authority::Authority;

const HOST: &str = "host";
/// Each controller's id, with its address.
pub const CONTROLLER: &str = "controller";
const MACHINE_LIFETIME: Duration = Duration::from_secs(90 * 24 * 60 * 60);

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
