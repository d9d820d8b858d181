use std::sync::Arc;

use drover_fixtures::{self as fixtures, pending, ranked, with_request};

use super::*;

#[test]
fn each_job_ahead_is_named_with_what_puts_it_there() {
    let mut config = ClusterConfig::clone(&fixtures::cluster().config);
    config.settings.priority.weights.fair_share = 1000;
    config.partitions.iter_mut().filter(|it| it.name.as_str() == "gpu").for_each(|it| it.priority_tier = 5);
    let mut job = with_request(pending(9), |request| request.account = Some("root".into()));
    Arc::make_mut(&mut job.owner).user = "root".into();
    let mut own = JobView { wait: Some(Wait::Priority(JobId(1))), ..ranked(job, 0.25) };
    assert_eq!(explain(&own, &[], &[], &config), ["Its priority is 250: fair share 250."]);
    own.ranking.as_mut().unwrap().ahead = (1..=5).map(JobId).collect();
    let others = [
        ranked(with_request(pending(1), |request| request.partitions = vec!["gpu".into()]), 0.1),
        ranked(with_request(pending(2), |request| request.priority = Some(7000)), 0.0),
        ranked(pending(3), 0.75),
        ranked(pending(4), 0.25),
    ];
    assert_eq!(
        explain(&own, &others, &fixtures::shares(), &config),
        [
            "Its priority is 250: fair share 250.",
            "User root has 25% of the shares at its level, and 0% of the usage.",
            "The first jobs in line before it:",
            "  Job 1 of alice is in partition gpu, whose tier is 5 against 1.",
            "  Job 2 of alice has its priority fixed at 7000.",
            "  Job 3 of alice has priority 750, and gains most by fair share: 750 against 250.",
            "  Job 4 of alice has the same priority, and came first.",
            "  Job 5.",
        ]
    );
}
