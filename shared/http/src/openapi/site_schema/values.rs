//! The schemas of the values that a site and its target share.

use serde::Serialize;
use utoipa::ToSchema;

/// Where a secret's value is read from.
#[derive(Serialize, ToSchema)]
#[serde(untagged, deny_unknown_fields)]
pub(super) enum SecretReference {
    Env {
        /// The name of an environment variable.
        #[schema(pattern = "^[A-Za-z0-9_]+$", examples("DEPLOY_SECRET"))]
        env: String,
    },
    File {
        /// A path, relative to the configuration file.
        #[schema(examples("secrets/deploy"))]
        file: String,
    },
    Ssm {
        /// The name of a parameter in AWS Systems Manager.
        #[schema(examples("/headsync/deploy"))]
        ssm: String,
    },
    SecretsManager {
        /// The name or the ARN of a secret in AWS Secrets Manager.
        #[schema(examples("headsync/deploy"))]
        secrets_manager: String,
        /// The field that holds the value, if the secret is a JSON object.
        #[schema(examples("token"))]
        key: Option<String>,
    },
}

/// A duration such as `500ms`, `40s`, `7m` or `1h`. At most one year.
#[derive(Serialize, ToSchema)]
#[schema(examples("40s"))]
pub(super) struct Duration(String);

/// Text with `{{variable}}` placeholders, whose values are escaped for the position of the text.
#[derive(Serialize, ToSchema)]
#[schema(examples("https://builder.example/{{site}}"))]
pub(super) struct Template(String);

/// A template, or a reference to a secret.
#[derive(Serialize, ToSchema)]
#[serde(untagged)]
pub(super) enum TemplateOrSecret {
    Template(Template),
    Secret(SecretReference),
}
