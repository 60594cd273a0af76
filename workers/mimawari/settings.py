"""Settings, from `MIMAWARI_*` variables and then one TOML file."""

import os
import re
import tomllib
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from platformdirs import user_data_path
from pydantic import Field, NonNegativeFloat, PositiveFloat, SecretStr, ValidationError
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict

from mimawari.errors import MimawariError
from mimawari.policy.site import Policies, parse_policies

_PATHS = "home", "model", "policy", "kafka_ca", "kafka_certificate", "kafka_key", "triton_ca"
_SERVICE_LINK = re.compile(r"_SERVICE_(HOST|PORT)|_PORT_\d+_|_PORT=tcp://")
"""Kubernetes sets such variables for each service whose name starts with ours."""


class Settings(BaseSettings):
    """docs/operating.md describes each one."""

    model_config = SettingsConfigDict(env_prefix="MIMAWARI_", env_ignore_empty=True, frozen=True)

    home: Path = user_data_path("mimawari")
    database_url: SecretStr | None = None
    kafka: str | None = None
    kafka_tls: bool | None = None
    kafka_ca: Path | None = None
    kafka_certificate: Path | None = None
    kafka_key: Path | None = None
    kafka_user: str | None = None
    kafka_password: SecretStr | None = None
    kafka_sasl: Literal["SCRAM-SHA-512", "SCRAM-SHA-256", "PLAIN"] = "SCRAM-SHA-512"
    topic_prefix: Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]*$")] = "mimawari."
    partitions: Annotated[int, Field(ge=1)] = 12
    triton: str | None = None
    triton_tls: bool | None = None
    triton_ca: Path | None = None
    triton_deadline: PositiveFloat = 60
    model: Path | None = None
    policy: Path | None = None
    batch_size: Annotated[int, Field(ge=1, le=10_000)] = 500
    batch_wait: Annotated[float, Field(ge=0.001, le=10)] = 0.04
    batches_in_flight: Annotated[int, Field(ge=1)] = 3
    session_timeout: PositiveFloat = 10
    drain_timeout: PositiveFloat = 25
    host: str = "127.0.0.1"
    public_url: Annotated[str, Field(pattern=r"^https?://[^/\s]+/?$")] | None = None
    trusted_proxies: str = "127.0.0.1"
    time_zone: ZoneInfo = ZoneInfo("Asia/Tokyo")
    sign_in_lasts: PositiveFloat = 12 * 3600
    sign_in_idle: PositiveFloat = 2 * 3600
    oidc_issuer: Annotated[str, Field(pattern=r"^https?://")] | None = None
    oidc_client_id: str | None = None
    oidc_client_secret: SecretStr | None = None
    oidc_claim: str = "email"
    probe_every: NonNegativeFloat = 60
    stuck_after: PositiveFloat = 300
    drift_window: PositiveFloat = 3600
    llm_key: SecretStr | None = None
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    def database(self) -> str:
        return self.database_url.get_secret_value() if self.database_url else f"sqlite:///{self.home}/mimawari.db"

    def policies(self) -> Policies:
        """From the file named by `policy`, else `policy.toml` at home if there is one."""
        path = self.policy or self.home / "policy.toml"
        return parse_policies(_read(path), str(path)) if self.policy or path.exists() else Policies()


def load_settings() -> Settings:
    variables = EnvSettingsSource(Settings)()
    named = os.environ.get("MIMAWARI_CONFIG")
    path = Path(named or Path(variables.get("home", Settings.model_fields["home"].default), "mimawari.toml"))
    try:
        file = tomllib.loads(_read(path)) if named or path.exists() else {}
        if strays := [name for name in file if name not in Settings.model_fields]:
            raise MimawariError(f"In {path}: " + " ".join(_no_setting(name, Settings.model_fields) for name in strays))
        # A path in the file is relative to the file, wherever the command is run.
        file |= {name: path.parent / str(file[name]) for name in _PATHS if name in file}
        return Settings(**file | variables)
    except tomllib.TOMLDecodeError as error:
        raise MimawariError(f"{path} is not TOML: {error}.") from error
    except ValidationError as error:
        faults = "; ".join(f"`{fault['loc'][0]}`: {fault['msg']}" for fault in error.errors())
        raise MimawariError(f"A setting is wrong, in a MIMAWARI_ variable or {path}. {faults}.") from None


def stray_variables() -> list[str]:
    """A sentence on each `MIMAWARI_` variable that nothing reads."""
    known = [f"MIMAWARI_{name.upper()}" for name in (*Settings.model_fields, "config", "cache")]
    return [
        _no_setting(name, known)
        for name, value in sorted(os.environ.items())
        if name.startswith("MIMAWARI_") and name.upper() not in known and not _SERVICE_LINK.search(f"{name}={value}")
    ]


def _no_setting(name: str, known: Iterable[str]) -> str:
    spelt = {each.lower().removeprefix("mimawari_"): each for each in known}
    nearest = get_close_matches(name.lower().removeprefix("mimawari_"), spelt, 1, 0.5)
    return f"`{name}` is no setting. " + (f"Did you mean `{spelt[nearest[0]]}`?" if nearest else "Remove it.")


def _read(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise MimawariError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise MimawariError(f"{path} is not UTF-8, as TOML must be. Save it as UTF-8.") from error
