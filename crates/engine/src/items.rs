//! Gives each subject its stored items back after a restart.

use drover_model::Item;

use crate::Engine;

impl Engine {
    /// The store has only those accounting records that differ from a new cluster's.
    pub(crate) fn resume_items(&mut self, items: Vec<Item>) {
        for item in items {
            match item {
                Item::Membership(uid, groups) => drop(self.state.cluster.memberships.insert(uid, groups)),
                Item::Notice(notice) => self.keep_notice(notice),
                Item::LastTransaction(id) => self.chronicle.last_transaction = id,
                Item::Reservation(reservation) => self.resume_reservation(reservation),
                Item::LastReservation(id) => self.reserved.last_id = id,
                Item::Crontab(table) => drop(self.state.crontabs.insert(table.owner, table)),
                Item::Trigger(trigger) => self.resume_trigger(trigger),
                Item::LastTrigger(id) => self.trigger_index.last_id = id,
                Item::Consumption(consumer, used) => drop(self.state.consumption.insert(consumer, used)),
                Item::ChargedUntil(time) => self.state.charged_until = time,
                Item::SharePeaks(key, peaks) => drop(self.ranking.peaks.insert(key, peaks)),
                Item::Deleted(record) => self.state.deleted_accounts.put(&record),
                Item::Receipt(receipt) => self.keep_receipt(receipt),
                Item::Account(_) | Item::User(_) | Item::Association(_) | Item::Qos(_) | Item::Serials(_) => {
                    self.state.cluster.accounts.put(&item);
                }
            }
        }
    }
}
