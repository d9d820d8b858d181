//! Accepts connections, within bounds, and speaks TLS and HTTP/1.1 on them.

use std::collections::HashMap;
use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use drover_wire::lock;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use nix::sys::socket::setsockopt;
use nix::sys::socket::sockopt::TcpUserTimeout;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::reply::WRITE_PATIENCE;
use crate::{Server, exchange};

/// Of each listener.
const MAX_CONNECTIONS: usize = 2048;
/// Loopback is exempt, since all of this host's users share it.
const MAX_CONNECTIONS_PER_ADDRESS: usize = 256;
const MAX_HEAD_BYTES: usize = 64 << 10;
/// For a handshake or a request's head. It also ends an idle connection.
const HEAD_PATIENCE: Duration = Duration::from_secs(30);
/// A renewed certificate is in use within this time.
const IDENTITY_FRESH_FOR: Duration = Duration::from_secs(10);

/// A certificate and its key.
pub struct Identity {
    files: (String, String),
    last: Mutex<(Instant, TlsAcceptor)>,
}

impl Identity {
    pub fn read(files: (String, String)) -> Result<Self> {
        Ok(Self { last: Mutex::new((Instant::now(), acceptor(&files)?)), files })
    }

    fn current(self: &Arc<Self>) -> TlsAcceptor {
        let (read, current) = &mut *lock(&self.last);
        if read.elapsed() > IDENTITY_FRESH_FOR {
            *read = Instant::now();
            let identity = self.clone();
            spawn_blocking(move || match acceptor(&identity.files) {
                Ok(fresh) => lock(&identity.last).1 = fresh,
                Err(error) => {
                    tracing::warn!(error = format!("{error:#}"), "keeping the API's last certificate")
                }
            });
        }
        current.clone()
    }
}

fn acceptor((certificate, key): &(String, String)) -> Result<TlsAcceptor> {
    let chain = CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect);
    let chain = chain.with_context(|| format!("cannot read {certificate}"))?;
    let private =
        PrivateKeyDer::from_pem_file(key).with_context(|| format!("cannot read a key from {key}"))?;
    drover_wire::tls::public_acceptor(chain, private)
        .with_context(|| format!("cannot use {certificate} with {key}"))
}

/// Dropping this ends every connection.
pub async fn serve(server: Arc<Server>, listener: TcpListener, identity: Option<Arc<Identity>>) {
    let (mut open, mut by_address) = (JoinSet::new(), HashMap::<IpAddr, Arc<()>>::new());
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept(), if open.len() < MAX_CONNECTIONS => accepted,
            Some(_) = open.join_next() => continue,
        };
        let Ok((stream, peer)) = accepted else {
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        if by_address.len() > 2 * MAX_CONNECTIONS {
            by_address.retain(|_, holders| Arc::strong_count(holders) > 1);
        }
        let place = by_address.entry(peer.ip()).or_default().clone();
        if Arc::strong_count(&place) > MAX_CONNECTIONS_PER_ADDRESS + 1
            && !peer.ip().to_canonical().is_loopback()
        {
            continue;
        }
        let (server, acceptor) = (server.clone(), identity.as_ref().map(Identity::current));
        open.spawn(async move {
            // The kernel ends a connection whose client has stopped reading, which would else stay for ever.
            let _ = setsockopt(&stream, TcpUserTimeout, &(WRITE_PATIENCE.as_millis() as u32));
            let _held = (place, stream.set_nodelay(true));
            let Some(acceptor) = acceptor else { return converse(server, Box::new(stream), peer).await };
            if let Ok(Ok(stream)) = timeout(HEAD_PATIENCE, acceptor.accept(stream)).await {
                converse(server, Box::new(stream), peer).await;
            }
        });
    }
}

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

async fn converse(server: Arc<Server>, stream: Box<dyn Stream>, peer: SocketAddr) {
    let service = service_fn(|request| async {
        Ok::<_, Infallible>(exchange::answer(server.clone(), peer, request).await)
    });
    let mut builder = http1::Builder::new();
    builder
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_PATIENCE)
        .max_header_size(MAX_HEAD_BYTES)
        .half_close(true);
    // A client that breaks the protocol has been told so, and one that has gone needs nothing.
    let _ = builder.serve_connection(TokioIo::new(stream), service).await;
}
