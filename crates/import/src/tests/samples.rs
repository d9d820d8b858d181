//! Real sites' files, which are not ours to ship. `DROVER_TEST_IMPORTS` names their folder.

use std::fs;
use std::path::{Path, PathBuf};

use drover_model::{Market, MountSource, TimeLimit};

use super::Outcome;
use crate::{Source, import};

fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

fn changed(path: &Path, change: fn(&str) -> String) -> Outcome {
    let read = |path: &Path| fs::read(path).map(|bytes| change(&String::from_utf8_lossy(&bytes)));
    let imported = import(&[Source::new(path, &read(path).unwrap())], &read);
    Outcome::new(imported.unwrap_or_else(|why| panic!("{}: {why}", path.display())))
}

#[test]
fn every_sample_imports_with_its_values() {
    let Some(folder) = std::env::var_os("DROVER_TEST_IMPORTS").map(PathBuf::from) else {
        return eprintln!("DROVER_TEST_IMPORTS is not set, so no sample was imported");
    };
    let of = |name: &str| changed(&folder.join(name), str::to_owned);

    let it = of("toolkit/spot-a100.yaml");
    let pool = it.pool("a2_spot_nodeset");
    assert_eq!((pool.min, pool.max, &pool.machines[..]), (0, 200, &["a2-highgpu-1g".into()][..]));
    assert_eq!(pool.search.markets, [Market::Spot]);
    assert_eq!(pool.search.zones, ["europe-west4-b", "europe-west4-a", "europe-west4-c"].map(Into::into));
    assert_eq!(
        (pool.build.image.as_deref(), pool.build.local_ssds, pool.build.fast_network),
        (Some("ml-slurm"), 1, true)
    );
    assert!(it.text.contains("sh -c \"$(curl -fsSL https://"));
    assert_eq!(it.loaded.config.storage[0].source, MountSource::Nfs("10.178.0.2:/nfsshare".into()));
    assert_eq!(it.blanks(), ["cloud.gcp.project", "backend.gcs.bucket"]);
    assert!(it.partition("gpua100spot").is_default);
    assert_eq!(of("toolkit/hpc-enterprise-slurm.yaml").pool("a2_8_nodeset").search.zones.len(), 4);
    assert_eq!(
        of("toolkit/htc-slurm.yaml").partition("compute").pools,
        ["c2s60".into(), "compute_nodeset_c2s30".into()]
    );
    let it = of("toolkit/hpc-slurm-local-ssd.yaml");
    assert_eq!(
        (it.pool("nodeset").build.local_ssds, it.pool("nodeset").build.scratch.as_deref()),
        (2, Some("/mnt/localssd"))
    );

    let it = of("slurm/aarhus/slurm.conf");
    assert_eq!((&*it.loaded.config.name, it.loaded.config.nodes.len()), ("genomedk", 63));
    assert_eq!(it.partition("express").max_time, TimeLimit::Minutes(60));
    let it = of("slurm/syntax-edges/slurm.conf");
    assert_eq!(
        (it.partition("batch").nodes.len(), it.partition("gpu").nodes.len(), it.pool("c").max),
        (8, 3, 4)
    );
    assert_eq!(of("slurm/jetstream-elastic/slurm.conf").pool("compute").idle_timeout.as_secs(), 60);

    let it = of("pcluster/v2/pcluster-2.6.ini");
    let pool = it.pool("compute");
    assert_eq!((pool.min, pool.max, &pool.machines[..]), (1, 15_000, &["m4.xlarge".into()][..]));
    assert_eq!(pool.build.image.as_deref(), Some("ami-0ac26e5989580566f"));
    assert_eq!(it.blanks(), ["name", "cloud.aws.subnets", "storage./shared.lustre"]);
    let it = of("pcluster/v2/megatron-multi-queue.ini");
    let pool = it.pool("gpu_resources");
    assert_eq!((pool.max, pool.idle_timeout.as_secs(), pool.build.fast_network), (128, 7200, true));
    assert!(of("pcluster/v2/cmaq-c5n.ini").pool("default").build.one_thread_per_core);
    let it = of("pcluster/v3/every-option.yaml");
    let pool = it.pool("queue2-compute-resource-2");
    assert_eq!((pool.min, pool.max, pool.build.image.as_deref()), (1, 15, Some("ami-23456789")));
    assert_eq!(of("pcluster/v3/open-science.yaml").pool("gpu_spot_p4d").search.markets, [Market::Spot]);
    assert_eq!(of("pcluster/v3/hpc-apps-x86.yaml").partition("hpc7a").pools.len(), 4);
    assert_eq!(of("pcluster/v3/minimal.yaml").pool("compute-resource1").max, 10);

    assert_eq!(of("citc/limits-aws.yaml").pool("t3a-medium").max, 3);
    let together = ["shapes", "limits-aws", "limits"].map(|name| {
        let path = folder.join(format!("citc/{name}.yaml"));
        Source::new(&path, &fs::read_to_string(&path).unwrap())
    });
    let it = Outcome::new(import(&together, &|path| fs::read_to_string(path)).unwrap());
    assert_eq!(it.partition("compute").pools.len(), 6);
    assert_eq!(it.pool("vm-standard2-2-ad3").search.zones, ["AD-3".into()]);

    let is_sample = |path: &PathBuf| path.extension().is_none_or(|it| it != "md" && it != "txt");
    for path in files(&folder).into_iter().filter(is_sample) {
        let plain = changed(&path, str::to_owned);
        for change in [|it: &str| it.replace('\n', "\r\n"), |it: &str| format!("\u{feff}{it}")] {
            let other = changed(&path, change);
            assert_eq!((&other.text, &other.report), (&plain.text, &plain.report), "{}", path.display());
        }
        assert_eq!(
            changed(&path, |it| format!("# A note\n\n{it}\n\n")).text,
            plain.text,
            "{}",
            path.display()
        );
    }
}

#[test]
fn every_sample_slurm_conf_loads_or_has_its_fault_named() {
    let Some(folder) = std::env::var_os("DROVER_TEST_IMPORTS").map(PathBuf::from) else {
        return eprintln!("DROVER_TEST_IMPORTS is not set, so no sample was loaded");
    };
    // Three name a file that is not among the samples, and two contradict themselves.
    let faults = [
        ("aarhus", "job_submit.lua: No such file"),
        ("docker-dynamic", "job_submit.lua: No such file"),
        ("aws-plugin", "slurm_nodes.conf: No such file"),
        ("power9", "defines power9-compute-1"),
        ("qfw", "but this file gives it 2"),
    ];
    for path in files(&folder.join("slurm")).iter().filter(|path| path.ends_with("slurm.conf")) {
        let fault = faults.iter().find(|(site, _)| path.parent().unwrap().ends_with(site));
        match (drover_blueprint::load(path), fault) {
            (Ok(loaded), None) => {
                assert_eq!(loaded.notes.iter().filter(|note| note.contains("have no effect")).count(), 1)
            }
            (Err(problems), Some((_, fault))) => {
                let text = problems.to_string();
                let mut errors = text.lines().filter(|line| line.starts_with("error: ")).peekable();
                assert!(errors.peek().is_some() && errors.all(|line| line.contains(fault)), "{text}");
            }
            (loaded, _) => panic!("{}: {:?}", path.display(), loaded.map(drop).map_err(|it| it.to_string())),
        }
    }
}
