//! The configuration, added sites, tokens, notifications and backups in the console.

use headsync_fakes::wait_until;

use super::browser::{Browser, assert_contains, extract_text};
use crate::harness::{ADMIN_TOKEN, Project, TIMEOUT};

fn get_field(html: &str, name: &str) -> String {
    extract_text(html, &format!(r#"name="{name}" value=""#), "\"").replace("&quot;", "\"")
}

#[tokio::test]
async fn configuration_is_applied_only_after_a_dry_run_of_the_same_text() {
    let project = Project::start_with_docs_site("").await;
    let browser = Browser::sign_in(&project, ADMIN_TOKEN).await;
    let editor = browser.get_page("configuration").await;
    let etag = get_field(&editor, "etag");
    let submit = async |mode, text: &str, digest: &str| {
        let text = text.replace('\n', "\r\n");
        browser
            .submit_form("configuration", &[("mode", mode), ("text", &text), ("reviewed", digest), ("etag", &etag)])
            .await
    };
    assert!(editor.contains("acme/docs") && !editor.contains(r#"value="apply""#), "{editor}");
    assert_contains(&submit("dry", "unfinished = ", "").await, &["was not accepted", "unfinished = </textarea>"]);

    let subscription =
        format!("[[notification]]\nname = 'ops'\nurl = '{}/ops'\nsecret.env = 'DEPLOY_SECRET'\n", project.builder.url);
    let text = project.read_file("headsync.toml") + &project.format_site("blog", "acme/docs", "") + &subscription;
    let dry_run = submit("dry", &text, "").await;
    assert_contains(&dry_run, &["Added: blog.", "1 build"]);
    let digest = get_field(&dry_run, "reviewed");
    assert_contains(&submit("apply", &format!("{text}# edited"), &digest).await, &["since its dry run"]);
    assert!(!browser.get_page("added-sites").await.contains("blog"));

    assert_contains(&submit("apply", &text, &digest).await, &["is running. Added: blog."]);
    assert_contains(&submit("apply", &text, &digest).await, &["has changed since you opened it"]);
    project.wait_for_state("blog", "live").await;
    assert_contains(&browser.get_page("notifications").await, &["ops", "Send a sample"]);
    assert_contains(&browser.execute_action("test-notification", &[("name", "ops")]).await, &["accepted the sample"]);
    assert_contains(&browser.get_page("sources").await, &["A lost push is found within"]);
}

#[tokio::test]
async fn site_is_added_with_its_secret_and_then_removed_and_purged() {
    let project = Project::start_with_docs_site("").await;
    project.github.create_repo("customer/shop");
    let browser = Browser::sign_in(&project, ADMIN_TOKEN).await;
    let text = "repo = 'customer/shop'\ndebounce = '0s'\ntarget = { kind = 'http', url.env = 'SHOP_URL' }";
    let secrets = format!("SHOP_URL={}/open/canary-shop", project.builder.url);
    let fields = [("name", "shop"), ("text", text), ("secrets", &secrets)];
    let editor = browser.submit_form("added-site", &fields).await;
    assert_contains(&editor, &["The site is saved.", "Replace the site", "SHOP_URL"]);
    let duplicate = browser.submit_form("added-site", &fields).await;
    assert_contains(&duplicate, &["already exists"]);
    assert!(![&editor, &duplicate, &browser.get_page("audit").await].iter().any(|html| html.contains("canary")));
    project.wait_for_state("shop", "live").await;

    let removal = [("name", "shop"), ("etag", &get_field(&editor, "etag"))];
    assert_contains(&browser.execute_action("remove-site", &removal).await, &["Removed: shop."]);
    let purge_site = async || {
        browser.execute_action("purge-site", &[("name", "shop")]).await.contains("shop is purged").then_some(())
    };
    wait_until("the purge", TIMEOUT, purge_site).await.unwrap();

    let backup = browser.execute_action("download-backup", &[]).await;
    assert_contains(&backup, &["acme/docs", r#""is_backup":true"#]);
    project.write_file("backup.jsonl", &backup);
    assert_contains(&project.run_command("import backup.jsonl --data restored").await, &["Imported"]);
}

#[tokio::test]
async fn operator_has_no_access_to_the_settings_of_an_admin_and_none_after_revocation() {
    let project = Project::start_with_docs_site("").await;
    let admin = Browser::sign_in(&project, ADMIN_TOKEN).await;
    let operator = admin.sign_in_as(&project, "operator", "").await;
    for path in ["configuration", "added-site", "tokens", "audit", "export"] {
        assert_eq!([admin.get_status(path).await, operator.get_status(path).await], [200, 403], "{path}");
    }
    assert!(!operator.get_page("added-sites").await.contains("Purge"));
    for action in ["create-token", "revoke-token", "remove-site", "purge-site", "download-export"] {
        assert_contains(&operator.execute_action(action, &[("name", "docs"), ("etag", "1")]).await, &["not allowed"]);
    }
    for path in ["configuration", "added-site"] {
        assert_contains(&operator.submit_form(path, &[("name", "docs")]).await, &["not allowed"]);
    }
    assert_contains(&admin.execute_action("revoke-token", &[("name", "operator")]).await, &["is revoked"]);
    assert_eq!(operator.get_status("dead-letters").await, 401);
}
