//! What a share of a symbol is worth to each holder. One that a split has yet to reach still counts in the old shares.

use std::collections::HashMap;

use picket_platform::db::Session;
use picket_platform::{Result, market, row};
use picket_trading::{Price, SymbolId, Time, Timeframe};

row! {
    #[derive(PartialEq)]
    struct SplitMark {
        symbol_id: SymbolId,
        /// Of the strategies that get this split. Traders have none.
        timeframe: Option<Timeframe>,
        split_at: Time,
        /// In the shares from before it.
        price: Price,
    }
}

#[derive(Default, PartialEq)]
pub(super) struct Marks {
    newest: Option<Price>,
    /// Oldest first.
    splits: Vec<SplitMark>,
}

impl Marks {
    /// As `qd_next_split` chooses.
    pub fn price(&self, timeframe: Option<Timeframe>, as_of: Time) -> Option<Price> {
        let later = &self.splits[self.splits.partition_point(|split| split.split_at <= as_of)..];
        later.iter().find(|split| split.timeframe == timeframe).map(|split| split.price).or(self.newest)
    }
}

pub(super) async fn read(snapshot: &mut Session) -> Result<HashMap<SymbolId, Marks>> {
    const ANY_SPLIT: &str = "SELECT EXISTS (SELECT FROM qd_bars WHERE split IS NOT NULL)";
    const SPLITS: &str = "SELECT * FROM qd_split_marks ORDER BY split_at, timeframe";
    let newest = market::marks(snapshot, None).await?.into_iter();
    let mut marks: HashMap<_, _> =
        newest.map(|mark| (mark.symbol, Marks { newest: Some(mark.price), splits: Vec::new() })).collect();
    if !snapshot.one::<bool>(ANY_SPLIT, &[]).await? {
        return Ok(marks);
    }
    snapshot.plan_afresh();
    for split in snapshot.query::<SplitMark>(SPLITS, &[]).await? {
        marks.entry(split.symbol_id).or_default().splits.push(split);
    }
    Ok(marks)
}
