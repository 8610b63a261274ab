//! Text and JSON that arrive in files, on stdin and in arguments.

use std::{
    fmt::Display,
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::{Path, PathBuf},
};

use a2a_ledger::{
    Agent, ArtifactRef, ConversationState, Limits, Part, TurnNumber,
    audit::{AuditError, Bundle, Checkpoint, Consistency},
    console::Client,
};
use serde_json::Value;

use crate::{
    context::Context,
    error::{Error, Result},
    suggest,
};

/// The most bytes of a configuration, a certificate, a key or a checkpoint.
const SMALL_FILE: usize = 4 << 20;
const UTF16_BUNDLE: usize = 128 << 20;

/// All of `source`, or None as soon as it has more than `limit` bytes.
fn read_at_most(source: impl Read, limit: usize) -> io::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    source.take((limit as u64).saturating_add(1)).read_to_end(&mut bytes)?;
    Ok((bytes.len() <= limit).then_some(bytes))
}

/// Reads a file of a kind that is never large.
pub fn small_file(path: &Path) -> io::Result<Vec<u8>> {
    let too_large = || io::Error::new(io::ErrorKind::FileTooLarge, format!("it is over {} MiB", SMALL_FILE >> 20));
    read_at_most(File::open(path)?, SMALL_FILE)?.ok_or_else(too_large)
}

/// The limits on a message to `agent`, or on a fact if there is no agent. A running service's limits come first.
pub async fn limits(agent: Option<&str>, cx: &Context) -> Limits {
    if let Some(service) = Client::connect(cx.ledger_dir()).await {
        return service.limits(agent).await.unwrap_or_default();
    }
    // A bad configuration is reported when the command is performed.
    let agents = cx.config().unwrap_or_default().agents;
    let own = agent.and_then(|agent| agents.get(agent)).map(Agent::size_limits);
    own.unwrap_or_else(|| Limits::widest(agents.values().map(Agent::size_limits)))
}

fn too_large(what: impl Display, limits: &Limits) -> Error {
    let limit = limits.message_bytes();
    a2a_ledger::Error::TooLarge(format!("{what} is over the limit of {limit} bytes set by `limits.message`")).into()
}

/// The argument itself, or for `-` all of stdin without its last line break.
pub async fn text_or_stdin(argument: String, agent: Option<&str>, cx: &Context) -> Result<String> {
    if argument != "-" {
        return Ok(argument);
    }
    let limits = limits(agent, cx).await;
    // UTF-16 takes up to twice the bytes.
    let bytes = read_at_most(io::stdin(), limits.message_bytes().saturating_mul(2));
    let bytes = bytes.map_err(|error| Error::io("read stdin", &error))?.ok_or_else(|| too_large("stdin", &limits))?;
    let text = decode(&bytes).map_err(|not_text| {
        not_text.in_source("stdin").hint("Convert it to UTF-8, or send it as it is with --file.")
    })?;
    if text.len() > limits.message_bytes() {
        return Err(too_large("stdin", &limits));
    }
    Ok(text.strip_suffix("\r\n").or_else(|| text.strip_suffix(['\n', '\r'])).unwrap_or(&text).to_owned())
}

/// `what` names the argument. Its text is left out of the error, since it may be sensitive.
pub fn json(what: &str, text: &str) -> Result<Value> {
    serde_json::from_str(text).map_err(|error| {
        Error::usage("invalid", format!("{what} is not JSON: {error}"))
            .hint("Put it in single quotes, with double quotes inside: '{\"nights\": 3}'.")
    })
}

/// Files as parts, each with its name and the media type that its extension suggests.
pub async fn files(paths: &[PathBuf], agent: &str, cx: &Context) -> Result<Vec<Part>> {
    let limits = if paths.is_empty() { Limits::new() } else { limits(Some(agent), cx).await };
    // They go as base64, which makes four bytes of three.
    let mut room = limits.message_bytes() / 4 * 3;
    let part = |path: &PathBuf| {
        let bytes = File::open(path).and_then(|file| read_at_most(file, room));
        let bytes =
            bytes.map_err(|error| Error::usage("invalid", format!("Cannot read {}: {error}", path.display())))?;
        let bytes =
            bytes.ok_or_else(|| too_large(format!("with {} in base64, the message", path.display()), &limits))?;
        room -= bytes.len();
        let media_type = mime_guess::from_path(path).first_or_octet_stream();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        Ok(Part::bytes(bytes).with_filename(name).with_media_type(media_type.essence_str()))
    };
    paths.iter().map(part).collect()
}

