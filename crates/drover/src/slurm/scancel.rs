//! `scancel`.

use std::ffi::OsString;

use drover_slurm::Failure;

pub fn main(_arguments: &[OsString]) -> Result<(), Failure> {
    Err(Failure::error(1, "scancel", "this command is not built yet"))
}
