//! Options that choose nodes by their place in the network, or by their own data.

use std::time::Duration;

use drover_model::Nearness;

use super::{Given, Options, Row, set, works};
use crate::getopt::Takes::Value;
use crate::{Failure, values};

#[rustfmt::skip]
pub const ROWS: &[Row] = &[
    works("extra", Value("TEXT"), "Record a text, which filters nodes by their Extra if the site has extra_constraints",
        |o, v| set(&mut o.request.resources.extra, v.name()?)).all(),
    works("segment", Value("N"), "With block topology, take nodes in groups of N that each lie in one block", segment).all(),
    works("switches", Value("N[@TIME]"), "With tree topology, wait up to TIME for nodes under at most N leaf switches",
        switches).sbatch(&["SBATCH_REQ_SWITCH", "SBATCH_WAIT4SWITCH"]).srun(&["SLURM_REQ_SWITCH", "SLURM_WAIT4SWITCH"])
        .salloc(&["SALLOC_REQ_SWITCH", "SALLOC_WAIT4SWITCH"]),
];

fn nearness(options: &mut Options) -> &mut Nearness {
    options.request.resources.nearness.get_or_insert_default()
}

fn segment(options: &mut Options, given: &Given) -> Result<(), Failure> {
    let size: u16 = values::number(given.text()).ok_or_else(|| given.invalid())?;
    set(&mut nearness(options).segment, Some(size.into()).filter(|&size| size > 0))
}

/// A variable that ends in `WAIT4SWITCH` comes as `@TIME`.
fn switches(options: &mut Options, given: &Given) -> Result<(), Failure> {
    let (count, time) =
        given.text().split_once('@').map_or((given.text(), None), |(count, time)| (count, Some(time)));
    if !count.is_empty() || time.is_none() {
        nearness(options).switches = Some(given.number(count, 1)?);
    }
    if let Some(time) = time {
        let seconds = values::duration_seconds(time).ok_or_else(|| given.invalid())?;
        nearness(options).switch_wait = Some(Duration::from_secs(seconds));
    }
    Ok(())
}
