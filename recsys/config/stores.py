"""Which Feast stores hold the features."""

import re
from typing import Literal

from pydantic import field_validator

from recsys.config.section import Section

VARIABLE = re.compile(r"\$\{(\w+)\}")


class StoreSettings(Section):
    offline: Literal["snapshots", "duckdb"] = "snapshots"
    """The store that answers training joins."""
    online: Literal["snapshots", "redis"] = "snapshots"
    """The store that answers requests."""
    redis: str = "127.0.0.1:6379"
    """Feast's Redis connection string, as "host:6379,ssl=true,password=${REDIS_PASSWORD}"."""

    @field_validator("redis")
    @classmethod
    def _holds_no_secret(cls, connection: str) -> str:
        # Releases keep this text, so it may only name the variable that holds a password.
        address, *options = connection.split(",")
        is_address = re.fullmatch(r"[\w.-]+:\d{1,5}", VARIABLE.sub("0", address))
        if not (is_address or VARIABLE.fullmatch(address)) or not all(
            re.fullmatch(r"\w+=\S+", option) for option in options
        ):
            raise ValueError('write it as "host:port" or "host:port,option=value", without spaces')
        for name, _, value in (option.partition("=") for option in options):
            if "password" in name.lower() and not VARIABLE.fullmatch(value):
                raise ValueError(
                    "releases keep this setting, so put the password in an environment variable "
                    f"and write {name}=${{REDIS_PASSWORD}}"
                )
        return connection
