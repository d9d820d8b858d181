//! Reads requests. Version 1 has a line of `key=value` words for each. Version 2 has a length in six
//! characters and then `key=value;` fields, in which `;;` is a semicolon.

use std::fmt;

use drover_wire::mpi::NameRequest;

use super::{MAX_KEY_BYTES, MAX_REQUEST_BYTES, MAX_VALUE_BYTES};

pub const LENGTH_BYTES: usize = 6;
const NO_SPAWN: &str = "spawning_is_not_supported";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    One,
    Two,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Request {
    /// How it was written, and so how it is answered.
    pub version: Version,
    pub command: Vec<u8>,
    /// A client with threads finds its answers by this.
    pub thread: Option<Vec<u8>>,
    pub call: Call,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Call {
    /// `None` for a version that is not served.
    Init(Option<Version>),
    Finalize,
    /// Any question about the task's place in the world.
    Describe,
    Put {
        key: Vec<u8>,
        value: Vec<u8>,
    },
    Get(Vec<u8>),
    Barrier,
    GetJobAttribute(Vec<u8>),
    PutNodeAttribute {
        key: Vec<u8>,
        value: Vec<u8>,
    },
    GetNodeAttribute {
        key: Vec<u8>,
        wait: bool,
    },
    Name(NameRequest),
    Abort {
        status: i32,
        message: String,
    },
    /// A blank line, or a part of a request that has more.
    Unanswered,
    Refused(&'static str),
}

#[derive(Debug, PartialEq, Eq)]
pub enum Fault {
    TooLong,
    Malformed,
}

impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::TooLong => write!(out, "wrote a request of over {MAX_REQUEST_BYTES} bytes"),
            Self::Malformed => write!(out, "wrote something that is not a PMI request"),
        }
    }
}

/// Takes the first request out of `buffer`, if all of it has arrived.
pub fn take(buffer: &mut Vec<u8>, version: Version) -> Result<Option<Request>, Fault> {
    let found = match version {
        Version::One => lines(buffer)?,
        Version::Two => counted(buffer)?,
    };
    let Some((fields, length)) = found else { return Ok(None) };
    if buffer[..length].contains(&0) {
        return Err(Fault::Malformed);
    }
    buffer.drain(..length);
    let command = match fields.0.first() {
        Some((key, command)) if key == b"cmd" || key == b"mcmd" => command.clone(),
        None if version == Version::One => Vec::new(),
        _ => return Err(Fault::Malformed),
    };
    let call = fields.call(version, &command).unwrap_or_else(Call::Refused);
    Ok(Some(Request { version, command, thread: fields.get("thrid").map(Vec::from), call }))
}

struct Fields(Vec<(Vec<u8>, Vec<u8>)>);

/// One line, or for `mcmd` a line for each field and then `endcmd`.
fn lines(buffer: &[u8]) -> Result<Option<(Fields, usize)>, Fault> {
    let has_many = buffer.starts_with(b"mcmd=");
    let end: &[u8] = if has_many { b"\nendcmd\n" } else { b"\n" };
    let Some(at) = buffer.windows(end.len()).take(MAX_REQUEST_BYTES).position(|window| window == end) else {
        return if buffer.len() > MAX_REQUEST_BYTES { Err(Fault::TooLong) } else { Ok(None) };
    };
    let (mut rest, mut fields) = (buffer[..at].trim_ascii(), Vec::new());
    while !rest.is_empty() {
        // These come last, and may hold spaces.
        let takes_line = has_many || rest.starts_with(b"value=") || rest.starts_with(b"message=");
        let ends = |byte: &u8| if takes_line { *byte == b'\n' } else { byte.is_ascii_whitespace() };
        let (word, after) = rest.split_at(rest.iter().position(ends).unwrap_or(rest.len()));
        fields.push(field(word)?);
        rest = after.trim_ascii_start();
    }
    Ok(Some((Fields(fields), at + end.len())))
}

