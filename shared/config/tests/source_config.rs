//! `[[source]]`, a site's `source`, and the keys that give a builder the commit's files.
#![cfg(test)]

use headsync_config::{Audience, Config, Site};
use headsync_model::SourceId;

const SOURCES: &str = "
    [[source]]
    name = 'tea'
    kind = 'gitea'
    url = 'https://tea.example'
    token.env = 'TEA_TOKEN'
    webhook_secret.env = 'TEA_HOOK'
    [[source]]
    name = 'lab'
    kind = 'gitlab'
    url = 'https://lab.example'
    token.env = 'LAB_TOKEN'
    [[source]]
    name = 'plain'
    kind = 'git'
    url = 'https://plain.example/scm'
";
const COMMAND: &str = "target = { kind = 'command', argv = ['x'] }";

fn format_site(name: &str, source: &str, repo: &str, keys: &str) -> String {
    format!("[[site]]\nname = '{name}'\nsource = '{source}'\nrepo = '{repo}'\n{keys}\n")
}

fn parse_site(source: &str, repo: &str, keys: &str) -> Result<Config, String> {
    Config::parse(&format!("{SOURCES}{}", format_site("docs", source, repo, keys))).map_err(|error| error.message)
}

fn parse_source_id(keys: &str) -> Result<SourceId, String> {
    let config = Config::parse(&format!("source = [{{ {keys} }}]")).map_err(|error| error.message)?;
    Ok(config.sources.iter().next().unwrap().id)
}

#[test]
fn repo_is_normalized_by_the_rules_of_its_source() {
    for (source, repo, expected) in [
        ("tea", "Acme/Docs.git", Some("acme/docs")),
        ("tea", "acme/web/docs", None),
        ("lab", "Acme/Web/Docs.git", Some("acme/web/docs")),
        ("lab", "docs", None),
        ("plain", "/~Team/Web/Docs.git", Some("~Team/Web/Docs.git")),
        ("plain", "Docs", Some("Docs")),
        ("plain", "acme/../docs", None),
        ("plain", "acme//docs", None),
        ("plain", "acme/%2e%2e", None),
        ("plain", "https://other.example/docs", None),
    ] {
        let config = parse_site(source, repo, COMMAND).ok();
        let site = config.as_ref().and_then(|config| config.sites.get("docs"));
        assert_eq!(site.map(|site| site.repo.as_str()), expected, "{repo} on {source}");
        assert!(site.is_none_or(|site| site.check_selectors().is_ok()), "{repo} on {source}");
    }
}

#[test]
fn sites_match_only_repos_of_their_own_source() {
    let sites =
        [("a", "github", "acme/docs"), ("b", "tea", "acme/*"), ("c", "lab", "acme/*"), ("d", "plain", "Acme/docs")];
    let sites = sites.map(|(name, source, repo)| format_site(name, source, repo, COMMAND)).concat();
    let config = Config::parse(&format!("[github]\n{SOURCES}{sites}")).unwrap();
    for (source, repo, expected) in [
        ("github", "Acme/Docs", "a"),
        ("tea", "Acme/Docs", "b"),
        ("lab", "acme/web/docs", "c"),
        ("plain", "Acme/docs", "d"),
        ("plain", "acme/docs", ""),
    ] {
        let id = config.sources.find_by_name(source).unwrap().id;
        let names: String = config.sites.find_by_repo(id, repo).map(|site| site.name.as_str()).collect();
        assert_eq!(names, expected, "{repo} on {source}");
    }
}

#[test]
fn unsupported_feature_names_the_source_and_the_feature() {
    let with_command = |keys| format!("{COMMAND}\n{keys}");
    for (source, repo, keys, feature) in [
        ("plain", "acme/*", with_command(""), "a pattern in `repo`"),
        ("plain", "acme/docs", with_command("previews = true"), "`previews`"),
        ("plain", "acme/docs", with_command("report.as = 'status'"), "`report`"),
        ("tea", "acme/docs", with_command("report.as = 'deployment'"), "`report.as = \"deployment\"`"),
        (
            "tea",
            "acme/docs",
            "target = { kind = 'github-workflow', workflow = 'a.yml' }".into(),
            "a `github-workflow` target",
        ),
        ("lab", "acme/docs", "target.kind = 'repository_dispatch'".into(), "a `repository_dispatch` target"),
    ] {
        let message = parse_site(source, repo, &keys).unwrap_err();
        assert!(message.starts_with(&format!("site `docs`: source `{source}` is of kind")), "{message}");
        assert!(message.ends_with(&format!("does not support {feature}")), "{message}");
    }
    parse_site("lab", "acme/*", &with_command("previews = true\nreport.as = 'status'")).unwrap();
}

#[test]
fn site_needs_a_configured_source() {
    assert!(parse_site("other", "acme/docs", COMMAND).unwrap_err().contains("no [[source]] is named `other`"));
    assert!(parse_site("github", "acme/docs", COMMAND).unwrap_err().contains("set `source`"));
}

