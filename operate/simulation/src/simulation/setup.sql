-- Runs before the migrations. The search path puts these before PostgreSQL's own.
CREATE SCHEMA simulated;

-- Microseconds since 1970. A sequence, because every transaction sees its latest value.
CREATE SEQUENCE simulated.clock;
SELECT setval('simulated.clock', 1);
CREATE FUNCTION simulated.clock_timestamp() RETURNS timestamptz LANGUAGE plpgsql AS
$$ BEGIN RETURN timestamptz 'epoch' + pg_sequence_last_value('simulated.clock') * interval '1 microsecond'; END $$;
CREATE FUNCTION simulated.now() RETURNS timestamptz LANGUAGE plpgsql STABLE AS
$$ BEGIN RETURN simulated.clock_timestamp(); END $$;

-- What tells the roles that the pooler keeps their prepared statements.
CREATE VIEW simulated.pg_prepared_statements AS SELECT text 'PGBOUNCER_1' AS name, current_query() AS statement;

-- The roles' connections as the pooler knows them, for the statement that evicts a stalled one.
CREATE TABLE simulated.pg_stat_activity (
    pid integer,
    wait_event_type text,
    state_change timestamptz,
    blockers integer[],
    application_name text DEFAULT 'picket simulated',
    usename name DEFAULT current_user,
    datname name DEFAULT current_database(),
    terminated boolean DEFAULT false
);
CREATE FUNCTION simulated.pg_blocking_pids(integer) RETURNS integer[] LANGUAGE sql AS
$$ SELECT blockers FROM simulated.pg_stat_activity WHERE pid = $1 $$;
CREATE FUNCTION simulated.pg_terminate_backend(integer) RETURNS boolean LANGUAGE sql AS
$$ UPDATE simulated.pg_stat_activity SET terminated = true WHERE pid = $1 RETURNING true $$;
