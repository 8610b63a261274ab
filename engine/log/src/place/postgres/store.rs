//! The store on PostgreSQL. Writers take turns under one row lock, which keeps positions gapless and in commit order.

use std::sync::{
    Arc,
    atomic::{AtomicI64, Ordering},
};

use tokio::sync::watch;

use super::{
    address::DatabaseAddress,
    connection::{SqlCall, column},
    heartbeat::Heartbeat,
    pool::Pool,
    schema,
    tables::{self, LEASE, SqlTables},
};
use crate::{
    error::{LogError, Result},
    format::{Entropy, Tail, index},
    store::{CommitWork, Lease, Name, Replicas, Snapshot, Store, Table},
};

const READERS: usize = 8;

pub(super) struct Postgres {
    readers: Arc<Pool>,
    /// A pool of its own, so that readers cannot starve the writer.
    writer: Arc<Pool>,
    heartbeat: Arc<Heartbeat>,
    /// Numbers this replica's commits.
    serial: AtomicI64,
}

impl Postgres {
    pub fn at(address: &DatabaseAddress) -> Result<Self> {
        let heartbeat = Heartbeat::new(address, i64::from_be_bytes(Entropy::new(None)?.bytes()));
        Ok(Self { readers: Pool::new(address, READERS)?, writer: Pool::new(address, 1)?, heartbeat, serial: 0.into() })
    }

    pub fn exists(&self) -> Result<bool> {
        self.readers.with(|sql| schema::version(&sql, self.schema(), schema::LOG)).map(|version| version > 0)
    }

    pub fn migrate(&self) -> Result<()> {
        self.writer.with(|sql| schema::migrate(&sql, self.schema(), schema::LOG))
    }

    fn schema(&self) -> &str {
        &self.readers.address.schema
    }

    /// Records the commit's number, to look up if the connection breaks, and notifies the other replicas.
    fn receipt(&self, serial: i64) -> SqlCall {
        let sql = "WITH noted AS (INSERT INTO commits VALUES ($1, $2, now())
            ON CONFLICT (replica) DO UPDATE SET serial = excluded.serial, at = excluded.at)
            SELECT pg_notify($3, $1::text)";
        (sql.to_owned(), vec![Box::new(self.heartbeat.id), Box::new(serial), Box::new(self.schema().to_owned())])
    }
}

impl Store for Postgres {
    fn snapshot(&self) -> Result<Box<dyn Snapshot>> {
        self.readers.with(|sql| {
            sql.begin_snapshot()?;
            Ok(Box::new(SqlTables::new(sql, self.heartbeat.id)) as Box<dyn Snapshot>)
        })
    }

    fn write(&self, work: CommitWork) -> Result<()> {
        if self.heartbeat.has_left() {
            return Err(LogError::Closed);
        }
        let id = self.heartbeat.id;
        let serial = self.serial.fetch_add(1, Ordering::Relaxed) + 1;
        let mut in_doubt = false;
        self.writer.with(|sql| {
            sql.begin("SELECT FROM commit_lock FOR UPDATE")?;
            // We have the lock, so the transaction whose connection broke has ended one way or the other.
            if in_doubt && sql.value("SELECT serial FROM commits WHERE replica = $1", &[&id])? == Some(serial) {
                return Ok(());
            }
            let mut tables = SqlTables::new(sql, id);
            work(&mut tables)?;
            tables.flush(vec![self.receipt(serial)])?;
            in_doubt = true;
            tables.sql.commit()
        })
    }

    fn bookmark(&self, key: &str) -> Result<Option<Vec<u8>>> {
        self.readers.with(|sql| sql.value("SELECT value FROM bookmarks WHERE key = $1", &[&key]))
    }

    fn bookmarks(&self) -> Result<Vec<String>> {
        self.readers.with(|sql| sql.query("SELECT key FROM bookmarks", &[])?.iter().map(|row| column(row, 0)).collect())
    }

    fn set_bookmark(&self, key: &str, value: Option<&[u8]>) -> Result<()> {
        let upsert = "INSERT INTO bookmarks VALUES ($1, $2) ON CONFLICT (key) DO UPDATE SET value = excluded.value";
        self.readers.with(|sql| match value {
            Some(value) => sql.query(upsert, &[&key, &value]).map(drop),
            None => sql.query("DELETE FROM bookmarks WHERE key = $1", &[&key]).map(drop),
        })
    }

    fn close(&self) {
        self.heartbeat.leave();
    }

    /// A dump that is loaded makes new tables, and a recovery or a promotion starts a new timeline.
    fn provenance(&self) -> Result<Option<String>> {
        // The checkpoint's timeline lags a promotion, and until it catches up the recovery's has the new one.
        let select = "SELECT concat_ws(' ', system_identifier, greatest(timeline_id, min_recovery_end_timeline),
                pg_database.oid, 'meta'::regclass::oid)
            FROM pg_control_system(), pg_control_checkpoint(), pg_control_recovery(), pg_database
            WHERE datname = current_database()";
        self.readers.with(|sql| sql.value(select, &[]))
    }

    fn replicas(&self) -> Option<&dyn Replicas> {
        Some(self)
    }
}

impl Replicas for Postgres {
    fn join(&self, head: watch::Sender<u64>) -> Result<()> {
        self.writer.with(|sql| self.heartbeat.join(&sql, head.clone()))
    }

    fn any_running(&self) -> Result<bool> {
        let running = "SELECT true FROM replicas WHERE expires > clock_timestamp() LIMIT 1";
        self.readers.with(|sql| sql.value::<bool>(running, &[])).map(|found| found.is_some())
    }

    fn head_and_lease(&self, name: &Name) -> Result<(u64, Option<Lease>)> {
        let select = format!(
            "SELECT streams.value, {LEASE} FROM names JOIN streams ON streams.key = names.value
             LEFT JOIN leases ON stream = streams.key WHERE names.key = $1"
        );
        let rows = self.readers.with(|sql| sql.query(&select, &[&&name[..], &self.heartbeat.id]))?;
        let Some(row) = rows.first() else { return Ok((0, None)) };
        Ok((Tail::parse(&column::<Vec<u8>>(row, 0)?)?.position, tables::lease(row)?))
    }

    fn orphans(&self) -> Result<Vec<u64>> {
        let select = "SELECT key FROM marks WHERE key >= 'b' AND key < 'c' AND NOT EXISTS (
            SELECT FROM leases JOIN replicas ON id = replica
            WHERE stream = substring(key FROM 2) AND expires > statement_timestamp())";
        let rows = self.readers.with(|sql| sql.query(select, &[]))?;
        rows.iter().map(|row| index::number(Table::Marks, &column::<Vec<u8>>(row, 0)?)).collect()
    }

    fn watch(&self, name: Name) -> watch::Receiver<u64> {
        self.heartbeat.watch(name)
    }

    fn term(&self) -> Option<u64> {
        self.heartbeat.term()
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.close();
    }
}
