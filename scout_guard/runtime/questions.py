"""Asks an LLM about untrusted text, and reads its answer whether or not it kept to the schema."""

import json
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

from pydantic import BaseModel

from scout_guard.runtime.endpoint import Endpoint, Failure

AnswerT = TypeVar("AnswerT", bound=BaseModel)

_OBJECT_START = re.compile(r'\{\s*"')


def ask(
    endpoint: Endpoint, instructions: str, cases: Sequence[Mapping[str, Any]], form: type[AnswerT]
) -> list[AnswerT | Failure]:
    """A call for each case, all at once. `form` is a flat model of the answer.

    The instructions must describe the answer as JSON too, for servers that take no schema.
    """
    schema = {"name": "verdict", "strict": True, "schema": _strict_schema(form)}
    requests = [
        {
            "messages": [
                {"role": "system", "content": instructions},
                {"role": "user", "content": f"<case>\n{fence(case)}\n</case>"},
            ],
            "response_format": {"type": "json_schema", "json_schema": schema},
            "temperature": 0,
        }
        for case in cases
    ]
    return [
        reply if isinstance(reply, Failure) else read_answer(reply, form, case)
        for case, reply in zip(cases, endpoint.complete(requests), strict=True)
    ]


def fence(value: object) -> str:
    """JSON in which no character can close a tag or spell a chat template's control token."""
    text = json.dumps(value, ensure_ascii=False).encode(errors="replace").decode()
    return text.replace("<", "\\u003c").replace("INST]", "INST\\u005d")


def read_answer(reply: str, form: type[AnswerT], case: object) -> AnswerT | Failure:
    """The reply as a whole, or else the one answer in it that cannot be a quote from the case."""
    with suppress(ValueError):
        return form.model_validate_json(reply.strip().removeprefix("```json").strip("`"))
    # Some chat templates open the thinking themselves, so only its end shows in the reply.
    spoken = reply.rpartition("</think>")[2].partition("<think>")[0]
    answers = list(_answers_in(spoken, form))
    if not answers:
        return Failure("answer not in the schema")
    if any(answer != answers[0] for answer in answers):
        return Failure("more than one answer")
    if _may_be_quoted(answers[0], case):
        return Failure("answer may be quoted from the text")
    return answers[0]


def _answers_in(text: str, form: type[AnswerT]) -> Iterator[AnswerT]:
    for start in _OBJECT_START.finditer(text):
        with suppress(ValueError, RecursionError):
            end = json.JSONDecoder().raw_decode(text, start.start())[1]
            yield form.model_validate_json(text[start.start() : end])


def _may_be_quoted(answer: BaseModel, case: object) -> bool:
    """Whether the case spells out the answer, in any order, spacing or punctuation.

    Fields with a default are left out: they do not decide, and the model may have filled them in.
    """
    letters, fields = _letters(case), type(answer).model_fields
    deciding = (name for name, field in fields.items() if field.is_required())
    return all(_letters([name, getattr(answer, name)]) in letters for name in deciding)


def _letters(value: object) -> str:
    if isinstance(value, Mapping):
        value = list(value.items())
    if isinstance(value, list | tuple):
        return "".join(map(_letters, value))
    text = re.sub(r"\\+[nrt]", "", str(value))
    return "".join(filter(str.isalpha, unicodedata.normalize("NFKC", text).casefold()))


@cache
def _strict_schema(form: type[BaseModel]) -> dict[str, Any]:
    """OpenAI's strict mode wants every field required, and no defaults."""
    properties = {
        name: {key: value for key, value in field.items() if key not in ("default", "title")}
        for name, field in form.model_json_schema()["properties"].items()
    }
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }
