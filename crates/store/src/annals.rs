//! The history beyond jobs: nodes' outages, the cluster's size, reservations and changes to the accounts.

use std::ops::ControlFlow;

use drover_model::{Annal, AnnalKind, AnnalQuery, Changes, Timestamp};

use crate::record::encode;
use crate::sql::{Database, Statement, values};
use crate::writer::statement;
use crate::{Reader, Result};

const PUT_ANNAL: &str =
    "INSERT INTO annals VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT (key) DO UPDATE SET ended = ?4, record = ?5";
pub(crate) const DELETE_ANNAL: &str = "DELETE FROM annals WHERE key = ?1";

pub(crate) fn statements(changes: &Changes) -> impl Iterator<Item = Statement<'_>> {
    changes.annals.iter().map(|(key, annal)| match annal {
        Some(annal) => {
            let (kind, period) = (annal.kind() as i64, annal.period());
            statement(PUT_ANNAL, values![encode(key), kind, period.since.0, period.until.0, encode(annal)])
        }
        None => statement(DELETE_ANNAL, values![encode(key)]),
    })
}

/// The cluster's present size, and the outages that have not ended.
pub(crate) fn open(database: &(dyn Database + 'static)) -> Result<Vec<Annal>> {
    database.records(
        "SELECT record FROM annals WHERE kind IN (?1, ?2) AND ended = ?3",
        &values![AnnalKind::Capacity as i64, AnnalKind::Outage as i64, Timestamp::MAX.0],
    )
}

impl Reader {
    /// In no order. `visit` must not use this connection.
    pub fn annals(&self, query: AnnalQuery, mut visit: impl FnMut(Annal) -> ControlFlow<()>) -> Result<()> {
        let AnnalQuery { kind, period } = query;
        self.database.visit(
            "SELECT record FROM annals WHERE kind = ?1 AND ended >= ?2 AND began <= ?3",
            &values![kind as i64, period.since.0, period.until.0],
            |row| Ok(visit(row[0].record()?)),
        )
    }
}
