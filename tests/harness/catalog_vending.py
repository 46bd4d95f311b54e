"""Short-lived credentials of MinIO for one table, as a catalog vends them."""

import json
import math
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal

from harness.base import Record
from harness.s3 import S3

#: The least that STS allows. The policy ends the credentials sooner.
SESSION_SECONDS = 900


@dataclass
class Vending:
    """MinIO takes the credentials only under the table's location, and only for `lifetime_seconds` (at most 900)."""

    minio: S3
    #: Where in a reply they go.
    place: Literal["config", "storage-credentials"] = "storage-credentials"
    lifetime_seconds: int = 60
    #: The properties of each set that was given, in order.
    given: list[dict[str, str]] = field(default_factory=list, init=False)

    def add_to(self, loaded: Record) -> None:
        """Completes the reply to a load or a create."""
        location = loaded["metadata"]["location"]
        if self.place == "config":
            loaded["config"] = {**loaded.get("config", {}), **self._assume_role(location)}
        else:
            loaded["storage-credentials"] = self.storage_credentials(location)

    def storage_credentials(self, location: str) -> list[Record]:
        return [{"prefix": location, "config": self._assume_role(location)}]

    def _assume_role(self, location: str) -> dict[str, str]:
        assert location.startswith("s3://"), f"credentials were asked for {location}"
        path = location.removeprefix("s3://")
        expiry = math.ceil(time.time()) + self.lifetime_seconds
        statement = {
            "Effect": "Allow",
            "Action": ["s3:*"],
            "Resource": [f"arn:aws:s3:::{path}/*"],
            "Condition": {"DateLessThan": {"aws:CurrentTime": datetime.fromtimestamp(expiry, UTC).isoformat()}},
        }
        listing = {
            **statement,
            "Action": ["s3:ListBucket", "s3:ListBucketMultipartUploads", "s3:GetBucketLocation"],
            "Resource": [f"arn:aws:s3:::{path.partition('/')[0]}"],
        }
        keys = self.minio.client_of("sts").assume_role(
            RoleArn="arn:minio:iam:::role/ignored",
            RoleSessionName="catalog",
            DurationSeconds=SESSION_SECONDS,
            Policy=json.dumps({"Version": "2012-10-17", "Statement": [statement, listing]}),
        )["Credentials"]
        properties = {
            "s3.access-key-id": keys["AccessKeyId"],
            "s3.secret-access-key": keys["SecretAccessKey"],
            "s3.session-token": keys["SessionToken"],
            "s3.session-token-expires-at-ms": str(expiry * 1000),
            "s3.endpoint": self.minio.endpoint,
            "s3.path-style-access": "true",
            "client.region": "us-east-1",
        }
        self.given.append(properties)
        return properties
