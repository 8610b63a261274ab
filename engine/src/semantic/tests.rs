use std::fs;

use axum::{Router, http::StatusCode};

use super::{Matcher, ModelError, fetch};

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

mod external_model {
    use std::path::PathBuf;

    use super::super::{Matcher, THRESHOLD, contrast, model};
    use crate::rules::repeats::pairs::{self, Score};

    fn matcher() -> Matcher {
        let external = std::env::var_os("A2A_LEDGER_EXTERNAL").expect("run this through tests/external.sh");
        Matcher::load(PathBuf::from(external).join("model")).unwrap()
    }

    #[test]
    #[ignore = "needs the model"]
    fn the_threshold_follows_from_the_tuning_pairs_alone() {
        let matcher = matcher();
        let embed = |question| matcher.0.embed(question).unwrap();
        let closest = pairs::all()
            .filter(|pair| !pair.held_out && pair.kind == "near_miss" && !contrast::differ(pair.earlier, pair.later))
            .map(|pair| model::similarity(&embed(pair.earlier), &embed(pair.later)))
            .fold(0.0, f32::max);
        assert!((closest + 0.02 - THRESHOLD).abs() < 0.005, "the closest near miss is at {closest}");
    }

    /// These are the figures in `docs/loops.md`.
    #[test]
    #[ignore = "needs the model"]
    fn the_labelled_pairs_score_as_documented() {
        let matcher = matcher();
        let same = |earlier: &str, later: &str| matcher.repeats(later, &[earlier.to_owned()]).is_some();
        let tuning = Score { reworded: 29, paraphrases: 10, false_alarms: 0 };
        let held_out = Score { reworded: 28, paraphrases: 7, false_alarms: 0 };
        assert_eq!([false, true].map(|part| Score::of(part, same)), [tuning, held_out]);
    }

    /// Why the checks come first: the model alone cannot keep the two kinds apart.
    #[test]
    #[ignore = "needs the model"]
    fn the_model_alone_scores_as_documented() {
        let matcher = matcher();
        let embed = |question: &str| matcher.0.embed(question).unwrap();
        let score = Score::of(true, |earlier, later| model::similarity(&embed(earlier), &embed(later)) >= THRESHOLD);
        assert_eq!(score, Score { reworded: 29, paraphrases: 11, false_alarms: 40 });
    }

    #[test]
    #[ignore = "needs the model"]
    fn the_repeated_question_is_picked_out_and_odd_ones_are_borne() {
        let matcher = matcher();
        let long = "What is it that you would like? ".repeat(100);
        let earlier = ["", &long, "What is your departure date?", "What is your budget?"].map(String::from);
        assert_eq!(matcher.repeats("How much are you willing to spend?", &earlier), Some(3));
        assert_eq!(matcher.repeats("What is your return date?", &earlier), None);
        assert_eq!(matcher.repeats(&long, &earlier), Some(1));
        assert_eq!(matcher.repeats("", &earlier), None);
    }
}
