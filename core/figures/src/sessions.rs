//! How many bars a year has, in the market that some bars come from.

use jiff::civil::Weekday;
use picket_trading::{Time, Timeframe};

const DAY: i64 = Timeframe::DAY.micros();
const DAYS_PER_YEAR: f64 = 365.25;
const SESSIONS_PER_YEAR: f64 = 252.0;
/// Longer than any lunch break.
const CLOSED_FOR: i64 = DAY / 6;

/// A year of data shows it. Less may lack a fair share of nights and weekends, so there it is the
/// bars of a session times the sessions of a year. `bars` are the open times of at least one.
pub fn bars_per_year(bars: &[Time], timeframe: Timeframe) -> f64 {
    let length = |bars: &[Time]| (bars[bars.len() - 1] + timeframe).micros() - bars[0].micros();
    let years = length(bars) as f64 / (DAYS_PER_YEAR * DAY as f64);
    if years >= 1.0 || timeframe > Timeframe::DAY {
        return bars.len() as f64 / years;
    }
    let open_stretches = bars.chunk_by(|bar, next| next.micros() - (*bar + timeframe).micros() < CLOSED_FOR);
    // An hour more or less is daylight saving, and no further session.
    let sessions = |open: &[Time]| ((length(open) - DAY / 24) as f64 / DAY as f64).ceil().max(1.0);
    let has = |weekday| bars.iter().any(|bar| bar.date().weekday() == weekday);
    let trades_on_weekends = has(Weekday::Saturday) && has(Weekday::Sunday);
    let spans_a_night = !timeframe.is_dated() && length(bars) >= DAY;
    let never_closes = open_stretches.clone().count() == 1 && (trades_on_weekends || spans_a_night);
    if never_closes {
        return bars.len() as f64 / years;
    }
    let sessions_per_year = if trades_on_weekends { DAYS_PER_YEAR } else { SESSIONS_PER_YEAR };
    bars.len() as f64 / open_stretches.map(sessions).sum::<f64>() * sessions_per_year
}

#[cfg(test)]
mod tests {
    use picket_trading::Time;

    use super::*;

    #[test]
    fn a_year_has_the_sessions_of_its_market() {
        let hours = |days: &[i64], hours: std::ops::Range<i64>| -> Vec<i64> {
            days.iter().flat_map(|day| hours.clone().map(move |hour| day * 24 + hour)).collect()
        };
        for (name, timeframe, hours_from_monday, expected) in [
            ("one session", "1h", hours(&[1], 14..21), 7.0 * 252.0),
            ("sessions over midnight UTC", "1h", hours(&[1, 2, 3], 23..29), 6.0 * 252.0),
            ("a week of stocks", "1d", hours(&[0, 1, 2, 3, 4], 0..1), 252.0),
            ("two weeks of currencies", "1h", hours(&[0, 7], -2..118), 24.0 * 252.0),
            ("two days of coins", "1h", hours(&[1], 0..48), 24.0 * 365.25),
            ("a week of coins", "1d", hours(&[0, 1, 2, 3, 4, 5, 6], 0..1), 365.25),
            ("weeks", "1w", hours(&[0, 7, 14], 0..1), 365.25 / 7.0),
        ] {
            let bar = |hour: i64| Time::from_seconds((4 * 24 + hour) * 3_600);
            let found =
                bars_per_year(&Vec::from_iter(hours_from_monday.into_iter().map(bar)), timeframe.parse().unwrap());
            assert!((found - expected).abs() < 1e-6, "{name}: {found}");
        }
    }
}
