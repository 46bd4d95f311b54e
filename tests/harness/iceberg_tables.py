"""How a test tells a reader which Iceberg table to read, and which of its rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

#: Nothing listens here. Without an endpoint, a reader would take a path on S3 to Amazon.
NO_S3 = "http://127.0.0.1:1"
#: Both keys of the test's MinIO.
S3_KEY = "testtest"


@dataclass(frozen=True)
class InCatalog:
    """`name` is NAMESPACE.TABLE, in the REST catalog at `url`."""

    url: str
    name: str
    s3_endpoint: str = NO_S3


@dataclass(frozen=True)
class InFolder:
    """A path or URL with Hadoop's layout: metadata/vN.metadata.json, and N in metadata/version-hint.text."""

    location: str
    s3_endpoint: str = NO_S3


type Table = InCatalog | InFolder
type Operator = Literal["=", "<", "<=", ">", ">=", "is null", "is not null", "is nan", "starts with"]
#: Column, operator and value, which is None if the operator takes none. A dot leads into a struct.
type Condition = tuple[str, Operator, Any]
#: All must hold.
type Where = Sequence[Condition] | None


def s3_properties(endpoint: str) -> dict[str, str]:
    """For Iceberg's own libraries, in Java and Python."""
    assert endpoint.startswith("http://127.0.0.1:"), "tests are for our own servers"
    return {
        "s3.endpoint": endpoint,
        "s3.path-style-access": "true",
        "s3.access-key-id": S3_KEY,
        "s3.secret-access-key": S3_KEY,
        "client.region": "us-east-1",
    }
