//! A file per command.
//!
//! Each has `Args`, whose doc comments are its help, and `async fn run(Args, &Context) -> Result<Output>`. To add one,
//! declare its module and give it a line in the list below, whose order is that of `--help`.

mod agents;
mod backup;
mod cancel;
mod chat;
mod checkpoint;
mod completions;
mod demo;
mod end;
mod erase;
mod export;
mod extend;
mod fact;
#[cfg(feature = "semantic")]
mod fetch_model;
mod find;
mod hold;
mod inbox;
mod list;
mod log;
mod migrate;
mod open;
mod reader;
mod recover;
mod reindex;
mod replay;
mod report;
mod resolve;
mod send;
mod serve;
mod show;
mod stats;
mod told;
mod verify;
mod who_knows;

use crate::{context::Context, error::Result, output::Output};

macro_rules! commands {
    ($($(#[cfg($condition:meta)])? $name:ident => $module:ident,)+) => {
        #[derive(clap::Subcommand)]
        pub enum Command {
            $($(#[cfg($condition)])? $name($module::Args),)+
        }

        impl Command {
            pub async fn run(self, cx: &Context) -> Result<Output> {
                match self {
                    $($(#[cfg($condition)])? Self::$name(args) => $module::run(args, cx).await,)+
                }
            }
        }
    };
}

commands! {
    // Getting started.
    Demo => demo,
    Agents => agents,

    // Talking to agents.
    Open => open,
    Fact => fact,
    Send => send,
    Chat => chat,
    Cancel => cancel,
    End => end,

    // Settling what waits for a person.
    Inbox => inbox,
    Recover => recover,
    Resolve => resolve,
    Extend => extend,

    // Reading.
    List => list,
    Show => show,
    Log => log,
    Find => find,
    Stats => stats,
    Reader => reader,
    Replay => replay,
    Report => report,

    // Audit and evidence.
    Verify => verify,
    Checkpoint => checkpoint,
    Export => export,
    Erase => erase,
    Hold => hold,
    Told => told,
    WhoKnows => who_knows,

    // Operating.
    Serve => serve,
    #[cfg(feature = "semantic")]
    FetchModel => fetch_model,
    Backup => backup,
    Migrate => migrate,
    Reindex => reindex,
    Completions => completions,
}
