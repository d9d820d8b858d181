//! Writes the answer to a request, in the request's version of the protocol.

use drover_wire::mpi::MAX_WORLD_NAME_BYTES;

use super::request::{Call, LENGTH_BYTES, Request, Version};
use super::{MAX_KEY_BYTES, MAX_VALUE_BYTES};

pub enum Outcome<'a> {
    Done,
    /// The reason is one word, as version 1 needs.
    Failed(&'static str),
    Found(Option<&'a [u8]>),
    Port(&'a [u8]),
    Place {
        name: &'a str,
        rank: u32,
        size: u32,
        application: u32,
    },
}

type Fields = Vec<(&'static str, Vec<u8>)>;

pub fn encode(request: &Request, outcome: Outcome) -> Vec<u8> {
    match request.version {
        Version::One => line(first(request, outcome)),
        Version::Two => counted(second(request, outcome)),
    }
}

fn text(key: &'static str, value: impl ToString) -> (&'static str, Vec<u8>) {
    (key, value.to_string().into_bytes())
}

fn first(request: &Request, outcome: Outcome) -> Fields {
    let command: &[u8] = match request.command.as_slice() {
        b"init" => b"response_to_init",
        b"finalize" => b"finalize_ack",
        b"barrier_in" => b"barrier_out",
        b"get_maxes" => b"maxes",
        b"get_appnum" => b"appnum",
        b"get_my_kvsname" => b"my_kvsname",
        b"get_universe_size" => b"universe_size",
        other => &[other.strip_suffix(b"_name").unwrap_or(other), b"_result"].concat(),
    };
    let failed = matches!(outcome, Outcome::Failed(_) | Outcome::Found(None));
    let mut fields = vec![("cmd", command.to_vec()), text("rc", -i32::from(failed))];
    if let Call::Init(version) = request.call {
        let (major, minor) = if version == Some(Version::One) { (1, 1) } else { (2, 0) };
        fields.extend([text("pmi_version", major), text("pmi_subversion", minor)]);
    }
    match outcome {
        Outcome::Done => {}
        Outcome::Failed(reason) => fields.push(text("msg", reason)),
        Outcome::Found(None) => fields.push(text("msg", "key_not_found")),
        Outcome::Found(Some(value)) => fields.push(("value", value.to_vec())),
        Outcome::Port(port) => fields.extend([text("info", "ok"), ("port", port.to_vec())]),
        Outcome::Place { name, size, application, .. } => match command {
            b"appnum" => fields.push(text("appnum", application)),
            b"my_kvsname" => fields.push(text("kvsname", name)),
            b"universe_size" => fields.push(text("size", size)),
            _ => fields.extend([
                text("kvsname_max", MAX_WORLD_NAME_BYTES),
                text("keylen_max", MAX_KEY_BYTES),
                text("vallen_max", MAX_VALUE_BYTES),
            ]),
        },
    }
    fields
}

fn second(request: &Request, outcome: Outcome) -> Fields {
    let mut fields = vec![("cmd", [&request.command[..], b"-response"].concat())];
    fields.extend(request.thread.clone().map(|thread| ("thrid", thread)));
    fields.push(text("rc", -i32::from(matches!(outcome, Outcome::Failed(_)))));
    match outcome {
        Outcome::Done => {}
        Outcome::Failed(reason) => fields.push(text("errmsg", reason)),
        Outcome::Found(None) => fields.push(text("found", "FALSE")),
        Outcome::Found(Some(value)) => fields.extend([text("found", "TRUE"), ("value", value.to_vec())]),
        // Clients differ in where they look for it.
        Outcome::Port(port) => {
            fields.extend([text("found", "TRUE"), ("port", port.to_vec()), ("value", port.to_vec())])
        }
        Outcome::Place { name, .. } if request.command == b"job-getid" => fields.push(text("jobid", name)),
        Outcome::Place { rank, size, application, .. } => fields.extend([
            text("pmi-version", 2),
            text("pmi-subversion", 0),
            text("rank", rank),
            text("size", size),
            text("appnum", application),
            text("debugged", "FALSE"),
            text("pmiverbose", "FALSE"),
        ]),
    }
    fields
}

fn line(fields: Fields) -> Vec<u8> {
    let words: Vec<_> = fields.iter().map(|(key, value)| [key.as_bytes(), b"=", value].concat()).collect();
    let mut line = words.join(&b' ');
    line.push(b'\n');
    line
}

fn counted(fields: Fields) -> Vec<u8> {
    let mut body = Vec::new();
    for (key, value) in fields {
        let pieces: Vec<_> = value.split(|&byte| byte == b';').collect();
        body.extend([key.as_bytes(), b"=", &pieces.join(&b";;"[..]), b";"].concat());
    }
    [format!("{:<LENGTH_BYTES$}", body.len()).into_bytes(), body].concat()
}
