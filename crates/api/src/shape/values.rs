//! The shapes that records are built from.

use std::rc::Rc;

use drover_model::{TimeLimit, Timestamp};
use serde_json::{Value, json};

use super::{Data, Schemas, Shape, list_of};
use crate::Dialect;

macro_rules! scalars {
    ($($kind:ty: $schema:tt, $variant:ident;)*) => {$(
        impl Shape for $kind {
            fn schema(_: &mut Schemas) -> Value {
                json!($schema)
            }

            fn data(&self, _: Dialect) -> Data {
                Data::$variant((*self).into())
            }

            fn absent(dialect: Dialect) -> Option<Data> {
                Some(Self::default().data(dialect))
            }
        }
    )*};
}

scalars! {
    bool: { "type": "boolean" }, Bool;
    u8: { "type": "integer", "format": "int32" }, Unsigned;
    u16: { "type": "integer", "format": "int32" }, Unsigned;
    i32: { "type": "integer", "format": "int32" }, Signed;
    u32: { "type": "integer", "format": "int64" }, Unsigned;
    u64: { "type": "integer", "format": "int64" }, Unsigned;
    i64: { "type": "integer", "format": "int64" }, Signed;
    f64: { "type": "number", "format": "double" }, Real;
}

macro_rules! texts {
    ($($kind:ty),*) => {$(
        impl Shape for $kind {
            fn schema(_: &mut Schemas) -> Value {
                json!({ "type": "string" })
            }

            fn data(&self, _: Dialect) -> Data {
                Data::Text(self.to_string().into())
            }

            fn absent(dialect: Dialect) -> Option<Data> {
                Some(if dialect.is_complex { Data::Null } else { Data::word("") })
            }
        }
    )*};
}

texts!(String, &String, &str);

/// In seconds since 1970.
impl Shape for Timestamp {
    fn schema(schemas: &mut Schemas) -> Value {
        i64::schema(schemas)
    }

    fn data(&self, _: Dialect) -> Data {
        Data::Signed(self.seconds())
    }

    fn absent(dialect: Dialect) -> Option<Data> {
        i64::absent(dialect)
    }
}

impl<T: Shape> Shape for &[T] {
    fn schema(schemas: &mut Schemas) -> Value {
        list_of(T::schema(schemas))
    }

    fn data(&self, dialect: Dialect) -> Data {
        Data::List(self.iter().map(|item| item.data(dialect)).collect())
    }

    fn absent(_: Dialect) -> Option<Data> {
        Some(Data::List(Vec::new()))
    }
}

impl<T: Shape> Shape for Vec<T> {
    fn schema(schemas: &mut Schemas) -> Value {
        <&[T]>::schema(schemas)
    }

    fn data(&self, dialect: Dialect) -> Data {
        self.as_slice().data(dialect)
    }

    fn absent(dialect: Dialect) -> Option<Data> {
        <&[T]>::absent(dialect)
    }
}

/// A list that may be long. Each item is turned into data only as it is written, and a clone is cheap.
pub struct Rows<T>(Rc<Vec<T>>);

impl<T> Default for Rows<T> {
    fn default() -> Self {
        Self(Rc::default())
    }
}

impl<T> Clone for Rows<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> FromIterator<T> for Rows<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self(Rc::new(items.into_iter().collect()))
    }
}

impl<T> std::ops::Deref for Rows<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T: Shape + 'static> Shape for Rows<T> {
    fn schema(schemas: &mut Schemas) -> Value {
        <&[T]>::schema(schemas)
    }

    fn data(&self, dialect: Dialect) -> Data {
        let items = self.0.clone();
        Data::Lazy(items.len(), Box::new(move |index| items[index].data(dialect)))
    }
}

/// A number that may be unset or infinite.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Number<T> {
    #[default]
    Unset,
    Infinite,
    Set(T),
}

impl<T> Number<T> {
    pub fn or_unset(number: Option<T>) -> Self {
        number.map_or(Self::Unset, Self::Set)
    }

    pub fn or_infinite(number: Option<T>) -> Self {
        number.map_or(Self::Infinite, Self::Set)
    }

    pub fn finite(self) -> Option<T> {
        if let Self::Set(number) = self { Some(number) } else { None }
    }
}

pub fn minutes(limit: TimeLimit) -> Number<u32> {
    match limit {
        TimeLimit::Minutes(minutes) => Number::Set(minutes),
        TimeLimit::Unlimited => Number::Infinite,
    }
}

impl<T: Shape + Default> Shape for Number<T> {
    fn schema(schemas: &mut Schemas) -> Value {
        let number = T::schema(schemas);
        let name = format!("{}_no_val", number["format"].as_str().unwrap_or_default());
        schemas.named(&name, |_| {
            json!({ "type": "object", "properties": {
                "set": { "type": "boolean", "description": "Whether `number` counts" },
                "infinite": { "type": "boolean", "description": "Whether there is no limit" },
                "number": number,
            }})
        })
    }

    fn data(&self, dialect: Dialect) -> Data {
        let (set, infinite, number) = match self {
            Self::Unset if dialect.is_complex => return Data::Null,
            Self::Infinite if dialect.is_complex => return Data::word("Infinity"),
            Self::Set(number) if dialect.is_complex => return number.data(dialect),
            Self::Set(number) => (true, false, number.data(dialect)),
            _ => (false, matches!(self, Self::Infinite), T::default().data(dialect)),
        };
        Data::Object(vec![("set", Data::Bool(set)), ("infinite", Data::Bool(infinite)), ("number", number)])
    }
}
