//! A store of each released format opens whole. `scripts/record-store` makes the recordings.

use std::fs;

use crate::harness::{Cluster, skip};

const SHOW: [&str; 3] = [
    include_str!("released/show.sh"),
    include_str!("released/show-instances.sh"),
    include_str!("released/show-policy.sh"),
];
/// Each store, how many of those scripts were run on it, and what they printed.
const RELEASED: [(&[u8], usize, &str); 4] = [
    (include_bytes!("released/format-1.db"), 1, include_str!("released/format-1.txt")),
    (include_bytes!("released/format-2.db"), 2, include_str!("released/format-2.txt")),
    (include_bytes!("released/format-3.db"), 3, include_str!("released/format-3.txt")),
    (include_bytes!("released/format-4.db"), 3, include_str!("released/format-4.txt")),
];

#[test]
fn every_released_format_keeps_its_history_and_its_queue() {
    for (store, scripts, shown) in RELEASED {
        let cluster = Cluster::unstarted();
        cluster.ok("mkdir -p $DROVER_DIR/state");
        fs::write(cluster.dir.join("state/drover.db"), store).unwrap();
        cluster.ok("chmod -R go-w $DROVER_DIR && drover up --detach");
        assert_eq!(cluster.ok(&SHOW[..scripts].concat()), shown.trim_end());
        if !nix::unistd::geteuid().is_root() {
            skip("the recorded jobs are root's, so they were not run");
            continue;
        }
        let held = cluster.ok("squeue -h -n held -o %i").parse().unwrap();
        cluster.ok(&format!("scontrol release {held}"));
        cluster.until_ended(held, "FAILED|7:0");
        cluster.until("sacct -nXP --name after -S 2020-01-01 -o State | grep -c COMPLETED", "4");
    }
}

#[test]
fn a_backup_of_every_released_format_can_be_restored() {
    for (store, scripts, shown) in RELEASED {
        let cluster = Cluster::unstarted();
        cluster.write("backup", store);
        cluster.ok("drover restore --yes backup && drover up --detach");
        assert_eq!(cluster.ok(&SHOW[..scripts].concat()), shown.trim_end());
    }
}
