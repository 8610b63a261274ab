//! What a plain header may be.

use http::{HeaderName, HeaderValue};
use projections::Headers;

/// All the headers of an agent or of a turn together, in bytes. Common servers refuse more than this.
const LARGEST: usize = 8 << 10;
/// Headers that carry secrets. Given as plain headers, their values would go on record.
const SECRET: [&str; 5] = ["authorization", "proxy-authorization", "cookie", "x-api-key", "api-key"];
/// HTTP or the engine sets these.
const RESERVED: [&str; 16] = [
    "host",
    "connection",
    "keep-alive",
    "upgrade",
    "te",
    "expect",
    "transfer-encoding",
    "content-length",
    "content-type",
    "content-encoding",
    "accept",
    "accept-encoding",
    "a2a-version",
    "a2a-extensions",
    "x-a2a-extensions",
    "traceparent",
];

/// The errors quote no value, and no name that is not valid, since either may be personal.
pub fn check_headers(headers: &Headers) -> Result<(), String> {
    if headers.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>() > LARGEST {
        return Err(format!("the headers are longer than {LARGEST} bytes in all"));
    }
    headers.iter().try_for_each(|(name, value)| match name.as_str() {
        _ if HeaderName::try_from(name).is_err() => Err("a header's name has a character that HTTP forbids".to_owned()),
        _ if HeaderValue::try_from(value).is_err() => {
            Err(format!("the header {name} has a line break or another character that HTTP forbids"))
        }
        name if SECRET.contains(&name) => {
            Err(format!("the header {name} would put a secret on record; give it among the agent's credentials"))
        }
        name if RESERVED.contains(&name) => Err(format!("the header {name} is set by the engine")),
        _ => Ok(()),
    })
}

/// Extensions are announced in one header, with commas between.
pub fn check_extension(uri: &str) -> Result<(), String> {
    let is_valid = !uri.is_empty() && uri.bytes().all(|byte| byte.is_ascii_graphic() && byte != b',');
    if is_valid { Ok(()) } else { Err("an extension's URI is empty, or has a character that HTTP forbids".to_owned()) }
}
