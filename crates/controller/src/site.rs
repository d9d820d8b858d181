//! Where a controller keeps its state and how other hosts reach it. Its folder remembers both.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use drover_cloud::provider::Environment;
use drover_model::Account;
use drover_store::Location;
use drover_wire::{ClusterDir, files, frame, random_bytes};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::net::{TcpListener, TcpSocket};

/// Every host dials after a restart, and one that finds this queue full loses a second or more.
const BACKLOG: u32 = 4096;

/// What `drover up` was told. Whatever is `None` stays as it was.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SiteOptions {
    /// A PostgreSQL URL.
    pub database: Option<String>,
    pub listen: Option<SocketAddr>,
    /// The `HOST:PORT` that other hosts dial, if not `listen`.
    pub advertise: Option<String>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Remembered {
    id: String,
    options: SiteOptions,
}

#[derive(Clone)]
pub struct Site {
    /// Tells this controller from the others that share its database.
    pub id: String,
    pub database: Location,
    pub network: Option<Network>,
    remembered: Remembered,
}

#[derive(Clone)]
pub struct Network {
    pub listen: SocketAddr,
    pub advertise: String,
}

impl Site {
    pub fn load(dir: &ClusterDir, given: SiteOptions) -> Result<Self> {
        let before: Remembered = read(&dir.state().join("site"))?.unwrap_or_default();
        let options = SiteOptions {
            database: given.database.or(before.options.database.clone()),
            advertise: given.advertise.or(before
                .options
                .advertise
                .clone()
                .filter(|_| given.listen.is_none())),
            listen: given.listen.or(before.options.listen),
        };
        let network = match (options.listen, options.advertise.clone()) {
            (None, None) => None,
            (None, Some(_)) => bail!("--advertise needs --listen"),
            (Some(listen), _) if listen.port() == 0 => {
                bail!("--listen needs a port that other hosts can count on")
            }
            (Some(listen), Some(advertise)) => Some(Network { listen, advertise }),
            (Some(listen), None) if listen.ip().is_unspecified() => Some(Network {
                listen,
                advertise: format!("{}:{}", crate::setup::host_name(), listen.port()),
            }),
            (Some(listen), None) => Some(Network { listen, advertise: listen.to_string() }),
        };
        let database = match &options.database {
            Some(url) => Location::postgres(url)?,
            None => Location::from(&dir.database_file()),
        };
        let id = match before.id.as_str() {
            "" => format!("{}-{:016x}", crate::setup::short_host_name(), u64::from_be_bytes(random_bytes())),
            id => id.to_owned(),
        };
        Ok(Self { remembered: Remembered { id: id.clone(), options }, id, database, network })
    }

    /// A cloud's machines dial the controller. Those of a stand-in on this host can do so on loopback.
    pub fn serving(self, dir: &ClusterDir, account: Option<&Account>) -> Result<Self> {
        let Some(account) = account.filter(|_| self.network.is_none()) else { return Ok(self) };
        ensure!(
            drover_cloud::is_on_loopback(account, &Environment::of_this_process()),
            "machines in {} have to reach the controller; give it an address that they can dial, with \
             `--listen ADDRESS:PORT`",
            account.vendor
        );
        let listen = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        Self::load(dir, SiteOptions { listen: Some(listen), ..self.remembered.options })
    }

    pub fn bind(&self) -> Result<Option<TcpListener>> {
        let Some(address) = self.network.as_ref().map(|network| network.listen) else { return Ok(None) };
        let listen = || {
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(true)?;
            socket.bind(address)?;
            socket.listen(BACKLOG)
        };
        listen().map(Some).with_context(|| format!("cannot listen on {address}"))
    }

    /// The same, with the state somewhere else. `None` is the file in the cluster's folder.
    pub fn moved_to(mut self, dir: &ClusterDir, url: Option<String>) -> Result<Self> {
        self.database =
            url.as_deref().map_or_else(|| Ok(Location::from(&dir.database_file())), Location::postgres)?;
        self.remembered.options.database = url;
        Ok(self)
    }

    pub fn url(&self) -> Option<&str> {
        self.remembered.options.database.as_deref()
    }

    pub fn save(&self, dir: &ClusterDir) -> Result<()> {
        let path = dir.state().join("site");
        // An unchanged file is left alone, so that a cluster can resume on a full disk.
        if read(&path)?.as_ref() == Some(&self.remembered) { Ok(()) } else { write(&path, &self.remembered) }
    }
}

impl Network {
    /// The address at which nodes reach `srun` on this host.
    pub fn own_address(&self) -> Result<IpAddr> {
        if !self.listen.ip().is_unspecified() {
            return Ok(self.listen.ip());
        }
        let found = self.advertise.to_socket_addrs().into_iter().flatten().find(|it| !it.ip().is_loopback());
        let advertise = &self.advertise;
        Ok(found
            .with_context(|| {
                format!(
                    "{advertise} is no address that other hosts can dial; give one with --advertise HOST:PORT"
                )
            })?
            .ip())
    }
}

/// `None` if there is no such file.
pub fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let read = || anyhow::Ok(files::read_if_there(path)?.map(|bytes| frame::from_bytes(&bytes)).transpose()?);
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// Replaces a file, whole or not at all, with one that only its owner can read.
pub fn write(path: &Path, value: &impl Serialize) -> Result<()> {
    files::replace(path, 0o600, &frame::to_bytes(value))
        .with_context(|| format!("cannot write {}", path.display()))
}
