//! What the client's errors mean for a ledger.

use std::{error::Error as _, io};

use rustls::CertificateError;
use tokio_postgres::Error;

use crate::error::LogError;

/// The starts of the codes that are reasons to try again.
const TRANSIENT: [&str; 9] = [
    "08",    // The connection broke, or a pooler had none to give.
    "40",    // A deadlock.
    "57P",   // The server ended the session, or is starting.
    "57014", // `statement_timeout`
    "55P03", // `lock_timeout`
    "25P03", // `idle_in_transaction_session_timeout`
    "25P04", // `transaction_timeout`
    "53300", // Too many clients.
    "25006", // A primary was demoted.
];

pub(super) fn classify(error: &Error) -> LogError {
    match error.code() {
        Some(code) if !TRANSIENT.iter().any(|start| code.code().starts_with(start)) => {
            LogError::io("use PostgreSQL", explain(error))
        }
        _ => LogError::Unreachable(explain(error)),
    }
}

/// The server's detail is left out, since it can quote a row.
pub(super) fn explain(error: &Error) -> String {
    let problem = match (error.as_db_error(), error.source()) {
        (Some(refusal), _) => refusal.message().to_owned(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    };
    remedy(error, &problem).map_or_else(|| problem.clone(), |remedy| format!("{problem}. {remedy}"))
}

/// What to change in the URL. We are stricter than libpq, so the URL may work with other programs.
fn remedy(error: &Error, problem: &str) -> Option<&'static str> {
    let tls = error.source().and_then(|cause| cause.downcast_ref::<io::Error>()?.get_ref()?.downcast_ref());
    match tls {
        Some(rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer)) => Some(
            "The certificate is always verified, also with `sslmode=require`: add `sslrootcert=FILE` to the URL, with \
             the PEM file of your provider's authority",
        ),
        Some(rustls::Error::InvalidCertificate(
            CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. },
        )) => Some(
            "The name is always verified, also with `sslmode=verify-ca`: give a name from the certificate as the host, \
             and the address as `hostaddr=ADDRESS`",
        ),
        Some(rustls::Error::InvalidCertificate(_)) => Some(
            "Give the server a current X.509 v3 certificate that has its name and is not itself an authority's, and \
             add its authority to the URL as `sslrootcert=FILE`",
        ),
        _ if problem.ends_with("server does not support TLS") => {
            Some("Turn TLS on in the server, or on a network that you trust set `sslmode=disable` in the URL")
        }
        _ if problem.ends_with("did not use channel binding") => Some(
            "That needs a SCRAM password, and a certificate signed with SHA-256 or SHA-384; otherwise remove \
             `channel_binding=require` from the URL",
        ),
        _ if problem.contains("unknown option") || problem.contains("unsupported startup parameter") => {
            Some("Remove that parameter from the URL")
        }
        _ => None,
    }
}
