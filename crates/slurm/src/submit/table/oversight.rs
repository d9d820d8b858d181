//! How closely a job's use of memory and time is watched.

use super::{Row, set, works};
use crate::Failure;
use crate::conf::value::usage_interval;
use crate::getopt::Takes::{OptionalValue, Value};
use crate::submit::given::Given;

#[rustfmt::skip]
pub const ROWS: &[Row] = &[
    works("acctg-freq", Value("task=SECONDS"), "Sample usage at least this often; 0 only at the end, unless sampling limits memory",
        |o, v| set(&mut o.request.oversight.usage_interval, interval(v)?))
        .sbatch(&["SBATCH_ACCTG_FREQ"]).srun(&["SLURM_ACCTG_FREQ"]).salloc(&["SALLOC_ACCTG_FREQ"]),
    works("oom-kill-step", OptionalValue("0|1"), "End the whole step when one of its processes is killed for memory",
        |o, v| set(&mut o.request.oversight.oom_kills_step, Some(v.one_of(&[("", true), ("1", true), ("0", false)])?)))
        .all().srun(&["SLURM_OOMKILLSTEP"]),
];

fn interval(given: &Given) -> Result<Option<u32>, Failure> {
    usage_interval(given.text()).map_err(|_| {
        given.command.misuse(format_args!("Invalid --acctg-freq specification: {}", given.text()))
    })
}
