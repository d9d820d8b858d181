//! `drover status`: nodes, jobs, spend and whatever is going wrong, on one screen.

use anyhow::Result;
use drover_model::{BudgetView, Cloud, ClusterConfig, Cost, FleetView, JobState, NodeView, Pool};
use drover_slurm::display::{self, Clock};
use drover_why::attention::{Standing, problems};
use drover_why::words;
use drover_wire::{Client, ClientError, ClusterDir, Reply, Request};

use super::{call_error, header, print, table};

pub fn run(dir: ClusterDir) -> Result<()> {
    let mut client = Client::new(dir);
    let config = client.cluster().map_err(call_error)?.config;
    let (nodes, fleet) = (client.visible_nodes().map_err(call_error)?, client.fleet().map_err(call_error)?);
    let Reply::JobCounts(jobs) = client.call(&Request::JobCounts).map_err(call_error)? else {
        return Err(ClientError::unexpected().into());
    };
    print(render(&config, &nodes, &jobs, &fleet, &Clock::from_environment(drover_wire::now())))
}

fn render(
    config: &ClusterConfig,
    nodes: &[NodeView],
    jobs: &[(JobState, u64)],
    fleet: &FleetView,
    clock: &Clock,
) -> String {
    let place = match &config.cloud {
        None => String::new(),
        Some(Cloud::Local { .. }) => ", on the local cloud".into(),
        Some(Cloud::Remote(account)) => format!(", on {} in {}", account.vendor, account.region),
    };
    let jobs =
        jobs.iter().map(|(state, count)| format!("{count} {}", display::state_name(*state).to_lowercase()));
    let jobs = Some(Vec::from_iter(jobs).join(", ")).filter(|text| !text.is_empty());
    let mut summary = format!("Jobs:  {}\n", jobs.as_deref().unwrap_or("none"));
    if !fleet.pools.is_empty() || fleet.spent != Cost::default() {
        summary += &spend(fleet.spent, fleet.hourly);
    }
    let mut parts = vec![format!("Cluster {}{place}\n", config.name), pools(config, nodes), summary];
    parts.push(budgets(&fleet.budgets, clock));
    let problems = problems(nodes, fleet, clock);
    if !problems.is_empty() {
        parts.push(format!("Needs attention:\n  {}\n", problems.join("\n").replace('\n', "\n  ")));
    }
    parts.retain(|part| !part.is_empty());
    parts.join("\n")
}

fn spend(spent: Cost, hourly: Cost) -> String {
    let spent = display::cost(spent);
    if hourly == Cost::from(None) {
        return format!("Spend: {spent} this month; the hourly cost is unknown\n");
    }
    format!("Spend: {spent} this month, and now {} an hour\n", display::cost(hourly))
}

fn pools(config: &ClusterConfig, nodes: &[NodeView]) -> String {
    let row = |pool: Option<&Pool>| {
        let own = nodes.iter().filter(|view| view.node.pool.as_ref() == pool.map(|pool| &pool.name));
        let standings = Vec::from_iter(own.clone().map(Standing::of));
        let mut row = vec![pool.map_or("(static)".into(), |pool| pool.name.to_string())];
        row.extend(Standing::ALL.map(|kind| standings.iter().filter(|it| **it == kind).count().to_string()));
        if let Some(pool) = pool {
            let instances = own.filter_map(|view| view.node.power.instance()).filter(|it| it.id.is_some());
            let hourly: Cost = instances.map(|instance| instance.price.into()).sum();
            row.extend([pool.min.to_string(), pool.max.to_string(), display::cost(hourly)]);
        }
        row
    };
    let mut rows = vec![header("POOL,BUSY,IDLE,BOOTING,STOPPING,OFF,DOWN,MIN,MAX,HOURLY")];
    rows.extend(config.pools.iter().filter(|_| !nodes.is_empty()).map(Some).map(row));
    rows.extend(nodes.iter().any(|view| view.node.pool.is_none()).then(|| row(None)));
    if rows.len() > 1 { table("<>>>>>>>>>", &rows) } else { String::new() }
}

fn budgets(budgets: &[BudgetView], clock: &Clock) -> String {
    let Some(first) = budgets.first() else { return String::new() };
    let mut rows = vec![header("BUDGET,SPENT,LIMIT,LEFT")];
    rows.extend(budgets.iter().map(|BudgetView { payer, limit, spent, .. }| {
        let left = if spent < limit { (*limit - *spent).to_string() } else { "none".into() };
        vec![words::payer(payer), spent.to_string(), display::price(*limit), left]
    }));
    format!("{}Budgets renew at {}.\n", table("<>>>", &rows), clock.timestamp(first.renews))
}

