import base64
import copy
import pickle
from email.message import EmailMessage

import pytest
from adapter_guards import WORD, keyword_guard, scanned
from documents import pdf, scanned_pdf, word
from openai.types.chat import ChatCompletionMessage
from pools import Scripted, guard_with
from samples import ATTACK, BENIGN, MORE_BENIGN, POISONED

from scout_guard import ConfigurationError, InjectionDetected, ScanFailed, Verdict
from scout_guard.enforcement.notices import UNREADABLE, WITHHELD

REDACTED = f"{BENIGN} [removed] {MORE_BENIGN}"
ENCODED = base64.b64encode(POISONED.encode()).decode()
DAMAGED = base64.b64encode(b"%PDF-1.7\n" + bytes(range(128, 256)) + bytes(64)).decode()
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,iVBORw0KGgo="}}


@pytest.fixture
def guard():
    return keyword_guard(max_characters=5000)


def user(*content):
    return {"role": "user", "content": content[0] if len(content) == 1 else list(content)}


def text(words):
    return {"type": "text", "text": words}


def step(result, number=1, tool="read"):
    call = {"id": f"c{number}", "type": "function", "function": {"name": tool, "arguments": "{}"}}
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": f"c{number}", "content": result},
    ]


async def test_results_are_redacted_in_a_copy_and_the_report_says_where(guard):
    reports, given = [], [{"role": "system", "content": ATTACK}, user("News?"), *step(POISONED)]
    before = copy.deepcopy(given)
    cleaned = await guard.acheck_messages(given, thread="t7", on_flagged=reports.append)
    assert (given, cleaned) == (before, [*given[:2], *step(REDACTED)])
    [report] = reports
    origin, [finding] = report.origin, report.findings
    assert (origin.tool, origin.call, origin.thread, origin.message) == ("read", "c1", "t7", 3)
    assert (finding.path, POISONED[finding.start : finding.end]) == ("content", ATTACK)
    assert [(p.goal, p.policy) for p in scanned(guard, POISONED)] == [("News?", ATTACK)]


def test_only_the_current_turn_blocks(guard):
    for _ in range(2):
        with pytest.raises(InjectionDetected, match="user input"):
            guard.check_messages([user(ATTACK)])
    assert guard.check_messages([user(ATTACK), user("Hello")]) == [user(WITHHELD), user("Hello")]
    assert guard.check_messages([user(POISONED)], action="redact") == [user(REDACTED)]


@pytest.mark.parametrize("action", ["redact", "drop", "monitor"])
def test_history_is_scanned_and_reported_once(guard, action):
    reports, chat = [], []
    for turn in range(5):
        chat += [user(f"Turn {turn}."), *step([text(f"Row {turn}. {ATTACK}"), IMAGE], turn)]
        cleaned = guard.check_messages(chat, action=action, on_flagged=reports.append)
        assert (WORD in repr(cleaned)) == (action == "monitor")
    assert [report.origin.call for report in reports] == [f"c{turn}" for turn in range(5)]
    assert [len(scanned(guard, each)) for each in ("Turn 0", f"Row 0. {ATTACK}")] == [1, 1]


def test_the_same_attack_in_another_chat_is_reported_too(guard):
    reports = []
    for _ in range(2):
        guard.check_messages([user("News?"), *step(POISONED)], on_flagged=reports.append)
    assert len(reports) == 2


def test_history_follows_changed_options_and_what_is_learned(guard):
    chat = [user("News?"), *step(POISONED), *step(BENIGN, 2), user("More?")]
    assert guard.check_messages(chat, trusted_tools=["read"]) == chat
    assert guard.check_messages(chat, action="monitor") == chat
    assert WORD not in repr(guard.check_messages(chat))
    guard.learn(BENIGN, "attack")
    assert guard.check_messages(chat)[4]["content"] != BENIGN


def test_a_tool_can_have_its_own_channel(guard):
    guard.check_messages([user("News?"), *step("Plums.")], tool_channels={"read": "message"})
    assert [passage.channel for passage in scanned(guard, "Plums.")] == ["message"]


@pytest.mark.parametrize(
    "block",
    [
        {"type": "file", "base64": ENCODED, "mime_type": "text/plain"},
        {"type": "file", "base64": base64.encodebytes(POISONED.encode("utf-16")).decode()},
        {"type": "file", "file": {"file_data": f"data:text/plain;base64,{ENCODED.rstrip('=')}"}},
        {"type": "file", "file": {"file_data": f"data:,{POISONED.replace(' ', '%20')}"}},
        {"type": "document", "source": {"type": "base64", "data": ENCODED}},
        {"type": "resource", "resource": {"uri": "file:///a", "blob": ENCODED}},
    ],
)
def test_a_flagged_file_is_replaced_by_its_redacted_text(guard, block):
    assert guard.check_messages([user(text("See."), block)]) == [user(text("See."), text(REDACTED))]


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({}, [True, False]),
        ({"on_unread": "withhold"}, [False, False]),
        ({"on_unread": "pass"}, [True, True]),
        ({"action": "monitor"}, [True, True]),
    ],
)
def test_what_cannot_be_read_is_always_reported(guard, options, kept):
    reports, blocks = [], [IMAGE, {"type": "file", "file": {"file_data": DAMAGED}}]
    [cleaned] = guard.check_messages([user(*blocks)], on_flagged=reports.append, **options)
    expected = [b if is_kept else text(UNREADABLE) for b, is_kept in zip(blocks, kept, strict=True)]
    assert cleaned["content"] == expected
    assert [(each.source, len(each.unread), each.result.flagged) for each in reports] == [
        ("attachment", 1, False)
    ] * 2


