//! Hands the agent to curl: the one HTTP request that the controller's TLS port answers.

use std::io;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use drover_model::{Architecture, BatchId};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWriteExt};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::{admission, binaries};
use crate::hosts::Hosts;
use crate::hub::Hub;
use crate::serve::Writer;

/// How every such request starts, and no frame does.
pub const OPENING: &[u8] = b"GET ";
const MAX_REQUEST_BYTES: u64 = 4096;
/// With few at a time, the first machines are at work while the last still wait.
const MAX_SENDING: usize = 64;
const MAX_WAITING: usize = 4096;
/// Less than curl is told to wait in silence.
const TURN_PATIENCE: Duration = Duration::from_secs(45);
const PIECE_BYTES: usize = 256 << 10;
/// For each piece.
const WRITE_PATIENCE: Duration = Duration::from_secs(15);

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Request {
    /// With its SHA-256.
    agent: Option<(Architecture, String)>,
    pass: Option<(BatchId, Vec<u8>)>,
}

impl Request {
    /// The caller bounds the wait.
    pub async fn read(stream: impl AsyncBufRead + Unpin) -> io::Result<Self> {
        let (mut lines, mut request) = (stream.take(MAX_REQUEST_BYTES).lines(), Self::default());
        while let Some(line) = lines.next_line().await?.filter(|line| !line.is_empty()) {
            match Vec::from_iter(line.split(' '))[..] {
                ["GET", path, _] => request.agent = agent(path),
                [name, "Bearer", text] if name.eq_ignore_ascii_case("authorization:") => {
                    request.pass = pass(text)
                }
                _ => {}
            }
        }
        Ok(request)
    }
}

fn agent(path: &str) -> Option<(Architecture, String)> {
    let (name, sha256) = path.strip_prefix("/agents/")?.split_once('/')?;
    Some((Architecture::ALL.into_iter().find(|it| it.as_str() == name)?, sha256.to_owned()))
}

fn pass(text: &str) -> Option<(BatchId, Vec<u8>)> {
    let (batch, secret) = text.split_once('.')?;
    Some((BatchId(batch.parse().ok()?), hex::decode(secret).ok()?))
}

/// The script tries again after this.
pub async fn put_off(writer: &mut Writer, reason: &str) -> io::Result<()> {
    refuse(writer, "503 Service Unavailable", reason).await
}

async fn refuse(writer: &mut Writer, status: &str, reason: &str) -> io::Result<()> {
    let reply = head(status, reason.len() as u64) + reason;
    timeout(WRITE_PATIENCE, writer.write_all(reply.as_bytes())).await??;
    timeout(WRITE_PATIENCE, writer.shutdown()).await?
}

fn head(status: &str, length: u64) -> String {
    format!("HTTP/1.1 {status}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n")
}

/// Returns once the request is refused, or is another thread's work.
pub async fn serve(hub: Arc<Hub>, hosts: &Hosts, request: Request, mut writer: Writer) -> io::Result<()> {
    static WAITING: Semaphore = Semaphore::const_new(MAX_WAITING);
    let is_awaited = |(batch, secret): (BatchId, Vec<u8>)| {
        admission::is_secret(&hosts.authority, batch, &secret)
            && admission::booting(&hub.snapshot()).any(|instance| instance.batch == Some(batch))
    };
    if !request.pass.is_some_and(is_awaited) {
        return match hub.lead.is_sure() {
            true => refuse(&mut writer, "403 Forbidden", "no booting node has this secret").await,
            false => put_off(&mut writer, "it is not sure that it leads").await,
        };
    }
    let Some((architecture, sha256)) = request.agent else {
        return refuse(&mut writer, "404 Not Found", "there is no such file").await;
    };
    let (Ok(place), Some(thread)) = (WAITING.try_acquire(), own_thread()) else {
        return put_off(&mut writer, "it is busy").await;
    };
    thread.spawn(async move {
        let _place = place;
        if let Err(error) = send(&hub, architecture, &sha256, writer).await {
            tracing::debug!(%error, "a download of the agent failed");
        }
    });
    Ok(())
}

/// Reading and encrypting gigabytes must not delay commands and heartbeats.
fn own_thread() -> Option<&'static Handle> {
    static THREAD: OnceLock<Handle> = OnceLock::new();
    if THREAD.get().is_none() {
        let runtime = crate::daemon::runtime().ok()?;
        let handle = runtime.handle().clone();
        let serve = move || runtime.block_on(std::future::pending::<()>());
        std::thread::Builder::new().name("downloads".into()).spawn(serve).ok()?;
        _ = THREAD.set(handle);
    }
    THREAD.get()
}

async fn send(hub: &Hub, architecture: Architecture, sha256: &str, mut writer: Writer) -> io::Result<()> {
    static SENDING: Semaphore = Semaphore::const_new(MAX_SENDING);
    let Ok(_turn) = timeout(TURN_PATIENCE, SENDING.acquire()).await else {
        return put_off(&mut writer, "it is busy").await;
    };
    let found = hub.snapshot().config().account().map(|account| binaries::of(account, architecture));
    let binary = match found {
        Some(Ok(binary)) if binary.sha256 == sha256 => binary,
        Some(Err(error)) => return put_off(&mut writer, &format!("{error:#}")).await,
        _ => return refuse(&mut writer, "404 Not Found", "the agent has changed since the launch").await,
    };
    timeout(WRITE_PATIENCE, writer.write_all(head("200 OK", binary.size).as_bytes())).await??;
    let mut buffer = vec![0; PIECE_BYTES];
    for at in (0..binary.size).step_by(PIECE_BYTES) {
        let piece = &mut buffer[..(binary.size - at).min(PIECE_BYTES as u64) as usize];
        binary.file.read_exact_at(piece, at)?;
        timeout(WRITE_PATIENCE, writer.write_all(piece)).await??;
    }
    timeout(WRITE_PATIENCE, writer.shutdown()).await?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_a_whole_pass_and_a_known_path_are_read() {
        let read = async |path: &str, pass: &str| {
            let text = format!("GET {path} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {pass}\r\n\r\n");
            Request::read(text.as_bytes()).await.unwrap()
        };
        let (agent, pass) = (Some((Architecture::Arm64, "ab".into())), Some((BatchId(7), vec![0, 255])));
        assert_eq!(read("/agents/aarch64/ab", "7.00ff").await, Request { agent, pass });
        for pass in ["7", "7.0", "7.aé1", "x.00", &format!("7.{}x", "00".repeat(9))] {
            assert_eq!(read("/agents/../ab", pass).await, Request::default());
        }
    }
}
