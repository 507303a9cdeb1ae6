//! The checkout of a teardown during an outage of the source.

use headsync_fakes::{Fault, wait_until};

use crate::harness::{Project, TIMEOUT};

/// The fake GitHub serves no git requests, so outside of the outage it refuses every fetch.
#[tokio::test]
async fn teardown_whose_checkout_fails_during_an_outage_is_retried() {
    let mut project = Project::new().await;
    let repo_id = project.github.create_repo("acme/docs");
    project.write_file("runs", "");
    let keys = "previews = true\nretry = { attempts = 1, recovery_interval = '1s' }\n\
                target = { kind = 'command', argv = ['sh', '-c', 'echo $HEADSYNC_TYPE >> runs'], checkout = true }";
    project.write_config(&project.format_site("docs", "acme/docs", keys));
    project.start_server().await;
    project.wait_for_state("docs", "dead").await;
    project.github.push(repo_id, "feature", "Edit").unwrap();
    project.github.deliver(&project.github.set_pull_request(repo_id, 7, "feature", true)).await;
    project.wait_for_row("docs", |row| row["pull_request"] == 7 && row["state"] == "dead").await;

    // The pause delays the teardown, so that the outage starts after the pull request has been read.
    project.run_command("pause docs --pr 7").await;
    project.github.deliver(&project.github.set_pull_request(repo_id, 7, "feature", false)).await;
    let wait_for_history = async |expected: &[&str]| {
        let find_entry = async || {
            let history = project.run_command("history docs --pr 7").await;
            expected.iter().any(|text| history.contains(text)).then_some(history)
        };
        wait_until(expected[0], TIMEOUT, find_entry).await.unwrap()
    };
    wait_for_history(&["closed"]).await;
    project.github.state().faults = vec![Fault { status: 503, ..Fault::default() }; 1000].into();
    project.run_command("resume docs --pr 7").await;
    let history = wait_for_history(&["error: 503", "torn_down"]).await;
    assert_eq!(project.read_file("runs"), "", "{history}");

    project.github.state().faults.clear();
    wait_for_history(&["torn_down"]).await;
    assert_eq!(project.read_file("runs"), "teardown\n");
}
