//! `replay`

use std::{collections::BTreeMap, path::PathBuf};

use a2a_ledger::{
    ConversationState, Timestamp,
    record::Record,
    replay::{Difference, Replay, ReplayError, Stop, StopReason, WhatIf},
    testing::{Deviation, RecordedAgents},
    view::Mask,
};
use serde_json::{Value, json};

use crate::{
    config::Config,
    context::Context,
    error::{Error, Exit, Result},
    output::{Line, Output, Text, bad, bold, dim, good, warn, words},
    present::stored,
    source,
};

/// Decide a conversation again offline, and say what differs
#[derive(clap::Args)]
pub struct Args {
    /// The conversation's id [default: all in the ledger or the bundle]
    #[arg(value_name = "CONV")]
    conversation: Option<String>,
    #[command(flatten)]
    source: source::Source,
    /// What if this configuration had been in force?
    #[arg(long, value_name = "CONFIG")]
    with: Option<PathBuf>,
    /// Stand the conversation's agents up on loopback, giving their recorded replies and failures, until Ctrl-C
    #[arg(long, conflicts_with = "with")]
    serve: bool,
}

/// The conversations to replay.
struct Chosen<'a> {
    each: Box<dyn Iterator<Item = Result<Vec<Record>>> + Send + 'a>,
    /// Whether exactly one was meant.
    single: bool,
    /// The time up to which their records are complete.
    until: Timestamp,
}

impl<'a> Chosen<'a> {
    fn find(args: &Args, cx: &'a Context) -> Result<Self> {
        let id = args.conversation.as_deref();
        if let Some(bundle) = args.source.open(cx)? {
            let chosen = match id {
                Some(id) => vec![source::records_in(&bundle, id, cx)],
                None => bundle.conversations().iter().map(|bundled| Ok(bundled.records.clone())).collect(),
            };
            return Ok(Self { single: chosen.len() == 1, each: Box::new(chosen.into_iter()), until: bundle.time() });
        }
        let until = cx.now();
        let reader = cx.reader()?;
        let each: Box<dyn Iterator<Item = _> + Send> = match id {
            Some(id) => Box::new(std::iter::once(cx.records(&reader, id))),
            None => Box::new(reader.conversations().map(move |state| cx.records(&reader, &state?.id))),
        };
        Ok(Self { each, single: id.is_some(), until })
    }

    fn only(&mut self) -> Result<Vec<Record>> {
        let several = || Error::usage("usage", "Say which conversation to serve").hint("Give its id after `replay`.");
        self.single.then(|| self.each.next()).flatten().ok_or_else(several)?
    }
}

pub async fn run(args: Args, cx: &Context) -> Result<Output> {
    let config = args.with.as_deref().map(Config::load).transpose()?;
    let mut chosen = Chosen::find(&args, cx)?;
    if args.serve {
        return serve(&chosen.only()?, cx).await;
    }
    let settings = config.map(|config| what_if(config).until(chosen.until));
    let replay = |records: &[Record]| -> Result<_> {
        let replay = settings.as_ref().map_or_else(|| Replay::of(records), |settings| settings.replay(records))?;
        // A fact may have been marked sensitive after the point where the replay ended.
        let mask = cx.mask(&ConversationState::fold(records)?).across(records);
        let differs = replay.difference.is_some();
        Ok((differs, outcome(&replay, records, settings.is_some(), &mask)))
    };
    let exit = |differs| if differs { Exit::Failed } else { Exit::Done };
    if chosen.single {
        let (differs, output) = replay(&chosen.only()?)?;
        return Ok(output.with_exit(exit(differs)));
    }
    let mut replayed = 0;
    let mut differing = Vec::new();
    for records in chosen.each {
        let (differs, output) = replay(&records?)?;
        replayed += 1;
        differing.extend(differs.then(|| output.then(Line::default())));
    }
    let count = differing.len();
    let same = count == 0;
    let all = Output::json(&json!({"replayed": replayed, "same": same})).list("differing", differing);
    Ok(all.then(total(replayed, count, settings.is_some())).with_exit(exit(!same)))
}

async fn serve(records: &[Record], cx: &Context) -> Result<Output> {
    let agents =
        RecordedAgents::start(records).await.map_err(|error| Error::io("serve the recorded agents", &error))?;
    let mut text = Text::from(Line::from("Serving the recorded agents until Ctrl-C. Their replies are not masked."));
    text.table(&["AGENT", "URL"], agents.urls().map(|(name, url)| [bold(name), url.into()]));
    cx.printer.emit(&Output::new(&json!({"agents": BTreeMap::from_iter(agents.urls())}), text))?;
    cx.interrupted().await;
    cx.printer.note(&departures(&agents.deviations()));
    Ok(Output::none().with_exit(Exit::Interrupted))
}

