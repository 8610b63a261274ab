//! The store on PostgreSQL.

use std::sync::{Arc, Mutex};

use tokio::sync::watch;

use super::{
    address::DatabaseAddress,
    commit::Committer,
    compact,
    connection::column,
    heartbeat::Heartbeat,
    pool::Pool,
    schema,
    source::{self, Replica, Source},
    tables::SqlTables,
};
use crate::{
    error::Result,
    format::{Entropy, Tail, index},
    store::{CommitWork, Lease, Name, Replicas, Row, Snapshot, Store, Table},
};

const READERS: usize = 8;

pub(super) struct Postgres {
    readers: Arc<Pool>,
    writer: Committer,
    replica: Arc<Replica>,
    heartbeat: Arc<Heartbeat>,
}

impl Postgres {
    pub fn at(address: &DatabaseAddress) -> Result<Self> {
        // It goes into records, whose readers may hold a number as a double.
        let id = (u64::from_be_bytes(Entropy::new(None)?.bytes()) >> 11).cast_signed();
        let schema = address.schema.clone();
        let replica = Arc::new(Replica { id, schema, key_schema: address.own_key_schema(), known: Mutex::default() });
        let heartbeat = Heartbeat::new(address, id);
        let writer = Committer::new(Pool::new(address, 1)?, replica.clone(), heartbeat.clone());
        Ok(Self { readers: Pool::new(address, READERS)?, writer, replica, heartbeat })
    }

    pub fn exists(&self) -> Result<bool> {
        self.readers.with(|sql| schema::version(&sql, self.schema(), schema::LOG)).map(|version| version > 0)
    }

    pub fn migrate(&self) -> Result<()> {
        self.writer.pool.with(|sql| schema::migrate(&sql, self.schema(), schema::LOG))
    }

    fn schema(&self) -> &str {
        &self.readers.address.schema
    }
}

impl Store for Postgres {
    fn snapshot(&self) -> Result<Box<dyn Snapshot>> {
        self.readers.with(|sql| {
            sql.begin_snapshot()?;
            Ok(Box::new(SqlTables::in_snapshot(sql, &self.replica)) as Box<dyn Snapshot>)
        })
    }

    fn latest(&self) -> Result<Box<dyn Snapshot>> {
        Ok(Box::new(SqlTables::latest(&self.readers, &self.replica)))
    }

    fn write(&self, work: CommitWork) -> Result<()> {
        self.writer.write(work)
    }

    fn append(&self, work: CommitWork) -> Result<()> {
        self.writer.append(work)
    }

    fn cut_down(&self, stubs: &[Row], streams: &[u64]) -> Result<()> {
        self.readers.with(|sql| compact::cut_down(&sql, stubs, streams))
    }

    fn shrink(&self) -> Result<()> {
        Table::ALL
            .into_iter()
            .try_for_each(|table| self.readers.with(|sql| compact::shrink(&sql, self.schema(), table)))
    }

    fn size(&self) -> Result<u64> {
        self.readers.with(|sql| compact::size(&sql))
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
        self.writer.give_up_turn();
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
        self.writer.pool.with(|sql| self.heartbeat.join(&sql, head.clone()))
    }

    fn id(&self) -> u64 {
        self.replica.id.cast_unsigned()
    }

    fn is_running(&self, replica: u64) -> Result<bool> {
        let running = "SELECT true FROM replicas WHERE id = $1 AND expires > clock_timestamp()";
        self.readers.with(|sql| sql.value::<bool>(running, &[&replica.cast_signed()])).map(|found| found.is_some())
    }

    fn wait_for_turn(&self) {
        self.writer.wait_for_turn();
    }

    fn any_running(&self) -> Result<bool> {
        let running = "SELECT true FROM replicas WHERE expires > clock_timestamp() LIMIT 1";
        self.readers.with(|sql| sql.value::<bool>(running, &[])).map(|found| found.is_some())
    }

    fn head_and_lease(&self, name: &Name) -> Result<(u64, Option<Lease>)> {
        let leases = self.replica.relation(Source::Leases);
        let select = format!(
            "SELECT value, (SELECT value FROM {leases} WHERE key = streams.key) FROM streams
             WHERE key = (SELECT value FROM names WHERE key = $1)"
        );
        let rows = self.readers.with(|sql| sql.query(&select, &[&&name[..]]))?;
        let Some(row) = rows.first() else { return Ok((0, None)) };
        let lease = column::<Option<Vec<u8>>>(row, 1)?.as_deref().and_then(source::lease);
        Ok((Tail::parse(&column::<Vec<u8>>(row, 0)?)?.position, lease))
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
