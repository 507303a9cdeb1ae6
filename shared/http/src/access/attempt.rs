//! The steps that every operation takes, whether it comes from the API or from the page.

use axum::http::StatusCode;
use headsync_app::{
    AdminTokens, AuditEntry, AuditOutcome, Authentication, Channel, Credential, Principal, Resource, StartedEntry,
};
use secrecy::ExposeSecret;

use crate::error::HttpError;
use crate::state::AdminState;

/// It only reads, and is needed most when the store cannot be written.
const EXPORT_OPERATION: &str = "export_batch";

/// A response extension, with which a handler adds facts from the request's body to the audit entry.
#[derive(Clone, Default)]
pub(crate) struct AuditDetails(pub Vec<(&'static str, String)>);

/// A client's attempt to execute an operation.
#[derive(Clone, Copy)]
pub(crate) struct Attempt<'a> {
    pub channel: Channel,
    pub operation: &'a str,
    pub resource: Resource<'a>,
    /// For the audit log. They must not include a secret.
    pub parameters: &'a [(&'a str, &'a str)],
}

/// `change` is audited if `token` has expired or was revoked. An unknown token causes no write, because anybody can
/// send one.
pub(crate) async fn authenticate_token(
    admin: &AdminState,
    token: Option<&str>,
    change: Option<Attempt<'_>>,
) -> Result<Credential, HttpError> {
    let admin_tokens = admin.get_admin_token().await?;
    let authentication =
        admin.app.tokens.authenticate(token.unwrap_or_default(), AdminTokens(admin_tokens.expose_secret()));
    match authentication.await.map_err(|cause| HttpError::unavailable("the token cannot be verified", cause))? {
        Authentication::Valid(credential) => Ok(credential),
        Authentication::Unknown => Err(HttpError::unauthorized("the token is missing or wrong")),
        Authentication::Inactive { name } => {
            let error = HttpError::unauthorized(format!("the token `{name}` has expired or was revoked"));
            if let Some(change) = change {
                change.record_outcome(admin, &name, error.status).await;
            }
            Err(error)
        }
    }
}

impl Attempt<'_> {
    /// A refusal is audited.
    pub async fn authorize(self, admin: &AdminState, principal: &Principal) -> Result<(), HttpError> {
        let denial = admin.app.access.find_denial(principal, self.operation, self.resource).await;
        match denial.map_err(|cause| HttpError::unavailable("the token's scope cannot be checked", cause))? {
            None => Ok(()),
            Some(denial) => {
                self.record_outcome(admin, &principal.name, StatusCode::FORBIDDEN).await;
                Err(HttpError::new(StatusCode::FORBIDDEN, denial))
            }
        }
    }

    /// Authorizes and audits a change. `change` is awaited only after its audit entry is stored.
    pub async fn execute_change<T>(
        self,
        admin: &AdminState,
        principal: &Principal,
        change: impl Future<Output = T>,
        get_outcome: fn(&T) -> (StatusCode, AuditDetails),
    ) -> Result<T, HttpError> {
        self.authorize(admin, principal).await?;
        let entry = self.start_entry(admin, &principal.name).await?;
        let result = change.await;
        if let Some(entry) = entry {
            let (status, AuditDetails(details)) = get_outcome(&result);
            admin.app.audit.complete_entry(entry, status.as_u16(), &details).await;
        }
        Ok(result)
    }

    pub async fn record_outcome(self, admin: &AdminState, actor: &str, status: StatusCode) {
        let status = status.as_u16();
        admin.app.audit.try_append(self.build_entry(actor), AuditOutcome::from_status(status), Some(status)).await;
    }

    async fn start_entry(self, admin: &AdminState, actor: &str) -> Result<Option<StartedEntry>, HttpError> {
        match admin.app.audit.start_entry(self.build_entry(actor)).await {
            Ok(entry) => Ok(Some(entry)),
            Err(error) if self.operation == EXPORT_OPERATION => {
                tracing::error!(actor, %error, "the audit entry of an export was not stored");
                Ok(None)
            }
            Err(error) => Err(error.into()),
        }
    }

    fn build_entry(self, actor: &str) -> AuditEntry {
        let resource = match self.resource {
            Resource::None => Vec::new(),
            Resource::Site { name, repo } => vec![("site", name), ("repo", repo.unwrap_or_default())],
            Resource::Id(id) => vec![("id", id)],
        };
        AuditEntry::new(
            actor,
            self.channel,
            self.operation,
            resource.into_iter().chain(self.parameters.iter().copied()),
        )
    }
}
