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
FROM qd_streams s, LATERAL (SELECT close, time FROM qd_bars WHERE stream_id = s.id ORDER BY number DESC LIMIT 1) b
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

-- Splits, dividends and other columns ---------------------------------------------------------------

CREATE DOMAIN qd_split AS numeric(25, 18) CHECK (VALUE > 0);

ALTER TABLE qd_bars
    ADD split qd_split,
    ADD dividend qd_price,
    -- The number of the stream's latest bar with a split, up to this one.
    ADD last_split bigint NOT NULL DEFAULT 0,
    -- A JSON object: the last value, up to this bar, of each other column that the stream has had.
    ADD columns text;

-- Entries that no order made. They share their numbers with the account's trades.
CREATE TABLE qd_adjustments (
    account_id bigint,
    number bigint CHECK (number > 0),
    time timestamptz NOT NULL,
    -- 0 for interest, here and in `qd_positions` and `qd_house`.
    symbol_id integer NOT NULL,
    split qd_split,
    dividend qd_price,
    quantity qd_quantity NOT NULL,
    cash qd_money NOT NULL,
    PRIMARY KEY (account_id, number),
    CHECK (num_nonnulls(split, dividend, nullif(symbol_id = 0, false)) = 1)
);

ALTER TABLE qd_positions
    ADD adjustments bigint NOT NULL DEFAULT 0,
    -- The cash of its adjustments, which adds to the account's.
    ADD income qd_money NOT NULL DEFAULT 0,
    -- The time of its last entry. It is in the shares of that time.
    ADD as_of timestamptz NOT NULL DEFAULT '0001-01-01Z',
    DROP CONSTRAINT qd_positions_trades_check, ADD CHECK (trades + adjustments > 0);

-- Marks for positions that a split has yet to reach -------------------------------------------------

-- A strategy's, whose stream brings its splits. A trader's come from the tape.
ALTER TABLE qd_accounts ADD timeframe integer;
UPDATE qd_accounts a SET timeframe = t.timeframe
FROM qd_strategies s JOIN qd_sweeps w ON w.id = s.sweep_id JOIN qd_streams t ON t.id = w.stream_id WHERE s.account_id = a.id;

CREATE INDEX qd_bars_splits ON qd_bars (stream_id, time) WHERE split IS NOT NULL;
CREATE AGGREGATE qd_product (numeric) (SFUNC = numeric_mul, STYPE = numeric, PARALLEL = SAFE);

-- Rounds as `Price::nearest` does.
CREATE FUNCTION qd_nearest_price(exact numeric) RETURNS numeric LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS 'SELECT greatest(least(round(exact, CASE WHEN exact < 0.001 THEN 18 WHEN exact > 1e7 THEN 8 ELSE 10 END), 1e11), 1e-12)';

-- For each split that the accounts of a timeframe get, the symbol's mark in the shares from before it. Past the end of
-- their own stream, the tape tells what is coming. A clipped bar may only repeat another stream's split.
CREATE VIEW qd_split_marks AS
SELECT s.symbol_id, a.timeframe, b.time AS split_at,
       qd_nearest_price(m.price * qd_product(b.split) OVER (PARTITION BY s.symbol_id, a.timeframe ORDER BY b.time DESC)) AS price
FROM qd_streams s JOIN qd_bars b ON b.stream_id = s.id AND b.split IS NOT NULL,
     LATERAL (SELECT price FROM qd_marks WHERE symbol_id = s.symbol_id) m,
     LATERAL (SELECT o.timeframe, qd_close_time(last.time, o.timeframe) AS ends_at
              FROM qd_streams o, LATERAL (SELECT time FROM qd_bars WHERE stream_id = o.id AND number = o.length - 1 LIMIT 1) last
              WHERE o.symbol_id = s.symbol_id
              UNION ALL SELECT NULL, '-infinity') a
WHERE a.timeframe = s.timeframe OR (b.on_tape AND b.clipped_at IS NULL AND b.time >= a.ends_at);

-- The first split that a position has yet to get, if there is one.
CREATE FUNCTION qd_next_split(held qd_positions) RETURNS SETOF qd_split_marks LANGUAGE sql STABLE PARALLEL SAFE
AS $$SELECT * FROM qd_split_marks
     WHERE symbol_id = held.symbol_id AND split_at > held.as_of AND held.quantity <> 0
       AND timeframe IS NOT DISTINCT FROM (SELECT timeframe FROM qd_accounts WHERE id = held.account_id)
     ORDER BY split_at LIMIT 1$$;

-- Universes -----------------------------------------------------------------------------------------

-- A stream without a symbol is a universe, and its length counts moments.
ALTER TABLE qd_streams
    ALTER symbol_id DROP NOT NULL,
    -- Its source has sent every bar that opened up to this time.
    ADD passed_until timestamptz;

