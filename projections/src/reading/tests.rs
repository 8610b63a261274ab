use serde_json::{Value, json};

use super::*;
use crate::{
    Artifact, Ending, Event, Part, TaskState,
    sample::{Sample, sent, started},
};

fn parts(texts: &[&str]) -> Vec<Part> {
    texts.iter().map(Part::text).collect()
}

fn part(fields: Value) -> Part {
    serde_json::from_value(fields).unwrap()
}

/// What a task showed on its way to completing.
#[derive(Default)]
struct Shown<'a> {
    statuses: &'a [&'a str],
    history: &'a [&'a str],
    artifacts: Vec<(Option<&'a str>, Vec<Part>)>,
    closing: &'a [&'a str],
}

impl Shown<'_> {
    fn text(self) -> Option<String> {
        let statuses = self.statuses.iter().map(|text| Event::TaskChanged {
            agent: "flights".into(),
            task: "t".into(),
            state: TaskState::Working,
            time: None,
            progress: parts(&[text]),
        });
        let artifacts = self.artifacts.into_iter().enumerate().map(|(id, (name, parts))| Event::ArtifactSet {
            agent: "flights".into(),
            task: "t".into(),
            artifact: Artifact { name: name.map(Into::into), ..Artifact::new(id.to_string(), parts) },
        });
        let sample = Sample::opened("c").then(sent(1, "Book")).then(started(1, "t")).then(statuses).then(artifacts);
        assert_eq!(sample.state().view().turns[0].text, None);
        let end = [
            Event::HistoryRead { turn: 1.into(), parts: parts(self.history) },
            Event::TurnSettled { turn: 1.into(), ending: Ending::Completed, reply: parts(self.closing), error: None },
        ];
        sample.then(end).state().view().turns.remove(0).text
    }
}

#[test]
fn tokens_are_run_together_and_lines_are_kept_apart() {
    for (pieces, whole) in [
        (&["Booked:", " flight", " LH", "11", "66"][..], "Booked: flight LH1166"),
        (&["予約", "しま", "した"], "予約しました"),
        (&["Booked: fl", "ight LH116", "6, seat 14", "C"], "Booked: flight LH1166, seat 14C"),
        (&["ha", "ha", "ha", "!"], "hahaha!"),
        (&["1", "0", "10", " EUR"], "1010 EUR"),
        (&["Let me check.", "Booked: ", "LH1166"], "Let me check.\nBooked: LH1166"),
        (&["Flight LH1166", "Hotel Avenida"], "Flight LH1166\nHotel Avenida"),
        (&["Booked ", "for Ana", "Please sign in"], "Booked for Ana\nPlease sign in"),
        (&["Meet at ", "our A Mc", "Donald s", "hop"], "Meet at our A McDonald shop"),
        (&["B", "Bo", "Boo", "Book"], "Book"),
        (&["Still at work", "Still at work", "Booked it"], "Still at work\nBooked it"),
        (&["Booked: ", "LH1166", "Booked: LH1166"], "Booked: LH1166"),
        (&["Yes", ".", "Yes."], "Yes."),
        (&["120", "80", "45"], "120\n80\n45"),
    ] {
        assert_eq!(prose(&parts(pieces)), whole);
    }
}

#[test]
fn what_comes_in_several_places_is_said_once() {
    let text = Some("Booked: LH1166".to_owned());
    let artifact = || (None, parts(&["Booked: ", "LH1166\n"]));
    let tokens = &["Booked: ", "LH1166"];
    let whole = &["Booked: LH1166"];
    assert_eq!(Shown { statuses: tokens, artifacts: vec![artifact()], closing: whole, history: whole }.text(), text);
    assert_eq!(Shown { artifacts: vec![artifact(), (Some("result"), parts(whole))], ..Shown::default() }.text(), text);
    assert_eq!(Shown { statuses: tokens, closing: whole, ..Shown::default() }.text(), text);
    assert_eq!(Shown { statuses: tokens, history: whole, ..Shown::default() }.text(), text);
}

