//! The dashboard's files, and the routes that its pages call. Those are its own, and may change with it.

mod job;
mod jobs;
mod node;
mod output;
mod overview;

use drover_api::Fault;
use drover_model::accounting::AdminLevel;
use drover_model::{Cost, Refusal, Timestamp, TokenOrder};
use drover_slurm::display::Clock;
use drover_wire::{Client, ClientError};
use jiff::tz::TimeZone;
pub use output::read_output;
use serde_json::{Value, json};

use crate::Server;
use crate::exchange::{Asked, refusal};
use crate::identity::Visitor;
use crate::reply::Reply;

macro_rules! assets {
    ($($name:literal),*) => { &[$(($name, include_bytes!(concat!("../assets/", $name)))),*] };
}

static ASSETS: &[(&str, &[u8])] = assets![
    "index.html",
    "icon.svg",
    "style.css",
    "app.js",
    "charts.js",
    "dom.js",
    "format.js",
    "job.js",
    "jobs.js",
    "node.js",
    "output.js",
    "overview.js",
    "server.js",
    "widgets.js"
];

/// With its media type. They hold nothing of the cluster, so they need no token.
pub fn asset(path: &[&str]) -> Option<(&'static str, &'static [u8])> {
    let name = match path {
        [] => "index.html",
        ["assets", name] => name,
        _ => return None,
    };
    let media_type = match name.rsplit_once('.')?.1 {
        "html" => "text/html; charset=utf-8",
        "css" => "text/css; charset=utf-8",
        "svg" => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    ASSETS.iter().find(|(known, _)| *known == name).map(|(_, bytes)| (media_type, *bytes))
}

pub fn sign_in(server: &Server, asked: &Asked) -> Result<Reply, Fault> {
    match server.own_client().secret(TokenOrder::Redeem(field(asked, "code")?)) {
        Err(ClientError::Refused(Refusal::Declined(reason))) => Err(Fault::unauthorized(reason)),
        token => Ok(Reply::json(&json!({ "token": token? }))),
    }
}

/// What a route has to work with.
struct Page<'a> {
    client: &'a mut Client,
    visitor: &'a Visitor,
    asked: &'a Asked,
    /// In the browser's time zone.
    clock: Clock,
}

pub fn answer(
    server: &Server,
    client: &mut Client,
    visitor: &Visitor,
    asked: &Asked,
) -> Result<Reply, Fault> {
    let zone = asked.parameter("zone").and_then(|name| TimeZone::get(name).ok());
    let clock = Clock::new(drover_wire::now(), zone.unwrap_or(TimeZone::UTC), Some("%Y-%m-%d %H:%M:%S"));
    let page = &mut Page { client, visitor, asked, clock };
    let mut value = match (asked.method.as_str(), &asked.path()[1..]) {
        ("GET", ["me"]) => json!({ "user": visitor.caller.name, "cluster": visitor.cluster }),
        ("GET", ["overview"]) => overview::cluster(page)?,
        ("GET", ["trend"]) => overview::trend(page)?,
        ("GET", ["jobs"]) => jobs::search(page)?,
        ("GET", ["jobs", id]) => job::describe(page, id)?,
        ("GET", ["jobs", id, "script"]) => job::script(page, id)?,
        ("GET", ["jobs", id, "output"]) => return output::follow(page, &server.host.binary, id),
        ("POST", ["jobs", id, verb]) => job::act(page, id, verb)?,
        ("GET", ["nodes", name]) => node::describe(page, name)?,
        ("GET", ["nodes", name, "history"]) => node::history(page, name)?,
        ("GET", ["nodes", name, "console"]) => node::live_console(page, name)?,
        ("POST", ["nodes", name, verb]) => node::act(page, name, verb)?,
        _ => return Err(refusal(404, "the dashboard has no such route")),
    };
    value["now"] = millis(page.clock.now);
    Ok(Reply::json(&value))
}

impl Page<'_> {
    /// It decides only which buttons are shown. The controller judges each action.
    fn level(&mut self) -> Result<AdminLevel, Fault> {
        if self.visitor.is_root {
            return Ok(AdminLevel::Administrator);
        }
        let name = drover_model::UserName::from(self.visitor.caller.name.as_str());
        let items = self.client.accounts([name.clone()].into())?;
        let level = items.iter().find_map(|item| match item {
            drover_model::Item::User(user) if user.name == name => Some(user.level),
            _ => None,
        });
        Ok(level.unwrap_or_default())
    }

    fn why(&mut self, subject: &str) -> Result<String, Fault> {
        Ok(drover_why::explain(self.client, subject, &self.clock)?)
    }
}

fn field(asked: &Asked, name: &str) -> Result<String, Fault> {
    let body = drover_api::parse_body(drover_api::Syntax::Json, &asked.body)?;
    let text = body[name].as_str().map(str::trim).filter(|text| !text.is_empty() && !text.contains('\0'));
    text.map(str::to_owned).ok_or_else(|| refusal(422, format_args!("give a {name}")))
}

/// `None` for what the site keeps from this user.
fn unless_private<T>(answer: Result<T, ClientError>) -> Result<Option<T>, Fault> {
    match answer {
        Err(ClientError::Refused(Refusal::Private(_))) => Ok(None),
        answer => Ok(Some(answer?)),
    }
}

fn millis(at: Timestamp) -> Value {
    if at == Timestamp::MAX { Value::Null } else { at.0.into() }
}

fn cost(Cost { known, is_partial }: Cost) -> Value {
    json!({ "dollars": known.dollars(), "isPartial": is_partial })
}
