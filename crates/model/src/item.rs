//! The small records that the engine keeps in memory whole. They share one table of the store.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::accounting::{Account, Association, AssociationKey, Qos, Receipt, Serials, User};
use crate::{AccountName, Consumer, Consumption, QosName, UserName};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Item {
    Notice(Arc<crate::Notice>),
    Account(Arc<Account>),
    LastTransaction(u64),
    User(Arc<User>),
    /// The Unix groups of a user who has submitted while some partition admitted only certain groups.
    Membership(crate::Uid, Arc<crate::Membership>),
    Association(Arc<Association>),
    Crontab(Arc<crate::Crontab>),
    Trigger(Arc<crate::Trigger>),
    /// The id that the newest trigger got.
    LastTrigger(u32),
    Qos(Arc<Qos>),
    Serials(Serials),
    /// An accounting record that was deleted after jobs had used it.
    Deleted(Box<Item>),
    Receipt(Arc<Receipt>),
    Reservation(Arc<crate::Reservation>),
    /// The id that was last given to one.
    LastReservation(u32),
    Consumption(Consumer, Arc<Consumption>),
    /// Running jobs have been charged up to then.
    ChargedUntil(crate::Timestamp),
    SharePeaks(AssociationKey, crate::SharePeaks),
}

/// A row is found by these bytes, so a released key never gains a field that is written.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum ItemKey {
    Notice(crate::Lane, u64),
    Account(AccountName),
    LastTransaction,
    User(UserName),
    Membership(crate::Uid),
    Association(AssociationKey),
    Crontab(crate::Uid),
    Trigger(u32),
    LastTrigger,
    Qos(QosName),
    Serials,
    Deleted(Box<ItemKey>),
    Receipt(crate::RequestKey),
    Reservation(crate::ReservationName),
    LastReservation,
    Consumption(Consumer),
    ChargedUntil,
    SharePeaks(AssociationKey),
}

impl Item {
    pub fn key(&self) -> ItemKey {
        match self {
            Self::Notice(notice) => ItemKey::Notice(notice.lane(), notice.serial),
            Self::Account(account) => ItemKey::Account(account.name.clone()),
            Self::LastTransaction(_) => ItemKey::LastTransaction,
            Self::User(user) => ItemKey::User(user.name.clone()),
            Self::Membership(uid, _) => ItemKey::Membership(*uid),
            Self::Association(association) => ItemKey::Association(association.key.clone()),
            Self::Crontab(table) => ItemKey::Crontab(table.owner),
            Self::Trigger(trigger) => ItemKey::Trigger(trigger.id),
            Self::LastTrigger(_) => ItemKey::LastTrigger,
            Self::Qos(qos) => ItemKey::Qos(qos.name.clone()),
            Self::Serials(_) => ItemKey::Serials,
            Self::Deleted(item) => ItemKey::Deleted(Box::new(item.key())),
            Self::Receipt(receipt) => ItemKey::Receipt(receipt.key),
            Self::Reservation(reservation) => ItemKey::Reservation(reservation.name.clone()),
            Self::LastReservation(_) => ItemKey::LastReservation,
            Self::Consumption(consumer, _) => ItemKey::Consumption(consumer.clone()),
            Self::ChargedUntil(_) => ItemKey::ChargedUntil,
            Self::SharePeaks(key, _) => ItemKey::SharePeaks(key.clone()),
        }
    }
}
