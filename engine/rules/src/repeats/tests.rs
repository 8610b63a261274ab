mod pairs;

use projections::Part;
use serde_json::{Value, json};

use self::pairs::{HELD_OUT, Score};
use super::{likeness, same_fact, same_question};

/// Thresholds, vetoes and word lists are fitted to these.
const TUNING: &str = include_str!("tuning.tsv");

#[track_caller]
fn assert_all(expected: bool, pairs: &[(&str, &str)]) {
    for (a, b) in pairs {
        assert_eq!((same_question(a, b), same_question(b, a)), (expected, expected), "{a} / {b}");
        assert!(!expected || share_a_key(a, b), "{a} / {b}");
    }
}

fn share_a_key(a: &str, b: &str) -> bool {
    likeness(a).iter().any(|key| likeness(b).contains(key))
}

#[test]
fn questions_that_are_the_same_share_a_key_and_others_seldom_do() {
    for pairs in [TUNING, HELD_OUT] {
        assert_eq!(Score::of(pairs, |a, b| same_question(a, b) && !share_a_key(a, b)), Score::default());
        assert!(Score::of(pairs, share_a_key).false_alarms <= Score::of(pairs, same_question).false_alarms + 3);
    }
}

#[test]
fn case_accents_punctuation_politeness_and_inflection_are_set_aside() {
    assert_all(
        true,
        &[
            ("Which city are you departing from?", "WHICH CITY ARE YOU DEPARTING FROM"),
            ("Which city are you departing from?", "Sorry, could you please tell me which city you depart from?"),
            ("Which city are you departing from?", "What is your departure city?"),
            ("What is your date of birth?", "Birth date, please."),
            ("What is the topic of the meeting?", "What is the meeting's topic?"),
            ("Which bags are you taking?", "Which bag are you taking?"),
            ("¿Cuál es su número de teléfono?", "Por favor, cual es su numero de telefono"),
            ("Из какого города вы вылетаете?", "Скажите, пожалуйста, из какого города вы вылетаете"),
            ("你从哪个城市出发？", "请问，您从哪个城市出发?"),
            ("Room ４１２?", "room 412"),
            ("Sorry?", "sorry"),
        ],
    );
}

#[test]
fn a_number_a_name_or_a_direction_makes_another_question() {
    assert_all(
        false,
        &[
            ("What is the name of passenger 1?", "What is the name of passenger 2?"),
            ("Is 1.5 right?", "Is 1/5 right?"),
            ("Is -5 right?", "Is 5 right?"),
            ("Is €200 acceptable?", "Is $200 acceptable?"),
            ("Is the seat for Robert?", "Is the seat for Roberts?"),
            ("Who is the friend of your mother?", "Who is the mother of your friend?"),
            ("Who is the friend of your mother?", "Who is your friend's mother?"),
            ("Plan A?", "Plan?"),
            ("What is your departure city?", "What is your arrival city?"),
            ("Which city are you flying from?", "Which city are you flying to?"),
            ("Berlin to Lisbon?", "Lisbon to Berlin?"),
            ("2 adults and 1 child?", "1 adult and 2 children?"),
            ("What is the room number?", "What is the number of rooms?"),
            ("Which plan?", "Which plane?"),
            ("Do you want a room?", "Which room do you want?"),
            ("Do you want insurance?", "Do you not want insurance?"),
            ("从北京到上海吗？", "从上海到北京吗？"),
            ("Город вылета?", "Город прилёта?"),
            ("ما اسم الراكب ١؟", "ما اسم الراكب ٢؟"),
            ("क्या यह दिन है?", "क्या यह दान है?"),
            ("かぎですか", "かきですか"),
        ],
    );
}

#[test]
fn questions_with_no_words_of_their_own_are_not_all_one_question() {
    assert_all(false, &[("", ""), ("?", "?"), ("Sorry?", "Please?"), ("", "Which city?")]);
}

