//! `chat`

mod prompt;

use std::ops::ControlFlow;

use a2a_ledger::{
    ConversationState, LogError, Progress,
    console::Client,
    request::{SendTurn, TurnResult, WaitForTurn},
    view::Waiting,
};
use clap::Parser;
use serde_json::json;

use self::prompt::Prompt;
use super::Command;
use crate::{
    config::Config,
    context::Context,
    error::{Error, Exit, Result},
    output::{Output, Text, accent, bold, dim},
    present::{
        stream::ReplyPrinter,
        turn::{self, TurnReport},
    },
    suggest,
    writing::{self, Author, Holder},
};

/// The commands that can be given as `/name`, without the conversation's id.
const COMMANDS: &[&str] = &["fact", "show", "told", "log", "resolve", "extend", "cancel", "end"];

const HELP: &[(&str, &str)] = &[
    ("TEXT", "send it to the agent named in the prompt"),
    ("@AGENT [TEXT]", "turn to another agent"),
    ("/new TEXT", "start an independent task"),
    ("/task ID TEXT", "answer, refine or queue behind that task"),
    ("/wait", "follow a turn that was left unfinished"),
    ("/fact NAME VALUE", "and /show, /told, /log, /resolve, /extend, /cancel, /end, as on the command line"),
    ("//TEXT or @@TEXT", "send text that starts with / or @"),
    ("/quit", "or Ctrl-D; the conversation stays open"),
];

/// Talk to agents interactively, with streamed replies
///
/// Each line is a `send`. `@AGENT` turns to another agent, and `/help` lists the rest. The ledger is locked only while
/// a turn runs. Lines from a pipe are sent in order, up to the first that does not end with exit code 0.
#[derive(clap::Args)]
pub struct Args {
    /// The conversation's id
    #[arg(value_name = "CONV")]
    conversation: String,
    /// The agent to start with [default: the last one written to, or the only one]
    #[arg(long)]
    agent: Option<String>,
}

#[derive(Parser)]
#[command(name = "", no_binary_name = true)]
struct Slash {
    #[command(subcommand)]
    command: Command,
}

struct Chat<'a> {
    id: String,
    config: Config,
    agent: Option<String>,
    /// What came of each message.
    turns: Vec<TurnResult>,
    cx: &'a Context,
}

pub async fn run(args: Args, cx: &Context) -> Result<Output> {
    let mut chat = Chat { id: args.conversation, config: cx.config()?, agent: None, turns: Vec::new(), cx };
    let state = chat.state()?;
    let only = chat.config.agents.keys().next().filter(|_| chat.config.agents.len() == 1).cloned();
    chat.agent = args.agent.or_else(|| state.view().turns.last().map(|turn| turn.agent.to_string())).or(only);
    if chat.agent.is_some() || chat.config.agents.is_empty() {
        chat.require(chat.agent.as_deref().unwrap_or("NAME")).await?;
    }
    let mut prompt = Prompt::new()?;
    if prompt.is_interactive() {
        cx.printer.say(&chat.greeting(&state))?;
    }

    let mut exit = Exit::Done;
    while exit == Exit::Done {
        let label = chat.agent.as_deref().unwrap_or_default();
        let Some(line) = prompt.read(label, chat.secret_is_due()?)? else { break };
        match chat.run_line(&line).await {
            Ok(ControlFlow::Break(())) => break,
            Ok(ControlFlow::Continue(code)) if !prompt.is_interactive() => exit = code,
            Ok(ControlFlow::Continue(_)) => {}
            Err(error) if prompt.is_interactive() && error.exit == Exit::Interrupted => {
                cx.printer.note(&error.hint("The turn is not canceled. /wait follows it.").to_text());
            }
            Err(error) if prompt.is_interactive() && error.exit != Exit::Done => cx.printer.note(&error.to_text()),
            Err(error) => return Err(error),
        }
    }
    let state = chat.state()?;
    let turns =
        chat.turns.iter().map(|result| Ok(TurnReport::of(&state, result)?.result)).collect::<Result<Vec<_>>>()?;
    // The ledger keeps an id with its accents composed, however they were typed.
    let id = if state.id.is_empty() { &chat.id } else { &state.id };
    let json = json!({"conversation": id, "turns": turns});
    Ok(Output::json(&json).masked(&cx.mask(&state)).with_exit(exit))
}

