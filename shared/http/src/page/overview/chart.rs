//! A bar chart of one value over the last 24 hours.

use headsync_app::HealthSample;
use maud::{Markup, html};

const HEIGHT: u64 = 100;

pub(super) fn render_bar_chart(
    title: &str,
    unit: &str,
    samples: &[HealthSample],
    get_value: fn(&HealthSample) -> u64,
) -> Markup {
    let max_value = samples.iter().map(get_value).max().unwrap_or(0);
    html! {
        figure.card {
            figcaption { (title) span.faint { @if max_value == 0 { "none" } @else { "at most " (max_value) (unit) } } }
            svg role="img" aria-label=(title) viewBox={ "0 0 " (samples.len() * 4) " " (HEIGHT) } preserveAspectRatio="none" {
                @for (index, sample) in samples.iter().enumerate().filter(|(_, sample)| get_value(sample) > 0) {
                    @let height = (get_value(sample) * HEIGHT).div_ceil(max_value).max(3);
                    rect x=(index * 4) y=(HEIGHT - height) width="3" height=(height) {
                        title { (sample.start.strftime("%H:%M UTC: ")) (get_value(sample)) (unit) }
                    }
                }
            }
            div.axis.faint { span { "24 hours ago" } span { "now" } }
        }
    }
}
