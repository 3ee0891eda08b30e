import asyncio

import pytest
from fake_llm import Reply, ruling
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF
from pools import TINY_MODELS
from recorded_spans import recorded_spans
from samples import ATTACK, BENIGN, MORE_BENIGN, POISONED, Keyword

from scout_guard import Guard, InputTooLarge, ScanFailed

application = TracerProvider(shutdown_on_exit=False).get_tracer("application")


class Quoting(Keyword):
    def _verdict(self, text):
        if ATTACK in text:
            raise RuntimeError(text)


def named(spans, name):
    return [span for span in spans if span.name == f"scout_guard.{name}"]


def children(spans, parent):
    return [span for span in spans if span.parent and span.parent.span_id == parent.context.span_id]


def attributes(span):
    return {key.removeprefix("scout_guard."): value for key, value in span.attributes.items()}


def exported(spans):
    return "".join(span.to_json() for span in spans)


def judged(llm, **settings):
    pool = [Keyword(**{"with BANANA": 0.7})]
    return Guard(
        models=TINY_MODELS, detectors=pool, judge="m", judge_base_url=llm.url, tau=1, **settings
    )


def test_a_scan_has_a_child_for_each_step_and_the_route_as_attributes(guard):
    with recorded_spans() as spans:
        result = guard.scan(POISONED)
    [scan], route = named(spans, "scan"), result.route
    steps = {"retrieve", "predict", "verify_redaction", *(f"detector.{n}" for n in route.runs)}
    assert {span.name for span in children(spans, scan)} == {f"scout_guard.{s}" for s in steps}
    expected = {
        "channel": "data",
        "characters": len(POISONED),
        "verdict": "flagged",
        "score": result.score,
        "uncertain": result.uncertain,
        "findings": len(result.findings),
        "vote": route.vote,
        "votes.sketch": route.votes["sketch"],
        "agreement": route.agreement,
        "tau": 0.875,
        "escalated": False,
        "skipped_detectors": route.skipped,
        "predicted_latency_ms": route.predicted_ms,
        "latency_ms": route.latency_ms,
    }
    assert attributes(scan).items() >= expected.items()


def test_a_skipped_detector_is_named_and_has_no_span():
    guard = Guard(skip_below=1)
    with recorded_spans() as spans:
        guard.scan(BENIGN)
    [scan] = named(spans, "scan")
    costly = guard.detectors[-1].name
    assert costly in attributes(scan)["skipped_detectors"]
    assert not named(spans, f"detector.{costly}")


def test_an_escalation_has_a_judge_span_and_a_cached_one_has_none(llm):
    llm.reply, guard = ruling(True, 1, 1), judged(llm)
    with recorded_spans() as spans:
        guard.scan(ATTACK)
        guard.scan(ATTACK)
    (first, again), [judge] = named(spans, "scan"), named(spans, "judge")
    assert judge in children(spans, first) and not children(spans, again)
    assert attributes(judge) == {"calls": 1, "gen_ai.request.model": "m"}
    assert attributes(first)["escalation_reason"] == "low_agreement"
    flags = [(attributes(scan)["escalated"], attributes(scan)["cached"]) for scan in (first, again)]
    assert flags == [(True, False), (False, True)]


def test_a_failed_judge_marks_its_span_without_the_reply_or_the_key(llm):
    llm.reply = Reply(status=401, body=ATTACK.encode())
    guard = judged(llm, judge_api_key="key-of-the-judge")
    with recorded_spans() as spans:
        guard.scan(ATTACK)
    [scan], [judge] = named(spans, "scan"), named(spans, "judge")
    assert not judge.status.is_ok and judge.attributes["error.type"] == "HTTP 401"
    assert attributes(scan)["judge_error"] == "HTTP 401" and attributes(scan)["uncertain"]
    assert "BANANA" not in exported(spans) and "key-of" not in exported(spans)


@pytest.mark.parametrize(("limit", "error"), [(1000, ScanFailed), (10, InputTooLarge)])
def test_a_failed_scan_has_an_error_and_no_verdict_or_text(limit, error):
    guard = Guard(models=TINY_MODELS, detectors=[Quoting()], max_characters=limit)
    with recorded_spans() as spans, pytest.raises(error):
        guard.scan(ATTACK)
    [scan] = named(spans, "scan")
    assert not scan.status.is_ok and scan.attributes["error.type"] == error.__name__
    assert "verdict" not in attributes(scan) and "BANANA" not in exported(spans)


@pytest.mark.parametrize("opted_in", [False, True])
def test_text_is_recorded_only_on_request(llm, opted_in):
    guard = judged(llm, trace_content=opted_in)
    with recorded_spans() as spans:
        guard.scan(f"{POISONED}\ud800", goal="my goal", policy="my policy")
    assert ("BANANA" in exported(spans)) == ("orchard" in exported(spans)) == opted_in
    assert "my goal" not in exported(spans) and "my policy" not in exported(spans)


async def test_spans_nest_under_their_own_caller_across_threads_and_tasks(llm):
    guard = judged(llm, threads=4, cache_size=0)
    texts = [ATTACK, BENIGN, MORE_BENIGN]

    async def request(scan, count):
        with application.start_as_current_span("request") as span:
            await scan()
        return span, count

    with recorded_spans() as spans:
        requests = await asyncio.gather(
            request(lambda: guard.ascan(ATTACK), 1),
            request(lambda: guard.ascan_many(texts), 3),
            request(lambda: asyncio.to_thread(guard.scan_many, texts[:2]), 2),
        )
    for caller, count in requests:
        scans = children(spans, caller)
        assert [scan.name for scan in scans] == ["scout_guard.scan"] * count
        for scan in scans:
            steps = children(spans, scan)
            assert named(steps, "detector.keyword") and named(steps, "judge")
    assert all(span.parent for span in spans)
    assert trace.get_current_span() is trace.INVALID_SPAN


def test_an_unsampled_scan_leaves_no_span_and_the_same_result(guard):
    with recorded_spans(sampler=ALWAYS_OFF) as spans:
        result = guard.scan(POISONED)
    assert spans == [] and result == guard.scan(POISONED)
