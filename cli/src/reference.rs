//! Keeps `docs/commands.md` equal to the help. To write it afresh, run the tests with `UPDATE_EXPECT=1`.

use clap::{Arg, Command, CommandFactory};

use crate::{Cli, EXIT_CODES};

const INTRODUCTION: &str = "\
# Commands

This page is generated from `a2a-ledger --help`.

Commands that only read need no [configuration](configuration.md) and no network. They never change the ledger's files,
and work beside a running writer and after a crash. Commands that write take the ledger's lock. Stopping one at any
point loses nothing: `recover` finishes what it began.

With `--json`, stdout holds one JSON document whatever the exit code, in [these shapes](json.md). The text for people may
change between releases. Text from agents has its control characters escaped. Colour is used only on a terminal, and
never when `NO_COLOR` is set.
";

#[test]
fn the_command_reference_is_current() {
    let mut cli = Cli::command().disable_help_subcommand(true);
    cli.build();
    // The page is the same whatever features are on. `docs/loops.md` describes the command that needs one.
    let listed = |command: &&Command| !command.is_hide_set() && command.get_name() != "fetch-model";
    let commands: Vec<_> = cli.get_subcommands().filter(listed).collect();

    let mut page = format!("{INTRODUCTION}\n| Command | Does |\n|---|---|\n");
    for command in &commands {
        page += &format!("| [`{0}`](#{0}) | {1} |\n", command.get_name(), cell(command.get_about()));
    }
    page += "\n## Global options\n\nThey may come before or after the command's name.\n";
    page += &table(cli.get_arguments().filter(|argument| argument.is_global_set()));
    page += "\n## Exit codes\n\n| Code | Meaning |\n|---|---|\n";
    for (code, meaning) in EXIT_CODES.lines().filter_map(|line| line.strip_prefix("  ")?.split_once(' ')) {
        page += &format!("| {code} | {} |\n", meaning.trim());
    }
    page.extend(commands.into_iter().map(|command| section(command, "##")));
    expect_test::expect_file![concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/commands.md")].assert_eq(&page);
}

/// The system tests run most of these. This also covers those that need a database or a public address.
#[test]
fn every_command_in_the_manual_is_one_that_parses() {
    let mut checked = 0;
    for entry in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs")).unwrap() {
        let page =
            String::from_utf8_lossy(&std::fs::read(entry.unwrap().path()).unwrap()).replace("HEX", &"0".repeat(64));
        let lines = page.split("```").filter_map(|block| block.strip_prefix("sh\n")).flat_map(str::lines);
        for line in lines.filter(|line| line.starts_with("a2a-ledger ") && !line.contains("fetch-model")) {
            let parsed = Cli::command().try_get_matches_from(shlex::split(line).unwrap());
            assert!(parsed.is_ok(), "{line}: {parsed:?}");
            checked += 1;
        }
    }
    assert!(checked > 15);
}

fn section(command: &Command, level: &str) -> String {
    let usage = command.clone().render_usage().to_string();
    let usage: Vec<_> = usage.trim_start_matches("Usage:").lines().map(str::trim).collect();
    let about = command.get_long_about().or(command.get_about()).map(ToString::to_string).unwrap_or_default();
    let own = command.get_arguments().filter(|argument| !argument.is_global_set() && argument.get_id() != "help");
    let inner = command.get_subcommands().map(|inner| section(inner, "###")).collect::<String>();
    format!("\n{level} {}\n\n{about}\n\n```text\n{}\n```\n{}{inner}", command.get_name(), usage.join("\n"), table(own))
}

fn table<'a>(arguments: impl Iterator<Item = &'a Arg>) -> String {
    let rows = arguments.filter(|argument| !argument.is_hide_set()).map(|argument| {
        let mut meaning = cell(argument.get_long_help().or(argument.get_help()));
        if argument.get_action().takes_values() {
            let choices: Vec<_> =
                argument.get_possible_values().iter().map(|value| value.get_name().to_owned()).collect();
            meaning.extend((!choices.is_empty()).then(|| format!(" [one of: {}]", choices.join(", "))));
            meaning
                .extend(argument.get_default_values().iter().map(|value| format!(" [default: {}]", value.display())));
        }
        format!("| `{}` | {meaning} |\n", cell(Some(argument)))
    });
    let rows: String = rows.collect();
    if rows.is_empty() { rows } else { format!("\n| Argument | Meaning |\n|---|---|\n{rows}") }
}

fn cell(text: Option<impl ToString>) -> String {
    text.map(|text| text.to_string().replace('\n', " ").replace('|', "\\|")).unwrap_or_default()
}
