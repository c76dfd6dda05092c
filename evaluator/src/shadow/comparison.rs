//! Finds the first bar of a batch on which two runs of a strategy part ways. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use picket_proto::Intents;
use picket_strategy::StateChange;
use picket_trading::{AccountId, Action, BarNumber, ChunkId, Intent, StreamId};

use super::Trace;

/// One fleet's result for a batch.
#[derive(Clone, Copy)]
pub(super) struct Version<'a> {
    pub intents: &'a Intents,
    pub trace: &'a Trace,
}

#[derive(Debug, PartialEq)]
pub(super) enum Subject {
    Strategy(AccountId),
    /// A checkpoint differs, whether or not one of its strategies is seen to.
    Chunk(ChunkId, StreamId),
}

#[derive(Debug, PartialEq)]
pub(super) struct Divergence {
    pub subject: Subject,
    pub bar: BarNumber,
    pub authority: String,
    pub shadow: String,
}

/// What one strategy did on one bar.
#[derive(Default)]
struct Conduct<'a> {
    intents: Vec<&'a Intent>,
    state: Option<&'a StateChange>,
    quarantine: Option<&'a str>,
}

impl<'a> Version<'a> {
    fn by_bar(self) -> BTreeMap<(AccountId, BarNumber), Conduct<'a>> {
        let mut conduct = BTreeMap::<_, Conduct>::new();
        for intent in self.intents.stretches.iter().flat_map(|stretch| &stretch.intents) {
            conduct.entry((intent.account, intent.from_bar.previous_or_first())).or_default().intents.push(intent);
        }
        for change in &self.trace.changes {
            conduct.entry((change.account, change.bar)).or_default().state = Some(change);
        }
        for (account, bar, reason) in &self.trace.quarantines {
            conduct.entry((*account, *bar)).or_default().quarantine = Some(reason);
        }
        conduct
    }

    fn checkpoints(self) -> BTreeMap<(ChunkId, StreamId), [u8; 8]> {
        self.trace.checkpoints.iter().map(|(chunk, stream, digest)| ((*chunk, *stream), *digest)).collect()
    }
}

/// Of those in which two rebalances differ.
const SHOWN_WEIGHTS: usize = 3;

impl Conduct<'_> {
    /// The wording of a preview or a reason may change between builds.
    fn agrees_with(&self, other: &Self) -> bool {
        self.intents == other.intents
            && self.state.map(|state| state.digest) == other.state.map(|state| state.digest)
            && self.quarantine.is_some() == other.quarantine.is_some()
    }

    fn describe(&self, other: &Self) -> String {
        let mut parts: Vec<_> = self
            .intents
            .iter()
            .map(|intent| describe(&intent.action, other.intents.iter().map(|other| &other.action)))
            .collect();
        match (self.intents.first(), other.intents.first()) {
            (None, _) => parts.push("no order".into()),
            (Some(Intent { believed, .. }), Some(other)) if *believed != other.believed => {
                let positions = if believed.positions == other.believed.positions { "the same" } else { "other" };
                parts.push(format!("from {positions} positions and cash {}", believed.cash));
            }
            _ => {}
        }
        match (self.state, other.state) {
            (Some(own), Some(other)) if own.digest == other.digest => {}
            (Some(own), Some(other)) if own.preview == other.preview => {
                parts.push(format!("state {} (digest {:016x})", own.preview, own.digest));
            }
            (Some(own), _) if own.preview.is_empty() => parts.push(format!("state with digest {:016x}", own.digest)),
            (Some(own), _) => parts.push(format!("state {}", own.preview)),
            (None, Some(_)) => parts.push("state unchanged".into()),
            (None, None) => {}
        }
        parts.extend(self.quarantine.map(|reason| format!("quarantined: {reason}")));
        parts.join("; ")
    }
}

/// A symbol is named, by its id, only where that is what tells the action from the `others`.
fn describe<'a>(action: &Action, mut others: impl Iterator<Item = &'a Action>) -> String {
    match action {
        Action::Place(order) if others.any(|other| other.symbols().iter().any(|symbol| *symbol != order.symbol)) => {
            format!("{order} in symbol {}", order.symbol)
        }
        Action::Place(order) => order.to_string(),
        Action::Rebalance(weights) => {
            let theirs: BTreeMap<_, _> = others.flat_map(Action::weights).copied().collect();
            let differing =
                weights.iter().filter(|(symbol, weight)| theirs.get(symbol) != Some(weight)).take(SHOWN_WEIGHTS);
            let shares: String =
                differing.map(|(symbol, weight)| format!(", {} in symbol {symbol}", weight.to_f64())).collect();
            format!("rebalance over {} symbols{shares}", weights.len())
        }
        Action::Cancel(order) => format!("cancel order {order}"),
        Action::CancelAll => "cancel all".into(),
        Action::Rejoin => "rejoin".into(),
        Action::Retire => "retire".into(),
    }
}

