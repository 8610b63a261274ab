//! What the commands that write have in common.
//!
//! Each has three steps that share nothing but plain data. Its arguments become a [`Request`], with every file and
//! stream already read. The request is performed on a [`Ledger`]. What it did is then printed from the log. So the
//! middle step can as well be taken by another process that holds the ledger.

use std::{
    io::{self, IsTerminal},
    time::Duration,
};

use a2a_ledger::{Command, Ledger, LogError, Opening, Reader, projections::Conversation};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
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

/// A change to one conversation.
pub trait Request: Serialize + DeserializeOwned {
    /// As much of what happened as cannot be read from the log.
    type Done: Serialize + DeserializeOwned;

    fn conversation(&self) -> &str;

    /// The agent that it addresses, if it names one.
    fn agent(&self) -> Option<&str> {
        None
    }

    /// Whether it opens the conversation, and makes the ledger, if need be.
    fn opens(&self) -> bool {
        false
    }

    async fn perform(self, ledger: &Ledger) -> a2a_ledger::Result<Self::Done>;
}

/// Who gives a command and why.
#[derive(clap::Args, Clone, Default, Serialize, Deserialize)]
pub struct Author {
    /// Who is recorded as giving the command [default: your user name]
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
    /// Why, for the record
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

impl Author {
    /// Signs any of the library's command builders, given its two setters.
    pub fn sign<B>(self, builder: B, by: fn(B, String) -> B, reason: fn(B, String) -> B) -> B {
        self.reason.into_iter().fold(self.by.into_iter().fold(builder, by), reason)
    }
}

/// Who gives a command and why, and the key that makes it safe to repeat.
#[derive(clap::Args, Clone, Default, Serialize, Deserialize)]
pub struct Signature {
    /// Makes the command safe to repeat: with the same key it changes nothing, and gives the latest result
    #[arg(long, value_name = "K")]
    pub key: Option<String>,
    #[command(flatten)]
    pub author: Author,
}

impl Signature {
    /// Opens the conversation in the same name, unless it is open.
    pub async fn open(&self, ledger: &Ledger, id: &str) -> a2a_ledger::Result<a2a_ledger::Conversation> {
        self.author.by.iter().fold(ledger.conversation(id), Opening::by).open().await
    }

    pub fn sign<T>(self, command: Command<T>) -> Command<T> {
        self.author.sign(self.key.into_iter().fold(command, Command::key), Command::by, Command::reason)
    }
}

/// Performs a request, and gives what it did with the conversation as it then stands.
pub async fn write<R: Request>(request: R, cx: &Context) -> Result<(R::Done, Conversation)> {
    let id = request.conversation().to_owned();
    let config = admit(&request, cx)?;
    let done = with_ledger(&config, cx, async |ledger| Ok(patiently(request.perform(ledger), cx).await?)).await;
    match (done, cx.conversation(&id)) {
        (Ok(done), conversation) => Ok((done, conversation?)),
        // An error may quote an agent.
        (Err(error), Ok(conversation)) => Err(error.masked(&cx.mask(&conversation))),
        (Err(error), Err(_)) => Err(error),
    }
}

/// Gives the configuration for a request, unless the request must fail: then nothing has been created or locked.
pub fn admit(request: &impl Request, cx: &Context) -> Result<Config> {
    let (config, id) = (cx.config()?, request.conversation());
    request.agent().map(|agent| config.require(agent)).transpose()?;
    match Reader::open(cx.ledger_dir()?).and_then(|reader| reader.conversation(id)) {
        Ok(Some(conversation)) => config.require_secrets(&conversation)?,
        Err(erased @ LogError::Erased) => return Err(Error::refused(erased.reason(), &erased).hint(erased.hint())),
        // The writer may be able to mend what a reader cannot, and will say so if not.
        _ if request.opens() => {}
        Ok(None) => return Err(cx.unknown_conversation(id)),
        Err(error) => return Err(error.into()),
    }
    Ok(config)
}

/// Holds the ledger for as long as `work` takes, or until Ctrl-C.
pub async fn with_ledger<T>(config: &Config, cx: &Context, work: impl AsyncFnOnce(&Ledger) -> Result<T>) -> Result<T> {
    let user = ["USER", "USERNAME"].iter().filter_map(|name| std::env::var(name).ok()).find(|user| !user.is_empty());
    let builder = config.builder(cx.ledger_dir()?)?.actor(user.as_deref().unwrap_or("cli"));
    let ledger = builder.on_demand().open().await?;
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
            Err(Error::interrupted().hint(format!("Nothing is lost or canceled. To carry on: {recover}")))
        }
        result = finish => result,
    }
}

/// Awaits `work`, and tells a person at a terminal why nothing seems to happen.
pub async fn patiently<T>(work: impl Future<Output = T>, cx: &Context) -> T {
    let mut work = std::pin::pin!(work);
    if let Ok(result) = time::timeout(PATIENCE, &mut work).await {
        return result;
    }
    if io::stderr().is_terminal() {
        cx.note(&dim("Waiting for the agent. Ctrl-C stops the wait and loses nothing.").into());
    }
    work.await
}
