//! Staleness over time, as an SVG that is legible on light and dark backgrounds.

use std::collections::BTreeMap;
use std::fmt::Write;

use crate::scenario::comparison::{LENGTH, OUTAGE, Policy, RunMetrics};

const LEFT: f64 = 50.0;
const RIGHT: f64 = 590.0;
const TOP: f64 = 44.0;
const BOTTOM: f64 = 270.0;
const GRID_LINE_COUNT: u32 = 4;

pub fn render_svg(policies: &BTreeMap<Policy, RunMetrics>) -> String {
    let minutes = LENGTH.as_secs_f64() / 60.0;
    let max_stale_count =
        policies.values().flat_map(|metrics| &metrics.stale_repos_by_minute).copied().fold(1.0, f64::max);
    let step = (max_stale_count / f64::from(GRID_LINE_COUNT)).ceil();
    let scale_x = |minute: f64| LEFT + (RIGHT - LEFT) * minute / minutes;
    let scale_y = |stale: f64| BOTTOM - (BOTTOM - TOP) * stale / (step * f64::from(GRID_LINE_COUNT));
    let from = scale_x(OUTAGE.start.as_secs_f64() / 60.0);
    let to = scale_x(OUTAGE.end.as_secs_f64() / 60.0);

    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 780 316" font-family="sans-serif" font-size="13" fill="#7d8590" role="img">
<title>Stale repos over two hours, under each policy</title>
<text x="{LEFT}" y="20" font-size="15" font-weight="bold">Stale repos</text>
<rect x="{from}" y="{TOP}" width="{}" height="{}" opacity="0.14"/>
<text x="{}" y="38" text-anchor="middle">webhook outage</text>
<text x="{}" y="308" text-anchor="middle">minutes</text>
"##,
        to - from,
        BOTTOM - TOP,
        from.midpoint(to),
        LEFT.midpoint(RIGHT),
    );
    for stale in (0..=GRID_LINE_COUNT).map(|line| step * f64::from(line)) {
        let y = scale_y(stale);
        _ = writeln!(svg, r##"<path d="M{LEFT} {y:.1}H{RIGHT}" stroke="#7d8590" opacity="0.3"/>"##);
        _ = writeln!(svg, r#"<text x="{}" y="{:.1}" text-anchor="end">{stale}</text>"#, LEFT - 8.0, y + 4.0);
    }
    for minute in (0..=6).map(|tick| minutes * f64::from(tick) / 6.0) {
        _ = writeln!(svg, r#"<text x="{}" y="288" text-anchor="middle">{minute}</text>"#, scale_x(minute));
    }
    for (row, (policy, metrics)) in (0..).zip(policies) {
        let (color, label) = match policy {
            Policy::WebhooksOnly => ("#d55e00", "Webhooks alone"),
            Policy::Reference => ("#c69500", "A five-minute sweep"),
            Policy::Headsync => ("#2f81f7", "headsync"),
            Policy::NoLoss => ("#009e73", "No webhook lost"),
        };
        let points = (0..)
            .zip(&metrics.stale_repos_by_minute)
            .map(|(minute, stale)| format!("{:.1},{:.1}", scale_x(f64::from(minute) + 0.5), scale_y(*stale)));
        _ = writeln!(
            svg,
            r#"<polyline points="{}" fill="none" stroke="{color}" stroke-width="2"/>"#,
            points.collect::<Vec<_>>().join(" ")
        );
        let left = RIGHT + 20.0;
        let top = TOP + 30.0 + 48.0 * f64::from(row);
        _ = writeln!(svg, r#"<text x="{left}" y="{top}" fill="{color}" font-weight="bold">{label}</text>"#);
        _ = writeln!(
            svg,
            r#"<text x="{left}" y="{}">{:.0} stale repo-minutes</text>"#,
            top + 17.0,
            metrics.stale_repo_minutes
        );
    }
    svg + "</svg>\n"
}
