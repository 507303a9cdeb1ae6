//! Checks each site's `require` against the other sites.

use std::collections::HashSet;

use crate::error::suggest_name;
use crate::requirements::describe_own_status;
use crate::site::Site;
use crate::sites::Sites;

/// The number of sites of a cycle that an error lists.
const MAX_LISTED_SITE_COUNT: usize = 10;

/// A `require` that no commit can meet.
#[derive(Debug, thiserror::Error)]
#[error("site `{site_name}`: {message}")]
pub struct RequirementError {
    pub site_name: String,
    message: String,
}

impl Sites {
    /// Checks every site. The result does not depend on the order in which they were inserted.
    pub fn check_requirements(&self) -> Result<(), RequirementError> {
        self.check_sites(self.iter())
    }

    /// Checks the sites that are affected by the addition, the replacement or the removal of the site `name`.
    pub fn check_requirements_after_change(&self, name: &str) -> Result<(), String> {
        let Some(site) = self.get(name) else {
            return match self.list_dependents(name).next() {
                Some(dependent) => Err(format!(
                    "site `{}` has `require.site = {name:?}`: change or remove that site first",
                    dependent.name
                )),
                None => Ok(()),
            };
        };
        let affected = std::iter::once(site).chain(self.list_dependents(name)).chain(self.find_siblings(site));
        self.check_sites(affected).map_err(|error| error.to_string())
    }

    fn check_sites<'a>(&'a self, sites: impl Iterator<Item = &'a Site>) -> Result<(), RequirementError> {
        let mut visited_names = HashSet::new();
        for site in sites.filter(|site| !site.require.is_empty()) {
            self.check_named_checks(site)
                .and_then(|()| self.check_required_site(site))
                .and_then(|()| self.check_acyclic(site, &mut visited_names))
                .map_err(|message| RequirementError { site_name: site.name.clone(), message })?;
        }
        Ok(())
    }

    /// The sites that follow every repo that `site` follows, including `site`.
    fn find_siblings<'a>(&'a self, site: &'a Site) -> impl Iterator<Item = &'a Site> {
        self.find_by_repo(site.repo.get_source(), site.repo.as_str())
    }

    fn check_named_checks(&self, site: &Site) -> Result<(), String> {
        let is_own_status = |name: &&String| self.find_siblings(site).any(|other| other.report_name_matches(name));
        site.require.get_check_names().iter().find(is_own_status).map_or(Ok(()), |name| Err(describe_own_status(name)))
    }

    fn check_required_site(&self, site: &Site) -> Result<(), String> {
        let Some(name) = &site.require.site else { return Ok(()) };
        if *name == site.name {
            return Err("`require.site` names this site itself: name the site that deploys first".into());
        }
        let Some(required) = self.get(name) else {
            let other_names = self.iter().map(|other| other.name.as_str()).filter(|other| *other != site.name);
            return Err(format!(
                "`require.site` is `{name}`, but no site has that name{}",
                suggest_name(name, other_names)
            ));
        };
        check_pair(site, required).map_err(|cause| format!("the required site `{name}` {cause}"))
    }

    /// Follows `require.site` from `site`. It stops at `visited_names`, so all calls together take linear time.
    fn check_acyclic<'a>(&'a self, site: &'a Site, visited_names: &mut HashSet<&'a str>) -> Result<(), String> {
        let mut path = Vec::new();
        for current in std::iter::successors(Some(site), |current| self.get(current.require.site.as_ref()?)) {
            let name = current.name.as_str();
            if !visited_names.insert(name) {
                let cycle_start = path.iter().position(|other| *other == name);
                return cycle_start.map_or(Ok(()), |index| Err(describe_cycle(&path[index..])));
            }
            path.push(name);
        }
        Ok(())
    }
}

/// The error is a predicate whose subject is `required`.
fn check_pair(site: &Site, required: &Site) -> Result<(), String> {
    if required.source != site.source {
        let (label, own_label) = (required.get_source_label(), site.get_source_label());
        Err(format!("is on {label}, and this site is on {own_label}: give both the same `source`"))
    } else if !required.repo.overlaps(&site.repo) {
        Err(format!(
            "follows {}, and no repo is in both that and {}: sites pair by repo, so correct `repo` or `exclude`",
            required.repo, site.repo
        ))
    } else if !required.has_production() {
        Err(r#"has `previews = "only"`, so it confirms no commit of a branch: name another site"#.into())
    } else if !required.can_confirm() {
        Err("confirms no commit, because its `confirm.by` is `nothing`: \
             confirm by `response`, `callback`, `run` or `probe`"
            .into())
    } else {
        required.check_exact_commit().map_err(|cause| format!("must confirm one commit, but its {cause}"))
    }
}

fn describe_cycle(names: &[&str]) -> String {
    let omission = if names.len() > MAX_LISTED_SITE_COUNT { " -> ..." } else { "" };
    format!(
        "`require.site` forms a cycle, in which no site could deploy first ({}{omission} -> {}): \
         remove it from one of these sites",
        names[..names.len().min(MAX_LISTED_SITE_COUNT)].join(" -> "),
        names[0]
    )
}
