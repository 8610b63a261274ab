//! `--help`: the commands by job, and examples of the common ones.

use clap::{Command, CommandFactory};

use crate::{Cli, commands::JOBS};

pub const EXIT_CODES: &str = "\
Exit codes:
  0    Done as asked. A question from the agent is a normal outcome
  1    Failed: I/O, a locked or damaged ledger, a failed verification, a replay that differs
  2    Bad usage or configuration, an unknown conversation or agent included
  3    Refused by a rule, or escalated to a person
  4    The turn ended failed, rejected, canceled or not_sent
  130  Ctrl-C. The process ends by that signal, which a shell shows as 130";

const FIRST_STEPS: &[&str] =
    &["demo", "send trip-7 flights 'A flight to Lisbon, please'", "show trip-7", "told trip-7 flights", "help send"];

/// Each is shown in the help of the command that it starts with.
const EXAMPLES: &[&str] = &[
    "open trip-7 --subject customer-42 --label tenant=acme --deadline 2d",
    "fact trip-7 passport X1234567 --share flights --sensitive",
    "note trip-7 customer 'Prefers a morning flight'",
    "send trip-7 flights 'A flight to Lisbon, please'",
    "send trip-7 payments 'Pay 240 EUR' --key pay-1 --needs-approval 'Over the limit'",
    "end trip-7 --as done",
    "inbox --agent payments --reason approval",
    "approve trip-7 3 --reason 'Checked the invoice'",
    "resolve trip-7 2 --drop --reason 'The agent has no such booking'",
    "extend trip-7 --turns 10",
    "list --status open --since 2h",
    "show trip-7 --at 4",
    "log trip-7 --wire",
    "told trip-7 flights",
    "told --subject customer-42 --csv",
    "report trip-7 --out trip-7.html",
    "replay trip-7 --with stricter.toml",
    "verify --checkpoint monday.json",
    "export trip-7 --out trip-7.bundle",
    "erase --subject customer-42 --yes",
    "serve --gateway 127.0.0.1:7421",
    "backup backups/monday",
    "recover --dry-run",
];

/// The parser, with its help.
pub fn command() -> Command {
    let cli = Cli::command().mut_subcommands(|command| {
        let name = command.get_name();
        let own = Vec::from_iter(EXAMPLES.iter().copied().filter(|line| line.split(' ').next() == Some(name)));
        if own.is_empty() { command } else { command.after_help(examples(&own)) }
    });
    let heading = *cli.get_styles().get_header();
    let literal = *cli.get_styles().get_literal();
    let width = cli.get_subcommands().map(|command| command.get_name().len()).max().unwrap_or(0);

    // clap lists subcommands under one heading, so the template has the list.
    let mut template = "{about}\n\n{usage-heading} {usage}\n".to_owned();
    for (job, commands) in by_job(&cli) {
        template += &format!("\n{heading}{job}:{heading:#}\n");
        for command in commands {
            let about = command.get_about().unwrap_or_default();
            template += &format!("  {literal}{:width$}{literal:#}  {about}\n", command.get_name());
        }
    }
    template += &format!("\n{heading}Options:{heading:#}\n{{options}}{{after-help}}");
    cli.help_template(template).after_help(format!("{}\n\n{EXIT_CODES}", examples(FIRST_STEPS)))
}

/// Each job with its commands.
pub fn by_job(cli: &Command) -> impl Iterator<Item = (&'static str, Vec<&Command>)> {
    let mut commands = cli.get_subcommands();
    JOBS.iter().map(move |(job, names)| (*job, commands.by_ref().take(names.len()).collect()))
}

fn examples(lines: &[&str]) -> String {
    lines.iter().fold("Examples:".to_owned(), |all, line| format!("{all}\n  a2a-ledger {line}"))
}

#[cfg(test)]
mod tests {
    use clap::error::ErrorKind;

    use super::*;

    #[test]
    fn every_example_parses() {
        for line in FIRST_STEPS.iter().chain(EXAMPLES) {
            let parsed = command().try_get_matches_from(shlex::split(&format!("a2a-ledger {line}")).unwrap());
            assert!(parsed.as_ref().err().is_none_or(|it| it.kind() == ErrorKind::DisplayHelp), "{line}: {parsed:?}");
        }
    }

    #[test]
    fn every_command_is_listed_on_one_line_of_a_narrow_terminal() {
        let help = command().render_help().to_string();
        for command in Cli::command().get_subcommands() {
            let start = format!("  {} ", command.get_name());
            let lines = Vec::from_iter(help.lines().filter(|line| line.starts_with(&start)));
            assert!(matches!(lines[..], [line] if line.chars().count() <= 80), "{start}: {lines:?}");
        }
    }
}
