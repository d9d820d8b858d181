use std::collections::BTreeSet;

use boon::{Compiler, Schemas};
use serde_json::{Value, json};

use crate::yaml::tests::{SAMPLES, as_json, problems, setting_keys};

fn schema() -> Value {
    serde_json::from_str(&super::schema()).unwrap()
}

fn validator() -> impl Fn(&Value) -> Result<(), String> {
    let (mut compiler, mut schemas) = (Compiler::new(), Schemas::new());
    compiler.add_resource("urn:blueprint", schema()).unwrap();
    let index = compiler.compile("urn:blueprint", &mut schemas).unwrap();
    move |value| schemas.validate(value, index).map_err(|error| format!("{error:#}"))
}

#[test]
fn the_checked_in_copy_is_current() {
    let is_current = include_str!("../../../../docs/blueprint.schema.json") == super::schema();
    assert!(is_current, "run: cargo run -p drover -- schema > docs/blueprint.schema.json");
}

/// The keys that the parser takes at `path` on any cloud, which it lists when it meets one that it lacks.
fn parser_keys(path: &[&str]) -> BTreeSet<String> {
    const STRANGER: &str = "zzzzzzzzzzzz";
    if path == ["settings"] {
        // Too many for one message.
        return setting_keys();
    }
    let mut keys = BTreeSet::new();
    for cloud in [
        json!({ "aws": { "region": "us-east-1" } }),
        json!({ "gcp": { "region": "us-east1", "project": "my-project" } }),
        json!({ "oci": { "region": "us-ashburn-1", "compartment": "ocid1.tenancy.oc1..a" } }),
        json!({ "local": { "machines": { "m": { "cpus": 1, "memory": "1G" } } } }),
    ] {
        let mut file = json!({ "name": "lab", "cloud": cloud, "pools": { "x": {} } });
        let parent = path.iter().fold(&mut file, |node, key| &mut node[key]);
        if !parent.is_object() {
            *parent = json!({});
        }
        parent[STRANGER] = 1.into();
        let start = format!("has no key `{STRANGER}`; the keys are ");
        for problem in problems(&file.to_string()) {
            keys.extend(
                problem.split_once(&start).into_iter().flat_map(|(_, all)| all.split(", ")).map(Into::into),
            );
        }
    }
    keys
}

/// Returns how many keys it compared.
fn compare(node: &Value, path: &[&str], manual: &BTreeSet<&str>) -> usize {
    let properties = Vec::from_iter(node["properties"].as_object().into_iter().flatten());
    let listed = BTreeSet::from_iter(properties.iter().map(|(key, _)| key.to_string()));
    assert_eq!(listed, parser_keys(path), "the schema, then the parser, at {path:?}");
    let mut count = properties.len();
    for (key, child) in properties {
        assert!(child["description"].as_str().is_some_and(|it| it.ends_with('.')), "{path:?} {key}");
        assert!(manual.contains(key.as_str()), "the manual lacks {key}");
        count += compare(child, &[path, &[key]].concat(), manual);
    }
    if node["additionalProperties"].is_object() {
        count += compare(&node["additionalProperties"], &[path, &["x"]].concat(), manual);
    }
    count
}

#[test]
fn the_schema_the_parser_and_the_manual_have_the_same_keys() {
    let manual = [
        include_str!("../../../../docs/blueprint.md"),
        include_str!("../../../../docs/site-scripts.md"),
        include_str!("../../../../docs/preemption.md"),
        include_str!("../../../../docs/topology.md"),
        include_str!("../../../../docs/accounts.md"),
        include_str!("../../../../docs/priority.md"),
    ];
    let words = manual.iter().flat_map(|it| it.split(|c: char| !c.is_alphanumeric() && !"_-".contains(c)));
    assert!(compare(&schema(), &[], &words.collect()) > 200);
}

#[test]
fn valid_files_pass_the_schema() {
    let validate = validator();
    let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples")).unwrap();
    let paths =
        folder.map(|entry| entry.unwrap().path()).filter(|it| it.extension().is_some_and(|it| it == "yaml"));
    let mut files = Vec::from_iter(paths.map(|path| std::fs::read_to_string(path).unwrap()));
    assert!(files.len() >= 4);
    files.extend(crate::Starter::ALL.map(|it| it.text(None, None)));
    files.extend(SAMPLES.map(str::to_owned));
    for text in files {
        assert_eq!(problems(&text), [""; 0]);
        assert_eq!(validate(&as_json(&text)), Ok(()), "{text}");
    }
}

#[test]
fn the_schema_refuses_wrong_keys_and_kinds() {
    let validate = validator();
    let file = |pool: &str, rest: &str| {
        as_json(&format!(
            "name: a\ncloud: {{aws: {{region: r}}}}\npools: {{p: {{machines: m, {pool}}}}}\n{rest}"
        ))
    };
    for (pool, rest) in
        [("max: '${n}'", "head: {public: FILL-IN}"), ("max: 1, markets: [FILL-IN]", "login: FILL-IN")]
    {
        assert_eq!(validate(&file(pool, rest)), Ok(()));
    }
    for (pool, rest) in [
        ("min: 1", ""),
        ("max: many", ""),
        ("max: -1", ""),
        ("max: 1, mxa: 1", ""),
        ("max: 1, markets: [cheap]", ""),
        ("max: 1, idle_timeout: 30", ""),
        ("max: 1", "head: {boot_disk: 50GB}"),
        ("max: 1", "head: m6i.large"),
        ("max: 1", "users: {ada: {uid: 0}}"),
        ("max: 1", "backend: {s3: {bucket: b}}"),
    ] {
        assert!(validate(&file(pool, rest)).is_err(), "{pool} {rest}");
    }
}
