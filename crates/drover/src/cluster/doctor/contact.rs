//! This host's daemon, and through it the controller and its database.

use std::collections::BTreeMap;
use std::time::Duration;
use std::{fs, io};

use anyhow::Result;
use drover_controller::JoinedHost;
use drover_model::{NodeView, Power, Stage, Timestamp, hostlist};
use drover_wire::{Client, ClientError, ClusterDir, now};
use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};
use nix::unistd::Pid;

use super::{Finding, Report, fault, fine, quoted, warning};
use crate::cluster::service::Service;

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// The controller allows for a node's skew, but files and logs do not.
const NOTICEABLE_SKEW_MS: u64 = 2_000;
/// Past this, `--begin`, `--deadline` and the times in listings mislead.
const HARMFUL_SKEW_MS: u64 = 60_000;
/// A certificate of the default lifetime is renewed 60 days before its end.
const SHORT_NOTICE: Duration = Duration::from_secs(7 * 24 * 60 * 60);
const JOIN_AGAIN: &str = "run `drover token --name NAME` on the controller, and what it prints here";

/// The process that serves the folder's socket.
pub fn daemon(dir: &ClusterDir) -> io::Result<Pid> {
    Ok(Pid::from_raw(getsockopt(&drover_wire::connect(&dir.socket())?, PeerCredentials)?.pid()))
}

pub fn check(
    report: &mut Report,
    dir: &ClusterDir,
    daemon: io::Result<Pid>,
    sees_secrets: bool,
) -> Result<()> {
    report.add("daemon", running(dir, &daemon, sees_secrets))?;
    let mut may_answer = daemon.is_ok();
    match sees_secrets.then(|| JoinedHost::inspect(dir)) {
        None => {}
        Some(Err(error)) => report.add("certificate", [fault(format_args!("{error:#}"), JOIN_AGAIN)])?,
        Some(Ok(None)) => report.add("database", database(dir))?,
        Some(Ok(Some(host))) => {
            report.add("certificate", [certificate(host.name.as_str(), host.certificate_expires, now())])?;
            may_answer &= host.leader.is_ok();
            let fix =
                "start the controller, and let this host reach its port; if it refuses this host, join again";
            let finding = match host.leader {
                Ok(leader) => fine(format_args!("the leader is at {leader}")),
                Err(error) => fault(format_args!("no controller leads: {error:#}"), fix),
            };
            report.add("network", [finding])?;
        }
    }
    if !may_answer {
        return Ok(());
    }
    let mut client = Client::new(dir.clone()).impatient();
    // The first call pays for the connection, which would blur the clock.
    let answers = client
        .visible_nodes()
        .and_then(|nodes| Ok::<_, ClientError>((nodes, now(), client.cluster()?, now())));
    let (nodes, asked, cluster, answered) = match answers {
        Ok(answers) => answers,
        Err(error) => {
            return report.add("controller", [fault(error, "see the controller's log, and run this there")]);
        }
    };
    let answer = format!("{} answers for cluster {}", cluster.controller_host, cluster.config.name);
    report.add("controller", [fine(answer)])?;
    report.add("clock", cluster.controller_clock.map(|theirs| clock(asked, theirs, answered)))?;
    report.add("versions", [versions(&cluster.controller_version, &nodes)])?;
    report.add("nodes", silent(&nodes))
}

fn running(dir: &ClusterDir, daemon: &io::Result<Pid>, sees_secrets: bool) -> Vec<Finding> {
    let service = Service::of(dir).filter(|_| sees_secrets);
    let by_hand = format!("drover up --detach --dir {}", quoted(dir.path()));
    let enable = service.map(|service| format!("systemctl enable --now {}", service.0));
    let pid = match daemon {
        Ok(pid) => pid,
        Err(error) => {
            let text = format!("nothing answers on {}: {error}", dir.socket().display());
            return vec![fault(text, enable.unwrap_or(by_hand))];
        }
    };
    let mut findings = Vec::new();
    let program = fs::read_link(format!("/proc/{pid}/exe")).unwrap_or_default();
    let restart = match service.filter(|service| service.is_active()) {
        Some(service) => format!("systemctl restart {}", service.0),
        None => format!("kill {pid} && {by_hand}"),
    };
    if program.as_os_str().as_encoded_bytes().ends_with(b" (deleted)") {
        findings.push(warning(
            "it runs a binary that has since been replaced",
            format_args!("{restart}  # jobs go on"),
        ));
    }
    if let Some(service) = service.filter(|service| !service.is_enabled()) {
        findings.push(warning("it will not start at boot", format_args!("systemctl enable {}", service.0)));
    }
    findings.insert(0, fine(format_args!("process {pid} is running")));
    findings
}

