//! The workloads that `drover replay` reads.

use std::time::Duration;

use drover_replay::{Grouping, Site, Workload};
use drover_slurm::conf::{self, Source};

const SITE: &str = "ClusterName=c\nNodeName=n[1-2] CPUs=4 RealMemory=8000 Gres=gpu:2\nPartitionName=batch Nodes=ALL Default=YES";
/// Simulating longer takes time from the search.
const LONGEST: Duration = Duration::from_secs(86_400);

pub fn run(bytes: &[u8]) {
    let Ok(workload) = Workload::read(bytes, &jiff::tz::TimeZone::UTC) else { return };
    if workload.entries.iter().any(|it| (it.eligible + it.run_time).since(workload.start()) > LONGEST) {
        return;
    }
    let config =
        conf::parse(&Source::new("slurm.conf", SITE), &|_| Err(std::io::ErrorKind::NotFound.into())).config;
    let replay = Site::new(config, &Default::default()).unwrap().replay(&workload).unwrap();
    assert_eq!(
        replay.by(Grouping::User).values().map(|it| it.jobs).sum::<u64>(),
        workload.entries.len() as u64
    );
    assert!(replay.overall().cpu_utilisation.is_none_or(|part| part <= 1.000_001));
}

pub fn seeds() -> Vec<Vec<u8>> {
    let parsable = "JobID|JobName|Submit|Start|End|ReqTRES|ReqMem|Constraints|Licenses\n\
        1+0|a|b|1772355600|1772355600|2026-03-01T09:10:00|cpu=2,gres/gpu:t4=1,node=2|1.5Gn||x:1\n";
    let swf = "; UnixStartTime: 1000000000\n1 10 5 100 4 3.5 -1 2 90 2048 1 7 3 -1 2 -1 -1 -1\n";
    [include_str!("../../crates/replay/fixtures/slurm-padded.txt"), parsable, swf].map(Into::into).into()
}
