//! A conversation as one self-contained HTML page: a timeline, a sequence diagram, and who knows what.
//! [`personal_html`] draws one person's record in the same way.
//!
//! The page runs no script, loads nothing and prints whole. Whatever was recorded is shown as text, never as markup or a link.
//!
//! ```
//! use a2a_ledger::{record::{Inconsistent, Record}, report::Report};
//!
//! fn post_mortem(records: &[Record]) -> Result<String, Inconsistent> {
//!     Ok(Report::of(records)?.to_html())
//! }
//! ```

mod personal;
mod quotes;
mod sequence;
mod tables;
mod timeline;

use std::fmt::{self, Display};

use maud::{DOCTYPE, Markup, PreEscaped, html};
use projections::{ConversationState, Inconsistent, Lookup, Record, Status, Timestamp, finder::Mask};

pub use self::personal::personal_html;
#[cfg(feature = "console")]
pub(crate) use self::{
    quotes::{draw_quote, quote},
    tables::state_tone,
};
use crate::audit::story::{Elapsed, Entry, EntryKind, Story, Visible, words};

pub(crate) const STYLE: &str =
    concat!(include_str!("style.css"), include_str!("diagrams.css"), include_str!("print.css"));

/// For a reader who has never seen the product.
const GLOSSARY: [(&str, &str); 8] = [
    ("User", "is the person or program that runs the conversation."),
    ("Engine", "is a2a-ledger, which records each message and passes it on."),
    ("An agent", "is an outside service that is asked to do something. It calls that work a task."),
    ("A turn", "is one message to an agent, and what came of it."),
    ("In doubt", "means that a message may or may not have reached its agent."),
    ("A fact", "is a named value that only chosen agents may be told."),
    ("[masked]", "stands for a sensitive value."),
    ("#12", "is record 12 of the conversation's log. All times are in UTC."),
];

/// A conversation, ready to be drawn.
pub struct Report {
    story: Story,
    mask: Mask,
    /// How many records it shows.
    records: usize,
    /// When the last of those was written.
    as_of: Timestamp,
    /// How many came after those.
    later: usize,
    /// The address of the conversation's page, if it is drawn for the console.
    console: Option<Links>,
}

impl Report {
    /// The report on one conversation's records, from its first. Its own sensitive values are masked. To mask
    /// those of its subjects' other conversations too, use [`Report::with_mask`].
    pub fn of(records: &[Record]) -> Result<Self, Inconsistent> {
        Self::with_mask(records, Mask::of(&ConversationState::fold(records)?))
    }

    /// As [`Report::of`], with sensitive values shown.
    pub fn revealing(records: &[Record]) -> Result<Self, Inconsistent> {
        Self::with_mask(records, Mask::default())
    }

    /// As [`Report::of`], masking what [`Reader::mask_for`](crate::Reader::mask_for) gave.
    pub fn with_mask(records: &[Record], mask: Mask) -> Result<Self, Inconsistent> {
        let as_of = records.last().map(|record| record.time).unwrap_or_default();
        Ok(Self { story: Story::of(records, &mask)?, mask, records: records.len(), as_of, later: 0, console: None })
    }

    /// As [`Report::with_mask`], but as things stood after record `seq`, which the page then says. Give it all of the
    /// records. None if there is no such record: they are numbered from 1.
    pub fn at(records: &[Record], seq: usize, mask: Mask) -> Result<Option<Self>, Inconsistent> {
        let Some((shown, later)) = records.split_at_checked(seq).filter(|_| seq > 0) else { return Ok(None) };
        // The start of a sensitive value is masked even if its last chunk came later.
        let mask = if later.is_empty() { mask } else { mask.across(records) };
        Ok(Some(Self { later: later.len(), ..Self::with_mask(shown, mask)? }))
    }

    /// Links its records, turns and files to the console's pages.
    #[cfg(feature = "console")]
    pub(crate) fn linked_to(self, links: Links) -> Self {
        Self { console: Some(links), ..self }
    }

