-- Runs after the migrations. It keeps their rows, and makes the procedure that returns to them.

-- As in an installation that has had many chunks, so that a few strategies share one. The next is on shard 1.
UPDATE qd_roster SET last_chunk = 128;

CREATE SCHEMA pristine;
DO $$
DECLARE
    tables text[] := ARRAY(SELECT tablename FROM pg_tables WHERE schemaname = 'public' ORDER BY 1);
    steps text := 'TRUNCATE ' || array_to_string(tables, ', ') || ' RESTART IDENTITY; ALTER SEQUENCE qd_fencing_tokens RESTART;';
    name text;
    copied bigint;
BEGIN
    FOREACH name IN ARRAY tables LOOP
        EXECUTE format('CREATE TABLE pristine.%I AS TABLE public.%1$I', name);
        GET DIAGNOSTICS copied = ROW_COUNT;
        IF copied > 0 THEN
            steps := steps || format('INSERT INTO public.%I TABLE pristine.%1$I;', name);
        END IF;
    END LOOP;
    -- As a replica it checks no foreign key, so the tables' order does not matter.
    EXECUTE format('CREATE PROCEDURE simulated.reset() LANGUAGE plpgsql SET session_replication_role = replica AS %L',
                   'BEGIN ' || steps || ' END');
END $$;
