//! Reads, adds and deletes comments on pull requests.

use serde_json::json;

use crate::github::comments::{add_comment, list_comments};
use crate::github::credentials::USER_ID;
use crate::github::server::GitHub;

impl GitHub {
    /// The bodies of the comments on pull request `number`, oldest first.
    pub fn list_comments(&self, repo: u64, number: u64) -> Vec<String> {
        let comments = list_comments(&self.state(), repo, number);
        comments.iter().filter_map(|comment| comment["body"].as_str().map(String::from)).collect()
    }

    /// Adds a comment by another user, or by another App if `author` ends in `[bot]`. Returns its id.
    pub fn add_comment(&self, repo: u64, number: u64, author: &str, body: &str) -> u64 {
        let mut comment = json!({ "body": body, "user": { "id": USER_ID + 2, "login": author, "type": "User" } });
        if author.ends_with("[bot]") {
            comment["user"]["type"] = "Bot".into();
            comment["performed_via_github_app"] = json!({ "id": 987_654 });
        }
        add_comment(&mut self.state(), repo, number, comment)
    }

    pub fn delete_comments(&self, repo: u64, number: u64) {
        for comment in &mut self.state().get_repo_mut(repo).comments {
            comment.number = comment.number.filter(|own_number| *own_number != number);
        }
    }
}
