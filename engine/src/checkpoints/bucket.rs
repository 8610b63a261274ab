//! Checkpoints as objects in S3-compatible storage.

use std::{env, sync::OnceLock, time::Duration};

use futures::TryStreamExt;
use object_store::{
    ClientOptions, ObjectStore, ObjectStoreExt, PutMode, RetryConfig,
    aws::{AmazonS3, AmazonS3Builder},
    client::{HttpClient, HttpConnector},
    path::Path,
};
use secrecy::{ExposeSecret, SecretString};
use tls::Tls;

use super::{Attempt, LARGEST_FILE, Place, file_name, position_of};
use crate::error::{Error, Result};

const TIMEOUT: Duration = Duration::from_secs(20);

/// A folder of a bucket in S3-compatible storage, which must honour `If-None-Match` on a `PUT`.
///
/// What is not set here comes from `AWS_ACCESS_KEY_ID`, `AWS_SECRET_ACCESS_KEY`, `AWS_SESSION_TOKEN`, `AWS_REGION` and
/// `AWS_ENDPOINT_URL`. No other source of credentials is asked.
#[must_use]
pub struct Bucket {
    name: String,
    folder: Path,
    endpoint: Option<String>,
    region: Option<String>,
    credentials: Option<(String, SecretString)>,
    tls: Tls,
    client: OnceLock<Result<AmazonS3, String>>,
}

opaque_debug!(Bucket);

impl Bucket {
    /// The one at `s3://BUCKET` or `s3://BUCKET/FOLDER`.
    pub fn new(url: &str) -> Result<Self> {
        let invalid = || Error::Invalid("a bucket's URL is s3://BUCKET or s3://BUCKET/FOLDER".to_owned());
        let place = url.strip_prefix("s3://").ok_or_else(invalid)?;
        let (name, folder) = place.split_once('/').unwrap_or((place, ""));
        if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte)) {
            return Err(invalid());
        }
        Ok(Self {
            name: name.to_owned(),
            folder: Path::parse(folder).map_err(|_| invalid())?,
            endpoint: None,
            region: None,
            credentials: None,
            tls: Tls::new(),
            client: OnceLock::new(),
        })
    }

    /// The server's URL, if it is not Amazon's.
    pub fn endpoint(self, url: impl Into<String>) -> Self {
        Self { endpoint: Some(url.into()), ..self }
    }

    /// The bucket's region. The default is `us-east-1`.
    pub fn region(self, region: impl Into<String>) -> Self {
        Self { region: Some(region.into()), ..self }
    }

    /// An access key that may list, get and put.
    pub fn credentials(self, id: impl Into<String>, secret: impl Into<String>) -> Self {
        Self { credentials: Some((id.into(), secret.into().into())), ..self }
    }

    /// A private authority, or a client certificate.
    pub fn tls(self, tls: Tls) -> Self {
        Self { tls, ..self }
    }

    fn connect(&self) -> Result<AmazonS3, String> {
        let variable =
            |name| env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty());
        let (id, secret, token) = match &self.credentials {
            Some((id, secret)) => (id.clone(), secret.expose_secret().to_owned(), None),
            None => {
                let key = variable("AWS_ACCESS_KEY_ID").zip(variable("AWS_SECRET_ACCESS_KEY"));
                let (id, secret) = key.ok_or("AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY are not set")?;
                (id, secret, variable("AWS_SESSION_TOKEN"))
            }
        };
        let region = self.region.clone().or_else(|| variable("AWS_REGION").or_else(|| variable("AWS_DEFAULT_REGION")));
        // The client panics on what no header or URL can hold.
        if !token.iter().chain(&region).chain([&id]).all(|text| text.bytes().all(|byte| byte.is_ascii_graphic())) {
            return Err("the access key, its token or the region has a character that none has".to_owned());
        }
        let endpoint =
            self.endpoint.clone().or_else(|| variable("AWS_ENDPOINT_URL").or_else(|| variable("AWS_ENDPOINT")));
        let endpoint = endpoint.as_deref().map(url::Url::parse).transpose().map_err(|_| "the endpoint is not a URL")?;
        let is_secure = endpoint.as_ref().is_none_or(|url| url.scheme() != "http");

        let http = reqwest::Client::builder().timeout(TIMEOUT).redirect(reqwest::redirect::Policy::none());
        let http = http.tls_backend_preconfigured(tls::client_config(&self.tls, is_secure)?);
        // The client counts an object's bytes as they were stored.
        let http = http.no_gzip().no_brotli().no_deflate();
        let http = if is_secure { http } else { http.no_proxy() }.build().map_err(|error| error.to_string())?;
        // The publisher tries again by itself, and shows each failure.
        let retry = RetryConfig { max_retries: 1, ..RetryConfig::default() };
        let mut builder = AmazonS3Builder::new().with_bucket_name(&self.name).with_retry(retry);
        builder = builder.with_http_connector(Connector(http)).with_access_key_id(id).with_secret_access_key(secret);
        builder = token.into_iter().fold(builder, AmazonS3Builder::with_token);
        builder = region.into_iter().fold(builder, AmazonS3Builder::with_region);
        builder = endpoint.into_iter().fold(builder, AmazonS3Builder::with_endpoint);
        // A bucket with Object Lock takes no object without a checksum.
        builder.with_checksum_algorithm(object_store::aws::Checksum::SHA256).build().map_err(|error| error.to_string())
    }

    fn client(&self) -> Result<&AmazonS3, String> {
        self.client.get_or_init(|| self.connect()).as_ref().map_err(String::clone)
    }

    fn path(&self, position: u64) -> Path {
        self.folder.parts().chain([file_name(position).into()]).collect()
    }
}

/// Gives the client our own TLS settings.
#[derive(Debug)]
struct Connector(reqwest::Client);

impl HttpConnector for Connector {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.0.clone()))
    }
}

impl Place for Bucket {
    fn shown(&self) -> String {
        format!("s3://{}/{}", self.name, self.folder)
    }

    fn positions(&self, after: u64) -> Attempt<'_, Vec<u64>> {
        Box::pin(async move {
            let objects = self.client()?.list_with_offset(Some(&self.folder), &self.path(after));
            let objects: Vec<_> = objects.try_collect().await.map_err(|error| error.to_string())?;
            // The listing also has the folders within this one.
            let position = |path: &Path| position_of(path.filename()?).filter(|position| self.path(*position) == *path);
            Ok(objects.iter().filter_map(|object| position(&object.location)).collect())
        })
    }

    fn read(&self, position: u64) -> Attempt<'_, Vec<u8>> {
        Box::pin(async move {
            let object = self.client()?.get(&self.path(position)).await.map_err(|error| error.to_string())?;
            if object.meta.size > LARGEST_FILE {
                return Ok(Vec::new());
            }
            object.bytes().await.map(Vec::from).map_err(|error| error.to_string())
        })
    }

    fn create(&self, position: u64, text: String) -> Attempt<'_, bool> {
        Box::pin(async move {
            match self.client()?.put_opts(&self.path(position), text.into(), PutMode::Create.into()).await {
                Ok(_) => Ok(true),
                Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
                Err(error) => Err(error.to_string()),
            }
        })
    }
}
