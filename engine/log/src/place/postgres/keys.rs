//! Keys in a schema of their own, wrapped by the master key if there is one.

mod rewrap;

use std::{
    collections::HashMap,
    ops::Range,
    sync::{Arc, Mutex},
};

use super::{
    address::DatabaseAddress,
    connection::{SqlConnection, column},
    pool::Pool,
    schema,
};
use crate::{
    error::{LogError, Result},
    format::{Entropy, Key, KeyStore, Keyring, Secrets, View, Wrapping},
    store::{Snapshot, Transaction, locked},
};

const CONNECTIONS: usize = 4;

/// The schema for a ledger's keys, which may have none yet.
pub(super) struct KeySchema {
    pool: Arc<Pool>,
    keyring: Keyring,
}

impl KeySchema {
    pub fn at(ledger: &DatabaseAddress, keyring: &Keyring) -> Result<Self> {
        Ok(Self { pool: Pool::new(&ledger.of_keys()?, CONNECTIONS)?, keyring: keyring.clone() })
    }

    pub fn open(&self) -> Result<Option<SqlKeys>> {
        let row = self.pool.with(|sql| match schema::version(&sql, &self.pool.address.schema, schema::KEYS)? {
            0 => Ok(None),
            _ => Ok(sql.query("SELECT id, secrets, wrapped FROM secrets", &[])?.pop()),
        });
        let Some(row) = row? else { return Ok(None) };
        let id =
            column::<Vec<u8>>(&row, 0)?.try_into().map_err(|_| LogError::Damaged("its id is cut short".to_owned()))?;
        let stored: Vec<u8> = column(&row, 1)?;
        let (wrapping, secrets) = Wrapping::open_secrets(&self.keyring, id, &stored, column(&row, 2)?)?;
        Ok(Some(SqlKeys { pool: self.pool.clone(), wrapping, secrets, stored, fresh: Mutex::default() }))
    }

    /// Stores a ledger's secrets, unless the schema already has some. Returns the ones that are stored.
    pub fn create(&self, secrets: &Secrets, wrapping: &Wrapping, entropy: &mut Entropy) -> Result<SqlKeys> {
        let stored = wrapping.store_secrets(secrets, entropy)?;
        self.pool.with(|sql| {
            schema::migrate(&sql, &self.pool.address.schema, schema::KEYS)?;
            let insert = "INSERT INTO secrets VALUES ($1, $2, $3, 0) ON CONFLICT DO NOTHING";
            sql.query(insert, &[&&secrets.id[..], &stored, &!wrapping.is_clear()])
        })?;
        self.open()?.ok_or(LogError::NoKeys)
    }

    /// Marks an empty schema as in use, so that no writer mistakes an unfinished copy for a ledger yet to be made.
    pub fn reserve(&self) -> Result<()> {
        self.migrate()?;
        let insert = "INSERT INTO keys SELECT 0, '' WHERE NOT EXISTS (SELECT FROM secrets) ON CONFLICT DO NOTHING";
        self.pool.with(|sql| sql.query(insert, &[])).map(drop)
    }

    /// Whether a conversation may depend on what it holds.
    pub fn is_in_use(&self) -> Result<bool> {
        self.pool.with(|sql| {
            let exists = schema::version(&sql, &self.pool.address.schema, schema::KEYS)? > 0;
            Ok(exists && sql.value::<bool>("SELECT true FROM keys LIMIT 1", &[])?.is_some())
        })
    }

    pub fn migrate(&self) -> Result<()> {
        self.pool.with(|sql| schema::migrate(&sql, &self.pool.address.schema, schema::KEYS))
    }
}

pub(super) struct SqlKeys {
    pool: Arc<Pool>,
    wrapping: Wrapping,
    secrets: Secrets,
    /// The secrets as their row had them.
    stored: Vec<u8>,
    /// The keys that were just made, each until its first record asks for it.
    fresh: Mutex<HashMap<u64, Key>>,
}

impl SqlKeys {
    /// Copies the keys from `source`, which is the ledger that is being migrated here.
    pub fn import(&self, source: View, entropy: &mut Entropy) -> Result<()> {
        const AT_ONCE: u64 = 4096;
        let last = source.last_stream()?;
        for first in (1..=last).step_by(AT_ONCE as usize) {
            let streams = first..(first + AT_ONCE).min(last + 1);
            let keys = streams.clone().map(|stream| source.needed_key(stream)).collect::<Result<Vec<_>>>()?;
            self.pool.with(|sql| self.store(&sql, streams.start, &keys, entropy))?;
        }
        let sql = "UPDATE secrets SET last_stream = greatest(last_stream, $1)";
        self.pool.with(|connection| connection.query(sql, &[&last.cast_signed()])).map(drop)
    }

