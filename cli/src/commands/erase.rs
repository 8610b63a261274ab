//! `erase` and `receipts`

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use a2a_ledger::{
    audit::{Erased, Kept, Obstacle, Receipt, Selection},
    request::{EraseConversations, Request, WithdrawErasure},
};
use serde_json::json;

use crate::{
    context::Context,
    error::{Error, Exit, Result},
    output::{
        Line, Output, Text, accent, bad, bold, dim, good, warn,
        words::{count, list},
    },
    parse, present,
    writing::{self, Holder},
};

/// Make conversations unreadable for good, by destroying their keys
///
/// Without --yes, it only says what that would do.
/// One that may not be erased yet is kept, and unless it was selected by age, is erased as soon as it may be.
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
    /// Why, for the stored receipt. The conversations' ids, subjects and facts are masked in it
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// Withdraw the erasure that waits for CONV instead
    #[arg(long, conflicts_with_all = ["subject", "older_than"])]
    withdraw: bool,
}

pub async fn run(args: Args, cx: &Context) -> Result<Output> {
    if let (true, Some(id)) = (args.withdraw, &args.conversation) {
        let mut request = Request::on(id, WithdrawErasure {});
        request.scope.by = Some(args.by.unwrap_or_else(writing::user));
        request.scope.reason = args.reason;
        let (withdrawal, conversation) = writing::perform(request, cx).await?;
        let text = Line::from("No erasure waits for ") + bold(&conversation.id) + ".";
        return Ok(Output::new(&withdrawal, text.into()).masked(&cx.mask(&conversation)));
    }
    let config = cx.config()?.without_agents();
    let ended_before = args.older_than.map(|age| cx.now() - age);
    let erase = EraseConversations {
        conversation: args.conversation,
        subject: args.subject,
        ended_before,
        reason: args.reason,
        yes: args.yes,
    };
    let reader = cx.reader()?;
    let selection = erase.selection()?;
    let now = cx.now();
    let mut receipt = reader.erasure_under(&selection, config.keeping.at_least, now)?;
    let masks = if cx.globals.reveal { BTreeMap::new() } else { reader.masks(&receipt)? };
    let masked = |id: &String, output: Output| masks.get(id).into_iter().fold(output, Output::masked);
    if args.yes {
        // The stored receipt masks any id that names the person, so after a crash this is the only whole copy.
        for one in receipt.erased.iter().filter(|one| !one.already && !one.told.is_empty()) {
            cx.printer.note(&masked(&one.conversation, erased(one, dim("About to erase "))).text);
        }
        let holder = Holder::find(|| Ok(config), cx).await?;
        if matches!(holder, Holder::Service(_)) && !receipt.kept.is_empty() {
            check_service_retains(&receipt, &reader.erasure_under(&selection, Duration::ZERO, now)?)?;
        }
        receipt = holder.perform(writing::ledger_request(erase, args.by), cx).await?;
    }

    let summary = json!({"dry_run": receipt.dry_run, "deferred": receipt.deferred, "agents": receipt.agents, "near_matches": receipt.near_matches, "beyond_reach": receipt.beyond_reach});
    let earlier = receipt.earlier.iter().map(stored);
    let erased = receipt.erased.iter().map(|one| masked(&one.conversation, erased(one, verb(one, receipt.dry_run))));
    let kept = receipt.kept.iter().map(|one| masked(&one.conversation, kept(one, cx)));
    let output = Output::json(&summary)
        .list("earlier", earlier)
        .list("erased", erased)
        .list("kept", kept)
        .then(conclusion(&receipt));
    let output = output.then(present::near_matches(&receipt.near_matches, "Not erased"));

    // Retention passes over what is held as a matter of course. A request for a person or an id has not been met.
    let Some(unmet) = receipt.kept.first().filter(|_| args.older_than.is_none()) else { return Ok(output) };
    let (why, remedy) = obstacle(unmet);
    let message = format!("Conversation \"{}\" {why}", unmet.conversation);
    let refusal = json!({"refused": {"reason": unmet.reason, "message": message, "hint": cx.command_line(&remedy)}});
    Ok(output.merged(masked(&unmet.conversation, Output::json(&refusal))).with_exit(Exit::NeedsPerson))
}

/// A service knows only the retentions on record, so it would erase what a setting made since its start keeps.
fn check_service_retains(by_setting: &Receipt, by_record: &Receipt) -> Result<()> {
    let retained = by_setting.kept.iter().filter(|kept| kept.reason == Obstacle::Retention);
    let retained: BTreeSet<&str> = retained.map(|kept| kept.conversation.as_str()).collect();
    if !by_record.erased.iter().any(|erased| retained.contains(erased.conversation.as_str())) {
        return Ok(());
    }
    let message = "The running service does not have this configuration's minimum retention, so nothing was erased";
    Err(Error::refused("retention", message).hint("Restart it with this configuration."))
}

