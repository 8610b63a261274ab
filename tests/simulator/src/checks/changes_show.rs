//! The log verifies against every checkpoint, after any crash and erasure, and stops verifying once it is changed.

use a2a_ledger::{LogError, Reader};
use log::simulation::{Kind, Table, storage};

use super::{Checked, ensure};
use crate::world::Sim;

pub fn erasures_last(sim: &Sim, reader: &Reader) -> Checked {
    let erased: Vec<_> = sim.world().parties.iter().filter(|it| it.erased).map(|it| it.id.clone()).collect();
    for id in erased {
        ensure!(reader.records(&id) == Err(LogError::Erased), "{id} was erased, and is back");
    }
    let kept = keys_that_outlived_erasure(reader).map_err(|error| error.to_string())?;
    ensure!(kept.is_empty(), "the keys of the erased streams {kept:?} are still on the disk");
    Ok(())
}

/// This tampers with the log, so it must be the last check.
pub fn check(sim: &Sim, reader: &Reader) -> Checked {
    let earlier = sim.world().checkpoints.clone();
    let verification = earlier.into_iter().fold(reader.verification(), |it, checkpoint| it.against(checkpoint));
    let checkpoint = verification.sign().map_err(|error| format!("an untouched log fails: {error}"))?;
    let head = checkpoint.position() as usize;
    if head == 0 {
        return Ok(());
    }
    let below = |end: usize| sim.world().env.dice.within(0..end as u64) as usize;
    let place = below(head);
    let other = below(head);
    let bit = below(1 << 20);
    let how = sim.world().env.dice.one_of(["an edit", "a drop", "a swap", "a cut"]);
    let tampered = tamper(reader, |records| match how {
        "a drop" => drop(records.remove(place)),
        "a swap" if place != other => records.swap(place, other),
        "a cut" => records.truncate(place),
        _ => {
            let record = &mut records[place];
            let byte = bit / 8 % record.len();
            record[byte] ^= 1 << (bit % 8);
        }
    });
    tampered.map_err(|error| error.to_string())?;
    let verification = if how == "a cut" { reader.verification().against(checkpoint) } else { reader.verification() };
    ensure!(verification.run().is_err(), "{how} at record {} does not show", place + 1);
    Ok(())
}

/// The streams that the log says are erased, and whose keys are not destroyed.
fn keys_that_outlived_erasure(reader: &Reader) -> Result<Vec<u64>, LogError> {
    storage(reader).read(|view| {
        let headers: Vec<_> =
            (1..=view.head()?).map(|at| Ok(view.frame(at)?.header)).collect::<Result<_, LogError>>()?;
        let erased = headers.into_iter().filter(|header| header.kind == Kind::Erasure).map(|header| header.stream);
        Ok(erased.filter(|stream| !view.is_key_destroyed(*stream)).collect())
    })
}

/// Changes the stored records of a running ledger through its database, so that every page's checksum stays right.
fn tamper(reader: &Reader, change: impl FnOnce(&mut Vec<Vec<u8>>)) -> Result<(), LogError> {
    let stored = storage(reader).read(|view| view.tables.rows(Table::Records, &[]).collect::<Result<Vec<_>, _>>())?;
    let mut records = stored.into_iter().map(|(_, record)| record).collect();
    change(&mut records);
    storage(reader).store.write(&mut |tables| {
        tables.clear(Table::Records)?;
        (1_u64..).zip(&records).try_for_each(|(at, record)| tables.put(Table::Records, &at.to_be_bytes(), record))
    })
}
