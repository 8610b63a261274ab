//! Labels, the agents that a conversation may use, and what it has had.

use projections::{Bounds, Had};

use super::*;

impl Story {
    fn reopen(&mut self, bounds: Bounds) -> CommandResult {
        self.command(StoredCommand::Open {
            id: "trip".to_owned(),
            subjects: Default::default(),
            budget: Budget::default(),
            lifetime: secs(1),
            seed: Seed(1),
            trace: Seed(2),
            bounds,
        })
    }
}

fn tenant(name: &str) -> Bounds {
    Bounds { labels: [("tenant".to_owned(), name.to_owned())].into(), ..Bounds::default() }
}

fn only(agent: &str) -> Bounds {
    Bounds { agents: Some([agent.into()].into()), ..Bounds::default() }
}

#[test]
fn a_label_can_be_added_and_repeated_but_never_changed() {
    let mut story = Story::new();
    story.reopen(tenant("acme")).unwrap();
    assert_eq!(story.events, [Event::Labeled { labels: tenant("acme").labels }]);
    story.reopen(tenant("acme")).unwrap();
    assert_eq!(story.events, []);
    assert_eq!(refusal(story.reopen(Bounds { agents: only(FLIGHTS).agents, ..tenant("globex") })), "label_changed");
    assert_eq!(story.events, []);
}

#[test]
fn a_confined_caller_cannot_take_a_conversation_by_labeling_it() {
    let confined = |name| Bounds { confining: ["tenant".to_owned()].into(), ..tenant(name) };
    let mut story = Story::new();
    assert_eq!(refusal(story.reopen(confined("acme"))), "id_taken");
    story.reopen(tenant("acme")).unwrap();
    story.reopen(confined("acme")).unwrap();
    assert_eq!(refusal(story.reopen(confined("globex"))), "id_taken");
}

#[test]
fn only_the_listed_agents_are_sent_to_and_the_list_never_changes() {
    let mut story = Story::asked();
    assert_eq!(refusal(story.reopen(only("hotels"))), "agents_fixed");
    story.reopen(only(FLIGHTS)).unwrap();
    story.reopen(Bounds::default()).unwrap();
    assert_eq!(refusal(story.reopen(only("hotels"))), "agents_fixed");
    assert_eq!((refusal(story.send("hotels", "A room")), story.events.len()), ("agent_not_allowed", 0));
    assert_eq!(story.answer(1, "Berlin"), turn(2));
}

#[test]
fn a_retry_is_no_resend_and_a_doubt_is_remembered_once_it_is_settled() {
    let mut story = Story::new();
    story.send(FLIGHTS, "To Lisbon").unwrap();
    story.fail(1, FailureKind::Unreachable);
    story.now = story.now + secs(60);
    story.fail(1, FailureKind::Unknown);
    assert_eq!(Vec::from_iter(story.state.had()), [Had::Doubt]);
    story.resolve(1, Resolution::Resend).unwrap();
    story.deliver(1, "t1", asking("q1", "From where?"));
    assert_eq!(Vec::from_iter(story.state.had()), [Had::Doubt, Had::Resend]);
}
