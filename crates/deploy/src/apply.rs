//! `plan` and `apply`.

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use crate::backend::{self, Backend, Home};
use crate::binaries::{self, Binaries};
use crate::cloud::Cloud;
use crate::deployment::{Attempt, Deployment, Stage, VARIABLES};
use crate::live::{Live, Preview};
use crate::resource::{Kind, head_name, login_name};
use crate::state::{Identity, State};
use crate::tofu::Tofu;
use crate::{Target, Workstation, files, guard, recovery, variables};

pub const PLANNED_VARIABLES: &str = "planned.json";
const SAVED_PLAN: &str = "saved.tfplan";

#[derive(Default)]
pub struct Options {
    /// Nothing is asked. It allows nothing that is guarded.
    pub yes: bool,
    /// The resources that may be replaced or deleted.
    pub allow_destroy: Vec<String>,
    /// The resources to replace whatever the plan says.
    pub replace: Vec<String>,
    /// The id of a lock on the state that nobody will release.
    pub unlock: Option<String>,
    /// The blueprint is from [`previous`].
    pub is_restoring: bool,
}

/// All that has been worked out before anything changes.
struct Proposal<'a> {
    deployment: Deployment<'a>,
    tofu: Tofu<'a>,
    cloud: Cloud<'a>,
    identity: Identity,
    binaries: Binaries,
    move_to: Option<Backend>,
    infrastructure: guard::Plan,
    live: Preview,
    allowed: Vec<String>,
}

pub fn plan(station: &Workstation, target: &Target, options: &Options) -> Result<()> {
    let proposal = propose(station, target, options, false)?;
    files::remove(&proposal.tofu.folder.join(SAVED_PLAN))?;
    match proposal.infrastructure.missing_flags(&proposal.allowed) {
        Some(flags) => {
            station.console.say(&format!("\n`drover apply` will refuse this without `{flags}`.\n"))
        }
        None => Ok(()),
    }
}

pub fn apply(station: &Workstation, target: &Target, options: &Options) -> Result<()> {
    let mut proposal = propose(station, target, options, true)?;
    let Proposal { infrastructure, live, move_to, allowed, .. } = &proposal;
    infrastructure.check(allowed)?;
    ensure!(!live.is_refused, "nothing was changed, since the cluster would refuse the blueprint");
    if !options.yes && (!infrastructure.is_empty() || live.has_changes || move_to.is_some()) {
        station.console.confirm("Apply")?;
    }
    let record = &mut proposal.deployment.record;
    for pool in &target.loaded.config.pools {
        match proposal.cloud.groups(pool) {
            Ok(groups) => record.groups.extend(groups),
            // A pool's zones cannot always be known before its network exists.
            Err(error) => station.console.progress(&format!(
                "warning: if the head dies, `destroy` may leave a placement group, which is free: {error:#}"
            )),
        }
    }
    let way_back = match record.applied.iter().any(|it| *it != target.source) && !options.is_restoring {
        true => format!(", `drover apply --previous {}` to go back", target.name()),
        false => String::new(),
    };
    record.attempt = Some(Attempt { blueprint: target.source.clone(), is_restoring: options.is_restoring });
    if let Err(error) = carry_out(&mut proposal, target) {
        bail!(
            "{error:#}\n\nThe `apply` is unfinished, and what it has made is billed. Run it again to go on{way_back}, \
             or `drover destroy {}`.",
            target.name()
        );
    }
    station.console.say(&welcome(&proposal.deployment, target))
}

fn propose<'a>(
    station: &'a Workstation,
    target: &Target,
    options: &Options,
    will_apply: bool,
) -> Result<Proposal<'a>> {
    if let Some(mount) = target.loaded.config.storage.iter().find(|it| drover_host::hides_programs(&it.path))
    {
        bail!(
            "a mount at {} would hide Drover's own programs on the head; choose a path such as /apps",
            mount.path
        );
    }
    let binaries = binaries::find(target, &station.binary)?;
    let mut deployment = Deployment::lock(station, target.name())?;
    let (tofu, Home { mut state, move_to, .. }) = deployment.attach(target)?;
    let name = target.name();
    ensure!(
        !state.is_empty() || deployment.record.stage != Stage::Applied,
        "OpenTofu's state is empty, though `{name}` was running when this machine last saw it; restore the state, \
         or if the cluster has been destroyed from elsewhere, run `drover destroy {name}` here too"
    );
    let identity = deployment.settle_identity(&target.account)?;
    if !deployment.ssh().has_key && target.admin_keys(&identity.key).len() == 1 {
        bail!(
            "another machine made `{name}`, and the blueprint has no `admin` user with an SSH key to reach it with; \
             add one to `users`, and apply that from the other machine"
        );
    }
    let cloud = Cloud::connect(station, &target.account, &identity)?;
    cloud.check(target, !state.is_empty())?;
    if let Some(id) = &options.unlock {
        tofu.unlock(id)?;
    }
    if will_apply && recovery::recover(&mut deployment, &tofu, &state, &identity.id)? {
        state = tofu.state()?;
    }

    let (replaced, mut allowed) = replacements(&state, target, &options.replace)?;
    allowed.extend(options.allow_destroy.iter().cloned());
    let mut variables = variables::variables(target, &identity);
    let kept_sizes = variables::keep_sizes(&mut variables, &state, &options.replace);
    files::write_json(&tofu.folder.join(PLANNED_VARIABLES), &variables)?;
    station.console.progress("Planning");
    let flags = [format!("-var-file={PLANNED_VARIABLES}"), format!("-out={SAVED_PLAN}")];
    let flags = flags.iter().chain(&replaced).map(String::as_str);
    tofu.run(&Vec::from_iter(["plan", "-json"].into_iter().chain(flags)))?;
    let json = tofu.ask(&["show", "-json", "-no-color", SAVED_PLAN])?;
    let mut infrastructure = guard::Plan::parse(&json, &deployment.record.unfinished)?;
    let shares_homes = target.loaded.config.storage.iter().any(|mount| mount.path == "/home");
    if !shares_homes && !target.foundation.users.is_empty() {
        infrastructure.guard_homes();
    }
    let live = Live::new(target, &binaries, deployment.ssh(), &identity, &state)
        .map_or_else(Preview::unknown, |it| it.preview(&infrastructure));

    let mut text = format!("Cluster {name}, in {}\n\n{infrastructure}{kept_sizes}", identity.place());
    let applied = files::read_json::<Value>(&tofu.folder.join(VARIABLES))?.filter(|_| !state.is_empty());
    let has_new_image = applied.is_some_and(|it| it["head"]["image"] != variables["head"]["image"]);
    if has_new_image && !infrastructure.replaces("head") {
        text += "The head keeps the image that it has; `--replace head` gives it the new one.\n";
    }
    if let Some(backend) = &move_to {
        text += &format!("~ move OpenTofu's state to the `{}` back end (live)\n", backend.kind);
    }
    text += &match live.text.as_str() {
        "" => "\nCluster: no changes.\n".into(),
        changes => format!("\nCluster:\n{changes}"),
    };
    station.console.say(&text)?;
    Ok(Proposal { deployment, tofu, cloud, identity, binaries, move_to, infrastructure, live, allowed })
}

