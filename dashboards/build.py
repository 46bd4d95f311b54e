"""Prints hogshead.json, the Grafana dashboard: python dashboards/build.py >dashboards/hogshead.json"""

import itertools

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.common import DataSourceRef, StackingMode
from grafana_foundation_sdk.models.dashboard import DashboardCursorSync, Threshold, ThresholdsMode, VariableRefresh

Panels = list[stat.Panel | timeseries.Panel]
SOURCE = DataSourceRef(type_val="prometheus", uid="${datasource}")
JOB = 'job="$job"'
PIPELINE = f'{JOB}, pipeline=~"$pipeline"'


def of_process(name: str, *labels: str) -> str:
    return f"hogshead_{name}{{{', '.join([JOB, *labels])}}}"


def of_pipeline(name: str) -> str:
    return f"hogshead_{name}{{{PIPELINE}}}"


def rate(series: str, by: str) -> str:
    return f"sum by ({by}) (rate({series}[$__rate_interval]))"


def increase(series: str, by: str, window: str = "$__rate_interval") -> str:
    return f"sum by ({by}) (increase({series}[{window}]))"


def quantile(share: float, buckets: str, by: str, window: str = "$__rate_interval") -> str:
    return f"histogram_quantile({share}, sum by ({by}, le) (rate({buckets}[{window}])))"


def figure(title: str, text: str, query: str, unit: str = "short", red_from: float | None = 1) -> stat.Panel:
    steps = (
        [Threshold(color="green"), Threshold(value=red_from, color="red")] if red_from else [Threshold(color="text")]
    )
    thresholds = dashboard.ThresholdsConfig().mode(ThresholdsMode.ABSOLUTE).steps(steps)
    panel = stat.Panel().title(title).description(text).datasource(SOURCE).unit(unit).decimals(0).span(6).height(4)
    panel.reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
    return panel.thresholds(thresholds).with_target(prometheus.Dataquery().expr(query).ref_id("A").instant())


def graph(title: str, text: str, unit: str, queries: dict[str, str], span: int = 8) -> timeseries.Panel:
    """`queries` are by their legends."""
    panel = timeseries.Panel().title(title).description(text).datasource(SOURCE).unit(unit).span(span).height(8)
    for name, (legend, query) in zip("ABCDEF", queries.items(), strict=False):
        panel.with_target(prometheus.Dataquery().expr(query).legend_format(legend).ref_id(name))
    return panel.axis_soft_min(0).fill_opacity(10).legend(common.VizLegendOptions().show_legend(True))


LAG = f"max by (pipeline) ({of_pipeline('lag_seconds')})"
OWNED = f"sum(max by (pipeline, lane) ({of_pipeline('lane_running')}))"
# Commits are minutes apart, so a shorter window would mostly be empty.
COMMITS = "15m"

FRESH: Panels = [
    figure("Oldest unpublished message", "Up to the commit interval is normal.", f"max({LAG})", "s", None),
    figure(
        "Lanes with no owner",
        "Lanes that no shard is running.",
        f"sum(max by (pipeline) ({of_pipeline('lanes')})) - {OWNED}",
    ),
    figure(
        "Waiting", "Parts in an outage. /readyz names it.", "sum({})".format(of_process("parts", 'state="waiting"'))
    ),
    figure(
        "Stopped", "Parts that need a person. See /readyz.", "sum({})".format(of_process("parts", 'state="stopped"'))
    ),
    graph(
        "Lag in seconds",
        "How long the oldest unpublished message has been in Kafka. A sawtooth up to the commit interval is normal.",
        "s",
        {
            "{{pipeline}}": LAG,
            "{{pipeline}} commit interval": f"max by (pipeline) ({of_pipeline('commit_interval_seconds')})",
        },
        span=12,
    ),
    graph(
        "Lag in messages",
        "Offsets between each lane's last commit and the end of its partitions.",
        "short",
        {"{{pipeline}}/{{lane}}": f"max by (pipeline, lane) ({of_pipeline('lag_offsets')})"},
        span=12,
    ),
]

