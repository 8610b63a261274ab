//! Bearer tokens, as the console, the gateway and a host read them.

use http::{HeaderMap, header};

pub(crate) fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    Some(token.trim()).filter(|token| scheme.eq_ignore_ascii_case("bearer") && !token.is_empty())
}

#[cfg(any(feature = "console", feature = "gateway"))]
pub(crate) use table::Tokens;

#[cfg(any(feature = "console", feature = "gateway"))]
mod table {
    /// A shorter token could be guessed.
    const SHORTEST_TOKEN: usize = 16;

    /// Who has each token. It keeps only their digests, which compare in constant time.
    #[derive(Clone)]
    pub(crate) struct Tokens<Holder>(Vec<(blake3::Hash, Holder)>);

    impl<Holder> Tokens<Holder> {
        pub fn new() -> Self {
            Self(Vec::new())
        }

        /// The error says what is wrong with the token, and does not quote it.
        pub fn add(&mut self, token: &str, holder: Holder) -> Result<(), String> {
            let token = token.trim();
            if token.len() < SHORTEST_TOKEN || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
                return Err(format!("a token needs {SHORTEST_TOKEN} or more ASCII characters, and no space"));
            } else if self.holder(token).is_some() {
                return Err("two callers have the same token".to_owned());
            }
            self.0.push((blake3::hash(token.as_bytes()), holder));
            Ok(())
        }

        pub fn is_empty(&self) -> bool {
            self.0.is_empty()
        }

        /// Also gives the token's digest.
        pub fn holder(&self, token: &str) -> Option<&(blake3::Hash, Holder)> {
            self.with_digest(blake3::hash(token.trim().as_bytes()))
        }

        pub fn with_digest(&self, digest: blake3::Hash) -> Option<&(blake3::Hash, Holder)> {
            self.0.iter().find(|(known, _)| *known == digest)
        }
    }
}