fn counted(buffer: &[u8]) -> Result<Option<(Fields, usize)>, Fault> {
    let Some((digits, rest)) = buffer.split_at_checked(LENGTH_BYTES) else { return Ok(None) };
    let length: usize = number(digits).ok_or(Fault::Malformed)?;
    if length > MAX_REQUEST_BYTES {
        return Err(Fault::TooLong);
    }
    let Some(body) = rest.get(..length) else { return Ok(None) };
    let (mut bytes, mut word, mut fields) = (body.iter().copied().peekable(), Vec::new(), Vec::new());
    while let Some(byte) = bytes.next() {
        if byte != b';' || bytes.next_if_eq(&b';').is_some() {
            word.push(byte);
        } else {
            fields.push(field(&std::mem::take(&mut word))?);
        }
    }
    if word.is_empty() { Ok(Some((Fields(fields), LENGTH_BYTES + length))) } else { Err(Fault::Malformed) }
}

fn field(word: &[u8]) -> Result<(Vec<u8>, Vec<u8>), Fault> {
    let at = word.iter().position(|&byte| byte == b'=').ok_or(Fault::Malformed)?;
    Ok((word[..at].to_vec(), word[at + 1..].to_vec()))
}

fn number<T: std::str::FromStr>(digits: &[u8]) -> Option<T> {
    str::from_utf8(digits.trim_ascii()).ok()?.parse().ok()
}

impl Fields {
    fn get(&self, name: &str) -> Option<&[u8]> {
        self.0.iter().find(|(key, _)| key == name.as_bytes()).map(|(_, value)| value.as_slice())
    }

    fn within(&self, name: &str, most: usize) -> Result<Vec<u8>, &'static str> {
        let value = self.get(name).ok_or("missing_field")?;
        if value.len() > most { Err("field_too_long") } else { Ok(value.to_vec()) }
    }

    fn call(&self, version: Version, command: &[u8]) -> Result<Call, &'static str> {
        use Version::{One, Two};
        let key = || self.within("key", MAX_KEY_BYTES);
        let value = |name| self.within(name, MAX_VALUE_BYTES);
        let name = || value(if version == One { "service" } else { "name" }).map(Into::into);
        Ok(match (version, command) {
            (One, b"") => Call::Unanswered,
            (One, b"init") => Call::Init(match self.get("pmi_version") {
                Some(b"1") => Some(One),
                Some(b"2") => Some(Two),
                _ => None,
            }),
            (_, b"finalize") => Call::Finalize,
            (One, b"get_maxes" | b"get_appnum" | b"get_my_kvsname" | b"get_universe_size")
            | (Two, b"fullinit" | b"job-getid") => Call::Describe,
            (One, b"put") | (Two, b"kvs-put") => Call::Put { key: key()?, value: value("value")? },
            (One, b"get") | (Two, b"kvs-get") => Call::Get(key()?),
            (One, b"barrier_in") | (Two, b"kvs-fence") => Call::Barrier,
            (Two, b"info-getjobattr") => Call::GetJobAttribute(key()?),
            (Two, b"info-putnodeattr") => Call::PutNodeAttribute { key: key()?, value: value("value")? },
            (Two, b"info-getnodeattr") => {
                let wait = self.get("wait").is_some_and(|flag| flag.eq_ignore_ascii_case(b"true"));
                Call::GetNodeAttribute { key: key()?, wait }
            }
            (One, b"publish_name") | (Two, b"name-publish") => {
                Call::Name(NameRequest::Publish { name: name()?, port: value("port")?.into() })
            }
            (One, b"unpublish_name") | (Two, b"name-unpublish") => {
                Call::Name(NameRequest::Unpublish(name()?))
            }
            (One, b"lookup_name") | (Two, b"name-lookup") => Call::Name(NameRequest::LookUp(name()?)),
            (_, b"abort") => {
                let message = self.get("msg").or(self.get("message")).unwrap_or_default();
                let status = self.get("exitcode").and_then(number).unwrap_or(1);
                Call::Abort { status, message: String::from_utf8_lossy(message).into_owned() }
            }
            // Only the last program of several gets an answer.
            (One, b"spawn") if self.get("spawnssofar") != self.get("totspawns") => Call::Unanswered,
            (_, b"spawn") => return Err(NO_SPAWN),
            _ => return Err("unknown_command"),
        })
    }
}