LOST: Panels = [
    figure(
        "Expired unread",
        "Offsets that retention removed first, since each process started. They are lost.",
        f"sum({of_pipeline('expired_offsets_total')})",
    ),
    figure("Dead letters", "In this time range.", increase(of_pipeline("dead_letters_total"), "", "$__range")),
    figure(
        "Unreadable table updates",
        "Each left its row unreadable. Since each process started.",
        f"max({of_process('table_bad_updates_total')})",
    ),
    figure(
        "Dropped on purpose",
        "Records that the topology says to drop, in this time range.",
        increase(of_pipeline("records_dropped_total"), "", "$__range"),
        red_from=None,
    ),
    graph(
        "Margin to retention",
        "The time until the oldest unpublished message may be deleted. Empty if topics keep all, or will not tell.",
        "s",
        {"{{pipeline}}": f"min by (pipeline) ({of_pipeline('retention_seconds')} > 0) - {LAG}"},
    ),
    graph(
        "Unpublished share of the log",
        "Of the worst partition that Kafka has begun to trim, by time or size. At 100% its next deletion loses data.",
        "percentunit",
        {"{{pipeline}}": f"max by (pipeline) ({of_pipeline('backlog_ratio')})"},
    ),
    graph(
        "Dead letters by reason",
        "Their files are under _dead_letters/ in the destination.",
        "short",
        {"{{reason}}": increase(of_pipeline("dead_letters_total"), "reason")},
    ),
]

BOTTLENECK: Panels = [
    graph(
        "Lanes' time by stage",
        "1 is one lane all the time. While lag grows, the widest band is the bottleneck. Idle lanes show as kafka.",
        "short",
        {"{{stage}}": rate(of_pipeline("stage_seconds_total"), "stage")},
    ).stacking(common.StackingConfig().mode(StackingMode.NORMAL)),
    graph(
        "Throughput",
        "Written bytes count when their commit is published.",
        "Bps",
        {
            "{{pipeline}} read": rate(of_pipeline("bytes_read_total"), "pipeline"),
            "{{pipeline}}/{{output}} written": rate(of_pipeline("bytes_written_total"), "pipeline, output"),
        },
    ),
    graph(
        "Messages and records",
        "One message may hold many records.",
        "cps",
        {
            "{{pipeline}} messages read": rate(of_pipeline("messages_read_total"), "pipeline"),
            "{{pipeline}}/{{output}} records": rate(of_pipeline("records_written_total"), "pipeline, output"),
        },
    ),
]

JOINS: Panels = [
    graph(
        "Matches and misses",
        "Look-ups of each join.",
        "cps",
        {
            "{{pipeline}}/{{join}} matched": rate(of_pipeline("join_matches_total"), "pipeline, join"),
            "{{pipeline}}/{{join}} missed": rate(of_pipeline("join_misses_total"), "pipeline, join"),
        },
    ),
    graph(
        "Table rows", "Each shard has a copy.", "short", {"{{table}}": f"max by (table) ({of_process('table_rows')})"}
    ),
    graph("Table memory", "In one shard.", "bytes", {"{{table}}": f"max by (table) ({of_process('table_bytes')})"}),
    graph(
        "Table lag",
        "Offsets of its topic that are not read yet. Joins wait for them.",
        "short",
        {"{{table}}": f"max by (table) ({of_process('table_lag_offsets')})"},
    ),
    graph(
        "Table disk",
        "In one shard, once the table has outgrown its memory.",
        "bytes",
        {"{{table}}": f"max by (table) ({of_process('table_disk_bytes')})"},
    ),
    graph(
        "Table trouble",
        "Snapshots that were not saved, and updates that expired unread.",
        "short",
        {
            "{{table}} snapshots failed": increase(of_process("table_snapshot_failures_total"), "table"),
            "{{table}} gaps": increase(of_process("table_gaps_total"), "table"),
        },
    ),
]

