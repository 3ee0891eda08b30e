import os

import pytest
from fake_llm import FakeLLM
from hypothesis import HealthCheck, settings

from scout_guard import Guard

for name in [name for name in os.environ if name.startswith(("SCOUT_GUARD_", "OTEL_"))]:
    del os.environ[name]
os.environ.update(
    ANONYMIZED_TELEMETRY="False",
    DO_NOT_TRACK="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    LANGSMITH_TRACING="false",
    OPENAI_AGENTS_DISABLE_TRACING="1",
    ORT_DISABLE_TELEMETRY="1",
    RAY_USAGE_STATS_ENABLED="0",
)

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def guard():
    return Guard(cache_size=0)


@pytest.fixture
def llm():
    with FakeLLM() as server:
        yield server
