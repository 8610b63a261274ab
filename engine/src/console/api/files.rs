//! One file of a turn, as its bytes.

use axum::{
    Extension,
    extract::Path,
    response::{IntoResponse, Response},
    routing::get,
};
use http::header;
use log::Reader;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use projections::{Lookup, Part, Turn, TurnNumber, finder::Mask, view::TurnFile};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{Api, reads};
use crate::{
    console::{Problem, problem::Handled, visit::Visit},
    error::Error,
};

const PATH: &str = "conversations/{id}/file";
/// A browser must never run what an agent sent, so no file goes under the media type that it claims.
const BYTES: &str = "application/octet-stream";
/// In bytes. A longer value is found anywhere in a file.
const LONGEST_LONE_VALUE: usize = 64;

/// Downloads a file that a turn sent or received, or one of its artifacts with the chunks joined.
#[derive(Deserialize, JsonSchema)]
struct FileQuery {
    /// The turn's number.
    turn: u64,
    /// The file's name, or failing that its artifact's name or id. It is needed only if the turn has several files.
    name: Option<String>,
    /// Which of the files that fit, from 1: those sent, those in the question and the reply, and then the artifacts.
    number: Option<usize>,
}

impl Api {
    pub(super) fn files(mut self) -> Self {
        let parameters = self.read_parameters::<FileQuery>(PATH);
        let gives = json!({BYTES: {"schema": {"type": "string", "format": "binary"}}});
        let names = self.openapi.get::<FileQuery>(PATH, parameters, gives);
        let handler = move |Extension(visit): Extension<Visit>, Path(id): Path<String>| async move {
            visit.query.allow_only(&names)?;
            let query = visit.query.parse_as()?;
            let revealed = reads::reveal_if_asked(&visit, &id).await?;
            visit.read(move |visit, reader| download(visit, reader, &id, &query, revealed)).await
        };
        self.route(PATH, get(handler))
    }
}

fn download(visit: &Visit, reader: &Reader, id: &str, query: &FileQuery, revealed: bool) -> Handled {
    let state = reader.conversation(id)?.ok_or(Error::UnknownConversation)?;
    let mask = if revealed { Mask::default() } else { visit.mask(&state) };
    let unknown = || Problem::new(404, "unknown_turn", format!("the conversation has no turn {}", query.turn));
    let turn = u32::try_from(query.turn).ok().and_then(|number| state.turn(TurnNumber(number))).ok_or_else(unknown)?;
    let file = choose(turn.view(&state).files(), query, &mask)?;
    attachment(turn, &file, &mask, "An operator can add `reveal=true`, which is put on record.")
}

/// The whole file, unless it holds a masked value. `hint` says how to get it then.
pub(in crate::console) fn attachment(turn: &Turn, file: &TurnFile, mask: &Mask, hint: &str) -> Handled {
    if is_arriving(turn, file) {
        return Err(Problem::new(409, "still_arriving", "the turn has no outcome yet, so the file may not be whole"));
    }
    let bytes = file.to_bytes().ok_or_else(|| {
        Problem::new(500, "unreadable", "the file cannot be read, or is not base64").hint("Run `a2a-ledger verify`.")
    })?;
    if is_sensitive(file, &bytes, mask) {
        return Err(Problem::new(403, "sensitive", "the file holds a sensitive value").hint(hint));
    }
    Ok(download_of(&mask.mask_text(file.name.as_deref().unwrap_or("file")), bytes))
}

/// Until a turn is settled, what it received may be only the start of a file.
pub(in crate::console) fn is_arriving(turn: &Turn, file: &TurnFile) -> bool {
    !file.sent && !turn.is_settled()
}

/// Bytes that a browser saves under this name, and never shows or runs.
pub(in crate::console) fn download_of(name: &str, bytes: Vec<u8>) -> Response {
    let name: Vec<_> = name.split('.').map(|piece| utf8_percent_encode(piece, NON_ALPHANUMERIC).to_string()).collect();
    let disposition = format!("attachment; filename*=UTF-8''{}", name.join("."));
    ([(header::CONTENT_TYPE, BYTES), (header::CONTENT_DISPOSITION, &disposition)], bytes).into_response()
}

/// A name is compared as the caller is shown it, so that guessing at names tells nothing of a sensitive one.
fn choose(mut files: Vec<TurnFile>, query: &FileQuery, mask: &Mask) -> Handled<TurnFile> {
    let shown = |file: &TurnFile| file.name.as_deref().map(|name| mask.mask_text(name));
    files.retain(|file| query.name.is_none() || shown(file) == query.name);
    if query.number.is_none() && files.len() > 1 {
        let problem = Problem::invalid(format!("{} files fit", files.len())).hint("Give `name` or `number`.");
        return Err(Problem { details: json!({"names": Vec::from_iter(files.iter().map(shown))}), ..problem });
    }
    let chosen = query.number.unwrap_or(1).checked_sub(1).and_then(|index| files.into_iter().nth(index));
    chosen.ok_or_else(|| Problem::new(404, "unknown_file", "the turn has no such file"))
}

/// A file with a hole in it would pass for the real one, so it is given whole or not at all. It is searched as one part,
/// since a value can span chunks.
pub(in crate::console) fn is_sensitive(file: &TurnFile, bytes: &[u8], mask: &Mask) -> bool {
    if mask.is_empty() {
        return false;
    }
    // A very short value is known only where it stands alone, which its base64 would hide.
    if bytes.len() <= LONGEST_LONE_VALUE && std::str::from_utf8(bytes).is_ok_and(|text| mask.mask_text(text) != text) {
        return true;
    }
    let whole = match file.parts.first() {
        Some(first) if first.as_text().is_some() => Part::text(String::from_utf8_lossy(bytes)),
        first => first.and_then(Part::as_data).cloned().map_or_else(|| Part::bytes(bytes), Part::data),
    };
    let plain = json!({"parts": [whole]});
    let mut masked = plain.clone();
    mask.mask_view(&mut masked);
    masked != plain
}
