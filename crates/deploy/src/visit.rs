//! `ssh` and `list`, which go by what this machine last saw.

use std::net::IpAddr;
use std::process::Command;

use anyhow::{Context, Result, bail};
use drover_host::ADMIN;
use drover_model::Timestamp;

use crate::Workstation;
use crate::deployment::{Deployment, Stage};
use crate::state::Machine;

#[derive(Default)]
pub struct Visit {
    /// It may be left out if there is only one.
    pub name: Option<String>,
    /// To the first login machine, and not the head.
    pub login: bool,
    pub user: Option<String>,
    pub command: Vec<String>,
    /// In place of a command: carry the first loopback port, which is here, to the second, which is there.
    pub tunnel: Option<(u16, u16)>,
}

pub struct Summary {
    pub name: String,
    pub place: String,
    pub stage: &'static str,
    pub since: Option<Timestamp>,
    pub head: Option<IpAddr>,
    pub login: Option<IpAddr>,
}

fn deployed<'a>(station: &'a Workstation) -> Result<Vec<Deployment<'a>>> {
    Ok(Deployment::all(station)?.into_iter().filter(|it| it.record.stage.may_bill()).collect())
}

/// The command to run.
pub fn ssh(station: &Workstation, visit: &Visit) -> Result<Command> {
    let deployment = match &visit.name {
        Some(name) => Deployment::find(station, name)?,
        None => match <[_; 1]>::try_from(deployed(station)?) {
            Ok([only]) => only,
            Err(all) if all.is_empty() => {
                bail!("no cluster is deployed from here; `drover apply FILE` makes one")
            }
            Err(all) => {
                bail!("name the cluster: {}", Vec::from_iter(all.into_iter().map(|it| it.name)).join(", "))
            }
        },
    };
    let (name, machines) = (&deployment.name, &deployment.record.machines);
    let head = machines
        .heads
        .first()
        .with_context(|| format!("`{name}` has no head; `drover apply FILE` makes it"))?;
    let machine = match visit.login {
        true => machines
            .logins
            .first()
            .with_context(|| format!("`{name}` has no login machine; leave out --login"))?,
        false => head,
    };
    let user = visit.user.as_deref().unwrap_or(ADMIN);
    match visit.tunnel {
        Some(ports) => deployment.ssh().tunnel(machine, user, ports),
        None => deployment.ssh().session(machine, user, &visit.command),
    }
}

pub fn list(station: &Workstation) -> Result<Vec<Summary>> {
    let summary = |Deployment { name, record, .. }| Summary {
        name,
        place: record.identity.map(|identity| identity.place()).unwrap_or_default(),
        stage: match record.stage {
            Stage::Applying => "partly applied",
            Stage::Destroying => "partly destroyed",
            _ => "applied",
        },
        since: record.since,
        head: record.machines.heads.first().map(Machine::address),
        login: record.machines.logins.first().map(Machine::address),
    };
    Ok(deployed(station)?.into_iter().map(summary).collect())
}
