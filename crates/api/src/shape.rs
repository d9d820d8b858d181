//! What a reply is made of.

mod data;
mod fields;
mod values;

use std::collections::BTreeMap;

pub use data::Data;
pub use fields::Fields;
use serde_json::{Value, json};
pub(crate) use values::minutes;
pub use values::{Number, Rows};

use crate::{Dialect, Version};

pub trait Shape {
    fn schema(schemas: &mut Schemas) -> Value;

    fn data(&self, dialect: Dialect) -> Data;

    /// What stands for `None`. With nothing here, the field is left out.
    fn absent(_: Dialect) -> Option<Data> {
        None
    }
}

pub trait Record: Sized {
    /// Its name among the schemas, after the version.
    const NAME: &'static str;

    fn fields(f: &mut Fields<Self>);
}

impl<T: Record> Record for &T {
    const NAME: &'static str = T::NAME;

    fn fields(f: &mut Fields<Self>) {
        f.flatten(|record| *record);
    }
}

impl<T: Record> Shape for T {
    fn schema(schemas: &mut Schemas) -> Value {
        schemas.named(T::NAME, Fields::<T>::describe)
    }

    fn data(&self, dialect: Dialect) -> Data {
        Data::Object(Fields::write(self, dialect))
    }
}

/// The named schemas of one version.
pub struct Schemas {
    pub version: Version,
    pub(crate) all: BTreeMap<String, Value>,
}

impl Schemas {
    pub(crate) fn new(version: Version) -> Self {
        Self { version, all: BTreeMap::new() }
    }

    /// A reference to the schema of this name.
    pub fn named(&mut self, name: &str, describe: impl FnOnce(&mut Self) -> Value) -> Value {
        let name = format!("{}_{name}", self.version);
        let schema = describe(self);
        let earlier = self.all.insert(name.clone(), schema);
        debug_assert!(
            earlier.is_none_or(|earlier| earlier == self.all[&name]),
            "two shapes are named {name}"
        );
        json!({ "$ref": format!("#/components/schemas/{name}") })
    }
}

/// Puts a field into an object's schema, beneath any objects that its path names.
pub(crate) fn add_property(object: &mut Value, path: &str, about: &str, mut schema: Value) {
    let (name, rest) = path.split_once('/').filter(|_| !is_phrase(path)).unwrap_or((path, ""));
    let property = &mut object["properties"][name];
    if !rest.is_empty() {
        property["type"] = "object".into();
        return add_property(property, rest, about, schema);
    }
    // OpenAPI 3.0 ignores what stands beside a reference, but readers of the file do not.
    schema["description"] = about.into();
    *property = schema;
}

/// Slurm names some parameters by a phrase, in which a `/` is no step.
pub(crate) fn is_phrase(path: &str) -> bool {
    path.contains(' ')
}

pub(crate) fn list_of(items: Value) -> Value {
    json!({ "type": "array", "items": items })
}

pub(crate) fn one_of(words: &[&str]) -> Value {
    json!({ "type": "string", "enum": words })
}
