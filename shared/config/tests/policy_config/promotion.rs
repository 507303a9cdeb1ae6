use std::time::Duration;

use crate::fixture::{format_site, parse_config};

#[test]
fn sites_pair_if_a_repo_can_match_both_in_either_order() {
    for (staging_keys, repo, is_valid) in [
        ("repo = 'Acme/Docs'", "acme/docs", true),
        ("repo = 'acme/*'", "acme/docs", true),
        ("repo = 'acme/docs'", "acme/d*", true),
        ("repo = '*/docs'", "acme/*", true),
        ("repo = 'acme/*'\nexclude = ['acme/old-*']", "acme/o*", true),
        ("repo = 'acme/blog'", "acme/docs", false),
        ("repo = 'acme/*-web'", "acme/*-api", false),
        ("repo = 'other/*'", "acme/*", false),
        ("repo = 'acme/*'\nexclude = ['acme/docs']", "acme/docs", false),
        ("repo = 'acme/*'\nexclude = ['acme/old-*']", "acme/old-a*", false),
    ] {
        let staging = format_site("staging", staging_keys);
        let production = format_site("prod", &format!("repo = '{repo}'\nrequire.site = 'staging'"));
        for text in [format!("{staging}{production}"), format!("{production}{staging}")] {
            let error = parse_config(&text).err();
            assert_eq!(error.is_none(), is_valid, "{text}{error:?}");
            assert!(error.is_none_or(|error| error.contains("sites pair by repo")), "{text}");
        }
    }
}

#[test]
fn index_of_dependents_follows_removals() {
    let text = [
        format_site("staging", ""),
        format_site("eu", "require = { site = 'staging', soak = '1h' }"),
        format_site("us", "require.site = 'staging'"),
    ];
    let mut sites = parse_config(&text.concat()).unwrap().sites;
    assert_eq!(sites.list_dependents("staging").count(), 2);
    assert_eq!(sites.get_longest_soak("staging"), Some(Duration::from_hours(1)));
    sites.remove("eu");
    assert_eq!(sites.list_dependents("staging").map(|site| &site.name).collect::<Vec<_>>(), ["us"]);
    assert_eq!(sites.get_longest_soak("staging"), Some(Duration::ZERO));
    sites.remove("us");
    assert_eq!(sites.get_longest_soak("staging"), None);
}

#[test]
fn long_cycle_is_reported_with_its_first_sites() {
    let format_link = |index| format_site(&format!("s{index}"), &format!("require.site = 's{}'", (index + 1) % 200));
    let error = parse_config(&(0..200).map(format_link).collect::<String>()).unwrap_err();
    assert!(error.contains("(s0 -> s1 -> ") && error.contains(" -> s9 -> ... -> s0)"), "{error}");
}
