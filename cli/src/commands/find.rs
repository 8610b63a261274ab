//! `find`

use a2a_ledger::{ConversationState, view::IdMatch};
use serde_json::json;

use crate::{
    context::Context,
    error::{Error, Result},
    output::{Output, Text, accent, bold},
    present::{self, listing, unreadable},
    source::Source,
};

/// Find the conversation behind any id: its own, or a trace, context, task or message id
#[derive(clap::Args)]
pub struct Args {
    /// The whole id. The internal id that spans carry is written '#7'
    id: String,
    #[command(flatten)]
    source: Source,
}

pub async fn run(args: Args, cx: &Context) -> Result<Output> {
    let bundle = args.source.open(cx)?;
    let id = args.id.as_str();
    let (found, left_out) = match &bundle {
        Some(bundle) => (bundle.find(id), Vec::new()),
        None => cx.reader()?.find(id).map(|page| (page.conversations, page.unreadable))?,
    };
    if found.is_empty() && left_out.is_empty() {
        let place = if bundle.is_some() { "bundle" } else { "ledger" };
        return Err(Error::usage("unknown_id", format!("Nothing in the {place} has the id \"{id}\""))
            .hint("Give the whole id. An erased conversation cannot be found."));
    }
    let found = found.iter().map(|conversation| present(conversation, id, &args.source, cx));
    Ok(unreadable::noted(Output::none().list("conversations", found), &left_out))
}

fn present(conversation: &ConversationState, id: &str, source: &Source, cx: &Context) -> Output {
    let found = IdMatch::of(conversation, id);
    let mut text = Text::new();
    text.line(bold(&conversation.id) + " (" + present::status(conversation.status) + format!("): {found}"));
    let bundle = source.bundle.as_ref().map(|it| it.to_string_lossy());
    let mut show = vec!["show", &conversation.id];
    show.extend(bundle.iter().flat_map(|path| ["--bundle", path]));
    text.line(accent(format!("  {}", cx.command_line(&show))));
    let (mut json, _) = listing::brief(conversation, cx);
    json["match"] = json!(found);
    Output::new(&json, text).masked(&cx.mask(conversation))
}
