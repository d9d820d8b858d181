//! `drover cost`: the instances' bills, and what they went on.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use drover_model::{Cost, CostLine, CostReport, Money, Period};
use drover_slurm::display::{self, Clock};
use drover_slurm::values::{self, Tense};
use drover_why::words;
use drover_wire::{Client, ClientError, ClusterDir, Reply, Request};

use super::{call_error, header, print, table};

#[derive(clap::Args)]
pub struct Arguments {
    /// A time as sacct takes it, such as 2026-03-01 or now-7days [default: when the month began, by UTC]
    #[arg(short = 'S', long, value_name = "TIME")]
    since: Option<String>,
    /// The end of the period, likewise [default: now]
    #[arg(short = 'E', long, value_name = "TIME")]
    until: Option<String>,
    /// Print KIND|NAME|RUNS|DOLLARS, with every digit and no header
    #[arg(short = 'P', long)]
    parsable: bool,
}

pub fn run(dir: ClusterDir, arguments: Arguments) -> Result<()> {
    let clock = Clock::from_environment(drover_wire::now());
    let request = Request::Cost(arguments.period(&clock)?);
    let Reply::Cost(report) = Client::new(dir).call(&request).map_err(call_error)? else {
        return Err(ClientError::unexpected().into());
    };
    print(if arguments.parsable { parsable(&report) } else { render(&report, &clock) })
}

impl Arguments {
    fn period(&self, clock: &Clock) -> Result<Period> {
        let read = |flag: &str, text: &Option<String>| {
            let at = text.as_ref().map(|text| values::date(text, clock.now, clock.zone(), Tense::Past));
            at.transpose().with_context(|| format!("{flag} takes a time such as 2026-03-01 or now-7days"))
        };
        let until = read("--until", &self.until)?.unwrap_or(clock.now).min(clock.now);
        let since = read("--since", &self.since)?;
        let since = since.unwrap_or(Period::month_of(until - Duration::from_millis(1)).since);
        let [start, end] = [since, until].map(|at| clock.timestamp(at));
        ensure!(since <= until, "the period would start at {start}, which is after its end at {end}");
        Ok(Period { since, until })
    }
}

/// In millionths of a dollar. Idle time is a remainder, which suspended jobs can take below zero.
#[derive(Clone, Copy)]
struct Amount {
    known: i128,
    is_partial: bool,
}

impl From<Cost> for Amount {
    fn from(cost: Cost) -> Self {
        Self { known: cost.known.0.into(), is_partial: cost.is_partial }
    }
}

impl Amount {
    /// As `sacct` has it, with `digits` decimals.
    fn text(self, currency: &str, digits: usize) -> String {
        let known = Money(self.known.unsigned_abs().try_into().unwrap_or(u64::MAX));
        let (sign, more) = (if self.known < 0 { "-" } else { "" }, if self.is_partial { "+" } else { "" });
        let exact = display::exact_cost(Some(known).into());
        format!("{sign}{currency}{}{more}", &exact[..exact.len() - (6 - digits)])
    }

    fn is_unknown(self) -> bool {
        self.is_partial && self.known == 0
    }
}

/// Jobs, boot and idle time.
fn uses(report: &CostReport) -> [Amount; 3] {
    let [total, jobs, boot] = [report.total, report.jobs, report.boot].map(Amount::from);
    [jobs, boot, Amount { known: total.known - jobs.known - boot.known, is_partial: report.is_idle_partial }]
}

