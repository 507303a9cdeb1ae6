//! What each kind sends, and how it interprets the response.

use std::time::Duration;

use headsync_fakes::{Builder, Ci, JobStatus};
use headsync_model::{BuildConclusion, Failure, FailureKind, RunId, RunStatus};
use headsync_storage::Lease;
use headsync_targets::{DeployOutcome, PageProbe, RunQuery};
use jiff::Timestamp;
use serde_json::json;

use crate::fixture::{Fixture, SPECIAL_REF, format_gitlab_target, format_jenkins_target, get_job_index, start_deploy};

async fn post_payload(url: &str) -> Result<DeployOutcome, Failure> {
    start_deploy(&format!("kind = 'http'\nurl = '{url}/private'\nsecret.file = 'secret'\ntimeout = '1s'")).await
}

#[tokio::test]
async fn no_kind_starts_a_call_that_could_outlast_its_lease() {
    let builder = Builder::start().await.unwrap();
    let url = format!("url = '{}'", builder.url);
    for target in [
        format!("kind = 'http'\n{url}\nsecret.file = 'secret'"),
        "kind = 'hook'\nurl.file = 'hook'".into(),
        format!("kind = 'gitlab'\n{url}\nproject = 'a'\ntrigger_token.file = 'ci'"),
        format!("kind = 'jenkins'\n{url}\njob = 'a'\nuser = 'a'\ntoken.file = 'ci'"),
        "kind = 'eventbridge'".into(),
        "kind = 'command'\nargv = ['true']".into(),
    ] {
        let fixture = Fixture::new(&target);
        fixture.write_secret("hook", &builder.url);
        let lease = Lease { holder: 1, expires_at: Timestamp::now() + fixture.site.target.get_timeout() };
        assert!(fixture.start_deploy_with_lease(lease).await.unwrap_err().is_deferred(), "{target}");
    }
    assert!(builder.requests().is_empty());
}

#[tokio::test]
async fn response_status_determines_the_outcome() {
    let builder = Builder::start().await.unwrap();
    let expect_refusal =
        |seconds: Option<u64>| Err(FailureKind::Refused { retry_after: seconds.map(Duration::from_secs) });
    for (status, header, expected) in [
        (200, None, Ok(DeployOutcome::Live)),
        (204, None, Ok(DeployOutcome::Live)),
        (202, None, Ok(DeployOutcome::Triggered)),
        (307, Some(("location", "/elsewhere")), expect_refusal(None)),
        (404, None, expect_refusal(None)),
        (410, None, Err(FailureKind::Permanent)),
        (429, Some(("retry-after", "120")), expect_refusal(Some(120))),
        (503, Some(("retry-after", "Wed, 21 Oct 2015 07:28:00 GMT")), expect_refusal(Some(0))),
        (504, None, Err(FailureKind::Unknown)),
    ] {
        builder.set_response(status, header.as_slice());
        assert_eq!(post_payload(&builder.url).await.map_err(|failure| failure.kind), expected, "{status}");
    }
    assert_eq!(builder.requests().len(), 9, "the redirect was not followed");
}

#[tokio::test]
async fn secret_is_never_sent_and_errors_omit_the_url() {
    let builder = Builder::start().await.unwrap();
    builder.set_response_delay(Duration::from_secs(5));
    let timed_out = post_payload(&builder.url).await.unwrap_err();
    // A socket that is bound but not listening refuses connections.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let refused = post_payload(&format!("http://{}", socket.local_addr().unwrap())).await.unwrap_err();
    assert_eq!((timed_out.kind, refused.kind), (FailureKind::Unknown, FailureKind::Refused { retry_after: None }));
    assert!(!format!("{timed_out:?}{refused:?}").contains("private"));

    let request = &builder.requests()[0];
    assert_eq!([request.get_header("idempotency-key"), request.get_header("webhook-id")], ["key", "key"]);
    assert!(!format!("{request:?}").contains(&Builder::SECRET["whsec_".len()..]));
}

#[tokio::test]
async fn error_of_the_event_bus_fails_the_attempt() {
    assert_eq!(start_deploy("kind = 'eventbridge'").await, Err(Failure::refused("no such bus")));
}

