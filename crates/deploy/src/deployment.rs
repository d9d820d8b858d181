//! What this machine keeps of one cluster.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use drover_host::{Blueprint, remote};
use drover_model::{Account, Group, Timestamp};
use serde::{Deserialize, Serialize};

use crate::backend::{self, Backend, Home};
use crate::ssh::{self, Ssh};
use crate::state::{Identity, Machines, State, place};
use crate::tofu::Tofu;
use crate::{Target, Workstation, files, module, variables};

const RECORD: &str = "deployment.json";
/// In OpenTofu's folder: the inputs of the latest `apply`, or else of the latest `plan`.
pub const VARIABLES: &str = "terraform.tfvars.json";
const BLUEPRINTS_KEPT: usize = 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    /// Nothing has been made.
    #[default]
    Planned,
    Applying,
    Applied,
    Destroying,
    Destroyed,
}

impl Stage {
    pub fn may_bill(self) -> bool {
        !matches!(self, Self::Planned | Self::Destroyed)
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    pub stage: Stage,
    pub since: Option<Timestamp>,
    pub identity: Option<Identity>,
    pub account: Option<Account>,
    /// Where the state is.
    pub backend: Option<Backend>,
    pub machines: Machines,
    /// Every placement group that the controller may have made.
    pub groups: BTreeSet<Group>,
    /// What OpenTofu has set out to make since it last succeeded.
    pub unfinished: BTreeSet<String>,
    /// What a killed OpenTofu may have made, which `destroy` cannot find.
    pub unrecorded: BTreeSet<String>,
    /// An `apply` that has not finished.
    pub attempt: Option<Attempt>,
    /// Those that did, the latest first.
    pub applied: Vec<Blueprint>,
    /// When `destroy` ended heads that had not confirmed the end of their nodes.
    pub heads_ended: Option<Timestamp>,
}

#[derive(Serialize, Deserialize)]
pub struct Attempt {
    pub blueprint: Blueprint,
    pub is_restoring: bool,
}

impl Record {
    pub fn remember(&mut self, blueprint: Blueprint) {
        self.attempt = None;
        if self.applied.first() != Some(&blueprint) {
            self.applied.insert(0, blueprint);
            self.applied.truncate(BLUEPRINTS_KEPT);
        }
    }

    /// What came before the latest `apply`, whether or not that finished, given what has been in force.
    pub fn previous<'a>(&'a self, applied: &'a [Blueprint]) -> Option<&'a Blueprint> {
        match &self.attempt {
            Some(attempt) if attempt.is_restoring => Some(&attempt.blueprint),
            Some(attempt) => applied.iter().find(|it| **it != attempt.blueprint),
            None => applied.get(1),
        }
    }
}

pub struct Deployment<'a> {
    pub name: String,
    pub folder: PathBuf,
    pub record: Record,
    pub station: &'a Workstation<'a>,
    _lock: Option<File>,
}

impl<'a> Deployment<'a> {
    fn folder(station: &Workstation, name: &str) -> Result<PathBuf> {
        ensure!(
            !name.is_empty() && !name.contains('/') && !name.starts_with('.'),
            "`{name}` is no cluster's name"
        );
        Ok(station.folder.join(name))
    }

    /// To look at. It may be changing.
    pub fn read(station: &'a Workstation, name: &str) -> Result<Option<Self>> {
        let folder = Self::folder(station, name)?;
        let record = files::read_json(&folder.join(RECORD))?;
        Ok(record.map(|record| Self { name: name.into(), folder, record, station, _lock: None }))
    }

    pub fn all(station: &'a Workstation) -> Result<Vec<Self>> {
        if !station.folder.exists() {
            return Ok(Vec::new());
        }
        let entries = fs::read_dir(&station.folder)
            .with_context(|| format!("cannot read {}", station.folder.display()))?;
        let folders = entries.flatten().filter(|entry| entry.path().is_dir());
        let names = BTreeSet::from_iter(folders.filter_map(|entry| entry.file_name().into_string().ok()));
        let names = names.iter().filter(|name| !name.starts_with('.'));
        names.filter_map(|name| Self::read(station, name).transpose()).collect()
    }

    pub fn find(station: &'a Workstation, name: &str) -> Result<Self> {
        Self::read(station, name)?.with_context(|| {
            format!(
                "{} has no deployment `{name}`; `drover list` shows those that it has, and `drover plan FILE` \
                 finds one whose state is in a back end",
                station.folder.display()
            )
        })
    }

    /// To change. It is made if there is none.
    pub fn lock(station: &'a Workstation, name: &str) -> Result<Self> {
        let folder = Self::folder(station, name)?;
        // A controller may yet be started in the parent, and its users must get in.
        if let Some(parent) = station.folder.parent() {
            fs::create_dir_all(parent).with_context(|| format!("cannot make {}", parent.display()))?;
        }
        files::make_folder(&folder)?;
        let lock = files::open(&folder.join("lock"))?;
        ensure!(
            files::try_lock(&lock)?,
            "another `drover` command is at work on `{name}`; wait for it to end"
        );
        let record = files::read_json(&folder.join(RECORD))?.unwrap_or_default();
        Ok(Self { name: name.into(), folder, record, station, _lock: Some(lock) })
    }

    pub fn save(&self) -> Result<()> {
        files::write_json(&self.folder.join(RECORD), &self.record)
    }

