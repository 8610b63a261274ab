//! A file per command.
//!
//! Each has `Args`, whose doc comments are its help, and `async fn run(Args, &Context) -> Result<Output>`. To add one,
//! declare its module and give it a line in the list below, whose order is that of `--help`.

mod agents;
mod completions;
mod find;
mod inbox;
mod list;
mod log;
mod report;
mod show;
mod stats;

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
    Agents => agents,

    // Talking to agents.

    // Settling what waits for a person.
    Inbox => inbox,

    // Reading.
    List => list,
    Show => show,
    Log => log,
    Find => find,
    Stats => stats,
    Report => report,

    // Audit and evidence.

    // Operating.
    Completions => completions,
}
