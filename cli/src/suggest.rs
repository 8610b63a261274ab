//! "Did you mean".

/// A hint for someone who wrote `given` where one of `known` was needed.
pub fn one_of<S: AsRef<str>>(given: &str, known: &[S]) -> String {
    let known = known.iter().map(AsRef::as_ref);
    match closest(given, known.clone()) {
        Some(close) => format!("Did you mean \"{close}\"?"),
        None => format!("Use one of: {}.", known.collect::<Vec<_>>().join(", ")),
    }
}

/// The name that `given` is most likely a slip for.
pub fn closest<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let given = given.to_lowercase();
    let scored = known.into_iter().map(|name| (strsim::jaro_winkler(&given, &name.to_lowercase()), name));
    scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, name)| name)
}