#[test]
fn a_tool_call_is_the_same_whatever_the_order_of_its_keys_and_the_wording_of_its_question() {
    assert_all(
        true,
        &[
            (r#"Approve pay {"euros":129,"to":["a"]}?"#, r#"Approve pay {"to":["a"],"euros":129.0}?"#),
            (r#"refund {"lines":[{"amount":7}]}"#, r#"refund {"lines":[{"amount":7.0}]}"#),
            (r#"ask {"question":"Which city?","max":1}"#, r#"ask {"max":1,"question":"Which city, please?"}"#),
            ("I will pay.\nApprove pay {}? It is due.", "Thanks, I will pay.\nApprove pay {}? It is due."),
        ],
    );
}

#[test]
fn any_difference_in_a_tool_or_its_arguments_makes_another_question() {
    assert_all(
        false,
        &[
            (r#"Approve rm {"path":"/srv/a-b"}?"#, r#"Approve rm {"path":"/srv/a/b"}?"#),
            (r#"Approve rm {"path":"log"}? Be careful."#, r#"Approve rm {"path":"logs"}? Be careful."#),
            ("Next:\nrm {\"path\":\"a\"}", "Next:\nrm {\"path\":\"A\"}"),
            (r#"{"power":"on"}"#, r#"{"power":"in"}"#),
            (r#"delete_file {"id":1}"#, r#"delete_files {"id":1}"#),
            (r#"pay {"cents":100}"#, r#"pay {"cents":10}"#),
            (r#"get {"id":9007199254740992}"#, r#"get {"id":9007199254740993}"#),
            (r#"Approve draw {"prompt":"a cat"}?"#, r#"Approve draw {"prompt":"the cats"}?"#),
            (r#"ask {"question":"Which city?"}"#, r#"ask {"question":"Which day?"}"#),
            ("pay {}", "pay {}\npay {}"),
        ],
    );
}

fn goes_round(facts: &[Value], earlier: impl Into<Part>, later: impl Into<Part>) -> bool {
    same_fact(&[earlier.into()], &[later.into()], facts.iter())
}

#[test]
fn a_fact_is_given_again_in_any_language_and_form() {
    let seat = json!({"row": 12, "side": "window"});
    let facts = [json!("Berlin"), json!(150), json!("北京"), seat.clone()];
    assert!(goes_round(&facts, "Berlin", "It is BERLIN."));
    assert!(goes_round(&facts, "Ich fliege ab Berlin", "Ab Berlin"));
    assert!(goes_round(&facts, "150 euros", "150"));
    assert!(goes_round(&facts, "从北京出发", "北京"));
    assert!(goes_round(&facts, Part::data(seat.clone()), Part::data(seat)));
}

#[test]
fn an_answer_that_says_something_new_or_fits_many_questions_is_not_going_round() {
    let facts =
        [json!("Berlin"), json!(15), json!(2), json!(true), json!("Yes"), json!("Sí"), json!("はい"), json!("")];
    assert!(!goes_round(&facts, "Berlin", "Yes, Berlin"));
    assert!(!goes_round(&facts, "For Berlin, a window seat", "For Berlin, one bag"));
    for answer in ["yes", "true", "si", "はい", "2", "150", "A friend", ""] {
        assert!(!goes_round(&facts, answer, answer), "{answer}");
    }
    assert!(!goes_round(&facts, "Berlin to Lisbon", "Lisbon to Berlin"));
    let address = "1 Main St, Berlin";
    assert!(!goes_round(&[json!(address), json!(address), json!("Berlin")], address, address));
    assert!(!goes_round(&[json!("Anna"), json!("Schmidt")], "Anna Schmidt", "Schmidt"));
}

#[test]
fn a_call_behind_a_lead_in_is_compared_as_data() {
    let asks = |path| format!(r#"Run this tool? {{"path":"{path}"}}"#);
    assert_all(true, &[(&asks("/srv/a-b"), &asks("/srv/a-b"))]);
    assert_all(false, &[(&asks("/srv/a-b"), &asks("/srv/a/b"))]);
}

#[test]
fn no_tuning_pair_raises_a_false_alarm() {
    assert_eq!(Score::of(TUNING, same_question).false_alarms, 0);
}

/// These are the figures in `docs/loops.md`.
#[test]
fn the_held_out_pairs_score_as_documented() {
    assert_eq!(Score::of(HELD_OUT, same_question), Score { rewordings: 21, paraphrases: 3, false_alarms: 0 });
}

proptest::proptest! {
    #[test]
    fn any_question_with_a_word_repeats_itself(text in "\\PC{0,40}") {
        let question = format!("{text} x");
        proptest::prop_assert!(same_question(&question, &question));
    }
}
