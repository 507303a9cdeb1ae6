//! The role and the scope that each operation requires.

use strum::Display;

use super::role::Role::{self, Admin, Operator, Viewer};
use ScopeRule::{Any, Filtered, Rollout, Unrestricted, WholeSite};

/// How an operation treats a token that has a scope.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
#[strum(serialize_all = "snake_case")]
pub enum ScopeRule {
    /// The operation concerns no site.
    Any,
    /// The handler receives the scope, and treats everything outside it as absent.
    Filtered,
    /// The selected site and repo must be in the scope.
    Rollout,
    /// Every repo of the site must be in the scope.
    WholeSite,
    /// The token must have no scope.
    Unrestricted,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AccessRule {
    /// The lowest role that is permitted.
    pub role: Role,
    pub scope: ScopeRule,
}

/// By OpenAPI operation id. An operation that is not listed is refused for every token.
const OPERATIONS: &[(&str, Role, ScopeRule)] = &[
    ("get_info", Viewer, Any),
    ("get_openapi", Viewer, Any),
    ("get_principal", Viewer, Any),
    ("list_sites", Viewer, Filtered),
    ("get_overview", Viewer, Filtered),
    ("explain_site", Viewer, Rollout),
    ("get_history", Viewer, Rollout),
    ("list_timeline", Viewer, Rollout),
    ("list_deploys", Viewer, Rollout),
    ("get_deploy", Viewer, Filtered),
    ("get_deploy_log", Viewer, Filtered),
    ("get_log", Viewer, Rollout),
    ("plan_deploy", Viewer, Rollout),
    ("execute_command", Operator, Rollout),
    ("execute_command_for_all_repos", Operator, WholeSite),
    ("list_dead_letters", Viewer, Filtered),
    ("retry_dead_letter", Operator, Filtered),
    ("retry_dead_letters", Operator, Filtered),
    ("get_window", Viewer, Unrestricted),
    ("list_windows", Viewer, Unrestricted),
    ("flush_window", Operator, Unrestricted),
    ("cancel_window", Operator, Unrestricted),
    ("list_queues", Viewer, Unrestricted),
    ("list_events", Viewer, Unrestricted),
    ("get_event", Viewer, Unrestricted),
    ("replay_event", Operator, Unrestricted),
    ("list_installations", Viewer, Unrestricted),
    ("get_metrics", Viewer, Unrestricted),
    ("run_sweep", Operator, Unrestricted),
    ("send_test_notification", Operator, Unrestricted),
    ("list_site_definitions", Viewer, Filtered),
    ("get_site", Viewer, WholeSite),
    ("get_config", Admin, Unrestricted),
    ("purge_site", Admin, Unrestricted),
    ("apply_config", Admin, Unrestricted),
    ("put_site", Admin, Unrestricted),
    ("remove_site", Admin, Unrestricted),
    ("export_batch", Admin, Unrestricted),
    ("import_batch", Admin, Unrestricted),
    ("list_tokens", Admin, Unrestricted),
    ("create_token", Admin, Unrestricted),
    ("revoke_token", Admin, Unrestricted),
    ("list_audit_entries", Admin, Unrestricted),
];

pub fn find_access_rule(operation: &str) -> Option<AccessRule> {
    OPERATIONS.iter().find(|(id, ..)| *id == operation).map(|&(_, role, scope)| AccessRule { role, scope })
}
