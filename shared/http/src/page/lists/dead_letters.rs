//! The dead letters, and their retries.

use headsync_app::{
    DeadLetter, DeadLetterFilter, DeadLetterKind, MAX_SELECTED_LETTERS, Resource, RetryResult, RolloutSelector,
};
use maud::{Markup, html};

use super::cells::{build_item_url, format_count, render_revision};
use crate::error::HttpError;
use crate::page::action_form::ActionForm;
use crate::page::components::{
    render_empty_state, render_heading, render_message, render_pager, render_table, render_time,
};
use crate::page::context::PageContext;
use crate::page::error::PageResult;
use crate::page::layout::Section;
use crate::page::links::build_site_url;
use crate::page::outcome::ActionOutcome;
use crate::page::parameters::Parameters;

const TITLE: &str = "Dead letters";
const SELECTION_FORM_ID: &str = "selected-letters";
const FILTER_FIELDS: [&str; 4] = ["site", "repo", "kind", "search"];

pub(super) async fn show_dead_letters(page: PageContext) -> PageResult {
    page.authorize("list_dead_letters", Resource::None).await?;
    let filter = parse_filter(&page.query)?;
    let after = page.decode_cursor().await?;
    let scope = &page.session.principal.scope;
    let letters =
        page.admin.app.dead_letters.list_letters(scope, &filter, after.as_deref(), MAX_SELECTED_LETTERS).await?;
    let next = page.encode_cursor(letters.next).await?;
    let is_filtered = filter != DeadLetterFilter::default();
    let actions = html! {
        @if page.is_permitted("retry_dead_letters") && !letters.items.is_empty() { (render_bulk_actions(&page, is_filtered)) }
    };
    let content = html! {
        (render_heading(TITLE, html! { "Work that has used all of its attempts." }, actions))
        (render_filter_form(&filter))
        (render_letter_table(&page, &letters.items))
        @if letters.items.is_empty() {
            @if next.is_some() {
                (render_empty_state("No match so far", "The search continues on the next page."))
            } @else if is_filtered {
                (render_empty_state("No dead letter matches", "Clear the filters to see all of them."))
            } @else {
                (render_empty_state("No dead letters", "Failed work appears here after its last attempt."))
            }
        }
        (render_pager(&page, next.as_deref()))
    };
    Ok(page.render(Section::DeadLetters, TITLE, content))
}

fn parse_filter(fields: &Parameters) -> Result<DeadLetterFilter, HttpError> {
    let get_field = |name| fields.get(name).map(str::to_owned);
    Ok(DeadLetterFilter {
        site: get_field("site"),
        repo: get_field("repo"),
        kind: fields.parse("kind", &format!("one of {}", DeadLetterKind::NAMES.join(", ")))?,
        search: get_field("search"),
    })
}

fn render_filter_form(filter: &DeadLetterFilter) -> Markup {
    let selected_kind = filter.kind.map(|kind| kind.to_string());
    html! {
        form.filters method="get" action="dead-letters" role="search" {
            input type="search" name="search" value=[&filter.search] aria-label="Search the dead letters"
                placeholder="Site, repo, commit or error";
            select name="kind" aria-label="Kind" {
                option value="" { "All kinds" }
                @for &kind in DeadLetterKind::NAMES { option selected[selected_kind.as_deref() == Some(kind)] { (kind) } }
            }
            @for (name, value) in [("site", &filter.site), ("repo", &filter.repo)] {
                @if let Some(value) = value {
                    input type="hidden" name=(name) value=(value);
                    span.tag { (name) " " (value) }
                }
            }
            button { "Filter" }
            @if *filter != DeadLetterFilter::default() { a href="dead-letters" { "Clear" } }
        }
    }
}

fn render_bulk_actions(page: &PageContext, is_filtered: bool) -> Markup {
    let consequence = "Each gets new attempts. A deploy uses the current head of its branch.";
    let selection_form = ActionForm::new("retry-selected", "Retry selected")
        .with_id(SELECTION_FORM_ID)
        .with_confirmation("Retry the selected dead letters?", consequence);
    let (label, title) = if is_filtered {
        ("Retry all matching", "Retry the dead letters that match, on every page?")
    } else {
        ("Retry all", "Retry the dead letters on every page?")
    };
    let filters = page.query.iter().filter(|(name, _)| FILTER_FIELDS.contains(name));
    let matching_form = filters
        .fold(ActionForm::new("retry-matching", label), |form, (name, value)| form.with_field(name, value))
        .with_confirmation(title, consequence);
    html! { (selection_form.with_reason().render(page)) (matching_form.with_reason().mark_primary().render(page)) }
}

fn render_letter_table(page: &PageContext, letters: &[DeadLetter]) -> Markup {
    let can_retry = page.is_permitted("retry_dead_letters");
    let columns = ["For", "Repo and commit", "Last attempt", "Error", "Actions"];
    let render_cells = |letter: &DeadLetter| {
        [
            html! {
                @if can_retry {
                    input type="checkbox" form=(SELECTION_FORM_ID) name="id" value=(letter.id)
                        aria-label={ "Select " (letter.subject) ", " (letter.id) };
                    " "
                }
                (render_subject(letter))
            },
            render_revision(letter.repo.as_deref(), letter.pull_request, letter.sha.as_ref()),
            html! {
                (render_time(Some(letter.last_attempt_at)))
                @if letter.attempts > 0 { div.faint { (format_count(letter.attempts as usize, "attempt")) } }
            },
            render_message(&letter.error),
            html! { @if can_retry { (create_retry_form(letter).render(page)) } },
        ]
    };
    render_table(TITLE, columns, letters, |letter| letter.id.clone(), render_cells)
}

