//! The keys that are kept apart from a ledger: its master key, and perhaps its signing key.

use std::{
    fmt,
    sync::{Arc, Mutex},
};

use super::{
    Entropy, Key, Secrets,
    keys::Signing,
    wrapping::{self, Wrapping},
};
use crate::{
    error::{LogError, Result},
    store::locked,
};

const VARIABLE: &str = "A2A_LEDGER_MASTER_KEY";
/// The first byte of an envelope, which says what made it.
const BY_MASTER_KEY: u8 = 1;
const BY_MANAGER: u8 = 2;
/// The most that a key manager may make of 32 bytes.
const LONGEST_ENVELOPE: usize = 2048;

/// What a key manager or a signer fails with. It is shown, so it must hold no secret.
pub type KeyError = Box<dyn std::error::Error + Send + Sync>;

/// A service that holds a master key, and never gives it out.
///
/// It wraps one key, which wraps all the ledger's others. So it is called when a ledger is opened or rekeyed, and never
/// for a turn. Calls block, and should give up after some seconds.
pub trait KeyManager: Send + Sync + 'static {
    /// Encrypts a key, to at most 2,048 bytes.
    fn wrap(&self, key: &[u8]) -> Result<Vec<u8>, KeyError>;
    /// Decrypts what `wrap` gave.
    fn unwrap(&self, wrapped: &[u8]) -> Result<Vec<u8>, KeyError>;
}

/// A service that holds a ledger's Ed25519 key. It is called for each checkpoint and bundle. Calls block.
pub trait Signer: Send + Sync + 'static {
    /// The public key that a new ledger is to have for life.
    fn public_key(&self) -> Result<[u8; 32], KeyError>;
    /// Signs a message with the key that has this public key.
    fn sign(&self, public_key: &[u8; 32], message: &[u8]) -> Result<[u8; 64], KeyError>;
}

#[derive(Clone, Default)]
enum Master {
    #[default]
    Environment,
    Absent,
    Key(Key),
    Manager(Arc<dyn KeyManager>),
}

/// Where a ledger's master key and signing key are.
///
/// By default the master key is the 64 hexadecimal digits in `A2A_LEDGER_MASTER_KEY`. If that is not set there is none,
/// and the ledger's keys are stored in the clear. A writer that has a master key wraps any keys that are in the clear.
#[derive(Clone, Default)]
#[must_use]
pub struct Keyring {
    master: Master,
    signer: Option<Arc<dyn Signer>>,
    /// The envelope that was last opened, and its key. A ledger that reopens after a halt then needs no key manager.
    opened: Arc<Mutex<Option<OpenEnvelope>>>,
}

type OpenEnvelope = (Vec<u8>, Key);

impl fmt::Debug for Keyring {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Keyring").finish_non_exhaustive()
    }
}

fn bad_master(problem: &str) -> LogError {
    LogError::MasterKey(format!("{VARIABLE} {problem}"))
}

pub(super) fn failed(error: impl fmt::Display) -> LogError {
    LogError::KeyManager(error.to_string())
}

impl Keyring {
    fn of(master: Master) -> Self {
        Self { master, ..Self::default() }
    }

    /// No master key, whatever the environment has.
    pub fn none() -> Self {
        Self::of(Master::Absent)
    }

    /// This master key, as 64 hexadecimal digits.
    pub fn master_key(digits: &str) -> Result<Self, LogError> {
        let key =
            parse(digits).ok_or_else(|| LogError::MasterKey("a master key is 64 hexadecimal digits".to_owned()))?;
        Ok(Self::of(Master::Key(key)))
    }

    /// The master key of this key manager.
    pub fn managed(manager: impl KeyManager) -> Self {
        Self::of(Master::Manager(Arc::new(manager)))
    }

    /// Has a new ledger sign with this, and keep no signing key of its own. It needs a master key too.
    pub fn signer(self, signer: impl Signer) -> Self {
        Self { signer: Some(Arc::new(signer)), ..self }
    }

    fn master(&self) -> Result<Master> {
        let Master::Environment = &self.master else { return Ok(self.master.clone()) };
        let Some(text) = std::env::var_os(VARIABLE) else { return Ok(Master::Absent) };
        text.to_str().and_then(parse).map(Master::Key).ok_or_else(|| bad_master("must be 64 hexadecimal digits"))
    }