    /// The whole page.
    pub fn to_html(&self) -> String {
        let content = html! {
            p.eyebrow { "Conversation report" }
            (self.heading())
            (self.figures())
            (self.escalations())
            (self.sections())
            footer { "Drawn by a2a-ledger from " (words::count(self.records, "record")) ". Times are in UTC." }
        };
        page(&self.mask.mask_text(&self.story.conversation.id), content)
    }

    pub(crate) fn heading(&self) -> Markup {
        let conversation = &self.story.conversation;
        let (end, ended_at) = conversation.ended_at.map_or(("Deadline", conversation.deadline), |at| ("Ended", at));
        html! {
            header {
                h1 { (self.text(&conversation.id)) " " span.pill.(status_tone(conversation.status)) { (conversation.status) } }
                @if self.later > 0 {
                    p.banner.doubt.earlier {
                        strong { "This is a past state. " } "It leaves out " (words::count(self.later, "later record")) "."
                    }
                }
                dl.about {
                    div { dt { "Opened" } dd { (conversation.opened_at.readable()) } }
                    div { dt { (end) } dd { (ended_at.readable()) } }
                    div { dt { "As of record " (self.records) } dd { (self.as_of.readable()) } }
                    div { dt { "Trace" } dd { code { (conversation.trace_id()) } } }
                    // The console names these itself, as links.
                    @if self.console.is_none() {
                        @for subject in &conversation.subjects { div { dt { "About" } dd { (self.text(subject)) } } }
                        @for (key, value) in &conversation.labels { div { dt { "Label" } dd { (self.text(format_args!("{key}={value}"))) } } }
                    }
                    @if let Some(agents) = &conversation.allowed_agents { div { dt { "May use only" } dd { (self.text(words::list(agents))) } } }
                    @if !self.mask.is_empty() || conversation.recorded_facts().values().any(|fact| fact.sensitive) {
                        div { dt { "Sensitive values" } dd { @if self.mask.is_empty() { strong { "Shown" } } @else { "Masked" } } }
                    }
                    @if conversation.held { div { dt { "Legal hold" } dd { "In place" } } }
                }
            }
        }
    }

    pub(crate) fn figures(&self) -> Markup {
        let conversation = &self.story.conversation;
        let entries = |kind| self.story.entries.iter().filter(|entry| entry.kind == kind).count();
        let lasted = conversation.ended_at.unwrap_or(conversation.updated_at).since(conversation.opened_at);
        let troubles = [
            ("Restarts", "crash", entries(EntryKind::Crash)),
            ("Sends in doubt", "doubt", conversation.turns().iter().map(|turn| turn.doubts()).sum()),
            ("Escalations and refusals", "escalation", entries(EntryKind::Escalation)),
        ];
        html! {
            dl.figures {
                div { dt { "Turns used" } dd { (conversation.turns_used()) small { " of " (conversation.budget.turns) } } }
                div { dt { "Duration" } dd { (Elapsed(lasted)) } }
                @for (name, tone, count) in troubles {
                    div { dt { (name) } dd class=[(count > 0).then_some(tone)] { (count) } }
                }
            }
        }
    }

    pub(crate) fn escalations(&self) -> Markup {
        html! {
            @for escalation in self.story.conversation.escalations() {
                p.banner.escalation {
                    strong { "Turn " (escalation.turn) " needs a person: " } (escalation.reason.explanation()) "."
                }
            }
        }
    }

