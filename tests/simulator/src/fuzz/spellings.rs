//! The guard's decoders, which read every message and everything that is shown masked.

use a2a_ledger::{
    ConversationState, Part, Timestamp,
    record::{Event, Release},
    view::{Mask, Source},
};
use projections::finder::Finder;
use serde_json::Value;

use crate::trip::PASSPORT;

/// The input is another fact's value and two texts, split at zero bytes. Nothing in them hides a value that stands
/// between the texts, from the guard or from the mask.
pub fn run(input: &[u8]) {
    let input = String::from_utf8_lossy(input);
    let mut pieces = input.splitn(3, '\0');
    let [other, before, after] = [(); 3].map(|()| pieces.next().unwrap_or_default());
    let json = |text: &str| serde_json::from_str(text).unwrap_or_else(|_| Value::from(text));
    let mut state = ConversationState::default();
    for (name, value) in [("other", json(other)), ("passport", PASSPORT.into())] {
        let recorded = Event::FactRecorded { name: name.into(), value, source: Source::Caller };
        state.apply(&recorded, Timestamp::default()).expect("any value can be a fact");
        let released = Event::FactReleased { name: name.into(), release: Release::default(), sensitive: true };
        state.apply(&released, Timestamp::default()).expect("the fact is recorded");
    }
    let finder = Finder::new(&state);
    let text = format!("{before} {PASSPORT} {after}");
    let mut document = Value::from([json(before), PASSPORT.into(), json(after)]);
    for part in [Part::text(&text), Part::data(document.clone())] {
        assert!(finder.found_in([&part]).iter().any(|(name, _)| *name == "passport"), "it is missed in {part:?}");
    }
    let mask = Mask::of(&state);
    mask.mask_json(&mut document);
    for masked in [mask.mask_text(&text), document.to_string()] {
        assert!(!masked.contains(PASSPORT), "it is left in {masked}");
    }
}

pub fn samples() -> Vec<Vec<u8>> {
    let samples = [
        "2026-03-12\0On 12 March 2026, or 03/12/26\0%58%31234567 &#88;&#x31;234567 &amp; \\u00581234567 =58",
        "+49 30 1234567\0WDEyMzQ1Njc= 5831323334353637\0Ｘ１２３４５６７ x-123\u{200b}4567 Х1234567 e\u{301}",
        "{\"cvv\":123,\"sum\":1234.5}\0{\"cvv\":\"123\",\"a\":[\"X123\",\"4567\"]}\0data: {\"text\":\"1.234,50\"}\n\n",
    ];
    samples.map(Vec::from).into()
}
