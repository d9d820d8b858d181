//! The list of a record's fields, which is run to write the record and to describe it.

use drover_model::Timestamp;
use serde_json::{Value, json};

use super::data::insert;
use super::{Data, Number, Record, Schemas, Shape, add_property, list_of, one_of};
use crate::{Dialect, Version};

/// A path with `/` in it puts the field within nested objects. A getter is not called for a description.
pub struct Fields<'a, 'b, T> {
    record: Option<&'a T>,
    dialect: Dialect,
    sink: Sink<'b>,
}

enum Sink<'b> {
    Data(&'b mut Vec<(&'static str, Data)>),
    Schema(&'b mut Value, &'b mut Schemas),
}

impl<T: Record> Fields<'_, '_, T> {
    pub(crate) fn write(record: &T, dialect: Dialect) -> Vec<(&'static str, Data)> {
        let mut object = Vec::new();
        T::fields(&mut Fields { record: Some(record), dialect, sink: Sink::Data(&mut object) });
        object
    }

    pub(crate) fn describe(schemas: &mut Schemas) -> Value {
        let (mut object, dialect) = (json!({ "type": "object" }), schemas.version.into());
        T::fields(&mut Fields { record: None, dialect, sink: Sink::Schema(&mut object, schemas) });
        object
    }
}

impl<'a, T> Fields<'a, '_, T> {
    pub fn version(&self) -> Version {
        self.dialect.version
    }

    pub fn put<S: Shape>(&mut self, path: &'static str, about: &str, get: impl FnOnce(&'a T) -> S) {
        let data = self.record.map(|record| get(record).data(self.dialect));
        self.sink.add(path, about, data, &S::schema);
    }

    /// `None` is the type's empty value or, for a record, no field at all.
    pub fn maybe<S: Shape>(&mut self, path: &'static str, about: &str, get: impl FnOnce(&'a T) -> Option<S>) {
        let data = self.record.and_then(|record| match get(record) {
            Some(value) => Some(value.data(self.dialect)),
            None => S::absent(self.dialect),
        });
        self.sink.add(path, about, data, &S::schema);
    }

    /// Text that is not set when it is empty, so that `+complex` makes it null.
    pub fn text<S: ToString>(&mut self, path: &'static str, about: &str, get: impl FnOnce(&'a T) -> S) {
        self.maybe(path, about, |it| Some(get(it).to_string()).filter(|text| !text.is_empty()));
    }

    /// An instant, which is 0 where there is none.
    pub fn time(&mut self, path: &'static str, about: &str, get: impl FnOnce(&'a T) -> Option<Timestamp>) {
        self.put(path, about, |it| Number::Set(get(it).unwrap_or_default()));
    }

    /// Text for something that Drover does not have.
    pub fn no_text(&mut self, path: &'static str) {
        self.maybe(path, "Not used", |_| None::<String>);
    }

    /// A field for something that Drover does not have. It holds what Slurm gives where that is not in use.
    pub fn unused<S: Shape>(&mut self, path: &'static str, value: S) {
        self.put(path, "Not used", |_| value);
    }

    /// Slurm's schema requires some nested fields under their whole paths, as keys that Slurm never sends.
    /// They are null here, and are only there so that a reply passes a validator.
    pub fn misnamed(&mut self, paths: &[&'static str]) {
        match &mut self.sink {
            Sink::Data(object) => object.extend(paths.iter().map(|path| (*path, Data::Null))),
            Sink::Schema(..) => {}
        }
    }

    /// A list of words from among `all`.
    pub fn flags<I: IntoIterator<Item = &'static str>>(
        &mut self,
        path: &'static str,
        about: &str,
        all: &[&str],
        get: impl FnOnce(&'a T) -> I,
    ) {
        let data =
            self.record.map(|record| Data::List(get(record).into_iter().map(|it| word(all, it)).collect()));
        self.sink.add(path, about, data, &|_| list_of(one_of(all)));
    }

    /// One word from among `all`.
    pub fn word(
        &mut self,
        path: &'static str,
        about: &str,
        all: &[&str],
        get: impl FnOnce(&'a T) -> &'static str,
    ) {
        self.sink.add(path, about, self.record.map(|record| word(all, get(record))), &|_| one_of(all));
    }

    /// The fields of another record, as this one's own.
    pub fn flatten<U: Record + 'a>(&mut self, get: impl FnOnce(&'a T) -> &'a U) {
        let sink = match &mut self.sink {
            Sink::Data(object) => Sink::Data(object),
            Sink::Schema(object, schemas) => Sink::Schema(object, schemas),
        };
        U::fields(&mut Fields { record: self.record.map(get), dialect: self.dialect, sink });
    }
}

fn word(all: &[&str], word: &'static str) -> Data {
    debug_assert!(all.contains(&word), "{word} is not among {all:?}");
    Data::word(word)
}

impl Sink<'_> {
    fn add(
        &mut self,
        path: &'static str,
        about: &str,
        data: Option<Data>,
        schema: &dyn Fn(&mut Schemas) -> Value,
    ) {
        match self {
            Self::Data(object) => data.into_iter().for_each(|data| insert(object, path, data)),
            Self::Schema(object, schemas) => add_property(object, path, about, schema(schemas)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Limit(Option<u32>);

    impl Record for Limit {
        const NAME: &'static str = "limit";

        fn fields(f: &mut Fields<Self>) {
            f.put("max/jobs", "Jobs", |it| Number::or_infinite(it.0));
            f.maybe("name", "Its name", |_| None::<String>);
            if f.version() > Version::V40 {
                f.flags("max/flags", "Flags", &["A", "B"], |_| ["B"]);
            }
        }
    }

    #[test]
    fn one_list_gives_the_data_and_the_schema_of_each_version() {
        let written = |dialect| serde_json::to_string(&Limit(None).data(dialect)).unwrap();
        assert_eq!(
            written(Version::V40.into()),
            r#"{"max":{"jobs":{"set":false,"infinite":true,"number":0}},"name":""}"#
        );
        assert_eq!(
            written(Dialect { version: Version::V41, is_complex: true }),
            r#"{"max":{"jobs":"Infinity","flags":["B"]},"name":null}"#
        );
        let flags = |version| {
            let schema = Fields::<Limit>::describe(&mut Schemas::new(version));
            schema["properties"]["max"]["properties"]["flags"]["items"]["enum"].clone()
        };
        assert_eq!([flags(Version::V40), flags(Version::V41)], [Value::Null, json!(["A", "B"])]);
    }
}
