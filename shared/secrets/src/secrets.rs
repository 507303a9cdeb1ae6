//! The cache of secret values, which also records every value for masking.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use headsync_config::{Secret, Template, TemplateOrSecret};
use headsync_model::{Clock, Failure, SystemClock};
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::OnceCell;
use tokio::time::Instant;

use crate::mask;
use crate::source::{ReadError, SecretSource};

/// A rotated secret is in use within this time.
const CACHE_TTL: Duration = Duration::from_secs(30);

/// After a throttled read. Hundreds of workers share Parameter Store's quota, and one that has a value gives way to
/// those that have none.
const BACKOFF_TTL_SECONDS: Range<u64> = 60..300;

/// How many values of one secret are masked. A rotated value can still be valid at its service.
const MASKED_VALUE_COUNT: usize = 4;

/// A shorter value, such as a rule's variable `REPLICAS=1`, is no credential, and would match most text.
const MIN_MASKED_BYTES: usize = 4;

/// Credentials that headsync uses although no configuration names them.
const CREDENTIAL_VARIABLES: [&str; 8] = [
    "HEADSYNC_ADMIN_TOKEN",
    "GITHUB_TOKEN",
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
];

#[derive(Clone, Debug, thiserror::Error)]
#[error("the secret {secret} {cause}")]
pub struct SecretError {
    secret: Secret,
    cause: ReadError,
}

impl SecretError {
    pub fn is_unset(&self) -> bool {
        matches!(self.cause, ReadError::Missing | ReadError::Empty)
    }

    pub fn is_transient(&self) -> bool {
        matches!(self.cause, ReadError::Unavailable(_))
    }

    /// A transient error uses no attempt.
    pub fn into_failure(self) -> Failure {
        if self.is_transient() { Failure::internal(self, SystemClock.now()) } else { Failure::refused(self) }
    }
}

type SharedRead = Arc<OnceCell<Result<Arc<SecretString>, SecretError>>>;

pub struct Secrets {
    source: Box<dyn SecretSource>,
    cache: Mutex<HashMap<Secret, CacheEntry>>,
    reads_in_flight: Mutex<HashMap<Secret, SharedRead>>,
    /// Every secret that has been read, with its latest values, newest first.
    known_values: Mutex<HashMap<Secret, VecDeque<KnownValue>>>,
}

#[derive(Clone)]
struct CacheEntry {
    value: Arc<SecretString>,
    expires_at: Instant,
}

struct KnownValue {
    value: Arc<SecretString>,
    patterns: Vec<SecretString>,
}

impl Secrets {
    pub fn new(source: impl SecretSource + 'static) -> Arc<Self> {
        Arc::new(Self {
            source: Box::new(source),
            cache: Mutex::default(),
            reads_in_flight: Mutex::default(),
            known_values: Mutex::default(),
        })
    }

    /// While the source is unavailable, the cached value stays in use. A secret that the source
    /// reports as missing, empty or invalid is evicted.
    pub async fn get(&self, secret: &Secret) -> Result<Arc<SecretString>, SecretError> {
        let cached = lock_mutex(&self.cache).get(secret).cloned();
        let Some(entry) = cached else { return self.refresh_coalesced(secret).await };
        if Instant::now() < entry.expires_at {
            return Ok(entry.value);
        }
        match self.refresh_coalesced(secret).await {
            Ok(value) => Ok(value),
            Err(error @ SecretError { cause: ReadError::Unreadable(_) | ReadError::Unavailable(_), .. }) => {
                tracing::warn!(%error, "using the cached value of the secret");
                let backoff_ttl = Duration::from_secs(fastrand::u64(BACKOFF_TTL_SECONDS));
                self.cache_value(secret, &entry.value, if error.is_transient() { backoff_ttl } else { CACHE_TTL });
                Ok(entry.value)
            }
            Err(error) => {
                lock_mutex(&self.cache).remove(secret);
                Err(error)
            }
        }
    }

    /// Concurrent callers share one read: there may be hundreds, and Parameter Store allows 40 reads a second.
    async fn refresh_coalesced(&self, secret: &Secret) -> Result<Arc<SecretString>, SecretError> {
        let shared_read = Arc::clone(lock_mutex(&self.reads_in_flight).entry(secret.clone()).or_default());
        let read_value = async || {
            let result = self.refresh(secret).await;
            lock_mutex(&self.reads_in_flight).remove(secret);
            result
        };
        shared_read.get_or_init(read_value).await.clone()
    }

