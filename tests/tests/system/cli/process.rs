//! The binary among other programs: pipes, colour, signals and shells.

use std::{io, process::Stdio};

use a2a_ledger_tests::{Running, Sandbox, soon};

#[tokio::test]
async fn json_is_one_document_whatever_happens() {
    let sandbox = Sandbox::new();
    for args in [&[][..], &["nope"], &["show"], &["show", "a", "b"], &["list", "--limit", "0"], &["stats"]] {
        let printed = sandbox.json(2, args).await;
        assert!(printed["error"]["reason"].is_string() && printed["error"]["message"].is_string(), "{printed}");
    }
    assert!(sandbox.json(0, &["send", "--help"]).await["help"].as_str().unwrap().contains("--no-wait"));
    assert_eq!(sandbox.json(0, &["--version"]).await["version"], env!("CARGO_PKG_VERSION"));

    std::fs::write(sandbox.path().join("file"), "").unwrap();
    assert!(sandbox.json(1, &["open", "trip", "--ledger", "file/ledger"]).await["error"].is_object());
}

#[tokio::test]
async fn a_closed_pipe_ends_a_command_in_silence_and_keeps_its_exit_code() {
    let sandbox = Sandbox::new();
    sandbox.json(0, &["open", "trip"]).await;
    for (args, code) in [(&["show", "trip"][..], 0), (&["log", "trip", "--follow"], 0), (&["show", "x", "--json"], 2)] {
        let (reader, writer) = io::pipe().unwrap();
        drop(reader);
        let child = sandbox.command(args).stdout(writer).stderr(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        let output = soon(child.wait_with_output()).await.unwrap();
        assert_eq!((output.status.code(), &output.stderr[..]), (Some(code), &b""[..]), "{args:?}");
    }
}

#[tokio::test]
async fn no_color_wins_over_forced_colour() {
    let sandbox = Sandbox::new();
    for (no_color, coloured) in [("", true), ("1", false)] {
        let mut command = sandbox.command(&["open", "trip"]);
        let output = Running::start(command.env("CLICOLOR_FORCE", "1").env("NO_COLOR", no_color)).finish().await;
        assert_eq!(output.stdout.contains('\u{1b}'), coloured, "{output:?}");
    }
}

#[tokio::test]
async fn each_shell_can_complete_commands_and_flags() {
    for shell in ["bash", "zsh", "fish", "PowerShell"] {
        let script = Sandbox::new().run(&["completions", shell]).await.exits(0).stdout;
        assert!(script.contains("recover") && script.contains("dry-run"), "{shell}");
    }
}

#[cfg(unix)]
#[tokio::test]
async fn bash_completes_what_follows_a_commands_name() {
    let script = Sandbox::new().run(&["completions", "bash"]).await.exits(0).stdout;
    for (before, word, offered) in [
        ("", "inb", "inbox"),
        ("send", "--no", "--no-wait"),
        ("who-knows", "--f", "--fact"),
        ("end c --as", "d", "done"),
    ] {
        let mut bash = Running::start(&mut tokio::process::Command::new("bash"));
        let words = format!("COMP_WORDS=(a2a-ledger {before} {word}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))");
        let tab = format!("_a2a__ledger a2a-ledger {word} ${{COMP_WORDS[COMP_CWORD - 1]}}");
        bash.write(format!("{script}\n{words}\n{tab}\necho \"${{COMPREPLY[@]}}\"\n")).await;
        assert_eq!(bash.finish().await.exits(0).stdout.trim(), offered);
    }
}

#[tokio::test]
async fn a_mistyped_url_or_a_dash_makes_nothing_on_disk() {
    let sandbox = Sandbox::new();
    sandbox.json(0, &["open", "trip"]).await;
    let url = "postgresql+psycopg://app:hunter2@127.0.0.1/trips";
    let elsewhere = ["open trip", "list", "recover", "reindex", "demo"].map(|command| format!("{command} --ledger"));
    for command in elsewhere.iter().map(String::as_str).chain(["backup", "migrate"]) {
        let error = sandbox.json(2, &Vec::from_iter(command.split(' ').chain([url]))).await;
        assert!(error["error"]["reason"] == "bad_setting" && !error.to_string().contains("hunter2"), "{error}");
    }
    assert_eq!(sandbox.json(2, &["report", "trip", "--out", "-"]).await["error"]["reason"], "usage");
    assert_eq!(std::fs::read_dir(sandbox.path()).unwrap().count(), 1);
}

#[cfg(unix)]
#[tokio::test]
async fn ctrl_c_stops_the_wait_and_not_the_task() {
    use a2a_ledger::testing::{Gate, Steps, TestAgent};

    let gate = Gate::new();
    let waiting = gate.clone();
    let agent = TestAgent::scripted(move |_| Steps::new().wait(&waiting).complete()).start().await.unwrap();
    let sandbox = Sandbox::new();
    sandbox.configure_agent(agent.url(), "");
    let sender = sandbox.spawn(&["send", "job", "agent", "Work", "--json"]);
    soon(gate.reached(1)).await;

    let signal = std::process::Command::new("sh").args(["-c", &format!("kill -INT {}", sender.id())]).status();
    assert!(signal.unwrap().success());
    assert_eq!(sender.finish().await.ends_by_ctrl_c().json()["error"]["reason"], "interrupted");

    gate.open();
    assert_eq!(sandbox.json(0, &["recover"]).await["turns"][0]["state"], "completed");
    assert_eq!(agent.journal().ran.len(), 1);
}
