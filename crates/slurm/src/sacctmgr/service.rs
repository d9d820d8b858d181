//! `show configuration` and `show stats`: what Slurm says of its accounting daemon, said of the controller.

use std::cmp::Reverse;

use drover_model::{ClusterView, RequestKind, Series, Statistics, Timestamp};

use super::stands_for;
use crate::display::Clock;
use crate::{Failure, conf, sdiag};

/// How the names start of the settings that bear on accounting: first a client's, then the daemon's.
const SECTIONS: [&[&str]; 2] = [
    &["AccountingStorage", "AuthType", "MessageTimeout", "PrivateData", "SLURM_", "TCPTimeout", "TrackWCKey"],
    &["Archive", "BOOT_TIME", "PrivateData", "Purge", "SlurmUser", "TrackWCKey"],
];

/// `user` is the name of the user that the controller runs as.
pub fn configuration(cluster: &ClusterView, clock: &Clock, user: &str) -> String {
    let all = conf::show(cluster, clock, user);
    let [client, daemon] = SECTIONS.map(|starts| {
        let settings = all.lines().filter_map(|line| line.split_once(" = "));
        let mut chosen =
            Vec::from_iter(settings.filter(|(name, _)| starts.iter().any(|it| name.starts_with(it))));
        chosen.sort_by_key(|(name, _)| name.to_lowercase());
        String::from_iter(chosen.iter().map(|(name, value)| format!("{:<22} = {value}\n", name.trim_end())))
    });
    format!(
        "Configuration data as of {}\n{client}\nSlurmDBD configuration:\n{daemon}",
        clock.timestamp(clock.now)
    )
}

/// What the requests are sorted by.
#[derive(Clone, Copy, Debug)]
pub struct Stats(fn(&Series) -> u64);

impl Stats {
    pub(super) fn parse(words: &[String]) -> Result<Self, Failure> {
        match words {
            [] => Ok(Self(|times| times.count)),
            [word] if stands_for(word, "ave_time", 2) => Ok(Self(Series::mean)),
            [word] if stands_for(word, "total_time", 2) => Ok(Self(|times| times.sum)),
            _ => Err(super::error("show stats takes ave_time or total_time")),
        }
    }

    pub fn report(self, all: &Statistics, clock: &Clock) -> String {
        let date =
            |at: Timestamp| format!("{} ({})", clock.strftime(at, "%a %b %d %H:%M:%S %Y"), at.seconds());
        let is_accounting =
            |kind| matches!(kind, RequestKind::Accounts | RequestKind::ChangeAccounts | RequestKind::History);
        let mut requests =
            Vec::from_iter(all.recent.requests.iter().filter(|(kind, _)| is_accounting(**kind)));
        requests.sort_by_key(|(_, times)| Reverse(self.0(times)));
        let lines = requests.into_iter().map(|(kind, times)| {
            let ((name, id), Series { count, sum, .. }) = (sdiag::message_type(*kind), times);
            format!("\t{name:<25}({id:>5}) count:{count:<6} ave_time:{:<6} total_time:{sum}\n", times.mean())
        });
        format!(
            "{rule}\nsacctmgr show stats output at {}\nData since                    {}\n\
             All statistics are in microseconds\n{rule}\n\nRemote Procedure Call statistics by message type\n{}",
            date(all.at),
            date(all.recent.since),
            String::from_iter(lines),
            rule = "*".repeat(67),
        )
    }
}
