//! Works out splits and dividends from the steps in `Adj Close ÷ Close`.

use picket_trading::{Bar, Price, Split};

use crate::Notes;
use crate::actions::{is_like, is_visible, prices_show};

/// Yahoo works in 32-bit floats, and its ratios wander by a few of their last places.
const FLOAT_WANDER: f64 = 5e-6;
/// What is left of that in a ratio that is taken over many bars.
const FLOAT_ERROR: f64 = 1.5e-7;
/// So many bars on each side measure a step.
const WITNESSES: usize = 40;
/// A column without cents is taken as exact below this, and as rounded above, where currencies have none.
const WITHOUT_CENTS: f64 = 500.0;
/// The largest dividend that is looked for on the day of a split, as a factor.
const BESIDE_A_SPLIT: f64 = 1.03;
/// The larger side of a split such as 5:4 or 7:3.
const MAX_SPLIT_TERM: f64 = 10.0;

pub struct Step {
    pub bar: usize,
    /// The ratio from this bar on, over the ratio before it.
    pub factor: f64,
    /// How far off that may be, as a share of it.
    error: f64,
}

#[derive(Clone, Copy)]
struct Ratio {
    bar: usize,
    value: f64,
    /// How far the rounding of its two prices may have moved it, as a share of it.
    rounding: f64,
}

impl Ratio {
    fn differs(&self, other: &Self) -> bool {
        (self.value / other.value - 1.0).abs() > self.rounding + other.rounding + 2.0 * FLOAT_WANDER
    }
}

/// The most decimals and significant digits in a column. Sources cut to one or the other.
#[derive(Clone, Copy, Default)]
struct Digits {
    decimals: u32,
    significant: u32,
}

impl Digits {
    fn with(self, price: Price) -> Self {
        let (mut digits, mut decimals) = match price.steps().and_then(|steps| u64::try_from(steps).ok()) {
            Some(steps) => (steps, 10),
            None => (u64::try_from(price.units()).unwrap_or(u64::MAX), Price::DECIMALS),
        };
        while decimals > 0 && digits % 10 == 0 {
            (digits, decimals) = (digits / 10, decimals - 1);
        }
        Self { decimals: self.decimals.max(decimals), significant: self.significant.max(digits.ilog10() + 1) }
    }

    /// Half of the last digit, as a share of the price.
    fn rounding(self, price: f64) -> f64 {
        let decimals = (self.decimals as i32).min(self.significant as i32 - 1 - price.log10().floor() as i32);
        let decimals = if self.decimals < 2 && price < WITHOUT_CENTS { 2 } else { decimals };
        0.5 / 10f64.powi(decimals) / price
    }
}

/// `None` if there is no `Adj Close`, or it is not the close times a factor that seldom changes.
pub fn steps(bars: &[Bar], adjusted: &[Option<Price>]) -> Option<Vec<Step>> {
    let pairs = || adjusted.iter().enumerate().filter_map(|(bar, adjusted)| Some((bar, (*adjusted)?, bars[bar].close)));
    pairs().next()?;
    if pairs().all(|(_, adjusted, close)| adjusted == close) {
        return Some(Vec::new());
    }
    // Where the two are equal, the adjusted one may be a copy with the close's digits.
    let differing = pairs().filter(|(_, adjusted, close)| adjusted != close);
    let of_adjusted = differing.fold(Digits::default(), |digits, (_, adjusted, _)| digits.with(adjusted));
    // A close with fewer digits than the adjusted one was not rounded.
    let of_close = pairs().fold(of_adjusted, |digits, (_, _, close)| digits.with(close));
    let ratio = |(bar, adjusted, close): (usize, Price, Price)| {
        let (adjusted, close) = (adjusted.to_f64(), close.to_f64());
        Ratio { bar, value: adjusted / close, rounding: of_adjusted.rounding(adjusted) + of_close.rounding(close) }
    };
    let all: Vec<_> = pairs().map(ratio).collect();
    // One bar that leaves the level and comes back is a wrong price.
    let is_blip = |at: usize| {
        matches!(all.get(at.wrapping_sub(1)..at.saturating_add(2)), Some([before, this, after])
            if this.differs(before) && this.differs(after) && !before.differs(after))
    };
    let ratios: Vec<_> = (0..all.len()).filter(|&at| !is_blip(at)).map(|at| all[at]).collect();
    let levels: Vec<_> = ratios.chunk_by(|one, next| !one.differs(next)).collect();
    let step = |pair: &[&[Ratio]]| {
        let (before, error_before) = level(&pair[0][pair[0].len().saturating_sub(WITNESSES)..]);
        let (after, error_after) = level(&pair[1][..pair[1].len().min(WITNESSES)]);
        Step { bar: pair[1][0].bar, factor: after / before, error: error_before + error_after }
    };
    let steps: Vec<_> = levels.windows(2).map(step).collect();
    // No dividend lowers the ratio.
    let falls = steps.iter().filter(|step| step.factor < 1.0 && !is_visible(step.factor)).count();
    (falls < 2 || falls * 5 < steps.len()).then_some(steps)
}

