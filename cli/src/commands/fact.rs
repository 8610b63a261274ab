//! `fact`

use a2a_ledger::{
    ArtifactRef, Fact, Ledger,
    projections::{Conversation, story::words, told::Told},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    context::Context,
    error::Result,
    input,
    output::{Line, Output, Text, bold, warn},
    writing::{self, Request, Signature},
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
    signature: Signature,
}

#[derive(Serialize, Deserialize)]
struct Recording {
    conversation: String,
    name: String,
    value: Value,
    /// Those that share it and those that may ask. None keeps the release that it has.
    release: Option<(Vec<String>, Vec<String>)>,
    sensitive: bool,
    source: Option<ArtifactRef>,
    signature: Signature,
}

impl Request for Recording {
    /// The fact's version.
    type Done = u32;

    fn conversation(&self) -> &str {
        &self.conversation
    }

    fn opens(&self) -> bool {
        true
    }

    async fn perform(self, ledger: &Ledger) -> a2a_ledger::Result<u32> {
        let mut fact = self.source.into_iter().fold(Fact::new(self.name, self.value), Fact::source);
        if let Some((share, on_request)) = self.release {
            fact = on_request.into_iter().fold(share.into_iter().fold(fact.withheld(), Fact::share), Fact::on_request);
        }
        if self.sensitive {
            fact = fact.sensitive();
        }
        let conversation = self.signature.open(ledger, &self.conversation).await?;
        self.signature.sign(conversation.record(fact)).await
    }
}

pub async fn run(args: Args, cx: &Context) -> Result<Output> {
    let name = args.name.clone();
    let (version, conversation) = writing::write(parse(args, cx)?, cx).await?;
    Ok(present(&conversation, &name, version).masked(&cx.mask(&conversation)))
}

fn parse(args: Args, cx: &Context) -> Result<Recording> {
    let Args { conversation, name, sensitive, signature, .. } = args;
    let config = cx.config()?;
    let agents = |list: Option<Vec<String>>| {
        let names = list.iter().flatten().map(|name| name.trim()).filter(|name| !name.is_empty());
        names.map(|name| config.knows(name).map(|()| name.to_owned())).collect::<Result<Vec<_>>>()
    };
    let replaced = args.withhold || args.share.is_some() || args.on_request.is_some();
    let release = Some((agents(args.share)?, agents(args.on_request)?)).filter(|_| replaced);
    let source = args.source.map(|source| input::artifact(&cx.conversation(&conversation)?, &source)).transpose()?;
    let text = input::text_or_stdin(args.value)?;
    let value = if args.value_json { input::json("The value", &text)? } else { text.into() };
    Ok(Recording { conversation, name, value, release, sensitive, source, signature })
}

fn present(conversation: &Conversation, name: &str, version: u32) -> Output {
    let fact = conversation.facts.get(name).cloned().unwrap_or_default();
    let told = Told::of(conversation).agents.into_iter();
    let stale = told.filter(|(_, told)| told.facts.iter().any(|fact| fact.name == name && fact.stale));
    let stale: Vec<_> = stale.map(|(agent, _)| agent).collect();

    let sensitive = if fact.sensitive { "; sensitive" } else { "" };
    let release = format!(", version {version}: {}{sensitive}.", words::release(&fact.release));
    let mut text = Text::from(Line::from("Recorded ") + bold(name) + release);
    if !stale.is_empty() {
        text.line(warn(format!("An older version is still held by {}.", words::list(&stale))));
    }
    let json = json!({
        "conversation": conversation.id,
        "name": name,
        "version": version,
        "share": fact.release.share,
        "on_request": fact.release.on_request,
        "sensitive": fact.sensitive,
        "stale": stale,
    });
    Output::new(&json, text)
}
