//! What builders refuse, ignore or lose, and how that is reported.

use std::collections::BTreeMap;
use std::time::Duration;

use headsync_fakes::{Builder, Ci, Job, JobStatus};
use headsync_model::{Failure, FailureKind, RunStatus};
use headsync_targets::{DeployOutcome, Destination, OutboundRequest, RequestSender};
use jiff::Timestamp;

use crate::fixture::{Fixture, format_gitlab_target, format_jenkins_target, get_job_index, start_deploy};

#[tokio::test]
async fn deleted_run_is_missing_and_only_a_skipped_pipeline_fails_permanently() {
    let ci = Ci::start().await.unwrap();
    for (target, is_permanent) in [(format_gitlab_target(&ci, ""), true), (format_jenkins_target(&ci, ""), false)] {
        let fixture = Fixture::new(&target);
        let run = fixture.start_run().await;
        ci.state().jobs[get_job_index(&run)].status = JobStatus::Skipped;
        let status = fixture.get_run_status(&run).await;
        assert!(matches!(status, RunStatus::Finished(result) if result.is_permanent == is_permanent));
        ci.state().jobs[get_job_index(&run)].status = JobStatus::Deleted;
        assert_eq!(fixture.get_run_status(&run).await, RunStatus::Missing);
    }
}

#[tokio::test]
async fn jenkins_target_without_parameters_builds_either_kind_of_job() {
    let ci = Ci::start().await.unwrap();
    for declared in [vec![], vec!["OTHER"]] {
        ci.state().jenkins_parameters = declared;
        assert!(matches!(
            start_deploy(&format_jenkins_target(&ci, "parameters = {}")).await,
            Ok(DeployOutcome::Started(_))
        ));
    }
}

#[tokio::test]
async fn jenkins_build_is_found_without_its_queue_item_only_by_time_and_commit() {
    let ci = Ci::start().await.unwrap();
    let fixture = Fixture::new(&format_jenkins_target(&ci, ""));
    let run = fixture.start_run().await;
    let own_job = Job { status: JobStatus::Running, has_queue_item: false, ..ci.state().jobs[0].clone() };
    let other_commit = BTreeMap::from([("HEADSYNC_SHA".into(), "b".repeat(40))]);
    let hour = Duration::from_hours(1);
    for (job, is_own_job) in [
        (Job { created_at: own_job.created_at - hour, ..own_job.clone() }, false),
        (Job { variables: other_commit.clone(), ..own_job.clone() }, false),
        (Job { variables: other_commit, has_queue_item: true, ..own_job.clone() }, false),
        (Job { variables: BTreeMap::new(), has_queue_item: true, ..own_job.clone() }, false),
        (
            Job {
                created_at: own_job.created_at + hour,
                status: JobStatus::Queued,
                has_queue_item: true,
                ..own_job.clone()
            },
            false,
        ),
        (own_job, true),
    ] {
        ci.state().jobs[0] = job.clone();
        let expected = if is_own_job { RunStatus::Running } else { RunStatus::Missing };
        assert_eq!(fixture.get_run_status(&run).await, expected, "{job:?}");
        fixture.cancel_run(&run).await;
        assert_eq!(ci.state().jobs[0].status == JobStatus::Cancelled, is_own_job, "{job:?}");
    }
}

#[tokio::test]
async fn gitlab_rate_limit_defers_the_attempt() {
    let ci = Ci::start().await.unwrap();
    for status in [400, 429] {
        ci.state().rate_limit_status = Some(status);
        let kind = start_deploy(&format_gitlab_target(&ci, "")).await.unwrap_err().kind;
        assert!(matches!(kind, FailureKind::Deferred { until, .. } if until > Timestamp::now()), "{kind:?}");
    }
}

