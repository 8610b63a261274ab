//! Bytes that an earlier build stored. If one of these tests fails, existing ledgers have become unreadable.

use projections::{Event, Status};

use crate::{
    error::LogError,
    format::{Entry, Frame, Key, Version, body, index, view},
};

const RECORD: &str = "\
    0101000000000000000700000000000000050000000000000001000000000000000000000000000003e8\
    b34f1ec1142f42e6549adb3605e8d806226de5e76e3c632ab46682f4e55d0b8f\
    030303030303030303030303030303030303030303030303\
    6309215f32ad39858a2184c1c1867a99fc53ae4fd3f3cce77ed682e8633f7bf56fe875167ddd";

#[test]
fn a_record_of_version_1_is_read() {
    let frame = Frame::parse(7, hex::decode(RECORD).unwrap()).unwrap();
    frame.check(&[1; 16], None).unwrap();
    let entry: Entry = serde_json::from_str(&view::json(&frame, &Key::new([2; 32])).unwrap()).unwrap();
    let record = entry.into_record(frame.header);
    assert_eq!((record.stream, record.seq, record.time.as_millis()), (5, 1, 1000));
    assert_eq!(record.events, [Event::Ended { status: Status::Done }]);
}

#[test]
fn the_dictionaries_are_frozen() {
    assert_eq!(&blake3::hash(include_bytes!("../format/dictionary.txt")).to_hex()[..16], "adfa607d96c3b1de");
    assert_eq!(&blake3::hash(include_bytes!("../format/dictionary-2.txt")).to_hex()[..16], "95413ac67ad72451");
}

#[test]
fn the_length_of_an_epoch_is_frozen() {
    assert_eq!([32_767, 32_768, 65_535].map(index::epoch), [0, 1, 1]);
}

#[test]
fn what_a_later_release_adds_stops_the_reader() {
    for later in
        [r#"{"rules":1,"inputs":[],"events":[{"teleported":{}}]}"#, r#"{"rules":1,"inputs":[],"events":[],"more":1}"#]
    {
        let body = body::encode(&serde_json::from_str::<serde_json::Value>(later).unwrap()).unwrap();
        let unknown = Some(LogError::UnknownFormat("record 7".to_owned()));
        assert_eq!(body::decode::<Entry>(Version::Two, 7, &body.bytes).err(), unknown);
        assert_eq!(body::decode::<body::EventsOnly>(Version::Two, 7, &body.bytes).err(), unknown);
    }
}
