//! Other spellings of a value, which differ from it in more than case, accents and punctuation.

use unicode_normalization::UnicodeNormalization;

use crate::{fold::plain, needle::Fit};

/// A spelling, with its fit if that does not follow from its length.
type Variant = (String, Option<Fit>);

/// Anything longer is prose, which people quote but do not respell.
const LONGEST: usize = 80;
/// An address is longer, and a system may still write its umlauts out.
const LONGEST_WITH_UMLAUTS: usize = 1024;

/// Each month in English, German, French, Spanish, Portuguese, Italian and Dutch, without accents.
const MONTHS: [&str; 12] = [
    "january jan januar janvier enero janeiro gennaio januari",
    "february feb februar fevrier febrero fevereiro febbraio februari",
    "march mar marz mars marzo marco maart",
    "april apr avril abril aprile",
    "may mai mayo maio maggio mei",
    "june jun juni juin junio junho giugno",
    "july jul juli juillet julio julho luglio",
    "august aug aout agosto augustus",
    "september sep sept septembre septiembre setembro settembre",
    "october oct oktober octobre octubre outubro ottobre",
    "november nov novembre noviembre novembro",
    "december dec dezember decembre diciembre dezembro dicembre",
];

pub(crate) fn of(value: &str) -> Vec<Variant> {
    let lower = || value.trim().nfc().collect::<String>().to_lowercase();
    if value.len() > LONGEST {
        let respelled = if value.len() > LONGEST_WITH_UMLAUTS { Vec::new() } else { umlauts(&lower()) };
        return respelled.into_iter().map(|text| (text, None)).collect();
    }
    let text = plain(value.trim());
    let dates = dates(&text);
    if !dates.is_empty() {
        return dates.into_iter().flat_map(Date::spellings).collect();
    }
    // Each way of respelling applies to what the others give, as a ticket's MUELLER/JUERGEN does.
    let mut spellings = vec![lower()];
    let respellings: [fn(&str) -> Vec<String>; 4] = [umlauts, surname_first, spoken_address, spoken_digits];
    for respell in respellings {
        spellings.extend(spellings.iter().flat_map(|text| respell(text)).collect::<Vec<_>>());
    }
    let others = spellings.into_iter().skip(1).chain(amounts(&text)).map(|text| (text, None));
    let phone_numbers = phone_numbers(&text);
    let spoken = phone_numbers.iter().flat_map(|(number, _)| spoken_digits(number)).map(|text| (text, None));
    others.chain(spoken).chain(phone_numbers.iter().cloned()).collect()
}

#[derive(Clone, Copy)]
struct Date {
    year: u32,
    month: u32,
    day: u32,
}

/// The dates that a text can mean: `03/04/1985` means two.
fn dates(text: &str) -> Vec<Date> {
    // A time after an ISO date does not make it another day.
    let text = text.split_at_checked(10).filter(|(_, time)| time.starts_with('t')).map_or(text, |(date, _)| date);
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !matches!(*word, "" | "of" | "de"));
    let [first, second, third] = words.collect::<Vec<_>>()[..] else { return Vec::new() };
    let date = |(year, month, day): (&str, &str, &str)| {
        let named = || MONTHS.iter().zip(1..).find(|(names, _)| names.split(' ').any(|name| name == month));
        let date = Date {
            year: year.parse().ok()?,
            month: month.parse().ok().or_else(|| Some(named()?.1))?,
            day: ["st", "nd", "rd", "th", ""].iter().find_map(|suffix| day.strip_suffix(suffix))?.parse().ok()?,
        };
        ((1000..3000).contains(&date.year) && (1..=12).contains(&date.month) && (1..=31).contains(&date.day))
            .then_some(date)
    };
    [(first, second, third), (third, second, first), (third, first, second)].into_iter().filter_map(date).collect()
}

impl Date {
    fn spellings(self) -> Vec<Variant> {
        let Self { year, month, day } = self;
        let short_year = year % 100;
        let mut grouped = vec![format!("{year} {month} {day}")];
        let mut words = vec![format!("{year}{month:02}{day:02}")];
        for (a, b) in [(day, month), (month, day)] {
            grouped.extend([format!("{a} {b} {year}"), format!("{a} {b} {short_year:02}")]);
            grouped.push(format!("{a:02} {b:02} {short_year:02}"));
            words.push(format!("{a:02}{b:02}{year}"));
        }
        for (y, m, d) in [('年', '月', '日'), ('년', '월', '일')] {
            words.extend([format!("{year}{y}{month}{m}{day}{d}"), format!("{year}{y}{month:02}{m}{day:02}{d}")]);
        }
        let ordinal = match day {
            1 | 21 | 31 => "st",
            2 | 22 => "nd",
            3 | 23 => "rd",
            _ => "th",
        };
        for (index, name) in MONTHS[month as usize - 1].split(' ').enumerate() {
            words.extend([format!("{day} {name} {year}"), format!("{day:02} {name} {year}")]);
            words.push(format!("{day} de {name} de {year}"));
            if index < 2 {
                for day in [format!("{day}"), format!("{day:02}"), format!("{day}{ordinal}")] {
                    words.extend([format!("{name} {day} {year}"), format!("{day} {name} {year}")]);
                    words.extend([format!("{day} of {name} {year}"), format!("{day} {name} {short_year:02}")]);
                }
            }
        }
        words.sort_unstable();
        words.dedup();
        let fitted = |texts: Vec<String>, fit| texts.into_iter().map(move |text| (text, Some(fit)));
        fitted(grouped, Fit::Grouped).chain(fitted(words, Fit::Words)).collect()
    }
}

