//! The `a2a-ledger` command line: it parses arguments, calls the library's public API, and prints the result.

mod commands;
mod config;
mod context;
mod error;
mod help;
mod input;
mod interrupt;
mod out_file;
mod output;
mod parse;
mod personal;
mod present;
#[cfg(test)]
mod reference;
mod source;
mod suggest;
mod telemetry;
mod writing;

use std::{
    ffi::OsString,
    panic::{self, AssertUnwindSafe},
    process::ExitCode,
    sync::Arc,
};

use clap::{FromArgMatches, Parser};
use serde_json::json;

use crate::{
    commands::Command,
    context::{Context, Globals},
    error::{Error, Exit, Result},
    output::{Output, Printer},
};

/// Runs conversations with A2A agents on a durable, auditable log.
#[derive(Parser)]
#[command(name = "a2a-ledger", bin_name = "a2a-ledger", version, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    globals: Globals,
}

fn main() -> ExitCode {
    let arguments: Vec<OsString> = std::env::args_os().collect();
    let exit = match help::command().try_get_matches_from(&arguments).and_then(|found| Cli::from_arg_matches(&found)) {
        Ok(cli) => {
            let cx = Arc::new(Context::new(cli.globals));
            telemetry::start(&cx, matches!(cli.command, Command::Serve(_)));
            // A bug must still leave one JSON document on stdout.
            let result = panic::catch_unwind(AssertUnwindSafe(|| run(cli.command, &cx)));
            let bug = || Error::failed("internal", "a2a-ledger stopped on a bug of its own").hint("Please report it.");
            let exit = cx.printer.finish(result.unwrap_or_else(|_| Err(bug())));
            telemetry::finish(&cx);
            exit
        }
        Err(error) => usage(error, &arguments),
    };
    if exit == Exit::Interrupted {
        interrupt::end_by_signal();
    }
    ExitCode::from(exit as u8)
}

fn run(command: Command, cx: &Arc<Context>) -> Result<Output> {
    let runtime = tokio::runtime::Runtime::new().map_err(|error| Error::io("start the runtime", &error))?;
    let result = runtime.block_on(async {
        tokio::spawn(interrupt::listen(Arc::clone(cx)));
        command.run(cx).await
    });
    // A read of stdin may still be blocked, and must not keep the process alive.
    runtime.shutdown_background();
    result
}

/// Prints what the parser stopped with: help, the version or a usage error.
fn usage(error: clap::Error, arguments: &[OsString]) -> Exit {
    let json = arguments.iter().take_while(|argument| *argument != "--").any(|argument| argument == "--json");
    if !json {
        // Nothing useful can be done about a closed pipe here.
        let _ = error.print();
        return if error.use_stderr() { Exit::Usage } else { Exit::Done };
    }
    Printer::new(true).finish(if error.use_stderr() {
        Err(error.into())
    } else if error.kind() == clap::error::ErrorKind::DisplayVersion {
        Ok(Output::json(&json!({"version": env!("CARGO_PKG_VERSION")})))
    } else {
        Ok(Output::json(&json!({"help": error.to_string()})))
    })
}
