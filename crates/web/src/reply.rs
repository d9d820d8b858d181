//! Replies, and how one that is written on a worker thread reaches its connection.

use std::io::{self, Write};
use std::time::Duration;

use bytes::Bytes;
use drover_api::Fault;
use http::header::{self, HeaderName, HeaderValue};
use http_body_util::channel::{Channel, Sender};
use http_body_util::{Either, Full};
use serde_json::{Value, json};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

pub type Response = http::Response<Either<Full<Bytes>, Channel<Bytes, io::Error>>>;

/// A shorter reply is sent whole, with its length.
const CHUNK_BYTES: usize = 256 << 10;
/// A client that reads nothing for this long is dropped, since its reply holds a thread.
pub const WRITE_PATIENCE: Duration = Duration::from_secs(20);
/// No script but the dashboard's own runs, and nothing is fetched from elsewhere.
const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

pub struct Reply {
    status: u16,
    media_type: &'static str,
    content: Content,
}

type Writing = Box<dyn FnOnce(&mut dyn Write) -> io::Result<()>>;

enum Content {
    Whole(Bytes),
    Written(Writing),
}

impl Reply {
    pub fn whole(media_type: &'static str, bytes: impl Into<Bytes>) -> Self {
        Self { status: 200, media_type, content: Content::Whole(bytes.into()) }
    }

    pub fn json(value: &Value) -> Self {
        Self::whole("application/json", value.to_string())
    }

    pub fn written(status: u16, media_type: &'static str, write: Writing) -> Self {
        Self { status, media_type, content: Content::Written(write) }
    }

    /// It blocks until the client has taken all but the last of it.
    pub fn deliver(self, connection: oneshot::Sender<Response>) {
        let Self { status, media_type, content } = self;
        match content {
            // In pieces it counts as a request in hand, so that a user cannot leave thousands unread.
            Content::Whole(bytes) if bytes.len() > 2 * CHUNK_BYTES => {
                let write =
                    move |out: &mut dyn Write| bytes.chunks(CHUNK_BYTES).try_for_each(|it| out.write_all(it));
                Self::written(status, media_type, Box::new(write)).deliver(connection)
            }
            Content::Whole(bytes) => _ = connection.send(whole(status, media_type, bytes)),
            Content::Written(write) => {
                let mut pipe =
                    Pipe { head: Some((status, media_type, connection)), buffer: Vec::new(), sender: None };
                let written = write(&mut pipe);
                pipe.finish(written);
            }
        }
    }
}

impl From<Fault> for Reply {
    fn from(fault: Fault) -> Self {
        Self { status: fault.status, ..Self::json(&errors(&fault)) }
    }
}

fn errors(Fault { number, error, description, source, .. }: &Fault) -> Value {
    let error =
        json!({ "description": description, "error_number": number, "error": error, "source": source });
    json!({ "errors": [error], "warnings": [] })
}

pub fn whole(status: u16, media_type: &'static str, bytes: impl Into<Bytes>) -> Response {
    response(status, media_type, Either::Left(Full::new(bytes.into())))
}

fn response<B>(status: u16, media_type: &'static str, body: B) -> http::Response<B> {
    let mut response = http::Response::new(body);
    *response.status_mut() = status.try_into().unwrap_or(http::StatusCode::INTERNAL_SERVER_ERROR);
    let mut put =
        |name: HeaderName, value| response.headers_mut().insert(name, HeaderValue::from_static(value));
    put(header::CONTENT_TYPE, media_type);
    put(header::CACHE_CONTROL, "no-store");
    put(header::X_CONTENT_TYPE_OPTIONS, "nosniff");
    if media_type.starts_with("text/html") {
        put(header::CONTENT_SECURITY_POLICY, CONTENT_POLICY);
    }
    match status {
        401 => put(header::WWW_AUTHENTICATE, "Bearer"),
        429 | 503 => put(header::RETRY_AFTER, "1"),
        _ => None,
    };
    response
}

struct Pipe {
    /// Until it has been sent.
    head: Option<(u16, &'static str, oneshot::Sender<Response>)>,
    buffer: Vec<u8>,
    sender: Option<Sender<Bytes, io::Error>>,
}

impl Pipe {
    fn finish(mut self, written: io::Result<()>) {
        match self.head.take() {
            Some((status, media_type, connection)) if written.is_ok() => {
                _ = connection.send(whole(status, media_type, self.buffer))
            }
            Some(_) => {}
            // The client must not take a part for the whole.
            None => written
                .and_then(|()| self.flush())
                .err()
                .zip(self.sender)
                .into_iter()
                .for_each(|(error, sender)| sender.abort(error)),
        }
    }
}

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.buffer.len() >= CHUNK_BYTES {
            self.flush()?;
        }
        self.buffer.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        if let Some((status, media_type, connection)) = self.head.take() {
            let (sender, body) = Channel::new(2);
            self.sender =
                connection.send(response(status, media_type, Either::Right(body))).ok().map(|()| sender);
        }
        let sender = self.sender.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
        let chunk = std::mem::replace(&mut self.buffer, Vec::with_capacity(CHUNK_BYTES + 4096));
        let sent = Handle::current()
            .block_on(async { tokio::time::timeout(WRITE_PATIENCE, sender.send_data(chunk.into())).await });
        sent?.map_err(|_| io::ErrorKind::BrokenPipe.into())
    }
}
