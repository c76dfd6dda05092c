//! Results as HTML: a backtest's report, and the charts and the frame that the console shares with it.

mod backtest;
pub mod chart;

use maud::{DOCTYPE, Markup, html};

pub use self::backtest::{BacktestReport, Grid};

/// A whole page. `head` adds its styles and scripts.
pub fn document(title: &str, head: Markup, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) }
                (head)
            }
            body { (body) }
        }
    };
    page.into_string()
}
