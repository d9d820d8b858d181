//! The tokens that let hosts join: making them, and spending them.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use drover_engine::Snapshot;
use drover_model::limits::{MAX_HOST_NAME_BYTES, MAX_HOSTS};
use drover_model::{NodeName, Timestamp};
use drover_store::Store;
use drover_wire::remote::{Invitation, Role, Token};
use drover_wire::{lock, now, random_bytes};
use serde::{Deserialize, Serialize};

use super::{Host, Hosts, Member, hash};
use crate::local_nodes;

const TOKEN: &str = "token";
/// How often, at most, tokens that have expired are looked for.
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);
const LONGEST_LIFETIME: Duration = Duration::from_secs(3650 * 24 * 60 * 60);

#[derive(Serialize, Deserialize)]
struct Offer {
    invitation: Invitation,
    expires: Timestamp,
}

impl Hosts {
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
