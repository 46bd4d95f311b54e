# Prometheus alert rules. docs/runbook.md has a section for each. Shards of one topology must share a `job`.
groups:
  - name: hogshead
    rules:
      - alert: HogsheadLaneHasNoOwner
        expr: |
          max by (job, pipeline) (hogshead_lanes)
            - sum by (job, pipeline) (max by (job, pipeline, lane) (hogshead_lane_running)) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "No shard is running {{ $value }} of the lanes of {{ $labels.pipeline }}"
          runbook: docs/runbook.md#hogsheadlanehasnoowner

      - alert: HogsheadPipelineIsGone
        expr: |
          max by (job, pipeline) (max_over_time(hogshead_lane_running[1d]))
            unless max by (job, pipeline) (hogshead_lane_running)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "No process reports {{ $labels.pipeline }} any more"
          runbook: docs/runbook.md#hogsheadpipelineisgone

      - alert: HogsheadHasStopped
        expr: hogshead_parts{state="stopped"} > 0
        labels: { severity: critical }
        annotations:
          summary: "A part of {{ $labels.instance }} needs a person; /readyz names the remedy"
          runbook: docs/runbook.md#hogsheadhasstopped

      - alert: HogsheadIsWaiting
        # A part that keeps failing runs for a moment between its attempts.
        expr: avg_over_time(hogshead_parts{state="waiting"}[1m]) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has records that are not moving; /readyz says why"
          runbook: docs/runbook.md#hogsheadiswaiting

      - alert: HogsheadDataIsStale
        expr: |
          max by (job, pipeline) (hogshead_lag_seconds)
            > 2 * max by (job, pipeline) (hogshead_commit_interval_seconds) + 300
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.pipeline }} is {{ $value | humanizeDuration }} behind"
          runbook: docs/runbook.md#hogsheaddataisstale

      - alert: HogsheadRetentionIsNear
        # By time, or by size. The last message of a quiet partition is all its log, so that alone is no danger.
        expr: |
          max by (job, pipeline) (hogshead_lag_seconds) > min by (job, pipeline) (hogshead_retention_seconds > 0) / 2
          or max by (job, pipeline) (
            hogshead_backlog_ratio > 0.5
            and hogshead_lag_seconds > on (job, instance, pipeline) group_left 2 * hogshead_commit_interval_seconds + 60
          )
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "The backlog of {{ $labels.pipeline }} has used up half of Kafka's retention"
          runbook: docs/runbook.md#hogsheadretentionisnear

      - alert: HogsheadRecordsExpired
        # A loss is mostly found at the start, before the first scrape, where `increase` sees none.
        expr: |
          sum by (job, pipeline) (
            increase(hogshead_expired_offsets_total[1h]) > 0
            or (hogshead_expired_offsets_total > 0 unless hogshead_expired_offsets_total offset 1h)
          )
        labels: { severity: critical }
        annotations:
          summary: "Kafka deleted records of {{ $labels.pipeline }} before they were read"
          runbook: docs/runbook.md#hogsheadrecordsexpired

      - alert: HogsheadDeadLetters
        expr: |
          sum by (job, pipeline, reason) (
            increase(hogshead_dead_letters_total[1h]) > 0
            or (hogshead_dead_letters_total > 0 unless hogshead_dead_letters_total offset 1h)
          )
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.pipeline }} has new dead letters: {{ $labels.reason }}"
          runbook: docs/runbook.md#hogsheaddeadletters

      - alert: HogsheadTableUpdatesUnreadable
        expr: |
          max by (job, table) (
            increase(hogshead_table_bad_updates_total[1h]) > 0
            or (hogshead_table_bad_updates_total > 0 unless hogshead_table_bad_updates_total offset 1h)
          )
        labels: { severity: warning }
        annotations:
          summary: "Updates of the table {{ $labels.table }} cannot be read, so records that join their rows become dead letters"
          runbook: docs/runbook.md#hogsheadtableupdatesunreadable

      - alert: HogsheadTableSnapshotsFail
        expr: sum by (job, table) (increase(hogshead_table_snapshot_failures_total[1h])) > 2
        labels: { severity: warning }
        annotations:
          summary: "Snapshots of the table {{ $labels.table }} are not being saved"
          runbook: docs/runbook.md#hogsheadtablesnapshotsfail

      - alert: HogsheadIcebergIsBehind
        expr: max by (job, pipeline, output) (hogshead_iceberg_waiting_seconds) > 1800
        labels: { severity: critical }
        annotations:
          summary: "Files of {{ $labels.pipeline }} are not getting into the Iceberg tables of {{ $labels.output }}"
          runbook: docs/runbook.md#hogsheadicebergisbehind

      - alert: HogsheadIcebergUpkeepFails
        # An idle table has one round an hour.
        expr: sum by (job, pipeline, output) (increase(hogshead_iceberg_upkeep_failures_total[6h])) > 3
        labels: { severity: warning }
        annotations:
          summary: "Upkeep of the Iceberg tables of {{ $labels.pipeline }}/{{ $labels.output }} keeps failing"
          runbook: docs/runbook.md#hogsheadicebergupkeepfails

      - alert: HogsheadIcebergTypeChanged
        expr: max by (job, pipeline, output) (hogshead_iceberg_sibling_columns) > 0
        labels: { severity: warning }
        annotations:
          summary: "A field of {{ $labels.pipeline }}/{{ $labels.output }} has changed its type, and goes to a sibling column"
          runbook: docs/runbook.md#hogsheadicebergtypechanged
