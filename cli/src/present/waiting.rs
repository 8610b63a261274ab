//! What waits for a person, and the commands that settle it.

use a2a_ledger::projections::{
    AgentName, Conversation, Question, Reason, TaskId, Timestamp, Turn, TurnNumber, story::words,
};
use serde::Serialize;

use crate::{
    context::Context,
    output::{Text, accent, bold, dim, warn},
};

/// An open escalation, or a question for the caller.
#[derive(Serialize)]
pub struct Waiting {
    pub conversation: String,
    pub turn: TurnNumber,
    pub agent: AgentName,
    pub task_id: Option<TaskId>,
    /// An escalation's reason, `question` or `authorization`.
    pub reason: &'static str,
    pub summary: &'static str,
    pub since: Timestamp,
    pub question: Option<String>,
    pub commands: Vec<Remedy>,
}

#[derive(Serialize)]
pub struct Remedy {
    pub command: String,
    pub effect: &'static str,
}

impl Waiting {
    /// In the order of their turns.
    pub fn all(conversation: &Conversation, cx: &Context) -> Vec<Self> {
        conversation.turns.iter().filter_map(|turn| Self::on(conversation, turn, cx)).collect()
    }

    /// What waits on this turn, if anything does.
    pub fn on(conversation: &Conversation, turn: &Turn, cx: &Context) -> Option<Self> {
        let question = conversation.waiting_questions().find(|question| question.turn == turn.number);
        let (reason, summary, since) = match (turn.escalation, question) {
            (Some(open), _) => (open.reason.as_str(), words::escalation(open.reason), open.since),
            (None, Some(asked)) if asked.authorization => ("authorization", "it needs authorization", asked.asked_at),
            (None, Some(asked)) => ("question", "it needs an answer", asked.asked_at),
            (None, None) => return None,
        };
        Some(Self {
            conversation: conversation.id.clone(),
            turn: turn.number,
            agent: turn.agent.clone(),
            task_id: turn.task.clone(),
            reason,
            summary,
            since,
            question: question.map(Question::text),
            commands: remedies(conversation, turn, question, cx),
        })
    }

    /// The commands, each on a line that can be pasted whole.
    pub fn remedies(&self) -> Text {
        let rows =
            self.commands.iter().map(|way| [accent(format!("  {}", way.command)), dim(format!("# {}", way.effect))]);
        let mut text = Text::new();
        text.table(&[], rows);
        text
    }
}

fn remedies(conversation: &Conversation, turn: &Turn, question: Option<&Question>, cx: &Context) -> Vec<Remedy> {
    let (id, number, agent) = (conversation.id.as_str(), turn.number.to_string(), turn.agent.as_str());
    let task = turn.task.as_deref().unwrap_or("TASK_ID");
    let remedy = |words: &[&str], effect| Remedy { command: cx.command_line(words), effect };
    let drop = |effect| remedy(&["resolve", id, &number, "--drop"], effect);
    let resend = |effect| conversation.is_open().then(|| remedy(&["resolve", id, &number, "--resend"], effect));
    let cancel = || remedy(&["cancel", id, agent, "--task", task], "stop the task");
    let answer = || remedy(&["send", id, agent, "--task", task, "ANSWER"], "answer it");
    match turn.escalation.map(|escalation| escalation.reason) {
        None if question.is_some_and(|asked| asked.authorization) => vec![
            remedy(&["send", id, agent, "--task", task, "-"], "give the secret on stdin; it is not stored"),
            remedy(&["recover"], "follow the task, once it is authorized elsewhere"),
        ],
        None => vec![answer()],
        Some(Reason::InDoubt) => {
            let adopt = remedy(&["resolve", id, &number, "--task", task], "it arrived, and this is its task");
            resend("send it again; it may run twice").into_iter().chain([adopt, drop("give up on it")]).collect()
        }
        Some(Reason::TaskLost) => {
            resend("start over; the work may be done twice").into_iter().chain([drop("give up on it")]).collect()
        }
        Some(Reason::TurnBudget | Reason::TaskTurnBudget) => {
            vec![remedy(&["extend", id, "--turns", "1"], "let it go"), drop("never send it")]
        }
        Some(Reason::RepeatedQuestion) if question.is_some() => vec![answer(), cancel()],
        Some(Reason::Unreachable) => vec![remedy(&["recover"], "try again"), cancel(), drop("stop following it")],
        Some(Reason::NotCanceled) => vec![cancel(), drop("stop following it")],
        Some(_) => vec![drop("take it out of the inbox")],
    }
}

/// One item of the inbox.
pub fn item(waiting: &Waiting, cx: &Context) -> Text {
    let age = words::span(cx.now().since(waiting.since));
    let mut text = Text::new();
    text.line(
        bold(&waiting.conversation)
            + format!(", turn {} to {}: ", waiting.turn, waiting.agent)
            + warn(words::state(waiting.reason))
            + dim(format!(" · {} · for {age}", waiting.summary)),
    );
    if let Some(question) = &waiting.question {
        text.block(dim("  │ "), question);
    }
    text.append(waiting.remedies());
    text
}

/// All that waits in one conversation, each after a blank line.
pub fn items(conversation: &Conversation, cx: &Context) -> Text {
    let mut text = Text::new();
    for waiting in Waiting::all(conversation, cx) {
        text.blank().append(item(&waiting, cx));
    }
    text
}
