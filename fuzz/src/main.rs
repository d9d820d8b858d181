//! Runs the target that `FUZZ_TARGET` names under libFuzzer, after putting its seeds in `FUZZ_CORPUS`.
#![no_main]

use std::path::PathBuf;
use std::sync::LazyLock;

use drover_fuzz::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let Ok(name) = std::env::var("FUZZ_TARGET") else {
        TARGETS.iter().for_each(|target| println!("{}", target.name));
        std::process::exit(0);
    };
    TARGETS.iter().find(|target| target.name == name).expect("FUZZ_TARGET names a target")
});

fn write_seeds() {
    let seeds = (TARGET.seeds)();
    let Some(corpus) = std::env::var_os("FUZZ_CORPUS").map(PathBuf::from) else { return };
    for (at, seed) in seeds.iter().enumerate() {
        std::fs::write(corpus.join(format!("seed-{at}")), seed).expect("the corpus can be written");
    }
}

libfuzzer_sys::fuzz_target!(init: write_seeds(), |input: &[u8]| (TARGET.run)(input));