    pub(crate) fn sections(&self) -> Markup {
        let has_turns = !self.story.conversation.turns().is_empty();
        let sections = [
            ("timeline", "Timeline", has_turns.then(|| timeline::draw(self))),
            ("incidents", "Out of the ordinary", tables::entries(self, timeline::is_incident)),
            ("approvals", "Approvals", tables::approvals(self)),
            ("notes", "Notes", tables::entries(self, |entry| entry.kind == EntryKind::Note)),
            ("files", "Files", tables::files(self)),
            ("facts", "Who knows what", tables::facts(self)),
            ("sequence", "Sequence", Some(sequence::draw(self))),
            ("turns", "Turns and their ids", tables::turns(self)),
        ];
        let sections = Vec::from_iter(sections.into_iter().filter_map(|(id, title, body)| Some((id, title, body?))));
        html! {
            dl.card.glossary { @for (word, meaning) in GLOSSARY { div { dt { (word) } " " dd { (meaning) } } } }
            nav.contents.on-screen aria-label="Sections" { @for (id, title, _) in &sections { a href={ "#" (id) } { (title) } } }
            @for (id, title, body) in &sections { section id=(id) { h2 { (title) } (body) } }
        }
    }

    /// An address under the conversation's page in the console. A page that stands alone has none.
    fn link(&self, rest: impl Display) -> Option<String> {
        self.console.as_ref().map(|links| links.to(rest))
    }

    fn text(&self, recorded: impl Display) -> Markup {
        text(recorded, &self.mask)
    }

    /// An entry's particulars, on one line.
    fn details(&self, entry: &Entry) -> Markup {
        html! { @for (index, detail) in entry.details.iter().enumerate() { @if index > 0 { " · " } (self.text(detail)) } }
    }
}

/// The addresses of a conversation's pages in the console.
#[derive(Clone)]
#[cfg_attr(not(feature = "console"), allow(dead_code, reason = "only the console makes them"))]
pub(crate) struct Links {
    /// The conversation's own page.
    pub page: String,
    /// The record of the reveal that the pages are shown under.
    pub reveal: Option<u64>,
}

impl Links {
    /// `rest` is a path below the conversation's page, a query, or both.
    pub fn to(&self, rest: impl Display) -> String {
        let link = format!("{}{rest}", self.page);
        let joint = if link.contains('?') { '&' } else { '?' };
        let reveal = self.reveal.map(|record| format!("{joint}reveal={record}"));
        link + &reveal.unwrap_or_default()
    }
}

/// It holds content, so it shows none.
impl fmt::Debug for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Report").field("records", &self.records).finish_non_exhaustive()
    }
}

/// The page may load and run nothing.
pub(crate) const CONTENT_POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

fn page(title: &str, content: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(CONTENT_POLICY);
                title { (Visible(title)) " · a2a-ledger" }
                style { (PreEscaped(STYLE)) }
            }
            body { main { (content) } }
        }
    };
    page.into_string()
}

/// Recorded text, masked, and isolated so that its direction cannot reorder ours.
pub(crate) fn text(text: impl Display, mask: &Mask) -> Markup {
    html! { bdi { (Visible(&mask.mask_text(&text.to_string()))) } }
}

pub(crate) fn status_tone(status: Status) -> &'static str {
    match status {
        Status::Open => "question",
        Status::Done => "result",
        Status::Abandoned => "step",
        _ => "escalation",
    }
}

/// The id of an entry's row in the sequence. Other pages link to a turn's.
fn anchor(index: usize, entry: &Entry) -> String {
    let turn = entry.turn.filter(|_| entry.kind == EntryKind::Turn);
    turn.map_or_else(|| format!("entry-{index}"), |turn| format!("turn-{turn}"))
}

/// The class that gives an entry its colour.
fn tone(kind: EntryKind) -> &'static str {
    match kind {
        EntryKind::Turn => "turn",
        EntryKind::Fact => "fact",
        EntryKind::Note => "remark",
        EntryKind::Question => "question",
        EntryKind::Result => "result",
        EntryKind::Failure => "failure",
        EntryKind::Doubt => "doubt",
        EntryKind::Crash => "crash",
        EntryKind::Recovery => "recovery",
        EntryKind::Escalation => "escalation",
        _ => "step",
    }
}
