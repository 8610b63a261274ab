//! `agents` and `completions`, which help with setting up.

use std::collections::BTreeMap;

use a2a_ledger::{AgentCheck, Recoverability};
use clap::CommandFactory;
use clap_complete::Shell;
use serde_json::json;

use crate::{
    Cli,
    context::Context,
    error::{Error, Exit, Result},
    output::{Line, Output, Text, accent, bad, bold, dim, good, warn},
};

/// Check each agent, and how well a lost reply can be recovered
///
/// It fetches the card and lists one task. It sends no message and does not touch the ledger. The exit code is 1 if
/// any agent cannot be used.
#[derive(clap::Args)]
pub struct AgentsArgs {
    /// Check only these agents
    #[arg(value_name = "AGENT")]
    agents: Vec<String>,
    /// Instead, list from the ledger each time that an agent was added, replaced or removed while it ran
    #[arg(long)]
    changes: bool,
}

fn changes(only: &[String], cx: &Context) -> Result<Output> {
    let mut changes = cx.reader()?.agent_changes()?;
    changes.retain(|it| only.is_empty() || only.iter().any(|name| it.agent == name.as_str()));
    let rows = changes.iter().map(|it| {
        let reason = it.reason.as_deref().unwrap_or_default();
        [
            dim(it.time.readable()),
            bold(&it.agent),
            it.change.as_str().into(),
            (&it.url).into(),
            (&it.by).into(),
            reason.into(),
        ]
    });
    let mut text = Text::new();
    match changes.is_empty() {
        true => text.line("No agent has changed while the ledger ran."),
        false => text.table(&["TIME", "AGENT", "CHANGE", "URL", "BY", "REASON"], rows.collect::<Vec<_>>()),
    };
    Ok(Output::new(&json!({ "changes": changes }), text))
}

pub async fn agents(args: AgentsArgs, cx: &Context) -> Result<Output> {
    if args.changes {
        return changes(&args.agents, cx);
    }
    let config = cx.config()?;
    let names: Vec<_> =
        if args.agents.is_empty() { config.agents.keys().collect() } else { args.agents.iter().collect() };
    if names.is_empty() {
        return Err(Error::usage("no_agents", "No agent is configured").hint(
            "Name a file with --config, or write a2a-ledger.toml:\n[agents.flights]\nurl = \"http://127.0.0.1:9001\"",
        ));
    }
    names.iter().try_for_each(|name| config.require(name))?;

    let checks = names.iter().map(async |&name| (name, config.agents[name].check().await));
    let checks: BTreeMap<_, _> = futures::future::join_all(checks).await.into_iter().collect();
    let mut text = Text::new();
    for (index, (name, check)) in checks.iter().enumerate() {
        if index > 0 {
            text.blank();
        }
        describe(&mut text, name, check);
    }
    let exit = if checks.values().any(|check| check.problem.is_some()) { Exit::Failed } else { Exit::Done };
    Ok(Output::new(&json!({ "agents": checks }), text).with_exit(exit))
}

fn describe(text: &mut Text, name: &str, check: &AgentCheck) {
    let verdict = if check.problem.is_some() { bad("cannot be used") } else { good("ready") };
    text.line(bold(name) + "  " + verdict + "  " + dim(&check.url));
    let label = |label: &str| dim(format!("  {label:<10}"));
    if let Some(title) = &check.title {
        let version = check.version.as_ref().map(|version| format!(" {version}")).unwrap_or_default();
        text.line(label("Card") + Line::from(format!("{title}{version}")).clipped(100));
    }
    if !check.skills.is_empty() {
        text.line(label("Skills") + Line::from(check.skills.join(", ")).clipped(100));
    }
    if let Some(route) = &check.route {
        let following = if route.streaming { "streamed" } else { "polled" };
        let tenant = route.tenant.as_ref().map(|tenant| format!(", tenant {tenant}")).unwrap_or_default();
        let how = format!("A2A {} over {}, {following}{tenant}, at ", route.protocol, route.binding);
        text.line(label("Calls") + how + accent(&route.endpoint));
        if let Some(key) = &route.signed_by {
            text.line(label("Card") + format!("signed with the key {key:?}"));
        }
    }
    if let Some(problem) = &check.problem {
        text.line(label("Problem") + problem);
        return;
    }
    let recovery = match check.recovery {
        Recoverability::ByContext => good("a lost reply is looked up by its task or context"),
        Recoverability::ByScan => good("a lost reply is looked up; a thread's first takes a scan of recent tasks"),
        Recoverability::AnswersOnly => {
            warn("it does not list tasks, so only a lost reply to an answer can be looked up")
        }
        _ => warn("not known"),
    };
    text.line(label("Recovery") + recovery);
    text.line(label("In doubt") + check.on_doubt);
    text.lines(check.advice.iter().map(|advice| label("Advice") + advice));
}

/// Print a completion script for your shell
///
/// For bash, add `source <(a2a-ledger completions bash)` to ~/.bashrc.
#[derive(clap::Args)]
pub struct CompletionsArgs {
    /// The shell to complete for
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub async fn completions(args: CompletionsArgs, _: &Context) -> Result<Output> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "a2a-ledger", &mut script);
    // For bash, clap_complete spells the hyphen in our name in two ways, and the script then knows no command's flags.
    let script = String::from_utf8_lossy(&script).replace("a2a__subcmd__ledger", "a2a__ledger");
    let mut text = Text::new();
    text.block("", &script);
    Ok(Output::new(&json!({"shell": args.shell.to_string(), "script": script}), text))
}
