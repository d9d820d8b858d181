//! The API's description of itself.

use serde_json::{Map, Value, json};

use crate::routes::{Operation, ROUTES};
use crate::shape::Schemas;
use crate::{Syntax, Version};

pub fn specification() -> Value {
    let (mut paths, mut named) = (json!({}), Map::new());
    for version in Version::ALL {
        let mut schemas = Schemas::new(version);
        for operation in ROUTES.0.iter().filter(|operation| operation.since <= version) {
            let Operation { method, half, path, .. } = operation;
            paths[format!("/{half}/{version}/{path}")][method.to_lowercase()] =
                describe(operation, &mut schemas);
        }
        named.extend(schemas.all);
    }
    let header =
        |name, about| json!({ "type": "apiKey", "in": "header", "name": name, "description": about });
    json!({
        "openapi": "3.0.3",
        "info": {
            "title": "Slurm REST API",
            "description": format!("As Drover {} serves it", env!("CARGO_PKG_VERSION")),
            // Clients read the release and the halves from this.
            "version": format!("Slurm-{}&openapi/slurmctld&openapi/slurmdbd", drover_slurm::VERSION),
        },
        "servers": [{ "url": "/" }],
        "tags": [
            { "name": "slurm", "description": "The cluster as it is now" },
            { "name": "slurmdb", "description": "Accounts, and the history" },
        ],
        "security": [{ "user": [], "token": [] }, { "token": [] }, { "bearerAuth": [] }],
        "paths": paths,
        "components": {
            "schemas": named,
            "securitySchemes": {
                "user": header("X-SLURM-USER-NAME", "The token's user or, with an administrator's token, any user"),
                "token": header("X-SLURM-USER-TOKEN", "A token, as from `scontrol token`"),
                "bearerAuth": { "type": "http", "scheme": "bearer", "bearerFormat": "JWT" },
            },
        },
    })
}

fn describe(operation: &Operation, schemas: &mut Schemas) -> Value {
    let Operation { half, path, id, summary, .. } = operation;
    let content = |schema: Value| {
        Map::from_iter(
            [Syntax::Json, Syntax::Yaml].map(|it| (it.media_type().to_owned(), json!({ "schema": schema }))),
        )
    };
    let query = (operation.query)(schemas);
    let parameters = query["properties"].as_object().into_iter().flatten().map(|(name, schema)| {
        let is_in_path = path.contains(&format!("{{{name}}}"));
        let place = if is_in_path { "path" } else { "query" };
        json!({ "name": name, "in": place, "required": is_in_path, "description": schema["description"], "schema": schema })
    });
    let reply = content((operation.reply)(schemas));
    let mut described = json!({
        "tags": [half],
        "operationId": format!("{half}_{}_{id}", schemas.version.name().replace('.', "")),
        "summary": summary,
        "parameters": Vec::from_iter(parameters),
        "responses": {
            "200": { "description": "It was done", "content": reply },
            "default": { "description": "It failed, and `errors` says why", "content": reply },
        },
    });
    if let Some(body) = operation.body {
        described["requestBody"] = json!({ "content": content(body(schemas)) });
    }
    described
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn each_operation_has_its_own_id_and_declares_the_parameters_in_its_path() {
        let (whole, mut ids) = (specification(), BTreeSet::new());
        for (path, methods) in whole["paths"].as_object().unwrap() {
            for operation in methods.as_object().unwrap().values() {
                assert!(ids.insert(operation["operationId"].to_string()), "{path}");
                let in_path =
                    operation["parameters"].as_array().unwrap().iter().filter(|it| it["in"] == "path");
                assert_eq!(in_path.count(), path.matches('{').count(), "{path}");
            }
        }
        assert!(ids.contains("\"slurm_v0040_get_licenses\""));
    }
}