    /// Reads `secret` from the source, bypassing the cache.
    pub async fn refresh(&self, secret: &Secret) -> Result<Arc<SecretString>, SecretError> {
        let to_error = |cause| SecretError { secret: secret.clone(), cause };
        let text = self.source.read_secret(secret).await.map_err(to_error)?;
        let trimmed = trim_value(&text);
        if trimmed.is_empty() {
            return Err(to_error(ReadError::Empty));
        }
        let value = Arc::new(SecretString::from(trimmed));
        self.record_value(secret, &value);
        self.cache_value(secret, &value, CACHE_TTL);
        Ok(value)
    }

    /// Reads `value` if it is a secret, and otherwise passes its template to `render`.
    pub async fn resolve_value(
        &self,
        value: &TemplateOrSecret,
        render: impl FnOnce(&Template) -> String,
    ) -> Result<Arc<SecretString>, SecretError> {
        match value {
            TemplateOrSecret::Plain(template) => Ok(Arc::new(render(template).into())),
            TemplateOrSecret::Secret(secret) => self.get(secret).await,
        }
    }

    /// Replaces with `***` every secret that has been read, and headsync's own credentials.
    /// `serve` reads all configured secrets at its start. Mask before truncating: half of a
    /// secret does not match.
    pub fn mask(&self, text: &str) -> String {
        self.mask_with_values(text, &[])
    }

    /// Like [`Self::mask`], with `extra_values` that no configuration names, such as a callback URL.
    pub fn mask_with_values(&self, text: &str, extra_values: &[&str]) -> String {
        self.apply_to_patterns(extra_values, |patterns| mask::replace_matches(text, patterns.iter().copied()))
    }

    /// For a stream: the length of the prefix of `text` that can be masked without knowing what follows `text`.
    pub fn find_maskable_length(&self, text: &str, extra_values: &[&str]) -> usize {
        self.apply_to_patterns(extra_values, |patterns| mask::find_split_index(text, patterns))
    }

    fn apply_to_patterns<T>(&self, extra_values: &[&str], operation: impl FnOnce(&[&str]) -> T) -> T {
        let credentials: Vec<_> = CREDENTIAL_VARIABLES.iter().filter_map(|name| std::env::var(name).ok()).collect();
        // A shorter credential is a placeholder, such as an emulator's `test`.
        let credentials =
            credentials.iter().map(|value| value.trim()).filter(|value| value.len() >= mask::MIN_PART_BYTES);
        let extra_patterns: Vec<_> =
            credentials.chain(extra_values.iter().copied()).flat_map(mask::derive_patterns).collect();
        let known_values = lock_mutex(&self.known_values);
        let masked_values =
            known_values.values().flatten().filter(|known| known.value.expose_secret().len() >= MIN_MASKED_BYTES);
        let patterns = masked_values.flat_map(|known| &known.patterns).chain(&extra_patterns);
        operation(&patterns.map(ExposeSecret::expose_secret).collect::<Vec<_>>())
    }

    /// The environment variables that hold a secret that has been read, or headsync's own credentials.
    pub fn list_secret_variables(&self) -> Vec<String> {
        let get_name = |secret: &Secret| {
            if let Secret::Env(name) = secret { Some(name.clone()) } else { None }
        };
        lock_mutex(&self.known_values)
            .keys()
            .filter_map(get_name)
            .chain(CREDENTIAL_VARIABLES.map(String::from))
            .collect()
    }

    fn record_value(&self, secret: &Secret, value: &Arc<SecretString>) {
        let mut known_values = lock_mutex(&self.known_values);
        let history = known_values.entry(secret.clone()).or_default();
        if history.front().is_none_or(|known| known.value.expose_secret() != value.expose_secret()) {
            history.push_front(KnownValue {
                value: Arc::clone(value),
                patterns: mask::derive_patterns(value.expose_secret()),
            });
            history.truncate(MASKED_VALUE_COUNT);
        }
    }

    fn cache_value(&self, secret: &Secret, value: &Arc<SecretString>, ttl: Duration) {
        let entry = CacheEntry { value: Arc::clone(value), expires_at: Instant::now() + ttl };
        lock_mutex(&self.cache).insert(secret.clone(), entry);
    }
}

fn lock_mutex<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Drops a byte-order mark and surrounding white space. A multi-line value keeps its final
/// newline, because OpenSSH rejects a private key without it.
fn trim_value(text: &str) -> &str {
    let text = text.trim_start_matches('\u{feff}').trim_start();
    let trimmed = text.trim_end();
    if trimmed.contains('\n') { text } else { trimmed }
}
