#![cfg(test)]

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use headsync_config::Secret;
use headsync_model::Keyring;
use headsync_secrets::{Cipher, LocalSecrets, OwnKey, ReadError, SecretSource, Secrets};
use secrecy::ExposeSecret;

#[tokio::test(start_paused = true)]
async fn file_secret_is_trimmed_refreshed_and_never_empty() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("token");
    let secrets = Secrets::new(LocalSecrets { base_directory: directory.path().into() });
    let get_value =
        async || secrets.get(&Secret::File("token".into())).await.map(|value| value.expose_secret().to_owned());
    let expire_cache = || tokio::time::advance(Duration::from_secs(31));
    assert!(
        get_value().await.unwrap_err().to_string().starts_with(r#"the secret { file = "token" } names a file that"#)
    );

    std::fs::write(&path, "\u{feff}first\r\n").unwrap();
    assert_eq!(get_value().await.unwrap(), "first");
    std::fs::write(&path, "second").unwrap();
    assert_eq!(get_value().await.unwrap(), "first");
    expire_cache().await;
    assert_eq!(get_value().await.unwrap(), "second");

    std::fs::write(&path, b"\xff").unwrap();
    expire_cache().await;
    assert_eq!(get_value().await.unwrap(), "second", "an unreadable source keeps the last value");
    std::fs::remove_file(&path).unwrap();
    expire_cache().await;
    assert!(get_value().await.is_err());
    std::fs::write(&path, b"\xff").unwrap();
    assert!(get_value().await.is_err(), "an evicted value is not used as a fallback");
    std::fs::write(&path, "\n").unwrap();
    expire_cache().await;
    assert!(get_value().await.unwrap_err().to_string().ends_with("is empty"));
}

#[tokio::test(start_paused = true)]
async fn concurrent_callers_share_one_read() {
    struct SlowSource(AtomicUsize);

    #[async_trait::async_trait]
    impl SecretSource for SlowSource {
        async fn read_secret(&self, _: &Secret) -> Result<String, ReadError> {
            tokio::time::sleep(Duration::from_secs(1)).await;
            Ok(format!("read {}", self.0.fetch_add(1, Ordering::Relaxed)))
        }
    }

    let secrets = Secrets::new(SlowSource(0.into()));
    let secret = Secret::Ssm("/key".into());
    for expected in ["read 0", "read 1"] {
        let (first, second) = tokio::join!(secrets.get(&secret), secrets.get(&secret));
        assert_eq!([first.unwrap().expose_secret(), second.unwrap().expose_secret()], [expected; 2]);
        tokio::time::advance(Duration::from_secs(31)).await;
    }
}

/// Parameter Store allows 40 reads a second, and 800 workers that read three secrets every 30 s would make 80.
#[tokio::test(start_paused = true)]
async fn throttled_refresh_keeps_the_value_and_backs_off() {
    static READ_COUNT: AtomicUsize = AtomicUsize::new(0);
    struct ThrottledSource;

    #[async_trait::async_trait]
    impl SecretSource for ThrottledSource {
        async fn read_secret(&self, _: &Secret) -> Result<String, ReadError> {
            match READ_COUNT.fetch_add(1, Ordering::Relaxed) {
                0 => Ok("first".into()),
                _ => Err(ReadError::Unavailable("ThrottlingException".into())),
            }
        }
    }

    let secrets = Secrets::new(ThrottledSource);
    for (delay_seconds, expected_read_count) in [(0, 1), (31, 2), (59, 2), (241, 3)] {
        tokio::time::advance(Duration::from_secs(delay_seconds)).await;
        assert_eq!(secrets.get(&Secret::Ssm("/key".into())).await.unwrap().expose_secret(), "first");
        assert_eq!(READ_COUNT.load(Ordering::Relaxed), expected_read_count);
    }
}

/// Returns a reference's name as its value.
struct EchoSource;

#[async_trait::async_trait]
impl SecretSource for EchoSource {
    async fn read_secret(&self, secret: &Secret) -> Result<String, ReadError> {
        let Secret::Ssm(name) = secret else { return Err(ReadError::Missing) };
        Ok(name.clone())
    }
}

#[tokio::test]
async fn values_from_any_source_are_trimmed() {
    let secrets = Secrets::new(EchoSource);
    for (stored, expected) in
        [("token\n", "token"), ("\u{feff} to ken\r\n\r\n", "to ken"), ("\nline 1\nline 2\n", "line 1\nline 2\n")]
    {
        assert_eq!(secrets.get(&Secret::Ssm(stored.into())).await.unwrap().expose_secret(), expected);
    }
    assert!(secrets.get(&Secret::Ssm("\u{feff}\n".into())).await.unwrap_err().is_unset());
}

