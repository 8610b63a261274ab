//! An agent's `auth` table, and the secrets that it names.

use a2a_ledger::{Credentials, OAuth2};
use serde::Deserialize;
use toml::Spanned;

use super::{
    set,
    source::Source,
    value::{HttpUrl, Text},
};
use crate::error::{Error, Result};

/// Looks up an environment variable.
pub type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AuthTable {
    bearer_env: Option<Spanned<Text>>,
    api_key_env: Option<Spanned<Text>>,
    header: Option<Text>,
    query: Option<Spanned<Text>>,
    token_url: Option<HttpUrl>,
    client_id: Option<Text>,
    client_secret_env: Option<Spanned<Text>>,
    scopes: Option<Vec<Text>>,
    audience: Option<Text>,
}

/// Reads secrets from the environment, and remembers the first that is missing.
pub struct Secrets<'a> {
    pub source: &'a Source,
    pub variable: Variables<'a>,
    pub missing: Option<Error>,
}

impl Secrets<'_> {
    /// The credentials that the table describes, or none if a secret is missing.
    pub fn credentials(&mut self, table: &Spanned<AuthTable>) -> Result<Vec<Credentials>> {
        let source = self.source;
        let missing = |key| source.missing(table.span(), key);
        let auth = table.get_ref();
        let mut credentials = Vec::from_iter(auth.bearer_env.as_ref().map(|it| Credentials::bearer(self.secret(it))));
        if auth.api_key_env.is_some() || auth.header.is_some() || auth.query.is_some() {
            let key = self.secret(auth.api_key_env.as_ref().ok_or_else(|| missing("api_key_env"))?);
            credentials.push(match (&auth.header, &auth.query) {
                (Some(header), None) => Credentials::api_key(&header.0, key),
                (None, Some(query)) => Credentials::api_key_in_query(&query.get_ref().0, key),
                (None, None) => return Err(missing("header")),
                (Some(_), Some(query)) => {
                    return Err(source.invalid(query.span(), "the key goes in a header or in the query, not in both"));
                }
            });
        }
        let has_client = auth.client_id.is_some() || auth.client_secret_env.is_some();
        if has_client || auth.token_url.is_some() || auth.scopes.is_some() || auth.audience.is_some() {
            let mut grant = OAuth2::new(
                &auth.token_url.as_ref().ok_or_else(|| missing("token_url"))?.0,
                &auth.client_id.as_ref().ok_or_else(|| missing("client_id"))?.0,
                self.secret(auth.client_secret_env.as_ref().ok_or_else(|| missing("client_secret_env"))?),
            );
            grant = set(grant, auth.scopes.iter().flatten(), |grant, it| grant.scope(&it.0));
            credentials.push(set(grant, &auth.audience, |grant, it| grant.audience(&it.0)).into());
        }
        Ok(if self.missing.is_none() { credentials } else { Vec::new() })
    }

    fn secret(&mut self, setting: &Spanned<Text>) -> String {
        let name = setting.get_ref().0.trim_start_matches(['$', '{']).trim_end_matches('}');
        let secret = (self.variable)(name).map(|secret| secret.trim().to_owned()).unwrap_or_default();
        if secret.is_empty() && self.missing.is_none() {
            let invalid = |problem: &str| self.source.invalid(setting.span(), problem);
            // What does not look like a variable's name may be the secret itself, and is not repeated.
            self.missing = Some(if name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_') {
                invalid(&format!("the environment variable {name} is empty or not set"))
                    .hint("Export it, and run again.")
            } else {
                invalid("the environment has no variable of this name")
                    .hint("Give the name of a variable that holds the secret, and not the secret itself.")
            });
        }
        secret
    }
}