/// A number with its country code is also written without, and the other way round.
fn phone_numbers(text: &str) -> Vec<Variant> {
    let digits: String = text.replace("(0)", "").chars().filter(char::is_ascii_digit).collect();
    if !text.chars().all(|c| c.is_ascii_digit() || " +-./()".contains(c)) || !(8..=17).contains(&digits.len()) {
        return Vec::new();
    }
    let international = if text.contains('+') { Some(&digits[..]) } else { digits.strip_prefix("00") };
    let national = match international {
        Some(number) => &number[country_code_length(number)..],
        None if digits.starts_with('0') => &digits[1..],
        None => return Vec::new(),
    };
    match national.len() {
        ..7 => Vec::new(),
        // Whatever prefix it is given runs into it, so it need not start a word.
        length => vec![(national.to_owned(), (length > 7).then_some(Fit::Anywhere)), (format!("0{national}"), None)],
    }
}

/// By the numbering plan of ITU-T E.164.
fn country_code_length(number: &str) -> usize {
    match number[..2].parse().unwrap_or(0) {
        10..=19 | 70..=79 => 1,
        20 | 27 | 30..=34 | 36 | 39..=41 | 43..=49 | 51..=58 | 60..=66 | 81 | 82 | 84 | 86 | 90..=95 | 98 => 2,
        _ => 3,
    }
}

/// `1250.5` is also `1250.50`, and `1250.0` is `1250`.
fn amounts(text: &str) -> Vec<String> {
    let is_number = |digits: &str| !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
    match text.trim_start_matches('-').split_once('.') {
        Some((whole, decimals)) if is_number(whole) && is_number(decimals) && decimals.len() <= 2 => {
            let decimals = decimals.trim_end_matches('0');
            vec![format!("{whole}.{decimals}"), format!("{whole}.{decimals:0<2}")]
        }
        _ => Vec::new(),
    }
}

/// Umlauts written out, as passports and keyboards without them do, and the other way round.
fn umlauts(text: &str) -> Vec<String> {
    const WRITTEN_OUT: [(&str, &str); 5] = [("ä", "ae"), ("ö", "oe"), ("ü", "ue"), ("ø", "oe"), ("å", "aa")];
    /// A shorter word turns into another too easily, as "Saale" does into "sale".
    const SHORTEST_CONTRACTED: usize = 6;
    let mut spellings = replaced(text, &WRITTEN_OUT);
    if text.len() > SHORTEST_CONTRACTED {
        spellings.extend(replaced(text, &WRITTEN_OUT.map(|(umlaut, letters)| (letters, umlaut))));
    }
    spellings
}

/// The text with these replacements made. In a short one, each of the first few may be made or not.
fn replaced(text: &str, replacements: &[(&str, &str)]) -> Vec<String> {
    let most_mixed = if text.len() > LONGEST { 1 } else { 3 };
    let count: usize = replacements.iter().map(|(old, _)| text.matches(old).count()).sum();
    let spell = |choices: usize| {
        let mut spelled = String::new();
        let mut rest = text;
        let mut seen = 0;
        while let Some(next) = rest.chars().next() {
            let found = replacements.iter().find(|(old, _)| rest.starts_with(old));
            let (kept, after) = rest.split_at(found.map_or(next.len_utf8(), |(old, _)| old.len()));
            let chosen = found.filter(|_| choices >> seen.min(most_mixed - 1) & 1 == 1);
            spelled.push_str(chosen.map_or(kept, |(_, new)| new));
            seen += usize::from(found.is_some());
            rest = after;
        }
        spelled
    };
    let mut spellings: Vec<_> = (1..1 << count.min(most_mixed)).map(spell).collect();
    spellings.retain(|spelled| spelled != text);
    spellings
}

/// A surname may have several words, so the name is turned around at each of them.
fn surname_first(text: &str) -> Vec<String> {
    const MOST_WORDS: usize = 5;
    let words: Vec<_> =
        text.split(|c: char| c.is_whitespace() || ",/<".contains(c)).filter(|word| !word.is_empty()).collect();
    if words.len() > MOST_WORDS || text.contains(|c: char| c.is_numeric() || c == '@') {
        return Vec::new();
    }
    (1..words.len()).map(|at| [&words[at..], &words[..at]].concat().join(" ")).collect()
}

fn spoken_address(text: &str) -> Vec<String> {
    let spoken = text.contains('@').then(|| {
        let at = text.replace('@', " at ");
        [at.replace('.', " dot "), text.replace('.', " dot "), at]
    });
    spoken.into_iter().flatten().collect()
}

fn spoken_digits(text: &str) -> Vec<String> {
    const DIGITS: [&str; 10] = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"];
    let text = plain(text);
    let spoken = |c: char| c.to_digit(10).map_or_else(|| c.to_string(), |digit| DIGITS[digit as usize].to_owned());
    Vec::from_iter((text.bytes().filter(u8::is_ascii_digit).count() >= 4).then(|| text.chars().map(spoken).collect()))
}
