use base64::{
    Engine,
    engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD},
};
use serde_json::{Value, json};

use super::{Finder, MASK, Mask};
use crate::{ConversationState, Event, Part, Release, Source, Timestamp};

const PASSPORT: &str = "X1234567";

fn conversation(facts: &[(&str, Value, bool)]) -> ConversationState {
    let mut conversation = ConversationState::default();
    for (name, value, sensitive) in facts {
        let recorded = Event::FactRecorded { name: (*name).into(), value: value.clone(), source: Source::Caller };
        let released = Event::FactReleased { name: (*name).into(), release: Release::default(), sensitive: *sensitive };
        for event in [recorded, released] {
            conversation.apply(&event, Timestamp::default()).unwrap();
        }
    }
    conversation
}

fn finder(value: impl Into<Value>) -> Finder {
    Finder::sensitive(&conversation(&[("cvv", value.into(), true)]))
}

fn mask(finder: &Finder) -> Mask {
    Mask(finder.clone())
}

fn finds(finder: &Finder, parts: &[Part]) -> bool {
    !finder.found_in(parts).is_empty()
}

/// Each spelling is found, and masking leaves the text around it and nothing that can be found.
#[track_caller]
fn assert_found(value: impl Into<Value>, spellings: &[&str]) {
    let finder = finder(value);
    for spelling in spellings {
        let text = format!("Hello there; {spelling} (goodbye)");
        assert!(finds(&finder, &[Part::text(&text)]), "missed in {text}");
        let masked = mask(&finder).mask_text(&text);
        assert!(masked.starts_with("Hello there; ") && masked.ends_with(" (goodbye)"), "{text} became {masked}");
        assert!(masked.contains(MASK) && !finds(&finder, &[Part::text(&masked)]), "{text} became {masked}");
    }
}

#[track_caller]
fn assert_not_found(value: impl Into<Value>, texts: &[&str]) {
    let finder = finder(value);
    for text in texts {
        assert!(!finds(&finder, &[Part::text(text)]), "false alarm in {text}");
    }
}

fn masked(finder: &Finder, mut document: Value) -> Value {
    mask(finder).mask_json(&mut document);
    document
}

fn noise(length: usize) -> Vec<u8> {
    let mut state = 1_u64;
    let next = |_| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        state.to_be_bytes()[0]
    };
    (0..length).map(next).collect()
}

#[test]
fn the_ways_that_people_write_a_value_are_seen_through() {
    assert_found(
        PASSPORT,
        &["x1234567", "X 123 4567", "X-123.45-67", "passportX1234567", "Ｘ１２３４５６７", "X١٢٣٤٥٦٧"],
    );
    assert_found(PASSPORT, &["X12\u{200b}34\u{ad}567", "**X123**4567", "X one two three four five six seven"]);
    assert_found("Jürgen Müßig", &["JURGEN MUSSIG", "Ju\u{308}rgen Mu\u{308}ßig", "Juergen Muessig", "Müßig, Jürgen"]);
    assert_found("jane@example.com", &["Jane at example dot com", "mailto:jane%40example.com"]);
    assert_found("王伟", &["我叫王伟。"]);
    assert_found("김민수", &["김민수입니다"]);
    assert_found("Иванов", &["ИВАНОВ"]);
    assert_found("!@#$%^&*", &["!@#$%^&*", "%21%40%23%24%25%5E%26%2A"]);
}

#[test]
fn spellings_combine() {
    for name in ["Jürgen Müller", "Ju\u{308}rgen Mu\u{308}ller", "Müller, Jürgen", "MÜLLER/JÜRGEN"] {
        assert_found(name, &["MUELLER/JUERGEN", "MUELLER<<JUERGEN", "Mueller, Jürgen", "Juergen Muller"]);
        assert_found(name, &["MUELLER%2FJUERGEN", &STANDARD.encode("MUELLER/JUERGENMR")]);
        assert_not_found(name, &["MUELLER/JOERG", "Jürgen Meier"]);
    }
    for name in ["MUELLER/JUERGEN", "Juergen Mueller", "MUELLER<<JUERGEN"] {
        assert_found(name, &["Jürgen Müller", "Müller, Juergen", "Jurgen Muller"]);
    }
    assert_found("Manuel Mueller", &["Manuel Müller"]);
    assert_not_found("Saale", &["a sale"]);
    assert_found("Jürgen\u{a0}Müller", &["MUELLER/JUERGEN"]);
    assert_found("山田\u{3000}太郎", &["太郎 山田"]);
    let address = "Jürgen Müller, bei Familie Schröder, Königsberger Straße 127b, Hinterhaus, 40231 Düsseldorf";
    assert_found(address, &[&address.replace('ü', "ue").replace('ö', "oe")]);
    assert_found("Søren von der Mühlen", &["VON DER MUEHLEN/SOEREN", "Muehlen, Soren von der"]);
    assert_found(
        "jürgen1985@example.org",
        &["juergen1985 at example.org", "juergen one nine eight five@example dot org"],
    );
    assert_found("+49 30 1234567", &["zero three zero one two three four five six seven"]);
}

