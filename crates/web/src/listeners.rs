//! The loopback port that every daemon has, and the address that the cluster file may name.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use drover_model::ApiSettings;
use drover_wire::{ClusterDir, Reply, Request};
use tokio::net::TcpListener;
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::sleep;

use crate::Server;
use crate::connections::{self, Identity};

const RETRY_PAUSE: Duration = Duration::from_secs(1);

fn port_file(dir: &ClusterDir) -> PathBuf {
    dir.path().join("rest.port")
}

fn saved_port(dir: &ClusterDir) -> Option<u16> {
    std::fs::read_to_string(port_file(dir)).ok()?.trim().parse().ok()
}

/// Known once the daemon has been started.
pub fn url(dir: &ClusterDir) -> Option<String> {
    saved_port(dir).map(|port| format!("http://{}:{port}", Ipv4Addr::LOCALHOST))
}

fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let listener = std::net::TcpListener::bind(address)?;
    listener.set_nonblocking(true)?;
    TcpListener::from_std(listener)
}

/// Binds the folder's port, or a free one if it has none or that is taken.
pub fn bind_loopback(dir: &ClusterDir) -> io::Result<TcpListener> {
    if let Some(port) = saved_port(dir) {
        match bind((Ipv4Addr::LOCALHOST, port).into()) {
            Ok(listener) => return Ok(listener),
            Err(error) => tracing::warn!(port, %error, "cannot listen on the same port again"),
        }
    }
    let listener = bind((Ipv4Addr::LOCALHOST, 0).into())?;
    std::fs::write(port_file(dir), format!("{}\n", listener.local_addr()?.port()))?;
    Ok(listener)
}

/// Puts each change of the cluster file into force.
pub async fn follow_settings(server: Arc<Server>, loopback: SocketAddr) {
    let (mut known, mut listening) = (None::<Box<ApiSettings>>, JoinSet::new());
    let listener = |it: &ApiSettings| (it.listen, it.certificate.clone(), it.private_key.clone());
    loop {
        let (mut client, request) = (server.own_client(), Request::AwaitApi(known.clone()));
        let Ok(Ok(Reply::Api(settings))) = spawn_blocking(move || client.call(&request)).await else {
            sleep(RETRY_PAUSE).await;
            continue;
        };
        server.requests_per_second.store(settings.requests_per_second, Ordering::Relaxed);
        if server.host.is_controller && known.as_deref().map(listener) != Some(listener(&settings)) {
            listening.shutdown().await;
            if let Some(address) =
                settings.listen.filter(|address| *address != loopback || settings.certificate.is_some())
            {
                listening.spawn(keep_listening(server.clone(), address, settings.clone()));
            }
        }
        known = Some(settings);
    }
}

/// The port may be another's for now, or the certificate still to come. Jobs must not wait for either.
async fn keep_listening(server: Arc<Server>, address: SocketAddr, settings: Box<ApiSettings>) {
    let mut last_fault = String::new();
    loop {
        match open(address, &settings).await {
            Ok((listener, identity)) => {
                tracing::info!(%address, tls = identity.is_some(), "serving the API");
                return connections::serve(server, listener, identity).await;
            }
            Err(error) if format!("{error:#}") == last_fault => {}
            Err(error) => {
                last_fault = format!("{error:#}");
                tracing::error!(%address, error = last_fault, "cannot serve the API; trying again");
            }
        }
        sleep(RETRY_PAUSE).await;
    }
}

async fn open(address: SocketAddr, settings: &ApiSettings) -> Result<(TcpListener, Option<Arc<Identity>>)> {
    ensure!(settings.listen_fault().is_none(), "it has no certificate and key");
    let identity = match settings.certificate.clone().zip(settings.private_key.clone()) {
        Some(files) => Some(Arc::new(spawn_blocking(|| Identity::read(files)).await??)),
        None => None,
    };
    Ok((bind(address).context("cannot listen")?, identity))
}
