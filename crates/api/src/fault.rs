//! An error as a reply lists it, with Slurm's number and words.

use std::fmt::Display;

use drover_model::Refusal;
use drover_slurm::messages::{self, codes};
use drover_wire::ClientError;

use crate::form::excerpt;
use crate::shape::{Fields, Record};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// For HTTP. Only a controller or store that is out of action gets one of 500 or above.
    pub status: u16,
    pub number: i32,
    pub error: &'static str,
    pub description: String,
    pub source: String,
}

impl Fault {
    pub fn new(status: u16, (number, error): (i32, &'static str), description: impl Display) -> Self {
        Self { status, number, error, description: description.to_string(), source: String::new() }
    }

    /// With the number that Slurm has for these words.
    pub fn worded(status: u16, error: &'static str, description: impl Display) -> Self {
        Self::new(status, codes::worded(error).unwrap_or((codes::ERROR, error)), description)
    }

    /// The request makes no sense.
    pub fn invalid(description: impl Display) -> Self {
        Self::new(422, (9000, "Query empty or not RFC7320 compliant"), description)
    }

    /// A value is not of its field's type.
    pub fn unconvertible(description: impl Display) -> Self {
        Self::new(422, (9202, "Unable to convert Data type"), description)
    }

    pub fn bad_job_id(text: &str) -> Self {
        Self::invalid(format_args!("\"{}\" is not a job's id", excerpt(text)))
    }

    pub fn unsupported(description: impl Display) -> Self {
        Self::worded(422, "Requested operation not supported on this system", description)
    }

    pub fn unknown_flag(given: &str, known: &[&str]) -> Self {
        let description = format!("Unknown flag \"{}\"; it may be {}", excerpt(given), known.join(", "));
        Self::new(422, (9207, "Data parser unable to parse invalid flag"), description)
    }

    pub fn unauthorized(description: impl Display) -> Self {
        Self::new(401, (1007, "Protocol authentication error"), description)
    }

    pub fn at(self, source: impl Into<String>) -> Self {
        Self { source: source.into(), ..self }
    }
}

impl From<Refusal> for Fault {
    fn from(refusal: Refusal) -> Self {
        use Refusal::*;
        let status = match refusal {
            AccessDenied | Private(_) | NotOwner | RebootDenied | NodeNotTrusted(_) => 403,
            UnknownJob | UnknownStep => 404,
            TooLarge { .. } => 413,
            RateLimited => 429,
            StoreFailed(_) | InDoubt(_) | NoLeader(_) => 503,
            _ => 422,
        };
        let words = messages::words(&refusal);
        let description = messages::advice(&refusal).unwrap_or_else(|| words.into());
        match refusal {
            Filtered { code, .. } => Self::new(status, (code, words), description),
            _ => Self::worded(status, words, description),
        }
    }
}

impl From<ClientError> for Fault {
    fn from(error: ClientError) -> Self {
        let code = match error {
            ClientError::Refused(refusal) => return refusal.into(),
            ClientError::Unreachable { .. } => (1800, "Unable to contact slurm controller (connect failure)"),
            ClientError::TimedOut => (5004, "Socket timed out on send/recv operation"),
            ClientError::Protocol(_) => (1000, "Unexpected message received"),
        };
        Self::new(503, code, error)
    }
}

impl Record for Fault {
    const NAME: &'static str = "openapi_error";

    fn fields(f: &mut Fields<Self>) {
        f.put("description", "The cause, and what would mend it", |it| &it.description);
        f.put("error_number", "Slurm's number for it", |it| it.number);
        f.put("error", "Slurm's words for that number", |it| it.error);
        f.put("source", "The part of the request, or the operation", |it| &it.source);
    }
}
