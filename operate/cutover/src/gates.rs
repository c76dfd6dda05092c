//! The five gates. Each looks for evidence of success, so a fleet that has done nothing passes none.

use std::collections::BTreeMap;
use std::time::Duration;

use picket_api::{Gate, Gates};
use picket_evaluator::{Build, EVIDENCE_KEPT, live_builds};
use picket_figures::display::counted;
use picket_platform::db::{Db, Session, column};
use picket_platform::worker::Fleet;
use picket_platform::{probe, row};
use picket_trading::{Shard, Time};

use crate::{Error, Result};

pub const DEFAULT_WINDOW: Duration = Duration::from_secs(600);
/// A batch of this age should be done.
const DUE: Duration = Duration::from_secs(30);
const PROBE_VALID: Duration = Duration::from_secs(60);
const SHARDS_LISTED: usize = 8;

/// The evidence for a pass, or for a failure.
type Evidence = std::result::Result<String, String>;

pub(crate) fn refusal(Gates { fleet, gates, .. }: &Gates) -> String {
    let failed = gates.iter().filter(|gate| !gate.ok).map(|gate| format!("\n  {}: {}", gate.name, gate.evidence));
    format!("`{fleet}` gets more shards only when all gates pass, or with --force:{}", failed.collect::<String>())
}

/// Probes the fences, then judges the gates.
pub async fn check(db: &Db, fleet: &Fleet, window: Duration) -> Result<Gates> {
    if window < Duration::from_secs(1) || window > EVIDENCE_KEPT {
        return Err(Error::Invalid("the window must be from 1 second to 24 hours".into()));
    }
    let probe = probe::send(db, fleet).await?;
    Ok(judge(db, fleet, window, Some(probe)).await?)
}

/// Judges the gates by the last probe, and changes nothing.
pub async fn gates(db: &Db, fleet: &Fleet, window: Duration) -> picket_platform::Result<Gates> {
    judge(db, fleet, window, None).await
}

async fn judge(db: &Db, fleet: &Fleet, window: Duration, probe: Option<i64>) -> picket_platform::Result<Gates> {
    let mut session = db.snapshot().await?;
    let builds = live_builds(&mut session, fleet.as_str()).await?;
    let mut case = Case { session, fleet: fleet.as_str(), builds };
    let findings = [
        ("Dispatched equals completed", case.keeps_up(window).await?),
        ("Duplicate, restart, rebalance and expired-lease tests pass", case.drilled().await?),
        ("State restores on another evaluator", case.restores().await?),
        ("Fencing is enforced", case.fenced(probe).await?),
        ("The switch can move a subset and roll it back", case.reversible().await?),
    ];
    let gate = |(name, finding): (&str, Evidence)| Gate {
        name: name.into(),
        ok: finding.is_ok(),
        evidence: finding.unwrap_or_else(|against| against),
    };
    let gates = Vec::from(findings.map(gate));
    Ok(Gates { fleet: fleet.to_string(), ok: gates.iter().all(|gate| gate.ok), gates })
}

struct Case<'a> {
    session: Session,
    fleet: &'a str,
    /// Of the fleet's live workers. What other builds did is no evidence.
    builds: Vec<Build>,
}

