//! What the commands that write have in common.
//!
//! Each turns its arguments into a request of the JSON API, with every file and stream already read. The request goes
//! to the process that holds the ledger, or if there is none, this one takes the ledger and performs it. What it did
//! is then printed from the log.

use std::{
    io::{self, IsTerminal},
    time::Duration,
};

use a2a_ledger::{ConversationState, Ledger, LogError, Reader, console::Client};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::time;

use crate::{
    config::Config,
    context::Context,
    error::{Error, Result},
    output::dim,
};

/// After Ctrl-C, how long a message on the wire is given to draw its reply, which spares its turn a doubt.
const GRACE: Duration = Duration::from_secs(2);
/// How long a command may be silent on a terminal.
const PATIENCE: Duration = Duration::from_secs(3);

/// How often a command that waits for the ledger looks whether its holder has begun to serve.
const KNOCK: Duration = Duration::from_millis(15);

/// Who gives a command and why.
#[derive(clap::Args, Clone, Default, Serialize)]
pub struct Author {
    /// Who is recorded as giving the command [default: your user name]
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
    /// Why, for the record
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

/// Who gives a command and why, and the key that makes it safe to repeat.
#[derive(clap::Args, Clone, Default, Serialize)]
pub struct Signature {
    /// Makes the command safe to repeat: with the same key it changes nothing, and gives the latest result
    #[arg(long, value_name = "K")]
    key: Option<String>,
    #[command(flatten)]
    #[serde(flatten)]
    author: Author,
}

/// A command on one conversation.
pub struct Request<'a> {
    verb: &'static str,
    conversation: &'a str,
    body: Value,
    opens: bool,
}

impl<'a> Request<'a> {
    pub fn new(verb: &'static str, conversation: &'a str, mut body: Value) -> Self {
        body["conversation"] = conversation.into();
        Self { verb, conversation, body, opens: false }
    }

    /// Adds the fields of an [`Author`] or a [`Signature`].
    pub fn signed(mut self, signature: &impl Serialize) -> Self {
        if let (Value::Object(body), Value::Object(signature)) = (&mut self.body, json!(signature)) {
            body.extend(signature);
        }
        self
    }

    /// Whether it opens the conversation, and makes the ledger, if need be.
    pub fn opens(self, opens: bool) -> Self {
        Self { opens, ..self }
    }

    /// Performs it, and gives its document, unmasked, with the conversation as it then stands.
    pub async fn perform(self, cx: &Context) -> Result<(Value, ConversationState)> {
        let done = async {
            let stored = self.find(cx);
            let config = || self.admit(stored.clone(), cx);
            match Client::connect(cx.ledger_dir()).await {
                Some(writer) => {
                    stored?;
                    forward(&writer, self.verb, self.body.clone(), cx).await
                }
                None => perform_here(&config()?, self.verb, self.body.clone(), cx).await,
            }
        };
        match (done.await, cx.conversation(self.conversation)) {
            (Ok(done), conversation) => Ok((done, conversation?)),
            // An error may quote an agent.
            (Err(error), Ok(conversation)) => Err(error.masked(&cx.mask(&conversation))),
            (Err(error), Err(_)) => Err(error),
        }
    }

    /// The configuration to perform it with here, unless it must fail: then nothing has been created or locked.
    pub fn config(&self, cx: &Context) -> Result<Config> {
        self.admit(self.find(cx), cx)
    }

    fn admit(&self, stored: Result<Option<ConversationState>>, cx: &Context) -> Result<Config> {
        let config = cx.config()?;
        let mut released = ["share", "on_request"].into_iter().filter_map(|list| self.body[list].as_array()).flatten();
        released.try_for_each(|agent| config.knows(agent.as_str().unwrap_or_default()))?;
        self.body["agent"].as_str().map(|agent| config.require(agent)).transpose()?;
        stored?.iter().try_for_each(|conversation| config.require_secrets(conversation))?;
        Ok(config)
    }

