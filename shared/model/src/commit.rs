//! The description of a commit that a deploy is listed with.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::sha::Sha;

/// These limits keep a rollout near DynamoDB's 1 KB write unit.
const MAX_MESSAGE_BYTES: usize = 200;
const MAX_NAME_BYTES: usize = 100;

/// Both fields are untrusted text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CommitSummary {
    /// The first line of the commit's message.
    pub message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub author: Option<String>,
}

impl CommitSummary {
    pub fn new(message: &str, author: Option<&str>) -> Self {
        Self { message: truncate_first_line(message, MAX_MESSAGE_BYTES), author: author.and_then(truncate_name) }
    }
}

/// What a push webhook says about the branch's new head.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PushDetails {
    pub commit: CommitSummary,
    /// The login of the user who pushed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pusher: Option<String>,
}

/// The fields of a push webhook that describe its commits. They stay unparsed, so that a malformed one rejects no
/// push. GitHub and Gitea send `head_commit` and `sender`. GitLab sends only `commits` and `user_username`.
#[derive(Default, Deserialize)]
pub struct RawPushDetails<'a> {
    #[serde(borrow)]
    pub head_commit: Option<&'a RawValue>,
    pub commits: Option<&'a RawValue>,
    pub sender: Option<&'a RawValue>,
    pub user_username: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct PushedCommit {
    id: String,
    message: String,
    author: Option<CommitAuthor>,
}

#[derive(Deserialize)]
struct Sender {
    login: Option<String>,
}

/// A commit's author in the JSON of GitHub, Gitea and GitLab.
#[derive(Deserialize)]
pub struct CommitAuthor {
    pub name: Option<String>,
}

impl PushDetails {
    /// `None` unless `raw` describes `head`.
    pub(crate) fn parse(raw: &RawPushDetails, head: &Sha) -> Option<Self> {
        let is_head = |commit: &PushedCommit| commit.id == head.as_str();
        let find_in_list = || parse_field::<Vec<_>>(raw.commits)?.into_iter().find(is_head);
        let PushedCommit { message, author, .. } =
            parse_field(raw.head_commit).filter(is_head).or_else(find_in_list)?;
        let login = parse_field(raw.sender).and_then(|sender: Sender| sender.login);
        let pusher = login.or_else(|| parse_field(raw.user_username));
        Some(Self {
            commit: CommitSummary::new(&message, author.and_then(|author| author.name).as_deref()),
            pusher: pusher.as_deref().and_then(truncate_name),
        })
    }
}

fn parse_field<T: DeserializeOwned>(field: Option<&RawValue>) -> Option<T> {
    serde_json::from_str(field?.get()).ok()
}

fn truncate_name(name: &str) -> Option<String> {
    Some(truncate_first_line(name, MAX_NAME_BYTES)).filter(|name| !name.is_empty())
}

fn truncate_first_line(text: &str, max_bytes: usize) -> String {
    let line = text.trim_start().lines().next().unwrap_or_default().trim_end();
    if line.len() <= max_bytes {
        return line.to_owned();
    }
    format!("{}…", &line[..line.floor_char_boundary(max_bytes - '…'.len_utf8())])
}
