//! Erasure among replicas, and the checker of retention.

use a2a_ledger::{End, audit::Selection};
use log::simulation::{Disk, storage};
use projections::Event;

use crate::{agent::Sdk, checks::keeping::was_allowed, process::Setup, replicas::Replica, trip::stage};

/// Putting the key back leaves what a kill between the erasure's commit and the key's destruction does.
#[test]
fn a_key_that_a_dead_replica_left_is_destroyed_with_no_further_commit() {
    let sim = stage(1, Sdk::PythonV1, true);
    sim.world().add_database();
    let [mut dying, mut survivor] = [(); 2].map(|()| Replica::start(&sim, Setup::default(), 0).unwrap());
    let ledger = dying.desk().ledger;
    let erasing = async {
        ledger.conversation("trip").open().await.unwrap().end(End::Done).await.unwrap();
        let keys = Disk::open(&sim, "keys").unwrap().unwrap();
        let mut whole = vec![0; keys.size().unwrap() as usize];
        keys.read(0, &mut whole).unwrap();
        let receipt = ledger.erase(Selection::Conversation("trip".to_owned())).await.unwrap();
        keys.write(0, &whole).unwrap();
        receipt.erased[0].stream
    };
    let stream = dying.run(10, erasing).unwrap();
    drop(dying);

    let reader = survivor.desk().ledger.reader();
    let standing = || storage(&reader).read(|view| Ok((view.head()?, view.is_key_destroyed(stream)))).unwrap();
    // The database answers a replica only during its turn.
    let (head, is_destroyed) = survivor.run(1, async { standing() }).unwrap();
    survivor.take_turn(10_000);
    assert_eq!((is_destroyed, survivor.run(1, async { standing() }).unwrap()), (false, (head, true)));
}

#[test]
fn the_checker_notices_an_erasure_under_a_hold_or_a_retention() {
    let sim = stage(1, Sdk::PythonV1, true);
    let erased = sim.live(Setup::default(), async |ledger| {
        ledger.conversation("trip").open().await.unwrap().end(End::Done).await.unwrap();
        let records = ledger.reader().records("trip").unwrap();
        (records, ledger.erase(Selection::Conversation("trip".to_owned())).await.unwrap().erased.remove(0))
    });
    let (records, erased) = erased.unwrap();
    assert_eq!(was_allowed(&erased, &records), Ok(()));
    for event in [Event::HoldSet { held: true }, Event::RetentionSet { at_least: std::time::Duration::from_secs(60) }] {
        let mut falsified = records.clone();
        falsified[0].events.push(event);
        assert!(was_allowed(&erased, &falsified).is_err());
    }
}
