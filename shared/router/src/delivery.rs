use headsync_model::parse_form_payload;
use headsync_rules::Webhook;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A complete webhook request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Delivery {
    /// Pairs of name and value.
    #[schema(value_type = Vec<Vec<String>>)]
    pub headers: Vec<(String, String)>,
    pub body: String,
    /// The body is a form, with the JSON in its `payload` field.
    pub is_form: bool,
}

impl Delivery {
    pub fn get_header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(header, _)| header.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    /// The JSON of a body that is a form.
    pub(crate) fn get_form_payload(&self) -> Option<String> {
        if self.is_form { parse_form_payload(self.body.as_bytes()) } else { None }
    }

    pub(crate) fn parse(&self) -> Result<Webhook, String> {
        let payload = self.get_form_payload();
        Webhook::new(self.headers.iter().cloned(), &self.body, payload.as_deref()).map_err(|error| error.to_string())
    }
}
