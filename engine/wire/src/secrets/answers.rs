//! Tells the secrets in an answer to an authorization request from its everyday words.
//!
//! After signing in elsewhere, a person answers "done". Concealing that would spoil every result that has the word.

use std::collections::BTreeSet;

use projections::Part;
use serde_json::Value;
use spelling::plain;

/// How many of a text's words are looked for by themselves.
const MOST_CODES: usize = 32;

/// Words of assent, refusal and report, without accents. A word that is not here may be a password.
const EVERYDAY: &str = "\
    about accept accepted access account again agree agreed ahead allow allowed already alright approve approved \
    authenticate authenticated authorisation authorise authorised authorization authorize authorized back basic bearer \
    booked browser cancel canceled cancelled carry check checked clicked code complete completed confirm confirmed \
    connect connected consent continue correct decline declined denied deny done enabled entered failed false fine \
    finished given good grant granted great have hello here just later link linked logged login next none nope oauth \
    okay paid password please proceed ready refuse refused reject rejected resume retry right sent should sign signed \
    skip start stop submitted succeeded success successful sure thank thanks that there this token true validated \
    verified verify wait went with work worked works yeah your \
    activated added attached changed created fixed installed provided refreshed registered renewed resolved saved \
    sorted unlocked updated uploaded \
    angemeldet bestatigt danke erledigt fertig genehmigt nein weiter \
    accord autorise confirme connecte continuer fait merci termine valide voila \
    aprobado autorizado confirmado continuar gracias hecho listo vale \
    aprovado feito obrigado pronto autorizzato confermato fatto grazie akkoord gedaan klaar gotowe готово";

/// In a sentence, the word after one of these is a secret whatever it is.
const LABELS: [&str; 10] =
    ["password", "passphrase", "passcode", "passwort", "pin", "code", "cvv", "cvc", "token", "secret"];
/// In data, these fields say what kind of authorization it is.
const DESCRIPTIVE: [&str; 12] = [
    "type",
    "token_type",
    "grant_type",
    "scheme",
    "method",
    "provider",
    "scope",
    "scopes",
    "status",
    "decision",
    "action",
    "expires_in",
];

/// The texts in an answer that are concealed wherever they are repeated.
///
/// `on_record` is what the conversation has in clear, so nothing in it is a secret.
pub fn secrets_in(answer: &[Part], on_record: &[Part]) -> BTreeSet<String> {
    let known = texts_in(on_record).join("\n");
    let mut secrets = BTreeSet::new();
    for text in texts_in(answer) {
        secrets.extend(codes_in(&text).into_iter().take(MOST_CODES));
        secrets.insert(text);
    }
    secrets.retain(|text| !is_everyday(text) && !contains_words(&known, text));
    secrets
}

/// What an agent would pick out of "my code is 482913", and repeat.
fn codes_in(text: &str) -> Vec<String> {
    let words = text.split(|c: char| c.is_whitespace() || "\"'=:&?,;".contains(c));
    let words: Vec<_> =
        words.map(|word| word.trim_matches(|c| ".!()*`".contains(c))).filter(|it| !it.is_empty()).collect();
    let is_label = |word: &str| LABELS.iter().any(|label| label.eq_ignore_ascii_case(word));
    let labelled = (1..words.len()).filter_map(|at| match words[..at] {
        [.., label] if is_label(label) => Some(words[at]),
        [.., label, "is" | "ist"] if is_label(label) => Some(words[at]),
        _ => None,
    });
    let whole = words.iter().copied().filter(|word| is_code(word));
    let inside = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|run| is_distinctive(run));
    let is_number = |word: &str| word.bytes().all(|byte| byte.is_ascii_digit());
    let grouped = words.chunk_by(|a, b| is_number(a) && is_number(b)).filter(|groups| groups.len() > 1);
    labelled.chain(whole).chain(inside).map(str::to_owned).chain(grouped.map(<[_]>::concat)).collect()
}

/// Whether no agent would say this unless it had been told.
pub(super) fn is_distinctive(secret: &str) -> bool {
    secret.len() >= 6 && is_code(secret)
}

