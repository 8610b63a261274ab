//! The tables. None has a column for each agent, so any number of agents fits a page.

use std::collections::{BTreeMap, BTreeSet};

use maud::{Markup, html};
use projections::{
    AgentName, Delivery, FactName, Lookup, Part, StoredFact, Timestamp, Turn, TurnState,
    told::{AgentTold, Told},
    view::TurnFile,
};

use super::{Report, anchor, tone};
use crate::audit::story::{Entry, EntryKind, Quote, words};

/// How many characters of a note stand for it in the list of notes.
const NOTE_START: usize = 160;

/// None if it has no rows. A phone stacks each row's cells, under the names of their columns.
fn table<const N: usize>(columns: [&str; N], rows: impl IntoIterator<Item = [Markup; N]>) -> Option<Markup> {
    let mut rows = rows.into_iter().peekable();
    rows.peek()?;
    Some(html! {
        div.card { table.stacks {
            thead { tr { @for name in columns { th scope="col" { (name) } } } }
            tbody { @for row in rows { tr { @for (name, cell) in columns.iter().zip(row) { td data-column=(name) { div { (cell) } } } } } }
        } }
    })
}

fn moment(time: Timestamp) -> Markup {
    html! { time datetime=(time) { span { (time.date()) } " " span { (&time.time_of_day()[..8]) " UTC" } } }
}

fn turn_link(turn: &Turn) -> Markup {
    html! { a.number href={ "#turn-" (turn.number) } { (turn.number) } }
}

/// Some of the sequence's entries, each linked to its place there.
pub(super) fn entries(report: &Report, is_wanted: fn(&Entry) -> bool) -> Option<Markup> {
    let wanted = report.story.entries.iter().enumerate().filter(|(_, entry)| is_wanted(entry));
    let rows = wanted.map(|(index, entry)| {
        let note = entry.quotes.first().filter(|_| entry.kind == EntryKind::Note);
        let what = html! {
            a class=(tone(entry.kind)) href={ "#" (anchor(index, entry)) } { (report.text(&entry.headline)) }
            " " span.details { (report.details(entry)) }
            @if let Some(note) = note { p { (report.text(start_of(&note.text))) } }
        };
        [moment(entry.time), what]
    });
    table(["When", "What"], rows)
}

fn start_of(text: &str) -> String {
    let mut letters = text.chars().map(|letter| if letter.is_whitespace() { ' ' } else { letter });
    let mut start: String = letters.by_ref().take(NOTE_START).collect();
    start.extend(letters.next().map(|_| '…'));
    start
}

pub(super) fn approvals(report: &Report) -> Option<Markup> {
    let reviewed = report.story.conversation.turns().iter().filter_map(|turn| Some((turn, turn.review.as_ref()?)));
    let rows = reviewed.flat_map(|(turn, review)| {
        review.decisions.iter().map(move |decision| {
            let needed = html! {
                @if let Some(terms) = &review.terms { (report.text(&terms.why)) }
                p.details { "to " (report.text(&turn.agent)) }
            };
            let decided = html! {
                @if decision.granted { span.pill.result { "approved" } } @else { span.pill.failure { "denied" } }
                " by " strong { (report.text(&decision.by)) }
                @if let Some(draft) = &decision.draft { p.details { "draft " (report.text(draft)) } }
            };
            let why = html! { @if let Some(reason) = &decision.reason { (report.text(reason)) } @else { span.details { "none given" } } };
            [turn_link(turn), needed, decided, why, moment(decision.time)]
        })
    });
    table(["Turn", "Held for", "Decision", "Reason", "When"], rows)
}

pub(super) fn files(report: &Report) -> Option<Markup> {
    let conversation = &report.story.conversation;
    let mut rows = Vec::new();
    // A turn also has the artifacts of the turns before it in its task.
    let mut of_task: BTreeMap<_, Vec<TurnFile>> = BTreeMap::new();
    for turn in conversation.turns() {
        let files = conversation.turn_view(turn.number)?.files();
        let task = turn.task.as_ref().map(|task| (&turn.agent, task));
        let earlier = task.and_then(|task| of_task.insert(task, files.clone())).unwrap_or_default();
        let is_new = |file: &TurnFile| file.sent || !earlier.contains(file);
        let numbered =
            files.iter().zip(1..).filter(|(file, _)| file.parts.first().is_some_and(is_file) && is_new(file));
        rows.extend(numbered.map(|(file, number)| file_row(report, turn, file, number)));
    }
    table(["Turn", "File", "Type", "Size", "Agent"], rows)
}

/// An artifact's text or data with no file name is an answer, and the sequence has it whole.
fn is_file(part: &Part) -> bool {
    part.filename().is_some() || (part.as_text().is_none() && part.as_data().is_none())
}

