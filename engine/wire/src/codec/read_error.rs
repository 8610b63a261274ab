//! What an error proves about the message that drew it.

use std::time::Duration;

use http::{HeaderMap, StatusCode, header};
use projections::{Failure, FailureKind};
use serde_json::Value;

use super::json::{field, list, text};
use crate::model::{ErrorCode, Operation};

/// An agent's explanation that is longer than this is left out. Cutting it could let half of a value escape the mask.
const LONGEST_QUOTE: usize = 4096;
const CHECK_CREDENTIALS: &str = "; check the credentials configured for it";
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

/// The result in a response or stream event, or the failure that it reports.
pub(crate) fn result_of(status: StatusCode, headers: &HeaderMap, mut body: Value) -> Result<Value, Failure> {
    let bare_error = body.get("code").is_some_and(Value::is_i64) && body.get("message").is_some_and(Value::is_string);
    let is_error = bare_error || field(&body, &["error"]).is_some();
    match body.get_mut("result").filter(|result| !result.is_null()) {
        Some(result) if status.is_success() && !is_error => Ok(result.take()),
        None if status.is_success() && !is_error => Ok(body),
        _ => Err(failure(status, headers, &body)),
    }
}

/// Classifies an error. `body` is null if it was not JSON.
pub(crate) fn failure(status: StatusCode, headers: &HeaderMap, body: &Value) -> Failure {
    let error = field(body, &["error", "detail"]).filter(|error| error.is_object()).unwrap_or(body);
    let said = text(error, &["message", "detail", "title", "error"]).unwrap_or_default();
    // What a caller may not see is often reported as not found, which must not make a task look lost.
    let code = protocol_code(error, status, said).filter(|_| !matches!(status.as_u16(), 401 | 403));
    let retry_after = retry_after(headers);
    let is_refusal = ErrorCode::REFUSALS.iter().any(|refusal| Some(refusal.number) == code);
    let kind = match (status.as_u16(), code) {
        (429, _) => FailureKind::Busy,
        // A bare 503 may come from a proxy that lost the agent after passing the message on.
        (503, _) if retry_after.is_some() => FailureKind::Busy,
        (401 | 403, _) => FailureKind::Refused,
        _ if says_busy(status, said) => FailureKind::Busy,
        (409, _) => FailureKind::Refused,
        _ if is_refusal => FailureKind::Refused,
        // 302 and 303 can follow a POST that was carried out; 408 and 499 are timeouts.
        (_, Some(_)) | (408 | 499, _) => FailureKind::Unknown,
        (301 | 307 | 308 | 400..=498 | 501, _) => FailureKind::Refused,
        _ => FailureKind::Unknown,
    };

    let mut detail = match code {
        Some(code) if status.is_success() => format!("the agent answered with error {code}"),
        Some(code) => format!("the agent answered with HTTP {status}, error {code}"),
        None if status.is_success() => "the agent answered with an error".to_owned(),
        None => format!("the agent answered with HTTP {status}"),
    };
    match said.len() {
        0 => {}
        1..=LONGEST_QUOTE => detail.extend([": ", said]),
        length => detail.push_str(&format!(", and {length} bytes of explanation that are among the bytes on record")),
    }
    detail.push_str(match status.as_u16() {
        300..=399 => "; redirects are not followed, so set `endpoint` to the right address",
        401 | 403 => CHECK_CREDENTIALS,
        _ if code.is_some_and(is_about_credentials) => CHECK_CREDENTIALS,
        413 => "; the message is larger than it accepts",
        _ => "",
    });
    let code = code.or((!status.is_success()).then_some(status.as_u16().into()));
    Failure { kind, detail, code, retry_after: retry_after.filter(|_| kind == FailureKind::Busy) }
}