fn is_code(word: &str) -> bool {
    let has_digit = word.contains(|c: char| c.is_ascii_digit());
    (word.len() >= 4 && has_digit) || (word.len() >= 16 && word.is_ascii() && !word.contains(' '))
}

fn is_everyday(text: &str) -> bool {
    let is_phrase = text.contains(' ') && text.contains(char::is_lowercase);
    let text = plain(text);
    if text.contains(|c: char| c.is_ascii_digit()) {
        // Two digits are a choice from a list. Three may be a card's security code.
        return text.chars().count() <= 2;
    }
    let is_known = |word: &str| EVERYDAY.split(' ').any(|known| known == word);
    let words: Vec<_> =
        text.split(|c: char| c.is_whitespace() || ".,!?'-_".contains(c)).filter(|it| !it.is_empty()).collect();
    let is_short = |word: &str| word.chars().count() <= 3;
    // A code may come in short groups, as ABC-DEF does. "All set" and "do it" are no such thing.
    words.iter().all(|word| is_short(word) || is_known(word))
        && (words.len() <= 1 || is_phrase || words.iter().any(|it| is_known(it)))
}

fn contains_words(text: &str, words: &str) -> bool {
    text.match_indices(words).any(|(at, _)| {
        !text[..at].ends_with(char::is_alphanumeric) && !text[at + words.len()..].starts_with(char::is_alphanumeric)
    })
}

fn texts_in(parts: &[Part]) -> Vec<String> {
    let mut texts = Vec::new();
    for fields in parts.iter().map(Part::to_fields) {
        for field in ["text", "data", "raw", "url"].iter().filter_map(|name| fields.get(*name)) {
            collect_texts(field, &mut texts);
        }
    }
    let files = parts.iter().filter_map(|part| String::from_utf8(part.to_bytes()?).ok());
    files.for_each(|file| collect_texts(&file.into(), &mut texts));
    texts
}

fn collect_texts(value: &Value, texts: &mut Vec<String>) {
    match value {
        Value::String(text) if !text.trim().is_empty() => texts.push(text.trim().to_owned()),
        Value::Number(number) => texts.push(number.to_string()),
        Value::Array(items) => items.iter().for_each(|item| collect_texts(item, texts)),
        Value::Object(fields) => {
            let telling = fields.iter().filter(|(name, _)| !DESCRIPTIVE.contains(&name.as_str()));
            telling.for_each(|(_, field)| collect_texts(field, texts));
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn secrets(answer: impl Into<Part>) -> Vec<String> {
        Vec::from_iter(secrets_in(&[answer.into()], &[Part::text("Sign in at door 14821, then say Bananas.")]))
    }

    #[test]
    fn an_acknowledgement_has_no_secret() {
        for answer in [
            "done",
            "Done!",
            "OK",
            "1",
            "I've signed in, go ahead",
            "Bestätigt",
            "完成",
            "👍",
            "Bananas",
            "all set",
            "I did it",
            "Updated.",
        ] {
            assert_eq!(secrets(answer), [""; 0], "{answer}");
        }
    }

    #[test]
    fn a_code_or_an_unknown_word_is_a_secret() {
        for answer in
            ["4821", "123", "tiger", "hunter2", "ABC-DEF", "correct horse battery staple", "!@#$%^", "Banana", "wicked"]
        {
            assert_eq!(secrets(answer), [answer]);
        }
        assert_eq!(secrets("Done, it is 482913."), ["482913", "Done, it is 482913."]);
        for (answer, secret) in [
            ("my password is swordfish", "swordfish"),
            ("code: **482913**", "482913"),
            ("G-482913", "482913"),
            ("验证码是482913", "482913"),
            ("it is 482 913", "482913"),
            ("alice/hunter22", "hunter22"),
            ("cvv 737", "737"),
        ] {
            assert!(secrets(answer).contains(&secret.to_owned()), "{answer}");
        }
        assert_eq!(secrets(Part::data(json!({"provider": "google", "scope": ["calendar"]}))), [""; 0]);
        assert_eq!(secrets(Part::data(json!({"type": "bearer", "approved": "yes", "pin": 4821}))), ["4821"]);
    }
}
