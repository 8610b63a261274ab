//! Checkpoints with their notes, consistency proofs, and bundles with proofs and contents.

use std::sync::LazyLock;

use a2a_ledger::{
    audit::{Bundle, Checkpoint, Consistency, Detail, Selection},
    record::Record,
};

use crate::{agent::Sdk, process::Setup, trip};

/// The evidence of one conversation with a large message.
struct Evidence {
    earlier: Checkpoint,
    later: Checkpoint,
    consistency: Consistency,
    records: Vec<Record>,
    /// A full bundle with proofs, a redacted one with proofs, and a full one without.
    bundles: [String; 3],
}

static EVIDENCE: LazyLock<Evidence> = LazyLock::new(|| {
    let sim = trip::stage(0, Sdk::PythonV1, false);
    let evidence = sim.live(Setup::default(), async |ledger| {
        let reader = ledger.reader();
        let chat = ledger.conversation("chat").open().await.expect("nothing is in the way");
        let earlier = reader.checkpoint().expect("it verifies");
        chat.send("flights", "To Lisbon. ".repeat(400)).await.expect("nothing is in the way");
        let later = reader.checkpoint().expect("it verifies");
        let selection = Selection::Conversation("chat".into());
        let bundles =
            [(Detail::Full, true), (Detail::Redacted, true), (Detail::Full, false)].map(|(detail, proves)| {
                let mut bundle = Vec::new();
                let exported = match proves {
                    true => reader.export_against(&later, &selection, detail, &mut bundle),
                    false => reader.export(&selection, detail, &mut bundle),
                };
                exported.expect("it can be exported");
                String::from_utf8(bundle).expect("a bundle is text")
            });
        let consistency = reader.consistency(&earlier, &later).expect("they are of one log");
        Evidence { earlier, later, consistency, records: reader.records("chat").expect("it can be read"), bundles }
    });
    evidence.expect("the process lives")
});

/// Nothing passes as a checkpoint, a proof or a proved bundle unless it says what the ledger said.
pub fn run(input: &[u8]) {
    let Evidence { earlier, later, consistency, records, .. } = &*EVIDENCE;
    let text = String::from_utf8_lossy(input);
    // A corpus has the evidence of earlier runs too, which differs only in its time.
    if let Ok(checkpoint) = text.parse::<Checkpoint>() {
        assert!([earlier.note(), later.note()].contains(&checkpoint.note()));
    }
    if let Some(proof) = text.parse::<Consistency>().ok().filter(|proof| proof.check(earlier, later).is_ok()) {
        assert_eq!(proof, *consistency);
    }
    if let Some(bundle) = Bundle::read(input).ok().filter(|bundle| bundle.against(later).is_ok()) {
        let [conversation] = bundle.conversations() else { panic!("the bundle has other conversations") };
        assert!(bundle.detail() == Detail::Redacted || conversation.records == *records);
        assert_eq!(conversation.records.len(), records.len());
    }
}

/// Calls a record's line one of format 1. No hash covers the body of such a record, so a mutation of it is parsed,
/// joined with its contents and folded before the bundle's signature is found wrong.
fn unbound(line: &str) -> String {
    let Some((start, rest)) = line.split_once(r#","salt":"#) else { return format!("{line}\n") };
    let after_the_hashes = rest.splitn(3, ',').last().unwrap_or_default();
    format!("{},{after_the_hashes}\n", start.replace(r#""version":2"#, r#""version":1"#))
}

pub fn samples() -> Vec<Vec<u8>> {
    let Evidence { later, consistency, bundles: [full, redacted, plain], .. } = &*EVIDENCE;
    let unbound: String = plain.lines().map(unbound).collect();
    let problem = Bundle::read(unbound.as_bytes()).expect_err("it was changed").to_string();
    assert!(unbound.contains(r#""contents":"#) && problem.contains("is not the signature"), "{problem}");
    [later.to_string(), consistency.to_string(), full.clone(), redacted.clone(), unbound].map(String::into_bytes).into()
}
