//! A run of commands, kept as a person at the terminal would see it.

use std::{collections::HashMap, sync::LazyLock};

use a2a_ledger::testing::{TestAgent, lisbon};
use a2a_ledger_tests::{Output, Sandbox, trip};
use projections::Lookup;
use regex_lite::{Captures, Regex};

#[derive(Default)]
pub struct Session {
    pub sandbox: Sandbox,
    transcript: String,
}

impl Session {
    /// With the two agents of the Lisbon trip, which are given back so that they keep running.
    pub async fn in_lisbon(settings: &str) -> (Self, TestAgent, TestAgent) {
        let flights = TestAgent::scripted(lisbon::flights()).start().await.unwrap();
        let hotels = TestAgent::scripted(lisbon::hotels()).start().await.unwrap();
        let session = Self::default();
        trip::configure(&session.sandbox, flights.url(), hotels.url(), settings);
        (session, flights, hotels)
    }

    /// Runs a command written as in a shell, without the program's name.
    pub async fn run(&mut self, line: &str) -> Output {
        self.run_with(line, "").await
    }

    pub async fn run_with(&mut self, line: &str, stdin: impl AsRef<[u8]>) -> Output {
        let words = shlex::split(line).expect("balanced quotes");
        let mut command = self.sandbox.command(&words.iter().map(String::as_str).collect::<Vec<_>>());
        let mut running =
            a2a_ledger_tests::Running::start(command.env("USER", "operator").env_remove("CLICOLOR_FORCE"));
        running.write(stdin).await;
        let output = running.finish().await;
        self.transcript += &format!("$ a2a-ledger {line}\n{}", output.stdout);
        self.transcript
            .extend(output.stderr.lines().map(|line| format!("[stderr] {line}").trim_end().to_owned() + "\n"));
        self.transcript += &format!("[exit {}]\n\n", output.code.expect("it was not killed"));
        output
    }

    /// The task that a turn started or continued.
    pub fn task(&self, id: &str, turn: usize) -> String {
        self.sandbox.stored(id).turns()[turn - 1].task.as_ref().expect("the turn has a task").to_string()
    }

    /// Compares all that was printed with `snapshots/NAME.txt`.
    #[track_caller]
    pub fn matches(&self, name: &str) {
        let path = format!("{}/tests/system/cli/snapshots/{name}.txt", env!("CARGO_MANIFEST_DIR"));
        expect_test::expect_file![path].assert_eq(&normalized(&self.transcript));
    }
}

/// Ids are numbered in order of appearance and keep their length, so columns stay aligned. Whatever depends on the
/// clock, on polling or on the operating system gets a fixed stand-in.
fn normalized(transcript: &str) -> String {
    static IDS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\b(?:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{32}|[0-9a-f]{6}-\d+)\b").unwrap()
    });
    let mut numbers = HashMap::new();
    let text = IDS.replace_all(transcript, |id: &Captures| {
        let next = numbers.len() + 1;
        format!("{:0>1$}", numbers.entry(id[0].to_owned()).or_insert(next), id[0].len())
    });
    let stand_ins = [
        (r"(?m)^ *#\d+  ", "  #N  "),
        (r"(record \d+ of) \d+", "$1 N"),
        (r"(Extended .* deadline in) \d+h( \d+m)?", "$1 a while"),
        (r"\d{4}-\d\d-\d\d", "YYYY-MM-DD"),
        (r"\d\d:\d\d:\d\d(\.\d+)?", "hh:mm:ss"),
        (r"(for|again in) (\d[\d.]*m?s|\d+m( \d+s)?)\b", "$1 a moment"),
        (r"\d[\d.]*m?s after", "a moment after"),
        (r"127\.0\.0\.1:\d{5}", "127.0.0.1:PORT"),
        (r" \(os error \d+\)", ""),
    ];
    let replace = |text: String, (pattern, with)| Regex::new(pattern).unwrap().replace_all(&text, with).into_owned();
    stand_ins.into_iter().fold(text.into_owned(), replace)
}