impl Case<'_> {
    /// Comparisons speak for one build, so they prove nothing about a fleet that runs several.
    fn sole_build(&self) -> Evidence {
        match &self.builds[..] {
            [build] => Ok(build.id.clone()),
            [] => Err(self.no_worker()),
            builds => {
                Err(format!("its workers run different builds: {}", column(builds, |b| b.id.as_str()).join(", ")))
            }
        }
    }

    fn no_worker(&self) -> String {
        format!("`{}` has no live worker", self.fleet)
    }

    async fn keeps_up(&mut self, window: Duration) -> picket_platform::Result<Evidence> {
        // Everything before a shard's first young batch is due, the pruned ones too.
        const DUE_BATCHES: &str = "
            SELECT sum(due)::bigint AS dispatched, sum(least(coalesce(c.applied, 0), due))::bigint AS completed
            FROM qd_strategy_shard_leases l
            JOIN qd_hop_heads h ON h.hop = 'batches' AND h.shard = l.shard
            LEFT JOIN qd_hop_cursors c ON c.hop = 'batches' AND c.shard = l.shard
                                      AND c.lane = CASE l.role WHEN 'shadow' THEN l.fleet ELSE '' END,
            LATERAL (SELECT coalesce(min(number) - 1, h.sent) AS due FROM qd_messages
                     WHERE hop = 'batches' AND shard = l.shard AND stored_at > now() - $2 * interval '1 second') m
            WHERE l.fleet = $1";
        const FAULTS: &str = "
            SELECT (SELECT count(*) FROM qd_standing_differences WHERE concerns = $1) AS differences,
                   (SELECT max(skipped_at) FROM qd_shadow_shards
                    WHERE fleet = $1 AND build = $2 AND skipped_at > now() - $3 * interval '1 second') AS skipped_at";
        const WORK: &str = "
            SELECT extract(epoch FROM now() - first_at)::float8 AS began, extract(epoch FROM now() - last_at)::float8 AS ended,
                   batches, evaluations
            FROM qd_shadow_work WHERE fleet = $1 AND build = $2 AND last_at > now() - $3 * interval '1 second' ORDER BY first_at";
        const OBSERVED: &str = "
            SELECT extract(epoch FROM now() - min(first_at))::float8 FROM qd_shadow_work WHERE fleet = $1 AND build = $2";
        row! { struct DueBatches { dispatched: u64, completed: u64 } }
        row! { struct Lapses { differences: u64, skipped_at: Option<Time> } }
        row! { struct Spell { began: f64, ended: f64, batches: u64, evaluations: u64 } }
        let build = self.sole_build();
        let (id, seconds) = (build.as_deref().unwrap_or_default(), window.as_secs_f64());
        let Lapses { differences, skipped_at } = self.session.one(FAULTS, &[&self.fleet, &id, &seconds]).await?;
        let DueBatches { dispatched, completed } =
            self.session.one(DUE_BATCHES, &[&self.fleet, &DUE.min(window).as_secs_f64()]).await?;
        let work: Vec<Spell> = self.session.query(WORK, &[&self.fleet, &id, &seconds]).await?;
        let observed: Option<f64> = self.session.one(OBSERVED, &[&self.fleet, &id]).await?;

        let mut against = Vec::from_iter(build.err());
        if differences > 0 {
            let differences = counted(differences, "strategy differs", "strategies differ");
            against.push(format!("{differences} (see `picket cutover diff {}`)", self.fleet));
        }
        if completed < dispatched {
            against.push(format!("{dispatched} batches are due and only {completed} completed"));
        }
        against.extend(skipped_at.map(|at| format!("it fell behind and skipped batches at {at:.0}")));
        let pause = longest_pause(seconds, work.iter().map(|spell| (spell.began, spell.ended)));
        match observed {
            None => against.push("no work has been compared yet".into()),
            Some(observed) if observed < seconds => {
                against.push(format!("it has been compared for {} s of the {seconds} s needed", observed.floor()));
            }
            _ if pause > seconds / 2.0 => {
                against.push(format!("work was not sustained: none for {pause:.0} s of the last {seconds} s"));
            }
            _ => {}
        }
        if !against.is_empty() {
            return Ok(Err(against.join("; ")));
        }
        let batches: u64 = work.iter().map(|spell| spell.batches).sum();
        let evaluations: u64 = work.iter().map(|spell| spell.evaluations).sum();
        Ok(Ok(format!(
            "all {dispatched} due batches completed; {batches} batches with {evaluations} evaluations compared \
             over at least {seconds} s, with no difference and none skipped"
        )))
    }

    async fn drilled(&mut self) -> picket_platform::Result<Evidence> {
        const DRILL: &str = "SELECT passed, summary, recorded_at AS at FROM qd_drills WHERE build = $1";
        row! { struct Drilled { passed: bool, summary: String, at: Time } }
        let mut passes = Vec::new();
        for Build { id, .. } in &self.builds {
            match self.session.optional(DRILL, &[id]).await? {
                Some(Drilled { passed: true, summary, at }) => {
                    passes.push(format!("build {id} passed a drill at {at:.0} ({summary})"))
                }
                Some(Drilled { passed: false, summary, at }) => {
                    return Ok(Err(format!("build {id} failed its drill at {at:.0} ({summary})")));
                }
                None => return Ok(Err(format!("no drill of build {id}; run `picket drill --record` with that build"))),
            }
        }
        Ok(if passes.is_empty() { Err(self.no_worker()) } else { Ok(passes.join("; ")) })
    }

    async fn restores(&mut self) -> picket_platform::Result<Evidence> {
        // On a shard that the fleet already runs, the agreement of the fleet that it replaced shows the same.
        const SHARDS: &str = "
            SELECT l.shard, EXISTS (SELECT FROM qd_shadow_shards s WHERE s.shard = l.shard AND s.restored AND (
                                        s.fleet = l.fleet AND s.build = $2
                                        OR l.role = 'authoritative' AND s.fleet = l.taken_from AND s.in_step AND s.compared > 0))
                   AND l.shard NOT IN (SELECT chunk_id % 128 FROM qd_standing_differences WHERE concerns = $1)
            FROM qd_strategy_shard_leases l
            WHERE l.fleet = $1 AND l.shard IN (SELECT shard FROM qd_subscriptions) ORDER BY l.shard";
        let build = match self.sole_build() {
            Ok(build) => build,
            against => return Ok(against),
        };
        let shards: BTreeMap<Shard, bool> = self.session.map(SHARDS, &[&self.fleet, &build]).await?;
        let lacking = column(shards.iter().filter(|(_, shown)| !**shown), |(shard, _)| shard.to_string());
        let in_use = counted(shards.len() as u64, "shard", "shards");
        Ok(match lacking.len() {
            _ if shards.is_empty() => Err("no shard is in use yet".into()),
            0 => Ok(format!("it restored another worker's checkpoint and went on to agree on the {in_use} in use")),
            count => Err(format!(
                "no agreement after a restore on {count} of the {in_use} in use: {}{}",
                lacking[..count.min(SHARDS_LISTED)].join(", "),
                if count > SHARDS_LISTED { ", ..." } else { "" }
            )),
        })
    }

    async fn fenced(&mut self, probe: Option<i64>) -> picket_platform::Result<Evidence> {
        const PROBE: &str = "
            SELECT evaluator_held AS evaluator, gateway_held AS gateway, asked_at AS at FROM qd_fence_probes
            WHERE fleet = $1 AND id = coalesce($2, id) AND asked_at > now() - $3 * interval '1 second' ORDER BY id DESC LIMIT 1";
        row! { struct Probed { evaluator: Option<bool>, gateway: Option<bool>, at: Time } }
        let found = self.session.optional(PROBE, &[&self.fleet, &probe, &PROBE_VALID.as_secs_f64()]).await?;
        let Some(Probed { evaluator, gateway, at }) = found else {
            return Ok(Err(format!("no recent probe; `picket cutover check {}` sends one", self.fleet)));
        };
        let fault = |(who, held)| match held {
            Some(true) => None,
            Some(false) => Some(format!("{who} accepted an old token")),
            None => Some(format!("{who} did not answer the probe")),
        };
        let against: Vec<_> =
            [("the fleet", evaluator), ("the gateway", gateway)].into_iter().filter_map(fault).collect();
        Ok(match against.is_empty() {
            true => Ok(format!("at {at:.0} a worker's commit fence and the gateway both refused an old token")),
            false => Err(against.join("; ")),
        })
    }

    async fn reversible(&mut self) -> picket_platform::Result<Evidence> {
        const OTHERS: &str = "
            SELECT name FROM qd_fleets WHERE name <> $1 AND EXISTS (
                SELECT FROM qd_strategy_shard_leases WHERE role = 'authoritative' AND (fleet = name OR fleet = $1 AND taken_from = name))
            ORDER BY name";
        if self.builds.is_empty() {
            return Ok(Err(self.no_worker()));
        }
        let others: Vec<String> = self.session.query(OTHERS, &[&self.fleet]).await?;
        if others.is_empty() {
            return Ok(Err("there is no other fleet to take shards from or give them back to".into()));
        }
        let written: u16 = self.session.one("SELECT format FROM qd_installation", &[]).await?;
        for fleet in others.iter().map(String::as_str).chain([self.fleet]) {
            let builds = live_builds(&mut self.session, fleet).await?;
            if builds.is_empty() {
                return Ok(Err(format!("`{fleet}` has no live worker")));
            }
            if let Some(old) = builds.iter().find(|build| build.format < written) {
                return Ok(Err(format!(
                    "`{fleet}` reads formats up to {}, but format {written} is written",
                    old.format
                )));
            }
        }
        Ok(Ok(format!(
            "`{}` and `{}` have live workers, and all read format {written}, which is written",
            self.fleet,
            others.join("`, `")
        )))
    }
}

/// The longest time without work in the last `window` seconds. Spells are the ages of their start
/// and end, oldest start first, and may overlap.
fn longest_pause(window: f64, spells: impl Iterator<Item = (f64, f64)>) -> f64 {
    let (mut covered_to, mut longest) = (window, 0.0_f64);
    for (start, end) in spells {
        longest = longest.max(covered_to - start);
        covered_to = covered_to.min(end);
    }
    longest.max(covered_to)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_is_found_at_either_end_and_in_the_middle() {
        let pause = |spells: &[(f64, f64)]| longest_pause(600.0, spells.iter().copied());
        assert_eq!(pause(&[]), 600.0);
        assert_eq!(pause(&[(620.0, 590.0)]), 590.0);
        assert_eq!(pause(&[(50.0, 1.0)]), 550.0);
        assert_eq!(pause(&[(610.0, 500.0), (560.0, 540.0), (100.0, 0.0)]), 400.0);
    }
}
