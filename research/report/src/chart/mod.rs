//! Charts as inline SVG, with no script. Their size does not grow with the data, and their colours
//! are the variables in [`STYLE`].

mod axes;
mod heat_map;

use std::fmt::Write;

use maud::{Markup, html};
use picket_figures::EquityPoint;
use picket_figures::display::moment;
use picket_trading::{Fill, Side, Split, Time};

use self::axes::{Frame, Scale};
pub use self::heat_map::heat_map;

/// A page with charts includes this once.
pub const STYLE: &str = include_str!("style.css");

pub type Point = (Time, f64);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tone {
    Main,
    /// For what the main line is compared with.
    Second,
    Gain,
    Loss,
}

impl Tone {
    pub fn class(self) -> &'static str {
        match self {
            Self::Main => "tone-main",
            Self::Second => "tone-second",
            Self::Gain => "tone-gain",
            Self::Loss => "tone-loss",
        }
    }

    pub fn of(value: f64) -> Self {
        if value < 0.0 { Self::Loss } else { Self::Gain }
    }
}

pub struct Line<'a> {
    /// Oldest first.
    pub points: &'a [Point],
    pub tone: Tone,
    /// Shades the area between the line and this value.
    pub baseline: Option<f64>,
}

/// Draws later lines on top. `label` is for screen readers, and `unit` follows each axis value.
/// The height is in proportion to a width of 960.
pub fn lines(label: &str, unit: &str, height: u32, lines: &[Line<'_>]) -> Markup {
    let points = lines.iter().flat_map(|line| line.points.iter().copied());
    let baselines = lines.iter().filter_map(|line| Some((line.points.first()?.0, line.baseline?)));
    let Some(frame) = Frame::around(points.chain(baselines), height, unit) else { return html! {} };
    frame.draw(label, html! { @for line in lines { (draw(&frame, line)) } })
}

/// How far equity lay below its peak, in percent.
pub fn drawdown(label: &str, height: u32, curve: &[EquityPoint]) -> Markup {
    let points: Vec<_> = curve.iter().map(|point| (point.time, -100.0 * point.drawdown_ratio())).collect();
    lines(label, "%", height, &[Line { points: &points, tone: Tone::Loss, baseline: Some(0.0) }])
}

/// Closing prices, with a triangle at each fill. Of fills that would overlap, one is drawn.
/// Prices from before one of `splits` are drawn rescaled.
pub fn trades(label: &str, height: u32, closes: &[Point], splits: &[(Time, Split)], fills: &[Fill]) -> Markup {
    const MARKER_SPACING: f64 = 4.0;
    let rescaled = |(time, price): Point| {
        (time, splits.iter().filter(|(at, _)| *at > time).fold(price, |price, (_, split)| price / split.to_f64()))
    };
    let closes = &closes.iter().copied().map(rescaled).collect::<Vec<_>>();
    let point = |fill: &Fill| rescaled((fill.time, fill.price.to_f64()));
    let points = closes.iter().copied().chain(fills.iter().map(point));
    let Some(frame) = Frame::around(points, height, "") else { return html! {} };
    let mut drawn = [f64::MIN; 2];
    let markers = fills.iter().filter_map(|fill| {
        let ((x, y), side) = (frame.place(point(fill)), Side::of(fill.quantity));
        let (tone, base) = if side == Side::Buy { (Tone::Gain, 8) } else { (Tone::Loss, -8) };
        (x - drawn[side as usize] >= MARKER_SPACING).then(|| {
            drawn[side as usize] = x;
            html! {
                path.mark.(tone.class()) d=(format!("M{x:.1} {y:.1}l4.5 {base}h-9z")) {
                    title { (moment(fill.time)) ": " (side.name()) " " (fill.quantity.abs()) " at " (fill.price) }
                }
            }
        })
    });
    let markers: Vec<_> = markers.collect();
    let line = Line { points: closes, tone: Tone::Second, baseline: None };
    frame.draw(label, html! { (draw(&frame, &line)) @for marker in markers { (marker) } })
}

/// A line as small as a word, in the colour of its overall change.
pub fn sparkline(values: &[f64]) -> Markup {
    let (Some(first), Some(last)) = (values.first(), values.last()) else { return html! {} };
    let low = values.iter().copied().fold(f64::MAX, f64::min);
    let high = values.iter().copied().fold(f64::MIN, f64::max);
    let (x, y) = (Scale::new([0.0, (values.len() - 1) as f64], [1.0, 119.0]), Scale::new([low, high], [26.0, 2.0]));
    let outline = outline(values.iter().enumerate().map(|(index, value)| (x.at(index as f64), y.at(*value))));
    html! {
        svg.sparkline.(Tone::of(last - first).class()) width="120" height="28" viewBox="0 0 120 28" aria-hidden="true" {
            path.stroke d=(outline) {}
        }
    }
}

fn draw(frame: &Frame, line: &Line<'_>) -> Markup {
    let outline = outline(line.points.iter().map(|point| frame.place(*point)));
    let area = line.baseline.zip(line.points.first()).map(|(baseline, first)| {
        let (x, y) = frame.place((first.0, baseline));
        format!("{outline}V{y:.1}H{x:.1}z")
    });
    html! {
        g.(line.tone.class()) {
            @if let Some(area) = area { path.area d=(area) {} }
            path.stroke d=(outline) {}
        }
    }
}

/// Keeps the first, lowest, highest and last point of each pixel column, so no spike is lost.
fn outline(points: impl Iterator<Item = (f64, f64)>) -> String {
    let mut points = points.peekable();
    let mut path = String::new();
    while let Some(first) = points.next() {
        let mut kept = [first; 4];
        while let Some(point) = points.next_if(|point| point.0.floor() == first.0.floor()) {
            let [_, low, high, last] = &mut kept;
            *low = if point.1 < low.1 { point } else { *low };
            *high = if point.1 > high.1 { point } else { *high };
            *last = point;
        }
        kept.sort_by(|one, other| one.0.total_cmp(&other.0));
        for alike in kept.chunk_by(PartialEq::eq) {
            let (command, (x, y)) = (if path.is_empty() { 'M' } else { 'L' }, alike[0]);
            _ = write!(path, "{command}{x:.1} {y:.1}");
        }
    }
    path
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_line_shrinks_and_keeps_its_spike() {
        let path = outline((0..100_000).map(|index| (f64::from(index) / 1e3, if index == 54_321 { 7.0 } else { 1.0 })));
        assert!(path.contains("L54.3 7.0") && path.len() < 3_000, "{path}");
    }

    #[test]
    fn one_flat_point_draws_no_nan() {
        let points = [(Time::from_seconds(0), 5.0)];
        let chart = lines("", "", 200, &[Line { points: &points, tone: Tone::Main, baseline: Some(5.0) }]);
        let all = [chart, sparkline(&[5.0]), trades("", 200, &points, &[], &[])].map(Markup::into_string).concat();
        assert!(all.contains("<path") && !all.contains("NaN") && !all.contains("inf"), "{all}");
    }
}
