//! `headsync why`

use anyhow::Result;
use headsync_app::Explanation;
use reqwest::Method;

use crate::arguments::SiteSelection;
use crate::output::escape_text;

pub async fn explain_site(selection: SiteSelection) -> Result<()> {
    let client = selection.admin_url.create_client().await?;
    let path = ["sites", &selection.site, "why"];
    let explanation = client.call_with_query(Method::GET, &path, &selection.to_query()).await?;
    selection.format.print(&explanation, format_explanation)
}

fn format_explanation(explanation: &Explanation) -> String {
    let lines: Vec<_> = explanation.sentences.iter().map(|sentence| escape_text(sentence)).collect();
    format!("{}\n\n{}", lines.join("\n"), escape_text(&explanation.next_step))
}