fn what_if(config: Config) -> WhatIf {
    let mut settings = WhatIf::new();
    settings = config.turns.into_iter().fold(settings, WhatIf::turns);
    settings = config.turns_per_task.into_iter().fold(settings, WhatIf::turns_per_task);
    settings = config.deadline.into_iter().fold(settings, WhatIf::deadline);
    settings = config.agents.into_iter().fold(settings, |settings, (name, agent)| settings.agent(name, agent));
    config.answers.into_iter().fold(settings, |settings, rule| settings.answer(rule.when, rule.fact))
}

impl From<ReplayError> for Error {
    fn from(error: ReplayError) -> Self {
        match error {
            ReplayError::Redacted => Self::usage("redacted", error).hint("Export it again without --redact."),
            ReplayError::RulesFailed { .. } => Self::failed("internal", error).hint("Please report it."),
            _ => Self::failed("damaged", error).hint("Check the ledger with `a2a-ledger verify`."),
        }
    }
}

/// One conversation's result, masked. `what_if` says that it ran under other settings.
fn outcome(replay: &Replay, records: &[Record], what_if: bool, mask: &Mask) -> Output {
    let state = &replay.state;
    let events: usize = records.iter().map(|record| record.events.len()).sum();
    let mut json = json!({
        "conversation": state.id,
        "records": records.len(),
        "events": events,
        "same": replay.difference.is_none(),
        "difference": replay.difference,
        "stop": replay.stop,
        "status": state.status,
    });
    if let Some(difference) = &replay.difference {
        json["difference"]["other_rules"] = difference.is_under_other_rules().into();
    }
    mask.mask_view(&mut json);

    let name = bold(mask.mask_text(&state.id));
    let Some(difference) = &replay.difference else {
        let verdict = if what_if { " would have gone the same way" } else { " replays with no difference" };
        let size = format!(": {}, {}.", words::count(records.len(), "record"), words::count(events, "event"));
        return Output::new(&json, (name + good(verdict) + size).into());
    };
    let verdict = if what_if { warn(" would have gone differently") } else { bad(" differs") };
    let mut text = Text::from(name + verdict + place(difference));
    let sides = &json["difference"];
    let label = |label: &str| dim(format!("  {label:<10}"));
    let side = |event: &Value| if event.is_null() { dim("nothing") } else { stored::event(event) };
    let cause =
        if difference.inferred { "a time limit that would have passed".into() } else { stored::cause(&sides["input"]) };
    text.hanging(label("Input"), cause);
    text.hanging(label("Recorded"), side(&sides["recorded"]));
    text.hanging(label(if what_if { "Instead" } else { "Decided" }), side(&sides["decided"]));
    if difference.is_under_other_rules() {
        let Difference { recorded_rules: old, current_rules: new, .. } = difference;
        text.line(format!(
            "Version {old} of the rules wrote this record. This build has version {new}, which may decide otherwise."
        ));
    }
    if what_if {
        let to_the_end = || format!("The record answers every send after that, and leaves it {}.", state.status);
        text.line(replay.stop.as_ref().map_or_else(to_the_end, stop));
    }
    Output::new(&json, text)
}

/// The last line of a replay of many conversations.
fn total(replayed: usize, differing: usize, what_if: bool) -> Line {
    let verdict = match (differing, what_if) {
        (0, true) => good("none would have gone differently"),
        (0, false) => good("no difference"),
        (_, true) => warn(format!("{differing} would have gone differently")),
        (_, false) => bad(format!("{differing} with a difference")),
    };
    Line::from(format!("Replayed {}: ", words::count(replayed, "conversation"))) + verdict + "."
}

/// How a run against the recorded agents differed from the record.
fn departures(deviations: &[Deviation]) -> Text {
    let mut text = Text::new();
    text.lines(deviations.iter().map(|deviation| match deviation {
        Deviation::Changed { agent, turn, .. } => format!("Turn {turn} to {agent} came with other content."),
        Deviation::NotSent { agent, turn, .. } => format!("A recorded attempt of turn {turn} to {agent} was not made."),
        Deviation::Unanswered { agent, .. } => format!("A call to {agent} has no reply on record, and was refused."),
        _ => "The run left the record.".to_owned(),
    }));
    if deviations.is_empty() {
        text.line(good("Every recorded message was sent again, and no other."));
    }
    text
}

fn place(Difference { seq, event, time, inferred, .. }: &Difference) -> String {
    match inferred {
        true => format!(" after record #{seq}, at {time}."),
        false => format!(" in record #{seq}, event {event}, at {time}."),
    }
}

fn stop(Stop { reason, seq, turn, agent, .. }: &Stop) -> String {
    match reason {
        StopReason::NotSent => format!("Stopped at #{seq}: turn {turn} to {agent} would not have been sent."),
        _ => format!("Stopped at #{seq}: turn {turn} would now go to {agent}, and the record has no reply to that."),
    }
}