/// A2A has no code for an agent that is still closing the turn before, so servers say it in words.
///
/// Looser words count only with a 409, since an agent's own code can pass them on from a service that it called.
fn says_busy(status: StatusCode, said: &str) -> bool {
    let said = said.to_ascii_lowercase();
    let has = |phrases: &[&str]| phrases.iter().any(|phrase| said.contains(phrase));
    let may_pass =
        matches!(&*said, "" | "conflict") || has(&["busy", "in progress", "retry", "try again", "concurrent"]);
    has(&["execution is already in progress", "session operation in progress"])
        || (status == StatusCode::CONFLICT && may_pass)
}

/// Classifies an error whose body was lost. A 404 or a 501 may then have come from the agent's own code, even after
/// the work. So it must not change the route, and only a call that is harmless to repeat is tried again.
pub(crate) fn cut_short(status: StatusCode, headers: &HeaderMap, operation: Operation) -> Failure {
    let failure = failure(status, headers, &Value::Null);
    if !is_unsupported_method(&failure) {
        return failure;
    }
    let is_message = matches!(operation, Operation::Send | Operation::Stream);
    let kind = if is_message { FailureKind::Unknown } else { FailureKind::Busy };
    Failure::new(kind, format!("{}, and its reason was cut short", failure.detail))
}

/// The JSON-RPC code of an error, however its binding spells it.
fn protocol_code(error: &Value, status: StatusCode, said: &str) -> Option<i64> {
    let stated = error.get("code").and_then(|code| code.as_i64().or_else(|| code.as_str()?.parse().ok()));
    let named = || {
        let details = list(error, &["details", "data"]).iter().filter_map(|detail| text(detail, &["reason"]));
        // Problem details name the error in the last segment of a URI.
        let mut names = details.chain(text(error, &["type"]).and_then(|uri| uri.rsplit('/').next()));
        names.find_map(|name| {
            let name = name.replace('-', "_");
            ErrorCode::REFUSALS.iter().find(|known| known.reason.eq_ignore_ascii_case(&name)).map(|known| known.number)
        })
    };
    // A 404 alone may be a proxy's or a wrong path's, which must not make a task look lost.
    let described = || {
        let said = said.to_ascii_lowercase();
        (status == StatusCode::NOT_FOUND && said.starts_with("task") && said.contains("not found"))
            .then_some(ErrorCode::TASK_NOT_FOUND.number)
    };
    stated.filter(|code| *code < 0).or_else(named).or_else(described)
}

/// Whether the agent does not have this call in this version of the protocol.
pub(crate) fn is_unsupported_method(failure: &Failure) -> bool {
    ErrorCode::METHOD_NOT_FOUND.caused(failure)
        || ErrorCode::VERSION_NOT_SUPPORTED.caused(failure)
        || matches!(failure.code, Some(404 | 405 | 501))
}

/// The same, or whether it has the method and says that it does not do what that asks.
pub(crate) fn is_unsupported(failure: &Failure) -> bool {
    is_unsupported_method(failure) || ErrorCode::UNSUPPORTED_OPERATION.caused(failure)
}

pub(crate) fn is_about_credentials(code: i64) -> bool {
    code == ErrorCode::UNAUTHENTICATED.number || code == ErrorCode::UNAUTHORIZED.number
}

/// Whether a proxy answered in the agent's place.
pub(crate) fn is_from_gateway(status: i64) -> bool {
    matches!(status, 502..=504 | 520..=530)
}

/// A date is measured from the response's own `Date`, so that our clock does not matter.
pub(crate) fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let value = headers.get(header::RETRY_AFTER)?.to_str().ok()?.trim();
    let date = |text: &str| jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok();
    let wait = match value.parse::<f64>() {
        Ok(seconds) if seconds >= 0.0 => Duration::try_from_secs_f64(seconds).unwrap_or(LONGEST_WAIT),
        _ => {
            let until = date(value)?;
            let now = headers.get(header::DATE).and_then(|now| date(now.to_str().ok()?));
            now.map_or(Duration::from_secs(1), |now| until.duration_since(now).try_into().unwrap_or_default())
        }
    };
    Some(wait.min(LONGEST_WAIT))
}