fn database(dir: &ClusterDir) -> Option<Finding> {
    Some(match drover_controller::try_database(dir) {
        Ok(database) => fine(format!("{} answers", database?)),
        Err(error) => fault(
            format_args!("{error:#}"),
            "start PostgreSQL and let this host reach it, or restart the controller with the right DROVER_DATABASE",
        ),
    })
}

fn certificate(name: &str, expires: Timestamp, now: Timestamp) -> Finding {
    let date = jiff::Timestamp::from_second(expires.seconds()).unwrap_or_default();
    let text = format!("that of host {name} is valid until {date}");
    if expires <= now {
        let fix = JOIN_AGAIN.replace("NAME", name);
        fault(format_args!("that of host {name} expired at {date}"), fix)
    } else if expires.since(now) < SHORT_NOTICE {
        warning(text, "keep the daemon running and in reach of the controller, and it renews by itself")
    } else {
        fine(text)
    }
}

/// The controller read its clock at some moment between the two readings of this one.
fn clock(asked: Timestamp, theirs: Timestamp, answered: Timestamp) -> Finding {
    let ahead = theirs.0.max(asked.0).min(answered.0).saturating_sub(theirs.0);
    let side = if ahead > 0 { "ahead of" } else { "behind" };
    let text = format!("it is {} s {side} the controller's", ahead.unsigned_abs() / 1000);
    let fix = "run NTP on both hosts, as with `timedatectl set-ntp true`";
    match ahead.unsigned_abs() {
        ..NOTICEABLE_SKEW_MS => fine("it agrees with the controller's"),
        NOTICEABLE_SKEW_MS..HARMFUL_SKEW_MS => warning(text, fix),
        _ => fault(text, fix),
    }
}

fn versions(controller: &str, nodes: &[NodeView]) -> Finding {
    let mut others: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    if controller != VERSION {
        others.entry(if controller.is_empty() { "an older one" } else { controller }).or_default();
    }
    for view in nodes.iter().filter(|view| view.responding) {
        if let Some(boot) = view.node.boot.as_ref().filter(|boot| boot.agent_version != VERSION) {
            others.entry(&boot.agent_version).or_default().push(view.node.name.as_str());
        }
    }
    let describe = |(version, names): (&str, Vec<&str>)| {
        let is_controllers = version == controller || names.is_empty();
        let holders = is_controllers.then(|| "the controller".to_owned()).into_iter();
        let holders: Vec<_> =
            holders.chain((!names.is_empty()).then(|| hostlist::compress(&names))).collect();
        format!("{version} on {}", holders.join(" and "))
    };
    match Vec::from_iter(others.into_iter().map(describe)).join("; ").as_str() {
        "" => fine(format_args!("{VERSION} here, on the controller and on every node that answers")),
        others => warning(
            format_args!("{VERSION} here; {others}"),
            "install one version everywhere, controllers first",
        ),
    }
}

fn silent(nodes: &[NodeView]) -> Option<Finding> {
    let silent = nodes.iter().filter(|view| {
        let is_on =
            view.node.cycle.stage == Stage::On && matches!(view.node.power, Power::Static | Power::Up(_));
        is_on && !view.responding
    });
    let names: Vec<_> = silent.map(|view| &view.node.name).collect();
    let fix = "run `drover doctor` on each, or join it with `drover token --name NAME`";
    (!names.is_empty()).then(|| warning(format_args!("not answering: {}", hostlist::compress(&names)), fix))
}

#[cfg(test)]
mod tests {
    use super::super::Verdict;
    use super::*;

    #[test]
    fn a_slow_answer_is_no_skew() {
        let judge = |asked, theirs, answered| clock(Timestamp(asked), Timestamp(theirs), Timestamp(answered));
        assert_eq!(judge(0, 90_000, 100_000).verdict, Verdict::Fine);
        let ahead = judge(10_000, 0, 10_050);
        assert!(matches!(ahead.verdict, Verdict::Warning(_)));
        assert_eq!(ahead.text, "it is 10 s ahead of the controller's");
        let behind = judge(0, 300_050, 50);
        assert!(matches!(behind.verdict, Verdict::Fault(_)));
        assert_eq!(behind.text, "it is 300 s behind the controller's");
    }

    #[test]
    fn another_version_is_named() {
        assert_eq!(versions(VERSION, &[]).verdict, Verdict::Fine);
        assert_eq!(versions("9.9.9", &[]).text, format!("{VERSION} here; 9.9.9 on the controller"));
    }
}
