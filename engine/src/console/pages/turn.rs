//! One turn: its files, and the bytes that each attempt sent and received.

use axum::{Extension, extract::Path};
use log::Reader;
use maud::{Markup, html};
use projections::{ConversationState, Direction, Lookup, Turn, TurnNumber, finder::Mask};

use super::{
    Tab,
    exchanges::{self, Exchange, Shown},
    files, frame, id_of,
    reveal::Sight,
};
use crate::{
    audit::story::words,
    console::{
        Problem, api,
        problem::Handled,
        visit::{self, Visit},
    },
    report::{state_tone, text},
};

const EXCHANGES_PER_PAGE: usize = 40;
/// The rest of a longer body is in its download.
const MOST_BYTES_SHOWN: usize = 24 << 10;
/// A longer body starts folded.
const MOST_BYTES_UNFOLDED: usize = 4 << 10;
const LONGEST_INLINE_FILE: usize = 256;

pub(super) async fn page(Extension(visit): Extension<Visit>, Path((stream, turn)): Path<(String, String)>) -> Handled {
    visit.read(move |visit, reader| draw(visit, reader, &stream, &turn)).await
}

/// One body, as a download.
pub(super) async fn body(
    Extension(visit): Extension<Visit>,
    Path((stream, turn, number)): Path<(String, String, String)>,
) -> Handled {
    let made = visit.read(move |visit, reader| {
        let (stream, id) = id_of(reader, &stream)?;
        let records = visit::records(reader, &id)?;
        let state = ConversationState::fold(&records)?;
        let turn = named(&state, &turn)?.number;
        let mask = Sight::new(visit, stream, &state, &records)?.mask.across(&records);
        let all = exchanges::of_turn(&records, turn)?;
        let found = number.parse::<usize>().ok().and_then(|number| all.get(number.checked_sub(1)?));
        let found =
            found.ok_or_else(|| Problem::new(404, "unknown_record", "the turn has no such request or response"))?;
        let shown = Shown::of(&found.evidence.body, &mask, usize::MAX);
        Ok(api::files::download_of(&format!("turn-{turn}-{number}.txt"), shown.text.into_bytes()))
    });
    made.await
}

/// The turn that an address names.
pub(super) fn named<'a>(state: &'a ConversationState, number: &str) -> Handled<&'a Turn> {
    let turn = number.parse().ok().filter(|number| *number > 0).and_then(|number| state.turn(TurnNumber(number)));
    turn.ok_or_else(|| Problem::new(404, "unknown_turn", "the conversation has no such turn"))
}

fn draw(visit: &Visit, reader: &Reader, stream: &str, turn: &str) -> Handled {
    let (stream, id) = id_of(reader, stream)?;
    let records = visit::records(reader, &id)?;
    let state = ConversationState::fold(&records)?;
    let turn = named(&state, turn)?;
    let sight = Sight::new(visit, stream, &state, &records)?;
    let mask = &sight.mask.clone().across(&records);
    let all = exchanges::of_turn(&records, turn.number)?;
    let first = visit.query.get::<usize>("from")?.unwrap_or(0).min(all.len());
    let end = all.len().min(first + EXCHANGES_PER_PAGE);
    let shown = Vec::from_iter(all.iter().zip(1..).take(end).skip(first));
    // An attempt with no bytes is shown with the exchanges before it.
    let earliest = if first == 0 { 1 } else { shown.first().map_or(usize::MAX, |(it, _)| it.attempt) };
    let latest =
        all.get(end).map_or(usize::MAX, |next| next.attempt - usize::from(next.attempt > all[end - 1].attempt));
    let attempts = turn.attempts.iter().zip(1_usize..).filter(|(_, number)| (earliest..=latest).contains(number));
    let here = format!("/turns/{}", turn.number);
    let neighbour =
        |number: u32| named(&state, &number.to_string()).ok().map(|_| sight.links.to(format_args!("/turns/{number}")));
    let content = html! {
        (sight.banner(&here))
        p.eyebrow { "Bytes sent and received" }
        header.title {
            h1 { "Turn " (turn.number) " to " (text(&turn.agent, mask)) " " span.pill.(state_tone(turn.state())) { (words::state(turn.state())) } }
            nav.pager.beside aria-label="Turns" {
                a.button href=[neighbour(turn.number.0 - 1)] { "← Previous turn" }
                a.button href=[neighbour(turn.number.0.saturating_add(1))] { "Next turn →" }
            }
        }
        dl.about.wraps {
            div { dt { "Conversation" } dd { a.name href={ (sight.links.to("")) "#turn-" (turn.number) } { (text(&state.id, mask)) } } }
            div { dt { "Message" } dd { code { (text(&turn.message_id, mask)) } } }
            @if let Some(task) = &turn.task { div { dt { "Task" } dd { code { (text(task, mask)) } } } }
        }
        div.choices.tools { (sight.form(&state, Some(turn.number.0))) }
        (files::section(&sight, &state, turn))
        @if turn.attempts.is_empty() { div.card.empty.tools { p.headline { "Nothing has been sent for this turn." } } }
        @for (attempt, number) in attempts {
            section.attempt id={ "attempt-" (number) } {
                h2 { "Attempt " (number) " of " (turn.attempts.len()) " " small.details { (attempt.at.readable()) } }
                @if let Some(failure) = &attempt.failure { p.banner.failure { "It failed: " (text(&failure.detail, mask)) } }
                @if all.iter().all(|it| it.attempt != number) { p.details { "No bytes are on record for it." } }
                @for (it, index) in shown.iter().filter(|(it, _)| it.attempt == number) {
                    (exchange(it, mask, &sight.links.to(format_args!("{here}/bytes/{index}"))))
                }
            }
        }
        @if shown.len() < all.len() {
            p.pager {
                @if first > 0 { a.button href=(sight.links.to(format_args!("{here}?from={}", first.saturating_sub(EXCHANGES_PER_PAGE)))) { "← Earlier" } }
                @if end < all.len() { a.button href=(sight.links.to(format_args!("{here}?from={end}"))) { "Later →" } }
            }
        }
        footer {
            "JSON is indented here. A download is the body as it was recorded. "
            "Where something is masked or left out, the keys are also put in order. "
            "Credentials, and replies that brought no news, are never recorded. Times are in UTC."
        }
    };
    Ok(frame(visit, Tab::Conversations, &format!("Turn {} of conversation #{stream}", turn.number), None, content))
}

fn exchange(exchange: &Exchange, mask: &Mask, download: &str) -> Markup {
    let Exchange { record, evidence, .. } = exchange;
    let shown = Shown::of(&evidence.body, mask, LONGEST_INLINE_FILE);
    let (tone, direction) =
        if evidence.direction == Direction::Sent { ("turn", "sent") } else { ("question", "received") };
    html! {
        details.card.exchange.(tone) open[shown.text.len() <= MOST_BYTES_UNFOLDED] {
            summary {
                span.pill { (direction) } " " code { (text(&evidence.head, mask)) } " "
                span.details {
                    (record.time.time_of_day()) " · record " (record.seq) " · " (words::count(evidence.body.len(), "byte"))
                    @if shown.documents > 1 { " · " (words::count(shown.documents, "event")) }
                }
            }
            @if !shown.text.is_empty() {
                pre.data.quote { (shown.laid_out(MOST_BYTES_SHOWN)) }
                p.choices {
                    a.button href=(download) { "Download this body" }
                    @if shown.text.len() > MOST_BYTES_SHOWN { span.details { "Only its start is shown here." } }
                }
            }
        }
    }
}
