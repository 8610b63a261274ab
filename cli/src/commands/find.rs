//! `find`

use a2a_ledger::projections::{Conversation, view::Match};
use serde_json::json;

use crate::{
    context::Context,
    error::{Error, Result},
    output::{Output, Text, accent, bold},
    present::{self, listing},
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
    let (bundle, mut id) = (args.source.open()?, args.id.as_str());
    let find = |id| -> Result<_> { bundle.as_ref().map_or_else(|| Ok(cx.reader()?.find(id)?), |it| Ok(it.find(id))) };
    let mut found = find(id)?;
    if found.is_empty() {
        // An id copied from an alert often brings spaces or quotes with it.
        id = id.trim().trim_matches(['"', '\'']);
        found = find(id)?;
    }
    if found.is_empty() {
        let place = if bundle.is_some() { "bundle" } else { "ledger" };
        return Err(Error::usage("unknown_id", format!("Nothing in the {place} has the id \"{id}\""))
            .hint("Give the whole id. An erased conversation cannot be found."));
    }
    Ok(Output::none()
        .list("conversations", found.iter().map(|conversation| present(conversation, id, &args.source, cx))))
}

fn present(conversation: &Conversation, id: &str, source: &Source, cx: &Context) -> Output {
    let found = Match::of(conversation, id);
    let mut text = Text::new();
    text.line(bold(&conversation.id) + " (" + present::status(conversation.status) + format!("): {found}"));
    let (mut show, bundle) = (vec!["show", &conversation.id], source.bundle.as_ref().map(|it| it.to_string_lossy()));
    show.extend(bundle.iter().flat_map(|path| ["--bundle", path]));
    text.line(accent(format!("  {}", cx.command_line(&show))));
    let (mut json, _) = listing::brief(conversation, cx);
    json["match"] = json!(found);
    Output::new(&json, text).masked(&cx.mask(conversation))
}
