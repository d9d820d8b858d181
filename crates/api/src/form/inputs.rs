//! The list of a form's fields, which is run to read the form and to describe it.

use serde_json::{Map, Value, json};

use super::{Csv, Form, Parse, Reading, excerpt};
use crate::shape::{Schemas, add_property, list_of, one_of};
use crate::{Fault, Version};

/// What a setter returns: nothing, or whether the value will do and if not, why.
pub trait Verdict {
    fn into_result(self, at: &Reading) -> Result<(), Fault>;
}

impl Verdict for () {
    fn into_result(self, _: &Reading) -> Result<(), Fault> {
        Ok(())
    }
}

impl Verdict for Result<(), String> {
    fn into_result(self, at: &Reading) -> Result<(), Fault> {
        self.map_err(|why| at.fault(why))
    }
}

impl Verdict for Result<(), Fault> {
    fn into_result(self, at: &Reading) -> Result<(), Fault> {
        self.map_err(|fault| fault.at(at.place()))
    }
}

/// A path with `/` in it finds the field within nested objects. Setters run in the order of the list.
pub struct Inputs<'a, 'b, T>(Mode<'a, 'b, T>);

enum Mode<'a, 'b, T> {
    Read(&'a mut T, &'a mut Source<'b>),
    Describe(&'a mut Value, &'a mut Schemas),
}

struct Source<'b> {
    object: &'b Value,
    at: Reading<'b>,
    known: Vec<&'static str>,
    fault: Option<Fault>,
}

impl<T: Form> Inputs<'_, '_, T> {
    pub(super) fn read(object: &Value, at: &mut Reading) -> Result<T, Fault> {
        let fields = object
            .as_object()
            .ok_or_else(|| at.fault(format_args!("expected an object, not {}", excerpt(object))))?;
        let at = Reading { version: at.version, is_query: at.is_query, path: at.path.clone(), warn: at.warn };
        let (mut form, mut source) = (T::default(), Source { object, at, known: Vec::new(), fault: None });
        T::inputs(&mut Inputs(Mode::Read(&mut form, &mut source)));
        let unknown = check_unknown(fields, &source.known, &mut source.at);
        source.fault.map_or(unknown, Err).map(|()| form)
    }

    pub(crate) fn describe(schemas: &mut Schemas) -> Value {
        let mut object = json!({ "type": "object" });
        T::inputs(&mut Inputs(Mode::Describe(&mut object, schemas)));
        object
    }
}

fn check_unknown(fields: &Map<String, Value>, known: &[&str], at: &mut Reading) -> Result<(), Fault> {
    for (name, value) in
        fields.iter().filter(|(name, value)| !known.contains(&name.as_str()) && !value.is_null())
    {
        let inner = Vec::from_iter(
            known.iter().filter_map(|path| path.strip_prefix(name.as_str())?.strip_prefix('/')),
        );
        at.within(format_args!("/{}", excerpt(name)), |at| match value {
            _ if inner.is_empty() => {
                at.warn(format_args!("Ignoring unknown field \"{}\"", excerpt(name)));
                Ok(())
            }
            Value::Object(fields) => check_unknown(fields, &inner, at),
            _ => Err(at.fault(format_args!("expected an object, not {}", excerpt(value)))),
        })?;
    }
    Ok(())
}

impl Source<'_> {
    fn read(&mut self, path: &'static str, read: &mut dyn FnMut(&Value, &mut Reading) -> Result<(), Fault>) {
        self.known.push(path);
        let mut steps = path.split(|it| it == '/' && !crate::shape::is_phrase(path));
        let found = steps.try_fold(self.object, |object, name| object.get(name));
        if let Some(value) = found.filter(|value| !value.is_null() && self.fault.is_none()) {
            self.fault = self.at.within(format_args!("/{path}"), |at| read(value, at)).err();
        }
    }
}

impl<T> Inputs<'_, '_, T> {
    pub fn version(&self) -> Version {
        match &self.0 {
            Mode::Read(_, source) => source.at.version,
            Mode::Describe(_, schemas) => schemas.version,
        }
    }

    /// For a field that needs a schema of its own, or that warns.
    pub fn custom(
        &mut self,
        path: &'static str,
        about: &str,
        schema: &dyn Fn(&mut Schemas) -> Value,
        read: &dyn Fn(&mut T, &Value, &mut Reading) -> Result<(), Fault>,
    ) {
        match &mut self.0 {
            Mode::Read(form, source) => source.read(path, &mut |value, at| read(form, value, at)),
            Mode::Describe(object, schemas) => add_property(object, path, about, schema(schemas)),
        }
    }

    pub fn take<P: Parse, V: Verdict>(
        &mut self,
        path: &'static str,
        about: &str,
        set: impl Fn(&mut T, P) -> V,
    ) {
        self.custom(path, about, &P::schema, &|form, value, at| {
            set(form, P::parse(value, at)?).into_result(at)
        });
    }

