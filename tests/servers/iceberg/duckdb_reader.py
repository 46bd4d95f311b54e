"""Runs DuckDB with its Iceberg extension. A request is {"sql": TEXT}; see harness/iceberg_child.py for the replies."""

import json
import sys
import sysconfig
from pathlib import Path

import duckdb

from harness.iceberg_values import encode


def main() -> None:
    # Otherwise DuckDB would fetch extensions from its makers' site.
    connection = duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1})
    for name in "avro", "httpfs", "iceberg":
        (extension,) = Path(sysconfig.get_path("platlib"), f"duckdb_extension_{name}").rglob("*.duckdb_extension")
        connection.load_extension(str(extension))
    connection.execute("SET TimeZone = 'UTC'")
    # A table's version-hint.text changes in place.
    connection.execute("SET enable_external_file_cache = false")
    print(json.dumps({"result": "ready"}), flush=True)
    for line in sys.stdin:
        try:
            result = connection.execute(json.loads(line)["sql"])
            names = [column[0] for column in result.description]
            reply = {"result": encode([dict(zip(names, row, strict=True)) for row in result.fetchall()])}
        except duckdb.Error as error:
            reply = {"error": str(error)}
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    main()
