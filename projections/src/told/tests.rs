use serde_json::{Value, json};

use super::{AgentTold, Told};
use crate::{
    Artifact, ArtifactRef, ContextReason, ConversationState, Delivery, Disclosure, Ending, Envelope, Event, Failure,
    FailureKind, Lookup, Origin, Part, Source, Timestamp, TurnNumber, TurnTarget,
};

#[derive(Default)]
struct Story(ConversationState);

impl Story {
    fn then(&mut self, event: Event) -> &mut Self {
        self.0.apply(&event, Timestamp::default()).unwrap();
        self
    }

    fn fact(&mut self, name: &str, value: impl Into<Value>) -> &mut Self {
        self.then(Event::FactRecorded { name: name.into(), value: value.into(), source: Source::Caller })
    }

    fn last(&self) -> TurnNumber {
        self.0.turns().last().unwrap().number
    }

    fn send(&mut self, text: &str, disclosures: Vec<Disclosure>) -> &mut Self {
        let turn = self.0.next_turn();
        let parts = vec![Part::text(text)];
        let agent = "hotels".into();
        let message_id = "m".into();
        let origin = Origin::Caller;
        let target = TurnTarget::New;
        let (secret, extras, detached) = Default::default();
        self.then(Event::TurnAccepted {
            turn,
            agent,
            message_id,
            origin,
            target,
            parts,
            disclosures,
            secret,
            extras,
            detached,
        })
        .then(Event::ContextOpened { agent: "hotels".into(), id: None, reason: ContextReason::First })
        .then(Event::TurnAddressed { turn, envelope: Envelope::default() })
        .then(Event::AttemptStarted { turn })
    }

    fn fails(&mut self, kind: FailureKind) -> &mut Self {
        self.then(Event::AttemptFailed { turn: self.last(), failure: Failure::new(kind, "") })
    }

    fn replies(&mut self, text: &str) -> &mut Self {
        let reply = vec![Part::text(text)];
        self.then(Event::TurnSettled { turn: self.last(), ending: Ending::Replied, reply, error: None })
    }

    fn told(&self) -> AgentTold {
        Told::of(&self.0).agents["hotels"].clone()
    }

    /// Each fact's turn, version, and whether it is partial and stale.
    fn facts(&self) -> Vec<(u32, u32, bool, bool)> {
        self.told().facts.iter().map(|fact| (fact.turn.0, fact.version, fact.partial, fact.stale)).collect()
    }
}

#[test]
fn a_message_counts_unless_it_provably_never_left() {
    let mut story = Story::default();
    story.send("a", vec![]).fails(FailureKind::Unreachable).send("b", vec![]).fails(FailureKind::Refused);
    story.send("c", vec![]).replies("");
    let turns: Vec<_> = story.told().turns.iter().map(|sent| (sent.turn.0, sent.delivery)).collect();
    assert_eq!(turns, [(2, Delivery::Possible), (3, Delivery::Confirmed)]);
}

#[test]
fn a_value_in_free_text_counts_even_if_the_fact_came_later() {
    let mut story = Story::default();
    story.send("It is x-1234567", vec![]).fact("passport", "X1234567").fact("guests", 2);
    story.send("2", vec![Disclosure::Fact { name: "guests".into(), version: 1 }]);
    let told = story.told();
    let facts: Vec<_> = told.facts.iter().map(|fact| (fact.name.as_str(), fact.turn.0, fact.declared)).collect();
    assert_eq!(facts, [("passport", 1, false), ("guests", 2, true)]);
}

#[test]
fn a_fact_is_stale_until_the_agent_has_had_its_newest_value() {
    let mut story = Story::default();
    story.fact("city", "Lisbon").send("Lisbon", vec![]).fact("city", "Madrid");
    assert_eq!(story.facts(), [(1, 1, false, true)]);
    story.send("Madrid", vec![]);
    assert_eq!(story.facts(), [(1, 1, false, false), (2, 2, false, false)]);
}

