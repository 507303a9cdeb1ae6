//! Writes a preview's comment to the source.

use headsync_model::{Failure, RolloutId};
use headsync_source::{Api, ApiCallError, Comment, InstallationClient};
use headsync_storage::{Error, Inbox, LeasedCall, Scheduled, Scheduler};
use jiff::Timestamp;

use super::comment::format_marker;
use super::comment_state::{CommentOutcome, CommentWrite};
use super::state::PendingStatuses;
use super::writer::SourceWriter;

pub(super) struct CommentCall<'a> {
    pub writer: &'a SourceWriter,
    pub id: &'a RolloutId,
    pub pull_number: u64,
    pub holder: u64,
}

impl CommentCall<'_> {
    async fn write_comment(&self, write: &CommentWrite) -> Result<CommentOutcome, ApiCallError> {
        let config = self.writer.config_store.get_current().await?;
        let (mut client, repo) = self.writer.clients.open_client(&config, self.id.repo).await?;
        if !write.has_slot
            && let Some(slot) = self.writer.reserve_slot(&client).await?
        {
            return Ok(CommentOutcome::Delayed(slot));
        }
        client.set_lease(write.lease);
        if let Some(id) = write.comment_id
            && self.try_update_comment(&mut client, &repo.name, id, &write.body).await?
        {
            return Ok(CommentOutcome::Published(id));
        }

        // Creating a comment is not idempotent, and an earlier attempt may have created one.
        let number = self.pull_number;
        let marker = format_marker(&self.id.site);
        let existing = client.call(Api::Rest, |source, auth| source.find_comment(auth, &repo.name, number, &marker));
        // A search that lags can still return the comment that was deleted.
        if let Some(Comment { id, body }) = existing.await?.filter(|comment| Some(comment.id) != write.comment_id)
            && (body == write.body || self.try_update_comment(&mut client, &repo.name, id, &write.body).await?)
        {
            return Ok(CommentOutcome::Published(id));
        }
        let created =
            client.call(Api::Rest, |source, auth| source.create_comment(auth, &repo.name, number, &write.body));
        created.await.map(CommentOutcome::Published)
    }

    /// Returns `false` if the comment has been deleted.
    async fn try_update_comment(
        &self,
        client: &mut InstallationClient<'_>,
        repo_name: &str,
        id: u64,
        body: &str,
    ) -> Result<bool, ApiCallError> {
        let comment = Comment { id, body: body.to_owned() };
        client.call(Api::Rest, |source, auth| source.update_comment(auth, repo_name, self.pull_number, &comment)).await
    }
}

impl LeasedCall for CommentCall<'_> {
    type Record = PendingStatuses;
    type Request = CommentWrite;
    type Outcome = Result<CommentOutcome, Failure>;

    fn get_scheduler(&self) -> &Scheduler {
        &self.writer.scheduler
    }

    fn acquire(&self, statuses: &mut PendingStatuses, _: &mut Inbox, now: Timestamp) -> Option<CommentWrite> {
        statuses.comment.as_mut()?.begin_write(self.holder, now)
    }

    async fn perform(&self, _: &mut Scheduled<PendingStatuses>, write: &CommentWrite) -> Result<Self::Outcome, Error> {
        Ok(self.write_comment(write).await.map_err(|error| {
            let RolloutId { site, repo, .. } = self.id;
            tracing::warn!(site, repo, number = self.pull_number, %error, "a preview's comment was not published");
            self.writer.convert_error(error)
        }))
    }

    fn finish(
        &self,
        statuses: &mut PendingStatuses,
        write: &CommentWrite,
        outcome: &Self::Outcome,
        now: Timestamp,
    ) -> Option<CommentWrite> {
        statuses.comment.as_mut()?.finish_write(write, outcome, now);
        None
    }
}