pub fn checkpoint(path: &Path) -> Result<Checkpoint> {
    evidence(path, AuditError::BadCheckpoint)
}

pub fn consistency(path: &Path) -> Result<Consistency> {
    evidence(path, AuditError::BadProof)
}

fn evidence<T: std::str::FromStr<Err = AuditError>>(path: &Path, bad: fn(&'static str) -> AuditError) -> Result<T> {
    let bytes = small_file(path).map_err(|error| Error::io(format!("read {}", path.display()), &error))?;
    let not_text = "is not in the form of one: it is neither UTF-8 nor UTF-16 with a byte-order mark";
    Ok(decode(&bytes).map_err(|_| bad(not_text))?.parse()?)
}

/// The bundle in a file, verified a line at a time. One that an editor or a shell has saved as UTF-16 is read whole.
pub fn bundle(path: &Path) -> Result<Bundle> {
    let unreadable = |error| Error::io(format!("read {}", path.display()), &error);
    let mut file = BufReader::new(File::open(path).map_err(unreadable)?);
    let start = file.fill_buf().map_err(unreadable)?;
    // A zero byte is how UTF-16 with no mark starts, and `decode` has the error for that.
    if !matches!(start, [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [b'{', 0, ..] | [0, b'{', ..]) {
        return Ok(Bundle::read(file)?);
    }
    let bytes = read_at_most(file, UTF16_BUNDLE).map_err(unreadable)?.ok_or_else(|| {
        let problem = format!("{} is in UTF-16 and over {} MiB", path.display(), UTF16_BUNDLE >> 20);
        Error::usage("too_large", problem).hint("Convert it to UTF-8.")
    })?;
    let text = decode(&bytes).map_err(|not_text| not_text.in_source(path.display()))?;
    Ok(Bundle::read(text.as_bytes())?)
}

/// The artifact written as `TURN:NAME`.
pub fn artifact(cx: &Context, conversation: &str, written: &str) -> Result<ArtifactRef> {
    let conversation = cx.conversation(conversation)?;
    // An error suggests the names that the agent gave.
    find_artifact(&conversation, written).map_err(|error| error.masked(&cx.mask(&conversation)))
}

fn find_artifact(conversation: &ConversationState, written: &str) -> Result<ArtifactRef> {
    let unknown = |problem: String| Error::usage("unknown_artifact", problem);
    let (number, name) = written
        .split_once(':')
        .and_then(|(number, name)| Some((number.trim().parse::<TurnNumber>().ok()?, name.trim())))
        .ok_or_else(|| unknown(format!("\"{written}\" is not TURN:NAME")).hint("For example: 2:itinerary."))?;
    let turn =
        conversation.turn_view(number).ok_or_else(|| unknown(format!("The conversation has no turn {number}")))?;
    let task = turn.task_id.filter(|task| !conversation.artifacts(&turn.agent, task).is_empty());
    let task = task.ok_or_else(|| unknown(format!("Turn {number} has no artifacts")))?;
    let artifacts = conversation.artifacts(&turn.agent, &task);
    let named = || artifacts.iter().rfind(|artifact| artifact.name.as_deref() == Some(name));
    let found = artifacts.iter().rfind(|artifact| artifact.id == name).or_else(named).ok_or_else(|| {
        let names: Vec<_> = artifacts.iter().map(|known| known.name.as_ref().unwrap_or(&known.id)).collect();
        unknown(format!("Turn {number} has no artifact \"{name}\"")).hint(suggest::one_of(name, &names))
    })?;
    Ok(ArtifactRef::new(turn.agent, task, found.id.clone()))
}

/// Bytes that [`decode`] cannot read.
pub struct NotText {
    /// The text up to the first fault.
    pub before: String,
}

impl NotText {
    pub const PROBLEM: &str = "is neither UTF-8 nor UTF-16 with a byte-order mark";

    fn in_source(&self, source: impl Display) -> Error {
        let line = self.before.matches('\n').count() + 1;
        Error::usage("invalid", format!("Line {line} of {source} {}", Self::PROBLEM)).hint("Convert it to UTF-8.")
    }
}

/// Decodes UTF-8, or UTF-16 that starts with a byte-order mark. A guess at any other encoding could change a name.
pub fn decode(bytes: &[u8]) -> std::result::Result<String, NotText> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    // Text has no NUL. Without this check, UTF-32 and UTF-16 with no mark would often pass.
    match text.find(|c| c == '\0' || is_malformed && c == char::REPLACEMENT_CHARACTER) {
        Some(fault) => Err(NotText { before: text[..fault].to_owned() }),
        None => Ok(text.into_owned()),
    }
}
