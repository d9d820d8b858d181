//! `scontrol show assoc_mgr`: each limit, with what is in use of it in brackets.

use drover_model::accounting::{AdminLevel, CountLimits, GroupLimits, JobLimits, Qos, Shares, User};
use drover_model::{
    AssociationGauge, ClusterConfig, Gauge, GaugeKind, GaugeQuery, Holder, Reading, Tres, TresCounts, Uid,
    UserName,
};

use super::{Style, failure};
use crate::Failure;
use crate::display::{comma_list, or_blank};

/// The raw shares of an association that stands as its parent does.
const PARENT_SHARES: u32 = i32::MAX as u32;
/// Shown for a user that this host does not know.
const NO_UID: u32 = u32::MAX - 1;

/// Slurm exits with 0 after some of these complaints.
pub(super) fn parse(words: &[String]) -> Result<GaugeQuery, Failure> {
    let mut query = GaugeQuery::default();
    for word in words {
        let Some((key, list)) = word.split_once('=').filter(|(_, list)| !list.is_empty()) else {
            return Err(Failure::new(0, format_args!("No value given for option {word}")));
        };
        let is = |name: &str| !key.is_empty() && name.starts_with(&key.to_ascii_lowercase());
        let names = list.split(',').filter(|name| !name.is_empty());
        if is("accounts") {
            query.accounts.extend(names.map(|name| name.to_lowercase().into()));
        } else if is("qos") {
            query.qos.extend(names.map(|name| name.to_lowercase().into()));
        } else if is("users") {
            query.users.extend(names.flat_map(|name| [name.into(), name.to_lowercase().into()]));
        } else if is("flags") {
            query.kinds.extend(kinds(list)?);
        } else {
            return Err(failure(format_args!("invalid entity: {word} for keyword:show assoc_mgr")));
        }
    }
    Ok(query)
}

fn kinds(list: &str) -> Result<Vec<GaugeKind>, Failure> {
    let all = [("users", GaugeKind::Users), ("assoc", GaugeKind::Associations), ("qos", GaugeKind::Qos)];
    let lower = list.to_ascii_lowercase();
    match Vec::from_iter(all.into_iter().filter(|(word, _)| lower.contains(word)).map(|(_, kind)| kind)) {
        kinds if kinds.is_empty() => Err(Failure::new(
            0,
            format_args!("invalid flag '{list}', valid options are 'Assoc, QOS, and/or Users'"),
        )),
        kinds => Ok(kinds),
    }
}

/// The whole listing. `uid` looks a user up on this host.
pub fn show(
    query: &GaugeQuery,
    gauges: &[Gauge],
    config: &ClusterConfig,
    style: Style,
    uid: &dyn Fn(&str) -> Option<Uid>,
) -> String {
    let page = Page { cluster: &config.name, tracked: config.settings.policy.tracked_tres(), style, uid };
    let (mut users, mut associations, mut all_qos) = (String::new(), String::new(), String::new());
    for group in gauges.chunk_by(|_, next| matches!(next, Gauge::Member(..))) {
        match &group[0] {
            Gauge::User(user) => users += &page.user(user),
            Gauge::Association(gauge) => associations += &page.association(gauge),
            Gauge::Qos(qos, reading) => all_qos += &page.qos(qos, reading, &group[1..]),
            Gauge::Member(..) => {}
        }
    }
    let sections = [
        (GaugeKind::Users, "User", "users", users),
        (GaugeKind::Associations, "Association", "associations", associations),
        (GaugeKind::Qos, "QOS", "QOS", all_qos),
    ];
    let gap = if style.one_liner { "" } else { "\n" };
    let mut text = String::from("Current Association Manager state\n");
    for (_, title, things, records) in sections.into_iter().filter(|(kind, ..)| query.wants(*kind)) {
        text += &if records.is_empty() {
            format!("{gap}No {things} currently cached in Slurm.\n{gap}")
        } else {
            format!("{gap}{title} Records\n{gap}{records}")
        };
    }
    text
}

struct Page<'a> {
    cluster: &'a str,
    tracked: Vec<Tres>,
    style: Style,
    uid: &'a dyn Fn(&str) -> Option<Uid>,
}

/// `N` stands for no limit.
fn gauge(limit: Option<impl ToString>, used: impl std::fmt::Display) -> String {
    format!("{}({used})", limit.map_or_else(|| "N".into(), |limit| limit.to_string()))
}

fn plain(counts: &TresCounts) -> String {
    comma_list(counts.0.iter().map(|(tres, count)| format!("{tres}={count}")))
}

fn job_lines(limits: &JobLimits) -> [String; 3] {
    [
        format!("MaxTRESPJ={}", plain(&limits.tres)),
        format!("MaxTRESPN={}", plain(&limits.tres_per_node)),
        format!("MaxTRESMinsPJ={}", plain(&limits.tres_minutes)),
    ]
}