/// Why it was kept, and the command that leads on from there.
fn obstacle(kept: &Kept) -> (String, Vec<&str>) {
    let id = kept.conversation.as_str();
    let (why, remedy) = match kept.reason {
        Obstacle::Held => ("is under a legal hold", vec!["hold", id, "--release"]),
        Obstacle::Open => ("is still open", vec!["end", id, "--as", "abandoned"]),
        Obstacle::Retention => ("is within its minimum retention", vec!["show", id]),
        _ => ("has a turn or a task that is not settled", vec!["show", id]),
    };
    (kept.until.map_or_else(|| why.to_owned(), |until| format!("{why}, until {}", until.readable())), remedy)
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
    if let (true, Some(time), Some(actor)) = (erased.already, erased.time, &erased.actor) {
        text.line(dim(format!("  {}, by {actor}", time.readable())));
    }
    text.lines(erased.reason.iter().map(|reason| format!("  reason: {reason}")));
    for told in &erased.told {
        let ids = [("context", list(&told.contexts)), ("task", list(&told.tasks))];
        let ids = ids.into_iter().filter(|(_, ids)| !ids.is_empty()).map(|(kind, ids)| format!("; {kind} {ids}"));
        let details = format!(" ({}{})", told.delivery, String::from_iter(ids));
        text.line(Line::from("  told ") + accent(&told.agent) + dim(details));
    }
    Output::new(erased, text)
}

fn stored(one: &Erased) -> Output {
    erased(one, dim("Already erased "))
}

fn kept(kept: &Kept, cx: &Context) -> Output {
    let (why, remedy) = obstacle(kept);
    let mut text = Text::from(bad("Kept ") + bold(&kept.conversation) + format!(": it {why}."));
    text.line(Line::from("  ") + accent(cx.command_line(&remedy)));
    Output::new(kept, text)
}

fn conclusion(receipt: &Receipt) -> Text {
    let mut text = Text::new();
    if receipt.deferred {
        let (will, undo) = if receipt.dry_run {
            ("With --yes it would", "")
        } else {
            ("It will", " `erase CONV --withdraw` stops that.")
        };
        text.line(format!(
            "What is kept has to wait. {will} be erased as soon as it may be, by `serve` or `recover`.{undo}"
        ));
    }
    if receipt.erased.is_empty() {
        let is_unknown = receipt.kept.is_empty() && receipt.earlier.is_empty();
        text.line(if is_unknown { "No conversation matches, so nothing was erased." } else { "Nothing was erased." });
        return text;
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

/// List the receipts of erasures, and the erasures that still wait
#[derive(clap::Args)]
pub struct ReceiptsArgs {
    /// Only this conversation's
    #[arg(value_name = "CONV", conflicts_with = "subject")]
    conversation: Option<String>,
    /// Only this person's
    #[arg(long, value_name = "S")]
    subject: Option<String>,
    /// Only those before this position in the log
    #[arg(long, value_name = "POSITION", conflicts_with_all = ["conversation", "subject"])]
    before: Option<u64>,
    /// At most this many, unless a conversation or a subject is given
    #[arg(long, value_name = "N", default_value = "50")]
    limit: std::num::NonZeroUsize,
}

pub async fn receipts(args: ReceiptsArgs, cx: &Context) -> Result<Output> {
    let reader = cx.reader()?;
    let receipts = match args.conversation.map(Selection::Conversation).or(args.subject.map(Selection::Subject)) {
        Some(selection) => reader.receipts_of(&selection)?,
        None => reader.receipts(args.before, args.limit.get())?,
    };
    let waiting = receipts.waiting.iter().map(|one| {
        let asked = format!(": asked for by {} at {}.", one.erasure.by, one.erasure.time.readable());
        Output::new(one, (warn("Waiting ") + bold(&one.conversation) + asked).into())
    });
    let erased = receipts.erased.iter().map(|one| erased(one, good("Erased ")));
    let mut closing = Text::new();
    if let Some(next) = receipts.next {
        closing.line(Line::from("For more: ") + accent(cx.command_line(&["receipts", "--before", &next.to_string()])));
    } else if receipts.erased.is_empty() && receipts.waiting.is_empty() {
        closing.line("Nothing was erased, and no erasure waits.");
    }
    Ok(Output::json(&json!({"next": receipts.next})).list("waiting", waiting).list("erased", erased).then(closing))
}
