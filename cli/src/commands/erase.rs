//! `erase`

use std::{collections::BTreeMap, time::Duration};

use a2a_ledger::{
    audit::{Erased, Kept, Obstacle, Receipt},
    request::EraseConversations,
};
use serde_json::json;

use crate::{
    config::Config,
    context::Context,
    error::{Exit, Result},
    output::{
        Line, Output, Text, accent, bad, bold, dim, good, warn,
        words::{count, list},
    },
    parse, present,
    writing::{self, Holder},
};

/// Make conversations unreadable for good, by destroying their keys. Without --yes, only say what that would do
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").required(true))]
pub struct Args {
    /// The conversation's id
    #[arg(value_name = "CONV", group = "what")]
    conversation: Option<String>,
    /// Every conversation about this person
    #[arg(long, value_name = "S", group = "what")]
    subject: Option<String>,
    /// Every conversation that ended longer ago than this, such as 90d
    #[arg(long, value_name = "D", group = "what", value_parser = parse::duration)]
    older_than: Option<Duration>,
    /// Really erase. It cannot be undone
    #[arg(long)]
    yes: bool,
    /// Who is recorded as erasing. That record is never erased [default: your user name]
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
}

pub async fn run(args: Args, cx: &Context) -> Result<Output> {
    let ended_before = args.older_than.map(|age| cx.now() - age);
    let erase =
        EraseConversations { conversation: args.conversation, subject: args.subject, ended_before, yes: args.yes };
    let reader = cx.reader()?;
    let mut receipt = reader.erasure(&erase.selection()?)?;
    let masks = if cx.globals.reveal { BTreeMap::new() } else { reader.masks(&receipt)? };
    let masked = |id: &String, output: Output| masks.get(id).into_iter().fold(output, Output::masked);
    if args.yes {
        // The agents' ids go with the keys, so a crash before the receipt is printed must not take the only copy.
        for one in receipt.erased.iter().filter(|one| !one.already && !one.told.is_empty()) {
            cx.printer.note(&masked(&one.conversation, erased(one, dim("About to erase "))).text);
        }
        // It contacts no agent, so it needs no configuration.
        let holder = Holder::find(|| Ok(Config::default()), cx).await?;
        receipt = holder.perform(writing::ledger_request(erase, args.by), cx).await?;
    }

    let summary = json!({"dry_run": receipt.dry_run, "agents": receipt.agents, "near_matches": receipt.near_matches, "beyond_reach": receipt.beyond_reach});
    let erased = receipt.erased.iter().map(|one| masked(&one.conversation, erased(one, verb(one, receipt.dry_run))));
    let kept = receipt.kept.iter().map(|one| masked(&one.conversation, kept(one, cx)));
    let output = Output::json(&summary).list("erased", erased).list("kept", kept).then(conclusion(&receipt));
    let output = output.then(present::near_matches(&receipt.near_matches, "Not erased"));

    // Retention passes over what is held as a matter of course. A request for a person or an id has not been met.
    let Some(unmet) = receipt.kept.first().filter(|_| args.older_than.is_none()) else { return Ok(output) };
    let (why, remedy) = obstacle(unmet);
    let message = format!("Conversation \"{}\" {why}", unmet.conversation);
    let refusal = json!({"refused": {"reason": unmet.reason, "message": message, "hint": cx.command_line(&remedy)}});
    Ok(output.merged(masked(&unmet.conversation, Output::json(&refusal))).with_exit(Exit::NeedsPerson))
}

/// Why it was kept, and the command that leads on from there.
fn obstacle(kept: &Kept) -> (&'static str, Vec<&str>) {
    let id = kept.conversation.as_str();
    match kept.reason {
        Obstacle::Held => ("is under a legal hold", vec!["hold", id, "--release"]),
        Obstacle::Open => ("is still open", vec!["end", id, "--as", "abandoned"]),
        _ => ("has a turn or a task that is not settled", vec!["show", id]),
    }
}

fn verb(erased: &Erased, dry_run: bool) -> Line {
    match (erased.already, dry_run) {
        (true, _) => dim("Already erased "),
        (false, true) => warn("Would erase "),
        (false, false) => good("Erased "),
    }
}

fn erased(erased: &Erased, verb: Line) -> Output {
    let mut text = Text::from(verb + bold(&erased.conversation) + format!(": {}.", count(erased.records, "record")));
    for told in &erased.told {
        let ids = [("context", list(&told.contexts)), ("task", list(&told.tasks))];
        let ids = ids.into_iter().filter(|(_, ids)| !ids.is_empty()).map(|(kind, ids)| format!("; {kind} {ids}"));
        let details =
            if erased.already { String::new() } else { format!(" ({}{})", told.delivery, String::from_iter(ids)) };
        text.line(Line::from("  told ") + accent(&told.agent) + dim(details));
    }
    Output::new(erased, text)
}

fn kept(kept: &Kept, cx: &Context) -> Output {
    let (why, remedy) = obstacle(kept);
    let mut text = Text::from(bad("Kept ") + bold(&kept.conversation) + format!(": it {why}."));
    text.line(Line::from("  ") + accent(cx.command_line(&remedy)));
    Output::new(kept, text)
}

fn conclusion(receipt: &Receipt) -> Text {
    let mut text = Text::new();
    if receipt.erased.is_empty() {
        return match receipt.kept.is_empty() {
            true => Line::from("No conversation matches, so nothing was erased.").into(),
            false => Line::from("Nothing was erased.").into(),
        };
    }
    if !receipt.agents.is_empty() {
        text.blank().line(Line::from("Ask these agents to forget as well: ") + accent(list(&receipt.agents)) + ".");
    }
    text.blank().line("Erasure does not reach:");
    text.lines(receipt.beyond_reach.iter().map(|limit| format!("  - {limit}")));
    if receipt.dry_run {
        text.blank().line(Line::from("This was a dry run. To erase for good, add ") + accent("--yes") + ".");
    }
    text
}
