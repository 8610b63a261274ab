//! The store on PostgreSQL. Writers take turns under one row lock, which keeps positions gapless and in commit order.

use std::sync::{
    Arc,
    atomic::{AtomicI64, Ordering},
};

use tokio::sync::watch;

use super::{
    address::Address,
    connection::{Call, column},
    pool::Pool,
    presence::Presence,
    schema,
    tables::{self, LEASE, Tables},
};
use crate::{
    error::{LogError, Result},
    format::{
        index::{self, Tail},
        keys::Entropy,
    },
    store::{
        Name, Snapshot, Store, Table, Work,
        replicas::{Lease, Replicas},
    },
};

const READERS: usize = 8;

pub(super) struct Postgres {
    readers: Arc<Pool>,
    /// Apart from the readers, so that they cannot starve it.
    writer: Arc<Pool>,
    presence: Arc<Presence>,
    /// Numbers this replica's commits.
    serial: AtomicI64,
}

impl Postgres {
    pub fn at(address: &Address) -> Result<Self> {
        let presence = Presence::new(address, i64::from_be_bytes(Entropy::new(None)?.bytes()));
        Ok(Self { readers: Pool::new(address, READERS)?, writer: Pool::new(address, 1)?, presence, serial: 0.into() })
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

    /// Leaves the commit's number behind, and tells the other replicas.
    fn receipt(&self, serial: i64) -> Call {
        let sql = "WITH noted AS (INSERT INTO commits VALUES ($1, $2, now())
            ON CONFLICT (replica) DO UPDATE SET serial = excluded.serial, at = excluded.at)
            SELECT pg_notify($3, $1::text)";
        (sql.to_owned(), vec![Box::new(self.presence.id), Box::new(serial), Box::new(self.schema().to_owned())])
    }
}

impl Store for Postgres {
    fn snapshot(&self) -> Result<Box<dyn Snapshot>> {
        self.readers.with(|sql| {
            sql.begin_snapshot()?;
            Ok(Box::new(Tables::new(sql, self.presence.id)) as Box<dyn Snapshot>)
        })
    }

    fn write(&self, work: Work) -> Result<()> {
        if self.presence.has_left() {
            return Err(LogError::Closed);
        }
        let (id, serial, mut in_doubt) = (self.presence.id, self.serial.fetch_add(1, Ordering::Relaxed) + 1, false);
        self.writer.with(|sql| {
            sql.begin("SELECT FROM write_lock FOR UPDATE")?;
            // We have the lock, so the transaction whose connection broke has ended one way or the other.
            if in_doubt && sql.value("SELECT serial FROM commits WHERE replica = $1", &[&id])? == Some(serial) {
                return Ok(());
            }
            let mut tables = Tables::new(sql, id);
            work(&mut tables)?;
            tables.flush(vec![self.receipt(serial)])?;
            in_doubt = true;
            tables.sql.commit()
        })
    }

    /// The server checks its own pages as it reads them, if it keeps checksums.
    fn check(&self) -> Result<()> {
        Ok(())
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
        self.presence.leave();
    }

    fn replicas(&self) -> Option<&dyn Replicas> {
        Some(self)
    }
}

impl Replicas for Postgres {
    fn join(&self, head: watch::Sender<u64>) -> Result<()> {
        self.writer.with(|sql| self.presence.join(&sql, head.clone()))
    }

    fn any_running(&self) -> Result<bool> {
        let running = "SELECT true FROM replicas WHERE expires > clock_timestamp() LIMIT 1";
        self.readers.with(|sql| sql.value::<bool>(running, &[])).map(|found| found.is_some())
    }

    fn glance(&self, name: &Name) -> Result<(u64, Option<Lease>)> {
        let select = format!(
            "SELECT streams.value, {LEASE} FROM names JOIN streams ON streams.key = names.value
             LEFT JOIN leases ON stream = streams.key WHERE names.key = $1"
        );
        let rows = self.readers.with(|sql| sql.query(&select, &[&&name[..], &self.presence.id]))?;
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
        self.presence.watch(name)
    }

    fn term(&self) -> Option<u64> {
        self.presence.term()
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.close();
    }
}
