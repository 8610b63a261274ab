//! `serve` is killed under load: many users give it commands through its socket, as the command line does.

use std::{cell::RefCell, time::Duration};

use a2a_ledger::{
    End, Reason, Status,
    console::Client,
    request::{EndConversation, Request, ResolveTurn, SendTurn, Verb},
};
use a2a_ledger_tests::{Running, soon};
use futures::future::join_all;
use serde_json::{Value, json};
use tokio::{sync::watch, time::sleep};

use super::{Round, TURNS, in_rounds};

pub(super) const USERS: usize = 32;

pub(super) struct Load<'a> {
    round: &'a Round,
    /// How many processes have said that they serve.
    pub lives: watch::Sender<usize>,
    /// How many commands have been answered.
    pub answers: watch::Sender<usize>,
    /// The URL of the latest process's gateway.
    pub gateway: RefCell<String>,
}

impl<'a> Load<'a> {
    pub fn new(round: &'a Round) -> Self {
        Self { round, lives: watch::Sender::new(0), answers: watch::Sender::new(0), gateway: RefCell::default() }
    }

    fn spawn(&self) -> Running {
        self.round.sandbox.spawn(&[
            "serve",
            "--listen",
            "127.0.0.1:0",
            "--gateway",
            "127.0.0.1:0",
            "--anonymous",
            "--json",
        ])
    }

    pub async fn serve(&self) -> Running {
        let mut service = self.spawn();
        let mut announced = String::new();
        while !announced.ends_with('}') {
            announced += &service.line().await;
        }
        let announced: Value = serde_json::from_str(&announced).unwrap();
        self.gateway.replace(announced["gateway"].as_str().unwrap().to_owned());
        self.lives.send_modify(|lives| *lives += 1);
        service
    }

    /// Kills one process after another, and gives the last, which is left to finish the work.
    pub async fn kill_all(&self, first: Running) -> Running {
        let mut service = first;
        while !self.round.is_over() {
            // Counted in answers, so that work gets done on a machine of any speed. With none, it is still recovering.
            let enough = *self.answers.borrow() + rand::random_range(0..USERS).saturating_sub(USERS / 4);
            soon(self.answers.subscribe().wait_for(|answers| *answers >= enough)).await.unwrap();
            self.kill_soon(service).await;
            if rand::random_ratio(1, 10) && !self.round.is_over() {
                self.kill_soon(self.spawn()).await;
            }
            service = self.serve().await;
        }
        service
    }

    async fn kill_soon(&self, service: Running) {
        sleep(Duration::from_millis(rand::random_range(0..40))).await;
        service.kill().await;
        self.round.kills.update(|kills| kills + 1);
    }

    /// Gives a command to one process after another, until one lives to answer it.
    async fn insist<V: Verb>(&self, client: &Client, request: Request<V>) -> Option<V::Response> {
        loop {
            let life = *self.lives.borrow();
            match soon(client.perform(&request)).await {
                Err(problem) if problem.reason == "writer_lost" => {
                    soon(self.lives.subscribe().wait_for(|lives| *lives > life)).await.unwrap();
                }
                // The turn was found after all, just as a person gave up on it.
                Err(problem) if problem.reason == "not_in_doubt" && V::NAME == ResolveTurn::NAME => return None,
                answer => {
                    self.answers.send_modify(|answers| *answers += 1);
                    return Some(
                        answer.unwrap_or_else(|problem| panic!("{} {}: {problem:?}", V::NAME, json!(request))),
                    );
                }
            }
        }
    }

    async fn converse(&self, client: &Client) {
        while !self.round.is_over() {
            let (id, agent) = self.round.next_conversation();
            let mut how = End::Done;
            for (key, state) in TURNS {
                let text = Some(format!("{key} for {id}"));
                let mut send = Request::on(&id, SendTurn { agent: Some(agent.into()), text, ..SendTurn::default() });
                send.scope.key = Some(key.to_owned());
                let turn = self.insist(client, send).await.unwrap().turn;
                self.round.acknowledged.borrow_mut().push(json!(turn));
                if turn.escalation.is_some_and(|escalation| escalation.reason == Reason::InDoubt) {
                    // Or else each later process would look for it again, and soon do little else.
                    let drop = ResolveTurn { turn: turn.turn, resend: false, drop: true, task: None };
                    self.insist(client, Request::on(&id, drop)).await;
                    how = End::Escalated;
                    break;
                }
                assert_eq!(turn.state.as_str(), state, "{turn:?}");
            }
            let ended = self.insist(client, Request::on(&id, EndConversation { how })).await.unwrap();
            assert_eq!(ended.status, Status::from(how));
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Python and Node"]
async fn kills_under_load_duplicate_nothing_and_lose_nothing() {
    let cut_short = in_rounds(10, async |round| {
        let load = Load::new(round);
        let first = load.serve().await;
        let client = Client::connect(round.sandbox.ledger()).await.expect("it serves its socket");
        let (last, _) = tokio::join!(load.kill_all(first), join_all((0..USERS).map(|_| load.converse(&client))));
        last.kill().await;
    })
    .await;
    assert!(cut_short > 1.0, "there was no load: a kill cut {cut_short} turns short");
}
