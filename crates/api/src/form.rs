//! What a request is made of. A body and a query are read alike, the query as an object of strings.

mod filters;
mod inputs;
mod values;

use std::fmt::Display;

pub use filters::{date, moment, node_names};
pub use inputs::{Inputs, Verdict, is_blank};
use serde_json::Value;
pub use values::Csv;

use crate::shape::Schemas;
use crate::{Call, Fault, Version};

pub trait Parse: Sized {
    fn schema(schemas: &mut Schemas) -> Value;

    fn parse(value: &Value, at: &mut Reading) -> Result<Self, Fault>;
}

/// An object. A field that is left out or null leaves the default as it is.
pub trait Form: Default {
    /// Its name among the schemas, after the version. No record may have the same.
    const NAME: &'static str;

    fn inputs(f: &mut Inputs<Self>);
}

/// For an operation that takes no query, or no body.
impl Form for () {
    const NAME: &'static str = "";

    fn inputs(_: &mut Inputs<Self>) {}
}

impl<T: Form> Parse for T {
    fn schema(schemas: &mut Schemas) -> Value {
        schemas.named(T::NAME, Inputs::<T>::describe)
    }

    fn parse(value: &Value, at: &mut Reading) -> Result<Self, Fault> {
        Inputs::read(value, at)
    }
}

/// A place in a request that is being read.
pub struct Reading<'a> {
    pub version: Version,
    /// Everything in a query is text, so a number that is written as text draws no warning.
    is_query: bool,
    path: String,
    warn: &'a mut dyn FnMut(String, String),
}

impl Reading<'_> {
    pub(crate) fn read<T: Parse>(call: &mut Call, value: &Value, is_query: bool) -> Result<T, Fault> {
        let version = call.version();
        let warn = &mut |source, text| call.warn_at(source, text);
        T::parse(value, &mut Reading { version, is_query, path: "#".into(), warn })
    }

    /// That the value here is wrong.
    pub fn fault(&self, why: impl Display) -> Fault {
        Fault::invalid(why).at(self.place())
    }

    pub fn warn(&mut self, text: impl Display) {
        let place = self.place();
        (self.warn)(place, text.to_string());
    }

    /// As the `source` of an error or a warning gives it.
    fn place(&self) -> String {
        format!("{}/", self.path)
    }

    fn within<T>(&mut self, step: impl Display, read: impl FnOnce(&mut Self) -> T) -> T {
        let length = self.path.len();
        self.path += &step.to_string();
        let result = read(self);
        self.path.truncate(length);
        result
    }
}

/// A value as a message quotes it.
pub fn excerpt(value: impl Display) -> String {
    let text = value.to_string();
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text,
    }
}
