//! The values that forms are built from. As in Slurm, one of the wrong type is converted where it can be.

use serde_json::{Value, json};

use super::{Parse, Reading, excerpt};
use crate::Fault;
use crate::shape::{Number, Schemas, Shape, list_of};

impl Reading<'_> {
    fn converted(&mut self, expected: &str, value: &Value) {
        if !self.is_query {
            self.warn(format_args!("Expected {expected} but got {}", excerpt(value)));
        }
    }

    fn mismatch(&self, expected: &str, value: &Value) -> Fault {
        Fault::unconvertible(format_args!("expected {expected}, not {}", excerpt(value))).at(self.place())
    }
}

impl Parse for String {
    fn schema(schemas: &mut Schemas) -> Value {
        <Self as Shape>::schema(schemas)
    }

    fn parse(value: &Value, at: &mut Reading) -> Result<Self, Fault> {
        match value {
            // No command line could have held one, and no program could be given it.
            Value::String(text) if text.contains('\0') => Err(at.fault("text cannot hold a NUL character")),
            Value::String(text) => Ok(text.clone()),
            Value::Number(_) | Value::Bool(_) => {
                at.converted("a string", value);
                Ok(value.to_string())
            }
            _ => Err(at.mismatch("one string", value)),
        }
    }
}

impl Parse for bool {
    fn schema(schemas: &mut Schemas) -> Value {
        <Self as Shape>::schema(schemas)
    }

    fn parse(value: &Value, at: &mut Reading) -> Result<Self, Fault> {
        let word = match value {
            Value::Bool(it) => return Ok(*it),
            Value::String(word) => word.to_ascii_lowercase(),
            other => excerpt(other),
        };
        let meaning = match word.as_str() {
            "" => at.is_query,
            "true" | "t" | "yes" | "y" | "on" | "1" => true,
            "false" | "f" | "no" | "n" | "off" | "0" => false,
            _ => return Err(at.mismatch("true or false", value)),
        };
        at.converted("a boolean", value);
        Ok(meaning)
    }
}

macro_rules! integers {
    ($($kind:ty),*) => {$(
        impl Parse for $kind {
            fn schema(schemas: &mut Schemas) -> Value {
                <Self as Shape>::schema(schemas)
            }

            fn parse(value: &Value, at: &mut Reading) -> Result<Self, Fault> {
                let expected = || format!("a whole number from {} to {}", Self::MIN, Self::MAX);
                integer(value, at).and_then(|it| it.try_into().ok()).ok_or_else(|| at.mismatch(&expected(), value))
            }
        }
    )*};
}

integers!(u8, u16, i32, u32, i64, u64);

fn integer(value: &Value, at: &mut Reading) -> Option<i128> {
    match value {
        Value::Number(number) => {
            number.as_i128().or_else(|| number.as_f64().filter(|it| it.fract() == 0.0).map(|it| it as i128))
        }
        Value::String(text) => text.trim().parse().ok().inspect(|_| at.converted("an integer", value)),
        _ => None,
    }
}

impl Parse for f64 {
    fn schema(schemas: &mut Schemas) -> Value {
        <Self as Shape>::schema(schemas)
    }

    fn parse(value: &Value, at: &mut Reading) -> Result<Self, Fault> {
        let number = match value {
            Value::String(text) => text.trim().parse().ok().inspect(|_| at.converted("a number", value)),
            other => other.as_f64(),
        };
        number.filter(|it: &f64| it.is_finite()).ok_or_else(|| at.mismatch("a number", value))
    }
}

impl<T: Parse + Shape + Default> Parse for Number<T> {
    fn schema(schemas: &mut Schemas) -> Value {
        <Self as Shape>::schema(schemas)
    }

    fn parse(value: &Value, at: &mut Reading) -> Result<Self, Fault> {
        let is_one_of = |words: &[&str]| {
            value.as_str().is_some_and(|it| words.iter().any(|word| word.eq_ignore_ascii_case(it)))
        };
        if is_one_of(&["infinity", "infinite", "unlimited", "inf"]) {
            return Ok(Self::Infinite);
        }
        let Value::Object(fields) = value else {
            return if is_one_of(&[""]) { Ok(Self::Unset) } else { T::parse(value, at).map(Self::Set) };
        };
        let field = |name| fields.get(name).filter(|value: &&Value| !value.is_null());
        let mut flag = |name| {
            field(name).map(|it| at.within(format_args!("/{name}"), |at| bool::parse(it, at))).transpose()
        };
        match (flag("infinite")?, flag("set")?, field("number")) {
            (Some(true), ..) => Ok(Self::Infinite),
            (_, Some(false), _) | (_, None, None) => Ok(Self::Unset),
            (_, Some(true), None) => Err(at.fault("`set` is true, and there is no `number`")),
            (.., Some(number)) => at.within("/number", |at| T::parse(number, at)).map(Self::Set),
        }
    }
}

/// A lone value counts as a list of one.
impl<T: Parse> Parse for Vec<T> {
    fn schema(schemas: &mut Schemas) -> Value {
        list_of(T::schema(schemas))
    }

    fn parse(value: &Value, at: &mut Reading) -> Result<Self, Fault> {
        let Value::Array(items) = value else { return Ok(vec![T::parse(value, at)?]) };
        let read = |(index, item)| at.within(format_args!("[{index}]"), |at| T::parse(item, at));
        items.iter().enumerate().map(read).collect()
    }
}

/// Names, in a list or with commas between them. In a query, a key that is repeated adds to them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Csv(pub Vec<String>);

impl Parse for Csv {
    fn schema(schemas: &mut Schemas) -> Value {
        <Vec<String> as Parse>::schema(schemas)
    }

    fn parse(value: &Value, at: &mut Reading) -> Result<Self, Fault> {
        let texts = Vec::<String>::parse(value, at)?;
        let names =
            texts.iter().flat_map(|text| text.split(',')).map(str::trim).filter(|name| !name.is_empty());
        Ok(Self(names.map(str::to_owned).collect()))
    }
}

/// Anything, as it came.
impl Parse for Value {
    fn schema(_: &mut Schemas) -> Value {
        json!({})
    }

    fn parse(value: &Value, _: &mut Reading) -> Result<Self, Fault> {
        Ok(value.clone())
    }
}