#[test]
fn a_leaf_that_two_versions_share_does_not_pass_for_the_newer() {
    let address = |street| json!({"city": "Lisbon", "street": street});
    let mut story = Story::default();
    story.fact("address", address("Rua Augusta")).send("Rua Augusta, Lisbon", vec![]);
    story.fact("address", address("Rua do Ouro"));
    assert_eq!(story.facts(), [(1, 1, false, true)]);
    story.send("Lisbon", vec![]);
    assert_eq!(story.facts(), [(1, 1, false, true), (2, 1, true, true), (2, 2, true, true)]);
}

#[test]
fn an_agent_gives_what_it_says_first_and_not_what_it_echoes() {
    let mut story = Story::default();
    story.fact("city", "Lisbon").send("Lisbon", vec![]).replies("Lisbon: booked as HT4471K");
    story.send("And?", vec![]).replies("HT4471K").fact("booking", "HT4471K");
    let told = story.told();
    let gave: Vec<_> = told.gave.iter().map(|given| (given.name.as_str(), given.turn.0)).collect();
    assert_eq!(gave, [("booking", 1)]);
}

#[test]
fn a_fact_taken_from_an_artifact_was_given_however_short_it_is() {
    let turn = TurnNumber(1);
    let from = ArtifactRef { agent: "hotels".into(), task: "t".into(), artifact: "a".into() };
    let mut story = Story::default();
    story.send("A room", vec![]).then(Event::TaskOpened { turn, task: "t".into(), context_id: None });
    story.then(Event::TurnLinked { turn, task: "t".into(), confirmed: true });
    let artifact = Artifact::new("a", vec![Part::text("7")]);
    story.then(Event::ArtifactSet { agent: "hotels".into(), task: "t".into(), artifact });
    story.then(Event::FactRecorded { name: "room".into(), value: 7.into(), source: Source::Artifact(from) });
    let gave: Vec<_> = story.told().gave.into_iter().map(|given| (given.value, given.artifact)).collect();
    assert_eq!(gave, [(json!(7), Some("a".to_owned()))]);
}

#[test]
fn an_everyday_word_is_a_disclosure_only_where_it_stands_as_the_facts_value() {
    let found = |value: Value, text| !Story::default().fact("stage", value).send(text, vec![]).facts().is_empty();
    for value in ["triage", "Triage", "APPROVED", "under review", "in_review", "salvage"] {
        assert!(!found(value.into(), "Triage it: once approved, or in review, salvage is under review."), "{value}");
    }
    assert!(!found(json!({"step": "triage", "claim": "CL-77123"}), "Please triage this"));
    for text in ["Stage: triage", "Its stage is triage now", "triage", r#"{"step": "triage"}"#] {
        assert!(found("triage".into(), text), "{text}");
    }
    assert!(found("Lisbon".into(), "Off to lisbon") && found("water damage".into(), "It is water damage again"));

    let mut story = Story::default();
    story.fact("seat", json!({"place": "aisle", "flight": "LH1172"})).send("An aisle seat on LH1172", vec![]);
    assert_eq!(story.facts(), [(1, 1, false, false)]);
}

#[test]
fn a_name_in_small_letters_is_a_disclosure() {
    let text = "Please email okonkwo in berlin about the salvage";
    let found = |name, value: &str| !Story::default().fact(name, value).send(text, vec![]).facts().is_empty();
    assert!(found("city", "berlin") && found("customer", "okonkwo"));
    assert!(!found("contact", "email") && !found("claim_type", "salvage"));
}

#[test]
fn a_sensitive_value_is_a_disclosure_however_common_a_word_it_is() {
    let mut story = Story::default();
    story.send("She has diabetes, I think", vec![]).fact("diagnosis", "diabetes");
    story.then(Event::FactReleased { name: "diagnosis".into(), release: Default::default(), sensitive: true });
    assert_eq!(story.facts(), [(1, 1, false, false)]);
}
