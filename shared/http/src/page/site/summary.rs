//! A site's first screen: what is live, what waits and why, and its latest deploys and events.

use headsync_app::{
    DeployDetails, Error, Page, RolloutSelector, SiteState, SiteStatus, Span, StructuredExplanation, SuggestedAction,
};
use headsync_config::Site;
use headsync_model::Block;
use maud::{Markup, html};

use super::command_forms::{RolloutFacts, render_approve_button, render_commands};
use super::deploy_list::{render_commit_summary, render_deploy_table};
use super::pattern::show_pattern;
use super::pipeline::render_pipeline;
use super::subject::Subject;
use super::timeline::render_timeline_table;
use crate::page::action_form::ActionForm;
use crate::page::components::{
    render_badge, render_commit, render_heading, render_link, render_message, render_table, render_time,
};
use crate::page::context::PageContext;
use crate::page::error::PageResult;
use crate::page::layout::Section;
use crate::page::links::{HOME_URL, build_site_url, build_url};
use crate::page::message::{collapse_long_text, render_spans};
use crate::page::overview::render_sweep_button;
use crate::page::site_table::{render_repo, render_site_table};

const DEPLOY_COUNT: usize = 10;
const TIMELINE_ENTRY_COUNT: usize = 10;

pub(in crate::page) async fn show_site(page: PageContext) -> PageResult {
    let subject = Subject::authorize(&page, "explain_site").await?;
    let (Subject { name, selector }, app, scope) = (&subject, &page.admin.app, &page.session.principal.scope);
    let config = app.config_store.get_current().await?;
    let site = config.sites.get(name).ok_or_else(|| Error::NotFound(format!("No site is named `{name}`.")))?;
    if site.repo.is_pattern() && *selector == RolloutSelector::default() {
        return show_pattern(&page, &subject, site, config.get_active_site_pause(name, jiff::Timestamp::now())).await;
    }
    let details = app.status.get_site_details(scope, name, selector).await?;
    let status = details.status.as_ref();
    let title = subject.format_title();
    let previews = render_previews(&subject, status, &details.previews);
    if selector.pr.is_none() && !site.has_production() {
        let heading = render_heading(&title, html! { "This site has only previews." }, html! {});
        return Ok(page.render(Section::Sites, &title, html! { (heading) (previews) }));
    }

    page.authorize("list_deploys", subject.to_resource()).await?;
    page.authorize("list_timeline", subject.to_resource()).await?;
    let explanation = app.explainer.explain_site(name, selector).await?;
    let deploys = allow_missing_rollout(app.deploys.list_deploys(name, selector, None, DEPLOY_COUNT, scope).await)?;
    let timeline = app.deploys.list_timeline(name, selector, None, TIMELINE_ENTRY_COUNT, scope).await;
    let timeline = allow_missing_rollout(timeline)?;
    let text = explanation.to_structured();
    let suggested_actions = list_suggested_actions(&text);

    let actions = html! {
        (render_retry_button(&page, &suggested_actions))
        @if let Some(status) = status {
            @let (deploys, suggested_actions) = (&deploys.items[..], &suggested_actions[..]);
            @let facts = RolloutFacts { site, status, deploys, timeline: &timeline.items, suggested_actions };
            (render_commands(&page, &subject, &facts))
        }
    };
    let content = html! {
        (render_heading(&title, render_subtitle(&subject, site, status), actions))
        (subject.render_tabs("site"))
        div.columns {
            (render_live_commit(&subject, status, &deploys.items))
            (render_explanation(&page, &subject, status, &text, &suggested_actions))
        }
        (render_blocks(&page, &subject, &explanation.blocks))
        (render_pipeline(&details.stages))
        @if !deploys.items.is_empty() {
            section #deploys {
                (render_section_title("Deploys", deploys.next.as_ref().map(|_| subject.build_url("deploys", &[]))))
                (render_deploy_table(&page, &subject, &deploys.items))
            }
        }
        (previews)
        @if !timeline.items.is_empty() {
            section #timeline {
                (render_section_title("Timeline", timeline.next.as_ref().map(|_| subject.build_url("timeline", &[]))))
                (render_timeline_table(&timeline.items))
            }
        }
    };
    Ok(page.render(Section::Sites, &title, content))
}

/// The explanation reports a rollout that is missing or corrupt.
fn allow_missing_rollout<T>(result: Result<Page<T>, Error>) -> Result<Page<T>, Error> {
    match result {
        Err(Error::NotFound(_) | Error::CorruptRecord { .. }) => Ok(Page { items: Vec::new(), next: None }),
        result => result,
    }
}

fn list_suggested_actions(text: &StructuredExplanation) -> Vec<&SuggestedAction> {
    let spans = text.sentences.iter().flatten().chain(&text.next_step);
    let actions = spans.filter_map(|span| if let Span::Action(action) = span { Some(action) } else { None });
    actions.chain(&text.action).collect()
}

