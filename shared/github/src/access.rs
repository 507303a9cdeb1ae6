//! The permissions and webhook events that a configuration requires.

use std::collections::{BTreeMap, BTreeSet};

use headsync_config::{Config, ReportKind, Site, Target};

pub struct RequiredAccess {
    /// The access level, `read` or `write`, for each permission.
    pub permissions: BTreeMap<&'static str, &'static str>,
    pub events: BTreeSet<&'static str>,
}

impl RequiredAccess {
    pub fn new(config: &Config, is_app: bool) -> Self {
        Self::for_sites(config.sites.iter().filter(|site| site.repo.get_source().is_github()), is_app)
    }

    pub fn for_sites<'a>(sites: impl Iterator<Item = &'a Site>, is_app: bool) -> Self {
        let mut permissions = BTreeMap::from([("contents", "read"), ("metadata", "read")]);
        let mut events = BTreeSet::from(["push", "repository"]);
        if is_app {
            events.insert("installation_target");
        }
        for site in sites.flat_map(Site::iter_variants) {
            let target_permission = match site.target {
                Target::Workflow(_) => Some("actions"),
                Target::RepositoryDispatch(_) => Some("contents"),
                _ => None,
            };
            if let Some(permission) = target_permission {
                permissions.insert(permission, "write");
            }
            if let Some(report) = &site.report {
                permissions.insert(if report.kind == ReportKind::Status { "statuses" } else { "deployments" }, "write");
            }
            if site.previews {
                permissions.entry("pull_requests").or_insert("read");
                events.insert("pull_request");
            }
            if site.has_preview_comment() {
                permissions.insert("pull_requests", "write");
            }
            if site.require.checks.is_some() {
                // `actions` identifies the workflow of a check run.
                for permission in ["actions", "checks", "statuses"] {
                    permissions.entry(permission).or_insert("read");
                }
                events.extend(["check_run", "check_suite", "status"]);
            }
        }
        Self { permissions, events }
    }
}
