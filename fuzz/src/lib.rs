//! What `scripts/fuzz` runs. A target panics if the product does, or if a result breaks a rule.

mod cluster;
mod commands;
mod files;
mod import;
mod input;
mod messages;
mod pmi;
mod submit;
mod values;
mod workload;

pub struct Target {
    pub name: &'static str,
    pub run: fn(&[u8]),
    /// Valid inputs to start from.
    pub seeds: fn() -> Vec<Vec<u8>>,
}

pub const TARGETS: &[Target] = &[
    Target { name: "messages", run: messages::run, seeds: messages::seeds },
    Target { name: "requests", run: messages::serve, seeds: messages::requests },
    Target { name: "submit", run: submit::run, seeds: submit::seeds },
    Target { name: "listings", run: commands::list, seeds: commands::listing_seeds },
    Target { name: "control", run: commands::control, seeds: commands::control_seeds },
    Target { name: "values", run: values::run, seeds: values::seeds },
    Target { name: "conf", run: files::conf, seeds: files::conf_seeds },
    Target { name: "blueprint", run: files::blueprint, seeds: files::blueprint_seeds },
    Target { name: "import", run: import::run, seeds: import::seeds },
    Target { name: "workload", run: workload::run, seeds: workload::seeds },
    Target { name: "pmi", run: pmi::run, seeds: pmi::seeds },
];

#[cfg(test)]
mod tests {
    use super::*;

    /// Each file in `regressions/TARGET` once broke that target.
    #[test]
    fn every_seed_and_past_failure_passes() {
        for target in TARGETS {
            (target.seeds)().iter().for_each(|seed| (target.run)(seed));
            let folder = format!("{}/regressions/{}", env!("CARGO_MANIFEST_DIR"), target.name);
            for entry in std::fs::read_dir(folder).into_iter().flatten() {
                let path = entry.unwrap().path();
                println!("{}", path.display());
                (target.run)(&std::fs::read(path).unwrap());
            }
        }
    }
}