/// OpenTofu's flags, and the machines among what they name. Data still needs a flag of its own.
pub fn replacements(state: &State, target: &Target, names: &[String]) -> Result<(Vec<String>, Vec<String>)> {
    let is_in_blueprint = |name: &str| {
        let logins = target.foundation.login.as_ref().map_or(0, |login| login.count as usize);
        (0..target.foundation.head.count() as usize).any(|number| head_name(number) == name)
            || (0..logins).any(|number| login_name(number) == name)
    };
    let (mut flags, mut allowed) = (Vec::new(), Vec::new());
    for name in names {
        let Some(resource) = state.resources().find(|resource| resource.is_called(name)) else {
            // An interrupted replacement may have got as far as deleting it.
            if is_in_blueprint(name) && !state.is_empty() {
                continue;
            }
            let machines = state.resources().filter(|it| matches!(it.kind(), Kind::Head | Kind::Login));
            let machines = String::from_iter(machines.map(|it| format!(" {}", it.short_name())));
            bail!(
                "there is no `{name}` to replace; the machines are:{}",
                if machines.is_empty() { " none" } else { &machines }
            );
        };
        flags.push(format!("-replace={}", resource.address));
        allowed.extend(matches!(resource.kind(), Kind::Head | Kind::Login).then_some(resource.address));
    }
    Ok((flags, allowed))
}

fn carry_out(proposal: &mut Proposal, target: &Target) -> Result<()> {
    let Proposal { deployment, tofu, identity, binaries, infrastructure, .. } = proposal;
    std::fs::rename(tofu.folder.join(PLANNED_VARIABLES), tofu.folder.join(VARIABLES))?;
    deployment.record.account = Some(target.account.clone());
    deployment.record.unfinished.extend(infrastructure.additions());
    deployment.enter(Stage::Applying)?;
    tofu.forget_killed_run()?;
    if infrastructure.needs_applying {
        tofu.console.progress("Changing the infrastructure");
        tofu.run(&["apply", "-json", SAVED_PLAN])?;
    }
    files::remove(&tofu.folder.join(SAVED_PLAN))?;
    let state = tofu.state()?;
    deployment.record.unfinished.clear();
    deployment.record.machines = state.machines()?;
    deployment.save()?;
    if let Some(new) = proposal.move_to.take() {
        backend::copy(tofu, &new)?;
        let old = deployment.record.backend.replace(new);
        deployment.save()?;
        if old.is_some_and(|old| old.is_own_file()) {
            backend::set_own_file_aside(tofu)?;
        } else {
            tofu.console.progress(
                "warning: the old back end still has a copy of the state; delete it, so that nobody uses it",
            );
        }
    }
    Live::new(target, binaries, deployment.ssh(), identity, &state)?.set_up()?;
    deployment.record.remember(target.source.clone());
    deployment.enter(Stage::Applied)
}

fn welcome(deployment: &Deployment, target: &Target) -> String {
    let (name, machines) = (target.name(), &deployment.record.machines);
    let mut text =
        format!("\nApplied. Cluster {name} is up, and answers `sinfo`. To log in:\n  drover ssh {name}\n");
    let user = target.foundation.users.iter().find(|user| !user.ssh_keys.is_empty());
    if let Some((user, machine)) = user.zip(machines.logins.first().or(machines.heads.first())) {
        text += &format!("  ssh {}@{}\n", user.name, machine.address());
    }
    text
}

/// The blueprint that was in force before the latest `apply`.
pub fn previous(station: &Workstation, name: &str) -> Result<Target> {
    let deployment = Deployment::find(station, name)?;
    let record = &deployment.record;
    ensure!(record.stage.may_bill(), "`{name}` is not deployed");
    let from_head = deployment.applied_on_head();
    let previous = record.previous(if from_head.is_empty() { &record.applied } else { &from_head });
    Target::new(previous.with_context(|| format!("`{name}` has had no earlier blueprint"))?.clone())?
        .context("the earlier blueprint names no cloud")
}
