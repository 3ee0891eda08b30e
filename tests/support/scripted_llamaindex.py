"""A LlamaIndex model that records what it receives, and a retriever with fixed nodes."""

from llama_index.core.base.llms.types import ChatMessage, ToolCallBlock
from llama_index.core.llms.mock import MockFunctionCallingLLM
from llama_index.core.retrievers import BaseRetriever
from llama_index.core.schema import NodeWithScore


def calls(*names, **arguments):
    """A reply that calls these tools at once."""
    blocks = [ToolCallBlock(tool_call_id=n, tool_name=n, tool_kwargs=arguments) for n in names]
    return ChatMessage(role="assistant", blocks=blocks)


class Script:
    """`llm` gives the replies in order, and then "Done."."""

    def __init__(self, *replies):
        self.replies, self.inputs = list(replies), []
        self.llm = MockFunctionCallingLLM(response_generator=self._reply, is_chat_model=True)

    @property
    def received(self):
        return repr([[message.blocks for message in call] for call in self.inputs])

    def _reply(self, messages, **_):
        self.inputs.append(list(messages))
        reply = self.replies.pop(0) if self.replies else "Done."
        return ChatMessage(role="assistant", content=reply) if isinstance(reply, str) else reply


class FixedRetriever(BaseRetriever):
    def __init__(self, *nodes):
        super().__init__()
        self.nodes = [NodeWithScore(node=node, score=0.5) for node in nodes]

    def _retrieve(self, query_bundle):
        return self.nodes