/// At most one for each strategy and chunk.
pub(super) fn first_differences(authority: Version, shadow: Version) -> Vec<Divergence> {
    let (theirs, ours, silence) = (authority.by_bar(), shadow.by_bar(), Conduct::default());
    let mut found = Vec::<Divergence>::new();
    for key @ &(account, bar) in theirs.keys().chain(ours.keys()).collect::<BTreeSet<_>>() {
        let (theirs, ours) = (theirs.get(key).unwrap_or(&silence), ours.get(key).unwrap_or(&silence));
        let subject = Subject::Strategy(account);
        if found.last().is_none_or(|last| last.subject != subject) && !theirs.agrees_with(ours) {
            found.push(Divergence { subject, bar, authority: theirs.describe(ours), shadow: ours.describe(theirs) });
        }
    }

    // Processes learn of a new format some seconds apart.
    if authority.trace.format != shadow.trace.format {
        return found;
    }
    let (theirs, ours) = (authority.checkpoints(), shadow.checkpoints());
    for key @ &(chunk, stream) in theirs.keys().chain(ours.keys()).collect::<BTreeSet<_>>() {
        if theirs.get(key) != ours.get(key) {
            let stretches = shadow.intents.stretches.iter().filter(|stretch| stretch.stream == stream);
            let [authority, shadow] = [&theirs, &ours].map(|side| match side.get(key) {
                Some(digest) => format!("checkpoint with digest {:016x}", u64::from_be_bytes(*digest)),
                None => "checkpoint unchanged".into(),
            });
            let bar = stretches.map(|stretch| stretch.bars.end.previous_or_first()).max().unwrap_or(BarNumber::FIRST);
            found.push(Divergence { subject: Subject::Chunk(chunk, stream), bar, authority, shadow });
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use picket_proto::IntentStretch;
    use picket_trading::{Belief, OrderRequest, SymbolId};

    use super::*;

    /// Orders are an account, a bar and a quantity; states an account, a bar and a value.
    fn run(orders: &[(u64, u64, &str)], states: &[(u64, u64, u64)], checkpoint: u8) -> (Intents, Trace) {
        let believed = Belief { positions: 0, cash: "100".parse().unwrap() };
        let intents = orders.iter().map(|&(account, bar, quantity)| Intent {
            account: AccountId(account),
            from_bar: BarNumber(bar + 1),
            believed,
            action: Action::Place(OrderRequest::market(SymbolId(1), quantity.parse().unwrap())),
        });
        let mut trace = Trace::new();
        trace.checkpoints.push((ChunkId(1), StreamId(1), [checkpoint; 8]));
        trace.changes.extend(states.iter().map(|&(account, bar, digest)| StateChange {
            account: AccountId(account),
            bar: BarNumber(bar),
            digest,
            preview: digest.to_string(),
        }));
        let stretch = IntentStretch {
            stream: StreamId(1),
            accounts: AccountId::ALL,
            opens: false,
            bars: BarNumber(0)..BarNumber(10),
            intents: intents.collect(),
        };
        (Intents { stretches: vec![stretch] }, trace)
    }

    fn differences(authority: &(Intents, Trace), shadow: &(Intents, Trace)) -> Vec<String> {
        let [authority, shadow] = [authority, shadow].map(|(intents, trace)| Version { intents, trace });
        let line = |d: Divergence| format!("{:?} {}: {} / {}", d.subject, d.bar, d.authority, d.shadow);
        first_differences(authority, shadow).into_iter().map(line).collect()
    }

    #[test]
    fn each_strategy_is_reported_at_its_first_differing_bar() {
        let authority = run(&[(1, 2, "5"), (1, 4, "-5"), (1, 6, "1"), (2, 8, "1"), (3, 1, "1")], &[(2, 3, 7)], 0);
        let shadow = run(&[(1, 2, "5"), (1, 5, "-5"), (3, 1, "1")], &[(2, 3, 8), (4, 9, 1)], 0);
        assert!(differences(&authority, &authority).is_empty());
        assert_eq!(
            differences(&authority, &shadow),
            [
                "Strategy(AccountId(1)) 4: sell 5 / no order",
                "Strategy(AccountId(2)) 3: no order; state 7 / no order; state 8",
                "Strategy(AccountId(4)) 9: no order; state unchanged / no order; state 1",
            ]
        );
    }

    #[test]
    fn a_difference_that_shows_only_in_the_checkpoint_is_found() {
        let found = differences(&run(&[], &[], 0), &run(&[], &[], 1));
        assert_eq!(found.len(), 1);
        assert!(found[0].starts_with("Chunk(ChunkId(1), StreamId(1)) 9: checkpoint with digest 0000"), "{found:?}");
    }
}
