//! The hosted agent's own code, which notes all that it does.

use a2a_ledger::{
    TaskState,
    host::{self, Done, Turn, Worker},
};

use crate::world::{Env, Sim, World, sleep};

/// A task whose first message starts with this is passed on to another agent.
pub const DELEGATE: &str = "Delegate";

pub struct Concierge<const RERUNNABLE: bool>(pub Sim);

/// One call of the worker.
#[derive(Clone)]
pub struct WorkerRun {
    pub caller: String,
    pub message: String,
    /// What it has tried to report. Each message has an artifact of its own, with the message's id.
    pub output: String,
    /// The states that the outcome which it returned can stand for. Empty until it returns.
    pub endings: Vec<TaskState>,
    /// When its future last made progress.
    pub active_at: u64,
    /// Whether it was told that its index is in the context's state.
    pub in_context: bool,
}

/// A run, as the worker sees it.
struct Shift<'a> {
    sim: &'a Sim,
    index: usize,
}

impl<const RERUNNABLE: bool> Worker for Concierge<RERUNNABLE> {
    const RERUNNABLE: bool = RERUNNABLE;

    async fn work(&self, turn: Turn) -> host::Result<Done> {
        let shift = Shift::begin(&self.0, &turn);
        let request = turn.history().first().unwrap_or(turn.message()).text();
        let done =
            if request.starts_with(DELEGATE) { shift.delegate(turn, request).await } else { shift.serve(turn).await };
        done.inspect_err(|_| shift.note(|run, _| run.endings = vec![TaskState::Failed]))
    }
}

impl<'a> Shift<'a> {
    fn begin(sim: &'a Sim, turn: &Turn) -> Self {
        let World { env, hosting, .. } = &mut *sim.world();
        let caller = turn.caller().expect("every caller is known").to_owned();
        let message = turn.message().id.to_string();
        env.trace(format_args!("   the worker runs {message} of {caller}"));
        if hosting.runs.iter().any(|run| run.caller == caller && run.message == message) {
            env.count("hosted: a turn runs again");
        }
        hosting.runs.push(WorkerRun {
            caller,
            message,
            output: String::new(),
            endings: Vec::new(),
            active_at: env.now,
            in_context: false,
        });
        Self { sim, index: hosting.runs.len() - 1 }
    }

    fn note<T>(&self, note: impl FnOnce(&mut WorkerRun, &mut Env) -> T) -> T {
        let World { env, hosting, .. } = &mut *self.sim.world();
        hosting.runs[self.index].active_at = env.now;
        note(&mut hosting.runs[self.index], env)
    }

    async fn serve(&self, turn: Turn) -> host::Result<Done> {
        turn.progress("Looking").await?;
        for _ in 0..self.note(|_, env| env.dice.within(0..4)) {
            sleep(self.note(|_, env| env.dice.spread(12))).await;
            let chunk = self.note(|run, env| {
                // The message may be a secret, and the token is one.
                let chunk =
                    format!("{} for {} by {} ", env.dice.word(), turn.text(), turn.bearer().unwrap_or("nobody"));
                run.output += &chunk;
                chunk
            });
            turn.chunk(turn.message().id.to_string(), chunk).await?;
        }
        turn.update_context(|runs: &mut Vec<usize>| runs.push(self.index)).await?;
        let choice = self.note(|run, env| {
            run.in_context = true;
            env.dice.within(0..12)
        });
        let (state, done) = match choice {
            0..3 => (TaskState::InputRequired, turn.request_input("Which day?")),
            3..6 => (TaskState::AuthRequired, turn.request_authorization("Please sign in")),
            6 => (TaskState::Rejected, turn.reject("Not here")),
            7 => return Err(format!("nothing came of {}", turn.text()).into()),
            8 => (TaskState::Completed, turn.reply("Noted")),
            _ => (TaskState::Completed, turn.complete()),
        };
        self.note(|run, _| run.endings = vec![state]);
        Ok(done)
    }

    async fn delegate(&self, turn: Turn, request: String) -> host::Result<Done> {
        use TaskState::{AuthRequired, Completed, Failed, InputRequired};
        let conversation = turn.conversation().await?;
        let outcome = turn.relay(conversation.send("flights", request).key("flights")).await?;
        self.note(|run, env| {
            env.count("hosted: passes on another agent's outcome");
            run.endings = vec![AuthRequired, Completed, Failed, InputRequired];
        });
        Ok(turn.pass_up(outcome))
    }
}
