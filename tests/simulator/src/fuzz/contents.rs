//! How format 2 makes records small: packed bodies, and contents that are stored as differences from earlier ones.

use std::{
    io::{Read, Write},
    path::Path,
    sync::Arc,
};

use a2a_ledger::{
    LogError, Reader, Timestamp,
    record::{Direction, Event, Seed},
    view::Budget,
};
use chacha20poly1305::{
    KeyInit, XChaCha20Poly1305,
    aead::{Aead, Payload},
};
use flate2::{Compression, read::DeflateDecoder, write::DeflateEncoder};
use log::{
    Entry, Log, Options,
    simulation::{Flaky, Row, Table, Version, body, storage},
};
use projections::{Evidence, Input, WithInputs};

/// A step whose bodies are this long is stored with contents.
const LARGE: usize = 4096;
/// The fields of a content's head, which come before its recipe.
const HEAD_FIELDS: usize = 41;
const NONCE: usize = 24;

/// The input is unpacked as a record's body. As text, it must come back from packing as it was.
pub fn packing(input: &[u8]) {
    for version in [Version::One, Version::Two] {
        drop(body::decode::<Entry>(version, 1, input));
    }
    let text = String::from_utf8_lossy(input).into_owned();
    let packed = body::encode(&text).expect("any text can be stored");
    assert_eq!(body::decode(Version::Two, 1, &packed.bytes), Ok(text));
}

pub fn packed_bodies() -> Vec<Vec<u8>> {
    let bodies = super::SAMPLE.records.iter().flat_map(|record| {
        let inputs = record.inputs().to_vec();
        let entry = Entry { inputs, events: record.events.clone(), wire: record.wire.clone(), ..Entry::default() };
        [body::encode(&entry).expect("it was stored").bytes, body::to_json(&entry).expect("it was stored")]
    });
    bodies.collect()
}

/// Runs `test` on a log in memory, with one conversation that has received each of these bodies in a step of its own.
fn with_log<T>(bodies: &[String], test: impl FnOnce(&Reader) -> T) -> T {
    super::block_on(async {
        let time = Timestamp::default();
        let simulated = Some(Arc::new(Flaky::default()) as _);
        let options = Options { simulated, entropy: Some(0), inline: true, ..Options::default() };
        let log = Log::open(Path::new("simulated"), options, time).await.expect("it opens");
        let mut chat = log.load("chat").await.expect("it is new");
        let opened = Event::Opened {
            id: "chat".into(),
            budget: Budget::new(1, 1),
            deadline: time,
            seed: Seed(1),
            trace: Seed(1),
        };
        let received = |body: &String| vec![Evidence::new(Direction::Received, "200".to_owned(), body.clone())];
        let steps = bodies.iter().map(|body| (Event::HoldSet { held: false }, received(body)));
        for (event, wire) in [(opened, Vec::new())].into_iter().chain(steps) {
            chat.state.apply(&event, time).expect("the event fits");
            let entry = Entry { inputs: vec![Input::Tick], events: vec![event], wire, ..Entry::default() };
            log.append(&mut chat.cursor, entry, &chat.state).await.expect("any text can be stored");
        }
        test(&log.reader())
    })
}

/// The texts between an input's zero bytes, each padded until it is large.
fn bodies_in(input: &[u8]) -> Vec<String> {
    input.split(|byte| *byte == 0).take(8).map(|text| format!("{:LARGE$}", String::from_utf8_lossy(text))).collect()
}

fn read_bodies(reader: &Reader) -> Result<Vec<String>, LogError> {
    Ok(reader.records("chat")?.into_iter().flat_map(|record| record.wire).map(|evidence| evidence.body).collect())
}

/// The input is an agent's replies, which are stored as differences from each other. They must come back byte for byte.
pub fn deltas(input: &[u8]) {
    let bodies = bodies_in(input);
    assert!(with_log(&bodies, read_bodies) == Ok(bodies));
}

/// A history that grows with each reply, in our spelling of JSON and in Python's.
pub fn histories() -> Vec<Vec<u8>> {
    let history = |length: u8| {
        let message = |turn| format!(r#"{{"id":"{}","text":"Café 🥐 \"{turn}\""}}"#, blake3::hash(&[turn]));
        format!(r#"{{"history":[{}]}}"#, Vec::from_iter((0..length).map(message)).join(","))
    };
    let compact = [4, 6, 9].map(history).join("\0");
    let spaced = compact.replace(':', ": ").replace(',', ", ");
    let escaped = spaced.replace('é', "\\u00e9").replace('🥐', "\\ud83e\\udd50");
    [compact, spaced, escaped].map(String::into_bytes).into()
}

/// Runs `test` on a log of one history, with the cipher and the rows of its contents.
fn with_rows<T>(test: impl FnOnce(&Reader, &[String], XChaCha20Poly1305, Vec<Row>) -> T) -> T {
    let bodies = bodies_in(&histories()[2]);
    with_log(&bodies, |reader| {
        let read = storage(reader).read(|view| {
            let rows: Result<Vec<_>, _> = view.tables.rows(Table::Contents, &[]).collect();
            Ok((view.keys()?.key(view.last_stream()?)?, rows?))
        });
        let (key, rows) = read.expect("the log is readable");
        test(reader, &bodies, XChaCha20Poly1305::new(key.bytes().into()), rows)
    })
}

/// Whether the log can be read once the input has taken the place of a content. Its first byte picks the content, and
/// the rest is its head and its recipe in the clear. They are compressed and sealed here, as `docs/format.md` says.
fn is_readable_with(input: &[u8]) -> Option<bool> {
    let (choice, clear) = input.split_first()?;
    let (fields, recipe) = clear.split_at_checked(HEAD_FIELDS)?;
    let mut head = DeflateEncoder::new(fields.to_vec(), Compression::fast());
    let head = head.write_all(recipe).and_then(|()| head.finish()).expect("it is written to memory");
    with_rows(|reader, bodies, cipher, rows| {
        let (key, _) = &rows[usize::from(*choice) % rows.len()];
        let sealed = cipher.encrypt(&[0; NONCE].into(), Payload { msg: &head, aad: key }).expect("it is small");
        let row = [&[0; NONCE][..], &sealed].concat();
        storage(reader).store.write(&mut |tables| tables.put(Table::Contents, key, &row)).expect("it is writable");
        let read = read_bodies(reader);
        assert!(
            read.as_ref().map_or_else(|_| reader.verify().is_err(), |read| read == bodies),
            "damage went unnoticed"
        );
        Some(read.is_ok())
    })
}

/// Whatever a content's recipe says, reading gives an error or the text that was stored.
pub fn recipes(input: &[u8]) {
    is_readable_with(input);
}

pub fn stored_recipes() -> Vec<Vec<u8>> {
    let samples: Vec<_> = with_rows(|_, _, cipher, rows| {
        let in_the_clear = |((key, row), choice): (&Row, u8)| {
            let (nonce, sealed) = row.split_first_chunk::<NONCE>().expect("a row has a nonce");
            let head = cipher.decrypt(nonce.into(), Payload { msg: sealed, aad: key }).expect("it is sealed so");
            let mut sample = [&[choice], &head[..HEAD_FIELDS]].concat();
            DeflateDecoder::new(&head[HEAD_FIELDS..]).read_to_end(&mut sample).expect("the recipe fits in its head");
            sample
        };
        rows.iter().zip(0..).map(in_the_clear).collect()
    });
    assert_eq!(is_readable_with(&samples[1]), Some(true), "a sample must pass, or its mutations show nothing");
    samples
}
