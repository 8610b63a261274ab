//! The commands, with those that belong together in one file.
//!
//! Each has a struct of arguments, whose doc comments are its help, and a function that runs it.
//! To add one, give it a line in the list below, which `--help` follows.

mod approval;
mod chat;
mod checkpoint;
mod conversation;
mod demo;
mod erase;
mod export;
#[cfg(feature = "semantic")]
mod fetch_model;
mod gateway;
mod listing;
mod maintenance;
mod note;
mod records;
mod recover;
mod reload;
mod replay;
mod send;
mod serve;
mod settling;
mod setup;
mod show;
mod stats;
mod told;
mod verify;
mod who_knows;

use crate::{context::Context, error::Result, output::Output};

macro_rules! commands {
    ($($job:literal { $($(#[cfg($condition:meta)])? $name:ident($args:ty) => $run:path,)+ })+) => {
        #[derive(clap::Subcommand)]
        pub enum Command {
            $($($(#[cfg($condition)])? $name($args),)+)+
        }

        impl Command {
            pub async fn run(self, cx: &Context) -> Result<Output> {
                match self {
                    $($($(#[cfg($condition)])? Self::$name(args) => $run(args, cx).await,)+)+
                }
            }
        }

        /// Each job, with its variants of [`Command`] in order.
        pub const JOBS: &[(&str, &[&str])] = &[$(($job, &[$($(#[cfg($condition)])? stringify!($name),)+]),)+];
    };
}

commands! {
    "Getting started" {
        Demo(demo::Args) => demo::run,
        Agents(setup::AgentsArgs) => setup::agents,
        Completions(setup::CompletionsArgs) => setup::completions,
    }
    "Talking to agents" {
        Send(send::Args) => send::run,
        Chat(chat::Args) => chat::run,
        Open(conversation::OpenArgs) => conversation::open,
        Fact(conversation::FactArgs) => conversation::fact,
        Note(note::Args) => note::run,
        Cancel(settling::CancelArgs) => settling::cancel,
        End(conversation::EndArgs) => conversation::end,
    }
    "Settling what waits" {
        Inbox(settling::InboxArgs) => settling::inbox,
        Approve(approval::ApproveArgs) => approval::approve,
        Deny(approval::DenyArgs) => approval::deny,
        Resolve(settling::ResolveArgs) => settling::resolve,
        Extend(conversation::ExtendArgs) => conversation::extend,
        Recover(recover::Args) => recover::run,
    }
    "Finding out what happened" {
        List(listing::ListArgs) => listing::list,
        Find(listing::FindArgs) => listing::find,
        Show(show::Args) => show::run,
        Told(told::Args) => told::run,
        WhoKnows(who_knows::Args) => who_knows::run,
        Report(export::ReportArgs) => export::report,
        Log(records::LogArgs) => records::log,
        Replay(replay::Args) => replay::run,
        Stats(stats::Args) => stats::run,
        Reader(records::ReaderArgs) => records::reader,
    }
    "Giving evidence" {
        Verify(verify::VerifyArgs) => verify::verify,
        Checkpoint(checkpoint::CheckpointArgs) => checkpoint::checkpoint,
        Consistency(checkpoint::ConsistencyArgs) => checkpoint::consistency,
        Export(export::ExportArgs) => export::export,
    }
    "Keeping and erasing" {
        Hold(conversation::HoldArgs) => conversation::hold,
        Erase(erase::Args) => erase::run,
        Receipts(erase::ReceiptsArgs) => erase::receipts,
        Compact(maintenance::CompactArgs) => maintenance::compact,
    }
    "Operating" {
        Serve(serve::Args) => serve::run,
        Backup(maintenance::BackupArgs) => maintenance::backup,
        Migrate(maintenance::MigrateArgs) => maintenance::migrate,
        Rekey(maintenance::RekeyArgs) => maintenance::rekey,
        Reindex(maintenance::ReindexArgs) => maintenance::reindex,
        #[cfg(feature = "semantic")]
        FetchModel(fetch_model::Args) => fetch_model::run,
    }
}
