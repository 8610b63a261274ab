//! The commands, with those that belong together in one file.
//!
//! Each has a struct of arguments, whose doc comments are its help, and a function that runs it.
//! To add one, give it a line in the list below, whose order is that of `--help`.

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
    ($($(#[cfg($condition:meta)])? $name:ident($args:ty) => $run:path,)+) => {
        #[derive(clap::Subcommand)]
        pub enum Command {
            $($(#[cfg($condition)])? $name($args),)+
        }

        impl Command {
            pub async fn run(self, cx: &Context) -> Result<Output> {
                match self {
                    $($(#[cfg($condition)])? Self::$name(args) => $run(args, cx).await,)+
                }
            }
        }
    };
}

commands! {
    // Getting started.
    Demo(demo::Args) => demo::run,
    Agents(setup::AgentsArgs) => setup::agents,

    // Talking to agents.
    Open(conversation::OpenArgs) => conversation::open,
    Fact(conversation::FactArgs) => conversation::fact,
    Note(note::Args) => note::run,
    Send(send::Args) => send::run,
    Chat(chat::Args) => chat::run,
    Cancel(settling::CancelArgs) => settling::cancel,
    End(conversation::EndArgs) => conversation::end,

    // Settling what waits for a person.
    Inbox(settling::InboxArgs) => settling::inbox,
    Approve(approval::ApproveArgs) => approval::approve,
    Deny(approval::DenyArgs) => approval::deny,
    Recover(recover::Args) => recover::run,
    Resolve(settling::ResolveArgs) => settling::resolve,
    Extend(conversation::ExtendArgs) => conversation::extend,

    // Reading.
    List(listing::ListArgs) => listing::list,
    Show(show::Args) => show::run,
    Log(records::LogArgs) => records::log,
    Find(listing::FindArgs) => listing::find,
    Stats(stats::Args) => stats::run,
    Reader(records::ReaderArgs) => records::reader,
    Replay(replay::Args) => replay::run,
    Report(export::ReportArgs) => export::report,

    // Audit and evidence.
    Verify(verify::VerifyArgs) => verify::verify,
    Checkpoint(checkpoint::CheckpointArgs) => checkpoint::checkpoint,
    Consistency(checkpoint::ConsistencyArgs) => checkpoint::consistency,
    Export(export::ExportArgs) => export::export,
    Erase(erase::Args) => erase::run,
    Receipts(erase::ReceiptsArgs) => erase::receipts,
    Hold(conversation::HoldArgs) => conversation::hold,
    Told(told::Args) => told::run,
    WhoKnows(who_knows::Args) => who_knows::run,

    // Operating.
    Serve(serve::Args) => serve::run,
    #[cfg(feature = "semantic")]
    FetchModel(fetch_model::Args) => fetch_model::run,
    Backup(maintenance::BackupArgs) => maintenance::backup,
    Compact(maintenance::CompactArgs) => maintenance::compact,
    Migrate(maintenance::MigrateArgs) => maintenance::migrate,
    Rekey(maintenance::RekeyArgs) => maintenance::rekey,
    Reindex(maintenance::ReindexArgs) => maintenance::reindex,
    Completions(setup::CompletionsArgs) => setup::completions,
}
