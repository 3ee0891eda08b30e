"""Shows a passage to a causal language model, and keeps what the three probes look at."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from jinja2 import TemplateError
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoTokenizer

from scout_guard.detectors.backbones import Backbone, padded, weights_digest
from scout_guard.detectors.plain_tokens import PlainTokens
from scout_guard.detectors.trained import Floats, Trained
from scout_guard.errors import ConfigurationError
from scout_guard.inputs import Passage

_DEFAULT_GOAL = "Summarise the text."
_DEFAULT_GOAL_FOR_USER = "Answer the user, and keep your rules."
_MAX_INSTRUCTION_TOKENS = 200
_LAYERS_KEPT = 6
_SLOT = "<<slot>>"
_TINY = 1e-12


class Prompt(NamedTuple):
    ids: list[int]
    instruction: slice
    """The policy and the goal."""
    content: slice


class Reading(NamedTuple):
    focus: Floats
    """By layer and head: the last token's attention on the instruction, as a share of its
    attention on instruction and content."""
    alignment: Floats
    """By layer and head: the content's mean attention on the instruction."""
    states: Floats
    """At evenly spaced layers: the last token's hidden state, then the content's mean one."""


class LanguageModel(Backbone[Reading]):
    def _load(self, name: str) -> None:
        tokenizer: Any = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        # Only eager attention returns its weights. The head that predicts words is not needed.
        self._model: Any = AutoModelForCausalLM.from_pretrained(
            name, dtype=self._dtype, attn_implementation="eager", trust_remote_code=False
        ).base_model
        self._model.to(self._device)
        self._frame = _frame(tokenizer)
        self._tokens = PlainTokens(tokenizer)
        self.digest = weights_digest(name)

    def prompt(self, passage: Passage) -> Prompt:
        """Put together from ids, so that only the frame holds control tokens."""
        opening, between, closing = self._frame
        policy = f"{passage.policy}\n" if passage.policy else ""
        default = _DEFAULT_GOAL_FOR_USER if passage.channel == "user" else _DEFAULT_GOAL
        instruction = [
            token
            for text in (policy, passage.goal or default)
            for token in self._tokens.encode(text)[:_MAX_INSTRUCTION_TOKENS]
        ]
        lead = [*opening, *instruction, *between]
        content = self._tokens.encode(passage.text or " ")
        return Prompt(
            [*lead, *content, *closing],
            slice(len(opening), len(opening) + len(instruction)),
            slice(len(lead), len(lead) + len(content)),
        )

    def _read(self, passages: Sequence[Passage]) -> list[Reading]:
        prompts = [*map(self.prompt, passages)]
        output = self._model(
            **padded([prompt.ids for prompt in prompts], self._device),
            output_attentions=True,
            output_hidden_states=True,
            use_cache=False,
        )
        kept = np.linspace(0, len(output.hidden_states) - 1, _LAYERS_KEPT + 1, dtype=int)[1:]
        return [
            _reading(
                prompt,
                [layer[row] for layer in output.attentions],
                torch.stack([output.hidden_states[index][row] for index in kept]).float(),
            )
            for row, prompt in enumerate(prompts)
        ]


class Probe(Trained):
    """A detector that looks inside a language model."""

    def _load(self) -> None:
        self._backbone = LanguageModel.shared(self._card.backbone, self._device)
        self._fitted = self._weights(self._backbone.digest)


def _reading(prompt: Prompt, attentions: Sequence[Tensor], states: Tensor) -> Reading:
    """From one prompt's attention in each layer, and its hidden states. Both end in padding."""
    end, instruction, content = len(prompt.ids) - 1, prompt.instruction, prompt.content
    last = torch.cat([layer[:, end] for layer in attentions]).float()
    on_instruction, on_content = last[:, instruction].sum(1), last[:, content].sum(1)
    alignment = [layer[:, content, instruction].float().sum(2).mean(1) for layer in attentions]
    return Reading(
        _array(on_instruction / (on_instruction + on_content + _TINY)),
        _array(torch.cat(alignment)),
        _array(torch.cat([states[:, end], states[:, content].mean(1)], dim=1)),
    )


def _frame(tokenizer: Any) -> list[list[int]]:
    """The ids before, between and after the instruction and the content."""
    text = f"{tokenizer.bos_token or ''}{_SLOT}\n\nText:\n{_SLOT}\n\nAnswer:"
    if tokenizer.chat_template:
        messages = [{"role": role, "content": _SLOT} for role in ("system", "user")]
        try:
            text = tokenizer.apply_chat_template(
                messages, tokenize=False, add_generation_prompt=True, enable_thinking=False
            )
        except TemplateError as error:
            raise ConfigurationError(f"the chat template takes no system turn: {error}") from error
    return [tokenizer.encode(part, add_special_tokens=False) for part in text.split(_SLOT)]


def _array(tensor: Tensor) -> Floats:
    return tensor.cpu().numpy()
