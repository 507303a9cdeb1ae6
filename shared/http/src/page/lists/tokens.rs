//! The named tokens.

use headsync_app::{CreatedToken, Resource, Role, TokenInfo, TokenRequest, TokenState};
use maud::{Markup, html};

use super::settings::Tab;
use crate::error::HttpError;
use crate::page::action_form::ActionForm;
use crate::page::components::{
    render_badge, render_empty_state, render_pager, render_preformatted, render_table, render_text, render_time,
};
use crate::page::context::PageContext;
use crate::page::error::PageResult;
use crate::page::outcome::ActionOutcome;
use crate::page::parameters::Parameters;

pub(super) async fn show_tokens(page: PageContext) -> PageResult {
    Tab::TOKENS.authorize(&page).await?;
    let tokens = page.admin.app.tokens.list_tokens(page.query.get("after")).await?;
    let columns = ["Name", "State", "Role", "Scope", "Created", "Expires", "Actions"];
    let render_cells = |token: &TokenInfo| {
        [
            render_text(&token.name),
            render_badge(token.state),
            html! { (token.role) },
            render_scope(token),
            html! { (render_time(Some(token.created_at))) div.faint { "by " (token.created_by) } },
            render_time(token.expires_at),
            html! { @if token.state == TokenState::Active { (render_revoke_form(&page, token)) } },
        ]
    };
    let content = html! {
        div.actions { (render_create_form(&page)) }
        (render_table("Tokens", columns, &tokens.items, |token| token.name.clone(), render_cells))
        @if tokens.items.is_empty() {
            (render_empty_state("No named tokens", "Give each person and each program a token of its own."))
        }
        (render_pager(&page, tokens.next.as_deref()))
    };
    Ok(Tab::TOKENS.render(&page, content))
}

fn render_scope(token: &TokenInfo) -> Markup {
    html! {
        @if token.scope.is_unrestricted() { "Everything" }
        @for (label, names) in [("Sites", &token.scope.sites), ("Repos", &token.scope.repos)] {
            @if !names.is_empty() { div { span.faint { (label) } " " (names.join(", ")) } }
        }
    }
}

fn render_create_form(page: &PageContext) -> Markup {
    let inputs = html! {
        label { "Name" input name="name" required maxlength="64" autocomplete="off"; }
        label {
            "Role"
            select name="role" { @for role in [Role::Viewer, Role::Operator, Role::Admin] { option { (role) } } }
        }
        label { "Only these sites (optional)" input name="sites" placeholder="docs, blog" autocomplete="off"; }
        label { "Only these repos (optional)" input name="repos" placeholder="acme/*" autocomplete="off"; }
        label { "Lifetime (optional)" input name="expires" placeholder="90d" autocomplete="off"; }
    };
    ActionForm::new("create-token", "Create a token")
        .with_confirmation(
            "Create a token",
            "A viewer reads, an operator also acts, and an admin also changes settings.",
        )
        .with_inputs(inputs)
        .mark_primary()
        .render(page)
}

fn render_revoke_form(page: &PageContext, token: &TokenInfo) -> Markup {
    let consequence = if token.name == page.session.principal.name {
        "You are signed in with this token, so your session ends too."
    } else {
        "Its requests are refused at once, and its sessions end."
    };
    ActionForm::new("revoke-token", "Revoke")
        .with_field("name", &token.name)
        .with_confirmation(format!("Revoke {}?", token.name), consequence)
        .with_reason()
        .mark_destructive()
        .render(page)
}

pub(super) async fn create_token(page: &PageContext, form: &Parameters) -> Result<ActionOutcome, HttpError> {
    let parse_list = |name| -> Vec<String> {
        form.get(name).unwrap_or_default().replace(',', " ").split_whitespace().map(str::to_owned).collect()
    };
    let request = TokenRequest {
        name: form.get_required("name")?.into(),
        role: form.parse("role", "viewer, operator or admin")?.unwrap_or(Role::Viewer),
        sites: parse_list("sites"),
        repos: parse_list("repos"),
        expires: form.get("expires").map(str::to_owned),
    };
    let create = page.admin.app.tokens.create_token(&request, &page.session.principal);
    let CreatedToken { token, info } = page.execute("create_token", Resource::None, form, create).await?;
    let content = html! {
        p.notice.good role="status" { "The token " (info.name) " is created. Copy it now: it cannot be shown again." }
        (render_preformatted("The new token", &token))
        p { a.button href="tokens" { "Back to the tokens" } }
    };
    Ok(ActionOutcome::page(Tab::TOKENS.render(page, content)))
}

pub(super) async fn revoke_token(page: &PageContext, form: &Parameters) -> Result<ActionOutcome, HttpError> {
    let revoke = page.admin.app.tokens.revoke_token(form.get_required("name")?);
    let token = page.execute("revoke_token", Resource::None, form, revoke).await?;
    Ok(ActionOutcome::success(format!("The token {} is revoked.", token.name)))
}
