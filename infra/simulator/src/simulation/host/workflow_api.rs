//! GitHub's endpoints for workflows and Deployments.

use std::ops::RangeInclusive;

use async_trait::async_trait;
use headsync_model::{RunStatus, Sha};
use headsync_source::{
    ApiResponse, Auth, CreatedResource, ListedRun, Page, ServerVersion, SourceError, WorkflowApi, WorkflowFile,
    WriteRequest,
};
use jiff::Timestamp;

use crate::simulation::host::api::{SimulatedHost, paginate};
use crate::simulation::host::request::RequestContext;

#[async_trait]
impl WorkflowApi for SimulatedHost {
    async fn send_write(&self, auth: Auth, repo: &str, write: &WriteRequest) -> ApiResponse<Option<CreatedResource>> {
        let is_misreported = self.environment.draw_fault(|faults| faults.source_misreported);
        let handle = |context: &mut RequestContext| {
            let writes = &mut context.state.get_host_mut(&context.config.name).writes;
            writes.push((context.now, write.clone()));
            let returns_id = matches!(
                write,
                WriteRequest::Deployment { .. } | WriteRequest::DispatchWorkflow { returns_run: true, .. }
            );
            let run = returns_id.then(|| CreatedResource { id: writes.len() as u64 - 1, url: None });
            if is_misreported { Err(SourceError::Unavailable("502".into())) } else { Ok(run) }
        };
        self.send_rest_request(&auth, || format!("write {repo}"), handle).await
    }

    async fn get_run_status(&self, auth: Auth, repo: &str, run: u64) -> ApiResponse<RunStatus> {
        let handle = |context: &mut RequestContext| {
            let host = context.get_host();
            Ok(host
                .actions
                .get_run(&host.writes, run as usize, context.now)
                .map_or(RunStatus::Missing, |run| run.status))
        };
        self.send_rest_request(&auth, || format!("run {repo}"), handle).await
    }

    async fn list_runs(
        &self,
        auth: Auth,
        repo: &str,
        _: &str,
        created: Option<&RangeInclusive<Timestamp>>,
        page_number: u32,
    ) -> ApiResponse<Option<Page<ListedRun>>> {
        let handle = |context: &mut RequestContext| {
            let host = context.get_host();
            let mut runs = host.actions.list_runs(&host.writes, context.now);
            runs.retain(|run| created.is_none_or(|range| range.contains(&run.created_at)));
            Ok(Some(paginate(runs.into_iter(), page_number)))
        };
        self.send_rest_request(&auth, || format!("runs {repo}"), handle).await
    }

    async fn get_workflow_file(&self, auth: Auth, repo: &str, _: &str, _: &str) -> ApiResponse<Option<WorkflowFile>> {
        let handle = |context: &mut RequestContext| {
            let concurrency_groups = Vec::from_iter(context.get_host().actions.concurrency_group.clone());
            Ok(Some(WorkflowFile { inputs: None, concurrency_groups }))
        };
        self.send_rest_request(&auth, || format!("workflow {repo}"), handle).await
    }

    async fn get_server_version(&self, auth: Auth) -> ApiResponse<ServerVersion> {
        self.send_rest_request(&auth, || "meta".into(), |context| Ok(context.get_host().actions.server_version)).await
    }

    async fn find_deployment(&self, auth: Auth, repo: &str, _: &Sha, deploy_id: &str) -> ApiResponse<Option<u64>> {
        let handle = |context: &mut RequestContext| {
            let is_match =
                |write: &WriteRequest| matches!(write, WriteRequest::Deployment { deploy, .. } if deploy == deploy_id);
            Ok(context.get_host().writes.iter().rposition(|(_, write)| is_match(write)).map(|index| index as u64))
        };
        self.send_rest_request(&auth, || format!("deployments {repo}"), handle).await
    }
}
