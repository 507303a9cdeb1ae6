//! A preview's comment on the real Gitea.

use headsync_fakes::{Forge, Gitea, wait_until};

use crate::harness::{Project, TIMEOUT};
use crate::sources::remote::{ForgeRemote, REPO, Remote, prepare_source_table};

#[tokio::test]
#[ignore = "needs the pinned tools"]
async fn one_comment_follows_a_preview_on_real_gitea() {
    let mut project = Project::new().await;
    let mut remote = ForgeRemote::<Gitea>::start().await;
    let keys = "source = 'forge'\npreviews = 'only'\ndraft_previews = false\nskip_markers = ['[skip deploy]']\n\
                preview = { url = 'https://pr-{{pull_request}}.preview.example', comment = true }";
    let tables = prepare_source_table(&project, "forge", &remote) + &project.format_site("docs", REPO, keys);
    project.write_config(&tables);
    project.start_server().await;
    project.run_command("sweep").await;
    remote.set_webhook_url(Some(&project.get_inbound_url("/sources/forge"))).await;

    let forge = &remote.forge;
    let first_sha = forge.push(REPO, "topic", "Propose").await.unwrap();
    let number = forge.open_pull(REPO, "topic").await.unwrap();
    let wait_for_comment = async |expected: &str| {
        let find_comments = async || {
            Some(forge.list_comments(REPO, number).await.unwrap())
                .filter(|comments| comments.iter().any(|comment| comment.contains(expected)))
        };
        let [comment] = wait_until(expected, TIMEOUT, find_comments).await.unwrap().try_into().unwrap();
        comment
    };
    let comment: String = wait_for_comment(&format!("**Live** (`{}", &first_sha[..7])).await;
    assert!(comment.ends_with(&format!("<https://pr-{number}.preview.example/>")), "{comment}");

    let skipped_sha = forge.push(REPO, "topic", "Reword [skip deploy]").await.unwrap();
    project.wait_for_row("docs", |row| row["blocked_by"]["sha"] == skipped_sha).await;
    let last_sha = forge.push(REPO, "topic", "Revise").await.unwrap();
    wait_for_comment(&format!("**Live** (`{}", &last_sha[..7])).await;
    forge.set_draft(REPO, number, true).await.unwrap();
    wait_for_comment("**Removed**").await;

    let requests = project.get_site_requests("docs");
    assert_eq!(Vec::from_iter(requests.iter().map(|request| request.sha())), [&first_sha, &last_sha, &last_sha]);
}
