//! One request: who sent it, whether it is within the limits, and which part answers it.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use bytes::Bytes;
use drover_api::Fault;
use drover_model::{RateLimit, Uid};
use drover_wire::{Request, lock};
use http::HeaderMap;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::{Body, Incoming};
use tokio::sync::{Semaphore, oneshot};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use crate::identity::{Credentials, is_foreign};
use crate::reply::{Reply, Response, whole};
use crate::{Server, dashboard, rest};

/// Room for a script and an environment of the largest size, with their escapes.
const MAX_BODY_BYTES: usize = 16 << 20;
/// Parsed, a body may take many times its size, so only a few above this are in hand at once.
const SMALL_BODY_BYTES: u64 = 256 << 10;
pub const MAX_LARGE_BODIES: usize = 4;
const MAX_SIGN_IN_BYTES: usize = 1024;
const BODY_PATIENCE: Duration = Duration::from_secs(30);
/// Further requests of that user wait their turn.
const MAX_REQUESTS_IN_HAND: usize = 16;
const READINESS_PATIENCE: Duration = Duration::from_secs(3);

/// A request that has arrived whole.
pub struct Asked {
    pub method: String,
    /// The parts that are not empty, decoded.
    path: Vec<String>,
    pub query: Vec<(String, String)>,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub peer: SocketAddr,
}

impl Asked {
    pub fn path(&self) -> Vec<&str> {
        self.path.iter().map(String::as_str).collect()
    }

    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.query.iter().find(|(key, text)| key == name && !text.is_empty()).map(|(_, text)| text.as_str())
    }
}

pub fn refusal(status: u16, description: impl std::fmt::Display) -> Fault {
    Fault { status, ..Fault::invalid(description) }
}

pub async fn answer(server: Arc<Server>, peer: SocketAddr, request: http::Request<Incoming>) -> Response {
    let (head, body) = request.into_parts();
    let parts = head.uri.path().split('/').filter(|part| !matches!(*part, "" | "."));
    let asked = Asked {
        method: head.method.to_string(),
        path: parts
            .map(|part| percent_encoding::percent_decode_str(part).decode_utf8_lossy().into_owned())
            .collect(),
        query: form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes()).into_owned().collect(),
        headers: head.headers,
        body: Bytes::new(),
        peer,
    };
    let (connection, response) = oneshot::channel();
    match (asked.method.as_str(), &asked.path()[..]) {
        ("GET" | "HEAD", ["healthz" | "livez"]) => return whole(200, "text/plain", "ok\n"),
        ("GET" | "HEAD", ["readyz"]) => return readiness(&server).await,
        ("GET" | "HEAD", path) if let Some((media_type, bytes)) = dashboard::asset(path) => {
            return whole(200, media_type, bytes);
        }
        _ => match admit(server, asked, body).await {
            Ok(work) => _ = spawn_blocking(move || work(connection)),
            Err(fault) => Reply::from(fault).deliver(connection),
        },
    }
    response.await.unwrap_or_else(|_| whole(500, "text/plain", "the reply could not be written\n"))
}

/// It tells nothing but yes or no, since it needs no token.
async fn readiness(server: &Server) -> Response {
    let mut client = server.own_client().impatient();
    match timeout(READINESS_PATIENCE, spawn_blocking(move || client.call(&Request::Readiness))).await {
        Ok(Ok(Ok(_))) => whole(200, "text/plain", "ok\n"),
        _ => whole(503, "text/plain", "not ready\n"),
    }
}

type Work = Box<dyn FnOnce(oneshot::Sender<Response>) + Send>;

async fn admit(server: Arc<Server>, mut asked: Asked, body: Incoming) -> Result<Work, Fault> {
    if is_foreign(&asked.headers) {
        return Err(refusal(403, "a page of another origin may not use this API"));
    }
    if (asked.method.as_str(), &asked.path()[..]) == ("POST", &["dashboard", "session"]) {
        asked.body = receive(body, MAX_SIGN_IN_BYTES).await?;
        return Ok(Box::new(move |connection| {
            dashboard::sign_in(&server, &asked).unwrap_or_else(Reply::from).deliver(connection)
        }));
    }
    let (credentials, checker) = (Credentials::of(&asked.headers)?, server.clone());
    let visitor =
        spawn_blocking(move || credentials.check(&checker)).await.map_err(|error| refusal(500, error))??;
    let share = charge(&server, visitor.caller.uid)?;
    let turn = share.requests.acquire_owned().await;
    let size = body.size_hint();
    let room = match size.upper().is_some_and(|most| most <= SMALL_BODY_BYTES) {
        _ if size.lower() > MAX_BODY_BYTES as u64 => return Err(too_large(MAX_BODY_BYTES)),
        true => None,
        false => {
            Some((share.large_body.acquire_owned().await, server.large_bodies.clone().acquire_owned().await))
        }
    };
    asked.body = receive(body, MAX_BODY_BYTES).await?;
    Ok(Box::new(move |connection| {
        let client = &mut server.client((visitor.caller.uid, visitor.caller.gid));
        let reply = match asked.path()[..] {
            ["dashboard", ..] => dashboard::answer(&server, client, &visitor, &asked),
            _ if visitor.is_viewer => Err(Fault::unauthorized("this token opens only the dashboard")),
            _ => rest::answer(client, visitor, &asked),
        };
        drop((room, asked));
        reply.unwrap_or_else(Reply::from).deliver(connection);
        drop(turn);
    }))
}

/// What one user may have in hand, so that none can keep the others out.
#[derive(Clone)]
pub struct Share {
    requests: Arc<Semaphore>,
    large_body: Arc<Semaphore>,
}

fn charge(server: &Server, user: Uid) -> Result<Share, Fault> {
    let requests = server.requests_per_second.load(Ordering::Relaxed);
    let limit = RateLimit {
        is_on: true,
        burst: requests.saturating_mul(2),
        requests,
        period: Duration::from_secs(1),
    };
    lock(&server.buckets).take(user, limit, Instant::now()).map_err(|refusal| Fault {
        description: format!("a user may send {requests} requests a second"),
        ..refusal.into()
    })?;
    let fresh = || Share {
        requests: Semaphore::new(MAX_REQUESTS_IN_HAND).into(),
        large_body: Semaphore::new(1).into(),
    };
    Ok(lock(&server.shares).entry(user).or_insert_with(fresh).clone())
}

fn too_large(limit: usize) -> Fault {
    refusal(413, format_args!("the body is larger than {limit} bytes"))
}

async fn receive(body: Incoming, limit: usize) -> Result<Bytes, Fault> {
    match timeout(BODY_PATIENCE, Limited::new(body, limit).collect()).await {
        Ok(Ok(body)) => Ok(body.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large(limit)),
        Ok(Err(error)) => Err(refusal(400, format_args!("cannot read the body: {error}"))),
        Err(_) => Err(refusal(408, "the body did not arrive in time")),
    }
}