#[test]
fn escapes_are_seen_through_also_when_nested() {
    assert_found(PASSPORT, &["%58%31%32%33%34%35%36%37", "X123%25204567", r"\u0058123\n4567", r"X123\\u00204567"]);
    assert_found(PASSPORT, &["&#88;123&nbsp;45&#x36;7", "X123&amp;#52;567", "X<b>1234</b>567", r"\x581234567"]);
    assert_found("Müller", &["M%C3%BCller", "M%FCller", "M&uuml;ller", r"M\u00fcller", "M=C3=BCl=\r\nler"]);
    assert_found("𠮷田太郎", &[r"\ud842\udfb7\u7530\u592a\u90ce"]);
    assert_found("ab%41cd99", &["ab%41cd99", "ab%2541cd99"]);
}

#[test]
fn base64_and_hex_are_seen_through_at_every_alignment() {
    for prefix in ["", "a", "ab"] {
        let encoded = STANDARD.encode(format!("{prefix}?>>x-123 4567 and more"));
        let wrapped = format!("{}\r\n{}", &encoded[..12], &encoded[12..]);
        let twice = URL_SAFE_NO_PAD.encode(&encoded);
        let glued = ["k", "k/", "ke/"].map(|glue| format!("{glue}{encoded}"));
        assert_found(PASSPORT, &[&encoded, &wrapped, &twice, &glued[0], &glued[1], &glued[2]]);
    }
    assert_found(PASSPORT, &["5831323334353637", "0x5831323334353637", "f5831323334353637", "58 31 32 33 34 35 36 37"]);
    assert_found("4821", &[&STANDARD.encode("4821"), "34383231"]);
}

#[test]
fn dates_phone_numbers_and_amounts_are_found_in_their_usual_spellings() {
    for value in ["1985-03-02", "2 March 1985", "02.03.1985", "1985-03-02T00:00:00Z"] {
        assert_found(value, &["2/3/1985", "03/02/85", "19850302", "March 2nd, 1985", "2. März 1985", "02-MAR-85"]);
        assert_found(value, &["the 2nd of March 1985", "2 de marzo de 1985", "1985年3月2日", "1985-03-02T10:00"]);
    }
    assert_not_found("1985-12-01", &["11/2/1985", "1 December 1986", "21 December 1985"]);
    assert_found("+49 30 1234567", &["030/1234567", "+49 (0)30 123 45 67", "0049301234567"]);
    assert_found("030 1234567", &["+49301234567"]);
    assert_found("+1 415 555 0132", &["(415) 555-0132"]);
    assert_found(85000, &["85,000", "€85.000", "85000.0"]);
    assert_found(1250.5, &["1,250.50", "1250,5"]);
}

#[test]
fn a_short_value_counts_only_where_it_stands_alone() {
    assert_found("4821", &["4821", "PIN: 4821.", "4 8 2 1", "cvv4821"]);
    assert_not_found("4821", &["148210", "48:21", "3.4821", "4821.75", "LH4821", "e29b-4821-a716", "48 or 21"]);
    assert_not_found("Berlin", &["the number line", "Berliner"]);
    assert_not_found("Anna", &["Savannah", "an NA value"]);
    assert_found("BER", &["from BER."]);
    assert_not_found("BER", &["ber", "NUMBER"]);
}