#[test]
fn an_artifact_and_a_closing_message_that_differ_are_both_the_answer() {
    let artifacts = vec![(Some("flight"), parts(&["LH1166 "])), (Some("hotel"), parts(&["Avenida"]))];
    let text = Shown { artifacts, closing: &["Have a good trip."], ..Shown::default() }.text();
    assert_eq!(text.unwrap(), "LH1166\n\nAvenida\n\nHave a good trip.");
}

#[test]
fn progress_is_left_out_beside_a_real_answer() {
    let text = Some("Booked it".to_owned());
    let statuses = &["Looking for seats", "Paying"];
    let answer = &["Booked it"];
    assert_eq!(Shown { statuses, closing: answer, ..Shown::default() }.text(), text);
    assert_eq!(Shown { statuses, history: answer, ..Shown::default() }.text(), text);
    assert_eq!(Shown { statuses, artifacts: vec![(None, parts(answer))], ..Shown::default() }.text(), text);
    assert_eq!(Shown { statuses: &["Searching…", "Booked it"], ..Shown::default() }.text(), text);
    assert_eq!(Shown { history: answer, closing: &["Task completed successfully"], ..Shown::default() }.text(), text);

    let data = vec![(None, vec![Part::data(json!({"seat": "14C"}))])];
    assert_eq!(Shown { statuses, artifacts: data, ..Shown::default() }.text().unwrap(), r#"{"seat":"14C"}"#);
}

#[test]
fn progress_is_not_taken_for_tokens_nor_tokens_for_progress() {
    for statuses in [
        &["Step 1 of 3", "Step 2 of 3", "Step 3 of 3"][..],
        &["10%", "50%", "90%"],
        &["Planning", "Searching", "Booking"],
        &["Searching flights... ", "checking seats... "],
    ] {
        assert_eq!(Shown { statuses, closing: &["Booked it"], ..Shown::default() }.text().unwrap(), "Booked it");
    }
    let statuses = &["Searching for flights", "Booking confirmed", "It leaves at six."];
    assert_eq!(Shown { statuses, ..Shown::default() }.text().unwrap(), "Booking confirmed\nIt leaves at six.");
    assert_eq!(last_utterance(&parts(&["Found it.", "Which seat?", "Say window or aisle."])).len(), 2);
    assert_eq!(Shown { statuses: &["Well...", " I", " agree"], ..Shown::default() }.text().unwrap(), "Well... I agree");
}

#[test]
fn a_sentence_in_a_status_is_the_answer_beside_a_file_or_an_offer_of_more() {
    let text = |statuses, closing| {
        let artifacts = vec![(None, vec![Part::url("https://flights.example/ticket.pdf")])];
        Shown { statuses, artifacts, closing, ..Shown::default() }.text()
    };
    assert_eq!(text(&["It is booked."], &[]).unwrap(), "It is booked.");
    assert_eq!(text(&["It is booked."], &["Anything else?"]).unwrap(), "It is booked.\n\nAnything else?");
    assert_eq!(text(&["Printing the ticket."], &[]), None);
}

#[test]
fn what_a_cut_stream_began_is_completed_from_what_the_agent_kept() {
    let whole = &["It is booked for Friday"];
    let begun = || (None, parts(&["It is ", "booked "]));
    assert_eq!(Shown { artifacts: vec![begun()], history: whole, ..Shown::default() }.text().unwrap(), whole[0]);
    let artifacts = vec![begun(), (Some("result"), parts(whole))];
    assert_eq!(Shown { artifacts, ..Shown::default() }.text().unwrap(), whole[0]);

    let artifacts = vec![(Some("claim-1"), parts(&["Paid"])), (Some("claim-2"), parts(&["Paid"]))];
    assert_eq!(Shown { artifacts, ..Shown::default() }.text().unwrap(), "Paid\n\nPaid");
}

#[test]
fn a_sign_off_does_not_stand_in_for_the_answer() {
    let text = Shown { statuses: &["Booked LH1166"], closing: &["Done."], ..Shown::default() }.text();
    assert_eq!(text.unwrap(), "Booked LH1166\n\nDone.");
}

#[test]
fn the_fuller_of_the_stream_and_the_history_is_believed() {
    let tokens = &["Booked: ", "flight ", "LH1166"];
    let text = Some("Booked: flight LH1166".to_owned());
    assert_eq!(Shown { statuses: &["Booked: ", "LH1166"], history: tokens, ..Shown::default() }.text(), text);
    assert_eq!(Shown { statuses: tokens, history: &["LH1166"], ..Shown::default() }.text(), text);
}

#[test]
fn reasoning_and_the_traces_of_tools_are_no_answer() {
    for metadata in [
        json!({"adk_thought": "True"}),
        json!({"isThought": true}),
        json!({"type": "text_reasoning"}),
        json!({"x.kind": "thinking"}),
    ] {
        let thought = part(json!({"text": "I could ask for a passport.", "metadata": metadata}));
        let call = part(json!({"data": {"name": "pay"}, "metadata": {"adk_type": "function_call"}}));
        let artifacts = vec![(None, vec![thought.clone(), call]), (Some("Reasoning"), parts(&["Hm"]))];
        assert_eq!(Shown { artifacts, ..Shown::default() }.text(), None);
        assert_eq!(question_text(&[thought, "Window or aisle?".into()]), "Window or aisle?");
    }
    assert_eq!(prose(&[part(json!({"text": "Booked", "metadata": {"adk_thought": false}}))]), "Booked");
}

fn call(name: &str, args: Value) -> Part {
    part(json!({"data": {"id": "7", "name": name, "args": args}, "metadata": {"kagent_type": "function_call"}}))
}

fn confirmation() -> Part {
    let args = json!({"originalFunctionCall": {"name": "pay", "args": {"to": "Ana", "euros": 129.0}}});
    call("adk_request_confirmation", args)
}

#[test]
fn a_question_that_is_data_is_readable() {
    for (asked, text) in [
        (vec![confirmation()], r#"Approve pay {"euros":129,"to":"Ana"}?"#),
        (vec!["One thing".into(), call("refund", json!({"amount": 720}))], "One thing\nrefund {\"amount\":720}"),
        (vec![call("ask_user", json!({"question": "Window or aisle?"}))], "Window or aisle?"),
        (vec![Part::data(json!({"id": "7", "value": "Pay?"}))], "Pay?"),
        (vec![Part::data(json!({"question": "Pay?", "euros": 129}))], r#"{"euros":129,"question":"Pay?"}"#),
        (vec!["Your address?".into(), Part::data(json!({"form": []}))], "Your address?"),
    ] {
        assert_eq!(question_text(&asked), text);
    }
}

#[test]
fn a_tool_that_only_asks_is_not_taken_for_a_yes_or_a_no() {
    let is_open = |asked: Part| Approval::of(&[asked]).unwrap().is_open_question();
    assert!(is_open(call("ask_user", json!({"question": "Where do you fly from?"}))));
    assert!(!is_open(call("refund", json!({"amount": 720}))) && !is_open(confirmation()));
}

#[test]
fn an_approval_is_answered_in_its_frameworks_form() {
    let answer = |asked: &[Part], granted| Approval::of(asked).map(|approval| json!(approval.answer(granted)));
    let response = json!({"id": "7", "name": "adk_request_confirmation", "response": {"confirmed": false}});
    let expected = json!([{"data": response, "metadata": {"kagent_type": "function_response"}}]);
    assert_eq!(answer(&[confirmation()], false), Some(expected));

    let interrupts = Part::data(json!({"interrupts": [{"interruptId": "a"}, {"interruptId": "b"}]}));
    let response = |id| json!({"data": {"interruptResponse": {"interruptId": id, "response": "yes"}}});
    assert_eq!(answer(&["Pay?".into(), interrupts], true), Some(json!([response("a"), response("b")])));
    assert_eq!(answer(&parts(&["Pay?"]), true), None);
}