#[test]
fn invalid_source_is_refused() {
    for (keys, expected) in [
        ("name = 'a', kind = 'gitea', url = 'https://a.example'", "needs a `token`"),
        ("name = 'a', kind = 'github', url = 'https://a.example'", "the [github] table"),
        ("name = 'github', kind = 'git', url = 'https://a.example'", "reserved"),
        ("name = 'a/b', kind = 'git', url = 'https://a.example'", "not a valid source name"),
        ("name = 'a', kind = 'git', url = 'http://a.example'", "must use https"),
        ("name = 'a', kind = 'git', url = 'https://me:hunter2@a.example'", "must not contain credentials"),
        ("name = 'a', kind = 'git', url = 'https://a.example?hunter2'", "a query"),
        ("name = 'a', kind = 'git', url = 'https://a.example', username = 'me'", "needs a `token`"),
        ("name = 'a', kind = 'gitlab', url = 'https://a.example', token.env = 'T', username = 'me'", "only for"),
    ] {
        let message = parse_source_id(keys).unwrap_err();
        assert!(message.contains(expected) && !message.contains("hunter2"), "{keys}: {message}");
    }
    assert_eq!(Config::parse(&SOURCES.repeat(2)).unwrap_err().message, "two sources are named `tea`");
}

#[test]
fn source_id_depends_only_on_name_kind_and_url() {
    let id = parse_source_id("name = 'a', kind = 'git', url = 'https://a.example/scm'").unwrap();
    assert_eq!(id.to_string(), "ee8cc", "stored ids contain this hash");
    assert_eq!(parse_source_id("name = 'a', kind = 'git', url = 'https://A.example/scm/', token.env = 'T'"), Ok(id));
    for keys in [
        "name = 'b', kind = 'git', url = 'https://a.example/scm'",
        "name = 'a', kind = 'gitea', url = 'https://a.example/scm', token.env = 'T'",
        "name = 'a', kind = 'git', url = 'https://a.example/scn'",
    ] {
        assert_ne!(parse_source_id(keys).unwrap(), id, "{keys}");
    }
}

#[test]
fn sources_with_equal_ids_are_refused() {
    let format_source = |name| format!("{{ name = '{name}', kind = 'git', url = 'https://a.example' }}");
    let text = format!("source = [{}, {}]", format_source("s649"), format_source("s2061"));
    assert!(Config::parse(&text).unwrap_err().message.contains("hash to the same id"));
}

#[test]
fn receiver_reads_only_webhook_secrets() {
    let config = Config::parse(SOURCES).unwrap();
    let secrets: Vec<_> =
        config.collect_secrets().into_iter().map(|(audience, secret)| (audience, secret.to_string())).collect();
    let expected = [(Audience::Receiver, "TEA_HOOK"), (Audience::Worker, "LAB_TOKEN"), (Audience::Worker, "TEA_TOKEN")];
    assert_eq!(secrets, expected.map(|(audience, name)| (audience, format!("{{ env = {name:?} }}"))));
}

#[test]
fn checkout_of_a_fork_needs_another_user() {
    let parse_target = |keys| {
        let keys =
            format!("previews = true\nfork_previews = true\ntarget = {{ kind = 'command', argv = ['x'], {keys} }}");
        parse_site("tea", "acme/docs", &keys)
    };
    assert!(parse_target("checkout = true").unwrap_err().contains("needs the target's `user`"));
    parse_target("checkout = true, user = 'builder'").unwrap();
    parse_target("checkout = false").unwrap();
}

#[test]
fn archive_and_its_variable_need_each_other() {
    let parse_target = |keys| {
        let keys = format!("target = {{ kind = 'http', url = 'https://ci.example', secret.env = 'S', {keys} }}");
        parse_site("plain", "docs", &keys)
    };
    assert!(parse_target("headers.a = '{{archive_url}}'").unwrap_err().contains("`archive = true`"));
    assert!(parse_target("archive = true, method = 'GET'").unwrap_err().contains("{{archive_url}}"));
    parse_target("archive = true").unwrap();
    parse_target("archive = true, method = 'GET', headers.a = '{{archive_url}}'").unwrap();
}

#[test]
fn checkout_is_part_of_the_destination_only_when_it_is_on() {
    let describe_target = |keys| {
        let site = Site::parse(&format!("name = 'a'\nrepo = 'a/b'\ntarget = {{ kind = 'command', {keys} }}")).unwrap();
        site.target.describe_destination()
    };
    assert_eq!(describe_target("argv = ['x'], checkout = false, user = 'builder'"), "command\0x");
    assert_ne!(describe_target("argv = ['x'], checkout = true"), "command\0x");
    assert_ne!(describe_target("argv = ['x'], checkout = true"), describe_target("argv = ['x', 'checkout']"));
}

#[test]
fn keywords_ignore_letter_case_and_other_values_keep_it() {
    let site = "
        name = 'docs'
        repo = 'acme/docs'
        first_sight = 'Adopt'
        metadata.kind = 'Blog'
        target = { kind = 'Command', argv = ['Build'] }
        confirm.by = 'NOTHING'
    ";
    let expected = site.replace("Adopt", "adopt").replace("Command", "command").replace("NOTHING", "nothing");
    assert_eq!(Site::parse(site).unwrap(), Site::parse(&expected).unwrap());
    assert_ne!(Site::parse(site).unwrap(), Site::parse(&site.replace("Blog", "blog")).unwrap());

    let sources = SOURCES.replace("'gitlab'", "'GitLab'");
    let config = Config::parse(&format!("{sources}[[site]]\nsource = 'lab'{site}")).unwrap();
    assert_eq!(config.sites.get("docs").unwrap().target, Site::parse(&expected).unwrap().target);
}
