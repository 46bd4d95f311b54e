"""The benchmark runs, and its check can fail. Nothing here is timed."""

import shutil

import pytest

from bench import busy, programs
from bench.results import Results
from bench.workloads import BY_NAME, MAIN, OURS, STATE

RECORDS = 3000


def test_the_check_passes_our_output_and_names_planted_anomalies(job, kafka, tmp_path):
    topic = programs.fill_for(kafka, MAIN, RECORDS)
    job.topology = MAIN.topology(kafka.brokers, topic, job.store.destination)
    job.run()
    assert programs.check(MAIN, RECORDS, job.store, tmp_path) > 0
    file = next(job.store.root.glob("payments/region=region-0/*/*.avro"))
    copy = file.with_name("copy.avro")
    elsewhere = file.parent.parent.with_name("region=region-1") / file.parent.name / "moved.avro"
    for anomaly, plant in {
        "duplicate": lambda: shutil.copy(file, copy),
        "wrong folder": lambda: (copy.unlink(), file.rename(elsewhere)),
        "lost": elsewhere.unlink,
    }.items():
        plant()
        with pytest.raises(RuntimeError, match=anomaly):
            programs.check(MAIN, RECORDS, job.store, tmp_path)


@pytest.mark.parametrize(
    ("name", "program"),
    [
        ("protobuf-parquet", OURS),
        ("protobuf-parquet", "workers"),
        ("learnt-parquet", OURS),
        ("expressions-parquet", OURS),
        ("iceberg", OURS),
    ],
)
def test_other_inputs_and_expressions_pass_the_check(kafka, name, program):
    STATE.mkdir(parents=True, exist_ok=True)
    assert programs.measure(kafka, BY_NAME[name], program, RECORDS).file_bytes > 0


def test_start_up_cost_cancels_out_and_one_program_can_be_measured_again(tmp_path):
    def runs(start_up, each_million):
        return [programs.Run(start_up + millions * each_million, 1, 64 << 20, 10**6) for millions in (2, 12)]

    results = Results(tmp_path, 2_000_000, 12_000_000)
    results.add(MAIN, OURS, *runs(0.1, 1.0))
    results.add(MAIN, "flink", *runs(9, 2.0))
    results = Results(tmp_path, 2_000_000, 12_000_000)
    results.add(MAIN, OURS, *runs(0.1, 0.5))
    rows = [line.split(" | ")[1:5] for line in results.table().splitlines()[2:]]
    assert rows == [[OURS, "500", "", "1.00"], ["flink", "2,000", "", "4.00"]]


def test_lag_is_the_age_of_the_oldest_record_that_is_not_committed():
    sent = [(100 + second, 10 * (second + 1)) for second in range(6)]
    assert [lag for _, lag in busy.lags(sent, [(102.5, 20), (104.5, 50)])] == [0, 1, 2, 2, 3, 1]
