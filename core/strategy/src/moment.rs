//! Where a strategy stands when it acts.

use picket_trading::{
    Account, AccountId, Action, Bar, BarNumber, Intent, OrderReport, StreamId, SymbolId, Time, Timeframe,
};

/// The close of a bar, where scripts run and commands apply.
#[derive(Debug, Clone, Copy)]
pub struct Moment {
    pub stream: StreamId,
    pub symbol: SymbolId,
    pub timeframe: Timeframe,
    pub number: BarNumber,
    pub bar: Bar,
    pub close_time: Time,
}

impl Moment {
    /// The one way in which a strategy changes its account, since the gateway repeats exactly this.
    pub fn act(&self, id: AccountId, account: &mut Account, action: Action, reports: &mut Vec<OrderReport>) -> Intent {
        let believed = account.belief(self.symbol);
        account.act(action, self.close_time, self.bar.close, reports);
        Intent { account: id, from_bar: self.number + 1, believed, action }
    }
}