#[tokio::test]
async fn mask_replaces_values_their_parts_and_their_encodings() {
    let secrets = Secrets::new(EchoSource);
    for value in [
        "1",
        "pass",
        "hooks.example",
        "first-overlap",
        "overlap-second",
        "Bearer header-token",
        "slash/and+plus=",
        "-----BEGIN KEY-----\nMIIEvQIBADANBgkq\nhkiG9w0BAQEFAASC\n-----END KEY-----",
        "https://user:pw1@hooks.example/v1/path%2Dtoken?key=query-token&ref=main",
    ] {
        secrets.get(&Secret::Ssm(value.into())).await.unwrap();
    }
    for (text, expected) in [
        ("é pass é", "é *** é"),
        ("https://user:pw1@hooks.example/v1/path%2Dtoken?key=query-token&ref=main", "***"),
        ("first-overlap-second", "***"),
        ("invalid token header-token", "invalid token ***"),
        (r#"{"key":"slash\/and+plus="}"#, r#"{"key":"***"}"#),
        ("?key=slash%2Fand%2Bplus%3D", "?key=***"),
        // The base64 of `git:first-overlap`.
        ("Basic Z2l0OmZpcnN0LW92ZXJsYXA=", "Basic Z2l0OmZp***YXA="),
        ("+ MIIEvQIBADANBgkq\r\n+ hkiG9w0BAQEFAASC", "+ ***\r\n+ ***"),
        ("Cannot POST /v1/path%2Dtoken", "Cannot POST ***"),
        ("no hook path-token for query-token, with pw1", "no hook *** for ***, with ***"),
        ("v1 of main is unknown to this user", "v1 of main is unknown to this user"),
    ] {
        assert_eq!(secrets.mask(text), expected);
    }
    assert_eq!(secrets.mask_with_values("pass x", &["x", ""]), "*** ***");
}

#[tokio::test]
async fn mask_covers_rotated_and_deleted_values() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("token");
    let secrets = Secrets::new(LocalSecrets { base_directory: directory.path().into() });
    let secret = Secret::File("token".into());
    for value in ["old-value", "new-value"] {
        std::fs::write(&path, value).unwrap();
        secrets.refresh(&secret).await.unwrap();
    }
    std::fs::remove_file(&path).unwrap();
    secrets.refresh(&secret).await.unwrap_err();
    assert_eq!(secrets.mask("old-value new-value"), "*** ***");
}

#[tokio::test]
async fn multi_line_file_loses_its_final_newline_locally_and_in_parameter_store() {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("key"), "line 1\nline 2\n").unwrap();
    let source = LocalSecrets { base_directory: directory.path().into() };
    let secret = Secret::File("key".into());
    // `apply` sends this value to the stack.
    let parameter = Secret::Ssm(source.read_secret(&secret).await.unwrap());
    for value in [Secrets::new(source).get(&secret).await, Secrets::new(EchoSource).get(&parameter).await] {
        assert_eq!(value.unwrap().expose_secret(), "line 1\nline 2");
    }
}

#[tokio::test]
async fn own_key_uses_the_labels_of_stored_data() {
    let keyring = OwnKey::new(EchoSource, Secret::Ssm("key".into()));
    // The first 16 bytes of HMAC-SHA256 of `tag text`.
    assert_eq!(keyring.compute_mac("text").await.unwrap(), "f8337308838369975d594b82c1865e67");
    let ciphertext = keyring.encrypt("text").await.unwrap();
    assert_eq!(Cipher::new("key", "seal").decrypt(&ciphertext).as_deref(), Some("text"));
}

#[tokio::test]
async fn ciphertext_of_another_key_decrypts_only_with_that_key() {
    let previous = OwnKey::new(EchoSource, Secret::Ssm("previous".into()));
    let current = OwnKey::new(EchoSource, Secret::Ssm("current".into()));
    let ciphertext = previous.encrypt("text").await.unwrap();
    assert_eq!(current.decrypt(&ciphertext, None).await.unwrap(), None);
    let previous_key = previous.export_key().await.unwrap();
    assert_eq!(current.decrypt(&ciphertext, Some(&previous_key)).await.unwrap().as_deref(), Some("text"));
}
