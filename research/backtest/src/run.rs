//! One strategy's result, and how it is gathered.

use picket_figures::Statistics;
use picket_strategy::{LogLine, Quarantine, Shortage};
use picket_trading::{Entry, Fill, OrderState, Purpose, Rejection, Report, SymbolId, Time};

use crate::spool::Pieces;

#[derive(Debug)]
pub struct Run {
    /// Its place in the sweep.
    pub index: usize,
    pub statistics: Statistics,
    pub evaluations: u64,
    pub rejections: u64,
    pub first_rejection: Option<Rejection>,
    pub quarantine: Option<Quarantine>,
    /// The open time of the bar at whose close its equity was gone.
    pub closed_out: Option<Time>,
    /// What the script still lacked at the end.
    pub waits_for: Option<Shortage>,
    /// The symbols that ended while it held them, and when it was taken out of each.
    pub ended: Vec<(SymbolId, Time)>,
    /// When each came, at a close.
    pub margin_calls: Vec<Time>,
    pub entries: Vec<Entry>,
    pub logs: Vec<LogLine>,
    /// Where its entries are instead, if the backtest had a spool.
    pub spooled: Pieces,
}

impl Run {
    pub(crate) fn blank(index: usize, statistics: Statistics, evaluations: u64) -> Self {
        let (rejections, first_rejection, quarantine, closed_out, waits_for) = Default::default();
        let (ended, margin_calls, entries, logs, spooled) = Default::default();
        Self {
            index,
            statistics,
            evaluations,
            rejections,
            first_rejection,
            quarantine,
            closed_out,
            waits_for,
            ended,
            margin_calls,
            entries,
            logs,
            spooled,
        }
    }

    pub fn fills(&self) -> impl Iterator<Item = &Fill> {
        self.entries.iter().filter_map(Entry::fill)
    }

    pub(crate) fn note(&mut self, report: &Report) {
        let Some(order) = report.order() else { return };
        match (order.state, order.purpose) {
            (OrderState::Rejected(rejection), _) => {
                self.rejections += 1;
                self.first_rejection.get_or_insert(rejection);
            }
            (_, Some(Purpose::SymbolEnded)) => self.ended.push((order.request.symbol, order.placed)),
            (_, Some(Purpose::MarginCall)) if self.margin_calls.last() < Some(&order.placed) => {
                self.margin_calls.push(order.placed)
            }
            _ => {}
        }
    }
}
