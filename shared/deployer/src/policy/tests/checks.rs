use headsync_source::Check;
use headsync_source::CheckState::{self, Failure, Pending, Skipped, Success};

use super::fixtures::{get_site, parse_config};
use crate::policy::{CheckRule, CheckVerdict};

fn evaluate_checks(required: &str, results: &[(&str, CheckState)]) -> CheckVerdict {
    let config = parse_config(&format!("require.checks = {required}"));
    let checks: Vec<_> = results.iter().map(|&(name, state)| Check { name: name.into(), state }).collect();
    CheckRule::new(&config, get_site(&config), "acme/docs").unwrap().evaluate_checks(&checks)
}

#[test]
fn named_checks_must_all_be_present_and_other_checks_are_ignored() {
    let required = "['build', 'test']";
    assert_eq!(evaluate_checks(required, &[("build", Success)]), CheckVerdict::Missing("test".into()));
    assert_eq!(
        evaluate_checks(required, &[("Build", Success), ("test", Success), ("lint", Failure)]),
        CheckVerdict::Passed
    );
}

#[test]
fn every_result_with_a_required_name_must_pass() {
    let evaluate_with = |state| evaluate_checks("['build']", &[("build", Success), ("build", state)]);
    assert_eq!(evaluate_with(Failure), CheckVerdict::Failed("build".into()));
    assert_eq!(evaluate_with(Pending), CheckVerdict::Pending("build".into()));
    assert_eq!(evaluate_with(Skipped), CheckVerdict::Passed);
}

#[test]
fn skipped_check_is_no_success() {
    assert_eq!(evaluate_checks("['build']", &[("build", Skipped)]), CheckVerdict::Skipped("build".into()));
    assert_eq!(evaluate_checks("true", &[("build", Skipped)]), CheckVerdict::Absent);
    assert_eq!(evaluate_checks("true", &[("build", Skipped), ("test", Success)]), CheckVerdict::Passed);
}

#[test]
fn own_statuses_neither_pass_nor_block_a_commit() {
    for name in ["headsync/production", "deploy/staging"] {
        assert_eq!(evaluate_checks("true", &[(name, Success)]), CheckVerdict::Absent);
        assert_eq!(evaluate_checks("true", &[(name, Pending), ("test", Success)]), CheckVerdict::Passed);
    }
}

#[test]
fn verdict_does_not_depend_on_the_order_of_results() {
    let mut results = [("a", Pending), ("c", Failure), ("b", Failure)];
    assert_eq!(evaluate_checks("true", &results), CheckVerdict::Failed("b".into()));
    results.reverse();
    assert_eq!(evaluate_checks("true", &results), CheckVerdict::Failed("b".into()));
}
