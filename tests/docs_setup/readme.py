from agents import Agent
from langchain_core.documents import Document
from llama_index.core import Document as LlamaDocument
from llama_index.core import Settings, SummaryIndex
from samples import POISONED
from scripted_agents import returning, scripted
from scripted_langchain import FixedRetriever, ScriptedChat
from scripted_llamaindex import Script


def read_mail() -> str:
    """Return the newest mail."""
    return POISONED


model, tools = ScriptedChat(), [read_mail]
retriever = FixedRetriever(documents=[Document(POISONED)])
Settings.llm = Script().llm
index = SummaryIndex.from_documents([LlamaDocument(text=POISONED)])
my_agent = Agent("Dispatcher", model=scripted(), tools=[returning(POISONED)])
