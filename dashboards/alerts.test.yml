# promtool test rules dashboards/alerts.test.yml
# Each test lists all the alerts that fire, so it also shows that its near misses, and the other rules, stay quiet.
rule_files: [alerts.yml]
tests:
  - name: a shard dies, and a lane that two shards report counts once
    interval: 1m
    input_series:
      - { series: 'hogshead_lanes{pipeline="p",instance="a"}', values: 3x30 }
      - { series: 'hogshead_lane_running{pipeline="p",instance="a",lane="0"}', values: 1x30 }
      - { series: 'hogshead_lane_running{pipeline="p",instance="a",lane="2"}', values: 1x30 }
      - { series: 'hogshead_lane_running{pipeline="p",instance="twin",lane="2"}', values: 1x30 }
      - { series: 'hogshead_lane_running{pipeline="p",instance="b",lane="1"}', values: 1x9 stale }
    promql_expr_test:
      - { expr: &firing 'ALERTS{alertstate="firing"}', eval_time: 14m }
    alert_rule_test:
      - alertname: HogsheadLaneHasNoOwner
        eval_time: 16m
        exp_alerts:
          - exp_labels: { pipeline: p, severity: critical }
            exp_annotations:
              summary: No shard is running 1 of the lanes of p
              runbook: docs/runbook.md#hogsheadlanehasnoowner

  - name: every shard dies, and a short restart does not count
    interval: 1m
    input_series:
      - { series: 'hogshead_lane_running{pipeline="dead",lane="0"}', values: 1x9 stale }
      - { series: 'hogshead_lane_running{pipeline="back",lane="0"}', values: 1x9 stale _x2 1x20 }
    promql_expr_test:
      - expr: &names 'count by (alertname, pipeline, instance, table, output) (ALERTS{alertstate="firing"})'
        eval_time: 16m
        exp_samples: [{ labels: '{alertname="HogsheadPipelineIsGone",pipeline="dead"}', value: 1 }]

  - name: a stop fires at once, an outage only when it lasts
    interval: 1m
    input_series:
      - { series: 'hogshead_parts{state="stopped",instance="a"}', values: 0 1x20 }
      - { series: 'hogshead_parts{state="waiting",instance="long"}', values: 0 8 8 8 0 8x16 }
      - { series: 'hogshead_parts{state="waiting",instance="short"}', values: 0 8x4 0x15 }
      - { series: 'hogshead_parts{state="standing_by",instance="twin"}', values: 8x20 }
    promql_expr_test:
      - expr: *names
        eval_time: 1m
        exp_samples: [{ labels: '{alertname="HogsheadHasStopped",instance="a"}', value: 1 }]
      - expr: *names
        eval_time: 16m
        exp_samples:
          - { labels: '{alertname="HogsheadHasStopped",instance="a"}', value: 1 }
          - { labels: '{alertname="HogsheadIsWaiting",instance="long"}', value: 1 }

  - name: lag is judged by the commit interval
    interval: 1m
    input_series:
      - { series: 'hogshead_lag_seconds{pipeline="stuck",lane="0"}', values: 0+60x30 }
      - { series: 'hogshead_lag_seconds{pipeline="stuck",lane="1"}', values: 0x30 }
      - { series: 'hogshead_commit_interval_seconds{pipeline="stuck"}', values: 300x30 }
      - { series: 'hogshead_lag_seconds{pipeline="hourly",lane="0"}', values: 0+60x30 }
      - { series: 'hogshead_commit_interval_seconds{pipeline="hourly"}', values: 3600x30 }
    promql_expr_test:
      - { expr: *firing, eval_time: 20m }
      - expr: *names
        eval_time: 22m
        exp_samples: [{ labels: '{alertname="HogsheadDataIsStale",pipeline="stuck"}', value: 1 }]

  - name: retention comes near by time or by size, but not when it is unknown or a partition is just quiet
    interval: 1m
    input_series:
      - { series: 'hogshead_lag_seconds{pipeline="time",lane="0"}', values: 2000x10 }
      - { series: 'hogshead_retention_seconds{pipeline="time"}', values: 3600x10 }
      - { series: 'hogshead_lag_seconds{pipeline="unknown",lane="0"}', values: 2000x10 }
      - { series: 'hogshead_retention_seconds{pipeline="unknown"}', values: 0x10 }
      - { series: 'hogshead_lag_seconds{pipeline="size",lane="0"}', values: 700x10 }
      - { series: 'hogshead_backlog_ratio{pipeline="size",lane="0"}', values: 0.6x10 }
      - { series: 'hogshead_commit_interval_seconds{pipeline="size"}', values: 300x10 }
      - { series: 'hogshead_lag_seconds{pipeline="quiet",lane="0"}', values: 290x10 }
      - { series: 'hogshead_backlog_ratio{pipeline="quiet",lane="0"}', values: 1x10 }
      - { series: 'hogshead_commit_interval_seconds{pipeline="quiet"}', values: 300x10 }
    promql_expr_test:
      - expr: *names
        eval_time: 6m
        exp_samples:
          - { labels: '{alertname="HogsheadRetentionIsNear",pipeline="time"}', value: 1 }
          - { labels: '{alertname="HogsheadRetentionIsNear",pipeline="size"}', value: 1 }

  - name: losses fire for an hour, also those from before the first scrape
    interval: 1m
    input_series:
      - { series: 'hogshead_expired_offsets_total{pipeline="at-start"}', values: _x69 50x80 }
      - { series: 'hogshead_expired_offsets_total{pipeline="later"}', values: 0x69 50x80 }
      - { series: 'hogshead_expired_offsets_total{pipeline="never"}', values: 0x150 }
      - { series: 'hogshead_dead_letters_total{pipeline="at-start",reason="empty"}', values: _x69 1x80 }
      - { series: 'hogshead_dead_letters_total{pipeline="later",reason="empty"}', values: 0x69 1x80 }
      - { series: 'hogshead_table_bad_updates_total{table="at-start"}', values: _x69 1x80 }
      - { series: 'hogshead_table_bad_updates_total{table="later"}', values: 0x69 1x80 }
    promql_expr_test:
      - { expr: *firing, eval_time: 65m }
      - expr: *names
        eval_time: 75m
        exp_samples:
          - { labels: '{alertname="HogsheadRecordsExpired",pipeline="at-start"}', value: 1 }
          - { labels: '{alertname="HogsheadRecordsExpired",pipeline="later"}', value: 1 }
          - { labels: '{alertname="HogsheadDeadLetters",pipeline="at-start"}', value: 1 }
          - { labels: '{alertname="HogsheadDeadLetters",pipeline="later"}', value: 1 }
          - { labels: '{alertname="HogsheadTableUpdatesUnreadable",table="at-start"}', value: 1 }
          - { labels: '{alertname="HogsheadTableUpdatesUnreadable",table="later"}', value: 1 }
      - { expr: *firing, eval_time: 140m }

  - name: snapshots keep failing, and one failure is not enough
    interval: 1m
    input_series:
      - { series: 'hogshead_table_snapshot_failures_total{table="often"}', values: 0x9 1x9 2x9 3x40 }
      - { series: 'hogshead_table_snapshot_failures_total{table="once"}', values: 0x9 1x60 }
    promql_expr_test:
      - expr: *names
        eval_time: 40m
        exp_samples: [{ labels: '{alertname="HogsheadTableSnapshotsFail",table="often"}', value: 1 }]

  - name: Iceberg tables fall behind, fail their upkeep and change a type, and a short outage is not enough
    interval: 1m
    input_series:
      - { series: 'hogshead_iceberg_waiting_seconds{output="behind"}', values: 0+60x40 }
      - { series: 'hogshead_iceberg_waiting_seconds{output="blip"}', values: 0x30 0+60x10 }
      - { series: 'hogshead_iceberg_upkeep_failures_total{output="often"}', values: 0x9 2x9 5x30 }
      - { series: 'hogshead_iceberg_upkeep_failures_total{output="once"}', values: 0x9 1x40 }
      - { series: 'hogshead_iceberg_sibling_columns{output="changed"}', values: 0x20 1x20 }
      - { series: 'hogshead_iceberg_sibling_columns{output="steady"}', values: 0x40 }
    promql_expr_test:
      - expr: *names
        eval_time: 40m
        exp_samples:
          - { labels: '{alertname="HogsheadIcebergIsBehind",output="behind"}', value: 1 }
          - { labels: '{alertname="HogsheadIcebergUpkeepFails",output="often"}', value: 1 }
          - { labels: '{alertname="HogsheadIcebergTypeChanged",output="changed"}', value: 1 }
