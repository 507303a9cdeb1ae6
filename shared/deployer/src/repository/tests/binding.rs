use headsync_config_store::ActiveConfig;

use super::fixtures::build_config;
use crate::repository::binding::Binding;

fn build_blog_config(repo: &str) -> ActiveConfig {
    build_config(&[("blog", repo, "")])
}

#[test]
fn bound_site_ignores_another_repo_with_the_same_name() {
    let config = build_blog_config("acme/blog");
    let site = config.sites.get("blog").unwrap();
    let mut binding = Binding::default();
    assert!(binding.bind_repo(site, 1));
    assert!(!binding.bind_repo(site, 2));
    binding.record_missing_repo(site, None);
    assert_eq!(binding.repo, Some(1));
}

#[test]
fn changed_repo_setting_binds_again_and_keeps_the_previous_repo() {
    let mut binding = Binding::default();
    binding.bind_repo(build_blog_config("acme/blog").sites.get("blog").unwrap(), 1);
    assert!(binding.bind_repo(build_blog_config("acme/news").sites.get("blog").unwrap(), 2));
    assert_eq!(binding.previous_repo, Some(1));
}

#[test]
fn only_the_bound_repo_releases_a_binding() {
    let config = build_blog_config("acme/blog");
    let site = config.sites.get("blog").unwrap();
    let mut binding = Binding::default();
    binding.bind_repo(site, 1);
    binding.release_repo(2);
    assert!(binding.is_bound(site));
    binding.release_repo(1);
    assert!(!binding.is_bound(site) && !binding.is_missing(site));
}

#[test]
fn denial_is_the_error_until_the_repo_is_found() {
    let config = build_blog_config("acme/blog");
    let site = config.sites.get("blog").unwrap();
    let mut binding = Binding::default();
    binding.record_missing_repo(site, Some("SAML is enforced"));
    assert_eq!(binding.describe_error(site).as_deref(), Some("SAML is enforced"));
    binding.bind_repo(site, 1);
    assert_eq!(binding.describe_error(site), None);
}
