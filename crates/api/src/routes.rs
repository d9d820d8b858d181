//! The table of operations, and which one a request is for.

use std::sync::LazyLock;

use serde_json::{Map, Value};

use crate::document::Envelope;
use crate::form::{Form, Inputs, Parse, Reading};
use crate::shape::{Record, Schemas, Shape};
use crate::{Call, Document, Fault, Origin, Version};

pub(crate) static ROUTES: LazyLock<Routes> = LazyLock::new(|| {
    let mut routes = Routes(Vec::new());
    crate::slurm::routes(&mut routes);
    crate::slurmdb::routes(&mut routes);
    routes
});

pub struct Routes(pub(crate) Vec<Operation>);

/// The query, which has the path's parameters too, and the body.
type Given = Result<(Value, Value), Fault>;
type Run = Box<dyn Fn(Call, Origin, Given) -> Document + Send + Sync>;

pub struct Operation {
    pub(crate) method: &'static str,
    /// `slurm` or `slurmdb`.
    pub(crate) half: &'static str,
    /// What follows the version, as the reference publishes it.
    pub(crate) path: &'static str,
    pub(crate) id: &'static str,
    pub(crate) summary: &'static str,
    pub(crate) since: Version,
    pub(crate) query: fn(&mut Schemas) -> Value,
    pub(crate) body: Option<fn(&mut Schemas) -> Value>,
    pub(crate) reply: fn(&mut Schemas) -> Value,
    run: Run,
}

impl Operation {
    pub fn since(&mut self, version: Version) {
        self.since = version;
    }
}

impl Routes {
    /// `line` is as `GET /slurm/job/{job_id}`, with no version. `id` ends the reference's `operationId`.
    /// The handler takes the query and the body, each of which may be `()`.
    pub fn add<Q: Form + 'static, B: Form + 'static, R: Record + Default + 'static>(
        &mut self,
        line: &'static str,
        id: &'static str,
        summary: &'static str,
        handler: fn(&mut Call, Q, B) -> Result<R, Fault>,
    ) -> &mut Operation {
        let (method, rest) = line.split_once(" /").expect("a route has a method and a path");
        let (half, path) = rest.split_once('/').expect("a path has two parts or more");
        let run = move |mut call: Call, origin, given: Given| {
            let answer = given.and_then(|(query, body)| {
                let (query, body) =
                    (Reading::read(&mut call, &query, true)?, Reading::read(&mut call, &body, false)?);
                handler(&mut call, query, body)
            });
            let placed = |fault: Fault| if fault.source.is_empty() { fault.at(id) } else { fault };
            Document::new(call, origin, answer.map_err(placed))
        };
        self.0.push_mut(Operation {
            method,
            half,
            path,
            id,
            summary,
            since: Version::V40,
            query: Inputs::<Q>::describe,
            body: (!B::NAME.is_empty()).then_some(<B as Parse>::schema),
            reply: <Envelope<R> as Shape>::schema,
            run: Box::new(run),
        })
    }
}

pub struct Route {
    operation: &'static Operation,
    pub version: Version,
    parameters: Vec<(&'static str, String)>,
}

/// `segments` are the parts of the path that are not empty, decoded.
pub fn route(method: &str, segments: &[&str]) -> Option<Route> {
    let [half, version, rest @ ..] = segments else { return None };
    let version = Version::named(version)?;
    let candidates =
        ROUTES.0.iter().filter(|it| (it.method, it.half) == (method, half) && it.since <= version);
    let routes = candidates.filter_map(|operation| {
        let (pattern, mut parameters) = (operation.path.split_terminator('/'), Vec::new());
        (pattern.clone().count() == rest.len()).then_some(())?;
        for (expected, given) in pattern.zip(rest) {
            match expected.strip_prefix('{') {
                Some(name) => parameters.push((name.trim_end_matches('}'), given.to_string())),
                None => (expected == *given).then_some(())?,
            }
        }
        Some(Route { operation, version, parameters })
    });
    routes.min_by_key(|route| route.parameters.len())
}

impl Route {
    /// `query` is the pairs of the query string, decoded.
    pub fn run(
        self,
        call: Call,
        peer: String,
        query: Vec<(String, String)>,
        body: Result<Value, Fault>,
    ) -> Document {
        let mut fields = Map::new();
        for (name, text) in query {
            match fields.entry(name).or_insert(Value::Null) {
                first @ Value::Null => *first = text.into(),
                Value::Array(earlier) => earlier.push(text.into()),
                second => *second = vec![second.take(), text.into()].into(),
            }
        }
        fields.extend(self.parameters.into_iter().map(|(name, text)| (name.to_owned(), text.into())));
        let daemon = if self.operation.half == "slurm" { "slurmctld" } else { "slurmdbd" };
        (self.operation.run)(call, Origin::Http { daemon, peer }, body.map(|body| (fields.into(), body)))
    }
}
