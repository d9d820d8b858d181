//! The address of Slurm's REST API. The API is not built, so each request is refused by name.

use std::io;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::time::Duration;

use drover_wire::ClusterDir;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpListener;

const REFUSAL: &str = "Drover does not serve Slurm's REST API yet\n";

fn port_file(dir: &ClusterDir) -> PathBuf {
    dir.path().join("rest.port")
}

fn saved_port(dir: &ClusterDir) -> Option<u16> {
    std::fs::read_to_string(port_file(dir)).ok()?.trim().parse().ok()
}

/// Known once the cluster has been started.
pub fn rest_url(dir: &ClusterDir) -> Option<String> {
    saved_port(dir).map(|port| format!("http://{}:{port}", Ipv4Addr::LOCALHOST))
}

/// Binds the cluster's port, or a free one if it has none or that is taken.
pub async fn bind(dir: &ClusterDir) -> io::Result<TcpListener> {
    if let Some(port) = saved_port(dir) {
        match TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await {
            Ok(listener) => return Ok(listener),
            Err(error) => tracing::warn!(port, %error, "cannot listen on the same port again"),
        }
    }
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    std::fs::write(port_file(dir), format!("{}\n", listener.local_addr()?.port()))?;
    Ok(listener)
}

pub async fn refuse_all(listener: TcpListener) {
    let reply = format!(
        "HTTP/1.1 501 Not Implemented\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{REFUSAL}",
        REFUSAL.len()
    );
    loop {
        let Ok((mut stream, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        // Closing with the request unread would reset the connection and lose the reply.
        let exchange = async {
            stream.write_all(reply.as_bytes()).await?;
            tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
        };
        let _ = tokio::time::timeout(Duration::from_millis(200), exchange).await;
    }
}
