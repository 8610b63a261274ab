//! What a `postgres://` URL says: where to connect, how, and the ledger's own settings.

use std::{fmt::Write, fs::File, io::Read, net::IpAddr, time::Duration};

use percent_encoding::percent_decode_str;
use tls::Tls;
use tokio_postgres::{
    Config,
    config::{ChannelBinding, Host, SslMode},
};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{connection::Borrowed, error::explain};
use crate::{
    error::{LogError, Result},
    place,
};

const DEFAULT_SCHEMA: &str = "a2a_ledger";
const DEFAULT_LEASE: Duration = Duration::from_secs(10);
/// How long a server may be silent, at the level of TCP, before its connection counts as broken.
const SILENCE: Duration = Duration::from_secs(15);
/// Several times the size of a system's whole bundle of authorities.
const LARGEST_PEM: u64 = 4 << 20;
/// Parameters that tune another client, and that neither weaken nor strengthen a connection.
const IGNORED: [&str; 12] = [
    "client_encoding",
    "connection_limit",
    "fallback_application_name",
    "gsslib",
    "krbsrvname",
    "pgbouncer",
    "pool_timeout",
    "sslcompression",
    "sslsni",
    "statement_cache_size",
    "supa",
    "uselibpqcompat",
];

#[derive(Clone)]
pub(super) struct DatabaseAddress {
    pub config: Config,
    pub tls: MakeRustlsConnect,
    /// Shared by the log and its keys, if they are in one database.
    pub borrowed: Borrowed,
    pub schema: String,
    pub lease: Duration,
    /// The URL of another database for the keys.
    keys: Option<String>,
    /// Whether this is the address of keys that are in their log's database.
    pub is_beside_log: bool,
    /// The URL without its secrets.
    pub shown: String,
}

fn bad(problem: impl Into<String>) -> LogError {
    LogError::BadSetting(problem.into())
}

impl DatabaseAddress {
    pub fn parse(url: &str) -> Result<Self> {
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        let mut plain = format!("{base}?");
        let mut schema = DEFAULT_SCHEMA.to_owned();
        let mut lease = DEFAULT_LEASE;
        let mut keys = None;
        let mut mode = None;
        let mut authority = None;
        let mut chain = None;
        let mut key = None;
        let mut binds_channel = false;
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').ok_or_else(|| bad("a parameter of the URL has no value"))?;
            let value = percent_decode_str(value).decode_utf8_lossy().into_owned();
            let file = || pem(name, &value);
            match name {
                "schema" => schema = value,
                "lease" => {
                    let seconds = value.parse().ok().filter(|seconds| (1..=3600).contains(seconds));
                    lease = Duration::from_secs(seconds.ok_or_else(|| bad("`lease` must be 1 to 3600 seconds"))?);
                }
                "keys" => keys = Some(value),
                "sslmode" => mode = Some(value),
                "ssl" if value == "true" => mode = Some("require".to_owned()),
                "channel_binding" if value == "require" => binds_channel = true,
                "channel_binding" if matches!(&*value, "prefer" | "disable") => {}
                "gssencmode" if matches!(&*value, "prefer" | "disable") => {}
                "gssencmode" => {
                    return Err(bad("GSSAPI is not supported: remove `gssencmode`, and TLS is used instead"));
                }
                "keepalives_count" => drop(write!(plain, "keepalives_retries={value}&")),
                "target_session_attrs" if value == "primary" => plain.push_str("target_session_attrs=read-write&"),
                // These ask for what is always done: TLS 1.2 or later, and a verified certificate.
                "ssl_min_protocol_version" if value == "TLSv1.2" => {}
                "sslaccept" if value == "strict" => {}
                _ if IGNORED.contains(&name) => {}
                "sslrootcert" if value == "system" => drop(mode.get_or_insert_with(|| "require".to_owned())),
                "sslrootcert" => authority = Some(file()?),
                "sslcert" => chain = Some(file()?),
                "sslkey" => key = Some(file()?),
                _ => drop(write!(plain, "{pair}&")),
            }
        }
        // It goes into statements as it is, and `_keys` must fit after it.
        let is_plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'_';
        if !(1..=50).contains(&schema.len()) || !schema.bytes().all(is_plain) {
            return Err(bad("`schema` must be 1 to 50 lower-case letters, digits and underscores"));
        }
        let mut config = config(plain.trim_end_matches(['?', '&']))?;
        let secure = match mode.as_deref() {
            None | Some("allow" | "prefer") => {
                binds_channel || authority.is_some() || chain.is_some() || !is_local(&config)
            }
            Some("disable") => false,
            Some("require" | "verify-ca" | "verify-full") => true,
            Some(_) => {
                return Err(bad(
                    "set `sslmode` to `verify-full`, with `sslrootcert=FILE` for a private authority, or to `disable`",
                ));
            }
        };
        config.ssl_mode(if secure { SslMode::Require } else { SslMode::Disable });
        // The certificate is verified, so binding adds little, and it fails behind a proxy that ends TLS.
        config.channel_binding(if binds_channel { ChannelBinding::Require } else { ChannelBinding::Disable });
        let mut tls = authority.into_iter().fold(Tls::new(), Tls::ca);
        match (chain, key) {
            (Some(chain), Some(key)) => tls = tls.identity(chain, key),
            (None, None) => {}
            _ => return Err(bad("`sslcert` and `sslkey` must be given together")),
        }
        let mut tls = tls::client_config(&tls, secure).map_err(bad)?;
        tls.alpn_protocols = vec![b"postgresql".to_vec()];
        let tls = MakeRustlsConnect::new(tls);
        let shown = place::shown_url(url);
        Ok(Self { config, tls, borrowed: Borrowed::default(), schema, lease, keys, is_beside_log: false, shown })
    }

    /// The keys' schema, if it is in this database.
    pub fn own_key_schema(&self) -> Option<String> {
        self.keys.is_none().then(|| format!("{}_keys", self.schema))
    }

    /// Where the keys are: in a schema of their own, and in this database unless the URL names another.
    pub fn of_keys(&self) -> Result<Self> {
        let database = self.keys.as_deref().map_or_else(|| Ok(self.clone()), Self::parse)?;
        Ok(Self {
            schema: format!("{}_keys", self.schema),
            lease: self.lease,
            is_beside_log: self.keys.is_none(),
            ..database
        })
    }
}

