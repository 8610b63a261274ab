//! The files of a conversation's turns, as downloads.

use axum::{Extension, extract::Path};
use maud::{Markup, html};
use projections::{ConversationState, Part, Turn, view::TurnFile};

use super::{reveal::Sight, state_at};
use crate::{
    audit::story::words,
    console::{
        Problem,
        api::files,
        problem::Handled,
        visit::{self, Visit},
    },
    report::text,
};

/// An artifact of text or data is read in the page. From this size it is offered as a file too.
const LARGE_BYTES: usize = 16 << 10;

pub(super) async fn download(
    Extension(visit): Extension<Visit>,
    Path((stream, turn, number)): Path<(String, String, String)>,
) -> Handled {
    let made = visit.read(move |visit, reader| {
        let (stream, state) = state_at(reader, &stream)?;
        let records =
            if visit.query.text("reveal").is_some() { visit::records(reader, &state.id)? } else { Vec::new() };
        let sight = Sight::new(visit, stream, &state, &records)?;
        let turn = super::turn::named(&state, &turn)?;
        let all = files_of(&state, turn);
        let file = number.parse::<usize>().ok().and_then(|number| all.get(number.checked_sub(1)?));
        let file = file.ok_or_else(|| Problem::new(404, "unknown_file", "the turn has no such file"))?;
        files::attachment(
            turn,
            file,
            &sight.mask,
            "An operator can reveal it from the turn's page, which is put on record.",
        )
    });
    made.await
}

/// A turn's files under a heading, or nothing if it has none.
pub(super) fn section(sight: &Sight, state: &ConversationState, turn: &Turn) -> Markup {
    let offered = files_of(state, turn).into_iter().zip(1..).filter(|(file, _)| is_offered(file));
    let rows = Vec::from_iter(offered.map(|(file, number)| row(sight, turn, &file, number)));
    html! { @if !rows.is_empty() { section { h2 { "Files" } ol.card.rows { @for row in rows { (row) } } } } }
}

fn files_of(state: &ConversationState, turn: &Turn) -> Vec<TurnFile> {
    state.turn_view(turn.number).map_or_else(Vec::new, |view| view.files())
}

fn is_offered(file: &TurnFile) -> bool {
    let is_file = |part: &Part| part.filename().is_some() || (part.as_text().is_none() && part.as_data().is_none());
    file.parts.iter().map(Part::size).sum::<usize>() >= LARGE_BYTES || file.parts.iter().any(is_file)
}

fn row(sight: &Sight, turn: &Turn, file: &TurnFile, number: usize) -> Markup {
    let mask = &sight.mask;
    let bytes = file.to_bytes();
    html! {
        li {
            div {
                strong { (text(file.name.as_deref().unwrap_or("file"), mask)) }
                p.details {
                    @if file.sent { "to " } @else { "from " } (text(&turn.agent, mask))
                    @if let Some(media_type) = &file.media_type { " · " (text(media_type, mask)) }
                    @if let Some(bytes) = &bytes { " · " (words::count(bytes.len(), "byte")) }
                }
            }
            @match &bytes {
                _ if files::is_arriving(turn, file) => span.pill.step { "still arriving" },
                None => span.pill.failure { "cannot be read" },
                Some(bytes) if files::is_sensitive(file, bytes, mask) => span.pill.doubt { "holds a masked value" },
                Some(_) => a.button href=(sight.links.to(format_args!("/turns/{}/files/{number}", turn.number))) { "Download" },
            }
        }
    }
}
