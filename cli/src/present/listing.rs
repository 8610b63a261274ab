//! Conversations in brief, a row each.

use a2a_ledger::{
    ConversationState,
    view::{Brief, Waiting},
};
use serde_json::{Value, json};

use crate::{
    context::Context,
    output::{Line, Text, bold, dim, warn, words},
};

pub const HEADINGS: &[&str] = &["CONVERSATION", "STATUS", "TURNS", "AGENTS", "UPDATED", ""];

/// The conversation's JSON and its row, both masked.
pub fn brief(conversation: &ConversationState, cx: &Context) -> (Value, [Line; 6]) {
    let mask = cx.mask(conversation);
    let brief = Brief::from(conversation);
    let mut json = json!(brief);
    mask.mask_view(&mut json);
    let note = match Waiting::all(conversation).first() {
        Some(first) => warn(format!("in the inbox: {}", words::state(first.reason))),
        None if conversation.is_open() && conversation.deadline <= cx.now() => warn("overdue"),
        None if conversation.is_busy() => dim("under way"),
        None if conversation.held => dim("legal hold"),
        None => Line::default(),
    };
    let row = [
        bold(mask.mask_text(&conversation.id)),
        super::status(conversation.status),
        brief.turns_used.into(),
        words::list(brief.agents).into(),
        conversation.updated_at.readable().into(),
        note,
    ];
    (json, row)
}

/// Names the subjects that differ from the one asked for only in letter case. `fate` says what became of them.
pub fn near_matches(subjects: &[String], fate: &str) -> Text {
    let mut text = Text::new();
    if !subjects.is_empty() {
        text.line(warn(format!("{fate}, since they differ in letter case and may be other people:")));
        subjects.iter().fold(&mut text, |text, subject| text.line(format!("  {subject}")));
    }
    text
}