#[tokio::test]
async fn every_http_target_reports_the_reason_and_classifies_outages() {
    let builder = Builder::start().await.unwrap();
    let url = format!("url = '{}/open/site'", builder.url);
    for target in [
        format!("kind = 'http'\n{url}\nsecret.file = 'secret'"),
        format!("kind = 'gitlab'\n{url}\nproject = 'a'\ntrigger_token.file = 'secret'"),
        format!("kind = 'jenkins'\n{url}\njob = 'a'\nuser = 'a'\ntoken.file = 'secret'"),
    ] {
        builder.set_response_body(&format!("bad\u{1b}[2J\r\n\u{202e}key {}", Builder::SECRET));
        for (status, is_outage) in [(400, false), (500, false), (502, true), (503, true), (504, true)] {
            builder.set_response(status, &[]);
            let failure = start_deploy(&target).await.unwrap_err();
            assert!(failure.error.ends_with(": bad [2J key ***") && failure.is_outage == is_outage, "{failure:?}");
        }
        builder.set_response(200, &[]);
        assert!(!start_deploy(&target).await.is_err_and(|failure| failure.is_outage), "a malformed 200 is no outage");
    }
}

#[tokio::test]
async fn reason_is_bounded_and_leaves_no_part_of_a_secret_or_callback_token() {
    let builder = Builder::start().await.unwrap();
    let mut fixture = Fixture::new(&format!("kind = 'http'\nurl = '{}/open/'\nsecret.file = 'secret'", builder.url));
    fixture.payload.callback_url = Some("https://headsync.example/callbacks/docs/1/planted-callback-token".into());
    builder.set_response(400, &[]);
    for body in [
        fixture.payload.to_json().rsplit_once("pull_request").unwrap().1.replace('/', r"\/"),
        format!("{} {}", "x".repeat(280), Builder::SECRET),
        format!("{}{}", " ".repeat((16 << 10) - 20), Builder::SECRET),
        "é ".repeat(5 << 20),
    ] {
        builder.set_response_body(&body);
        let error = fixture.start_deploy().await.unwrap_err().error;
        assert!(!error.contains("whsec_") && !error.contains("planted") && error.chars().count() < 350, "{error}");
    }
}

#[tokio::test]
async fn body_that_never_ends_does_not_turn_a_refusal_into_a_timeout() {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let target = format!("kind = 'http'\nurl = 'http://{}'\nsecret.file = 'secret'", listener.local_addr().unwrap());
    let respond = async {
        let (mut stream, _) = listener.accept().await.unwrap();
        assert!(stream.read(&mut [0; 4096]).await.unwrap() > 0);
        stream.write_all(b"HTTP/1.1 410 Gone\r\ncontent-length: 999\r\n\r\nsite deleted whsec_c3Rh").await.unwrap();
        stream
    };
    let (result, _open_stream) = tokio::join!(start_deploy(&target), respond);
    assert_eq!(result, Err(Failure::permanent("the target answered 410 Gone: site deleted")));
}

#[tokio::test]
async fn call_reports_the_reason_with_its_url_masked_and_a_rule_keeps_the_raw_body() {
    let builder = Builder::start().await.unwrap();
    let fixture = Fixture::new("kind = 'eventbridge'");
    let body = "Cannot POST /open/k3y with token=planted-query-token";
    builder.set_response(404, &[]);
    builder.set_response_body(body);
    for reads_response_body in [false, true] {
        let request = OutboundRequest {
            idempotency_key: "key".into(),
            method: reqwest::Method::POST,
            destination: Destination::Trusted(
                format!("{}/open/k3y?token=planted-query-token", builder.url).parse().unwrap(),
            ),
            headers: Vec::new(),
            body: Vec::new(),
            signing_secret: None,
            timeout: Duration::from_secs(20),
            reads_response_body,
        };
        let response = fixture.adapter.send_request(request).await.unwrap();
        assert_eq!(response.to_failure().unwrap().error, "the target answered 404 Not Found: Cannot POST *** with ***");
        assert_eq!(response.body, if reads_response_body { body } else { "" });
    }
}
