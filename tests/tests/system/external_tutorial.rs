//! Follows `docs/tutorial.md` as its reader does, with the page's own agent, files and commands.

use std::fs;

use a2a_ledger_tests::{Running, Sandbox, eventually, external, free_port};
use tokio::{net::TcpStream, process::Command};

use crate::manual::{ROOT, blocks, shows, start, steps};

const PAGE: &str = include_str!("../../../docs/tutorial.md");
/// The agent's port on the page. Each run takes a free one.
const PORT: &str = "9001";

#[tokio::test]
#[ignore = "needs the agents that tests/external.sh installs"]
async fn the_tutorial_goes_as_it_shows() {
    let port = free_port();
    let page = PAGE.replace(PORT, &port.to_string());
    let sandbox = Sandbox::new();
    let [configuration, strict] = Vec::from_iter(blocks(&page, "toml"))[..] else { panic!("it has two files") };
    sandbox.configure(configuration);
    fs::write(sandbox.path().join("strict.toml"), strict).unwrap();
    let mut agent = start_agent(&page, port).await;

    let (online, offline) = page.split_once("Stop the agent").unwrap();
    let mut background = None;
    let mut codes = Vec::new();
    for (command, expected) in steps(online) {
        if let Some(command) = command.strip_suffix(" &") {
            background = Some(start(&sandbox, command));
        } else if command == "kill -9 $!" {
            assert!(page.contains(&format!("`{}`", agent.line().await)));
            // A person is slower than the commit that links the turn to its task.
            sandbox.until_following("trip", 2).await;
            background.take().unwrap().kill().await;
            agent.write("\n").await;
        } else {
            codes.push(check(&sandbox, command, expected).await);
        }
    }
    agent.start_kill();
    assert_eq!(agent.finish().await.stdout, "Paying.\n", "it books no second time, and pays once");

    for (command, expected) in steps(offline) {
        codes.push(check(&sandbox, command, expected).await);
    }
    // The refusal and the held turn exit with 3, and the what-if with 1.
    assert_eq!(codes, [0, 0, 0, 0, 0, 0, 0, 3, 0, 3, 0, 0, 0, 0, 1]);
}

/// Runs the page's agent on the installed ADK, which must be the version that the page names.
async fn start_agent(page: &str, port: u16) -> Running {
    let setup = blocks(page, "sh").next().unwrap();
    let installed = fs::read_to_string(external("adk/installed")).unwrap();
    let version = installed.lines().find_map(|line| line.strip_prefix("google-adk==")).unwrap();
    assert!(setup.contains(&format!("'google-adk[a2a]=={version}'")));

    let args = setup.lines().last().unwrap().split(' ').skip(1);
    let agent = Running::start(Command::new(external("adk/bin/python")).args(args).current_dir(ROOT));
    eventually(async || TcpStream::connect(("127.0.0.1", port)).await.ok()).await;
    agent
}

/// Runs a command, which must print what the page shows, and gives its exit code.
async fn check(sandbox: &Sandbox, command: &str, expected: &str) -> i32 {
    let output = start(sandbox, command).finish().await;
    assert!(shows(&format!("{}{}", output.stdout, output.stderr), expected), "{output:?}");
    output.code.unwrap()
}
