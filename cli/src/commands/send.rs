//! `send`

use std::{
    collections::BTreeMap,
    future::pending,
    io::{self, IsTerminal},
    path::PathBuf,
    time::Duration,
};

use a2a_ledger::{Part, TurnState, request::SendTurn};
use clap::builder::BoolishValueParser;
use serde_json::{Map, Value};

use crate::{
    context::Context,
    error::{Error, Result},
    input,
    output::{Output, Text, dim, warn},
    present::turn::TurnReport,
    writing::{self, KeyedAuthor},
};

const FIRST_LOOK: Duration = Duration::from_millis(200);
const SLOWEST_LOOK: Duration = Duration::from_secs(5);

/// Send a message, and wait until the task asks or ends
///
/// The thread decides where it goes. One waiting task is answered. With nothing open, a new task references the one
/// that ended last. With several waiting or one still running, it is refused: say which with --task, or use --new.
#[derive(clap::Args)]
pub struct Args {
    /// The conversation's id
    #[arg(value_name = "CONV")]
    conversation: String,
    /// The agent's name in the configuration
    agent: String,
    /// The message. `-` reads it from stdin
    #[arg(allow_negative_numbers = true, required_unless_present_any = ["data", "file", "artifact", "part", "confirm"])]
    text: Option<String>,
    /// Add a part of structured data; may be repeated
    #[arg(long, value_name = "JSON", allow_negative_numbers = true)]
    data: Vec<String>,
    /// Attach a file; may be repeated
    #[arg(long, value_name = "PATH")]
    file: Vec<PathBuf>,
    /// Pass on an artifact of this conversation, such as 2:itinerary; may be repeated
    #[arg(long, value_name = "TURN:NAME")]
    artifact: Vec<String>,
    /// Add one whole part in A2A 1.0 form, with its metadata; may be repeated
    #[arg(long, value_name = "JSON")]
    part: Vec<String>,
    /// Grant or deny the agent's request to run a tool, in its framework's form
    #[arg(long, value_name = "yes|no", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    #[arg(conflicts_with_all = ["text", "data", "file", "artifact", "part", "new"])]
    confirm: Option<bool>,
    /// The message's metadata, as a JSON object. It is recorded
    #[arg(long, value_name = "JSON")]
    metadata: Option<String>,
    /// A header for this turn's calls. It is recorded, so it must not be a secret; may be repeated
    #[arg(long, value_name = "NAME: VALUE")]
    header: Vec<String>,
    /// Activate an A2A extension for this message; may be repeated
    #[arg(long, value_name = "URI")]
    extension: Vec<String>,
    /// Accept only answers of this media type; may be repeated
    #[arg(long, value_name = "TYPE")]
    accept: Vec<String>,
    /// The task to answer, refine or queue behind
    #[arg(long, value_name = "ID", allow_hyphen_values = true)]
    task: Option<String>,
    /// Start an independent task at once
    #[arg(long, conflicts_with = "task")]
    new: bool,
    /// Hold the message until a person approves it, and tell them why. The exit code is then 3
    #[arg(long, value_name = "WHY")]
    needs_approval: Option<String>,
    /// Return once the agent has the message. `recover` follows it from there
    #[arg(long)]
    no_wait: bool,
    #[command(flatten)]
    author: KeyedAuthor,
}