-- Each belongs to one sweep.
CREATE TABLE qd_universes (
    stream_id integer PRIMARY KEY REFERENCES qd_streams,
    -- In seconds: how long after its first live bar a moment closes without the others.
    grace integer NOT NULL CHECK (grace >= 0),
    -- Its symbols that have not been removed.
    size integer NOT NULL,
    -- The time of its last moment or, before the first, of the newest bar that its symbols had.
    closed_until timestamptz,
    -- The moment that is open, the streams that it waited for when it was last looked at, and the end of its grace.
    open_time timestamptz,
    awaited integer[] NOT NULL DEFAULT '{}',
    due_at timestamptz
) WITH (fillfactor = 50);

CREATE TABLE qd_listings (
    universe_id integer REFERENCES qd_universes,
    place integer CHECK (place >= 0),
    stream_id integer NOT NULL REFERENCES qd_streams,
    -- The first moment since it was last added.
    first_moment bigint NOT NULL,
    removed boolean NOT NULL DEFAULT false,
    PRIMARY KEY (universe_id, place),
    UNIQUE (stream_id, universe_id)
);

CREATE TABLE qd_moments (
    stream_id integer,
    number bigint CHECK (number >= 0),
    time timestamptz NOT NULL,
    accepted_at timestamptz NOT NULL,
    format smallint NOT NULL,
    moment bytea NOT NULL,
    PRIMARY KEY (stream_id, number),
    UNIQUE (stream_id, time)
);

-- What any stream counts: a symbol's bars, or a universe's moments.
CREATE VIEW qd_stream_times AS
SELECT stream_id, number, time, accepted_at FROM qd_bars
UNION ALL SELECT stream_id, number, time, accepted_at FROM qd_moments;

-- Terms, and orders that fill in parts --------------------------------------------------------------

CREATE DOMAIN qd_ratio AS numeric(10, 6) CHECK (VALUE >= 0);

ALTER TABLE qd_accounts
    ADD leverage qd_ratio NOT NULL DEFAULT 1,
    ADD maintenance_margin qd_ratio,
    ADD interest qd_ratio NOT NULL DEFAULT 0,
    ADD lot qd_quantity CHECK (lot > 0),
    ADD volume_share qd_ratio;

ALTER TABLE qd_orders
    -- Why Picket made it, where the account did not ask for just this order.
    ADD purpose text,
    -- A split has changed its quantities and prices.
    ADD rescaled boolean NOT NULL DEFAULT false,
    DROP CONSTRAINT qd_orders_check,
    ADD CHECK (CASE status
        WHEN 'filled' THEN filled_quantity IS NOT DISTINCT FROM quantity AND reason IS NULL
        WHEN 'rejected' THEN filled_quantity IS NULL AND reason IS NOT NULL
        ELSE status IN ('open', 'cancelling', 'expired', 'cancelled') AND coalesce(abs(filled_quantity), 0) < abs(quantity)
             AND (reason IS NOT NULL) = (status = 'cancelled')
    END AND (filled_quantity IS NULL) = (fill_price IS NULL));

-- A trader's events ---------------------------------------------------------------------------------

ALTER TABLE qd_account_events
    -- Its number among the account's events of both kinds.
    ADD place bigint,
    -- What can change in an order, as it was.
    ADD quantity qd_quantity, ADD limit_price qd_price, ADD stop_price qd_price,
    ADD stop_loss qd_price, ADD take_profit qd_price, ADD filled_quantity qd_quantity, ADD fill_price qd_price;
UPDATE qd_account_events e
SET place = e.number, quantity = o.quantity, limit_price = o.limit_price, stop_price = o.stop_price,
    filled_quantity = CASE e.status WHEN o.status THEN o.filled_quantity END,
    fill_price = CASE e.status WHEN o.status THEN o.fill_price END
FROM qd_orders o WHERE (o.account_id, o.number) = (e.account_id, e.order_number);
ALTER TABLE qd_account_events ALTER place SET NOT NULL, ALTER quantity SET NOT NULL, ADD UNIQUE (account_id, place);

-- Each change of a trader's cash or positions.
CREATE TABLE qd_portfolio_events (
    account_id bigint,
    place bigint,
    cause text NOT NULL,
    time timestamptz NOT NULL,
    symbol_id integer NOT NULL,
    order_number bigint,
    quantity_change qd_quantity NOT NULL,
    cash_change qd_money NOT NULL,
    -- Afterwards.
    position qd_quantity NOT NULL,
    cash qd_money NOT NULL,
    PRIMARY KEY (account_id, place)
);

ALTER TABLE qd_trader_books ADD last_place bigint NOT NULL DEFAULT 0;
UPDATE qd_trader_books SET last_place = last_event;