    fn unwrap(&self, stream: u64, stored: &[u8]) -> Result<Key> {
        self.wrapping.key(&self.secrets, stream, stored)
    }

    /// Stores the keys of the streams from `first` on. None is one that is erased.
    fn store(&self, sql: &SqlConnection, first: u64, keys: &[Option<Key>], entropy: &mut Entropy) -> Result<()> {
        let stored =
            (first..).zip(keys).map(|(stream, key)| self.wrapping.store(&self.secrets, stream, key.as_ref(), entropy));
        let insert =
            "INSERT INTO keys SELECT $1 + place - 1, key FROM unnest($2::bytea[]) WITH ORDINALITY AS it (key, place)
            ON CONFLICT (stream) DO UPDATE SET key = excluded.key";
        sql.query(insert, &[&first.cast_signed(), &stored.collect::<Result<Vec<_>>>()?]).map(drop)
    }
}

impl KeyStore for SqlKeys {
    fn secrets(&self) -> &Secrets {
        &self.secrets
    }

    fn wrapping(&self) -> &Wrapping {
        &self.wrapping
    }

    fn key(&self, stream: u64) -> Result<Key> {
        if let Some(key) = locked(&self.fresh).remove(&stream) {
            return Ok(key);
        }
        let select = format!("SELECT key FROM \"{}\".keys WHERE stream = $1", self.pool.address.schema);
        let rows = self.pool.read(&select, &[&stream.cast_signed()])?;
        self.unwrap(stream, &column::<Vec<u8>>(rows.first().ok_or(LogError::BadKey { stream })?, 0)?)
    }

    fn key_beside(&self, tables: &dyn Snapshot, stream: u64) -> Result<Key> {
        tables.stored_key(stream).map_or_else(|| self.key(stream), |stored| self.unwrap(stream, &stored))
    }

    fn joins_commits(&self) -> bool {
        self.pool.address.is_beside_log
    }

    fn provide_in(&self, tables: &mut dyn Transaction) -> Result<(u64, Key)> {
        let mut entropy = Entropy::new(None)?;
        let key = Key::new(entropy.bytes());
        let stream =
            tables.add_key(&mut |stream| self.wrapping.wrap(&self.secrets.id, stream, key.bytes(), &mut entropy))?;
        Ok((stream, key))
    }

    // If this is run again after a commit that did land, the first streams are simply passed over.
    fn provide(&self, count: u64, entropy: &mut Entropy) -> Result<Range<u64>> {
        let keys: Vec<_> = (0..count).map(|_| Some(Key::new(entropy.bytes()))).collect();
        let first = self.pool.with(|sql| {
            sql.begin("")?;
            let advance = "UPDATE secrets SET last_stream = last_stream + $1 RETURNING last_stream - $1 + 1";
            let first = sql.value(advance, &[&count.cast_signed()])?.map(i64::cast_unsigned).ok_or(LogError::NoKeys)?;
            self.store(&sql, first, &keys, entropy)?;
            sql.commit().map(|()| first)
        })?;
        *locked(&self.fresh) = (first..).zip(keys.into_iter().flatten()).collect();
        Ok(first..first + count)
    }

    fn destroy(&self, streams: &[u64]) -> Result<()> {
        if streams.is_empty() {
            return Ok(());
        }
        let tombstones: Vec<_> = streams.iter().map(|stream| self.wrapping.tombstone(&self.secrets, *stream)).collect();
        let streams: Vec<_> = streams.iter().copied().map(u64::cast_signed).collect();
        // Most calls only make sure of an earlier erasure, and come from inside a transaction.
        let whole = format!(
            "SELECT FROM \"{}\".keys JOIN unnest($1::bigint[], $2::bytea[]) AS it (stream, key) USING (stream)
             WHERE keys.key <> it.key LIMIT 1",
            self.pool.address.schema
        );
        if self.pool.read(&whole, &[&streams, &tombstones])?.is_empty() {
            return Ok(());
        }
        let update = "UPDATE keys SET key = it.key FROM unnest($1::bigint[], $2::bytea[]) AS it (stream, key)
            WHERE keys.stream = it.stream AND keys.key <> it.key";
        self.pool.with(|sql| sql.query(update, &[&streams, &tombstones])).map(drop)
    }
}
