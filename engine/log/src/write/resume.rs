//! What a writer does before it takes requests. None of it grows with the log, except after a restore or an upgrade.

use std::collections::BTreeMap;

use projections::{Epitaph, LedgerEvent, Timestamp};

use super::append::{Appender, Erasure};
use crate::{
    error::{LogError, Result},
    format::{BACKUP, Shift, Storage, Sums, View, index, rebuild, unless_erased, upgrade::upgrade},
    place::copies,
    store::Table,
};

/// Readies a ledger for appending, and gives the position of its last record.
pub(super) fn resume(storage: &Storage, now: Timestamp) -> Result<u64> {
    let (mut head, is_backup) = storage.read(|view| {
        let head = view.head()?;
        view.check_writable()?;
        // Counting rows in PostgreSQL takes time that grows with the log, so only the tail is checked there.
        if storage.store.replicas().is_some() { check_tail(view, head) } else { check_counts(view, head) }?;
        check_keys(view)?;
        finish_erasures(view, head)?;
        Ok((head, view.tables.get(Table::Meta, BACKUP)?.is_some()))
    })?;
    let copy_sign = copies::sign(storage)?;
    if let Some(sign) = copy_sign {
        tracing::warn!("the ledger may be a copy, since {sign}, so its unfinished turns are put in doubt");
    }
    upgrade(storage)?;
    if is_backup || copy_sign.is_some() {
        storage.store.write(&mut |tables| {
            let mut log = Appender { head: storage.view(tables).head()?, tables, storage, sums: Sums::default() };
            // Another replica may have come first.
            if copy_sign.is_some() || log.tables.get(Table::Meta, BACKUP)?.is_some() {
                log.note(&LedgerEvent::Restored, now)??;
                let missed = missed_erasures(log.view())?;
                for erasure in &missed {
                    log.erasure(erasure, now)??;
                }
                if !missed.is_empty() {
                    rebuild::recount(storage, log.tables, log.head)?;
                }
            }
            head = log.head;
            log.tables.remove(Table::Meta, BACKUP)
        })?;
    }
    copies::anchor_here(storage)?;
    Ok(head)
}

/// A lost index would make old conversations look new.
fn check_counts(view: View, head: u64) -> Result<()> {
    view.stored_tables()?.iter().try_for_each(|table| view.tables.count(*table).map(drop))?;
    if view.tables.count(Table::Records)? != head {
        return Err(LogError::Damaged("the log has a gap".to_owned()));
    }
    check_tail(view, head)?;
    if view.tables.count(Table::Names)? + u64::from(view.tail(0)?.is_some()) != view.tables.count(Table::Streams)? {
        return Err(LogError::BadIndex(Table::Names.name()));
    }
    Ok(())
}

fn check_tail(view: View, head: u64) -> Result<()> {
    if head > 0 && view.known_tail(view.checked_frame(head)?.header.stream)?.position != head {
        return Err(LogError::BadIndex(Table::Streams.name()));
    }
    Ok(())
}

/// A truncated key file would cause old conversations' streams to be used again.
fn check_keys(view: View) -> Result<()> {
    match view.last_stream()? {
        0 => Ok(()),
        last => unless_erased(view.keys()?.key(last)).map(drop),
    }
}

/// Destroys the keys of the erasures in the last commit, in case a crash came between the two.
pub(super) fn finish_erasures(view: View, head: u64) -> Result<()> {
    // A key is destroyed only for a record that unseals, so that a forged record cannot destroy one.
    let erasures = view.last_erasures(head)?;
    let streams = erasures.iter().map(|frame| view.ledger_event(frame).map(|_| frame.header.stream));
    view.keys()?.destroy(&streams.collect::<Result<Vec<_>>>()?)
}

/// The conversations whose keys were destroyed after the backup was made.
fn missed_erasures(view: View) -> Result<Vec<Erasure>> {
    let mut missed = BTreeMap::new();
    for tail in view.all_tails() {
        let (stream, tail) = tail?;
        if !tail.erased && view.is_key_destroyed(stream) {
            let epitaph = Epitaph { actor: "restore".to_owned(), ..Epitaph::default() };
            missed
                .insert(stream, Erasure { stream, seq: tail.seq, epitaph, rows: Vec::new(), shift: Shift::default() });
        }
    }
    // Their records can no longer be read, so their index rows must be found by scanning.
    for table in [Table::Subjects, Table::Ids, Table::Hosted, Table::Lists] {
        for row in view.tables.rows(table, &[]).take(if missed.is_empty() { 0 } else { usize::MAX }) {
            let (key, _) = row?;
            if let Some(erasure) = missed.get_mut(&index::number(table, &key)?) {
                erasure.rows.push((table, key.into()));
            }
        }
    }
    Ok(missed.into_values().collect())
}
