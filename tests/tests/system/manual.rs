//! Runs the commands that the README and the manual show, and follows their links.

use std::{fs, path::Path};

use a2a_ledger::testing::{TestAgent, lisbon};
use a2a_ledger_tests::{Output, Running, Sandbox, soon};
use regex_lite::Regex;
use serde_json::Value;

pub const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

fn page(path: impl AsRef<Path>) -> String {
    fs::read_to_string(Path::new(ROOT).join(path)).unwrap()
}

/// A page's code blocks in one language.
pub fn blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    page.split("```").skip(1).step_by(2).filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

/// The commands in a page's console blocks, each with the output that the page shows for it.
pub fn steps(page: &str) -> impl Iterator<Item = (&str, &str)> {
    let steps = blocks(page, "console").flat_map(|block| block.split("$ ").skip(1));
    steps.map(|step| step.split_once('\n').unwrap())
}

/// Whether the output has each line that the page shows, in order. On the page, `…` is any text.
pub fn shows(output: &str, page: &str) -> bool {
    let squeezed = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    let mut lines = output.lines().map(squeezed);
    page.lines().map(squeezed).filter(|line| !["", "…"].contains(&line.as_str())).all(|line| {
        let pattern = Regex::new(&format!("^{}$", regex_lite::escape(&line).replace('…', ".*"))).unwrap();
        lines.any(|line| pattern.is_match(&line))
    })
}

/// Starts a line that calls the program.
pub fn start(sandbox: &Sandbox, line: &str) -> Running {
    let words = shlex::split(line.strip_prefix("a2a-ledger ").unwrap()).unwrap();
    sandbox.spawn(&Vec::from_iter(words.iter().map(String::as_str)))
}

/// Runs such a line, which must succeed.
async fn run(sandbox: &Sandbox, line: &str) -> Output {
    start(sandbox, line).finish().await.exits(0)
}

async fn with_flights() -> (Sandbox, TestAgent) {
    let sandbox = Sandbox::new();
    let flights = TestAgent::scripted(lisbon::flights()).start().await.unwrap();
    sandbox.configure(format!("[agents.flights]\nurl = '{}'", flights.url()));
    (sandbox, flights)
}

#[tokio::test]
async fn the_readmes_first_conversation_goes_as_it_shows() {
    let sandbox = Sandbox::new();
    let readme = page("README.md");
    let mut agent = sandbox.spawn(&["--json", "demo", "--agent", "flights", "--listen", "127.0.0.1:0"]);
    let url = agent.line().await.parse::<Value>().unwrap()["url"].take();
    sandbox.configure(blocks(&readme, "toml").next().unwrap().replace("http://127.0.0.1:9001", url.as_str().unwrap()));

    for (command, expected) in steps(&readme) {
        let output = run(&sandbox, command).await;
        assert!(shows(&output.stdout, expected), "{output:?}");
    }
    assert_eq!(sandbox.stored("trip").turns_used(), 2);
}

#[tokio::test]
async fn the_commands_for_evidence_backups_audit_and_erasure_work_in_order() {
    let (sandbox, _flights) = with_flights().await;
    for line in [
        "open trip-7 --subject ada@example.org",
        "send trip-7 flights 'To Lisbon'",
        "send trip-7 flights Berlin",
        "end trip-7 --as done",
        "open order-1042",
    ] {
        run(&sandbox, &format!("a2a-ledger {line}")).await;
    }
    let key = sandbox.reader().checkpoint().unwrap().signer().to_string();

    for name in ["evidence", "backups", "audit", "erasure"] {
        let page = page(format!("docs/{name}.md")).replace("HEX", &key);
        let lines: Vec<_> = blocks(&page, "sh").flat_map(str::lines).collect();
        assert!(!lines.is_empty(), "{name}");
        for line in lines {
            if line.starts_with("a2a-ledger ") {
                run(&sandbox, line).await;
            } else {
                let mut shell = tokio::process::Command::new("sh");
                assert!(soon(shell.args(["-c", line]).current_dir(sandbox.path()).status()).await.unwrap().success());
            }
        }
    }
    assert_eq!(sandbox.json(2, &["show", "trip-7"]).await["error"]["reason"], "erased");
    assert_eq!(sandbox.json(0, &["show", "trip-7", "--ledger", "backups/monday"]).await["status"], "done");
}

#[tokio::test]
async fn the_request_on_the_page_for_the_api_takes_a_turn() {
    let (sandbox, _flights) = with_flights().await;
    let mut service = sandbox.spawn(&["serve", "--listen", "127.0.0.1:0", "--json"]);
    let said: Value = service.line().await.parse().unwrap();
    let curl = blocks(&page("docs/api.md"), "sh").next().unwrap().replace("\\\n", "");
    let curl = curl.replace("localhost:7420", said["url"].as_str().unwrap());
    let words = shlex::split(&curl.replace("$TOKEN", said["token"].as_str().unwrap())).unwrap();

    let request = words[2..].chunks(2).fold(crate::console::http().post(&words[1]), |request, option| {
        match (option[0].as_str(), option[1].split_once(": ")) {
            ("-H", Some((name, value))) => request.header(name, value),
            ("--json", _) => request.body(option[1].clone()),
            _ => panic!("{option:?}"),
        }
    });
    let turn: Value = soon(request.send()).await.unwrap().text().await.unwrap().parse().unwrap();
    assert_eq!(turn["state"], "input_required", "{turn}");
}

#[test]
fn every_link_leads_somewhere_and_the_readme_lists_every_page() {
    let link = Regex::new(r"\]\(([^):#]*)(?:#([^)]*))?\)").unwrap();
    let readme = page("README.md");
    let files = fs::read_dir(Path::new(ROOT).join("docs")).unwrap().map(|entry| entry.unwrap().file_name());
    let manual: Vec<_> =
        files.map(|name| format!("docs/{}", name.display())).filter(|it| it.ends_with(".md")).collect();
    manual.iter().for_each(|name| assert!(readme.contains(&format!("({name})")), "{name}"));

    let anchor = |heading: &str| {
        let kept = heading.trim_start_matches('#').trim().chars().filter(|c| c.is_alphanumeric() || " -_".contains(*c));
        kept.collect::<String>().to_lowercase().replace(' ', "-")
    };
    for name in manual.iter().map(String::as_str).chain(["README.md", "CONTRIBUTING.md", "TESTING.md"]) {
        let here = Path::new(ROOT).join(name);
        for found in link.captures_iter(&page(name)) {
            let target = if found[1].is_empty() { here.clone() } else { here.with_file_name(&found[1]) };
            let has = |wanted| page(&target).lines().any(|line| line.starts_with('#') && anchor(line) == wanted);
            assert!(target.exists() && found.get(2).is_none_or(|it| has(it.as_str())), "{name}: {}", &found[0]);
        }
    }
}
