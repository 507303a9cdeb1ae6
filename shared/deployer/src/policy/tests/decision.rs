use headsync_config::Site;
use headsync_model::{Approval, CommandOrigin, Gate, Release};

use super::fixtures::{build_sha, build_time, get_site, parse_config};
use crate::policy::{Candidate, CheckVerdict, ConfirmedCommit, PolicyInputs, decide_release};

fn build_release(number: u32) -> Release {
    build_sha(number).into()
}

/// Commit N has passed its checks if `results[N - 1]` is true.
fn build_candidates(results: &[bool]) -> Vec<Candidate> {
    let build_candidate = |(number, has_passed): (u32, &bool)| Candidate {
        checks: Some(if *has_passed { CheckVerdict::Passed } else { CheckVerdict::Pending("ci".into()) }),
        ..build_release(number).into()
    };
    let mut candidates: Vec<_> = (1..).zip(results).map(build_candidate).collect();
    candidates.reverse();
    candidates
}

fn build_inputs<'a>(site: &'a Site, candidates: &'a [Candidate]) -> PolicyInputs<'a> {
    PolicyInputs {
        site,
        candidates,
        confirmations: &[],
        approvals: &[],
        rolled_back: &[],
        attempted: None,
        ignores_skip_markers: false,
        freeze_end: None,
        now: build_time(0),
    }
}

#[test]
fn newest_eligible_commit_is_admitted_and_the_newest_commit_is_blocked() {
    let config = parse_config("require.checks = true");
    let decision = decide_release(build_inputs(get_site(&config), &build_candidates(&[true, true, false, false])));
    assert_eq!(decision.admitted, Some(build_release(2)));
    let block = decision.block.unwrap();
    assert_eq!((block.sha, block.gate), (build_sha(4), Gate::Checks));
}

#[test]
fn commit_below_an_attempted_or_rolled_back_commit_is_not_admitted() {
    let config = parse_config("require.checks = true");
    let candidates = build_candidates(&[true, false]);
    let inputs = build_inputs(get_site(&config), &candidates);
    assert_eq!(decide_release(PolicyInputs { attempted: Some(&build_release(2)), ..inputs }).admitted, None);
    assert_eq!(decide_release(PolicyInputs { rolled_back: &[build_sha(2)], ..inputs }).admitted, None);
}

#[test]
fn evaluation_is_due_when_the_first_soak_ends() {
    let config = parse_config("require = { site = 'staging', soak = '60s' }");
    let candidates = build_candidates(&[true; 4]);
    let confirmations = [(1, -60), (2, -20), (3, -10)]
        .map(|(number, seconds)| ConfirmedCommit { sha: build_sha(number), confirmed_at: build_time(seconds) });
    let decision =
        decide_release(PolicyInputs { confirmations: &confirmations, ..build_inputs(get_site(&config), &candidates) });
    assert_eq!(decision.admitted, Some(build_release(1)));
    assert_eq!(decision.block.unwrap().gate, Gate::Promotion);
    assert_eq!(decision.evaluate_at, Some(build_time(40)));
}

#[test]
fn approval_covers_one_commit_and_is_requested_once_its_checks_pass() {
    let config = parse_config("require = { checks = true, approval = true }");
    let candidates = build_candidates(&[true, true, false]);
    let approvals = [Approval::new(build_sha(1), &CommandOrigin::default(), build_time(0))];
    let decision =
        decide_release(PolicyInputs { approvals: &approvals, ..build_inputs(get_site(&config), &candidates) });
    assert_eq!(decision.admitted, Some(build_release(1)));
    assert_eq!(decision.awaiting_approval, Some(build_release(2)));
}

#[test]
fn freeze_blocks_every_candidate_until_its_end() {
    let config = parse_config("");
    let candidates = build_candidates(&[true, true]);
    let freeze_end = Some(build_time(100));
    let decision = decide_release(PolicyInputs { freeze_end, ..build_inputs(get_site(&config), &candidates) });
    assert_eq!(decision.admitted, None);
    assert_eq!(decision.block.unwrap().until, freeze_end);
    assert_eq!(decision.evaluate_at, freeze_end);
}
