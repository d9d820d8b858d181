//! The tables, and the migrations that lead to them.

use crate::{Result, StoreError};

pub(crate) struct Migration {
    pub sqlite: &'static str,
    pub postgres: &'static str,
}

/// Entry N takes a database from format version N to N + 1. A released entry never changes.
const MIGRATIONS: &[Migration] = &[JOBS_AND_NODES, INSTANCES, POLICY, LONG_HISTORY];

const JOBS_AND_NODES: Migration = Migration {
    sqlite: "
        CREATE TABLE meta (name TEXT PRIMARY KEY, record BLOB NOT NULL) STRICT;
        CREATE TABLE nodes (name TEXT PRIMARY KEY, record BLOB NOT NULL) STRICT;
        CREATE TABLE blobs (digest BLOB PRIMARY KEY, bytes BLOB NOT NULL) STRICT;
        CREATE TABLE arrays (id INTEGER PRIMARY KEY, record BLOB NOT NULL) STRICT;
        -- One row for each attempt. The columns beside `record` are copies from it, for searches.
        CREATE TABLE jobs (
            run INTEGER PRIMARY KEY,
            family INTEGER NOT NULL,
            task INTEGER,
            uid INTEGER NOT NULL,
            submitted INTEGER NOT NULL,
            ended INTEGER,
            record BLOB NOT NULL
        ) STRICT;
        CREATE INDEX jobs_by_end ON jobs (ended);
        CREATE INDEX jobs_by_task ON jobs (family, task) WHERE task IS NOT NULL;
        CREATE TABLE steps (
            run INTEGER NOT NULL,
            number INTEGER NOT NULL,
            ended INTEGER,
            record BLOB NOT NULL,
            PRIMARY KEY (run, number)
        ) STRICT, WITHOUT ROWID;
    ",
    postgres: "
        CREATE TABLE drover_format AS SELECT 0::BIGINT AS version;
        -- One row. It is no part of the state, so a backup leaves it out.
        CREATE TABLE lease (fence BIGINT PRIMARY KEY, renewals BIGINT NOT NULL, holder TEXT NOT NULL);
        INSERT INTO lease VALUES (0, 0, '');
        CREATE TABLE meta (name TEXT COLLATE \"C\" PRIMARY KEY, record BYTEA NOT NULL);
        CREATE TABLE nodes (name TEXT COLLATE \"C\" PRIMARY KEY, record BYTEA NOT NULL);
        CREATE TABLE blobs (digest BYTEA PRIMARY KEY, bytes BYTEA NOT NULL);
        CREATE TABLE arrays (id BIGINT PRIMARY KEY, record BYTEA NOT NULL);
        CREATE TABLE jobs (
            run BIGINT PRIMARY KEY,
            family BIGINT NOT NULL,
            task BIGINT,
            uid BIGINT NOT NULL,
            submitted BIGINT NOT NULL,
            ended BIGINT,
            record BYTEA NOT NULL
        );
        CREATE INDEX jobs_by_end ON jobs (ended);
        CREATE INDEX jobs_by_task ON jobs (family, task) WHERE task IS NOT NULL;
        CREATE TABLE steps (
            run BIGINT NOT NULL,
            number BIGINT NOT NULL,
            ended BIGINT,
            record BYTEA NOT NULL,
            PRIMARY KEY (run, number)
        );
    ",
};

/// What a cloud says is kept as bytes, since PostgreSQL refuses some text.
const INSTANCES: Migration = Migration {
    sqlite: "
        -- Those that have ended. The columns beside `record` are copies from it, for searches.
        CREATE TABLE instances (
            serial INTEGER PRIMARY KEY,
            node BLOB NOT NULL,
            id BLOB NOT NULL,
            requested INTEGER NOT NULL,
            ended INTEGER,
            record BLOB NOT NULL
        ) STRICT;
        CREATE INDEX instances_by_end ON instances (ended);
        CREATE INDEX instances_by_node ON instances (node, serial);
        CREATE INDEX instances_by_id ON instances (id);
        CREATE TABLE consoles (
            serial INTEGER NOT NULL,
            part INTEGER NOT NULL,
            bytes BLOB NOT NULL,
            PRIMARY KEY (serial, part)
        ) STRICT;
    ",
    postgres: "
        CREATE TABLE instances (
            serial BIGINT PRIMARY KEY,
            node BYTEA NOT NULL,
            id BYTEA NOT NULL,
            requested BIGINT NOT NULL,
            ended BIGINT,
            record BYTEA NOT NULL
        );
        CREATE INDEX instances_by_end ON instances (ended);
        CREATE INDEX instances_by_node ON instances (node, serial);
        CREATE INDEX instances_by_id ON instances (id);
        CREATE TABLE consoles (
            serial BIGINT NOT NULL,
            part BIGINT NOT NULL,
            bytes BYTEA NOT NULL,
            PRIMARY KEY (serial, part)
        );
    ",
};

const POLICY: Migration = Migration {
    sqlite: "
        CREATE TABLE items (key BLOB PRIMARY KEY, record BLOB NOT NULL) STRICT;
        -- The history beyond jobs. What has not ended has the largest number as its end.
        CREATE TABLE annals (
            key BLOB PRIMARY KEY,
            kind INTEGER NOT NULL,
            began INTEGER NOT NULL,
            ended INTEGER NOT NULL,
            record BLOB NOT NULL
        ) STRICT;
        CREATE INDEX annals_by_end ON annals (kind, ended);
    ",
    postgres: "
        CREATE TABLE items (key BYTEA PRIMARY KEY, record BYTEA NOT NULL);
        CREATE TABLE annals (
            key BYTEA PRIMARY KEY,
            kind BIGINT NOT NULL,
            began BIGINT NOT NULL,
            ended BIGINT NOT NULL,
            record BYTEA NOT NULL
        );
        CREATE INDEX annals_by_end ON annals (kind, ended);
    ",
};

const LONG_HISTORY: Migration = {
    let indexes = "
        CREATE INDEX jobs_by_user ON jobs (uid, ended);
        CREATE INDEX steps_by_end ON steps (ended) WHERE ended IS NOT NULL;
    ";
    Migration { sqlite: indexes, postgres: indexes }
};

pub const FORMAT_VERSION: u32 = MIGRATIONS.len() as u32;

/// The tables that hold the state, each with its number of columns.
pub(crate) const TABLES: [(&str, usize); 10] = [
    ("meta", 2),
    ("nodes", 2),
    ("blobs", 2),
    ("arrays", 2),
    ("jobs", 7),
    ("steps", 4),
    ("instances", 6),
    ("consoles", 3),
    ("items", 2),
    ("annals", 5),
];

pub(crate) fn migrations_from(version: u32) -> Result<&'static [Migration]> {
    MIGRATIONS.get(version as usize..).ok_or(StoreError::NewerFormat(version))
}