#[tokio::test]
async fn ref_is_escaped_in_the_url_a_header_and_each_kind_of_body() {
    let builder = Builder::start().await.unwrap();
    for (media_type, body) in [
        ("application/json", r#"{"a": {"ref": "{{ ref }}", "n": {{sequence}}}}"#),
        ("application/x-www-form-urlencoded", "ref={{ref}}"),
        ("text/xml", "<ref>{{ref}}</ref>"),
    ] {
        let headers =
            format!("headers = {{ Content-Type = '{media_type}', X-Ref = '{{{{ref}}}}', Authorization.file = 'ci' }}");
        let url = format!("url = '{}/{{{{ref}}}}?ref={{{{ref}}}}'", builder.url);
        let target =
            format!("kind = 'http'\nmethod = 'put'\nsecret.file = 'secret'\n{url}\n{headers}\nbody = '{body}'");
        assert_eq!(start_deploy(&target).await, Ok(DeployOutcome::Live), "the rendered body is what is signed");
    }
    let [as_json, as_form, as_xml] = builder.requests().try_into().unwrap();
    let decode_form_values =
        |text: &[u8]| form_urlencoded::parse(text).map(|(_, value)| value.into_owned()).collect::<Vec<_>>();
    assert_eq!(as_json.payload, json!({ "a": { "ref": SPECIAL_REF, "n": 12 } }));
    assert_eq!(
        [decode_form_values(&as_form.body), decode_form_values(as_form.uri.query().unwrap().as_bytes())],
        [[SPECIAL_REF]; 2]
    );
    assert!(str::from_utf8(&as_xml.body).unwrap().contains("&quot;&#39;&lt;&amp;#é"));
    assert_eq!((as_xml.method.as_str(), as_xml.uri.path().matches('/').count()), ("PUT", 1));
    assert!(as_xml.get_header("x-ref").contains("#%C3%A9%25/") && as_xml.get_header("authorization") == Ci::TOKEN);
}

#[tokio::test]
async fn hook_of_each_service_is_triggered_and_never_live() {
    let ci = Ci::start().await.unwrap();
    for service in ["netlify", "vercel", "cloudflare", "render", "deleted"] {
        let fixture = Fixture::new("kind = 'hook'\nurl.file = 'hook'");
        fixture.write_secret("hook", &format!("{}/hooks/{service}/{}", ci.url, Ci::TOKEN));
        let expected = (service != "deleted").then_some(DeployOutcome::Triggered);
        let result = fixture.start_deploy().await;
        assert_eq!(result, expected.ok_or(Failure::refused("the target answered 404 Not Found")));
    }
    assert_eq!(ci.state().jobs.len(), 4);
}

#[tokio::test]
async fn gitlab_and_jenkins_runs_are_started_polled_and_cancelled() {
    let ci = Ci::start().await.unwrap();
    let jenkins = format!(
        "kind = 'jenkins'\nurl = '{}/jenkins/'\njob = 'web/docs'\nuser = 'deployer'\ntoken.file = 'ci'",
        ci.url
    );
    for target in
        [format_gitlab_target(&ci, "variables.REF = '{{ref}}'"), format!("{jenkins}\nparameters.REF = '{{{{ref}}}}'")]
    {
        let fixture = Fixture::new(&target);
        for (progress, expected) in [
            (JobStatus::Queued, None),
            (JobStatus::Running, None),
            (JobStatus::Succeeded, Some(BuildConclusion::Success)),
            (JobStatus::Failed, Some(BuildConclusion::Failure)),
        ] {
            let run = fixture.start_run().await;
            let get_conclusion = async || match fixture.get_run_status(&run).await {
                RunStatus::Finished(result) => Some(result.conclusion),
                _ => None,
            };
            assert_eq!(ci.state().jobs[get_job_index(&run)].variables["REF"], SPECIAL_REF);
            ci.state().jobs[get_job_index(&run)].status = progress;
            assert_eq!(get_conclusion().await, expected, "{progress:?}");
            if expected.is_none() {
                fixture.cancel_run(&run).await;
                assert_eq!(get_conclusion().await, Some(BuildConclusion::Failure));
            }
        }
    }
    let failure = start_deploy(&format_gitlab_target(&ci, "ref = 'gone'")).await.unwrap_err();
    assert!(failure.error.contains("Reference not found"));
}

#[tokio::test]
async fn non_numeric_run_id_is_missing_at_gitlab_and_jenkins() {
    let ci = Ci::start().await.unwrap();
    for target in [format_gitlab_target(&ci, ""), format_jenkins_target(&ci, "")] {
        let fixture = Fixture::new(&target);
        let run = RunQuery { id: RunId::new("site:0"), ..fixture.start_run().await };
        assert_eq!(fixture.get_run_status(&run).await, RunStatus::Missing);
    }
}

#[tokio::test]
async fn probe_finds_a_full_or_abbreviated_commit_id_and_nothing_shorter() {
    let builder = Builder::start().await.unwrap();
    let keys = format!("kind = 'eventbridge'\n[confirm]\nby = 'probe'\nurl = '{}/version'", builder.url);
    let fixture = Fixture::new(&keys);
    let Fixture { adapter, site, payload, .. } = &fixture;
    let probe_page = async || {
        adapter
            .probe_page(site.get_confirmation().get_probe_url().unwrap(), payload, std::slice::from_ref(&payload.sha))
            .await
    };
    for (page, is_named) in [
        (format!("{{\"sha\":\"{}\"}}", payload.sha), true),
        ("<i>AAAAAAA</i>".into(), true),
        ("#aaaaaa aaaaaaab".into(), false),
    ] {
        builder.set_version_page(&page);
        assert_eq!(probe_page().await.unwrap().commits.len(), usize::from(is_named), "{page}");
    }
    builder.set_version_page(&" ".repeat(5 << 20));
    assert_eq!(probe_page().await.unwrap_err().error, "the probe failed: the response body is over 4 MiB");
}

#[tokio::test]
async fn largest_age_header_can_be_subtracted_from_the_current_time() {
    let builder = Builder::start().await.unwrap();
    builder.set_response(200, &[("age", &u64::MAX.to_string())]);
    let keys = format!("kind = 'eventbridge'\n[confirm]\nby = 'probe'\nurl = '{}/open/cached'", builder.url);
    let Fixture { adapter, site, payload, .. } = &Fixture::new(&keys);
    let page = adapter.probe_page(site.get_confirmation().get_probe_url().unwrap(), payload, &[]).await.unwrap();
    assert!(!page.age.is_zero());
    assert!(Timestamp::now().checked_sub(page.age).is_ok(), "{:?}", page.age);
}
