//! What strategies leave besides orders: log lines, quarantines, and strikes against their sweep.

use std::collections::BTreeMap;

use picket_platform::db::{Session, column};
use picket_platform::{Result, row};
use picket_strategy::budget::KEPT_LOG_LINES;
use picket_strategy::{LogLine, Outcome, Quarantine, Strikes};
use picket_trading::{AccountId, BarNumber, ChunkId};

#[derive(Default)]
pub(crate) struct Incidents {
    logs: Vec<LogLine>,
    pub quarantines: Vec<Quarantined>,
}

pub(crate) struct Quarantined {
    chunk: ChunkId,
    quarantine: Quarantine,
    verdict: bool,
}

impl Incidents {
    pub fn take_from(&mut self, chunk: ChunkId, outcome: &mut Outcome) {
        self.logs.append(&mut outcome.logs);
        for quarantine in outcome.quarantines.drain(..) {
            let verdict = outcome
                .verdicts
                .iter()
                .any(|verdict| (verdict.account, verdict.bar) == (quarantine.account, quarantine.bar));
            self.quarantines.push(Quarantined { chunk, quarantine, verdict });
        }
    }
}

pub(crate) async fn write(tx: &mut Session, incidents: &[&Incidents]) -> Result<()> {
    const QUARANTINE: &str = "
        INSERT INTO qd_quarantines (chunk_id, verdict, account_id, bar, time, reason, line)
        SELECT * FROM unnest($1, $2, $3, $4, $5, $6, $7) ON CONFLICT DO NOTHING";
    let quarantines: Vec<_> = incidents.iter().flat_map(|incidents| &incidents.quarantines).collect();
    if !quarantines.is_empty() {
        tx.execute(
            QUARANTINE,
            &[
                &column(&quarantines, |q| q.chunk),
                &column(&quarantines, |q| q.verdict),
                &column(&quarantines, |q| q.quarantine.account),
                &column(&quarantines, |q| q.quarantine.bar),
                &column(&quarantines, |q| q.quarantine.time),
                &column(&quarantines, |q| q.quarantine.reason.as_str()),
                &column(&quarantines, |q| q.quarantine.line),
            ],
        )
        .await?;
    }
    write_logs(tx, incidents.iter().flat_map(|incidents| &incidents.logs)).await
}

async fn write_logs<'a>(tx: &mut Session, logs: impl Iterator<Item = &'a LogLine>) -> Result<()> {
    const LOG: &str = "
        WITH tail AS (SELECT account_id, added,
                             coalesce((SELECT max(number) FROM qd_strategy_logs WHERE account_id = a.account_id), 0) AS last
                      FROM unnest($1, $2) a (account_id, added)),
             pruned AS (DELETE FROM qd_strategy_logs l USING tail
                        WHERE l.account_id = tail.account_id AND l.number BETWEEN last - $7 AND last + added - $7)
        INSERT INTO qd_strategy_logs (account_id, number, time, text)
        SELECT account_id, last + place, time, text FROM unnest($3, $4, $5, $6) line (account_id, place, time, text) JOIN tail USING (account_id)";
    let mut by_account = BTreeMap::<AccountId, Vec<_>>::new();
    logs.for_each(|line| by_account.entry(line.account).or_default().push(line));
    if by_account.is_empty() {
        return Ok(());
    }
    for lines in by_account.values_mut() {
        lines.drain(..lines.len().saturating_sub(KEPT_LOG_LINES));
    }
    let lines: Vec<_> = by_account.values().flat_map(|lines| lines.iter().zip(1u64..)).collect();
    tx.plan_afresh();
    tx.execute(
        LOG,
        &[
            &column(by_account.keys(), |account| *account),
            &column(by_account.values(), |lines| lines.len() as u64),
            &column(&lines, |(line, _)| line.account),
            &column(&lines, |(_, place)| *place),
            &column(&lines, |(line, _)| line.time),
            &column(&lines, |(line, _)| line.text.as_str()),
            &(KEPT_LOG_LINES as u64),
        ],
    )
    .await
    .map(drop)
}

/// The strategies of these chunks, each at its bar, that the operator has stopped without waiting for their backlog.
pub(crate) async fn halts(
    session: &mut Session,
    from: &BTreeMap<ChunkId, BarNumber>,
) -> Result<BTreeMap<ChunkId, Vec<(AccountId, BarNumber)>>> {
    const HALTS: &str = "
        SELECT w.chunk, h.* FROM unnest($1, $2) w (chunk, bar),
            LATERAL (SELECT account_id AS account, from_bar FROM qd_halts WHERE chunk_id = w.chunk AND until_bar > w.bar OFFSET 0) h
        WHERE EXISTS (SELECT FROM qd_halts)";
    row! { struct Halt { chunk: ChunkId, account: AccountId, from_bar: BarNumber } }
    let (chunks, bars) = (column(from.keys(), |chunk| *chunk), column(from.values(), |bar| *bar));
    let mut halts = BTreeMap::<ChunkId, Vec<_>>::new();
    for Halt { chunk, account, from_bar } in session.query(HALTS, &[&chunks, &bars]).await? {
        halts.entry(chunk).or_default().push((account, from_bar));
    }
    Ok(halts)
}

/// A resume or an update gives its sweep a clean sheet.
pub(crate) async fn strikes(session: &mut Session) -> Result<Strikes> {
    const STRIKES: &str = "
        SELECT k.sweep_id, sum(k.weight)::integer FROM qd_strikes k, LATERAL (SELECT pardoned_at FROM qd_sweeps WHERE id = k.sweep_id LIMIT 1) w
        WHERE k.struck_at > w.pardoned_at GROUP BY k.sweep_id";
    Ok(Strikes(session.map(STRIKES, &[]).await?))
}

pub(crate) async fn add_strikes(tx: &mut Session, before: &Strikes, after: &Strikes) -> Result<()> {
    let growth = after.0.iter().map(|(sweep, weight)| (*sweep, weight - before.0.get(sweep).unwrap_or(&0)));
    let grown: Vec<_> = growth.filter(|(_, weight)| *weight > 0).collect();
    if !grown.is_empty() {
        tx.execute(
            "INSERT INTO qd_strikes (sweep_id, weight) SELECT * FROM unnest($1, $2)",
            &[&column(&grown, |(sweep, _)| *sweep), &column(&grown, |(_, weight)| *weight)],
        )
        .await?;
    }
    Ok(())
}
