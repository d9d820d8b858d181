//! How much of Slurm's manual pages Drover covers.

use std::fmt::Write;

use super::{Status, Table};

/// The long options that each command's manual page describes. Unlisted spellings are not counted.
#[rustfmt::skip]
const OPTIONS: [(&str, &str); 7] = [
    ("sbatch", "account acctg-freq array batch bb bbf begin chdir cluster-constraint clusters comment \
        constraint container container-id contiguous core-spec cores-per-socket cpu-freq cpus-per-gpu \
        cpus-per-task deadline delay-boot dependency distribution error exclude exclusive export \
        export-file extra extra-node-info get-user-env gid gpu-bind gpu-freq gpus gpus-per-node \
        gpus-per-socket gpus-per-task gres gres-flags help hint hold ignore-pbs input job-name \
        kill-on-invalid-dep licenses mail-type mail-user mcs-label mem mem-bind mem-per-cpu \
        mem-per-gpu mincpus network nice no-kill no-requeue nodefile nodelist nodes ntasks \
        ntasks-per-core ntasks-per-gpu ntasks-per-node ntasks-per-socket oom-kill-step open-mode \
        output overcommit oversubscribe parsable partition prefer priority profile propagate qos quiet \
        reboot requeue reservation resv-ports segment signal sockets-per-node spread-job stepmgr \
        switches test-only thread-spec threads-per-core time time-min tmp tres-bind tres-per-task uid \
        usage use-min-nodes verbose version wait wait-all-nodes wckey wrap"),
    ("srun", "account acctg-freq bb bbf bcast bcast-exclude begin chdir cluster-constraint clusters comment \
        compress constraint container container-id contiguous core-spec cores-per-socket cpu-bind \
        cpu-freq cpus-per-gpu cpus-per-task deadline delay-boot dependency disable-status distribution \
        epilog error exact exclude exclusive export external-launcher extra extra-node-info gpu-bind \
        gpu-freq gpus gpus-per-node gpus-per-socket gpus-per-task gres gres-flags help het-group hint \
        hold immediate input job-name jobid kill-on-bad-exit label licenses mail-type mail-user \
        mcs-label mem mem-bind mem-per-cpu mem-per-gpu mincpus mpi msg-timeout multi-prog network nice \
        no-allocate no-kill nodefile nodelist nodes ntasks ntasks-per-core ntasks-per-gpu \
        ntasks-per-node ntasks-per-socket oom-kill-step open-mode output overcommit overlap \
        oversubscribe partition prefer preserve-env priority profile prolog propagate pty qos quiet \
        quit-on-interrupt reboot relative reservation resv-ports segment send-libs signal slurmd-debug \
        sockets-per-node spread-job stepmgr switches task-epilog task-prolog test-only thread-spec \
        threads threads-per-core time time-min tmp treewidth tres-bind tres-per-task unbuffered usage \
        use-min-nodes verbose version wait wckey x11"),
    ("salloc", "account acctg-freq bb bbf begin bell chdir cluster-constraint clusters comment constraint \
        container container-id contiguous core-spec cores-per-socket cpu-freq cpus-per-gpu \
        cpus-per-task deadline delay-boot dependency distribution exclude exclusive extra \
        extra-node-info gpu-bind gpu-freq gpus gpus-per-node gpus-per-socket gpus-per-task gres \
        gres-flags help hint hold immediate job-name kill-command licenses mail-type mail-user \
        mcs-label mem mem-bind mem-per-cpu mem-per-gpu mincpus network nice no-bell no-kill no-shell \
        nodefile nodelist nodes ntasks ntasks-per-core ntasks-per-gpu ntasks-per-node \
        ntasks-per-socket oom-kill-step overcommit oversubscribe partition prefer priority profile qos \
        quiet reboot reservation resv-ports segment signal sockets-per-node spread-job stepmgr \
        switches thread-spec threads-per-core time time-min tmp tres-bind tres-per-task usage \
        use-min-nodes verbose version wait-all-nodes wckey x11"),
    ("squeue", "account all array clusters expand-patterns federation format Format help hide iterate jobs \
        json licenses local long me name noconvert nodelist noheader notme only-job-state partition \
        priority qos reservation sibling sort start states steps usage user verbose version yaml"),
    ("sinfo", "all clusters dead exact federation format Format future help hide iterate json list-reasons \
        local long noconvert Node nodes noheader partition reservation responding sort states \
        summarize usage verbose version yaml"),
    ("scancel", "account batch clusters cron ctld full help hurry interactive jobname me nodelist partition qos \
        quiet reservation sibling signal state usage user verbose version wckey"),
    ("sacct", "accounts allclusters allocations allusers array associations batch-script brief clusters \
        completion constraints delimiter duplicates endtime env-vars expand-patterns federation file \
        flags format gid help helpformat jobs json local long name ncpus nnodes noconvert nodelist \
        noheader parsable parsable2 partition qos reason starttime state timelimit-max timelimit-min \
        truncate uid units usage use-local-uid verbose version wckeys whole-hetjob yaml"),
];

/// Options that work, have no effect and are refused.
#[derive(Clone, Copy, Debug, Default)]
struct Counts([usize; 3]);

impl Counts {
    fn total(self) -> usize {
        self.0.iter().sum()
    }

    /// Rounded down.
    fn percent_covered(self) -> usize {
        self.0[0] * 100 / self.total().max(1)
    }
}

/// Each command's counts, then their sum.
fn counts(tables: &[Table]) -> Vec<(&'static str, Counts)> {
    let (mut rows, mut all) = (Vec::new(), Counts::default());
    for (command, options) in OPTIONS {
        let mut own = Counts::default();
        for option in options.split(' ') {
            let status = status(tables, command, option).unwrap_or(Status::Refused);
            own.0[status as usize] += 1;
            all.0[status as usize] += 1;
        }
        rows.push((command, own));
    }
    rows.push(("All", all));
    rows
}

fn status(tables: &[Table], command: &str, option: &str) -> Option<Status> {
    let table = tables.iter().find(|table| table.title == command)?;
    table.entries.iter().find(|entry| entry.key == option).map(|entry| entry.status)
}

pub fn write(tables: &[Table], page: &mut String) {
    *page += "| Command | In the manual | Work | No effect | Refused | Share that work |\n\
        |---|--:|--:|--:|--:|--:|\n";
    for (command, counts) in counts(tables) {
        let cells = counts.0.map(|count| count.to_string()).join(" | ");
        let _ =
            writeln!(page, "| {command} | {} | {cells} | {}% |", counts.total(), counts.percent_covered());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compatibility::tables;

    #[test]
    fn every_option_in_the_manual_is_known_by_name() {
        let tables = tables::all();
        for (command, options) in OPTIONS {
            for option in options.split(' ') {
                assert!(status(&tables, command, option).is_some(), "{command} --{option}");
            }
        }
    }

    #[test]
    fn nine_in_ten_of_the_manuals_options_work() {
        let (_, all) = counts(&tables::all()).pop().unwrap();
        assert!(all.percent_covered() >= 90, "{all:?}");
    }
}
