//! Checks the rows that are drawn from many conversations.

use crate::{
    error::{LogError, Result},
    format::{Secrets, Shift, Sums, View, id_filter, index},
    store::{Table, digest},
};

const BAD: LogError = LogError::BadIndex("rollups");

/// What the counters should hold, in memory that does not grow with their number: the sum of each amount times a keyed
/// hash of its key. Wrong counters cannot be made to give the same sum without the key.
#[derive(Default)]
pub(super) struct ExpectedCounters {
    sums: Sums,
    checksum: u128,
}

impl ExpectedCounters {
    pub fn add(&mut self, secrets: &Secrets, shift: &Shift) {
        self.sums.add(shift);
        if self.sums.is_large() {
            self.fold(secrets);
        }
    }

    fn fold(&mut self, secrets: &Secrets) {
        let rows = self.sums.take_rows(secrets);
        self.checksum =
            rows.iter().map(|(key, amount)| term(secrets, key, *amount)).fold(self.checksum, u128::wrapping_add);
    }

    /// Call it only if every conversation that the counters cover could be read.
    pub fn check(mut self, view: View) -> Result<()> {
        let secrets = view.secrets()?;
        self.fold(secrets);
        for row in view.tables.rows_from(Table::Rollups, &[], &[], 1024) {
            let (key, value) = row?;
            if !key.starts_with(id_filter::TAG) {
                let amount = value.try_into().ok().map(i64::from_be_bytes).filter(|amount| *amount > 0).ok_or(BAD)?;
                self.checksum = self.checksum.wrapping_sub(term(secrets, &key, amount));
            }
        }
        if self.checksum == 0 { Ok(()) } else { Err(BAD) }
    }
}

fn term(secrets: &Secrets, key: &[u8], amount: i64) -> u128 {
    u128::from_be_bytes(digest(&[secrets.index.bytes(), key])).wrapping_mul(i128::from(amount).cast_unsigned())
}

/// The filter must be just what the ids give. It needs no key.
pub(super) fn check_id_filter(view: View, head: u64) -> Result<()> {
    let mut expected = 0;
    for epoch in 0..index::epoch(head) {
        for (key, value) in id_filter::rows(view.tables, epoch, &[])? {
            if view.tables.get(Table::Rollups, &key)? != Some(value) {
                return Err(BAD);
            }
            expected += 1;
        }
    }
    let stored = view.tables.rows(Table::Rollups, id_filter::TAG).try_fold(0, |count, row| row.map(|_| count + 1))?;
    if stored == expected { Ok(()) } else { Err(BAD) }
}