fn file_row(report: &Report, turn: &Turn, file: &TurnFile, number: usize) -> [Markup; 5] {
    let name = report.text(file.name.as_deref().unwrap_or("unnamed"));
    // Until a turn is settled, what it received may be only a part, and may change its number.
    let download = report.link(format_args!("/turns/{}/files/{number}", turn.number));
    let download = download.filter(|_| file.sent || turn.is_settled());
    let size = file.to_bytes().map_or_else(|| "unreadable".to_owned(), |bytes| words::count(bytes.len(), "byte"));
    [
        turn_link(turn),
        html! { @if let Some(download) = download { a href=(download) { (name) } } @else { (name) } },
        report.text(file.media_type.as_deref().unwrap_or("not stated")),
        html! { span.number { (size) } },
        html! { span.details { @if file.sent { "for " } @else { "from " } } (report.text(&turn.agent)) },
    ]
}

pub(super) fn facts(report: &Report) -> Option<Markup> {
    let conversation = &report.story.conversation;
    let told = Told::of(conversation);
    let nothing = AgentTold::default();
    let rows = conversation.recorded_facts().iter().map(|(name, fact)| {
        let released = fact.release.share.union(&fact.release.on_request);
        let agents: BTreeSet<&AgentName> = told.agents.keys().chain(released).collect();
        let known = Vec::from_iter(agents.into_iter().filter_map(|agent| {
            Some((agent, knowledge(name, fact, agent, told.agents.get(agent).unwrap_or(&nothing))?))
        }));
        [
            html! { strong { (report.text(name)) } p.details { "version " (fact.version()) @if fact.sensitive { " · sensitive" } } },
            html! { code { (report.text(Quote::value(fact.value(), &report.mask).text.replace('\n', " "))) } },
            html! {
                @for (agent, knows) in &known { p.knows { (report.text(agent)) (knows) } }
                p.details { @if known.is_empty() { "No agent was told." } @else { "No other agent was told." } }
            },
        ]
    });
    table(["Fact", "Newest value", "Agents"], rows)
}

/// None if the agent has nothing to do with the fact.
fn knowledge(name: &FactName, fact: &StoredFact, agent: &str, told: &AgentTold) -> Option<Markup> {
    let tellings: Vec<_> = told.facts.iter().filter(|telling| telling.name == *name).collect();
    let given: Vec<_> = told.gave.iter().filter(|given| given.name == *name).collect();
    let refusals = told.refused.iter().filter(|refused| refused.facts.contains(name)).count();
    let knows = !tellings.is_empty() || !given.is_empty();
    let is_released = fact.release.allows(agent);
    (knows || is_released || refusals > 0).then(|| {
        html! {
            @for telling in &tellings {
                span {
                    @if telling.delivery == Delivery::Confirmed { span.pill.result { "told" } }
                    @else { span.pill.doubt { "possibly told" } }
                    span.details {
                        " v" (telling.version) " in turn " (telling.turn)
                        @if telling.partial { ", in part" }
                        @if !telling.declared { ", within the message" }
                    }
                    @if telling.stale { " " span.pill.doubt { "stale" } }
                }
            }
            @for given in &given {
                span { span.pill.question { "gave it" } span.details { " v" (given.version) " in turn " (given.turn) } }
            }
            @if refusals > 0 { span { span.pill.escalation { "kept back" } span.details { " " (words::count(refusals, "time")) } } }
            @if !knows { span.details { @if is_released { "released, not told" } @else { "not told" } } }
        }
    })
}

/// The ids to search an agent's logs for.
pub(super) fn turns(report: &Report) -> Option<Markup> {
    let conversation = &report.story.conversation;
    let rows = conversation.turns().iter().map(|turn| {
        let context = conversation.context_of(turn).map(|context| context.as_str());
        let ids = [("message", Some(turn.message_id.as_str())), ("task", turn.task.as_deref()), ("context", context)];
        [
            turn_link(turn),
            report.text(&turn.agent),
            html! {
                span.pill.(state_tone(turn.state())) { (words::state(turn.state())) }
                " " span.details.number { (words::count(turn.attempts.len(), "attempt")) }
            },
            html! { @for (kind, id) in ids { @if let Some(id) = id { p.id { span.details { (kind) } " " code { (report.text(id)) } } } } },
        ]
    });
    table(["Turn", "Agent", "State", "Ids"], rows)
}

pub(crate) fn state_tone(state: TurnState) -> &'static str {
    match state {
        TurnState::Completed | TurnState::Replied => "result",
        TurnState::InputRequired | TurnState::AuthRequired => "question",
        TurnState::Failed | TurnState::Canceled | TurnState::Rejected | TurnState::NotSent => "failure",
        TurnState::InDoubt => "doubt",
        _ => "step",
    }
}
