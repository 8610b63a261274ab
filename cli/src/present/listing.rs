//! Conversations in brief, a row each.

use a2a_ledger::projections::{Conversation, story::words};
use serde_json::{Value, json};

use super::waiting::Waiting;
use crate::{
    context::Context,
    output::{Line, bold, dim, warn},
};

pub const HEADINGS: &[&str] = &["CONVERSATION", "STATUS", "TURNS", "AGENTS", "UPDATED", ""];

/// The conversation's JSON and its row, both masked.
pub fn brief(conversation: &Conversation, cx: &Context) -> (Value, [Line; 6]) {
    let (mask, waiting) = (cx.mask(conversation), Waiting::all(conversation, cx));
    let agents: Vec<_> = conversation.threads.keys().chain(conversation.hosted.iter().map(|it| &it.agent)).collect();
    let hosted = conversation.hosted.iter().flat_map(|context| &context.tasks);
    let turns = conversation.turns_used() + hosted.map(|task| task.received().count()).sum::<usize>();
    let mut json = json!({
        "conversation": conversation.id,
        "status": conversation.status,
        "turns_used": turns,
        "agents": agents,
        "opened_at": conversation.opened_at,
        "updated_at": conversation.updated_at,
        "deadline": conversation.deadline,
        "held": conversation.held,
        "waiting": waiting.len(),
    });
    mask.mask_view(&mut json);
    let note = match waiting.first() {
        Some(first) => warn(format!("in the inbox: {}", words::state(first.reason))),
        None if conversation.is_open() && conversation.deadline <= cx.now() => warn("overdue"),
        None if conversation.is_busy() => dim("under way"),
        None if conversation.held => dim("legal hold"),
        None => Line::default(),
    };
    let row = [
        bold(mask.mask_text(&conversation.id)),
        super::status(conversation.status),
        turns.into(),
        words::list(agents).into(),
        words::moment(conversation.updated_at).into(),
        note,
    ];
    (json, row)
}