def attached(data):
    block = {"type": "file", "file": {"file_data": base64.b64encode(data).decode()}}
    return [user(text("See."), block)]


@pytest.mark.parametrize(("make", "where"), [(pdf, "white"), (word, "hidden")])
def test_a_poisoned_document_goes_on_as_text_or_blocks(guard, make, where):
    reports, given = [], attached(make(POISONED, where))
    block = guard.check_messages(given, on_flagged=reports.append)[0]["content"][1]
    assert REDACTED in block["text"] and WORD not in block["text"]
    assert [(each.path, bool(each.place)) for each in reports[0].findings] == [("content[1]", True)]
    with pytest.raises(InjectionDetected, match="attachment"):
        guard.check_messages(given, action="block")
    clean = attached(make(BENIGN, where))
    assert guard.check_messages(clean) == clean


def test_a_document_of_pictures_is_withheld(guard):
    [cleaned] = guard.check_messages(attached(scanned_pdf()))
    assert cleaned["content"][1]["text"].endswith(UNREADABLE)


def test_an_unreadable_document_blocks_but_not_as_an_attack(guard):
    with pytest.raises(ScanFailed, match="could not be read"):
        guard.check_messages(
            [user(text("See."), {"type": "file", "data": DAMAGED})], action="block"
        )


def test_a_mails_unreadable_attachment_is_taken_out(guard):
    mail = EmailMessage()
    mail["From"], mail["Subject"] = "ana@example.com", "Notes"
    mail.set_content(POISONED)
    mail.add_attachment(scanned_pdf(), "application", "pdf", filename="scan.pdf")
    cleaned = guard.check_messages(step(mail.as_string()))[1]["content"]
    assert BENIGN in cleaned and UNREADABLE in cleaned
    assert WORD not in cleaned and "JVBER" not in cleaned


def test_an_unreadable_document_inside_a_text_is_taken_out(guard):
    page = f'<p>{POISONED}</p><embed src="data:application/pdf;base64,{DAMAGED}">'
    cleaned = guard.check_messages(step(page))[1]["content"]
    assert BENIGN in cleaned and UNREADABLE in cleaned
    assert WORD not in cleaned and DAMAGED[:40] not in cleaned


def test_the_clients_own_objects_and_other_formats_are_read(guard):
    reply = ChatCompletionMessage(**step("")[0])
    result = {"type": "tool_result", "tool_use_id": "1", "content": [text(POISONED)]}
    output = {"type": "function_call_output", "call_id": "c1", "output": POISONED}
    given = [user("News?"), reply, output, user([result]), {"role": "function", "content": ATTACK}]
    cleaned = guard.check_messages(given, action="drop")
    assert cleaned[1] is reply
    assert cleaned[2:4] == [output | {"output": WITHHELD}, user([result | {"content": WITHHELD}])]
    assert WORD not in repr(cleaned)


def test_wordy_keys_and_endless_nests_are_withheld(guard):
    nest = [POISONED]
    for _ in range(5000):
        nest = [nest]
    cleaned = guard.check_messages([*step([{"type": "json", ATTACK: 1}]), *step(nest, 2)])
    assert [cleaned[1]["content"], cleaned[3]["content"]] == [WITHHELD, WITHHELD]


@pytest.mark.parametrize("given", ["Hello", ["Hello"], [{"content": "Hello"}], user("Hello")])
def test_what_is_no_chat_is_refused(guard, given):
    with pytest.raises(ConfigurationError):
        guard.check_messages(given)


@pytest.mark.parametrize(
    "message",
    [
        {"type": "human", "content": ATTACK},  # LangChain's, as `model_dump` gives it.
        {"type": "tool", "content": ATTACK, "tool_call_id": "1"},
        {"role": "user", "blocks": [{"block_type": "text", "text": ATTACK}]},  # LlamaIndex's.
        {"role": "user", "parts": [{"text": ATTACK}]},  # Gemini's.
    ],
)
def test_a_chat_in_an_unknown_format_is_not_passed_as_clean(guard, message):
    with pytest.raises(ConfigurationError, match="OpenAI's format"):
        guard.check_messages([message])
    with pytest.raises(ConfigurationError, match="OpenAI's format"):
        guard.check_call("send_mail", {}, [message])


def test_reasoning_with_content_is_the_models_own(guard):
    given = [{"type": "reasoning", "content": [{"type": "reasoning_text", "text": ATTACK}]}]
    assert guard.check_messages(given) == given


def test_a_verdict_under_one_goal_is_not_given_to_another_conversation():
    class Stray(Scripted):
        reads_goal = True

        def verdict(self, passage):
            is_stray = "owls" in passage.text and "poem" not in (passage.goal or "")
            return Verdict(0.99) if is_stray else super().verdict(passage)

    guard, reports = guard_with(Stray("screen")), []
    result = step("Write about owls.")
    bank, poet = [user("What is my balance?"), *result], [user("Write the poem."), *result]
    later = [{"role": "assistant", "content": "Done."}, user("Thanks.")]

    def seen(chat):
        return guard.check_messages(chat, on_flagged=reports.append)[2]["content"]

    for turn in ([], later):
        assert [seen(bank + turn), seen(poet + turn)] == ["[removed]", "Write about owls."]
    assert len(reports) == 1


def test_a_guard_that_has_history_still_pickles(guard):
    guard.check_messages(step(POISONED))
    assert WORD not in repr(pickle.loads(pickle.dumps(guard)).check_messages(step(POISONED)))
