//! A conversation as one self-contained HTML page: a timeline, a sequence diagram, and facts against agents.
//! [`personal_html`] draws one person's record in the same way.
//!
//! The page runs no script and loads nothing. Whatever was recorded is shown as text, never as markup or a link.
//!
//! ```
//! use a2a_ledger::{record::{Inconsistent, Record}, report::Report};
//!
//! fn post_mortem(records: &[Record]) -> Result<String, Inconsistent> {
//!     Ok(Report::of(records)?.to_html())
//! }
//! ```

mod personal;
mod sequence;
mod tables;
mod timeline;

use std::fmt::{self, Display};

use maud::{DOCTYPE, Markup, PreEscaped, html};
use projections::{ConversationState, Inconsistent, Lookup, Record, Status, finder::Mask};

pub use self::personal::personal_html;
#[cfg(feature = "console")]
pub(crate) use self::{
    sequence::{draw_quote, quote},
    tables::state_tone,
};
use crate::audit::story::{Elapsed, Entry, EntryKind, Story, Visible, words};

pub(crate) const STYLE: &str = include_str!("style.css");

/// A conversation, ready to be drawn.
pub struct Report {
    story: Story,
    mask: Mask,
    records: usize,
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
        Ok(Self { story: Story::of(records, &mask)?, mask, records: records.len() })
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
                dl.about {
                    div { dt { "Opened" } dd { (conversation.opened_at.readable()) } }
                    div { dt { (end) } dd { (ended_at.readable()) } }
                    div { dt { "Trace" } dd { code { (conversation.trace_id()) } } }
                    @for (key, value) in &conversation.labels { div { dt { "Label" } dd { (self.text(format_args!("{key}={value}"))) } } }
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
                div { dt { "Turns" } dd { (conversation.turns_used()) small { " of " (conversation.budget.turns) } } }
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
        let conversation = &self.story.conversation;
        html! {
            @if !conversation.turns().is_empty() { section { h2 { "Timeline" } (timeline::draw(self)) } }
            @if !conversation.recorded_facts().is_empty() { section { h2 { "Who knows what" } (tables::facts(self)) } }
            section { h2 { "Sequence" } (sequence::draw(self)) }
            @if !conversation.turns().is_empty() { section { h2 { "Turns and their ids" } (tables::turns(self)) } }
        }
    }

    fn text(&self, recorded: impl Display) -> Markup {
        text(recorded, &self.mask)
    }

    /// An entry's particulars, on one line.
    fn details(&self, entry: &Entry) -> Markup {
        html! { @for (index, detail) in entry.details.iter().enumerate() { @if index > 0 { " · " } (self.text(detail)) } }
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

/// The class that gives an entry its colour.
fn tone(kind: EntryKind) -> &'static str {
    match kind {
        EntryKind::Turn => "turn",
        EntryKind::Fact | EntryKind::Note => "fact",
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
