//! A whole reply: the answer, with what every reply has beside it. And the text of requests and replies.

use std::io::{self, Write};

use serde_json::Value;

use crate::call::Warning;
use crate::shape::{Data, Fields, Record, Shape};
use crate::{Call, Caller, Fault, Syntax, Version};

/// What a reply says of the request.
pub enum Origin {
    /// With its arguments.
    Command(Vec<String>),
    Http {
        daemon: &'static str,
        peer: String,
    },
}

pub struct Document {
    pub status: u16,
    /// The first that it lists.
    pub fault: Option<Fault>,
    data: Data,
}

pub(crate) struct Envelope<R> {
    answer: R,
    meta: Meta,
    errors: Vec<Fault>,
    warnings: Vec<Warning>,
}

struct Meta {
    origin: Origin,
    version: Version,
    caller: Caller,
    cluster: String,
}

impl Document {
    /// A failure has the fields of an empty answer, so that it fits the same schema.
    pub fn new<R: Record + Default>(mut call: Call, origin: Origin, answer: Result<R, Fault>) -> Self {
        let answer = answer.unwrap_or_else(|fault| {
            call.errors.insert(0, fault);
            R::default()
        });
        let fault = call.errors.first().cloned();
        let status = fault.as_ref().map_or(200, |fault| fault.status);
        // Where no controller has answered, a command must not wait for one again.
        let can_ask = status != 503 || matches!(origin, Origin::Http { .. });
        let cluster = can_ask.then(|| call.cluster_name().ok()).flatten().unwrap_or_default();
        let Call { caller, dialect, errors, warnings, .. } = call;
        let meta = Meta { origin, version: dialect.version, caller, cluster };
        Self { status, fault, data: Envelope { answer, meta, errors, warnings }.data(dialect) }
    }

    /// These fields of one of its `Rows`. A row that is like the last is left out, as most of an array's are.
    pub(crate) fn distinct_rows(&self, list: &str, fields: &[&str]) -> Vec<Value> {
        let (Data::Object(all), mut rows) = (&self.data, Vec::new()) else { return Vec::new() };
        let Some((_, Data::Lazy(length, row))) = all.iter().find(|(name, _)| *name == list) else {
            return rows;
        };
        for mut row in (0..*length).map(row) {
            if let Data::Object(own) = &mut row {
                own.retain(|(name, _)| fields.contains(name));
            }
            let row = serde_json::to_value(row).unwrap_or_default();
            if rows.last() != Some(&row) {
                rows.push(row);
            }
        }
        rows
    }

    /// `out` should have a buffer.
    pub fn write(&self, syntax: Syntax, is_compact: bool, mut out: &mut dyn Write) -> io::Result<()> {
        match syntax {
            Syntax::Json if is_compact => serde_json::to_writer(&mut out, &self.data)?,
            Syntax::Json => serde_json::to_writer_pretty(&mut out, &self.data)?,
            Syntax::Yaml => {
                // Bare, a time such as 1:30:00 would be a number to readers of YAML 1.1.
                let options = serde_saphyr::ser_options! { quote_all: true };
                return serde_saphyr::to_io_writer_with_options(&mut out, &self.data, options).map_err(
                    |error| match error {
                        serde_saphyr::ser::Error::IO { error } => error,
                        other => io::Error::other(other),
                    },
                );
            }
        }
        out.write_all(b"\n")
    }
}

/// An empty body is an empty object.
pub fn parse_body(syntax: Syntax, body: &[u8]) -> Result<Value, Fault> {
    let body = body.strip_prefix(b"\xef\xbb\xbf").unwrap_or(body);
    let parsed = match syntax {
        _ if body.trim_ascii().is_empty() => Ok(Value::Object(Default::default())),
        Syntax::Json => {
            serde_json::from_slice(body).map_err(|error| format!("the body is not JSON: {error}"))
        }
        Syntax::Yaml => {
            serde_saphyr::from_slice(body).map_err(|error| format!("the body is not YAML: {error}"))
        }
    };
    parsed.map_err(|why| Fault { status: 400, ..Fault::invalid(why) })
}

impl<R: Record> Record for Envelope<R> {
    const NAME: &'static str = R::NAME;

    fn fields(f: &mut Fields<Self>) {
        f.flatten(|it| &it.answer);
        f.put("meta", "About the request and the server", |it| &it.meta);
        f.put("errors", "Why it failed", |it| &it.errors[..]);
        f.put("warnings", "What did not stop it", |it| &it.warnings[..]);
    }
}

impl Meta {
    fn http(&self) -> Option<(&str, &str)> {
        if let Origin::Http { daemon, peer } = &self.origin { Some((daemon, peer)) } else { None }
    }
}

impl Record for Meta {
    const NAME: &'static str = "openapi_meta";

    fn fields(f: &mut Fields<Self>) {
        let part = |index| drover_slurm::VERSION.split('.').nth(index);
        f.maybe("plugin/type", "Which half of the API", |it| Some(format!("openapi/{}", it.http()?.0)));
        f.maybe("plugin/name", "The same in words", |it| Some(format!("Slurm OpenAPI {}", it.http()?.0)));
        f.put("plugin/data_parser", "The version of the data", |it| format!("data_parser/{}", it.version));
        f.put(
            "plugin/accounting_storage",
            "What Slurm says where it has accounting",
            |_| "accounting_storage/slurmdbd",
        );
        f.maybe("client/source", "The client's address", |it| Some(it.http()?.1));
        f.put("client/user", "The user", |it| &it.caller.name);
        f.put("client/group", "Their group", |it| &it.caller.group);
        f.maybe("command", "The words of the command", |it| match &it.origin {
            Origin::Command(words) => Some(&words[..]),
            Origin::Http { .. } => None,
        });
        f.maybe("slurm/version/major", "Of the release that Drover follows", |_| part(0));
        f.maybe("slurm/version/micro", "Of the same", |_| part(2));
        f.maybe("slurm/version/minor", "Of the same", |_| part(1));
        f.put("slurm/release", "The release of Slurm that Drover follows", |_| drover_slurm::VERSION);
        f.put("slurm/cluster", "The cluster's name", |it| &it.cluster);
    }
}

/// The answer of an operation that has nothing to tell.
impl Record for () {
    const NAME: &'static str = "openapi_resp";

    fn fields(_: &mut Fields<Self>) {}
}
