//! No deploy notification is lost, and none has two ids.

use std::collections::BTreeMap;

use headsync_app::{SiteState, SiteStatus};
use headsync_model::{PayloadKind, Sha};
use serde::Deserialize;

use crate::checker::violation::{Invariant, Violation};
use crate::simulation::{DeployCall, SentRequest, Simulation};

const SUBSCRIBER_URL: &str = "http://subscriber.invalid/";

/// The subscription that [`check_notifications`] requires. It retries until the faults end.
pub const NOTIFICATION_CONFIG: &str = "[[notification]]\nname = 'checker'\nurl = 'http://subscriber.invalid/'\n\
    events = ['deploy.started', 'deploy.succeeded', 'deploy.failed']\nretry = { attempts = 10000, max_delay = '1m' }\n";

/// The public JSON body, declared apart from the type that produces it.
#[derive(Deserialize)]
struct Body {
    id: String,
    #[serde(rename = "type")]
    kind: String,
    data: BodyData,
}

#[derive(Deserialize)]
struct BodyData {
    site: String,
    source: String,
    repo_id: u64,
    pull_request: Option<u64>,
    sha: Sha,
    sequence: u64,
    deploy_id: String,
}

impl Body {
    fn get_rollout_key(&self) -> (&str, &str, u64, Option<u64>) {
        (&self.data.site, &self.data.source, self.data.repo_id, self.data.pull_request)
    }
}

/// Call this after the faults have ended and the run has converged. `rows` are the final status rows.
/// The run must not restore a backup, or rename a site or a source.
pub fn check_notifications(sim: &Simulation, rows: &[SiteStatus]) -> Option<Violation> {
    let targets = &sim.lock_state().targets;
    let mut requests = Vec::new();
    for sent in targets.requests.iter().filter(|sent| sent.url == SUBSCRIBER_URL) {
        match serde_json::from_slice::<Body>(&sent.request.body) {
            Ok(body) => requests.push((sent, body)),
            Err(error) => return Some(Violation::new(Invariant::Recognisable, format!("a notification: {error}"))),
        }
    }
    let accepted: Vec<_> = requests.iter().filter(|(sent, _)| sent.is_accepted).map(|(_, body)| body).collect();
    let id_error = find_id_error(&requests).map(|detail| Violation::new(Invariant::Recognisable, detail));
    let lost_event =
        || find_lost_start(&targets.calls, &accepted).or_else(|| find_lost_result(rows, &targets.calls, &accepted));
    id_error.or_else(|| lost_event().map(|detail| Violation::new(Invariant::Durable, detail)))
}

/// One id has one body, and one event of one deploy has one id.
fn find_id_error(requests: &[(&SentRequest, Body)]) -> Option<String> {
    let mut bodies_by_id = BTreeMap::new();
    let mut ids_by_event = BTreeMap::new();
    requests.iter().find_map(|(sent, body)| {
        let Body { id, kind, data } = body;
        let first_body = *bodies_by_id.entry(id).or_insert(&sent.request.body);
        let first_id = *ids_by_event.entry((kind, &data.deploy_id)).or_insert(id);
        if *first_body != sent.request.body || sent.request.idempotency_key != *id {
            return Some(format!("the notification {id} was repeated with another body or idempotency key"));
        }
        (first_id != id).then(|| format!("{kind} of the deploy {} has the ids {first_id} and {id}", data.deploy_id))
    })
}

/// A retry after a failed build has a higher sequence than the start of its deploy.
fn find_lost_start(calls: &[DeployCall], accepted: &[&Body]) -> Option<String> {
    let has_start = |call: &&DeployCall| {
        accepted.iter().any(|body| {
            body.kind == "deploy.started"
                && body.get_rollout_key() == call.get_rollout_key()
                && body.data.sha == call.payload.sha
                && body.data.sequence <= call.payload.sequence
        })
    };
    let call = calls.iter().filter(|call| call.payload.kind != PayloadKind::Teardown).find(|call| !has_start(call))?;
    Some(format!("no deploy.started was delivered for the deploy {} of {}", call.payload.id, call.payload.site))
}

fn find_lost_result(rows: &[SiteStatus], calls: &[DeployCall], accepted: &[&Body]) -> Option<String> {
    rows.iter().find_map(|row| {
        let key = (&*row.site, &*row.source, row.repo_id?, row.pull_request);
        let last_call = calls.iter().rfind(|call| call.get_rollout_key() == key)?;
        let kind = match row.state {
            SiteState::Live if row.live.as_ref() == Some(&last_call.payload.sha) => "deploy.succeeded",
            SiteState::Dead => "deploy.failed",
            _ => return None,
        };
        let is_result =
            |body: &&Body| body.kind == kind && body.get_rollout_key() == key && body.data.sha == last_call.payload.sha;
        (!accepted.iter().any(is_result)).then(|| format!("no {kind} was delivered for {} of {}", row.repo, row.site))
    })
}