pub async fn run(args: Args, cx: &Context) -> Result<Output> {
    let Args { conversation, agent, confirm, .. } = args;
    let text = input::text_or_stdin(args.text.unwrap_or_default(), Some(&agent), cx).await?;
    let text = Some(text).filter(|text| !text.trim().is_empty());
    let data = args.data.iter().map(|data| input::json("--data", data).map(Part::data));
    let files = input::files(&args.file, &agent, cx).await?.into_iter().map(Ok);
    let whole = args.part.iter().map(|part| whole_part(part));
    let parts = text.map(Part::text).map(Ok).into_iter().chain(data).chain(files).chain(whole);
    let parts: Vec<_> = parts.collect::<Result<_>>()?;
    let artifacts = args.artifact.iter().map(|written| input::artifact(cx, &conversation, written));
    let artifacts: Vec<_> = artifacts.collect::<Result<_>>()?;
    if parts.is_empty() && artifacts.is_empty() && confirm.is_none() {
        return Err(Error::usage("invalid", "The message is empty").hint("Give some text, --data or --file."));
    }
    let metadata = args.metadata.map(|metadata| object("--metadata", &metadata)).transpose()?;
    let send = SendTurn {
        agent: Some(agent.as_str().into()),
        parts,
        artifacts,
        task: args.task.map(Into::into),
        new: args.new,
        no_wait: args.no_wait,
        confirm,
        metadata: metadata.unwrap_or_default(),
        headers: headers(&args.header)?,
        extensions: args.extension,
        accepted_output_modes: args.accept,
        needs_approval: args.needs_approval,
        ..SendTurn::default()
    };
    let (result, conversation) = tokio::select! {
        performed = writing::perform(args.author.request(&conversation, send), cx) => performed?,
        never = explain_delay(&conversation, &agent, cx) => never,
    };
    Ok(TurnReport::of(&conversation, &result)?.output(cx))
}

fn object(flag: &str, written: &str) -> Result<Map<String, Value>> {
    match input::json(flag, written)? {
        Value::Object(fields) => Ok(fields),
        _ => Err(Error::usage("invalid", format!("{flag} must be a JSON object"))),
    }
}

fn whole_part(written: &str) -> Result<Part> {
    const CONTENT: [&str; 4] = ["text", "data", "raw", "url"];
    let fields = object("--part", written)?;
    let is_known =
        |name: &String| CONTENT.contains(&&**name) || ["metadata", "filename", "mediaType"].contains(&&**name);
    let is_typed = |(name, value): (&String, &Value)| match name.as_str() {
        "data" => true,
        "metadata" => value.is_object(),
        _ => value.is_string(),
    };
    let contents = CONTENT.iter().filter(|name| fields.contains_key(**name)).count();
    if contents != 1 || !fields.keys().all(is_known) || !fields.iter().all(is_typed) {
        let hint = "Give one of text, data, raw and url. Beside it there may be metadata, filename and mediaType.";
        return Err(Error::usage("invalid", "--part is not a part in A2A 1.0 form").hint(hint));
    }
    Ok(fields.into())
}

fn headers(written: &[String]) -> Result<BTreeMap<String, String>> {
    let mut headers = BTreeMap::new();
    for header in written {
        let (name, value) = header.split_once(':').ok_or_else(|| {
            Error::usage("invalid", "--header has no colon").hint("Write it as in 'X-Request-Id: r-1'.")
        })?;
        if headers.insert(name.trim().to_ascii_lowercase(), value.trim().into()).is_some() {
            return Err(Error::usage("invalid", "--header names one header twice").hint("Join its values with commas."));
        }
    }
    Ok(headers)
}

/// Tells a person at a terminal why a message has yet to leave. Never ends.
///
/// It reads the log, since the turn may be another process's to send.
async fn explain_delay<T>(conversation: &str, agent: &str, cx: &Context) -> T {
    let mut pause = FIRST_LOOK;
    while io::stderr().is_terminal() {
        tokio::time::sleep(pause).await;
        pause = (pause * 3 / 2).min(SLOWEST_LOOK);
        let Ok(state) = cx.conversation(conversation) else { continue };
        let queued = state.unsettled_turns().filter(|turn| turn.agent == agent && turn.state == TurnState::Queued);
        if let Some(why) = queued.filter_map(|turn| turn.error).last() {
            let mut text = Text::from(warn(format!("Waiting for {agent}: ")) + why);
            text.line(dim("The message is saved, and goes as soon as the agent takes it."));
            cx.printer.note(text.mask(&cx.mask(&state)));
            break;
        }
    }
    pending().await
}
