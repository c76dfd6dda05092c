//! The frame of a chart over time: its scales, grid and labels.

use jiff::civil::{DateTime, date};
use jiff::tz::Offset;
use maud::{Markup, html};
use picket_figures::display::number;
use picket_trading::Time;

use super::Point;

pub const WIDTH: f64 = 960.0;
/// Room for the values, which is the same on every chart so that stacked ones line up.
const LEFT: f64 = 96.0;
const MARGIN: f64 = 28.0;
const MAX_TIME_TICKS: i64 = 10;
const DAY: i64 = 86_400;

#[derive(Clone, Copy)]
pub struct Scale {
    values: [f64; 2],
    pixels: [f64; 2],
}

impl Scale {
    pub fn new(values: [f64; 2], pixels: [f64; 2]) -> Self {
        Self { values, pixels }
    }

    pub fn at(self, value: f64) -> f64 {
        let ([low, high], [from, to]) = (self.values, self.pixels);
        from + (to - from) * if high > low { (value - low) / (high - low) } else { 0.5 }
    }
}

pub struct Frame {
    height: u32,
    x: Scale,
    y: Scale,
    times: Vec<(Time, String)>,
    values: Vec<(f64, String)>,
}

impl Frame {
    /// `None` if there are no points.
    pub fn around(mut points: impl Iterator<Item = Point>, height: u32, unit: &str) -> Option<Self> {
        let (time, value) = points.next()?;
        let (first, last, low, high) =
            points.fold((time, time, value, value), |(first, last, low, high), (time, value)| {
                (first.min(time), last.max(time), low.min(value), high.max(value))
            });
        let least = if high > low { high.abs() * 1e-12 } else { (high.abs() * 1e-3).max(1e-2) };
        let rough = ((high - low) / f64::from(height / 50).max(2.0)).max(least);
        let decade = 10f64.powf(rough.log10().floor());
        let step = decade * [1.0, 2.0, 5.0].into_iter().find(|factor| decade * factor >= rough).unwrap_or(10.0);
        let decimals = (-step.log10() - 1e-9).ceil().max(0.0) as usize;
        let [bottom, top] = [(low / step).floor(), (high / step).ceil()];
        let values = (bottom as i64..=top as i64).map(|tick| tick as f64 * step);
        Some(Self {
            height,
            x: Scale::new([first, last].map(|time| time.micros() as f64), [LEFT, WIDTH - MARGIN]),
            y: Scale::new([bottom * step, top * step], [f64::from(height) - MARGIN, 10.0]),
            times: time_ticks(first, last),
            values: values.map(|value| (value, number(value, decimals) + unit)).collect(),
        })
    }

    pub fn place(&self, (time, value): Point) -> (f64, f64) {
        (self.x.at(time.micros() as f64), self.y.at(value))
    }

    pub fn draw(&self, label: &str, content: Markup) -> Markup {
        html! {
            svg.chart viewBox={ "0 0 " (WIDTH) " " (self.height) } role="img" aria-label=(label) {
                @for (value, text) in &self.values {
                    @let y = self.y.at(*value).round();
                    line.grid x1=(LEFT) x2=(WIDTH - MARGIN) y1=(y) y2=(y) {}
                    text x=(LEFT - 8.0) y=(y + 4.0) text-anchor="end" { (text) }
                }
                @for (time, text) in &self.times {
                    @let x = self.x.at(time.micros() as f64).round();
                    @let y = f64::from(self.height) - MARGIN;
                    line.grid x1=(x) x2=(x) y1=(y) y2=(y + 5.0) {}
                    text x=(x) y=(y + 19.0) text-anchor="middle" { (text) }
                }
                (content)
            }
        }
    }
}

/// Round times between the two, in UTC.
fn time_ticks(first: Time, last: Time) -> Vec<(Time, String)> {
    let [from, to] = [first, last].map(|time| time.timestamp().as_second());
    let tick = |time: Time, format| (time, time.timestamp().strftime(format).to_string());
    let steps = [1, 5, 15, 60, 300, 900, 3_600, 10_800, 21_600, DAY, 2 * DAY, 7 * DAY, 14 * DAY];
    let ticks: Vec<_> = if let Some(step) = steps.into_iter().find(|step| (to - from) / step < MAX_TIME_TICKS) {
        let format = |second| match step {
            ..60 => "%T",
            _ if second % DAY == 0 => "%-d %b",
            _ => "%R",
        };
        let seconds = (from.div_euclid(step)..=to.div_euclid(step)).map(|index| index * step);
        seconds.map(|second| tick(Time::from_seconds(second), format(second))).collect()
    } else {
        let month = |time: DateTime| i64::from(time.year()) * 12 + i64::from(time.month()) - 1;
        let [from, to] = [first, last].map(|time| month(Offset::UTC.to_datetime(time.timestamp())));
        let step = [1, 3, 6, 12, 24, 60, 120, 600]
            .into_iter()
            .find(|step| (to - from) / step < MAX_TIME_TICKS)
            .unwrap_or(12_000);
        let starts = (from.max(0) / step..=to / step)
            .map(|index| date((index * step / 12) as i16, (index * step % 12) as i8 + 1, 1));
        let times = starts.filter_map(|start| Offset::UTC.to_timestamp(start.into()).ok());
        times.map(|time| tick(time.into(), if step < 12 { "%b %Y" } else { "%Y" })).collect()
    };
    ticks.into_iter().filter(|(time, _)| (first..=last).contains(time)).collect()
}
