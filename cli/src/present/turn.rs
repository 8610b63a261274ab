//! What came of a turn.

use a2a_ledger::{
    ConversationState, TurnNumber, TurnState,
    audit::story::Quote,
    request::TurnResult,
    view::{Mask, Origin, TurnView, Waiting},
};

use super::{quote, turn_state, waiting};
use crate::{
    context::Context,
    error::{Error, Exit, Result},
    output::{Output, Text, bold, dim, warn, words},
};

/// The result of a command that took or waited for a turn, as the log has it now.
pub struct TurnReport<'a> {
    conversation: &'a ConversationState,
    pub result: TurnResult,
}

impl<'a> TurnReport<'a> {
    pub fn of(conversation: &'a ConversationState, result: &TurnResult) -> Result<Self> {
        Ok(Self { conversation, result: result.as_of(conversation).ok_or_else(|| not_in_log(result.turn.turn))? })
    }

    /// The text starts with the turns that led to it by themselves.
    pub fn output(&self, cx: &Context) -> Output {
        Output::new(&self.result, self.text(cx)).masked(&cx.mask(self.conversation)).with_exit(self.exit())
    }

    /// The turn, after those that led to it, and what to do next.
    pub fn text(&self, cx: &Context) -> Text {
        let mask = cx.mask(self.conversation);
        let mut text = Text::new();
        for turn in &chain(self.conversation, &self.result.turn) {
            text.append(heading(turn)).append(said(self.conversation, turn, &[], &mask));
        }
        text.append(self.next_steps(cx)).mask(&mask);
        text
    }

    pub fn next_steps(&self, cx: &Context) -> Text {
        let mut text = Text::new();
        let blocker = self.result.blocked_by.and_then(|escalation| self.conversation.turn_view(escalation.turn));
        if let Some(blocker) = &blocker {
            text.fragment("It waits behind ").append(heading(blocker));
        }
        text.append(next_steps(self.conversation, blocker.as_ref().unwrap_or(&self.result.turn), cx));
        text
    }

    pub fn exit(&self) -> Exit {
        if self.result.needs_person() {
            Exit::NeedsPerson
        } else if self.result.has_failed() {
            Exit::TurnFailed
        } else {
            Exit::Done
        }
    }
}

pub fn get(conversation: &ConversationState, number: TurnNumber) -> Result<TurnView> {
    conversation.turn_view(number).ok_or_else(|| not_in_log(number))
}

fn not_in_log(turn: TurnNumber) -> Error {
    Error::failed("internal", format!("Turn {turn} is not in the log"))
}

/// The caller's turn, and each that the engine took from there up to `last`.
fn chain(conversation: &ConversationState, last: &TurnView) -> Vec<TurnView> {
    let before = |turn: &TurnView| conversation.turn_view(turn.follows?);
    let mut chain: Vec<_> = std::iter::successors(Some(last.clone()), before).collect();
    chain.reverse();
    chain
}

pub fn heading(turn: &TurnView) -> Text {
    let state = if turn.dropped { warn("dropped") } else { turn_state(turn.state) };
    let origin = match turn.origin {
        Origin::Caller => String::new(),
        Origin::Rule(_) => format!(" (an automatic answer from {})", words::list(&turn.facts)),
        Origin::Redirected(earlier) => format!(" (turn {earlier} again, in a new task)"),
        _ => " (an automatic answer)".to_owned(),
    };
    let task = turn.task_id.as_ref().map_or_else(String::new, |task| format!(" · task {task}"));
    (bold(format!("Turn {} to {}", turn.turn, turn.agent)) + origin + ": " + state + dim(task)).into()
}

/// What the agent said, or why it said nothing. The artifacts in `shown` are left out.
pub fn said(conversation: &ConversationState, turn: &TurnView, shown: &[String], mask: &Mask) -> Text {
    let mut quotes = Vec::new();
    if shown.is_empty() && turn.is_settled() {
        quotes = Quote::outcome(conversation, turn.turn, mask);
    } else {
        let artifacts = turn.artifacts.iter().filter(|artifact| !shown.contains(&artifact.id));
        quotes.extend(artifacts.map(|artifact| Quote::artifact(artifact, mask)));
        quotes.push(Quote::message(&turn.reply_parts, mask));
        quotes.push(Quote::question(&turn.question_parts, mask));
    }
    let mut text = Text::new();
    quotes.iter().filter(|said| !said.text.is_empty()).for_each(|said| quote(&mut text, 2, said));
    if let Some(error) = &turn.error {
        text.block(dim("  ! "), error);
    }
    text
}

fn next_steps(conversation: &ConversationState, turn: &TurnView, cx: &Context) -> Text {
    let mut text = Text::new();
    if let Some(waiting) = Waiting::on(conversation, turn.turn) {
        text.blank();
        if turn.escalation.is_some() {
            text.line(warn("This needs a person: ") + waiting.summary + ".");
        }
        text.append(waiting::approval(&waiting, &cx.mask(conversation))).append(waiting::remedies(&waiting, cx));
    } else if !turn.is_settled() {
        text.line(dim(format!("To follow it to its outcome: {}", cx.command_line(&["recover"]))));
    } else if turn.state == TurnState::NotSent && conversation.is_open() && !turn.secret && turn.approvals.is_empty() {
        let resend = cx.command_line(&["resolve", &conversation.id, &turn.turn.to_string(), "--resend"]);
        text.line(dim(format!("To try it again: {resend}")));
    } else if turn.dropped {
        text.line(dim(format!("It still counts as told to {}, since it may have arrived.", turn.agent)));
    }
    let queued = conversation.unsettled_turns().filter(|other| {
        other.turn > turn.turn
            && other.agent == turn.agent
            && other.state == TurnState::Queued
            && other.escalation.is_none()
    });
    for other in queued {
        let when = if turn.escalation.is_some() { "Once this is settled, to" } else { "To" };
        let recover = cx.command_line(&["recover"]);
        text.line(warn(format!("Turn {} is still queued. ", other.turn)) + dim(format!("{when} send it: {recover}")));
    }
    text
}
