//! `extend`

use std::time::Duration;

use a2a_ledger::{
    Ledger,
    projections::{TurnNumber, view::TurnView},
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    context::Context,
    error::{Exit, Result},
    output::{Line, Output, Text, bold},
    parse,
    present::{self, turn},
    writing::{self, Request, Signature},
};

/// Add to a conversation's budgets or its deadline, and wait for any turn that was held
#[derive(clap::Args, Serialize, Deserialize)]
#[command(group = clap::ArgGroup::new("more").required(true).multiple(true))]
#[command(override_usage = "a2a-ledger extend [OPTIONS] <CONV> <--turns <N>|--deadline <D>>")]
pub struct Args {
    /// The conversation's id
    #[arg(value_name = "CONV")]
    conversation: String,
    /// Turns to add, to the conversation's budget and to each task's
    #[arg(long, value_name = "N", group = "more")]
    turns: Option<u32>,
    /// Time to add to the deadline, such as 30m or 2d
    #[arg(long, value_name = "D", group = "more", value_parser = parse::duration)]
    deadline: Option<Duration>,
    #[command(flatten)]
    signature: Signature,
}

impl Request for Args {
    /// The turns that the held ones led to.
    type Done = Vec<TurnNumber>;

    fn conversation(&self) -> &str {
        &self.conversation
    }

    async fn perform(self, ledger: &Ledger) -> a2a_ledger::Result<Vec<TurnNumber>> {
        let conversation = ledger.get(&self.conversation).await?;
        let extend = conversation.extend(self.turns.unwrap_or(0), self.deadline.unwrap_or_default());
        Ok(self.signature.sign(extend).await?.iter().map(|outcome| outcome.turn().turn).collect())
    }
}

pub async fn run(args: Args, cx: &Context) -> Result<Output> {
    let (numbers, conversation) = writing::write(args, cx).await?;
    let turns = numbers.into_iter().map(|number| turn::get(&conversation, number)).collect::<Result<Vec<_>>>()?;

    let allowance = format!(": {}.", present::allowance(&conversation));
    let mut text = Text::from(Line::from("Extended ") + bold(&conversation.id) + allowance);
    for held in &turns {
        text.blank().append(turn::text(&conversation, held, cx));
    }
    // As with `send`, the document is the turn that the exit code speaks of: one that needs a person before any other.
    let decisive = turns.iter().max_by_key(|held| (held.escalation.is_some(), turn::exit(held) != Exit::Done));
    let view = |held: &&_| json!(TurnView::of(&conversation, held));
    let mut json = decisive.map_or_else(|| json!({"conversation": conversation.id}), view);
    json["turns"] = turns.iter().map(view).collect();
    (json["budget"], json["deadline"]) = (json!(conversation.budget), json!(conversation.deadline));
    let exit = decisive.map_or(Exit::Done, |held| turn::exit(held));
    Ok(Output::new(&json, text).masked(&cx.mask(&conversation)).with_exit(exit))
}
