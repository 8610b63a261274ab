//! Each field of a bundle, a proof and a checkpoint is altered in turn, and both verifiers must refuse each.

use a2a_ledger::audit::{AuditError, Bundle, Consistency, Detail, Selection};
use ed25519_dalek::{Signer, SigningKey};
use regex_lite::Regex;
use sha2::{Digest, Sha256};

use super::*;

/// Runs the verifier on many files in one process, and prints each exit code. `{}` stands for the file.
const EACH: &str = "
import contextlib, io, runpy, sys
main = runpy.run_path(sys.argv[1])['main']
for number in range(int(sys.argv[2])):
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        code = main([word.format(f'altered-{number}') for word in sys.argv[3:]])
    print(code)
";

/// The text with one thing changed, for each name, string, number and constant in its JSON.
fn each_field_altered(text: &str) -> Vec<String> {
    let fields = Regex::new(r#""(?:[^"\\]|\\.)*"|\d+|true|false|null"#).unwrap();
    let altered = fields.find_iter(text).map(|field| match field.as_str() {
        "true" => spliced(text, field.range(), "false"),
        "false" | "null" => spliced(text, field.range(), "true"),
        r#""""# => spliced(text, field.range(), r#""x""#),
        other => {
            let last_digit = other.rfind(|c: char| c.is_ascii_digit()).filter(|_| !other.contains('\\'));
            last_digit.map_or_else(
                || spliced(text, field.start() + 1..field.start() + 1, "x"),
                |at| with_another_character(text, field.start() + at),
            )
        }
    });
    altered.collect()
}

fn spliced(text: &str, range: std::ops::Range<usize>, new: &str) -> String {
    [&text[..range.start], new, &text[range.end..]].concat()
}

fn with_another_character(text: &str, at: usize) -> String {
    let old = text[at..].chars().next().unwrap();
    spliced(text, at..at + old.len_utf8(), if old == '1' { "2" } else { "1" })
}

/// `genuine` must pass both verifiers, and each of `altered` neither.
async fn assert_both_refuse(
    sandbox: &Sandbox,
    genuine: &str,
    altered: Vec<String>,
    ours: impl Fn(&str) -> Result<(), AuditError>,
    theirs: &[&str],
) {
    let all = [vec![genuine.to_owned()], altered].concat();
    all.iter().enumerate().for_each(|(number, text)| save(sandbox, &format!("altered-{number}"), text));
    let each = ["-c", EACH, &format!("{DOCS}/verify.py"), &all.len().to_string()];
    let codes = run("auditor/bin/python", sandbox, &[&each, theirs].concat()).await.exits(0).stdout;
    assert!(all.len() > 10 && codes.lines().count() == all.len());
    for (number, (text, code)) in all.iter().zip(codes.lines()).enumerate() {
        let at = genuine.bytes().zip(text.bytes()).take_while(|(one, other)| one == other).count();
        let around = String::from_utf8_lossy(&text.as_bytes()[at.saturating_sub(80)..text.len().min(at + 40)]);
        assert_eq!((ours(text).is_ok(), code), if number == 0 { (true, "0") } else { (false, "1") }, "{around}");
    }
}

/// Signs a bundle's lines, as whoever runs the ledger could.
fn signed(sandbox: &Sandbox, lines: &str) -> String {
    let keys = fs::read(sandbox.ledger().join("keys")).unwrap();
    let statement = format!("a2a-ledger bundle 2\n{}\n", hex::encode(Sha256::digest(lines)));
    let signature = SigningKey::from_bytes(keys[96..128].try_into().unwrap()).sign(statement.as_bytes());
    format!("{lines}{{\"signature\":\"{}\"}}\n", hex::encode(signature.to_bytes()))
}

#[tokio::test]
#[ignore = "needs Python's cryptography; run tests/external.sh"]
async fn external_both_verifiers_refuse_any_change_to_a_bundle_even_if_it_is_signed_again() {
    let sandbox = Sandbox::new();
    let checkpoint = grow(&sandbox, 11).await;
    save(&sandbox, "checkpoint", &checkpoint);
    for detail in [Detail::Full, Detail::Redacted] {
        let mut bytes = Vec::new();
        let selection = Selection::Conversation("trip-7".to_owned());
        sandbox.reader().export_against(&checkpoint, &selection, detail, &mut bytes).unwrap();
        let genuine = String::from_utf8(bytes).unwrap();
        let (unsigned, signature) = genuine.split_at(genuine.rfind("{\"signature\"").unwrap());
        assert_eq!(signed(&sandbox, unsigned), genuine);

        let mut forged = each_field_altered(unsigned);
        let lines = Vec::from_iter(unsigned.split_inclusive('\n'));
        let count = |records: usize| format!("\"records\":{records}}}");
        for at in 0..lines.len() - 1 {
            // The count of records is made to agree. Only the last record can be left out unseen.
            let dropped = [&lines[..at], &lines[at + 1..]].concat().concat();
            forged.push(dropped.replace(&count(lines.len() - 2), &count(lines.len() - 3)));
            let mut swapped = lines.clone();
            swapped.swap(at, at + 1);
            forged.push(swapped.concat());
        }
        forged.extend(
            ["\"kinds\":[\"ended\"],", "\"seq\":9,"]
                .map(|more| unsigned.replace("\"link\"", &format!("{more}\"link\""))),
        );
        forged.push(format!("{unsigned}{{\"card\":{{\"digest\":\"0\",\"card\":{{}}}}}}\n"));

        let mut altered = Vec::from_iter(forged.iter().map(|lines| signed(&sandbox, lines)));
        altered.extend(each_field_altered(signature).iter().map(|signature| [unsigned, signature].concat()));
        let ours = |text: &str| Bundle::read(text.as_bytes())?.against(&checkpoint).map(drop);
        let theirs = ["bundle", &checkpoint.signer().to_string(), "checkpoint", "{}"];
        assert_both_refuse(&sandbox, &genuine, altered, ours, &theirs).await;
    }
}

#[tokio::test]
#[ignore = "needs Python's cryptography; run tests/external.sh"]
async fn external_both_verifiers_refuse_any_change_to_a_checkpoint_its_note_or_a_proof() {
    let sandbox = Sandbox::new();
    let old = grow(&sandbox, 11).await;
    let new = grow(&sandbox, 27).await;
    let key = new.signer().to_string();
    save(&sandbox, "old", &old);
    save(&sandbox, "new", &new);

    let genuine = new.to_string();
    let note = new.note().unwrap();
    let quoted = |note: &str| serde_json::json!(note).to_string();
    let notes = note.char_indices().map(|(at, _)| with_another_character(note, at));
    let mut altered = each_field_altered(&genuine);
    let notes = notes.chain([old.note().unwrap().to_owned(), format!("{note}\n")]);
    altered.extend(notes.map(|other| genuine.replace(&quoted(note), &quoted(&other))));
    let ours = |text: &str| text.parse::<Checkpoint>().map(drop);
    assert_both_refuse(&sandbox, &genuine, altered, ours, &["checkpoint", &key, "{}"]).await;

    let genuine = sandbox.reader().consistency(&old, &new).unwrap().to_string();
    let mut altered = each_field_altered(&genuine);
    let hashes = genuine.find('[').unwrap() + 1;
    altered.push(spliced(&genuine, hashes..hashes + 67, ""));
    altered.push(genuine.replace(']', &format!(",\"{}\"]", "0".repeat(64))));
    let ours = |text: &str| text.parse::<Consistency>()?.check(&old, &new);
    assert_both_refuse(&sandbox, &genuine, altered, ours, &["consistency", &key, "old", "new", "{}"]).await;
}
