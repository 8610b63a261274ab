//! CSV that a spreadsheet opens as text. Agents write what goes into it, so no cell may be taken for a formula.

use a2a_ledger::audit::story::Visible;
use serde_json::Value;

use super::Text;

/// The header, then for each row the fields that the header names.
pub fn csv(header: &str, rows: impl IntoIterator<Item = Value>) -> Text {
    let line = |row: Value| header.split(',').map(|column| cell(&row[column])).collect::<Vec<_>>().join(",");
    let mut text = Text::new();
    text.line(header).lines(rows.into_iter().map(line));
    text
}

fn cell(value: &Value) -> String {
    let text = match value {
        Value::Null => return String::new(),
        Value::String(text) => Visible(text).to_string(),
        other => Visible(&other.to_string()).to_string(),
    };
    let starts_formula = |text: &str| text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    // As a number, 007 would lose its zeros and a card number its last digits.
    let is_number = text.bytes().all(|byte| byte.is_ascii_digit());
    let would_change = is_number && (text.len() > 11 || (text.len() > 1 && text.starts_with('0')));
    let mut cell = String::from(if starts_formula(&text) || would_change { "'" } else { "" });
    for (index, piece) in text.split(';').enumerate() {
        // Where the list separator is a semicolon, a spreadsheet starts a new cell at one, quoted or not.
        cell += match index {
            0 => "",
            _ if starts_formula(piece.trim_start_matches([' ', '"'])) => ";'",
            _ => ";",
        };
        cell += piece;
    }
    if cell.contains([',', ';', '"']) { format!("\"{}\"", cell.replace('"', "\"\"")) } else { cell }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::cell;

    #[test]
    fn no_cell_is_a_formula_or_a_number_that_would_lose_digits() {
        let cases = [
            (json!("=1+1"), "'=1+1"),
            (json!("  @SUM(A1)"), "'  @SUM(A1)"),
            (json!("+49 30 1234567"), "'+49 30 1234567"),
            (json!(-5), "'-5"),
            (json!("\t=1\n=2"), r"\t=1\n=2"),
            (json!("a;=1"), "\"a;'=1\""),
            (json!("=A(\"b\",1)"), "\"'=A(\"\"b\"\",1)\""),
            (json!("007"), "'007"),
            (json!("4111111111111111"), "'4111111111111111"),
            (json!(12), "12"),
            (json!(null), ""),
        ];
        for (value, expected) in cases {
            assert_eq!(cell(&value), expected);
        }
    }
}
