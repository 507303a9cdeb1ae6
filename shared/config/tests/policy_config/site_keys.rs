use headsync_config::{Escaping, Secret};
use headsync_model::SourceId;

use crate::fixture::{format_site, parse_config, parse_site};

#[test]
fn default_values_are_no_policy() {
    let site = parse_site("require.checks = false\nfreeze = []\nskip_markers = []\ndraft_previews = true");
    assert_eq!(site, parse_site(""));
    assert!(!site.has_policy() && !site.has_candidates() && site.describe_policy().is_none());
}

#[test]
fn hashed_policy_text_is_stable() {
    let site = parse_site(
        "tag = 'v*'\nversion = '>=1.2 <3'\nrequire = { checks = ['test', 'build'], approval = true }
         freeze = [{ cron = '0 16 * * FRI', duration = '64h', timezone = 'europe/berlin' }]
         skip_markers = ['[skip deploy]']\nauto_rollback = true",
    );
    insta::assert_snapshot!(site.describe_policy().unwrap(), @r#"["v* >=1.2, <3","[[true,[\"build\",\"test\"]],null,0.0,true]",["0 16 * * 5 230400000 Europe/Berlin"],["[skip deploy]"],true]"#);
}

#[test]
fn skip_marker_matches_in_any_letter_case() {
    let site = parse_site("skip_markers = ['[Skip Deploy]', '[ändern]']");
    assert_eq!(site.find_skip_marker("Fix a typo\n\n[SKIP deploy]"), Some("[Skip Deploy]"));
    assert_eq!(site.find_skip_marker("[ÄNDERN]"), Some("[ändern]"));
    assert_eq!(site.find_skip_marker("skip deploy"), None);
}

#[test]
fn report_name_matches_the_statuses_that_it_can_render() {
    let matches = |name: &str, status_name| {
        parse_site(&format!("report = {{ as = 'status', name = '{name}' }}")).report_name_matches(status_name)
    };
    assert!(matches("deploy/{{site}}", "Deploy/docs") && !matches("deploy/{{site}}", "deploy/blog"));
    assert!(matches("deploy {{branch}}", "deploy main"));
    assert!(!matches("{{name}} / {{branch}}", "ci / build") && !matches("b*", "build"));
}

#[test]
fn previews_get_their_overrides_and_no_policy_but_skip_markers() {
    let site = parse_site(
        "repo = 'Acme/Docs'\ntarget = { kind = 'hook', url.env = 'HOOK' }\nreport.as = 'status'\npreviews = true
         freeze = [{ cron = '* * * * *', duration = '1h' }]\nskip_markers = ['wip']
         [site.preview]
         target = { kind = 'http', url.env = 'BUILDER' }
         confirm = { by = 'probe', url = 'https://{{pull_request}}.example/sha' }
         url = 'https://{{pull_request}}.example'",
    );
    let previews = site.for_previews();
    assert_eq!([&site, previews].map(|variant| variant.target.get_kind_name()), ["hook", "http"]);
    assert!(site.get_confirmation().is_by_response() && previews.get_confirmation().get_probe_url().is_some());
    assert!(previews.freeze.is_empty() && previews.skip_markers == ["wip"] && previews.repo == site.repo);
    assert_eq!(previews.for_previews(), previews);

    let url = previews.report.as_ref().unwrap().url.as_ref().unwrap();
    assert_eq!(url.render_sample(Escaping::Url), "https://x.example");
    assert!(site.report.as_ref().unwrap().url.is_none() && site.has_preview_comment());

    let secrets: Vec<_> = site.iter_secrets().map(|(_, secret)| secret.clone()).collect();
    assert_eq!(secrets, ["HOOK", "BUILDER"].map(|name| Secret::Env(name.into())));
}

#[test]
fn previews_only_site_has_no_production_policy() {
    let site = parse_site("previews = 'only'\nskip_markers = ['wip']");
    assert!(site.previews && !site.has_production() && !site.has_policy() && !site.has_candidates());
}

#[test]
fn excluded_repo_matches_no_site() {
    let keys = "repo = 'acme/*'\nexclude = ['Acme/Legacy-*', 'acme/wiki.git']";
    let sites = parse_config(&format_site("all", keys)).unwrap().sites;
    let names = ["acme/docs", "acme/LEGACY-app", "acme/wiki", "acme/wiki2"];
    assert_eq!(names.map(|name| sites.find_by_repo(SourceId::GITHUB, name).count()), [1, 0, 0, 1]);
    assert!(!sites.get("all").unwrap().is_excluded("other/docs"));
}

#[test]
fn notification_may_name_file_sites_and_added_sites() {
    let notification = "[[notification]]\nname = 'ops'\nurl.env = 'URL'\nsites = ['docs', 'stagign']";
    let config = parse_config(&format!("{}{notification}", format_site("staging", ""))).unwrap();
    assert!(config.collect_secrets().iter().any(|(_, secret)| **secret == Secret::Env("URL".into())));
    assert_eq!(
        config.check_notification_sites(&[&parse_site("")]).unwrap_err(),
        r#"notification `ops`: `sites` contains "stagign", but no site has that name; did you mean `staging`?"#
    );
}
