//! The definitions of sites, and the removal and the purge of a site.

use headsync_app::{ConfiguredSite, PurgeResult, Resource, SiteOrigin};
use maud::{Markup, html};

use super::cells::format_count;
use super::config_changes::summarize_changes;
use super::editor::build_precondition;
use super::settings::Tab;
use crate::error::HttpError;
use crate::page::action_form::ActionForm;
use crate::page::components::{render_empty_state, render_pager, render_table, render_text};
use crate::page::context::PageContext;
use crate::page::error::PageResult;
use crate::page::links::build_url;
use crate::page::outcome::ActionOutcome;
use crate::page::parameters::Parameters;

pub(super) async fn show_added_sites(page: PageContext) -> PageResult {
    Tab::ADDED_SITES.authorize(&page).await?;
    let after = page.decode_cursor().await?;
    let sites = page.admin.app.config_queries.list_definitions(&page.session.principal, after.as_deref()).await?;
    let next = page.encode_cursor(sites.next).await?;
    let render_cells = |site: &ConfiguredSite| {
        let is_added = site.origin == SiteOrigin::Api;
        [
            html! { a href=(build_url("added-site", &[("name", Some(&site.name))])) { (site.name) } },
            render_text(site.definition["repo"].as_str().unwrap_or_default()),
            render_text(if is_added { "Added" } else { "Configuration file" }),
            html! { @if is_added && page.is_permitted("remove_site") { (render_remove_form(&page, site)) } },
        ]
    };
    let columns = ["Site", "Repo", "Origin", "Actions"];
    let content = html! {
        div.actions {
            @if page.is_permitted("put_site") { a.button.primary href="added-site" { "Add a site" } }
            @if page.is_permitted("purge_site") { (render_purge_form(&page)) }
        }
        (render_table("Site definitions", columns, &sites.items, |site| site.name.clone(), render_cells))
        @if sites.items.is_empty() {
            (render_empty_state("No sites", "A site comes from the configuration file, or is added on its own."))
        }
        (render_pager(&page, next.as_deref()))
    };
    Ok(Tab::ADDED_SITES.render(&page, content))
}

fn render_remove_form(page: &PageContext, site: &ConfiguredSite) -> Markup {
    ActionForm::new("remove-site", "Remove")
        .with_field("name", &site.name)
        .with_field("etag", &site.etag)
        .with_confirmation(
            format!("Remove {}?", site.name),
            "It is no longer deployed, and its previews are torn down. Its records stay until they expire or are purged.",
        )
        .with_reason()
        .mark_destructive()
        .render(page)
}

fn render_purge_form(page: &PageContext) -> Markup {
    let inputs = html! {
        label { "The name of the removed site" input name="name" value=[page.query.get("purge")] required autocomplete="off"; }
        label {
            "If it has a pending teardown or an open build"
            select name="force" {
                option value="false" { "Refuse the purge" }
                option value="true" { "Abandon them" }
            }
        }
    };
    ActionForm::new(
        "purge-site",
        if page.query.get("purge").is_some() { "Continue the purge" } else { "Purge a removed site" },
    )
    .with_confirmation("Purge a removed site?", "Its history, logs and secrets are deleted. This cannot be undone.")
    .with_inputs(inputs)
    .with_reason()
    .mark_destructive()
    .render(page)
}

pub(super) async fn remove_site(page: &PageContext, form: &Parameters) -> Result<ActionOutcome, HttpError> {
    let name = form.get_required("name")?;
    let precondition = build_precondition(Some(form.get_required("etag")?));
    let remove = page.admin.app.configuration.remove_site(name, &precondition);
    let result = page.execute("remove_site", Resource::None, form, remove).await?;
    Ok(ActionOutcome::success(summarize_changes("The site is removed.".into(), result.changes.as_ref())))
}

pub(super) async fn purge_site(page: &PageContext, form: &Parameters) -> Result<ActionOutcome, HttpError> {
    let name = form.get_required("name")?;
    let is_forced = form.parse("force", "true or false")?.unwrap_or(false);
    let purge = page.admin.app.purger.purge_site(&*page.admin.host, name, is_forced);
    let PurgeResult { is_done, deleted_count, waiting_for } =
        page.execute("purge_site", Resource::None, form, purge).await?;
    let records = format_count(deleted_count as usize, "record");
    if is_done {
        return Ok(ActionOutcome::success(format!("{name} is purged: {records} deleted.")).with_location("added-sites"));
    }
    let progress = waiting_for.map_or(format!("{records} deleted so far"), |cause| format!("it waits for {cause}"));
    let outcome =
        ActionOutcome::failure(format!("The purge of {name} is not finished: {progress}. Continue it below."));
    Ok(outcome.with_location(build_url("added-sites", &[("purge", Some(name))])))
}