impl Chat<'_> {
    async fn run_line(&mut self, line: &str) -> Result<ControlFlow<(), Exit>> {
        let line = line.trim();
        let (word, rest) = first_word(line);
        let exit = match word {
            "" => Exit::Done,
            "/quit" | "/exit" => return Ok(ControlFlow::Break(())),
            "/help" | "/?" => {
                let rows = HELP.iter().map(|(form, effect)| [accent(form), effect.into()]);
                self.cx.printer.say(Text::new().table(&[], rows)).map(|()| Exit::Done)?
            }
            "/new" => self.send(rest, None, true).await?,
            "/wait" => self.wait().await?,
            "/task" => {
                let (task, text) = first_word(rest);
                self.send(text, Some(task), false).await?
            }
            _ if line.starts_with("//") || line.starts_with("@@") => self.send(&line[1..], None, false).await?,
            _ if word.starts_with('/') => self.command(&word[1..], rest).await?,
            _ if word.starts_with('@') => {
                self.require(&word[1..]).await?;
                self.agent = Some(word[1..].to_owned());
                if rest.is_empty() { Exit::Done } else { self.send(rest, None, false).await? }
            }
            _ => self.send(line, None, false).await?,
        };
        Ok(ControlFlow::Continue(exit))
    }

    async fn send(&mut self, text: &str, task: Option<&str>, new: bool) -> Result<Exit> {
        let cx = self.cx;
        let agent = self.agent.clone().ok_or_else(|| {
            let names: Vec<_> = self.config.agents.keys().map(|name| format!("@{name}")).collect();
            let names = if names.is_empty() { "@AGENT".to_owned() } else { names.join(" or ") };
            Error::usage("usage", "No agent is chosen").hint(format!("Start the line with {names}."))
        })?;
        let send = SendTurn {
            agent: Some(agent.into()),
            text: Some(text.to_owned()),
            task: task.map(Into::into),
            new,
            ..SendTurn::default()
        };
        let request = Author::default().request(&self.id, send);
        // Only the process that holds the ledger sees a reply as it arrives.
        let Holder::Here(ledger) = Holder::for_request(&request, cx).await? else {
            let (result, _) = writing::perform(request, cx).await?;
            return self.conclude(result, &[]);
        };
        let mut stream = ReplyPrinter::new(cx.mask(&self.state()?));
        let outcome = writing::hold(ledger, cx, async |ledger| {
            let mut pending = request.start(ledger).await?;
            while let Some(progress) = pending.progress().await? {
                if let Progress::Continued(next) = &progress {
                    cx.printer.say(&stream.question_before(&self.state()?, next))?;
                }
                cx.printer.say(&stream.next(progress))?;
            }
            Ok(ledger.perform(Author::default().request(&self.id, WaitForTurn { turn: pending.turn() })).await?)
        });
        let outcome = outcome.await;
        cx.printer.say(&stream.pause())?;

        self.conclude(outcome?, &stream.shown)
    }

    /// A running service has agents of its own, and says so itself if this is not one.
    async fn require(&self, agent: &str) -> Result<()> {
        if Client::connect(self.cx.ledger_dir()).await.is_some() { Ok(()) } else { self.config.require(agent) }
    }

    async fn wait(&mut self) -> Result<Exit> {
        let state = self.state()?;
        let unfinished =
            state.unsettled_turns().next().ok_or_else(|| Error::usage("usage", "No turn is unfinished"))?;
        let request = Author::default().request(&self.id, WaitForTurn { turn: unfinished.turn });
        let (result, _) = writing::perform(request, self.cx).await?;
        self.conclude(result, &[])
    }

    /// Prints what came of a turn, less the artifacts that were streamed.
    fn conclude(&mut self, result: TurnResult, streamed: &[String]) -> Result<Exit> {
        let cx = self.cx;
        let state = self.state()?;
        let mask = cx.mask(&state);
        let report = TurnReport::of(&state, &result)?;
        let mut text = turn::said(&state, &report.result.turn, streamed, &mask);
        text.append(turn::heading(&report.result.turn));
        if report.exit() == Exit::NeedsPerson {
            text.append(report.next_steps(cx));
        }
        cx.printer.say(text.blank().mask(&mask))?;
        self.turns.push(result);
        Ok(report.exit())
    }

    async fn command(&self, name: &str, arguments: &str) -> Result<Exit> {
        let usage = |message: &str| Error::usage("usage", message);
        if !COMMANDS.contains(&name) {
            let close = suggest::closest(name, COMMANDS.iter().copied());
            let hint = close.map_or_else(|| "Try /help.".to_owned(), |close| format!("Did you mean /{close}?"));
            return Err(usage(&format!("There is no /{name}")).hint(hint));
        }
        let arguments = shlex::split(arguments).ok_or_else(|| usage("A quote is not closed"))?;
        let slash = match Slash::try_parse_from([name.to_owned(), self.id.clone()].into_iter().chain(arguments)) {
            Err(help) if !help.use_stderr() => {
                return self.cx.printer.say(Text::new().block("", help)).map(|()| Exit::Done);
            }
            slash => slash?,
        };
        let output = Box::pin(slash.command.run(self.cx)).await?;
        self.cx.printer.say(&output.text)?;
        Ok(output.exit)
    }

    fn greeting(&self, state: &ConversationState) -> Text {
        let mut text = Text::from(bold(&self.id) + dim(" · @AGENT picks an agent · /help · Ctrl-D leaves"));
        for waiting in Waiting::all(state) {
            let Some(question) = waiting.question else { continue };
            text.line(accent(format!("{} asks", waiting.agent))).block(dim("  │ "), question);
        }
        text.mask(&self.cx.mask(state));
        text
    }

    /// Whether the next line answers a request for authorization.
    fn secret_is_due(&self) -> Result<bool> {
        let agent = self.agent.as_deref().unwrap_or_default();
        Ok(Waiting::all(&self.state()?).iter().any(|waiting| waiting.wants_secret && waiting.agent == agent))
    }

    /// The conversation, which is empty until its first message.
    fn state(&self) -> Result<ConversationState> {
        match self.cx.open_reader() {
            Err(LogError::NotFound(_)) => Ok(ConversationState::default()),
            reader => Ok(reader?.conversation(&self.id)?.unwrap_or_default()),
        }
    }
}

fn first_word(line: &str) -> (&str, &str) {
    line.split_once(char::is_whitespace).map_or((line, ""), |(word, rest)| (word, rest.trim_start()))
}
