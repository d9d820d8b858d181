//! The routes for programs: Slurm's REST API, its description, and the metrics.

use std::sync::LazyLock;

use bytes::Bytes;
use drover_api::{Call, Fault, Syntax};
use drover_wire::{Client, ClientError, Request};
use http::header::{ACCEPT, CONTENT_TYPE};

use crate::exchange::{Asked, refusal};
use crate::identity::{Visitor, header};
use crate::reply::Reply;

static SPECIFICATION: LazyLock<Bytes> = LazyLock::new(|| drover_api::specification().to_string().into());

pub fn answer(client: &mut Client, visitor: Visitor, asked: &Asked) -> Result<Reply, Fault> {
    match (asked.method.as_str(), &asked.path()[..]) {
        // JSON is YAML too.
        ("GET", ["openapi" | "openapi.json" | "openapi.yaml"] | ["openapi", "v3"]) => {
            Ok(Reply::whole(Syntax::Json.media_type(), SPECIFICATION.clone()))
        }
        ("GET", ["metrics"]) => match client.call(&Request::Metrics)? {
            drover_wire::Reply::Metrics(text) => {
                Ok(Reply::whole("application/openmetrics-text; version=1.0.0; charset=utf-8", text))
            }
            _ => Err(ClientError::unexpected().into()),
        },
        (method, path) => {
            let route = drover_api::route(method, path).ok_or_else(|| {
                refusal(404, "Unable find requested URL. Please view /openapi/v3 for API reference.")
            })?;
            let syntax = header(&asked.headers, ACCEPT).map_or(Some(Syntax::Json), accepted);
            let syntax =
                syntax.ok_or_else(|| refusal(406, "replies are application/json or application/yaml"))?;
            let given = header(&asked.headers, CONTENT_TYPE).and_then(syntax_of).unwrap_or(Syntax::Json);
            let call = Call::new(client, visitor.caller, route.version.into()).in_cluster(visitor.cluster);
            let body = drover_api::parse_body(given, &asked.body);
            let document = route.run(call, asked.peer.to_string(), asked.query.clone(), body);
            let status = document.status;
            Ok(Reply::written(
                status,
                syntax.media_type(),
                Box::new(move |out| document.write(syntax, true, out)),
            ))
        }
    }
}

fn syntax_of(media_type: &str) -> Option<Syntax> {
    match media_type.split(';').next()?.trim().to_ascii_lowercase().as_str() {
        "application/json" | "application/jsonrequest" | "application/*" | "*/*" => Some(Syntax::Json),
        "application/yaml" | "application/x-yaml" | "text/yaml" => Some(Syntax::Yaml),
        _ => None,
    }
}

/// The first of those with the highest quality.
fn accepted(list: &str) -> Option<Syntax> {
    let quality = |range: &str| {
        range.split(';').find_map(|it| it.trim().strip_prefix("q=")?.parse().ok()).unwrap_or(1f32)
    };
    let offers =
        list.split(',').filter_map(|range| Some((syntax_of(range)?, quality(range)))).filter(|it| it.1 > 0.0);
    offers.min_by(|one, other| other.1.total_cmp(&one.1)).map(|(syntax, _)| syntax)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_client_chooses_the_syntax() {
        let lists = [
            "text/html,*/*;q=0.8",
            "application/json;q=0.5, Application/YAML",
            "text/yaml, */*",
            "text/html, */*;q=0",
        ];
        assert_eq!(lists.map(accepted), [Some(Syntax::Json), Some(Syntax::Yaml), Some(Syntax::Yaml), None]);
    }
}
