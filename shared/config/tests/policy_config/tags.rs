use crate::fixture::parse_site;

/// Returns those of the space-separated `tags` that the site selects, in ascending order.
fn select_tags(keys: &str, tags: &str) -> String {
    let site = parse_site(keys);
    let selector = site.get_tag_selector().unwrap();
    let mut selected: Vec<_> = tags.split(' ').filter_map(|tag| Some((selector.parse_version(tag)?, tag))).collect();
    selected.sort();
    selected.into_iter().map(|(_, tag)| tag).collect::<Vec<_>>().join(" ")
}

#[test]
fn tags_are_ordered_by_version_and_then_by_name() {
    assert_eq!(
        select_tags("tag = 'v*'", "v1.10.0 v2 v1.9 v1.0.0 v1 v1.9.0+10 v1.9.0+9 v1.9.0.1 v0.0.1"),
        "v0.0.1 v1 v1.0.0 v1.9 v1.9.0+9 v1.9.0+10 v1.9.0.1 v1.10.0 v2"
    );
    assert_eq!(
        select_tags("tag = 'release-*'", "release-2027-01-08-2 release-2027.1.10 release-2027-01-08 release-2026.12"),
        "release-2026.12 release-2027-01-08 release-2027-01-08-2 release-2027.1.10"
    );
}

#[test]
fn version_follows_the_prefix_of_the_pattern() {
    let tags = "1.0 v1.1 v2.1 release-1.2 release-v1.3 app/v1.4 s3/v1.5 app@1.6 vendor-9 v9x v9. v9- v9+ V9 latest";
    for (pattern, expected) in [
        ("*", "1.0 v1.1 v2.1 V9"),
        ("v*", "v1.1 v2.1"),
        ("refs/tags/v1.*", "v1.1"),
        ("v?.?", "v1.1 v2.1"),
        ("*.*", "1.0 v1.1 v2.1"),
        ("release*", "release-1.2 release-v1.3"),
        ("app*", "app/v1.4 app@1.6"),
        ("s3/v*", "s3/v1.5"),
        ("*/v*", "app/v1.4 s3/v1.5"),
        ("latest", "latest"),
    ] {
        assert_eq!(select_tags(&format!("tag = '{pattern}'"), tags), expected, "{pattern}");
    }
    assert_eq!(select_tags("tag = 'v*'", "v99999999999999999999"), "");
}

#[test]
fn range_selects_prereleases_only_of_a_version_that_it_names() {
    let tags = "v1.2.0 v1.9.0 v2.0.0-rc.2 v2.0.0-rc.10 v2.0.0 v2.1.0-rc.1 v3";
    assert_eq!(select_tags("tag = 'v*'", tags), "v1.2.0 v1.9.0 v2.0.0 v3");
    for (range, expected) in [
        ("*", "v1.2.0 v1.9.0 v2.0.0 v3"),
        ("^1", "v1.2.0 v1.9.0"),
        ("1.x", "v1.2.0 v1.9.0"),
        ("1.2", "v1.2.0"),
        (">= v1.5 <3", "v1.9.0 v2.0.0"),
        (">=1.5, <3", "v1.9.0 v2.0.0"),
        ("~1.2 || ^3", "v1.2.0 v3"),
        ("^2.0.0-rc.1", "v2.0.0-rc.2 v2.0.0-rc.10 v2.0.0"),
    ] {
        assert_eq!(select_tags(&format!("tag = 'v*'\nversion = '{range}'"), tags), expected, "{range}");
    }
}
