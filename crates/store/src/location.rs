//! Where a store is: a file, or a PostgreSQL URL.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::postgres::Postgres;
use crate::sql::Database;
use crate::sqlite::Sqlite;
use crate::{Result, StoreError};

#[derive(Clone)]
pub struct Location(Place);

#[derive(Clone)]
enum Place {
    File(PathBuf),
    Server(Arc<Server>),
}

pub(crate) struct Server {
    pub config: Config,
    /// The certificates to trust, in place of the system's.
    roots: Option<PathBuf>,
}

impl Location {
    /// Reads a URL as `libpq` does, except that TLS over a network is on unless it is turned off, and
    /// always checks the server's certificate.
    pub fn postgres(url: &str) -> Result<Self> {
        let bad = |problem: &str| StoreError::Url(problem.to_owned());
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            return Err(bad("it must start with postgresql://"));
        }
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        let (mut mode, mut roots, mut others) = (None, None, Vec::new());
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            match pair.split_once('=') {
                Some(("sslmode", "disable")) => mode = Some(SslMode::Disable),
                Some(("sslmode", "require" | "verify-ca" | "verify-full")) => mode = Some(SslMode::Require),
                Some(("sslmode", _)) => return Err(bad("sslmode must be verify-full or disable")),
                Some(("sslrootcert", "system")) => roots = None,
                Some(("sslrootcert", path)) => roots = Some(percent_decode_str(path).decode_utf8_lossy()),
                _ => others.push(pair),
            }
        }
        let parsed = format!("{base}?{}", others.join("&")).parse::<Config>();
        let mut config = parsed.map_err(|error| bad(&StoreError::from(error).to_string()))?;
        if config.get_hosts().is_empty() {
            return Err(bad("it names no host"));
        }
        let is_local = config.get_hosts().iter().all(|host| matches!(host, Host::Unix(_)));
        config.ssl_mode(mode.unwrap_or(if is_local { SslMode::Disable } else { SslMode::Require }));
        let roots = roots.map(|path| PathBuf::from(&*path));
        if roots.as_ref().is_some_and(|path| path.is_relative()) {
            return Err(bad("sslrootcert must be an absolute path"));
        }
        Ok(Self(Place::Server(Arc::new(Server { config, roots }))))
    }

    /// Whether controllers on other hosts may be using it too.
    pub fn is_shared(&self) -> bool {
        matches!(self.0, Place::Server(_))
    }

    /// `patience` is how long a server may take over any one answer.
    pub(crate) fn connect(&self, may_write: bool, patience: Duration) -> Result<Box<dyn Database>> {
        Ok(match &self.0 {
            Place::File(path) => Box::new(Sqlite::open(path, may_write)?),
            Place::Server(server) => Box::new(Postgres::connect(server, may_write, patience)?),
        })
    }
}

impl Server {
    pub fn tls(&self) -> Result<MakeRustlsConnect> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(match &self.roots {
            _ if self.config.get_ssl_mode() == SslMode::Disable => Vec::new(),
            None => rustls_native_certs::load_native_certs().certs,
            Some(path) => CertificateDer::pem_file_iter(path)
                .and_then(Iterator::collect)
                .map_err(|error| StoreError::Url(format!("cannot read {}: {error}", path.display())))?,
        });
        #[expect(
            deprecated,
            reason = "its successor adds post-quantum key exchange, and a far larger C build"
        )]
        let builder = ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
        let builder = builder.with_safe_default_protocol_versions();
        let builder = builder.map_err(|error| StoreError::Server(error.to_string()))?;
        Ok(MakeRustlsConnect::new(builder.with_root_certificates(roots).with_no_client_auth()))
    }
}

impl<P: AsRef<Path> + ?Sized> From<&P> for Location {
    fn from(path: &P) -> Self {
        Self(Place::File(path.as_ref().to_owned()))
    }
}

/// Never shows the password.
impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let config = match &self.0 {
            Place::File(path) => return path.display().fmt(f),
            Place::Server(server) => &server.config,
        };
        let hosts = config.get_hosts().iter().map(|host| match host {
            Host::Tcp(name) => name.clone(),
            Host::Unix(folder) => folder.display().to_string(),
        });
        let name = config.get_dbname().or(config.get_user()).unwrap_or_default();
        write!(f, "the database {name} on {}", Vec::from_iter(hosts).join(", "))
    }
}
