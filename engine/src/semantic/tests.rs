use std::fs;

use axum::{Router, http::StatusCode};

use super::{MODEL, Matcher, ModelError, contrast, fetch, request};

#[test]
fn a_missing_or_damaged_file_is_named() {
    let dir = tempfile::tempdir().unwrap();
    let named = || match Matcher::load(dir.path()) {
        Err(ModelError::File { path, .. }) => path,
        other => panic!("{other:?}"),
    };
    assert_eq!(named(), dir.path().join("config.json"));
    fs::write(dir.path().join("config.json"), "{").unwrap();
    assert_eq!(named(), dir.path().join("config.json"));
}

#[test]
fn the_folder_of_another_model_is_refused_with_the_name_of_the_right_one() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("config.json"), r#"{"model_type": "bert", "hidden_size": 384}"#).unwrap();
    let error = Matcher::load(dir.path()).unwrap_err().to_string();
    assert!(error.contains("another model") && error.contains(&format!("fetch {MODEL}")), "{error}");
}

#[test]
fn what_is_said_around_a_request_is_set_aside() {
    for (message, asked) in [
        ("Sorry, I could not read that. How old is he?", "How old is he?"),
        ("Sorry to ask again: how old is he?", "how old is he?"),
        ("Invalid input\nPlease give his age.", "Please give his age."),
        ("How old is he, e.g. in years? The box is still empty.", "How old is he, e.g. in years?"),
    ] {
        let compared = request::comparable("Got it, Porto. What is his age?", message);
        assert_eq!(compared, ("What is his age?".into(), asked.into()));
    }
}

#[test]
fn what_is_said_around_a_request_is_kept_if_it_may_tell_two_apart() {
    for (earlier, later) in [
        ("The flat is free. Shall I book?", "A garage comes extra. Shall I book?"),
        ("We have oak and pine. Which one?", "Matt or gloss. Which one?"),
        ("Start with the morning session. Which room?", "On to the evening session. Which room?"),
        ("Sender details. What is the IBAN?", "Recipient information. What is the IBAN?"),
        ("Ready to continue? Enter the card number.", "Ready to continue? Give your postcode."),
        ("What is the name?", "Child 2. What is the name?"),
        ("What is the name?", "Now the guarantor. What is the name?"),
    ] {
        assert_eq!(request::comparable(earlier, later), (earlier.into(), later.into()));
    }
}

#[test]
fn each_veto_keeps_a_pair_from_the_model() {
    for (a, b, vetoed) in [
        ("Wie lautet Ihr Vorname?", "Und Ihr Nachname?", true),
        ("What is the delivery date?", "What is the dispatch date?", true),
        ("Should I pay Mr Meier?", "Do you want the money sent to Mr Meyer?", true),
        ("Should I write to lee@example.com?", "May I email lea@example.com?", true),
        ("Would you like a drink?", "What would you like to drink?", true),
        ("Should I pay Mr Meier?", "Do you want the money sent to Mr Meier?", false),
        ("Would you like tea or coffee?", "Which hot drink do you want?", false),
    ] {
        assert_eq!((contrast::differ(a, b), contrast::differ(b, a)), (vetoed, vetoed), "{a} / {b}");
    }
}

proptest::proptest! {
    #[test]
    fn any_two_messages_can_be_prepared(a in "(\\PC|[ .?!,:\n]){0,60}", b in "(\\PC|[ .?!,:\n]){0,60}") {
        let (a, b) = request::comparable(&a, &b);
        proptest::prop_assert_eq!(contrast::differ(&a, &b), contrast::differ(&b, &a));
    }
}

#[tokio::test]
async fn a_download_that_fails_or_differs_leaves_no_file() {
    for (status, said) in [(StatusCode::OK, "SHA-256"), (StatusCode::NOT_FOUND, "404")] {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let hub = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, Router::new().fallback(async move || (status, "{}"))).into_future());
        let dir = tempfile::tempdir().unwrap();
        let error = fetch(&hub, dir.path()).await.unwrap_err().to_string();
        assert!(error.contains("config.json") && error.contains(said), "{error}");
        assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 0);
    }
}

#[path = "../../rules/src/repeats/tests/pairs.rs"]
mod pairs;

mod external_model {
    use std::{path::PathBuf, sync::LazyLock};

    use super::super::Matcher;
    use super::pairs::{HELD_OUT, Score};

    static MATCHER: LazyLock<Matcher> = LazyLock::new(|| {
        let external = std::env::var_os("A2A_LEDGER_EXTERNAL").expect("run this through tests/external.sh");
        Matcher::load(PathBuf::from(external).join("model")).unwrap()
    });

    /// The expected values are from Hugging Face's `transformers` 5.17, in single precision.
    #[test]
    #[ignore = "needs the model"]
    fn the_probabilities_are_those_of_the_reference_implementation() {
        let late = |times| "The parcel for the office in Zürich is late. ".repeat(times) + "Who sent it?";
        for (premise, hypothesis, expected) in [
            ("What is the occasion?", "What are you celebrating?", 0.1477),
            ("What are you celebrating?", "What is the occasion?", 0.8892),
            ("What is the room number?", "How many rooms?", 0.5470),
            // 125 tokens, which is close to the limit.
            (&late(11), "Is a shipment from Bern delayed?", 0.0074),
        ] {
            let found = MATCHER.0.entails(premise, hypothesis).unwrap();
            assert!((found - expected).abs() < 0.0002, "{premise}: {found}");
        }
        assert_eq!(MATCHER.0.entails(&late(12), "Is a shipment from Bern delayed?"), None);
    }

    /// These are the figures in `docs/loops.md`.
    #[test]
    #[ignore = "needs the model"]
    fn the_held_out_pairs_score_as_documented() {
        let score = Score::of(HELD_OUT, |earlier, later| MATCHER.repeats(later, &[earlier.to_owned()]).is_some());
        assert_eq!(score, Score { rewordings: 57, paraphrases: 66, false_alarms: 1 });
    }

    #[test]
    #[ignore = "needs the model"]
    fn the_repeated_question_is_picked_out_and_odd_ones_are_borne() {
        let long = "What is it that you would like? ".repeat(100);
        let huge = long.repeat(10);
        let earlier = ["", &long, &huge, "What is your departure date?", "What is your budget?"].map(String::from);
        assert_eq!(MATCHER.repeats("Sorry, that is no sum. How much are you willing to spend?", &earlier), Some(4));
        assert_eq!(MATCHER.repeats("What is your return date?", &earlier), None);
        assert_eq!(MATCHER.repeats(&long, &earlier), Some(1));
        assert_eq!(MATCHER.repeats("", &earlier), None);
    }
}