-- Sharing the fleet ---------------------------------------------------------------------------------

-- The work that it makes for its receiver, in the units of `Load`.
ALTER TABLE qd_messages ADD load bigint NOT NULL DEFAULT 0;
UPDATE qd_messages SET load = octet_length(bytes) WHERE hop <> 'batches';

-- What a chunk has been sent and has not run: bars up to `end_bar`, and the last so many of its commands.
-- Accounts below `next_account` have had `next_bar`.
CREATE TYPE qd_arrear AS (chunk_id bigint, sweep_id bigint, stream_id integer, next_bar bigint, next_account bigint,
                          end_bar bigint, commands integer);
-- The whole shard's, after this batch.
ALTER TABLE qd_event_inbox ADD arrears qd_arrear[];
ALTER TABLE qd_bases ADD next_account bigint NOT NULL DEFAULT 0, ADD commands integer NOT NULL DEFAULT 0;

-- Each shard that has arrears now.
CREATE VIEW qd_shard_arrears AS
SELECT c.shard, c.applied, i.arrears
FROM qd_hop_cursors c,
     LATERAL (SELECT arrears FROM qd_event_inbox WHERE lane = '' AND shard = c.shard AND number = c.applied LIMIT 1) i
WHERE c.hop = 'batches' AND c.lane = '' AND c.applied > 0 AND i.arrears IS NOT NULL;

-- Strategies that are to make no more calls, though their `Stop` is only for `until_bar`.
CREATE TABLE qd_halts (
    chunk_id bigint,
    account_id bigint,
    until_bar bigint NOT NULL,
    -- For a recomputation, the bar on which it took effect the first time.
    from_bar bigint NOT NULL DEFAULT 0,
    PRIMARY KEY (chunk_id, account_id)
);

-- Each worker's costliest strategies, as rates over the last seconds.
CREATE UNLOGGED TABLE qd_strategy_costs (
    worker text,
    account_id bigint,
    cores float8 NOT NULL,
    orders_per_second float8 NOT NULL,
    PRIMARY KEY (worker, account_id)
);

-- Why a shard could not get past a cursor.
CREATE UNLOGGED TABLE qd_shard_faults (
    hop qd_hop,
    shard qd_shard,
    applied bigint NOT NULL,
    reason text NOT NULL,
    since timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (hop, shard)
);

CREATE VIEW qd_stuck_shards AS
SELECT f.* FROM qd_shard_faults f JOIN qd_hop_cursors c USING (hop, shard, applied) WHERE c.lane = '';

-- Where the symbols' cursors stood when a book could not be read. It has yet to meet the bars since.
CREATE TABLE qd_missed_bars (
    account_id bigint,
    symbol_id integer,
    closed_at timestamptz NOT NULL,
    price qd_price NOT NULL,
    since timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (account_id, symbol_id)
);

-- Archiving, deleting and mending -------------------------------------------------------------------

-- Rises when stored history changes, so that whoever keeps a copy reads it again.
ALTER TABLE qd_feed ADD rewrites bigint NOT NULL DEFAULT 0;

-- It counts those that are not archived, and goes once the others have left their chunks.
ALTER TABLE qd_subscriptions DROP CONSTRAINT qd_subscriptions_strategies_check, ADD CHECK (strategies >= 0);
-- It has been sent its `Archive`.
ALTER TABLE qd_strategies ADD dismissed boolean NOT NULL DEFAULT false;
CREATE INDEX qd_accounts_archived ON qd_accounts (name) WHERE archived;

-- What `closed_until` was before the first moment.
ALTER TABLE qd_universes ADD began_after timestamptz;

-- Each time that a symbol joined a universe or left it, so that its moments can be lined up again.
CREATE TABLE qd_listing_changes (
    id bigint GENERATED ALWAYS AS IDENTITY,
    universe_id integer,
    place integer NOT NULL,
    from_moment bigint NOT NULL,
    removed boolean NOT NULL,
    PRIMARY KEY (universe_id, id)
);

-- What an account's pruned entries came to, as in `qd_positions`. They are its first ones, without a gap.
CREATE TABLE qd_carried (
    account_id bigint,
    symbol_id integer,
    trades bigint NOT NULL,
    adjustments bigint NOT NULL,
    quantity qd_quantity NOT NULL,
    cost qd_money NOT NULL,
    realised qd_money NOT NULL,
    charges qd_money NOT NULL,
    income qd_money NOT NULL,
    -- Of the last of those entries, and the highest order that one of them filled.
    as_of timestamptz NOT NULL,
    last_order bigint NOT NULL,
    PRIMARY KEY (account_id, symbol_id)
);

