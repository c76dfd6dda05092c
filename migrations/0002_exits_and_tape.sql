-- Prices from 1e-12 to 1e11 -------------------------------------------------------------------------

DROP VIEW qd_marks;
ALTER DOMAIN qd_price RENAME TO qd_narrow_price;
CREATE DOMAIN qd_price AS numeric(30, 18) CHECK (VALUE > 0 AND VALUE <= 100000000000);
CREATE DOMAIN qd_trail AS numeric(9, 8) CHECK (VALUE > 0 AND VALUE < 1);

ALTER TABLE qd_bars ALTER open TYPE qd_price, ALTER high TYPE qd_price, ALTER low TYPE qd_price, ALTER close TYPE qd_price;
ALTER TABLE qd_match_cursors ALTER price TYPE qd_price;
ALTER TABLE qd_trades ALTER price TYPE qd_price;
ALTER TABLE qd_orders
    ALTER limit_price TYPE qd_price, ALTER stop_price TYPE qd_price, ALTER fill_price TYPE qd_price,
    ADD trail qd_trail,
    ADD reduce_only boolean NOT NULL DEFAULT false,
    -- The exits that it makes when it fills.
    ADD stop_loss qd_price, ADD take_profit qd_price, ADD exit_trail qd_trail,
    -- The order whose bracket made this one.
    ADD parent bigint;
DROP DOMAIN qd_narrow_price;

-- Dust at the smallest prices costs less than money's last decimal.
ALTER TABLE qd_positions DROP CONSTRAINT qd_positions_check, ADD CHECK (cost = 0 OR sign(cost) = sign(quantity));

-- A quantity times a price, as the accounts work it out.
CREATE FUNCTION qd_value(quantity numeric, price numeric) RETURNS numeric LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS 'SELECT greatest(least(round(coalesce(quantity * price, 0), 18), 1e19), -1e19)';

-- Marks, and the bars that traders meet -------------------------------------------------------------

-- A timeframe of 2629746 seconds is the calendar month.
CREATE FUNCTION qd_close_time(opened timestamptz, timeframe integer) RETURNS timestamptz LANGUAGE sql STABLE PARALLEL SAFE
AS $$SELECT CASE timeframe WHEN 2629746 THEN (date_trunc('month', opened AT TIME ZONE 'UTC') + interval '1 month') AT TIME ZONE 'UTC'
                           ELSE opened + timeframe * interval '1 second' END$$;

-- A symbol is priced by its newest close on any stream, and on a tie by the finer stream.
CREATE VIEW qd_marks AS
SELECT DISTINCT ON (s.symbol_id) s.symbol_id, s.id AS stream_id, s.timeframe, s.length, s.live_from, b.close AS price,
       qd_close_time(b.time, s.timeframe) AS closed_at
FROM qd_streams s, LATERAL (SELECT close, time FROM qd_bars WHERE stream_id = s.id AND number = s.length - 1 LIMIT 1) b
ORDER BY s.symbol_id, closed_at DESC, s.timeframe;

-- A symbol's tape is those of its bars, on any stream, that brought a newer close when they came.
ALTER TABLE qd_bars
    ADD on_tape boolean NOT NULL DEFAULT true,
    -- Up to this time inside the bar, another stream was on the tape.
    ADD clipped_at timestamptz;
ALTER TABLE qd_streams
    -- The close of its last bar that is on the tape.
    ADD taped_until timestamptz,
    -- How long after its close the last live bar came.
    ADD lateness interval NOT NULL DEFAULT '0',
    -- Bars up to this time have prices rounded to 10 decimals and, if daily, the instants of their files.
    ADD format_1_until timestamptz;

WITH arrival AS (
    SELECT b.stream_id, b.number, qd_close_time(b.time, s.timeframe) AS closed_at,
           max(qd_close_time(b.time, s.timeframe)) OVER (
               PARTITION BY s.symbol_id ORDER BY b.accepted_at, qd_close_time(b.time, s.timeframe), s.timeframe
               ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS newest
    FROM qd_streams s JOIN qd_bars b ON b.stream_id = s.id
    WHERE s.symbol_id IN (SELECT symbol_id FROM qd_streams WHERE length > 0 GROUP BY 1 HAVING count(*) > 1)),
newer AS (
    SELECT a.*, lag(a.stream_id) OVER (PARTITION BY s.symbol_id ORDER BY a.closed_at) AS stream_before
    FROM arrival a JOIN qd_streams s ON s.id = a.stream_id WHERE a.closed_at > a.newest OR a.newest IS NULL),
clipped AS (
    UPDATE qd_bars b SET clipped_at = n.newest FROM newer n
    WHERE (b.stream_id, b.number) = (n.stream_id, n.number) AND n.stream_before <> n.stream_id AND b.time < n.newest)
UPDATE qd_bars b SET on_tape = false FROM arrival a
WHERE (b.stream_id, b.number) = (a.stream_id, a.number) AND a.closed_at <= a.newest;

UPDATE qd_streams s SET format_1_until = (SELECT max(time) FROM qd_bars WHERE stream_id = s.id), taped_until = (
    SELECT qd_close_time(time, s.timeframe) FROM qd_bars WHERE stream_id = s.id AND on_tape ORDER BY number DESC LIMIT 1);

-- Replays -------------------------------------------------------------------------------------------

-- Each chunk's state when the rules last changed. `verify --replay` reruns from it.
CREATE TABLE qd_bases (
    chunk_id bigint PRIMARY KEY,
    -- The last batch of its shard that the state has had, and the first bar that it has not.
    batch bigint NOT NULL,
    next_bar bigint NOT NULL,
    format smallint NOT NULL,
    state bytea NOT NULL
);
