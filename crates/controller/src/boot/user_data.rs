//! The script that a batch's machines are launched with.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result};
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use drover_cloud::http::{rejected, unknown};
use drover_engine::Snapshot;
use drover_model::{Architecture, Batch, CloudError, Service, Timestamp};
use drover_store::StoreError;
use drover_wire::boot::Ticket;
use drover_wire::tls::CONTROLLER_NAME;
use drover_wire::{lock, now};
use serde::{Deserialize, Serialize};

use super::{admission, binaries};
use crate::hosts::Hosts;
use crate::hub::Hub;

const TEMPLATE: &str = include_str!("user_data.sh");
const KIND: &str = "user-data";
/// A younger one may be of a batch that the snapshot in hand does not have yet.
const LEAST_AGE: Duration = Duration::from_secs(60);

/// A cloud refuses a repeated launch whose user data differs, as it would after an upgrade or a new standby.
#[derive(Serialize, Deserialize)]
struct Issued {
    script: String,
    at: Timestamp,
}

/// The same text for the same batch, also after a restart. It may block.
pub fn user_data(hub: &Hub, batch: &Batch) -> Result<String, CloudError> {
    issue(hub, batch).map_err(|error| {
        let text = format!("cannot write the user data: {error:#}");
        if error.is::<StoreError>() { unknown(text) } else { rejected(text) }
    })
}

fn issue(hub: &Hub, batch: &Batch) -> Result<String> {
    let hosts = hub.hosts.as_ref().context(
        "machines have no address at which to reach the controller; restart it with `drover up --listen ADDRESS:PORT`",
    )?;
    let name = batch.id.to_string();
    if let Some(Issued { script, .. }) = hosts.with_store(|store| store.entry(KIND, &name))? {
        return Ok(script);
    }
    let (cluster, supply) = (hub.snapshot(), &batch.supply);
    let account = cluster.config().account().context("the cluster has no real cloud")?;
    let listing = cluster.setup().listing(&supply.pool, &supply.machine);
    let gone = || format!("pool {} no longer has {}", supply.pool, supply.machine);
    let architecture = listing.with_context(gone)?.architecture;
    let ticket = Ticket {
        controllers: lock(&hosts.controllers).clone(),
        authority: hosts.authority.root.certificate.clone(),
        batch: batch.id,
        secret: admission::secret(&hosts.authority, batch.id).into(),
        vendor: account.vendor.clone(),
        metadata: account.endpoints.get(&Service::Metadata).cloned(),
        market: supply.market,
        orphan_timeout: account.orphan_timeout,
    };
    let script = write(&ticket, architecture, &binaries::of(account, architecture)?.sha256);
    let issued = Issued { script, at: now() };
    hosts.with_store(|store| store.put_entry(KIND, &name, Some(&issued)))?;
    Ok(issued.script)
}

/// Forgets the scripts of batches that no booting node is of.
pub fn forget_spent(hosts: &Hosts, cluster: &Snapshot) -> Result<()> {
    let wanted =
        BTreeSet::from_iter(admission::booting(cluster).filter_map(|it| Some(it.batch?.to_string())));
    for (name, issued) in hosts.with_store(|store| store.entries::<Issued>(KIND))? {
        if !wanted.contains(&name) && now().since(issued.at) > LEAST_AGE {
            hosts.with_store(|store| store.put_entry::<Issued>(KIND, &name, None))?;
        }
    }
    Ok(())
}

fn write(ticket: &Ticket, architecture: Architecture, sha256: &str) -> String {
    let lines = Vec::from_iter(ticket.authority.chunks(48).map(|line| STANDARD.encode(line))).join("\n");
    let values = [
        ("name", CONTROLLER_NAME.to_owned()),
        ("architecture", architecture.as_str().to_owned()),
        ("sha256", sha256.to_owned()),
        ("pass", format!("{}.{}", ticket.batch, hex::encode(&ticket.secret))),
        ("patience", ticket.orphan_timeout.as_secs().min(u32::MAX.into()).to_string()),
        ("ticket", ticket.to_string()),
        ("authority", format!("-----BEGIN CERTIFICATE-----\n{lines}\n-----END CERTIFICATE-----")),
        // Last, since it alone is a user's text. Like the others, it lands between single quotes.
        ("controllers", ticket.controllers.join(" ").replace('\'', r"'\''")),
    ];
    values
        .iter()
        .fold(TEMPLATE.to_owned(), |script, (name, value)| script.replace(&format!("@{name}@"), value))
}

#[cfg(test)]
mod tests {
    use drover_model::{BatchId, Market, Vendor};

    use super::*;

    #[test]
    fn the_script_is_small_and_gives_the_shell_its_values_as_they_are() {
        let ticket = Ticket {
            controllers: vec!["head:1".into(), "it's$(false)@pass@:2".into()],
            authority: vec![7; 450].into(),
            batch: BatchId(12),
            secret: vec![0xab; 32].into(),
            vendor: Vendor::Aws,
            metadata: None,
            market: Market::Spot,
            orphan_timeout: Duration::from_secs(600),
        };
        let script = write(&ticket, Architecture::Arm64, "00ff");
        assert!(script.len() < 6000, "{}", script.len());
        let (values, code) = script.split_once("\n\n").unwrap();
        assert!(!code.contains('@'));
        let show = format!("{values}\nprintf '%s\\n' \"$controllers\" \"$agent\" \"$ticket\"");
        let shown = std::process::Command::new("sh").args(["-c", &show]).output().unwrap().stdout;
        let shown = String::from_utf8(shown).unwrap();
        let lines = Vec::from_iter(shown.lines());
        assert_eq!(lines[0], ticket.controllers.join(" "));
        assert_eq!(lines[1], "https://controller.drover.invalid/agents/aarch64/00ff");
        assert_eq!(lines[2].parse(), Ok(ticket));
    }
}
