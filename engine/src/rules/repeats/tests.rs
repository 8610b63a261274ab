use super::{pairs::Score, same_question};

#[track_caller]
fn assert_all(expected: bool, pairs: &[(&str, &str)]) {
    for (a, b) in pairs {
        assert_eq!((same_question(a, b), same_question(b, a)), (expected, expected), "{a} / {b}");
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

/// These are the figures in `docs/loops.md`.
#[test]
fn the_labelled_pairs_score_as_documented() {
    let tuning = Score { reworded: 29, paraphrases: 0, false_alarms: 0 };
    let held_out = Score { reworded: 28, paraphrases: 1, false_alarms: 0 };
    assert_eq!([false, true].map(|part| Score::of(part, same_question)), [tuning, held_out]);
}

proptest::proptest! {
    #[test]
    fn any_question_with_a_word_repeats_itself(text in "\\PC{0,40}") {
        let question = format!("{text} x");
        proptest::prop_assert!(same_question(&question, &question));
    }
}
