//! Fragments of `headsync.toml` for scenarios and tests.

use headsync_config::SourceKind;

/// A `[github]` section that authenticates with a personal access token.
pub const TOKEN_CONFIG: &str = "[github]\nwebhook_secret = { env = \"UNUSED\" }\n";
/// A `[github]` section that authenticates as a GitHub App.
pub const APP_CONFIG: &str =
    "[github]\napp_id = 1\nprivate_key = { env = \"UNUSED\" }\nwebhook_secret = { env = \"UNUSED\" }\n";

/// A target whose builds have runs to poll.
pub const JENKINS_TARGET: &str =
    "target = { kind = 'jenkins', url = 'http://ci.invalid', job = 'j', user = 'u', token.env = 'UNUSED' }";
/// A target that builds the branch's head instead of a given commit.
pub const HOOK_TARGET: &str = "target = { kind = 'hook', url.env = 'UNUSED' }";

const HTTP_TARGET: &str =
    "target = { kind = \"http\", url = \"http://builder.invalid\", secret = { env = \"UNUSED\" } }";

/// Authors and their posts, with `c/USER/*` and `c/USER/posts/POST/**` as their files.
pub const ENTITIES: &str = "entity = [{ kind = 'author', paths = ['c/{user}/*'] }, \
                            { kind = 'post', paths = ['c/{user}/posts/{post}/**'], after = ['author'] }]";

/// Formats a `[[source]]` table.
pub fn format_source(name: &str, kind: SourceKind) -> String {
    format!(
        "[[source]]\nname = '{name}'\nkind = '{kind}'\nurl = 'https://{name}.invalid'\n\
         token.env = 'UNUSED'\nwebhook_secret.env = 'UNUSED'\n"
    )
}

/// Formats a `[[site]]` table. The site gets an `http` target unless `extra_keys` sets `target`.
pub fn format_site(name: &str, repo: &str, extra_keys: &str) -> String {
    let target = if extra_keys.contains("target =") { "" } else { HTTP_TARGET };
    format!("[[site]]\nname = \"{name}\"\nrepo = \"{repo}\"\n{target}\n{extra_keys}\n")
}
