//! What instances and jobs cost, and the budgets that stop more being spent.

use std::collections::BTreeMap;
use std::time::Duration;

use drover_model::{BudgetView, Instance, Job, Money, Payer, Period, Power, Run, Spend, Timestamp};
use drover_scheduler::Holding;

use crate::timers::Timer;
use crate::{Engine, Snapshot};

/// The shortest and the longest pause between checks of the budgets, while instances exist.
const REVIEW_INTERVAL: Duration = Duration::from_secs(1);
const LONGEST_INTERVAL: Duration = Duration::from_secs(60);

fn month_so_far(now: Timestamp) -> Period {
    Period { until: now, ..Period::month_of(now) }
}

impl Snapshot {
    /// The job's owner, its account, and each account above that.
    fn payers(&self, job: &Job) -> Vec<Payer> {
        let account = job.claimant().account;
        let accounts = self.cluster.accounts_over(&account).map(|name| Payer::Account(name.to_string()));
        [Payer::User(job.owner.user.clone())].into_iter().chain(accounts).collect()
    }

    /// So far this month, with what is still running.
    pub(crate) fn spending(&self, now: Timestamp) -> BTreeMap<Payer, Money> {
        let (period, spend) = (month_so_far(now), &self.fleet.spend);
        let mut amounts = if spend.month == period.since { spend.amounts.clone() } else { BTreeMap::new() };
        let mut jobs = BTreeMap::new();
        for host in self.cluster.hosts() {
            let Some(bill) = host.node.power.instance().and_then(|instance| instance.bill(period)) else {
                continue;
            };
            *amounts.entry(Payer::Cluster).or_default() += bill;
            jobs.extend(self.tenants(&host.node.name).map(|job| (job.id, job)));
        }
        for (job, cost) in jobs.into_values().filter_map(|job| Some((job, job.cost(period)?))) {
            self.payers(job).into_iter().for_each(|payer| *amounts.entry(payer).or_default() += cost.known);
        }
        amounts
    }

    pub(crate) fn budgets(
        &self,
        amounts: &BTreeMap<Payer, Money>,
        now: Timestamp,
    ) -> impl Iterator<Item = BudgetView> {
        let renews = Period::month_of(now).until;
        self.config().budgets.limits().map(move |(payer, limit)| BudgetView {
            spent: amounts.get(&payer).copied().unwrap_or_default(),
            payer,
            limit,
            renews,
        })
    }

    /// How long it is safe not to look: no payer spends faster than all the instances cost together. `None` if
    /// there is no budget or no instance.
    fn budgets_last_for(&self, amounts: &BTreeMap<Payer, Money>, now: Timestamp) -> Option<Duration> {
        let prices = self
            .cluster
            .hosts()
            .filter_map(|host| Some(host.node.power.instance()?.price.unwrap_or_default()));
        let hourly = prices.reduce(|a, b| a + b)?;
        let lasts = |budget: BudgetView| match budget.limit - budget.spent {
            Money::ZERO => LONGEST_INTERVAL,
            left => Duration::from_secs(left.0.saturating_mul(3600) / hourly.0.max(1)),
        };
        Some(self.budgets(amounts, now).map(lasts).min()?.clamp(REVIEW_INTERVAL, LONGEST_INTERVAL))
    }

    /// Whether the cluster's own budget is.
    pub(crate) fn is_spent(&self) -> bool {
        self.weather.spent_budgets.contains_key(&Payer::Cluster)
    }

    /// The one that keeps a job off cloud nodes, if any does.
    pub(crate) fn spent_budget(&self, job: &Job) -> Option<&BudgetView> {
        let spent = Some(&self.weather.spent_budgets).filter(|spent| !spent.is_empty())?;
        [Payer::Cluster]
            .into_iter()
            .chain(self.payers(job))
            .find_map(|payer| spent.get(&payer))
            .map(|(budget, _)| budget)
    }
}

impl Engine {
    /// Fixes what a run that is beginning pays for each of its cloud nodes.
    pub(crate) fn price_run(&mut self, run: &mut Run) {
        for share in &mut run.shares {
            let Some(node) = self.state.node(&share.node) else { continue };
            let Power::Up(instance) = &node.power else { continue };
            let holding = Holding {
                cpus: share.cpus.len(),
                memory: share.memory,
                gres: &share.gres,
                exclusive: run.exclusive,
            };
            share.price = Some(holding.price(instance.price, &node.hardware, self.settings()));
            if !instance.was_used {
                self.edit_instance(&share.node, |instance| instance.was_used = true);
            }
        }
    }

    fn spend(&mut self) -> &mut Spend {
        let month = Period::month_of(self.now).since;
        let spend = &mut self.edit_fleet().spend;
        if spend.month != month {
            *spend = Spend { month, ..Spend::default() };
        }
        spend
    }

    pub(crate) fn charge_instance(&mut self, instance: &Instance) {
        match instance.bill(month_so_far(self.now)) {
            Some(bill) => *self.spend().amounts.entry(Payer::Cluster).or_default() += bill,
            None => self.spend().is_partial = true,
        }
    }

    pub(crate) fn charge_job(&mut self, job: &Job) {
        if job.run().is_some_and(|run| {
            !run.resizes.is_empty() || run.shares.iter().any(|share| share.price.is_some())
        }) && let Some(cost) = job.cost(month_so_far(self.now)).filter(|cost| cost.known > Money::ZERO)
        {
            self.state
                .payers(job)
                .into_iter()
                .for_each(|payer| *self.spend().amounts.entry(payer).or_default() += cost.known);
        }
    }

    /// Has the budgets watched, now that money may be running.
    pub(crate) fn watch_budgets(&mut self) {
        if self.state.config().budgets.limits().next().is_some() {
            self.timers.hasten(Timer::Budgets, self.now + REVIEW_INTERVAL);
        }
    }

    pub(crate) fn review_budgets(&mut self) {
        let (now, before) = (self.now, self.state.weather.clone());
        let amounts = self.state.spending(now);
        let spent = self.state.budgets(&amounts, now).filter(|budget| budget.spent >= budget.limit);
        let spent = spent.map(|budget| {
            let since = before.spent_budgets.get(&budget.payer).map_or(now, |(_, since)| *since);
            (budget.payer.clone(), (budget, since))
        });
        let spent = BTreeMap::from_iter(spent);
        let has_changed = !spent.keys().eq(before.spent_budgets.keys());
        self.timers.set(Timer::Budgets, (!spent.is_empty()).then(|| Period::month_of(now).until));
        self.weather().spent_budgets = spent;
        if let Some(pause) = self.state.budgets_last_for(&amounts, now) {
            self.timers.hasten(Timer::Budgets, now + pause);
        }
        if has_changed {
            self.requeue_all();
            let pooled = self.state.cluster.hosts().filter(|host| host.node.pool.is_some());
            pooled
                .map(|host| host.node.name.clone())
                .collect::<Vec<_>>()
                .iter()
                .for_each(|name| self.refresh_node(name));
        }
    }
}