CREATE TABLE qd_pruned_orders (
    account_id bigint PRIMARY KEY,
    orders bigint NOT NULL,
    last_order bigint NOT NULL,
    -- A trader's events are gone up to these.
    last_event bigint NOT NULL,
    last_place bigint NOT NULL
);

-- Who mended or deleted what, when and why.
CREATE TABLE qd_acts (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    at timestamptz NOT NULL,
    operator text NOT NULL,
    reason text NOT NULL,
    kind text NOT NULL,
    subject text NOT NULL,
    -- As the API shows them.
    extent json NOT NULL,
    changes json NOT NULL
);

-- Rolling upgrades ----------------------------------------------------------------------------------

-- The oldest schema version whose builds may go on running after this migration. Null is its own.
ALTER TABLE qd_migrations ADD runs_from integer;
-- What every process writes.
ALTER TABLE qd_installation ADD format smallint NOT NULL DEFAULT 2;

-- Each format here is the newest that a build reads.
ALTER TABLE qd_worker_builds RENAME message_format TO format;
ALTER TABLE qd_worker_builds DROP state_format;

CREATE UNLOGGED TABLE qd_processes (
    id text PRIMARY KEY,
    role text NOT NULL,
    format smallint NOT NULL,
    expires_at timestamptz NOT NULL
) WITH (fillfactor = 10);

-- A fleet counts until it is retired, even without a worker, since it may be given its shards back.
CREATE VIEW qd_readers AS
SELECT role AS reader, format FROM qd_processes WHERE expires_at > now()
UNION ALL SELECT 'fleet ' || fleet, format FROM qd_worker_builds JOIN qd_current_builds USING (fleet, build);

-- Strategies' books, eight to a row -----------------------------------------------------------------

-- Neighbours in a sweep tend to trade on the same bars. A page has the accounts from `page * 8` on that are on its shard,
-- which are all of one chunk. A strategy has no book until its first intent.
CREATE TABLE qd_book_pages (
    shard qd_shard,
    page bigint,
    stream_id integer NOT NULL,
    format smallint NOT NULL,
    books bytea[] NOT NULL CHECK (cardinality(books) = 8),
    PRIMARY KEY (shard, page)
) WITH (fillfactor = 50, toast_tuple_target = 4096);
ALTER TABLE qd_book_pages ALTER books SET STORAGE EXTERNAL;
INSERT INTO qd_book_pages
SELECT p.*, ARRAY(SELECT (SELECT book FROM qd_strategy_books WHERE shard = p.shard AND account_id = page * 8 + slot)
                  FROM generate_series(0, 7) slot ORDER BY slot)
FROM (SELECT DISTINCT shard, account_id / 8 AS page, stream_id, format FROM qd_strategy_books) p;
DROP TABLE qd_strategy_books;

-- Of strategies that have left their chunks.
CREATE TABLE qd_retired_books (
    account_id bigint PRIMARY KEY,
    -- It meets no bar from this one on.
    retired_bar bigint NOT NULL,
    format smallint NOT NULL,
    book bytea NOT NULL
);

CREATE FUNCTION qd_strategy_book(own_shard bigint, account bigint) RETURNS TABLE (format smallint, book bytea)
LANGUAGE sql STABLE PARALLEL SAFE
AS $$SELECT format, books[account % 8 + 1] FROM qd_book_pages
     WHERE shard = own_shard AND page = account / 8 AND books[account % 8 + 1] IS NOT NULL
     UNION ALL SELECT format, book FROM qd_retired_books WHERE account_id = account$$;

-- Opening accounts beside the feed ------------------------------------------------------------------

-- Whoever opens accounts locks this row first, and the feed's only at the end. So ids are committed in order.
CREATE TABLE qd_roster (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    last_account bigint NOT NULL,
    last_chunk bigint NOT NULL
) WITH (fillfactor = 10);
INSERT INTO qd_roster (last_account, last_chunk) SELECT last_account, last_chunk FROM qd_feed;
ALTER TABLE qd_feed DROP last_account, DROP last_chunk;

-- It is now only the feed's revision when the account was archived.
ALTER TABLE qd_accounts ALTER revision DROP NOT NULL;
DROP INDEX qd_accounts_revision_idx;
CREATE INDEX ON qd_accounts (revision) WHERE archived;

-- A sweep and its script are written after its strategies, and checking each row would hold the feed's lock for seconds.
ALTER TABLE qd_strategies
    DROP CONSTRAINT qd_strategies_account_id_fkey,
    DROP CONSTRAINT qd_strategies_sweep_id_fkey,
    DROP CONSTRAINT qd_strategies_script_fkey;

-- Plans that are kept -------------------------------------------------------------------------------

-- Their sizes hardly change, and the first plans should know them.
ANALYZE qd_hop_heads, qd_hop_cursors, qd_strategy_shard_leases;
