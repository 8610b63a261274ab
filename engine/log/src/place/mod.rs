//! Where a ledger is: a directory, or a PostgreSQL database if the path is a URL.

pub(crate) mod copies;
pub(crate) mod directory;
pub(crate) mod lock;
#[cfg(feature = "postgres")]
mod postgres;

use std::{fmt::Debug, path::Path};

pub(crate) use self::{
    lock::{LOCK_WAIT, WriterLock},
    postgres::create_copy,
};
use crate::{
    error::{LogError, Result},
    format::{Entropy, Keyring, Storage},
};

/// A simulator's storage, in place of a directory or PostgreSQL.
pub trait Simulated: Debug + Send + Sync {
    /// Creates the ledger if there is none.
    fn open(&self, entropy: &mut Entropy) -> Result<Storage>;
}

pub(crate) fn url(place: &Path) -> Option<&str> {
    place.to_str().filter(|text| ["postgres://", "postgresql://"].iter().any(|scheme| text.starts_with(scheme)))
}

/// A URL of any other kind would be taken for a directory, with its password in the name.
pub(crate) fn check(place: &Path) -> Result<()> {
    if url(place).is_none() && place.to_string_lossy().contains("://") {
        return Err(LogError::BadSetting(
            "a ledger is in a directory, or at a URL that starts with postgres:// in lower case".to_owned(),
        ));
    }
    Ok(())
}

/// The place as it may be shown and stored: a URL has no password.
pub fn shown(place: &Path) -> String {
    url(place).map_or_else(|| place.display().to_string(), shown_url)
}

pub(super) fn shown_url(url: &str) -> String {
    let (scheme, rest) = url.split_once("://").unwrap_or_default();
    // As the client reads it: whatever is before the first `@` is the user and the password.
    let (user, rest) = rest.split_once('@').unwrap_or(("", rest));
    if user.contains("password=") {
        // The `@` is in a password among the parameters, so nothing after it is safe to show.
        return format!("{scheme}://");
    }
    let user = user.split([':', '?']).next().filter(|user| !user.is_empty()).map(|user| format!("{user}@"));
    let (server, query) = rest.split_once('?').unwrap_or((rest, ""));
    let schema = query.split('&').find(|pair| pair.starts_with("schema=")).map(|pair| format!("?{pair}"));
    let server = server.rsplit('@').next().unwrap_or_default();
    format!("{scheme}://{}{server}{}", user.unwrap_or_default(), schema.unwrap_or_default())
}

pub(crate) fn open_to_read(place: &Path, keyring: &Keyring) -> Result<Storage> {
    check(place)?;
    url(place).map_or_else(|| directory::open_to_read(place, keyring), |url| postgres::open_to_read(url, keyring))
}

/// Opens a ledger, and creates it if there is none. The caller holds a directory's lock.
pub(crate) fn open_to_write(place: &Path, keyring: &Keyring, entropy: &mut Entropy) -> Result<Storage> {
    match url(place) {
        Some(url) => postgres::open_to_write(url, keyring, entropy),
        None => directory::open_to_write(place, keyring, entropy),
    }
}

/// Wraps the keys afresh, under the master key of `new`. The caller holds a directory's lock.
pub(crate) fn rekey(place: &Path, old: &Keyring, new: &Keyring) -> Result<()> {
    url(place).map_or_else(|| directory::rekey(place, old, new), |url| postgres::rekey(url, old, new))
}

#[cfg(not(feature = "postgres"))]
mod postgres {
    use super::{Entropy, Keyring, LogError, Result, Storage};

    fn absent<T>() -> Result<T> {
        Err(LogError::BadSetting("a PostgreSQL URL needs the `postgres` feature of a2a-ledger".to_owned()))
    }

    pub fn open_to_read(_: &str, _: &Keyring) -> Result<Storage> {
        absent()
    }

    pub fn rekey(_: &str, _: &Keyring, _: &Keyring) -> Result<()> {
        absent()
    }

    pub fn open_to_write(_: &str, _: &Keyring, _: &mut Entropy) -> Result<Storage> {
        absent()
    }

    pub fn create_copy<Fill>(_: &str, _: &Keyring, _: crate::format::View, _: Fill) -> Result<Option<()>> {
        absent()
    }
}

#[cfg(test)]
mod tests {
    use super::shown_url;

    #[test]
    fn no_piece_of_a_password_is_shown() {
        assert_eq!(shown_url("postgres://app:p@ss@host/db?schema=a"), "postgres://app@host/db?schema=a");
        assert_eq!(shown_url("postgres://host/db?user=app&password=p@ss"), "postgres://");
    }
}
