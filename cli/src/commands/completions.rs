//! `completions`

use clap::CommandFactory;
use clap_complete::Shell;
use serde_json::json;

use crate::{
    Cli,
    context::Context,
    error::Result,
    output::{Output, Text},
};

/// Print a completion script for your shell
///
/// For bash, add `source <(a2a-ledger completions bash)` to ~/.bashrc.
#[derive(clap::Args)]
pub struct Args {
    /// The shell to complete for
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub async fn run(args: Args, _: &Context) -> Result<Output> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "a2a-ledger", &mut script);
    // For bash, clap_complete spells the hyphen in our name in two ways, and the script then knows no command's flags.
    let script = String::from_utf8_lossy(&script).replace("a2a__subcmd__ledger", "a2a__ledger");
    let mut text = Text::new();
    text.block("", &script);
    Ok(Output::new(&json!({"shell": args.shell.to_string(), "script": script}), text))
}
