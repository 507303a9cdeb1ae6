//! Every error is JSON, and names its parameter.

use serde_json::json;

use super::requests::send_request;
use crate::harness::Project;

#[tokio::test]
async fn rejections_are_json_and_name_the_parameter() {
    let project = Project::start_with_docs_site("").await;
    let large_metadata = json!({ "metadata": { "note": "x".repeat(9000) } }).to_string();
    let cases = [
        ("GET /api/status?pr=x", "", 400, "the parameter `pr` must be a non-negative integer"),
        ("GET /api/status?behind=x", "", 400, "the parameter `behind` must be `true` or `false`"),
        ("GET /api/status?state=x", "", 400, "the parameter `state` must be one of `"),
        ("GET /api/sites?after=a&after=b", "", 400, "the parameter `after` occurs more than once"),
        ("GET /api/config?after=x", "", 400, "`after` is not a cursor"),
        ("GET /api/sites/%ff", "", 400, "the path parameter `name` is not UTF-8"),
        ("GET /api/sites/absent", "", 404, "no site is named \"absent\""),
        ("GET /api/absent", "", 404, "no such route"),
        ("PATCH /api/config", "", 405, "does not accept the method PATCH"),
        ("PATCH /api/config/", "", 405, "does not accept the method PATCH"),
        ("PUT /github", "", 405, "does not accept the method PUT"),
        ("PUT /api/config", "{", 400, "not valid JSON at line 1, column 1"),
        ("PUT /api/config", "1", 400, "the request must be an object"),
        ("PUT /api/config", "{}", 400, "the field `text` is required"),
        ("PUT /api/config", r#"{"text": 1}"#, 400, "the field `text` must be a string"),
        ("PUT /api/config", r#"{"txet": ""}"#, 400, "the field `txet` is unknown: use one of `text`"),
        ("PUT /api/config", r#"{"secrets": "canary"}"#, 400, "the field `secrets` must be an array"),
        ("PUT /api/sites/a", r#"{"retry": {"attempts": "canary"}}"#, 400, "the field `retry.attempts` must be"),
        ("PUT /api/sites/a", r#"{"retry": {"x": 1}}"#, 400, "the field `retry.x` is unknown"),
        ("PUT /api/sites/a", r#"{"trigger_token": "canary"}"#, 400, "`trigger_token` is invalid: a secret cannot be"),
        ("PUT /api/sites/a", &large_metadata, 400, "the limit is 8192"),
        ("POST /api/sites/docs/purge", "", 409, "is still configured"),
    ];
    for (line, body, status, cause) in cases {
        let response = send_request(&project, line, &[], body).await;
        response.assert_error(status, cause);
        assert!(!response.body.to_string().contains("canary"), "{}", response.body);
        assert_eq!(response.headers.contains_key("allow"), status == 405, "{line}");
    }
    send_request(&project, "PUT /api/config", &[], " ".repeat(65 << 20)).await.assert_error(413, "too large");
    send_request(&project, "DELETE /api/sites/a", &[("if-match", "abc")], "").await.assert_error(400, "`if-match`");
}
