//! The button of an action, and its dialog. The dialog is a native popover, so it needs no script.

use headsync_model::compute_stable_hash;
use maud::{Markup, html};

use super::context::{CSRF_FIELD, PageContext, RETURN_URL_FIELD};

const MAX_REASON_LENGTH: usize = 200;

#[derive(Default)]
pub(super) struct ActionForm {
    action: String,
    label: String,
    fields: Vec<(String, String)>,
    /// The dialog's title and text.
    confirmation: Option<(String, String)>,
    inputs: Option<Markup>,
    has_reason: bool,
    is_destructive: bool,
    is_primary: bool,
    form_id: Option<String>,
}

impl ActionForm {
    pub fn new(action: &str, label: &str) -> Self {
        Self { action: action.into(), label: label.into(), ..Self::default() }
    }

    pub fn with_field(mut self, name: &str, value: impl ToString) -> Self {
        self.fields.push((name.into(), value.to_string()));
        self
    }

    pub fn with_confirmation(self, title: impl Into<String>, consequence: impl Into<String>) -> Self {
        Self { confirmation: Some((title.into(), consequence.into())), ..self }
    }

    pub fn with_inputs(self, inputs: Markup) -> Self {
        Self { inputs: Some(inputs), ..self }
    }

    pub fn with_reason(self) -> Self {
        Self { has_reason: true, ..self }
    }

    /// Inputs elsewhere in the page join the form with `form="ID"`.
    pub fn with_id(self, id: &str) -> Self {
        Self { form_id: Some(id.into()), ..self }
    }

    pub fn mark_destructive(self) -> Self {
        Self { is_destructive: true, ..self }
    }

    pub fn mark_primary(self) -> Self {
        Self { is_primary: true, ..self }
    }

    pub fn render(&self, page: &PageContext) -> Markup {
        // The id depends on the fields, so a live update never gives a half-typed form another subject.
        let id =
            format!("action-{:x}", compute_stable_hash(&format!("{:?}", (&self.action, &self.label, &self.fields))));
        let Some((title, consequence)) = &self.confirmation else {
            let button = html! {
                button.primary[self.is_primary].danger[self.is_destructive] name="action" value=(self.action) {
                    (self.label)
                }
            };
            return html! { div.action id=(id) { (self.render_form(page, button)) } };
        };
        let dialog_id = format!("{id}-dialog");
        let buttons = html! {
            div.dialog-buttons {
                button type="button" popovertarget=(dialog_id) popovertargetaction="hide" autofocus { "Close" }
                button.primary.danger[self.is_destructive] name="action" value=(self.action) { (self.label) }
            }
        };
        html! {
            div.action id=(id) {
                button.primary[self.is_primary] type="button" popovertarget=(dialog_id) aria-haspopup="dialog" {
                    (self.label)
                }
                div.dialog id=(dialog_id) popover role="dialog" aria-label=(title) {
                    h2 { (title) }
                    p { (consequence) }
                    (self.render_form(page, buttons))
                }
            }
        }
    }

    fn render_form(&self, page: &PageContext, buttons: Markup) -> Markup {
        html! {
            form method="post" action="act" id=[&self.form_id] {
                input type="hidden" name=(CSRF_FIELD) value=(page.session.csrf_token);
                input type="hidden" name=(RETURN_URL_FIELD) value=(page.url);
                @for (name, value) in &self.fields { input type="hidden" name=(name) value=(value); }
                @if let Some(inputs) = &self.inputs { (inputs) }
                @if self.has_reason {
                    label {
                        "Reason (optional)"
                        input name="reason" maxlength=(MAX_REASON_LENGTH) autocomplete="off" autofocus;
                    }
                }
                (buttons)
            }
        }
    }
}
