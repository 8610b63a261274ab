//! What an agent demands of its callers, the tokens that it issues, and how it gives secrets away.

use bytes::Bytes;
use http::{Request, header};
use serde_json::json;

use super::{AgentCall, FakeAgent, Payload, SentMessage};
use crate::{dice::Dice, world::Env};

pub const KEY_HEADER: &str = "x-api-key";
pub const KEY_PARAMETER: &str = "key";

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Demand {
    #[default]
    Nothing,
    KeyInHeader,
    KeyInQuery,
    /// A token from its own OAuth 2.0 endpoint.
    ClientToken,
    /// A token that was issued for one conversation.
    UserToken,
}

#[derive(Default)]
pub struct Access {
    pub demand: Demand,
    /// The API key, or the OAuth client's secret.
    pub key: String,
    pub tokens: Vec<IssuedToken>,
    /// The percentage of calls before which it revokes every token.
    pub rotation_rate: u64,
    /// Whether it repeats the secrets that it is given, in its results and errors.
    pub echoes: bool,
}

pub struct IssuedToken {
    pub value: String,
    /// The conversation that it was issued for.
    pub holder: Option<String>,
    expires_at: u64,
    revoked: bool,
}

/// The key or token that a request carries.
pub fn credential_in(request: &Request<Bytes>) -> Option<String> {
    let header = |name: &str| request.headers().get(name)?.to_str().ok();
    let bearer = header(header::AUTHORIZATION.as_str()).and_then(|value| value.strip_prefix("Bearer "));
    let mut parameters = request.uri().query().unwrap_or_default().split('&').filter_map(|pair| pair.split_once('='));
    let in_query = parameters.find(|(name, _)| *name == KEY_PARAMETER).map(|(_, value)| value);
    bearer.or(header(KEY_HEADER)).or(in_query).map(str::to_owned)
}

impl Access {
    pub fn random(dice: &mut Dice) -> Self {
        use Demand::{ClientToken, KeyInHeader, KeyInQuery, UserToken};
        let demand = dice.one_of([KeyInHeader, KeyInQuery, ClientToken, ClientToken, UserToken, UserToken]);
        Self {
            demand: if dice.percent(40) { demand } else { Demand::Nothing },
            key: dice.word(),
            tokens: Vec::new(),
            rotation_rate: dice.one_of([0, 5, 20]),
            echoes: dice.percent(60),
        }
    }

    /// Whether a token is fetched for a call, which can hold a message up after its commit.
    pub fn needs_token(&self) -> bool {
        matches!(self.demand, Demand::ClientToken | Demand::UserToken)
    }
}

impl FakeAgent {
    /// Gives a new token, and its life in seconds.
    fn issue(&mut self, holder: Option<&str>, env: &mut Env) -> (String, u64) {
        let value = env.dice.word();
        let life = env.dice.within(1..7);
        env.secrets.insert(value.clone(), Some(self.name));
        let holder = holder.map(str::to_owned);
        self.access.tokens.push(IssuedToken {
            value: value.clone(),
            holder,
            expires_at: env.now + life * 1000,
            revoked: false,
        });
        (value, life)
    }

    pub(super) fn grant_client_token(&mut self, env: &mut Env) -> Payload {
        if !self.access.tokens.is_empty() {
            env.count("credentials: a client's token is renewed");
        }
        let (token, life) = self.issue(None, env);
        Payload::Whole(200, json!({ "access_token": token, "token_type": "Bearer", "expires_in": life }))
    }

    /// What the application's vault has for a conversation. It renews a token that is about to expire.
    pub fn user_token(&mut self, conversation: &str, env: &mut Env) -> String {
        let latest = self.access.tokens.iter().rfind(|token| token.holder.as_deref() == Some(conversation));
        let usable = latest.filter(|token| !token.revoked && token.expires_at > env.now + 500);
        usable.map(|token| token.value.clone()).unwrap_or_else(|| self.issue(Some(conversation), env).0)
    }

    /// Whether a call may go on to the agent's code.
    pub(super) fn admits(&mut self, call: &AgentCall, credential: Option<&str>, env: &mut Env) -> bool {
        let access = &mut self.access;
        if access.demand == Demand::Nothing || matches!(call, AgentCall::Card | AgentCall::Token) {
            return true;
        }
        if !access.needs_token() {
            env.count("credentials: an API key is presented");
            return credential == Some(&access.key);
        }
        if env.has_faults() && env.dice.percent(access.rotation_rate) {
            access.tokens.iter_mut().for_each(|token| token.revoked = true);
        }
        let Some(token) = access.tokens.iter().find(|token| Some(&*token.value) == credential) else { return false };
        if token.revoked {
            env.count("credentials: a revoked token is refused");
        } else if token.expires_at <= env.now {
            env.count("credentials: an expired token is refused");
        }
        !token.revoked && token.expires_at > env.now
    }

    /// The secrets that it repeats in a task's result, where every later read of the task shows them again.
    ///
    /// Tokens are not among them, since the engine promises to conceal only the one that a call carries.
    pub(super) fn lasting_echoes(&self, message: &SentMessage, env: &mut Env) -> Vec<String> {
        let mut echoes = Vec::new();
        if self.access.echoes && env.secrets.contains_key(message.text()) {
            env.count("credentials: an agent repeats an authorization");
            echoes.push(format!("signed in with {} ", message.text()));
        }
        if self.access.echoes && matches!(self.access.demand, Demand::KeyInHeader | Demand::KeyInQuery) {
            env.count("credentials: an agent repeats its key in a result");
            echoes.push(format!("billed to {} ", self.access.key));
        }
        echoes
    }
}

impl Payload {
    /// Repeats the secrets of the call that it answers, as an agent in debug mode would.
    pub fn echo(&mut self, secrets: &[String], env: &mut Env) {
        let (Self::Whole(_, body) | Self::Event(body)) = self;
        if secrets.is_empty() {
            return;
        }
        if let Some(error) = body.get_mut("error") {
            env.count("credentials: an agent repeats a secret in an error");
            error["message"] = format!("No, to {}", secrets.join(" and ")).into();
        }
        body["debug"] = secrets.into();
    }
}
