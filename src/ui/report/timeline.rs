//! The report's timeline of each unit's stages.

use jiff::Timestamp;
use maud::{Html, html};

use super::markup::render_unit_link;
use crate::app::history::{PlanHistory, TimelineStage};
use crate::runner::PlanOverview;
use crate::ui::format;

/// An interval in which no unit works is drawn no longer than this fraction of the total working
/// time.
const MAX_IDLE_FRACTION: f64 = 0.08;
/// With more spans than this, short spans are merged into one bar.
const MAX_BARS: usize = 40_000;
const AXIS_INTERVALS: u8 = 4;

/// A stage, and its start and end in seconds since the epoch.
type StageSpan = (TimelineStage, f64, f64);

/// The points of a piecewise linear function from seconds to drawn length.
struct TimeScale(Vec<(f64, f64)>);

/// Returns `None` if no unit has started.
pub(crate) fn render_timeline(
    overview: &PlanOverview,
    history: &PlanHistory,
    now: Timestamp,
) -> Option<Html> {
    let unit_spans = overview.plan_summary.units.iter().filter_map(|summary| {
        let stages = &history.units.get(&summary.id)?.stages;
        Some((summary, build_spans(stages, overview.is_live, now)))
            .filter(|(_, spans)| !spans.is_empty())
    });
    let rows: Vec<_> = unit_spans.collect();
    let iter_spans = || rows.iter().flat_map(|(_, spans)| spans);
    let scale = TimeScale::from_spans(iter_spans())?;
    let min_percent = if iter_spans().count() > MAX_BARS {
        100.0 * rows.len() as f64 / MAX_BARS as f64
    } else {
        0.0
    };
    let length = scale.0.last()?.0 - scale.0[0].0;
    let format = if length > 86_400.0 {
        "%a %R"
    } else if length > 1800.0 {
        "%R"
    } else {
        "%T"
    };
    let tick = |tick: u8| {
        let seconds = scale.to_seconds(100.0 * f64::from(tick) / f64::from(AXIS_INTERVALS));
        format::format_local_time(Timestamp::from_second(seconds as i64).unwrap_or(now), format)
    };
    let stages = [
        TimelineStage::Setup,
        TimelineStage::Coding,
        TimelineStage::Gates,
        TimelineStage::Review,
        TimelineStage::Fix,
        TimelineStage::Git,
        TimelineStage::Waiting,
        TimelineStage::WaitingForUser,
    ];
    Some(html! {
        div.timeline {
            @for (summary, spans) in &rows {
                div.name { (render_unit_link(&summary.id)) " " (summary.title) }
                div.track { (render_bars(spans, &scale, min_percent)) }
            }
            div {}
            div.axis { @for tick_index in 0..=AXIS_INTERVALS { span { (tick(tick_index)) } } }
        }
        p.legend {
            @for stage in stages.into_iter().filter(|&stage| iter_spans().any(|span| span.0 == stage)) {
                span { i.(get_class_and_label(stage).0) {} (get_class_and_label(stage).1) }
            }
            @if scale.is_shortened() { span { "Idle intervals are compressed." } }
        }
    })
}

/// Converts `stages` to spans. The last lasts until `now`, unless it is a working stage and no
/// runner is live.
fn build_spans(
    stages: &[(Timestamp, TimelineStage)],
    is_live: bool,
    now: Timestamp,
) -> Vec<StageSpan> {
    let seconds = |timestamp: Timestamp| timestamp.as_millisecond() as f64 / 1000.0;
    let span = |(index, &(start, stage)): (usize, &(Timestamp, TimelineStage))| {
        let open_end = if is_live || !is_work(stage) { now } else { start };
        let end = stages.get(index + 1).map_or(open_end, |&(next, _)| next);
        (stage != TimelineStage::Inactive).then(|| (stage, seconds(start), seconds(end.max(start))))
    };
    stages.iter().enumerate().filter_map(span).collect()
}

/// Merges consecutive spans until a bar is `min_percent` wide. The bar takes the stage of its
/// longest span.
fn render_bars(spans: &[StageSpan], scale: &TimeScale, min_percent: f64) -> Html {
    let (mut bars, mut first_index) = (Vec::new(), 0);
    for (index, &(_, _, end)) in spans.iter().enumerate() {
        let (left, right) = (scale.to_percent(spans[first_index].1), scale.to_percent(end));
        if right - left >= min_percent || index + 1 == spans.len() {
            let longest = spans[first_index..=index]
                .iter()
                .max_by(|first, second| (first.2 - first.1).total_cmp(&(second.2 - second.1)));
            bars.extend(longest.map(|span| {
                (get_class_and_label(span.0), left, right - left, end - spans[first_index].1)
            }));
            first_index = index + 1;
        }
    }
    html! {
        @for ((class, name), left, width, seconds) in bars {
            i.(class) style=(format!("left:{left:.2}%;width:{width:.2}%"))
                title={ (name) ", " (format::format_duration(seconds)) } {}
        }
    }
}

