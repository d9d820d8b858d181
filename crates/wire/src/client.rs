//! A blocking client of the controller. Commands are short-lived, so it starts no runtime.

mod calls;

use std::io::{self, BufReader, ErrorKind};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use drover_model::{Gid, JobId, Refusal, RequestKey, Uid};

use crate::door::Door;
use crate::frame::{self, FrameError};
use crate::{ClusterDir, Reply, Request, random_bytes};

/// How long the controller may take to answer.
const REPLY_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a command waits for a controller that has crashed to come back.
const CONNECT_PATIENCE: Duration = Duration::from_secs(10);
/// The same, once a request may have arrived: giving up would leave its outcome unknown.
const RESEND_PATIENCE: Duration = Duration::from_secs(60);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("the controller refused: {0:?}")]
    Refused(Refusal),
    #[error("no controller answers in {}: {cause}", dir.path().display())]
    Unreachable { dir: ClusterDir, cause: io::Error },
    #[error("the controller did not answer within {} s", REPLY_TIMEOUT.as_secs())]
    TimedOut,
    #[error(transparent)]
    Protocol(FrameError),
}

impl ClientError {
    /// For a reply of a kind that the request does not get.
    pub fn unexpected() -> Self {
        Self::Protocol(FrameError::Malformed("the reply does not fit the request".into()))
    }
}

pub struct Client {
    dir: ClusterDir,
    /// The way in, and as whom, if that is not by the socket.
    door: Option<(Door, Uid, Gid)>,
    connection: Option<BufReader<UnixStream>>,
    patience: Duration,
    allocation: Option<JobId>,
    remarks: String,
}

impl Client {
    /// Connects on first use.
    pub fn new(dir: ClusterDir) -> Self {
        let remarks = String::new();
        Self { dir, door: None, connection: None, patience: CONNECT_PATIENCE, allocation: None, remarks }
    }

    /// For use within a daemon. Past the rate limit it is refused, where a command would wait its turn.
    pub fn through(dir: ClusterDir, door: Door, (uid, gid): (Uid, Gid)) -> Self {
        Self { door: Some((door, uid, gid)), ..Self::new(dir) }
    }

    pub fn from_environment() -> Self {
        Self::new(ClusterDir::from_environment())
    }

    /// Fails at once if no controller is listening.
    pub fn impatient(self) -> Self {
        Self { patience: Duration::ZERO, ..self }
    }

    /// Keeps this allocation alive across reconnections.
    pub fn keep_alive(&mut self, allocation: JobId) {
        self.allocation = Some(allocation);
    }

    /// Sends a request that has one reply. A refusal is an error.
    pub fn call(&mut self, request: &Request) -> Result<Reply, ClientError> {
        self.call_for_lists(request)?.pop().ok_or_else(ClientError::unexpected)
    }

    /// What the site's `job_submit.lua` said of the last request, whether or not that was refused.
    pub fn remarks(&self) -> impl Iterator<Item = &str> {
        self.remarks.lines()
    }

    fn call_for_lists(&mut self, request: &Request) -> Result<Vec<Reply>, ClientError> {
        self.call_by(request, &exchange)
    }