/// The value that all the ratios may have been rounded from, and its error as a share of it.
fn level(ratios: &[Ratio]) -> (f64, f64) {
    if ratios.iter().all(|ratio| ratio.value == 1.0) {
        return (1.0, 0.0);
    }
    let low = ratios.iter().map(|ratio| ratio.value * (1.0 - ratio.rounding)).fold(f64::MIN, f64::max);
    let high = ratios.iter().map(|ratio| ratio.value * (1.0 + ratio.rounding)).fold(f64::MAX, f64::min);
    (low.midpoint(high), (high - low).abs() / (high + low) + FLOAT_ERROR)
}

/// Gives the bars what the steps show beyond what they already have.
pub fn derive(bars: &mut [Bar], steps: &[Step], with_dividends: bool, notes: &mut Notes) {
    let mut paying = Vec::new();
    for &Step { bar: at, mut factor, error } in steps {
        let (bar, last) = (bars[at], bars[at - 1].close.to_f64());
        let unpaid = factor * (1.0 - bar.dividend.map_or(0.0, Price::to_f64) / last);
        if bar.split.is_none() && is_visible(unpaid) && prices_show(bars, at, factor) {
            bars[at].split = split_in(factor, error);
            notes.count("splits that were worked out from Adj Close", bars[at].split.is_some().into());
        }
        factor /= bars[at].split.map(Split::to_f64).filter(|split| is_like(factor, *split)).unwrap_or(1.0);
        if !with_dividends || bars[at].split.is_some() && (factor - 1.0).abs() <= error + 2.0 * FLOAT_WANDER {
            continue;
        } else if factor > 1.0 && (!is_visible(factor) || prices_show(bars, at, factor)) {
            paying.push(Step { bar: at, factor, error });
        } else {
            notes.push(format!(
                "Adj Close ÷ Close changes at {} as by no split or dividend, which is ignored",
                bar.time
            ));
        }
    }
    // Yahoo measures a dividend against the close before, and others against the close after.
    // Companies pay round amounts, so the way that gives fewer digits is the source's.
    let by_close_before = |step: &Step| {
        let last = bars[step.bar - 1].close.to_f64() / bars[step.bar].split.map_or(1.0, Split::to_f64);
        shortest(last * (1.0 - step.factor.recip()), last * step.error)
    };
    let by_close_after = |step: &Step| {
        let close = bars[step.bar].close.to_f64();
        shortest(close * (step.factor - 1.0), close * step.error)
    };
    let [before, after]: [Vec<_>; 2] =
        [paying.iter().map(by_close_before).collect(), paying.iter().map(by_close_after).collect()];
    let digits = |amounts: &[(f64, i32)]| amounts.iter().map(|(_, decimals)| decimals).sum::<i32>();
    // Half a digit for each, and two in all, is more than chance gives.
    let is_after = (digits(&before) - digits(&after)) * 2 >= (paying.len() as i32).max(4);
    for (step, (amount, _)) in paying.iter().zip(if is_after { after } else { before }) {
        bars[step.bar].dividend = Price::from_f64(amount).ok();
    }
    notes.count("dividends that were worked out from Adj Close", paying.len());
}

/// The amount with the fewest decimals that is within `error`, and how many it has.
fn shortest(amount: f64, error: f64) -> (f64, i32) {
    let rounded = |decimals| ((amount * 10f64.powi(decimals)).round() / 10f64.powi(decimals), decimals);
    let mut near = (0..Price::DECIMALS as i32).map(rounded);
    near.find(|(near, _)| *near > 0.0 && (near - amount).abs() <= error).unwrap_or((amount, Price::DECIMALS as i32))
}

/// The split that a large step stands for. A rise that is no simple fraction is a large dividend.
fn split_in(factor: f64, error: f64) -> Option<Split> {
    let size = factor.max(factor.recip());
    let oriented = |size: f64| if factor > 1.0 { size } else { size.recip() };
    let fractions = || {
        let terms = (1..MAX_SPLIT_TERM as u8).map(f64::from).map(move |small| ((size * small).round(), small));
        terms.filter(|&(large, small)| large > small && (small == 1.0 || large <= MAX_SPLIT_TERM))
    };
    let values = |most: f64| fractions().filter(move |it| it.1 <= most).map(|(large, small)| oriented(large / small));
    let exact = values(MAX_SPLIT_TERM).find(|split| (factor / split - 1.0).abs() <= error + 2.0 * FLOAT_WANDER);
    let with_a_dividend = || values(2.0).find(|split| (1.0..=BESIDE_A_SPLIT).contains(&(factor / split)));
    split_of(exact.or_else(with_a_dividend).or((factor < 1.0).then_some(factor))?)
}

pub fn split_of(factor: f64) -> Option<Split> {
    factor.to_string().parse().ok().and_then(Split::if_any)
}
