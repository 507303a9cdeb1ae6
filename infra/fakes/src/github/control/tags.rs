//! Creates, moves and deletes tags.

use anyhow::Result;

use crate::github::server::GitHub;
use crate::github::state::Tag;
use crate::github::webhook::Webhook;

impl GitHub {
    /// Creates or moves a lightweight tag.
    pub fn set_tag(&self, repo: u64, name: &str, sha: &str) -> Webhook {
        self.move_tag(repo, name, Some(sha))
    }

    /// Creates or moves an annotated tag. The webhook's `after` is the tag's own object.
    pub fn set_annotated_tag(&self, repo: u64, name: &str, sha: &str) -> Result<Webhook> {
        let object = self.state().git.create_tag_object(name, sha)?;
        self.state().annotated_tags.insert(object.clone(), sha.into());
        Ok(self.move_tag(repo, name, Some(&object)))
    }

    pub fn delete_tag(&self, repo: u64, name: &str) -> Webhook {
        self.move_tag(repo, name, None)
    }

    fn move_tag(&self, repo: u64, name: &str, object: Option<&str>) -> Webhook {
        let before = {
            let mut state = self.state();
            let tags = &mut state.get_repo_mut(repo).tags;
            let before = tags.extract_if(.., |tag| tag.name == name).next();
            tags.splice(..0, object.map(|object| Tag { name: name.into(), object: object.into() }));
            before.map(|tag| tag.object)
        };
        self.create_push_webhook(repo, &format!("refs/tags/{name}"), before.as_deref(), object)
    }
}