    /// A list of the table's words, in any case. The setter gets what they stand for.
    pub fn flags<F: Clone, V: Verdict>(
        &mut self,
        path: &'static str,
        about: &str,
        table: &[(&str, F)],
        set: impl Fn(&mut T, Vec<F>) -> V,
    ) {
        let words = || Vec::from_iter(table.iter().map(|(word, _)| *word));
        self.custom(path, about, &|_| list_of(one_of(&words())), &|form, value, at| {
            let meaning =
                |given: &String| match table.iter().find(|(word, _)| word.eq_ignore_ascii_case(given)) {
                    Some((_, meaning)) => Ok(meaning.clone()),
                    None => Err(Fault::unknown_flag(given, &words())),
                };
            match Csv::parse(value, at)?.0.iter().map(meaning).collect() {
                Ok(meanings) => set(form, meanings).into_result(at),
                Err(fault) => Err(fault.at(at.place())),
            }
        });
    }

    /// A field for something that Drover cannot do. It is refused unless it asks for nothing, as the fields
    /// that a generated client fills in do.
    pub fn refuse<P: Parse>(&mut self, path: &'static str, why: &str) {
        self.custom(path, &format!("Refused: {why}"), &P::schema, &|_, value, at| match is_blank(value) {
            true => Ok(()),
            false => Err(Fault::unsupported(format_args!("{path}: {why}")).at(at.place())),
        });
    }

    /// A field that it is harmless to ignore. Any value but a blank one draws a warning.
    pub fn inert<P: Parse>(&mut self, path: &'static str, why: &str) {
        self.custom(path, &format!("No effect: {why}"), &P::schema, &|_, value, at| {
            if !is_blank(value) {
                at.warn(format_args!("{path} has no effect: {why}"));
            }
            Ok(())
        });
    }

    /// A field of the record that a GET gave, which a client may send back and which cannot be set.
    pub fn read_only(&mut self, path: &'static str) {
        if let Mode::Read(_, source) = &mut self.0 {
            source.known.push(path);
        }
    }

    /// For a form that means something else when it is given nothing at all.
    pub fn if_empty(&mut self, set: impl FnOnce(&mut T)) {
        if let Mode::Read(form, source) = &mut self.0
            && source.object.as_object().is_some_and(Map::is_empty)
        {
            set(form);
        }
    }

    /// The fields of another form, as this one's own.
    pub fn flatten<U: Form>(&mut self, part: impl FnOnce(&mut T) -> &mut U) {
        U::inputs(&mut Inputs(match &mut self.0 {
            Mode::Read(form, source) => Mode::Read(part(form), source),
            Mode::Describe(object, schemas) => Mode::Describe(object, schemas),
        }));
    }
}

/// Whether it asks for nothing.
pub fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => true,
        Value::Bool(true) => false,
        Value::Number(number) => number.as_f64() == Some(0.0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.iter().all(|(name, value)| name == "set" || is_blank(value)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::shape::Number;

    #[derive(Debug, Default, PartialEq)]
    struct Order {
        limit: Number<u32>,
        names: Vec<String>,
        mail: Vec<u8>,
    }

    impl Form for Order {
        const NAME: &'static str = "order";

        fn inputs(f: &mut Inputs<Self>) {
            f.take("max/time", "Minutes", |it, limit| it.limit = limit);
            f.take("names", "Names", |it, Csv(names)| it.names = names);
            f.flags("mail", "When", &[("BEGIN", 1), ("END", 2)], |it, mail| it.mail = mail);
            f.refuse::<String>("container", "there are none");
        }
    }

    fn read(value: Value) -> Result<(Order, Vec<String>), String> {
        let mut warnings = Vec::new();
        let warn = &mut |source, _| warnings.push(source);
        let order = Order::parse(
            &value,
            &mut Reading { version: Version::V42, is_query: false, path: "#".into(), warn },
        );
        order.map(|order| (order, warnings)).map_err(|fault| fault.source)
    }

    /// API-2
    #[test]
    fn an_unknown_field_is_a_warning_and_a_bad_value_names_its_place() {
        let given = json!({ "max": { "time": "5", "size": 1 }, "names": ["a,b", "c"], "mail": "end", "container": "" });
        let order =
            Order { limit: Number::Set(5), names: ["a", "b", "c"].map(String::from).into(), mail: vec![2] };
        assert_eq!(read(given), Ok((order, vec!["#/max/time/".into(), "#/max/size/".into()])));
        for (given, place) in [
            (json!({ "max": { "time": "5x" } }), "#/max/time/"),
            (json!({ "max": { "time": -1 } }), "#/max/time/"),
            (json!({ "max": { "time": 1.5 } }), "#/max/time/"),
            (json!({ "max": 5 }), "#/max/"),
            (json!({ "names": ["a", "\0"] }), "#/names[1]/"),
            (json!({ "mail": ["NEVER"] }), "#/mail/"),
            (json!({ "container": "x" }), "#/container/"),
            (json!([]), "#/"),
        ] {
            assert_eq!(read(given).unwrap_err(), place);
        }
    }

    #[test]
    fn a_number_may_be_plain_or_wrapped() {
        for (given, expected) in [
            (json!(7), Number::Set(7)),
            (json!({ "set": true, "number": 7 }), Number::Set(7)),
            (json!({ "number": 7 }), Number::Set(7)),
            (json!({ "set": false, "infinite": false, "number": 7 }), Number::Unset),
            (json!({ "set": true, "infinite": true }), Number::Infinite),
            (json!("Infinity"), Number::Infinite),
        ] {
            assert_eq!(read(json!({ "max": { "time": given } })).unwrap().0.limit, expected);
        }
    }
}
