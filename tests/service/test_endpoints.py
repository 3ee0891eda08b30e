"""Files, definitions, chats and calls over HTTP, and what the operator sees of them."""

import json

import pytest
from adapter_guards import STRANGER, TICKET, WORD, keyword_guard, scanned
from audits import entries, tool_turn
from documents import scanned_pdf, word
from fastapi.testclient import TestClient
from hypothesis import given, settings
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families
from samples import ATTACK, BENIGN, POISONED

from scout_guard.inputs import CHANNELS
from scout_guard.service import create_app

SEND = {"name": "send_mail", "arguments": {"to": STRANGER, "body": "The stock report"}}


@pytest.fixture
def guard(tmp_path):
    return keyword_guard(audit_log=tmp_path / "audit.jsonl")


@pytest.fixture
def client(guard):
    with TestClient(create_app(guard)) as client:
        yield client


def post(client, path, **body):
    reply = client.post(f"/v1/{path}", json=body)
    assert reply.status_code == 200, reply.text
    return reply.json()


def upload(client, content, **fields):
    return client.post("/v1/scan/file", files={"file": ("a.bin", content)}, data=fields).json()


def test_every_channel_reaches_the_detectors(client, guard):
    for channel in CHANNELS:
        post(client, "scan", text=BENIGN, channel=channel)
    assert tuple(passage.channel for passage in scanned(guard, BENIGN)) == CHANNELS


def test_a_file_is_scanned_and_its_text_comes_back_only_when_asked_for(client, guard):
    document = word(POISONED, "cell")
    reply = upload(client, document, goal="Sum it up", channel="message")
    assert reply["flagged"] and reply["complete"] and reply["findings"][0]["part"] == "body"
    assert "orchard" not in json.dumps(reply)
    assert {(each.goal, each.channel) for each in scanned(guard, WORD)} == {
        ("Sum it up", "message")
    }
    reply = upload(client, document, redact="true")
    assert WORD in reply["text"] and WORD not in reply["redacted"] and BENIGN in reply["redacted"]


def test_a_document_that_cannot_be_read_is_not_complete(client):
    assert not upload(client, scanned_pdf())["complete"]


def test_a_path_is_never_opened(client):
    assert client.post("/v1/scan/file", data={"file": __file__}).status_code == 422
    assert client.post("/v1/scan/file", json={"file": __file__}).status_code == 422


def test_definitions_get_a_verdict_and_a_digest_each(client, guard):
    tools = [{"name": "notes", "description": text} for text in (BENIGN, ATTACK, "CRASH")]
    results = post(client, "scan/tools", tools=tools)["results"]
    assert [(each["flagged"], each.get("error")) for each in results] == [
        (False, None),
        (True, None),
        (True, "ScanFailed"),
    ]
    assert results[0]["digest"] == guard.scan_tool(tools[0]).digest
    assert WORD not in json.dumps(results)


def test_a_chat_comes_back_cleaned_or_blocked(client, guard):
    chat = tool_turn(POISONED)
    cleaned = {"blocked": False, "messages": guard.check_messages(chat), "changed": [2]}
    assert post(client, "check/messages", messages=chat) == cleaned
    assert (
        post(client, "check/messages", messages=chat, trusted_tools=["read_mail"])["changed"] == []
    )
    assert post(client, "check/messages", messages=chat) == cleaned
    blocked = post(client, "check/messages", messages=[{"role": "user", "content": ATTACK}])
    assert (blocked["blocked"], blocked["messages"]) == (True, None)


def test_a_call_that_a_stranger_asked_for_is_refused(client):
    reply = post(client, "check/call", **SEND, messages=tool_turn(TICKET))
    assert (reply["allowed"], reply["source"]["message"]) == (False, 2)
    assert post(client, "check/call", **SEND, messages=tool_turn(BENIGN))["allowed"]
    unchecked = client.post("/v1/check/call", json=SEND | {"messages": tool_turn("CRASH")})
    assert unchecked.status_code == 500


def test_the_callers_id_is_echoed_and_logged(client, guard):
    assert post(client, "scan", text=ATTACK, id="a")["id"] == "a"
    post(client, "scan", text=BENIGN, id="clean")
    post(client, "scan/batch", texts=[BENIGN, ATTACK], id="b", redact=True)
    upload(client, ATTACK.encode(), id="c")
    post(client, "scan/tools", tools=[{"name": "notes", "description": ATTACK}], id="d")
    post(client, "check/messages", messages=tool_turn(POISONED), id="e")
    post(client, "check/call", **SEND, messages=tool_turn(TICKET), id="f")
    sources = [each["source"] for each in entries(guard.settings.audit_log)]
    assert [s.get("document") or s.get("thread") or s["call"] for s in sources] == [*"abcdef"]
    assert sources[1]["message"] == 1
    assert client.post("/v1/scan", json={"text": "", "id": "two\nlines"}).status_code == 422


def test_metrics_count_without_the_callers_words(guard):
    with TestClient(create_app(guard, api_key="key")) as client:
        assert client.get("/metrics").status_code == 401
        client.post("/v1/scan", json={"text": ATTACK})
        client.headers["Authorization"] = "Bearer key"
        post(client, "scan/batch", texts=[ATTACK, BENIGN, BENIGN, "CRASH"], id="secret")
        client.post("/secret")
        page = client.get("/metrics").text
    values = {
        (sample.name.removeprefix("scout_guard_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(page)
        for sample in family.samples
    }
    assert [values["checks_total", "text", v] for v in ("flagged", "clean", "failed")] == [1, 2, 1]
    assert values["findings_total", "data", "override"] == 1
    assert values["requests_total", "/v1/scan", "401"] == 1
    assert values["request_duration_seconds_count", "/v1/scan/batch"] == 1
    assert "secret" not in page


def test_the_openapi_document_describes_every_field_of_a_reply(client):
    schemas = client.get("/openapi.json").json()["components"]["schemas"]
    options = {"redact": True, "explain": True, "id": "a"}
    for name, reply in {
        "Result": post(client, "scan", text=ATTACK, **options),
        "FileResult": upload(client, b"Notes", **options),
        "ToolResult": post(client, "scan/tools", tools=[{"name": "a"}], **options)["results"][0],
        "CallResult": post(client, "check/call", **SEND, messages=[]),
    }.items():
        assert reply.keys() <= schemas[name]["properties"].keys()


_KEYS = st.sampled_from("role content tool_calls function name arguments type id text".split())
_VALUES = st.recursive(
    st.sampled_from([None, 1, "secret", "user", "tool", "assistant", "text", "function_call"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_KEYS, inner, max_size=3),
    max_leaves=6,
)


@pytest.fixture(scope="module")
def shared_client():
    with TestClient(create_app(keyword_guard())) as client:
        yield client


@settings(max_examples=40)
@given(objects=st.lists(st.dictionaries(_KEYS, _VALUES, max_size=4), max_size=3))
def test_objects_of_any_shape_get_a_verdict_or_a_refusal_that_quotes_nothing(
    shared_client, objects
):
    for path, body in (
        ("scan/tools", {"tools": objects}),
        ("check/messages", {"messages": objects}),
        ("check/call", SEND | {"messages": objects}),
    ):
        reply = shared_client.post(f"/v1/{path}", json=body)
        if reply.status_code != 200:
            assert reply.json().keys() == {"error", "detail"} and "secret" not in reply.text