fn render_subject(letter: &DeadLetter) -> Markup {
    let get_payload_field = |name: &str| letter.payload[name].as_str().unwrap_or_default();
    let selector = RolloutSelector { repo: letter.repo.clone(), pr: letter.pull_request };
    let site_link = html! { @if let Some(site) = &letter.site { a href=(build_site_url(site, &selector)) { (site) } } };
    match letter.kind {
        DeadLetterKind::Deploy => html! { (site_link) " " span.tag { (get_payload_field("type")) } },
        DeadLetterKind::Call => html! {
            a href=(build_item_url("window", get_payload_field("window"))) { (get_payload_field("description")) }
        },
        DeadLetterKind::Event => html! {
            a href=(build_item_url("event", &letter.id)) { (get_payload_field("kind")) " event in " (letter.subject) }
        },
        DeadLetterKind::Notification | DeadLetterKind::Record => html! {
            (letter.subject)
            @if letter.site.is_some() { " for " (site_link) }
        },
    }
}

fn create_retry_form(letter: &DeadLetter) -> ActionForm {
    let form = match letter.kind {
        DeadLetterKind::Record => {
            let consequence = "Its contents are discarded, and headsync reads what it can from the source again.";
            ActionForm::new("retry", "Reset")
                .with_confirmation("Reset this record?", consequence)
                .with_reason()
                .mark_destructive()
        }
        _ => ActionForm::new("retry", "Retry"),
    };
    form.with_field("id", &letter.id)
}

pub(super) async fn retry_letter(page: &PageContext, form: &Parameters) -> Result<ActionOutcome, HttpError> {
    let id = form.get_required("id")?;
    let retry = page.admin.app.dead_letters.retry_letter_as(&page.session.principal, id);
    let result = page.execute("retry_dead_letter", Resource::None, form, retry).await?;
    let outcome = match result {
        RetryResult { is_retried: false, .. } => "newer work has already replaced the dead letter",
        RetryResult { is_held: true, .. } => "the retry waits until the site is resumed",
        _ => "the retry has started",
    };
    Ok(ActionOutcome::success(format!("For {}, {outcome}.", result.subject)))
}

pub(super) async fn retry_selected_letters(page: &PageContext, form: &Parameters) -> Result<ActionOutcome, HttpError> {
    let ids: Vec<_> = form.get_all("id").into_iter().map(str::to_owned).collect();
    let retry = async {
        if ids.is_empty() {
            return Err(HttpError::bad_request("No dead letter is selected."));
        }
        Ok(page.admin.app.dead_letters.retry_selected_letters(&page.session.principal, ids).await?)
    };
    Ok(summarize_results(&page.execute("retry_dead_letters", Resource::None, form, retry).await?, false))
}

pub(super) async fn retry_matching_letters(page: &PageContext, form: &Parameters) -> Result<ActionOutcome, HttpError> {
    let filter = parse_filter(form)?;
    let (letters, principal) = (&page.admin.app.dead_letters, &page.session.principal);
    let retry_first_matches = async {
        let mut results = letters.retry_matching_letters(principal, &filter, None).await?;
        // Otherwise a repeated request would never get past the pages that have no match.
        while results.items.is_empty() && results.next.is_some() {
            results = letters.retry_matching_letters(principal, &filter, results.next.as_deref()).await?;
        }
        Ok::<_, HttpError>(results)
    };
    let results = page.execute("retry_dead_letters", Resource::None, form, retry_first_matches).await?;
    Ok(summarize_results(&results.items, results.next.is_some()))
}

fn summarize_results(results: &[RetryResult], has_more: bool) -> ActionOutcome {
    let count_results = |predicate: fn(&RetryResult) -> bool| results.iter().filter(|result| predicate(result)).count();
    let retried_count = count_results(|result| result.is_retried);
    let mut sentences = vec![format!("Retried {}.", format_count(retried_count, "dead letter"))];
    let other_counts = [
        ("Waiting until their site is resumed", count_results(|result| result.is_retried && result.is_held)),
        ("Already replaced by newer work", count_results(|result| !result.is_retried && result.error.is_none())),
        ("Failed", count_results(|result| result.error.is_some())),
    ];
    sentences
        .extend(other_counts.iter().filter(|(_, count)| *count > 0).map(|(label, count)| format!("{label}: {count}.")));
    if has_more {
        sentences.push("More may remain, so repeat the retry.".into());
    }
    let errors: Vec<_> =
        results.iter().filter_map(|result| Some(format!("{}: {}.", result.id, result.error.as_ref()?))).collect();
    if errors.is_empty() {
        return ActionOutcome::success(sentences.join(" "));
    }
    ActionOutcome::failure([sentences, errors].concat().join(" "))
}
