//! The least that checking a ledger could cost: every record read once, hashed, and passed through the cipher.
//!
//! Sealing costs what unsealing does, and needs no knowledge of the keys. Usage: read-floor LEDGER_DIR

use std::{hint::black_box, path::PathBuf};

use chacha20poly1305::{KeyInit, XChaCha20Poly1305, aead::Aead};
use redb::{Builder, ReadableDatabase, ReadableTable, TableDefinition};

const RECORDS: TableDefinition<&[u8], &[u8]> = TableDefinition::new("records");
/// A record's header and link, which are not sealed.
const CLEAR: usize = 74;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let dir = PathBuf::from(std::env::args_os().nth(1).ok_or("usage: read-floor LEDGER_DIR")?);
    let database = Builder::new().set_cache_size(16 << 20).open_read_only(dir.join("log.redb"))?;
    let mut records = 0_u64;
    let mut bytes = 0;
    for row in database.begin_read()?.open_table(RECORDS)?.iter()? {
        let (_, record) = row?;
        let (clear, sealed) = record.value().split_at_checked(CLEAR).ok_or("a record is cut short")?;
        let link = blake3::Hasher::new().update(clear).update(blake3::hash(sealed).as_bytes()).finalize();
        let cipher = XChaCha20Poly1305::new(link.as_bytes().into());
        black_box(cipher.encrypt(&[0; 24].into(), sealed).map_err(|_| "a record is too large")?);
        (records, bytes) = (records + 1, bytes + record.value().len());
    }
    println!(r#"{{"records":{records},"bytes":{bytes}}}"#);
    Ok(())
}
