//! `fact`

use a2a_ledger::{AgentName, request::RecordFact};

use crate::{
    context::Context,
    error::{Error, Result},
    input,
    output::{Line, Output, Text, bold, warn, words},
    writing::{self, KeyedAuthor},
};

/// Record a fact, and say which agents may know it
///
/// A new fact goes to no agent. A new version keeps the old release, unless --share, --on-request or --withhold
/// replaces all of it. Nothing is sent until the next message.
#[derive(clap::Args)]
pub struct Args {
    /// The conversation's id
    #[arg(value_name = "CONV")]
    conversation: String,
    /// The fact's name
    name: String,
    /// Its value, as text. `-` reads it from stdin
    #[arg(allow_negative_numbers = true)]
    value: String,
    /// Parse the value as JSON
    #[arg(long)]
    value_json: bool,
    /// Agents that get it in their summary
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    share: Option<Vec<String>>,
    /// Agents that get it only when they ask
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    on_request: Option<Vec<String>>,
    /// Release it to no one from now on
    #[arg(long, conflicts_with_all = ["share", "on_request"])]
    withhold: bool,
    /// Refuse any message that spells it out to another agent, and mask it in output. This cannot be undone
    #[arg(long)]
    sensitive: bool,
    /// The artifact that the value was taken from, such as 2:itinerary
    #[arg(long, value_name = "TURN:NAME")]
    source: Option<String>,
    #[command(flatten)]
    author: KeyedAuthor,
}

pub async fn run(args: Args, cx: &Context) -> Result<Output> {
    let Args { conversation, name, sensitive, .. } = args;
    let agents = |list: Option<Vec<String>>| {
        let names = list.or(args.withhold.then(Vec::new))?;
        Some(names.iter().map(|name| name.trim()).filter(|name| !name.is_empty()).map(AgentName::from).collect())
    };
    let source = args.source.map(|source| input::artifact(cx, &conversation, &source)).transpose()?;
    let is_piped = args.value == "-";
    let text = input::text_or_stdin(args.value, None, cx).await?;
    // That is what a command that failed leaves in a pipe, and it would replace the fact's value.
    if is_piped && text.trim().is_empty() {
        return Err(
            Error::usage("invalid", "Stdin is empty").hint("To record an empty value, give '' as the argument.")
        );
    }
    if args.value_json {
        input::limits(None, cx).await.check_json(text.as_bytes()).map_err(a2a_ledger::Error::from)?;
    }
    let value = if args.value_json { input::json("The value", &text)? } else { text.into() };
    let fact =
        RecordFact { name, value, share: agents(args.share), on_request: agents(args.on_request), sensitive, source };
    let (recorded, conversation) = writing::perform(args.author.request(&conversation, fact), cx).await?;

    let release = conversation.facts().get(&recorded.name).map(|fact| fact.release()).unwrap_or_default();
    let sensitive = if recorded.sensitive { "; sensitive" } else { "" };
    let details = format!(", version {}: {release}{sensitive}.", recorded.version);
    let mut text = Text::from(Line::from("Recorded ") + bold(&recorded.name) + details);
    if !recorded.stale.is_empty() {
        text.line(warn(format!("An older version is still held by {}.", words::list(&recorded.stale))));
    }
    Ok(Output::new(&recorded, text).masked(&cx.mask(&conversation)))
}
