"""The `[database]` table of the job file."""

from pydantic import SecretStr

from ..settings import Settings


class DatabaseSettings(Settings):
    url: SecretStr | None = None
    password: SecretStr | None = None
    target_url: SecretStr | None = None
    target_password: SecretStr | None = None
    target_schema: str | None = None