#[test]
fn a_very_short_value_counts_only_after_its_name() {
    assert_found("123", &["CVV: 123", "my cvv is 123", r#"{"cvv": 123}"#]);
    assert_not_found("123", &["room 123", "123", "cvv 1234"]);
    for value in [json!(2), json!("M"), json!(true), json!(""), json!(null), json!("no")] {
        assert_not_found(value, &["2 rooms, size M, true, no null", "2", "text 2"]);
    }
}

#[test]
fn every_place_in_a_part_is_searched() {
    let utf16 = |unit: fn(u16) -> [u8; 2], text: &str| text.encode_utf16().flat_map(unit).collect::<Vec<_>>();
    let with_metadata = json!({"text": "hello", "metadata": {"note": PASSPORT}});
    let messages = [
        vec![Part::data(json!({"a": [{"b": PASSPORT}]}))],
        vec![Part::data(json!({PASSPORT: 1}))],
        vec![Part::data(json!({"letter": "X", "number": 1_234_567}))],
        vec![Part::url("https://example.com/?p=X%201234567")],
        vec![Part::bytes("").with_filename("x1234567.pdf")],
        vec![serde_json::from_value(with_metadata).unwrap()],
        vec![Part::bytes([&noise(999), PASSPORT.as_bytes(), &noise(99)].concat())],
        vec![Part::bytes(utf16(u16::to_le_bytes, "\u{feff}№ X1234567"))],
        vec![Part::bytes([noise(999), utf16(u16::to_be_bytes, "no X1234567.")].concat())],
        vec![Part::text("X123"), Part::data(json!({"other": "thing"})), Part::text("4567")],
        vec![Part::text("WDEyM"), Part::text("zQ1Njc=")],
    ];
    for parts in messages {
        assert!(finds(&finder(PASSPORT), &parts), "missed in {parts:?}");
    }
    assert!(!finds(&finder("filename"), &[Part::bytes("a").with_filename("b")]));
}

#[test]
fn a_value_is_found_and_masked_between_any_two_bytes_of_noise() {
    let spellings: [(&str, &[u8]); 9] = [
        (PASSPORT, b"x-123 4567"),
        (PASSPORT, "Ｘ１２３４５６７".as_bytes()),
        (PASSPORT, b"%58%31%32%33%34%35%36%37"),
        (PASSPORT, b"WDEyMzQ1Njc"),
        (PASSPORT, b"X\x001\x002\x003\x004\x005\x006\x007\x00"),
        ("Großstraße", b"Gro\xdfstra\xdfe"),
        ("4821", b"NDgyMQ"),
        ("4821", b"\x1f4821\x1f"),
        ("!@#$%^&*", b"!@#$%^%26*"),
    ];
    let around = noise(3_000);
    for (value, spelling) in spellings {
        let finder = finder(value);
        for (offset, byte) in [0x01, 0x7f, 0x80, 0xbf].into_iter().enumerate() {
            let file = Part::bytes([&around[offset..], &[2, byte], spelling, &[byte, 2], &around].concat());
            assert!(finds(&finder, std::slice::from_ref(&file)), "missed {spelling:?} beside {byte}");
            let shown = masked(&finder, json!(file));
            let (before, after) = shown["raw"].as_str().unwrap().split_once(MASK).expect("it should be masked");
            assert!(before.len() > 3_990 && after.len() > 3_990 && !finds(&finder, &[Part::data(shown)]));
        }
    }
}

#[test]
fn random_bytes_spell_no_short_value() {
    let values: Vec<Value> = (1000..3000).map(Value::from).chain(["BER", "Anna", "12A"].map(Value::from)).collect();
    assert!(!finds(&finder(values), &[Part::bytes(noise(300_000))]));
}

#[test]
fn every_version_and_leaf_is_found_and_only_sensitive_facts_are_guarded() {
    let conversation = conversation(&[
        ("city", json!("Lisbon"), false),
        ("passport", json!(PASSPORT), true),
        ("passport", json!({"numbers": ["Y7654321"], "pages": 32}), true),
    ]);
    let parts = [Part::text("Lisbon, y7654321 and x1234567")];
    let passports = [("passport".into(), 1), ("passport".into(), 2)];
    assert_eq!(Finder::sensitive(&conversation).found_in(&parts), passports);
    assert_eq!(Finder::new(&conversation).found_in(&parts)[0], ("city".into(), 1));
}

#[test]
fn equal_leaves_are_looked_for_once_and_count_for_every_value_that_has_them() {
    let seats = Value::from_iter((0..20_000).map(|row| (format!("row {row}"), 0)));
    let state =
        conversation(&[("a", json!(vec![PASSPORT; 100_000]), true), ("b", PASSPORT.into(), true), ("c", seats, true)]);
    let found = Finder::sensitive(&state).found_in(&[Part::text(PASSPORT)]);
    assert_eq!(found, [("a".into(), 1), ("b".into(), 1)]);
}

#[test]
fn with_nothing_sensitive_no_part_is_read() {
    let finder = Finder::sensitive(&conversation(&[("city", json!("Lisbon"), false)]));
    assert_eq!(finder.found_in(std::iter::from_fn(|| panic!("a part was read"))), []);
}

#[test]
fn masking_a_document_covers_keys_numbers_and_chunks_and_loses_no_entry() {
    let document = json!({"X1234567": 1, "x-1234567": 2, "parts": [{"text": "No. X12"}, {"text": "34567, yes"}]});
    let expected = json!({MASK: 1, "[masked] 2": 2, "parts": [{"text": "No. [masked]"}, {"text": "[masked], yes"}]});
    assert_eq!(masked(&finder(PASSPORT), document), expected);
    assert_eq!(masked(&finder("4821"), json!({"pin": 4821, "turn": 1})), json!({"pin": MASK, "turn": 1}));
}

#[test]
fn masking_a_wire_body_covers_a_value_streamed_in_chunks() {
    let body =
        |first: &str, second: &str| format!("data: {{\"text\":\"{first}\"}}\n\ndata: {{\"text\": \"{second}\"}}");
    assert_eq!(mask(&finder(PASSPORT)).mask_text(&body("a X12", "34567 b")), body("a [masked]", "[masked] b"));
}

#[test]
fn a_value_too_short_to_search_for_is_masked_by_its_place() {
    for value in [json!(2), json!("M"), json!(true), json!("+"), json!([1, 2])] {
        let document = |value: &Value| json!({"turn": 2, "stale": true, "value": value, "facts": {"cvv": value}});
        assert_eq!(masked(&finder(value.clone()), document(&value)), document(&MASK.into()));
    }
    let body = r#"{"id":12,"parts":[{"text":"12"},{"text":"12 March"},{"data":{"facts":{"cvv":"12"}}}]}"#;
    assert_eq!(mask(&finder("12")).mask_text(body), body.replace(r#""12""#, r#""[masked]""#));
    assert_eq!(masked(&finder("123"), json!(["Got 123", 123])), json!(["Got [masked]", 123]));
}

#[test]
fn a_view_keeps_its_own_words_and_masks_the_same_words_where_it_quotes_them() {
    let words = json!(["confirmed", "agent", "in_doubt", "2026-03-12", 4821, "passport"]);
    let finder = Finder::sensitive(&conversation(&[("passport", words, true)]));
    let own = json!({
        "agent": "flights", "delivery": "confirmed", "sent_at": "2026-03-12T18:40:00.000Z", "position": 4821,
        "escalation": {"reason": "in_doubt"}, "name": "passport", "question": null, "held": false,
    });
    let others = |mask: Option<&str>| {
        let or = |text| mask.unwrap_or(text);
        json!({"reason": or("confirmed"), "name": or("agent"), "time": or("2026-03-12"), "state": or("4821")})
    };
    let mut view = json!({"a": own, "b": {"parts": [{"data": own}]}, "c": others(None), "d": own});
    mask(&finder).mask_view(&mut view);
    assert_eq!([&view["a"], &view["c"], &view["d"]], [&own, &others(Some(MASK)), &own]);
    assert_eq!(view["b"]["parts"][0]["data"], masked(&finder, own));
}

#[test]
fn a_blanket_leaves_only_a_views_own_words() {
    let mut view = json!({"turn": 1, "state": "completed", "reply": "Booked", "parts": [{"text": "X1234567"}]});
    Mask::blanket().mask_view(&mut view);
    assert_eq!(view, json!({"turn": 1, "state": "completed", "reply": MASK, "parts": [{MASK: MASK}]}));
}

#[test]
fn broken_encodings_are_masked_without_a_panic() {
    let finder = finder(json!([PASSPORT, "4821", "000000000", "é!@#$%^", "王伟"]));
    let scraps = r#"X123|4567|48|21|000|é|!@#$%^|王|伟|%|%C3|\|\u|\ud842|&|&#|;|<b>|=|"text":|"|WDEyMzQ1Njc|58|ﬃ| "#;
    let scraps: Vec<&str> = scraps.split('|').chain(["\0", "\u{1f}", "\u{301}"]).collect();
    for choices in noise(24_000).chunks(12) {
        let text: String = choices.iter().map(|&choice| scraps[usize::from(choice) % scraps.len()]).collect();
        let found = finds(&finder, &[Part::text(&text)]);
        let hidden = mask(&finder).mask_text(&text);
        assert!(!found || hidden.contains(MASK), "{text:?}");
        assert_eq!(masked(&finder, json!(text)), hidden);
    }
}
