//! `recover`

use std::collections::{BTreeMap, BTreeSet};

use a2a_ledger::{
    LogError, Reader, TurnNumber, TurnState, Unreadable,
    request::RecoverLedger,
    view::{TurnView, Waiting},
};
use serde_json::json;

use crate::{
    context::Context,
    error::{Exit, Result},
    output::{Line, Output, Text, bold, dim, warn, words},
    present::{self, turn, waiting},
    writing::{self, Holder},
};

/// Follow every unfinished turn to its outcome or escalation
///
/// It also ends overdue conversations, and erases those that are due.
/// Run it after a crash or `send --no-wait`. It asks each agent what happened, and sends a message again only where
/// that agent's `on_doubt` allows. The exit code is 3 if an escalation remains.
#[derive(clap::Args)]
pub struct Args {
    /// Only say what is unfinished. This needs no configuration, calls no agent and changes nothing
    #[arg(long)]
    dry_run: bool,
}

/// What recovery dealt with, or would.
#[derive(Default)]
struct RecoveryWork {
    /// Whether the ledger was a backup, or may have been a copy.
    restored: bool,
    /// Why it may have been a copy.
    copy_sign: Option<&'static str>,
    /// By conversation.
    turns: BTreeMap<String, BTreeSet<TurnNumber>>,
    expired: BTreeSet<String>,
    /// How many conversations were due to be erased.
    erased: u64,
    unreadable: Vec<Unreadable>,
}

pub async fn run(args: Args, cx: &Context) -> Result<Output> {
    // A start-up script may well run this before anything has been written.
    let reader = match cx.open_reader() {
        Err(LogError::NotFound(dir)) => {
            let json = json!({
                "dry_run": args.dry_run, "restored": false, "erased": 0,
                "turns": [], "expired": [], "escalations": [], "unreadable": [],
            });
            let text = Line::from(format!("There is no ledger at {}, so there is nothing to recover.", dir.display()));
            return Ok(Output::new(&json, text.into()));
        }
        reader => reader.map_err(|error| cx.explain(error))?,
    };
    let busy = reader.busy()?;
    let overdue = reader.overdue(cx.now())?;
    let copy_sign = reader.copy_sign()?;
    let restored = reader.is_backup()? || copy_sign.is_some();
    let mut work = RecoveryWork { restored, copy_sign, ..RecoveryWork::default() };
    if args.dry_run {
        for state in busy.conversations {
            work.turns.insert(state.id.clone(), state.unsettled_turns().map(|turn| turn.turn).collect());
        }
        let expired = overdue.conversations.into_iter().filter(|state| state.deadline <= cx.now());
        work.expired = expired.map(|state| state.id).collect();
        work.unreadable = [busy.unreadable, overdue.unreadable].concat();
        return present(&reader, &work, true, cx);
    }
    drop(reader);
    let config = || {
        let config = cx.config()?;
        let mut due = busy.conversations.iter().chain(&overdue.conversations);
        due.try_for_each(|conversation| config.require_secrets(conversation)).map(|()| config)
    };
    let request = writing::ledger_request(RecoverLedger {}, None);
    let report = Holder::find(config, cx).await?.perform(request, cx).await?;
    work.erased = report.erased;
    work.expired.extend(report.expired);
    for turn in report.turns {
        work.turns.entry(turn.conversation).or_default().insert(turn.turn);
    }
    present(&cx.reader()?, &work, false, cx)
}

fn present(reader: &Reader, work: &RecoveryWork, dry_run: bool, cx: &Context) -> Result<Output> {
    let unless_erased = |id: &str| match reader.conversation(id) {
        Err(LogError::Erased) => Ok(None),
        conversation => conversation,
    };
    let mut turns = Vec::new();
    for (id, numbers) in &work.turns {
        let Some(conversation) = unless_erased(id)? else { continue };
        let mask = cx.mask(&conversation);
        for number in numbers {
            let turn = &turn::get(&conversation, *number)?;
            let mut text = Text::new();
            text.fragment(bold(id) + "  ").append(turn::heading(turn));
            if dry_run {
                text.line(dim(format!("  {}", next_step(turn, work.restored))));
            } else {
                text.append(turn::said(&conversation, turn, &[], &mask));
            }
            turns.push(Output::new(turn, text).masked(&mask));
        }
    }
    let mut expired = Vec::new();
    for id in &work.expired {
        let Some(mask) = unless_erased(id)?.map(|conversation| cx.mask(&conversation)) else { continue };
        let line =
            bold(id) + "  " + warn(if dry_run { "is past its deadline, and would be ended" } else { "has expired" });
        expired.push(Output::new(id, line.into()).masked(&mask));
    }
    let mut escalations = Vec::new();
    let inbox = reader.inbox()?;
    for conversation in inbox.conversations {
        for item in conversation.view().escalations.iter().filter_map(|open| Waiting::on(&conversation, open.turn)) {
            let mut text = Text::from(Line::default());
            text.append(waiting::item(&item, &cx.mask(&conversation), cx));
            escalations.push(Output::new(&waiting::json(&item, cx), text).masked(&cx.mask(&conversation)));
        }
    }

    let (summary, exit) = summary(turns.len(), expired.len(), work.erased as usize, escalations.len(), dry_run);
    let mut left_out = [&work.unreadable[..], &inbox.unreadable].concat();
    left_out.sort_by_key(|one| one.stream);
    left_out.dedup();
    let output = Output::new(
        &json!({"dry_run": dry_run, "restored": work.restored, "erased": work.erased}),
        restore(work, dry_run),
    );
    let output = output.list("turns", turns).list("expired", expired);
    Ok(present::with_unreadable(output.list("escalations", escalations).then(summary).with_exit(exit), &left_out))
}

fn restore(work: &RecoveryWork, dry_run: bool) -> Text {
    let mut text = Text::new();
    if let Some(sign) = work.copy_sign {
        let what = if dry_run { "would be treated" } else { "was treated" };
        text.line(warn(format!("This ledger may be a copy, and {what} as a restored backup:")) + format!(" {sign}."));
    } else if work.restored {
        let what = if dry_run { "This is a backup, and would be restored." } else { "Restored this backup." };
        text.line(warn(what) + " It has no command or key that was given after it was made.");
    }
    text
}

fn summary(turns: usize, expired: usize, erased: usize, escalations: usize, dry_run: bool) -> (Text, Exit) {
    let (followed, ended) = if dry_run { ("to follow", "to end") } else { ("followed", "ended") };
    let all = [
        (turns, "turn", followed),
        (expired, "overdue conversation", ended),
        (erased, "conversation", "erased"),
        (escalations, "escalation", "open"),
    ];
    let some = all.iter().filter(|(count, ..)| *count > 0);
    let summary = words::list(some.map(|(count, noun, what)| format!("{} {what}", words::count(count, noun))));
    let mut text = Text::new();
    if summary.is_empty() {
        text.line("Nothing to recover.");
    } else {
        if turns + expired + escalations > 0 {
            text.blank();
        }
        text.line(summary + ".");
    }
    (text, if escalations > 0 { Exit::NeedsPerson } else { Exit::Done })
}

fn next_step(turn: &TurnView, restored: bool) -> &'static str {
    match turn.state {
        _ if turn.unacknowledged => "It may have arrived. The agent would be asked.",
        TurnState::Queued if restored => "It may have been sent since this copy was made. The agent would be asked.",
        _ if turn.escalation.is_some() => "It waits for a person.",
        TurnState::Queued => "It would be sent.",
        _ => "The agent has it. Its task would be followed.",
    }
}
