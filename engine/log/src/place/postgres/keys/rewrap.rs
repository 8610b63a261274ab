//! Puts every key under another wrapping, in one transaction.

use super::SqlKeys;
use crate::{
    error::{LogError, Result},
    format::{Entropy, Wrapping},
    place::postgres::connection::{SqlConnection, column},
};

const AT_ONCE: i64 = 4096;

impl SqlKeys {
    /// The tables are truncated and filled again, since an update would leave the old rows in their files.
    pub fn rewrap(&self, next: &Wrapping, entropy: &mut Entropy) -> Result<()> {
        let secrets = next.store_secrets(&self.secrets, entropy)?;
        self.pool.with(|sql| {
            sql.begin("SET LOCAL statement_timeout = 0; LOCK TABLE secrets, keys")?;
            let row = sql.query("SELECT secrets, last_stream FROM secrets", &[])?.pop().ok_or(LogError::NoKeys)?;
            match column::<Vec<u8>>(&row, 0)? {
                // The commit landed, and then its connection broke.
                stored if stored == secrets => return Ok(()),
                stored if stored != self.stored => return Err(LogError::Locked("another change of its keys".to_owned())),
                _ => {}
            }
            sql.run("CREATE UNLOGGED TABLE rewrapped (LIKE keys)")?;
            self.copy_rewrapped(&sql, next, entropy)?;
            // A replica that was frozen or just starting has the old wrapping, and a key that it stored would be lost.
            let label = hex::encode(next.label());
            sql.run(&format!(
                "TRUNCATE secrets, keys;
                 ALTER TABLE keys DROP CONSTRAINT IF EXISTS current_wrapping,
                     ADD CONSTRAINT current_wrapping CHECK (stream = 0 OR substring(key FOR 4) = decode('{label}', 'hex'));
                 INSERT INTO keys SELECT * FROM rewrapped;
                 DROP TABLE rewrapped"
            ))?;
            let last_stream: i64 = column(&row, 1)?;
            sql.query("INSERT INTO secrets VALUES ($1, $2, true, $3)", &[&&self.secrets.id[..], &secrets, &last_stream])?;
            sql.commit()
        })
    }

    fn copy_rewrapped(&self, sql: &SqlConnection, next: &Wrapping, entropy: &mut Entropy) -> Result<()> {
        let mut last = -1_i64;
        loop {
            let mut streams = Vec::<i64>::new();
            let mut keys = Vec::new();
            for row in sql
                .query("SELECT stream, key FROM keys WHERE stream > $1 ORDER BY stream LIMIT $2", &[&last, &AT_ONCE])?
            {
                last = column(&row, 0)?;
                let stored: Vec<u8> = column(&row, 1)?;
                streams.push(last);
                keys.push(self.wrapping.rewrap(next, &self.secrets, last.cast_unsigned(), &stored, entropy)?);
            }
            if streams.is_empty() {
                return Ok(());
            }
            sql.query("INSERT INTO rewrapped SELECT * FROM unnest($1::bigint[], $2::bytea[])", &[&streams, &keys])?;
        }
    }
}
