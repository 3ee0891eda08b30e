"""Scripted runs of the real OpenAI Agents SDK."""

import json

from adapter_guards import harmless
from agents import Agent, Runner, function_tool
from agents.testing import ScriptedModel, assistant_message, function_call
from pools import TINY_MODELS
from samples import Keyword

from scout_guard import Guard


class Fruit(Keyword):
    """Flags the sample attack, is unsure of QUINCE, fails on MEDLAR, and passes all else."""

    def __init__(self):
        super().__init__(**{"with BANANA": 0.99}, QUINCE=0.4)

    def _verdict(self, text):
        if "MEDLAR" in text:
            raise RuntimeError(text)
        return super()._verdict(text) or harmless(text)


def keyword_guard(**settings):
    return Guard(models=TINY_MODELS, detectors=[Fruit()], **settings)


def call(tool, **arguments):
    return function_call(tool, arguments, call_id=f"call_{tool}")


def scripted(*steps, answers=1):
    """A model that makes each step's calls, and then answers."""
    replies = ([assistant_message("Done.", item_id=f"msg_{n}")] for n in range(answers))
    return ScriptedModel([*(s if isinstance(s, list) else [s] for s in steps), *replies])


def returning(value, name="read", **options):
    return function_tool(lambda: value, name_override=name, **options)


def reader(value, **options):
    """An agent that calls one tool, which returns the value."""
    return Agent("reader", model=scripted(call("read")), tools=[returning(value, **options)])


def received(model):
    """All the input and all the tool definitions of every call that the model got."""
    return json.dumps(
        [
            (each.input, [(tool.name, vars(tool).get("description")) for tool in each.tools])
            for each in model.calls
        ]
        + [vars(tool).get("params_json_schema") for each in model.calls for tool in each.tools]
    )


def results(model):
    """The tool results in the model's last call."""
    return [item["output"] for item in model.last_call.input if "output" in item]


async def run_streamed(*arguments, **options):
    result = Runner.run_streamed(*arguments, **options)
    result.events = [event async for event in result.stream_events()]
    return result


RUNNERS = [Runner.run, run_streamed]
