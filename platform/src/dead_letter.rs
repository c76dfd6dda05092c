//! Kafka messages that are no real ones. They are kept for an operator to look at.

use picket_api::DeadLetter;

use crate::db::{Db, Row, column};
use crate::hop::digest;
use crate::kafka::{Kafka, Record, Topic};
use crate::{Result, fields};

const KEPT_LETTERS: i64 = 10_000;
const KEPT_BYTES: usize = 64 << 10;

/// Stores the records, each with its reason, then copies them to the dead-letter topic.
pub async fn bury(db: &Db, kafka: &Kafka, letters: &[(Record, String)]) -> Result<()> {
    const STORE: &str = "
        WITH pruned AS (DELETE FROM qd_dead_letters WHERE id <= (SELECT max(id) FROM qd_dead_letters) - $8)
        INSERT INTO qd_dead_letters (topic, kafka_partition, kafka_offset, digest, reason, size, bytes)
        SELECT * FROM unnest($1, $2, $3, $4, $5, $6, $7) ON CONFLICT DO NOTHING";
    if letters.is_empty() {
        return Ok(());
    }
    let start = |record: &Record| record.bytes[..record.bytes.len().min(KEPT_BYTES)].to_vec();
    db.execute(
        STORE,
        &[
            &column(letters, |(record, _)| record.topic.name()),
            &column(letters, |(record, _)| record.partition),
            &column(letters, |(record, _)| record.offset),
            &column(letters, |(record, _)| digest(&record.bytes)),
            &column(letters, |(_, reason)| reason.as_str()),
            &column(letters, |(record, _)| record.bytes.len() as u32),
            &column(letters, |(record, _)| start(record)),
            &KEPT_LETTERS,
        ],
    )
    .await?;
    for (record, reason) in letters {
        let topic = record.topic.name();
        metrics::counter!("picket_dead_letters_total", "topic" => topic).increment(1);
        tracing::warn!(topic, partition = record.partition, offset = record.offset, reason, "dead letter");
        let source = format!("{topic}:{}:{}", record.partition, record.offset);
        kafka.publish(Topic::DeadLetters, 0, &source, &start(record), &[("reason", reason)]);
    }
    Ok(())
}

/// Newest first. With `id`, only that one.
pub async fn list(db: &Db, id: Option<u64>, limit: u32) -> Result<Vec<DeadLetter>> {
    const LIST: &str = "
        SELECT id, received_at, topic, kafka_partition AS partition, kafka_offset AS offset, reason, size FROM qd_dead_letters
        WHERE $1 IS NULL OR id = $1 ORDER BY id DESC LIMIT $2";
    let letter = |row: &Row| Ok(fields!(row => DeadLetter { id, received_at, topic, partition, offset, reason, size }));
    db.query_with(LIST, &[&id, &limit], letter).await
}

/// The first 64 KiB of a letter.
pub async fn bytes(db: &Db, id: u64) -> Result<Option<Vec<u8>>> {
    db.optional("SELECT bytes FROM qd_dead_letters WHERE id = $1", &[&id]).await
}
