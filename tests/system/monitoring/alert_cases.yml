# For `promtool test rules`. Series have one value a minute.
rule_files: [../../../deploy/prometheus/alerts.yml]
evaluation_interval: 15s

tests:
  - name: A backlog that stays old, on two dispatchers, fires once; a burst does not
    interval: 1m
    input_series:
      - {series: 'picket_backlog_age_seconds{fleet="main", instance="a"}', values: 0+60x5}
      - {series: 'picket_backlog_age_seconds{fleet="main", instance="b"}', values: 0+60x5}
      - {series: 'picket_backlog_age_seconds{fleet="next", instance="a"}', values: 0 0 0 0 50 0}
    alert_rule_test:
      - {eval_time: 2m, alertname: PicketBacklogGrowing, exp_alerts: []}
      - eval_time: 4m
        alertname: PicketBacklogGrowing
        exp_alerts:
          - exp_labels: {severity: warning, fleet: main}
            exp_annotations: {summary: Fleet main is 4m 0s behind}

  - name: Arrears that are soon caught up are no alarm, but those that grow are
    interval: 1m
    input_series:
      - {series: picket_arrears_age_seconds, values: 0 70 0 60+60x4}
    alert_rule_test:
      - {eval_time: 3m, alertname: PicketStrategiesBehind, exp_alerts: []}
      - eval_time: 7m
        alertname: PicketStrategiesBehind
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: Some strategies are 5m 0s behind their bars}

  - name: A shard that stays stuck
    interval: 1m
    input_series:
      - {series: picket_stuck_shards, values: 0 0 2 2 2}
    alert_rule_test:
      - {eval_time: 2m, alertname: PicketShardStuck, exp_alerts: []}
      - eval_time: 4m
        alertname: PicketShardStuck
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: 2 shards cannot read their stored data}

  - name: A batch that fails again and again
    interval: 1m
    input_series:
      - {series: picket_kafka_undecodable_total, values: 0 1 1 1 1 1 60 120 180 240}
    alert_rule_test:
      - {eval_time: 5m, alertname: PicketKafkaBatchUndecodable, exp_alerts: []}
      - eval_time: 9m
        alertname: PicketKafkaBatchUndecodable
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: A Kafka partition waits at a batch that cannot be decoded}

  - name: A takeover is no alarm, but shards that stay without an owner are
    interval: 1m
    input_series:
      - {series: 'picket_unowned_shards{fleet="main"}', values: 0 16 0 64 64}
    alert_rule_test:
      - {eval_time: 1m, alertname: PicketShardWithoutOwner, exp_alerts: []}
      - eval_time: 4m
        alertname: PicketShardWithoutOwner
        exp_alerts:
          - exp_labels: {severity: critical, fleet: main}
            exp_annotations: {summary: 64 shards of fleet main have no worker}

  - name: Waiting orders blame the gateway, and waiting trades do not
    interval: 1m
    input_series:
      - {series: 'picket_hop_backlog_age_seconds{hop="intents"}', values: 0 0 0 45 105}
      - {series: 'picket_hop_backlog_age_seconds{hop="trades"}', values: 60+60x4}
    alert_rule_test:
      - {eval_time: 2m, alertname: PicketGatewayStuck, exp_alerts: []}
      - eval_time: 4m
        alertname: PicketGatewayStuck
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: Orders have waited 1m 45s for the gateway}

  - name: Waiting trades blame the ledger, and waiting orders do not
    interval: 1m
    input_series:
      - {series: 'picket_hop_backlog_age_seconds{hop="trades"}', values: 0 0 0 45 105}
      - {series: 'picket_hop_backlog_age_seconds{hop="intents"}', values: 60+60x4}
    alert_rule_test:
      - {eval_time: 2m, alertname: PicketLedgerStuck, exp_alerts: []}
      - eval_time: 4m
        alertname: PicketLedgerStuck
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: Trades have waited 1m 45s for the ledger}

  - name: One ledger's finding is enough
    interval: 1m
    input_series:
      - {series: 'picket_books_balanced{instance="a"}', values: 1 1 1}
      - {series: 'picket_books_balanced{instance="b"}', values: 1 1 0}
    alert_rule_test:
      - {eval_time: 1m, alertname: PicketBooksNotZeroSum, exp_alerts: []}
      - eval_time: 2m
        alertname: PicketBooksNotZeroSum
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: The books do not sum to zero}

  - name: Dead letters are not counted once for each dispatcher
    interval: 1m
    input_series:
      - {series: 'picket_dead_letters_recent{instance="a"}', values: 0 0 3}
      - {series: 'picket_dead_letters_recent{instance="b"}', values: 0 0 3}
    alert_rule_test:
      - {eval_time: 1m, alertname: PicketDeadLetters, exp_alerts: []}
      - eval_time: 2m
        alertname: PicketDeadLetters
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: 3 messages were set aside in the last 15 minutes}

  - name: Only the fleet that differs is named
    interval: 1m
    input_series:
      - {series: 'picket_shadow_differences{fleet="main"}', values: 0 0 0}
      - {series: 'picket_shadow_differences{fleet="next"}', values: 0 0 7}
    alert_rule_test:
      - {eval_time: 1m, alertname: PicketShadowDiffers, exp_alerts: []}
      - eval_time: 2m
        alertname: PicketShadowDiffers
        exp_alerts:
          - exp_labels: {severity: warning, fleet: next}
            exp_annotations: {summary: Fleet next disagrees on 7 strategies}

  - name: A late bar is no alarm, but a stream that stays stale is
    interval: 1m
    input_series:
      - {series: 'picket_stale_streams', values: 0 1 0 2 2}
    alert_rule_test:
      - {eval_time: 1m, alertname: PicketFeedStale, exp_alerts: []}
      - eval_time: 4m
        alertname: PicketFeedStale
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: 2 live streams have stopped getting bars}

  - name: A dispute fires at once
    interval: 1m
    input_series:
      - {series: 'picket_disputed_strategies', values: 0 0 2}
    alert_rule_test:
      - {eval_time: 1m, alertname: PicketStrategyDisputed, exp_alerts: []}
      - eval_time: 2m
        alertname: PicketStrategyDisputed
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: 2 strategies disagree with the gateway's book}

  - name: A role is missing when it has left the DNS or no replica answers
    interval: 1m
    input_series:
      - {series: 'up{job="picket", role="dispatcher"}', values: 1 1 stale}
      - {series: 'up{job="picket", role="ledger"}', values: 1 1 0 0 0}
      - {series: 'up{job="picket", role="order-gateway"}', values: 1x4}
      - {series: 'up{job="picket", role="api", instance="a"}', values: 1x4}
      - {series: 'up{job="picket", role="api", instance="b"}', values: 0x4}
    alert_rule_test:
      - {eval_time: 1m, alertname: PicketRoleMissing, exp_alerts: []}
      - eval_time: 4m
        alertname: PicketRoleMissing
        exp_alerts:
          - exp_labels: {severity: critical, role: dispatcher}
            exp_annotations: {summary: No dispatcher answers}
          - exp_labels: {severity: critical, role: ledger}
            exp_annotations: {summary: No ledger answers}

  - name: A retry is no alarm, but a task that keeps failing is
    interval: 1m
    input_series:
      - {series: 'picket_task_failing{role="dispatcher", task="watch"}', values: 0 1 0 1 1}
    alert_rule_test:
      - {eval_time: 1m, alertname: PicketTaskFailing, exp_alerts: []}
      - eval_time: 4m
        alertname: PicketTaskFailing
        exp_alerts:
          - exp_labels: {severity: critical, role: dispatcher, task: watch}
            exp_annotations: {summary: The dispatcher keeps retrying its task watch}
