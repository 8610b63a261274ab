//! `replay`

use std::path::PathBuf;

use a2a_ledger::{
    ConversationState, Timestamp,
    audit::Bundle,
    record::Record,
    replay::{Replay, ReplayError, WhatIf},
    testing::RecordedAgents,
};
use serde_json::json;

use crate::{
    config::Config,
    context::Context,
    error::{Error, Exit, Result},
    output::{Line, Output},
    present, source,
};

/// Decide a conversation again from its records, offline, and say where that differs from what was recorded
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

impl Chosen<'_> {
    fn only(&mut self) -> Result<Vec<Record>> {
        let several = || Error::usage("usage", "Say which conversation to serve").hint("Give its id after `replay`.");
        self.single.then(|| self.each.next()).flatten().ok_or_else(several)?
    }
}

pub async fn run(args: Args, cx: &Context) -> Result<Output> {
    let config = args.with.as_deref().map(Config::load).transpose()?;
    let id = args.conversation.as_deref();
    let mut chosen = match args.source.open(cx)? {
        Some(bundle) => in_bundle(&bundle, id, cx),
        None => in_ledger(id, cx)?,
    };
    if args.serve {
        return serve(&chosen.only()?, cx).await;
    }
    let settings = config.map(|config| what_if(config).until(chosen.until));
    let replay = |records: &[Record]| -> Result<_> {
        let replay = settings.as_ref().map_or_else(|| Replay::of(records), |settings| settings.replay(records))?;
        // A fact may have been marked sensitive after the point where the replay ended.
        let mask = cx.mask(&ConversationState::fold(records)?).across(records);
        let differs = replay.difference.is_some();
        Ok((differs, present::replay::one(&replay, records, settings.is_some(), &mask)))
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
    Ok(all.then(present::replay::total(replayed, count, settings.is_some())).with_exit(exit(!same)))
}

async fn serve(records: &[Record], cx: &Context) -> Result<Output> {
    let agents =
        RecordedAgents::start(records).await.map_err(|error| Error::io("serve the recorded agents", &error))?;
    cx.emit(&present::replay::serving(&agents))?;
    cx.interrupted().await;
    cx.note(&present::replay::deviations(&agents.deviations()));
    Ok(Output::none().with_exit(Exit::Interrupted))
}

fn in_ledger<'a>(id: Option<&str>, cx: &'a Context) -> Result<Chosen<'a>> {
    let until = cx.now();
    let reader = cx.reader()?;
    let each: Box<dyn Iterator<Item = _> + Send> = match id {
        Some(id) => Box::new(std::iter::once(cx.records(&reader, id))),
        None => Box::new(reader.conversations().map(move |state| cx.records(&reader, &state?.id))),
    };
    Ok(Chosen { each, single: id.is_some(), until })
}

fn in_bundle(bundle: &Bundle, id: Option<&str>, cx: &Context) -> Chosen<'static> {
    let chosen = match id {
        Some(id) => vec![source::records_in(bundle, id, cx)],
        None => bundle.conversations().iter().map(|bundled| Ok(bundled.records.clone())).collect(),
    };
    Chosen { single: chosen.len() == 1, each: Box::new(chosen.into_iter()), until: bundle.time() }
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
