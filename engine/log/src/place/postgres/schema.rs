//! The tables, as numbered migrations. One that has been released is never edited: a change is a new one.

use super::connection::SqlConnection;
use crate::error::{LogError, Result};

pub(super) const LOG: &[&str] = &[
    "
    CREATE TABLE meta (key bytea PRIMARY KEY, value bytea NOT NULL);
    CREATE TABLE records (LIKE meta INCLUDING ALL);
    CREATE TABLE streams (LIKE meta INCLUDING ALL) WITH (fillfactor = 70);
    CREATE TABLE names (LIKE meta INCLUDING ALL);
    CREATE TABLE subjects (LIKE meta INCLUDING ALL);
    CREATE TABLE ids (LIKE meta INCLUDING ALL);
    CREATE TABLE marks (LIKE meta INCLUDING ALL);
    CREATE TABLE notes (LIKE meta INCLUDING ALL);
    ALTER TABLE records ALTER value SET STORAGE EXTERNAL;
    CREATE TABLE bookmarks (key text PRIMARY KEY, value bytea NOT NULL);
    CREATE TABLE write_lock (held boolean PRIMARY KEY CHECK (held));
    INSERT INTO write_lock VALUES (true);
    CREATE TABLE commits (replica bigint PRIMARY KEY, serial bigint NOT NULL, at timestamptz NOT NULL);
    CREATE TABLE replicas (id bigint PRIMARY KEY, expires timestamptz NOT NULL);
    CREATE TABLE leases (stream bytea PRIMARY KEY, replica bigint NOT NULL, epoch bigint NOT NULL);
",
    "
    -- A replica of format 1 takes this lock for each commit, so the new name stops any that is still running.
    ALTER TABLE write_lock RENAME TO commit_lock;
    CREATE TABLE tree (LIKE meta INCLUDING ALL);
    CREATE TABLE hosted (LIKE meta INCLUDING ALL);
    CREATE TABLE contents (LIKE meta INCLUDING ALL);
    ALTER TABLE contents ALTER value SET STORAGE PLAIN;
    CREATE TABLE lists (LIKE meta INCLUDING ALL);
    CREATE TABLE rollups (LIKE meta INCLUDING ALL) WITH (fillfactor = 70);
",
];

pub(super) const KEYS: &[&str] = &["
    CREATE TABLE secrets (
        id bytea NOT NULL, secrets bytea NOT NULL, wrapped boolean NOT NULL, last_stream bigint NOT NULL
    );
    CREATE UNIQUE INDEX one_ledger ON secrets ((true));
    CREATE TABLE keys (stream bigint PRIMARY KEY, key bytea NOT NULL);
"];

/// How many of `migrations` the schema has had.
pub(super) fn version(sql: &SqlConnection, schema: &str, migrations: &[&str]) -> Result<usize> {
    let exists = "SELECT true FROM pg_tables WHERE schemaname = $1::text AND tablename = 'migrations'";
    if sql.value::<bool>(exists, &[&schema])?.is_none() {
        return Ok(0);
    }
    let version: Option<i32> = sql.value("SELECT coalesce(max(version), 0) FROM migrations", &[])?;
    let known = usize::try_from(version.unwrap_or(0)).ok().filter(|version| *version <= migrations.len());
    known.ok_or_else(|| LogError::UnknownFormat(format!("the schema {schema}")))
}

/// Brings a schema up to date in one transaction. Of replicas that start together, one does it and the others wait.
pub(super) fn migrate(sql: &SqlConnection, schema: &str, migrations: &[&str]) -> Result<()> {
    if version(sql, schema, migrations)? == migrations.len() {
        return Ok(());
    }
    sql.begin(&format!("SELECT pg_advisory_xact_lock(hashtext('a2a-ledger'), hashtext('{schema}'))"))?;
    let done = version(sql, schema, migrations)?;
    // IF NOT EXISTS would need the right to create schemas even where an administrator has made this one.
    if sql.value::<bool>("SELECT true FROM pg_namespace WHERE nspname = $1::text", &[&schema])?.is_none() {
        sql.run(&format!("CREATE SCHEMA \"{schema}\""))?;
    }
    if done == 0 {
        sql.run("CREATE TABLE migrations (version integer PRIMARY KEY, at timestamptz NOT NULL DEFAULT now())")?;
    }
    for (version, migration) in (1..).zip(migrations).skip(done) {
        sql.run(&format!("{migration} INSERT INTO migrations VALUES ({version})"))?;
    }
    sql.commit()
}
