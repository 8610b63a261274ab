//! Text and JSON that arrive in files, on stdin and in arguments.

use std::{
    fs,
    io::{self, Read},
    path::Path,
};

use a2a_ledger::{
    ArtifactRef, Part,
    audit::Bundle,
    projections::{Conversation, TurnNumber},
};
use serde_json::Value;

use crate::{
    error::{Error, Result},
    suggest,
};

/// The argument itself, or for `-` all of stdin without its last line break.
pub fn text_or_stdin(argument: String) -> Result<String> {
    if argument != "-" {
        return Ok(argument);
    }
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes).map_err(|error| Error::io("read stdin", &error))?;
    let (text, whole) = decode(&bytes);
    if !whole {
        let line = text.matches('\n').count() + 1;
        return Err(Error::usage("invalid", format!("Line {line} of stdin is neither UTF-8 nor UTF-16 text"))
            .hint("Convert it to UTF-8, or send it as it is with --file."));
    }
    Ok(text.strip_suffix("\r\n").or_else(|| text.strip_suffix(['\n', '\r'])).unwrap_or(&text).to_owned())
}

/// `what` names the argument. Its text is left out of the error, since it may be sensitive.
pub fn json(what: &str, text: &str) -> Result<Value> {
    serde_json::from_str(text).map_err(|error| {
        Error::usage("invalid", format!("{what} is not JSON: {error}"))
            .hint("Put it in single quotes, with double quotes inside: '{\"nights\": 3}'.")
    })
}

/// A file as a part, with its name and the media type that its extension suggests.
pub fn file(path: &Path) -> Result<Part> {
    let bytes =
        fs::read(path).map_err(|error| Error::usage("invalid", format!("Cannot read {}: {error}", path.display())))?;
    let media_type = mime_guess::from_path(path).first_or_octet_stream();
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    Ok(Part::bytes(bytes).with_filename(name).with_media_type(media_type.essence_str()))
}

/// A checkpoint or a bundle, as UTF-8 even if an editor or a shell has saved it as UTF-16. Bytes that are neither are
/// left for its reader to point at.
pub fn evidence(path: &Path) -> Result<Vec<u8>> {
    let bytes = fs::read(path).map_err(|error| Error::io(format!("read {}", path.display()), &error))?;
    let (text, whole) = decode(&bytes);
    Ok(if whole { text.into_bytes() } else { bytes })
}

/// The bundle in a file, verified.
pub fn bundle(path: &Path) -> Result<Bundle> {
    Ok(Bundle::read(&evidence(path)?[..])?)
}

/// The artifact written as `TURN:NAME`.
pub fn artifact(conversation: &Conversation, written: &str) -> Result<ArtifactRef> {
    let unknown = |problem: String| Error::usage("unknown_artifact", problem);
    let (number, name) = written
        .split_once(':')
        .and_then(|(number, name)| Some((number.trim().parse::<TurnNumber>().ok()?, name.trim())))
        .ok_or_else(|| unknown(format!("\"{written}\" is not TURN:NAME")).hint("For example: 2:itinerary."))?;
    let turn = conversation.turn(number).ok_or_else(|| unknown(format!("The conversation has no turn {number}")))?;
    let task = conversation.task_of(turn).filter(|task| !task.artifacts.is_empty());
    let task = task.ok_or_else(|| unknown(format!("Turn {number} has no artifacts")))?;
    let named = || task.artifacts.iter().rfind(|artifact| artifact.name.as_deref() == Some(name));
    let found = task.artifact(name).or_else(named).ok_or_else(|| {
        let names: Vec<_> = task.artifacts.iter().map(|known| known.name.as_ref().unwrap_or(&known.id)).collect();
        unknown(format!("Turn {number} has no artifact \"{name}\"")).hint(suggest::one_of(name, &names))
    })?;
    Ok(ArtifactRef::new(turn.agent.clone(), task.id.clone(), found.id.clone()))
}

/// Decodes UTF-8 or UTF-16, with or without a byte-order mark. Gives the text up to the first fault, and whether that
/// is all of it.
pub fn decode(bytes: &[u8]) -> (String, bool) {
    match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [1..=255, 0, ..] => utf16(bytes, u16::from_le_bytes),
        [0, 1..=255, ..] => utf16(bytes, u16::from_be_bytes),
        _ => {
            let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
            let valid = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
            (valid.to_owned(), valid.len() == bytes.len())
        }
    }
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> (String, bool) {
    let units = bytes.as_chunks().0.iter().copied().map(unit);
    // A NUL means that this is UTF-32, or not text at all.
    let text: String = char::decode_utf16(units).map_while(|c| c.ok().filter(|c| *c != '\0')).collect();
    let whole = text.encode_utf16().count() * 2 == bytes.len();
    (text, whole)
}
