//! `note`

use a2a_ledger::request::AddNote;

use crate::{
    context::Context,
    error::Result,
    input,
    output::{Line, Output, bold},
    writing::{self, KeyedAuthor},
};

/// Add a note to the trail, such as what a customer said
///
/// A note is always appended, also after the end, and no agent is sent it. Its text and its data may each have 256 KiB.
#[derive(clap::Args)]
pub struct Args {
    /// The conversation's id
    #[arg(value_name = "CONV")]
    conversation: String,
    /// What sort of note it is, such as `customer` or `decision`
    kind: String,
    /// What it says. `-` reads it from stdin
    #[arg(allow_negative_numbers = true)]
    text: String,
    /// Any JSON to keep with it
    #[arg(long, value_name = "JSON", allow_negative_numbers = true)]
    data: Option<String>,
    #[command(flatten)]
    author: KeyedAuthor,
}

pub async fn run(args: Args, cx: &Context) -> Result<Output> {
    let data = args.data.map(|data| input::json("--data", &data)).transpose()?.unwrap_or_default();
    let note = AddNote { kind: args.kind, text: input::text_or_stdin(args.text, None, cx).await?, data };
    let (added, conversation) = writing::perform(args.author.request(&args.conversation, note), cx).await?;
    let text = Line::from(format!("Added note {} to ", added.note.note)) + bold(&conversation.id) + ".";
    Ok(Output::new(&added, text.into()).masked(&cx.mask(&conversation)))
}
