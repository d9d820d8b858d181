//! `--json` and `--yaml`, for every command that has them.

use std::io::{BufWriter, Write};

use drover_api::shape::Record;
use drover_api::{Call, Caller, Document, Fault, Origin, Syntax};
use drover_model::Gid;
use drover_slurm::Failure;
use drover_slurm::structured::{Choice, Structured};
use drover_wire::Client;

use super::{output_failure, users, warn};

/// Prints what `answer` gives. A fault is printed within the document, and on stderr too.
pub fn print<R: Record + Default>(
    (command, asked): (&str, &Structured),
    words: Vec<String>,
    client: &mut Client,
    answer: impl FnOnce(&mut Call) -> Result<R, Fault>,
) -> Result<(), Failure> {
    let dialect = match asked.choose(command)? {
        Choice::Dialect(dialect, warnings) => {
            warn(&warnings);
            dialect
        }
        Choice::List { heading, versions } => {
            warn(heading);
            return super::print(versions);
        }
    };
    let caller = Caller::new(users::current_uid(), Gid(nix::unistd::getgid().as_raw()));
    let mut call = Call::new(client, caller, dialect);
    let answer = answer(&mut call);
    let document = Document::new(call, Origin::Command(words), answer);
    let is_compact =
        asked.syntax == Syntax::Json && std::env::var("SLURM_JSON").is_ok_and(|it| it == "compact");
    let mut out = BufWriter::with_capacity(1 << 16, std::io::stdout().lock());
    document.write(asked.syntax, is_compact, &mut out).and_then(|()| out.flush()).map_err(output_failure)?;
    document
        .fault
        .map_or(Ok(()), |fault| Err(Failure::error(1, command, fault.error).hint(fault.description)))
}
