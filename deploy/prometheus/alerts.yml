# Every dispatcher reports the same values from PostgreSQL, hence `max`. Each alert has an entry in docs/monitoring.md.
groups:
  - name: picket
    rules:
      # The age, because the dispatcher stops cutting batches for a shard that is far behind, which caps their count.
      - alert: PicketBacklogGrowing
        expr: max by (fleet) (picket_backlog_age_seconds) > 30
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Fleet {{ $labels.fleet }} is {{ $value | humanizeDuration }} behind"

      - alert: PicketStrategiesBehind
        expr: max(picket_arrears_age_seconds) > 60
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Some strategies are {{ $value | humanizeDuration }} behind their bars"

      - alert: PicketShardStuck
        expr: max(picket_stuck_shards) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} shards cannot read their stored data"

      - alert: PicketKafkaBatchUndecodable
        expr: sum(increase(picket_kafka_undecodable_total[2m])) > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: A Kafka partition waits at a batch that cannot be decoded

      - alert: PicketShardWithoutOwner
        expr: max by (fleet) (picket_unowned_shards) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} shards of fleet {{ $labels.fleet }} have no worker"

      - alert: PicketGatewayStuck
        expr: max(picket_hop_backlog_age_seconds{hop="intents"}) > 30
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Orders have waited {{ $value | humanizeDuration }} for the gateway"

      - alert: PicketLedgerStuck
        expr: max(picket_hop_backlog_age_seconds{hop="trades"}) > 30
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Trades have waited {{ $value | humanizeDuration }} for the ledger"

      - alert: PicketBooksNotZeroSum
        expr: min(picket_books_balanced) == 0
        labels: {severity: critical}
        annotations:
          summary: The books do not sum to zero

      - alert: PicketDeadLetters
        expr: max(picket_dead_letters_recent) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} messages were set aside in the last 15 minutes"

      - alert: PicketShadowDiffers
        expr: max by (fleet) (picket_shadow_differences) > 0
        labels: {severity: warning}
        annotations:
          summary: "Fleet {{ $labels.fleet }} disagrees on {{ $value }} strategies"

      - alert: PicketFeedStale
        expr: max(picket_stale_streams) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} live streams have stopped getting bars"

      - alert: PicketStrategyDisputed
        expr: max(picket_disputed_strategies) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} strategies disagree with the gateway's book"

      # Most alerts above are blind without a dispatcher.
      - alert: PicketRoleMissing
        expr: >-
          absent(up{role="dispatcher"}) or absent(up{role="order-gateway"})
          or absent(up{role="ledger"}) or absent(up{role="api"})
          or max by (role) (up{job="picket"}) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No {{ $labels.role }} answers"

      # While PostgreSQL is away, the values that come from it stand still.
      - alert: PicketTaskFailing
        expr: max by (role, task) (picket_task_failing) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.role }} keeps retrying its task {{ $labels.task }}"