    fn find(&self, cx: &Context) -> Result<Option<ConversationState>> {
        match Reader::open(cx.ledger_dir()).and_then(|reader| reader.conversation(self.conversation)) {
            Ok(Some(conversation)) => Ok(Some(conversation)),
            Err(erased @ LogError::Erased) => Err(Error::refused(erased.reason(), &erased).hint(erased.hint())),
            // The writer may be able to mend what a reader cannot, and will say so if not.
            _ if self.opens => Ok(None),
            Ok(None) => Err(cx.unknown_conversation(self.conversation)),
            Err(error) => Err(error.into()),
        }
    }
}

/// Gives any command of the JSON API. `config` is asked only if no other process holds the ledger.
pub async fn call(verb: &str, body: Value, config: impl FnOnce() -> Result<Config>, cx: &Context) -> Result<Value> {
    match Client::connect(cx.ledger_dir()).await {
        Some(writer) => forward(&writer, verb, body, cx).await,
        None => perform_here(&config()?, verb, body, cx).await,
    }
}

async fn forward(writer: &Client, verb: &str, mut body: Value, cx: &Context) -> Result<Value> {
    if body["by"].is_null() {
        body["by"] = user().into();
    }
    tokio::select! {
        biased;
        () = cx.interrupted() => Err(Error::interrupted().hint("Nothing is canceled: the running service carries on.")),
        done = patiently(writer.call(verb, &body), cx) => Ok(done?),
    }
}

async fn perform_here(config: &Config, verb: &str, body: Value, cx: &Context) -> Result<Value> {
    match take_ledger(config, cx).await? {
        Holder::Here(ledger) => {
            hold(ledger, cx, async |ledger| Ok(patiently(Client::of(ledger).call(verb, &body), cx).await?)).await
        }
        Holder::Service(writer) => forward(&writer, verb, body, cx).await,
    }
}

/// Who has the ledger.
pub enum Holder {
    Here(Ledger),
    Service(Client),
}

/// Opens the ledger, unless a service gets there first. One that is starting has the lock before it has its socket.
pub async fn take_ledger(config: &Config, cx: &Context) -> Result<Holder> {
    let service = async {
        loop {
            time::sleep(KNOCK).await;
            if let Some(writer) = Client::connect(cx.ledger_dir()).await {
                return writer;
            }
        }
    };
    tokio::select! {
        biased;
        ledger = config.builder(cx.ledger_dir())?.actor(user()).on_demand().open() => Ok(Holder::Here(ledger?)),
        writer = service => Ok(Holder::Service(writer)),
    }
}

/// Part of a command's document. Only a service of another release can give one that does not fit.
pub fn read<T: DeserializeOwned>(part: &Value) -> Result<T> {
    serde_json::from_str(&part.to_string()).map_err(|_| {
        Error::failed("unknown_format", "The process that holds the ledger answered in an unknown form")
            .hint("The command may have been done. Use the same release as that process.")
    })
}

pub fn millis(time: Option<Duration>) -> Option<u64> {
    time.map(|time| time.as_millis().try_into().unwrap_or(u64::MAX))
}

fn user() -> String {
    let mut names = ["USER", "USERNAME"].iter().filter_map(|name| std::env::var(name).ok());
    names.find(|user| !user.is_empty()).unwrap_or_else(|| "cli".to_owned())
}

/// Holds the ledger for as long as `work` takes, or until Ctrl-C.
pub async fn hold<T>(ledger: Ledger, cx: &Context, work: impl AsyncFnOnce(&Ledger) -> Result<T>) -> Result<T> {
    let finish = async {
        let result = work(&ledger).await;
        ledger.shutdown().await;
        result
    };
    tokio::select! {
        biased;
        () = cx.interrupted() => {
            let _ = time::timeout(GRACE, ledger.shutdown()).await;
            let recover = cx.command_line(&["recover"]);
            Err(Error::interrupted().hint(format!("Nothing is lost, and no cancel was sent. To carry on: {recover}")))
        }
        result = finish => result,
    }
}

/// Awaits `work`, and tells a person at a terminal why nothing seems to happen.
async fn patiently<T>(work: impl Future<Output = T>, cx: &Context) -> T {
    let mut work = std::pin::pin!(work);
    if let Ok(result) = time::timeout(PATIENCE, &mut work).await {
        return result;
    }
    if io::stderr().is_terminal() {
        cx.note(&dim("Waiting for the agent. Ctrl-C stops the wait and loses nothing.").into());
    }
    work.await
}
