//! The names of the MPI services, for `--mpi` and `MpiDefault`.

use drover_model::Mpi;

pub const TYPES: &[(&str, Mpi)] = &[("none", Mpi::None), ("pmix", Mpi::Pmix), ("pmi2", Mpi::Pmi2)];
pub(crate) const NO_CRAY: &str = "Cray's own PMI is not served";
/// One server speaks to the clients of every version, so all of these mean `pmix`.
const PMIX_VERSIONS: [&str; 5] = ["pmix_v2", "pmix_v3", "pmix_v4", "pmix_v5", "pmix_v6"];

pub(crate) fn named(name: &str) -> Option<Mpi> {
    let plain = TYPES.iter().find(|(word, _)| *word == name).map(|(_, mpi)| *mpi);
    plain.or(PMIX_VERSIONS.contains(&name).then_some(Mpi::Pmix))
}

/// The value of `MpiDefault`, which may be empty or start with `mpi/`.
pub(crate) fn setting(text: &str) -> Result<Mpi, String> {
    match text.strip_prefix("mpi/").unwrap_or(text) {
        "" => Ok(Mpi::None),
        "cray_shasta" => Err(NO_CRAY.into()),
        name => named(&name.to_ascii_lowercase()).ok_or_else(|| "expected one of none, pmi2, pmix".into()),
    }
}

/// As `scontrol show config` has it.
pub(crate) fn shown(mpi: Mpi) -> &'static str {
    TYPES.iter().find(|(_, it)| *it == mpi && mpi != Mpi::None).map_or("", |(word, _)| word)
}

pub(crate) fn list() -> String {
    let types: String = TYPES.iter().map(|(word, _)| format!("\t{word}\n")).collect();
    format!(
        "MPI plugin types are...\n{types}specific pmix plugin versions available: {}\n",
        PMIX_VERSIONS.join(",")
    )
}
