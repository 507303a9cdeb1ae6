//! Webhooks that must be refused or ignored.

use axum::http::HeaderMap;
use headsync_forge_http::webhook::{SignatureError, Webhook, WebhookFormat};
use headsync_gitea::webhook::Format as GiteaFormat;
use headsync_gitlab::webhook::Format as GitLabFormat;
use headsync_model::WebhookEvent;
use jiff::Timestamp;
use serde_json::json;

fn build_headers(pairs: &[(&str, &str)]) -> HeaderMap {
    pairs.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
}

#[test]
fn gitea_signature_must_be_the_whole_digest_of_the_body() {
    let signature = headsync_fakes::compute_signature("secret", b"{}").replace("sha256=", "");
    let verify = |name, value: &str, body: &[u8]| {
        GiteaFormat.verify_request("secret", &build_headers(&[(name, value)]), body, Timestamp::UNIX_EPOCH)
    };
    let header = "X-Gitea-Signature";
    assert_eq!(verify(header, &signature, b"{}"), Ok(()));
    assert_eq!(verify("X-Forgejo-Signature", &signature, b"{}"), Ok(()));
    assert_eq!(verify(header, &signature, b"{ }"), Err(SignatureError::Mismatch(header)));
    assert_eq!(verify(header, &signature[..32], b"{}"), Err(SignatureError::Mismatch(header)));
    assert_eq!(verify(header, "", b"{}"), Err(SignatureError::MissingHeader(header)));
}

/// The values are the test vector that the Standard Webhooks libraries share.
#[test]
fn gitlab_signature_covers_the_body_and_expires() {
    let secret = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw";
    let body = r#"{"test": 2432232314}"#;
    let headers = build_headers(&[
        ("webhook-id", "msg_p5jXN8AQM9LWM0D4loKWxJek"),
        ("webhook-timestamp", "1614265330"),
        ("webhook-signature", "v1,AAAA v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="),
    ]);
    let verify = |headers: &HeaderMap, body: &str, age_seconds: i64| {
        let now = Timestamp::from_second(1_614_265_330 + age_seconds).unwrap();
        GitLabFormat.verify_request(secret, headers, body.as_bytes(), now)
    };
    assert_eq!(verify(&headers, body, 300), Ok(()));
    assert_eq!(verify(&headers, "{}", 0), Err(SignatureError::Mismatch("webhook-signature")));
    for age_seconds in [301, -301] {
        assert_eq!(verify(&headers, body, age_seconds), Err(SignatureError::Expired("webhook-timestamp")));
    }
    let token_headers = build_headers(&[("x-gitlab-token", secret)]);
    assert_eq!(verify(&token_headers, body, 0), Err(SignatureError::MissingHeader("webhook-signature")));
}

#[test]
fn gitlab_token_must_equal_a_secret_that_is_not_empty() {
    let is_valid = |secret, token: &str| {
        GitLabFormat
            .verify_request(secret, &build_headers(&[("x-gitlab-token", token)]), b"{}", Timestamp::UNIX_EPOCH)
            .is_ok()
    };
    assert!(is_valid("secret", "secret"));
    assert!(!is_valid("secret", "secre") && !is_valid("secret", "secret2") && !is_valid("", ""));
}

#[test]
fn unused_refs_are_ignored_and_malformed_payloads_are_refused() {
    let parse = |event, body: &str| {
        let result = GiteaFormat.parse_request(&build_headers(&[("x-gitea-event", event)]), body.as_bytes());
        result.map_err(|error| error.to_string())
    };
    let repository = json!({ "id": 1, "full_name": "acme/docs", "default_branch": "main" });
    let sha = "a".repeat(40);
    let format_push =
        |git_ref: &str| json!({ "ref": git_ref, "before": sha, "after": sha, "repository": repository }).to_string();
    let tag_deletion = json!({ "ref": "main", "ref_type": "tag", "repository": repository }).to_string();

    assert_eq!(parse("push", &format_push("refs/notes/main")), Ok(Webhook::UNUSED_REF));
    for result in [parse("push", &format_push("refs/tags/main")), parse("delete", &tag_deletion)] {
        assert!(matches!(result, Ok(Webhook::Event(WebhookEvent::Tag(_)))), "{result:?}");
    }
    let own_status = json!({ "sha": sha, "context": "headsync/docs", "repository": repository }).to_string();
    assert!(matches!(parse("status", &own_status), Ok(Webhook::Ignored(_))));
    assert_eq!(parse("issues", "{}"), Ok(Webhook::UNUSED_EVENT));
    assert_eq!(parse("push", "[]"), Err("the payload is not a JSON object".into()));
    assert!(parse("push", "{}").unwrap_err().contains("missing field"));
    assert!(
        parse("push", &format_push(&format!("refs/heads/{}", "x".repeat(1025)))).unwrap_err().contains("1024 bytes")
    );
}
