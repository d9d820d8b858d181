//! `drover web`.

use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use drover_deploy::Visit;
use drover_model::{Gid, TokenOrder, Uid};
use drover_wire::{Client, ClusterDir};

use super::deploy::{holds_a_cluster, workstation};
use super::{call_error, print};
use crate::slurm::warn;

const LOOPBACK: &str = "http://127.0.0.1:";

#[derive(clap::Args)]
pub struct Arguments {
    /// Only print the link, which signs in once and within ten minutes
    #[arg(long)]
    print: bool,
    /// How long the browser stays signed in
    #[arg(long, value_name = "TIME", default_value = "24h", value_parser = drover_blueprint::duration)]
    valid_for: Duration,
    /// Whom to log in to a deployed cluster as
    #[arg(long)]
    user: Option<String>,
    /// A cluster that is deployed from here, to reach through SSH. It may be left out if there is one
    name: Option<String>,
}

pub fn run(dir: ClusterDir, arguments: Arguments) -> Result<()> {
    let is_workstation = !holds_a_cluster(&dir) && workstation(&dir)?.folder.exists();
    if is_workstation || arguments.name.is_some() {
        return through_ssh(&dir, arguments);
    }
    ensure!(arguments.user.is_none(), "--user is for a deployed cluster; here you are signed in as yourself");
    let code =
        Client::new(dir.clone()).secret(TokenOrder::Invite(arguments.valid_for)).map_err(call_error)?;
    let url = drover_web::url(&dir)
        .context("this host serves no dashboard; run this on a login host or the head")?;
    offer(&format!("{url}/#code={code}"), arguments.print)?;
    if !arguments.print && std::env::var_os("SSH_CONNECTION").is_some() {
        let (port, host) = (url.trim_start_matches(LOOPBACK), nix::unistd::gethostname()?);
        warn(&format!(
            "drover: hint: on your own machine, first run `ssh -NL {port}:127.0.0.1:{port} {}`\n",
            host.display()
        ));
    }
    Ok(())
}

fn through_ssh(
    dir: &ClusterDir,
    Arguments { print: only_print, valid_for, user, name }: Arguments,
) -> Result<()> {
    const NO_SSH: &str = "cannot run ssh; install OpenSSH's client";
    let (station, visit) =
        (workstation(dir)?, || Visit { name: name.clone(), user: user.clone(), ..Visit::default() });
    let command = vec![format!("drover web --print --valid-for {}s", valid_for.as_secs())];
    let asked = drover_deploy::ssh(&station, &Visit { command, ..visit() })?
        .stderr(Stdio::inherit())
        .output()
        .context(NO_SSH)?;
    let said = String::from_utf8_lossy(&asked.stdout);
    let link = said.lines().find_map(|line| {
        let (port, code) = line.strip_prefix(LOOPBACK)?.split_once("/#code=")?;
        port.parse::<u16>().ok().zip(code.bytes().all(|it| it.is_ascii_hexdigit()).then_some(code))
    });
    let (there, code) = link.context("the head gave no link to its dashboard")?;
    // The same number, if it is free, so that the address is the same each time.
    let free = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port))?.local_addr();
    let here = free(there).or_else(|_| free(0))?.port();
    let mut tunnel = drover_deploy::ssh(&station, &Visit { tunnel: Some((here, there)), ..visit() })?;
    let mut tunnel = tunnel.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().context(NO_SSH)?;
    // The tunnel ends when this does, however that comes about.
    let _lifeline = tunnel.stdin.take();
    let mut lines = tunnel.stdout.take().into_iter().flat_map(|out| BufReader::new(out).lines());
    ensure!(
        lines.any(|line| line.is_ok_and(|line| line == "open")),
        "ssh could not open a tunnel to the head"
    );
    offer(&format!("{LOOPBACK}{here}/#code={code}"), only_print)?;
    warn("drover: the dashboard works until you end this with Ctrl-C\n");
    Err(anyhow::anyhow!("the tunnel to the head has closed ({})", tunnel.wait()?))
}

fn offer(link: &str, only_print: bool) -> Result<()> {
    print(format!("{link}\n"))?;
    let has_screen = ["DISPLAY", "WAYLAND_DISPLAY"].iter().any(|name| std::env::var_os(name).is_some());
    let browser = std::env::var_os("BROWSER").or(has_screen.then(|| "xdg-open".into()));
    let Some(browser) = browser.filter(|name| !only_print && !name.is_empty()) else { return Ok(()) };
    // Any user can read a command line, so the link goes by a file of this user's own.
    let folder = std::env::var_os("XDG_RUNTIME_DIR").map_or_else(std::env::temp_dir, PathBuf::from);
    let (mut page, path) =
        tempfile::Builder::new().prefix("drover-web-").suffix(".html").tempfile_in(folder)?.keep()?;
    writeln!(page, "<!doctype html><meta http-equiv=refresh content=\"0;url={link}\"><title>Drover</title>")?;
    let started = Command::new(&browser)
        .arg(path)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn();
    if let Err(error) = started {
        warn(&format!(
            "drover: hint: open the link yourself, since {} cannot be run: {error}\n",
            browser.display()
        ));
    }
    Ok(())
}

#[derive(clap::Args)]
pub struct OutputArguments {
    uid: u32,
    gid: u32,
    path: PathBuf,
    from: Option<u64>,
}

pub fn read_output(OutputArguments { uid, gid, path, from }: OutputArguments) -> Result<()> {
    print(drover_web::read_output((Uid(uid), Gid(gid)), &path, from)?)
}