/// Running and accruing jobs, and then submitted jobs and time.
fn group_counts(limits: &GroupLimits, reading: &Reading) -> [String; 2] {
    let jobs = &limits.at_once;
    [
        format!(
            "GrpJobs={} GrpJobsAccrue={}",
            gauge(jobs.running_jobs, reading.running),
            gauge(jobs.accruing_jobs, reading.accruing)
        ),
        format!(
            "GrpSubmitJobs={} GrpWall={}",
            gauge(jobs.submitted_jobs, reading.submitted),
            gauge(limits.wall_minutes, format_args!("{:.2}", reading.wall_minutes.0))
        ),
    ]
}

impl Page<'_> {
    fn joined(&self, lines: &[String], indent: usize) -> String {
        lines.join(&if self.style.one_liner { " ".into() } else { format!("\n{:indent$}", "") })
    }

    fn named(&self, user: &UserName) -> String {
        format!("{user}({})", (self.uid)(user.as_str()).map_or(NO_UID, |uid| uid.0))
    }

    fn gauges(&self, limits: &TresCounts, used: &TresCounts) -> String {
        let all = self.tracked.iter().chain(limits.0.keys().filter(|tres| !self.tracked.contains(tres)));
        comma_list(all.map(|tres| format!("{tres}={}", gauge(limits.0.get(tres), used.of(tres)))))
    }

    fn group_lines(&self, limits: &GroupLimits, reading: &Reading) -> [String; 3] {
        [
            format!("GrpTRES={}", self.gauges(&limits.at_once.tres, &reading.held)),
            format!("GrpTRESMins={}", self.gauges(&limits.tres_minutes, &reading.used_minutes)),
            format!("GrpTRESRunMins={}", self.gauges(&limits.at_once.tres_run_minutes, &reading.run_minutes)),
        ]
    }

    fn user(&self, user: &User) -> String {
        let level = match user.level {
            AdminLevel::None => "None",
            AdminLevel::Operator => "Operator",
            AdminLevel::Administrator => "Administrator",
        };
        let no_wckey = if user.name.as_str() == "root" { "" } else { "(null)" };
        format!(
            "UserName={} DefAccount={} DefWckey={} AdminLevel={level}\n",
            self.named(&user.name),
            user.default_account.as_ref().map_or("(null)", |it| it.as_str()),
            user.default_wckey.as_deref().unwrap_or(no_wckey),
        )
    }

    fn association(&self, it: &AssociationGauge) -> String {
        let AssociationGauge { share, reading, each, per_job, .. } = it;
        let (own, key) = (&share.association, &share.association.key);
        let (raw_shares, level) = match own.shares {
            Shares::Count(count) => (count, it.level_shares),
            Shares::Parent => (PARENT_SHARES, 0),
        };
        let parent = own.parent.as_ref().zip(it.parent_id).filter(|_| key.user.is_none());
        let path = it.accounts.iter().map(|account| format!("{account}/"));
        let path = path.chain(key.user.iter().map(|user| format!("0-{user}/")));
        let path = String::from_iter(path.chain(key.partition.iter().map(|name| format!("{name}/"))));
        let if_set = |limit: Option<u32>, used: u64| or_blank(limit.map(|limit| gauge(Some(limit), used)));
        let mut lines = vec![
            format!(
                "ClusterName={} Account={} UserName={} Partition={} Priority={} ID={}",
                self.cluster,
                key.account,
                or_blank(key.user.as_ref().map(|user| self.named(user))),
                or_blank(key.partition.as_ref()),
                it.priority,
                own.id
            ),
            format!(
                "SharesRaw/Norm/Level/Factor={raw_shares}/{:.2}/{level}/{:.2}",
                share.normal_shares.0,
                share.fair_share.unwrap_or_default().0
            ),
            format!(
                "UsageRaw/Norm/Efctv={:.2}/{:.2}/{:.2}",
                reading.raw.0, share.normal_usage.0, share.effective_usage.0
            ),
            format!(
                "ParentAccount={} Lineage=/{path} DefAssoc={}",
                or_blank(parent.map(|(name, id)| format!("{name}({id})"))),
                if it.is_default { "Yes" } else { "No" }
            ),
        ];
        lines.extend(group_counts(&own.group, reading));
        lines.extend(self.group_lines(&own.group, reading));
        lines.push(format!(
            "MaxJobs={} MaxJobsAccrue={} MaxSubmitJobs={} MaxWallPJ={}",
            if_set(each.running_jobs, reading.running),
            if_set(each.accruing_jobs, reading.accruing),
            if_set(each.submitted_jobs, reading.submitted),
            or_blank(per_job.wall_minutes)
        ));
        lines.extend(job_lines(per_job));
        lines.push(format!("MinPrioThresh={}", or_blank(per_job.min_priority_to_reserve)));
        lines.push(format!("Comment={}", own.comment.as_deref().unwrap_or("(null)")));
        self.joined(&lines, 4) + "\n"
    }

    fn qos(&self, qos: &Qos, reading: &Reading, members: &[Gauge]) -> String {
        let (mut accounts, mut users) = (Vec::new(), Vec::new());
        for member in members {
            match member {
                Gauge::Member(Holder::QosAccount(_, name), reading) => {
                    accounts.push(self.member(name.as_str(), "PA", &qos.per_account, reading));
                }
                Gauge::Member(Holder::QosUser(_, name), reading) => {
                    users.push(self.member(&self.named(name), "PU", &qos.per_user, reading));
                }
                _ => {}
            }
        }
        let mut lines = vec![
            format!("QOS={}({})", qos.name, qos.id),
            format!("UsageRaw={:.6}", reading.raw.0),
            group_counts(&qos.group, reading).join(" "),
        ];
        lines.extend(self.group_lines(&qos.group, reading));
        lines.push(format!("MaxWallPJ={}", or_blank(qos.per_job.wall_minutes)));
        lines.extend(job_lines(&qos.per_job));
        lines.extend([
            format!("MinPrioThresh={} ", or_blank(qos.per_job.min_priority_to_reserve)),
            format!("MinTRESPJ={}", plain(&qos.min_tres)),
            format!("PreemptMode={}", format!("{:?}", qos.preempt_mode.unwrap_or_default()).to_uppercase()),
            format!("Priority={}", qos.priority),
            self.members("Account", &accounts),
            self.members("User", &users),
        ]);
        self.joined(&lines, 4) + "\n"
    }

    fn members(&self, kind: &str, members: &[String]) -> String {
        match (members, self.style.one_liner) {
            ([], true) => format!("{kind} Limits=No {kind}s"),
            ([], false) => format!("{kind} Limits\n        No {kind}s"),
            (_, true) => format!("{kind} Limits= {}", members.join(" ")),
            (_, false) => format!("{kind} Limits\n      {}", self.joined(members, 6)),
        }
    }

    fn member(&self, name: &str, per: &str, limits: &CountLimits, reading: &Reading) -> String {
        let lines = [
            format!(
                "MaxJobs{per}={} MaxJobsAccrue{per}={} MaxSubmitJobs{per}={}",
                gauge(limits.running_jobs, reading.running),
                gauge(limits.accruing_jobs, reading.accruing),
                gauge(limits.submitted_jobs, reading.submitted)
            ),
            format!("MaxTRES{per}={}", self.gauges(&limits.tres, &reading.held)),
            format!("MaxTRESRunMins{per}={}", self.gauges(&limits.tres_run_minutes, &reading.run_minutes)),
        ];
        let body = self.joined(&lines, 8);
        if self.style.one_liner { format!("{name}={{{body}}}") } else { format!("{name}\n        {body}") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(line: &str) -> Result<GaugeQuery, Failure> {
        parse(&crate::scontrol::words(line))
    }

    #[test]
    fn keys_may_be_cut_short_and_flags_may_not() {
        let query = parsed("A=Physics f=qos,assocs").unwrap();
        assert_eq!(query.accounts, ["physics".into()].into());
        assert_eq!(query.kinds, [GaugeKind::Associations, GaugeKind::Qos].into());
        for line in ["flags=user", "flags=", "users", "colour=red"] {
            assert!(parsed(line).is_err(), "{line}");
        }
    }

    #[test]
    fn a_qos_lists_the_users_that_have_jobs_under_it() {
        let mut qos = Qos::new(2, "gold".into());
        qos.per_user.running_jobs = Some(4);
        let reading = Box::new(Reading { running: 1, submitted: 3, ..Reading::default() });
        let gauges = [
            Gauge::Qos(qos.into(), reading.clone()),
            Gauge::Member(Holder::QosUser("gold".into(), "ann".into()), reading),
        ];
        let query = parsed("flags=qos,users").unwrap();
        let text = show(&query, &gauges, &ClusterConfig::default(), Style::default(), &|_| Some(Uid(7)));
        let start = "Current Association Manager state\n\nNo users currently cached in Slurm.\n\n\nQOS Records\n\n\
                     QOS=gold(2)\n    UsageRaw=0.000000\n    \
                     GrpJobs=N(1) GrpJobsAccrue=N(0) GrpSubmitJobs=N(3) GrpWall=N(0.00)\n";
        assert!(text.starts_with(start), "{text}");
        let members = "    Account Limits\n        No Accounts\n    User Limits\n      ann(7)\n        \
                       MaxJobsPU=4(1) MaxJobsAccruePU=N(0) MaxSubmitJobsPU=N(3)\n";
        assert!(text.contains(members), "{text}");
    }
}