fn pem(parameter: &str, path: &str) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(LARGEST_PEM + 1).read_to_end(&mut bytes));
    if read.map_err(|error| LogError::io(format_args!("read `{parameter}`"), error))? as u64 > LARGEST_PEM {
        return Err(bad(format!("the file of `{parameter}` is over {} MiB", LARGEST_PEM >> 20)));
    }
    Ok(bytes)
}

fn config(url: &str) -> Result<Config> {
    let unusable = |error| bad(format!("the PostgreSQL URL cannot be used: {}", explain(&error)));
    let mut config: Config = url.parse().map_err(unusable)?;
    if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
        return Err(bad("the PostgreSQL URL names no host"));
    }
    if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
        config.password(password);
    }
    if config.get_application_name().is_none() {
        config.application_name("a2a-ledger");
    }
    if config.get_connect_timeout().is_none() {
        config.connect_timeout(Duration::from_secs(5));
    }
    config.keepalives_idle(SILENCE / 3).keepalives_interval(SILENCE / 3).tcp_user_timeout(SILENCE);
    Ok(config)
}

fn is_local(config: &Config) -> bool {
    let is_loopback = |name: &str| name == "localhost" || name.parse().is_ok_and(|it: IpAddr| it.is_loopback());
    config.get_hostaddrs().iter().all(IpAddr::is_loopback)
        && config.get_hosts().iter().all(|host| !matches!(host, Host::Tcp(name) if !is_loopback(name)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ledgers_settings_are_taken_out_of_the_url() {
        let url = "postgres://app:hunter2@localhost:5433/trips?schema=eu&lease=3&application_name=desk";
        let address = DatabaseAddress::parse(url).unwrap();
        assert_eq!((&*address.schema, address.lease.as_secs()), ("eu", 3));
        assert_eq!(address.config.get_application_name(), Some("desk"));
        assert_eq!(address.shown, "postgres://app@localhost:5433/trips?schema=eu");
        assert_eq!(address.of_keys().unwrap().schema, "eu_keys");
    }

    #[test]
    fn only_this_machine_is_reached_in_the_clear_by_default() {
        let local = |url| is_local(&config(url).unwrap());
        assert!(local("postgres://localhost/db") && local("postgres://[::1]/db"));
        assert!(!local("postgres://db.example.org/db") && !local("postgres://localhost,db.example.org/db"));
    }

    #[test]
    fn no_spelling_of_a_url_reaches_another_machine_in_the_clear() {
        for query in ["", "sslmode=prefer", "sslmode=allow", "ssl=true", "gssencmode=prefer", "pgbouncer=true"] {
            let address = DatabaseAddress::parse(&format!("postgres://db.example.org/db?{query}")).unwrap();
            assert_eq!(address.config.get_ssl_mode(), SslMode::Require, "{query}");
        }
    }

    #[test]
    fn a_bad_url_is_refused_without_its_password() {
        for query in
            ["schema=a;b", "schema=", "lease=0", "sslmode=no-verify", "gssencmode=require", "colour=red", "lease"]
        {
            let error = DatabaseAddress::parse(&format!("postgres://app:hunter2@localhost/db?{query}")).err().unwrap();
            assert!(matches!(&error, LogError::BadSetting(why) if !why.contains("hunter2")), "{query}: {error}");
        }
    }
}
