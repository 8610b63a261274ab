//! What the commands that write have in common.
//!
//! Each turns its arguments into a [`Request`], with every file and stream already read. The request is forwarded to
//! the process that holds the ledger, or if there is none, this one takes the ledger and performs it. What it did is
//! then printed from the log.

use std::{
    io::{self, IsTerminal},
    time::Duration,
};

use a2a_ledger::{
    ConversationState, Ledger, LogError,
    console::Client,
    request::{OnConversation, OnLedger, Request, Verb},
};
use tokio::time;

use crate::{
    config::Config,
    context::Context,
    error::{Error, Result},
    output::dim,
};

/// After Ctrl-C, how long a message on the wire is given to draw its reply, which spares its turn a doubt.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(2);
/// How long a command may be silent on a terminal.
const LONGEST_SILENCE: Duration = Duration::from_secs(3);
/// How often a command that waits for the ledger looks whether its holder has begun to serve.
const SOCKET_POLL: Duration = Duration::from_millis(15);

/// Who gives a command and why.
#[derive(clap::Args, Default)]
pub struct Author {
    /// Who is recorded as giving the command [default: your user name]
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
    /// Why, for the record
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

/// Who gives a command and why, and the key that makes it safe to repeat.
#[derive(clap::Args)]
pub struct KeyedAuthor {
    /// Makes the command safe to repeat: with the same key it changes nothing, and gives the latest result
    #[arg(long, value_name = "K")]
    key: Option<String>,
    #[command(flatten)]
    author: Author,
}

impl Author {
    pub fn request<V: Verb<Scope = OnConversation>>(self, conversation: &str, verb: V) -> Request<V> {
        let mut request = Request::on(conversation, verb);
        request.scope.by = Some(self.by.unwrap_or_else(user));
        request.scope.reason = self.reason;
        request
    }
}

impl KeyedAuthor {
    pub fn request<V: Verb<Scope = OnConversation>>(self, conversation: &str, verb: V) -> Request<V> {
        let mut request = self.author.request(conversation, verb);
        request.scope.key = self.key;
        request
    }
}

pub fn ledger_request<V: Verb<Scope = OnLedger>>(verb: V, by: Option<String>) -> Request<V> {
    let mut scope = OnLedger::default();
    scope.by = Some(by.unwrap_or_else(user));
    Request { scope, verb }
}

/// Performs a command on a conversation. Gives its response, unmasked, and the conversation as it then stands.
pub async fn perform<V: Verb<Scope = OnConversation>>(
    request: Request<V>,
    cx: &Context,
) -> Result<(V::Response, ConversationState)> {
    let id = request.scope.conversation.clone();
    let response = async { Holder::for_request(&request, cx).await?.perform(request, cx).await };
    match (response.await, cx.conversation(&id)) {
        (Ok(response), conversation) => Ok((response, conversation?)),
        // An error may quote an agent.
        (Err(error), Ok(conversation)) => Err(error.masked(&cx.mask(&conversation))),
        (Err(error), Err(_)) => Err(error),
    }
}

/// Who has the ledger.
pub enum Holder {
    Here(Ledger),
    Service(Client),
}

impl Holder {
    /// Connects to the service that holds the ledger. Only if there is none is `config` asked, and the ledger opened.
    pub async fn find(config: impl FnOnce() -> Result<Config>, cx: &Context) -> Result<Self> {
        if let Some(service) = Client::connect(cx.ledger_dir()).await {
            return Ok(Self::Service(service));
        }
        // A service that is starting has the lock before it has its socket.
        let service = async {
            loop {
                time::sleep(SOCKET_POLL).await;
                if let Some(service) = Client::connect(cx.ledger_dir()).await {
                    return service;
                }
            }
        };
        tokio::select! {
            biased;
            ledger = config()?.builder(cx.ledger_dir())?.actor(user()).on_demand().open() => Ok(Self::Here(ledger?)),
            service = service => Ok(Self::Service(service)),
        }
    }

