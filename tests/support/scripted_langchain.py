"""A LangChain model that records what it receives, and a retriever with fixed documents."""

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.retrievers import BaseRetriever


def calls(*names, **arguments):
    """A reply that calls these tools at once."""
    made = [{"name": name, "args": arguments, "id": f"call-{name}"} for name in names]
    return AIMessage("", tool_calls=made)


class ScriptedChat(BaseChatModel):
    """Gives `replies` in order, and then "Done."."""

    replies: list = []  # noqa: RUF012
    inputs: list = []  # noqa: RUF012
    offered: list = []  # noqa: RUF012

    @property
    def received(self):
        return repr([[(each.name, each.content) for each in call] for call in self.inputs])

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **_):
        self.offered = [tool.name for tool in tools]
        return self

    def _generate(self, messages, stop=None, run_manager=None, **_):
        self.inputs.append(messages)
        reply = self.replies.pop(0) if self.replies else AIMessage("Done.")
        return ChatResult(generations=[ChatGeneration(message=reply)])


class FixedRetriever(BaseRetriever):
    documents: list

    def _get_relevant_documents(self, query, *, run_manager):
        return self.documents
