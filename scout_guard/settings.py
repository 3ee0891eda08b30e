"""Settings: arguments first, then `SCOUT_GUARD_*` variables, then a TOML file."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import tomlkit
from pydantic import BaseModel, ConfigDict, Field, JsonValue, SecretStr, ValidationError
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError
from tomlkit.exceptions import TOMLKitError

from scout_guard.errors import ConfigurationError
from scout_guard.inputs import Channel
from scout_guard.reading.files import decode_bytes

Fraction = Annotated[float, Field(ge=0, le=1)]
Threshold = Annotated[float, Field(ge=0, lt=1)]
Count = Annotated[int, Field(ge=1)]
Seconds = Annotated[float, Field(gt=0)]


class Latency(BaseModel):
    """What a scan costs on this machine. `scout-guard calibrate` measures it."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    scan_ms: float = 0.2
    kilobyte_ms: float = 0.6
    """Reading and routing, per thousand characters."""
    detector_scale: float = 1.0
    """This machine's detector times over those in the fingerprints."""
    judge_ms: float | None = None


class Settings(BaseSettings):
    """Every field is also a keyword of `Guard` and a `SCOUT_GUARD_` variable."""

    model_config = SettingsConfigDict(
        env_prefix="SCOUT_GUARD_", env_ignore_empty=True, frozen=True, hide_input_in_errors=True
    )

    tau: Fraction = 0.875
    """A passage goes to the judge when the detectors' agreement is below this."""
    threshold: Threshold = 0.5
    """The light vote flags above this."""
    thresholds: dict[Channel, Threshold] = {}
    """For the channels named, in place of `threshold`."""
    flag_requests: bool = False
    """Cut ordinary requests too, on the data and message channels."""
    omega: Fraction = 0.6
    """The share of trust that comes from the nearest anchors."""
    rule: Literal["default", "paper"] = "default"
    skip_below: Fraction | None = None
    """Costly detectors are skipped where the sketch is below this. None: the validated bound."""

    judge_model: str | None = None
    judge_base_url: str | None = None
    judge_api_key: SecretStr | None = None
    judge_timeout: Seconds = 10
    judge_concurrency: Count = 32
    judge_max_calls: Count = 16
    """For one input."""
    judge_parameters: dict[str, JsonValue] = {}
    """Added to each request, such as `reasoning_effort`."""
    on_judge_failure: Literal["flag", "vote"] = "flag"

    detectors: tuple[str, ...] | None = None
    """None: the default pool of the models."""
    models: Path | None = None
    """A folder that `scout-guard train` wrote, in place of the shipped models."""
    embedder: str | None = None
    """A sentence-transformers model for retrieval, in place of the structure embedder."""
    predictor: str | None = None
    """The base URL of an LLM predictor."""
    predictor_model: str | None = None
    """None: the name under which `scout-guard predictor serve` serves it."""
    predictor_api_key: SecretStr | None = None
    predictor_timeout: Seconds = 10
    predictor_prompt: Path | None = None
    """A text file that replaces the LLM predictor's system prompt."""
    store: str | None = None
    """A folder or a Chroma server's URL."""

    max_characters: Count = 10_000_000
    detector_timeout: Seconds = 60
    threads: Count | None = None
    """None: the processors that this process may use, up to eight."""
    cache_size: Annotated[int, Field(ge=0)] = 4096
    """How many results to remember. The cache holds digests and offsets, never text."""
    trace_content: bool = False
    audit_log: Path | None = None
    """A JSON Lines file that gets every report of the adapters, the service and the proxy."""
    audit_excerpts: bool = False
    """Put the flagged sentences in the audit log."""
    latency: Latency = Latency()

    @classmethod
    def load(cls, config: str | Path | None = None, **arguments: Any) -> Self:
        """No file is read unless it is named: a scanned folder could plant one."""
        config = config or os.environ.get("SCOUT_GUARD_CONFIG")
        given = {name: value for name, value in arguments.items() if value is not None}
        try:
            return cls(
                **(read_toml(Path(config)).unwrap() if config else {})
                | EnvSettingsSource(cls)()
                | given
            )
        except ValidationError as error:
            problems = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
            raise ConfigurationError(f"bad setting {'; '.join(problems)}") from None
        except SettingsError as error:
            raise ConfigurationError(str(error)) from None


def read_toml(file: Path) -> tomlkit.TOMLDocument:
    try:
        text = decode_bytes(file.read_bytes())
        if text is None:
            raise ConfigurationError(f"{file}: not text")
        return tomlkit.parse(text)
    except (OSError, TOMLKitError) as error:
        raise ConfigurationError(f"{file}: {getattr(error, 'strerror', error)}") from None