fn render_retry_button(page: &PageContext, suggested_actions: &[&SuggestedAction]) -> Markup {
    let letter_id = suggested_actions.iter().find_map(|action| match action {
        SuggestedAction::RetryDeadLetter { id } if page.is_permitted("retry_dead_letter") => Some(id),
        _ => None,
    });
    html! { @if let Some(id) = letter_id { (ActionForm::new("retry", "Retry").with_field("id", id).mark_primary().render(page)) } }
}

fn render_subtitle(subject: &Subject, site: &Site, status: Option<&SiteStatus>) -> Markup {
    let production = RolloutSelector { pr: None, ..subject.selector.clone() };
    html! {
        @if let Some(status) = status { (render_repo(status)) " · " }
        (site.for_pull_request(subject.selector.pr).target.get_kind_name()) " target"
        @if subject.selector.pr.is_some() {
            " · preview of " a href=(build_site_url(&site.name, &production)) { (site.name) }
        } @else if site.repo.is_pattern() {
            " · " a href=(build_site_url(&site.name, &RolloutSelector::default())) { "all repos of this site" }
        }
    }
}

/// `more_url` is set if the section shows only a part of its list.
fn render_section_title(title: &str, more_url: Option<String>) -> Markup {
    html! {
        div.section-title {
            h2 { (title) }
            @if let Some(url) = more_url { a href=(url) { "Show more" span.visually-hidden { " of the " (title) } } }
        }
    }
}

fn render_live_commit(subject: &Subject, status: Option<&SiteStatus>, deploys: &[DeployDetails]) -> Markup {
    let live = status.and_then(|status| status.live.as_ref());
    let deploy = deploys.iter().find(|deploy| deploy.is_current && live.is_some());
    html! {
        section #live .card {
            h2 { "Live" }
            @if let Some(deploy) = deploy {
                (render_commit_summary(subject, deploy))
                p.faint {
                    "Deployed " (render_time(deploy.ended_at))
                    @if Some(&deploy.sha) != live { ", and current as of " (render_commit(live)) }
                }
            } @else if live.is_some() {
                p { (render_commit(live)) }
            } @else {
                p.faint { "No commit is confirmed to be live." }
            }
            @if let Some(url) = status.and_then(|status| status.url.as_deref()) {
                p { (render_link(Some(url), html! { "Open the builder's link" })) }
            }
        }
    }
}

fn render_explanation(
    page: &PageContext,
    subject: &Subject,
    status: Option<&SiteStatus>,
    text: &StructuredExplanation,
    suggested_actions: &[&SuggestedAction],
) -> Markup {
    let selector = RolloutSelector { pr: None, ..subject.selector.clone() };
    let has_dead_letter = status.is_some_and(|status| matches!(status.state, SiteState::Dead | SiteState::Corrupt));
    html! {
        section #state .card {
            h2 { "State " @if let Some(status) = status { (render_badge(status.state)) } }
            @for sentence in &text.sentences {
                @let markup = render_spans(sentence, &selector);
                @let length = markup.0.len();
                div.paragraph { (collapse_long_text(markup, length)) }
            }
            @if page.is_permitted("execute_command") { p.faint { (render_spans(&text.next_step, &selector)) } }
            div.actions {
                @if suggested_actions.contains(&&SuggestedAction::Sweep) { (render_sweep_button(page)) }
                @if has_dead_letter {
                    a.button href=(build_url("dead-letters", &[("site", Some(&subject.name))])) { "Open its dead letters" }
                }
            }
        }
    }
}

fn render_blocks(page: &PageContext, subject: &Subject, blocks: &[Block]) -> Markup {
    let get_row_id = |block: &Block| format!("{} {}", block.sha, block.gate);
    let table = render_table("Waiting", ["Commit", "Gate", "Cause", "Actions"], blocks, get_row_id, |block| {
        [
            html! { (render_commit(Some(&block.sha))) @if let Some(tag) = &block.tag { " " bdi.tag { (tag) } } },
            render_badge(block.gate),
            html! {
                div { (render_message(&block.detail)) }
                @if block.until.is_some() { div.faint { "Opens " (render_time(block.until)) } }
            },
            render_approve_button(page, subject, block),
        ]
    });
    html! { @if !blocks.is_empty() { section #waiting { h2 { "Waiting" } (table) } } }
}

fn render_previews(subject: &Subject, status: Option<&SiteStatus>, previews: &Page<SiteStatus>) -> Markup {
    let Some(first) = previews.items.first().filter(|_| subject.selector.pr.is_none()) else { return html! {} };
    let repo = &status.unwrap_or(first).repo;
    let filter = [("site", Some(subject.name.as_str())), ("repo", Some(repo.as_str())), ("previews", Some("true"))];
    html! {
        section #previews {
            (render_section_title("Previews", previews.next.as_ref().map(|_| build_url(HOME_URL, &filter))))
            (render_site_table("Previews", &previews.items))
        }
    }
}
