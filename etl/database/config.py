"""The `[database]` table of the job file."""

from typing import Annotated, Any, Self

from pydantic import Field, SecretStr, field_validator, model_validator

from ..validation import Settings
from .borrowed import Borrowed


class DatabaseSettings(Settings):
    url: SecretStr | None = Field(
        default=None, description="The database that holds the sources, as a SQLAlchemy URL."
    )
    password: SecretStr | None = Field(
        default=None, description="The password for `url`, with no escaping."
    )
    target_url: SecretStr | None = Field(
        default=None, description="The database for results and the ledger, if it is not `url`."
    )
    target_password: SecretStr | None = Field(
        default=None, description="The password for `target_url`, with no escaping."
    )
    target_schema: Annotated[str, Field(min_length=1)] | None = Field(
        default=None,
        description="The schema for results and the ledger; emfit creates it.",
    )
    lock_timeout: Annotated[float, Field(gt=0, le=86_400)] = Field(
        default=30.0, description="Seconds to wait for each lock, before exit code 4."
    )

    @field_validator("url", "target_url", mode="wrap")
    @classmethod
    def _keep_what_is_borrowed(cls, given: Any, validate: Any) -> Any:
        return given if isinstance(given, Borrowed) else validate(given)

    @model_validator(mode="after")
    def _passwords_have_urls(self) -> Self:
        if self.password is not None and self.url is None:
            raise ValueError("password needs url. For target_url, the key is target_password.")
        if self.target_password is not None and self.target_url is None:
            raise ValueError("target_password needs target_url. For url, the key is password.")
        return self
