//! The variables and messages of one evaluation. Clones are copy-on-write.

use std::sync::Arc;

use crate::ast::{Path, PathRoot, Subject};
use crate::headers::{Headers, find_header};
use crate::json::Json;
use crate::text::TrackedText;
use crate::webhook::Webhook;

/// The webhook with the changes that the rules have made, or a request that a `WITH` is building.
#[derive(Clone, Debug, Default)]
pub(super) struct Message {
    pub headers: Arc<Headers>,
    pub payload: Json,
    /// The body as received. `None` once `payload` has been modified.
    pub original_body: Option<Arc<str>>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct State {
    pub incoming: Message,
    /// The request that the current `WITH` is building.
    pub draft: Option<Message>,
    pub globals: Json,
    pub locals: Json,
    /// Sorted longest first, so that a secret that contains another is masked completely.
    pub secrets: Arc<Vec<String>>,
    pub is_consumed: bool,
    pub is_dry_run: bool,
}

impl From<&Webhook> for Message {
    fn from(Webhook { headers, payload, body }: &Webhook) -> Self {
        Self { headers: Arc::clone(headers), payload: payload.clone(), original_body: Some(Arc::clone(body)) }
    }
}

impl Message {
    fn set_payload_value(&mut self, keys: &[String], value: Json) -> Option<usize> {
        let copied_count = self.payload.set(keys, value)?;
        self.original_body = None;
        Some(copied_count)
    }

    pub fn set_header(&mut self, name: &str, value: TrackedText<'static>) {
        let headers = Arc::make_mut(&mut self.headers);
        match headers.iter_mut().find(|(header_name, _)| header_name.eq_ignore_ascii_case(name)) {
            Some((_, existing_value)) => *existing_value = value,
            None => headers.push((name.into(), value)),
        }
    }
}

impl State {
    pub fn get_value(&self, Path { root, keys }: &Path) -> Option<&Json> {
        match root {
            PathRoot::Payload => self.incoming.payload.get(keys),
            PathRoot::Global => self.globals.get(keys),
            PathRoot::Local => self.locals.get(keys),
        }
    }

    pub fn render_subject(&self, subject: &Subject) -> Option<TrackedText<'_>> {
        match subject {
            Subject::Header(name) => find_header(&self.incoming.headers, name).map(TrackedText::to_borrowed),
            Subject::Path(path) => self.get_value(path).map(Json::render),
        }
    }

    pub fn resolve_macro(&self, name: &str, keys: &[String]) -> Option<TrackedText<'_>> {
        let json = [&self.locals, &self.globals, &self.incoming.payload].into_iter().find_map(|root| root.get(keys));
        json.map(Json::render).or_else(|| find_header(&self.incoming.headers, name).map(TrackedText::to_borrowed))
    }

    /// Returns the message that `SET` writes to.
    pub fn get_outgoing_mut(&mut self) -> &mut Message {
        self.draft.as_mut().unwrap_or(&mut self.incoming)
    }

    /// Implements `SET`. The return value is that of [`Json::set`].
    pub fn set_value(&mut self, Path { root, keys }: &Path, value: Json) -> Option<usize> {
        match root {
            PathRoot::Global => self.globals.set(keys, value),
            PathRoot::Local => self.locals.set(keys, value),
            PathRoot::Payload => self.get_outgoing_mut().set_payload_value(keys, value),
        }
    }

    /// Implements `INTO`. Rules read only `incoming`, so a response goes there even inside a `WITH`.
    pub fn store_response(&mut self, path: &Path, value: Json) -> Option<usize> {
        if path.root == PathRoot::Payload {
            self.incoming.set_payload_value(&path.keys, value)
        } else {
            self.set_value(path, value)
        }
    }

    pub fn add_secret(&mut self, secret: String) {
        if !secret.is_empty() && !self.secrets.contains(&secret) {
            let index = self.secrets.partition_point(|other| other.len() >= secret.len());
            Arc::make_mut(&mut self.secrets).insert(index, secret);
        }
    }

    pub fn mask_secrets(&self, text: String) -> String {
        // Expanding a text of several parts collapses whitespace, including that in a secret.
        let collapse_whitespace = |secret: &String| secret.split_ascii_whitespace().collect::<Vec<_>>().join(" ");
        let variants = self.secrets.iter().flat_map(|secret| [secret.clone(), collapse_whitespace(secret)]);
        variants.filter(|variant| !variant.is_empty()).fold(text, |text, secret| text.replace(&secret, "***"))
    }
}
