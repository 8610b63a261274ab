//! What every command is given: the global flags, and ways to read the configuration, to print and to be stopped.

use std::{
    path::{Path, PathBuf},
    sync::{Once, OnceLock},
    time::SystemTime,
};

use a2a_ledger::{ConversationState, LogError, Reader, Timestamp, keys::Keyring, record::Record, view::Mask};
use tokio::sync::watch;

use crate::{
    config::Config,
    error::{Error, Result},
    output::{Printer, shell_word, warn},
};

const DEFAULT_LEDGER: &str = "./ledger";
const DEFAULT_CONFIG: &str = "a2a-ledger.toml";

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Globals {
    /// The ledger's directory, or a postgres:// URL [default: ./ledger]
    #[arg(long, global = true, value_name = "DIR")]
    pub ledger: Option<PathBuf>,
    /// The configuration file [default: ./a2a-ledger.toml]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Print one JSON document on stdout, whatever the exit code
    #[arg(long, global = true)]
    pub json: bool,
    /// Show sensitive values instead of masking them
    #[arg(long, global = true)]
    pub reveal: bool,
}

pub struct Context {
    pub globals: Globals,
    pub printer: Printer,
    /// Kept, since a pipe can be read only once.
    config: OnceLock<Result<Config>>,
    /// It has a receiver only while the command waits for Ctrl-C.
    interrupt: watch::Sender<()>,
    /// Where the other conversations of a subject are found, once a mask has needed them.
    masks: OnceLock<Masks>,
    warned_of_full_mask: Once,
}

enum Masks {
    Ledger(std::result::Result<Reader, LogError>),
    Bundle(Vec<ConversationState>),
}

/// Whether a path is a URL that may have a password, and so must not be printed.
fn has_password(path: &str) -> bool {
    let Some((_, rest)) = path.split_once("://") else { return false };
    rest.split_once('@').is_some_and(|(user, _)| user.contains(':'))
        || rest.contains("password=")
        || rest.contains("keys=")
}

impl Context {
    pub fn new(globals: Globals) -> Self {
        Self {
            printer: Printer::new(globals.json),
            globals,
            config: OnceLock::new(),
            interrupt: watch::Sender::new(()),
            masks: OnceLock::new(),
            warned_of_full_mask: Once::new(),
        }
    }

    /// The ledger's directory, or its URL.
    pub fn ledger_dir(&self) -> &Path {
        self.globals.ledger.as_deref().unwrap_or(Path::new(DEFAULT_LEDGER))
    }

    /// Whether the ledger is in PostgreSQL.
    pub fn in_database(&self) -> bool {
        ["postgres:", "postgresql:"].iter().any(|scheme| self.ledger_dir().starts_with(scheme))
    }

    /// The configuration. Without `--config`, a missing file is an empty one.
    pub fn config(&self) -> Result<Config> {
        let load = || match &self.globals.config {
            Some(path) => Config::load(path),
            None if Path::new(DEFAULT_CONFIG).exists() => Config::load(Path::new(DEFAULT_CONFIG)),
            None => Ok(Config::default()),
        };
        self.config.get_or_init(load).clone()
    }

    /// The configuration as it is now. A file that has gone, or a pipe, must not pass for one that names no agent.
    pub fn config_again(&self) -> Result<Config> {
        match self.globals.config.as_deref().unwrap_or(Path::new(DEFAULT_CONFIG)) {
            path if path.is_file() => Config::load(path),
            path => Err(Error::usage("config", format!("{} is not a file that can be read again", path.display()))),
        }
    }

    /// Opens the ledger for reading, which works beside a writer and changes no file.
    pub fn reader(&self) -> Result<Reader> {
        self.open_reader().map_err(|error| self.explain(error))
    }

    /// As [`Self::reader`], for a caller that tells the errors apart.
    pub fn open_reader(&self) -> std::result::Result<Reader, LogError> {
        Reader::open_with(self.ledger_dir(), &self.keyring())
    }

    /// Where the master key is. A ledger that needs no key manager can be read with a broken configuration.
    pub fn keyring(&self) -> Keyring {
        self.config().map(|config| config.keeping.keyring).unwrap_or_default()
    }

    /// A master key that is missing may well be named in a configuration that cannot be read.
    pub fn explain(&self, error: LogError) -> Error {
        match (&error, self.config()) {
            (LogError::MasterKey(_), Err(cause)) => cause,
            _ => error.into(),
        }
    }

    /// The present state of a conversation that must exist.
    pub fn conversation(&self, id: &str) -> Result<ConversationState> {
        self.reader()?.conversation(id)?.ok_or_else(|| self.unknown_conversation(id))
    }

    /// The records of a conversation that must exist.
    pub fn records(&self, reader: &Reader, id: &str) -> Result<Vec<Record>> {
        Some(reader.records(id)?).filter(|records| !records.is_empty()).ok_or_else(|| self.unknown_conversation(id))
    }

    pub fn unknown_conversation(&self, id: &str) -> Error {
        Error::usage("unknown_conversation", format!("The ledger has no conversation \"{id}\""))
            .hint(format!("To see those that it has: {}", self.command_line(&["list"])))
    }

    /// What to mask in anything printed about this conversation: its own sensitive values and those of its subjects'
    /// other conversations, or nothing with `--reveal`.
    pub fn mask(&self, conversation: &ConversationState) -> Mask {
        if self.globals.reveal {
            return Mask::default();
        }
        if conversation.subjects.is_empty() {
            return Mask::of(conversation);
        }
        let mask = match self.masks.get_or_init(|| Masks::Ledger(self.open_reader())) {
            Masks::Ledger(reader) => reader.clone().and_then(|reader| reader.mask_for(conversation)),
            Masks::Bundle(all) => Ok(Mask::among(conversation, all)),
        };
        mask.unwrap_or_else(|error| {
            let why = format!("A subject's sensitive values cannot be read, so all of their text is masked: {error}");
            self.warned_of_full_mask.call_once(|| self.printer.note(&warn(why).into()));
            Mask::blanket()
        })
    }

    /// Makes [`Self::mask`] look for a subject's other conversations in a bundle, and not in the ledger.
    pub fn mask_among(&self, conversations: Vec<ConversationState>) {
        self.masks.get_or_init(|| Masks::Bundle(conversations));
    }

    pub fn now(&self) -> Timestamp {
        SystemTime::now().into()
    }

    /// A command to suggest, quoted for a shell, that reaches the same ledger and configuration as this one.
    pub fn command_line(&self, words: &[&str]) -> String {
        let mut line = String::from("a2a-ledger");
        for (flag, path) in [("--ledger", &self.globals.ledger), ("--config", &self.globals.config)] {
            if let Some(path) = path.as_deref().map(Path::to_string_lossy) {
                line += &format!(" {flag} {}", shell_word(if has_password(&path) { "URL" } else { &path }));
            }
        }
        words.iter().fold(line, |line, word| line + " " + &shell_word(word))
    }

    /// Waits for Ctrl-C. A command that is waiting here stops itself. Any other is ended at once.
    pub async fn interrupted(&self) {
        let _ = self.interrupt.subscribe().changed().await;
    }

    /// Passes Ctrl-C on to the command. Returns false if the command is not waiting for it.
    pub fn interrupt(&self) -> bool {
        self.interrupt.send(()).is_ok()
    }
}
