//! One use of an option, and the ways to read its value.

use drover_model::limits::{MAX_COMPONENTS, MAX_TEXT_BYTES};
use drover_model::{
    Distribution, IndexSet, LimitedResource, MiB, NodeCount, TimeLimit, Timestamp, WarningSignal,
};

use super::{Caller, Command};
use crate::Failure;
use crate::conf::LIMIT_NAMES;
use crate::values::{self, Tense};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Variable,
    /// A flag or a directive.
    Written,
}

pub struct Given<'a> {
    pub command: Command,
    pub option: &'static str,
    pub value: Option<&'a str>,
    pub caller: &'a Caller,
}

impl Given<'_> {
    pub fn text(&self) -> &str {
        self.value.unwrap_or_default()
    }

    pub fn invalid(&self) -> Failure {
        self.command.misuse(format_args!("Invalid --{} specification", self.option))
    }

    /// For a value that Slurm takes and Drover does not.
    pub fn unsupported(&self, why: &str) -> Failure {
        self.command.unsupported(format_args!("--{}={}", self.option, self.text()), why)
    }

    /// A name, path or comment. An empty one undoes an earlier one.
    pub fn name(&self) -> Result<Option<String>, Failure> {
        let what = format!("the value of --{}", self.option);
        self.command.within_limit(&what, self.text().len(), MAX_TEXT_BYTES)?;
        Ok(self.value.filter(|text| !text.is_empty()).map(Into::into))
    }

    /// What the value stands for, of these words. The empty word stands for no value.
    pub fn one_of<T: Copy>(&self, words: &[(&str, T)]) -> Result<T, Failure> {
        let known = words.iter().find(|(word, _)| word.eq_ignore_ascii_case(self.text()));
        known.map(|(_, meaning)| *meaning).ok_or_else(|| self.invalid())
    }

    pub fn count(&self) -> Result<Option<u32>, Failure> {
        self.number(self.text(), 1).map(Some)
    }

    pub fn number(&self, text: &str, least: u32) -> Result<u32, Failure> {
        let option = self.option;
        match text.trim_start().parse::<u128>().map(i32::try_from) {
            Ok(Ok(number)) if number.unsigned_abs() >= least => Ok(number.unsigned_abs()),
            Ok(Err(_)) => {
                Err(self.command.error(format_args!("Numeric argument ({text}) too large for --{option}.")))
            }
            _ => Err(self.command.error(format_args!("Invalid numeric value \"{text}\" for --{option}."))),
        }
    }

    pub fn time_limit(&self) -> Result<Option<TimeLimit>, Failure> {
        values::time_limit(self.text()).map(Some).ok_or_else(|| self.invalid())
    }

    pub fn memory(&self) -> Result<Option<MiB>, Failure> {
        values::memory(self.text()).map(Some).ok_or_else(|| self.invalid())
    }

    pub fn date(&self) -> Result<Option<Timestamp>, Failure> {
        values::date(self.text(), self.caller.now, &(self.caller.zone)(), Tense::Future).map(Some).map_err(
            |error| {
                let failure = self.invalid();
                Failure { stderr: format!("{error}\n{}", failure.stderr), ..failure }
            },
        )
    }

    pub fn node_count(&self) -> Result<Option<NodeCount>, Failure> {
        values::node_count(self.text()).map(Some).map_err(|error| self.command.misuse(error))
    }

    pub fn groups(&self) -> Result<IndexSet, Failure> {
        let list = self.text().trim_start_matches('[').trim_end_matches(']');
        let groups = values::indexes(list).filter(|groups| groups.last() < Some(MAX_COMPONENTS as u32));
        groups.ok_or_else(|| self.command.error(format_args!("Invalid --het-group value: {}", self.text())))
    }

    pub fn signal(&self) -> Result<Option<WarningSignal>, Failure> {
        match values::warning_signal(self.text()) {
            Some(warning) if !warning.batch_shell || self.command == Command::Sbatch => Ok(Some(warning)),
            _ => Err(self.invalid()),
        }
    }

    pub fn nice(&self) -> Result<i32, Failure> {
        const MOST: u32 = 2_147_483_645;
        let nice: i128 = self.value.unwrap_or("100").parse().map_err(|_| self.invalid())?;
        let nice = i32::try_from(nice).ok().filter(|nice| nice.unsigned_abs() <= MOST);
        nice.ok_or_else(|| {
            self.command.misuse(format_args!("Invalid --nice value, out of range (+/- {MOST})"))
        })
    }

    pub fn priority(&self) -> Result<Option<u32>, Failure> {
        const TOP: u32 = u32::MAX - 2;
        match self.text() {
            text if text.eq_ignore_ascii_case("top") => Ok(Some(TOP)),
            text if text.starts_with('-') => Err(self.command.misuse("Priority must be >= 0")),
            text => values::number(text)
                .filter(|priority| *priority <= TOP)
                .map(Some)
                .ok_or_else(|| self.invalid()),
        }
    }

    /// How ranks are dealt to nodes. The later levels, which order a node's CPUs, are only checked here.
    pub fn distribution(&self) -> Result<Option<Distribution>, Failure> {
        let text = self.text().to_ascii_lowercase();
        let (packing, methods): (Vec<_>, Vec<_>) =
            text.split(',').partition(|word| ["pack", "nopack"].contains(word));
        let levels: Vec<_> = methods.first().unwrap_or(&"*").split(':').collect();
        let is_cpu_level = |level: &&str| ["*", "block", "cyclic", "fcyclic"].contains(level);
        if methods.len() > 1 || levels.len() > 3 || !levels.iter().skip(1).all(is_cpu_level) {
            return Err(self.invalid());
        }
        let size = match levels[..] {
            ["*" | "block", ..] if packing.contains(&"pack") => return Ok(Some(Distribution::Packed)),
            ["*", ..] if packing.is_empty() => return Ok(None),
            ["*" | "block", ..] => return Ok(Some(Distribution::Block)),
            ["cyclic", ..] => return Ok(Some(Distribution::Cyclic)),
            ["arbitrary" | "hostfile"] => return Ok(Some(Distribution::Arbitrary)),
            ["plane"] => self.caller.variable("SLURM_DIST_PLANESIZE"),
            [level] => Some(level.strip_prefix("plane=").ok_or_else(|| self.invalid())?),
            _ => return Err(self.invalid()),
        };
        let size = size.and_then(values::number).filter(|size| *size > 0);
        size.map(|size| Some(Distribution::Plane(size))).ok_or_else(|| {
            let mut failure = self.command.misuse("Invalid plane size or size not specified");
            failure.stderr += &self.invalid().stderr;
            failure
        })
    }

    pub fn resource_limits(&self) -> Result<Option<Vec<LimitedResource>>, Failure> {
        let named = |name: &str| {
            let known = LIMIT_NAMES.iter().find(|(known, _)| *known == name.trim_start_matches("RLIMIT_"));
            known.map(|(_, resource)| *resource).ok_or_else(|| {
                let mut failure = self.command.error(format_args!("Bad rlimit name: {name}"));
                failure.stderr +=
                    &self.command.error(format_args!("--propagate={} is not valid.", self.text())).stderr;
                failure
            })
        };
        Ok(Some(match self.text() {
            "" | "ALL" => LimitedResource::ALL.to_vec(),
            "NONE" => Vec::new(),
            list => list.split(',').map(named).collect::<Result<_, _>>()?,
        }))
    }
}