    /// As `find`, but a request that is bound to fail does so before anything is created or locked.
    pub async fn for_request(request: &Request<impl Verb<Scope = OnConversation>>, cx: &Context) -> Result<Self> {
        let Request { scope, verb } = request;
        let stored = match cx.open_reader().and_then(|reader| reader.conversation(&scope.conversation)) {
            Ok(Some(conversation)) => Ok(Some(conversation)),
            Err(erased @ LogError::Erased) => Err(Error::refused(erased.reason(), &erased).hint(erased.hint())),
            // A service that has the keys would carry the request out, and this process would then report a failure.
            Err(error @ (LogError::MasterKey(_) | LogError::KeyManager(_))) => Err(cx.explain(error)),
            // The writer may be able to mend what a reader cannot, and will say so if not.
            _ if verb.opens() => Ok(None),
            Ok(None) => Err(cx.unknown_conversation(&scope.conversation)),
            Err(error) => Err(error.into()),
        };
        let config = || {
            let config = cx.config()?;
            verb.mentions().try_for_each(|agent| config.knows(agent))?;
            verb.addressee().into_iter().try_for_each(|agent| config.require(agent))?;
            let stored = stored.as_ref().map_err(Error::clone)?;
            stored.iter().try_for_each(|conversation| config.require_secrets(conversation))?;
            Ok(config)
        };
        let holder = Self::find(config, cx).await?;
        stored.map(|_| holder)
    }

    /// Performs one request, and lets the ledger go.
    pub async fn perform<V: Verb>(self, request: Request<V>, cx: &Context) -> Result<V::Response> {
        match self {
            Self::Here(ledger) => {
                hold(ledger, cx, async |ledger| Ok(explaining_silence(ledger.perform(request), cx).await?)).await
            }
            Self::Service(service) => tokio::select! {
                biased;
                () = cx.interrupted() => {
                    Err(Error::interrupted().hint("Nothing is canceled: the running service carries on."))
                }
                response = explaining_silence(service.perform(&request), cx) => Ok(response?),
            },
        }
    }
}

pub fn millis(time: Option<Duration>) -> Option<u64> {
    time.map(|time| time.as_millis().try_into().unwrap_or(u64::MAX))
}

pub fn user() -> String {
    let mut names = ["USER", "USERNAME"].iter().filter_map(|name| std::env::var(name).ok());
    names.find(|user| !user.is_empty()).unwrap_or_else(|| "cli".to_owned())
}

/// Holds the ledger for as long as `work` takes, or until Ctrl-C.
pub async fn hold<T>(ledger: Ledger, cx: &Context, work: impl AsyncFnOnce(&Ledger) -> Result<T>) -> Result<T> {
    let finish = async {
        let result = work(&ledger).await;
        ledger.shutdown().await;
        if let Some(error) = ledger.checkpoint_status().and_then(|status| status.error) {
            cx.printer.warn(format!("checkpoints are not being published: {error}"));
        }
        result
    };
    tokio::select! {
        biased;
        () = cx.interrupted() => {
            let _ = time::timeout(SHUTDOWN_GRACE, ledger.shutdown()).await;
            let recover = cx.command_line(&["recover"]);
            Err(Error::interrupted().hint(format!("Nothing is lost, and no cancel was sent. To carry on: {recover}")))
        }
        result = finish => result,
    }
}

/// Awaits `work`, and tells a person at a terminal why nothing seems to happen.
async fn explaining_silence<T>(work: impl Future<Output = T>, cx: &Context) -> T {
    let mut work = std::pin::pin!(work);
    if let Ok(result) = time::timeout(LONGEST_SILENCE, &mut work).await {
        return result;
    }
    if io::stderr().is_terminal() {
        cx.printer.note(&dim("Waiting for the agent. Ctrl-C stops the wait and loses nothing.").into());
    }
    work.await
}
