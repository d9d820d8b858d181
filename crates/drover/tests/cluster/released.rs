//! A store of each released format opens whole. `scripts/record-store` makes the recordings.

use std::fs;

use crate::harness::{Cluster, skip};

const RELEASED: [(&[u8], &str); 1] =
    [(include_bytes!("released/format-1.db"), include_str!("released/format-1.txt"))];

#[test]
fn every_released_format_keeps_its_history_and_its_queue() {
    for (store, shown) in RELEASED {
        let cluster = Cluster::unstarted();
        cluster.ok("mkdir -p $DROVER_DIR/state");
        fs::write(cluster.dir.join("state/drover.db"), store).unwrap();
        cluster.ok("chmod -R go-w $DROVER_DIR && drover up --detach");
        assert_eq!(cluster.ok(include_str!("released/show.sh")), shown.trim_end());
        if !nix::unistd::geteuid().is_root() {
            return skip("the recorded jobs are root's, so they were not run");
        }
        let held = cluster.ok("squeue -h -n held -o %i").parse().unwrap();
        cluster.ok(&format!("scontrol release {held}"));
        cluster.until_ended(held, "FAILED|7:0");
        cluster.until("sacct -nXP --name after -S 2020-01-01 -o State | grep -c COMPLETED", "4");
    }
}
