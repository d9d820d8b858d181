//! `--json` and `--yaml`: which syntax, and which version of Slurm's data.

use std::fmt;

use crate::Failure;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Version {
    V40,
    V41,
    V42,
}

impl Version {
    pub const ALL: [Self; 3] = [Self::V40, Self::V41, Self::V42];
    pub const LATEST: Self = Self::V42;

    pub fn name(self) -> &'static str {
        match self {
            Self::V40 => "v0.0.40",
            Self::V41 => "v0.0.41",
            Self::V42 => "v0.0.42",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|version| version.name() == name)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// All that decides the shape of the data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dialect {
    pub version: Version,
    /// `+complex`: a number that may be unset or infinite is itself, null or "Infinity", not a record.
    pub is_complex: bool,
}

impl From<Version> for Dialect {
    fn from(version: Version) -> Self {
        Self { version, is_complex: false }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    Json,
    Yaml,
}

impl Syntax {
    pub fn media_type(self) -> &'static str {
        match self {
            Self::Json => "application/json",
            Self::Yaml => "application/yaml",
        }
    }
}

/// What one of the two options was given. As in Slurm, it is judged only when there is something to print.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Structured {
    pub syntax: Syntax,
    pub parser: Option<String>,
}

pub enum Choice {
    /// With any lines for stderr.
    Dialect(Dialect, String),
    /// The versions, for stdout, under a heading for stderr.
    List { heading: &'static str, versions: String },
}

impl Structured {
    pub fn new(syntax: Syntax, parser: Option<&str>) -> Self {
        Self { syntax, parser: parser.filter(|parser| !parser.is_empty()).map(str::to_owned) }
    }

    pub fn wants_list(&self) -> bool {
        self.parser.as_deref().is_some_and(|parser| parser.eq_ignore_ascii_case("list"))
    }

    pub fn choose(&self, command: &str) -> Result<Choice, Failure> {
        if self.wants_list() {
            let versions = Version::ALL.iter().rev().map(|it| format!("data_parser/{it}\n")).collect();
            return Ok(Choice::List { heading: "Possible data_parser plugins:\n", versions });
        }
        let mut words = self.parser.as_deref().unwrap_or("latest").split('+');
        let name = words.next().unwrap_or_default();
        let name = name.strip_prefix("data_parser/").unwrap_or(name);
        let is_latest = name.is_empty() || name.eq_ignore_ascii_case("latest");
        let version = Version::named(name).or(is_latest.then_some(Version::LATEST)).ok_or_else(|| {
            Failure::error(
                1,
                command,
                format_args!("load_plugins: unable to find plugin: data_parser/{name}"),
            )
            .hint(format_args!("the versions are {}", Version::ALL.map(Version::name).join(", ")))
        })?;
        let (mut dialect, mut warnings) = (Dialect::from(version), String::new());
        for flag in words {
            match flag.to_ascii_lowercase().as_str() {
                "complex" => dialect.is_complex = true,
                // These bear on requests and on the API's description, and a command has neither.
                "fast" | "prefer_refs" | "minimize_refs" | "inline_enums" => {}
                _ => {
                    warnings +=
                        &format!("{command}: warning: data_parser/{version} ignoring unknown flag {flag}\n")
                }
            }
        }
        Ok(Choice::Dialect(dialect, warnings))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(parser: &str) -> Option<(Version, bool, usize)> {
        match Structured::new(Syntax::Json, Some(parser)).choose("squeue").ok()? {
            Choice::Dialect(it, warnings) => Some((it.version, it.is_complex, warnings.lines().count())),
            Choice::List { .. } => None,
        }
    }

    #[test]
    fn a_parser_is_a_version_with_flags() {
        assert_eq!(chosen(""), Some((Version::V42, false, 0)));
        assert_eq!(chosen("latest+fast"), Some((Version::V42, false, 0)));
        assert_eq!(chosen("data_parser/v0.0.40+complex+odd"), Some((Version::V40, true, 1)));
        assert_eq!(chosen("v0.0.39"), None);
    }
}