#[cfg(test)]
mod tests {
    use drover_fixtures::{self as fixtures, ago, busy, cloud_node};
    use drover_model::{
        CloudCall, CloudError, ErrorKind, Instance, InstanceState, Money, Payer, Power, Sighting, Trouble,
    };

    use super::*;

    #[test]
    fn a_quiet_static_cluster_takes_few_lines() {
        let fleet = FleetView { pools: Vec::new(), ..fixtures::fleet() };
        assert_eq!(
            render(
                &fixtures::cluster().config,
                &[fixtures::node("n1")],
                &[],
                &fleet,
                &Clock::utc(fixtures::NOW)
            ),
            "\
Cluster test

POOL      BUSY  IDLE  BOOTING  STOPPING  OFF  DOWN
(static)     0     1        0         0    0     0

Jobs:  none
"
        );
    }

    #[test]
    fn machines_without_a_price_give_no_hourly_figure() {
        let (known, unknown) = (Cost::from(Some(Money(2_000_000))), Cost::from(None));
        assert_eq!(spend(known, unknown), "Spend: $2.00 this month; the hourly cost is unknown\n");
        assert_eq!(
            spend(known, known + unknown),
            "Spend: $2.00 this month, and now at least $2.00 an hour\n"
        );
    }

    #[test]
    fn all_that_goes_wrong_is_listed_last() {
        let instance = || Instance { price: Some(Money(190_000)), ..fixtures::instance("c-1") };
        let nodes = [
            busy(cloud_node("c-1", Power::Up(instance())), 1),
            cloud_node("c-2", Power::Booting(instance())),
            fixtures::with_node(cloud_node("c-3", Power::Off), |node| node.down = Some(fixtures::note("x"))),
        ];
        let pools = vec![fixtures::pool()];
        let config = ClusterConfig { pools, ..ClusterConfig::clone(&fixtures::cluster().config) };
        let mut fleet = fixtures::fleet();
        (fleet.spent, fleet.hourly) = (Some(Money(12_000_000)).into(), Some(Money(380_000)).into());
        fleet.budgets =
            vec![fixtures::budget(Payer::Cluster, 100, 12), fixtures::budget(Payer::User("al".into()), 5, 6)];
        fleet.pools[0].supplies[0].1 = None;
        fleet.pools[0].setbacks =
            vec![fixtures::setback("a", ErrorKind::NoCapacity, "Sold\x1b[2J\nout.", 30)];
        fleet.pools[0].boot_failure = Some(fixtures::boot_failure());
        let error = CloudError::new(ErrorKind::Unknown, "no answer");
        fleet.troubles = vec![Trouble { call: CloudCall::Terminate, error, since: ago(60) }];
        let (addresses, state) = (Vec::new(), InstanceState::Live);
        fleet.strays =
            vec![Sighting { id: "i-9".into(), batch: None, key: None, zone: None, addresses, state }];
        let jobs = [(JobState::Pending, 7), (JobState::Running, 1)];
        assert_eq!(
            render(&config, &nodes, &jobs, &fleet, &Clock::utc(fixtures::NOW)),
            "\
Cluster test

POOL  BUSY  IDLE  BOOTING  STOPPING  OFF  DOWN  MIN  MAX  HOURLY
c        1     0        1         0    0     1    0    3   $0.38

Jobs:  7 pending, 1 running
Spend: $12.00 this month, and now $0.38 an hour

BUDGET        SPENT    LIMIT    LEFT
the cluster  $12.00  $100.00  $88.00
user al       $6.00    $5.00    none
Budgets renew at 2025-07-01T00:00:00.

Needs attention:
  The budget of user al is spent, so its jobs start on no cloud node.
  No budget can count on-demand small, for want of a price. Give one under `prices`.
  Pool c is paused: c-3 failed to boot at 2025-06-11T11:59:00 (2 times in a row).
    the start-up script exited with code 3.
    The next try is at 2025-06-11T12:02:00, in 2 min. An administrator can run `drover console c-3`.
  Pool c: the cloud had no capacity for 2 on-demand small in a at 2025-06-11T11:59:50.
    Code: Sold out.
    The next try is at 2025-06-11T12:00:30, in 30 s.
  Calls to end instances have been failing since 2025-06-11T11:59:00, and are being repeated.
    no answer.
  Ending 1 stray instance with the cluster's tag and no node: i-9.
  c-3 can take no job; `drover why NODE` says why.
"
        );
    }
}