    /// Every reply to a request, which is sent again if the connection breaks and that is safe.
    fn call_by(&mut self, request: &Request, exchange: &Exchange) -> Result<Vec<Reply>, ClientError> {
        let mut give_up = Instant::now() + self.patience;
        let mut pause = Duration::from_millis(5);
        let (mut sent, mut turns) = (false, rate_pauses());
        loop {
            let answer = self.connect().map(|connection| exchange(connection, request));
            self.remarks = match answer.iter().flatten().flatten().next() {
                Some(Reply::Remarks(lines)) => lines.clone(),
                _ => String::new(),
            };
            let cause = match answer {
                Ok(Ok(mut replies)) => match replies.pop_if(|reply| matches!(reply, Reply::Refused(_))) {
                    Some(Reply::Refused(Refusal::NoLeader(cause))) => {
                        self.connection = None;
                        io::Error::other(cause)
                    }
                    Some(Reply::Refused(Refusal::RateLimited)) if self.door.is_none() => {
                        turns.next().into_iter().for_each(std::thread::sleep);
                        give_up = give_up.max(Instant::now() + self.patience);
                        continue;
                    }
                    // Only an answer from a store that works can tell what became of the first try.
                    Some(Reply::Refused(Refusal::StoreFailed(cause)))
                        if sent && Instant::now() >= give_up =>
                    {
                        return Err(ClientError::Refused(Refusal::InDoubt(cause)));
                    }
                    Some(Reply::Refused(Refusal::StoreFailed(_))) if sent => {
                        std::thread::sleep(LONGEST_PAUSE);
                        continue;
                    }
                    Some(Reply::Refused(Refusal::InDoubt(_))) if request.can_repeat() && !sent => {
                        (sent, give_up) = (true, Instant::now() + RESEND_PATIENCE);
                        continue;
                    }
                    Some(Reply::Refused(refusal)) => return Err(ClientError::Refused(refusal)),
                    _ => return Ok(replies),
                },
                Ok(Err(error)) => {
                    self.connection = None;
                    let cause = match error {
                        FrameError::Io(cause) if cause.kind() != ErrorKind::WouldBlock => cause,
                        FrameError::Io(_) => return Err(ClientError::TimedOut),
                        other => return Err(ClientError::Protocol(other)),
                    };
                    if !request.can_repeat() {
                        return Err(self.unreachable(cause));
                    }
                    if !sent && !self.patience.is_zero() {
                        give_up = Instant::now() + RESEND_PATIENCE;
                    }
                    sent = true;
                    cause
                }
                // With no socket, the cluster was never started or was shut down: nothing to wait for.
                Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => {
                    return Err(self.unreachable(cause));
                }
                Err(cause) => cause,
            };
            // Jobs outlive the controller, and so does a wait for one.
            if Instant::now() >= give_up && !request.is_open_ended() || self.patience.is_zero() {
                return Err(self.unreachable(cause));
            }
            std::thread::sleep(pause);
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    fn connect(&mut self) -> io::Result<&mut BufReader<UnixStream>> {
        let connection = match self.connection.take() {
            Some(connection) => connection,
            None => {
                let stream = match &self.door {
                    Some((door, uid, gid)) => door.connect(*uid, *gid)?,
                    None => crate::connect(&self.dir.socket())?,
                };
                stream.set_write_timeout(Some(REPLY_TIMEOUT))?;
                let mut connection = BufReader::new(stream);
                if let Some(job) = self.allocation
                    && let Some(Reply::Refused(Refusal::NoLeader(cause))) =
                        exchange(&mut connection, &Request::Attach(job)).map_err(io::Error::other)?.pop()
                {
                    return Err(io::Error::other(cause));
                }
                connection
            }
        };
        Ok(self.connection.insert(connection))
    }

    fn unreachable(&self, cause: io::Error) -> ClientError {
        ClientError::Unreachable { dir: self.dir.clone(), cause }
    }
}

/// Each is longer than the last, up to a limit, and uneven so that waiting commands do not return together.
fn rate_pauses() -> impl Iterator<Item = Duration> {
    let doubled = |pause: &Duration| Some((*pause * 2).min(Duration::from_secs(8)));
    std::iter::successors(Some(Duration::from_millis(125)), doubled)
        .map(|pause| pause + pause * u32::from(random_bytes::<1>()[0]) / 512)
}

type Exchange<'a> = dyn Fn(&mut BufReader<UnixStream>, &Request) -> Result<Vec<Reply>, FrameError> + 'a;

fn exchange(connection: &mut BufReader<UnixStream>, request: &Request) -> Result<Vec<Reply>, FrameError> {
    exchange_while(connection, request, &mut |_| true)
}

/// `goes_on` may cut each reply down. Once it says no, the rest is left unread.
fn exchange_while(
    connection: &mut BufReader<UnixStream>,
    request: &Request,
    goes_on: &mut dyn FnMut(&mut Reply) -> bool,
) -> Result<Vec<Reply>, FrameError> {
    connection.get_ref().set_read_timeout((!request.is_open_ended()).then_some(REPLY_TIMEOUT))?;
    frame::write(connection.get_mut(), request)?;
    let mut replies = Vec::new();
    while replies.last_mut().is_none_or(|last: &mut Reply| last.is_partial() && goes_on(last)) {
        replies.push(frame::read(connection)?);
    }
    Ok(replies)
}

pub fn new_request_key() -> RequestKey {
    RequestKey(random_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// CTL-9
    #[test]
    fn a_rate_limited_client_waits_longer_each_time_up_to_a_limit() {
        let pauses = Vec::from_iter(rate_pauses().take(50));
        assert!(pauses[..7].is_sorted_by(|earlier, later| earlier < later), "{pauses:?}");
        assert!(pauses.iter().all(|pause| pause.as_secs() < 12));
    }
}