fn groups(report: &CostReport) -> [(&'static str, &[CostLine]); 3] {
    [("user", &report.users), ("account", &report.accounts), ("partition", &report.partitions)]
}

fn name(line: &CostLine) -> String {
    line.name.as_ref().map_or("(all others)".into(), display::plain_field)
}

fn parsable(report: &CostReport) -> String {
    let exact = |amount: Amount| if amount.is_unknown() { "unknown".into() } else { amount.text("", 6) };
    let amounts = uses(report).into_iter().chain([report.total.into()]);
    let whole = ["jobs", "boot", "idle", "total"].into_iter().zip(amounts);
    let mut text = String::from_iter(whole.map(|(kind, amount)| format!("{kind}|||{}\n", exact(amount))));
    for (kind, lines) in groups(report) {
        text.extend(
            lines.iter().map(|it| format!("{kind}|{}|{}|{}\n", name(it), it.runs, exact(it.cost.into()))),
        );
    }
    text
}

/// It is the running sum that is rounded, so the column adds up to its rounded total.
fn column(amounts: impl IntoIterator<Item = Amount>, digits: usize) -> Vec<String> {
    let (unit, mut sum) = (10i128.pow(6 - digits as u32), 0);
    let round = |sum: i128| (sum + unit / 2).div_euclid(unit) * unit;
    let cell = |amount: Amount| {
        let known = round(sum + amount.known) - round(sum);
        sum += amount.known;
        if amount.is_unknown() { "unknown".into() } else { Amount { known, ..amount }.text("$", digits) }
    };
    amounts.into_iter().map(cell).collect()
}

fn render(report: &CostReport, clock: &Clock) -> String {
    let [since, until] = [report.period.since, report.period.until].map(|at| clock.timestamp(at));
    if report.instances == 0 {
        return format!("From {since} to {until} there was no instance, so nothing was spent.\n");
    }
    let total = Amount::from(report.total);
    let digits = if total.known < 1_000_000 { 4 } else { 2 };
    let share = |amount: Amount| match total.known {
        whole if whole > 0 && !total.is_partial => format!("{}%", (amount.known * 200 / whole + 1) / 2),
        _ => String::new(),
    };
    let mut rows = vec![header("SPENT ON,COST,SHARE")];
    let uses = uses(report);
    for ((label, amount), cost) in
        ["jobs", "booting", "idle time"].into_iter().zip(uses).zip(column(uses, digits))
    {
        rows.push(vec![label.into(), cost, share(amount)]);
    }
    rows.push([vec!["total".into()], column([total], digits)].concat());
    let (instances, time) = (display::counted(report.instances, "instance"), words::span(report.time));
    let mut parts =
        vec![format!("From {since} to {until}: {instances}, for {time} in all\n"), table("<>>", &rows)];
    for (kind, lines) in groups(report).into_iter().filter(|(_, lines)| !lines.is_empty()) {
        let mut rows = vec![header(&format!("{},RUNS,COST,SHARE", kind.to_uppercase()))];
        let costs = lines.iter().zip(column(lines.iter().map(|line| line.cost.into()), digits));
        rows.extend(
            costs.map(|(line, cost)| vec![name(line), line.runs.to_string(), cost, share(line.cost.into())]),
        );
        parts.push(table("<>>>", &rows));
    }
    if report.unpriced > 0 {
        parts.push(format!(
            "{} had no price, so the amounts marked + are too low. `drover machines` lists the prices.\n",
            display::counted(report.unpriced, "instance")
        ));
    }
    parts.join("\n")
}

#[cfg(test)]
mod tests {
    use drover_fixtures::NOW;

    use super::*;

    fn line(name: &str, known: u64, is_partial: bool) -> CostLine {
        CostLine { name: Some(name.into()), runs: 1, cost: Cost { known: Money(known), is_partial } }
    }

    fn report() -> CostReport {
        let known = |amount| Some(Money(amount)).into();
        CostReport {
            period: Period { until: NOW, ..Period::month_of(NOW) },
            instances: 2,
            unpriced: 0,
            time: Duration::from_secs(5400),
            total: known(10_004_000),
            boot: known(504_000),
            jobs: known(7_012_000),
            is_idle_partial: false,
            users: vec![
                line("al", 4_004_000, false),
                line("bo", 2_004_000, false),
                line("cy", 1_004_000, false),
            ],
            accounts: vec![line("a|\x1b[1mb", 7_012_000, false)],
            partitions: Vec::new(),
        }
    }

    #[test]
    fn each_column_adds_up_as_it_is_printed() {
        assert_eq!(
            render(&report(), &Clock::utc(NOW)),
            "\
From 2025-06-01T00:00:00 to 2025-06-11T12:00:00: 2 instances, for 1 h 30 min in all

SPENT ON     COST  SHARE
jobs        $7.01    70%
booting     $0.51     5%
idle time   $2.48    25%
total      $10.00

USER  RUNS   COST  SHARE
al       1  $4.00    40%
bo       1  $2.01    20%
cy       1  $1.00    10%

ACCOUNT  RUNS   COST  SHARE
a/b         1  $7.01    70%
"
        );
    }

    #[test]
    fn what_has_no_price_is_unknown_and_not_zero() {
        let partial = |known| Cost { known: Money(known), is_partial: true };
        let (users, accounts) = (vec![line("al", 30, false), line("bo", 0, true)], Vec::new());
        let (total, jobs, boot) = (partial(20), partial(30), partial(0));
        let report = CostReport { unpriced: 1, total, jobs, boot, users, accounts, ..report() };
        assert_eq!(
            parsable(&report),
            "jobs|||0.000030+\nboot|||unknown\nidle|||-0.000010\ntotal|||0.000020+\nuser|al|1|0.000030\nuser|bo|1|unknown\n"
        );
        let text = render(&report, &Clock::utc(NOW));
        assert!(text.contains("bo       1  unknown\n") && text.contains("1 instance had no price"), "{text}");
    }

    #[test]
    fn the_period_is_a_month_unless_it_is_given() {
        let period = |since: Option<&str>, until: Option<&str>| {
            let arguments =
                Arguments { since: since.map(Into::into), until: until.map(Into::into), parsable: false };
            arguments
                .period(&Clock::utc(NOW))
                .map(|it| [it.since, it.until].map(|at| Clock::utc(NOW).standard(at)).join(" "))
        };
        assert_eq!(period(None, None).unwrap(), "2025-06-01T00:00:00 2025-06-11T12:00:00");
        assert_eq!(period(None, Some("2025-05-01")).unwrap(), "2025-04-01T00:00:00 2025-05-01T00:00:00");
        assert_eq!(
            period(Some("now-1day"), Some("2030-01-01")).unwrap(),
            "2025-06-10T12:00:00 2025-06-11T12:00:00"
        );
        assert!(period(Some("now+1day"), None).is_err() && period(Some("soon"), None).is_err());
    }
}
