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

/// For a command that has work to do before it prints, or prints more than once.
#[derive(Clone)]
pub struct Printer {
    asked: Structured,
    command: &'static str,
    words: Vec<String>,
}

impl Printer {
    /// There is none if neither option was given. A request for the list of versions ends the command here.
    pub fn new(
        command: &'static str,
        asked: Option<&Structured>,
        arguments: &[std::ffi::OsString],
    ) -> Result<Option<Self>, Failure> {
        let Some(asked) = asked.cloned() else { return Ok(None) };
        let arguments = arguments.iter().map(|word| word.to_string_lossy().into_owned());
        let printer = Self { asked, command, words: [command.into()].into_iter().chain(arguments).collect() };
        if printer.asked.wants_list() {
            return printer.print(&mut Client::from_environment(), |_| Ok(())).and(Err(Failure::silent(0)));
        }
        Ok(Some(printer))
    }

    pub fn print<R: Record + Default>(
        &self,
        client: &mut Client,
        answer: impl FnOnce(&mut Call) -> Result<R, Fault>,
    ) -> Result<(), Failure> {
        print((self.command, &self.asked), self.words.clone(), client, answer)
    }
}
