//! The log verifies against every checkpoint, after any crash and erasure, and stops verifying once it is changed.

use a2a_ledger::{LogError, Reader, simulation};

use super::{Checked, ensure};
use crate::world::Sim;

pub fn erasures_last(sim: &Sim, reader: &Reader) -> Checked {
    let erased: Vec<_> = sim.world().parties.iter().filter(|it| it.erased).map(|it| it.id.clone()).collect();
    for id in erased {
        ensure!(reader.records(&id) == Err(LogError::Erased), "{id} was erased, and is back");
    }
    let kept = simulation::keys_that_outlived_erasure(reader).map_err(|error| error.to_string())?;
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
    let tampered = simulation::tamper(reader, |records| match how {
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
