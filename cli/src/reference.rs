//! Keeps `docs/commands.md` equal to the help. To write it afresh, run the tests with `UPDATE_EXPECT=1`.

use std::collections::BTreeSet;

use clap::{Arg, Command, CommandFactory};

use crate::{
    Cli,
    help::{EXIT_CODES, by_job},
};

/// An argument that this many commands have is explained once.
const COMMON: usize = 3;

const INTRODUCTION: &str = "\
# Commands

This page is generated from `a2a-ledger --help`, which also has examples.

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
    let all = Vec::from_iter(cli.get_subcommands().flat_map(own_arguments).map(explained));
    let count = |line: &String| all.iter().filter(|other| *other == line).count();
    let common = BTreeSet::from_iter(all.iter().filter(|line| count(line) >= COMMON).cloned());

    let mut page =
        format!("{INTRODUCTION}\n## Global options\n\nThey may come before or after the command's name.\n\n");
    page.extend(cli.get_arguments().filter(|argument| argument.is_global_set()).map(explained));
    page += "\n## Common arguments\n\n";
    page.extend(common.iter().cloned());
    page += "\n## Exit codes\n\n";
    for (code, meaning) in EXIT_CODES.lines().filter_map(|line| line.strip_prefix("  ")?.split_once(' ')) {
        page += &format!("- {code}: {}\n", meaning.trim());
    }
    for (job, commands) in by_job(&cli) {
        page += &format!("\n## {job}\n");
        // The page is the same whatever features are on. `docs/loops.md` describes the command that needs one.
        let listed = commands.into_iter().filter(|command| command.get_name() != "fetch-model");
        page.extend(listed.map(|command| section(command, "###", &common)));
    }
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

fn section(command: &Command, level: &str, common: &BTreeSet<String>) -> String {
    let usage = command.clone().render_usage().to_string().replace(" [OPTIONS]", "");
    let mut usage = usage.trim_start_matches("Usage:").trim().to_owned();
    let mut list = String::new();
    for argument in own_arguments(command) {
        let line = explained(argument);
        if !common.contains(&line) {
            list += &line;
        } else if let Some(long) = argument.get_long().filter(|long| !usage.contains(&format!("--{long} "))) {
            usage += &format!(" [--{long}]");
        }
    }
    let about = command.get_long_about().or(command.get_about()).unwrap_or_default().to_string();
    let about = about.replacen("\n\n", ". ", 1);
    let own = format!("{level} {}\n\n`{usage}`\n\n{}.\n\n{list}", command.get_name(), about.trim_end_matches('.'));
    let inner = command.get_subcommands().map(|inner| section(inner, "####", common));
    format!("\n{}\n{}", own.trim_end(), String::from_iter(inner))
}

fn own_arguments(command: &Command) -> impl Iterator<Item = &Arg> {
    // A global option is in every command below the one that declares it, and belongs to that one.
    let is_everywhere = |argument: &Arg| Cli::command().get_arguments().any(|it| it.get_id() == argument.get_id());
    let is_own = move |it: &Arg| !it.is_global_set() || (command.has_subcommands() && !is_everywhere(it));
    command.get_arguments().filter(move |it| is_own(it) && !it.is_hide_set() && it.get_id() != "help")
}

fn explained(argument: &Arg) -> String {
    let mut meaning = argument.get_long_help().or(argument.get_help()).unwrap_or_default().to_string();
    if argument.get_action().takes_values() {
        let choices = Vec::from_iter(argument.get_possible_values().iter().map(|value| value.get_name().to_owned()));
        if !choices.is_empty() && !argument.is_hide_possible_values_set() {
            meaning += &format!(" [one of: {}]", choices.join(", "));
        }
        meaning.extend(argument.get_default_values().iter().map(|value| format!(" [default: {}]", value.display())));
    }
    format!("- `{argument}`: {}\n", meaning.replace('\n', " "))
}
