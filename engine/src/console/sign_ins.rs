//! The browsers that are signed in. They are kept in memory, so a restart signs everyone out.

use std::sync::{Mutex, MutexGuard, PoisonError};

use blake3::Hash;
use tokio::sync::watch;

/// Beyond this, a token's oldest sign-in is ended. It is per token so that no caller can push another out.
const MOST_PER_TOKEN: usize = 256;

/// Oldest first.
#[derive(Default)]
pub(super) struct SignIns(Mutex<Vec<SignIn>>);

/// It holds only digests, which compare in constant time.
struct SignIn {
    cookie: Hash,
    token: Hash,
    alive: watch::Sender<()>,
}

/// Lets a request that goes on for long learn that its sign-in is over.
#[derive(Clone)]
pub(super) struct SignedIn(watch::Receiver<()>);

impl SignedIn {
    pub async fn ended(mut self) {
        // Nothing is ever sent, so this returns only when the sender is dropped.
        let _ = self.0.changed().await;
    }
}

impl SignIns {
    /// Signs in the holder of the token with this digest, and gives their cookie.
    pub fn begin(&self, token: Hash) -> String {
        let cookie = format!("{:032x}", rand::random::<u128>());
        let mut all = self.lock();
        let own: Vec<_> = (0..all.len()).filter(|index| all[*index].token == token).collect();
        if own.len() >= MOST_PER_TOKEN {
            all.remove(own[0]);
        }
        all.push(SignIn { cookie: blake3::hash(cookie.as_bytes()), token, alive: watch::Sender::new(()) });
        cookie
    }

    /// The digest of the token that this cookie was given for.
    pub fn find(&self, cookie: &str) -> Option<(Hash, SignedIn)> {
        let cookie = blake3::hash(cookie.as_bytes());
        self.lock().iter().find(|it| it.cookie == cookie).map(|it| (it.token, SignedIn(it.alive.subscribe())))
    }

    pub fn end(&self, cookie: &str) {
        let cookie = blake3::hash(cookie.as_bytes());
        self.lock().retain(|it| it.cookie != cookie);
    }

    fn lock(&self) -> MutexGuard<'_, Vec<SignIn>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn too_many_sign_ins_end_only_that_tokens_oldest() {
        let all = SignIns::default();
        let busy = blake3::hash(b"busy");
        let quiet = all.begin(blake3::hash(b"quiet"));
        let cookies: Vec<_> = (0..=MOST_PER_TOKEN).map(|_| all.begin(busy)).collect();
        assert_eq!([&quiet, &cookies[0], &cookies[1]].map(|cookie| all.find(cookie).is_some()), [true, false, true]);
    }
}