    pub fn enter(&mut self, stage: Stage) -> Result<()> {
        (self.record.stage, self.record.since) = (stage, Some(drover_wire::now()));
        self.save()
    }

    pub fn ssh(&self) -> Ssh<'_> {
        let Workstation { environment, console, .. } = self.station;
        let own = fs::read_to_string(self.folder.join(ssh::KEY).with_extension("pub")).unwrap_or_default();
        let has_key = self.record.identity.as_ref().is_some_and(|identity| identity.key == own.trim());
        Ssh { folder: &self.folder, has_key, machines: &self.record.machines, environment, console: *console }
    }

    /// What has been in force, from whichever machine, the latest first. Empty if no head answers.
    pub fn applied_on_head(&self) -> Vec<Blueprint> {
        let ask = |head| self.ssh().peek(head, &remote::applied()).ok();
        self.record.machines.heads.iter().find_map(ask).into_iter().flatten().map(|it| it.blueprint).collect()
    }

    /// With the module in its folder.
    pub fn tofu(&self, account: &Account) -> Result<Tofu<'a>> {
        let tofu =
            Tofu::new(self.folder.join("tofu"), account, &self.station.environment, self.station.console)?;
        tofu.take_over()?;
        if module::write(&tofu.folder, &account.vendor)? {
            backend::forget(&tofu)?;
        }
        Ok(tofu)
    }

    /// Finds the blueprint's state, and learns from it which cluster this is.
    pub fn attach(&mut self, target: &Target) -> Result<(Tofu<'a>, Home)> {
        let known = self.record.identity.as_ref().filter(|_| self.record.stage.may_bill());
        known.map_or(Ok(()), |known| must_be(known, target))?;
        let tofu = self.tofu(&target.account)?;
        let old =
            known.zip(self.record.backend.as_ref()).map(|(known, backend)| (known.id.as_str(), backend));
        let home = backend::attach(&tofu, old, Backend::of(target))?;
        if let Some(found) = home.state.identity().filter(|_| !home.state.is_empty()) {
            must_be(&found, target)?;
        }
        self.record.backend = Some(home.backend.clone());
        if self.record.account.is_none() || !self.record.stage.may_bill() {
            self.record.account = Some(target.account.clone());
        }
        self.recognise(&home.state, &target.account)?;
        variables::hold_to_account(&tofu.folder, &home.state)?;
        Ok((tofu, home))
    }

    /// The state has the last word, since another machine may have made or changed the cluster.
    pub fn recognise(&mut self, state: &State, account: &Account) -> Result<()> {
        ensure!(
            state.is_empty() || state.id().is_some() || self.record.stage.may_bill(),
            "the back end holds a state that is not a cluster's, and all in it would be deleted; name an unused one"
        );
        let own = self.record.identity.as_ref().map(|identity| identity.id.clone());
        if let Some(id) = state.id().filter(|_| !state.is_empty()) {
            if own.as_ref() != Some(&id) {
                self.begin_again(account)?;
            }
            if self.record.identity.is_none() || state.identity().is_some() {
                self.record.identity = Some(state.identity().map_or_else(|| self.identity(id, account), Ok)?);
            }
        }
        if !state.is_empty() {
            // A run that failed may have left the outputs incomplete.
            self.record.machines = state.machines().unwrap_or_default();
            if !self.record.stage.may_bill() {
                self.record.stage =
                    if self.record.machines.heads.is_empty() { Stage::Applying } else { Stage::Applied };
            }
        }
        self.save()
    }

    /// For a cluster that has yet to be made, or that is made again after a `destroy`.
    pub fn settle_identity(&mut self, account: &Account) -> Result<Identity> {
        if self.record.stage == Stage::Destroyed {
            self.begin_again(account)?;
        }
        let is_here = |it: &&Identity| (&it.vendor, &it.region) == (&account.vendor, &account.region);
        if let Some(identity) = self.record.identity.as_ref().filter(is_here) {
            return Ok(identity.clone());
        }
        let identity = self.identity(hex::encode(drover_wire::random_bytes::<6>()), account)?;
        self.record.identity = Some(identity.clone());
        self.save().map(|()| identity)
    }

    fn identity(&self, id: String, Account { vendor, region, .. }: &Account) -> Result<Identity> {
        let key = ssh::make_key(&self.folder, &self.name, &self.station.environment)?;
        Ok(Identity { name: self.name.clone(), id, vendor: vendor.clone(), region: region.clone(), key })
    }

    fn begin_again(&mut self, account: &Account) -> Result<()> {
        let (backend, account) = (self.record.backend.take(), Some(account.clone()));
        self.record = Record { backend, account, ..Record::default() };
        files::remove(&self.folder.join(ssh::KNOWN_HOSTS))
    }
}

fn must_be(identity: &Identity, target: &Target) -> Result<()> {
    let (name, wanted) = (&identity.name, place(&target.account.vendor, &target.account.region));
    if name != target.name() {
        bail!(
            "the back end holds the state of cluster `{name}`, not of `{}`; a cluster's name cannot change, \
             and each cluster needs a state of its own",
            target.name()
        );
    }
    ensure!(
        identity.place() == wanted,
        "cluster `{name}` is in {}, and cannot move to {wanted}; give the new one another name, or first run \
         `drover destroy {name}`",
        identity.place()
    );
    Ok(())
}
