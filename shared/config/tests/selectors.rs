//! `repo`, `branch` and `paths` in the forms that other tools use.
#![cfg(test)]

use headsync_config::{Glob, Site};

fn parse_site(keys: &str) -> Result<Site, String> {
    let repo = if keys.starts_with("repo") { "" } else { "repo = 'acme/docs'" };
    Site::parse(&format!("name = 'a'\ntarget.kind = 'eventbridge'\n{repo}\n{keys}")).map_err(|error| error.to_string())
}

fn assert_selection(patterns: &str, selected_paths: &str, skipped_paths: &str) {
    let site = parse_site(&format!("paths = [{patterns}]")).unwrap();
    site.check_selectors().unwrap();
    for (paths, expected) in [(selected_paths, true), (skipped_paths, false)] {
        for path in paths.split_whitespace() {
            assert_eq!(site.paths.selects_path(&Vec::from_iter(path.split('/'))), expected, "{patterns} on {path}");
        }
    }
}

#[test]
fn extended_glob_syntax_matches() {
    for (patterns, selected_paths, skipped_paths) in [
        ("'**/*.[jt]s'", "src/a.js a.ts a.[jt]s", "a.cs a.json"),
        ("'[Rr]eadme.md'", "Readme.md readme.md", "eadme.md"),
        ("'[a-c]/**', '[0-9].md'", "b/x 7.md", "d/x 77.md"),
        ("'[!_]*.md', '[[:digit:]]*.txt'", "a.md 1a.txt", "_a.md a1.txt"),
        ("'v[0-9]+/**'", "v1/a v10/a", "v/a vx/a"),
        ("'app/[[]slug]/**'", "app/[slug]/a", "app/s/a"),
        ("'post-????.md', '?.txt'", "post-2024.md é.txt", "post-20245.md ab.txt"),
        ("'*.jsx?'", "a.js a.jsx", "a.ts"),
        ("'*.+(js|ts)', '@(a|b)/**'", "x.js x.ts a/x", "x.cs c/x"),
        ("'*.(png|jp*g)', '*.ts?(x)'", "x.png x.jpeg x.ts x.tsx", "x.gif x.tsy"),
        ("'./docs/**', '/src/', ' lib '", "docs/a src/a lib/a", "other/docs/a"),
        ("'src', '!**/*.test.[jt]s'", "src/a.js", "src/a.test.js"),
    ] {
        assert_selection(patterns, selected_paths, skipped_paths);
    }
}

#[test]
fn route_directories_match_only_literally() {
    for (patterns, selected_paths, skipped_paths) in [
        ("'app/[slug]/**'", "app/[slug]/page.tsx", "app/s/page.tsx"),
        ("'app/[[...path]]/*.[jt]sx'", "app/[[...path]]/page.tsx", "app/p]/page.tsx"),
        ("'[user-id].[jt]s'", "[user-id].js", "u.js"),
        ("'!pages/[id].tsx'", "pages/i.tsx", "pages/[id].tsx"),
        ("'app/(shop)/**', '+page.svelte', 'c++/'", "app/(shop)/a +page.svelte c++/a", "app/shop/a c/a"),
        ("'post-[id].tsx', 'a[b', 'x[z-a]'", "post-[id].tsx a[b x[z-a]", "ab"),
    ] {
        assert_selection(patterns, selected_paths, skipped_paths);
    }
}

#[test]
fn a_submodule_is_selected_if_any_file_in_it_can_be() {
    for (patterns, selected_paths, skipped_paths) in [
        ("'themes/base/**'", "themes/base/ themes/", "themes/other/ themes/base"),
        ("'themes/*/css/*.css'", "themes/base/ themes/base/css/", "themes/README.md themes/base/js/"),
        ("'**/*.css'", "themes/base/", "themes/base"),
        ("'themes/*'", "themes/base/", "themes/base/nested/"),
        ("'!themes/base'", "themes/", "themes/base/"),
        ("'!themes/base/*', '!**/*.md'", "themes/base/", ""),
    ] {
        assert_selection(patterns, selected_paths, skipped_paths);
    }
}

#[test]
fn keys_are_captured_with_character_classes_and_submodules() {
    for (pattern, path, expected_keys, expected_root) in [
        ("posts/{post}.[mM]d?(x)", "posts/a.b.mdx", Some(&["a.b"][..]), "posts"),
        ("themes/{name}/css/**", "themes/base/", Some(&["base"]), "themes/base/css"),
        ("themes/{name}", "themes/base/", Some(&["base"]), "themes/base"),
        ("content/{post}.md", "content/", None, "content"),
    ] {
        let glob = Glob::try_from(pattern.to_owned()).unwrap();
        let keys = glob.match_captures(&Vec::from_iter(path.split('/')));
        assert_eq!(keys.as_deref(), expected_keys, "{pattern}");
        assert_eq!(glob.get_common_prefix(&keys.unwrap_or_default()), expected_root);
    }
}

#[test]
fn unmatchable_selector_parses_and_is_reported_with_its_fix() {
    for (keys, fix) in [
        ("branch = 'refs/tags/v1'", "write `tag = \"v1\"`"),
        ("branch = 'refs/remotes/origin/release/1'", "write `branch = \"release/1\"`"),
        ("branch = 'refs/pull/7/head'", "`previews = true`"),
        ("branch = 'HEAD'", "remove `branch`"),
        (&format!("branch = '{}'", "a".repeat(40)), "`headsync pin`"),
        ("repo = 'acme/*.git'", "write `repo = \"acme/*\"`"),
        ("paths = ['src/!(test)/**']", "starts with `!`"),
        ("paths = [':!docs']", "starts with `!`"),
        ("paths = ['^docs/.*']", "not a regular expression"),
        ("paths = ['docs/**, src/**']", "one pattern for each"),
        ("paths = ['@(a/b|c)/**']", "one pattern for each"),
        ("paths = ['@(a|+(b|c))']", "one pattern for each"),
    ] {
        let message = parse_site(keys).unwrap().check_selectors().unwrap_err();
        assert!(message.contains(fix), "expected {fix:?} in {message:?}");
    }
    parse_site("branch = 'origin/main'").unwrap().check_selectors().unwrap();
}

#[test]
fn repo_name_is_normalized_or_suggested_from_a_url() {
    for repo in ["Acme/Docs.git", "acme/docs/", "/acme/docs"] {
        assert_eq!(parse_site(&format!("repo = '{repo}'")).unwrap().repo.as_str(), "acme/docs");
    }
    for url in [
        "https://github.com/acme/docs",
        "https://user:hunter2@github.com/acme/docs.git",
        "https://github.com/acme/docs/tree/main",
        "git@github.com:acme/docs.git",
        "ssh://git@ghe.example:22/acme/docs.git",
        "github.com/acme/docs",
    ] {
        let message = parse_site(&format!("repo = '{url}'")).unwrap_err();
        assert!(message.ends_with("write \"acme/docs\"") && !message.contains("hunter2"), "{message}");
    }
}

#[test]
fn error_names_a_character_that_resembles_toml_syntax() {
    for (keys, expected) in [
        ("branch\u{a0}= 'main'", "non-ASCII space (U+00A0)"),
        ("\u{a0}\u{a0}branch = 'main'", "non-ASCII space (U+00A0)"),
        ("branch = “main”", "a typographic quote (U+201C)"),
    ] {
        let message = parse_site(keys).unwrap_err();
        assert!(message.starts_with("line 4: ") && message.ends_with(expected), "{message}");
    }
}
