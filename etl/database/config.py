"""The `[database]` table of the job file."""

from typing import Annotated, Self

from pydantic import Field, SecretStr, model_validator

from ..validation import Settings


class DatabaseSettings(Settings):
    url: SecretStr | None = None
    password: SecretStr | None = None
    target_url: SecretStr | None = None
    target_password: SecretStr | None = None
    target_schema: Annotated[str, Field(min_length=1)] | None = None
    lock_timeout: Annotated[float, Field(gt=0, le=86_400)] = 30.0  # seconds

    @model_validator(mode="after")
    def _passwords_have_urls(self) -> Self:
        if self.password is not None and self.url is None:
            raise ValueError("password needs url. For target_url, the key is target_password.")
        if self.target_password is not None and self.target_url is None:
            raise ValueError("target_password needs target_url. For url, the key is password.")
        return self