    pub(crate) fn has_master(&self) -> Result<bool> {
        Ok(!matches!(self.master()?, Master::Absent))
    }

    /// The master key itself, with which format 1 wrapped each key in PostgreSQL.
    pub(super) fn master_itself(&self) -> Result<Key> {
        match self.master()? {
            Master::Key(key) => Ok(key),
            Master::Manager(_) => Err(bad_master("wraps this ledger's keys, and not the key manager")),
            _ => Err(bad_master("is not set, and this ledger's keys are wrapped by one")),
        }
    }

    pub(super) fn wrong_master() -> LogError {
        bad_master("is not the one that wraps this ledger's keys")
    }

    /// A wrapping under a key that is new.
    pub(crate) fn new_wrapping(&self, entropy: &mut Entropy) -> Result<Wrapping> {
        let manager = match self.master()? {
            Master::Key(master) => return Self::wrapping_under(&master, entropy),
            Master::Manager(manager) => manager,
            _ => return Ok(Wrapping::Clear),
        };
        let key = Key::new(entropy.bytes());
        let wrapped = manager.wrap(key.bytes()).map_err(failed)?;
        if wrapped.len() > LONGEST_ENVELOPE {
            return Err(failed(format_args!("it wrapped a key in more than {LONGEST_ENVELOPE} bytes")));
        }
        // A manager that may encrypt and not decrypt would shut the ledger for good.
        let envelope = [&[BY_MANAGER][..], &wrapped].concat();
        if self.open_envelope(&envelope)?.bytes() != key.bytes() {
            return Err(failed("it did not give back the key that it had wrapped"));
        }
        Ok(Wrapping::Enveloped { key, envelope })
    }

    pub(super) fn wrapping_under(master: &Key, entropy: &mut Entropy) -> Result<Wrapping> {
        let key = Key::new(entropy.bytes());
        let envelope = [vec![BY_MASTER_KEY], wrapping::seal(master, &[], key.bytes(), entropy)?].concat();
        Ok(Wrapping::Enveloped { key, envelope })
    }

    pub(super) fn open_envelope(&self, envelope: &[u8]) -> Result<Key> {
        if let Some((_, key)) = locked(&self.opened).as_ref().filter(|(opened, _)| opened == envelope) {
            return Ok(key.clone());
        }
        let clear = match (envelope.split_first(), self.master()?) {
            (Some((&BY_MASTER_KEY, sealed)), _) => {
                wrapping::unseal(&self.master_itself()?, &[], sealed).ok_or_else(Self::wrong_master)?
            }
            (Some((&BY_MANAGER, wrapped)), Master::Manager(manager)) => manager.unwrap(wrapped).map_err(failed)?,
            (Some((&BY_MANAGER, _)), _) => {
                return Err(LogError::MasterKey("a key manager wraps this ledger's keys, and none is set".to_owned()));
            }
            _ => return Err(LogError::UnknownFormat("the wrapping of the keys".to_owned())),
        };
        let key = Key::new(clear[..].try_into().map_err(|_| failed("what it unwrapped is not a key"))?);
        *locked(&self.opened) = Some((envelope.to_vec(), key.clone()));
        Ok(key)
    }

    /// The secrets of a new ledger.
    pub(crate) fn new_secrets(&self, entropy: &mut Entropy) -> Result<Secrets> {
        let secrets = Secrets::generate(entropy);
        let Some(signer) = &self.signer else { return Ok(secrets) };
        if !self.has_master()? {
            return Err(bad_master("or a key manager is needed beside a signer"));
        }
        Ok(Secrets { signing: self.signing_by(signer.public_key().map_err(failed)?), ..secrets })
    }

    pub(super) fn signing_by(&self, public_key: [u8; 32]) -> Signing {
        Signing::Elsewhere { public_key, signer: self.signer.clone() }
    }

    /// A signer that is set and never used would only look like protection.
    pub(crate) fn check_signer(&self, secrets: &Secrets) -> Result<()> {
        if self.signer.is_some() && matches!(secrets.signing, Signing::Seed(_)) {
            let problem =
                "this ledger was made with a signing key of its own, and keeps it for life: remove the signer";
            return Err(LogError::MasterKey(problem.to_owned()));
        }
        Ok(())
    }
}

fn parse(digits: &str) -> Option<Key> {
    hex::FromHex::from_hex(digits.trim()).ok().map(Key::new)
}