STORES: Panels = [
    graph(
        "File sizes",
        "Small files come from many folders or lanes, a short commit interval or little memory.",
        "bytes",
        {
            f"{{{{pipeline}}}} {name}": quantile(share, of_pipeline("file_size_bytes_bucket"), "pipeline", COMMITS)
            for name, share in {"median": 0.5, "p10": 0.1}.items()
        },
    ),
    graph(
        "Commits and files",
        "In the last 15 minutes.",
        "short",
        {
            "{{pipeline}} commits": increase(of_pipeline("commits_total"), "pipeline", COMMITS),
            "{{pipeline}} files": increase(of_pipeline("files_written_total"), "pipeline", COMMITS),
        },
    ),
    graph(
        "Commit duration, p99",
        "From closing a commit's files to publishing them.",
        "s",
        {"{{pipeline}}": quantile(0.99, of_pipeline("commit_duration_seconds_bucket"), "pipeline", COMMITS)},
    ),
    graph(
        "Store latency, p99",
        "Of requests to destinations and offset stores.",
        "s",
        {
            "{{store}} {{operation}}": quantile(
                0.99, of_process("store_request_duration_seconds_bucket"), "store, operation"
            )
        },
        span=12,
    ),
    graph(
        "Store requests",
        "A failed request is tried again.",
        "reqps",
        {
            "{{store}}": rate(of_process("store_requests_total"), "store"),
            "{{store}} failed": rate(of_process("store_errors_total"), "store"),
        },
        span=12,
    ),
]

OUTPUT = "pipeline, output"

ICEBERG: Panels = [
    graph(
        "Wait for the tables",
        "How long a decided batch has been kept out. Queries lack its records.",
        "s",
        {"{{pipeline}}/{{output}}": f"max by ({OUTPUT}) ({of_pipeline('iceberg_waiting_seconds')})"},
    ),
    graph(
        "Commits to tables",
        "In the last 15 minutes. A conflict with another engine is built again.",
        "short",
        {
            f"{{{{pipeline}}}}/{{{{output}}}} {name}": increase(of_pipeline(f"iceberg_{name}_total"), OUTPUT, COMMITS)
            for name in ("commits", "conflicts")
        },
    ),
    graph(
        "Upkeep",
        "In the last hour.",
        "short",
        {
            f"{{{{pipeline}}}}/{{{{output}}}} {name}": increase(of_pipeline(f"iceberg_{name}_total"), OUTPUT, "1h")
            for name in ("compacted_files", "expired_snapshots", "upkeep_failures")
        },
    ),
]

PROCESSES: Panels = [
    graph(
        "Memory",
        "Of the fullest shard. What is resident also holds the Kafka clients' queues.",
        "bytes",
        {
            "limit": f"max({of_process('memory_limit_bytes')})",
            "resident": f"max(process_resident_memory_bytes{{{JOB}}})",
            "tables": f"max(sum by (instance) ({of_process('table_bytes')}))",
            "{{use}}": f"max by (use) ({of_process('memory_bytes')})",
        },
    ),
    graph("CPU", "In cores.", "short", {"{{instance}}": rate(f"process_cpu_seconds_total{{{JOB}}}", "instance")}),
    graph(
        "Restarts",
        "A lane is rebuilt from its row after any failure.",
        "short",
        {
            "{{pipeline}} lanes": increase(of_pipeline("lane_restarts_total"), "pipeline"),
            "processes": f"sum(changes(process_start_time_seconds{{{JOB}}}[$__rate_interval]))",
        },
    ),
]


def variable(label: str, series: str) -> dashboard.QueryVariable:
    choices = dashboard.QueryVariable(label).datasource(SOURCE).query(f"label_values({series}, {label})")
    return choices.refresh(VariableRefresh.ON_TIME_RANGE_CHANGED)


def build() -> dashboard.Dashboard:
    board = dashboard.Dashboard("Hogshead").uid("hogshead").time("now-6h", "now").refresh("1m")
    board.tooltip(DashboardCursorSync.CROSSHAIR)
    board.with_variable(dashboard.DatasourceVariable("datasource").type("prometheus"))
    board.with_variable(variable("job", "hogshead_lanes"))
    board.with_variable(variable("pipeline", of_process("lanes")).multi(True).include_all(True))
    rows = {
        "Is the data fresh?": FRESH,
        "Is any being lost?": LOST,
        "Which stage is the bottleneck?": BOTTLENECK,
        "Joins and tables": JOINS,
        "Files, commits and stores": STORES,
        "Iceberg tables": ICEBERG,
        "Processes": PROCESSES,
    }
    ids = itertools.count(1)
    for title, panels in rows.items():
        board.with_row(dashboard.Row(title).id(next(ids)))
        for panel in panels:
            board.with_panel(panel.id(next(ids)))
    return board


if __name__ == "__main__":
    print(JSONEncoder(indent=1).encode(build().build()))