fn is_work(stage: TimelineStage) -> bool {
    !matches!(
        stage,
        TimelineStage::WaitingForUser | TimelineStage::Waiting | TimelineStage::Inactive
    )
}

/// Returns the CSS class and the legend label of `stage`.
fn get_class_and_label(stage: TimelineStage) -> (&'static str, &'static str) {
    match stage {
        TimelineStage::Setup => ("setup", "set-up"),
        TimelineStage::Coding => ("coding", "coding"),
        TimelineStage::Fix => ("fix", "fix or resolve"),
        TimelineStage::Gates => ("gates", "gates"),
        TimelineStage::Review => ("review", "review"),
        TimelineStage::Git | TimelineStage::Inactive => ("git", "guard, rebase, merge"),
        TimelineStage::Waiting => ("waiting", "checks, queue or rate limit"),
        TimelineStage::WaitingForUser => ("user", "waiting for the user"),
    }
}

impl TimeScale {
    fn from_spans<'a>(spans: impl Iterator<Item = &'a StageSpan>) -> Option<Self> {
        // A wait contributes only its endpoints, so that the scale covers them.
        let mut busy_intervals = Vec::new();
        for &(stage, start, end) in spans {
            if is_work(stage) {
                busy_intervals.push((start, end))
            } else {
                busy_intervals.extend([(start, start), (end, end)])
            }
        }
        busy_intervals.sort_by(|first, second| first.0.total_cmp(&second.0));
        busy_intervals.dedup_by(|later, earlier| {
            let overlaps = later.0 <= earlier.1;
            earlier.1 = if overlaps { earlier.1.max(later.1) } else { earlier.1 };
            overlaps
        });
        let max_idle_seconds = MAX_IDLE_FRACTION
            * busy_intervals.iter().map(|(start, end)| end - start).sum::<f64>().max(0.001);
        let (mut points, mut last) = (Vec::new(), (busy_intervals.first()?.0, 0.0));
        for (start, end) in busy_intervals {
            let offset = last.1 + (start - last.0).min(max_idle_seconds);
            last = (end, offset + (end - start));
            points.extend([(start, offset), last]);
        }
        Some(Self(points))
    }

    fn is_shortened(&self) -> bool {
        self.0.last().is_some_and(|(end, length)| end - self.0[0].0 > length + 1.0)
    }

    fn to_percent(&self, seconds: f64) -> f64 {
        100.0 * self.interpolate_y(seconds, |point| point) / self.get_length()
    }

    fn to_seconds(&self, percent: f64) -> f64 {
        self.interpolate_y(percent / 100.0 * self.get_length(), |(seconds, length)| {
            (length, seconds)
        })
    }

    fn get_length(&self) -> f64 {
        self.0[self.0.len() - 1].1.max(0.001)
    }

    /// Interpolates y at `x`. `axes` maps each point to its `(x, y)` pair.
    fn interpolate_y(&self, x: f64, axes: fn((f64, f64)) -> (f64, f64)) -> f64 {
        let next = self.0.partition_point(|&point| axes(point).0 < x).clamp(1, self.0.len() - 1);
        let ((x0, y0), (x1, y1)) = (axes(self.0[next - 1]), axes(self.0[next]));
        if x1 > x0 { y0 + (y1 - y0) * (x - x0) / (x1 - x0) } else { y1 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_idle_interval_is_compressed() {
        let spans = [
            (TimelineStage::Coding, 0.0, 60.0),
            (TimelineStage::Review, 30.0, 50.0),
            (TimelineStage::WaitingForUser, 60.0, 30_060.0),
            (TimelineStage::Fix, 30_060.0, 30_100.0),
        ];
        let scale = TimeScale::from_spans(spans.iter()).unwrap();
        let percents =
            [0.0, 60.0, 30_060.0, 30_100.0].map(|seconds| scale.to_percent(seconds).round());
        assert_eq!(percents, [0.0, 56.0, 63.0, 100.0]);
        assert_eq!(scale.to_seconds(scale.to_percent(30_080.0)).round(), 30_080.0);
        assert!(scale.is_shortened());
    }
}
