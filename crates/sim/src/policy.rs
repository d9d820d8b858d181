//! The site's policy, and what the administrator does to it. Its lasting limits leave room for every job.

use std::sync::Arc;
use std::time::Duration;

use drover_engine::Command;
use drover_model::accounting::{
    self, AccountSettings, Actor, AdminLevel, AssociationKey, AssociationSetting, Change, CountLimit,
    Declaration, Declared, Entry, Limit, Order, PreemptMode, QosSetting, Selection, TresLimit, UserSettings,
};
use drover_model::{
    ClusterConfig, Extent, Item, ItemKey, ListEdit, Partition, PreemptBy, ReservationChange, ReservationFlag,
    ReservationName, ReservationOrder, Rule, Tres,
};

use crate::dice::Dice;
use crate::site::{MAIN, URGENT};
use crate::users::{ROOT, USERS, owner};
use crate::world::World;

/// Every user's.
pub const ACCOUNT: &str = "lab";
/// From the lowest priority to the highest. The last may preempt the first.
pub const QOS: [&str; 3] = ["low", "normal", "high"];
const MODES: [PreemptMode; 3] = [PreemptMode::Cancel, PreemptMode::Requeue, PreemptMode::Suspend];

fn named<T: Ord + for<'a> From<&'a str>>(names: &[&str]) -> accounting::ListEdit<T> {
    accounting::ListEdit::Exactly(names.iter().map(|&name| name.into()).collect())
}

pub fn add_accounts(config: &mut ClusterConfig, dice: &mut Dice) {
    // A heterogeneous job counts as up to three.
    let running = |most| Limit::Count(CountLimit::UserRunning, Some(most));
    let low = vec![
        QosSetting::Limit(running(3)),
        QosSetting::PreemptMode { mode: Some(dice.pick(&MODES)), within: false },
        QosSetting::GraceTime(Duration::from_secs(dice.pick(&[0, 20]))),
    ];
    let high = vec![QosSetting::Priority(2), QosSetting::Preempts(named(&QOS[..1]))];
    let association = vec![AssociationSetting::Qos(named(&QOS)), AssociationSetting::Limit(running(5))];
    let member = |uid: u32| Declared::Member {
        user: uid.to_string().as_str().into(),
        account: ACCOUNT.into(),
        partition: None,
        settings: UserSettings::default(),
        wckeys: Vec::new(),
    };
    let shared = [
        Declared::Qos(QOS[0].into(), low),
        Declared::Qos(QOS[1].into(), vec![QosSetting::Priority(1)]),
        Declared::Qos(QOS[2].into(), high),
        Declared::Account(ACCOUNT.into(), AccountSettings { association, ..Default::default() }),
    ];
    let records = shared.into_iter().chain(USERS.map(member));
    config.accounting =
        Arc::new(Declaration { entries: records.map(|record| Entry { line: 0, record }).collect() });
    config.settings.policy.enforce(Rule::Qos);
    config.settings.priority.weights.qos = dice.pick(&[0, 1000]);
}

pub fn add_limits_and_preemption(config: &mut ClusterConfig, dice: &mut Dice) {
    let settings = &mut config.settings;
    settings.policy.enforce(Rule::Limits);
    let weights = &mut settings.priority.weights;
    (weights.age, weights.fair_share) = (dice.pick(&[0, 100_000]), dice.pick(&[0, 500]));
    settings.preemption.by =
        dice.pick(&[None, Some(PreemptBy::Partition), Some(PreemptBy::Qos), Some(PreemptBy::Qos)]);
    settings.preemption.mode = dice.pick(&MODES);
    settings.preemption.exempt_time = Duration::from_secs(dice.pick(&[0, 0, 15]));
    if let Some(main) = config.partitions.iter_mut().find(|it| it.name.as_str() == MAIN) {
        main.preemption.grace_time = Duration::from_secs(dice.pick(&[0, 20]));
        let urgent = Partition { name: URGENT.into(), priority_tier: 5, is_default: false, ..main.clone() };
        config.partitions.push(urgent);
    }
}

impl World<'_> {
    fn set_group_limits(&mut self, jobs: Option<u32>, cpus: Option<u64>) {
        let limits = [
            Limit::Count(CountLimit::GroupRunning, jobs),
            Limit::Tres(TresLimit::Group, [(Tres::Cpu, cpus)].into()),
        ];
        let association = limits.map(AssociationSetting::Limit).into();
        let change = Change::ModifyAccounts(
            Selection { accounts: [ACCOUNT.into()].into(), ..Default::default() },
            AccountSettings { association, ..Default::default() },
        );
        let order = Order { key: self.new_key(), change, is_trial: false };
        let actor = Actor { name: Some("root".into()), level: AdminLevel::Administrator };
        self.ask(ROOT, Command::ChangeAccounts(actor, Box::new(order)));
    }

    /// Some jobs cannot run under these.
    pub fn tighten_limits(&mut self) {
        let (jobs, cpus) =
            (self.dice.pick(&[None, Some(1), Some(2)]), self.dice.pick(&[None, Some(3), Some(8)]));
        self.set_group_limits(jobs, cpus);
    }

    /// Says whether there were any.
    pub fn lift_limits(&mut self) -> bool {
        let key = ItemKey::Association(AssociationKey::of_account(ACCOUNT.into()));
        let is_tight = matches!(self.store.items.get(&key), Some(Item::Association(it)) if it.group != Default::default());
        if is_tight {
            self.set_group_limits(None, None);
        }
        is_tight
    }

    pub fn some_reservation(&mut self) -> Option<ReservationName> {
        self.dice.any(self.store.reservations()).map(|it| it.name.clone())
    }

    /// None repeats, so each ends by itself.
    pub fn reserve(&mut self) {
        let mut change = Box::new(ReservationChange {
            duration: Some((ListEdit::Replace, Duration::from_secs(self.dice.pick(&[60, 300, 600])))),
            ..Default::default()
        });
        let order = match (self.some_reservation(), self.dice.number(0..5)) {
            (Some(name), 0) => ReservationOrder::Delete(name),
            (Some(name), 1) => ReservationOrder::Update(name, change),
            _ => {
                change.start = Some(self.now + Duration::from_secs(self.dice.pick(&[0, 0, 30, 150])));
                change.users = Some(vec![(ListEdit::Replace, self.dice.pick(&USERS).to_string())]);
                change
                    .set
                    .extend(self.dice.some(&[ReservationFlag::IgnoreJobs, ReservationFlag::Magnetic], 50));
                let partition = self.dice.any(self.site.partition_names()).cloned();
                let (node_count, cores) =
                    self.dice.pick(&[(Some(1), None), (Some(2), None), (None, Some(2))]);
                change.extent = Extent { partition, node_count, cores, ..Default::default() };
                ReservationOrder::Create(None, change)
            }
        };
        self.ask(ROOT, Command::Reserve(owner(ROOT.uid), order));
    }
}
