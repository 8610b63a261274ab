use super::{filled, only};
use crate::{
    audit::{AuditError, Bundle, Checkpoint, Detail},
    fixtures::*,
    format::merkle,
};

/// The leaves and the root from the test data of RFC 6962's reference implementation.
#[test]
fn the_tree_is_that_of_rfc_6962() {
    let data = ["", "00", "10", "2021", "3031", "40414243", "5051525354555657", "606162636465666768696a6b6c6d6e6f"];
    let leaves = data.map(|data| merkle::leaf(&hex::decode(data).unwrap()));
    assert_eq!(hex::encode(merkle::root(&leaves)), "5dc9da79a70659a9ad559cb701ded9a2ab9d823aad2f4960cfe370eff4604328");
}

#[tokio::test]
async fn any_two_checkpoints_of_one_history_are_proved_consistent() {
    let log = Flaky::default().open(1).await.unwrap();
    let reader = log.reader();
    let mut checkpoints = vec![reader.checkpoint().unwrap()];
    for id in 0..19 {
        Scribe::open(&log, &format!("c{id}"), 9000).await.unwrap();
        checkpoints.push(reader.checkpoint().unwrap());
    }
    checkpoints.iter().cloned().fold(reader.verification(), |so_far, one| so_far.against(one)).run().unwrap();
    for (index, old) in checkpoints.iter().enumerate() {
        for new in &checkpoints[index..] {
            let proof = reader.consistency(new, old).unwrap();
            assert_eq!(proof.check(old, new), Ok(()));
        }
    }
}

#[tokio::test]
async fn a_bundle_has_the_records_up_to_its_checkpoint_and_holds_against_no_other() {
    let log = Flaky::default().open(1).await.unwrap();
    let reader = log.reader();
    let empty = reader.checkpoint().unwrap();
    let mut trip = Scribe::open(&log, "trip", 9000).await.unwrap();
    let mut checkpoints = Vec::new();
    for other in 0..9 {
        checkpoints.push(reader.checkpoint().unwrap());
        Scribe::open(&log, &format!("other-{other}"), 9000).await.unwrap();
        trip.write(vec![projections::Event::HoldSet { held: other % 2 == 0 }]).await.unwrap();
    }
    let records = reader.records("trip").unwrap();
    for (kept, checkpoint) in (1..).zip(&checkpoints) {
        let mut bytes = Vec::new();
        let exported = reader.export_against(checkpoint, &only("trip"), Detail::Full, &mut bytes).unwrap();
        assert_eq!((exported.records, exported.later), (kept, 10 - kept));
        let bundle = Bundle::read(&bytes[..]).unwrap();
        assert_eq!(bundle.conversations()[0].records, records[..kept as usize]);
        assert!(!contains(&bytes, b"other"));
        for other in &checkpoints {
            assert_eq!(bundle.against(other).is_ok(), other == checkpoint);
        }
    }
    let too_early = reader.export_against(&empty, &only("trip"), Detail::Full, Vec::new());
    assert!(matches!(too_early, Err(AuditError::Unproved(_))));
}

#[tokio::test]
async fn a_log_that_was_put_back_extends_no_later_checkpoint_and_has_no_proof() {
    let (dir, log) = filled().await;
    let common = log.reader().checkpoint().unwrap();
    let copy = directory_of(&files(dir.path()));
    Scribe::finished(&log, "lost").await.unwrap();
    let lost: Checkpoint = log.reader().checkpoint().unwrap().to_string().parse().unwrap();
    let proof = log.reader().consistency(&common, &lost).unwrap();

    // Opening a copy records a restore.
    let fork = open(copy.path()).await;
    assert_eq!(fork.reader().extends(&common), Ok(()));
    assert_eq!(fork.reader().extends(&lost), Err(AuditError::Cut { head: 14, checkpoint: 17 }));
    for id in ["x", "y", "z"] {
        Scribe::open(&fork, id, 9000).await.unwrap();
    }
    let forked = fork.reader().checkpoint().unwrap();
    assert_eq!(fork.reader().extends(&lost), Err(AuditError::Rewritten(17)));
    assert_eq!(fork.reader().consistency(&lost, &forked), Err(AuditError::Rewritten(17)));
    assert!(matches!(proof.check(&common, &forked), Err(AuditError::BadProof(_))));
}
